//! Assumptions about noise.

use crate::runtime::job::{self, raise};
use itlearn_core::bandits::{self, Variances};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

#[pyclass(frozen, module = "itlearn._core")]
pub struct Noise(pub bandits::Noise);

#[pymethods]
impl Noise {
    #[staticmethod]
    fn common_variance(variance: f64) -> PyResult<Noise> {
        Ok(Noise(bandits::Noise::SubGaussian(Variances::common(variance).map_err(raise)?)))
    }

    #[staticmethod]
    fn per_arm_variances(py: Python<'_>, variances: PyReadonlyArray1<f64>) -> PyResult<Noise> {
        let variances = variances.as_slice()?;
        Ok(Noise(bandits::Noise::SubGaussian(job::run(py, None, || {
            Variances::per_arm(variances)
        })?)))
    }

    #[staticmethod]
    fn bounded(low: f64, high: f64) -> PyResult<Noise> {
        bandits::Noise::bounded(low, high).map(Noise).map_err(raise)
    }

    #[staticmethod]
    fn bernoulli() -> Noise {
        Noise(bandits::Noise::Bernoulli)
    }

    #[staticmethod]
    fn poisson() -> Noise {
        Noise(bandits::Noise::Poisson)
    }

    #[staticmethod]
    fn exponential() -> Noise {
        Noise(bandits::Noise::Exponential)
    }

    /// The kind, and its numbers other than per-arm variances.
    fn describe(&self) -> (&'static str, Vec<f64>) {
        match &self.0 {
            bandits::Noise::SubGaussian(variances) => (
                "SubGaussian",
                Vec::from_iter(variances.each().is_none().then_some(variances.largest)),
            ),
            &bandits::Noise::Bounded { low, high } => ("Bounded", vec![low, high]),
            bandits::Noise::Bernoulli => ("BernoulliNoise", vec![]),
            bandits::Noise::Poisson => ("PoissonNoise", vec![]),
            bandits::Noise::Exponential => ("ExponentialNoise", vec![]),
        }
    }

    /// The variances given for each arm, or an empty array.
    fn variances<'py>(this: &Bound<'py, Self>) -> Bound<'py, PyArray1<f64>> {
        crate::arrays::view(this, |noise| match &noise.0 {
            bandits::Noise::SubGaussian(variances) => variances.each().unwrap_or(&[]),
            _ => &[],
        })
    }
}
