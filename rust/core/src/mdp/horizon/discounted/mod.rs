//! The discounted sum. Optimal control is policy iteration whose evaluations are only as exact as
//! they need to be, helped on slow chains by ordered sweeps. Its bound is the same for all states.
//! A model of many components, or one whose values are too unlike for that bound, goes block by
//! block instead.

mod evaluate;
mod search;
mod stall;
mod sweep;

pub use evaluate::{evaluate, visits};

use super::answers::{Bounds, Evaluation, Optimum, Summary};
use super::blocks::BlockSolver;
use super::reward::{Reward, weigh_into};
use crate::mdp::linear::{System, Tolerance};
use crate::mdp::model::{Dynamics, Model, Policy};
use crate::mdp::wide::{accumulate, extremes, inner};
use crate::runtime::memory;
use crate::{Error, Result};
use search::{Outcome, Search};
use std::sync::Arc;

pub struct DiscountedSolver {
    model: Arc<Model>,
    search: Search,
    /// The weighted reward, unless it is one of the model's own.
    reward: Vec<f64>,
    /// Once the blocks have been needed, they solve for all further weights.
    blocks: Option<BlockSolver>,
}

/// Whether a bound that is the same for all states misses the tolerance by so much that rounding
/// at the size of the returns cannot be the reason.
fn is_loose(error: f64, tolerance: Tolerance, collected: f64) -> bool {
    let allowed = tolerance.allows(collected);
    let wants_all = tolerance.allows(1.0) == 0.0;
    error > allowed.max(collected * if wants_all { 1e-9 } else { 1e-12 })
}

/// None if there is too little memory, where a rougher answer will do.
fn if_room<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Interrupted) => Err(Error::Interrupted),
        outcome => Ok(outcome.ok()),
    }
}

fn block_solver(dynamics: &Dynamics, discount: f64, depth: usize) -> Result<BlockSolver> {
    let reduced = dynamics.ordered()?;
    BlockSolver::new(reduced.clone(), discount, depth, reduced.first_choices()?)
}

impl DiscountedSolver {
    pub fn new(model: Arc<Model>) -> Result<DiscountedSolver> {
        let mut system = System::new(model.clone(), true)?;
        system.reports = true;
        Ok(DiscountedSolver {
            search: Search::new(system)?,
            reward: Vec::new(),
            blocks: None,
            model,
        })
    }

    pub fn start_from(&mut self, policy: &[u32]) -> Result<()> {
        self.search.start_from(policy);
        Ok(())
    }

    pub fn optimize(&mut self, weights: &[f64], tolerance: Tolerance) -> Result<Optimum> {
        if self.blocks.is_some() {
            return self.optimize_by_blocks(weights, tolerance);
        }
        let model = self.model.clone();
        model.require_scratch()?;
        let reward = if weights == [1.0] {
            model.reward(0)
        } else {
            if self.reward.is_empty() {
                self.reward = memory::filled(model.pairs(), 0.0)?;
            }
            weigh_into(&mut self.reward, &model.rewards, weights)?;
            &self.reward
        };
        let Outcome::Found { residual, collected, stuck } = self.search.run(reward, tolerance)?
        else {
            return self.optimize_by_blocks(weights, tolerance);
        };
        let horizon = 1.0 / (1.0 - model.discount);
        let (mut values, offset) =
            (memory::copied(&self.search.values)?, model.discount * horizon * residual.middle());
        accumulate(&mut values, 1.0, &self.search.improver.residual);
        for_lanes!([values], [], |_| *values += offset);
        let radius = residual.error(&model, model.depth + model.objectives)
            + horizon * self.cancellation(weights)?;
        let collected = collected.max(inner(&model.initial, &values).abs() - radius);
        if is_loose(2.0 * radius, tolerance, collected) {
            let sharper = if_room(self.optimize_by_blocks(weights, tolerance))?;
            match sharper.filter(|sharper| sharper.bounds.mean(&model.initial).1 < radius) {
                Some(sharper) => return Ok(sharper),
                None => self.blocks = None,
            }
        }
        Ok(Optimum {
            policy: memory::copied(&self.search.improver.policy)?,
            bounds: Bounds::uniform(values, radius)?,
            removable: if stuck { 0.0 } else { model.discount * horizon * residual.radius() },
        })
    }

    fn optimize_by_blocks(&mut self, weights: &[f64], tolerance: Tolerance) -> Result<Optimum> {
        let model = &*self.model;
        if self.blocks.is_none() {
            let mut solver = block_solver(model, model.discount, 0)?;
            solver.reduced.adopt(&self.search.improver.policy, &mut solver.work.policy);
            self.blocks = Some(solver);
        }
        let solver = self.blocks.as_mut().expect("just made");
        let reward = Reward::weighted(&model.rewards, weights)?;
        let bounds = solver.solve_within(&reward, tolerance, &model.initial)?;
        let node_of = &solver.reduced.node_of;
        let policy = memory::tabulate(model.states, |state| solver.chosen_pair(node_of[state]))?;
        Ok(Optimum { policy, bounds, removable: 0.0 })
    }

    /// The rounding in the policy's weighted rewards, which cancellation can make large beside them.
    fn cancellation(&self, weights: &[f64]) -> Result<f64> {
        if weights.iter().filter(|&&weight| weight != 0.0).count() < 2 {
            return Ok(0.0);
        }
        let parts = Policy::Pairs(&self.search.improver.policy).average(&self.model, |pair| {
            let part = |(objective, weight): (usize, &f64)| {
                (weight * self.model.reward(objective)[pair]).abs()
            };
            weights.iter().enumerate().map(part).sum()
        })?;
        Ok(weights.len() as f64 * f64::EPSILON * extremes(&parts).1)
    }

    pub fn summarise(&mut self, policy: Policy, start: &[f64], tolerance: f64) -> Result<Summary> {
        evaluate::summarise(&mut self.search.system, policy, start, tolerance)
    }

    pub fn evaluate(&mut self, policy: Policy, tolerance: Tolerance) -> Result<Evaluation> {
        evaluate::evaluate_with(&mut self.search.system, policy, tolerance)
    }
}
