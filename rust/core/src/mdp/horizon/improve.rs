//! One greedy step with action elimination: it reads only the rows of actions that could be best.
//!
//! If the values have risen by at most d anywhere, so has their mean under any row. A mean once
//! computed thus gives a bound for all later values, and whatever the rewards.

use crate::Result;
use crate::mdp::linear::residual::{ROUNDOFF, Residual};
use crate::mdp::linear::{Side, System};
use crate::mdp::model::rows::{piece_rows, product_work};
use crate::mdp::model::{Model, Policy};
use crate::mdp::paths::Path;
use crate::mdp::wide::{WIDTH, extremes, largest_magnitude};
use crate::runtime::simd::Isa;
use crate::runtime::{memory, parallel};
use std::hint::select_unpredictable;

/// About this many pairs are searched for rivals to the present actions at a time. Listing the rivals
/// first lets their rows be fetched early.
const SEARCHED: usize = 2048;

pub struct Improver {
    /// A pair for each state.
    pub policy: Vec<u32>,
    /// The policy's reward in each state.
    pub reward: Vec<f64>,
    /// The policy's one-step gain over the values, in each state.
    pub residual: Vec<f64>,
    /// For each pair, `bounds[pair] + drift` is at least the mean of `seen` over the next state.
    /// With shared rows, this is only scratch for the rows' means.
    bounds: Vec<f64>,
    drift: f64,
    seen: Vec<f64>,
}

/// The parts of an [`Improver`] that belong to consecutive states.
struct Piece<'a> {
    first: usize,
    policy: &'a mut [u32],
    reward: &'a mut [f64],
    residual: &'a mut [f64],
    bounds: &'a mut [f64],
}

impl Improver {
    pub fn new(model: &Model) -> Result<Improver> {
        let zeros = || memory::filled(model.states, 0.0);
        Ok(Improver {
            policy: memory::copied(&model.starts[..model.states])?,
            reward: zeros()?,
            residual: zeros()?,
            bounds: memory::filled(model.row_count(), 0.0)?,
            drift: 0.0,
            seen: zeros()?,
        })
    }

    /// Makes the policy greedy for `values`, keeping its action on ties. Returns extremes that hold
    /// for both its residual and the best possible, and how many states changed their action.
    /// If `is_local`, shared rows are searched only near that action, and the extremes prove nothing.
    pub fn improve(
        &mut self,
        system: &mut System,
        reward: &[f64],
        values: &[f64],
        is_local: bool,
    ) -> Result<(Residual, usize)> {
        let model = system.chain.model.clone();
        if model.shares_rows() || !Path::ActionElimination.is_taken(true) {
            return self.improve_in_full(&model, reward, values, is_local);
        }
        let (size, seen) = (largest_magnitude(values), &mut self.seen);
        if size == 0.0 {
            // Every mean is zero, so no row need be read.
            self.residual.fill(0.0);
            if self.drift != 0.0 {
                self.bounds.fill(0.0);
            }
            self.drift = 0.0;
        } else {
            system.follow(Policy::Pairs(&self.policy))?;
            system.chain.multiply(Side::Values, values, &mut self.residual)?;
            let rounding =
                (model.roundings + 4) as f64 * f64::EPSILON * (size + largest_magnitude(seen));
            for_lanes!([seen], [values], |_| *seen = values - *seen);
            self.drift += extremes(seen).1.max(0.0) + rounding + 4.0 * f64::EPSILON * self.drift;
        }
        seen.copy_from_slice(values);
        let (drift, states) = (self.drift, piece_rows(model.states, model.entries() / 4));
        let mut bounds = &mut self.bounds[..];
        let numbers = self.reward.chunks_mut(states).zip(self.residual.chunks_mut(states));
        let pieces = self.policy.chunks_mut(states).zip(numbers).enumerate();
        let pieces = pieces.map(|(index, (policy, (reward, residual)))| {
            let first = index * states;
            let pairs = model.pairs_among(first..first + policy.len()).len();
            let bounds = bounds.split_off_mut(..pairs).expect("a bound for each pair");
            Piece { first, policy, reward, residual, bounds }
        });
        let work = product_work(model.entries() / 4);
        let found =
            parallel::map(pieces, work, |piece| Ok(piece.improve(&model, reward, values, drift)))?;
        Ok(found
            .into_iter()
            .fold((Residual::EMPTY, 0), |all, one| (all.0.join(one.0), all.1 + one.1)))
    }

    /// Finds all the means afresh, which suits shared rows, as they are few.
    fn improve_in_full(
        &mut self,
        model: &Model,
        reward: &[f64],
        values: &[f64],
        is_local: bool,
    ) -> Result<(Residual, usize)> {
        let (mut best, means) = (memory::copied(&self.policy)?, &mut self.bounds);
        let found = (&mut best[..], &mut self.residual[..]);
        model.greedy_step((reward, model.discount), values, means, found, is_local)?;
        let mut changed = 0;
        for (state, best) in best.into_iter().enumerate() {
            let (held, top) = (self.policy[state] as usize, self.residual[state]);
            let later = || model.discount * model.mean(Isa::Scalar, held, values);
            let kept = reward[held]
                + if model.shares_rows() { means[model.row_in(state, held)] } else { later() };
            let wins = top - kept > ROUNDOFF * (values[state].abs() + reward[best as usize].abs());
            let (pair, value) = if wins { (best as usize, top) } else { (held, kept) };
            (self.policy[state], self.reward[state]) = (pair as u32, reward[pair]);
            self.residual[state] = value - values[state];
            changed += usize::from(wins);
        }
        Ok((Residual::of(&self.residual, values, &self.reward), changed))
    }
}

/// Gives each of the next pairs, from `state` on, that state and its bar. Returns the state to go on
/// from. Whole vectors are written, or ragged states would cause a mispredicted branch each.
fn spread_bars(
    (starts, state): (&[u32], usize),
    (best, margin): (&[f64], f64),
    bars: &mut [f64],
    owners: &mut [u32],
) -> usize {
    let base = starts[state];
    let stop =
        starts[..best.len()].partition_point(|&start| (start as usize) < base as usize + SEARCHED);
    let (states, owners) = (
        (state..stop).zip(starts[state..].windows(2)).zip(&best[state..]),
        &mut owners[..bars.len()],
    );
    vectorized!(|_| for ((state, ends), best) in states {
        let mut place = (ends[0] - base) as usize;
        while place < (ends[1] - base) as usize {
            bars[place..place + WIDTH].fill(best - margin);
            owners[place..place + WIDTH].fill(state as u32);
            place += WIDTH;
        }
    });
    stop
}

/// Lists the places where `reward + discount * bound` is above the bar, and returns their number.
fn list_above(
    (rewards, discount, bounds): (&[f64], f64, &[f64]),
    bars: &[f64],
    places: &mut [u32],
) -> usize {
    let (bounds, bars) = (&bounds[..rewards.len()], &bars[..rewards.len()]);
    vectorized!(|_| {
        let mut count = 0;
        for run in parallel::spans(rewards.len(), 64) {
            let mut above = 0u64;
            let lanes =
                rewards[run.clone()].iter().zip(&bounds[run.clone()]).zip(&bars[run.clone()]);
            for (lane, ((reward, bound), bar)) in lanes.enumerate() {
                above |= u64::from(reward + discount * bound > *bar) << lane;
            }
            while above != 0 {
                places[count] = run.start as u32 + above.trailing_zeros();
                (count, above) = (count + 1, above & (above - 1));
            }
        }
        count
    })
}

impl Piece<'_> {
    /// On entry `residual` holds the mean of the values under each state's present action.
    fn improve(
        self,
        model: &Model,
        reward: &[f64],
        values: &[f64],
        drift: f64,
    ) -> (Residual, usize) {
        let Piece { first, policy, reward: earned, residual: best, bounds } = self;
        let (discount, starts) = (model.discount, &model.starts[first..][..=policy.len()]);
        let first_pair = starts[0] as usize;
        let reward = &reward[first_pair..][..bounds.len()];
        let (own_values, before) = (&values[first..][..policy.len()], policy.to_vec());
        let sparse = model.sparse_rows().filter(|rows| rows.should_prefetch());
        let room = SEARCHED.min(reward.len()) + model.widest + WIDTH;
        let (mut bars, mut owners, mut rivals) =
            (vec![0.0; room], vec![0u32; room], vec![0u32; room]);
        // The present action sets the bar, and is no rival. Its own bound waits in `earned`.
        for ((&held, best), bound) in before.iter().zip(&mut *best).zip(&mut *earned) {
            let held = held as usize - first_pair;
            (*bound, bounds[held]) = (*best - drift, f64::NEG_INFINITY);
            *best = reward[held] + discount * *best;
        }
        let mut state = 0;
        while state < policy.len() {
            let base = starts[state] as usize - first_pair;
            state = spread_bars((starts, state), (best, discount * drift), &mut bars, &mut owners);
            let end = starts[state] as usize - first_pair - base;
            let count =
                list_above((&reward[base..][..end], discount, &bounds[base..]), &bars, &mut rivals);
            let (rivals, owners, policy, best, bounds) =
                (&rivals[..count], &owners[..], &mut *policy, &mut *best, &mut *bounds);
            vectorized!(|isa| for (index, &place) in rivals.iter().enumerate() {
                let (pair, state) = (base + place as usize, owners[place as usize] as usize);
                let mut mean = 0.0;
                if drift != 0.0 {
                    if let Some(rows) = sparse {
                        let later = |by: usize| {
                            first_pair + base + rivals[(index + by).min(count - 1)] as usize
                        };
                        rows.prefetch_start(later(32));
                        rows.prefetch(later(16));
                    }
                    mean = model.mean(isa, first_pair + pair, values);
                    bounds[pair] = mean - drift;
                }
                let value = reward[pair] + discount * mean;
                // A gain that may be rounding is no reason to switch; the noise allows for it.
                let wins =
                    value - best[state] > ROUNDOFF * (own_values[state].abs() + reward[pair].abs());
                best[state] = select_unpredictable(wins, value, best[state]);
                policy[state] =
                    select_unpredictable(wins, (first_pair + pair) as u32, policy[state]);
            });
        }
        let mut changed = 0;
        for state in 0..policy.len() {
            bounds[before[state] as usize - first_pair] = earned[state];
            earned[state] = reward[policy[state] as usize - first_pair];
            best[state] -= own_values[state];
            changed += usize::from(policy[state] != before[state]);
        }
        (Residual::of(best, own_values, earned), changed)
    }
}
