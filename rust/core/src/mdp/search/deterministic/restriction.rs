//! A model in which some actions are ruled out, for one node of the search tree.

use crate::Result;
use crate::mdp::Tolerance;
use crate::mdp::horizon::{Finite, Horizon, Total};
use crate::mdp::model::{Model, Pairs};
use crate::mdp::search::oracle::Oracle;
use crate::runtime::memory;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The pairs still allowed at each *place* that has lost some. A place is an index into a policy:
/// a state, or with a finite horizon, `period * states + state`.
#[derive(Clone, Default)]
pub struct Restriction(BTreeMap<usize, Arc<[u32]>>);

impl Restriction {
    pub fn allowed(&self, model: &Model, place: usize) -> Vec<u32> {
        let all = || model.pairs_of(place % model.states).map(|pair| pair as u32).collect();
        self.0.get(&place).map_or_else(all, |pairs| pairs.to_vec())
    }

    pub fn allow_only(&mut self, place: usize, pairs: &[u32]) {
        self.0.insert(place, pairs.into());
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        40 * self.0.len()
    }

    /// A pair that is ruled out becomes a copy of one that is not. So all pairs keep their numbers,
    /// and the periods of a finite horizon keep the same pairs.
    fn stand_in(allowed: &[u32], pair: u32) -> u32 {
        if allowed.contains(&pair) { pair } else { allowed[0] }
    }

    /// The true policy behind a policy of the restricted model, or None if it is the same.
    pub fn original(&self, policy: &[u32]) -> Result<Option<Vec<u32>>> {
        if self.0.iter().all(|(&place, allowed)| allowed.contains(&policy[place])) {
            return Ok(None);
        }
        let mut policy = memory::copied(policy)?;
        for (&place, allowed) in &self.0 {
            policy[place] = Restriction::stand_in(allowed, policy[place]);
        }
        Ok(Some(policy))
    }

    fn of_period(&self, model: &Arc<Model>, period: usize) -> Result<Arc<Model>> {
        let (first, pairs) = (period * model.states, model.pairs());
        let places = self.0.range(first..first + model.states);
        if places.clone().next().is_none() {
            return Ok(model.clone());
        }
        let mut sources = memory::tabulate(pairs, |pair| pair as u32)?;
        let mut rewards = memory::copied(&model.rewards)?;
        for (place, allowed) in places {
            for pair in model.pairs_of(place - first) {
                sources[pair] = Restriction::stand_in(allowed, pair as u32);
                rewards.chunks_mut(pairs).for_each(|own| own[pair] = own[sources[pair] as usize]);
            }
        }
        let dynamics =
            model.restricted(Pairs::from_starts(memory::copied(&model.starts)?), &sources)?;
        Model::new(Arc::new(dynamics), Arc::new(rewards), &model.initial, model.discount)
            .map(Arc::new)
    }

    pub fn oracle(&self, whole: &Oracle, tolerance: Tolerance) -> Result<Oracle> {
        let horizon = match &whole.horizon {
            Horizon::Finite(finite) => {
                let of_step = |step: usize| self.of_period(finite.period(step), step);
                let periods = (0..finite.steps).map(of_step).collect::<Result<_>>()?;
                let finite = Finite {
                    steps: finite.steps,
                    periods,
                    terminal: memory::copied(&finite.terminal)?,
                };
                return Oracle::new(
                    whole.model.clone(),
                    Horizon::Finite(Arc::new(finite)),
                    tolerance,
                );
            }
            Horizon::Total(total) => Horizon::Total(Arc::new(Total::new(total.goal.clone()))),
            other => other.clone(),
        };
        Oracle::new(self.of_period(&whole.model, 0)?, horizon, tolerance)
    }
}
