//! Mutual information from neighbour counts.

use crate::runtime::job::{self, Reporter};
use itlearn_core::info::neighbours::{self, Variables};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

type Columns<'py> = Vec<PyReadonlyArray1<'py, f64>>;

fn slices<'a>(columns: &'a Columns<'_>) -> PyResult<Vec<&'a [f64]>> {
    columns.iter().map(|column| Ok(column.as_slice()?)).collect()
}

#[pyfunction]
fn neighbour_information<'py>(
    py: Python<'py>,
    x: Columns<'py>,
    y: Columns<'py>,
    given: Columns<'py>,
    k: usize,
    tie: f64,
    reporter: Reporter,
) -> PyResult<f64> {
    let variables = Variables { x: &slices(&x)?, y: &slices(&y)?, given: &slices(&given)? };
    job::run(py, reporter, || neighbours::mutual_information(&variables, k, tie))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(neighbour_information, module)?)
}
