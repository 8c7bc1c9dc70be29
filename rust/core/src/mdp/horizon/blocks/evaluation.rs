//! The totals of a policy in one block, given the values of the earlier nodes.

use super::block::{Block, Iterate};
use super::iteration::Evaluator;
use crate::Result;
use crate::mdp::linear::{Elimination, Side};

#[derive(Default)]
pub struct Totals {
    elimination: Elimination,
}

impl Totals {
    /// For other rewards, under the policy that was last evaluated.
    pub fn solve(&mut self, block: &Block, iterate: &mut Iterate) -> Result<()> {
        self.elimination.solve(Side::Values, block.right_side(iterate))
    }
}

impl Evaluator for Totals {
    fn evaluate(&mut self, block: &Block, iterate: &mut Iterate) -> Result<()> {
        block.assemble(iterate.policy, None, &mut self.elimination)?;
        self.elimination.factorise()?;
        self.solve(block, iterate)
    }

    fn cost(&self) -> Option<f64> {
        Some(self.elimination.work)
    }
}

/// Totals less that of the most visited node, for an undiscounted block that a run seldom leaves.
/// The totals then agree in all their digits, and only these differences can rank the choices.
///
/// The exits' values are shifted alike until [`Anchored::release`], so residuals are unchanged.
pub struct Anchored {
    elimination: Elimination,
    /// Each earlier node to which the block leads, with its own value.
    pub exits: Vec<(usize, f64)>,
    /// What has been taken off the values.
    pub level: f64,
}

impl Anchored {
    pub fn new(block: &Block, values: &[f64]) -> Anchored {
        let exits = block.exits().map(|node| (node, values[node])).collect();
        Anchored { elimination: Elimination::default(), exits, level: 0.0 }
    }

    pub fn release(&self, block: &Block, values: &mut [f64]) {
        self.exits.iter().for_each(|&(node, value)| values[node] = value);
        values[block.nodes.clone()].iter_mut().for_each(|value| *value += self.level);
    }

    fn factorise(&mut self, block: &Block, policy: &[u32], pin: Option<usize>) -> Result<()> {
        block.assemble(policy, pin, &mut self.elimination)?;
        self.elimination.factorise()?;
        self.elimination.make_accurate(Elimination::MOST_MOVES).map(drop)
    }
}

impl Evaluator for Anchored {
    /// With several basins, the differences within all but one are still lost in rounding.
    fn most_rounds(&self, _: usize) -> usize {
        40
    }

    fn evaluate(&mut self, block: &Block, iterate: &mut Iterate) -> Result<()> {
        self.release(block, iterate.values);
        self.factorise(block, iterate.policy, None)?;
        let mut visits = vec![1.0; block.nodes.len()];
        self.elimination.solve(Side::Visits, &mut visits)?;
        let pin = (0..visits.len()).max_by(|&a, &b| visits[a].total_cmp(&visits[b])).unwrap_or(0);
        let totals = block.right_side(iterate);
        self.elimination.solve(Side::Values, totals)?;
        self.level = totals[pin];
        // Rounding upward keeps a bound on an exit's error a bound.
        for &(node, value) in &self.exits {
            iterate.values[node] = (value - self.level).next_up();
        }
        self.factorise(block, iterate.policy, Some(block.nodes.start + pin))?;
        let differences = block.right_side(iterate);
        differences[pin] = 0.0;
        self.elimination.solve(Side::Values, differences)
    }
}
