//! Optimal totals, block by block, with a certified radius for each state. It needs no discount,
//! provided that a policy loses without bound wherever it stays for ever.

pub mod block;
mod certificate;
mod iteration;
mod proportion;

use super::answers::Bounds;
use super::reward::Reward;
use crate::Result;
use crate::mdp::graph::poll_sometimes;
use crate::mdp::linear::Tolerance;
use crate::mdp::model::reduced::Reduced;
use crate::numeric::elementary::at_least;
use crate::runtime::memory;
use block::{Block, Caution};
use iteration::{Advance, Iteration};
use proportion::Proportion;
use std::hint::select_unpredictable;
use std::sync::Arc;

/// From this many nodes on, sweeps may be tried before the first evaluation.
const LEAST_SWEPT_FIRST: usize = 2000;

pub struct BlockSolver {
    pub reduced: Arc<Reduced>,
    discount: f64,
    /// Further roundings that each probability has been through.
    depth: usize,
    pub work: Workspace,
    /// Whether the policy comes from an earlier solve.
    is_warm: bool,
}

/// A choice, a value and a radius for each node. The caller sets those of the terminals.
#[derive(Default)]
pub struct Workspace {
    pub policy: Vec<u32>,
    pub values: Vec<f64>,
    pub radii: Vec<f64>,
    iteration: Iteration,
    proportion: Proportion,
    scratch: certificate::Scratch,
}

impl BlockSolver {
    /// Each solve starts from the last policy, and the first from `policy`.
    pub fn new(
        reduced: Arc<Reduced>,
        discount: f64,
        depth: usize,
        policy: Vec<u32>,
    ) -> Result<BlockSolver> {
        let zeros = || memory::filled(reduced.dynamics.states, 0.0);
        let work = Workspace { policy, values: zeros()?, radii: zeros()?, ..Workspace::default() };
        Ok(BlockSolver { reduced, discount, depth, work, is_warm: false })
    }

    /// As [`BlockSolver::solve`], in haste if the result then meets the tolerance under `initial`.
    pub fn solve_within(
        &mut self,
        reward: &Reward,
        tolerance: Tolerance,
        initial: &[f64],
    ) -> Result<Bounds> {
        let Tolerance::Relative(share) = tolerance else {
            return self.solve(reward, 0.0).and_then(|()| self.bounds());
        };
        self.solve(reward, share.min(1e-4) / 64.0)?;
        let bounds = self.bounds()?;
        if self.work.iteration.has_hurried {
            let (value, radius) = bounds.mean(initial);
            if !(4.0 * radius.max(bounds.widest_beyond_rounding()) <= share * value.abs()) {
                return self.solve(reward, 0.0).and_then(|()| self.bounds());
            }
        }
        Ok(bounds)
    }

    /// `reward` is for the original pairs. Sweeps may stop once no value moves by a `haste` of itself.
    pub fn solve(&mut self, reward: &Reward, haste: f64) -> Result<()> {
        let (reduced, work) = (&*self.reduced, &mut self.work);
        let (mut rewards, mut errors) = (Vec::new(), Vec::new());
        (work.iteration.haste, work.iteration.has_hurried) = (haste, false);
        work.proportion = Proportion::new(&reward.values);
        // Without losses, zero is below every value, and a start for sweeps that needs no solve.
        let from_zero =
            !std::mem::replace(&mut self.is_warm, true) && work.proportion.has_only_gains();
        for (index, bounds) in reduced.blocks().enumerate() {
            poll_sometimes(index)?;
            if bounds.0.len() == 1 {
                if !work.follow_link(reduced, bounds.0.start, reward, self.discount) {
                    work.solve_alone(reduced, bounds.0.start, reward, (self.discount, self.depth));
                }
                continue;
            }
            let block = Block::new(reduced, bounds, self.discount, self.depth);
            block.require_scratch()?;
            reduced.gather(&reward.values, block.choices(), &mut rewards);
            reduced.gather(&reward.errors, block.choices(), &mut errors);
            rewards.resize(block.choices().len(), 0.0);
            work.iterate(&block, &rewards, from_zero)?;
            if !work.certify_in_proportion(&block, (&rewards, &errors))? {
                work.certify(&block, &rewards, &errors)?;
                block
                    .nodes
                    .for_each(|node| work.proportion.admit(work.values[node], work.radii[node]));
            }
        }
        Ok(())
    }

    /// For the original states. Those that were left out have the value minus infinity.
    pub fn bounds(&self) -> Result<Bounds> {
        let of_state = |figures: &[f64], otherwise: f64| {
            let node_of = &self.reduced.node_of;
            memory::tabulate(node_of.len(), |at| {
                *figures.get(node_of[at] as usize).unwrap_or(&otherwise)
            })
        };
        let values = of_state(&self.work.values, f64::NEG_INFINITY)?;
        Ok(Bounds { values, radii: of_state(&self.work.radii, 0.0)? })
    }

    /// The original pair that a node has chosen, or `NONE` if it stops.
    #[inline(always)]
    pub fn chosen_pair(&self, node: u32) -> u32 {
        self.reduced.origin[self.work.policy[node as usize] as usize]
    }
}

impl Workspace {
    /// Most states of a protocol have one choice, which leads to one other state. Returns false for
    /// any other node.
    #[inline(always)]
    fn follow_link(
        &mut self,
        reduced: &Reduced,
        node: usize,
        reward: &Reward,
        discount: f64,
    ) -> bool {
        let choices = reduced.dynamics.pairs_of(node);
        let (choice, row) = (choices.start, reduced.dynamics.row(choices.start));
        let next = match *reduced.rows().columns(row..row + 1) {
            [next] if choices.len() == 1 && next as usize != node => next as usize,
            _ => return false,
        };
        reduced.prefetch_after(&reward.values, choice);
        let (paid, later) = (reduced.figure(&reward.values, choice), discount * self.values[next]);
        let own = 2.0 * f64::EPSILON * (paid.abs() + later.abs())
            + reduced.figure(&reward.errors, choice);
        let radius = (own + discount * self.radii[next]) * (1.0 + 2.0 * f64::EPSILON);
        // Zero times an infinite radius is no number.
        let radius = if radius.is_nan() { f64::INFINITY } else { radius };
        (self.values[node], self.radii[node], self.policy[node]) =
            (paid + later, radius, choice as u32);
        self.proportion.admit(paid + later, radius);
        true
    }

    /// A node on no cycle but its own loops, which are divided out.
    #[inline(always)]
    fn solve_alone(
        &mut self,
        reduced: &Reduced,
        node: usize,
        reward: &Reward,
        (discount, depth): (f64, usize),
    ) {
        let (dynamics, rows) = (&reduced.dynamics, reduced.rows());
        let (mut best, mut ceiling) = ((f64::NEG_INFINITY, self.policy[node]), f64::NEG_INFINITY);
        for choice in dynamics.pairs_of(node) {
            reduced.prefetch_after(&reward.values, choice);
            let row = rows.row_with(dynamics.row(choice), &self.values);
            let grain = (2 * (row.len() + depth) + 6) as f64 * f64::EPSILON;
            let (mut sum, mut size, mut inherited, mut moving) = (0.0, 0.0, 0.0, 0.0);
            for (next, p, value) in row.filter(|&(next, ..)| next as usize != node) {
                let term = p * value;
                (sum, size, moving) = (sum + term, size + term.abs(), moving + p);
                inherited += p * self.radii[next as usize];
            }
            let moving = discount * moving + (1.0 - discount);
            if moving > 0.0 {
                let error = reduced.figure(&reward.errors, choice);
                let (reward, repeats) = (reduced.figure(&reward.values, choice), 1.0 / moving);
                let value = (reward + discount * sum) * repeats;
                let own = grain * (reward.abs() + size) + error;
                let radius = (own + discount * inherited) * repeats * (1.0 + grain);
                best = select_unpredictable(value > best.0, (value, choice as u32), best);
                ceiling = at_least(value + radius, ceiling);
            }
        }
        (self.values[node], self.policy[node]) = best;
        self.radii[node] = if best.0.is_finite() { ceiling - best.0 } else { f64::INFINITY };
        self.proportion.admit(best.0, self.radii[node]);
    }

    fn iterate(&mut self, block: &Block, rewards: &[f64], from_zero: bool) -> Result<()> {
        let Workspace { policy, values, iteration, .. } = self;
        let policy = &mut policy[block.nodes.clone()];
        let mut caution = Caution::new(policy.len());
        iteration.is_factorised = false;
        if from_zero && policy.len() >= LEAST_SWEPT_FIRST && !block.is_screened() {
            values[block.nodes.clone()].fill(0.0);
            if iteration.sweep_on(block, (rewards, values), policy, &[])? == Advance::Settled {
                return Ok(());
            }
        }
        loop {
            iteration.evaluate(block, policy, |own| rewards[own], values)?;
            if iteration.advance(block, (rewards, values), policy, &[], &mut caution)?
                != Advance::Changed
            {
                return Ok(());
            }
        }
    }
}
