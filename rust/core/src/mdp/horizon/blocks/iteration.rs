//! Policy iteration in one block. It serves discounted sums, totals, gains and their certificates,
//! which differ only in how a policy is evaluated.

use super::block::{Block, Iterate, RowMeans};
use crate::Result;
use crate::mdp::paths::Path;

/// From this many nodes on, several sweeps come between a block's evaluations.
const LEAST_SWEPT: usize = 32;

/// Most blocks are solved in fewer rounds. In the others, the boundary between two actions may be
/// moving by a few states in each round.
const FIRST_EXTRAPOLATED_ROUND: usize = 6;

pub trait Evaluator {
    /// Factorises the policy, and sets the block's values to its own.
    fn evaluate(&mut self, block: &Block, iterate: &mut Iterate) -> Result<()>;

    /// About how many operations that takes. None unless the values are totals, which rise to the
    /// optimum from one policy to the next.
    fn cost(&self) -> Option<f64> {
        None
    }

    /// Far more rounds than a block of so many nodes needs, unless rounding misleads them.
    fn most_rounds(&self, nodes: usize) -> usize {
        1000 + 10 * nodes
    }
}

/// Improves a policy that has just been evaluated, until it is optimal but for rounding.
pub fn policy_iteration(
    block: &Block,
    iterate: &mut Iterate,
    evaluator: &mut impl Evaluator,
    means: &mut RowMeans,
) -> Result<()> {
    // The threshold grows after each round whose gains might all be rounding, so ties cannot cycle.
    let (mut threshold, mut reach, nodes) = (1.0, 4, block.nodes.len());
    let mut is_creeping = false;
    for round in 0..evaluator.most_rounds(nodes) {
        // Once gains are near rounding, a sweep could undo one that only `improve` can see.
        let cost = evaluator.cost().filter(|_| threshold == 1.0);
        let extrapolates =
            cost.is_some() && Path::Extrapolation.is_taken(round >= FIRST_EXTRAPOLATED_ROUND);
        let before = extrapolates.then(|| iterate.policy[block.nodes.clone()].to_vec());
        let Some(is_clear) = block.improve(iterate, means, threshold)? else { break };
        threshold *= if is_clear { 1.0 } else { 4.0 };
        if let Some(cost) = cost.filter(|_| is_clear) {
            // Many blocks need only one round.
            if Path::BlockSweeps.is_taken(round > 0 && nodes >= LEAST_SWEPT && !block.is_screened) {
                // Sweeps are worth about half of the time that an evaluation takes, unless
                // extrapolation has done better.
                let mut left = 3.0 + f64::from(!is_creeping) * cost / (2.0 * block.sweep_cost());
                while left > 0.0 && block.sweep(iterate)? {
                    left -= 1.0;
                }
            }
            if let Some(before) = before {
                let has_gained = extrapolate(block, iterate, (&before, reach), evaluator)?;
                is_creeping |= has_gained && reach >= 16;
                reach = if has_gained { 4 * reach } else { reach / 8 }.clamp(2, nodes);
            }
        }
        evaluator.evaluate(block, iterate)?;
    }
    Ok(())
}

/// In a stopping problem, each round may move the boundary between two actions by a few states. So
/// this tries each choice that has changed since `before` in all nodes within `reach` moves, and
/// keeps it wherever the values rise. Taking the better of two policies in each node is at least as
/// good as either. Returns whether any value rose.
fn extrapolate(
    block: &Block,
    iterate: &mut Iterate,
    (before, reach): (&[u32], usize),
    evaluator: &mut impl Evaluator,
) -> Result<bool> {
    let (nodes, starts) = (block.nodes.clone(), &block.dynamics.starts);
    let held = iterate.policy[nodes.clone()].to_vec();
    let mut seen: Vec<bool> = held.iter().zip(before).map(|(new, old)| new != old).collect();
    let mut level: Vec<usize> = nodes.clone().filter(|&node| seen[node - nodes.start]).collect();
    for _ in 0..reach {
        for node in std::mem::take(&mut level) {
            let action = iterate.policy[node] - starts[node];
            for next in block.successors(node).filter(|next| nodes.contains(next)) {
                let has_action = action < starts[next + 1] - starts[next];
                if has_action && !std::mem::replace(&mut seen[next - nodes.start], true) {
                    iterate.policy[next] = starts[next] + action;
                    level.push(next);
                }
            }
        }
    }
    let (values, mut has_gained) = (iterate.values[nodes.clone()].to_vec(), false);
    evaluator.evaluate(block, iterate)?;
    for (node, (choice, value)) in nodes.zip(held.into_iter().zip(values)) {
        if iterate.values[node] - value > 64.0 * f64::EPSILON * value.abs() {
            has_gained |= iterate.policy[node] != choice;
        } else {
            iterate.policy[node] = choice;
        }
    }
    Ok(has_gained)
}
