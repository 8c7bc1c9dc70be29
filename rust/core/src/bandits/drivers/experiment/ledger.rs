//! The pulls that are handed out and not yet counted. Every pull has a ticket, which is known here
//! by its serial.
//!
//! Where rewards are pooled, an arm's answers count in ticket order, and one that overtakes an
//! earlier ticket is held back, so how fast an answer comes cannot decide whether it is counted.
//! Where they go into periods or items, each goes to its place at once.

use crate::Result;
use crate::bandits::model::fields::Fields;
use crate::numeric::picks::prefetch;
use crate::numeric::select;
use crate::runtime::memory;
use std::collections::VecDeque;
use std::ops::Range;

/// How far an answer may run ahead of the oldest open ticket of its arm and batch.
const MAX_LEAD: u64 = 1 << 28;
/// A range that has been told this many rewards without tickets is not being served by ticket. A
/// journal's `unserved` events rest on it, so it is part of the saved format.
const SERVED_WITHOUT_TICKETS: u64 = 8;
const NONE: usize = usize::MAX;
const UNKNOWN: &str = "this experiment does not know. It was never handed out, or by another \
    experiment or copy, or after the save that was loaded, or it was answered long ago; leave it \
    out. With Experiment.open, every ticket outlives a crash";

// Rewards are finite, which leaves two marks. The second is for a ticket with nothing left to count.
const UNANSWERED: f64 = f64::NAN;
pub const RELEASED: f64 = f64::INFINITY;

/// Where a ticket's reward goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Places {
    Pooled,
    /// Consecutive tickets of an arm share a period.
    Periods,
    /// Consecutive tickets of an arm take consecutive items.
    Items,
}

/// Consecutive tickets of one arm, with the period or the item of the first.
#[derive(Clone, Copy)]
pub struct Tickets {
    pub arm: u32,
    pub count: u64,
    pub place: u64,
}

/// What is left of some [`Tickets`].
struct TicketRange {
    arm: u32,
    /// The first ticket not yet counted or skipped, and its place.
    next: u64,
    place: u64,
    end: u64,
    /// What is known of the tickets from `next` on.
    held: VecDeque<f64>,
    /// How many of them rewards without tickets have taken the place of.
    told: u64,
}

impl TicketRange {
    fn is_open(&self, ticket: u64) -> bool {
        let held = || self.held.get((ticket - self.next) as usize);
        (self.next..self.end).contains(&ticket) && held().is_none_or(|held| held.is_nan())
    }

    #[inline]
    fn place_of(&self, ticket: u64, places: Places) -> u64 {
        self.place + if places == Places::Items { ticket - self.next } else { 0 }
    }

    #[inline]
    fn skip(&mut self, tickets: u64, places: Places) {
        self.place = self.place_of(self.next + tickets, places);
        self.next += tickets;
    }

    /// Counts the held answers up to the first unanswered ticket. Says whether none is left.
    #[inline]
    fn drain(&mut self, places: Places, books: &mut impl Books) -> bool {
        while let Some(outcome) = self.held.front().copied().filter(|held| !held.is_nan()) {
            if outcome != RELEASED {
                books.count(self.arm, self.next, self.place, outcome);
            }
            self.held.pop_front();
            self.skip(1, places);
        }
        if self.next == self.end {
            self.held = VecDeque::new();
        }
        self.next == self.end
    }
}

/// Hears what becomes of tickets.
pub trait Books {
    fn count(&mut self, arm: u32, ticket: u64, place: u64, reward: f64);
    /// These tickets will never be counted.
    fn write_off(&mut self, tickets: Tickets);
}

/// The unanswered tickets, each with its arm and its place.
#[derive(Default)]
pub struct Pending {
    pub tickets: Vec<u64>,
    pub arms: Vec<u32>,
    pub places: Vec<u64>,
}

pub struct Ledger {
    places: Places,
    /// In ticket order. Finished ones are swept out now and then.
    ranges: Vec<TicketRange>,
    /// For each range, the next of the same arm.
    successors: Vec<usize>,
    /// For each arm, its oldest unfinished range and its newest.
    ends: Vec<(usize, usize)>,
    finished: usize,
    pub issued: u64,
    pub unanswered: u64,
}

impl Ledger {
    pub fn new(arms: usize, places: Places) -> Result<Ledger> {
        let ends = memory::filled(arms, (NONE, NONE))?;
        Ok(Ledger {
            places,
            ranges: vec![],
            successors: vec![],
            ends,
            finished: 0,
            issued: 0,
            unanswered: 0,
        })
    }

    pub fn resize(&mut self, arms: usize) {
        self.ends.resize(arms, (NONE, NONE));
    }

    /// Refuses to go on if `ranges` more of them would not fit.
    pub fn require_room(&self, ranges: usize) -> Result<()> {
        let grows = self.ranges.len() + ranges > self.ranges.capacity();
        let moved =
            if grows || 2 * self.finished > self.ranges.len() { self.ranges.len() } else { 0 };
        memory::require_room(192 * (moved + ranges) as u128, "a batch of so many arms")
    }

    pub fn issue(&mut self, tickets: &[Tickets]) {
        if 2 * self.finished > self.ranges.len() {
            let ranges = std::mem::take(&mut self.ranges);
            ranges.iter().for_each(|range| self.ends[range.arm as usize] = (NONE, NONE));
            (self.successors, self.finished) = (Vec::new(), 0);
            ranges
                .into_iter()
                .filter(|range| range.next < range.end)
                .for_each(|range| self.append(range));
        }
        for &Tickets { arm, count, place } in tickets {
            let (next, end) = (self.issued, self.issued + count);
            self.append(TicketRange { arm, next, place, end, held: VecDeque::new(), told: 0 });
            self.issued += count;
            self.unanswered += count;
        }
    }

    fn append(&mut self, range: TicketRange) {
        let (at, (oldest, newest)) = (self.ranges.len(), &mut self.ends[range.arm as usize]);
        if *oldest == NONE {
            *oldest = at
        } else {
            self.successors[*newest] = at
        }
        *newest = at;
        self.ranges.push(range);
        self.successors.push(NONE);
    }

    /// Records a reward, or [`RELEASED`], for each ticket; or fails and changes nothing.
    pub fn settle(
        &mut self,
        tickets: &[i64],
        mut to_serial: impl FnMut(i64) -> u64,
        outcome: impl Fn(usize) -> f64,
        books: &mut impl Books,
    ) -> Result<()> {
        memory::require_room(48 * tickets.len() as u128, "answering so many tickets")?;
        let mut answers: Vec<_> = tickets
            .iter()
            .enumerate()
            .map(|(at, &ticket)| (to_serial(ticket), outcome(at)))
            .collect();
        if !answers.is_sorted_by_key(|answer| answer.0) {
            select::sort(&mut answers, |a, b| a.0.cmp(&b.0))?;
        }
        let (mut at, mut previous, mut first_of_range) = (0, None, (NONE, 0));
        for (order, &(ticket, _)) in answers.iter().enumerate() {
            at = self.find(ticket, at);
            if first_of_range.0 != at {
                first_of_range = (at, order);
            }
            let range = self.ranges.get(at).filter(|range| range.is_open(ticket));
            let fault = match range {
                _ if ticket >= self.issued => UNKNOWN,
                _ if previous == Some(ticket) => "appears twice; give each once",
                None => "was already answered or released; give each once",
                Some(range)
                    if ticket - range.next > MAX_LEAD + (order - first_of_range.1) as u64 =>
                {
                    "is over 2**28 ahead of an open ticket of its arm; answer or release those first"
                }
                Some(_) => {
                    previous = Some(ticket);
                    continue;
                }
            };
            let given = tickets.iter().rposition(|&given| to_serial(given) == ticket).unwrap_or(0);
            return Err(invalid!("tickets[{given}] is {}, which {fault}", tickets[given]));
        }
        at = 0;
        for (ticket, outcome) in answers {
            at = self.find(ticket, at);
            self.record(at, ticket, outcome, books);
        }
        Ok(())
    }

    /// The first range from `from` on that ends after `ticket`.
    fn find(&self, ticket: u64, from: usize) -> usize {
        let passed = |range: &TicketRange| range.end <= ticket;
        let near = self.ranges[from..].iter().take(4).position(|range| !passed(range));
        from + near.unwrap_or_else(|| self.ranges[from..].partition_point(passed))
    }

    fn record(&mut self, at: usize, ticket: u64, mut outcome: f64, books: &mut impl Books) {
        let (range, places) = (&mut self.ranges[at], self.places);
        let (arm, offset, place) =
            (range.arm, (ticket - range.next) as usize, range.place_of(ticket, places));
        let is_oldest = self.ends[arm as usize].0 == at;
        let is_next = offset == 0 && (is_oldest || places != Places::Pooled);
        self.unanswered -= 1;
        if outcome == RELEASED {
            books.write_off(Tickets { arm, count: 1, place });
        } else if is_next || places != Places::Pooled {
            books.count(arm, ticket, place, std::mem::replace(&mut outcome, RELEASED));
        }
        if !is_next {
            range.held.resize(range.held.len().max(offset + 1), UNANSWERED);
            range.held[offset] = outcome;
            return;
        }
        range.held.pop_front();
        range.skip(1, places);
        if is_oldest {
            self.drain(arm, books);
        } else {
            self.finished += usize::from(range.drain(places, books));
        }
    }

    /// Counts the arm's held answers up to its oldest unanswered ticket.
    #[inline]
    fn drain(&mut self, arm: u32, books: &mut impl Books) {
        let oldest = &mut self.ends[arm as usize].0;
        while self.ranges.get_mut(*oldest).is_some_and(|range| range.drain(self.places, books)) {
            self.finished += 1;
            *oldest = self.successors[*oldest];
        }
    }

    /// Starts fetching the arm's oldest range from memory.
    #[inline]
    pub fn prefetch(&self, arm: u32) {
        if let Some(range) = self.ranges.get(self.ends[arm as usize].0) {
            prefetch(&range.held);
            prefetch(&range.arm);
        }
    }

    /// Removes up to `most` of the arm's oldest unanswered tickets, as far as they are consecutive.
    /// The caller enters them in the books.
    #[inline]
    pub fn take_oldest(&mut self, arm: u32, most: u64, books: &mut impl Books) -> Option<Tickets> {
        let range = self.ranges.get_mut(self.ends[arm as usize].0)?;
        let count =
            if range.held.pop_front().is_some() { 1 } else { most.min(range.end - range.next) };
        let taken = Tickets { arm, count, place: range.place };
        range.skip(count, self.places);
        range.told += count;
        self.unanswered -= count;
        self.drain(arm, books);
        Some(taken)
    }

    /// Releases what is left of the ranges that are served without tickets. Each is its
    /// arm's oldest.
    pub fn release_unserved(&mut self, books: &mut impl Books) {
        for at in 0..self.ranges.len() {
            while let TicketRange { arm, next, end, told: SERVED_WITHOUT_TICKETS.., .. } =
                self.ranges[at]
                && next < end
                && let Some(tickets) = self.take_oldest(arm, u64::MAX, books)
            {
                books.write_off(tickets);
            }
        }
    }

    pub fn release_all(&mut self, books: &mut impl Books) {
        for at in 0..self.ranges.len() {
            while let Some(tickets) = self.take_oldest(self.ranges[at].arm, u64::MAX, books) {
                books.write_off(tickets);
            }
        }
    }

    pub fn pending(&self) -> Result<Pending> {
        memory::require_room(64 * u128::from(self.unanswered), "listing every pending pull")?;
        let mut pending = Pending::default();
        for range in &self.ranges {
            for ticket in (range.next..range.end).filter(|&ticket| range.is_open(ticket)) {
                pending.tickets.push(ticket);
                pending.arms.push(range.arm);
                pending.places.push(range.place_of(ticket, self.places));
            }
        }
        Ok(pending)
    }

    /// The serials of the tickets that are not finished with, in rising ranges.
    pub fn unfinished(&self) -> impl Iterator<Item = Range<u64>> {
        self.ranges.iter().map(|range| range.next..range.end).filter(|range| !range.is_empty())
    }

    pub fn to_fields(&self) -> Fields {
        let open = || self.ranges.iter().filter(|range| range.next < range.end);
        fields! {
            "issued" => self.issued,
            "arms" => Vec::from_iter(open().map(|range| range.arm)),
            "starts" => Vec::from_iter(open().map(|range| range.next)),
            "ends" => Vec::from_iter(open().map(|range| range.end)),
            "places" => Vec::from_iter(open().map(|range| range.place)),
            "told" => Vec::from_iter(open().map(|range| range.told.min(SERVED_WITHOUT_TICKETS))),
            "held_counts" => Vec::from_iter(open().map(|range| range.held.len() as u64)),
            "held" => Vec::from_iter(open().flat_map(|range| &range.held).copied()),
        }
    }

    /// Fills a new ledger. `accept` checks each range's places, and hears how many of its tickets
    /// may yet be counted.
    pub fn restore(
        &mut self,
        mut saved: Fields,
        admits: impl Fn(f64) -> bool,
        mut accept: impl FnMut(Tickets, u64) -> bool,
    ) -> Result<()> {
        let (issued, arms): (u64, Vec<u32>) = (saved.get("issued")?, saved.take("arms")?);
        require!(issued <= i64::MAX as u64, "its tickets are out of order");
        self.require_room(arms.len())?;
        let mut column = |name| saved.take_column::<u64>(name, arms.len());
        let (starts, ends, lengths) = (column("starts")?, column("ends")?, column("held_counts")?);
        let is_pooled = self.places == Places::Pooled;
        let places = if is_pooled { vec![0; arms.len()] } else { column("places")? };
        let told: Vec<u64> = saved.take_optional("told")?.unwrap_or_default();
        let mut held = saved.take::<Vec<f64>>("held")?.into_iter();
        for (at, &arm) in arms.iter().enumerate() {
            let held = held.by_ref().take(lengths[at] as usize).collect();
            let range = TicketRange {
                arm,
                next: starts[at],
                place: places[at],
                end: ends[at],
                held,
                told: told.get(at).map_or(0, |&told| told.min(SERVED_WITHOUT_TICKETS)),
            };
            let known = |held: &f64| !held.is_nan();
            let must_start_open =
                self.ends.get(arm as usize).map(|ends| ends.0 == NONE || !is_pooled);
            let is_possible =
                |&held: &f64| held.is_nan() || held == RELEASED || is_pooled && admits(held);
            let count = range.end.saturating_sub(range.next);
            let released = range.held.iter().filter(|&&held| held == RELEASED).count() as u64;
            require!(
                (self.issued..range.end).contains(&range.next)
                    && range.end <= issued
                    && range.held.len() as u64 <= count
                    && range.held.iter().all(is_possible)
                    && must_start_open
                        .is_some_and(|must| !(must && range.held.front().is_some_and(known)))
                    && accept(Tickets { arm, count, place: range.place }, count - released),
                "its tickets are out of order"
            );
            self.unanswered += count - range.held.iter().filter(|held| known(held)).count() as u64;
            self.issued = range.end;
            self.append(range);
        }
        self.issued = issued;
        Ok(())
    }
}
