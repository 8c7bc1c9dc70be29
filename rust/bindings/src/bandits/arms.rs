//! Simulated arms.

use super::noise::Noise;
use crate::arrays;
use crate::runtime::job::{self, Reporter};
use itlearn_core::bandits;
use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

#[pyclass(frozen, module = "itlearn._core")]
pub struct Arms(pub bandits::Arms);

#[pymethods]
impl Arms {
    /// Arms of the one-parameter family that `noise` names; Gaussian if it is sub-Gaussian.
    #[staticmethod]
    fn of_family(py: Python<'_>, means: PyReadonlyArray1<f64>, noise: &Noise) -> PyResult<Arms> {
        let means = means.as_slice()?;
        job::run(py, None, || bandits::Arms::of_family(means, noise.0.clone())).map(Arms)
    }

    #[staticmethod]
    fn categorical(
        py: Python<'_>,
        values: PyReadonlyArray1<f64>,
        weights: PyReadonlyArray1<f64>,
    ) -> PyResult<Arms> {
        let (values, weights) = (values.as_slice()?, weights.as_slice()?);
        job::run(py, None, || bandits::Arms::categorical(values, weights)).map(Arms)
    }

    #[staticmethod]
    fn empirical(
        py: Python<'_>,
        samples: PyReadonlyArray1<f64>,
        lengths: PyReadonlyArray1<usize>,
        noise: Option<&Noise>,
    ) -> PyResult<Arms> {
        let (samples, lengths) = (samples.as_slice()?, lengths.as_slice()?);
        let noise = noise.map(|noise| noise.0.clone());
        job::run(py, None, || bandits::Arms::empirical(samples, lengths, noise)).map(Arms)
    }

    fn means<'py>(this: &Bound<'py, Self>) -> Bound<'py, PyArray1<f64>> {
        arrays::view(this, |arms| arms.0.means())
    }

    fn samples<'py>(this: &Bound<'py, Self>) -> Bound<'py, PyArray1<f64>> {
        arrays::view(this, |arms| arms.0.samples())
    }

    fn reward_range(&self) -> (f64, f64) {
        self.0.noise().range()
    }

    fn pull(
        &self,
        py: Python<'_>,
        indices: PyReadonlyArray1<i64>,
        key: u64,
        mut out: PyReadwriteArray1<f64>,
        reporter: Reporter,
    ) -> PyResult<()> {
        let (indices, out) = (indices.as_slice()?, out.as_slice_mut()?);
        job::run(py, reporter, || self.0.pull(indices, key, out))
    }

    fn sample_means(
        &self,
        py: Python<'_>,
        counts: PyReadonlyArray1<i64>,
        key: u64,
        mut out: PyReadwriteArray1<f64>,
        reporter: Reporter,
    ) -> PyResult<()> {
        let (counts, out) = (counts.as_slice()?, out.as_slice_mut()?);
        job::run(py, reporter, || self.0.sample_means(counts, key, out))
    }
}
