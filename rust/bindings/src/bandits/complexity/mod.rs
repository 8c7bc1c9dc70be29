mod instance;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(instance::optimal_allocation, module)?)?;
    module.add_function(wrap_pyfunction!(instance::instance_time, module)?)?;
    Ok(())
}
