//! The lower bounds for one set of arms.

use crate::bandits::arms::Arms;
use crate::bandits::question::{GoalTuple, to_goal};
use crate::runtime::job;
use itlearn_core::bandits::{allocation, lower_bounds};
use numpy::PyReadwriteArray1;
use pyo3::prelude::*;

#[pyfunction]
pub fn optimal_allocation(
    arms: &Arms,
    goal: GoalTuple,
    mut weights: PyReadwriteArray1<f64>,
) -> PyResult<f64> {
    let (py, goal, weights) = (weights.py(), to_goal(goal), weights.as_slice_mut()?);
    job::run(py, None, || {
        allocation::optimal(lower_bounds::instance(&arms.0, goal)?, goal.m, weights)
    })
}

#[pyfunction]
pub fn instance_time(
    py: Python<'_>,
    arms: &Arms,
    goal: GoalTuple,
    arm_by_arm: bool,
) -> PyResult<f64> {
    job::run(py, None, || lower_bounds::instance_time(&arms.0, to_goal(goal), arm_by_arm))
}
