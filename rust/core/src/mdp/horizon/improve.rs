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
        let work = product_work(model.entries() / 4);
        let found =
            parallel::map(pieces, work, |piece| Ok(piece.improve(&model, reward, values, drift)))?;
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
        let (discount, first_pair) = (model.discount, model.starts[first] as usize);
        let (starts, sparse) = (&model.starts[first..][..=policy.len()], model.sparse_rows());
        let (reward, own_values) =
            (&reward[first_pair..][..bounds.len()], &values[first..][..policy.len()]);
        let before = policy.to_vec();
        let mut rivals = vec![0u64; RIVALS + model.widest];
        let mut state = 0;
        while state < policy.len() {
            // List the rivals first, without branches, so that their rows can be fetched early.
            let mut count = 0;
            while state < policy.len() && count < RIVALS {
                let (start, actions) = (
                    starts[state] as usize - first_pair,
                    (starts[state + 1] - starts[state]) as usize,
                );
                let chosen = (policy[state] - starts[state]) as usize;
                let (rewards, bounds) =
                    (&reward[start..][..actions], &mut bounds[start..][..actions]);
                let mean = best[state];
                best[state] = rewards[chosen] + discount * mean;
                let bar = best[state] - discount * drift;
                bounds[chosen] = f64::NEG_INFINITY;
                for ahead in [AHEAD, AHEAD + 8] {
                    prefetch(rewards.as_ptr().wrapping_add(ahead));
                    prefetch(bounds.as_ptr().wrapping_add(ahead));
                }
                for (action, (reward, bound)) in rewards.iter().zip(&*bounds).enumerate() {
                    rivals[count] = (state as u64) << 32 | (start + action) as u64;
                    count += usize::from(reward + discount * bound > bar);
                }
                bounds[chosen] = mean - drift;
                state += 1;
            }
            let (rivals, policy, best, bounds) =
                (&rivals[..count], &mut *policy, &mut *best, &mut *bounds);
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
        let mut changed = 0;
        for state in 0..policy.len() {
            earned[state] = reward[policy[state] as usize - first_pair];
            best[state] -= own_values[state];
            changed += usize::from(policy[state] != before[state]);
        }
        (Residual::of(best, own_values, earned), changed)
    }
}
