//! Assumptions about noise.

use super::fields::Dict;
use crate::runtime::job::{self, raise};
use itlearn_core::bandits::{self, Variances};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pyclass(frozen, module = "itlearn._core")]
pub struct Noise(pub bandits::Noise);

#[pymethods]
impl Noise {
    /// `fields` holds the name of a Python class, as `kind`, and its arguments.
    #[new]
    fn new(fields: Dict) -> PyResult<Noise> {
        bandits::Noise::from_fields(fields.0).map(Noise).map_err(raise)
    }

    #[staticmethod]
    fn per_arm_variances(py: Python<'_>, variances: PyReadonlyArray1<f64>) -> PyResult<Noise> {
        let variances = variances.as_slice()?;
        Ok(Noise(bandits::Noise::SubGaussian(job::run(py, None, || {
            Variances::per_arm(variances)
        })?)))
    }

    fn reward_range(&self) -> (f64, f64) {
        self.0.range()
    }

    /// Refuses a reward that the noise rules out. `name` is what the message calls it.
    fn check_reward(&self, name: &str, reward: f64) -> PyResult<()> {
        let refusal = || PyValueError::new_err(format!("{name} is {reward:?}; {}", self.0.rule()));
        self.0.admits()(reward).then_some(()).ok_or_else(refusal)
    }

    /// The variances given for each arm, or an empty array.
    fn variances<'py>(this: &Bound<'py, Self>) -> Bound<'py, PyArray1<f64>> {
        crate::arrays::view(this, |noise| match &noise.0 {
            bandits::Noise::SubGaussian(variances) => variances.each().unwrap_or(&[]),
            _ => &[],
        })
    }
}
