//! The long-run average of a model that mixes fast, by iteration alone.
//!
//! For any bias, the least residual of a policy and the largest of any pair bound both that
//! policy's gain and the best, in every state. If iteration brings them together, the components
//! need never be found. On a periodic, slow or multichain model it does not, and soon gives up.

use super::answers::{Bounds, Optimum};
use super::improve::Improver;
use super::reward::Reward;
use crate::Result;
use crate::mdp::linear::residual::Residual;
use crate::mdp::linear::{Side, System, Tolerance};
use crate::mdp::model::{Model, Policy};
use crate::mdp::wide::extremes;
use crate::runtime::memory;
use std::sync::Arc;

/// With fewer states, exact steps cost less than finding out whether they are needed.
pub const LEAST_STATES: usize = 500;

const MOST_STEPS: usize = 30;

/// The radius of the residual at which a gain within it meets half of the tolerance.
fn goal(residual: &Residual, tolerance: Tolerance, least_magnitude: f64) -> f64 {
    let collected = (residual.middle().abs() - residual.radius()).max(least_magnitude);
    tolerance.allows(collected) / 4.0
}

fn least_magnitude(rewards: &[f64]) -> f64 {
    let (low, high) = extremes(rewards);
    low.max(-high).max(0.0)
}

/// The same gain for every state, unless rounding keeps it from the `goal`.
fn bounds(states: usize, residual: &Residual, rounding: f64, goal: f64) -> Result<Option<Bounds>> {
    let radius = (residual.high - residual.low) / 2.0 + rounding;
    let uniform =
        || Bounds::uniform(memory::filled(states, residual.low.midpoint(residual.high))?, radius);
    (radius <= 2.0 * goal).then(uniform).transpose()
}

/// The gain of the policy that `system` follows, whose `reward` in each state is given.
pub fn evaluate(
    system: &mut System,
    reward: &Reward,
    tolerance: Tolerance,
) -> Result<Option<Bounds>> {
    let (states, least) = (reward.values.len(), least_magnitude(&reward.values));
    let aim = |residual: &Residual| goal(residual, tolerance, least);
    let Some(residual) = system.bias(&reward.values, &mut memory::filled(states, 0.0)?, aim)?
    else {
        return Ok(None);
    };
    let rounding = residual.noise(system.chain.depth()) + extremes(&reward.errors).1.max(0.0);
    bounds(states, &residual, rounding, aim(&residual))
}

pub struct MixingSolver {
    system: System,
    pub improver: Improver,
    bias: Vec<f64>,
}

impl MixingSolver {
    pub fn new(model: Arc<Model>) -> Result<MixingSolver> {
        let (improver, bias) = (Improver::new(&model)?, memory::filled(model.states, 0.0)?);
        Ok(MixingSolver { system: System::new(model, false)?, improver, bias })
    }

    /// None if iteration will not do.
    pub fn optimize(&mut self, reward: &Reward, tolerance: Tolerance) -> Result<Option<Optimum>> {
        let MixingSolver { system, improver, bias } = self;
        let (states, depth) = (bias.len(), system.chain.model.depth);
        for step in 0..MOST_STEPS {
            system.normalise(Side::Values, bias);
            let (residual, changed) = improver.improve(system, &reward.values, bias, false)?;
            let goal = goal(&residual, tolerance, least_magnitude(&improver.reward));
            if residual.radius() <= goal.max(residual.noise(depth)) {
                let rounding = residual.noise(depth) + extremes(&reward.errors).1.max(0.0);
                let (policy, removable) = (memory::copied(&improver.policy)?, residual.radius());
                let found = bounds(states, &residual, rounding, goal)?;
                return Ok(found.map(|bounds| Optimum { policy, bounds, removable }));
            }
            let (own, middle) = (&improver.residual, residual.middle());
            for_lanes!([bias], [own], |_| *bias += own - middle);
            let changed = if step == 0 { 1.0 } else { changed as f64 / states as f64 };
            let aim = (residual.radius() * changed.min(0.1)).max(goal / 2.0);
            system.follow(Policy::Pairs(&improver.policy))?;
            if system.bias(&improver.reward, bias, |_| aim)?.is_none() {
                break;
            }
        }
        Ok(None)
    }
}
