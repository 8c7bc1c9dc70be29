//! The model, and the checks that it passes on its way in.

use super::rows::{Rows, Writer, piece_rows, product_work};
use super::wide::dot;
use crate::Result;
use crate::numeric::reduce;
use crate::runtime::simd::Isa;
use crate::runtime::{memory, parallel};
use std::ops::Range;

/// With room to multiply by a weight and by the horizon.
const LARGEST_REWARD: f64 = 1e100;

/// A row whose sum is this near to 1 is left as it is.
const EXACT: f64 = 2.0 * f64::EPSILON;

/// Row `state * actions + action` is the law of the next state; zero for an unavailable action.
pub enum Transitions {
    Dense(Vec<f64>),
    Sparse(Rows),
}

/// All of a model but its transitions.
pub struct Outline<'a> {
    pub states: usize,
    pub actions: usize,
    pub discount: f64,
    /// Objective by objective.
    pub rewards: &'a [f64],
    /// Already a probability vector.
    pub initial: &'a [f64],
    pub allowed: Option<&'a [bool]>,
}

pub struct Model {
    pub states: usize,
    pub actions: usize,
    pub objectives: usize,
    pub discount: f64,
    pub transitions: Transitions,
    /// Objective by objective; zero for an unavailable action.
    pub rewards: Vec<f64>,
    pub initial: Vec<f64>,
    pub allowed: Vec<bool>,
    /// A row's product with a vector is off by at most this many epsilons of the vector's size,
    /// which counts the rounding in the row's own sum.
    pub(super) depth: usize,
}

/// What to multiply a row of probabilities by, if its sum differs from 1 only by rounding.
#[inline]
pub fn normaliser(sum: f64, nonzeros: usize) -> Option<f64> {
    let error = (sum - 1.0).abs();
    if error <= EXACT {
        return Some(1.0);
    }
    (error <= (5e-5 * nonzeros as f64).min(1e-3) + 1e-12).then(|| 1.0 / sum)
}

/// The sum and the number of nonzeros, or the place of an entry that is no probability.
#[inline(always)]
pub(super) fn survey(row: &[f64]) -> std::result::Result<(f64, usize), usize> {
    let fine = |p: f64| (0.0..=1.001).contains(&p);
    let (sum, positive, good) = if row.len() < 32 {
        let step = |(sum, positive, good), &p: &f64| {
            (sum + p, positive + usize::from(p > 0.0), good + usize::from(fine(p)))
        };
        row.iter().fold((0.0, 0, 0), step)
    } else {
        (reduce::sum(row), reduce::count(row, |p| p > 0.0), reduce::count(row, fine))
    };
    if good == row.len() {
        return Ok((sum, positive));
    }
    Err(row.iter().position(|&p| !fine(p)).unwrap_or(0))
}

/// A checked copy of a law on the states, which sums to 1.
pub fn initial_law(initial: &[f64]) -> Result<Vec<f64>> {
    let (sum, nonzeros) = survey(initial).map_err(|state| {
        invalid!("initial[{state}] is {}; a probability must be from 0 to 1", initial[state])
    })?;
    let factor = normaliser(sum, nonzeros).ok_or_else(|| {
        invalid!("initial sums to {sum}; it must be a probability for each state")
    })?;
    memory::tabulate(initial.len(), |state| factor * initial[state])
}

impl Model {
    /// `transitions` has the shape (states, actions, states). If most are zero, it is kept sparse.
    pub fn dense(outline: Outline, transitions: &[f64]) -> Result<Model> {
        let mut model = Model::from_outline(outline)?;
        let (states, pairs) = (model.states, model.pairs());
        assert_eq!(transitions.len(), pairs * states);
        let row = |pair: usize| &transitions[pair * states..][..states];
        memory::require_room(64 * pairs as u128, "this model")?;
        let piece = piece_rows(pairs, transitions.len());
        let checks = parallel::map(parallel::spans(pairs, piece), pairs * states / 8, |pairs| {
            pairs.map(|pair| model.check_row(pair, row(pair), |place| place)).collect()
        })?;
        let checks: Vec<(f64, usize)> =
            checks.into_iter().flat_map(|piece: Vec<_>| piece).collect();
        if checks.iter().map(|check| check.1).sum::<usize>() <= transitions.len() / 8 {
            let length = |pair: usize| checks[pair].1;
            let rows = Rows::build(pairs, states, length, |pairs, writer| {
                for pair in pairs.filter(|&pair| length(pair) > 0) {
                    for (column, &p) in row(pair).iter().enumerate().filter(|(_, p)| **p > 0.0) {
                        writer.push(column as u32, checks[pair].0 * p);
                    }
                }
                Ok(())
            })?;
            return Ok(model.with_rows(rows));
        }
        memory::require_room(8 * transitions.len() as u128, "this model")?;
        let mut copy = memory::reserved(transitions.len())?;
        let pieces = copy.spare_capacity_mut()[..transitions.len()].chunks_mut(piece * states);
        parallel::map(pieces.enumerate(), pairs * states / 8, |(index, slots)| {
            for (pair, slots) in (index * piece..).zip(slots.chunks_mut(states)) {
                let (factor, row) = (checks[pair].0, row(pair));
                for_lanes!([slots], [row], |_| slots.write(factor * row));
            }
            Ok(())
        })?;
        // SAFETY: the loop succeeded, so it wrote every row.
        unsafe { copy.set_len(transitions.len()) };
        model.transitions = Transitions::Dense(copy);
        model.depth = states.min(states / 20 + 14);
        Ok(model)
    }

    /// From the three arrays of a compressed-row matrix of shape (states * actions, states).
    pub fn sparse<Index: Copy + Into<i64> + Sync>(
        outline: Outline,
        starts: &[Index],
        columns: &[Index],
        values: &[f64],
    ) -> Result<Model> {
        let model = Model::from_outline(outline)?;
        let (states, pairs) = (model.states, model.pairs());
        let index = |value: Index| value.into() as usize;
        let rises = move |(&start, &end): (&Index, &Index)| index(start) <= index(end);
        require!(
            starts.len() == pairs + 1
                && vectorized!(|_| starts
                    .iter()
                    .zip(&starts[1..])
                    .fold(true, |all, ends| all & rises(ends)))
                && index(starts[pairs]) <= columns.len().min(values.len()),
            "transitions is not a well-formed sparse matrix; see its check_format method"
        );
        let places = |pairs: Range<usize>| index(starts[pairs.start])..index(starts[pairs.end]);
        let length = |pair| if model.allowed[pair] { places(pair..pair + 1).len() } else { 0 };
        let needs_no_change = |pair: usize| {
            let row = &values[places(pair..pair + 1)];
            model.allowed[pair] && row.len() < 32 && (row.iter().sum::<f64>() - 1.0).abs() <= EXACT
        };
        let copy_row = |pair: usize, writer: &mut Writer| {
            let (columns, values) =
                (&columns[places(pair..pair + 1)], &values[places(pair..pair + 1)]);
            if let Some(column) =
                columns.iter().map(|&to| to.into()).find(|&to| to as usize >= states)
            {
                return Err(invalid!(
                    "row {pair} of transitions has an entry in column {column}, and there are \
                     {states} states"
                ));
            }
            let (factor, _) = model.check_row(pair, values, |place| index(columns[place]))?;
            if model.allowed[pair] {
                writer.extend(
                    columns.iter().zip(values).map(|(&to, p)| (index(to) as u32, factor * p)),
                );
            }
            Ok(())
        };
        let rows = Rows::build(pairs, states, length, |pairs, writer| {
            for first in pairs.clone().step_by(64) {
                // Short rows are far quicker to check and copy many at a time.
                let mut group = first..pairs.end.min(first + 64);
                let (columns, values) =
                    (&columns[places(group.clone())], &values[places(group.clone())]);
                if group.clone().all(needs_no_change)
                    && reduce::count(values, |p| p >= 0.0) == values.len()
                    && reduce::count(columns, move |to| index(to) < states) == columns.len()
                {
                    writer
                        .extend(columns.iter().zip(values).map(|(&to, &p)| (index(to) as u32, p)));
                } else {
                    group.try_for_each(|pair| copy_row(pair, writer))?;
                }
            }
            Ok(())
        })?;
        Ok(model.with_rows(rows))
    }

    fn with_rows(self, rows: Rows) -> Model {
        Model { depth: rows.longest() * 3 / 4 + 2, transitions: Transitions::Sparse(rows), ..self }
    }

    fn from_outline(outline: Outline) -> Result<Model> {
        let Outline { states, actions, discount, rewards, initial, allowed } = outline;
        let pairs = states * actions;
        assert!(pairs > 0 && !rewards.is_empty() && rewards.len() % pairs == 0);
        assert!(initial.len() == states && (0.0..1.0).contains(&discount));
        require!(
            pairs < u32::MAX as usize,
            "the model has {pairs} pairs of a state and an action; the limit is 2^32 - 2"
        );
        let mut allowed = allowed.map_or_else(|| memory::filled(pairs, true), memory::copied)?;
        let mut rewards = memory::copied(rewards)?;
        let unusual = reduce::first_failure(&rewards, |reward| reward.abs() <= LARGEST_REWARD)?;
        for (place, &reward) in rewards.iter().enumerate().skip(unusual.unwrap_or(usize::MAX)) {
            let pair = place % pairs;
            require!(
                reward.abs() <= LARGEST_REWARD || reward == f64::NEG_INFINITY,
                "rewards has {reward:e} for state {}, action {} (objective {}); it must be a number \
                 within 1e100 of zero, or -inf for an unavailable action",
                pair / actions,
                pair % actions,
                place / pairs
            );
            allowed[pair] &= reward != f64::NEG_INFINITY;
        }
        if reduce::first_failure(&allowed, |allowed| allowed)?.is_some() {
            if let Some(state) = allowed.chunks(actions).position(|row| !row.contains(&true)) {
                return Err(invalid!(
                    "state {state} has no available action; allow one, such as a move to itself \
                     with no reward"
                ));
            }
            for rewards in rewards.chunks_mut(pairs) {
                for_lanes!([rewards], [allowed], |_| *rewards =
                    if allowed { *rewards } else { 0.0 });
            }
        }
        Ok(Model {
            states,
            actions,
            objectives: rewards.len() / pairs,
            discount,
            transitions: Transitions::Dense(Vec::new()),
            rewards,
            initial: memory::copied(initial)?,
            allowed,
            depth: 0,
        })
    }

    /// What to multiply the row by, and how many nonzeros it will then have.
    #[inline(always)]
    fn check_row(
        &self,
        pair: usize,
        row: &[f64],
        column: impl Fn(usize) -> usize,
    ) -> Result<(f64, usize)> {
        let name = || format!("state {}, action {}", pair / self.actions, pair % self.actions);
        let (sum, nonzeros) = survey(row).map_err(|place| {
            invalid!(
                "transitions has {} for {}, next state {}; a probability must be from 0 to 1",
                row[place],
                name(),
                column(place)
            )
        })?;
        match (normaliser(sum, nonzeros), self.allowed[pair]) {
            (Some(factor), true) => Ok((factor, nonzeros)),
            (Some(_), false) => Ok((0.0, 0)),
            (None, false) if nonzeros == 0 => Ok((0.0, 0)),
            (None, _) => Err(invalid!(
                "transitions sum to {sum} for {}; they must sum to 1, or be all zero for an action \
                 that allowed= or a reward of -inf makes unavailable",
                name()
            )),
        }
    }

    pub fn pairs(&self) -> usize {
        self.states * self.actions
    }

    /// Fails unless a dozen more vectors over the states fit, which is the most that any solver
    /// allocates between these checks.
    pub(super) fn require_scratch(&self) -> Result<()> {
        memory::require_room(12 * 8 * self.states as u128, "solving this model")
    }

    /// One objective's rewards.
    pub fn reward(&self, objective: usize) -> &[f64] {
        &self.rewards[objective * self.pairs()..][..self.pairs()]
    }

    /// How many transition probabilities are stored.
    pub fn entries(&self) -> usize {
        match &self.transitions {
            Transitions::Dense(values) => values.len(),
            Transitions::Sparse(rows) => rows.entries(),
        }
    }

    /// The mean of `values` over the next state.
    #[inline(always)]
    pub(super) fn expect(&self, isa: Isa, pair: usize, values: &[f64]) -> f64 {
        match &self.transitions {
            Transitions::Dense(all) => dot(isa, &all[pair * self.states..][..self.states], values),
            Transitions::Sparse(rows) => rows.dot(pair, values),
        }
    }

    /// Calls `visit(next state, probability)` for each stored transition.
    pub(super) fn for_each_next(&self, pair: usize, mut visit: impl FnMut(usize, f64)) {
        match &self.transitions {
            Transitions::Dense(all) => {
                let row = &all[pair * self.states..][..self.states];
                row.iter().enumerate().for_each(|(next, &p)| visit(next, p));
            }
            Transitions::Sparse(rows) => {
                rows.row(pair).for_each(|(next, p)| visit(next as usize, p))
            }
        }
    }

    /// The discount times the mean of `values` over the next state, for every pair.
    pub fn look_ahead(&self, values: &[f64], out: &mut [f64]) -> Result<()> {
        let piece = piece_rows(self.pairs(), self.entries());
        let work = product_work(self.entries());
        parallel::map(out.chunks_mut(piece).enumerate(), work, |(index, out)| {
            vectorized!(|isa| for (pair, out) in (index * piece..).zip(out) {
                if let Transitions::Sparse(rows) = &self.transitions {
                    rows.prefetch_after(pair..pair + 1);
                }
                *out = self.discount * self.expect(isa, pair, values);
            });
            Ok(())
        })
        .map(drop)
    }
}
