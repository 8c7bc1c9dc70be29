//! Extra pulls for the arms that look best, so that the bar rises early.

use super::leaders::{ArmBounds, Leaders, keep_largest};
use super::rules::Judge;
use super::slots::union;
use super::sweep::scores;
use crate::Result;
use crate::numeric::block::BLOCK;
use crate::numeric::picks::{Slot, index};
use crate::runtime::parallel;

/// Some arms of one tile, in rising order, each with a number of pulls or a weight.
pub type PullAllocation = Vec<(Slot, f64)>;

/// How many arms are kept in view as possible leaders: 4m, or less as m grows and the time tells.
pub fn shortlisted(m: usize) -> usize {
    m + (3 * m).min(1024 + m / 4)
}

/// Ranks the `count` highest scores among `best`, the leaders and the last round's `top_candidates`.
/// Replaces those with the first [`shortlisted`], and returns each arm's weight: its variance over its rank, or
/// over m if that is more.
pub fn rank(
    judge: Judge,
    leaders: &Leaders,
    top_candidates: &mut [Vec<Slot>],
    mut best: Vec<ArmBounds>,
    count: usize,
) -> Result<Vec<PullAllocation>> {
    let m = judge.problem.goal.m;
    let work = 4 * (m + best.iter().map(|tile| tile.slots.len()).sum::<usize>());
    let tiles = best.iter_mut().zip(top_candidates.iter().zip(&leaders.tiles)).enumerate();
    let sizes = parallel::map(tiles, work, |(tile, (best, (top_candidates, leaders)))| {
        let mut known =
            ArmBounds { slots: union(top_candidates, &leaders.slots), bounds: Vec::new() };
        for slots in known.slots.chunks(BLOCK) {
            known.bounds.extend_from_slice(&scores(judge, &judge.stats(tile, slots)));
        }
        best.absorb(known);
        Ok(best.slots.len())
    })?;
    let count = count.min(sizes.into_iter().sum());
    keep_largest(&mut best, count)?;

    // Ranks matter only relative to m, so for a large m a sample gives them.
    let stride = m.div_ceil(64);
    let mut sample: Vec<f64> =
        best.iter().flat_map(|tile| &tile.bounds).step_by(stride).copied().collect();
    sample.sort_unstable_by(|a, b| b.total_cmp(a));
    let weights = parallel::map(best.iter().enumerate(), 4 * count, |(tile, best)| {
        let weigh = |(&slot, &score): (&Slot, &f64)| {
            let rank = stride * sample.partition_point(|&other| other >= score);
            (slot, judge.problem.variances.get(index(tile, slot)) / rank.max(m) as f64)
        };
        Ok(best.slots.iter().zip(&best.bounds).map(weigh).collect())
    })?;
    keep_largest(&mut best, count.min(shortlisted(m)))?;
    top_candidates
        .iter_mut()
        .zip(best)
        .for_each(|(top_candidates, best)| *top_candidates = best.slots);
    Ok(weights)
}

/// Turns weights into whole pulls that add up to about `pulls`, by rounding their running sum.
pub fn apportion(tiles: &mut [PullAllocation], pulls: f64) -> Result<()> {
    let work = tiles.iter().map(Vec::len).sum();
    let totals = parallel::map(&*tiles, work, |portions| {
        Ok(portions.iter().map(|each| each.1).sum::<f64>())
    })?;
    let total: f64 = totals.iter().sum();
    let share = |weight: f64| if weight > 0.0 { pulls * (weight / total) } else { 0.0 };
    let carried = totals.iter().scan(0.0, |owed: &mut f64, &weight| {
        Some(std::mem::replace(owed, (*owed + share(weight)).fract()))
    });
    parallel::map(tiles.iter_mut().zip(carried), work, |(portions, mut owed)| {
        let mut kept = 0;
        for at in 0..portions.len() {
            owed += share(portions[at].1);
            // A cast, because `floor` is a library call at the baseline instruction set.
            let whole = owed as i64 as f64;
            (owed, portions[kept]) = (owed - whole, (portions[at].0, whole));
            kept += usize::from(whole >= 1.0);
        }
        portions.truncate(kept);
        Ok(())
    })?;
    Ok(())
}
