//! The lower bounds over all means, given the variances.

use crate::arrays;
use crate::bandits::question::{GoalTuple, to_goal};
use crate::runtime::job::{self, Reporter};
use itlearn_core::bandits::lower_bounds::{self, dual, groups};
use numpy::PyReadonlyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

#[pyfunction]
pub fn worst_case(
    variances: PyReadonlyArray1<f64>,
    goal: GoalTuple,
    tolerance: f64,
    reporter: Reporter,
) -> PyResult<(f64, f64, &'static str, f64)> {
    let (py, variances) = (variances.py(), variances.as_slice()?);
    let found =
        job::run(py, reporter, || lower_bounds::worst_case(variances, to_goal(goal), tolerance))?;
    Ok((found.dual.low, found.dual.high, found.route, found.lifting))
}

#[pyfunction]
pub fn dual_optimum(
    variances: PyReadonlyArray1<f64>,
    goal: GoalTuple,
    tolerance: f64,
    reporter: Reporter,
) -> PyResult<(f64, f64, &'static str)> {
    let (py, variances) = (variances.py(), variances.as_slice()?);
    let (bracket, route) =
        job::run(py, reporter, || lower_bounds::dual_optimum(variances, to_goal(goal), tolerance))?;
    Ok((bracket.low, bracket.high, route))
}

#[pyfunction]
pub fn dual_value(
    variances: PyReadonlyArray1<f64>,
    goal: GoalTuple,
    sets: PyReadonlyArray1<i64>,
    weights: PyReadonlyArray1<f64>,
) -> PyResult<f64> {
    let (py, variances) = (variances.py(), variances.as_slice()?);
    let (sets, weights) = (sets.as_slice()?, weights.as_slice()?);
    job::run(py, None, || dual::value(variances, to_goal(goal), sets, weights))
}

#[pyfunction]
pub fn variance_groups<'py>(
    variances: PyReadonlyArray1<'py, f64>,
    goal: GoalTuple,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, variances) = (variances.py(), variances.as_slice()?);
    let found = job::run(py, None, || groups::groups(variances, to_goal(goal)))?;
    let spans: Vec<_> = found
        .spans
        .into_iter()
        .map(|[all, kept]| (all.start, all.end, kept.start, kept.end))
        .collect();
    let pulls: Vec<_> =
        found.pulls.into_iter().map(|(schedule, pulls)| (format!("{schedule:?}"), pulls)).collect();
    (arrays::indices(py, found.order), spans, found.entropy, pulls).into_bound_py_any(py)
}
