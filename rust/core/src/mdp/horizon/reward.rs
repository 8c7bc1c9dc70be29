//! One reward for each pair, made from several.

use crate::Result;
use crate::mdp::model::{Model, Pairs, Policy};
use crate::mdp::wide::{accumulate, largest_magnitude};
use crate::numeric::reduce;
use crate::runtime::{memory, parallel};
use std::borrow::Cow;

/// The default has no values, and pays nothing.
#[derive(Default)]
pub struct Reward<'a> {
    pub values: Cow<'a, [f64]>,
    /// The most by which rounding may have changed each value. Empty if none can have.
    pub errors: Vec<f64>,
}

impl<'a> Reward<'a> {
    /// The weighted sum of `rows`, which holds one row for each weight.
    pub fn weighted(rows: &'a [f64], weights: &[f64]) -> Result<Reward<'a>> {
        let len = rows.len() / weights.len();
        let used = || rows.chunks(len).zip(weights).filter(|(_, weight)| **weight != 0.0);
        if let (Some((row, &1.0)), 1) = (used().next(), used().count()) {
            return Ok(Reward { values: Cow::Borrowed(row), errors: Vec::new() });
        }
        let mut values = memory::filled(len, 0.0)?;
        weigh_into(&mut values, rows, weights)?;
        let mut errors = Vec::new();
        if used().count() > 1 || used().any(|(_, weight)| weight.abs() != 1.0) {
            errors = memory::filled(len, 0.0)?;
            let share = used().count() as f64 * f64::EPSILON;
            for (row, &weight) in used() {
                for_lanes!([errors], [row], |_| *errors += share * (weight * row).abs());
            }
        }
        Ok(Reward { values: Cow::Owned(values), errors })
    }

    /// Each state's mean under a policy.
    pub fn under(index: &Pairs, policy: Policy, rewards: &[f64]) -> Result<Reward<'a>> {
        let values = Cow::Owned(policy.average(index, |pair| rewards[pair])?);
        let share = policy.roundings(index) as f64 * f64::EPSILON;
        let errors = match policy {
            Policy::Pairs(_) => Vec::new(),
            _ => policy.average(index, |pair| share * rewards[pair].abs())?,
        };
        Ok(Reward { values, errors })
    }

    /// Whether each pair pays exactly nothing.
    pub fn zeros(&self) -> Result<Vec<bool>> {
        let mut zeros = memory::filled(self.values.len(), true)?;
        for numbers in [&self.values, &self.errors[..]].into_iter().filter(|all| !all.is_empty()) {
            for_lanes!([zeros], [numbers], |_| *zeros &= numbers == 0.0);
        }
        Ok(zeros)
    }

    pub fn may_be_positive(&self) -> bool {
        reduce::max(&self.values) > 0.0
            || self.errors.iter().zip(&*self.values).any(|(error, value)| value + error > 0.0)
    }

    #[inline(always)]
    pub fn error(&self, pair: usize) -> f64 {
        error_at(&self.errors, pair)
    }
}

/// One of a reward's `errors`, which are empty if all are zero.
#[inline(always)]
pub fn error_at(errors: &[f64], index: usize) -> f64 {
    *errors.get(index).unwrap_or(&0.0)
}

pub fn weigh_into(sum: &mut [f64], rows: &[f64], weights: &[f64]) -> Result<()> {
    let len = sum.len();
    parallel::map(sum.chunks_mut(parallel::TILE).enumerate(), len / 32, |(tile, sum)| {
        sum.fill(0.0);
        for (row, &weight) in rows.chunks(len).zip(weights).filter(|(_, weight)| **weight != 0.0) {
            accumulate(sum, weight, &row[tile * parallel::TILE..]);
        }
        Ok(())
    })
    .map(drop)
}

/// A power of two to divide the weights by, so that the weighted reward is near 1 in size. The previous
/// values are then a good start whatever the size of the weights.
pub fn unit(model: &Model, weights: &[f64]) -> Result<f64> {
    assert_eq!(weights.len(), model.objectives);
    let largest = largest_magnitude(weights);
    require!(largest <= 1e150, "a reward's weight has reached {largest:e}; rescale the rewards");
    let size = |(objective, weight): (usize, &f64)| {
        let sample = model.reward(objective).iter().step_by(model.pairs() / 200 + 1);
        weight.abs() * sample.map(|reward| reward.abs()).sum::<f64>() / 200.0
    };
    let size: f64 = weights.iter().enumerate().map(size).sum();
    // A lone reward of ordinary size is best left as it is, since it then needs no copy.
    if weights.len() == 1 && (1e-20..1e20).contains(&(size / largest)) {
        return Ok(largest.log2().round().exp2());
    }
    Ok(size.clamp(1e-30 * largest, 1e250).max(1e-290).log2().round().exp2())
}
