//! The long-run reward per step. Every run ends in an end component, so the best policy finds each
//! component's gain and then maximises the mean gain of the one in which it stays.

use super::answers::{Bounds, Optimum};
use super::blocks::BlockSolver;
use super::gain::GainSolver;
use super::reward::Reward;
use crate::Result;
use crate::mdp::linear::Tolerance;
use crate::mdp::model::routing::Router;
use crate::mdp::model::{Dynamics, NONE};
use crate::runtime::memory;
use std::sync::Arc;

pub struct AverageSolver {
    dynamics: Arc<Dynamics>,
    within: GainSolver,
    between: BlockSolver,
}

impl AverageSolver {
    /// Each probability has been through `depth` further roundings.
    pub fn new(dynamics: Arc<Dynamics>, depth: usize) -> Result<AverageSolver> {
        let recurrence = dynamics.recurrence()?;
        let (within, outer) =
            (GainSolver::new(recurrence.inner.clone(), depth)?, &recurrence.outer);
        let between = BlockSolver::new(outer.clone(), 1.0, depth, outer.first_choices()?)?;
        Ok(AverageSolver { dynamics, within, between })
    }

    pub fn start_from(&mut self, policy: &[u32]) -> Result<()> {
        self.within.policy = self.within.reduced.first_choices()?;
        self.within.reduced.adopt(policy, &mut self.within.policy);
        self.between.reduced.adopt(policy, &mut self.between.work.policy);
        Ok(())
    }

    pub fn bounds(&mut self, reward: &Reward, tolerance: Tolerance) -> Result<Bounds> {
        let work = &mut self.between.work;
        for (terminal, gain) in self.within.solve(reward, tolerance)?.into_iter().enumerate() {
            let middle = gain.low.midpoint(gain.high);
            let radius = (gain.high - middle).max(middle - gain.low);
            (work.values[terminal], work.radii[terminal]) =
                if middle.is_finite() { (middle, radius) } else { (0.0, f64::INFINITY) };
        }
        self.between.solve(&Reward::default(), 0.0)?;
        self.between.bounds()
    }

    pub fn optimize(&mut self, reward: &Reward, tolerance: Tolerance) -> Result<Optimum> {
        let bounds = self.bounds(reward, tolerance)?;
        let (inner, outer) = (&*self.within.reduced, &*self.between.reduced);
        let mut policy = memory::tabulate(self.dynamics.states, |state| {
            self.between.chosen_pair(outer.node_of[state])
        })?;
        // In a component that is left, every state heads for the one whose pair leaves.
        let owns =
            |state: usize, pair: u32| self.dynamics.pairs_of(state).contains(&(pair as usize));
        let mut choices = memory::copied(&self.within.policy)?;
        if policy.iter().enumerate().any(|(state, &pair)| pair != NONE && !owns(state, pair)) {
            let leaves =
                |&state: &usize| owns(state, policy[state]) && inner.node_of[state] != NONE;
            let exits = (0..policy.len()).filter(leaves).map(|state| inner.node_of[state] as usize);
            let mut routes = memory::filled(choices.len(), NONE)?;
            let graph = (&inner.dynamics, inner.predecessors()?);
            Router::new(&inner.dynamics)?.route(graph, exits, |_| true, &mut routes)?;
            let routed = choices.iter_mut().zip(routes).filter(|(_, route)| *route != NONE);
            routed.for_each(|(choice, route)| *choice = route);
        }
        for (state, pair) in policy.iter_mut().enumerate() {
            if !owns(state, *pair) {
                *pair = inner.origin[choices[inner.node_of[state] as usize] as usize];
            }
        }
        Ok(Optimum { policy, bounds, removable: 0.0 })
    }
}
