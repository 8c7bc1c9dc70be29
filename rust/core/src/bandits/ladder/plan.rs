//! Where the next round's pulls go. This is tuning: the guarantee does not depend on it.

use super::leaders::{Bounded, Leaders, keep_largest};
use super::lifts::lifts;
use super::rivals::Rivals;
use super::rules::Judge;
use super::sweep::{Load, Sheet, Sweep, scores};
use crate::Result;
use crate::bandits::batch::Part;
use crate::bandits::problem::Problem;
use crate::numeric::block::BLOCK;
use crate::numeric::picks::{Slot, every_slot};
use crate::numeric::select::best_first;
use crate::numeric::sorted::{by_tile, from_tiles, locate, union};
use crate::runtime::parallel::{self, TILE};

/// The usual share by which a challenger's pulls grow in a round. An arm overshoots what it needs
/// by half of this on average, and the number of rounds is inverse to it.
const GROWTH: f64 = 0.2;
/// From this many challengers on, a round takes long enough to be worth a little more growth.
const WIDE: usize = 1 << 16;
const WIDE_GROWTH: f64 = 0.25;
/// Rounds grow faster while they would add fewer pulls than this for each challenger,
const LEAST_PULLS_EACH: f64 = 3.0;
/// or less than this share of all pulls so far.
const LEAST_SHARE: f64 = 0.01;
/// What stands between the leaders and a stop.
pub struct Challenge {
    pub level: usize,
    /// By tile, the rivals at that level that need no more pulls.
    pub settled: Vec<Vec<Slot>>,
    /// Rivals at level m that should be pulled too.
    pub outsiders: Vec<u32>,
}

pub struct Plan {
    sheets: Vec<Sheet>,
    /// The pulls per unit of variance that every challenger is known to have.
    pub precision: f64,
    /// The share by which challengers' pulls grow in the next round.
    pub growth: f64,
    /// The challengers' pulls in the last round planned, and in all rounds.
    pub last_round: f64,
    pub spent: f64,
    /// By tile, the arms that lately ranked highest. They stay in view when no longer rivals.
    pub hopefuls: Vec<Vec<Slot>>,
    /// The most pulls of one arm.
    cap: f64,
}

impl Plan {
    /// One pull of each arm.
    pub fn first(problem: &Problem, cap: u64) -> Result<Plan> {
        let sheets = parallel::map(every_slot(problem.arms), problem.arms / 8, |slots| {
            Ok(Sheet {
                slots: slots.to_vec(),
                counts: vec![1.0; slots.len()],
                favoured: Vec::new(),
            })
        })?;
        Ok(Plan {
            precision: 1.0 / problem.variances.largest,
            growth: 1.0,
            last_round: problem.arms as f64,
            spent: problem.arms as f64,

            hopefuls: vec![Vec::new(); sheets.len()],
            sheets,
            cap: cap as f64,
        })
    }

    pub fn parts(&self) -> Vec<Part<'_>> {
        let sheets = self.sheets.iter().enumerate();
        sheets.map(|(tile, sheet)| Part::listed(tile, &sheet.slots, &sheet.counts)).collect()
    }

    /// By tile, the arms of the batch that may have become leaders. Once the first scramble is
    /// over, a wide round looks only at its hopefuls: any other that should lead soon is one.
    pub fn contenders(&self, m: usize) -> Vec<&[Slot]> {
        let width: usize = self.sheets.iter().map(|sheet| sheet.slots.len()).sum();
        let wide = width > WIDE.max(32 * m) && self.growth <= WIDE_GROWTH;
        self.sheets
            .iter()
            .map(|sheet| if wide { &sheet.favoured[..] } else { &sheet.slots[..] })
            .collect()
    }

    /// Plans a round of at least one pull, unless a challenger has reached the cap.
    pub fn renew(
        &mut self,
        judge: Judge,
        leaders: &Leaders,
        rivals: &mut Rivals,
        challenge: &Challenge,
    ) -> Result<bool> {
        let (mut load, mut best) = self.sweep(judge, leaders, rivals, challenge)?;
        if load.least_precision[0] > self.precision * (1.0 + self.growth / 2.0) {
            // The least precise arms have left, or got more pulls than were asked for.
            self.precision = load.least_precision[0];
            (load, best) = self.sweep(judge, leaders, rivals, challenge)?;
        }
        let count = self.hopeful_count(load.arms, judge.problem.goal.m);
        if load.most_pulled >= self.cap || load.planned == 0.0 {
            return Ok(false);
        }
        self.precision = load.least_precision[1].max(self.precision * (1.0 + self.growth));
        (self.last_round, self.spent) = (load.planned, self.spent + load.planned);
        let least_round = (LEAST_SHARE * self.spent).max(LEAST_PULLS_EACH * load.arms as f64);
        let usual = if load.arms > WIDE { WIDE_GROWTH } else { GROWTH };
        self.growth = (least_round / load.had).clamp(usual, 1.0);

        let (m, variances) = (judge.problem.goal.m, &judge.problem.variances);
        let mut extras =
            share(&challenge.outsiders, load.planned / 4.0, |_, arm| variances.get(arm));

        let ranked = self.ranked(judge, leaders, best, count)?;
        let weight = |rank: usize, arm| variances.get(arm) / (rank + 1).max(m) as f64;
        extras.extend(share(&ranked, load.planned / 4.0, weight));
        self.hopefuls = by_tile(ranked.iter().take(4 * m).copied(), judge.problem.arms);

        let leading: f64 = leaders.arms().map(|arm| variances.get(arm)).sum();
        let budget = load.planned * libm::cbrt(leading / load.variance).min(1.0);
        extras.extend(lifts(judge, leaders, &self.hopefuls, budget)?);
        self.add(judge, extras)?;
        Ok(true)
    }

    /// How many arms share the hopefuls' pulls. Ranking more than a few thousand saves pulls only in
    /// the first scramble, while the scores are mostly noise.
    fn hopeful_count(&self, challengers: usize, m: usize) -> usize {
        let most = if self.growth > WIDE_GROWTH { 1 << 14 } else { 1 << 10 };
        (challengers / 8).min(most).max(4 * m)
    }

    fn sweep(
        &mut self,
        judge: Judge,
        leaders: &Leaders,
        rivals: &mut Rivals,
        challenge: &Challenge,
    ) -> Result<(Load, Vec<Bounded>)> {
        let Plan { precision, growth, cap, .. } = *self;
        // Each tile keeps twice its share of the best, which misses few unless arms come sorted.
        let (m, count) =
            (judge.problem.goal.m, self.hopeful_count(rivals.len(), judge.problem.goal.m));
        let hopefuls = (2 * count / self.sheets.len()).min(count).max(4 * m);
        let (level, bar, precision) = (challenge.level, leaders.bar, precision * (1.0 + growth));
        let sweep = Sweep { judge, level, bar, precision, growth, cap, hopefuls };
        let work = rivals.len();
        let tiles =
            self.sheets.iter_mut().zip(&mut rivals.tiles).zip(&challenge.settled).enumerate();
        let swept = parallel::map(tiles, work, |(tile, ((sheet, rivals), settled))| {
            sweep.run(tile, rivals, settled, sheet)
        })?;
        let (loads, best): (Vec<_>, _) = swept.into_iter().unzip();
        Ok((loads.into_iter().fold(Load::NONE, Load::and), best))
    }

    /// The `count` highest scores among `best`, the leaders and the last round's hopefuls, best first.
    fn ranked(
        &self,
        judge: Judge,
        leaders: &Leaders,
        mut best: Vec<Bounded>,
        count: usize,
    ) -> Result<Vec<u32>> {
        let work =
            4 * (judge.problem.goal.m + best.iter().map(|tile| tile.slots.len()).sum::<usize>());
        let tiles = best.iter_mut().zip(self.hopefuls.iter().zip(&leaders.tiles)).enumerate();
        let sizes = parallel::map(tiles, work, |(tile, (best, (hopefuls, leaders)))| {
            let mut known = Bounded { slots: union(hopefuls, &leaders.slots), bounds: Vec::new() };
            for slots in known.slots.chunks(BLOCK) {
                known.bounds.extend_from_slice(&scores(judge, &judge.stats(tile, slots)));
            }
            best.absorb(known);
            Ok(best.slots.len())
        })?;
        keep_largest(&mut best, count.min(sizes.into_iter().sum()))?;
        let scores = best.iter().flat_map(|tile| tile.bounds.iter().copied());
        best_first(scores.zip(from_tiles(best.iter().map(|tile| &tile.slots[..]))).collect())
    }

    /// Merges pulls of any arms into the sheets.
    fn add(&mut self, judge: Judge, extras: Vec<(u32, f64)>) -> Result<()> {
        let (mut tiles, work, cap) = (vec![Vec::new(); self.sheets.len()], extras.len(), self.cap);
        for (arm, pulls) in extras {
            tiles[arm as usize / TILE].push(((arm as usize % TILE) as Slot, pulls));
        }
        let tiles = self
            .sheets
            .iter_mut()
            .zip(tiles)
            .enumerate()
            .filter(|(_, (_, extras))| !extras.is_empty());
        parallel::map(tiles, 8 * work, |(tile, (sheet, mut extras))| {
            extras.sort_by_key(|&(slot, _)| slot);
            let same_arm = || extras.chunk_by(|a, b| a.0 == b.0);
            let mut totals =
                same_arm().map(|same| same.iter().map(|&(_, pulls)| pulls).sum::<f64>());
            let mut missing = Vec::new();
            sheet.favoured = same_arm().map(|same| same[0].0).collect();
            locate(&sheet.slots, &sheet.favoured, |slot, place, found| {
                let room = cap - judge.tally.pulls[tile * TILE + usize::from(slot)] as f64;
                let pulls = totals.next().unwrap_or(0.0);
                match found {
                    true => sheet.counts[place] = (sheet.counts[place] + pulls).min(room),
                    false => {
                        missing.extend((room >= 1.0).then_some((place, slot, pulls.min(room))))
                    }
                }
            });
            insert_all(&mut sheet.slots, missing.iter().map(|&(place, slot, _)| (place, slot)));
            insert_all(&mut sheet.counts, missing.iter().map(|&(place, _, pulls)| (place, pulls)));
            Ok(())
        })?;
        Ok(())
    }
}

/// Divides `pulls` among arms in proportion to `weight(place, arm)`, rounding the running sum.
fn share(arms: &[u32], pulls: f64, weight: impl Fn(usize, u32) -> f64) -> Vec<(u32, f64)> {
    let weights: Vec<f64> =
        arms.iter().enumerate().map(|(place, &arm)| weight(place, arm)).collect();
    let (total, mut owed) = (weights.iter().sum::<f64>(), 0.0);
    let portion = |(&arm, weight): (&u32, f64)| {
        owed += pulls * (weight / total);
        let whole = owed.floor();
        owed -= whole;
        (whole >= 1.0).then_some((arm, whole))
    };
    arms.iter().zip(weights).filter(|&(_, weight)| weight > 0.0).filter_map(portion).collect()
}

/// Inserts each item before the old element at its place, moving every element once. Places rise.
fn insert_all<T: Copy + Default>(
    list: &mut Vec<T>,
    items: impl DoubleEndedIterator<Item = (usize, T)> + ExactSizeIterator,
) {
    let mut end = list.len();
    list.resize(end + items.len(), T::default());
    for (earlier, (place, item)) in items.enumerate().rev() {
        list.copy_within(place..end, place + earlier + 1);
        list[place + earlier] = item;
        end = place;
    }
}
