//! Optimal control, for one set of reward weights after another.

use super::model::{Array, Model, PolicyArray, Reals, evaluation, to_tolerance};
use crate::arrays::read_only;
use crate::runtime::job::{self, Reporter};
use itlearn_core::mdp::control;
use pyo3::prelude::*;

#[pyclass(module = "itlearn._core")]
pub struct Planner(control::Planner);

#[pymethods]
impl Planner {
    #[new]
    fn new(py: Python<'_>, model: &Model) -> PyResult<Planner> {
        Ok(Planner(job::run(py, None, || control::Planner::new(model.0.clone()))?))
    }

    /// The actions, the values, their mean, the gap and its floor.
    fn optimize<'py>(
        &mut self,
        py: Python<'py>,
        weights: Vec<f64>,
        tolerance: (f64, Option<f64>),
        reporter: Reporter,
    ) -> PyResult<(Array<'py, u32>, Array<'py>, f64, f64, f64)> {
        let found = job::run(py, reporter, || self.0.optimize(&weights, to_tolerance(tolerance)))?;
        let actions = read_only(py, self.0.policy().to_vec());
        Ok((actions, read_only(py, found.values), found.value, found.gap, found.floor))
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
    ) -> PyResult<(Array<'py>, Array<'py>, Array<'py>)> {
        let (policy, tolerance) = (policy.borrow()?, to_tolerance(tolerance));
        Ok(evaluation(py, job::run(py, None, || self.0.evaluate(policy, tolerance))?))
    }
}
