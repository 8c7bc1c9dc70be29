//! The pilot of a pair of arms: their first few differences, whose variance sets the size of the
//! bets on all later ones. Every decision here uses only earlier data, so those bets are
//! predictable, as a supermartingale requires.

use super::Contrast;
use crate::bandits::model::noise::{Noise, Shape};
use crate::bandits::model::problem::{Bets, Budget, Problem};
use crate::numeric::elementary::at_least;

/// This many events estimate a variance to within a fifth, and this many normal or exponential
/// differences to within a third.
const ENOUGH_EVENTS: f64 = 30.0;
const ENOUGH_IF_NORMAL: f64 = 16.0;
const ENOUGH_IF_EXPONENTIAL: f64 = 40.0;
/// Rewards of unknown shape may be mostly zeros.
const ENOUGH_OF_ANY_SHAPE: f64 = 300.0;
/// A pilot also ends at this share of the differences that the run is expected to take.
const LARGEST_SHARE: f64 = 0.02;
pub(super) const LEAST_COUNT: usize = 8;
/// A fixed budget whose first stage gives each arm fewer pulls than this cannot spare a pilot.
const LEAST_STAGE: f64 = 100.0;
/// A close comparison takes about this many differences, times the variance over epsilon squared.
const COST: f64 = 8.0;
/// If epsilon is at least this fraction of the range, there is no pilot: the fixed bets are then
/// few and lose little.
pub const COARSE_GAP: f64 = 1.0 / 32.0;

/// What the bets are tuned to.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    Epsilon(f64),
    /// Roughly the pulls of the first and of the last arm to be dropped by sequential halving.
    Counts {
        least: f64,
        most: f64,
    },
}

impl Target {
    pub fn of(problem: &Problem) -> Option<Target> {
        let goal = problem.goal;
        match goal.budget {
            _ if problem.bets == Bets::Even => None,
            Budget::Exactly(pulls) => {
                let arms = problem.first_arms();
                let stages = arms.div_ceil(goal.m).next_power_of_two().ilog2().max(1);
                let least = pulls as f64 / f64::from(stages) / arms as f64;
                Some(Target::Counts { least, most: least * f64::from((1 << stages.min(30)) - 1) })
            }
            _ => (goal.epsilon > 1e-150).then_some(Target::Epsilon(goal.epsilon)),
        }
    }
}

/// Each arm's pulls in the first round of a fixed budget, if its bounds can use a pilot.
pub fn pilot_pulls(problem: &Problem) -> Option<u64> {
    let Target::Counts { least, .. } = PilotRule::of(problem)?.target else { return None };
    Some(((LARGEST_SHARE * least).ceil() as u64).max(LEAST_COUNT as u64))
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Pilot<Sums> {
    /// The pair will have no pilot, so the fixed bets get all the weight.
    #[default]
    Absent,
    Unfinished,
    /// Some of its rewards are missing or may be revised, so the tuned bets cannot be placed.
    Blocked,
    Finished(Sums),
}

/// The additive fields of a [`Contrast`], over a pilot.
#[derive(Clone, Copy, Debug)]
pub struct PilotSums([f64; 8]);

impl Contrast {
    fn additive(&mut self) -> [&mut f64; 8] {
        let Contrast {
            count, sum, spread, own_spread, weight, offset, cross, weight_squares, ..
        } = self;
        [count, sum, spread, own_spread, weight, offset, cross, weight_squares]
    }

    pub fn into_pilot(mut self) -> Pilot<PilotSums> {
        Pilot::Finished(PilotSums(self.additive().map(|field| *field)))
    }

    /// The variance of one difference in the pilot, and the differences that came after it.
    #[inline]
    pub fn after_pilot(&self, is_poisson: bool) -> Option<(f64, Contrast)> {
        let Pilot::Finished(PilotSums(pilot)) = self.pilot else { return None };
        let mut rest = *self;
        rest.additive().into_iter().zip(pilot).for_each(|(field, part)| *field -= part);
        // Subtraction may round the sums of squares down, and only rounding up is safe.
        rest.spread += 16.0 * f64::EPSILON * self.spread;
        rest.own_spread += 16.0 * f64::EPSILON * self.own_spread;
        rest.weight_squares += 16.0 * f64::EPSILON * self.weight_squares;
        let [_, _, spread, own_spread, _, _, sum, count] = pilot;
        let scaled = scaled_variance(is_poisson, [count, sum, spread + own_spread]);
        Some((scaled / (count * count), rest))
    }
}

/// The variance times the squared count, which needs no division. For a finite set, callers pass
/// `weight_squares` and `cross` as the count and the sum, so that a constant baseline cannot affect
/// it.
#[inline(always)]
fn scaled_variance(is_poisson: bool, [count, sum, spread]: [f64; 3]) -> f64 {
    at_least(count * spread - if is_poisson { 0.0 } else { sum * sum }, 0.0)
}

/// Says whether a pair has a pilot, and where it ends.
#[derive(Clone, Copy)]
pub(super) struct PilotRule {
    target: Target,
    is_poisson: bool,
    /// The size of one event, for rewards that have a range or are counts; or zero.
    event: f64,
    /// The count that gives a good estimate of the variance, where `event` is zero.
    enough: f64,
}

impl PilotRule {
    pub fn of(problem: &Problem) -> Option<PilotRule> {
        let (target, (low, high)) = (Target::of(problem)?, problem.noise.range());
        let (event, enough) = match problem.noise {
            Noise::Bounded { .. } | Noise::Bernoulli => {
                let is_coarse = problem.goal.epsilon >= COARSE_GAP * (high - low);
                (Some(high - low).filter(|_| !is_coarse)?, f64::INFINITY)
            }
            Noise::Poisson => (1.0, f64::INFINITY),
            Noise::UnknownVariance(Shape::Normal) => (0.0, ENOUGH_IF_NORMAL),
            Noise::Exponential => (0.0, ENOUGH_IF_EXPONENTIAL),
            Noise::UnknownVariance(Shape::Any { .. }) => (0.0, ENOUGH_OF_ANY_SHAPE),
            Noise::SubGaussian(_) => return None,
        };
        if matches!(target, Target::Counts { least, .. } if least < LEAST_STAGE) {
            return None;
        }
        let is_poisson = matches!(problem.noise, Noise::Poisson);
        Some(PilotRule { target, is_poisson, event, enough })
    }

    /// Whether a first period of this many differences is probably a small part of the run.
    #[inline]
    pub fn can_spare(&self, count: f64) -> bool {
        match self.target {
            Target::Epsilon(epsilon) if self.event > 0.0 => count * epsilon <= 5.0 * self.event,
            Target::Epsilon(_) => count <= 4096.0,
            Target::Counts { least, .. } => 8.0 * count <= least,
        }
    }

    /// Whether the pilot ends with this count, sum and spread.
    #[inline(always)]
    pub fn is_enough(&self, sums @ [count, ..]: [f64; 3]) -> bool {
        let scaled = scaled_variance(self.is_poisson, sums);
        let is_costly = match self.target {
            // Before this count, rare events may not have been seen at all.
            Target::Epsilon(epsilon) => {
                count * epsilon >= 0.2 * self.event
                    && count * (count * epsilon).powi(2) >= LARGEST_SHARE * COST * scaled
            }
            Target::Counts { least, .. } => count >= LARGEST_SHARE * least,
        };
        let has_events = self.event > 0.0 && scaled >= count * ENOUGH_EVENTS * self.event.powi(2);
        count >= LEAST_COUNT as f64
            && (scaled > 0.0 || self.event > 0.0)
            && (is_costly || has_events || count >= self.enough)
    }
}
