//! Optimistic value iteration (Hartmanns and Kaminski 2020) for totals. It is a shortcut past
//! [`super::structure`] and [`super::blocks`] for models with few cycles, such as protocols.
//!
//! The strongly connected components are taken successors first. Gauss-Seidel sweeps bring one
//! to within about 1e-12 of its values, which are then widened into a guess at a lower and an upper
//! bound. The guess is proved if a sweep, rounded outward, loosens none of the bounds that it read:
//!
//! - No pair then gains under the upper bounds, so no policy that rests earns more than they say.
//!   Each pair with a nonzero reward loses strictly, so no cycle gains or cancels.
//! - Each chosen pair gains strictly under the lower bounds. A closed class of the policy would
//!   thus gain, which was just ruled out. So the policy rests, and earns at least those bounds.

use super::answers::{Bounds, Optimum};
use super::compiled_sweep::{CompiledSweep, Interval};
use super::reward::Reward;
use super::structure::Rest;
use crate::Result;
use crate::mdp::graph::{Graph, poll_sometimes};
use crate::mdp::linear::Tolerance;
use crate::mdp::linear::residual::LEAST_MARGIN;
use crate::mdp::model::{Model, NONE, Pairs, Rows};
use crate::mdp::paths::Path;
use crate::numeric::elementary::{at_least, at_most};
use crate::numeric::picks::prefetch;
use crate::runtime::memory;
use std::hint::select_unpredictable;

/// The budget, in sweeps over the whole model. It costs about a quarter as much as policy
/// iteration, so that little is lost by giving up late.
const MOST_SWEEPS: usize = 32;

/// Starting a sweep costs about as much as updating this many states.
const SWEEP_OVERHEAD: usize = 16;

/// The share of each value by which a guess is widened. It does not follow the tolerance, since
/// the gap holds from every state, and other states may be worth far more than the start.
const MARGIN: f64 = 2e-13;

/// A guess is widened after each of this many sweeps. A state that only passes on the values of
/// others then has room for its rounding too.
const WIDENINGS: i32 = 4;

#[derive(Clone, Copy)]
struct Problem<'a> {
    pairs: &'a Pairs,
    rows: &'a Rows,
    rest: Rest<'a>,
    reward: &'a Reward<'a>,
}

/// Returns None if the sweeps converge slowly or miss the tolerance, if it is best to rest in a cycle
/// of several states, or if some total is infinite. `blocks` are the strongly connected components.
pub fn optimize(
    (model, rows): (&Model, &Rows),
    (rest, blocks): (Rest, &Graph),
    reward: &Reward,
    tolerance: Tolerance,
) -> Result<Option<Optimum>> {
    let problem = Problem { pairs: model, rows, rest, reward };
    let (mut first, mut budget) = (0, MOST_SWEEPS * model.states.max(1000));
    let cyclic = || blocks.starts.windows(2).filter(|ends| ends[1] - ends[0] > 1);
    let is_too_large = model.states + model.entries() + 2 >= NONE as usize;
    // Hardly any block costs less than sixteen sweeps.
    let has_too_many_blocks = 16 * SWEEP_OVERHEAD * cyclic().count() > budget;
    if is_too_large || has_too_many_blocks {
        return Ok(None);
    }
    // From zero, an upper bound never falls below zero where a run can rest.
    let mut sweep = CompiledSweep::new(model)?;
    let mut policy = memory::filled(model.states, NONE)?;
    for ends in cyclic() {
        let (acyclic, block) =
            (&blocks.neighbours[first..ends[0]], &blocks.neighbours[ends[0]..ends[1]]);
        if !problem.enclose(acyclic, &mut sweep.values, &mut policy)? {
            return Ok(None);
        }
        sweep.compile((model, rows), &reward.values, block)?;
        if !problem.solve(block, &mut budget, &mut sweep, &mut policy)? {
            return Ok(None);
        }
        first = ends[1];
    }
    let mut bounds = sweep.into_values();
    if !problem.enclose(&blocks.neighbours[first..], &mut bounds, &mut policy)? {
        return Ok(None);
    }
    let values = memory::tabulate(model.states, |state| middle(bounds[state]))?;
    let radii = memory::tabulate(model.states, |state| {
        let ([low, high], value) = (bounds[state], values[state]);
        at_least(high - value, value - low) * (1.0 + f64::EPSILON)
    })?;
    let bounds = Bounds { values, radii };
    let (mean, radius) = bounds.mean(&model.initial);
    let is_close = bounds.gap_anywhere(radius) < tolerance.allows(mean.abs() - 2.0 * radius);
    Ok(is_close.then_some(Optimum { policy, bounds, removable: 0.0 }))
}

/// A number near the middle. It is a round one if possible, so that exact totals stay exact.
fn middle([low, high]: Interval) -> f64 {
    let middle = low / 2.0 + high / 2.0;
    let round = f64::from_bits((middle.to_bits() + (1 << 15)) >> 16 << 16);
    [0.0, round].into_iter().find(|value| (low..=high).contains(value)).unwrap_or(middle)
}

impl Problem<'_> {
    /// Bounds a block's values, and says whether that succeeded. `budget` counts updates of states,
    /// apart from those in the few sweeps that widen a guess.
    fn solve(
        self,
        block: &[u32],
        budget: &mut usize,
        sweep: &mut CompiledSweep,
        policy: &mut [u32],
    ) -> Result<bool> {
        let feedback = sweep.feedback.clone();
        let read = |bounds: &[Interval]| Vec::from_iter(feedback.iter().map(|&at| bounds[at]));
        let mut may_sweep = || {
            *budget = budget.saturating_sub(block.len() + SWEEP_OVERHEAD);
            *budget > 0
        };
        let (mut limit, mut last) = (f64::INFINITY, f64::INFINITY);
        for count in 0.. {
            let old = read(&sweep.values);
            sweep.run()?;
            let bounds = &sweep.values;
            let change = |(&state, old): (&usize, &Interval)| (bounds[state][0] - old[0]).abs();
            let changes = || feedback.iter().zip(&old).map(change);
            let largest = changes().fold(0.0, f64::max);
            // The changes still to come are about a geometric series, whose first terms the widening
            // sweeps will add.
            let rate = (largest / std::mem::replace(&mut last, largest)).clamp(0.1, 0.9);
            let is_near = |(change, old): (f64, &Interval)| {
                1.5 * change * rate.powi(WIDENINGS) / (1.0 - rate) <= MARGIN * old[0].abs()
            };
            if largest == 0.0 || changes().zip(&old).all(is_near) {
                break;
            }
            // Unless each sweep halves the change, policy iteration is quicker.
            limit = if count == 0 { 4.0 * largest } else { limit / 2.0 };
            if !(largest <= limit) || !may_sweep() {
                return Ok(false);
            }
        }
        // The rounding along a long cycle can exceed the first margin.
        for margin in [MARGIN, 64.0 * MARGIN] {
            for _ in 0..WIDENINGS {
                sweep.run()?;
                for &state in &feedback {
                    // An unpaid move takes `LEAST_MARGIN` off a lower bound of zero too.
                    let [low, high] = sweep.values[state];
                    let low = low - margin * low.abs() - 1e20 * LEAST_MARGIN;
                    sweep.values[state] = [low, high + margin * high.abs()];
                }
            }
            let bounds = &mut sweep.values[..];
            for _ in 0..4 {
                let old = read(bounds);
                if !(may_sweep() && self.enclose(block, bounds, policy)?) {
                    return Ok(false);
                }
                let is_nested =
                    |(new, old): (&Interval, Interval)| new[0] >= old[0] && new[1] <= old[1];
                if read(bounds).iter().zip(old).all(is_nested) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// A sweep that is rounded outward. Returns false if a bound is infinite.
    #[inline(never)]
    fn enclose(self, states: &[u32], bounds: &mut [Interval], policy: &mut [u32]) -> Result<bool> {
        let prefetches = Path::Prefetching.is_taken(true);
        for (place, state) in states.iter().map(|&state| state as usize).enumerate() {
            poll_sometimes(place)?;
            if prefetches {
                self.prefetch(&states[place..], bounds);
            }
            let (mut best, mut chosen) = ([f64::NEG_INFINITY; 2], self.pairs.starts[state]);
            if matches!(self.rest, Rest::Goal(goal) if goal[state]) {
                policy[state] = chosen;
                continue;
            }
            for pair in self.pairs.pairs_of(state) {
                let [low, high] = self.worth(state, pair, bounds);
                chosen = select_unpredictable(low > best[0], pair as u32, chosen);
                best = [at_least(low, best[0]), at_least(high, best[1])];
            }
            (bounds[state], policy[state]) = (best, chosen);
            if !(best[1] - best[0]).is_finite() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The order of a sweep jumps about in memory, so this asks early for what `states` will need.
    #[inline(always)]
    fn prefetch(self, states: &[u32], bounds: &[Interval]) {
        let Some(states) = states.first_chunk::<25>() else { return };
        let (far, near, next) = (states[24] as usize, states[16] as usize, states[8] as usize);
        prefetch(self.pairs.starts.as_ptr().wrapping_add(far));
        prefetch(bounds.as_ptr().wrapping_add(near));
        prefetch(self.reward.values.as_ptr().wrapping_add(self.pairs.starts[near] as usize));
        self.rows.prefetch_start(self.pairs.starts[near] as usize);
        self.rows.prefetch(self.pairs.starts[next] as usize);
    }

    /// Bounds what a pair earns, if it is repeated until it leaves its state.
    #[inline(always)]
    fn worth(self, state: usize, pair: usize, bounds: &[Interval]) -> Interval {
        let (reward, error) = (self.reward.values[pair], self.reward.error(pair));
        let (row, is_unpaid) = (self.rows.row_with(pair, bounds), reward.abs() + error == 0.0);
        // Most of a protocol's pairs lead to one other state, and pay nothing.
        if let Some((next, _, [low, high])) = row.clone().next().filter(|_| row.len() == 1)
            && is_unpaid
            && next as usize != state
        {
            return [low - (2.0 * f64::EPSILON * low.abs() + LEAST_MARGIN), high];
        }
        let (mut sums, mut size, mut moving) = ([reward; 2], reward.abs(), 0.0);
        let mut highest = f64::NEG_INFINITY;
        let roundoff = (2 * row.len() + 6) as f64 * f64::EPSILON;
        for (_, p, [low, high]) in row.filter(|&(next, ..)| next as usize != state) {
            sums = [sums[0] + p * low, sums[1] + p * high];
            (size, moving) = (size + p * at_least(-low, high), moving + p);
            highest = at_least(high, highest);
        }
        if moving == 0.0 {
            return match self.rest {
                Rest::Idle(idle) if idle[pair] => [0.0; 2],
                _ if reward + error > 0.0 => [f64::INFINITY; 2],
                _ => [f64::NEG_INFINITY; 2],
            };
        }
        let (margin, repeats) = (roundoff * size + error + LEAST_MARGIN, 1.0 / moving);
        // An unpaid move is worth no more than its best outcome. This keeps ties exact.
        let cap = if is_unpaid { highest } else { f64::INFINITY };
        [(sums[0] - margin) * repeats, at_most((sums[1] + margin) * repeats, cap)]
    }
}
