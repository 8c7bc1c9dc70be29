//! The Markov chain that a policy makes of a model, and its products with vectors.

use crate::Result;
use crate::mdp::model::rows::{Rows, piece_rows, product_work};
use crate::mdp::model::{Model, Policy, Transitions};
use crate::mdp::paths::Path;
use crate::mdp::wide::{accumulate, add_scaled};
use crate::runtime::{memory, monitor, parallel};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// The matrix itself, which averages values.
    Values,
    /// Its transpose, which moves probability.
    Visits,
}

pub struct Chain {
    pub model: Arc<Model>,
    /// Each state's row under the policy.
    transitions: Transitions,
    /// The policy, if it is deterministic; else empty.
    chosen: Vec<u32>,
    /// The roundings in a mean over the policy's pairs.
    mixing: usize,
    /// Partial sums of a transposed product.
    partial: Vec<f64>,
}

impl Chain {
    /// It must be given a policy before use.
    pub fn new(model: Arc<Model>) -> Chain {
        let transitions = Transitions::Dense(Vec::new());
        Chain { model, transitions, chosen: Vec::new(), mixing: 0, partial: Vec::new() }
    }

    /// Returns whether anything changed.
    pub fn follow(&mut self, policy: Policy) -> Result<bool> {
        let model = &*self.model;
        let states = model.states;
        self.mixing = policy.roundings(model);
        let old = std::mem::take(&mut self.chosen);
        let new = if let Policy::Pairs(chosen) = policy { chosen } else { &[] };
        let comparable = !old.is_empty() && !new.is_empty();
        let differs = |state: usize| !comparable || old[state] != new[state];
        if comparable && old == new {
            self.chosen = old;
            return Ok(false);
        }
        match (&*model.transitions, &mut self.transitions) {
            (Transitions::Dense(all), Transitions::Dense(matrix)) => {
                if matrix.is_empty() {
                    *matrix = memory::filled(states * states, 0.0)?;
                }
                let piece = piece_rows(states, all.len());
                let pieces = matrix.chunks_mut(piece * states).enumerate();
                parallel::map(pieces, product_work(all.len()), |(index, rows)| {
                    for (state, row) in (index * piece..).zip(rows.chunks_mut(states)) {
                        if differs(state) {
                            mix_rows(model, all, policy, state, row);
                        }
                    }
                    Ok(())
                })?;
            }
            (Transitions::Sparse(rows), own) => {
                let is_patched = match own {
                    Transitions::Sparse(copy) if comparable => patch(copy, model, rows, &old, new),
                    _ => false,
                };
                if !is_patched {
                    // Free the old rows first, to keep the peak low.
                    *own = Transitions::Dense(Vec::new());
                    *own = Transitions::Sparse(copy_rows(model, rows, policy)?);
                }
            }
            _ => unreachable!("a dense model has a dense chain"),
        }
        self.chosen = memory::copied(new)?;
        Ok(true)
    }

    pub fn entries(&self) -> usize {
        self.transitions.entries()
    }

    /// Calls `visit(next state, probability)`, perhaps several times for one next state.
    #[inline(always)]
    pub fn for_each_next(&self, state: usize, mut visit: impl FnMut(usize, f64)) {
        let states = self.model.states;
        match &self.transitions {
            Transitions::Dense(matrix) => {
                let row = &matrix[state * states..][..states];
                row.iter().enumerate().for_each(|(next, &p)| visit(next, p));
            }
            Transitions::Sparse(rows) => {
                rows.row(state).for_each(|(next, p)| visit(next as usize, p))
            }
        }
    }

    /// How many roundings one entry of a product on the values' side may take.
    pub fn roundings(&self) -> usize {
        match &self.transitions {
            _ if !self.chosen.is_empty() => self.model.roundings,
            Transitions::Sparse(rows) => rows.longest() / 2 + self.model.roundings + self.mixing,
            _ => self.model.roundings + 2 * self.mixing,
        }
    }

    pub fn multiply(&mut self, side: Side, vector: &[f64], out: &mut [f64]) -> Result<()> {
        monitor::poll()?;
        match side {
            // A solve starts from zero, and may need only a dozen products.
            Side::Values if vector.iter().all(|&value| value == 0.0) => {
                out.fill(0.0);
                Ok(())
            }
            Side::Values => self.transitions.multiply(0, 1.0, vector, out),
            Side::Visits => self.spread(vector, out),
        }
    }

    fn spread(&mut self, mass: &[f64], out: &mut [f64]) -> Result<()> {
        let (states, entries) = (self.model.states, self.entries());
        // Each part sums into a vector of its own. Their number does not depend on the threads.
        let parts = 1 << (entries >> 16).min(entries / (4 * states)).clamp(1, 16).ilog2();
        if self.partial.len() != (parts - 1) * states {
            self.partial = memory::filled((parts - 1) * states, 0.0)?;
        }
        let sums = std::iter::once(&mut *out).chain(self.partial.chunks_mut(states));
        let (transitions, size) = (&self.transitions, states.div_ceil(parts));
        parallel::map(sums.enumerate(), product_work(entries), |(part, sum)| {
            sum.fill(0.0);
            let share = (part * size).min(states)..((part + 1) * size).min(states);
            for stretch in parallel::spans(share.len(), 16 * piece_rows(states, entries)) {
                let from = (share.start + stretch.start..share.start + stretch.end)
                    .map(|state| (state, mass[state]));
                let sum = &mut *sum;
                match transitions {
                    Transitions::Dense(matrix) => vectorized!(|isa| for (state, mass) in from {
                        add_scaled(isa, sum, mass, &matrix[state * states..]);
                    }),
                    Transitions::Sparse(rows) => from.for_each(|(state, mass)| {
                        rows.prefetch_after(state..state + 1);
                        rows.scatter(state, mass, sum);
                    }),
                }
                monitor::poll()?;
            }
            Ok(())
        })?;
        self.partial.chunks(states).for_each(|part| accumulate(out, 1.0, part));
        Ok(())
    }
}

/// Sets `row` to the mean of a state's dense rows. Reading them side by side, a stretch at a time,
/// keeps more loads in flight.
fn mix_rows(model: &Model, all: &[f64], policy: Policy, state: usize, row: &mut [f64]) {
    let (states, mut parts) = (row.len(), Vec::new());
    policy.for_each(model, state, |pair, share| {
        parts.push((&all[model.row(pair) * states..], share))
    });
    let (stretches, rest) = row.as_chunks_mut::<32>();
    rest.fill(0.0);
    vectorized!(|isa| {
        for (index, stretch) in stretches.iter_mut().enumerate() {
            let mut sum = [0.0; 32];
            for &(part, share) in &parts {
                add_scaled(isa, &mut sum, share, &part[32 * index..]);
            }
            *stretch = sum;
        }
        for &(part, share) in &parts {
            add_scaled(isa, rest, share, &part[states - rest.len()..]);
        }
    })
}

/// Swaps in the rows that changed, if they are few and fit where the old ones lie.
fn patch(copy: &mut Rows, model: &Model, rows: &Rows, old: &[u32], new: &[u32]) -> bool {
    let changed: Vec<usize> = (0..new.len()).filter(|&state| old[state] != new[state]).collect();
    let row = |state: usize| model.row_in(state, new[state] as usize);
    let all_fit = changed.iter().all(|&state| copy.length(state) >= rows.length(row(state)));
    let patches = all_fit && Path::PatchedChain.is_taken(changed.len() <= new.len() / 3);
    if patches {
        changed.iter().for_each(|&state| copy.replace(state, rows, row(state)));
    }
    patches
}

fn copy_rows(model: &Model, rows: &Rows, policy: Policy) -> Result<Rows> {
    let (states, is_scattered) = (model.states, rows.should_prefetch() && !model.shares_rows());
    // Where nearly all rows have the same length, zeros make up the others, so that any row fits.
    let is_even = 20 * rows.entries() >= 19 * rows.longest() * rows.count();
    let pads = matches!(policy, Policy::Pairs(_)) && Path::PatchedChain.is_taken(is_even);
    let length = |state| {
        if pads {
            return rows.longest();
        }
        let mut length = 0;
        policy.for_each(model, state, |pair, _| length += rows.length(model.row_in(state, pair)));
        length
    };
    Rows::build(states, states, length, |range, writer| {
        for state in range {
            if is_scattered {
                rows.prefetch_start(model.starts[(state + 32).min(states)] as usize);
                policy.for_each(model, (state + 16).min(states - 1), |pair, _| rows.prefetch(pair));
            }
            policy.for_each(model, state, |pair, share| {
                let row = rows.row(model.row_in(state, pair));
                let missing = if pads { rows.longest() - row.len() } else { 0 };
                writer.extend(row.map(|(next, p)| (next, share * p)));
                (0..missing).for_each(|_| writer.push(state as u32, 0.0));
            });
        }
        Ok(())
    })
}
