//! The long-run reward per step. Every run ends in an end component, so the best policy finds each
//! component's gain and then maximises the mean gain of the one in which it stays.

use super::answers::{Bounds, Evaluation, Optimum, confine};
use super::blocks::BlockSolver;
use super::gain::GainSolver;
use super::mixing::{self, MixingSolver};
use super::reward::Reward;
use crate::Result;
use crate::mdp::linear::{System, Tolerance};
use crate::mdp::model::routing::Router;
use crate::mdp::model::{Dynamics, Model, NONE, Policy};
use crate::runtime::memory;
use std::sync::Arc;

/// Tries iteration on a large model, and turns to the components once that has failed.
pub struct AverageSolver {
    model: Arc<Model>,
    mixing: Option<MixingSolver>,
    components: Option<ComponentSolver>,
    /// The policy to start from, if one was given.
    start: Vec<u32>,
}

impl AverageSolver {
    pub fn new(model: Arc<Model>) -> Result<AverageSolver> {
        let is_large = model.states >= mixing::LEAST_STATES;
        let mixing = is_large.then(|| MixingSolver::new(model.clone())).transpose()?;
        Ok(AverageSolver { model, mixing, components: None, start: Vec::new() })
    }

    pub fn start_from(&mut self, policy: &[u32]) -> Result<()> {
        self.start = memory::copied(policy)?;
        Ok(())
    }

    pub fn optimize(&mut self, reward: &Reward, tolerance: Tolerance) -> Result<Optimum> {
        if let Some(mixing) = &mut self.mixing
            && let Some(optimum) = mixing.optimize(reward, tolerance)?
        {
            return Ok(optimum);
        }
        self.mixing = None;
        if self.components.is_none() {
            let mut solver = ComponentSolver::new(self.model.dynamics.clone(), 0)?;
            if !self.start.is_empty() {
                solver.start_from(&self.start)?;
            }
            self.components = Some(solver);
        }
        self.components.as_mut().expect("just made").optimize(reward, tolerance)
    }
}

pub fn evaluate(model: &Arc<Model>, policy: Policy, tolerance: Tolerance) -> Result<Evaluation> {
    let (mut system, mut components) = (None, None);
    if model.states >= mixing::LEAST_STATES {
        system.insert(System::new(model.clone(), false)?).follow(policy)?;
    }
    Evaluation::of_each_objective(model, policy, |reward| {
        if let Some(system) = &mut system
            && let Some(bounds) = mixing::evaluate(system, reward, tolerance)?
        {
            return Ok(bounds);
        }
        if components.is_none() {
            let chain = Arc::new(policy.chain(model)?);
            (system, components) = (None, Some(ComponentSolver::new(chain, policy.depth(model))?));
        }
        components.as_mut().expect("just made").bounds(reward, tolerance)
    })
}

struct ComponentSolver {
    dynamics: Arc<Dynamics>,
    within: GainSolver,
    between: BlockSolver,
}

impl ComponentSolver {
    /// Each probability has been through `depth` further roundings.
    fn new(dynamics: Arc<Dynamics>, depth: usize) -> Result<ComponentSolver> {
        let recurrence = dynamics.recurrence()?;
        let (within, outer) =
            (GainSolver::new(recurrence.inner.clone(), depth)?, &recurrence.outer);
        let between = BlockSolver::new(outer.clone(), 1.0, depth, outer.first_choices()?)?;
        Ok(ComponentSolver { dynamics, within, between })
    }

    fn start_from(&mut self, policy: &[u32]) -> Result<()> {
        self.within.policy = self.within.reduced.first_choices()?;
        self.within.reduced.adopt(policy, &mut self.within.policy);
        self.between.reduced.adopt(policy, &mut self.between.work.policy);
        Ok(())
    }

    fn bounds(&mut self, reward: &Reward, tolerance: Tolerance) -> Result<Bounds> {
        let work = &mut self.between.work;
        for (terminal, gain) in self.within.solve(reward, tolerance)?.into_iter().enumerate() {
            let middle = gain.low.midpoint(gain.high);
            let radius = (gain.high - middle).max(middle - gain.low);
            (work.values[terminal], work.radii[terminal]) =
                if middle.is_finite() { (middle, radius) } else { (0.0, f64::INFINITY) };
        }
        self.between.solve(&Reward::default(), 0.0)?;
        if self.between.work.radii.contains(&f64::INFINITY) {
            self.bound_by_exits();
        }
        self.between.bounds()
    }

    /// A run may linger in a block for too long to certify its values. But it earns nothing there
    /// and is sure to leave, so they lie among those of the nodes to which it can go.
    fn bound_by_exits(&mut self) {
        let (outer, work) = (&*self.between.reduced, &mut self.between.work);
        for (nodes, _) in outer.blocks() {
            let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
            for node in nodes.clone() {
                for choice in outer.dynamics.pairs_of(node) {
                    outer.dynamics.for_each_next(choice, |next, _| {
                        if next < nodes.start {
                            high = high.max(work.values[next] + work.radii[next]);
                            if choice == work.policy[node] as usize {
                                low = low.min(work.values[next] - work.radii[next]);
                            }
                        }
                    });
                }
            }
            nodes.for_each(|at| confine(&mut work.values[at], &mut work.radii[at], (low, high)));
        }
    }

    fn optimize(&mut self, reward: &Reward, tolerance: Tolerance) -> Result<Optimum> {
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
