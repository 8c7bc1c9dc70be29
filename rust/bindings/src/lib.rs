//! `itlearn._core`: convert, release the GIL, call, wrap. The folders mirror the core crate's.

mod arrays;
mod bandits;
mod info;
mod mdp;
mod runtime;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    runtime::register(module)?;
    info::register(module)?;
    bandits::register(module)?;
    mdp::register(module)
}
