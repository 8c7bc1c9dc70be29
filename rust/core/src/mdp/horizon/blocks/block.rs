//! The steps of policy iteration within one strongly connected block.
//!
//! A choice's *residual* under values `x` is `r + discount * sum p (x[next] - x[own]) - (1 -
//! discount) x[own]`. Taking differences first keeps its rounding as small as they are.

use crate::Result;
use crate::mdp::graph::poll_sometimes;
use crate::mdp::linear::Elimination;
use crate::mdp::model::reduced::Reduced;
use crate::mdp::model::{Dynamics, Rows};
use crate::mdp::paths::Path;
use crate::numeric::elementary::at_least;
use crate::runtime::memory;
use std::hint::select_unpredictable;
use std::ops::Range;

pub struct Block<'a> {
    pub dynamics: &'a Dynamics,
    rows: &'a Rows,
    pub nodes: Range<usize>,
    pub first_choice: usize,
    row_span: Range<usize>,
    pub discount: f64,
    /// Further roundings that each probability has been through.
    pub roundings: usize,
    /// Whether the values are biases, under which the residuals tend to the gain and not to zero.
    pub has_biases: bool,
    /// Whether a cheap pass over shared rows finds the choices that are worth a closer look.
    pub is_screened: bool,
}

/// What policy iteration works on.
pub struct Iterate<'a> {
    /// For the block's own choices.
    pub rewards: &'a [f64],
    /// For all nodes.
    pub values: &'a mut [f64],
    pub policy: &'a mut [u32],
    /// For each of the block's own nodes, a gain per move that is too small to count. It may be empty.
    pub slack: &'a [f64],
}

/// A choice's residual without its reward: the expected change in value over one step.
#[derive(Clone, Copy)]
pub struct Drift {
    value: f64,
    /// The sum of its terms' magnitudes.
    size: f64,
    /// The probability that the choice leaves its node, or that the discount ends the run.
    pub moving: f64,
    /// The share of those magnitudes by which rounding may have changed the residual.
    roundoff: f64,
}

impl Drift {
    /// The residual with a reward, and the most that rounding can have changed it.
    #[inline(always)]
    pub fn with(self, reward: f64) -> (f64, f64) {
        (reward + self.value, self.roundoff * (reward.abs() + self.size))
    }
}

/// A choice as policy improvement sees it.
#[derive(Clone, Copy)]
struct Candidate {
    residual: f64,
    /// How much of the residual may be rounding.
    noise: f64,
    /// As in [`Drift`].
    moving: f64,
}

/// Buffers for shared rows: each row's discounted mean of the values, and of their magnitudes.
#[derive(Default)]
pub struct RowMeans(Vec<f64>, Vec<f64>);

impl<'a> Block<'a> {
    /// Fails unless a few more vectors over its choices fit.
    pub fn new(
        reduced: &'a Reduced,
        (nodes, row_span): (Range<usize>, Range<usize>),
        discount: f64,
        roundings: usize,
    ) -> Result<Block<'a>> {
        let (dynamics, rows) = (&reduced.dynamics, reduced.rows());
        let choices = dynamics.pairs_among(nodes.clone());
        if choices.len() > 1000 {
            memory::require_room(48 * choices.len() as u128, "solving this model")?;
        }
        let is_screened =
            dynamics.shares_rows() && Path::Screening.is_taken(choices.len() > 4 * nodes.len());
        let (first_choice, has_biases) = (choices.start, false);
        Ok(Block {
            dynamics,
            rows,
            nodes,
            first_choice,
            row_span,
            discount,
            roundings,
            has_biases,
            is_screened,
        })
    }

    pub fn choices(&self) -> Range<usize> {
        self.dynamics.pairs_among(self.nodes.clone())
    }

    /// Each node with its choice.
    #[inline(always)]
    pub fn chosen<'p>(&self, policy: &'p [u32]) -> impl Iterator<Item = (usize, usize)> + use<'p> {
        self.nodes.clone().zip(policy[self.nodes.clone()].iter().map(|&choice| choice as usize))
    }

    /// A choice's next nodes and their probabilities.
    #[inline(always)]
    pub fn row(&self, choice: usize) -> impl ExactSizeIterator<Item = (usize, f64)> {
        self.rows.row(self.dynamics.row(choice)).map(|(next, p)| (next as usize, p))
    }

    pub fn successors(&self, node: usize) -> impl Iterator<Item = usize> {
        self.dynamics.pairs_of(node).flat_map(|choice| self.row(choice)).map(|(next, _)| next)
    }

    /// The earlier nodes to which the block leads, with repeats.
    pub fn exits(&self) -> impl Iterator<Item = usize> {
        let next = self.rows.columns(self.row_span.clone()).iter().map(|&next| next as usize);
        next.filter(|&next| next < self.nodes.start)
    }

    #[inline(always)]
    pub fn drift(&self, node: usize, choice: usize, x: &[f64]) -> Drift {
        let (own, row) = (x[node], self.rows.row_with(self.dynamics.row(choice), x));
        let roundoff = (row.len() + self.roundings + 6) as f64 * f64::EPSILON;
        let (mut sum, mut size, mut moving) = (0.0, 0.0, 0.0);
        for (next, p, value) in row {
            let term = p * (value - own);
            (sum, size) = (sum + term, size + term.abs());
            moving += if next as usize == node { 0.0 } else { p };
        }
        let (discount, ending) = (self.discount, 1.0 - self.discount);
        let (value, size) = (discount * sum - ending * own, size + (ending * own).abs());
        Drift { value, size, moving: discount * moving + ending, roundoff }
    }

    /// Writes the policy's matrix. The ways out of the block, and the `pin`'s whole row, are leaks.
    pub fn assemble(
        &self,
        policy: &[u32],
        pin: Option<usize>,
        elimination: &mut Elimination,
    ) -> Result<()> {
        let (matrix, first) = (&mut elimination.matrix, self.nodes.start);
        let entries = self.chosen(policy).map(|(_, choice)| self.row(choice).len());
        matrix.reset(self.nodes.len(), entries.sum())?;
        for (node, choice) in self.chosen(policy) {
            matrix.add_row(|moves| {
                if pin == Some(node) {
                    return 1.0;
                }
                let mut leaving = 0.0;
                for (next, p) in self.row(choice) {
                    let inside = (next >= first) & (next != node);
                    moves.push_if(inside, next.wrapping_sub(first), self.discount * p);
                    leaving += if next < first { p } else { 0.0 };
                }
                self.discount * leaving + (1.0 - self.discount)
            });
        }
        Ok(())
    }

    /// Replaces the block's values by each node's reward plus what its exits are worth.
    pub fn right_side<'x>(&self, iterate: &'x mut Iterate) -> &'x mut [f64] {
        let (earlier, own) = iterate.values[..self.nodes.end].split_at_mut(self.nodes.start);
        for (own, (_, choice)) in own.iter_mut().zip(self.chosen(iterate.policy)) {
            let exits = self.row(choice).map(|(next, p)| earlier.get(next).map_or(0.0, |x| p * x));
            *own = iterate.rewards[choice - self.first_choice] + self.discount * exits.sum::<f64>();
        }
        own
    }

    fn find_means(&self, x: &[f64], means: &mut Vec<f64>) -> Result<()> {
        means.resize(self.rows.count(), 0.0);
        let out = &mut means[self.row_span.clone()];
        self.dynamics.transitions.multiply(self.row_span.start, self.discount, x, out)
    }

    /// Switches each node to its best choice, if that gains `threshold` times what rounding may. A
    /// total rises at once to what the choice gives, so that the gain crosses the block in one pass.
    /// Returns None if no choice changed, or else whether some gain was far beyond rounding.
    pub fn improve(
        &self,
        iterate: &mut Iterate,
        means: &mut RowMeans,
        threshold: f64,
    ) -> Result<Option<bool>> {
        let Iterate { rewards, values: x, policy, slack } = iterate;
        // A certificate, which has slack, must see every choice closely.
        let is_screened = self.is_screened && slack.is_empty();
        if is_screened {
            self.find_means(x, &mut means.0)?;
        }
        let (mut changed, mut is_clear, in_place) =
            (false, false, !is_screened && !self.has_biases);
        for node in self.nodes.clone() {
            poll_sometimes(node)?;
            let (held, mut rivals) = (policy[node] as usize, self.dynamics.pairs_of(node));
            if is_screened {
                let (own, means) = (&rewards[rivals.start - self.first_choice..], &means.0[..]);
                let best =
                    vectorized!(|_| self.dynamics.best_among((node, rivals), own, means, held));
                rivals = best.1..best.1 + 1;
            }
            // Until a choice changes, the values are the policy's own.
            if rivals == (held..held + 1) && !(changed && in_place) {
                continue;
            }
            let judge = |choice: usize, drift: Drift| {
                let (residual, rounding) = drift.with(rewards[choice - self.first_choice]);
                let noise = rounding + 2.0 * f64::EPSILON * x[node].abs() * drift.moving;
                Candidate { residual, noise, moving: drift.moving }
            };
            let (kept, slack) = (
                judge(held, self.drift(node, held, x)),
                slack.get(node - self.nodes.start).unwrap_or(&0.0),
            );
            let (mut best, mut most) = (kept, 0.0);
            for choice in rivals.filter(|&choice| choice != held) {
                let rival = judge(choice, self.drift(node, choice, x));
                // They are compared per move, or one that seldom moves would be lost in the rounding
                // of the other.
                let scale = if self.has_biases || kept.moving == 0.0 {
                    1.0
                } else {
                    rival.moving / kept.moving
                };
                let (gain, noise) =
                    (rival.residual - scale * kept.residual, rival.noise + scale * kept.noise);
                if gain > at_least(threshold * noise + slack * rival.moving, most) {
                    (best, most, policy[node]) = (rival, gain, choice as u32);
                    (changed, is_clear) = (true, is_clear | (gain > 1e5 * noise));
                }
            }
            let Candidate { residual, noise, moving } = best;
            let rises = in_place & changed & (residual > noise) & (moving > 0.0);
            x[node] += select_unpredictable(rises, residual / moving, 0.0);
        }
        Ok(changed.then_some(is_clear))
    }

    /// A plain Gauss-Seidel sweep, which is rougher and quicker. Returns whether any choice
    /// changed.
    pub fn sweep(&self, iterate: &mut Iterate) -> Result<bool> {
        let (rewards, x, slack) = (iterate.rewards, &mut *iterate.values, iterate.slack);
        let (mut has_changed, policy) = (false, &mut iterate.policy[self.nodes.clone()]);
        for (place, (node, slot)) in self.nodes.clone().zip(policy).enumerate() {
            let (own, mut best) = (x[node], (f64::NEG_INFINITY, *slot));
            let slack = slack.get(place).unwrap_or(&0.0) + 8.0 * f64::EPSILON * own.abs();
            for choice in self.dynamics.pairs_of(node) {
                let later = self.rows.dot(self.dynamics.row(choice), x);
                let worth = rewards[choice - self.first_choice] + self.discount * later;
                // The held choice stays unless another beats it by more than the slack.
                let merit = worth + if choice as u32 == *slot { slack } else { 0.0 };
                best = select_unpredictable(merit > best.0, (merit, choice as u32), best);
            }
            let value = at_least(best.0 - if best.1 == *slot { slack } else { 0.0 }, own);
            (has_changed, x[node], *slot) = (has_changed | (best.1 != *slot), value, best.1);
            poll_sometimes(node)?;
        }
        Ok(has_changed)
    }

    /// About how many operations a sweep takes.
    pub fn sweep_cost(&self) -> f64 {
        let entries = self.rows.columns(self.row_span.clone()).len();
        (self.choices().len() * (4 + 2 * entries / self.row_span.len())) as f64
    }

    /// Calls `visit(node, own choice, residual, rounding, moving)` for every choice. Of shared rows,
    /// those whose residual is clearly below `level` get a cheaper and rougher one.
    #[inline(always)]
    pub fn for_each_residual(
        &self,
        (rewards, x): (&[f64], &[f64]),
        level: f64,
        means: &mut RowMeans,
        mut visit: impl FnMut(usize, usize, f64, f64, f64),
    ) -> Result<()> {
        if self.is_screened {
            self.find_means(x, &mut means.0)?;
            means.1.resize(self.rows.count(), 0.0);
            for row in self.row_span.clone() {
                let size: f64 = self.rows.row(row).map(|(to, p)| p * x[to as usize].abs()).sum();
                means.1[row] = (self.rows.length(row) + self.roundings + 6) as f64 * size;
            }
        }
        for node in self.nodes.clone() {
            for choice in self.dynamics.pairs_of(node) {
                let own = choice - self.first_choice;
                if self.is_screened {
                    let row = self.dynamics.row(choice);
                    let residual = rewards[own] + means.0[row] - x[node];
                    let sizes = means.1[row] + 2.0 * (rewards[own].abs() + x[node].abs());
                    if residual + 1e6 * f64::EPSILON * sizes < level {
                        visit(node, own, residual, f64::EPSILON * sizes, 1.0);
                        continue;
                    }
                }
                let drift = self.drift(node, choice, x);
                let (residual, rounding) = drift.with(rewards[own]);
                visit(node, own, residual, rounding, drift.moving);
            }
            poll_sometimes(node)?;
        }
        Ok(())
    }
}
