//! Where the next round's pulls go. This is tuning: the guarantee does not depend on it.

use super::leaders::{ArmBounds, Leaders};
use super::raise_bar::pulls_to_raise_lower_bounds;
use super::rivals::Rivals;
use super::rules::Judge;
use super::slots::{locate, union};
use super::sweep::{Load, Sweep, TilePulls};
use super::top_candidates::{PullAllocation, apportion, rank, shortlisted};
use crate::Result;
use crate::bandits::model::batch::Part;
use crate::bandits::model::problem::Problem;
use crate::numeric::picks::{Slot, every_slot, index};
use crate::runtime::parallel;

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
/// The most growth in the second round.
const LONGEST_LEAP: f64 = 9.0;

/// What stands between the leaders and a stop.
pub struct Challenge {
    pub level: usize,
    /// By tile, the rivals at that level that need no more pulls.
    pub settled: Vec<Vec<Slot>>,
    /// By tile, rivals at level m that should be pulled too; or nothing.
    pub outsiders: Vec<Vec<Slot>>,
}

pub struct RoundPlan {
    sheets: Vec<TilePulls>,
    /// The pulls per unit of variance that every challenger is known to have.
    pub precision: f64,
    /// The share by which challengers' pulls grow in the next round.
    pub growth: f64,
    /// The challengers' pulls in the last round planned, and in all rounds.
    pub last_round: f64,
    pub spent: f64,
    /// By tile, the arms that lately ranked highest. They stay in view when no longer rivals.
    pub top_candidates: Vec<Vec<Slot>>,
    /// The most pulls of one arm.
    cap: f64,
}

impl RoundPlan {
    /// One pull of each arm.
    pub fn first(problem: &Problem, cap: u64) -> Result<RoundPlan> {
        let sheets = parallel::map(every_slot(problem.arms), problem.arms / 8, |slots| {
            Ok(TilePulls {
                slots: slots.to_vec(),
                counts: vec![1.0; slots.len()],
                favoured: Vec::new(),
            })
        })?;
        Ok(RoundPlan {
            precision: 1.0 / problem.variances.largest,
            growth: 1.0,
            last_round: problem.arms as f64,
            spent: problem.arms as f64,
            top_candidates: vec![Vec::new(); sheets.len()],
            sheets,
            cap: cap as f64,
        })
    }

    pub fn parts(&self) -> Vec<Part<'_>> {
        let sheets = self.sheets.iter().enumerate();
        sheets.map(|(tile, sheet)| Part::listed(tile, &sheet.slots, &sheet.counts)).collect()
    }

    /// By tile, the arms of the batch that may have become leaders. Once the first scramble is
    /// over, a wide round looks only at its top_candidates: any other that should lead soon is one.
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
        let mut growth = self.growth;
        if self.spent == self.last_round && rivals.len() > WIDE {
            growth = second_growth(judge, leaders, rivals, challenge.level)?;
        }
        let (mut load, mut best) = self.sweep(judge, leaders, rivals, challenge, growth)?;
        if load.least_precision[0] > self.precision * (1.0 + growth / 2.0) {
            // The least precise arms have left, or got more pulls than were asked for.
            (self.precision, growth) = (load.least_precision[0], self.growth);
            (load, best) = self.sweep(judge, leaders, rivals, challenge, growth)?;
        }
        let count = self.top_candidate_count(load.arms, judge.problem.goal.m);
        if load.most_pulled >= self.cap || load.planned == 0.0 {
            return Ok(false);
        }
        self.precision = load.least_precision[1].max(self.precision * (1.0 + growth));
        (self.last_round, self.spent) = (load.planned, self.spent + load.planned);
        let least_round = (LEAST_SHARE * self.spent).max(LEAST_PULLS_EACH * load.arms as f64);
        let usual = if load.arms > WIDE { WIDE_GROWTH } else { GROWTH };
        self.growth = (least_round / load.had).clamp(usual, 1.0);

        let variances = &judge.problem.variances;
        let weigh = |(tile, slots): (usize, &Vec<Slot>)| {
            slots.iter().map(|&slot| (slot, variances.get(index(tile, slot)))).collect()
        };
        let mut outsiders: Vec<PullAllocation> =
            challenge.outsiders.iter().enumerate().map(weigh).collect();
        apportion(&mut outsiders, load.planned / 4.0)?;
        self.add(judge, outsiders)?;

        let mut promising = rank(judge, leaders, &mut self.top_candidates, best, count)?;
        apportion(&mut promising, load.planned / 4.0)?;
        self.add(judge, promising)?;

        let leading: f64 = leaders.arms().map(|arm| variances.get(arm)).sum();
        let budget = load.planned * libm::cbrt(leading / load.variance).min(1.0);
        self.add(
            judge,
            pulls_to_raise_lower_bounds(judge, leaders, &self.top_candidates, budget)?,
        )?;
        Ok(true)
    }

    /// How many arms share the top_candidates' pulls. Ranking more than a few thousand saves pulls only in
    /// the first scramble, while the scores are mostly noise.
    fn top_candidate_count(&self, challengers: usize, m: usize) -> usize {
        let most = if self.growth > WIDE_GROWTH { 1 << 14 } else { 1 << 10 };
        (challengers / 8).min(most).max(shortlisted(m))
    }

    fn sweep(
        &mut self,
        judge: Judge,
        leaders: &Leaders,
        rivals: &mut Rivals,
        challenge: &Challenge,
        growth: f64,
    ) -> Result<(Load, Vec<ArmBounds>)> {
        let RoundPlan { precision, cap, .. } = *self;
        // Each tile keeps twice its share of the best, which misses few unless arms come sorted.
        let (m, count) =
            (judge.problem.goal.m, self.top_candidate_count(rivals.len(), judge.problem.goal.m));
        let top_candidates = (2 * count / self.sheets.len()).min(count).max(shortlisted(m));
        let (level, bar, precision) = (challenge.level, leaders.bar, precision * (1.0 + growth));
        let sweep = Sweep { judge, level, bar, precision, growth, cap, top_candidates };
        let work = rivals.len();
        let tiles =
            self.sheets.iter_mut().zip(&mut rivals.tiles).zip(&challenge.settled).enumerate();
        let swept = parallel::map(tiles, work, |(tile, ((sheet, rivals), settled))| {
            sweep.run(tile, rivals, settled, sheet)
        })?;
        let (loads, best): (Vec<_>, _) = swept.into_iter().unzip();
        Ok((loads.into_iter().fold(Load::NONE, Load::and), best))
    }

    /// Merges more pulls into the sheets.
    fn add(&mut self, judge: Judge, extras: Vec<PullAllocation>) -> Result<()> {
        let (work, cap) = (8 * extras.iter().map(Vec::len).sum::<usize>(), self.cap);
        let tiles = self.sheets.iter_mut().zip(extras).enumerate();
        parallel::map(
            tiles.filter(|(_, (_, extras))| !extras.is_empty()),
            work,
            |(tile, (sheet, extras))| {
                let (slots, mut pulls) =
                    (Vec::from_iter(extras.iter().map(|extra| extra.0)), extras.iter());
                let mut missing = Vec::new();
                locate(&sheet.slots, &slots, |slot, place, found| {
                    let room = cap - judge.tally.pulls[index(tile, slot) as usize] as f64;
                    let pulls = pulls.next().map_or(0.0, |extra| extra.1);
                    match found {
                        true => sheet.counts[place] = (sheet.counts[place] + pulls).min(room),
                        false => {
                            missing.extend((room >= 1.0).then_some((place, slot, pulls.min(room))))
                        }
                    }
                });
                insert_all(&mut sheet.slots, missing.iter().map(|&(place, slot, _)| (place, slot)));
                insert_all(
                    &mut sheet.counts,
                    missing.iter().map(|&(place, _, pulls)| (place, pulls)),
                );
                sheet.favoured = union(&sheet.favoured, &slots);
                Ok(())
            },
        )?;
        Ok(())
    }
}

/// Where variances differ, doubling from the noisiest arm's precision spends several wide rounds on
/// few pulls. If the first pulls decided little, leap to two for an arm of average variance.
fn second_growth(judge: Judge, leaders: &Leaders, rivals: &Rivals, level: usize) -> Result<f64> {
    let (arms, variances) = (judge.problem.arms, &judge.problem.variances);
    let spread = variances.largest / variances.total(arms) * arms as f64;
    let leaps = spread >= 2.0 && rivals.sampled_share(judge, level, leaders)? > 0.9;
    Ok(if leaps { (2.0 * spread - 1.0).min(LONGEST_LEAP) } else { 1.0 })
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
