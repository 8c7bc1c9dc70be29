//! A fixed number of steps, by backward induction.

use super::answers::{Bounds, Evaluation, Optimum, Summary};
use super::reward::Reward;
use crate::Result;
use crate::mdp::linear::Tolerance;
use crate::mdp::model::rows::{piece_rows, product_work};
use crate::mdp::model::{Model, Policy};
use crate::mdp::wide::{extremes, inner, largest_magnitude};
use crate::runtime::{memory, monitor, parallel};
use std::sync::Arc;

pub struct Finite {
    pub steps: usize,
    /// One for each period, or one for all. They have the same pairs and objectives.
    pub periods: Vec<Arc<Model>>,
    /// One reward for each state, objective by objective.
    pub terminal: Vec<f64>,
}

/// The share of its terms' magnitudes by which rounding may change one look-ahead.
fn roundoff(period: &Model, mixing: usize) -> f64 {
    (period.roundings + mixing + 4) as f64 * f64::EPSILON
}

impl Finite {
    pub(in crate::mdp) fn period(&self, step: usize) -> &Arc<Model> {
        &self.periods[step.min(self.periods.len() - 1)]
    }

    fn terminal_bounds(&self, weights: &[f64]) -> Result<Bounds> {
        let terminal = Reward::weighted(&self.terminal, weights)?;
        let radii = memory::tabulate(terminal.values.len(), |state| terminal.error(state))?;
        Ok(Bounds { values: terminal.values.into_owned(), radii })
    }

    /// Calls `step(period index, period, weighted reward, whether that reward is a new one)` from
    /// the last period to the first.
    pub(super) fn backward(
        &self,
        weights: &[f64],
        mut step: impl FnMut(usize, &Model, &Reward, bool) -> Result<()>,
    ) -> Result<()> {
        let mut weighted: Option<(&Arc<Vec<f64>>, Reward)> = None;
        for index in (0..self.steps).rev() {
            let period = self.period(index);
            let is_new = weighted.as_ref().is_none_or(|last| !Arc::ptr_eq(last.0, &period.rewards));
            if is_new {
                weighted = Some((&period.rewards, Reward::weighted(&period.rewards, weights)?));
            }
            step(index, period, &weighted.as_ref().expect("just set").1, is_new)?;
            monitor::poll()?;
        }
        Ok(())
    }

    /// Rounding upward in each period makes the values upper bounds, state by state. The policy
    /// loses at most what that rounding added, or else what its own evaluation shows.
    pub fn optimize(
        &self,
        model: &Model,
        weights: &[f64],
        tolerance: Tolerance,
    ) -> Result<Optimum> {
        let (states, discount) = (model.states, model.discount);
        let job = format!("a policy for {} periods", self.steps);
        memory::require_room(16 * self.steps as u128 * states as u128, &job)?;
        let mut policy = memory::filled(self.steps * states, 0)?;
        let Bounds { values: mut upper, radii } = self.terminal_bounds(weights)?;
        for_lanes!([upper], [radii], |_| *upper += 2.0 * radii);
        let mut loss = 4.0 * extremes(&radii).1;
        let (mut later, mut chosen) = (radii, memory::copied(&model.starts[..states])?);
        let (mut means, mut raised, mut reward_error) = (Vec::new(), Vec::new(), 0.0);
        self.backward(weights, |index, period, reward, is_new| {
            if is_new && !reward.errors.is_empty() {
                raised = memory::tabulate(period.pairs(), |at| {
                    reward.values[at] + 2.0 * reward.errors[at]
                })?;
                reward_error = extremes(&reward.errors).1;
            }
            let (rewards, roundoff) =
                (if raised.is_empty() { &reward.values[..] } else { &raised }, roundoff(period, 0));
            for_lanes!([later], [upper], |_| *later = upper + roundoff * upper.abs());
            period.greedy_step(
                (rewards, discount),
                &later,
                &mut means,
                (&mut chosen, &mut upper),
                false,
            )?;
            for_lanes!([upper], [], |_| *upper += 2.0 * f64::EPSILON * upper.abs());
            let own = 4.0 * (f64::EPSILON * largest_magnitude(&upper) + reward_error);
            loss = (discount * (loss + 2.0 * roundoff * largest_magnitude(&later)) + own)
                * (1.0 + roundoff);
            policy[index * states..][..states].copy_from_slice(&chosen);
            monitor::report((self.steps - index) as u128, Some(self.steps as u128));
            Ok(())
        })?;
        let mut lower = memory::tabulate(states, |state| upper[state] - loss)?;
        if loss > tolerance.allows(inner(&model.initial, &upper).abs()) {
            let Bounds { values, radii } =
                self.follow(model, Policy::Pairs(&policy), weights, |_| {})?;
            for_lanes!([lower], [values, radii], |_| *lower = lower.max(values - radii));
        }
        let (mut values, mut radii) = (upper, lower);
        for_lanes!([values, radii], [], |_| {
            let half = (*values - *radii) / 2.0;
            (*values, *radii) = (*values - half, half + 2.0 * f64::EPSILON * values.abs());
        });
        Ok(Optimum { policy, bounds: Bounds { values, radii }, removable: 0.0 })
    }

    /// A policy's weighted values in the first period. `keep` is given those of each period,
    /// the last one first.
    pub fn follow(
        &self,
        model: &Model,
        policy: Policy,
        weights: &[f64],
        mut keep: impl FnMut(&[f64]),
    ) -> Result<Bounds> {
        let (states, discount) = (model.states, model.discount);
        let mut later = self.terminal_bounds(weights)?;
        let mut now = Bounds::uniform(memory::filled(states, 0.0)?, 0.0)?;
        keep(&later.values);
        self.backward(weights, |index, period, reward, _| {
            let (policy, roundoff) =
                (policy.in_period(period, index), roundoff(period, policy.roundings(period)));
            let Bounds { values, radii } = &mut later;
            for_lanes!([radii], [values], |_| *radii += roundoff * (*radii + values.abs()));
            let entries = period.entries() / period.row_count() * states;
            let (piece, values, radii) = (piece_rows(states, entries), &values[..], &radii[..]);
            let pieces = now.values.chunks_mut(piece).zip(now.radii.chunks_mut(piece)).enumerate();
            parallel::map(pieces, product_work(entries), |(place, (own_values, own_radii))| {
                let slots = (place * piece..).zip(own_values.iter_mut().zip(own_radii));
                vectorized!(|isa| for (state, (value, radius)) in slots {
                    (*value, *radius) = (0.0, 0.0);
                    policy.for_each(
                        period,
                        state,
                        #[inline(always)]
                        |pair, share| {
                            let (row, paid) = (period.row(pair), reward.values[pair]);
                            *value += share * (paid + discount * period.mean(isa, row, values));
                            let own = roundoff * paid.abs() + reward.error(pair);
                            *radius += share * (own + discount * period.mean(isa, row, radii));
                        },
                    );
                });
                Ok(())
            })?;
            std::mem::swap(&mut now, &mut later);
            keep(&later.values);
            Ok(())
        })?;
        Ok(later)
    }

    pub fn evaluate(&self, model: &Model, policy: Policy) -> Result<Evaluation> {
        let mut evaluation = Evaluation::default();
        for objective in 0..model.objectives {
            let weights = only(model, objective);
            evaluation.push(self.follow(model, policy, &weights, |_| {})?, &model.initial)?;
        }
        Ok(evaluation)
    }

    /// For each objective, the values of each period and then the terminal rewards.
    pub fn values_by_period(&self, model: &Model, policy: Policy) -> Result<Vec<f64>> {
        let len = (self.steps as u128 + 1) * model.states as u128;
        memory::require_room(8 * len * model.objectives as u128, "the values of every period")?;
        let mut all = memory::filled(len as usize * model.objectives, 0.0)?;
        for (objective, own) in all.chunks_mut(len as usize).enumerate() {
            let mut periods = own.chunks_mut(model.states).rev();
            let keep =
                |values: &[f64]| periods.next().expect("one for each").copy_from_slice(values);
            self.follow(model, policy, &only(model, objective), keep)?;
        }
        Ok(all)
    }

    /// Carries the initial distribution forward.
    pub fn summarise(&self, model: &Model, policy: Policy) -> Result<Summary> {
        let (states, mut weight) = (model.states, 1.0);
        memory::require_room(
            8 * (self.steps as u128 + 1) * states as u128,
            "the distribution of every period",
        )?;
        let mut distributions = memory::filled((self.steps + 1) * states, 0.0)?;
        distributions[..states].copy_from_slice(&model.initial);
        let (mut returns, mut collected) =
            (vec![0.0; model.objectives], vec![0.0; model.objectives]);
        let mut earn = |rewards: &[f64], place: usize, mass: f64| {
            let each = rewards.chunks(rewards.len() / model.objectives).map(|row| row[place]);
            for ((total, size), reward) in returns.iter_mut().zip(&mut collected).zip(each) {
                (*total, *size) = (*total + mass * reward, *size + mass * reward.abs());
            }
        };
        for index in 0..self.steps {
            let (period, (distribution, next)) =
                (self.period(index), distributions[index * states..].split_at_mut(states));
            for (state, &mass) in distribution.iter().enumerate().filter(|(_, mass)| **mass > 0.0) {
                policy.in_period(period, index).for_each(period, state, |pair, share| {
                    earn(&period.rewards, pair, weight * mass * share);
                    period.for_each_next(pair, |to, p| next[to] += mass * share * p);
                });
            }
            weight *= model.discount;
            monitor::poll()?;
        }
        for (state, mass) in distributions.drain(self.steps * states..).enumerate() {
            earn(&self.terminal, state, weight * mass);
        }
        Ok(Summary { visits: distributions, returns, collected, error: 0.0 })
    }
}

fn only(model: &Model, objective: usize) -> Vec<f64> {
    (0..model.objectives).map(|each| f64::from(each == objective)).collect()
}
