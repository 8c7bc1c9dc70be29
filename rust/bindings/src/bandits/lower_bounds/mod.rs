mod instance;
mod threshold_test;
mod worst_case;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(instance::optimal_allocation, module)?)?;
    module.add_function(wrap_pyfunction!(instance::instance_time, module)?)?;
    module.add_function(wrap_pyfunction!(threshold_test::read_threshold_test, module)?)?;
    module.add_function(wrap_pyfunction!(threshold_test::simulate_threshold_test, module)?)?;
    module.add_function(wrap_pyfunction!(worst_case::dual_optimum, module)?)?;
    module.add_function(wrap_pyfunction!(worst_case::dual_value, module)?)?;
    module.add_function(wrap_pyfunction!(worst_case::variance_groups, module)?)?;
    module.add_function(wrap_pyfunction!(worst_case::worst_case, module)?)
}
