//! Simulated arms. The mean of many pulls is drawn at once from its exact law, so a simulation
//! costs arms, not pulls.

mod build;
mod sample;
mod single;

pub use single::Rewards;

use crate::bandits::model::noise::Noise;
use crate::bandits::model::variances::Variances;
use crate::random::FiniteLaws;
use std::sync::OnceLock;

pub struct Arms {
    means: Vec<f64>,
    magnitude: f64,
    noise: Noise,
    law: Law,
    /// Each Gaussian arm's mean beside its standard deviation, so that a pull at random misses the
    /// cache once, not twice. Built by the first call large enough to repay it.
    paired: OnceLock<Vec<[f64; 2]>>,
}

enum Law {
    Gaussian(Variances),
    Bernoulli,
    Poisson,
    Exponential,
    Categorical(FiniteLaws),
    /// Arm `i` resamples `samples[starts[i]..starts[i + 1]]`.
    Empirical {
        samples: Vec<f64>,
        starts: Vec<usize>,
        /// If all arms have as many samples, a pull need not wait for `starts`.
        common_length: Option<usize>,
        laws: FiniteLaws,
    },
}

impl Arms {
    pub fn means(&self) -> &[f64] {
        &self.means
    }

    /// What empirical arms resample, end to end. Other arms have none.
    pub fn samples(&self) -> &[f64] {
        if let Law::Empirical { samples, .. } = &self.law { samples } else { &[] }
    }

    pub fn noise(&self) -> &Noise {
        &self.noise
    }

    /// The largest absolute mean.
    pub fn magnitude(&self) -> f64 {
        self.magnitude
    }

    /// Roughly what drawing one arm's mean costs, in normal variates.
    pub(crate) fn cost(&self) -> usize {
        match &self.law {
            Law::Gaussian(_) => 1,
            Law::Bernoulli | Law::Poisson | Law::Exponential => 2,
            Law::Categorical(laws) | Law::Empirical { laws, .. } => 4 * laws.width(0),
        }
    }
}
