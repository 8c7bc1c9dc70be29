//! The sequential test of a mean against a threshold. `test` is the threshold and `ln(1 / delta)`.

use crate::runtime::job::{self, Reporter};
use itlearn_core::bandits::lower_bounds::threshold_test::ThresholdTest;
use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

#[pyfunction]
pub fn read_threshold_test(
    test: (f64, f64),
    counts: (f64, f64),
    rewards: PyReadonlyArray1<f64>,
) -> PyResult<(f64, f64, f64)> {
    let (py, rewards) = (rewards.py(), rewards.as_slice()?);
    job::run(py, None, || ThresholdTest { threshold: test.0, level: test.1 }.read(counts, rewards))
}

#[pyfunction]
pub fn simulate_threshold_test(
    test: (f64, f64),
    mean: f64,
    max_pulls: f64,
    key: u64,
    mut pulls: PyReadwriteArray1<i64>,
    mut answers: PyReadwriteArray1<i8>,
    reporter: Reporter,
) -> PyResult<()> {
    let (py, pulls, answers) = (pulls.py(), pulls.as_slice_mut()?, answers.as_slice_mut()?);
    let test = ThresholdTest { threshold: test.0, level: test.1 };
    job::run(py, reporter, || test.simulate(mean, max_pulls, key, pulls, answers))
}
