//! Answers from tables.

use super::fields::Dict;
use super::noise::Noise;
use super::outcome::outcome;
use super::question::{GoalTuple, NamedMethod, to_method, to_problem};
use crate::runtime::job;
use itlearn_core::bandits::{self, Layout, Scores};
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

type Integers<'py> = PyReadonlyArray1<'py, i64>;

/// `scores` is contiguous in either order. With a `log` of each score's arm and period it has one
/// row. `holes` says whether they are random, and how far each column is known to reach. `name` is called with a row and a column, for a message about that score.
#[pyfunction]
pub fn certify<'py>(
    scores: PyReadonlyArray2<'py, f64>,
    log: Option<(Integers<'py>, Integers<'py>)>,
    holes: (bool, Integers<'py>),
    question: (usize, PyRef<'py, Noise>, GoalTuple, Dict),
    method: NamedMethod,
    name: Py<PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, rows, columns) = (scores.py(), scores.shape()[0], scores.shape()[1]);
    let layout = match &log {
        Some((arms, periods)) => {
            Layout::Log { arms: arms.as_slice()?, periods: periods.as_slice()? }
        }
        None if scores.is_c_contiguous() => Layout::Rows,
        None => Layout::Columns,
    };
    let name = |at: usize| {
        let cell = if matches!(layout, Layout::Columns) {
            (at % rows, at / rows)
        } else {
            (at / columns, at % columns)
        };
        Python::attach(|py| name.call1(py, cell)?.extract(py))
            .unwrap_or_else(|_: PyErr| "a score".to_owned())
    };
    let scores = Scores {
        values: scores.as_slice()?,
        layout,
        are_missing_at_random: holes.0,
        least_lengths: holes.1.as_slice()?,
    };
    let (problem, method) =
        (to_problem(question.0, &question.1, question.2, question.3)?, to_method(method));
    outcome(py, job::run(py, None, || bandits::certify(problem, &method, scores, name))?)
}
