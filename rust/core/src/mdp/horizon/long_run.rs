//! Where an undiscounted chain spends its time.

use super::answers::Summary;
use crate::Result;
use crate::mdp::graph::poll_sometimes;
use crate::mdp::linear::{Elimination, Side};
use crate::mdp::model::{Model, Policy};
use crate::mdp::wide::inner;
use crate::runtime::memory;

/// From the initial law: each state's expected visits before a closed class is entered, and then
/// each state's long-run share of the time. A state of the `goal` is never left.
pub fn long_run(
    model: &Model,
    policy: Policy,
    goal: Option<&[bool]>,
    elimination: &mut Elimination,
) -> Result<Vec<f64>> {
    let (states, matrix, mut entries) = (model.states, &mut elimination.matrix, 0);
    for state in 0..states {
        policy.for_each(model, state, |pair, _| entries += model.support(model.row(pair)));
    }
    matrix.reset(states, entries)?;
    for state in 0..states {
        matrix.add_row(|row| {
            if !goal.is_some_and(|goal| goal[state]) {
                policy.for_each(model, state, |pair, share| {
                    model
                        .for_each_next(pair, |next, p| row.push_if(next != state, next, share * p));
                });
            }
            0.0
        });
        poll_sometimes(state)?;
    }
    elimination.classify()?;
    let mut both = memory::filled(2 * states, 0.0)?;
    let (visits, shares) = both.split_at_mut(states);
    visits.copy_from_slice(&model.initial);
    elimination.solve(Side::Visits, visits)?;
    for_lanes!([visits], [], |_| *visits = visits.max(0.0));
    for class in elimination.closed_classes() {
        let class = || class.iter().map(|&state| state as usize);
        let mass: f64 = class().map(|state| std::mem::take(&mut visits[state])).sum();
        class().for_each(|state| shares[state] = mass * elimination.shares[state]);
    }
    Ok(both)
}

/// The returns that go with a [`long_run`]: per step, or else in total.
pub fn summarise(
    model: &Model,
    policy: Policy,
    visits: Vec<f64>,
    per_step: bool,
) -> Result<Summary> {
    let weights = &visits[usize::from(per_step) * model.states..][..model.states];
    let (mut returns, mut collected) = (Vec::new(), Vec::new());
    for rewards in model.rewards.chunks(model.pairs()) {
        returns.push(inner(weights, &policy.average(model, |pair| rewards[pair])?));
        collected.push(inner(weights, &policy.average(model, |pair| rewards[pair].abs())?));
    }
    Ok(Summary { visits, returns, collected, error: 0.0 })
}
