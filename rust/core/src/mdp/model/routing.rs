//! Steering every state toward a set of states.

use super::NONE;
use super::dynamics::Dynamics;
use crate::Result;
use crate::mdp::graph::{Graph, poll_sometimes};
use crate::runtime::{memory, monitor};
use std::collections::VecDeque;

/// The ways into each state by some of the pairs.
pub struct Predecessors {
    rows: Graph,
    /// The pairs that have each row, if rows are shared.
    users: Option<Graph>,
    owners: Vec<u32>,
}

impl Predecessors {
    pub fn new(dynamics: &Dynamics, active: impl Fn(usize) -> bool) -> Result<Predecessors> {
        let users = dynamics.row_of().map(|row_of| {
            Graph::grouped(dynamics.row_count(), |lists| {
                let pairs = (0..row_of.len()).filter(|&pair| active(pair));
                pairs.for_each(|pair| lists.add(row_of[pair] as usize, pair));
                monitor::poll()
            })
        });
        let users = users.transpose()?;
        let in_use =
            |row| users.as_ref().map_or_else(|| active(row), |all| !all.of(row).is_empty());
        let rows = Graph::grouped(dynamics.states, |lists| {
            (0..dynamics.row_count()).try_for_each(|row| {
                if in_use(row) {
                    dynamics.for_each_in_row(row, |next, _| lists.add(next, row));
                }
                poll_sometimes(row)
            })
        })?;
        Ok(Predecessors { rows, users, owners: dynamics.owners()? })
    }

    #[inline(always)]
    pub fn rows_into(&self, state: usize) -> &[u32] {
        self.rows.of(state)
    }

    /// Calls `visit(state, pair)` for each pair that has the row.
    #[inline(always)]
    pub fn for_each_user(&self, row: usize, mut visit: impl FnMut(usize, usize)) {
        let alone = [row as u32];
        for &pair in self.users.as_ref().map_or(&alone[..], |users| users.of(row)) {
            visit(self.owners[pair as usize] as usize, pair as usize);
        }
    }
}

/// A backward search, whose cost follows the states that it reaches.
pub struct Router {
    /// The states that the last search reached, in order.
    pub order: Vec<u32>,
    /// Each state's place in that order, or [`NONE`].
    pub ranks: Vec<u32>,
    /// For each row, the last search that met it.
    met_in: Vec<u32>,
    search: u32,
}

impl Router {
    pub fn new(dynamics: &Dynamics) -> Result<Router> {
        Ok(Router {
            order: memory::reserved(dynamics.states)?,
            ranks: memory::filled(dynamics.states, NONE)?,
            met_in: memory::filled(dynamics.row_count(), 0)?,
            search: 0,
        })
    }

    pub fn has_reached(&self, state: usize) -> bool {
        self.ranks[state] != NONE
    }

    fn reach(order: &mut Vec<u32>, ranks: &mut [u32], state: usize) {
        ranks[state] = order.len() as u32;
        order.push(state as u32);
    }

    /// Gives each state that can reach the `targets` a `usable` pair that may lead nearer to them:
    /// its pair in `policy` where that will do, and the first one met where that is [`NONE`].
    /// `predecessors` must list every usable pair. The targets keep their pairs.
    pub fn route(
        &mut self,
        (dynamics, predecessors): (&Dynamics, &Predecessors),
        targets: impl IntoIterator<Item = usize>,
        usable: impl Fn(usize) -> bool,
        policy: &mut [u32],
    ) -> Result<()> {
        let Router { order, ranks, met_in, search } = self;
        order.drain(..).for_each(|state| ranks[state as usize] = NONE);
        *search = search.wrapping_add(1);
        targets.into_iter().for_each(|state| Router::reach(order, ranks, state));
        let (mut waiting, mut rerouted, mut next) = (VecDeque::new(), Vec::new(), 0);
        let mut take =
            |order: &mut _, ranks: &mut _, policy: &mut [u32], state: usize, pair: usize| {
                let is_new = std::mem::replace(&mut policy[state], pair as u32) != pair as u32;
                // A pair with one outcome is sure to lead nearer.
                let is_sure = || {
                    dynamics.sparse_rows().is_some_and(|rows| rows.length(dynamics.row(pair)) == 1)
                };
                if is_new && !is_sure() && dynamics.pairs_of(state).len() > 1 {
                    rerouted.push(state as u32);
                }
                Router::reach(order, ranks, state);
            };
        loop {
            while let Some(&state) = order.get(next) {
                for &row in predecessors.rows_into(state as usize) {
                    if std::mem::replace(&mut met_in[row as usize], *search) == *search {
                        continue;
                    }
                    predecessors.for_each_user(row as usize, |state, pair| {
                        if ranks[state] == NONE && usable(pair) {
                            match policy[state] == pair as u32 || policy[state] == NONE {
                                true => take(order, ranks, policy, state, pair),
                                false => waiting.push_back((state as u32, pair as u32)),
                            }
                        }
                    });
                }
                next += 1;
                poll_sometimes(next)?;
            }
            let Some((state, pair)) = waiting.pop_front() else { break };
            if ranks[state as usize] == NONE {
                take(order, ranks, policy, state as usize, pair as usize);
            }
        }
        self.prefer_likely_progress(dynamics, &rerouted, usable, policy)
    }

    /// A pair that only rarely leads nearer could take an astronomical time to arrive.
    fn prefer_likely_progress(
        &self,
        dynamics: &Dynamics,
        states: &[u32],
        usable: impl Fn(usize) -> bool,
        policy: &mut [u32],
    ) -> Result<()> {
        let outlook = |row: usize| {
            let (mut nearest, mut mean) = (NONE, 0.0);
            dynamics.for_each_in_row(row, |next, p| {
                (nearest, mean) =
                    (nearest.min(self.ranks[next]), mean + p * f64::from(self.ranks[next]));
            });
            (nearest, mean)
        };
        let pairs: usize =
            states.iter().map(|&state| dynamics.pairs_of(state as usize).len()).sum();
        let tabled = if pairs > dynamics.row_count() { dynamics.row_count() } else { 0 };
        let table = memory::tabulate(tabled, outlook)?;
        for (place, state) in states.iter().map(|&state| state as usize).enumerate() {
            let mut best = f64::INFINITY;
            for pair in dynamics.pairs_of(state).filter(|&pair| usable(pair)) {
                let row = dynamics.row(pair);
                let (nearest, mean) = table.get(row).copied().unwrap_or_else(|| outlook(row));
                if nearest < self.ranks[state] && mean < best {
                    (best, policy[state]) = (mean, pair as u32);
                }
            }
            poll_sometimes(place)?;
        }
        Ok(())
    }

    /// Routes the states that can reach the targets almost surely, and no others. Clears `usable`
    /// for the pairs that risk the rest.
    pub fn route_surely(
        &mut self,
        (dynamics, predecessors): (&Dynamics, &Predecessors),
        is_target: impl Fn(usize) -> bool,
        usable: &mut [bool],
        policy: &mut [u32],
    ) -> Result<()> {
        let (mut lost, mut choices) = (memory::filled(dynamics.states, false)?, Vec::new());
        loop {
            let targets = (0..dynamics.states).filter(|&state| is_target(state));
            self.route((dynamics, predecessors), targets, |pair| usable[pair], policy)?;
            let mut fresh: Vec<usize> =
                (0..dynamics.states).filter(|&at| !lost[at] && !self.has_reached(at)).collect();
            if fresh.is_empty() {
                return Ok(());
            }
            if choices.is_empty() {
                // A pair that only stays put leads to no target.
                choices = memory::tabulate(dynamics.states, |state| {
                    let moves = |&pair: &usize| usable[pair] && dynamics.can_move(state, pair);
                    dynamics.pairs_of(state).filter(moves).count()
                })?;
            }
            fresh.iter().for_each(|&state| lost[state] = true);
            while let Some(dead_end) = fresh.pop() {
                for &row in predecessors.rows_into(dead_end) {
                    predecessors.for_each_user(row as usize, |state, pair| {
                        if std::mem::take(&mut usable[pair]) && !lost[state] {
                            choices[state] -= 1;
                            if choices[state] == 0 && !is_target(state) {
                                lost[state] = true;
                                fresh.push(state);
                            }
                        }
                    });
                }
                poll_sometimes(dead_end)?;
            }
        }
    }
}
