//! Optimal control for a weighted sum of the rewards: policy iteration whose evaluations are only
//! as exact as they need to be, helped on slow chains by ordered sweeps.

mod headway;
mod improve;
mod sweep;

use super::evaluate::{Evaluation, Summary, evaluate_with, least_collected, summarise};
use super::linear::residual::{Residual, rounding};
use super::linear::{FEW_STATES, Policy, Side, System, Tolerance};
use super::model::{Model, Transitions};
use super::wide::{accumulate, extremes, inner, largest_magnitude};
use crate::Result;
use crate::runtime::{memory, parallel};
use headway::Headway;
use improve::Improver;
use std::sync::Arc;
use sweep::Sweeper;

/// Policy iteration needs about ten steps. After this many, every evaluation is exact, so that
/// rounding cannot keep it going for ever.
const MOST_ROUGH_STEPS: usize = 30;

/// The answer for one weighted reward.
pub struct Optimum {
    /// Within half the gap of both the optimal values and the policy's own.
    pub values: Vec<f64>,
    /// The mean of `values` under the initial law.
    pub value: f64,
    /// The most by which the policy falls short of optimal, from any state.
    pub gap: f64,
    /// The part of the gap that no more work would remove.
    pub floor: f64,
}

/// Solves one model for weights after weights, each time starting from the last answer.
pub struct Planner {
    model: Arc<Model>,
    system: System,
    improver: Improver,
    sweeper: Option<Sweeper>,
    /// Whether plain iteration has been found too slow on this model.
    slow: bool,
    /// For each pair, minus infinity if it is unavailable.
    reward: Vec<f64>,
    /// The mean magnitude of each objective's rewards.
    sizes: Vec<f64>,
    /// Up to a constant.
    values: Vec<f64>,
}

impl Planner {
    pub fn new(model: Arc<Model>) -> Result<Planner> {
        let sample = |objective| model.reward(objective).iter().step_by(model.pairs() / 1000 + 1);
        let size = |objective| sample(objective).map(|reward| reward.abs()).sum::<f64>() / 1000.0;
        let mut system = System::new(model.clone(), true)?;
        system.reports = true;
        Ok(Planner {
            system,
            improver: Improver::new(&model)?,
            sweeper: None,
            slow: false,
            reward: memory::filled(model.pairs(), 0.0)?,
            sizes: (0..model.objectives).map(size).collect(),
            values: memory::filled(model.states, 0.0)?,
            model,
        })
    }

    /// The last answer's action in each state.
    pub fn policy(&self) -> &[u32] {
        &self.improver.policy
    }

    pub fn optimize(&mut self, weights: &[f64], tolerance: Tolerance) -> Result<Optimum> {
        let model = self.model.clone();
        let (horizon, depth) = (1.0 / (1.0 - model.discount), model.depth + model.objectives);
        model.require_scratch()?;
        let unit = self.weigh(weights)?;
        let tolerance = match tolerance {
            Tolerance::Absolute(error) => Tolerance::Absolute(error / unit),
            relative => relative,
        };
        if self.system.has_factors() {
            // The last policy is still factorised, so its values for this reward cost one solve.
            let policy = Policy::Actions(&self.improver.policy);
            let reward = policy.average(&model, |pair| self.reward[pair])?;
            self.system.follow(policy)?;
            self.system.values(&reward, &mut self.values, Tolerance::Relative(1e-9), 0.0)?;
        }
        let (found, stuck) = self.iterate(tolerance, depth)?;
        let offset = model.discount * horizon * found.middle();
        let mut values = memory::copied(&self.values)?;
        accumulate(&mut values, 1.0, &self.improver.residual);
        let value = unit * (inner(&model.initial, &values) + offset);
        for_lanes!([values], [], |_| *values = unit * (*values + offset));
        let blur = 2.0 * horizon * self.cancellation(weights)?;
        let gap = 2.0 * unit * found.error(&model, depth) + blur;
        let removable =
            if stuck { 0.0 } else { 2.0 * unit * model.discount * horizon * found.radius() };
        Ok(Optimum { values, value, gap, floor: gap - removable })
    }

    /// Returns the last greedy step's residual, and whether rounding kept it from the tolerance.
    fn iterate(&mut self, tolerance: Tolerance, depth: usize) -> Result<(Residual, bool)> {
        let model = self.model.clone();
        let (horizon, few) = (1.0 / (1.0 - model.discount), model.states <= FEW_STATES);
        let (mut headway, mut evaluations) = (Headway::new(), 0);
        // Whether the values came from sweeps, or from an exact evaluation; and when sweeps last ran.
        let (mut swept, mut exact, mut last_swept, mut bold) = (false, false, 0, true);
        loop {
            self.system.normalise(Side::Values, &mut self.values);
            let (found, changed) =
                self.improver.improve(&mut self.system, &self.reward, &self.values)?;
            let (middle, radius) = (found.middle(), found.radius());
            let magnitudes: Vec<f64> =
                self.improver.reward.iter().map(|reward| reward.abs()).collect();
            let collected =
                least_collected(&model, &magnitudes).max(horizon * (middle.abs() - 3.0 * radius));
            let goal = found.goal(&model, depth, tolerance.allows(collected) / 2.0);
            headway.note_radius(radius);
            // With few states, going on to the exact optimum costs next to nothing.
            if (radius <= goal && !few) || (exact && changed == 0) || headway.is_stuck() {
                return Ok((found, radius > goal));
            }
            let (values, residual) = (&mut self.values, &self.improver.residual);
            for_lanes!([values], [residual], |_| *values += residual - middle);
            // When few actions change, one or two exact steps usually finish sooner than sweeps.
            let nearly = self.system.has_factors()
                && changed < model.states / 100
                && evaluations < last_swept + 2;
            if self.slow && !swept && !nearly && self.sweep(&found, goal, bold)? {
                (swept, exact, last_swept) = (true, false, evaluations);
                continue;
            }
            // The fewer actions change, the more of an evaluation will still be of use afterwards.
            let rough = radius * (changed as f64 / model.states as f64).min(0.1);
            evaluations += 1;
            exact = self.slow || few || rough <= goal / 2.0 || evaluations > MOST_ROUGH_STEPS;
            let aim = if headway.is_faltering() {
                0.0
            } else if exact {
                goal / 2.0
            } else {
                rough
            };
            let aim = Tolerance::Absolute(horizon * model.discount * aim);
            self.system.follow(Policy::Actions(&self.improver.policy))?;
            let (solved, finished) = self.system.try_values(
                &self.improver.reward,
                &mut self.values,
                aim,
                0.0,
                self.slow,
            )?;
            (self.slow, exact) = (self.slow || !finished, exact && finished);
            let doubt =
                |value: f64| horizon * (solved.usual_residual + rounding(depth, value.abs()));
            // Plain sweeps never lose ground, so they take over once bold ones have.
            let fell = exact && headway.note_values(&self.values, solved.offset, doubt);
            bold &= !(fell && swept);
            swept = false;
        }
    }

    /// Sets the reward, and returns what it was divided by: a power of two that keeps it near 1, so
    /// that the last values are a good start whatever the size of the weights.
    fn weigh(&mut self, weights: &[f64]) -> Result<f64> {
        let model = &*self.model;
        assert_eq!(weights.len(), model.objectives);
        let largest = largest_magnitude(weights);
        require!(
            largest <= 1e150,
            "a reward's weight has reached {largest:e}; rescale the rewards"
        );
        let size: f64 =
            weights.iter().zip(&self.sizes).map(|(weight, size)| weight.abs() * size).sum();
        let unit = size.clamp(1e-30 * largest, 1e250).max(1e-290).log2().round().exp2();
        let tiles = self.reward.chunks_mut(parallel::TILE).enumerate();
        parallel::map(tiles, model.pairs() / 32, |(tile, reward)| {
            let first = tile * parallel::TILE;
            let allowed = &model.allowed[first..];
            for_lanes!([reward], [allowed], |_| *reward =
                if allowed { 0.0 } else { f64::NEG_INFINITY });
            for (objective, weight) in
                weights.iter().enumerate().filter(|(_, weight)| **weight != 0.0)
            {
                accumulate(reward, weight / unit, &model.reward(objective)[first..]);
            }
            Ok(())
        })?;
        Ok(unit)
    }

    /// The rounding in the policy's weighted rewards, which cancellation can make large beside them.
    fn cancellation(&self, weights: &[f64]) -> Result<f64> {
        if weights.iter().filter(|&&weight| weight != 0.0).count() < 2 {
            return Ok(0.0);
        }
        let parts = Policy::Actions(self.policy()).average(&self.model, |pair| {
            let part = |(objective, weight): (usize, &f64)| {
                (weight * self.model.reward(objective)[pair]).abs()
            };
            weights.iter().enumerate().map(part).sum()
        })?;
        Ok(weights.len() as f64 * f64::EPSILON * extremes(&parts).1)
    }

    /// Returns false if the model is not one that sweeps can help.
    fn sweep(&mut self, found: &Residual, goal: f64, bold: bool) -> Result<bool> {
        let Transitions::Sparse(rows) = &self.model.transitions else {
            return Ok(false);
        };
        if self.sweeper.is_none() {
            self.sweeper = Some(Sweeper::new(&self.model, rows, &self.values)?);
        }
        // On a grid, this many sweeps cost about as much as the exact steps that they save.
        let budget = self.model.states.isqrt() / 2;
        self.model.require_scratch()?;
        let sweeper = self.sweeper.as_mut().expect("just made");
        // Taking the least residual off the rewards makes the values a lower bound.
        sweeper
            .run((&self.reward, found.inner_low), &mut self.values, goal, bold, budget)
            .map(|()| true)
    }

    /// As [`summarise`], using what the planner has learnt of the model.
    pub fn summarise(&mut self, policy: Policy, start: &[f64], tolerance: f64) -> Result<Summary> {
        summarise(&mut self.system, policy, start, tolerance)
    }

    /// As [`super::evaluate::evaluate`], using what the planner has learnt of the model.
    pub fn evaluate(&mut self, policy: Policy, tolerance: Tolerance) -> Result<Evaluation> {
        evaluate_with(&mut self.system, policy, tolerance)
    }
}
