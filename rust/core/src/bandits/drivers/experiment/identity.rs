//! What tells an experiment from any other, and from copies of itself that went their own way.
//! None of it follows the user's seed, and nothing statistical depends on it.

use crate::Result;
use crate::bandits::model::fields::Fields;
use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

/// A series begins with a number of 15 digits, which floats, JSON and spreadsheets keep whole.
const FIRST_NUMBERS: std::ops::Range<u64> = 10u64.pow(14)..9 * 10u64.pow(14);
/// A file keeps this many series without open tickets, to say that a ticket was answered already.
const RECENT_SERIES: usize = 64;
const RECENT_BRANCHES: usize = 256;

fn unpredictable() -> u64 {
    // A forked child inherits the hasher's keys.
    RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()))
}

/// The process in which this copy of an experiment has acted. It is never saved.
#[derive(Default)]
struct Actor(Option<u32>);

impl Actor {
    /// Whether the copy has acted since it was made, loaded or forked.
    fn has_acted(&self) -> bool {
        self.0 == Some(std::process::id())
    }

    /// Says whether this is the first time.
    fn act(&mut self) -> bool {
        let process = std::process::id();
        self.0.replace(process) != Some(process)
    }
}

/// Tickets whose numbers and serials both run on by one.
#[derive(Clone, Copy, Default)]
struct Series {
    number: u64,
    serial: u64,
    count: u64,
}

/// The numbers that users see on tickets. The ledger knows tickets by their serials, which count
/// from 0. Each copy begins a series of its own at random, so it does not know another's tickets.
#[derive(Default)]
pub struct Numbering {
    /// By their first numbers.
    series: BTreeMap<u64, Series>,
    latest: Option<u64>,
    actor: Actor,
}

impl Numbering {
    /// The first of `count` numbers in a row that no known ticket has.
    pub fn free_numbers(&self, count: u64) -> u64 {
        let latest = self.latest.and_then(|number| self.series.get(&number));
        let next = latest.filter(|_| self.actor.has_acted()).map(|last| last.number + last.count);
        let random =
            || FIRST_NUMBERS.start + unpredictable() % (FIRST_NUMBERS.end - FIRST_NUMBERS.start);
        let end_before = |end: u64| {
            self.series.range(..end).next_back().map_or(0, |(_, last)| last.number + last.count)
        };
        let mut candidates = next.into_iter().chain(std::iter::repeat_with(random).take(8));
        let free = candidates.find(|&first| end_before(first.saturating_add(count)) <= first);
        free.unwrap_or_else(|| end_before(u64::MAX))
    }

    /// Gives new tickets the numbers that [`Numbering::free_numbers`] found.
    pub fn issue(&mut self, number: u64, serial: u64, count: u64) {
        if count > 0 {
            self.actor.act();
        }
        self.assign(number, serial, count);
    }

    pub fn assign(&mut self, number: u64, serial: u64, count: u64) {
        if count == 0 {
            return;
        }
        // Another process may have reused numbers that its file had forgotten.
        while let Some((&reused, _)) = self.series.range(number..number + count).next() {
            self.series.remove(&reused);
        }
        match self.latest.and_then(|latest| self.series.get_mut(&latest)) {
            Some(last) if last.number + last.count == number => last.count += count,
            _ => {
                self.series.insert(number, Series { number, serial, count });
                self.latest = Some(number);
            }
        }
    }

    /// Gives each number its serial, or `u64::MAX` if no ticket has it.
    pub fn to_serials(&self) -> impl FnMut(i64) -> u64 {
        let mut near = Series::default();
        move |number| {
            let number = number as u64;
            if number.wrapping_sub(near.number) >= near.count {
                near = self.series.range(..=number).next_back().map_or(near, |found| *found.1);
            }
            let offset = number.wrapping_sub(near.number);
            if offset < near.count { near.serial + offset } else { u64::MAX }
        }
    }

    fn in_order_of_issue(&self) -> Vec<Series> {
        let mut all = Vec::from_iter(self.series.values().copied());
        all.sort_unstable_by_key(|series| series.serial);
        all
    }

    /// Turns the rising serials of open tickets into their numbers.
    pub fn to_numbers(&self, mut serials: &mut [u64]) {
        for Series { number, serial, count } in self.in_order_of_issue() {
            let within = serials.partition_point(|&ticket| ticket < serial + count);
            let tickets = serials.split_off_mut(..within).expect("they are within it");
            tickets.iter_mut().for_each(|ticket| *ticket = ticket.wrapping_sub(serial) + number);
        }
    }

    /// `is_needed` says whether some ticket with one of these serials is open.
    pub fn to_fields(&self, is_needed: impl Fn(std::ops::Range<u64>) -> bool) -> Fields {
        let mut kept = self.in_order_of_issue();
        let recent = kept.get(kept.len().saturating_sub(RECENT_SERIES)).map_or(0, |x| x.serial);
        kept.retain(|x| x.serial >= recent || is_needed(x.serial..x.serial + x.count));
        let column = |field: fn(&Series) -> u64| Vec::from_iter(kept.iter().map(field));
        fields! {
            "numbers" => column(|series| series.number),
            "serials" => column(|series| series.serial),
            "counts" => column(|series| series.count),
        }
    }

    /// Each of the `open` ranges of serials must lie within one series.
    pub fn from_fields(
        mut fields: Fields,
        issued: u64,
        mut open: impl Iterator<Item = std::ops::Range<u64>>,
    ) -> Result<Numbering> {
        let numbers: Vec<u64> = fields.take("numbers")?;
        let serials: Vec<u64> = fields.take_column("serials", numbers.len())?;
        let counts: Vec<u64> = fields.take_column("counts", numbers.len())?;
        let all = (0..numbers.len()).filter(|&at| counts[at] > 0);
        let all = Vec::from_iter(all.map(|at| Series {
            number: numbers[at],
            serial: serials[at],
            count: counts[at],
        }));
        let series = BTreeMap::from_iter(all.iter().map(|&series| (series.number, series)));
        let end = |first: u64, series: &Series| first.saturating_add(series.count);
        let is_covered = |range: std::ops::Range<u64>| {
            let found = all.get(all.partition_point(|x| end(x.serial, x) < range.end));
            found.is_some_and(|series| series.serial <= range.start)
        };
        require!(
            series.len() == all.len()
                && all.is_sorted_by(|a, b| end(a.serial, a) <= b.serial)
                && series.values().is_sorted_by(|a, b| end(a.number, a) <= b.number)
                && all.iter().all(|x| end(x.number, x) <= i64::MAX as u64)
                && all.last().map_or(0, |last| end(last.serial, last)) == issued
                && open.all(is_covered),
            "its tickets' numbers do not fit its tickets"
        );
        Ok(Numbering { series, latest: all.last().map(|last| last.number), actor: Actor(None) })
    }
}

/// Which changes a state has seen, where a change is a call that told rewards, or added or retired
/// arms. Each copy makes its changes on a branch of its own.
pub struct Lineage {
    pub experiment: u64,
    /// Oldest first: each branch, and how many changes there were in all at its end.
    branches: VecDeque<(u64, u64)>,
    actor: Actor,
}

impl Lineage {
    pub(super) fn new() -> Lineage {
        let experiment = unpredictable();
        Lineage { experiment, branches: [(experiment, 0)].into(), actor: Actor(None) }
    }

    /// The latest branch, and the number of changes.
    pub fn head(&self) -> (u64, u64) {
        *self.branches.back().expect("there is always a branch")
    }

    pub fn note_change(&mut self) {
        let (branch, changes) = self.head();
        let branch = if self.actor.act() { unpredictable() } else { branch };
        self.move_to((branch, changes.saturating_add(1)));
    }

    pub fn move_to(&mut self, head: (u64, u64)) {
        if self.head().0 == head.0 {
            self.branches.pop_back();
        } else if self.branches.len() >= RECENT_BRANCHES {
            self.branches.pop_front();
        }
        self.branches.push_back(head);
    }

    /// Whether `other` is this experiment too, and has changes that this state has not seen.
    pub fn is_behind(&self, other: &Lineage) -> bool {
        let (branch, changes) = other.head();
        let is_seen = match self.branches.iter().find(|own| own.0 == branch) {
            Some(own) => own.1 >= changes,
            // A backup may be older than every branch that is remembered.
            None => self.branches.len() >= RECENT_BRANCHES && changes < self.branches[0].1,
        };
        self.experiment == other.experiment && !is_seen
    }

    pub fn to_fields(&self) -> Fields {
        let (branches, changes): (Vec<u64>, Vec<u64>) = self.branches.iter().copied().unzip();
        fields! { "experiment" => self.experiment, "branches" => branches, "changes" => changes }
    }

    pub fn from_fields(mut fields: Fields) -> Result<Lineage> {
        let branches: Vec<u64> = fields.take("branches")?;
        let changes: Vec<u64> = fields.take_column("changes", branches.len())?;
        require!(!branches.is_empty(), "its lineage is empty");
        let branches = branches.into_iter().zip(changes).collect();
        Ok(Lineage { experiment: fields.get("experiment")?, branches, actor: Actor(None) })
    }
}
