//! Extra pulls that raise the bar: the cheapest way to lift m lower bounds to a common height.

use super::leaders::Leaders;
use super::rules::Judge;
use crate::Result;
use crate::numeric::block::BLOCK;
use crate::numeric::picks::{Slot, index};
use crate::numeric::select;
use crate::numeric::sorted::{locate, union};
use crate::runtime::parallel;

const BISECTIONS: usize = 12;
/// The height is found on a sample of about this many contenders.
const SAMPLE: usize = 2048;

#[derive(Clone, Copy)]
struct Contender {
    arm: u32,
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

/// Arms from among the leaders and `hopefuls`, with whole numbers of pulls that add to about `budget`.
pub fn lifts(
    judge: Judge,
    leaders: &Leaders,
    hopefuls: &[Vec<Slot>],
    budget: f64,
) -> Result<Vec<(u32, f64)>> {
    let (contenders, m) = (contenders(judge, leaders, hopefuls)?, judge.problem.goal.m);
    let sample: Vec<_> = contenders.iter().step_by(contenders.len().div_ceil(SAMPLE)).collect();
    let fraction = sample.len() as f64 / contenders.len() as f64;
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
    let savings: Vec<f64> = contenders.iter().map(|contender| -contender.cost(low)).collect();
    let cheapest = select::top(&Vec::from_iter(0..contenders.len() as u32), &savings, m)?;
    let mut left = budget;
    let lift = |place: u32| {
        // Outside the sample, a cost can be far beyond what the search saw.
        let pulls = (-savings[place as usize]).floor();
        (pulls >= 1.0 && pulls <= left).then(|| {
            left -= pulls;
            (contenders[place as usize].arm, pulls)
        })
    };
    Ok(cheapest.into_iter().filter_map(lift).collect())
}

fn contenders(judge: Judge, leaders: &Leaders, hopefuls: &[Vec<Slot>]) -> Result<Vec<Contender>> {
    let ((side, risk), sign) = (judge.bound(None), judge.problem.sign());
    let tiles = leaders.tiles.iter().zip(hopefuls).enumerate();
    let tiles = parallel::map(tiles, 4 * judge.problem.goal.m, |(tile, (leaders, hopefuls))| {
        let (slots, mut found) = (union(hopefuls, &leaders.slots), Vec::new());
        for slots in slots.chunks(BLOCK) {
            let stats = judge.stats(tile, slots);
            let lower = judge.rules.bounds.limit(side, risk, &stats);
            found.extend(slots.iter().enumerate().map(|(lane, &slot)| {
                let (pulls, mean, held) =
                    (stats.pulls[lane], sign * stats.means[lane], lower[lane]);
                Contender { arm: index(tile, slot), pulls, mean, radius: mean - held, held }
            }));
        }
        let mut held = leaders.bounds.iter();
        locate(&slots, &leaders.slots, |_, place, _| {
            found[place].held = *held.next().expect("a bound for each leader");
        });
        Ok(found)
    })?;
    Ok(tiles.concat())
}
