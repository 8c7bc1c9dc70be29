//! The pairs together with their rows of probabilities.

use super::NONE;
use super::pairs::Pairs;
use super::reduced::Derived;
use super::rows::{Rows, piece_rows, product_work};
use super::sharing::are_consecutive;
use crate::Result;
use crate::mdp::wide::dot;
use crate::runtime::simd::Isa;
use crate::runtime::{memory, parallel};
use std::ops::Deref;
use std::sync::Arc;

/// Each row is a distribution of the next state.
pub enum Transitions {
    Dense(Vec<f64>),
    Sparse(Rows),
}

impl Transitions {
    fn row_count(&self, states: usize) -> usize {
        match self {
            Transitions::Dense(values) => values.len() / states,
            Transitions::Sparse(rows) => rows.count(),
        }
    }

    /// How many probabilities are stored.
    pub fn entries(&self) -> usize {
        match self {
            Transitions::Dense(values) => values.len(),
            Transitions::Sparse(rows) => rows.entries(),
        }
    }

    /// Sets `out` to `factor` times the mean of `values` under each row from `first` on.
    pub fn multiply(
        &self,
        first: usize,
        factor: f64,
        values: &[f64],
        out: &mut [f64],
    ) -> Result<()> {
        let states = values.len();
        let entries = self.entries().div_ceil(self.row_count(states)) * out.len();
        let piece = piece_rows(out.len(), entries);
        parallel::map(out.chunks_mut(piece).enumerate(), product_work(entries), |(index, out)| {
            let first = first + index * piece;
            match self {
                Transitions::Sparse(rows) => rows.multiply(first, factor, values, out),
                Transitions::Dense(all) => {
                    let slots = (first..).zip(&mut *out);
                    vectorized!(|isa| for (row, out) in slots {
                        *out = factor * dot(isa, &all[row * states..][..states], values);
                    })
                }
            }
            Ok(())
        })
        .map(drop)
    }
}

/// Which row each pair has, where identical rows are stored once.
pub(super) struct SharedRows {
    pub row_of: Vec<u32>,
    /// Each state's first row if its pairs have consecutive ones, or else [`NONE`].
    first_rows: Vec<u32>,
}

pub struct Dynamics {
    index: Pairs,
    pub transitions: Arc<Transitions>,
    /// None if each pair has the row of its own number.
    pub(super) shared: Option<SharedRows>,
    /// A row's product with a vector is off by at most this many epsilons of the vector's size,
    /// which counts the rounding in the row's own sum.
    pub(in crate::mdp) roundings: usize,
    pub(super) derived: Derived,
}

impl Deref for Dynamics {
    type Target = Pairs;

    #[inline(always)]
    fn deref(&self) -> &Pairs {
        &self.index
    }
}

impl Dynamics {
    pub(in crate::mdp) fn new(
        index: Pairs,
        transitions: Arc<Transitions>,
        row_of: Option<Vec<u32>>,
    ) -> Result<Dynamics> {
        let roundings = match &*transitions {
            Transitions::Dense(_) => index.states.min(index.states / 20 + 14),
            Transitions::Sparse(rows) => rows.longest() * 3 / 4 + 2,
        };
        let shared = row_of.map(|row_of| SharedRows::new(&index, row_of)).transpose()?;
        Ok(Dynamics { index, transitions, shared, roundings, derived: Derived::default() })
    }

    /// Only the pairs `kept`, which `index` lists. The rows are shared, not copied.
    pub fn restricted(&self, index: Pairs, kept: &[u32]) -> Result<Dynamics> {
        assert!(index.states == self.states && index.pairs() == kept.len());
        let row_of = memory::tabulate(kept.len(), |pair| self.row(kept[pair] as usize) as u32)?;
        Dynamics::new(index, self.transitions.clone(), Some(row_of))
    }

    pub fn shares_rows(&self) -> bool {
        self.shared.is_some()
    }

    /// Each pair's row, unless that is its own number.
    pub fn row_of(&self) -> Option<&[u32]> {
        self.shared.as_ref().map(|shared| &shared.row_of[..])
    }

    #[inline(always)]
    pub fn row(&self, pair: usize) -> usize {
        self.shared.as_ref().map_or(pair, |shared| shared.row_of[pair] as usize)
    }

    /// The row of one of a state's pairs, if they all have consecutive rows.
    #[inline(always)]
    pub(super) fn consecutive_row(&self, state: usize, pair: usize) -> Option<usize> {
        let Some(shared) = &self.shared else { return Some(pair) };
        let first = shared.first_rows[state];
        (first != NONE).then(|| first as usize + pair - self.starts[state] as usize)
    }

    /// As [`Dynamics::row`], but often without its cache miss.
    #[inline(always)]
    pub(in crate::mdp) fn row_in(&self, state: usize, pair: usize) -> usize {
        self.consecutive_row(state, pair).unwrap_or_else(|| self.row(pair))
    }

    pub fn row_count(&self) -> usize {
        self.transitions.row_count(self.states)
    }

    pub fn entries(&self) -> usize {
        self.transitions.entries()
    }

    #[inline(always)]
    pub(in crate::mdp) fn sparse_rows(&self) -> Option<&Rows> {
        match &*self.transitions {
            Transitions::Dense(_) => None,
            Transitions::Sparse(rows) => Some(rows),
        }
    }

    /// The sparse rows, if each pair has the row of its own number.
    pub(in crate::mdp) fn unshared_rows(&self) -> Option<&Rows> {
        self.sparse_rows().filter(|_| !self.shares_rows())
    }

    /// Fails unless a dozen more vectors over the states fit, which is the most that any solver
    /// allocates between these checks.
    pub(in crate::mdp) fn require_scratch(&self) -> Result<()> {
        memory::require_room(12 * 8 * self.states as u128, "solving this model")
    }

    /// The mean of `values` under a row.
    #[inline(always)]
    pub(in crate::mdp) fn mean(&self, isa: Isa, row: usize, values: &[f64]) -> f64 {
        match &*self.transitions {
            Transitions::Dense(all) => dot(isa, &all[row * self.states..][..self.states], values),
            Transitions::Sparse(rows) => rows.dot(row, values),
        }
    }

    /// Calls `visit(next state, probability)` for each positive probability of a row.
    #[inline(always)]
    pub(in crate::mdp) fn for_each_in_row(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        match &*self.transitions {
            Transitions::Dense(all) => {
                let entries = all[row * self.states..][..self.states].iter().enumerate();
                entries.filter(|entry| *entry.1 > 0.0).for_each(|(next, &p)| visit(next, p));
            }
            Transitions::Sparse(rows) => {
                let entries = rows.row(row).filter(|entry| entry.1 > 0.0);
                entries.for_each(|(next, p)| visit(next as usize, p));
            }
        }
    }

    /// Calls `visit(next state, probability)` for each positive probability of a pair.
    #[inline(always)]
    pub fn for_each_next(&self, pair: usize, visit: impl FnMut(usize, f64)) {
        self.for_each_in_row(self.row(pair), visit);
    }

    /// Whether a pair of the state can lead to another state.
    #[inline(always)]
    pub(in crate::mdp) fn can_move(&self, state: usize, pair: usize) -> bool {
        let (row, moves) = (self.row(pair), |(next, p): (usize, f64)| next != state && p > 0.0);
        match &*self.transitions {
            Transitions::Dense(all) => {
                all[row * self.states..][..self.states].iter().copied().enumerate().any(moves)
            }
            Transitions::Sparse(rows) => rows.row(row).any(|(next, p)| moves((next as usize, p))),
        }
    }

    /// How many positive probabilities a row has.
    #[inline(always)]
    pub(in crate::mdp) fn support(&self, row: usize) -> usize {
        let mut count = 0;
        self.for_each_in_row(row, |_, _| count += 1);
        count
    }

    /// The discount times the mean of `values` over the next state, for every pair.
    pub fn look_ahead(&self, discount: f64, values: &[f64], out: &mut [f64]) -> Result<()> {
        assert_eq!(values.len(), self.states);
        let Some(row_of) = self.row_of() else {
            return self.transitions.multiply(0, discount, values, &mut out[..self.pairs()]);
        };
        let mut means = memory::filled(self.row_count(), 0.0)?;
        self.transitions.multiply(0, discount, values, &mut means)?;
        out.iter_mut().zip(row_of).for_each(|(out, &row)| *out = means[row as usize]);
        Ok(())
    }
}

impl SharedRows {
    fn new(index: &Pairs, row_of: Vec<u32>) -> Result<SharedRows> {
        let first_rows = memory::tabulate(index.states, |state| {
            let rows = &row_of[index.pairs_of(state)];
            rows.first().filter(|_| are_consecutive(rows)).copied().unwrap_or(NONE)
        })?;
        Ok(SharedRows { row_of, first_rows })
    }
}
