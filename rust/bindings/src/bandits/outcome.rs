//! Results, as Python receives them.

use super::noise::Noise;
use super::question::{GoalTuple, to_goal};
use crate::arrays;
use crate::runtime::job;
use itlearn_core::bandits::{self, Evidence, Identification, Problem, Side, Tally};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

type Columns<'py> =
    (Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<f64>>);

fn columns(py: Python<'_>, tally: Tally) -> Columns<'_> {
    (
        arrays::counts(py, tally.pulls),
        arrays::read_only(py, tally.means),
        arrays::read_only(py, tally.squares),
    )
}

/// A run's data, not yet pooled by arm.
#[pyclass(frozen, module = "itlearn._core")]
pub struct Rounds(Box<bandits::Rounds>);

#[pymethods]
impl Rounds {
    /// `(pulls, means, squares)`.
    fn pool<'py>(&self, py: Python<'py>) -> PyResult<Columns<'py>> {
        Ok(columns(py, job::run(py, None, || self.0.pool())?))
    }
}

/// `(selected, epsilon, ending, total_pulls, rounds, evidence)`.
pub fn outcome(py: Python<'_>, found: Identification) -> PyResult<Bound<'_, PyAny>> {
    let Identification { verdict, evidence, total_pulls, rounds } = found;
    let evidence = match evidence {
        Evidence::Pooled(tally) => columns(py, tally).into_bound_py_any(py)?,
        Evidence::Rounds(rounds) => Rounds(rounds).into_bound_py_any(py)?,
    };
    let ending = verdict.ending.name();
    let selected = arrays::indices(py, verdict.selected);
    (selected, verdict.epsilon, ending, total_pulls, rounds, evidence).into_bound_py_any(py)
}

#[pyfunction]
pub fn interval_ends<'py>(
    noise: &Noise,
    goal: GoalTuple,
    pulls: PyReadonlyArray1<'py, i64>,
    means: PyReadonlyArray1<'py, f64>,
    squares: PyReadonlyArray1<'py, f64>,
    upper: bool,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, side) = (pulls.py(), if upper { Side::Upper } else { Side::Lower });
    let (pulls, means) = (bytemuck::cast_slice(pulls.as_slice()?), means.as_slice()?);
    let squares = squares.as_slice()?;
    let ends = job::run(py, None, || {
        let problem = Problem::new(means.len(), noise.0.clone(), to_goal(goal))?;
        bandits::interval_ends(&problem, pulls, means, squares, side)
    })?;
    Ok(arrays::read_only(py, ends))
}
