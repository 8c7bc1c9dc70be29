//! The pulls that are handed out and not yet counted.
//!
//! Every pull has a ticket. An arm's answers count in ticket order, and one that overtakes an
//! earlier ticket is held back, so how fast an answer comes cannot decide whether it is counted.

use crate::Result;
use crate::bandits::model::fields::Fields;
use crate::numeric::select;
use crate::runtime::memory;
use std::collections::VecDeque;

/// How far an answer may run ahead of the oldest open ticket of its arm and batch.
const MAX_LEAD: u64 = 1 << 28;
const NONE: usize = usize::MAX;

// Rewards are finite, which leaves two marks.
const UNANSWERED: f64 = f64::NAN;
pub const RELEASED: f64 = f64::INFINITY;

/// Consecutive tickets of one arm.
struct TicketRange {
    arm: u32,
    /// The first ticket not yet counted or skipped.
    next: u64,
    end: u64,
    /// What is known of the tickets from `next` on.
    held: VecDeque<f64>,
}

impl TicketRange {
    fn is_open(&self, ticket: u64) -> bool {
        let held = || self.held.get((ticket - self.next) as usize);
        (self.next..self.end).contains(&ticket) && held().is_none_or(|held| held.is_nan())
    }
}

/// Hears what becomes of tickets.
pub trait Books {
    fn count(&mut self, arm: u32, ticket: u64, reward: f64);
    /// These tickets will never be counted.
    fn write_off(&mut self, arm: u32, tickets: u64);
}

pub struct Ledger {
    /// In ticket order. Finished ones are swept out now and then.
    runs: Vec<TicketRange>,
    /// For each run, the next of the same arm.
    successors: Vec<usize>,
    /// For each arm, its oldest and newest unfinished run.
    ends: Vec<(usize, usize)>,
    finished: usize,
    pub issued: u64,
    pub unanswered: u64,
}

impl Ledger {
    pub fn new(arms: usize) -> Result<Ledger> {
        let ends = memory::filled(arms, (NONE, NONE))?;
        Ok(Ledger { runs: vec![], successors: vec![], ends, finished: 0, issued: 0, unanswered: 0 })
    }

    pub fn issue(&mut self, pulls: &[(u32, u64)]) {
        if 2 * self.finished > self.runs.len() {
            let runs = std::mem::take(&mut self.runs).into_iter().filter(|run| run.next < run.end);
            let runs: Vec<TicketRange> =
                runs.inspect(|run| self.ends[run.arm as usize] = (NONE, NONE)).collect();
            (self.successors, self.finished) = (Vec::new(), 0);
            runs.into_iter().for_each(|run| self.append(run));
        }
        for &(arm, count) in pulls {
            self.append(TicketRange {
                arm,
                next: self.issued,
                end: self.issued + count,
                held: VecDeque::new(),
            });
            self.issued += count;
            self.unanswered += count;
        }
    }

    fn append(&mut self, run: TicketRange) {
        let (place, (oldest, newest)) = (self.runs.len(), &mut self.ends[run.arm as usize]);
        if *oldest == NONE {
            *oldest = place
        } else {
            self.successors[*newest] = place
        }
        *newest = place;
        self.runs.push(run);
        self.successors.push(NONE);
    }

    /// Records a reward, or [`RELEASED`], for each ticket; or fails and changes nothing.
    pub fn settle(
        &mut self,
        tickets: &[i64],
        outcome: impl Fn(usize) -> f64,
        books: &mut impl Books,
    ) -> Result<()> {
        let mut answers: Vec<_> =
            tickets.iter().enumerate().map(|(at, &ticket)| (ticket as u64, outcome(at))).collect();
        if !answers.is_sorted_by_key(|answer| answer.0) {
            select::sort(&mut answers, |a, b| a.0.cmp(&b.0))?;
        }
        let (mut place, mut previous, mut first_of_run) = (0, None, (NONE, 0));
        for (order, &(ticket, _)) in answers.iter().enumerate() {
            place = self.find(ticket, place);
            if first_of_run.0 != place {
                first_of_run = (place, order);
            }
            let run = self.runs.get(place).filter(|run| run.is_open(ticket));
            let fault = match run {
                _ if ticket >= self.issued => "was never handed out; use those of Batch.tickets()",
                _ if previous == Some(ticket) => "appears twice; give each once",
                None => "was already answered or released; give each once",
                Some(run) if ticket - run.next > MAX_LEAD + (order - first_of_run.1) as u64 => {
                    "is over 2**28 ahead of an open ticket of its arm; answer or release those first"
                }
                Some(_) => {
                    previous = Some(ticket);
                    continue;
                }
            };
            let at = tickets.iter().rposition(|&given| given as u64 == ticket).unwrap_or(0);
            return Err(invalid!("tickets[{at}] is {}, which {fault}", tickets[at]));
        }
        place = 0;
        for (ticket, outcome) in answers {
            place = self.find(ticket, place);
            self.record(place, ticket, outcome, books);
        }
        Ok(())
    }

    /// The first run from `from` on that ends after `ticket`.
    fn find(&self, ticket: u64, from: usize) -> usize {
        let passed = |run: &TicketRange| run.end <= ticket;
        let near = self.runs[from..].iter().take(4).position(|run| !passed(run));
        from + near.unwrap_or_else(|| self.runs[from..].partition_point(passed))
    }

    fn record(&mut self, place: usize, ticket: u64, outcome: f64, books: &mut impl Books) {
        let run = &mut self.runs[place];
        let (arm, offset) = (run.arm, (ticket - run.next) as usize);
        self.unanswered -= 1;
        if outcome == RELEASED {
            books.write_off(arm, 1);
        }
        if offset == 0 && self.ends[arm as usize].0 == place {
            if outcome != RELEASED {
                books.count(arm, ticket, outcome);
            }
            run.held.pop_front();
            run.next += 1;
            return self.drain(arm, books);
        }
        if run.held.len() <= offset {
            run.held.resize(offset + 1, UNANSWERED);
        }
        run.held[offset] = outcome;
    }

    /// Counts the arm's held answers up to its oldest unanswered ticket.
    fn drain(&mut self, arm: u32, books: &mut impl Books) {
        let oldest = &mut self.ends[arm as usize].0;
        while let Some(run) = self.runs.get_mut(*oldest) {
            while let Some(outcome) = run.held.front().copied().filter(|held| !held.is_nan()) {
                if outcome != RELEASED {
                    books.count(arm, run.next, outcome);
                }
                run.held.pop_front();
                run.next += 1;
            }
            if run.next < run.end {
                return;
            }
            run.held = VecDeque::new();
            self.finished += 1;
            *oldest = self.successors[*oldest];
        }
    }

    /// Gives up on the arm's oldest `count` unanswered tickets, or all that there are.
    pub fn retire(&mut self, arm: u32, mut count: u64, books: &mut impl Books) {
        while let Some(run) = self.runs.get_mut(self.ends[arm as usize].0).filter(|_| count > 0) {
            let skipped =
                if run.held.pop_front().is_some() { 1 } else { count.min(run.end - run.next) };
            (run.next, count) = (run.next + skipped, count - skipped);
            self.unanswered -= skipped;
            books.write_off(arm, skipped);
            self.drain(arm, books);
        }
    }

    pub fn retire_all(&mut self, books: &mut impl Books) {
        for place in 0..self.runs.len() {
            self.retire(self.runs[place].arm, u64::MAX, books);
        }
    }

    /// The unanswered tickets and their arms.
    pub fn open_tickets(&self) -> Result<(Vec<u64>, Vec<u32>)> {
        memory::require_room(32 * u128::from(self.unanswered), "listing every pending pull")?;
        let open = |run: &TicketRange| {
            let tickets = (run.next..run.end).filter(|&ticket| run.is_open(ticket));
            Vec::from_iter(tickets.map(|ticket| (ticket, run.arm)))
        };
        Ok(self.runs.iter().flat_map(open).unzip())
    }

    pub fn to_fields(&self) -> Fields {
        let open = || self.runs.iter().filter(|run| run.next < run.end);
        fields! {
            "issued" => self.issued,
            "arms" => Vec::from_iter(open().map(|run| run.arm)),
            "starts" => Vec::from_iter(open().map(|run| run.next)),
            "ends" => Vec::from_iter(open().map(|run| run.end)),
            "held_counts" => Vec::from_iter(open().map(|run| run.held.len() as u64)),
            "held" => Vec::from_iter(open().flat_map(|run| &run.held).copied()),
        }
    }

    /// Fills a new ledger, and tells `outstanding` how many tickets of an arm may yet be counted.
    pub fn restore(
        &mut self,
        mut saved: Fields,
        admits: impl Fn(f64) -> bool,
        mut outstanding: impl FnMut(u32, u64),
    ) -> Result<()> {
        let (issued, arms): (u64, Vec<u32>) = (saved.get("issued")?, saved.take("arms")?);
        require!(issued <= i64::MAX as u64, "its tickets are out of order");
        let mut column = |name| saved.take_column::<u64>(name, arms.len());
        let (starts, ends, lengths) = (column("starts")?, column("ends")?, column("held_counts")?);
        let mut held = saved.take::<Vec<f64>>("held")?.into_iter();
        for (at, &arm) in arms.iter().enumerate() {
            let held = held.by_ref().take(lengths[at] as usize).collect();
            let run = TicketRange { arm, next: starts[at], end: ends[at], held };
            let known = |held: &f64| !held.is_nan();
            let is_oldest = self.ends.get(run.arm as usize).map(|ends| ends.0 == NONE);
            require!(
                (self.issued..run.end).contains(&run.next)
                    && run.end <= issued
                    && run.held.len() as u64 <= run.end - run.next
                    && run
                        .held
                        .iter()
                        .all(|&held| held.is_nan() || held == RELEASED || admits(held))
                    && is_oldest
                        .is_some_and(|oldest| !(oldest && run.held.front().is_some_and(known))),
                "its tickets are out of order"
            );
            let released = run.held.iter().filter(|&&held| held == RELEASED).count();
            outstanding(run.arm, run.end - run.next - released as u64);
            self.unanswered +=
                run.end - run.next - run.held.iter().filter(|held| known(held)).count() as u64;
            self.issued = run.end;
            self.append(run);
        }
        self.issued = issued;
        Ok(())
    }
}
