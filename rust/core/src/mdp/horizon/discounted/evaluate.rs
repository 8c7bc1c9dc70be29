//! A policy's values and visits, with a certified error.

use super::{block_solver, if_room, is_loose};
use crate::Result;
use crate::mdp::horizon::answers::{Bounds, Evaluation, Summary};
use crate::mdp::horizon::blocks::BlockSolver;
use crate::mdp::horizon::reward::Reward;
use crate::mdp::linear::{System, Tolerance};
use crate::mdp::model::{Model, Policy};
use crate::mdp::wide::{extremes, inner, largest_magnitude};
use crate::runtime::memory;
use std::sync::Arc;

/// A lower bound on the discounted sum of `magnitudes`, which holds one for each state.
pub(super) fn least_collected(model: &Model, magnitudes: &[f64]) -> f64 {
    let later = model.discount / (1.0 - model.discount) * extremes(magnitudes).0;
    inner(&model.initial, magnitudes) + later
}

pub fn evaluate(model: &Arc<Model>, policy: Policy, tolerance: Tolerance) -> Result<Evaluation> {
    let mut system = System::new(model.clone(), false)?;
    system.reports = true;
    evaluate_with(&mut system, policy, tolerance)
}

pub(super) fn evaluate_with(
    system: &mut System,
    policy: Policy,
    tolerance: Tolerance,
) -> Result<Evaluation> {
    system.follow(policy)?;
    let model = system.chain.model.clone();
    let (mut evaluation, mut blocks) = (Evaluation::default(), None);
    for rewards in model.rewards.chunks(model.pairs()) {
        let reward = policy.average(&model, |pair| rewards[pair])?;
        let magnitudes = policy.average(&model, |pair| rewards[pair].abs())?;
        let (mut values, collected) =
            (memory::filled(model.states, 0.0)?, least_collected(&model, &magnitudes));
        let solved = system.values(&reward, &mut values, tolerance, collected)?;
        for_lanes!([values], [], |_| *values += solved.offset);
        // Rewards that cancel within a state round at the size of their parts.
        let cancelled = (largest_magnitude(&magnitudes) - largest_magnitude(&reward)).max(0.0);
        let averaging = model.widest as f64 * f64::EPSILON * cancelled / (1.0 - model.discount);
        let error = solved.error + averaging;
        let collected = collected.max(inner(&model.initial, &values).abs() - error);
        let mut sharper = None;
        if is_loose(error, tolerance, collected) {
            sharper = if_room(by_blocks(&model, policy, rewards, &mut blocks))?;
        }
        let sharper = sharper.filter(|sharper| sharper.mean(&model.initial).1 < error);
        evaluation
            .push(sharper.map_or_else(|| Bounds::uniform(values, error), Ok)?, &model.initial)?;
    }
    Ok(evaluation)
}

fn by_blocks(
    model: &Model,
    policy: Policy,
    rewards: &[f64],
    solver: &mut Option<BlockSolver>,
) -> Result<Bounds> {
    if solver.is_none() {
        *solver = Some(block_solver(&policy.chain(model)?, model.discount, policy.depth(model))?);
    }
    let solver = solver.as_mut().expect("just made");
    solver.solve(&Reward::under(model, policy, rewards)?, 0.0)?;
    solver.bounds()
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
pub(super) fn summarise(
    system: &mut System,
    policy: Policy,
    start: &[f64],
    tolerance: f64,
) -> Result<Summary> {
    system.follow(policy)?;
    let model = &*system.chain.model.clone();
    let figures = |rewards: &[f64]| {
        let reward = policy.average(model, |pair| rewards[pair])?;
        Ok((policy.average(model, |pair| rewards[pair].abs())?, reward))
    };
    let rewards: Vec<_> =
        model.rewards.chunks(model.pairs()).map(figures).collect::<Result<_>>()?;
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
