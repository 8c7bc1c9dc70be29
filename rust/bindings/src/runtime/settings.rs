//! Process-wide settings.

use super::job::raise;
use itlearn_core::runtime::{memory, pool, simd};
use pyo3::prelude::*;

#[pyfunction]
pub fn version() -> &'static str {
    env!("CARGO_PKG_VERSION")
}

#[pyfunction]
pub fn get_num_threads() -> usize {
    pool::num_threads()
}

#[pyfunction]
pub fn set_num_threads(threads: i64) -> PyResult<()> {
    pool::set_num_threads(threads).map_err(raise)
}

#[pyfunction]
pub fn simd_level() -> &'static str {
    simd::level()
}

#[pyfunction]
pub fn simd_levels() -> Vec<&'static str> {
    simd::available()
}

#[pyfunction]
pub fn set_simd_level(level: &str) -> PyResult<()> {
    simd::force(level).map_err(raise)
}

#[pyfunction]
pub fn require_room(size: u128, job: &str) -> PyResult<()> {
    memory::require_room(size, job).map_err(raise)
}
