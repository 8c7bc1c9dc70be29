//! Rewards kept by period or by item, and the sums of two arms' differences that they give.
//!
//! Only each arm's own data are stored. A pair's sums are formed when they are wanted, so memory
//! follows the data and not the number of pairs.

mod items;
mod pair_sums;
mod periods;
mod pilot;
mod skewness;

pub use items::{Holes, Items};
pub use periods::Periods;
pub use pilot::{COARSE_GAP, Pilot, Target, pilot_pulls};

use super::Data;
use super::tally::Tally;
use crate::Result;
use crate::bandits::model::design::Pairing;
use crate::bandits::model::noise::{Noise, Shape};
use crate::bandits::model::problem::Problem;
use crate::numeric::block::BLOCK;
use crate::numeric::select::kth_largest;
use pilot::{PilotRule, PilotSums};
use skewness::Differences;

/// If missing rewards can be filled with their worst case, the next round need not wait for this
/// many open tickets, plus at most this share of the answers.
const FEW_TICKETS: f64 = 3.0;
const SMALL_SHARE: f64 = 0.02;

#[derive(Clone)]
pub enum History {
    Periods(Periods),
    Items(Items),
}

/// Sufficient statistics for the differences between two arms' rewards. D is one such difference.
#[derive(Clone, Copy, Debug, Default)]
pub struct Contrast {
    pub count: f64,
    pub sum: f64,
    /// The sum of D squared, for most noises. For sub-Gaussian rewards it is the variance proxy of
    /// `sum`, and for Poisson counts the variance of the part that is subtracted.
    pub spread: f64,
    /// For sub-Gaussian rewards, the variance proxy of one D. For Poisson counts, the variance of
    /// the part of `sum` that is added.
    pub own_spread: f64,
    /// Whether every D is zero, or plus or minus the width of the range.
    pub is_binary: bool,
    /// If the true difference is d, the conditional means of the D add up to `weight d - offset`.
    /// `weight` is `count` and `offset` is zero, except for a finite set of items.
    pub weight: f64,
    pub offset: f64,
    /// The squared distances of the D from those means add up to
    /// `spread - 2 cross d + weight_squares d^2`. Only the symmetric factor needs these.
    pub cross: f64,
    pub weight_squares: f64,
    /// A deterministic lower bound on the true difference, whatever the unseen rewards are.
    pub certain: f64,
    /// Whether no reward is unseen, so that `certain` is the true difference.
    pub is_exact: bool,
    pub pilot: Pilot<PilotSums>,
}

impl Contrast {
    fn of(count: f64, sum: f64, spread: f64, terms: &Terms) -> Contrast {
        let (low, high) = terms.noise.range();
        let certain = if terms.noise.has_range() { low - high } else { f64::NEG_INFINITY };
        let (weight, cross, weight_squares) = (count, sum, count);
        Contrast {
            count,
            sum,
            spread,
            weight,
            cross,
            weight_squares,
            certain,
            ..Contrast::default()
        }
    }
}

/// Which difference to form: `sign` times an arm's rewards minus its rival's.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    noise: &'a Noise,
    sign: f64,
    /// The values that fill in for a missing reward of the arm, and of its rival.
    fills: [f64; 2],
    /// A constant that replaces the rival's rewards. The rival then only determines which periods
    /// or items count, and their weights.
    baseline: Option<f64>,
    /// Whether the contrast is for a confidence bound. A point estimate needs no pilot.
    is_for_bound: bool,
    /// Whether sums over periods are read from the cache and kept there.
    is_cached: bool,
}

impl<'a> Terms<'a> {
    /// Missing rewards make the difference as small as they can.
    pub fn worst_case(noise: &'a Noise, sign: f64) -> Self {
        let (low, high) = noise.range();
        let fills = if sign > 0.0 { [low, high] } else { [high, low] };
        Terms { noise, sign, fills, baseline: None, is_for_bound: true, is_cached: true }
    }

    /// Missing rewards count against their own arm, so that losing rewards never puts it ahead.
    pub fn for_ranking(noise: &'a Noise, sign: f64) -> Self {
        let terms = Terms::worst_case(noise, sign);
        Terms { fills: [terms.fills[0]; 2], is_for_bound: false, ..terms }
    }

    /// For one of this many arms that meet the same rivals. Too many would only evict each other's
    /// cached sums, while threads contend for the cache.
    pub fn among(self, arms: usize) -> Self {
        Terms { is_cached: arms <= pair_sums::MOST_CACHED, ..self }
    }

    pub fn against_constant(self, baseline: f64) -> Self {
        Terms { baseline: Some(baseline), ..self }
    }

    fn proxies(&self, arm: u32, rival: u32) -> [f64; 2] {
        let Noise::SubGaussian(variances) = self.noise else { return [0.0; 2] };
        [variances.get(arm), if self.baseline.is_some() { 0.0 } else { variances.get(rival) }]
    }
}

/// The numbers of answered and of open tickets in some periods or items.
#[derive(Clone, Copy, Default)]
pub struct Returns {
    pub answered: u128,
    pub open: u128,
}

impl std::ops::AddAssign for Returns {
    fn add_assign(&mut self, other: Returns) {
        self.answered += other.answered;
        self.open += other.open;
    }
}

/// How many leading periods or items to count. An answer adds about `worth` to the evidence, and an
/// open ticket filled with its worst case takes 1 away. Any choice is valid, since the bounds hold
/// at all times.
fn best_prefix(returns: impl Iterator<Item = Returns>, worth: f64) -> usize {
    let (mut best, mut gain) = (0, 0.0);
    for (place, Returns { answered, open }) in returns.enumerate() {
        if open > 0 && worth == 0.0 {
            break;
        }
        gain += worth * answered as f64 - open as f64;
        if gain >= 0.0 {
            (best, gain) = (place + 1, 0.0);
        }
    }
    best
}

impl History {
    pub fn new(problem: &Problem) -> Result<History> {
        Ok(match problem.design.pairing {
            Pairing::Independent => History::Periods(Periods::new(problem)?),
            Pairing::Paired | Pairing::Finite(_) => History::Items(Items::new(problem)?),
        })
    }

    /// Makes room for arms that have joined.
    pub fn resize(&mut self, arms: usize) {
        match self {
            History::Periods(periods) => periods.resize(arms),
            History::Items(items) => items.resize(arms),
        }
    }

    /// How many numbers it holds, which is the cost of comparing one arm with all the others.
    pub fn size(&self) -> usize {
        match self {
            History::Periods(periods) => periods.size(),
            History::Items(items) => items.size(),
        }
    }

    pub fn has_open_tickets(&self) -> bool {
        match self {
            History::Periods(periods) => periods.has_open_tickets(),
            History::Items(items) => items.has_open_tickets(),
        }
    }

    pub fn periods(&self) -> Option<&Periods> {
        if let History::Periods(periods) = self { Some(periods) } else { None }
    }

    pub fn periods_mut(&mut self) -> Option<&mut Periods> {
        if let History::Periods(periods) = self { Some(periods) } else { None }
    }

    pub fn items(&self) -> Option<&Items> {
        if let History::Items(items) = self { Some(items) } else { None }
    }

    /// Whether it has the same periods or items as another metric's.
    pub fn has_pulls_of(&self, other: &History) -> bool {
        match (self, other) {
            (History::Periods(own), History::Periods(other)) => {
                (own.len(), own.filling(), own.size())
                    == (other.len(), other.filling(), other.size())
            }
            (History::Items(own), History::Items(other)) => {
                own.columns().iter().map(Vec::len).eq(other.columns().iter().map(Vec::len))
            }
            _ => false,
        }
    }
}

/// The leading periods or items of a history that the bounds currently use.
pub struct Counted<'a> {
    pub problem: &'a Problem,
    pub tally: &'a Tally,
    extent: Extent<'a>,
    /// The tickets in later periods or items.
    pub backlog: Returns,
    worth: f64,
    /// Whether this is an earlier state of the data, so that `tally` includes later rewards.
    is_past: bool,
}

enum Extent<'a> {
    /// This many periods.
    Periods(&'a Periods, u32),
    /// This many items of each arm, or all.
    Items(&'a Items, Option<Vec<usize>>),
}

impl<'a> Counted<'a> {
    /// `data` must have a history.
    pub fn new(problem: &'a Problem, data: &'a Data) -> Result<Self> {
        let (history, tally) = (data.history.as_deref().expect("it has a history"), &data.tally);
        let can_fill = history.has_open_tickets() && problem.noise.has_range();
        let worth = if can_fill { worth_of_an_answer(problem, tally)? } else { 0.0 };
        let (extent, backlog) = match history {
            History::Periods(periods) => {
                let (count, backlog) = periods.counted(problem, worth);
                (Extent::Periods(periods, count), backlog)
            }
            History::Items(items) => {
                let (lengths, backlog) = items.counted(problem, worth);
                (Extent::Items(items, lengths), backlog)
            }
        };
        Ok(Counted { problem, tally, extent, backlog, worth, is_past: false })
    }

    /// Whether so many tickets are open that the next round should wait for them.
    pub fn is_waiting(&self) -> bool {
        let answers = || self.tally.pulls.iter().map(|&pulls| pulls as f64).sum::<f64>();
        // The number of lost tickets that the run can afford, plus two standard deviations.
        let tolerated = || {
            let bearable = self.worth.min(SMALL_SHARE) * answers();
            FEW_TICKETS + bearable + 2.0 * bearable.sqrt()
        };
        self.backlog.open > 0 && (self.worth == 0.0 || self.backlog.open as f64 > tolerated())
    }

    /// Roughly the work of comparing one arm with this many, in the units of `parallel::map`.
    pub fn work(&self, rivals: usize) -> usize {
        // Scores are summed with SIMD, and most periods' sums are cached.
        let numbers = match self.extent {
            Extent::Periods(periods, _) => periods.size() / 16,
            Extent::Items(items, _) => items.size() / 64,
        };
        rivals.saturating_mul(2 + numbers / self.problem.arms)
    }

    /// How many rivals to compare at a time, so that threads can share a few long columns.
    pub fn block_size(&self) -> usize {
        (4096 / self.work(1)).clamp(1, BLOCK)
    }

    /// How many periods count, or how many items for the arm with most.
    pub fn length(&self) -> usize {
        match self.extent {
            Extent::Periods(_, count) => count as usize,
            Extent::Items(..) => {
                (0..self.problem.arms as u32).map(|arm| self.depth(arm)).max().unwrap_or(0) as usize
            }
        }
    }

    /// The data as they stood after at most `length` periods or items.
    pub fn up_to(self, length: usize) -> Self {
        if length >= self.length() {
            return self;
        }
        let extent = match self.extent {
            Extent::Periods(periods, _) => Extent::Periods(periods, length as u32),
            Extent::Items(items, _) => {
                let lengths =
                    (0..self.problem.arms as u32).map(|arm| length.min(self.depth(arm) as usize));
                Extent::Items(items, Some(lengths.collect()))
            }
        };
        Counted { extent, is_past: true, ..self }
    }

    /// How many shared items count for an arm. With periods, how many rewards it has.
    pub fn depth(&self, arm: u32) -> u64 {
        match &self.extent {
            Extent::Periods(..) => self.tally.pulls[arm as usize],
            Extent::Items(items, lengths) => items.column(arm, lengths.as_deref()).len() as u64,
        }
    }

    /// The contrast of `arm` against each of `rivals`.
    pub fn contrasts(&self, terms: Terms, arm: u32, rivals: &[u32]) -> Vec<Contrast> {
        let rule = PilotRule::of(self.problem);
        match &self.extent {
            Extent::Periods(periods, count) => periods.contrasts(&terms, rule, *count, arm, rivals),
            Extent::Items(items, lengths) => items.contrasts(
                &terms,
                rule.filter(|_| terms.is_for_bound),
                lengths.as_deref(),
                (!self.is_past).then_some(self.tally),
                arm,
                rivals,
            ),
        }
    }

    /// The estimated advantage of each of `arms` over `reference`. No guarantee depends on it.
    pub fn estimates(&self, reference: u32, arms: &[u32]) -> Vec<f64> {
        let (problem, sign) = (self.problem, self.problem.sign());
        let contrasts = self.contrasts(Terms::for_ranking(&problem.noise, sign), reference, arms);
        let is_whole =
            |arm: u32| Some(self.tally.pulls[arm as usize] as usize) == problem.design.set_size();
        let estimate = |(contrast, &arm): (&Contrast, &u32)| {
            if contrast.count > 0.0 && !(is_whole(arm) && is_whole(reference)) {
                return -contrast.sum / contrast.count;
            }
            self.tally.estimate(arm, sign) - sign * self.tally.means[reference as usize]
        };
        contrasts.iter().zip(arms).map(estimate).collect()
    }

    /// An active arm that shares no counted period or item with `arm`, if any count at all.
    pub fn stranger_to(&self, arm: u32) -> Option<u32> {
        let active = self.problem.active_arms().into_iter();
        let has_data = self.length() > 0;
        let others = Vec::from_iter(active.filter(|&other| has_data && other != arm));
        let contrasts = self.contrasts(Terms::worst_case(&self.problem.noise, 1.0), arm, &others);
        contrasts.iter().position(|contrast| contrast.count == 0.0).map(|place| others[place])
    }

    /// Whether some totals came without the sums of cubes that the skewness check needs.
    pub fn lacks_cubes(&self) -> bool {
        let Extent::Periods(periods, _) = self.extent else { return false };
        let lacks = |arm| periods.answers(arm).any(|rewards| !rewards.cubes.is_finite());
        matches!(self.problem.noise, Noise::UnknownVariance(Shape::Any { .. }))
            && (0..self.problem.arms as u32).any(lacks)
    }

    /// Whether the pair has enough data for a bound that assumes a symmetric difference. An arm
    /// paired with itself is compared with a constant.
    pub fn passes_skewness_guard(&self, arm: u32, rival: u32) -> bool {
        if !matches!(self.problem.noise, Noise::UnknownVariance(Shape::Any { .. })) {
            return true;
        }
        let terms = Terms::worst_case(&self.problem.noise, 1.0);
        let terms = if arm == rival { terms.against_constant(0.0) } else { terms };
        let differences = match &self.extent {
            Extent::Periods(periods, count) => {
                Differences::of_periods(&terms, periods.shared_before(*count, arm, rival))
            }
            Extent::Items(items, lengths) => {
                let [own, other] = [arm, rival].map(|arm| items.column(arm, lengths.as_deref()));
                Differences::of_items(&terms, own, other)
            }
        };
        differences.passes_guard(self.problem.least_pulls())
    }
}

/// Roughly the evidence that one answer adds: the gap between the m-th best mean and the next, plus
/// epsilon, as a fraction of the range.
fn worth_of_an_answer(problem: &Problem, tally: &Tally) -> Result<f64> {
    let ((low, high), m, sign) = (problem.noise.range(), problem.goal.m, problem.sign());
    let active = problem.active_arms().into_iter();
    let scores = active.map(|arm| tally.estimate(arm, sign)).filter(|score| score.is_finite());
    let scores: Vec<f64> = scores.collect();
    let gap = match scores.len() > m {
        true => kth_largest(&[&scores], m)? - kth_largest(&[&scores], m + 1)?,
        false => 0.0,
    };
    let share = (gap + problem.goal.epsilon) / (high - low).max(f64::MIN_POSITIVE);
    Ok(share.clamp(f64::MIN_POSITIVE, 1.0))
}
