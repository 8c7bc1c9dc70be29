//! The symbolic half of a multifrontal factorisation: an order of elimination that keeps the factors
//! sparse, and the tree of dense fronts that it leads to.

use super::front::{PANEL, panel_size};
use crate::mdp::graph::{Graph, poll_sometimes};
use crate::mdp::wide::WIDTH;
use crate::runtime::{memory, monitor, parallel};
use crate::{Error, Result};
use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::Duration;

const NONE: u32 = u32::MAX;

/// Consecutive steps of the elimination, and the later ones that they touch.
pub struct Front {
    pub pivots: Range<usize>,
    /// Where its later steps lie in [`SymbolicLu::later`].
    pub later: Range<usize>,
    /// Where its entries of the matrix lie in [`SymbolicLu::cells`].
    pub cells: Range<usize>,
    /// Where its factors lie.
    pub factors: Range<usize>,
    pub children: usize,
}

impl Front {
    pub fn size(&self) -> usize {
        self.pivots.len() + self.later.len()
    }
}

#[derive(Default)]
pub struct SymbolicLu {
    /// The state eliminated at each step.
    pub order: Vec<u32>,
    /// Children come before their parent.
    pub fronts: Vec<Front>,
    pub later: Vec<u32>,
    /// Beside each of `later`: its row in the parent's front.
    pub in_parent: Vec<u32>,
    /// Each entry's place in its front.
    pub cells: Vec<usize>,
    /// The pattern, and for each of its edges an index into `cells`. None for a dense matrix.
    pub pattern: Option<(Graph, Vec<usize>)>,
    /// Runs of whole subtrees, which can be factorised side by side.
    pub runs: Vec<Range<usize>>,
}

fn factor_count(pivots: usize, size: usize) -> usize {
    parallel::spans(pivots, PANEL).map(|panel| panel_size(panel.len(), size - panel.end)).sum()
}

/// A factorisation that was not planned, since it would take too long or too much memory.
pub struct Declined {
    pub multiplications: f64,
    /// The refusal, if memory was the reason.
    pub shortage: Option<Error>,
}

/// Declines unless so many numbers fit, with a quarter to spare.
fn require_numbers(numbers: usize, multiplications: f64) -> std::result::Result<(), Declined> {
    memory::require_room(10 * numbers as u128, "factorising this slowly mixing model")
        .map_err(|error| Declined { multiplications, shortage: Some(error) })
}

impl SymbolicLu {
    pub fn dense(states: usize) -> std::result::Result<SymbolicLu, Declined> {
        require_numbers(2 * states * states, (states as f64).powi(3) / 3.0)?;
        let factors = 0..factor_count(states, states);
        let front = Front { pivots: 0..states, later: 0..0, cells: 0..0, factors, children: 0 };
        let order = (0..states as u32).collect();
        Ok(SymbolicLu { order, fronts: vec![front], ..SymbolicLu::default() })
    }

    /// For an undirected `graph`, if factorising takes at most `budget` multiplications.
    pub fn sparse(graph: Graph, budget: f64) -> Result<std::result::Result<SymbolicLu, Declined>> {
        let (order, steps, figures) = minimum_degree(&graph)?;
        let multiplications = figures.n_mult_subs_lu as f64;
        let factors = 3 * figures.lnz + 2 * graph.neighbours.len() + 16 * graph.states();
        // The working fronts, and the graphs beside the factors, take about as much again.
        let numbers = 8 * (factors + 2 * figures.d_max.pow(2)) / 5;
        if let Err(declined) = require_numbers(numbers, multiplications) {
            return Ok(Err(declined));
        }
        if multiplications > budget {
            return Ok(Err(Declined { multiplications, shortage: None }));
        }
        let (order, parents) = postorder(&order, &elimination_tree(&graph, &order, &steps));
        let mut steps = vec![0; order.len()];
        order.iter().enumerate().for_each(|(step, &state)| steps[state as usize] = step as u32);
        let mut plan = SymbolicLu { order, ..SymbolicLu::default() };
        plan.gather_fronts(&graph, &steps, &parents)?;
        plan.place_entries(graph, &steps)?;
        Ok(Ok(plan))
    }

    /// Each step joins the front of its last child if that adds few zeros, or else starts one.
    fn gather_fronts(&mut self, graph: &Graph, steps: &[u32], parents: &[u32]) -> Result<()> {
        let (mut waiting, mut fresh): (Vec<usize>, Vec<u32>) = (Vec::new(), Vec::new());
        // The newest front that lists each step, and the zeros that merging has put in that front.
        let (mut listed_in, mut zeros) = (vec![usize::MAX; steps.len()], 0);
        for (step, &state) in self.order.iter().enumerate() {
            let is_child =
                |&&front: &&usize| parents[self.fronts[front].pivots.end - 1] == step as u32;
            let children = waiting.iter().rev().take_while(is_child).count();
            let (first_child, newest) =
                (waiting.len() - children, self.fronts.len().wrapping_sub(1));
            let own = graph.of(state as usize).iter().map(|&other| steps[other as usize]);
            let siblings = &waiting[first_child..waiting.len() - children.min(1)];
            let inherited =
                siblings.iter().flat_map(|&front| &self.later[self.fronts[front].later.clone()]);
            let mark = if children > 0 { newest } else { self.fronts.len() };
            fresh.clear();
            fresh.extend(own.chain(inherited.copied()).filter(|&other| {
                other as usize > step
                    && std::mem::replace(&mut listed_in[other as usize], mark) != mark
            }));
            waiting.truncate(first_child);
            let merges = children > 0 && {
                let last = &self.fronts[newest];
                let (pivots, size) = (last.pivots.len(), last.later.len() + fresh.len());
                zeros += fresh.len() * pivots;
                fresh.is_empty() || zeros <= 64.max(pivots * size / 8)
            };
            if merges {
                let last = &mut self.fronts[newest];
                self.later.extend(&fresh);
                (last.pivots.end, last.later.end) = (step + 1, self.later.len());
                last.children += children - 1;
            } else {
                if children > 0 {
                    let kept = &self.later[self.fronts[newest].later.clone()];
                    fresh.extend(kept.iter().filter(|&&other| other as usize > step));
                }
                fresh.iter().for_each(|&other| listed_in[other as usize] = self.fronts.len());
                let later = self.later.len()..self.later.len() + fresh.len();
                self.later.extend(&fresh);
                self.fronts.push(Front {
                    pivots: step..step + 1,
                    later,
                    cells: 0..0,
                    factors: 0..0,
                    children,
                });
                zeros = 0;
            }
            waiting.push(self.fronts.len() - 1);
            poll_sometimes(step)?;
        }
        // A front's list still holds the steps that later became its own pivots.
        for front in &mut self.fronts {
            let later = &mut self.later[front.later.clone()];
            later.sort_unstable();
            front.later.start += later.partition_point(|&step| (step as usize) < front.pivots.end);
        }
        Ok(())
    }

    /// Works out where each entry, each child's update and each factor goes.
    fn place_entries(&mut self, graph: Graph, steps: &[u32]) -> Result<()> {
        let mut slots = vec![0; graph.neighbours.len()];
        self.in_parent = vec![0; self.later.len()];
        let cost = |front: &Front| (front.pivots.len() + 8) * front.size().pow(2) + 500;
        let run_cost = (self.fronts.iter().map(cost).sum::<usize>() / 16).max(1 << 21);
        // For each front that awaits its parent: itself, the first of its subtree, and their cost.
        let mut waiting: Vec<(usize, usize, usize)> = Vec::new();
        let mut runs: Vec<(Range<usize>, usize)> = Vec::new();
        let (mut rows, mut stored) = (vec![0; steps.len()], 0);
        for index in 0..self.fronts.len() {
            let front = &self.fronts[index];
            let later = self.later[front.later.clone()].iter().map(|&step| step as usize);
            front.pivots.clone().chain(later).enumerate().for_each(|(row, step)| rows[step] = row);
            let (mut first, mut total) = (index, cost(front));
            for (child, start, below) in waiting.drain(waiting.len() - front.children..) {
                for place in self.fronts[child].later.clone() {
                    self.in_parent[place] = rows[self.later[place] as usize] as u32;
                }
                (first, total) = (first.min(start), total + below);
            }
            waiting.push((index, first, total));
            if total <= run_cost {
                runs.truncate(runs.partition_point(|(run, _)| run.start < first));
                runs.push((first..index + 1, total));
            }
            let (stride, first_cell) = (front.size().next_multiple_of(WIDTH), self.cells.len());
            for step in front.pivots.clone() {
                let state = self.order[step] as usize;
                for (edge, &other) in (graph.starts[state]..).zip(graph.of(state)) {
                    let (other, other_step) = (other as usize, steps[other as usize] as usize);
                    if other_step >= step {
                        slots[edge] = self.cells.len();
                        self.cells.push(rows[step] * stride + rows[other_step]);
                    }
                    if other_step > step {
                        let back = graph.of(other).partition_point(|&x| (x as usize) < state);
                        slots[graph.starts[other] + back] = self.cells.len();
                        self.cells.push(rows[other_step] * stride + rows[step]);
                    }
                }
            }
            let end = stored + factor_count(front.pivots.len(), front.size());
            let front = &mut self.fronts[index];
            (front.cells, front.factors, stored) = (first_cell..self.cells.len(), stored..end, end);
            poll_sometimes(index)?;
        }
        runs.dedup_by(|(next, cost), (run, total)| {
            let joins = run.end == next.start && *total + *cost <= run_cost;
            if joins {
                (run.end, *total) = (next.end, *total + *cost);
            }
            joins
        });
        self.runs = runs.into_iter().map(|(run, _)| run).collect();
        self.pattern = Some((graph, slots));
        Ok(())
    }
}

/// The state at each step, the step of each state, and what the elimination will cost.
fn minimum_degree(graph: &Graph) -> Result<(Vec<usize>, Vec<usize>, amd::Info)> {
    let words = 6 * graph.neighbours.len() + 16 * graph.states();
    memory::require_room(8 * words as u128, "ordering the states of this model")?;
    let neighbours: Vec<usize> = graph.neighbours.iter().map(|&state| state as usize).collect();
    let pattern = Arc::new((graph.starts.clone(), neighbours));
    let order = move || {
        let (starts, neighbours) = &*pattern;
        amd::order(starts.len() - 1, starts, neighbours, &Default::default())
            .expect("the graph is well formed")
    };
    // The ordering cannot be cancelled, so a long one runs where it can be abandoned.
    if graph.neighbours.len() > 1 << 17 {
        let ((sender, receiver), task) = (mpsc::channel(), order.clone());
        if std::thread::Builder::new().spawn(move || sender.send(task()).ok()).is_ok() {
            loop {
                match receiver.recv_timeout(Duration::from_millis(10)) {
                    Ok(ordering) => return Ok(ordering),
                    Err(mpsc::RecvTimeoutError::Timeout) => monitor::poll()?,
                    Err(mpsc::RecvTimeoutError::Disconnected) => break,
                }
            }
        }
    }
    Ok(order())
}

/// For each step, the first later step that it touches.
fn elimination_tree(graph: &Graph, order: &[usize], steps: &[usize]) -> Vec<u32> {
    let (mut parents, mut ancestors) = (vec![NONE; order.len()], vec![NONE; order.len()]);
    for (step, &state) in order.iter().enumerate() {
        for &other in graph.of(state) {
            let mut node = steps[other as usize];
            while node < step {
                let above = std::mem::replace(&mut ancestors[node], step as u32);
                if above == NONE {
                    parents[node] = step as u32;
                }
                node = above as usize;
            }
        }
    }
    parents
}

/// The same elimination, renumbered so that every subtree is consecutive; and its parents.
fn postorder(order: &[usize], parents: &[u32]) -> (Vec<u32>, Vec<u32>) {
    let count = order.len();
    let parent = |step: usize| (parents[step] as usize).min(count);
    let mut sizes = vec![1; count + 1];
    (0..count).for_each(|step| sizes[parent(step)] += sizes[step]);
    // Each subtree takes the last free places of its parent's, with its root at the end.
    let (mut places, mut free) = (vec![NONE; count + 1], vec![count as u32; count + 1]);
    let (mut states, mut new_parents) = (vec![0; count], vec![NONE; count]);
    for step in (0..count).rev() {
        let place = free[parent(step)] - 1;
        free[parent(step)] -= sizes[step];
        (places[step], free[step]) = (place, place);
        states[place as usize] = order[step] as u32;
        new_parents[place as usize] = places[parent(step)];
    }
    (states, new_parents)
}
