//! Bounds on the error of a block's values, state by state.
//!
//! The true values less the computed ones are the totals of the residuals. So if `w` makes
//! `residual + drift(w)` negative for every choice, no policy that ends beats the values by more
//! than `w`. The same test of the chosen residuals' negatives bounds the policy's shortfall, and
//! the two together prove that the policy ends. `w` is tiny, so its own rounding hardly counts.

use super::Workspace;
use super::block::{Block, Caution};
use super::iteration::Advance;
use crate::Result;

/// Keeps every margin positive without slow subnormal numbers.
const LEAST_MARGIN: f64 = 1e-280;

/// The one-sided bounds are worth finding if a radius exceeds this share of its value.
const LOOSE: f64 = 1e-11;

/// How often the margins may be widened before no bound is claimed.
const MOST_FAILURES: usize = 12;

/// Which error `w` is to bound.
#[derive(Clone, Copy, PartialEq)]
enum Error {
    /// How far the optimum can be above the values.
    Above,
    /// How far the policy can be below them.
    Below,
    Either,
}

/// For each choice of the block at hand, or each node.
#[derive(Default)]
pub struct Scratch {
    /// At least the true residual, or its negative.
    bounds: Vec<f64>,
    /// Those bounds, plus room for the error in solving for `w`.
    padded: Vec<f64>,
    moving: Vec<f64>,
    /// Half of the room that each node has for each move.
    margins: Vec<f64>,
    /// The policy whose totals `w` are.
    policy: Vec<u32>,
}

/// How `w` has fared in the test.
struct Verdict {
    /// The most by which a choice of the policy of `w` failed, for each move.
    lack: Option<f64>,
    /// Whether another choice failed.
    beaten: bool,
}

impl Workspace {
    /// Sets the block's radii, and may move its values and its policy. The earlier nodes must be
    /// finished.
    pub(super) fn certify(&mut self, block: &Block, rewards: &[f64], errors: &[f64]) -> Result<()> {
        if self.bound(block, (rewards, errors), Error::Either)? && self.is_tight(block, rewards) {
            return Ok(());
        }
        let nodes = block.nodes.clone();
        let one_side = |this: &mut Workspace, side| {
            this.iteration.is_factorised = false;
            Ok(match this.bound(block, (rewards, errors), side)? {
                true => this.radii[nodes.clone()].to_vec(),
                false => vec![f64::INFINITY; nodes.len()],
            })
        };
        let (mut below, above) = (one_side(self, Error::Below)?, one_side(self, Error::Above)?);
        // Gains too small to see in the values may still have added up.
        if self.scratch.policy != self.policy[nodes.clone()] {
            let held = self.policy[nodes.clone()].to_vec();
            self.policy[nodes.clone()].copy_from_slice(&self.scratch.policy);
            let (other, sum) =
                (one_side(self, Error::Below)?, |all: &[f64]| all.iter().sum::<f64>());
            match sum(&other) < sum(&below) {
                true => below = other,
                false => self.policy[nodes.clone()].copy_from_slice(&held),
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

    /// Whether the radii are near rounding, or else near those that the block inherits.
    fn is_tight(&self, block: &Block, rewards: &[f64]) -> bool {
        let (policy, radii) = (&self.policy[block.nodes.clone()], &self.radii);
        let hurried = self.iteration.has_hurried;
        let loose = if hurried { LOOSE + 16.0 * self.iteration.haste } else { LOOSE };
        let within = |inherited: f64| {
            block.chosen(policy).all(|(node, held)| {
                let size = self.values[node].abs() + rewards[held - block.first_choice].abs();
                radii[node] <= loose * size + 2.0 * inherited + 1e-200
            })
        };
        let exits =
            policy.iter().flat_map(|&held| block.rows.row(block.dynamics.row(held as usize)));
        let exits = exits.map(|(next, _)| next as usize).filter(|&next| next < block.nodes.start);
        within(0.0) || within(exits.map(|next| radii[next]).fold(0.0, f64::max))
    }

    /// Sets the block's radii to a `w` that passes the test. Returns false if none is found.
    fn bound(&mut self, block: &Block, rewards: (&[f64], &[f64]), side: Error) -> Result<bool> {
        self.prepare(block, rewards, side)?;
        let Workspace { radii, iteration, scratch, .. } = self;
        let (mut caution, mut failures, mut next) =
            (Caution::new(block.nodes.len()), 0, Advance::Changed);
        if side == Error::Either && !iteration.is_factorised {
            // Sweeps found the values, so they should find `w` too.
            radii[block.nodes.clone()].fill(0.0);
            let totals = (&scratch.padded[..], &mut radii[..]);
            next = iteration.sweep_on(block, totals, &mut scratch.policy, &scratch.margins)?;
        }
        while failures < MOST_FAILURES {
            if next != Advance::Settled {
                iteration.evaluate(block, &scratch.policy, |own| scratch.padded[own], radii)?;
            }
            if !radii[block.nodes.clone()].iter().all(|radius| radius.abs() < 1e200) {
                break;
            }
            let Verdict { lack, beaten } = scratch.test(block, radii, side);
            if lack.is_none() && !beaten {
                return Ok(true);
            }
            if lack.is_none() && next != Advance::Settled {
                let totals = (&scratch.padded[..], &mut radii[..]);
                next = iteration.advance(
                    block,
                    totals,
                    &mut scratch.policy,
                    &scratch.margins,
                    &mut caution,
                )?;
                if next != Advance::Stable {
                    continue;
                }
            }
            // An iterative solver's error is spread over all nodes.
            scratch.widen(block, radii, if failures >= 2 { lack.unwrap_or(0.0) } else { 0.0 });
            (failures, next) = (failures + 1, Advance::Changed);
        }
        Ok(false)
    }

    fn prepare(
        &mut self,
        block: &Block,
        (rewards, errors): (&[f64], &[f64]),
        side: Error,
    ) -> Result<()> {
        let Workspace { policy: held, values, iteration, scratch, .. } = self;
        let Scratch { bounds, padded, moving, margins, policy } = scratch;
        [&mut *bounds, padded, moving, margins].into_iter().for_each(Vec::clear);
        policy.clear();
        policy.extend_from_slice(&held[block.nodes.clone()]);
        // A little more room lets sweeps stop early. One-sided bounds are for when that is too much.
        let haste = if iteration.has_hurried { iteration.haste / 256.0 } else { 0.0 };
        let room = if side == Error::Either { f64::EPSILON / 8.0 + haste } else { 1e-28 };
        margins.extend(
            values[block.nodes.clone()].iter().map(|value| room * value.abs() + LEAST_MARGIN),
        );
        let (current, first) = ((rewards, &values[..]), block.nodes.start);
        block.for_each_residual(
            current,
            0.0,
            &mut iteration.means,
            |node, own, residual, rounding, moves| {
                let rounding = rounding + errors.get(own).unwrap_or(&0.0);
                let bound = match side {
                    Error::Below => -residual,
                    Error::Either if held[node] as usize == block.first_choice + own => {
                        residual.abs()
                    }
                    _ => residual,
                };
                let room =
                    rounding + 1e-7 * residual.abs() + 2.0 * margins[node - first] * moves + 1e-300;
                bounds.push(bound + rounding);
                padded.push(bound + rounding + room);
                moving.push(moves);
            },
        )
    }
}

impl Scratch {
    fn test(&self, block: &Block, w: &[f64], side: Error) -> Verdict {
        let mut verdict = Verdict { lack: None, beaten: false };
        for (node, held) in block.chosen(&self.policy) {
            let all =
                if side == Error::Below { held..held + 1 } else { block.dynamics.pairs_of(node) };
            for choice in all {
                let drift = block.drift(node, choice, w);
                let (excess, rounding) = drift.with(self.bounds[choice - block.first_choice]);
                if !(excess + rounding < 0.0) {
                    let lack = (excess + rounding) / (drift.moving + 1e-200);
                    match choice == held {
                        true => verdict.lack = Some(lack.max(verdict.lack.unwrap_or(0.0))),
                        false => verdict.beaten = true,
                    }
                }
            }
        }
        verdict
    }

    /// Gives every node more room: enough for the rounding in `w`, for its own failure, and `floor`.
    fn widen(&mut self, block: &Block, w: &[f64], floor: f64) {
        for ((node, held), margin) in block.chosen(&self.policy).zip(&mut self.margins) {
            let drift = block.drift(node, held, w);
            let (excess, rounding) = drift.with(self.bounds[held - block.first_choice]);
            let lack = (excess.max(0.0) + 4.0 * rounding) / (drift.moving + 1e-200);
            let more = 3.0 * *margin + 8.0 * f64::EPSILON * w[node].abs() + 2.0 * lack.max(floor);
            *margin += more;
            for own in block.dynamics.pairs_of(node).map(|choice| choice - block.first_choice) {
                self.padded[own] += 2.0 * more * self.moving[own];
            }
        }
    }
}
