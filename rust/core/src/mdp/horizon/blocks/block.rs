//! The steps of policy iteration within one strongly connected block.
//!
//! A choice's *residual* under values `x` is `r + discount * sum p (x[next] - x[own]) - (1 -
//! discount) x[own]`. Taking differences first keeps its rounding as small as they are.

use crate::Result;
use crate::mdp::graph::poll_sometimes;
use crate::mdp::linear::{Elimination, Side};
use crate::mdp::model::reduced::Reduced;
use crate::mdp::model::{Dynamics, Rows};
use crate::numeric::elementary::at_least;
use crate::runtime::memory;
use std::hint::select_unpredictable;
use std::ops::Range;

/// Values are held for all nodes. Policies and rewards are the block's own: they start at its first
/// node and its first choice. A policy's entries are choices of the whole dynamics.
pub struct Block<'a> {
    pub dynamics: &'a Dynamics,
    pub rows: &'a Rows,
    pub nodes: Range<usize>,
    pub first_choice: usize,
    row_span: Range<usize>,
    discount: f64,
    /// Further roundings that each probability has been through.
    depth: usize,
    /// False if the values are biases, under which the residuals tend to the gain and not to zero.
    pub has_totals: bool,
}

/// A choice's residual, reward aside.
#[derive(Clone, Copy)]
pub struct Drift {
    pub value: f64,
    /// The sum of its terms' magnitudes.
    pub size: f64,
    /// The chance that the choice leaves its node, or that the discount ends the run.
    pub moving: f64,
    /// The share of those magnitudes by which rounding may have changed the residual.
    pub grain: f64,
}

impl Drift {
    /// The residual with a reward, and the most that rounding can have changed it.
    #[inline(always)]
    pub fn with(self, reward: f64) -> (f64, f64) {
        (reward + self.value, self.grain * (reward.abs() + self.size))
    }
}

#[derive(Clone, Copy)]
struct Candidate {
    choice: u32,
    residual: f64,
    /// How much of the residual may be rounding, that of the values included.
    noise: f64,
    moving: f64,
    /// Whether it beats the held choice by far more than that.
    clear: bool,
}

/// Buffers for shared rows: each row's discounted mean of the values, and of their magnitudes.
#[derive(Default)]
pub struct Means(Vec<f64>, Vec<f64>);

/// Keeps rounding from switching among tied choices for ever. Each round whose gains might all be
/// rounding makes the next demand more.
pub struct Caution {
    factor: f64,
    rounds_left: usize,
}

impl Caution {
    pub fn new(nodes: usize) -> Caution {
        Caution { factor: 1.0, rounds_left: 1000 + 10 * nodes }
    }

    pub fn is_spent(&self) -> bool {
        self.rounds_left == 0
    }

    /// Whether some round has had no clear gain.
    pub fn is_raised(&self) -> bool {
        self.factor > 1.0
    }

    fn end_round(&mut self, clear_gain: bool) {
        self.factor *= if clear_gain { 1.0 } else { 4.0 };
        self.rounds_left -= 1;
    }
}

impl<'a> Block<'a> {
    pub fn new(
        reduced: &'a Reduced,
        (nodes, row_span): (Range<usize>, Range<usize>),
        discount: f64,
        depth: usize,
    ) -> Block<'a> {
        let (dynamics, rows) = (&reduced.dynamics, reduced.rows());
        let first_choice = dynamics.starts[nodes.start] as usize;
        Block { dynamics, rows, nodes, first_choice, row_span, discount, depth, has_totals: true }
    }

    pub fn choices(&self) -> Range<usize> {
        self.dynamics.pairs_among(self.nodes.clone())
    }

    /// Each node with its choice.
    #[inline(always)]
    pub fn chosen<'p>(&self, policy: &'p [u32]) -> impl Iterator<Item = (usize, usize)> + use<'p> {
        self.nodes.clone().zip(policy.iter().map(|&choice| choice as usize))
    }

    #[inline(always)]
    pub fn drift(&self, node: usize, choice: usize, x: &[f64]) -> Drift {
        let (own, row) = (x[node], self.rows.row_with(self.dynamics.row(choice), x));
        let grain = (row.len() + self.depth + 6) as f64 * f64::EPSILON;
        let (mut sum, mut size, mut moving) = (0.0, 0.0, 0.0);
        for (next, p, value) in row {
            let term = p * (value - own);
            (sum, size) = (sum + term, size + term.abs());
            moving += if next as usize == node { 0.0 } else { p };
        }
        let (discount, lapse) = (self.discount, 1.0 - self.discount);
        let (value, size) = (discount * sum - lapse * own, size + (lapse * own).abs());
        Drift { value, size, moving: discount * moving + lapse, grain }
    }

    /// Writes the policy's matrix, in which the ways out of the block are leaks.
    pub fn assemble(&self, policy: &[u32], elimination: &mut Elimination) -> Result<()> {
        let row = |choice: usize| self.rows.row(self.dynamics.row(choice));
        let (matrix, first) = (&mut elimination.matrix, self.nodes.start);
        matrix
            .reset(policy.len(), policy.iter().map(|&choice| row(choice as usize).len()).sum())?;
        for (node, choice) in self.chosen(policy) {
            matrix.add_row(|moves| {
                let mut leaving = 0.0;
                for (next, p) in row(choice).map(|(next, p)| (next as usize, p)) {
                    let inside = (next >= first) & (next != node);
                    moves.push_if(inside, next.wrapping_sub(first), self.discount * p);
                    leaving += if next < first { p } else { 0.0 };
                }
                self.discount * leaving + (1.0 - self.discount)
            });
        }
        Ok(())
    }

    /// Sets the block's part of `x` to the values of the factorised policy, given the earlier nodes'.
    pub fn evaluate(
        &self,
        policy: &[u32],
        reward: impl Fn(usize) -> f64,
        elimination: &mut Elimination,
        x: &mut [f64],
    ) -> Result<()> {
        let (earlier, own) = x[..self.nodes.end].split_at_mut(self.nodes.start);
        for (own, &choice) in own.iter_mut().zip(policy) {
            let row = self.rows.row(self.dynamics.row(choice as usize));
            let exits = row.map(|(next, p)| earlier.get(next as usize).map_or(0.0, |x| p * x));
            *own = reward(choice as usize - self.first_choice) + self.discount * exits.sum::<f64>();
        }
        elimination.solve(Side::Values, own)
    }

    fn find_means(&self, x: &[f64], means: &mut Vec<f64>) -> Result<()> {
        means.resize(self.rows.count(), 0.0);
        let (rows, out) = (self.row_span.clone(), &mut means[self.row_span.clone()]);
        self.dynamics.row_means(rows, self.discount, x, out)
    }

    /// Whether a cheap pass over shared rows should find each node's one rival worth a closer look.
    pub fn is_screened(&self) -> bool {
        self.dynamics.shares_rows() && self.choices().len() > 4 * self.nodes.len()
    }

    /// The best of `rivals` if it beats `held` by more than rounding and `slack` for each move.
    #[inline(always)]
    fn choose(
        &self,
        (node, held, rivals): (usize, usize, Range<usize>),
        (rewards, x): (&[f64], &[f64]),
        (factor, slack): (f64, f64),
    ) -> Candidate {
        let grain = 2.0 * f64::EPSILON * x[node].abs();
        let kept = self.candidate(node, held, (rewards, x), grain);
        let (mut best, mut most) = (kept, 0.0);
        let repeats = (self.has_totals && kept.moving > 0.0).then(|| 1.0 / kept.moving);
        for choice in rivals.filter(|&choice| choice != held) {
            let rival = self.candidate(node, choice, (rewards, x), grain);
            // Move for move, so that a choice that seldom moves is not lost in the other's noise.
            let scale = repeats.map_or(1.0, |repeats| repeats * rival.moving);
            let (gain, noise) =
                (rival.residual - scale * kept.residual, rival.noise + scale * kept.noise);
            if gain > at_least(factor * noise + slack * rival.moving, most) {
                (best, most) = (Candidate { clear: gain > 1e7 * noise, ..rival }, gain);
            }
        }
        best
    }

    #[inline(always)]
    fn candidate(
        &self,
        node: usize,
        choice: usize,
        (rewards, x): (&[f64], &[f64]),
        grain: f64,
    ) -> Candidate {
        let drift = self.drift(node, choice, x);
        let (residual, rounding) = drift.with(rewards[choice - self.first_choice]);
        let (noise, moving) = (rounding + grain * drift.moving, drift.moving);
        Candidate { choice: choice as u32, residual, noise, moving, clear: false }
    }

    /// Switches each node to its best choice. Returns whether any changed.
    pub fn improve(
        &self,
        (rewards, x): (&[f64], &[f64]),
        policy: &mut [u32],
        means: &mut Means,
        caution: &mut Caution,
    ) -> Result<bool> {
        if caution.is_spent() {
            return Ok(false);
        }
        let screened = self.is_screened();
        if screened {
            self.find_means(x, &mut means.0)?;
        }
        let (mut changed, mut clear, means) = (false, false, &means.0[..]);
        for (node, slot) in self.nodes.clone().zip(policy) {
            let (held, mut rivals) = (*slot as usize, self.dynamics.pairs_of(node));
            if screened {
                let (own, all) = (&rewards[rivals.start - self.first_choice..], (node, rivals));
                let (_, best) = vectorized!(|_| self.dynamics.best_among(all, own, means, held));
                rivals = best..best + 1;
            }
            if rivals != (held..held + 1) {
                let best = self.choose((node, held, rivals), (rewards, x), (caution.factor, 0.0));
                (changed, clear) = (changed | (best.choice != *slot), clear | best.clear);
                *slot = best.choice;
            }
            poll_sometimes(node)?;
        }
        caution.end_round(clear);
        Ok(changed)
    }

    /// As [`Block::improve`], but each node's value rises at once to what its choice gives, so that
    /// news crosses the block in one pass. Gains within a node's `slack` for each move are ignored.
    pub fn improve_in_place(
        &self,
        (rewards, x): (&[f64], &mut [f64]),
        policy: &mut [u32],
        slack: &[f64],
        caution: &mut Caution,
    ) -> Result<bool> {
        let (mut changed, mut clear) = (false, false);
        for (place, (node, slot)) in self.nodes.clone().zip(policy).enumerate() {
            let (all, slack) = (self.dynamics.pairs_of(node), *slack.get(place).unwrap_or(&0.0));
            // Until a choice changes, the values are the policy's own.
            if changed || all.len() > 1 {
                let best =
                    self.choose((node, *slot as usize, all), (rewards, x), (caution.factor, slack));
                (changed, clear) = (changed | (best.choice != *slot), clear | best.clear);
                let rises = changed & (best.residual > best.noise) & (best.moving > 0.0);
                x[node] += select_unpredictable(rises, best.residual / best.moving, 0.0);
                *slot = best.choice;
            }
            poll_sometimes(node)?;
        }
        caution.end_round(clear);
        Ok(changed)
    }

    /// A plain Gauss-Seidel sweep, which is rougher and quicker. Returns the sum of the rises, and
    /// whether each was within the node's `slack` plus a `share` of its value.
    pub fn sweep(
        &self,
        (rewards, x): (&[f64], &mut [f64]),
        policy: &mut [u32],
        (slack, share): (&[f64], f64),
    ) -> Result<(f64, bool)> {
        const GRAIN: f64 = 8.0 * f64::EPSILON;
        let (mut total, mut settled) = (0.0, true);
        for (place, (node, slot)) in self.nodes.clone().zip(policy).enumerate() {
            let (own, mut best) = (x[node], (f64::NEG_INFINITY, *slot));
            let slack = slack.get(place).unwrap_or(&0.0) + GRAIN * own.abs();
            for choice in self.dynamics.pairs_of(node) {
                let row = self.rows.row_with(self.dynamics.row(choice), x);
                let mean = row.fold(0.0, |sum, (_, p, value)| sum + p * value);
                let worth = rewards[choice - self.first_choice] + self.discount * mean;
                // The held choice stays unless another beats it by more than the slack.
                let merit = worth + if choice as u32 == *slot { slack } else { 0.0 };
                best = select_unpredictable(merit > best.0, (merit, choice as u32), best);
            }
            let value = at_least(best.0 - if best.1 == *slot { slack } else { 0.0 }, own);
            settled &= value - own <= slack + share * own.abs();
            (total, x[node], *slot) = (total + (value - own), value, best.1);
            poll_sometimes(node)?;
        }
        Ok((total, settled))
    }

    /// Fails unless a few more vectors over the choices fit.
    pub fn require_scratch(&self) -> Result<()> {
        memory::require_room(48 * self.choices().len() as u128, "solving this model")
    }

    /// About how many operations a sweep takes.
    pub fn sweep_work(&self) -> f64 {
        let entries = self.rows.columns(self.row_span.clone()).len();
        (self.choices().len() * (4 + 2 * entries / self.row_span.len())) as f64
    }

    /// Calls `visit(node, own choice, residual, rounding, moving)` for every choice. Of shared rows,
    /// those whose residual is clearly below `level` get a cheaper and rougher figure.
    #[inline(always)]
    pub fn for_each_residual(
        &self,
        (rewards, x): (&[f64], &[f64]),
        level: f64,
        means: &mut Means,
        mut visit: impl FnMut(usize, usize, f64, f64, f64),
    ) -> Result<()> {
        let screened = self.dynamics.shares_rows();
        if screened {
            self.find_means(x, &mut means.0)?;
            means.1.resize(self.rows.count(), 0.0);
            for row in self.row_span.clone() {
                let size: f64 = self.rows.row(row).map(|(to, p)| p * x[to as usize].abs()).sum();
                means.1[row] = (self.rows.length(row) + self.depth + 6) as f64 * size;
            }
        }
        for node in self.nodes.clone() {
            for choice in self.dynamics.pairs_of(node) {
                let own = choice - self.first_choice;
                if screened {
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
