//! The tickets and rewards of format 2, kept by its rules while its log is applied. That format
//! identified a ticket by its *serial*, its place in the order of issue, and mapped serials to the
//! numbers that users saw.

use crate::Result;
use crate::bandits::data::collection::{Collection, Pulls};
use crate::bandits::data::moments::Moments;
use crate::bandits::data::pooled::Pooled;
use crate::bandits::drivers::experiment::tickets::{OpenBatch, Run};
use crate::bandits::storage::format3::load::LAST_NUMBER;
use crate::bandits::storage::format3::{PullsRecord, TicketsRecord};
use crate::bandits::storage::values::{Array, check_lengths};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

/// Marks a ticket that has nothing left to count.
pub const FINISHED: f64 = f64::INFINITY;

#[derive(Deserialize)]
pub struct TicketRanges {
    issued: u64,
    arms: Array<u32>,
    starts: Array<u64>,
    ends: Array<u64>,
    #[serde(default)]
    places: Array<u64>,
    #[serde(default)]
    told: Array<u64>,
    held_counts: Array<u64>,
    held: Array<f64>,
}

#[derive(Deserialize)]
pub struct SeriesRecord {
    numbers: Array<u64>,
    serials: Array<u64>,
    counts: Array<u64>,
}

pub enum Rewards {
    Pooled { pooled: Pooled, plan: PullsRecord, first_fresh_ticket: u64 },
    Periods(Periods),
    Items(Vec<Vec<f64>>),
}

pub struct Periods {
    /// For each arm, by period.
    pub entries: Vec<BTreeMap<u32, Moments>>,
    pub begun: u32,
    /// By arm, the rewards of `label` that are in no period yet.
    pub waiting: BTreeMap<u32, Moments>,
    pub label: Option<String>,
    pub labels: BTreeMap<String, u32>,
}

impl Periods {
    pub fn add(&mut self, arm: u32, period: u32, rewards: &Moments) {
        self.entries[arm as usize].entry(period).or_default().merge(rewards);
    }

    /// The waiting rewards join their label's period, or else make a new one.
    pub fn close(&mut self) {
        if self.waiting.is_empty() {
            return;
        }
        let known = self.label.as_ref().and_then(|label| self.labels.get(label).copied());
        let period = known.unwrap_or(self.begun);
        self.begun += u32::from(known.is_none());
        std::mem::take(&mut self.waiting)
            .iter()
            .for_each(|(&arm, rewards)| self.add(arm, period, rewards));
        self.labels.extend(self.label.clone().map(|label| (label, period)));
    }
}

/// What is left of one arm's consecutive tickets. Its first ticket is open, unless it waits for an
/// earlier range of pooled rewards.
pub struct Range {
    pub arm: u32,
    pub next: u64,
    /// The period, or the item of `next`.
    pub place: u64,
    /// How many of its tickets were replaced by rewards without tickets.
    pub told: u64,
    /// By serial: [`FINISHED`], or a pooled reward that waits for an earlier ticket.
    pub held: BTreeMap<u64, f64>,
}

pub struct Ledger {
    pub totals: Vec<Moments>,
    pub rewards: Rewards,
    /// By the serial after their last.
    pub ranges: BTreeMap<u64, Range>,
    /// Each range's arm and key.
    by_arm: BTreeSet<(u32, u64)>,
    /// The first number of each series of tickets, by its first serial, and the reverse.
    numbers: BTreeMap<u64, u64>,
    serials: BTreeMap<u64, u64>,
    pub issued: u64,
}

pub fn out_of_order() -> crate::Error {
    invalid!("its tickets are out of order")
}

impl Ledger {
    pub fn new(
        totals: Vec<Moments>,
        rewards: Rewards,
        saved: &TicketRanges,
        series: &SeriesRecord,
    ) -> Result<Ledger> {
        check_lengths(
            saved.arms.len(),
            &[saved.starts.len(), saved.ends.len(), saved.held_counts.len()],
        )?;
        check_lengths(series.numbers.len(), &[series.serials.len(), series.counts.len()])?;
        let (ranges, by_arm, numbers, serials) = Default::default();
        let mut this = Ledger { totals, rewards, ranges, by_arm, numbers, serials, issued: 0 };
        for at in (0..series.numbers.len()).filter(|&at| series.counts[at] > 0) {
            this.begin_series(series.numbers[at], series.serials[at], series.counts[at])?;
        }
        let mut held = saved.held.iter().copied();
        for (at, &arm) in saved.arms.iter().enumerate() {
            let (next, end) = (saved.starts[at], saved.ends[at]);
            require!(
                next >= this.issued && saved.held_counts[at] <= end.saturating_sub(next),
                "its tickets are out of order"
            );
            let outcomes = held.by_ref().take(saved.held_counts[at] as usize).zip(next..end);
            let held = outcomes
                .filter(|(outcome, _)| !outcome.is_nan())
                .map(|(outcome, serial)| (serial, outcome));
            let [place, told] =
                [&saved.places, &saved.told].map(|column| column.get(at).copied().unwrap_or(0));
            this.add_range(end, Range { arm, next, place, told, held: held.collect() })?;
        }
        require!(saved.issued >= this.issued, "its tickets are out of order");
        this.issued = saved.issued;
        Ok(this)
    }

    pub fn begin_series(&mut self, number: u64, serial: u64, count: u64) -> Result<()> {
        require!(
            number.max(serial).saturating_add(count) <= LAST_NUMBER,
            "its tickets are out of order"
        );
        self.numbers.insert(serial, number);
        self.serials.insert(number, serial);
        Ok(())
    }

    pub fn add_range(&mut self, end: u64, range: Range) -> Result<()> {
        let fits = (range.arm as usize) < self.totals.len()
            && range.next < end
            && end <= LAST_NUMBER
            && match &self.rewards {
                Rewards::Pooled { .. } => true,
                Rewards::Periods(periods) => range.place < periods.begun.into(),
                Rewards::Items(columns) => {
                    range.place.saturating_add(end - range.next)
                        <= columns[range.arm as usize].len() as u64
                }
            };
        require!(fits, "its tickets are out of order");
        self.by_arm.insert((range.arm, end));
        self.ranges.insert(end, range);
        self.issued = end;
        Ok(())
    }

    /// Adds rewards to their arm's total, and to their round, period or item.
    pub fn count(&mut self, arm: u32, place: u64, rewards: &Moments, serial: u64) {
        self.totals[arm as usize].merge(rewards);
        match &mut self.rewards {
            Rewards::Pooled { first_fresh_ticket, .. } if serial < *first_fresh_ticket => {}
            Rewards::Pooled { pooled, .. } => pooled.add_total(arm, 0, rewards),
            Rewards::Periods(periods) => periods.add(arm, place as u32, rewards),
            Rewards::Items(columns) => columns[arm as usize][place as usize] = rewards.sum(),
        }
    }

    /// Gives the ticket with this number a reward, or [`FINISHED`] to release it.
    pub fn settle(&mut self, number: u64, outcome: f64) -> Result<()> {
        let (first, serial) = self.serials.range(..=number).next_back().ok_or_else(out_of_order)?;
        let serial = serial.saturating_add(number - first).min(LAST_NUMBER);
        let (is_pooled, step) = (matches!(self.rewards, Rewards::Pooled { .. }), self.step());
        let found =
            self.ranges.range_mut(serial + 1..).next().filter(|(_, range)| range.next <= serial);
        let (&end, range) = found.ok_or_else(out_of_order)?;
        let (arm, place) = (range.arm, range.place + step * (serial - range.next));
        require!(
            range.held.insert(serial, if is_pooled { outcome } else { FINISHED }).is_none(),
            "its tickets are out of order"
        );
        if is_pooled {
            self.drain_arm(arm);
            return Ok(());
        } else if outcome != FINISHED {
            self.count(arm, place, &Moments::of(&[outcome]), serial);
        }
        self.drain(end);
        Ok(())
    }

    /// Removes up to `most` consecutive tickets from the arm's oldest, and gives their number and
    /// place. Answers that they held up count afterwards, through [`Ledger::drain_arm`].
    pub fn take_oldest(&mut self, arm: u32, most: u64) -> Option<(u64, u64)> {
        self.drain_arm(arm);
        let (end, step) = (self.oldest(arm)?, self.step());
        let range = self.ranges.get_mut(&end)?;
        let (count, place) =
            (most.min(range.held.keys().next().unwrap_or(&end) - range.next), range.place);
        (range.next, range.place) = (range.next + count, place + step * count);
        range.told = range.told.saturating_add(count);
        self.drain_arm(arm);
        Some((count, place))
    }

    /// How far the place moves from one ticket to the next.
    fn step(&self) -> u64 {
        matches!(self.rewards, Rewards::Items(_)).into()
    }

    fn oldest(&self, arm: u32) -> Option<u64> {
        self.by_arm.range((arm, 0)..=(arm, u64::MAX)).next().map(|key| key.1)
    }

    fn drain_arm(&mut self, arm: u32) {
        while self.oldest(arm).is_some_and(|end| self.drain(end)) {}
    }

    /// Moves a range on to its first open ticket. Says whether it had none, and is gone.
    fn drain(&mut self, end: u64) -> bool {
        let (mut range, step) = (self.ranges.remove(&end).expect("it is listed"), self.step());
        while let Some(outcome) = range.held.remove(&range.next) {
            if outcome != FINISHED {
                self.count(range.arm, range.place, &Moments::of(&[outcome]), range.next);
            }
            (range.next, range.place) = (range.next + 1, range.place + step);
        }
        if range.next == end {
            return self.by_arm.remove(&(range.arm, end));
        }
        self.ranges.insert(end, range);
        false
    }

    /// In format 3 no rewards wait for a period, and a batch has none until it has an answer.
    pub fn end_periods(&mut self) {
        let Rewards::Periods(periods) = &mut self.rewards else { return };
        let answered = periods.entries.iter().flatten().filter(|(_, rewards)| rewards.count > 0);
        let kept = answered.map(|(&period, _)| period + 1).max().unwrap_or(0);
        periods.entries.iter_mut().for_each(|entries| drop(entries.split_off(&kept)));
        periods.labels.retain(|_, period| *period < kept);
        periods.begun = kept;
        // No period has this number, which sets the unanswered ones apart from the one that follows.
        let unanswered = self.ranges.values_mut().filter(|range| range.place >= kept.into());
        unanswered.for_each(|range| range.place += 1 << 32);
        periods.close();
    }

    /// A batch for each range with open tickets, and for pooled rewards the queues that go with them.
    pub fn batches(&mut self) -> Result<(TicketsRecord, Option<Pooled>)> {
        let (mut batches, mut group) = (TicketsRecord::default(), (u64::MAX, 0));
        for (&end, range) in &self.ranges {
            let Range { arm, next: serial, mut place, ref held, .. } = *range;
            let (first_serial, number) =
                self.numbers.range(..=serial).next_back().ok_or_else(out_of_order)?;
            let to_number = |ticket: u64| number + (ticket - first_serial);
            let mut period = None;
            if group.0 != place || !matches!(self.rewards, Rewards::Periods(_)) {
                group = (place, serial);
            }
            match &mut self.rewards {
                Rewards::Pooled { pooled, first_fresh_ticket, .. } => {
                    let queue = &mut pooled.queues[arm as usize];
                    (place, queue.end) = (queue.end, queue.end + (end - serial));
                    queue.first_of_round =
                        if serial < *first_fresh_ticket { queue.end } else { queue.first_of_round };
                    for (&ticket, &outcome) in held {
                        let rewards = if outcome == FINISHED {
                            Moments::default()
                        } else {
                            Moments::of(&[outcome])
                        };
                        pooled.hold(
                            Pulls { arm, place: place + (ticket - serial), count: 1 },
                            rewards,
                        );
                    }
                }
                Rewards::Periods(_) => (period, place) = (u32::try_from(place).ok(), 0),
                Rewards::Items(_) => {}
            }
            let starts = std::iter::once(serial).chain(held.keys().map(|ticket| ticket + 1));
            let open =
                starts.zip(held.keys().copied().chain([end])).filter(|(start, end)| start < end);
            let runs = vec![Run { arm, end: to_number(end), place }];
            let (first_ticket, group) = (to_number(serial), group.1);
            if (held.len() as u64) < end - serial {
                let batch = OpenBatch { first_ticket, serial, owner: 0, group, period, runs };
                batches.push(&batch, open.map(|(start, end)| to_number(start)..to_number(end)));
            }
        }
        batches.issued = self.issued;
        Ok((
            batches,
            match &mut self.rewards {
                Rewards::Pooled { pooled, .. } => Some(std::mem::replace(pooled, Pooled::new(0)?)),
                _ => None,
            },
        ))
    }
}
