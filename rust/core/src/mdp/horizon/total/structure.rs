//! What the graph alone says of a total: where a run can rest, where it cannot help going on for
//! ever, and which loops pay nothing.

use crate::Result;
use crate::mdp::horizon::answers::name_states;
use crate::mdp::horizon::gain::GainSolver;
use crate::mdp::horizon::reward::Reward;
use crate::mdp::linear::Tolerance;
use crate::mdp::model::components::EndComponents;
use crate::mdp::model::reduced::Reduced;
use crate::mdp::model::routing::{Predecessors, Router};
use crate::mdp::model::{Dynamics, NONE};
use crate::runtime::memory;
use std::sync::Arc;

/// Where a run may end.
#[derive(Clone, Copy)]
pub enum Rest<'a> {
    /// On reaching a state with this flag.
    Goal(&'a [bool]),
    /// In an end component of the pairs with this flag, which pay nothing in any objective.
    Idle(&'a [bool]),
}

pub struct Structure {
    /// Whether each pair pays nothing. The rest holds for any reward with these zeros.
    pub free: Vec<bool>,
    /// The end components of those pairs.
    pub loops: EndComponents,
    /// The ways into each state within its loop.
    pub within_loops: Predecessors,
    /// For each state in which a run may rest, the pair that it takes there; else [`NONE`].
    pub resting: Vec<u32>,
    /// The states that can rest almost surely, with each loop as one node. A stop is a rest.
    pub reduced: Arc<Reduced>,
    /// A choice for each node, by which every run rests.
    pub proper: Vec<u32>,
}

/// Whether each pair can be taken: a goal state's never is.
pub fn live_pairs(dynamics: &Dynamics, rest: Rest) -> Result<Vec<bool>> {
    let mut live = memory::filled(dynamics.pairs(), true)?;
    if let Rest::Goal(goal) = rest {
        let reached = (0..goal.len()).filter(|&state| goal[state]);
        reached.for_each(|state| live[dynamics.pairs_of(state)].fill(false));
    }
    Ok(live)
}

impl Structure {
    pub fn new(dynamics: &Dynamics, rest: Rest, free: Vec<bool>) -> Result<Structure> {
        let mut usable = live_pairs(dynamics, rest)?;
        let loops =
            dynamics.end_components(memory::tabulate(free.len(), |at| free[at] & usable[at])?)?;
        let first_in = |inner: &[bool]| {
            memory::tabulate(dynamics.states, |state| {
                dynamics.pairs_of(state).find(|&pair| inner[pair]).map_or(NONE, |pair| pair as u32)
            })
        };
        let resting = match rest {
            Rest::Goal(goal) => {
                memory::tabulate(
                    goal.len(),
                    |at| if goal[at] { dynamics.starts[at] } else { NONE },
                )?
            }
            Rest::Idle(idle) if idle == free => first_in(&loops.inner)?,
            Rest::Idle(idle) => first_in(&dynamics.end_components(memory::copied(idle)?)?.inner)?,
        };
        let (mut router, mut route) =
            (Router::new(dynamics)?, memory::filled(resting.len(), NONE)?);
        let predecessors = Predecessors::new(dynamics, |pair| usable[pair])?;
        router.route_surely(
            (dynamics, &predecessors),
            |at| resting[at] != NONE,
            &mut usable,
            &mut route,
        )?;
        drop(predecessors);
        // Numbered outward from the rests, a sweep meets each node after those that it leads to.
        let groups = loops.merged(router.order.iter().map(|&state| state as usize))?;
        let rests =
            |group: usize| groups.members.of(group).iter().any(|&at| resting[at as usize] != NONE);
        let kept = |pair: usize| usable[pair] && !loops.inner[pair];
        let reduced = Reduced::new(dynamics, &groups, kept, 1, |group| rests(group).then_some(0))?;
        // A loop leaves as the member does that the search reached first.
        let mut met = memory::filled(loops.count, false)?;
        for &state in &router.order {
            let met = met.get_mut(loops.of_state[state as usize] as usize);
            if met.is_some_and(|met| std::mem::replace(met, true)) {
                route[state as usize] = NONE;
            }
        }
        let mut proper = reduced.first_choices()?;
        reduced.adopt(&route, &mut proper);
        let within_loops = Predecessors::new(dynamics, |pair| loops.inner[pair])?;
        Ok(Structure { free, loops, within_loops, resting, reduced: Arc::new(reduced), proper })
    }

    /// Whether each state is in an end component in which some policy gains without bound. Fails if
    /// the best gain of one with rewards of both signs is zero, since its sum need not settle.
    /// `recurrent` holds the end components of all live pairs.
    pub fn winning_states(
        &self,
        dynamics: &Dynamics,
        recurrent: &EndComponents,
        (reward, depth): (&Reward, usize),
    ) -> Result<Vec<bool>> {
        let pays =
            |pair: usize| recurrent.inner[pair] && reward.values[pair] + reward.error(pair) > 0.0;
        let mut suspect = vec![false; recurrent.count];
        for state in (0..dynamics.states).filter(|&state| dynamics.pairs_of(state).any(pays)) {
            suspect[recurrent.of_state[state] as usize] = true;
        }
        if !suspect.contains(&true) {
            return Ok(Vec::new());
        }
        let is_suspect =
            |&state: &usize| suspect.get(recurrent.of_state[state] as usize) == Some(&true);
        let groups = self.loops.merged((0..dynamics.states).filter(is_suspect))?;
        let kept = |pair: usize| recurrent.inner[pair] && !self.loops.inner[pair];
        let reduced = Arc::new(Reduced::new(dynamics, &groups, kept, 0, |_| None)?);
        let gains =
            GainSolver::new(reduced.clone(), depth)?.solve(reward, Tolerance::Relative(0.0))?;
        let mut gain_of = Vec::new();
        reduced.blocks().zip(gains).for_each(|((nodes, _), gain)| gain_of.resize(nodes.end, gain));
        let gain = |state: usize| gain_of.get(reduced.node_of[state] as usize);
        let unsettled =
            |&state: &usize| gain(state).is_some_and(|gain| gain.low <= 0.0 && gain.high >= 0.0);
        require!(
            !(0..dynamics.states).any(|state| unsettled(&state)),
            "the total is undefined: a policy can cycle for ever through {}, with gains and losses \
             that cancel. Give a discount below 1 or a horizon, or charge a little for each step",
            name_states((0..dynamics.states).filter(unsettled))
        );
        memory::tabulate(dynamics.states, |state| gain(state).is_some_and(|gain| gain.low > 0.0))
    }
}
