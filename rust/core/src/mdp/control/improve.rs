//! One greedy step, which reads only the rows of actions that could still be best.
//!
//! If the values have risen by at most d anywhere, so has their mean under any row. A mean once
//! computed thus gives a bound for all later values, and whatever the rewards.

use crate::Result;
use crate::mdp::linear::residual::{GRAIN, Residual};
use crate::mdp::linear::{Policy, Side, System};
use crate::mdp::model::{Model, Transitions};
use crate::mdp::rows::{piece_rows, product_work};
use crate::mdp::wide::{AHEAD, extremes, largest_magnitude};
use crate::numeric::picks::prefetch;
use crate::runtime::{memory, parallel};
use std::hint::select_unpredictable;

/// How many actions that could be best are listed before their rows are read.
const RIVALS: usize = 2048;

pub struct Improver {
    pub policy: Vec<u32>,
    /// The policy's reward in each state.
    pub reward: Vec<f64>,
    /// The policy's one-step gain over the values, in each state.
    pub residual: Vec<f64>,
    /// For each pair, `bounds[pair] + drift` is at least the mean of `seen` over the next state.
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
        let first_allowed = |state: usize| {
            model.allowed[state * model.actions..].iter().position(|&allowed| allowed).unwrap_or(0)
                as u32
        };
        let zeros = || memory::filled(model.states, 0.0);
        Ok(Improver {
            policy: memory::tabulate(model.states, first_allowed)?,
            reward: zeros()?,
            residual: zeros()?,
            bounds: memory::filled(model.pairs(), 0.0)?,
            drift: 0.0,
            seen: zeros()?,
        })
    }

    /// Makes the policy greedy for `values`, keeping its action on ties. Returns extremes that hold
    /// for both its residual and the best possible, and how many states changed their action.
    pub fn improve(
        &mut self,
        system: &mut System,
        reward: &[f64],
        values: &[f64],
    ) -> Result<(Residual, usize)> {
        let model = system.chain.model.clone();
        let (size, seen) = (largest_magnitude(values), &mut self.seen);
        if size == 0.0 {
            // Every mean is zero, so no row need be read.
            self.residual.fill(0.0);
            if self.drift != 0.0 {
                self.bounds.fill(0.0);
            }
            self.drift = 0.0;
        } else {
            system.follow(Policy::Actions(&self.policy))?;
            system.chain.multiply(Side::Values, values, &mut self.residual)?;
            let rounding =
                (model.depth + 4) as f64 * f64::EPSILON * (size + largest_magnitude(seen));
            for_lanes!([seen], [values], |_| *seen = values - *seen);
            self.drift += extremes(seen).1.max(0.0) + rounding + 4.0 * f64::EPSILON * self.drift;
        }
        seen.copy_from_slice(values);
        let (drift, states) = (self.drift, piece_rows(model.states, model.entries() / 4));
        let pieces = (self.policy.chunks_mut(states).zip(self.reward.chunks_mut(states)))
            .zip(
                self.residual
                    .chunks_mut(states)
                    .zip(self.bounds.chunks_mut(states * model.actions)),
            )
            .enumerate()
            .map(|(index, ((policy, reward), (residual, bounds)))| Piece {
                first: index * states,
                policy,
                reward,
                residual,
                bounds,
            });
        let work = product_work(model.entries() / 4);
        let found =
            parallel::map(pieces, work, |piece| Ok(piece.improve(&model, reward, values, drift)))?;
        Ok(found
            .into_iter()
            .fold((Residual::EMPTY, 0), |all, one| (all.0.join(one.0), all.1 + one.1)))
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
        let (actions, discount, first_pair) =
            (model.actions, model.discount, first * model.actions);
        let (reward, own_values) =
            (&reward[first_pair..][..bounds.len()], &values[first..][..policy.len()]);
        let before = policy.to_vec();
        let mut rivals = vec![0u64; RIVALS + actions];
        let mut state = 0;
        while state < policy.len() {
            // List the rivals first, without branches, so that their rows can be fetched early.
            let mut count = 0;
            while state < policy.len() && count < RIVALS {
                let (start, chosen) = (state * actions, policy[state] as usize);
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
                    rivals[count] = (state as u64) << 32 | action as u64;
                    count += usize::from(reward + discount * bound > bar);
                }
                bounds[chosen] = mean - drift;
                state += 1;
            }
            let (rivals, policy, best, bounds) =
                (&rivals[..count], &mut *policy, &mut *best, &mut *bounds);
            let unpack = |rival: u64| ((rival >> 32) as usize, rival as u32);
            let pair_of = |&rival: &u64| unpack(rival).0 * actions + unpack(rival).1 as usize;
            vectorized!(|isa| for (index, rival) in rivals.iter().enumerate() {
                let ((state, action), pair) = (unpack(*rival), pair_of(rival));
                let mut mean = 0.0;
                if drift != 0.0 {
                    if let Transitions::Sparse(rows) = &model.transitions {
                        let later =
                            |by: usize| first_pair + pair_of(&rivals[(index + by).min(count - 1)]);
                        rows.prefetch_start(later(32));
                        rows.prefetch(later(16));
                    }
                    mean = model.expect(isa, first_pair + pair, values);
                    bounds[pair] = mean - drift;
                }
                let value = reward[pair] + discount * mean;
                // A gain that may be rounding is no reason to switch; the noise allows for it.
                let wins =
                    value - best[state] > GRAIN * (own_values[state].abs() + reward[pair].abs());
                best[state] = select_unpredictable(wins, value, best[state]);
                policy[state] = select_unpredictable(wins, action, policy[state]);
            });
        }
        let mut changed = 0;
        for state in 0..policy.len() {
            earned[state] = reward[state * actions + policy[state] as usize];
            best[state] -= own_values[state];
            changed += usize::from(policy[state] != before[state]);
        }
        (Residual::of(best, own_values, earned), changed)
    }
}
