//! The sum of all rewards, among the policies that almost surely come to rest.

use super::answers::{Bounds, Evaluation, Optimum};
use super::blocks::BlockSolver;
use super::discounted::if_room;
use super::optimistic;
use super::plateaus::bound_plateaus;
use super::reward::Reward;
use super::structure::{Rest, Structure};
use crate::Result;
use crate::mdp::error::{ModelError, refuse_states};
use crate::mdp::graph::Graph;
use crate::mdp::linear::Tolerance;
use crate::mdp::model::components::{Cycles, EndComponents};
use crate::mdp::model::reduced::cached;
use crate::mdp::model::routing::{Predecessors, Router};
use crate::mdp::model::{Dynamics, Model, NONE, Policy};
use crate::mdp::paths::Path;
use crate::runtime::memory;
use std::sync::{Arc, Mutex, OnceLock};

/// The horizon, and what has been worked out from it for one model.
pub struct Total {
    /// Whether each state ends the run. Without a goal, a run may rest wherever nothing is paid.
    pub goal: Option<Vec<bool>>,
    idle: OnceLock<Vec<bool>>,
    blocks: OnceLock<Graph>,
    cycles: OnceLock<Cycles>,
    recurrent: OnceLock<EndComponents>,
    latest: Mutex<Option<Arc<Structure>>>,
}

impl Total {
    pub fn new(goal: Option<Vec<bool>>) -> Total {
        let (idle, blocks, cycles, recurrent, latest) = Default::default();
        Total { goal, idle, blocks, cycles, recurrent, latest }
    }

    fn rest(&self, model: &Model) -> Result<Rest<'_>> {
        if let Some(goal) = &self.goal {
            return Ok(Rest::Goal(goal));
        }
        let is_idle = |pair| (0..model.objectives).all(|each| model.reward(each)[pair] == 0.0);
        cached(&self.idle, || memory::tabulate(model.pairs(), is_idle)).map(|idle| Rest::Idle(idle))
    }

    fn blocks(&self, model: &Model) -> Result<&Graph> {
        cached(&self.blocks, || model.blocks(self.goal.as_deref()))
    }

    fn cycles(&self, model: &Model) -> Result<&Cycles> {
        cached(&self.cycles, || model.cycles(self.goal.as_deref(), self.blocks(model)?))
    }

    fn structure(&self, model: &Model, reward: &Reward) -> Result<Arc<Structure>> {
        let (rest, cycles, unpaid) = (self.rest(model)?, self.cycles(model)?, reward.zeros()?);
        let latest = || self.latest.lock().expect("no panic while the lock is held");
        let known = latest().clone();
        let structure = match known.filter(|known| known.unpaid == unpaid) {
            Some(known) => known,
            None => Arc::new(Structure::new(model, (rest, cycles), unpaid)?),
        };
        if reward.may_be_positive() {
            let find = || model.end_components(memory::copied(&cycles.stays)?);
            let winning =
                structure.winning_states(model, cached(&self.recurrent, find)?, (reward, 0))?;
            refuse_states(ModelError::EndlessGain, (0..winning.len()).filter(|&at| winning[at]))?;
        }
        *latest() = Some(structure.clone());
        Ok(structure)
    }

    pub fn evaluate(&self, model: &Model, policy: Policy) -> Result<Evaluation> {
        let (chain, roundings) = (policy.chain(model)?, policy.roundings(model));
        let goal = self.goal.as_deref();
        let cycles = chain.cycles(goal, &chain.blocks(goal)?)?;
        Evaluation::of_each_objective(model, policy, |reward| {
            self.totals((&chain, &cycles), reward, roundings)
        })
    }

    /// Each probability of the `chain` has been through this many further `roundings`.
    fn totals(
        &self,
        (chain, cycles): (&Dynamics, &Cycles),
        reward: &Reward,
        roundings: usize,
    ) -> Result<Bounds> {
        let unpaid = reward.zeros()?;
        let rest = self.goal.as_deref().map_or(Rest::Idle(&unpaid), Rest::Goal);
        let structure = Structure::new(chain, (rest, cycles), memory::copied(&unpaid)?)?;
        let proper = memory::copied(&structure.proper)?;
        let mut solver = BlockSolver::new(structure.reduced.clone(), 1.0, roundings, proper)?;
        solver.solve(reward)?;
        bound_plateaus(&mut solver, reward)?;
        let mut bounds = solver.bounds()?;
        if structure.reduced.node_of.contains(&NONE) && reward.may_be_positive() {
            let mut live = chain.live_pairs(rest.goal())?;
            let recurrent = chain.end_components(memory::copied(&cycles.stays)?)?;
            let winning = structure.winning_states(chain, &recurrent, (reward, roundings))?;
            if winning.contains(&true) {
                mark_unbounded(
                    (chain, &cycles.predecessors),
                    (&winning, &structure.resting),
                    &mut live,
                    &mut bounds.values,
                )?;
            }
        }
        Ok(bounds)
    }
}

/// Sets the value to infinity in each state of a chain that can reach a `winning` one. Fails if
/// such a state may also lose without bound.
fn mark_unbounded(
    graph @ (chain, _): (&Dynamics, &Predecessors),
    (winning, resting): (&[bool], &[u32]),
    live: &mut [bool],
    values: &mut [f64],
) -> Result<()> {
    let (mut router, mut route) = (Router::new(chain)?, memory::filled(chain.states, NONE)?);
    router.route(graph, (0..chain.states).filter(|&state| winning[state]), |_| true, &mut route)?;
    router.order.iter().for_each(|&state| values[state as usize] = f64::INFINITY);
    router.route_surely(
        graph,
        |state| winning[state] || resting[state] != NONE,
        live,
        &mut route,
    )?;
    let is_undefined =
        |&state: &usize| values[state] == f64::INFINITY && !router.has_reached(state);
    refuse_states(ModelError::UndefinedTotal, (0..chain.states).filter(is_undefined))
}

pub struct TotalSolver {
    model: Arc<Model>,
    total: Arc<Total>,
    solver: Option<BlockSolver>,
    /// The policy to start from, if it has not been used yet.
    start: Vec<u32>,
    is_first_solve: bool,
}

impl TotalSolver {
    pub fn new(model: Arc<Model>, total: Arc<Total>) -> TotalSolver {
        TotalSolver { model, total, solver: None, start: Vec::new(), is_first_solve: true }
    }

    pub fn start_from(&mut self, policy: &[u32]) -> Result<()> {
        self.start = memory::copied(policy)?;
        Ok(())
    }

    pub fn optimize(&mut self, reward: &Reward, tolerance: Tolerance) -> Result<Optimum> {
        let model = &*self.model;
        // Further rewards share one analysis of the graph, and start from the last policy.
        if let Some(rows) = model.unshared_rows()
            && std::mem::take(&mut self.is_first_solve)
            && tolerance.allows(1.0) > 0.0
            && Path::OptimisticSweeps
                .is_taken(model.states >= 1000 && rows.entries() <= 4 * rows.count())
        {
            let graph = (self.total.rest(model)?, self.total.blocks(model)?);
            let found = if_room(optimistic::optimize((model, rows), graph, reward, tolerance))?;
            if let Some(optimum) = found.flatten() {
                return Ok(optimum);
            }
        }
        let structure = self.total.structure(&self.model, reward)?;
        let known =
            self.solver.take().filter(|known| Arc::ptr_eq(&known.reduced, &structure.reduced));
        let mut solver = known.map_or_else(|| self.solver_for(&structure), Ok)?;
        solver.solve(reward)?;
        bound_plateaus(&mut solver, reward)?;
        let bounds = solver.bounds()?;
        let policy = self.policy_of(&structure, &solver)?;
        self.solver = Some(solver);
        Ok(Optimum { policy, bounds, removable: 0.0 })
    }

    fn solver_for(&mut self, structure: &Structure) -> Result<BlockSolver> {
        let (reduced, mut policy) = (&structure.reduced, memory::copied(&structure.proper)?);
        if !self.start.is_empty() {
            // It is kept wherever it leads to a rest.
            reduced.adopt(&std::mem::take(&mut self.start), &mut policy);
            let graph = (&reduced.dynamics, reduced.predecessors()?);
            Router::new(&reduced.dynamics)?.route(graph, [0], |_| true, &mut policy)?;
        }
        BlockSolver::new(reduced.clone(), 1.0, 0, policy)
    }

    /// Within a loop, every state heads for the one that leaves or rests. Being greedy there could
    /// cycle for ever, as all its pairs are tied.
    fn policy_of(&self, structure: &Structure, solver: &BlockSolver) -> Result<Vec<u32>> {
        let (model, Structure { loops, resting, reduced, .. }) = (&*self.model, structure);
        let mut policy = memory::tabulate(model.states, |state| match reduced.node_of[state] {
            NONE => model.starts[state],
            node => match solver.chosen_pair(node) {
                NONE => resting[state],
                pair if model.pairs_of(state).contains(&(pair as usize)) => pair,
                _ => NONE,
            },
        })?;
        if policy.contains(&NONE) {
            let is_settled =
                |&state: &usize| loops.of_state[state] != NONE && policy[state] != NONE;
            let settled: Vec<usize> = (0..model.states).filter(is_settled).collect();
            let graph = (&**model, &self.total.cycles(model)?.predecessors);
            Router::new(model)?.route(graph, settled, |pair| loops.inner[pair], &mut policy)?;
        }
        Ok(policy)
    }
}
