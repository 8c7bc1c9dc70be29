//! Bounds on the error of a block's values, state by state.
//!
//! The true values less the computed ones are the totals of the residuals. So if `w` makes
//! `residual + drift(w)` negative for every choice, no policy that ends beats the values by more
//! than `w`. The same test of the chosen residuals' negatives bounds the policy's shortfall, and
//! the two together prove that the policy ends. `w` is tiny, so its own rounding hardly counts.

use super::block::{Block, Iterate, RowMeans};
use super::iteration::{Evaluator, policy_iteration};
use super::solution::Solution;
use crate::Result;
use crate::mdp::horizon::reward::error_at;
use crate::mdp::linear::residual::LEAST_MARGIN;

/// The slack per move, as a share of the value, in a certificate that is as tight as can be.
const LEAST_ROOM: f64 = 1e-28;

/// How often the margins may be widened before no bound is claimed.
const MOST_FAILURES: usize = 12;

/// Which error `w` is to bound.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Direction {
    /// How far the optimum can be above the values.
    Above,
    /// How far the policy can be below them.
    Below,
    #[default]
    Both,
}

/// The problem whose optimal totals are `w`. Its vectors are for the block's own choices or nodes.
#[derive(Default)]
pub struct Certificate {
    direction: Direction,
    /// At least the true residual, or its negative.
    bounds: Vec<f64>,
    /// Those bounds, plus room for the error in solving for `w`.
    padded: Vec<f64>,
    moving: Vec<f64>,
    /// Half of the room that each node has for each move.
    margins: Vec<f64>,
    /// For all nodes: the policy whose totals `w` are.
    pub policy: Vec<u32>,
}

/// How a candidate `w` fares in the test.
struct Verdict {
    /// The most by which a choice of the policy fails, for each move.
    lack: Option<f64>,
    /// Whether a choice outside the policy fails.
    is_beaten: bool,
}

impl Certificate {
    /// Sets up the problem for the values and the policy that were `found`. Each move gets a margin
    /// of `room` times its node's value.
    pub fn prepare(
        &mut self,
        block: &Block,
        (found, errors): (&Iterate, &[f64]),
        (direction, room): (Direction, f64),
        means: &mut RowMeans,
    ) -> Result<()> {
        self.direction = direction;
        let (Certificate { bounds, padded, moving, margins, policy, .. }, nodes) =
            (self, &block.nodes);
        [&mut *bounds, padded, moving, margins].into_iter().for_each(Vec::clear);
        policy.resize(found.policy.len(), 0);
        policy[nodes.clone()].copy_from_slice(&found.policy[nodes.clone()]);
        margins.extend(found.values[nodes.clone()].iter().map(|x| room * x.abs() + LEAST_MARGIN));
        let add = |node: usize, own: usize, residual: f64, rounding: f64, moves: f64| {
            let rounding = rounding + error_at(errors, own);
            let bound = match direction {
                Direction::Below => -residual,
                Direction::Both if policy[node] as usize == block.first_choice + own => {
                    residual.abs()
                }
                _ => residual,
            };
            let margin = 2.0 * margins[node - nodes.start] * moves + 1e-300;
            bounds.push(bound + rounding);
            padded.push(bound + 2.0 * rounding + 1e-7 * residual.abs() + margin);
            moving.push(moves);
        };
        block.for_each_residual((found.rewards, found.values), 0.0, means, add)
    }

    /// The tightest `w` for the block's own nodes. It may be negative, or infinite.
    pub fn bound(
        &mut self,
        block: &Block,
        found: &mut Solution,
        direction: Direction,
        evaluator: &mut impl Evaluator,
        means: &mut RowMeans,
    ) -> Result<Vec<f64>> {
        self.prepare(block, (&found.iterate, found.errors), (direction, LEAST_ROOM), means)?;
        evaluator.evaluate(block, &mut self.iterate(found.radii))?;
        Ok(match self.search(block, found.radii, evaluator, means)? {
            true => found.radii[block.nodes.clone()].to_vec(),
            false => vec![f64::INFINITY; block.nodes.len()],
        })
    }

    pub fn iterate<'a>(&'a mut self, w: &'a mut [f64]) -> Iterate<'a> {
        Iterate { rewards: &self.padded, values: w, policy: &mut self.policy, slack: &self.margins }
    }

    /// Moves the totals `w` of the policy to ones that pass the test. Returns false if it finds none.
    pub fn search(
        &mut self,
        block: &Block,
        w: &mut [f64],
        evaluator: &mut impl Evaluator,
        means: &mut RowMeans,
    ) -> Result<bool> {
        for failures in 0..MOST_FAILURES {
            let mut verdict = self.test(block, w);
            if verdict.lack.is_none() && verdict.is_beaten {
                policy_iteration(block, &mut self.iterate(w), evaluator, means)?;
                verdict = self.test(block, w);
            }
            if !w[block.nodes.clone()].iter().all(|radius| radius.abs() < 1e200) {
                break;
            }
            if verdict.lack.is_none() && !verdict.is_beaten {
                return Ok(true);
            }
            // An iterative solver's error is spread over all nodes.
            self.widen(block, w, if failures >= 2 { verdict.lack.unwrap_or(0.0) } else { 0.0 });
            evaluator.evaluate(block, &mut self.iterate(w))?;
        }
        Ok(false)
    }

    fn test(&self, block: &Block, w: &[f64]) -> Verdict {
        let (mut most, mut is_beaten) = (None, false);
        for (node, held) in block.chosen(&self.policy) {
            let only_held = self.direction == Direction::Below;
            for choice in if only_held { held..held + 1 } else { block.dynamics.pairs_of(node) } {
                let drift = block.drift(node, choice, w);
                let (excess, rounding) = drift.with(self.bounds[choice - block.first_choice]);
                if !(excess + rounding < 0.0) {
                    let lack = (excess + rounding) / (drift.moving + 1e-200);
                    match choice == held {
                        true => most = Some(lack.max(most.unwrap_or(0.0))),
                        false => is_beaten = true,
                    }
                }
            }
        }
        Verdict { lack: most, is_beaten }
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
