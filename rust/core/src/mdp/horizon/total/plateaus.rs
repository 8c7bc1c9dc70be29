//! Bounds for a model in which a run can linger for an astronomical time at no cost, as on a
//! slippery grid with a safe corner.
//!
//! No margin for each step then has a useful total. But the states among which the run lingers have
//! all but the same value. Merging them, so that a run moves freely among them, ends the lingering
//! and can only raise the optimum.

use super::structure::{Rest, Structure, live_pairs};
use super::{free_pairs, may_pay};
use crate::mdp::horizon::answers::Bounds;
use crate::mdp::horizon::blocks::BlockSolver;
use crate::mdp::horizon::reward::Reward;
use crate::mdp::model::components::Groups;
use crate::mdp::model::reduced::Reduced;
use crate::mdp::model::{Dynamics, NONE};
use crate::runtime::memory;
use crate::{Error, Result};

/// Values that differ by this share count as the same. Each is tried if the last has failed.
const LIKENESS: [f64; 3] = [1e-13, 1e-11, 1e-9];

/// A total, whose probabilities have each been through `depth` further roundings.
pub struct Problem<'a> {
    pub dynamics: &'a Dynamics,
    pub goal: Option<&'a [bool]>,
    /// As in [`Structure`].
    pub resting: &'a [u32],
    pub depth: usize,
}

/// A group for each run of like values that have no bound, and one for each other finite value.
fn plateaus(found: &Bounds, likeness: f64) -> Result<Groups> {
    let Bounds { values, radii } = found;
    let mut states: Vec<usize> = (0..values.len()).filter(|&at| values[at].is_finite()).collect();
    let is_bounded = |state: usize| radii[state].is_finite();
    states
        .sort_by(|&a, &b| is_bounded(a).cmp(&is_bounded(b)).then(values[b].total_cmp(&values[a])));
    let alike = |&a: &usize, &b: &usize| {
        !is_bounded(b) && values[a] - values[b] <= likeness * values[a].abs()
    };
    let (mut of_state, mut count) = (memory::filled(values.len(), NONE)?, 0);
    for plateau in states.chunk_by(alike) {
        plateau.iter().for_each(|&state| of_state[state] = count);
        count += 1;
    }
    Groups::new(of_state, count as usize)
}

impl Problem<'_> {
    /// For each state, at least the optimal total of `sign` times the reward; infinite if no bound
    /// is found. `found` has the values of one sign or the other, and is without a bound somewhere.
    pub fn ceilings(&self, reward: &Reward, sign: f64, found: &Bounds) -> Result<Vec<f64>> {
        let mut ceilings = memory::filled(found.values.len(), f64::INFINITY)?;
        for likeness in LIKENESS {
            match self.solve_merged(reward, sign, &plateaus(found, likeness)?) {
                Ok(Some(merged)) => ceilings = merged,
                // Merging has made the total unbounded, or undefined.
                Ok(None) | Err(Error::Invalid(_)) => break,
                Err(error) => return Err(error),
            }
            if !ceilings.contains(&f64::INFINITY) {
                break;
            }
        }
        Ok(ceilings)
    }

    fn solve_merged(
        &self,
        reward: &Reward,
        sign: f64,
        groups: &Groups,
    ) -> Result<Option<Vec<f64>>> {
        let is_safe = |pair: usize| {
            let mut is_safe = true;
            self.dynamics.for_each_next(pair, |next, _| is_safe &= groups.of_state[next] != NONE);
            is_safe
        };
        let merged = Reduced::new(self.dynamics, groups, is_safe, 0, |_| None)?;
        let (dynamics, choices) = (&merged.dynamics, 0..merged.origin.len());
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        merged.gather(&reward.values, choices.clone(), &mut values);
        merged.gather(&reward.errors, choices, &mut errors);
        for_lanes!([values], [], |_| *values *= sign);
        let reward = Reward { values: values.into(), errors };
        let (mut ends, mut rests) =
            (vec![false; dynamics.states], vec![false; self.dynamics.pairs()]);
        for (&node, &pair) in
            merged.node_of.iter().zip(self.resting).filter(|(_, pair)| **pair != NONE)
        {
            (ends[node as usize], rests[pair as usize]) = (true, true);
        }
        let idle: Vec<bool> = merged.origin.iter().map(|&pair| rests[pair as usize]).collect();
        let rest = if self.goal.is_some() { Rest::Goal(&ends) } else { Rest::Idle(&idle) };
        let cycles = dynamics.cycles(live_pairs(dynamics, rest)?)?;
        let structure = Structure::new(dynamics, (rest, &cycles), free_pairs(&reward)?)?;
        if may_pay(&reward) {
            let recurrent = dynamics.end_components(cycles.stays)?;
            if structure
                .winning_states(dynamics, &recurrent, (&reward, self.depth))?
                .contains(&true)
            {
                return Ok(None);
            }
        }
        let mut solver = BlockSolver::new(structure.reduced, 1.0, self.depth, structure.proper)?;
        solver.solve(&reward, 0.0)?;
        let Bounds { values, radii } = solver.bounds()?;
        let ceiling = |state: usize| match merged.node_of[state] {
            NONE => f64::NEG_INFINITY,
            node => (values[node as usize] + radii[node as usize]).next_up(),
        };
        memory::tabulate(self.dynamics.states, ceiling).map(Some)
    }
}
