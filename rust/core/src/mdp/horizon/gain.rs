//! The best long-run reward per step, or *gain*, within each end component.
//!
//! For any *bias* h, the residuals along a run sum to its rewards plus a bounded term. So no policy
//! gains more than the largest residual, and one gains at least the least on its closed class.

use super::blocks::block::{Block, Caution, Means};
use super::reward::Reward;
use crate::Result;
use crate::mdp::graph::poll_sometimes;
use crate::mdp::linear::{Elimination, Side, Tolerance};
use crate::mdp::model::reduced::Reduced;
use crate::mdp::model::routing::Router;
use crate::mdp::wide::extremes;
use crate::runtime::memory;
use std::sync::Arc;

/// Each takes about 14 digits off the bias, and rewards may reach 1e100.
const MOST_REFINEMENTS: usize = 9;

/// The policy gains at least `low` from every state of the component, and none more than `high`.
#[derive(Clone, Copy)]
pub struct Bracket {
    pub low: f64,
    pub high: f64,
}

pub struct GainSolver {
    /// Its blocks are the end components.
    pub reduced: Arc<Reduced>,
    /// A choice for each node; empty before the first solve.
    pub policy: Vec<u32>,
    depth: usize,
    bias: Vec<f64>,
    elimination: Elimination,
    means: Means,
    router: Option<Router>,
}

impl GainSolver {
    pub fn new(reduced: Arc<Reduced>, depth: usize) -> Result<GainSolver> {
        let bias = memory::filled(reduced.dynamics.states, 0.0)?;
        let (elimination, means) = Default::default();
        Ok(GainSolver {
            reduced,
            policy: Vec::new(),
            depth,
            bias,
            elimination,
            means,
            router: None,
        })
    }

    /// A bracket for each component. `reward` is for the original pairs.
    pub fn solve(&mut self, reward: &Reward, tolerance: Tolerance) -> Result<Vec<Bracket>> {
        let reduced = self.reduced.clone();
        let (mut rewards, mut errors) = (Vec::new(), Vec::new());
        let (cold, mut policy) = (self.policy.is_empty(), std::mem::take(&mut self.policy));
        if cold {
            policy = reduced.first_choices()?;
        }
        let mut brackets = Vec::new();
        for (index, bounds) in reduced.blocks().enumerate() {
            poll_sometimes(index)?;
            let mut block = Block::new(&reduced, bounds, 1.0, self.depth);
            block.has_totals = false;
            block.require_scratch()?;
            reduced.gather(&reward.values, block.choices(), &mut rewards);
            reduced.gather(&reward.errors, block.choices(), &mut errors);
            let (rewards, errors) = (&rewards[..], &errors[..]);
            if block.nodes.len() == 1 {
                brackets.push(stay_put(&block, rewards, errors, &mut policy[block.nodes.start]));
                continue;
            }
            if cold {
                let (own, mut caution) = (&mut policy[block.nodes.clone()], Caution::new(0));
                block.improve((rewards, &self.bias), own, &mut self.means, &mut caution)?;
            }
            brackets.push(self.bracket(&block, (rewards, errors), &mut policy, tolerance)?);
        }
        self.policy = policy;
        Ok(brackets)
    }

    fn bracket(
        &mut self,
        block: &Block,
        (rewards, errors): (&[f64], &[f64]),
        policy: &mut [u32],
        tolerance: Tolerance,
    ) -> Result<Bracket> {
        let gain = self.iterate(block, rewards, policy)?;
        let first = Bracket {
            low: self.least_residual(block, (rewards, errors), policy),
            high: self.largest_residual(block, (rewards, errors), gain)?,
        };
        let collected = self.mean(block, policy, |own| rewards[own].abs());
        let allowed = tolerance.allows(collected).max(1e-13 * collected);
        if first.high - first.low <= allowed {
            return Ok(first);
        }
        // The bias is too large somewhere for its differences to be exact. The residuals have the
        // same gains as the rewards, and a far smaller bias.
        let lows = self.excesses(block, (rewards, errors), gain, -1.0)?;
        let mut highs = self.excesses(block, (rewards, errors), gain, 1.0)?;
        self.evaluate(block, &lows, policy)?;
        let mut low =
            first.low.max((gain + self.least_residual(block, (&lows, &[]), policy)).next_down());
        let (held, mut level, mut high) = (policy[block.nodes.clone()].to_vec(), gain, first.high);
        for _ in 0..MOST_REFINEMENTS {
            let rise = self.iterate(block, &highs, policy)?;
            let bound = (level + self.largest_residual(block, (&highs, &[]), rise)?).next_up();
            let (has_gained, reached) =
                (bound - low < (high - low) / 2.0, (level + rise).next_up());
            (level, high) = (reached, high.min(bound));
            if !has_gained || high - level <= allowed / 2.0 {
                break;
            }
            highs = self.excesses(block, (&highs, &[]), rise, 1.0)?;
        }
        self.evaluate(block, &lows, policy)?;
        match (gain + self.least_residual(block, (&lows, &[]), policy)).next_down() {
            better if better > low => low = better,
            _ => policy[block.nodes.clone()].copy_from_slice(&held),
        }
        // However poor the bias, a gain is a mean of rewards.
        let ((least, most), error) = (extremes(rewards), 2.0 * extremes(errors).1.max(0.0));
        Ok(Bracket { low: low.max(least - error), high: high.min(most + error) })
    }

    /// Each choice's residual less the gain, rounded in the direction of `sign`.
    fn excesses(
        &mut self,
        block: &Block,
        (rewards, errors): (&[f64], &[f64]),
        gain: f64,
        sign: f64,
    ) -> Result<Vec<f64>> {
        let (mut excesses, current) =
            (Vec::with_capacity(rewards.len()), (rewards, &self.bias[..]));
        block.for_each_residual(
            current,
            gain,
            &mut self.means,
            |_, own, residual, rounding, _| {
                let (excess, error) = (residual - gain, errors.get(own).unwrap_or(&0.0));
                excesses
                    .push(excess + sign * (rounding + 2.0 * f64::EPSILON * excess.abs() + error));
            },
        )?;
        Ok(excesses)
    }

    /// Policy iteration. Returns the gain of the last policy, which stays factorised.
    fn iterate(&mut self, block: &Block, rewards: &[f64], policy: &mut [u32]) -> Result<f64> {
        let (mut caution, mut before) = (Caution::new(block.nodes.len()), Vec::new());
        loop {
            self.keep_one_class(block, rewards, policy, &before)?;
            let gain = self.evaluate(block, rewards, policy)?;
            let own = &mut policy[block.nodes.clone()];
            before.clear();
            before.extend_from_slice(own);
            if !block.improve((rewards, &self.bias), own, &mut self.means, &mut caution)? {
                return Ok(gain);
            }
        }
    }

    /// Factorises the policy, after routing every node to its best closed class. One in which a
    /// choice has changed since `before` comes first, as it must be better than the old one.
    fn keep_one_class(
        &mut self,
        block: &Block,
        rewards: &[f64],
        policy: &mut [u32],
        before: &[u32],
    ) -> Result<()> {
        let (first, own) = (block.nodes.start, &policy[block.nodes.clone()]);
        block.assemble(own, &mut self.elimination)?;
        self.elimination.classify()?;
        if self.elimination.closed_classes().count() == 1 {
            return Ok(());
        }
        let merit = |class: &[u32]| {
            let places = || class.iter().map(|&place| place as usize);
            let earned = |at: usize| {
                self.elimination.shares[at] * rewards[own[at] as usize - block.first_choice]
            };
            (places().any(|at| before.get(at) != Some(&own[at])), places().map(earned).sum::<f64>())
        };
        let classes = self.elimination.closed_classes().map(|class| (merit(class), class));
        let best = classes.max_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let targets =
            best.expect("a chain has a closed class").1.iter().map(|&at| first + at as usize);
        let graph = (block.dynamics, self.reduced.predecessors()?);
        if self.router.is_none() {
            self.router = Some(Router::new(block.dynamics)?);
        }
        self.router.as_mut().expect("just made").route(graph, targets, |_| true, policy)?;
        block.assemble(&policy[block.nodes.clone()], &mut self.elimination)?;
        self.elimination.classify()
    }

    /// The long-run mean of a figure of each own choice, under the factorised policy.
    fn mean(&self, block: &Block, policy: &[u32], figure: impl Fn(usize) -> f64) -> f64 {
        let chosen = policy[block.nodes.clone()].iter().zip(&self.elimination.shares);
        chosen.map(|(&choice, share)| share * figure(choice as usize - block.first_choice)).sum()
    }

    /// Sets the bias of the factorised policy, and returns its gain.
    fn evaluate(&mut self, block: &Block, rewards: &[f64], policy: &[u32]) -> Result<f64> {
        let gain = self.mean(block, policy, |own| rewards[own]);
        let bias = &mut self.bias[block.nodes.clone()];
        for (bias, &choice) in bias.iter_mut().zip(&policy[block.nodes.clone()]) {
            *bias = rewards[choice as usize - block.first_choice] - gain;
        }
        self.elimination.solve(Side::Values, bias).map(|()| gain)
    }

    fn least_residual(
        &self,
        block: &Block,
        (rewards, errors): (&[f64], &[f64]),
        policy: &[u32],
    ) -> f64 {
        let nodes =
            self.elimination.closed_classes().flatten().map(|&at| block.nodes.start + at as usize);
        let lows = nodes.map(|node| {
            let (choice, own) = (policy[node] as usize, policy[node] as usize - block.first_choice);
            let (residual, rounding) = block.drift(node, choice, &self.bias).with(rewards[own]);
            residual - rounding - errors.get(own).unwrap_or(&0.0)
        });
        lows.fold(
            f64::INFINITY,
            |least, low| if low.is_nan() { f64::NEG_INFINITY } else { least.min(low) },
        )
    }

    fn largest_residual(
        &mut self,
        block: &Block,
        (rewards, errors): (&[f64], &[f64]),
        gain: f64,
    ) -> Result<f64> {
        let (mut largest, current) = (f64::NEG_INFINITY, (rewards, &self.bias[..]));
        block.for_each_residual(
            current,
            gain,
            &mut self.means,
            |_, own, residual, rounding, _| {
                let high = residual + rounding + errors.get(own).unwrap_or(&0.0);
                if !(high <= largest) {
                    largest = if high.is_nan() { f64::INFINITY } else { high };
                }
            },
        )?;
        Ok(largest)
    }
}

/// A component of one state earns its best loop's reward.
fn stay_put(block: &Block, rewards: &[f64], errors: &[f64], choice: &mut u32) -> Bracket {
    let mut bracket = Bracket { low: f64::NEG_INFINITY, high: f64::NEG_INFINITY };
    for (own, reward) in rewards.iter().enumerate() {
        let error = 2.0 * errors.get(own).unwrap_or(&0.0);
        if reward - error > bracket.low {
            (bracket.low, *choice) = (reward - error, (block.first_choice + own) as u32);
        }
        bracket.high = bracket.high.max(reward + error);
    }
    bracket
}
