mod divergence;
mod neighbours;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(divergence::elementwise, module)?)?;
    neighbours::register(module)
}
