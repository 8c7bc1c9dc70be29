mod goal;
mod gradient;
mod model;
mod planner;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<goal::Goal>()?;
    module.add_class::<goal::Rule>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<planner::Planner>()?;
    module.add_function(wrap_pyfunction!(gradient::regularised_steps, module)?)?;
    module.add_function(wrap_pyfunction!(gradient::train, module)?)?;
    module.add_function(wrap_pyfunction!(model::initial_law, module)?)?;
    Ok(())
}
