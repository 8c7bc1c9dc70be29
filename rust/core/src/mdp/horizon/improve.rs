//! One greedy step, which reads only the rows of actions that could still be best.
//!
//! If the values have risen by at most d anywhere, so has their mean under any row. A mean once
//! computed thus gives a bound for all later values, and whatever the rewards.

use crate::Result;
use crate::mdp::linear::residual::{GRAIN, Residual};
use crate::mdp::linear::{Side, System};
use crate::mdp::model::rows::{piece_rows, product_work};
use crate::mdp::model::{Model, Policy};
use crate::mdp::wide::{AHEAD, extremes, largest_magnitude};
use crate::numeric::picks::prefetch;
use crate::runtime::{memory, parallel};
use std::hint::select_unpredictable;

/// How many actions that could be best are listed before their rows are read.
const RIVALS: usize = 2048;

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
    /// Each pair's state, if the states have few actions and unlike numbers of them; else empty.
    owners: Vec<u32>,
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
        let is_ragged = !model.shares_rows() && model.pairs() < model.states * model.widest.min(4);
        let zeros = || memory::filled(model.states, 0.0);
        Ok(Improver {
            policy: memory::copied(&model.starts[..model.states])?,
            reward: zeros()?,
            residual: zeros()?,
            bounds: memory::filled(model.row_count(), 0.0)?,
            drift: 0.0,
            seen: zeros()?,
            owners: if is_ragged { model.owners()? } else { Vec::new() },
        })
    }

    /// Makes the policy greedy for `values`, keeping its action on ties. Returns extremes that hold
    /// for both its residual and the best possible, and how many states changed their action.
    /// If `locally`, shared rows are searched only near that action, and the extremes prove nothing.
    pub fn improve(
        &mut self,
        system: &mut System,
        reward: &[f64],
        values: &[f64],
        locally: bool,
    ) -> Result<(Residual, usize)> {
        let model = system.chain.model.clone();
        if model.shares_rows() {
            return self.improve_shared(&model, reward, values, locally);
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
                (model.depth + 4) as f64 * f64::EPSILON * (size + largest_magnitude(seen));
            for_lanes!([seen], [values], |_| *seen = values - *seen);
            self.drift += extremes(seen).1.max(0.0) + rounding + 4.0 * f64::EPSILON * self.drift;
        }
        seen.copy_from_slice(values);
        let (drift, states) = (self.drift, piece_rows(model.states, model.entries() / 4));
        let mut bounds = &mut self.bounds[..];
        let figures = self.reward.chunks_mut(states).zip(self.residual.chunks_mut(states));
        let pieces = self.policy.chunks_mut(states).zip(figures).enumerate();
        let pieces = pieces.map(|(index, (policy, (reward, residual)))| {
            let first = index * states;
            let pairs = model.pairs_among(first..first + policy.len()).len();
            let bounds = bounds.split_off_mut(..pairs).expect("a bound for each pair");
            Piece { first, policy, reward, residual, bounds }
        });
        let (step, owners) = (Step { model: &model, reward, drift }, &self.owners[..]);
        let work = product_work(model.entries() / 4);
        let found = parallel::map(pieces, work, |piece| Ok(piece.improve(step, owners, values)))?;
        Ok(found
            .into_iter()
            .fold((Residual::EMPTY, 0), |all, one| (all.0.join(one.0), all.1 + one.1)))
    }

    /// Shared rows are few, so all their means are found afresh.
    fn improve_shared(
        &mut self,
        model: &Model,
        reward: &[f64],
        values: &[f64],
        locally: bool,
    ) -> Result<(Residual, usize)> {
        let (mut best, means) = (memory::copied(&self.policy)?, &mut self.bounds);
        let found = (&mut best[..], &mut self.residual[..]);
        model.greedy_step((reward, model.discount), values, means, found, locally)?;
        let mut changed = 0;
        for (state, best) in best.into_iter().enumerate() {
            let (held, top) = (self.policy[state] as usize, self.residual[state]);
            let kept = reward[held] + means[model.row_in(state, held)];
            let wins = top - kept > GRAIN * (values[state].abs() + reward[best as usize].abs());
            let (pair, value) = if wins { (best as usize, top) } else { (held, kept) };
            (self.policy[state], self.reward[state]) = (pair as u32, reward[pair]);
            self.residual[state] = value - values[state];
            changed += usize::from(wins);
        }
        Ok((Residual::of(&self.residual, values, &self.reward), changed))
    }
}

/// What a greedy step is taken for. `reward` starts at a piece's first pair.
#[derive(Clone, Copy)]
struct Step<'a> {
    model: &'a Model,
    reward: &'a [f64],
    drift: f64,
}

impl Piece<'_> {
    /// Turns the mean under a state's present action into that action's worth, and keeps the action
    /// from being listed. Returns the action's pair within the piece, and the mean.
    #[inline(always)]
    fn set_bar(&mut self, step: Step, first_pair: usize, state: usize) -> (usize, f64) {
        let (chosen, mean) = (self.policy[state] as usize - first_pair, self.residual[state]);
        self.residual[state] = step.reward[chosen] + step.model.discount * mean;
        self.bounds[chosen] = f64::NEG_INFINITY;
        (chosen, mean)
    }

    /// Lists the actions that could be best, from `state` on and without branches, so that their
    /// rows can be fetched early. Returns how many there are, and the state to go on from.
    fn list_by_state(
        &mut self,
        step: Step,
        mut state: usize,
        rivals: &mut [u64],
    ) -> (usize, usize) {
        let Step { model, reward, drift } = step;
        let (starts, discount, mut count) = (&model.starts[self.first..], model.discount, 0);
        let first_pair = starts[0] as usize;
        while state < self.policy.len() && count < RIVALS {
            let (chosen, mean) = self.set_bar(step, first_pair, state);
            let pairs =
                starts[state] as usize - first_pair..starts[state + 1] as usize - first_pair;
            let (rewards, bounds) = (&reward[pairs.clone()], &self.bounds[pairs.clone()]);
            let bar = self.residual[state] - discount * drift;
            for ahead in [AHEAD, AHEAD + 8] {
                prefetch(rewards.as_ptr().wrapping_add(ahead));
                prefetch(bounds.as_ptr().wrapping_add(ahead));
            }
            for (pair, (reward, bound)) in (pairs.start..).zip(rewards.iter().zip(bounds)) {
                rivals[count] = (state as u64) << 32 | pair as u64;
                count += usize::from(reward + discount * bound > bar);
            }
            self.bounds[chosen] = mean - drift;
            state += 1;
        }
        (count, state)
    }

    /// The same in one loop over the pairs, whose `owners` are given. Where states have few actions
    /// and unlike numbers of them, the end of each would be a mispredicted branch.
    fn list_by_pair(
        &mut self,
        step: Step,
        owners: &[u32],
        from: usize,
        rivals: &mut [u64],
    ) -> (usize, usize) {
        let Step { model, reward, drift } = step;
        let (starts, discount) =
            (&model.starts[self.first..][..=self.policy.len()], model.discount);
        let fit = |&start: &u32| ((start - starts[from]) as usize) < RIVALS;
        let (first_pair, end) =
            (starts[0] as usize, from + starts[from..self.policy.len()].partition_point(fit));
        let held: Vec<_> = (from..end).map(|state| self.set_bar(step, first_pair, state)).collect();
        let mut count = 0;
        for pair in starts[from] as usize - first_pair..starts[end] as usize - first_pair {
            let state = owners[first_pair + pair] as usize - self.first;
            rivals[count] = (state as u64) << 32 | pair as u64;
            let bar = self.residual[state] - discount * drift;
            count += usize::from(reward[pair] + discount * self.bounds[pair] > bar);
        }
        held.into_iter().for_each(|(chosen, mean)| self.bounds[chosen] = mean - drift);
        (count, end)
    }

    /// On entry `residual` holds the mean of the values under each state's present action.
    fn improve(mut self, all: Step, owners: &[u32], values: &[f64]) -> (Residual, usize) {
        let Step { model, drift, .. } = all;
        let (discount, first_pair) = (model.discount, model.starts[self.first] as usize);
        let (reward, own_values) = (
            &all.reward[first_pair..][..self.bounds.len()],
            &values[self.first..][..self.policy.len()],
        );
        // The rows of a small model are in the cache already.
        let sparse = model.sparse_rows().filter(|rows| rows.entries() > 1 << 18);
        let (step, before) = (Step { reward, ..all }, self.policy.to_vec());
        let (mut rivals, mut state) = (vec![0u64; RIVALS + model.widest], 0);
        while state < self.policy.len() {
            let count;
            (count, state) = match owners {
                [] => self.list_by_state(step, state, &mut rivals),
                _ => self.list_by_pair(step, owners, state, &mut rivals),
            };
            let (rivals, policy, best, bounds) =
                (&rivals[..count], &mut *self.policy, &mut *self.residual, &mut *self.bounds);
            let pair_of = |&rival: &u64| rival as u32 as usize;
            vectorized!(|isa| for (index, rival) in rivals.iter().enumerate() {
                let (state, pair) = ((rival >> 32) as usize, pair_of(rival));
                let mut mean = 0.0;
                if drift != 0.0 {
                    if let Some(rows) = sparse {
                        let later =
                            |by: usize| first_pair + pair_of(&rivals[(index + by).min(count - 1)]);
                        rows.prefetch_start(later(32));
                        rows.prefetch(later(16));
                    }
                    mean = model.mean(isa, first_pair + pair, values);
                    bounds[pair] = mean - drift;
                }
                let value = reward[pair] + discount * mean;
                // A gain that may be rounding is no reason to switch; the noise allows for it.
                let wins =
                    value - best[state] > GRAIN * (own_values[state].abs() + reward[pair].abs());
                best[state] = select_unpredictable(wins, value, best[state]);
                policy[state] =
                    select_unpredictable(wins, (first_pair + pair) as u32, policy[state]);
            });
        }
        let (Piece { policy, reward: earned, residual: best, .. }, mut changed) = (self, 0);
        for state in 0..policy.len() {
            earned[state] = reward[policy[state] as usize - first_pair];
            best[state] -= own_values[state];
            changed += usize::from(policy[state] != before[state]);
        }
        (Residual::of(best, own_values, earned), changed)
    }
}
