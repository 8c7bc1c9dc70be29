//! Answers from simulated arms, and from tables.

use super::arms::Arms;
use super::noise::Noise;
use super::outcome::outcome;
use super::question::{GoalTuple, to_goal, to_method};
use crate::runtime::job::{self, Reporter};
use itlearn_core::bandits::{self, Problem, Scores};
use numpy::{PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

#[pyfunction]
pub fn identify<'py>(
    py: Python<'py>,
    arms: &Arms,
    goal: GoalTuple,
    method: &str,
    max_pulls: Option<u64>,
    key: u64,
    reporter: Reporter,
) -> PyResult<Bound<'py, PyAny>> {
    let (goal, method) = (to_goal(goal), to_method(method)?);
    outcome(
        py,
        job::run(py, reporter, || bandits::identify(&arms.0, goal, method, max_pulls, key))?,
    )
}

/// `scores` is contiguous in either order. `labels` is empty, or names each column for messages.
#[pyfunction]
pub fn certify<'py>(
    scores: PyReadonlyArray2<'py, f64>,
    noise: &Noise,
    goal: GoalTuple,
    labels: Vec<String>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, arms) = (scores.py(), scores.shape()[1]);
    let table = Scores { values: scores.as_slice()?, by_column: !scores.is_c_contiguous() };
    let name = |arm: usize| labels.get(arm).cloned().unwrap_or_else(|| arm.to_string());
    let job =
        || bandits::certify(&Problem::new(arms, noise.0.clone(), to_goal(goal))?, table, name);
    outcome(py, job::run(py, None, job)?)
}
