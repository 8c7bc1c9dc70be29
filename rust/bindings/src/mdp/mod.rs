mod goal;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<goal::Goal>()?;
    module.add_class::<goal::Rule>()?;
    Ok(())
}
