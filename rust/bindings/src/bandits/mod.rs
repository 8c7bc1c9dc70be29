mod arms;
mod experiment;
mod fields;
mod identify;
mod lower_bounds;
mod noise;
mod outcome;
mod question;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<arms::Arms>()?;
    module.add_class::<experiment::Experiment>()?;
    module.add_class::<noise::Noise>()?;
    module.add_class::<outcome::Rounds>()?;
    module.add_function(wrap_pyfunction!(experiment::indices_of, module)?)?;
    module.add_function(wrap_pyfunction!(experiment::shuffled_tickets, module)?)?;
    module.add_function(wrap_pyfunction!(identify::certify, module)?)?;
    module.add_function(wrap_pyfunction!(identify::identify, module)?)?;
    module.add_function(wrap_pyfunction!(identify::simulate, module)?)?;
    module.add_function(wrap_pyfunction!(outcome::interval_ends, module)?)?;
    lower_bounds::register(module)
}
