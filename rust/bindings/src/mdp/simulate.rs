//! Sample paths of a policy. Python has checked every shape.

use super::model::Model;
use super::{Array, Numbers, Reals};
use crate::arrays::read_only;
use crate::runtime::job::{self, Reporter};
use itlearn_core::mdp::simulate::{Rules, simulate};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

/// Read from the attributes of a Python object; see [`Rules`].
#[derive(FromPyObject)]
pub struct RuleArrays<'py> {
    moves: Vec<(PyRef<'py, Model>, Numbers<'py>)>,
    weights: Reals<'py>,
    periods: usize,
    starts: PyReadonlyArray1<'py, i64>,
    choices: (Numbers<'py>, Reals<'py>),
    goal: PyReadonlyArray1<'py, bool>,
}

/// The states and the moves of `size.0` runs of `size.1` steps.
#[pyfunction]
pub fn sample_paths<'py>(
    py: Python<'py>,
    model: &Model,
    rules: RuleArrays,
    size: (usize, usize),
    key: u64,
    reporter: Reporter,
) -> PyResult<(Array<'py, i64>, Array<'py, i64>)> {
    let moves = rules.moves.iter().map(|(model, pairs)| Ok((&*model.0, pairs.as_slice()?)));
    let rules = Rules {
        moves: moves.collect::<PyResult<_>>()?,
        weights: rules.weights.as_slice()?,
        periods: rules.periods,
        starts: rules.starts.as_slice()?,
        choices: (rules.choices.0.as_slice()?, rules.choices.1.as_slice()?),
        goal: rules.goal.as_slice()?,
    };
    let paths = job::run(py, reporter, || simulate(&rules, &model.0.initial, size, key))?;
    Ok((read_only(py, paths.states), read_only(py, paths.moves)))
}
