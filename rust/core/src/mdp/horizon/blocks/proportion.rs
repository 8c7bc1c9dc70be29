//! A certificate that needs no solve, for rewards of one sign.
//!
//! The values' own drift is then the reward's negative on every choice that is nearly best. So a
//! small share of their magnitudes passes the test of [`super::certificate`], provided that each
//! such choice pays something, and that no earlier node has a radius above that share.

use super::Workspace;
use super::block::Block;
use crate::Result;
use crate::mdp::wide::extremes;

/// The largest share that is of use.
const LARGEST_SHARE: f64 = 1e-11;

#[derive(Default)]
pub struct Proportion {
    /// That of all the rewards; zero if they have none, or once the share has grown too large.
    sign: f64,
    /// No finished node's radius is above this times the sign times its value.
    share: f64,
}

impl Proportion {
    pub fn new(rewards: &[f64]) -> Proportion {
        let (low, high) = extremes(rewards);
        Proportion { sign: f64::from(high > 0.0) - f64::from(low < 0.0), share: 0.0 }
    }

    pub fn has_only_gains(&self) -> bool {
        self.sign > 0.0
    }

    /// Takes in a node that has been finished in another way.
    #[inline(always)]
    pub fn admit(&mut self, value: f64, radius: f64) {
        if !(radius <= self.share * self.sign * value) && self.sign != 0.0 {
            self.share = 1.25 * radius / (self.sign * value);
            if !(self.share > 0.0 && self.share <= LARGEST_SHARE) {
                self.sign = 0.0;
            }
        }
    }
}

impl Workspace {
    /// Sets the block's radii if a share will do, and says whether it will.
    pub(super) fn certify_in_proportion(
        &mut self,
        block: &Block,
        (rewards, errors): (&[f64], &[f64]),
    ) -> Result<bool> {
        let Workspace { policy, values, radii, iteration, proportion, .. } = self;
        let (sign, mut share) = (proportion.sign, proportion.share);
        let pays = |&choice: &u32| rewards[choice as usize - block.first_choice] != 0.0;
        if sign == 0.0 || !policy[block.nodes.clone()].iter().all(pays) {
            return Ok(false);
        }
        block.for_each_residual(
            (rewards, values),
            0.0,
            &mut iteration.means,
            |node, own, residual, rounding, _| {
                let rounding = 2.0 * rounding + errors.get(own).unwrap_or(&0.0);
                let is_held = policy[node] as usize == block.first_choice + own;
                let bound = if is_held { residual.abs() } else { residual } + rounding;
                // The test is `bound < share * fall`, with the largest share if `fall` is negative.
                let fall = sign * (rewards[own] - residual) - rounding;
                if !(bound < fall * if fall > 0.0 { 0.99 * share } else { 2.0 * LARGEST_SHARE }) {
                    let needed = if fall > 0.0 { 1.25 * bound / fall } else { f64::INFINITY };
                    share = if needed.is_nan() { f64::INFINITY } else { share.max(needed) };
                }
            },
        )?;
        if !(share > 0.0 && share <= LARGEST_SHARE) {
            return Ok(false);
        }
        proportion.share = share;
        for node in block.nodes.clone() {
            radii[node] = share * (1.0 + 4.0 * f64::EPSILON) * values[node].abs();
        }
        Ok(true)
    }
}
