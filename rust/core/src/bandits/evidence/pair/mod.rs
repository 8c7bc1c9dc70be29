//! Lower confidence sequences for the mean difference between two arms, by betting (Waudby-Smith
//! and Ramdas 2024).
//!
//! A centre is a candidate value for the difference. Each bet against it gives an e-process, which
//! stays below a nonnegative supermartingale if the true difference is at most the centre. The
//! centre is ruled out once a weighted sum over bets reaches `1 / risk`. Only the three bets
//! nearest the best one are summed, since leaving terms out is safe. docs/pairwise.md has the
//! proofs.

mod bets;

use super::Risk;
use super::normal::NormalMixture;
use crate::bandits::data::history::{Contrast, Pilot};
use crate::bandits::model::noise::Noise;
use crate::bandits::model::problem::Problem;
use crate::numeric::block::Block;
use crate::numeric::elementary::{at_least, at_most};
use bets::{Grid, Stakes, TUNED_SHARE, Tuned};
use std::f64::consts::LN_2;

/// The search for a bound tests this many centres at once, and refines its bracket this many times.
const TRIALS: usize = 32;
const REFINEMENTS: usize = 4;

/// A cap on the odds around which the tuned bets on a bounded or Poisson difference are placed.
const LONGEST_TUNED_ODDS: f64 = 8.0;

/// A difference of two exponential rewards is skewed, but the factor for a symmetric difference is
/// valid for it once raised to this power. `tests::is_proved_fair` is the proof.
const POWER_FOR_EXPONENTIAL: f64 = 0.55;

pub struct PairTest {
    factor: Factor,
    fixed: Grid,
    tuned: Option<Tuned>,
}

/// How one difference multiplies the wealth.
enum Factor {
    Bounded {
        span: f64,
    },
    Poisson,
    Symmetric {
        power: f64,
    },
    /// With the number of items, if they are a finite set.
    SubGaussian(NormalMixture, Option<usize>),
}

#[derive(Clone, Copy)]
struct Wager<'a> {
    grid: &'a Grid,
    lanes: Lanes<'a>,
    risk: f64,
}

/// How each lane adapts the grid.
#[derive(Clone, Copy)]
enum Lanes<'a> {
    /// Fixed bets, with less weight in the flagged lanes, which have a pilot.
    Fixed(&'a [u8]),
    /// Each lane's bets are the grid's times its entry here.
    Scaled(&'a [f64]),
}

impl Wager<'_> {
    fn stakes(&self, best: &[f64]) -> Stakes {
        match self.lanes {
            Lanes::Fixed(has_pilot) => self.grid.nearest(best, |lane| has_pilot[lane] == 1),
            Lanes::Scaled(units) => {
                let relative = lanes!([best, units], |_| best / units);
                let Stakes { bets, weights } = self.grid.nearest(&relative, |_| false);
                Stakes { bets: lanes!([bets, units], |_| bets * units), weights }
            }
        }
    }
}

/// Each lane's mixture times the risk. The body gives the logarithm of the wealth for `bet`.
macro_rules! mixture {
    ($wager:expr, $best:expr, [$($input:ident),+], |$isa:ident, $bet:ident| $log_wealth:expr) => {{
        let (Stakes { bets, weights }, log_risk) = ($wager.stakes(&$best), libm::log($wager.risk));
        let mut mixture = Block::filled(bets.len(), 0.0);
        for (weight, factor) in weights.iter().zip([0.5, 1.0, 2.0]) {
            for_lanes!([mixture], [bets, weight, $($input),+], |$isa| {
                let $bet = factor * bets;
                let exponent = $log_wealth + log_risk;
                *mixture += weight * $isa.exp(at_most(at_least(exponent, -200.0), 200.0));
            });
        }
        mixture
    }};
}

/// A block for each value that `values` gives of a contrast and its centre.
fn columns<'a, const N: usize>(
    cases: impl ExactSizeIterator<Item = (&'a Contrast, f64)>,
    values: impl Fn(&Contrast, f64) -> [f64; N],
) -> [Block; N] {
    let mut columns = [(); N].map(|()| Block::stale(cases.len()));
    for (lane, (contrast, centre)) in cases.enumerate() {
        for (column, value) in columns.iter_mut().zip(values(contrast, centre)) {
            column[lane] = value;
        }
    }
    columns
}

impl Contrast {
    /// The sum of the differences, minus its expectation if the true difference is `centre`.
    fn excess(&self, centre: f64) -> f64 {
        self.sum + self.offset - self.weight * centre
    }
}

impl PairTest {
    /// A test that is most powerful at gaps of `epsilon` and more, or over a wide range if it is
    /// zero.
    pub fn new(problem: &Problem, epsilon: f64) -> PairTest {
        let (low, high) = problem.noise.range();
        let factor = match problem.noise {
            Noise::Bounded { .. } | Noise::Bernoulli => {
                Factor::Bounded { span: (high - low).max(f64::MIN_POSITIVE) }
            }
            Noise::Poisson => Factor::Poisson,
            Noise::UnknownVariance(_) => Factor::Symmetric { power: 1.0 },
            Noise::Exponential => Factor::Symmetric { power: POWER_FOR_EXPONENTIAL },
            Noise::SubGaussian(_) => {
                Factor::SubGaussian(NormalMixture::new(epsilon), problem.design.set_size())
            }
        };
        // The normal mixture is already tuned to epsilon, as the variance is known.
        let is_mixture_tuned = matches!(factor, Factor::SubGaussian(..)) && epsilon > 0.0;
        let tuned =
            Tuned::of(problem).filter(|_| epsilon == problem.goal.epsilon && !is_mixture_tuned);
        PairTest { factor, fixed: Grid::fixed(problem, epsilon), tuned }
    }

    fn mixture<'a>(
        &self,
        cases: impl ExactSizeIterator<Item = (&'a Contrast, f64)>,
        wager: Wager,
    ) -> Block {
        match self.factor {
            Factor::Bounded { span } => bounded(cases, span, wager),
            Factor::Poisson => poisson(cases, wager),
            Factor::Symmetric { power } => symmetric(cases, power, wager),
            Factor::SubGaussian(..) => unreachable!("it has a mixture of its own"),
        }
    }

    /// The e-values times the risk: the fixed bets on all differences, and the tuned bets on those
    /// that follow the pilot.
    fn evidence<'a>(
        &self,
        cases: impl ExactSizeIterator<Item = (&'a Contrast, f64)> + Clone,
        risk: f64,
    ) -> Block {
        let mut has_pilot = Block::stale(cases.len());
        for (flag, (contrast, _)) in has_pilot.iter_mut().zip(cases.clone()) {
            *flag = u8::from(self.tuned.is_some() && !matches!(contrast.pilot, Pilot::Absent));
        }
        let wager = Wager { grid: &self.fixed, lanes: Lanes::Fixed(&has_pilot), risk };
        let mut evidence = self.mixture(cases.clone(), wager);
        let Some(tuned) = &self.tuned else { return evidence };
        let (mut lanes, mut units) = (Block::<u16>::stale(cases.len()), Block::stale(cases.len()));
        let mut later = Vec::new();
        for (lane, (contrast, centre)) in cases.enumerate() {
            if evidence[lane] >= 1.0 || contrast.excess(centre) <= 0.0 {
                continue;
            }
            let split = contrast.after_pilot(matches!(self.factor, Factor::Poisson));
            if let Some((variance, rest)) = split.filter(|(_, rest)| rest.count > 0.0) {
                // If the difference drifts, later data must also make up for a pilot that fell
                // short by more than one standard deviation. Testing a higher centre is always
                // safe.
                let chance = (variance * (contrast.count - rest.count)).sqrt();
                let shortfall = rest.excess(centre) - contrast.excess(centre) - chance;
                let centre = centre + shortfall.max(0.0) / rest.weight;
                let bet = tuned.best(variance);
                units[later.len()] = match self.factor {
                    Factor::Bounded { span } => (bet * span).min(LONGEST_TUNED_ODDS),
                    Factor::Poisson => bet.min(LONGEST_TUNED_ODDS),
                    _ => bet,
                };
                lanes[later.len()] = lane as u16;
                later.reserve(lanes.len() - lane);
                later.push((rest, centre));
            }
        }
        if !later.is_empty() {
            let wager = Wager {
                grid: &tuned.grid,
                lanes: Lanes::Scaled(&units[..later.len()]),
                risk: TUNED_SHARE * risk,
            };
            let gains = self.mixture(later.iter().map(|(rest, centre)| (rest, *centre)), wager);
            lanes
                .iter()
                .zip(gains.iter())
                .for_each(|(&lane, gain)| evidence[usize::from(lane)] += gain);
        }
        evidence
    }

    /// Flags the contrasts that prove a difference of at least their centre. Takes at most one
    /// block.
    pub fn rules_out<'a>(
        &self,
        cases: impl ExactSizeIterator<Item = (&'a Contrast, f64)> + Clone,
        risk: f64,
    ) -> Block<u8> {
        let mut flags = match &self.factor {
            Factor::SubGaussian(mixture, size) => {
                sub_gaussian(cases.clone(), mixture, self.tuned.as_ref(), *size, risk)
            }
            _ => {
                let evidence = self.evidence(cases.clone(), risk);
                lanes!([evidence], |_| u8::from(evidence >= 1.0))
            }
        };
        for (flag, (contrast, centre)) in flags.iter_mut().zip(cases) {
            *flag = *flag & u8::from(contrast.count > 0.0 && !contrast.is_exact)
                | u8::from(contrast.certain >= centre);
        }
        flags
    }

    /// The lower confidence bound: the highest centre that a search finds to be ruled out. That
    /// rules out all lower ones, because the supermartingales fall as the centre rises, even where
    /// our lower bounds on them do not.
    pub fn lower_bound(&self, contrast: &Contrast, risk: f64) -> f64 {
        if contrast.count == 0.0 {
            return contrast.certain;
        }
        let (mean, level) =
            ((contrast.sum + contrast.offset) / contrast.weight, 1.0 - libm::log(risk));
        let step = match self.factor {
            Factor::Bounded { span } => span,
            Factor::Poisson => 1.0,
            Factor::Symmetric { .. } | Factor::SubGaussian(..) => 0.0,
        };
        let spread = contrast.spread + contrast.own_spread;
        let scale = ((2.0 * level * spread).sqrt() + level * step) / contrast.weight;
        let first_ruled_out = |radii: &[f64; TRIALS]| {
            let flags = self.rules_out(radii.iter().map(|radius| (contrast, mean - radius)), risk);
            flags.iter().position(|&flag| flag == 1)
        };
        let mut radii = std::array::from_fn(|trial| libm::scalbn(scale, trial as i32 - 22));
        let (mut near, mut far) = (0.0, f64::INFINITY);
        for _ in 0..=REFINEMENTS {
            let Some(trial) = first_ruled_out(&radii) else { break };
            (near, far) = (if trial > 0 { radii[trial - 1] } else { near }, radii[trial]);
            let back = (far - near) / TRIALS as f64;
            radii = std::array::from_fn(|trial| far - back * (TRIALS - 1 - trial) as f64);
        }
        (mean - far).max(contrast.certain)
    }
}

/// Staking the fraction `l` of the wealth multiplies it by `(1 + l D) / (1 + l y)`, for a
/// difference D in [-1, 1] of mean y. Given two moments, the mean of `ln(1 + l D)` is least for a
/// distribution on two points, one of them -1. If every D is -1, 0 or 1, the moments give that mean
/// exactly.
fn bounded<'a>(
    cases: impl ExactSizeIterator<Item = (&'a Contrast, f64)>,
    span: f64,
    wager: Wager,
) -> Block {
    let [count, bottom, top, peak, centre, best] = columns(cases, |contrast, centre| {
        let scale = 1.0 / (contrast.count.max(1.0) * span);
        let mean = (contrast.sum * scale).clamp(-1.0, 1.0);
        let square = (contrast.spread * scale / span).clamp(mean * mean, 1.0);
        let centre = ((contrast.weight * centre - contrast.offset) * scale).clamp(-1.0, 1.0);
        let (variance, gap) = (square - mean * mean, (mean - centre).max(0.0));
        let (bottom, top, peak, against) = if contrast.is_binary {
            // The odds are `gap / against`. Saved results have their intervals from the rough odds,
            // but where losses are rare, twice the best stake already loses wealth. So the odds are
            // capped at 1.5 times the best ones, which come from a root of a quadratic.
            let slope = square - mean * centre;
            let root = (slope * slope - 4.0 * gap * centre * (1.0 - square)).max(0.0).sqrt();
            let against = (variance + gap * gap - gap).max(((slope + root) / 2.0 - gap) / 1.5);
            ((square - mean).max(0.0) / 2.0, (square + mean).max(0.0) / 2.0, 1.0, against)
        } else {
            let room = (1.0 + mean).max(1e-150);
            let bottom = variance / (room * room + variance);
            (bottom, 1.0 - bottom, (mean + variance / room).min(1.0), variance + gap * gap)
        };
        let best = gap / against.max(1e-300);
        [contrast.count, bottom, top, peak, centre, best]
    });
    mixture!(wager, best, [count, bottom, top, peak, centre], |isa, odds| {
        let stake = odds / (1.0 + odds);
        let (gain, loss) = (top * isa.ln_1p(stake * peak), bottom * isa.ln_1p(odds));
        let cost = isa.ln_1p(stake * centre);
        count * (gain - loss - cost - 4.0 * f64::EPSILON * (gain.abs() + loss + cost.abs()))
    })
}

/// A count X that enters the difference with the weight w multiplies the wealth by `(1 + l w)^X`.
fn poisson<'a>(cases: impl ExactSizeIterator<Item = (&'a Contrast, f64)>, wager: Wager) -> Block {
    let [excess, added, subtracted, best] = columns(cases, |contrast, centre| {
        let excess = contrast.excess(centre);
        let best = excess.max(0.0) / (contrast.spread + contrast.own_spread).max(1e-300);
        [excess, contrast.own_spread, contrast.spread, best]
    });
    mixture!(wager, best, [excess, added, subtracted], |isa, odds| {
        let stake = odds / (1.0 + odds);
        // For small stakes, this upper bound on -ln(1 - l) - l is more accurate than subtracting.
        let series = stake * stake * (0.5 + odds / 3.0);
        let penalty = if odds < 1e-3 { series } else { isa.ln_1p(odds) - stake };
        stake * excess - 0.5 * stake * stake * added - penalty * subtracted
    })
}

/// A symmetric residual R multiplies the wealth by `exp(t R) / cosh(t R)`, raised to `power`.
/// `ln cosh(t R)` is concave in R^2, so by Jensen's inequality the mean square is enough to bound
/// the product.
fn symmetric<'a>(
    cases: impl ExactSizeIterator<Item = (&'a Contrast, f64)>,
    power: f64,
    wager: Wager,
) -> Block {
    let [count, excess, size, best] = columns(cases, |contrast, centre| {
        let (count, excess) = (contrast.count.max(1.0), contrast.excess(centre));
        let outer = contrast.spread + contrast.weight_squares * centre * centre;
        let squares = outer * (1.0 + 16.0 * f64::EPSILON) - 2.0 * contrast.cross * centre;
        // Residuals that are all zero would all be positive about any lower centre.
        let (excess, size) = match outer {
            0.0 => (count * wager.grid.unit, wager.grid.unit),
            _ => (excess, (squares / count).sqrt().max(excess.abs() / count)),
        };
        let lean = (excess / (count * size)).max(0.0);
        [count, excess, size, lean / (size * (1.0 - 0.75 * lean * lean))]
    });
    mixture!(wager, best, [count, excess, size], |isa, bet| {
        let (x, rise) = (bet * size, isa.exp_m1(at_most(bet * size, 20.0)));
        let log_cosh =
            if x < 20.0 { isa.ln_1p(0.5 * rise * rise / (1.0 + rise)) } else { x - LN_2 };
        power * (bet * excess - count * log_cosh * (1.0 + 4.0 * f64::EPSILON))
    })
}

/// For a finite set of items, half of the risk goes to the distance between the set's mean and the
/// population's.
fn sub_gaussian<'a>(
    cases: impl ExactSizeIterator<Item = (&'a Contrast, f64)>,
    mixture: &NormalMixture,
    tuned: Option<&Tuned>,
    set_size: Option<usize>,
    risk: f64,
) -> Block<u8> {
    let risk = if set_size.is_some() { risk / 2.0 } else { risk };
    let reach = set_size.map_or(0.0, |size| -2.0 * libm::log(risk) / size as f64);
    let [pulls, mean, variance] = columns(cases, |contrast, centre| {
        let variance = contrast.own_spread;
        let pulls =
            if variance > 0.0 { contrast.spread / variance } else { contrast.count.max(1.0) };
        [pulls, contrast.excess(centre + (reach * variance).sqrt()) / pulls.max(1e-300), variance]
    });
    let share = tuned.map_or(0.0, |_| TUNED_SHARE);
    let flags =
        mixture.rules_out(-1.0, Risk::flat((1.0 - share) * risk), &pulls, &mean, &variance, 0.0);
    let Some(tuned) = tuned else { return flags };
    // The variance is known, so tuned bets need no pilot.
    let units = lanes!([variance], |_| tuned.best(variance));
    let best = lanes!([mean, variance], |_| at_least(mean, 0.0) / at_least(variance, 1e-200));
    let wager = Wager { grid: &tuned.grid, lanes: Lanes::Scaled(&units), risk: share * risk };
    let evidence = mixture!(wager, best, [pulls, mean, variance], |isa, bet| {
        pulls * bet * (mean - 0.5 * bet * variance)
    });
    lanes!([flags, evidence], |_| flags | u8::from(evidence >= 1.0))
}

#[cfg(test)]
mod tests;
