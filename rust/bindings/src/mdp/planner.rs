//! Optimal control, for one set of reward weights after another.

use super::model::{Figures, Model, PolicyArray, figures, to_tolerance};
use super::{Array, Numbers, Reals};
use crate::arrays::read_only;
use crate::runtime::job::{self, Reporter};
use itlearn_core::mdp::horizon::{self, Optimum};
use itlearn_core::mdp::model;
use pyo3::prelude::*;
use std::sync::Arc;

#[pyclass(module = "itlearn._core")]
pub struct Planner(horizon::Planner, Arc<model::Model>);

/// The actions, the values and their radii; the mean value, the gap from the initial law and the
/// part of it that is rounding; and the gap from any state.
type Answer<'py> = (Array<'py, u32>, Array<'py>, Array<'py>, f64, f64, f64, f64);

#[pymethods]
impl Planner {
    #[new]
    fn new(py: Python<'_>, model: &Model) -> PyResult<Planner> {
        let planner =
            job::run(py, None, || horizon::Planner::new(model.0.clone(), model.1.clone()))?;
        Ok(Planner(planner, model.0.clone()))
    }

    fn start_from(&mut self, pairs: Numbers) -> PyResult<()> {
        let (py, pairs) = (pairs.py(), pairs.as_slice()?);
        job::run(py, None, || self.0.start_from(pairs))
    }

    fn optimize<'py>(
        &mut self,
        py: Python<'py>,
        weights: Vec<f64>,
        tolerance: (f64, Option<f64>),
        reporter: Reporter,
    ) -> PyResult<Answer<'py>> {
        let Optimum { mut policy, bounds, removable } =
            job::run(py, reporter, || self.0.optimize(&weights, to_tolerance(tolerance)))?;
        let model = &*self.1;
        for period in policy.chunks_mut(model.states) {
            (0..)
                .zip(period)
                .for_each(|(state, slot)| *slot = model.action(state, *slot as usize) as u32);
        }
        let ((value, radius), anywhere) =
            (bounds.mean(&model.initial), bounds.widest_beyond_rounding());
        let (values, radii) = (read_only(py, bounds.values), read_only(py, bounds.radii));
        let (gap, floor) = (2.0 * radius, 2.0 * (radius - removable));
        Ok((read_only(py, policy), values, radii, value, gap, floor, gap.max(2.0 * anywhere)))
    }

    /// The visits, the returns, the absolute returns and their relative error.
    fn summarise<'py>(
        &mut self,
        policy: PolicyArray,
        start: Reals<'py>,
        tolerance: f64,
    ) -> PyResult<(Array<'py>, Array<'py>, Array<'py>, f64)> {
        let (py, policy, start) = (start.py(), policy.borrow()?, start.as_slice()?);
        let found = job::run(py, None, || self.0.summarise(policy, start, tolerance))?;
        let [visits, returns, collected] =
            [found.visits, found.returns, found.collected].map(|x| read_only(py, x));
        Ok((visits, returns, collected, found.error))
    }

    fn evaluate<'py>(
        &mut self,
        py: Python<'py>,
        policy: PolicyArray,
        tolerance: (f64, Option<f64>),
    ) -> PyResult<Figures<'py>> {
        let (policy, tolerance) = (policy.borrow()?, to_tolerance(tolerance));
        Ok(figures(py, job::run(py, None, || self.0.evaluate(policy, tolerance))?))
    }
}
