//! The best long-run reward per step, or *gain*, within each end component.
//!
//! For any *bias* h, the residuals along a run sum to its rewards plus a bounded term. So no policy
//! gains more than the largest residual, and one gains at least the least on its closed class.

use super::blocks::block::{Block, Iterate, RowMeans};
use super::blocks::iteration::{Evaluator, policy_iteration};
use super::discounted::if_room;
use super::reward::{Reward, error_at};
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

/// Runs that take more moves than this to reach the pin leave too few digits in the bias.
const MOST_MOVES: f64 = 1e9;

/// The policy gains at least `low` from every state of the component, and none more than `high`.
#[derive(Clone, Copy)]
pub struct Bracket {
    pub low: f64,
    pub high: f64,
    /// The best estimate of the policy's gain, between the two.
    pub gain: f64,
}

impl Bracket {
    pub const NONE: Bracket =
        Bracket { low: f64::NEG_INFINITY, high: f64::NEG_INFINITY, gain: f64::NEG_INFINITY };

    fn new(low: f64, high: f64) -> Bracket {
        Bracket { low, high, gain: low.midpoint(high) }
    }
}

pub struct GainSolver {
    /// A choice for each node; empty before the first solve.
    pub policy: Vec<u32>,
    roundings: usize,
    bias: Vec<f64>,
    means: RowMeans,
    evaluator: BiasEvaluator,
}

/// Finds a policy's gain and bias, after making it keep to one closed class.
struct BiasEvaluator {
    /// Its blocks are the end components.
    reduced: Arc<Reduced>,
    elimination: Elimination,
    router: Router,
    /// The block's choices that are factorised, and the gain at the last evaluation.
    last_policy: Vec<u32>,
    gain: f64,
}

impl Evaluator for BiasEvaluator {
    fn evaluate(&mut self, block: &Block, iterate: &mut Iterate) -> Result<()> {
        block.assemble(iterate.policy, None, &mut self.elimination)?;
        self.elimination.classify()?;
        if self.elimination.closed_classes().count() > 1 {
            self.route_to_best_class(block, iterate)?;
            block.assemble(iterate.policy, None, &mut self.elimination)?;
            self.elimination.classify()?;
        }
        iterate.policy[block.nodes.clone()].clone_into(&mut self.last_policy);
        self.solve(block, iterate.rewards, iterate.values)
    }
}

impl BiasEvaluator {
    /// A class in which a choice has changed comes first, as it must be better than the old one.
    fn route_to_best_class(&mut self, block: &Block, iterate: &mut Iterate) -> Result<()> {
        let (own, shares) = (&iterate.policy[block.nodes.clone()], &self.elimination.shares);
        let merit = |class: &[u32]| {
            let places = || class.iter().map(|&place| place as usize);
            let earned =
                |at: usize| shares[at] * iterate.rewards[own[at] as usize - block.first_choice];
            let is_new = places().any(|at| self.last_policy.get(at) != Some(&own[at]));
            (is_new, places().map(earned).sum::<f64>())
        };
        let classes = self.elimination.closed_classes().map(|class| (merit(class), class));
        let best = classes.max_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let targets = best.expect("there are several").1.iter();
        let targets = targets.map(|&at| block.nodes.start + at as usize);
        let graph = (block.dynamics, self.reduced.predecessors()?);
        self.router.route(graph, targets, |_| true, iterate.policy)
    }

    /// The long-run mean of a function of each own choice, under the last policy.
    fn mean(&self, block: &Block, of_choice: impl Fn(usize) -> f64) -> f64 {
        let chosen = self.last_policy.iter().zip(&self.elimination.shares);
        chosen.map(|(&choice, share)| share * of_choice(choice as usize - block.first_choice)).sum()
    }

    /// Sets the gain and the `bias` of the last policy.
    fn solve(&mut self, block: &Block, rewards: &[f64], bias: &mut [f64]) -> Result<()> {
        self.gain = self.mean(block, |own| rewards[own]);
        let bias = &mut bias[block.nodes.clone()];
        for (bias, &choice) in bias.iter_mut().zip(&self.last_policy) {
            *bias = rewards[choice as usize - block.first_choice] - self.gain;
        }
        self.elimination.solve(Side::Values, bias)
    }
}

impl GainSolver {
    pub fn new(reduced: Arc<Reduced>, roundings: usize) -> Result<GainSolver> {
        let bias = memory::filled(reduced.dynamics.states, 0.0)?;
        let router = Router::new(&reduced.dynamics)?;
        let (elimination, last_policy, policy, means) = Default::default();
        let evaluator = BiasEvaluator { reduced, elimination, router, last_policy, gain: 0.0 };
        Ok(GainSolver { policy, roundings, bias, means, evaluator })
    }

    pub fn reduced(&self) -> &Arc<Reduced> {
        &self.evaluator.reduced
    }

    /// A bracket for each component. `reward` is for the original pairs.
    pub fn solve(&mut self, reward: &Reward, tolerance: Tolerance) -> Result<Vec<Bracket>> {
        let (reduced, is_cold) = (self.reduced().clone(), self.policy.is_empty());
        let (mut rewards, mut errors, mut brackets) = (Vec::new(), Vec::new(), Vec::new());
        if is_cold {
            self.policy = reduced.first_choices()?;
        }
        for (index, bounds) in reduced.blocks().enumerate() {
            poll_sometimes(index)?;
            let mut block = Block::new(&reduced, bounds, 1.0, self.roundings)?;
            block.has_biases = true;
            reduced.gather(&reward.values, block.choices(), &mut rewards);
            reduced.gather(&reward.errors, block.choices(), &mut errors);
            if is_cold {
                let (values, policy) = (&mut self.bias, &mut self.policy);
                let start = &mut Iterate { rewards: &rewards, values, policy, slack: &[] };
                block.improve(start, &mut self.means, 1.0)?;
            }
            brackets.push(match block.nodes.len() {
                1 => stay_put(&block, &rewards, &errors, &mut self.policy[block.nodes.start]),
                _ => self.bracket(&block, (&rewards, &errors), tolerance)?,
            });
        }
        Ok(brackets)
    }

    fn bracket(
        &mut self,
        block: &Block,
        (rewards, errors): (&[f64], &[f64]),
        tolerance: Tolerance,
    ) -> Result<Bracket> {
        let gain = self.optimize(block, rewards)?;
        let mut low = self.least_residual(block, (rewards, errors));
        let mut high = self.largest_residual(block, (rewards, errors), gain)?;
        let collected = self.evaluator.mean(block, |own| rewards[own].abs());
        let allowed = tolerance.allows(collected).max(1e-13 * collected);
        if high - low <= allowed {
            return Ok(Bracket::new(low, high));
        }
        // The bias is too large somewhere for its differences to be exact. The residuals have the
        // same gains as the rewards, and a far smaller bias.
        let lows = self.excesses(block, (rewards, errors), gain, -1.0)?;
        let mut highs = self.excesses(block, (rewards, errors), gain, 1.0)?;
        let floor = |this: &mut GainSolver| {
            this.evaluator.solve(block, &lows, &mut this.bias)?;
            Ok((gain + this.least_residual(block, (&lows, &[]))).next_down())
        };
        low = low.max(floor(self)?);
        let (held, mut level) = (self.evaluator.last_policy.clone(), gain);
        for _ in 0..MOST_REFINEMENTS {
            let rise = self.optimize(block, &highs)?;
            let bound = (level + self.largest_residual(block, (&highs, &[]), rise)?).next_up();
            let has_gained = bound - low < (high - low) / 2.0;
            (level, high) = ((level + rise).next_up(), high.min(bound));
            if !has_gained || high - level <= allowed / 2.0 {
                break;
            }
            highs = self.excesses(block, (&highs, &[]), rise, 1.0)?;
        }
        // However poor the bias, a gain is a mean of rewards.
        let ((least, most), error) = (extremes(rewards), 2.0 * extremes(errors).1.max(0.0));
        (low, high) = (low.max(least - error), high.min(most + error));
        match floor(self)? {
            better if better > low => low = better,
            _ => self.policy[block.nodes.clone()].copy_from_slice(&held),
        }
        match high - low <= allowed.max(1e-9 * collected) {
            true => Ok(Bracket::new(low, high)),
            false => self.narrow_by_shares(block, (rewards, errors), (low, high)),
        }
    }

    /// No bias certifies a chain that seldom crosses between its basins. But its stationary
    /// distribution can still be found, with a known error in each entry.
    fn narrow_by_shares(
        &mut self,
        block: &Block,
        (rewards, errors): (&[f64], &[f64]),
        (mut low, mut high): (f64, f64),
    ) -> Result<Bracket> {
        let (values, policy, evaluator) = (&mut self.bias, &mut self.policy, &mut self.evaluator);
        evaluator.evaluate(block, &mut Iterate { rewards, values, policy, slack: &[] })?;
        let share = if_room(evaluator.elimination.make_accurate(MOST_MOVES))?.flatten();
        let gain = evaluator.mean(block, |own| rewards[own]);
        if let Some(share) = share {
            let share =
                share + (4 * (self.roundings + 2) * block.nodes.len()) as f64 * f64::EPSILON;
            let error = |own: usize| share * rewards[own].abs() + error_at(errors, own);
            let error = 2.0 * evaluator.mean(block, error) + 1e-200;
            low = low.max(gain - error);
            if block.choices().len() == block.nodes.len() {
                high = high.min(gain + error);
            }
        }
        // These factors are slow, or unfinished if memory ran out, so they are not used again.
        evaluator.last_policy.clear();
        Ok(Bracket { low, high, gain: gain.max(low).min(high) })
    }

    /// Returns the gain of the last policy, which stays factorised.
    fn optimize(&mut self, block: &Block, rewards: &[f64]) -> Result<f64> {
        let GainSolver { policy, bias: values, means, evaluator, .. } = self;
        let iterate = &mut Iterate { rewards, values, policy, slack: &[] };
        if evaluator.last_policy == iterate.policy[block.nodes.clone()] {
            evaluator.solve(block, rewards, iterate.values)?;
        } else {
            evaluator.last_policy.clear();
            evaluator.evaluate(block, iterate)?;
        }
        policy_iteration(block, iterate, evaluator, means).map(|_| evaluator.gain)
    }

    /// Each choice's residual less the gain, rounded in the direction of `sign`.
    fn excesses(
        &mut self,
        block: &Block,
        (rewards, errors): (&[f64], &[f64]),
        gain: f64,
        sign: f64,
    ) -> Result<Vec<f64>> {
        let mut excesses = Vec::with_capacity(rewards.len());
        let add = |_, own: usize, residual: f64, rounding: f64, _| {
            let (excess, error) = (residual - gain, error_at(errors, own));
            excesses.push(excess + sign * (rounding + 2.0 * f64::EPSILON * excess.abs() + error));
        };
        block.for_each_residual((rewards, &self.bias), gain, &mut self.means, add)?;
        Ok(excesses)
    }

    fn least_residual(&self, block: &Block, (rewards, errors): (&[f64], &[f64])) -> f64 {
        let lows = self.evaluator.elimination.closed_classes().flatten().map(|&place| {
            let node = block.nodes.start + place as usize;
            let (choice, own) =
                (self.policy[node] as usize, self.policy[node] as usize - block.first_choice);
            let (residual, rounding) = block.drift(node, choice, &self.bias).with(rewards[own]);
            // This also turns NaN into minus infinity.
            (residual - rounding - error_at(errors, own)).max(f64::NEG_INFINITY)
        });
        lows.fold(f64::INFINITY, f64::min)
    }

    fn largest_residual(
        &mut self,
        block: &Block,
        (rewards, errors): (&[f64], &[f64]),
        gain: f64,
    ) -> Result<f64> {
        let mut largest = f64::NEG_INFINITY;
        let add = |_, own: usize, residual: f64, rounding: f64, _| {
            let high = residual + rounding + error_at(errors, own);
            if !(high <= largest) {
                largest = high.min(f64::INFINITY);
            }
        };
        block.for_each_residual((rewards, &self.bias), gain, &mut self.means, add)?;
        Ok(largest)
    }
}

/// A component of one state earns its best loop's reward.
fn stay_put(block: &Block, rewards: &[f64], errors: &[f64], choice: &mut u32) -> Bracket {
    let (mut low, mut high) = (f64::NEG_INFINITY, f64::NEG_INFINITY);
    for (own, reward) in rewards.iter().enumerate() {
        let error = 2.0 * error_at(errors, own);
        if reward - error > low {
            (low, *choice) = (reward - error, (block.first_choice + own) as u32);
        }
        high = high.max(reward + error);
    }
    Bracket::new(low, high)
}
