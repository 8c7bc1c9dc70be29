//! What the solvers of every horizon return.

use super::reward::Reward;
use crate::Result;
use crate::mdp::model::{Model, Policy};
use crate::mdp::wide::{extremes, inner};
use crate::numeric::block::BLOCK;
use crate::numeric::reduce;
use crate::runtime::memory;

/// The share of a state's value that the gap puts down to rounding. Floats near 1e16 are 2 apart, and
/// one such value should not widen the gap of all states.
pub const FORGIVEN: f64 = 1e-12;

/// A value for each state, and the most by which each may be wrong. An infinite value is exact.
#[derive(Default)]
pub struct Bounds {
    pub values: Vec<f64>,
    pub radii: Vec<f64>,
}

impl Bounds {
    pub fn uniform(values: Vec<f64>, radius: f64) -> Result<Bounds> {
        Ok(Bounds { radii: memory::filled(values.len(), radius)?, values })
    }

    /// The mean value under a distribution, and the most by which that may be wrong.
    pub fn mean(&self, distribution: &[f64]) -> (f64, f64) {
        let (quick, radius) = (inner(distribution, &self.values), inner(distribution, &self.radii));
        let mean = |number: &dyn Fn(usize) -> f64| -> f64 {
            (0..distribution.len())
                .filter(|&at| distribution[at] > 0.0)
                .map(|at| distribution[at] * number(at))
                .sum()
        };
        if !(quick + radius).is_finite() {
            let rounding =
                |value: f64| if value.is_finite() { f64::EPSILON * value.abs() } else { 0.0 };
            let radius =
                |at: usize| self.radii[at] + distribution.len() as f64 * rounding(self.values[at]);
            return (mean(&|state| self.values[state]), mean(&radius));
        }
        // The distribution's own sum is rounded too.
        let roundoff =
            (distribution.len().min(distribution.len() / 32 + 12) + 2) as f64 * f64::EPSILON;
        let (values, mut size) = (&self.values[..], 0.0);
        for (distribution, values) in distribution.chunks(BLOCK).zip(values.chunks(BLOCK)) {
            size += inner(distribution, &lanes!([values], |_| values.abs()));
        }
        (quick, radius + roundoff * size)
    }

    pub fn widest(&self) -> f64 {
        extremes(&self.radii).1
    }

    /// How far the policy may be from optimal in any state, apart from the [`FORGIVEN`] share of that
    /// state's value. Nothing is forgiven in the mean from the start.
    pub fn gap_anywhere(&self, start_radius: f64) -> f64 {
        let tiles = self.radii.chunks(BLOCK).zip(self.values.chunks(BLOCK));
        let widest = |(radii, values): (&[f64], &[f64])| {
            reduce::max(&lanes!([radii, values], |_| 2.0 * radii - FORGIVEN * values.abs()))
        };
        tiles.map(widest).fold(2.0 * start_radius, f64::max)
    }

    pub fn scale(&mut self, factor: f64) {
        let Bounds { values, radii } = self;
        if factor == 1.0 {
            return;
        }
        for_lanes!([values, radii], [], |_| (*values, *radii) =
            (factor * *values, factor * *radii));
    }
}

/// Gives a value that has no bound the one from `low` to `high`, if those are finite.
pub fn confine(value: &mut f64, radius: &mut f64, (low, high): (f64, f64)) {
    if !radius.is_finite() && (high - low).is_finite() {
        *value = value.max(low).min(high);
        *radius = (high - *value).max(*value - low) + 2.0 * f64::EPSILON * (high.abs() + low.abs());
    }
}

/// The answer for one weighted reward. The optimal values and the policy's own are both in bounds.
pub struct Optimum {
    /// A pair for each state; with a finite horizon, period after period.
    pub policy: Vec<u32>,
    pub bounds: Bounds,
    /// The part of each radius that more work would remove.
    pub removable: f64,
}

/// A policy's numbers, one objective after another.
#[derive(Default)]
pub struct Evaluation {
    pub values: Vec<f64>,
    /// The most by which any value may be wrong.
    pub errors: Vec<f64>,
    pub returns: Vec<f64>,
    pub return_errors: Vec<f64>,
}

impl Evaluation {
    /// `bounds` finds the values of a policy's mean reward in each state.
    pub(super) fn of_each_objective(
        model: &Model,
        policy: Policy,
        mut bounds: impl FnMut(&Reward) -> Result<Bounds>,
    ) -> Result<Evaluation> {
        let mut evaluation = Evaluation::default();
        for objective in 0..model.objectives {
            let reward = Reward::under(model, policy, model.reward(objective))?;
            evaluation.push(bounds(&reward)?, &model.initial)?;
        }
        Ok(evaluation)
    }

    pub fn push(&mut self, bounds: Bounds, initial: &[f64]) -> Result<()> {
        let (mean, error) = bounds.mean(initial);
        self.returns.push(mean);
        self.return_errors.push(error);
        self.errors.push(bounds.widest().max(error));
        if self.values.is_empty() {
            self.values = bounds.values;
        } else {
            memory::require_room(16 * self.values.len() as u128, "evaluating this policy")?;
            self.values.extend(bounds.values);
        }
        Ok(())
    }
}

/// What a policy does from the initial distribution.
pub struct Summary {
    /// Discounted: each state's share of the time. Finite: the distribution of each period. Otherwise the
    /// visits before a closed class is entered, and then the long-run shares.
    pub visits: Vec<f64>,
    pub returns: Vec<f64>,
    /// The returns of the rewards' magnitudes.
    pub collected: Vec<f64>,
    /// The returns' error as a share of those, rounding aside. It is at most the tolerance.
    pub error: f64,
}
