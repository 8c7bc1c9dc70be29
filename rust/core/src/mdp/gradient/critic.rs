//! Exact evaluation of one policy after another: one solve for the visits, which give every
//! objective's return, and one for the values of the weighted reward.

use super::tables::Tables;
use crate::Result;
use crate::mdp::linear::front::invert;
use crate::mdp::linear::{System, Tolerance};
use crate::mdp::model::Policy;
use crate::mdp::wide::{F64x8, flat, flat_mut};
use crate::runtime::memory;

/// Far below what any number of gradient steps resolves.
const ACCURACY: f64 = 1e-11;

pub enum Critic {
    /// The inverse of the transpose of `I - discount * P`, a row for each state; and the values.
    Small(Vec<F64x8>, Vec<F64x8>),
    Large(Box<Large>),
}

pub struct Large {
    system: System,
    values: Vec<f64>,
    visits: Vec<f64>,
    /// One number for each pair.
    scratch: Vec<f64>,
}

impl Critic {
    pub fn new(tables: &Tables) -> Result<Critic> {
        let model = &tables.model;
        if tables.moves.is_some() {
            let zeros = |len| vec![F64x8::ZERO; len];
            return Ok(Critic::Small(zeros(model.states * tables.blocks), zeros(tables.blocks)));
        }
        Ok(Critic::Large(Box::new(Large {
            system: System::new(model.clone(), true)?,
            values: vec![0.0; model.states],
            visits: model.initial.clone(),
            scratch: memory::filled(model.pairs(), 0.0)?,
        })))
    }

    pub fn follow(&mut self, tables: &Tables, shares: &[F64x8]) -> Result<()> {
        let (blocks, actions) = (tables.blocks, tables.model.actions);
        match self {
            Critic::Small(matrix, _) => {
                let moves = tables.moves.as_deref().expect("a small model has them");
                vectorized!(|isa| {
                    for (next, row) in matrix.chunks_exact_mut(blocks).enumerate() {
                        for (block, entries) in row.iter_mut().enumerate() {
                            let moves = &moves[(next * blocks + block) * actions..][..actions];
                            let mut sum = F64x8::ZERO;
                            for (p, &share) in
                                moves.iter().zip(&shares[block * actions..][..actions])
                            {
                                sum = p.mul_add(isa, share, sum);
                            }
                            *entries = sum.mul_add(isa, F64x8::splat(-1.0), F64x8::ZERO);
                        }
                        flat_mut(row)[next] += 1.0;
                    }
                    // A constant stride lets the compiler unroll the rows.
                    match blocks {
                        1 => invert(isa, matrix, 1, 0),
                        2 => invert(isa, matrix, 2, 0),
                        3 => invert(isa, matrix, 3, 0),
                        4 => invert(isa, matrix, 4, 0),
                        _ => invert(isa, matrix, blocks, 0),
                    }
                });
                Ok(())
            }
            Critic::Large(large) => {
                large.scratch.clear();
                tables.unpack_onto(shares, &mut large.scratch);
                large.system.follow(Policy::Shares(&large.scratch))
            }
        }
    }

    /// The discounted share of time in each state.
    pub fn visits(&mut self, tables: &Tables, out: &mut [F64x8]) -> Result<()> {
        let (out, states) = (flat_mut(out), tables.model.states);
        match self {
            Critic::Small(inverse, _) => vectorized!(|isa| {
                let mut total = 0.0;
                for (out, row) in out.iter_mut().zip(inverse.chunks_exact(tables.blocks)) {
                    let mut sum = F64x8::ZERO;
                    for (entries, &initial) in row.iter().zip(&tables.initial) {
                        sum = entries.mul_add(isa, initial, sum);
                    }
                    *out = sum.sum();
                    total += *out;
                }
                let factor = 1.0 / total;
                out.iter_mut().for_each(|share| *share *= factor);
            }),
            Critic::Large(large) => {
                large.system.visits(&mut large.visits, ACCURACY)?;
                out[..states].copy_from_slice(&large.visits);
            }
        }
        Ok(())
    }

    /// For each pair, the discounted value of the next state under each state's `reward`, up to a
    /// constant.
    pub fn look_ahead(
        &mut self,
        tables: &Tables,
        reward: &[F64x8],
        out: &mut [F64x8],
    ) -> Result<()> {
        let (model, blocks) = (&*tables.model, tables.blocks);
        let reward = &flat(reward)[..model.states];
        match self {
            Critic::Small(inverse, values) => {
                let moves = tables.moves.as_deref().expect("a small model has them");
                vectorized!(|isa| {
                    for (block, values) in values.iter_mut().enumerate() {
                        let mut sum = F64x8::ZERO;
                        for (state, &reward) in reward.iter().enumerate() {
                            sum = inverse[state * blocks + block].mul_add(
                                isa,
                                F64x8::splat(reward),
                                sum,
                            );
                        }
                        *values = sum;
                    }
                    out.fill(F64x8::ZERO);
                    // Four next states at a time, so that each sum is loaded and stored less often.
                    let (len, (fours, rest)) =
                        (out.len(), flat(values)[..model.states].as_chunks::<4>());
                    let table = |next: usize| &moves[next * len..][..len];
                    for (index, values) in fours.iter().enumerate() {
                        let tables = [
                            table(4 * index),
                            table(4 * index + 1),
                            table(4 * index + 2),
                            table(4 * index + 3),
                        ];
                        for (cell, sum) in out.iter_mut().enumerate() {
                            for (table, &value) in tables.iter().zip(values) {
                                *sum = table[cell].mul_add(isa, F64x8::splat(value), *sum);
                            }
                        }
                    }
                    for (next, &value) in (4 * fours.len()..).zip(rest) {
                        for (sum, p) in out.iter_mut().zip(table(next)) {
                            *sum = p.mul_add(isa, F64x8::splat(value), *sum);
                        }
                    }
                });
            }
            Critic::Large(large) => {
                let magnitudes =
                    reward.iter().zip(&large.visits).map(|(reward, share)| reward.abs() * share);
                let collected = magnitudes.sum::<f64>() / (1.0 - model.discount);
                large.system.values(
                    reward,
                    &mut large.values,
                    Tolerance::Relative(ACCURACY),
                    collected,
                )?;
                model.look_ahead(model.discount, &large.values, &mut large.scratch)?;
                tables.pack_into(out, |pair| large.scratch[pair]);
            }
        }
        Ok(())
    }
}
