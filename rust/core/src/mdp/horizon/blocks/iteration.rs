//! One round of policy iteration in a block: sweeps for as long as they pay, or else new factors.

use super::block::{Block, Caution, Means};
use crate::Result;
use crate::mdp::linear::Elimination;

/// From this many nodes on, several sweeps come between a block's evaluations.
const LEAST_SWEPT: usize = 32;

/// Sweeps go on for as long as each raises the values by less than this share of the last.
const FAST_RATE: f64 = 0.25;

#[derive(PartialEq)]
pub enum Advance {
    /// The policy cannot be improved.
    Stable,
    /// Sweeps have reached a policy that cannot be improved, and its values.
    Settled,
    /// The policy has yet to be evaluated.
    Changed,
}

#[derive(Default)]
pub struct Iteration {
    elimination: Elimination,
    /// Whether the factors are those of the policy at hand.
    pub is_factorised: bool,
    pub means: Means,
    /// Fast sweeps stop once no value moves by this share of itself, and then say that they have.
    pub haste: f64,
    pub has_hurried: bool,
}

impl Iteration {
    /// Sets the block's part of `x` to the policy's values, given the earlier nodes'.
    #[inline(always)]
    pub fn evaluate(
        &mut self,
        block: &Block,
        policy: &[u32],
        reward: impl Fn(usize) -> f64,
        x: &mut [f64],
    ) -> Result<()> {
        if !self.is_factorised {
            block.assemble(policy, &mut self.elimination)?;
            self.elimination.factorise()?;
            self.is_factorised = true;
        }
        block.evaluate(policy, reward, &mut self.elimination, x)
    }

    /// Improves a policy whose values are `x`. See [`Block::improve_in_place`] for `slack`.
    pub fn advance(
        &mut self,
        block: &Block,
        (rewards, x): (&[f64], &mut [f64]),
        policy: &mut [u32],
        slack: &[f64],
        caution: &mut Caution,
    ) -> Result<Advance> {
        // A certificate, which has slack, must see every choice closely.
        if block.is_screened() && slack.is_empty() {
            let changed = block.improve((rewards, x), policy, &mut self.means, caution)?;
            self.is_factorised &= !changed;
            return Ok(if changed { Advance::Changed } else { Advance::Stable });
        }
        if caution.is_spent() {
            return Ok(Advance::Stable);
        }
        if !block.improve_in_place((rewards, x), policy, slack, caution)? {
            return Ok(Advance::Stable);
        }
        self.is_factorised = false;
        // A sweep's plain arithmetic could undo a gain that only the careful step can see.
        if policy.len() < LEAST_SWEPT || caution.is_raised() {
            return Ok(Advance::Changed);
        }
        self.sweep_on(block, (rewards, x), policy, slack)
    }

    /// Sweeps for as long as the rises shrink fast. Otherwise they are worth a share of the time
    /// that a factorisation takes. `x` must be below the optimum.
    pub fn sweep_on(
        &mut self,
        block: &Block,
        (rewards, x): (&[f64], &mut [f64]),
        policy: &mut [u32],
        slack: &[f64],
    ) -> Result<Advance> {
        let budget = 3.0 + self.elimination.work / (2.0 * block.sweep_work());
        let (haste, mut last) = (if slack.is_empty() { self.haste } else { 0.0 }, 0.0);
        for count in 1.. {
            let (rise, settled) = block.sweep((rewards, x), policy, (slack, haste))?;
            let is_fast = rise < FAST_RATE * std::mem::replace(&mut last, rise);
            if settled && is_fast {
                self.has_hurried |= haste > 0.0;
                return Ok(Advance::Settled);
            }
            if settled || (f64::from(count) >= budget && !is_fast) {
                break;
            }
        }
        Ok(Advance::Changed)
    }
}
