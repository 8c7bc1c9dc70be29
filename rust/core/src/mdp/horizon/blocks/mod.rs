//! Optimal totals, block by block, with a certified radius for each state. It needs no discount,
//! provided that a policy loses without bound wherever it stays for ever.

pub mod block;
mod certificate;

use super::answers::Bounds;
use super::reward::Reward;
use crate::Result;
use crate::mdp::graph::poll_sometimes;
use crate::mdp::linear::Elimination;
use crate::mdp::model::reduced::Reduced;
use crate::numeric::elementary::at_least;
use crate::runtime::memory;
use block::{Block, Caution, Means};
use std::hint::select_unpredictable;
use std::sync::Arc;

/// From this many nodes on, sweeps come between a block's evaluations.
const LEAST_SWEPT: usize = 64;

pub struct BlockSolver {
    pub reduced: Arc<Reduced>,
    discount: f64,
    /// Further roundings that each probability has been through.
    depth: usize,
    pub work: Workspace,
}

/// A choice, a value and a radius for each node. The caller sets those of the terminals.
#[derive(Default)]
pub struct Workspace {
    pub policy: Vec<u32>,
    pub values: Vec<f64>,
    pub radii: Vec<f64>,
    elimination: Elimination,
    scratch: Scratch,
}

#[derive(Default)]
struct Scratch {
    means: Means,
    /// For each choice of the block at hand.
    residuals: Vec<certificate::Residual>,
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
        Ok(BlockSolver { reduced, discount, depth, work })
    }

    /// `reward` is for the original pairs; None pays nothing.
    pub fn solve(&mut self, reward: Option<&Reward>) -> Result<()> {
        let reduced = &*self.reduced;
        let (rewards, errors) = match reward {
            Some(reward) => (reduced.gather(&reward.values)?, reduced.gather(&reward.errors)?),
            None => (memory::filled(reduced.origin.len(), 0.0)?, Vec::new()),
        };
        for (index, bounds) in reduced.blocks().enumerate() {
            poll_sometimes(index)?;
            if bounds.0.len() == 1 {
                let rounding = (self.discount, self.depth);
                self.work.solve_alone(reduced, bounds.0.start, (&rewards, &errors), rounding);
                continue;
            }
            let block = Block::new(reduced, bounds, self.discount, self.depth);
            let (rewards, errors) = (&rewards[block.choices()], errors.get(block.choices()));
            memory::require_room(
                40 * (rewards.len() + block.nodes.len()) as u128,
                "solving this model",
            )?;
            self.work.iterate(&block, rewards)?;
            self.work.certify(&block, rewards, errors.unwrap_or(&[]))?;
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
    /// A node on no cycle but its own loops, which are divided out.
    #[inline(always)]
    fn solve_alone(
        &mut self,
        reduced: &Reduced,
        node: usize,
        (rewards, errors): (&[f64], &[f64]),
        (discount, depth): (f64, usize),
    ) {
        let (dynamics, rows) = (&reduced.dynamics, reduced.rows());
        let (mut best, mut ceiling) = ((f64::NEG_INFINITY, self.policy[node]), f64::NEG_INFINITY);
        for choice in dynamics.pairs_of(node) {
            let row = rows.row(dynamics.row(choice));
            let grain = (2 * (row.len() + depth) + 6) as f64 * f64::EPSILON;
            let (mut sum, mut size, mut inherited, mut moving) = (0.0, 0.0, 0.0, 0.0);
            for (next, p) in row.filter(|&(next, _)| next as usize != node) {
                let term = p * self.values[next as usize];
                (sum, size, moving) = (sum + term, size + term.abs(), moving + p);
                inherited += p * self.radii[next as usize];
            }
            let moving = discount * moving + (1.0 - discount);
            if moving > 0.0 {
                let (reward, repeats) = (rewards[choice], 1.0 / moving);
                let value = (reward + discount * sum) * repeats;
                let own = grain * (reward.abs() + size) + errors.get(choice).unwrap_or(&0.0);
                let radius = (own + discount * inherited) * repeats * (1.0 + grain);
                best = select_unpredictable(value > best.0, (value, choice as u32), best);
                ceiling = at_least(value + radius, ceiling);
            }
        }
        (self.values[node], self.policy[node]) = best;
        self.radii[node] = if best.0.is_finite() { ceiling - best.0 } else { f64::INFINITY };
    }

    /// Policy iteration, which leaves the last policy factorised.
    fn iterate(&mut self, block: &Block, rewards: &[f64]) -> Result<()> {
        let Workspace { policy, values, elimination, scratch, .. } = self;
        let (policy, mut caution) =
            (&mut policy[block.nodes.clone()], Caution::new(block.nodes.len()));
        block.assemble(policy, elimination)?;
        elimination.factorise()?;
        loop {
            block.evaluate(policy, |own| rewards[own], elimination, values)?;
            if !scratch.advance(block, (rewards, values), policy, elimination, &mut caution)? {
                return Ok(());
            }
        }
    }
}

impl Scratch {
    /// Improves a policy whose values are `x`, and factorises the result. Returns whether to go on.
    fn advance(
        &mut self,
        block: &Block,
        (rewards, x): (&[f64], &mut [f64]),
        policy: &mut [u32],
        elimination: &mut Elimination,
        caution: &mut Caution,
    ) -> Result<bool> {
        if !block.improve((rewards, x), policy, &mut self.means, caution)? {
            return Ok(false);
        }
        if policy.len() >= LEAST_SWEPT && !block.dynamics.shares_rows() {
            block.sweep(rewards, x, elimination.work)?;
            block.improve((rewards, x), policy, &mut self.means, &mut Caution::new(0))?;
        }
        block.assemble(policy, elimination)?;
        elimination.factorise().map(|()| true)
    }
}
