//! A model's figures, laid out so that work on a policy runs across eight states at a time.
//!
//! A *table* holds one number for each state and action: for each block of eight states, one
//! vector for each action. States past the last are padding that nothing visits.

use crate::Result;
use crate::mdp::model::Model;
use crate::mdp::wide::{WIDTH, Wide, flat, flat_mut, largest_magnitude};
use crate::runtime::memory;
use std::sync::Arc;

pub type Table = Vec<Wide>;

pub struct Tables {
    pub model: Arc<Model>,
    pub blocks: usize,
    pub rewards: Vec<Table>,
    /// The largest magnitude of each objective's rewards.
    pub largest: Vec<f64>,
    /// One vector for each block.
    pub initial: Vec<Wide>,
    /// For a small model, the discount times the probability of each next state: a table for each.
    pub moves: Option<Vec<Wide>>,
}

impl Tables {
    pub fn new(model: Arc<Model>) -> Result<Tables> {
        let (states, actions) = (model.states, model.actions);
        let blocks = states.div_ceil(WIDTH);
        let words =
            (WIDTH * blocks) as u128 * (actions as u128 * (20 + model.objectives as u128) + 16);
        memory::require_room(8 * words, "a gradient method on this model")?;
        let mut initial = vec![Wide::ZERO; blocks];
        flat_mut(&mut initial)[..states].copy_from_slice(&model.initial);
        let largest = (0..model.objectives).map(|i| largest_magnitude(model.reward(i))).collect();
        let mut tables = Tables {
            model: model.clone(),
            blocks,
            rewards: Vec::new(),
            largest,
            initial,
            moves: None,
        };
        for objective in 0..model.objectives {
            tables.rewards.push(tables.pack(|pair| model.reward(objective)[pair])?);
        }
        if states <= 64 && states * states * actions <= 1 << 20 {
            let size = tables.len() * WIDTH;
            let mut moves = memory::filled(states * tables.len(), Wide::ZERO)?;
            for pair in 0..model.pairs() {
                let place = tables.place(pair / actions, pair % actions);
                model.for_each_next(pair, |next, p| {
                    flat_mut(&mut moves)[next * size + place] += model.discount * p
                });
            }
            tables.moves = Some(moves);
        }
        Ok(tables)
    }

    /// The vectors in a table.
    pub fn len(&self) -> usize {
        self.blocks * self.model.actions
    }

    pub fn zeros(&self) -> Result<Table> {
        memory::filled(self.len(), Wide::ZERO)
    }

    #[inline(always)]
    fn place(&self, state: usize, action: usize) -> usize {
        (state / WIDTH * self.model.actions + action) * WIDTH + state % WIDTH
    }

    /// The table of `figure(state * actions + action)`.
    pub fn pack(&self, figure: impl Fn(usize) -> f64) -> Result<Table> {
        let mut table = self.zeros()?;
        self.pack_into(&mut table, figure);
        Ok(table)
    }

    pub fn pack_into(&self, table: &mut [Wide], figure: impl Fn(usize) -> f64) {
        let (cells, actions) = (flat_mut(table), self.model.actions);
        for state in 0..self.model.states {
            for action in 0..actions {
                cells[self.place(state, action)] = figure(state * actions + action);
            }
        }
    }

    /// Appends a table's numbers, state by state.
    pub fn unpack_onto(&self, table: &[Wide], out: &mut Vec<f64>) {
        let cells = flat(table);
        for state in 0..self.model.states {
            out.extend((0..self.model.actions).map(|action| cells[self.place(state, action)]));
        }
    }

    pub fn unpack(&self, table: &[Wide]) -> Result<Vec<f64>> {
        let mut out = memory::reserved(self.model.pairs())?;
        self.unpack_onto(table, &mut out);
        Ok(out)
    }

    /// Each state's sum over the actions of the product of two tables.
    pub fn average(&self, shares: &[Wide], table: &[Wide], out: &mut [Wide]) {
        let actions = self.model.actions;
        vectorized!(|isa| for (block, out) in out.iter_mut().enumerate() {
            let (shares, table) =
                (&shares[block * actions..][..actions], &table[block * actions..][..actions]);
            let mut sum = Wide::ZERO;
            for (share, &entry) in shares.iter().zip(table) {
                sum = share.mul_add(isa, entry, sum);
            }
            *out = sum;
        });
    }

    /// A table with each state's entries multiplied by its own factor.
    pub fn scale(&self, factors: &[Wide], table: &[Wide], out: &mut [Wide]) {
        let actions = self.model.actions;
        vectorized!(|isa| for (block, &factor) in factors.iter().enumerate() {
            for (out, entry) in
                out[block * actions..][..actions].iter_mut().zip(&table[block * actions..])
            {
                *out = entry.mul_add(isa, factor, Wide::ZERO);
            }
        });
    }
}
