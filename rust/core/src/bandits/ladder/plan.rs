//! Where the next round's pulls go. This is tuning: the guarantee does not depend on it.

use super::leaders::Leaders;
use super::lifts::lifts;
use super::rivals::Rivals;
use super::rules::Judge;
use crate::Result;
use crate::bandits::batch::Part;
use crate::bandits::noise::Noise;
use crate::bandits::problem::Problem;
use crate::numeric::block::BLOCK;
use crate::numeric::compress::compress;
use crate::numeric::elementary::{at_least, at_most};
use crate::numeric::picks::{Slot, every_slot, index};
use crate::numeric::sorted::{by_tile, difference, from_tiles, locate, union};
use crate::numeric::{reduce, select};
use crate::runtime::parallel::{self, TILE, spans};

pub fn knob(i: usize) -> f64 {
    static K: std::sync::LazyLock<Vec<f64>> = std::sync::LazyLock::new(|| {
        std::env::var("KN")
            .unwrap_or("1.25,.25,8,1e9,1,1,.3333,4,1".into())
            .split(',')
            .map(|x| x.parse().unwrap())
            .collect()
    });
    K[i]
}

/// What stands between the leaders and a stop.
pub struct Challenge<'a> {
    /// At the level in play. Those not `settled` are the challengers.
    pub rivals: &'a Rivals,
    pub settled: Vec<Vec<Slot>>,
    /// The rivals at level m, if they too should be pulled.
    pub outsiders: Option<&'a Rivals>,
    pub least_precision: f64,
}

pub struct Plan {
    sheets: Vec<Sheet>,
    /// The pulls per unit of variance that challengers are brought up to.
    pub precision: f64,
    /// The challengers' pulls in the last round planned.
    pub total: f64,
    /// By tile, the arms that lately ranked highest. They stay in view when no longer rivals.
    pub hopefuls: Vec<Vec<Slot>>,
    /// The most pulls of one arm.
    cap: f64,
}

/// One tile's arms in rising order, and their pulls.
#[derive(Default)]
struct Sheet {
    slots: Vec<Slot>,
    counts: Vec<f64>,
    /// The mean less one standard error.
    scores: Vec<f64>,
}

/// Sums over challengers.
#[derive(Clone, Copy, Default)]
struct Load {
    arms: usize,
    pulls: f64,
    variance: f64,
    most_pulled: f64,
}

impl Load {
    fn and(self, other: Load) -> Load {
        Load {
            arms: self.arms + other.arms,
            pulls: self.pulls + other.pulls,
            variance: self.variance + other.variance,
            most_pulled: self.most_pulled.max(other.most_pulled),
        }
    }
}

impl Plan {
    /// One pull of each arm.
    pub fn first(problem: &Problem, cap: u64) -> Result<Plan> {
        let sheets = parallel::map(every_slot(problem.arms), problem.arms / 8, |slots| {
            Ok(Sheet { slots: slots.to_vec(), counts: vec![1.0; slots.len()], scores: Vec::new() })
        })?;
        Ok(Plan {
            precision: 1.0 / problem.variances.largest,
            total: problem.arms as f64,
            hopefuls: vec![Vec::new(); sheets.len()],
            sheets,
            cap: cap as f64,
        })
    }

    pub fn parts(&self) -> Vec<Part<'_>> {
        let sheets = self.sheets.iter().enumerate();
        sheets.map(|(tile, sheet)| Part::listed(tile, &sheet.slots, &sheet.counts)).collect()
    }

    pub fn slots(&self) -> Vec<&[Slot]> {
        self.sheets.iter().map(|sheet| &sheet.slots[..]).collect()
    }

    fn width(&self) -> usize {
        self.sheets.iter().map(|sheet| sheet.slots.len()).sum()
    }

    /// Plans a round of at least one pull, unless a challenger has reached the cap.
    pub fn renew(&mut self, judge: Judge, leaders: &Leaders, challenge: Challenge) -> Result<bool> {
        self.precision = knob(0) * self.precision.max(challenge.least_precision);
        let mut load = self.pull_challengers(judge, leaders, &challenge)?;
        if load.pulls == 0.0 {
            // The least precise rival was a settled one.
            self.precision = knob(0) * self.precision.max(least_precision(judge, &challenge));
            load = self.pull_challengers(judge, leaders, &challenge)?;
        }
        if load.most_pulled >= self.cap || load.pulls == 0.0 {
            return Ok(false);
        }
        self.total = load.pulls;
        let (m, variances) = (judge.problem.goal.m, &judge.problem.variances);
        if let Some(outsiders) = challenge.outsiders {
            let tiles = outsiders.tiles.iter().zip(&leaders.tiles);
            let outside: Vec<_> =
                tiles.map(|(slots, leaders)| difference(slots, &leaders.slots)).collect();
            let arms: Vec<u32> = from_tiles(outside.iter().map(Vec::as_slice)).collect();
            self.share(judge, &arms, load.pulls / 4.0, |_, arm| variances.get(arm));
        }

        let mm = (knob(7) * m as f64) as usize;
        let ranked = self.ranked(mm.max((load.arms as f64 / knob(2)).min(knob(3)) as usize))?;
        let weight =
            |rank: usize, arm| variances.get(arm) / ((rank + 1).max(m) as f64).powf(knob(8));
        self.share(judge, &ranked, load.pulls * knob(1), weight);
        self.hopefuls = by_tile(ranked.iter().take(mm).copied(), judge.problem.arms);

        let leading: f64 = leaders.arms().map(|arm| variances.get(arm)).sum();
        let budget = knob(5) * load.pulls * (leading / load.variance).powf(knob(6)).min(1.0);
        for (arm, pulls) in lifts(judge, leaders, &self.hopefuls, budget)? {
            self.add(judge, arm, pulls);
        }
        self.drop_idle_arms()?;
        Ok(true)
    }

    /// Lists the rivals and every other arm that this round may pull, scores them all, and brings
    /// the challengers toward the precision.
    fn pull_challengers(
        &mut self,
        judge: Judge,
        leaders: &Leaders,
        challenge: &Challenge,
    ) -> Result<Load> {
        let rivals = &challenge.rivals.tiles;
        let work = rivals.iter().map(Vec::len).sum::<usize>() + judge.problem.goal.m;
        let (hopefuls, precision, cap) = (&self.hopefuls, self.precision, self.cap);
        let loads = parallel::map(self.sheets.iter_mut().enumerate(), work, |(tile, sheet)| {
            let (mut guests, mut idle) = (Vec::new(), Vec::new());
            union(&hopefuls[tile], &leaders.tiles[tile].slots, &mut guests, drop);
            if let Some(outsiders) = challenge.outsiders {
                union(&outsiders.tiles[tile], &std::mem::take(&mut guests), &mut guests, drop);
            }
            union(&rivals[tile], &guests, &mut sheet.slots, |place| idle.push(place));
            locate(&sheet.slots, &challenge.settled[tile], |_, place, _| idle.push(place));
            let mut challenges = vec![1; sheet.slots.len()];
            idle.iter().for_each(|&place| challenges[place] = 0);
            let load = sheet.fill(judge, tile, &challenges, precision, cap);
            Ok(Load { arms: challenges.len() - idle.len(), ..load })
        })?;
        Ok(loads.into_iter().fold(Load::default(), Load::and))
    }

    /// The `count` listed arms of highest score, best first.
    fn ranked(&self, count: usize) -> Result<Vec<u32>> {
        let runs: Vec<&[f64]> = self.sheets.iter().map(|sheet| &sheet.scores[..]).collect();
        let cuts = select::cuts(&runs, count.min(self.width()))?;
        let tiles = self.sheets.iter().zip(cuts).enumerate().filter(|(_, (_, cut))| cut.kept > 0);
        let chosen = parallel::map(tiles, self.width() / 4, |(tile, (sheet, cut))| {
            let mut chosen = Vec::with_capacity(cut.kept);
            cut.flags(&sheet.scores, |span, flags| {
                let slots = compress(&sheet.slots[span.clone()], flags);
                let scores = compress(&sheet.scores[span], flags);
                chosen.extend(
                    scores
                        .iter()
                        .zip(slots.iter())
                        .map(|(&score, &slot)| (score, index(tile, slot))),
                );
            });
            Ok(chosen)
        })?;
        select::best_first(chosen.concat())
    }

    /// Divides `pulls` among listed arms in proportion to `weight(place, arm)`, rounding the running sum.
    fn share(
        &mut self,
        judge: Judge,
        arms: &[u32],
        pulls: f64,
        weight: impl Fn(usize, u32) -> f64,
    ) {
        let weights = || arms.iter().enumerate().map(|(place, &arm)| (arm, weight(place, arm)));
        let (total, mut owed) = (weights().map(|(_, weight)| weight).sum::<f64>(), 0.0);
        for (arm, weight) in weights().filter(|&(_, weight)| weight > 0.0) {
            owed += pulls * (weight / total);
            if owed >= 1.0 {
                let whole = owed as u64 as f64;
                self.add(judge, arm, whole);
                owed -= whole;
            }
        }
    }

    fn add(&mut self, judge: Judge, arm: u32, pulls: f64) {
        let sheet = &mut self.sheets[arm as usize / TILE];
        let place = sheet.slots.partition_point(|&slot| usize::from(slot) < arm as usize % TILE);
        let room = (self.cap - judge.tally.pulls[arm as usize] as f64).max(0.0);
        sheet.counts[place] = (sheet.counts[place] + pulls).min(room);
    }

    fn drop_idle_arms(&mut self) -> Result<()> {
        let work = self.width() / 4;
        parallel::map(&mut self.sheets, work, |Sheet { slots, counts, .. }| {
            let mut len = 0;
            for span in spans(slots.len(), BLOCK) {
                let count = &counts[span.clone()];
                let busy = lanes!([count], |_| u8::from(count > 0.0));
                let kept = (compress(&slots[span], &busy), compress(count, &busy));
                slots[len..len + kept.0.len()].copy_from_slice(&kept.0);
                counts[len..len + kept.1.len()].copy_from_slice(&kept.1);
                len += kept.0.len();
            }
            slots.truncate(len);
            counts.truncate(len);
            Ok(())
        })?;
        Ok(())
    }
}

fn least_precision(judge: Judge, challenge: &Challenge) -> f64 {
    let tiles = challenge.rivals.tiles.iter().zip(&challenge.settled);
    let challengers: Vec<_> = tiles.map(|(rivals, settled)| difference(rivals, settled)).collect();
    let precision = |arm| judge.tally.pulls[arm as usize] as f64 / judge.problem.variances.get(arm);
    from_tiles(challengers.iter().map(Vec::as_slice)).map(precision).fold(f64::INFINITY, f64::min)
}

impl Sheet {
    fn fill(
        &mut self,
        judge: Judge,
        tile: usize,
        challenges: &[u8],
        precision: f64,
        cap: f64,
    ) -> Load {
        // The variance at the observed mean, as a polynomial in it, less the proxy's part.
        let (of_proxy, of_mean, of_square) = match judge.problem.noise {
            Noise::Poisson => (0.0, 1.0, 0.0),
            Noise::Exponential => (0.0, 0.0, 1.0),
            _ => (1.0, 0.0, 0.0),
        };
        let (sign, mut load) = (judge.problem.sign(), Load::default());
        let (growth, caution) = (knob(0) - 1.0, knob(4));
        self.counts.clear();
        self.scores.clear();
        for (slots, challenges) in self.slots.chunks(BLOCK).zip(challenges.chunks(BLOCK)) {
            let stats = judge.stats(tile, slots);
            let (pulls, mean, variance) = (&stats.pulls, &stats.means, &stats.variances);
            self.scores.extend_from_slice(&lanes!([pulls, mean, variance], |isa| {
                let spread = isa.fma(isa.fma(of_square, mean, of_mean), mean, of_proxy * variance);
                sign * mean
                    - caution
                        * spread
                        * isa.inverse_sqrt(at_least(spread * pulls, f64::MIN_POSITIVE))
            }));
            let pulls = lanes!([pulls, challenges], |_| if challenges == 1 { pulls } else { 0.0 });
            let variance =
                lanes!([variance, challenges], |_| if challenges == 1 { variance } else { 0.0 });
            let counts = lanes!([pulls, variance], |_| {
                let most = at_most((pulls * growth).ceil(), cap - pulls);
                at_most(at_least((precision * variance).ceil() - pulls, 0.0), most)
            });
            self.counts.extend_from_slice(&counts);
            let (variance, most_pulled) = (reduce::sum(&variance), reduce::max(&pulls));
            load = load.and(Load { arms: 0, pulls: reduce::sum(&counts), variance, most_pulled });
        }
        load
    }
}
