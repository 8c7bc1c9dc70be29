//! A certificate that needs no solve, for rewards of one sign.
//!
//! Under a choice that is nearly best, the values' magnitudes then fall by about the reward in each
//! step. So `w = share * |values|` passes the test of [`super::certificate`] for a small share,
//! provided that each such choice pays something, and that no earlier radius is above that share.

use super::block::{Block, Iterate, RowMeans};
use super::solution::Solution;
use crate::Result;
use crate::mdp::horizon::reward::error_at;
use crate::mdp::paths::Path;
use crate::mdp::wide::extremes;

/// The largest share that is of use.
const LARGEST_SHARE: f64 = 1e-11;

#[derive(Default)]
pub struct Proportion {
    /// The rewards' common sign. It is zero if they have both, or once the share has grown too large.
    sign: f64,
    /// No finished node's radius is above this times the sign times its value.
    share: f64,
}

impl Proportion {
    pub fn new(rewards: &[f64]) -> Proportion {
        let (low, high) = extremes(rewards);
        Proportion { sign: f64::from(high > 0.0) - f64::from(low < 0.0), share: 0.0 }
    }

    /// Raises the share to cover a node whose radius was found in another way.
    #[inline(always)]
    pub fn admit(&mut self, value: f64, radius: f64) {
        if !(radius <= self.share * self.sign * value) && self.sign != 0.0 {
            self.share = 1.25 * radius / (self.sign * value);
            if !(self.share > 0.0 && self.share <= LARGEST_SHARE) {
                self.sign = 0.0;
            }
        }
    }

    /// Sets the block's radii if a share will do, and says whether it will.
    pub fn certify(
        &mut self,
        block: &Block,
        found: &mut Solution,
        means: &mut RowMeans,
    ) -> Result<bool> {
        let Solution { iterate: Iterate { rewards, values, policy, .. }, errors, radii } = found;
        let (sign, mut share) = (self.sign, self.share);
        let pays = |(_, choice): (usize, usize)| rewards[choice - block.first_choice] != 0.0;
        if sign == 0.0 || !Path::Proportional.is_taken(block.chosen(policy).all(pays)) {
            return Ok(false);
        }
        let test = |node: usize, own: usize, residual: f64, rounding: f64, _| {
            let rounding = 2.0 * rounding + error_at(errors, own);
            let is_held = policy[node] as usize == block.first_choice + own;
            let bound = if is_held { residual.abs() } else { residual } + rounding;
            // The test is `bound < share * fall`, with the largest share if `fall` is negative.
            let fall = sign * (rewards[own] - residual) - rounding;
            if !(bound < fall * if fall > 0.0 { 0.99 * share } else { 2.0 * LARGEST_SHARE }) {
                let needed = if fall > 0.0 { 1.25 * bound / fall } else { f64::INFINITY };
                share = if needed.is_nan() { f64::INFINITY } else { share.max(needed) };
            }
        };
        block.for_each_residual((rewards, values), 0.0, means, test)?;
        if !(share > 0.0 && share <= LARGEST_SHARE) {
            return Ok(false);
        }
        self.share = share;
        for node in block.nodes.clone() {
            radii[node] = share * (1.0 + 4.0 * f64::EPSILON) * values[node].abs();
        }
        Ok(true)
    }
}
