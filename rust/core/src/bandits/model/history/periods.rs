//! Each arm's figures by period. Within a period visitors went to arms uniformly at random, so two
//! arms are compared only in the periods in which both ran.

use super::skewness::{Skewness, rounding_variance};
use super::{Contrast, Returns, Terms, best_prefix};
use crate::Result;
use crate::bandits::model::caps::MAX_PULLS;
use crate::bandits::model::fields::Fields;
use crate::bandits::model::moments::Moments;
use crate::bandits::model::noise::Noise;
use crate::bandits::model::problem::Problem;
use crate::runtime::memory;

#[derive(Clone, Copy)]
struct Entry {
    period: u32,
    answered: Moments,
    open: u64,
}

#[derive(Clone)]
pub struct Periods {
    /// For each arm, in rising order of period.
    entries: Vec<Vec<Entry>>,
    /// For each arm, if the noise needs the guard.
    skewness: Vec<Skewness>,
    begun: u32,
    /// Whether the last period is still taking visitors.
    is_filling: bool,
    /// Whether open tickets are holes that will never be answered.
    is_final: bool,
    size: usize,
    open: u128,
}

/// One arm's rewards in one period, with open tickets filled.
#[derive(Clone, Copy, Default)]
struct Figures {
    count: f64,
    mean: f64,
    /// With the divisor `count`.
    variance: f64,
}

impl Entry {
    #[inline(always)]
    fn figures(&self, fill: f64) -> Figures {
        let mut moments = self.answered;
        if self.open > 0 {
            moments.add(self.open, self.open as f64 * fill, 0.0);
        }
        let count = moments.count as f64;
        let share = 1.0 / count;
        let (mean, variance) = (moments.sum() * share, moments.squares * share);
        Figures {
            count,
            mean,
            variance: if variance > rounding_variance(mean) { variance } else { 0.0 },
        }
    }
}

impl Figures {
    /// How many rewards stand in each of `pairs` differences, and the variance of their mean when
    /// they are drawn without replacement.
    #[inline(always)]
    fn grouped(&self, pairs: f64) -> (bool, f64) {
        if self.count < 2.0 * pairs {
            return (false, self.variance);
        }
        let size = (self.count / pairs) as u64 as f64;
        (true, self.variance * (self.count - size) / (size * (self.count - 1.0)))
    }
}

impl Periods {
    pub fn new(problem: &Problem) -> Result<Periods> {
        memory::require_room(problem.arms as u128 * 80, "comparing so many arms")?;
        let guarded =
            if matches!(problem.noise, Noise::UnknownVariance) { problem.arms } else { 0 };
        Ok(Periods {
            entries: vec![Vec::new(); problem.arms],
            skewness: memory::filled(guarded, Skewness::default())?,
            begun: 0,
            is_filling: false,
            is_final: false,
            size: 0,
            open: 0,
        })
    }

    pub fn resize(&mut self, arms: usize) {
        self.entries.resize(arms, Vec::new());
        if !self.skewness.is_empty() {
            self.skewness.resize(arms, Skewness::default());
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn has_open_tickets(&self) -> bool {
        self.open > 0
    }

    /// Refuses a period of these arms if their lists could not grow to hold it.
    pub fn require_room(&self, arms: impl Iterator<Item = u32>) -> Result<()> {
        let growth = |arm: u32| {
            let list = &self.entries[arm as usize];
            if list.len() == list.capacity() { (2 * list.len()).max(4) } else { 0 }
        };
        require!(self.begun < u32::MAX, "there are 2**32 - 1 periods already, which is the limit");
        let bytes = arms.map(growth).sum::<usize>() as u128 * size_of::<Entry>() as u128;
        memory::require_room(bytes, "another period of so many arms")
    }

    /// Ends the last period and starts another, which counts only once it is no longer filling.
    pub fn begin(&mut self, is_filling: bool) -> u32 {
        (self.begun, self.is_filling) = (self.begun.saturating_add(1), is_filling);
        self.begun - 1
    }

    pub fn stop_filling(&mut self) {
        self.is_filling = false;
    }

    /// The period that is still taking visitors.
    pub fn filling(&self) -> Option<u32> {
        self.is_filling.then(|| self.begun - 1)
    }

    pub fn len(&self) -> u32 {
        self.begun
    }

    /// Says that no open ticket will be answered, so that there is nothing to wait for.
    pub fn make_final(&mut self) {
        self.is_final = true;
    }

    pub fn has_entry(&self, arm: u32, period: u32) -> bool {
        self.entries[arm as usize].binary_search_by_key(&period, |entry| entry.period).is_ok()
    }

    #[inline]
    fn entry(&mut self, arm: u32, period: u32) -> &mut Entry {
        let list = &mut self.entries[arm as usize];
        let found = match list.last() {
            Some(last) if last.period == period => Ok(list.len() - 1),
            Some(last) if last.period > period => list.binary_search_by_key(&period, |x| x.period),
            _ => Err(list.len()),
        };
        let place = found.unwrap_or_else(|place| {
            list.insert(place, Entry { period, answered: Moments::default(), open: 0 });
            self.size += 1;
            place
        });
        &mut list[place]
    }

    pub fn open_tickets(&mut self, arm: u32, period: u32, tickets: u64) {
        self.entry(arm, period).open += tickets;
        self.open += u128::from(tickets);
    }

    /// Stops waiting for up to this many of an arm's tickets.
    #[inline]
    pub fn close_tickets(&mut self, arm: u32, period: u32, tickets: u64) {
        let entry = self.entry(arm, period);
        let closed = tickets.min(entry.open);
        entry.open -= closed;
        self.open -= u128::from(closed);
    }

    /// Adds `count` rewards, at least one, with their sum and their own centred squares.
    #[inline]
    pub fn add(&mut self, arm: u32, period: u32, count: u64, sum: f64, squares: f64) {
        self.entry(arm, period).answered.add(count, sum, squares);
        self.watch_skewness(arm, count, sum, squares);
    }

    /// A whole period, from each arm's count, mean and centred squares.
    pub fn add_period(
        &mut self,
        arms: impl Iterator<Item = (u32, f64, f64, f64)> + Clone,
    ) -> Result<()> {
        self.require_room(arms.clone().map(|figures| figures.0))?;
        let mut begun = None;
        for (arm, count, mean, squares) in arms.filter(|figures| figures.1 > 0.0) {
            let period = *begun.get_or_insert_with(|| self.begin(false));
            self.add(arm, period, count as u64, count * mean, squares);
        }
        Ok(())
    }

    /// For rewards that will come in through [`Periods::add_gathered`].
    #[inline]
    pub fn watch_skewness(&mut self, arm: u32, count: u64, sum: f64, squares: f64) {
        if let Some(skewness) = self.skewness.get_mut(arm as usize) {
            skewness.add(count, sum, squares);
        }
    }

    pub fn add_gathered(&mut self, arm: u32, period: u32, rewards: &Moments) {
        self.entry(arm, period).answered.add(rewards.count, rewards.sum(), rewards.squares);
    }

    /// An arm's answers, period by period.
    pub fn answers(&self, arm: u32) -> impl Iterator<Item = &Moments> {
        self.entries[arm as usize].iter().map(|entry| &entry.answered)
    }

    pub(super) fn passes_guard(&self, arm: u32) -> bool {
        self.skewness[arm as usize].passes_guard()
    }

    /// How many periods count, and what the later ones hold.
    pub(super) fn counted(&self, problem: &Problem, worth: f64) -> (u32, Returns) {
        if self.is_final || (self.open == 0 && !self.is_filling) {
            return (self.begun, Returns::default());
        }
        let mut periods = vec![Returns::default(); self.begun as usize];
        for (_, list) in
            (0..).zip(&self.entries).filter(|&(arm, _)| !problem.design.is_retired(arm))
        {
            for Entry { period, answered, open } in list {
                periods[*period as usize] +=
                    Returns { answered: answered.count.into(), open: (*open).into() };
            }
        }
        let whole = &periods[..periods.len() - usize::from(self.is_filling)];
        let (count, mut backlog) = (best_prefix(whole.iter().copied(), worth), Returns::default());
        periods[count..].iter().for_each(|&period| backlog += period);
        (count as u32, backlog)
    }

    fn entries_before(&self, arm: u32, periods: u32) -> &[Entry] {
        let list = &self.entries[arm as usize];
        let later = list.iter().rev().take_while(|entry| entry.period >= periods).count();
        &list[..list.len() - later]
    }

    pub(super) fn contrasts(
        &self,
        terms: &Terms,
        periods: u32,
        arm: u32,
        rivals: &[u32],
    ) -> Vec<Contrast> {
        let mut own = vec![Figures::default(); periods as usize];
        for entry in self.entries_before(arm, periods) {
            own[entry.period as usize] = entry.figures(terms.fills[0]);
        }
        let against = |&rival: &u32| {
            let shared = self.entries_before(rival, periods).iter().filter_map(|entry| {
                let (own, other) = (own[entry.period as usize], entry.figures(terms.fills[1]));
                let constant = |mean| Figures { mean, variance: 0.0, ..other };
                (own.count.min(other.count) > 0.0)
                    .then(|| [own, terms.baseline.map_or(other, constant)])
            });
            let contrast = summed(terms, terms.proxies(arm, rival), shared);
            // Only a retired arm can have open tickets here that the noise cannot fill.
            if contrast.sum.is_finite() { contrast } else { Contrast::of(0.0, 0.0, 0.0, terms) }
        };
        rivals.iter().map(against).collect()
    }

    pub(super) fn to_fields(&self) -> Fields {
        let entries = || self.entries.iter().flatten();
        let skewness = Moments::to_fields(self.skewness.iter().map(|arm| arm.moments))
            .with("cubes", Vec::from_iter(self.skewness.iter().map(|arm| arm.cubes)))
            .with("weights", Vec::from_iter(self.skewness.iter().map(|arm| arm.weight)));
        fields! {
            "begun" => self.begun,
            "is_filling" => self.is_filling,
            "is_final" => self.is_final,
            "lengths" => Vec::from_iter(self.entries.iter().map(|list| list.len() as u32)),
            "periods" => Vec::from_iter(entries().map(|entry| entry.period)),
            "answered" => Moments::to_fields(entries().map(|entry| entry.answered)),
            "open" => Vec::from_iter(entries().map(|entry| entry.open)),
            "skewness" => skewness,
        }
    }

    pub(super) fn from_fields(mut fields: Fields, problem: &Problem) -> Result<Periods> {
        let mut this = Periods::new(problem)?;
        let lengths: Vec<u32> = fields.take_column("lengths", problem.arms)?;
        this.size = lengths.iter().map(|&length| length as usize).sum();
        let periods: Vec<u32> = fields.take_column("periods", this.size)?;
        let open: Vec<u64> = fields.take_column("open", this.size)?;
        memory::require_room(this.size as u128 * 96, "reading so many periods")?;
        let answered = Moments::from_fields(fields.take("answered")?, this.size)?;
        (this.begun, this.is_filling) = (fields.get("begun")?, fields.get("is_filling")?);
        this.is_final = fields.get("is_final")?;
        this.open = open.iter().map(|&open| u128::from(open)).sum();
        let mut entries = (0..this.size).map(|at| Entry {
            period: periods[at],
            answered: answered[at],
            open: open[at],
        });
        for (list, length) in this.entries.iter_mut().zip(lengths) {
            *list = entries.by_ref().take(length as usize).collect();
        }
        // No period is begun without an entry.
        require!(
            this.begun as usize <= this.size
                && this.begun >= this.is_filling.into()
                && periods.iter().all(|&period| period < this.begun)
                && open.iter().all(|&open| open <= MAX_PULLS)
                && this.entries.iter().all(|list| list.is_sorted_by(|a, b| a.period < b.period)),
            "its periods are out of order"
        );
        let (mut skewness, arms) = (fields.take::<Fields>("skewness")?, this.skewness.len());
        let cubes: Vec<f64> = skewness.take_column("cubes", arms)?;
        let weights: Vec<f64> = skewness.take_column("weights", arms)?;
        for (arm, moments) in Moments::from_fields(skewness, arms)?.into_iter().enumerate() {
            this.skewness[arm] = Skewness { moments, cubes: cubes[arm], weight: weights[arm] };
        }
        Ok(this)
    }
}

/// A period gives as many differences as the smaller arm has rewards, and adds their moments as
/// averaged over every way to match the rewards. docs/pairwise.md says why that is valid.
#[inline(always)]
fn summed(
    terms: &Terms,
    proxies: [f64; 2],
    shared: impl Iterator<Item = [Figures; 2]>,
) -> Contrast {
    let (low, high) = terms.noise.range();
    let is_at_the_ends = |x: Figures| x.variance >= (x.mean - low) * (high - x.mean) * (1.0 - 1e-9);
    let (mut count, mut sum, mut spread, mut own_spread) = (0.0, 0.0, 0.0, 0.0);
    let mut is_binary = terms.noise.has_range();
    for [own, other] in shared {
        let (pairs, gap) = (own.count.min(other.count), terms.sign * (own.mean - other.mean));
        // Rounding must not settle a tie.
        let gap = if gap * gap <= rounding_variance(other.mean) { 0.0 } else { gap };
        (count, sum) = (count + pairs, sum + pairs * gap);
        match terms.noise {
            Noise::Bounded { .. } | Noise::Bernoulli => {
                let (ours, theirs) = (own.grouped(pairs), other.grouped(pairs));
                spread += pairs * (gap * gap + ours.1 + theirs.1);
                is_binary &= !(ours.0 | theirs.0) & is_at_the_ends(own) & is_at_the_ends(other);
            }
            // The mean of a group less one reward need not be symmetric.
            Noise::UnknownVariance => spread += pairs * (gap * gap + own.variance + other.variance),
            Noise::SubGaussian(_) => {
                spread += pairs * pairs * (proxies[0] / own.count + proxies[1] / other.count);
                own_spread = proxies[0] + proxies[1];
            }
            Noise::Poisson => {
                let [added, subtracted] =
                    if terms.sign > 0.0 { [own, other] } else { [other, own] };
                own_spread += pairs * pairs * added.mean / added.count;
                spread += pairs * pairs * subtracted.mean / subtracted.count;
            }
            Noise::Exponential => {}
        }
    }
    Contrast { own_spread, is_binary, ..Contrast::of(count, sum, spread, terms) }
}
