//! Answers from simulated arms.

use super::arms::Arms;
use super::outcome::outcome;
use super::question::{GoalTuple, NamedMethod, to_goal, to_method};
use crate::runtime::job::{self, Reporter};
use itlearn_core::bandits::{self, ENDINGS, Trial};
use numpy::PyArray1;
use pyo3::prelude::*;

#[pyfunction]
pub fn identify<'py>(
    py: Python<'py>,
    arms: &Arms,
    goal: GoalTuple,
    method: NamedMethod,
    key: u64,
    reporter: Reporter,
) -> PyResult<Bound<'py, PyAny>> {
    let (goal, method) = (to_goal(goal), to_method(method));
    outcome(py, job::run(py, reporter, || bandits::identify(&arms.0, goal, &method, key))?)
}

/// For each method in turn and each run in `start..stop`, a row: the low and high 64 bits of its
/// pulls, whether it was correct, and its ending's place in `ENDINGS`.
#[pyfunction]
pub fn simulate<'py>(
    arms: &Bound<'py, Arms>,
    goal: GoalTuple,
    methods: Vec<NamedMethod>,
    key: u64,
    runs: (u64, u64),
    reporter: Reporter,
) -> PyResult<Bound<'py, PyArray1<u64>>> {
    let (py, arms, goal) = (arms.py(), &arms.get().0, to_goal(goal));
    let methods: Vec<_> = methods.into_iter().map(to_method).collect();
    let row = |Trial { total_pulls, is_correct, ending }| {
        let ending = ENDINGS.iter().position(|entry| entry.1 == ending).expect("all are listed");
        [total_pulls as u64, (total_pulls >> 64) as u64, is_correct.into(), ending as u64]
    };
    let rows = job::run(py, reporter, || {
        let trials = bandits::simulate(arms, goal, &methods, key, runs.0..runs.1)?;
        Ok(trials.into_iter().flat_map(row).collect())
    })?;
    Ok(PyArray1::from_vec(py, rows))
}
