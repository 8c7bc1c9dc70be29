//! The pricing oracle: it solves the model for a weighted reward, which bounds the criterion.

use super::largest;
use super::master::Cut;
use crate::Result;
use crate::mdp::error::{ModelError, States};
use crate::mdp::horizon::{Evaluation, Horizon, Optimum, Planner, Summary};
use crate::mdp::model::Model;
use crate::mdp::{Policy, Tolerance};
use crate::runtime::memory;
use std::sync::Arc;

/// A deterministic policy, and what it does from the initial distribution.
pub struct Column {
    /// A pair for each state; with a finite horizon, period after period.
    pub policy: Vec<u32>,
    pub summary: Summary,
}

/// A dual bound. At every policy, `cut` and hence the criterion are at most [`Bound::value`].
pub struct Bound {
    pub cut: Cut,
    /// For the weights `cut.slope`.
    pub optimum: Optimum,
    /// The optimal weighted return is within `radius` of `mean`.
    pub mean: f64,
    pub radius: f64,
}

impl Bound {
    /// An upper bound on the weighted return of any policy.
    pub fn upper(&self) -> f64 {
        self.mean + self.radius
    }

    /// The same from each state.
    pub fn upper_values(&self) -> Result<Vec<f64>> {
        let bounds = &self.optimum.bounds;
        memory::tabulate(bounds.values.len(), |at| bounds.values[at] + bounds.radii[at])
    }

    pub fn value(&self) -> f64 {
        self.upper() + self.cut.intercept
    }

    /// The part of the bound's looseness that is due to rounding.
    pub fn rounding(&self) -> f64 {
        let magnitude = self.mean.abs() + self.cut.intercept.abs();
        2.0 * (self.radius - self.optimum.removable) + 16.0 * f64::EPSILON * magnitude
    }

    pub fn gap_anywhere(&self) -> f64 {
        self.optimum.bounds.gap_anywhere(self.radius)
    }
}

/// Solves one model for many weights. Each call is warm-started from the previous one.
pub struct Oracle {
    pub model: Arc<Model>,
    pub horizon: Horizon,
    pub planner: Planner,
    /// The tolerance of the answer. Policies are evaluated well within it.
    pub tolerance: Tolerance,
    latest: Option<Arc<Column>>,
}

impl Oracle {
    pub fn new(model: Arc<Model>, horizon: Horizon, tolerance: Tolerance) -> Result<Oracle> {
        let planner = Planner::new(model.clone(), horizon.clone())?;
        Ok(Oracle { model, horizon, planner, tolerance, latest: None })
    }

    /// The bound for a cut. It may be infinite.
    pub fn optimize(&mut self, cut: Cut, tolerance: Tolerance) -> Result<Bound> {
        let optimum = self.planner.optimize(&cut.slope, tolerance)?;
        let (mean, radius) = optimum.bounds.mean(&self.model.initial);
        Ok(Bound { cut, optimum, mean, radius })
    }

    /// As [`Oracle::optimize`], but fails if a run may start where every total is infinite.
    pub fn bound(&mut self, cut: Cut, tolerance: Tolerance) -> Result<Bound> {
        let bound = self.optimize(cut, tolerance)?;
        if bound.mean.is_finite() {
            return Ok(bound);
        }
        let (model, values) = (&self.model, &bound.optimum.bounds.values);
        let is_lost = |&state: &usize| model.initial[state] > 0.0 && values[state].is_infinite();
        let states = States::of((0..model.states).filter(is_lost));
        let everywhere = states.first.len() + states.more == model.states;
        let has_goal = self.horizon.goal().is_some();
        Err(ModelError::InfiniteStart { states, everywhere, has_goal }.into_error())
    }

    /// The usual relative error for a column's returns, which is far below the tolerance.
    pub fn precision(&self, column: &Column) -> f64 {
        let collected = largest(column.summary.collected.iter().copied()).max(1e-200);
        match self.tolerance {
            Tolerance::Relative(share) => (share / 1000.0).min(1e-9),
            Tolerance::Absolute(error) => (error / 20.0 / collected).min(1e-9),
        }
    }

    /// Computes a policy's visits and returns, to within the relative `error` or else to the usual
    /// precision.
    pub fn column(&mut self, policy: Vec<u32>, error: Option<f64>) -> Result<Arc<Column>> {
        let (initial, latest) = (&self.model.initial, self.latest.as_ref());
        // A warm start could leave small positive visits in states that this policy never reaches.
        let warm = latest.filter(|_| initial.iter().all(|&chance| chance > 0.0));
        let start = warm.map_or(initial, |column| &column.summary.visits);
        let first = error.or(latest.map(|column| self.precision(column))).unwrap_or(1e-9);
        let summary = self.planner.summarise(Policy::Pairs(&policy), start, first)?;
        let column = self.refined(Arc::new(Column { policy, summary }), error)?;
        Ok(self.latest.insert(column).clone())
    }

    /// The same policy, known to within the relative `error` or else to the usual precision.
    pub fn refined(&mut self, column: Arc<Column>, error: Option<f64>) -> Result<Arc<Column>> {
        let error = error.unwrap_or_else(|| self.precision(&column));
        if column.summary.error <= error {
            return Ok(column);
        }
        let (policy, start) = (column.policy.clone(), &column.summary.visits);
        let summary = self.planner.summarise(Policy::Pairs(&policy), start, error / 2.0)?;
        Ok(Arc::new(Column { policy, summary }))
    }

    pub fn evaluate(&mut self, policy: Policy) -> Result<Evaluation> {
        let tolerance = match self.tolerance {
            Tolerance::Relative(share) => Tolerance::Relative((share / 100.0).min(1e-9)),
            Tolerance::Absolute(error) => Tolerance::Absolute(error / 20.0),
        };
        self.planner.evaluate(policy, tolerance)
    }
}
