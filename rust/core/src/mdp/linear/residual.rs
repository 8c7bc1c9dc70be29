//! What a residual proves. With `e = r + discount * P v - v`, the true values lie between
//! `v + e + discount / (1 - discount) * min(e)` and the same with `max(e)`.

use crate::mdp::model::Model;
use crate::mdp::wide::maxima;

#[derive(Clone, Copy)]
pub enum Tolerance {
    /// A share of the discounted absolute reward that the policy collects from the initial distribution.
    Relative(f64),
    Absolute(f64),
}

impl Tolerance {
    /// `collected` may be any lower bound on the discounted absolute reward.
    pub fn allows(self, collected: f64) -> f64 {
        match self {
            Tolerance::Relative(share) => share * collected,
            Tolerance::Absolute(error) => error,
        }
    }
}

/// Differences below this share of a value may be rounding.
pub const ROUNDOFF: f64 = 2.0 * f64::EPSILON;

/// Keeps an inequality strict at zero, without slow subnormal numbers.
pub const LEAST_MARGIN: f64 = 1e-280;

/// The most that rounding changes a state's residual, for values and rewards of this magnitude.
pub fn rounding(roundings: usize, magnitude: f64) -> f64 {
    (roundings + 6) as f64 * (f64::EPSILON * magnitude + f64::MIN_POSITIVE)
}

/// The extremes of a residual.
#[derive(Clone, Copy)]
pub struct Residual {
    pub low: f64,
    pub high: f64,
    /// As `low` and `high`, but each state is forgiven its own rounding, so that a few states of
    /// huge value do not hide the error at the others. The two may cross.
    pub inner_low: f64,
    pub inner_high: f64,
    /// The largest sum of the magnitudes of a state's value and reward.
    pub magnitude: f64,
}

impl Residual {
    pub const EMPTY: Residual = Residual {
        low: f64::INFINITY,
        high: f64::NEG_INFINITY,
        inner_low: f64::INFINITY,
        inner_high: f64::NEG_INFINITY,
        magnitude: 0.0,
    };

    pub fn of(residual: &[f64], values: &[f64], reward: &[f64]) -> Residual {
        // Minima are found as maxima of the negation.
        let [low, high, inner_low, inner_high, magnitude] =
            maxima([residual, values, reward], |[e, value, reward]| {
                let size = value.abs() + reward.abs();
                [-e, e, -e - ROUNDOFF * size, e - ROUNDOFF * size, size]
            });
        Residual { low: -low, high, inner_low: -inner_low, inner_high, magnitude }
    }

    pub fn join(self, other: Residual) -> Residual {
        Residual {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            inner_low: self.inner_low.min(other.inner_low),
            inner_high: self.inner_high.max(other.inner_high),
            magnitude: self.magnitude.max(other.magnitude),
        }
    }

    /// The constant that the residual tends to.
    pub fn middle(&self) -> f64 {
        (self.inner_low + self.inner_high) / 2.0
    }

    /// The part of the distance from the middle that more work can remove.
    pub fn radius(&self) -> f64 {
        ((self.inner_high - self.inner_low) / 2.0).max(0.0)
    }

    /// The most that rounding can have changed an entry, the rows' own sums included.
    pub fn noise(&self, roundings: usize) -> f64 {
        rounding(roundings, self.magnitude)
    }

    /// As `noise`, but for the states where the process starts, which a few states of huge value
    /// that it never reaches do not affect.
    pub fn usual_noise(
        &self,
        model: &Model,
        roundings: usize,
        values: &[f64],
        reward: &[f64],
    ) -> f64 {
        if self.radius() > self.noise(roundings) {
            return 0.0;
        }
        let sizes = values.iter().zip(reward).map(|(value, reward)| value.abs() + reward.abs());
        let mean: f64 = sizes.zip(&model.initial).map(|(size, share)| size * share).sum();
        rounding(roundings, self.magnitude.min(100.0 * (mean + self.middle().abs())))
    }

    /// The most by which `v + e + discount / (1 - discount) * middle` misses the true values.
    pub fn error(&self, model: &Model, roundings: usize) -> f64 {
        let reach = (self.high - self.middle()).max(self.middle() - self.low);
        (model.discount * reach + self.noise(roundings)) / (1.0 - model.discount)
    }

    /// The radius at which the error is within `allowed`, or else at the floor set by rounding.
    /// Without a discount, the error is that of the gain.
    pub fn target(&self, model: &Model, roundings: usize, allowed: f64) -> f64 {
        let spare = allowed * if model.discount < 1.0 { 1.0 - model.discount } else { 0.5 };
        let room = spare - self.noise(roundings) - 2.0 * ROUNDOFF * self.magnitude;
        (room.max(spare / 16.0) / model.discount.max(1e-3)).max(f64::MIN_POSITIVE)
    }
}
