//! Which states are linked to which.

use crate::Result;
use crate::runtime::{memory, monitor};

/// Calls its second argument with each state that its first leads to.
pub trait Successors: Fn(usize, &mut dyn FnMut(usize)) {}

impl<F: Fn(usize, &mut dyn FnMut(usize))> Successors for F {}

pub fn poll_sometimes(step: usize) -> Result<()> {
    if step % 2048 == 2047 { monitor::poll() } else { Ok(()) }
}

/// Lists of neighbours, side by side.
pub struct Graph {
    pub starts: Vec<usize>,
    pub neighbours: Vec<u32>,
}

impl Graph {
    /// Each state's predecessors, in order. `successors` may repeat a state, and gives `edges` in all.
    pub fn reversed(states: usize, edges: usize, successors: impl Successors) -> Result<Graph> {
        Graph::distinct(states, edges, successors)?.transposed()
    }

    /// Each state's successors and predecessors, and itself, in order.
    pub fn undirected(states: usize, edges: usize, successors: impl Successors) -> Result<Graph> {
        let forward = Graph::distinct(states, edges, successors)?;
        let backward = forward.transposed()?;
        Graph::reversed(states, 2 * forward.neighbours.len() + states, |state, visit| {
            visit(state);
            for &other in forward.of(state).iter().chain(backward.of(state)) {
                visit(other as usize);
            }
        })
    }

    fn distinct(states: usize, edges: usize, successors: impl Successors) -> Result<Graph> {
        let mut graph =
            Graph { starts: memory::reserved(states + 1)?, neighbours: memory::reserved(edges)? };
        let mut last_seen = memory::filled(states, u32::MAX)?;
        graph.starts.push(0);
        for state in 0..states {
            successors(state, &mut |next| {
                if std::mem::replace(&mut last_seen[next], state as u32) != state as u32 {
                    graph.neighbours.push(next as u32);
                }
            });
            graph.starts.push(graph.neighbours.len());
            poll_sometimes(state)?;
        }
        Ok(graph)
    }

    fn transposed(&self) -> Result<Graph> {
        // Shifted by one, so that filling the lists leaves each entry at the start of the next.
        let mut starts = memory::filled(self.states() + 2, 0)?;
        for state in 0..self.states() {
            self.of(state).iter().for_each(|&next| starts[next as usize + 2] += 1);
            poll_sometimes(state)?;
        }
        (1..starts.len()).for_each(|place| starts[place] += starts[place - 1]);
        let mut neighbours = memory::filled(self.neighbours.len(), 0)?;
        for state in 0..self.states() {
            for &next in self.of(state) {
                neighbours[starts[next as usize + 1]] = state as u32;
                starts[next as usize + 1] += 1;
            }
            poll_sometimes(state)?;
        }
        starts.pop();
        Ok(Graph { starts, neighbours })
    }

    pub fn states(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn of(&self, state: usize) -> &[u32] {
        &self.neighbours[self.starts[state]..self.starts[state + 1]]
    }

    /// Appends the unseen states that `seed` leads to, nearest first. Returns the widest level.
    pub fn search(&self, seed: usize, seen: &mut [bool], order: &mut Vec<u32>) -> Result<usize> {
        let (mut next, mut widest) = (order.len(), 0);
        if !std::mem::replace(&mut seen[seed], true) {
            order.push(seed as u32);
        }
        while next < order.len() {
            let level = next..order.len();
            (next, widest) = (level.end, widest.max(level.len()));
            for place in level {
                for &neighbour in self.of(order[place] as usize) {
                    if !std::mem::replace(&mut seen[neighbour as usize], true) {
                        order.push(neighbour);
                    }
                }
                poll_sometimes(place)?;
            }
        }
        Ok(widest)
    }

    /// Whether a symmetric graph is like a chain or a grid, whose factors stay sparse. Each level of
    /// a search separates the graph, and eliminating a separator costs the cube of its size.
    pub fn is_narrow(&self) -> Result<bool> {
        let states = self.states();
        memory::require_room(8 * states as u128, "solving this model")?;
        // The ordering leaves such hubs to the end, so they need not be searched through.
        let hub = (10.0 * (states as f64).sqrt()) as usize;
        let mut seen: Vec<bool> = (0..states).map(|state| self.of(state).len() > hub).collect();
        let hubs = seen.iter().filter(|&&hub| hub).count();
        let (mut order, mut cost) =
            (Vec::with_capacity(states), (hubs * hubs) as f64 * states as f64);
        for seed in 0..states {
            cost += (self.search(seed, &mut seen, &mut order)? as f64).powi(3);
        }
        // With hardly more edges than states, the graph is nearly a forest.
        Ok(cost <= 5000.0 * self.neighbours.len() as f64
            || self.neighbours.len() <= 13 * states / 4)
    }
}
