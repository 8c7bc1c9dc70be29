//! The discounted sum. Iteration on the whole model gives one bound for all states. Where it gives
//! up, or the values are too far apart for one bound, the model is solved block by block.

use super::answers::{Bounds, Evaluation, Optimum, Summary};
use super::blocks::BlockSolver;
use super::reward::{Reward, weigh_into};
use super::whole_model::{Step, WholeModel, least_collected};
use crate::mdp::linear::{System, Tolerance};
use crate::mdp::model::reduced::{Reduced, cached};
use crate::mdp::model::{Model, Policy};
use crate::mdp::paths::Path;
use crate::mdp::wide::{extremes, inner, largest_magnitude};
use crate::runtime::memory;
use crate::{Error, Result};
use std::sync::{Arc, OnceLock};

pub struct DiscountedSolver {
    model: Arc<Model>,
    pub whole: WholeModel,
    /// The weighted reward, unless it is one of the model's own.
    reward: Vec<f64>,
    /// Once the blocks have been needed, they solve for all further weights.
    blocks: Option<BlockSolver>,
}

/// Whether a bound that is the same for all states misses the tolerance by so much that rounding
/// at the size of the returns cannot be the reason.
fn is_loose(error: f64, tolerance: Tolerance, collected: f64) -> bool {
    let wants_all = tolerance.allows(1.0) == 0.0;
    error > tolerance.allows(collected).max(collected * if wants_all { 1e-9 } else { 1e-12 })
}

/// None if there is too little memory, where a rougher answer will do.
pub fn if_room<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::OutOfMemory(_) | Error::TooLarge(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn block_solver(reduced: &Arc<Reduced>, discount: f64, roundings: usize) -> Result<BlockSolver> {
    BlockSolver::new(reduced.clone(), discount, roundings, reduced.first_choices()?)
}

impl DiscountedSolver {
    pub fn new(model: Arc<Model>) -> Result<DiscountedSolver> {
        let mut whole = WholeModel::new(model.clone())?;
        whole.system.reports = true;
        Ok(DiscountedSolver { model, whole, reward: Vec::new(), blocks: None })
    }

    pub fn optimize(&mut self, weights: &[f64], tolerance: Tolerance) -> Result<Optimum> {
        let model = self.model.clone();
        if self.blocks.is_some() || !Path::WholeModel.is_taken(true) {
            return self.optimize_by_blocks(weights);
        }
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
        let Some(Step { residual, collected, target, .. }) = self.whole.run(reward, tolerance)?
        else {
            return self.optimize_by_blocks(weights);
        };
        let (horizon, improver) = (1.0 / (1.0 - model.discount), &self.whole.improver);
        let (mut values, own) = (memory::copied(&self.whole.values)?, &improver.residual);
        let offset = model.discount * horizon * residual.middle();
        for_lanes!([values], [own], |_| *values = *values + own + offset);
        let radius = residual.error(&model, model.roundings + model.objectives)
            + horizon * self.cancellation(weights)?;
        let collected = collected.max(inner(&model.initial, &values).abs() - radius);
        if is_loose(2.0 * radius, tolerance, collected) {
            let sharper = if_room(self.optimize_by_blocks(weights))?;
            match sharper.filter(|sharper| sharper.bounds.mean(&model.initial).1 < radius) {
                Some(sharper) => return Ok(sharper),
                None => self.blocks = None,
            }
        }
        let removable = if residual.radius() > target { 0.0 } else { residual.radius() };
        Ok(Optimum {
            policy: memory::copied(&self.whole.improver.policy)?,
            bounds: Bounds::uniform(values, radius)?,
            removable: model.discount * horizon * removable,
        })
    }

    fn optimize_by_blocks(&mut self, weights: &[f64]) -> Result<Optimum> {
        let model = &*self.model;
        if self.blocks.is_none() {
            let mut solver = block_solver(model.ordered()?, model.discount, 0)?;
            solver.reduced.adopt(&self.whole.improver.policy, &mut solver.policy);
            self.blocks = Some(solver);
        }
        let solver = self.blocks.as_mut().expect("just made");
        solver.solve(&Reward::weighted(&model.rewards, weights)?)?;
        let bounds = solver.bounds()?;
        let node_of = &solver.reduced.node_of;
        let policy = memory::tabulate(model.states, |state| solver.chosen_pair(node_of[state]))?;
        Ok(Optimum { policy, bounds, removable: 0.0 })
    }

    /// The rounding in the policy's weighted rewards, which cancellation can make large beside them.
    fn cancellation(&self, weights: &[f64]) -> Result<f64> {
        if weights.iter().filter(|&&weight| weight != 0.0).count() < 2 {
            return Ok(0.0);
        }
        let parts = Policy::Pairs(&self.whole.improver.policy).average(&self.model, |pair| {
            let rewards = self.model.rewards[pair..].iter().step_by(self.model.pairs());
            weights.iter().zip(rewards).map(|(weight, reward)| (weight * reward).abs()).sum()
        })?;
        Ok(weights.len() as f64 * f64::EPSILON * extremes(&parts).1)
    }
}

/// A policy's values, with a certified error.
pub fn evaluate(system: &mut System, policy: Policy, tolerance: Tolerance) -> Result<Evaluation> {
    system.follow(policy)?;
    let model = system.chain.model.clone();
    let (mut evaluation, ordered) = (Evaluation::default(), OnceLock::new());
    for rewards in model.rewards.chunks(model.pairs()) {
        let reward = policy.average(&model, |pair| rewards[pair])?;
        let magnitudes = policy.average(&model, |pair| rewards[pair].abs())?;
        let (mut values, collected) =
            (memory::filled(model.states, 0.0)?, least_collected(&model, &magnitudes, None));
        let solved = system.values(&reward, &mut values, tolerance, collected)?;
        for_lanes!([values], [], |_| *values += solved.offset);
        // Rewards that cancel within a state round at the size of their parts.
        let cancelled = (largest_magnitude(&magnitudes) - largest_magnitude(&reward)).max(0.0);
        let averaging = model.widest as f64 * f64::EPSILON * cancelled / (1.0 - model.discount);
        let error = solved.error + averaging;
        let collected = collected.max(inner(&model.initial, &values).abs() - error);
        let by_blocks = || {
            let reduced = cached(&ordered, || policy.chain(&model)?.ordered().cloned())?;
            let mut solver = block_solver(reduced, model.discount, policy.roundings(&model))?;
            solver.solve(&Reward::under(&model, policy, rewards)?)?;
            solver.bounds()
        };
        let sharper =
            if is_loose(error, tolerance, collected) { if_room(by_blocks())? } else { None };
        let sharper = sharper.filter(|sharper| sharper.mean(&model.initial).1 < error);
        evaluation
            .push(sharper.map_or_else(|| Bounds::uniform(values, error), Ok)?, &model.initial)?;
    }
    Ok(evaluation)
}

/// The discounted share of time that the policy spends in each state, within `tolerance` in total.
pub fn visits(model: &Arc<Model>, policy: Policy, tolerance: f64) -> Result<Vec<f64>> {
    let mut system = System::new(model.clone(), false)?;
    system.follow(policy)?;
    let mut visits = memory::copied(&model.initial)?;
    system.visits(&mut visits, tolerance)?;
    Ok(visits)
}

/// Every objective's return from one solve, which begins at the visits `start`.
pub fn summarise(
    system: &mut System,
    policy: Policy,
    start: &[f64],
    tolerance: f64,
) -> Result<Summary> {
    system.follow(policy)?;
    let model = &*system.chain.model.clone();
    let by_state = |rewards: &[f64]| {
        let reward = policy.average(model, |pair| rewards[pair])?;
        Ok((policy.average(model, |pair| rewards[pair].abs())?, reward))
    };
    let rewards: Vec<_> =
        model.rewards.chunks(model.pairs()).map(by_state).collect::<Result<_>>()?;
    // An error in the visits counts for up to half the range of the rewards.
    let leverage = |visits: &[f64]| {
        let each = rewards.iter().map(|(magnitudes, reward)| {
            let (low, high) = extremes(reward);
            (high - low) / (2.0 * inner(visits, magnitudes))
        });
        each.fold(1.0, f64::max)
    };
    let mut visits = memory::copied(start)?;
    model.require_scratch()?;
    let mut error = system.visits(&mut visits, tolerance)?;
    let leverage = leverage(&visits);
    if error * leverage > tolerance {
        error = system.visits(&mut visits, tolerance / leverage)?;
    }
    let total = |reward: &[f64]| inner(&visits, reward) / (1.0 - model.discount);
    let (collected, returns) =
        rewards.iter().map(|(magnitudes, reward)| (total(magnitudes), total(reward))).unzip();
    Ok(Summary { visits, returns, collected, error: (error * leverage).min(tolerance) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lack_of_memory_is_forgiven() {
        assert!(matches!(if_room(Ok(1)), Ok(Some(1))));
        assert!(matches!(if_room::<()>(Err(Error::OutOfMemory(8))), Ok(None)));
        assert!(matches!(if_room::<()>(Err(Error::TooLarge("a job".into()))), Ok(None)));
        assert!(if_room::<()>(Err(invalid!("a fault"))).is_err());
    }
}
