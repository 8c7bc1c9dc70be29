//! Answers from tables.

use super::fields::Dict;
use super::noise::Noise;
use super::outcome::outcome;
use super::question::{GoalTuple, NamedMethod, to_method, to_problem};
use crate::runtime::{callback, job};
use itlearn_core::bandits::{self, Layout, Scores};
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

type Integers<'py> = PyReadonlyArray1<'py, i64>;

/// One metric's scores, contiguous in C or Fortran order. Then each score's arm and period, if the
/// scores are a log, which has one row. Then each column's length, or nothing if all are full.
type Table<'py> =
    (PyReadonlyArray2<'py, f64>, Option<(Integers<'py>, Integers<'py>)>, Integers<'py>);

/// `name(metric, row, column)` names a score in error messages.
#[pyfunction]
pub fn certify<'py>(
    py: Python<'py>,
    tables: Vec<Table<'py>>,
    are_missing_at_random: bool,
    question: (usize, PyRef<'py, Noise>, GoalTuple, Dict),
    method: NamedMethod,
    name: Py<PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (mut each, mut shapes) = (Vec::new(), Vec::new());
    for (scores, log, lengths) in &tables {
        let layout = match log {
            Some((arms, periods)) => {
                Layout::Log { arms: arms.as_slice()?, periods: periods.as_slice()? }
            }
            None if scores.is_c_contiguous() => Layout::Rows,
            None => Layout::Columns,
        };
        let (values, lengths) = (scores.as_slice()?, lengths.as_slice()?);
        each.push(Scores { values, layout, are_missing_at_random, lengths });
        shapes.push((scores.shape()[0], scores.shape()[1]));
    }
    let name = |metric: usize, at: usize| {
        let (rows, columns) = shapes[metric];
        let cell = match each[metric].layout {
            Layout::Columns => (metric, at % rows, at / rows),
            _ => (metric, at / columns, at % columns),
        };
        callback::attach(|py| callback::call(name.bind(py), cell, None)?.extract())
            .unwrap_or_else(|_: PyErr| "a score".to_owned())
    };
    let (problem, method) =
        (to_problem(question.0, &question.1, question.2, question.3)?, to_method(method));
    outcome(py, job::run(py, None, || bandits::certify(problem, &method, &each, name))?)
}
