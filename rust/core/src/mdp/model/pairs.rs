//! The available state-action pairs, numbered state by state and then by action.

use crate::Result;
use crate::mdp::error::ModelError;
use crate::runtime::{memory, parallel};
use std::ops::Range;

pub struct Pairs {
    pub states: usize,
    /// One more than the largest action.
    pub actions: usize,
    /// The most pairs that one state has.
    pub widest: usize,
    /// Each state's first pair, and then the number of pairs.
    pub starts: Vec<u32>,
    /// Each pair's action, unless every state has the actions 0, 1, 2, ...
    action_of: Option<Vec<u32>>,
}

fn require_countable(pairs: usize) -> Result<()> {
    require!(
        pairs < u32::MAX as usize,
        "the model has {pairs} pairs of a state and an action; the limit is 2^32 - 2"
    );
    Ok(())
}

impl Pairs {
    /// Every state has the actions 0, 1, 2, ..., and may have none.
    pub(in crate::mdp) fn from_starts(starts: Vec<u32>) -> Pairs {
        let widest = starts.iter().zip(&starts[1..]).map(|(start, end)| end - start).max();
        let widest = widest.unwrap_or(0) as usize;
        Pairs { states: starts.len() - 1, actions: widest, widest, starts, action_of: None }
    }

    /// Every action in every state.
    pub fn all(states: usize, actions: usize) -> Result<Pairs> {
        require_countable(states * actions)?;
        Ok(Pairs::from_starts(memory::tabulate(states + 1, |state| (state * actions) as u32)?))
    }

    /// From each pair's state and action, with at least `width` actions in all. None unless the
    /// pairs are distinct, in order and in range.
    pub fn listed(
        (count, width): (usize, usize),
        states: &[i64],
        actions: &[i64],
    ) -> Result<Option<Pairs>> {
        let pairs = states.len();
        assert_eq!(actions.len(), pairs);
        require_countable(pairs)?;
        if pairs == 0 || states[0] < 0 || states[pairs - 1] >= count as i64 || actions[0] < 0 {
            return Ok(None);
        }
        let surveys = parallel::map(parallel::spans(pairs - 1, 1 << 16), pairs / 16, |tile| {
            let earlier = states[tile.clone()].iter().zip(&actions[tile.clone()]);
            let later = states[tile.start + 1..].iter().zip(&actions[tile.start + 1..]);
            Ok(vectorized!(|_| {
                let (mut faults, mut gaps, mut largest) = (0i64, 0i64, 0i64);
                for ((&last_state, &last_action), (&state, &action)) in earlier.zip(later) {
                    let least = if state == last_state { last_action.wrapping_add(1) } else { 0 };
                    faults |= i64::from(state < last_state) | i64::from(action < least);
                    gaps |= action ^ least;
                    largest = largest.max(action);
                }
                (faults != 0, gaps != 0, largest)
            }))
        })?;
        let largest = surveys.iter().map(|survey| survey.2).fold(actions[0], i64::max);
        if surveys.iter().any(|survey| survey.0) || largest >= i64::from(u32::MAX) {
            return Ok(None);
        }
        // Each state's end is written by each of its pairs in turn, which needs no branch.
        let mut starts = memory::filled(count + 1, 0)?;
        for run in parallel::spans(pairs, 32) {
            let is_one_state = states[run.start] == states[run.end - 1];
            for pair in if is_one_state { run.end - 1 } else { run.start }..run.end {
                starts[states[pair] as usize + 1] = pair as u32 + 1;
            }
        }
        if let Some(state) = starts[1..].iter().position(|&end| end == 0) {
            return Err(ModelError::NoAction { state }.into_error());
        }
        let action_of = (actions[0] != 0 || surveys.iter().any(|survey| survey.1))
            .then(|| memory::tabulate(pairs, |pair| actions[pair] as u32))
            .transpose()?;
        let actions = width.max(largest as usize + 1);
        Ok(Some(Pairs { actions, action_of, ..Pairs::from_starts(starts) }))
    }

    #[inline(always)]
    pub fn pairs(&self) -> usize {
        self.starts[self.states] as usize
    }

    #[inline(always)]
    pub fn pairs_of(&self, state: usize) -> Range<usize> {
        self.pairs_among(state..state + 1)
    }

    /// The pairs of consecutive states.
    #[inline(always)]
    pub fn pairs_among(&self, states: Range<usize>) -> Range<usize> {
        self.starts[states.start] as usize..self.starts[states.end] as usize
    }

    /// The action of one of the state's pairs.
    #[inline(always)]
    pub fn action(&self, state: usize, pair: usize) -> usize {
        match &self.action_of {
            Some(actions) => actions[pair] as usize,
            None => pair - self.starts[state] as usize,
        }
    }

    /// The pair, if that action is available.
    #[inline]
    pub fn find(&self, state: usize, action: usize) -> Option<usize> {
        let pairs = self.pairs_of(state);
        let offset = match &self.action_of {
            Some(actions) => {
                actions[pairs.clone()].binary_search(&u32::try_from(action).ok()?).ok()?
            }
            None => action,
        };
        (offset < pairs.len()).then(|| pairs.start + offset)
    }

    /// The state of one pair, found by bisection.
    pub fn owner(&self, pair: usize) -> usize {
        self.starts.partition_point(|&start| start as usize <= pair) - 1
    }

    /// The state of each pair.
    pub fn owners(&self) -> Result<Vec<u32>> {
        // Each state's first pair is marked, and the marks are summed, which needs no branch.
        let (mut owners, mut state) = (memory::filled(self.pairs() + 1, 0)?, 0);
        self.starts[1..].iter().for_each(|&start| owners[start as usize] += 1);
        owners.pop();
        for owner in &mut owners {
            state += *owner;
            *owner = state;
        }
        Ok(owners)
    }
}
