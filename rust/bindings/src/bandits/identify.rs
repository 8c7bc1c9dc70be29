//! Running a method on simulated arms.

use super::arms::Arms;
use crate::arrays;
use crate::runtime::job::{self, Reporter};
use itlearn_core::bandits::{self, Goal, Method, Schedule};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// `(m, epsilon, delta, minimize)`.
pub type GoalTuple = (usize, f64, f64, bool);

pub fn to_goal((m, epsilon, delta, minimize): GoalTuple) -> Goal {
    Goal { m, epsilon, delta, minimize }
}

pub fn to_method(name: &str) -> PyResult<Method> {
    Ok(match name {
        "WNElim" => Method::Elimination(Schedule::WNElim),
        "shortlist" => Method::Elimination(Schedule::Shortlist),
        "MedElim" => Method::Elimination(Schedule::MedElim),
        "VMedElim" => Method::Elimination(Schedule::VMedElim),
        "AdaptedMedElim" => Method::Elimination(Schedule::AdaptedMedElim),
        _ => return Err(PyValueError::new_err(format!("there is no method {name:?}"))),
    })
}

#[pyfunction]
pub fn identify<'py>(
    py: Python<'py>,
    arms: &Arms,
    goal: GoalTuple,
    method: &str,
    key: u64,
    reporter: Reporter,
) -> PyResult<Bound<'py, PyTuple>> {
    let method = to_method(method)?;
    let found = job::run(py, reporter, || bandits::identify(&arms.0, to_goal(goal), method, key))?;
    let (selected, pulls) =
        (arrays::indices(py, &found.selected), arrays::counts(py, found.tally.pulls));
    (selected, arrays::read_only(py, found.tally.means), pulls, found.total_pulls, found.rounds)
        .into_pyobject(py)
}
