//! A Gauss-Seidel sweep over one block, compiled to a list of operations that all have one form.
//! A protocol's states have few pairs and outcomes, so plain loops spend their time on mispredicted
//! branches. A sweep that is repeated is several times quicker without them.
//!
//! It only estimates, since it ignores rounding. [`super::optimistic`] proves the bounds, and keeps
//! them in the states' slots.

use crate::Result;
use crate::mdp::graph::poll_sometimes;
use crate::mdp::model::{Model, NONE, Rows};
use crate::numeric::elementary::at_least;
use crate::runtime::{memory, monitor, parallel};

/// A lower and an upper bound.
pub type Interval = [f64; 2];

/// A slot, and what its value is multiplied by.
type Term = (u32, f64);

/// The larger of the value in `rival` and the weighted sum of those in `slots`.
struct Operation {
    weights: [f64; 2],
    slots: [u32; 2],
    rival: u32,
}

pub struct CompiledSweep {
    /// A slot for each state, then one that holds 1, one that holds minus infinity, and one for the
    /// result of each operation.
    pub values: Vec<Interval>,
    /// The states that the sweep reads before it updates them. It writes no other state's slot.
    pub feedback: Vec<usize>,
    /// The slot of each one's new value.
    updates: Vec<u32>,
    operations: Vec<Operation>,
    /// Where each state's latest value is. It is [`NONE`] until a state of the block has been met.
    slot_of: Vec<u32>,
}

impl CompiledSweep {
    /// All values start at zero. The model's states and entries together must be fewer than [`NONE`].
    pub fn new(model: &Model) -> Result<CompiledSweep> {
        // An operation takes in at least one entry. Room that is not used is never touched.
        let (states, most) = (model.states, model.entries());
        let (mut values, operations) =
            (memory::reserved(states + 2 + most)?, memory::reserved(most)?);
        values.resize(states, [0.0; 2]);
        values.extend([[1.0; 2], [f64::NEG_INFINITY; 2]]);
        let slot_of = memory::tabulate(states, |state| state as u32)?;
        Ok(CompiledSweep { values, feedback: Vec::new(), updates: Vec::new(), operations, slot_of })
    }

    pub fn compile(
        &mut self,
        (model, rows): (&Model, &Rows),
        rewards: &[f64],
        block: &[u32],
    ) -> Result<()> {
        let (one, nothing) = (model.states as u32, model.states as u32 + 1);
        let CompiledSweep { values, feedback, updates, operations, slot_of } = self;
        feedback.clear();
        operations.clear();
        block.iter().for_each(|&state| slot_of[state as usize] = NONE);
        let add = |operations: &mut Vec<Operation>, first: Term, second: Term, rival: u32| {
            operations.push(Operation {
                weights: [first.1, second.1],
                slots: [first.0, second.0],
                rival,
            });
            nothing + operations.len() as u32
        };
        for (place, state) in block.iter().map(|&state| state as usize).enumerate() {
            let mut best = nothing;
            for pair in model.pairs_of(state) {
                // A stored zero may point to a later block.
                let terms = rows.row(pair).filter(|&(_, p)| p > 0.0).map(|(next, p)| {
                    if slot_of[next as usize] == NONE {
                        slot_of[next as usize] = next;
                        feedback.push(next as usize);
                    }
                    (slot_of[next as usize], p)
                });
                let mut terms = terms.chain((rewards[pair] != 0.0).then_some((one, rewards[pair])));
                let mut sum = terms.next().expect("a row sums to 1");
                // A lone term has the weight 1, up to rounding.
                let Some(mut last) = terms.next() else {
                    best = if best == nothing {
                        sum.0
                    } else {
                        add(operations, sum, (one, 0.0), best)
                    };
                    continue;
                };
                for term in terms {
                    (sum, last) = ((add(operations, sum, last, nothing), 1.0), term);
                }
                best = add(operations, sum, last, best);
            }
            slot_of[state] = best;
            poll_sometimes(place)?;
        }
        *updates = feedback.iter().map(|&state| slot_of[state]).collect();
        block.iter().for_each(|&state| slot_of[state as usize] = state);
        values.resize(nothing as usize + 1 + operations.len(), [0.0; 2]);
        Ok(())
    }

    /// Frees all else, so that the answer can reuse that memory.
    pub fn into_values(self) -> Vec<Interval> {
        self.values
    }

    #[inline(never)]
    pub fn run(&mut self) -> Result<()> {
        let (values, mut result) = (&mut self.values[..], self.slot_of.len() + 2);
        for operations in self.operations.chunks(parallel::TILE) {
            for &Operation { weights: [p, q], slots, rival } in operations {
                let (x, y, rival) =
                    (values[slots[0] as usize], values[slots[1] as usize], values[rival as usize]);
                values[result] = [
                    at_least(p * x[0] + q * y[0], rival[0]),
                    at_least(p * x[1] + q * y[1], rival[1]),
                ];
                result += 1;
            }
            monitor::poll()?;
        }
        for (&state, &slot) in self.feedback.iter().zip(&self.updates) {
            values[state] = values[slot as usize];
        }
        Ok(())
    }
}
