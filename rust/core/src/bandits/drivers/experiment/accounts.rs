//! Each arm's counted data, and what the current round is still owed.

use super::ledger::Books;
use crate::Result;
use crate::bandits::model::batch::Order;
use crate::bandits::model::tally::Sum;
use crate::runtime::memory;
use std::collections::VecDeque;

/// One cache line, so that a reward costs one miss at any number of arms.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Account {
    pub all: Sum,
    /// The data that count toward this round.
    pub fresh: Sum,
    pub owed: u64,
    /// Tickets that may yet be counted.
    pub outstanding: u64,
}

impl Account {
    fn wanted(&self) -> u64 {
        self.owed.saturating_sub(self.outstanding)
    }
}

pub struct Accounts {
    pub arms: Vec<Account>,
    pub total_pulls: u128,
    /// The arms with fresh data.
    pub heard: Vec<u32>,
    /// What the method asked for.
    pub plan: Order,
    pub planned: u128,
    pub owed: u128,
    /// Earlier tickets do not count toward this round.
    pub first_fresh_ticket: u64,
    /// Holds every arm with pulls to hand out, in the order of their turns.
    pub queue: VecDeque<u32>,
    /// Whose turn it is in `plan` for pulls beyond it.
    pub surplus_turn: usize,
}

impl Accounts {
    pub fn new(arms: usize) -> Result<Accounts> {
        Ok(Accounts {
            arms: memory::filled(arms, Account::default())?,
            total_pulls: 0,
            heard: Vec::new(),
            plan: Order::default(),
            planned: 0,
            owed: 0,
            first_fresh_ticket: 0,
            queue: VecDeque::new(),
            surplus_turn: 0,
        })
    }

    /// Starts a round, once nothing is owed to the last.
    pub fn open_round(&mut self, plan: Order, first_fresh_ticket: u64) {
        for arm in self.heard.drain(..) {
            self.arms[arm as usize].fresh = Sum::default();
        }
        for &(arm, count) in &plan.pulls {
            self.arms[arm as usize].owed = count;
        }
        self.queue = plan.pulls.iter().map(|&(arm, _)| arm).collect();
        (self.planned, self.owed) = (plan.total(), plan.total());
        (self.plan, self.first_fresh_ticket, self.surplus_turn) = (plan, first_fresh_ticket, 0);
    }

    #[inline]
    pub fn add(&mut self, arm: u32, count: u64, sum: f64, fresh: bool) {
        let account = &mut self.arms[arm as usize];
        account.all.add(count, sum);
        self.total_pulls += u128::from(count);
        if fresh && count > 0 {
            if account.fresh.count == 0 {
                self.heard.push(arm);
            }
            account.fresh.add(count, sum);
            let paid = count.min(account.owed);
            account.owed -= paid;
            self.owed -= u128::from(paid);
        }
    }

    /// Hands out up to `most` of the pulls that are owed and not outstanding. Arms take turns, each
    /// for its share, so a small batch costs little and still mixes arms.
    pub fn hand_out(&mut self, most: u64, unanswered: u64, pulls: &mut Vec<(u32, u64)>) -> u64 {
        let (wanted, mut left) = (self.owed.saturating_sub(unanswered.into()).max(1), most);
        while left > 0
            && let Some(arm) = self.queue.pop_front()
        {
            let account = &mut self.arms[arm as usize];
            let count = share(account.wanted(), wanted, most).min(account.wanted()).min(left);
            (account.outstanding, left) = (account.outstanding + count, left - count);
            pulls.extend((count > 0).then_some((arm, count)));
            self.queue.extend((account.wanted() > 0).then_some(arm));
        }
        most - left
    }

    /// Hands out these pulls beyond the plan.
    pub fn hand_out_listed(&mut self, order: Order, pulls: &mut Vec<(u32, u64)>) {
        for &(arm, count) in &order.pulls {
            self.arms[arm as usize].outstanding += count;
        }
        pulls.extend(order.pulls);
    }

    /// Hands out `size` pulls beyond the plan, in its proportions.
    pub fn hand_out_surplus(&mut self, size: u64, pulls: &mut Vec<(u32, u64)>) {
        let mut left = size;
        while left > 0 {
            let (arm, planned) = self.plan.pulls[self.surplus_turn];
            let count = share(planned, self.planned, size).min(left);
            self.arms[arm as usize].outstanding += count;
            pulls.push((arm, count));
            left -= count;
            self.surplus_turn = (self.surplus_turn + 1) % self.plan.pulls.len();
        }
    }
}

/// `part / whole` of `size`, rounded up.
fn share(part: u64, whole: u128, size: u64) -> u64 {
    (u128::from(part) * u128::from(size)).div_ceil(whole).try_into().unwrap_or(u64::MAX)
}

impl Books for Accounts {
    #[inline]
    fn count(&mut self, arm: u32, ticket: u64, reward: f64) {
        self.add(arm, 1, reward, ticket >= self.first_fresh_ticket);
        self.write_off(arm, 1);
    }

    #[inline]
    fn write_off(&mut self, arm: u32, tickets: u64) {
        let account = &mut self.arms[arm as usize];
        let was_idle = account.wanted() == 0;
        account.outstanding -= tickets;
        if was_idle && account.wanted() > 0 {
            self.queue.push_back(arm);
        }
    }
}
