//! Extra pulls that raise the bar: the cheapest way to lift m lower bounds to a common height.

use super::leaders::Leaders;
use super::rules::Judge;
use super::slots::{locate, union};
use super::top_candidates::{PullAllocation, apportion};
use crate::Result;
use crate::numeric::block::BLOCK;
use crate::numeric::picks::Slot;
use crate::numeric::select;
use crate::runtime::parallel;

const BISECTIONS: usize = 12;
/// The height is found on a sample of about this many contenders.
const SAMPLE: usize = 2048;

#[derive(Clone, Copy)]
struct Contender {
    slot: Slot,
    pulls: f64,
    mean: f64,
    radius: f64,
    /// Its best lower bound so far.
    held: f64,
}

impl Contender {
    /// The pulls that lift its lower bound to `height`, if its mean stays put and its radius
    /// shrinks with the square root of the pulls.
    fn cost(&self, height: f64) -> f64 {
        let shrink = self.radius / (self.mean - height);
        let cost =
            if self.mean > height { self.pulls * (shrink * shrink - 1.0) } else { f64::INFINITY };
        if self.held >= height { 0.0 } else { cost.max(0.0) }
    }
}

/// Arms from among the leaders and `top_candidates`, with whole numbers of pulls that add to about `budget`.
pub fn pulls_to_raise_lower_bounds(
    judge: Judge,
    leaders: &Leaders,
    top_candidates: &[Vec<Slot>],
    budget: f64,
) -> Result<Vec<PullAllocation>> {
    let (tiles, m) = (contenders(judge, leaders, top_candidates)?, judge.problem.goal.m);
    let count: usize = tiles.iter().map(Vec::len).sum();
    let sample: Vec<_> = tiles.iter().flatten().step_by(count.div_ceil(SAMPLE)).collect();
    let fraction = sample.len() as f64 / count as f64;
    let wanted = ((m as f64 * fraction).round() as usize).clamp(1, sample.len());
    let mut values: Vec<f64> = sample.iter().map(|contender| -contender.mean).collect();
    let (mut low, mut high) =
        (leaders.bar, -*values.select_nth_unstable_by(wanted - 1, f64::total_cmp).1);
    if !(low.is_finite() && low < high) {
        return Ok(Vec::new());
    }
    for _ in 0..BISECTIONS {
        let height = (low + high) / 2.0;
        values.iter_mut().zip(&sample).for_each(|(cost, contender)| *cost = contender.cost(height));
        values.select_nth_unstable_by(wanted - 1, f64::total_cmp);
        if values[..wanted].iter().sum::<f64>() <= budget * fraction {
            low = height
        } else {
            high = height
        }
    }
    let savings = parallel::map(&tiles, count, |tile| {
        Ok(Vec::from_iter(tile.iter().map(|one| -one.cost(low))))
    })?;
    let cuts = select::cuts(&Vec::from_iter(savings.iter().map(Vec::as_slice)), m)?;
    let mut cheapest =
        parallel::map(tiles.iter().zip(&savings).zip(cuts), count, |((tile, savings), cut)| {
            let mut portions = PullAllocation::new();
            cut.flags(savings, |span, flags| {
                let chosen = span
                    .zip(flags)
                    .filter(|&(place, &flag)| flag == 1 && -savings[place] <= budget);
                portions.extend(chosen.map(|(place, _)| (tile[place].slot, -savings[place])));
            });
            Ok(portions)
        })?;
    // Outside the sample, costs can be beyond what the search saw.
    let total: f64 = cheapest.iter().flatten().map(|&(_, cost)| cost).sum();
    apportion(&mut cheapest, total.min(budget))?;
    Ok(cheapest)
}

fn contenders(
    judge: Judge,
    leaders: &Leaders,
    top_candidates: &[Vec<Slot>],
) -> Result<Vec<Vec<Contender>>> {
    let ((side, risk), sign) = (judge.bound(None), judge.problem.sign());
    let tiles = leaders.tiles.iter().zip(top_candidates).enumerate();
    parallel::map(tiles, 4 * judge.problem.goal.m, |(tile, (leaders, top_candidates))| {
        let (slots, mut found) = (union(top_candidates, &leaders.slots), Vec::new());
        for slots in slots.chunks(BLOCK) {
            let stats = judge.stats(tile, slots);
            let lower = judge.rules.bounds.limit(side, risk, &stats);
            found.extend(slots.iter().enumerate().map(|(lane, &slot)| {
                let (pulls, mean, held) =
                    (stats.pulls[lane], sign * stats.means[lane], lower[lane]);
                Contender { slot, pulls, mean, radius: mean - held, held }
            }));
        }
        let mut held = leaders.bounds.iter();
        locate(&slots, &leaders.slots, |_, place, _| {
            found[place].held = *held.next().expect("a bound for each leader");
        });
        Ok(found)
    })
}
