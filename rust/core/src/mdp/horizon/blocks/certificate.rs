//! Bounds on the error of a block's values, state by state.
//!
//! The true values less the computed ones are the totals of the residuals. So if `w` makes
//! `residual + drift(w)` negative for every choice, no policy that ends beats the values by more
//! than `w`. The same test of the chosen residuals' negatives bounds the policy's shortfall, and
//! the two together prove that the policy ends. `w` is tiny, so its own rounding hardly counts.

use super::block::{Block, Caution};
use super::{Scratch, Workspace};
use crate::Result;

/// Keeps every margin positive without slow subnormal numbers.
const LEAST_MARGIN: f64 = 1e-280;

/// The one-sided bounds are worth finding if a radius exceeds this share of its value.
const LOOSE: f64 = 1e-11;

/// How often the margins may be widened before no bound is claimed.
const MOST_FAILURES: usize = 12;

#[derive(Clone, Copy, Default)]
pub struct Residual {
    value: f64,
    rounding: f64,
    moving: f64,
}

impl Residual {
    /// At least `sign` times the true residual.
    #[inline(always)]
    fn at_most(self, sign: f64) -> f64 {
        sign * self.value + self.rounding
    }

    /// That bound, plus a margin for the error in solving for `w`.
    #[inline(always)]
    fn padded(self, sign: f64, margin: f64) -> f64 {
        self.at_most(sign) + self.rounding + 1e-7 * self.value.abs() + margin * self.moving + 1e-300
    }
}

impl Workspace {
    /// Sets the block's radii, and may move its values and its policy. The policy must be
    /// factorised, and the earlier nodes finished.
    pub(super) fn certify(&mut self, block: &Block, rewards: &[f64], errors: &[f64]) -> Result<()> {
        let Scratch { residuals, means, .. } = &mut self.scratch;
        residuals.clear();
        block.for_each_residual(
            (rewards, &self.values),
            0.0,
            means,
            |_, own, value, rounding, moving| {
                let rounding = rounding + errors.get(own).unwrap_or(&0.0);
                residuals.push(Residual { value, rounding, moving });
            },
        )?;
        if self.certify_both_sides(block, rewards)? {
            return Ok(());
        }
        let nodes = block.nodes.clone();
        let mut policy = self.policy[nodes.clone()].to_vec();
        let mut below = self.one_side(block, &mut policy, -1.0)?;
        let above = self.one_side(block, &mut policy, 1.0)?;
        let sum = |figures: &[f64]| figures.iter().sum::<f64>();
        let size: f64 = self.values[nodes.clone()].iter().map(|value| value.abs()).sum();
        // Gains too small to see in the values may still have added up.
        if policy != self.policy[nodes.clone()] && !(sum(&above) + sum(&below) <= LOOSE * size) {
            let other = self.one_side(block, &mut policy, -1.0)?;
            if sum(&other) < sum(&below) {
                self.policy[nodes.clone()].copy_from_slice(&policy);
                below = other;
            }
        }
        for (node, (above, below)) in nodes.zip(above.into_iter().zip(below)) {
            self.radii[node] = f64::INFINITY;
            if (above + below).is_finite() {
                self.values[node] += (above - below) / 2.0;
                let sizes = self.values[node].abs() + above.abs() + below.abs();
                self.radii[node] = (above + below) / 2.0 + f64::EPSILON * sizes;
            }
        }
        Ok(())
    }

    /// One solve, for the residuals' magnitudes, which does if no choices are nearly tied.
    fn certify_both_sides(&mut self, block: &Block, rewards: &[f64]) -> Result<bool> {
        let (residuals, policy) = (&self.scratch.residuals, &self.policy[block.nodes.clone()]);
        let padded =
            |own: usize| residuals[own].padded(residuals[own].value.signum(), LEAST_MARGIN);
        block.evaluate(policy, padded, &mut self.elimination, &mut self.radii)?;
        let radii = &self.radii;
        for (node, held) in block.chosen(policy) {
            for choice in block.dynamics.pairs_of(node) {
                let residual = residuals[choice - block.first_choice];
                let sign = if choice == held { residual.value.signum() } else { 1.0 };
                let (excess, rounding) =
                    block.drift(node, choice, radii).with(residual.at_most(sign));
                if !(excess + rounding < 0.0) {
                    return Ok(false);
                }
            }
        }
        let is_tight = |inherited: f64| {
            block.chosen(policy).all(|(node, held)| {
                let size = self.values[node].abs() + rewards[held - block.first_choice].abs();
                radii[node] <= LOOSE * size + 2.0 * inherited + 1e-200
            })
        };
        let exits =
            policy.iter().flat_map(|&held| block.rows.row(block.dynamics.row(held as usize)));
        let exits = exits.map(|(next, _)| next as usize).filter(|&next| next < block.nodes.start);
        Ok(is_tight(0.0) || is_tight(exits.map(|next| radii[next]).fold(0.0, f64::max)))
    }

    /// With `sign` 1, how far the optimum can be above each value; `policy` may then change. With
    /// -1, how far the policy can be below. It stays factorised. Infinite if no bound is found.
    fn one_side(&mut self, block: &Block, policy: &mut [u32], sign: f64) -> Result<Vec<f64>> {
        let (first, nodes) = (block.nodes.start, block.nodes.len());
        let (mut margins, mut failures) = (vec![LEAST_MARGIN; nodes], 0);
        let (mut padded, mut caution) = (Vec::new(), Caution::new(nodes));
        self.pad(block, sign, &margins, &mut padded);
        while failures < MOST_FAILURES {
            block.evaluate(policy, |own| padded[own], &mut self.elimination, &mut self.radii)?;
            if !self.radii[block.nodes.clone()].iter().all(|radius| radius.abs() < 1e200) {
                break;
            }
            // The worst excess of a chosen residual, and whether any other has one.
            let (mut worst, mut beaten) = (None, false);
            for (node, held) in block.chosen(policy) {
                let all = if sign > 0.0 { block.dynamics.pairs_of(node) } else { held..held + 1 };
                for choice in all {
                    let bound = self.scratch.residuals[choice - block.first_choice].at_most(sign);
                    let drift = block.drift(node, choice, &self.radii);
                    let (excess, rounding) = drift.with(bound);
                    let fails = !(excess + rounding < 0.0);
                    if choice != held {
                        beaten |= fails;
                        continue;
                    }
                    let (margin, moving) = (&mut margins[node - first], drift.moving + 1e-200);
                    let noise =
                        16.0 * f64::EPSILON * self.radii[node].abs() + 8.0 * rounding / moving;
                    let lack = (excess + rounding) / moving;
                    *margin = noise.max(*margin).max(4.0 * lack);
                    worst = if fails { Some(lack.max(worst.unwrap_or(0.0))) } else { worst };
                }
            }
            if worst.is_none() && !beaten {
                return Ok(self.radii[block.nodes.clone()].to_vec());
            }
            let switched = beaten && {
                self.pad(block, sign, &margins, &mut padded);
                let Workspace { elimination, radii, scratch, .. } = self;
                scratch.advance(block, (&padded, radii), policy, elimination, &mut caution)?
            };
            if !switched {
                // An iterative solver's error is spread over all nodes.
                let floor = if failures >= 2 { 4.0 * worst.unwrap_or(0.0) } else { 0.0 };
                margins.iter_mut().for_each(|margin| *margin = (4.0 * *margin).max(floor));
                self.pad(block, sign, &margins, &mut padded);
                failures += 1;
            }
        }
        Ok(vec![f64::INFINITY; nodes])
    }

    fn pad(&self, block: &Block, sign: f64, margins: &[f64], padded: &mut Vec<f64>) {
        padded.clear();
        for (node, &margin) in block.nodes.clone().zip(margins) {
            let choices = block.dynamics.pairs_of(node);
            let own =
                &self.scratch.residuals[choices.start - block.first_choice..][..choices.len()];
            padded.extend(own.iter().map(|residual| residual.padded(sign, margin)));
        }
    }
}
