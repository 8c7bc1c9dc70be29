//! Rewards that are pooled by arm. An arm's answers count in the order of their pulls, so that how
//! quickly a reward comes back cannot decide whether it counts.

use super::collection::{Collection, Pulls};
use super::moments::Moments;
use crate::Result;
use crate::runtime::memory;
use std::collections::BTreeMap;

/// One arm's pulls, numbered by position from 0.
#[derive(Clone, Copy, Default)]
pub struct Queue {
    /// The first position that is still unanswered, or `end`.
    pub front: u64,
    pub end: u64,
    /// How many pulls from `front` to `end` may still count, because they were not released.
    pub outstanding: u64,
    /// Earlier positions were handed out before this round, and do not count toward it.
    pub first_of_round: u64,
    /// The rewards that count toward this round.
    pub round: Moments,
}

pub struct Pooled {
    pub queues: Vec<Queue>,
    /// Pulls that wait behind an unanswered one, keyed by arm and first position. Each entry has
    /// their number, and their rewards unless they were released.
    pub held: BTreeMap<(u32, u64), (u64, Moments)>,
    /// The number of rewards in `held`, which each `ask` under a budget needs.
    held_rewards: u128,
    /// The arms that have rewards in this round.
    pub heard: Vec<u32>,
}

impl Pooled {
    pub fn new(arms: usize) -> Result<Pooled> {
        let queues = memory::filled(arms, Queue::default())?;
        Ok(Pooled { queues, held: BTreeMap::new(), held_rewards: 0, heard: Vec::new() })
    }

    /// With `needs_fresh_pulls`, pulls handed out earlier do not count toward the new round. Their
    /// delay may depend on their values, which would bias it.
    pub fn begin_round(&mut self, needs_fresh_pulls: bool) {
        for arm in self.heard.drain(..) {
            self.queues[arm as usize].round = Moments::default();
        }
        if needs_fresh_pulls {
            self.queues.iter_mut().for_each(|queue| queue.first_of_round = queue.end);
        }
    }

    pub fn held_rewards(&self) -> u128 {
        self.held_rewards
    }

    /// Keeps finished pulls until the earlier ones of their arm are finished too.
    pub fn hold(&mut self, Pulls { arm, place, count }: Pulls, rewards: Moments) {
        self.held_rewards += u128::from(rewards.count);
        self.held.insert((arm, place), (count, rewards));
    }

    /// Completes these pulls, and returns the rewards that no longer wait for an earlier one.
    fn finish(&mut self, pulls @ Pulls { arm, place, count }: Pulls, rewards: Moments) -> Moments {
        let mut counted = Moments::default();
        if place != self.queues[arm as usize].front {
            self.hold(pulls, rewards);
            return counted;
        }
        let mut next = Some((count, rewards));
        while let Some((count, rewards)) = next {
            let queue = &mut self.queues[arm as usize];
            let is_of_round = queue.front >= queue.first_of_round;
            queue.front += count;
            queue.outstanding -= rewards.count;
            next = self.held.remove(&(arm, queue.front));
            self.held_rewards -= next.map_or(0, |(_, held)| u128::from(held.count));
            if is_of_round {
                self.add_total(arm, 0, &rewards);
            }
            counted.merge(&rewards);
        }
        counted
    }
}

impl Collection for Pooled {
    fn expect(&mut self, pulls: Pulls) {
        let queue = &mut self.queues[pulls.arm as usize];
        queue.end = pulls.place + pulls.count;
        queue.outstanding += pulls.count;
    }

    fn answer(&mut self, pulls: Pulls, rewards: &[f64]) -> Moments {
        self.finish(pulls, Moments::of(rewards))
    }

    fn release(&mut self, pulls: Pulls) -> Moments {
        self.queues[pulls.arm as usize].outstanding -= pulls.count;
        self.finish(pulls, Moments::default())
    }

    fn add_total(&mut self, arm: u32, _: u32, total: &Moments) {
        let round = &mut self.queues[arm as usize].round;
        self.heard.extend((round.count == 0 && total.count > 0).then_some(arm));
        round.merge(total);
    }
}
