//! What a learner may assume about the rewards.

use super::caps::MAX_MAGNITUDE;
use super::variances::Variances;
use crate::Result;

#[derive(Clone)]
pub enum Noise {
    SubGaussian(Variances),
    Bounded { low: f64, high: f64 },
    Bernoulli,
    Poisson,
    Exponential,
}

impl Noise {
    pub fn bounded(low: f64, high: f64) -> Result<Noise> {
        for (name, end) in [("low", low), ("high", high)] {
            require!(
                end.abs() <= MAX_MAGNITUDE,
                "{name} is {end:?}; it must be finite and at most 1e100 in magnitude"
            );
        }
        require!(low <= high, "low is {low:?} and high is {high:?}; low must not exceed high");
        Ok(Noise::Bounded { low, high })
    }

    /// The sub-Gaussian variance proxies, if the noise has them.
    pub fn proxies(&self) -> Option<Variances> {
        let (low, high) = self.range();
        match self {
            Noise::SubGaussian(variances) => Some(variances.clone()),
            // Hoeffding's lemma. A proxy that underflowed to zero would make noisy arms constant.
            Noise::Bounded { .. } | Noise::Bernoulli => {
                let floor = if low < high { f64::MIN_POSITIVE } else { 0.0 };
                Variances::common(((high - low) / 2.0).powi(2).max(floor)).ok()
            }
            Noise::Poisson | Noise::Exponential => None,
        }
    }

    /// The closed interval that holds every reward.
    pub fn range(&self) -> (f64, f64) {
        match *self {
            Noise::SubGaussian(_) => (f64::NEG_INFINITY, f64::INFINITY),
            Noise::Bounded { low, high } => (low, high),
            Noise::Bernoulli => (0.0, 1.0),
            Noise::Poisson | Noise::Exponential => (0.0, f64::INFINITY),
        }
    }

    pub fn counts_events(&self) -> bool {
        matches!(self, Noise::Bernoulli | Noise::Poisson)
    }

    /// A test of whether a single reward is possible, small enough to vectorise.
    pub fn admits(&self) -> impl Fn(f64) -> bool + Copy + Sync + use<> {
        let ((low, high), whole) = (self.range(), self.counts_events());
        let (low, high) = (low.max(-MAX_MAGNITUDE), high.min(MAX_MAGNITUDE));
        move |reward| (reward >= low) & (reward <= high) & (!whole | (reward == reward.floor()))
    }

    /// What [`Noise::admits`] tests, in words.
    pub fn rule(&self) -> String {
        match self {
            Noise::SubGaussian(_) => "rewards must be finite and at most 1e100 in magnitude".into(),
            Noise::Bounded { low, high } => {
                format!("under Bounded({low:?}, {high:?}) rewards must lie within those bounds")
            }
            Noise::Bernoulli => {
                "under BernoulliNoise() rewards must be 0 or 1; for fractions use Bounded(0, 1)"
                    .into()
            }
            Noise::Poisson => "under PoissonNoise() rewards must be whole numbers from 0 up".into(),
            Noise::Exponential => "under ExponentialNoise() rewards must be from 0 to 1e100".into(),
        }
    }

    pub fn check_length(&self, arms: usize) -> Result<()> {
        match self {
            Noise::SubGaussian(variances) => variances.check_length(arms),
            _ => Ok(()),
        }
    }
}
