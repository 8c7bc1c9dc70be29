//! A policy's values and visits, with a certified error.

use super::linear::{Policy, System, Tolerance};
use super::model::{Model, normaliser, survey};
use super::wide::{extremes, inner, largest_magnitude};
use crate::Result;
use crate::runtime::{memory, parallel};
use std::sync::Arc;

/// Each objective's figures, one after another.
#[derive(Default)]
pub struct Evaluation {
    pub values: Vec<f64>,
    pub returns: Vec<f64>,
    /// The most by which a value, or the return, may be wrong.
    pub errors: Vec<f64>,
}

/// A checked copy of a policy's probabilities, whose rows sum to 1. `name` is for messages.
pub fn checked_policy(model: &Model, name: &str, probabilities: &[f64]) -> Result<Vec<f64>> {
    assert_eq!(probabilities.len(), model.pairs());
    let (mut copy, actions) = (memory::copied(probabilities)?, model.actions);
    let piece = parallel::TILE.div_ceil(actions);
    parallel::map(
        copy.chunks_mut(piece * actions).enumerate(),
        model.pairs() / 8,
        |(index, rows)| {
            for (state, row) in (index * piece..).zip(rows.chunks_mut(actions)) {
                let (sum, nonzeros) = survey(row).map_err(|action| {
                    invalid!(
                        "{name}[{state}, {action}] is {}; a probability must be from 0 to 1",
                        row[action]
                    )
                })?;
                let factor = normaliser(sum, nonzeros).ok_or_else(|| {
                    invalid!(
                        "{name}[{state}] sums to {sum}; each state's probabilities must sum to 1"
                    )
                })?;
                for (action, (share, &allowed)) in
                    row.iter_mut().zip(&model.allowed[state * actions..]).enumerate()
                {
                    require!(
                        allowed || *share == 0.0,
                        "{name}[{state}, {action}] is {share}, and that action is unavailable; make it 0"
                    );
                    *share *= factor;
                }
            }
            Ok(())
        },
    )?;
    Ok(copy)
}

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
    let values = memory::filled(model.objectives * model.states, 0.0)?;
    let mut result = Evaluation { values, ..Evaluation::default() };
    for (objective, values) in result.values.chunks_mut(model.states).enumerate() {
        let rewards = model.reward(objective);
        let reward = policy.average(&model, |pair| rewards[pair])?;
        let magnitudes = policy.average(&model, |pair| rewards[pair].abs())?;
        let solved =
            system.values(&reward, values, tolerance, least_collected(&model, &magnitudes))?;
        // Rewards that cancel within a state round at the size of their parts.
        let cancelled = (largest_magnitude(&magnitudes) - largest_magnitude(&reward)).max(0.0);
        let averaging = model.actions as f64 * f64::EPSILON * cancelled / (1.0 - model.discount);
        result.returns.push(inner(&model.initial, values) + solved.offset);
        result.errors.push(solved.error + averaging);
        for_lanes!([values], [], |_| *values += solved.offset);
    }
    Ok(result)
}

/// The discounted share of time that the policy spends in each state, within `tolerance` in total.
pub fn visits(model: &Arc<Model>, policy: Policy, tolerance: f64) -> Result<Vec<f64>> {
    let mut system = System::new(model.clone(), false)?;
    system.follow(policy)?;
    let mut visits = memory::copied(&model.initial)?;
    system.visits(&mut visits, tolerance)?;
    Ok(visits)
}

/// What a policy does from the initial law.
pub struct Summary {
    pub visits: Vec<f64>,
    pub returns: Vec<f64>,
    /// The returns of the rewards' magnitudes.
    pub collected: Vec<f64>,
    /// The returns' error as a share of those, rounding aside. It is at most the tolerance.
    pub error: f64,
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
