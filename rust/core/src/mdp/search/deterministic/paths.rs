//! With one initial state and deterministic transitions, a deterministic policy follows a single
//! path. An action can be ruled out if every path through it breaks a limit, as for constrained
//! shortest paths. Without this, the front of the Deep Sea Treasure benchmark is out of reach. Its
//! relaxation is weak, since a mixture can always put a small share on a path that breaks the limit
//! by far.

use super::restriction::Restriction;
use crate::mdp::Tolerance;
use crate::mdp::horizon::Horizon;
use crate::mdp::model::Model;
use crate::mdp::search::master::Cut;
use crate::mdp::search::oracle::Oracle;
use crate::mdp::utility::Term;
use crate::runtime::{memory, monitor};
use crate::{Error, Result};

/// This pruning is skipped if the number of steps times the number of pairs is larger.
const MOST_WORK: usize = 1 << 26;

/// The one next state of a pair, if it has only one.
fn next_state(model: &Model, pair: usize) -> Option<usize> {
    let (mut last, mut count) = (0, 0);
    model.for_each_next(pair, |next, _| (last, count) = (next, count + 1));
    (count == 1).then_some(last)
}

struct Paths<'a> {
    start: usize,
    /// The model of each step. A stationary policy first reaches a state within as many steps as
    /// there are states.
    steps: Vec<&'a Model>,
    horizon: &'a Horizon,
    discount: f64,
}

impl Paths<'_> {
    /// A pair's next state, and what it adds to the limit's return.
    fn step(&self, model: &Model, pair: usize, limit: &Term) -> (usize, f64) {
        let counts = !matches!(self.horizon, Horizon::Average);
        let reward = if counts { limit.factor * model.reward(limit.objective)[pair] } else { 0.0 };
        (next_state(model, pair).expect("the moves are certain"), reward)
    }

    /// With a finite horizon, the highest return from each state after each step.
    fn backward(&self, terminal: &[f64], limit: &Term) -> Result<Vec<Vec<f64>>> {
        let states = self.steps[0].states;
        let last =
            memory::tabulate(states, |at| limit.factor * terminal[limit.objective * states + at])?;
        let mut values = vec![last];
        for model in self.steps[1..].iter().rev() {
            let later = values.last().expect("the terminal values");
            let best = |state: usize| {
                let steps = model.pairs_of(state).map(|pair| self.step(model, pair, limit));
                steps
                    .map(|(next, reward)| reward + self.discount * later[next])
                    .fold(f64::MIN, f64::max)
            };
            values.push(memory::tabulate(states, best)?);
        }
        values.reverse();
        Ok(values)
    }

    /// Whether some path through each pair meets the limit; with a finite horizon, for each period.
    /// `later` holds the highest return from each state: for each period, or once for all.
    fn usable(&self, later: &[Vec<f64>], limit: &Term) -> Result<Vec<bool>> {
        let (states, pairs) = (self.steps[0].states, self.steps[0].pairs());
        let goal = self.horizon.goal();
        let mut usable = memory::filled(later.len() * pairs, false)?;
        let (mut earned, mut weight) = (memory::filled(states, f64::NEG_INFINITY)?, 1.0);
        earned[self.start] = 0.0;
        for (step, model) in self.steps.iter().enumerate() {
            let (period, mut after) =
                (step.min(later.len() - 1), memory::filled(states, f64::NEG_INFINITY)?);
            let is_live =
                |&state: &usize| earned[state].is_finite() && !goal.is_some_and(|goal| goal[state]);
            for state in (0..states).filter(is_live) {
                for pair in model.pairs_of(state) {
                    let (next, reward) = self.step(model, pair, limit);
                    let so_far = earned[state] + weight * reward;
                    let rest = weight * self.discount * later[period][next];
                    let rounding =
                        1e-9 * (earned[state].abs() + (weight * reward).abs() + rest.abs());
                    usable[period * pairs + pair] |= so_far + rest + rounding >= limit.level;
                    after[next] = after[next].max(so_far);
                }
            }
            (earned, weight) = (after, weight * self.discount);
            monitor::poll()?;
        }
        Ok(usable)
    }
}

/// The actions that a path within the limits may take. None unless policies follow single paths.
pub fn restrict_to_paths(oracle: &mut Oracle, limits: &[Term]) -> Result<Option<Restriction>> {
    let (model, horizon) = (&*oracle.model.clone(), &oracle.horizon.clone());
    let (count, periods) = match horizon {
        Horizon::Finite(finite) => {
            (finite.steps, finite.periods.iter().map(|each| &**each).collect())
        }
        _ => (model.states, vec![model]),
    };
    let is_certain = |own: &&Model| (0..own.pairs()).all(|pair| next_state(own, pair).is_some());
    let mut starts = (0..model.states).filter(|&state| model.initial[state] > 0.0);
    let (Some(start), None) = (starts.next(), starts.next()) else { return Ok(None) };
    if count.saturating_mul(model.pairs()) > MOST_WORK || !periods.iter().all(is_certain) {
        return Ok(None);
    }
    let steps = (0..count).map(|step| periods[step.min(periods.len() - 1)]).collect();
    let (paths, mut restriction) =
        (Paths { start, steps, horizon, discount: model.discount }, None);
    for limit in limits {
        let later = if let Horizon::Finite(finite) = horizon {
            paths.backward(&finite.terminal, limit)?
        } else {
            let alone = Cut::lagrangian(vec![0.0; model.objectives], &[*limit], vec![1.0]);
            match oracle.optimize(alone, Tolerance::Relative(1e-9)) {
                Ok(best) => vec![best.upper_values()?],
                // The limited total is unbounded.
                Err(Error::Model(_)) => continue,
                Err(error) => return Err(error),
            }
        };
        let usable = paths.usable(&later, limit)?;
        let narrowed: &mut Restriction = restriction.get_or_insert_default();
        for place in 0..later.len() * model.states {
            let (mut pairs, first) =
                (narrowed.allowed(model, place), place / model.states * model.pairs());
            let before = pairs.len();
            pairs.retain(|&pair| usable[first + pair as usize]);
            // Where no action is left, no path within the limits goes.
            if (1..before).contains(&pairs.len()) {
                narrowed.allow_only(place, &pairs);
            }
        }
    }
    Ok(restriction)
}
