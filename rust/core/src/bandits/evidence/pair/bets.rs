//! The bets that a bound mixes over, and their weights. Any choice is valid if it is made before
//! the data that it is applied to, so these affect only the number of pulls.
//!
//! A bet on a bounded or Poisson difference is given as odds: staking the fraction `l` of the
//! wealth has the odds `l / (1 - l)`.

use crate::bandits::data::history::{COARSE_GAP, Target};
use crate::bandits::model::noise::{Noise, Shape};
use crate::bandits::model::problem::{Bets, Problem};
use crate::numeric::block::Block;
use std::f64::consts::SQRT_2;

/// The largest odds at which to bet on a bounded or Poisson difference, as a power of two.
const LARGEST_ODDS: i32 = 4;
/// The mixture's weight on the tuned bets, which are chosen after the pilot.
pub const TUNED_SHARE: f64 = 0.85;
/// `Compare` tests both zero and epsilon, so a gap may be as small as half of epsilon. These are
/// the relative weights of the bets from a quarter of the best one at epsilon, up to 32 times it.
const FOR_COMPARE: [f64; 8] = [0.01, 0.3, 1.0, 0.25, 0.2, 0.04, 0.02, 0.01];

/// The bets `2^k / unit` for k from `least` on, with weights that sum to 1.
pub struct Grid {
    pub(super) least: i32,
    pub(super) unit: f64,
    pub(super) weights: Vec<f64>,
    /// The weights for a pair that has a pilot. They sum to `1 - TUNED_SHARE`. None exceeds its
    /// entry in `weights`, so they are also valid while it is unknown whether there will be a
    /// pilot.
    pub(super) beside_pilot: Vec<f64>,
}

/// For each lane, the middle of three bets and their weights.
pub struct Stakes {
    pub bets: Block,
    pub weights: [Block; 3],
}

impl Grid {
    fn new(least: i32, most: i32, unit: f64, weight: impl Fn(f64) -> f64) -> Grid {
        let mut weights = Vec::from_iter((least..=most).map(|k| weight(k.into())));
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        let beside_pilot = weights.iter().map(|weight| (1.0 - TUNED_SHARE) * weight).collect();
        Grid { least, unit, weights, beside_pilot }
    }

    /// A grid from about `gap` up, which is the smallest bet that can be best. `gap` is in units of
    /// the range.
    fn for_range(problem: &Problem, gap: f64) -> Grid {
        let least = gap.log2().ceil().clamp(-64.0, 0.0) as i32;
        let with = |weight: fn(f64) -> f64| Grid::new(least, LARGEST_ODDS, 1.0, weight);
        // All large odds stake nearly the whole wealth, so each gets less weight.
        let even = with(|k| if k > 0.0 { 0.5 } else { 1.0 });
        if problem.bets == Bets::Even || gap >= COARSE_GAP {
            return even;
        }
        // For 0/1 rewards the best odds are the relative gap. Gaps above an eighth need few events
        // anyway, so they get less weight.
        let alone = match problem.noise {
            Noise::Bernoulli => with(|k| 1.0 / (1.0 + 8.0 * k.exp2())),
            _ => even,
        };
        // Large bets help the runs that end before the tuned bets have had much data.
        let beside_pilot =
            with(|k| if k > 0.0 { 0.5 } else { (k + 2.0).exp2().clamp(0.15, 1.0) }).beside_pilot;
        let whole = |(alone, beside): (&f64, &f64)| TUNED_SHARE * alone + beside;
        Grid {
            weights: alone.weights.iter().zip(&beside_pilot).map(whole).collect(),
            beside_pilot,
            ..alone
        }
    }

    /// Weights that fall slowly on both sides of `2^centre`.
    fn around(centre: f64, width: f64, (least, most): (i32, i32), unit: f64) -> Grid {
        Grid::new(least, most, unit, |k| 1.0 / (width * width + (k - centre) * (k - centre)))
    }

    /// The bets that are fixed in advance. They are most powerful at gaps of `epsilon` and more, or
    /// over a wide range if it is zero.
    pub fn fixed(problem: &Problem, epsilon: f64) -> Grid {
        let ((low, high), target) = (problem.noise.range(), Target::of(problem));
        let is_tuned = problem.bets == Bets::Tuned;
        match problem.noise {
            Noise::Bounded { .. } | Noise::Bernoulli => {
                // The best odds are the gap over the variance, which is at most 1 in units of the
                // range.
                let gap = match target {
                    Some(Target::Counts { most, .. }) => (2.0 * log_level(problem) / most).sqrt(),
                    _ => epsilon / (high - low).max(f64::MIN_POSITIVE),
                };
                if gap == 0.0 {
                    return Grid::around(-2.0, 4.0, (-64, LARGEST_ODDS), 1.0);
                }
                Grid::for_range(problem, gap)
            }
            // The best odds are a relative gap, which epsilon does not determine.
            Noise::Poisson => Grid::around(-4.0, 4.0, (-64, LARGEST_ODDS), 1.0),
            // For a comparison that takes n differences, the best bet is 8 / (n epsilon) or less.
            Noise::UnknownVariance(Shape::Any { min_pulls }) if is_tuned && epsilon > 1e-150 => {
                let most = (32.0 / min_pulls.max(1) as f64).log2().ceil();
                Grid::around(most - 4.0, 5.0, (-120, most as i32), epsilon)
            }
            _ if epsilon > 1e-150 => Grid::around(-4.0, 5.0, (-120, 10), epsilon),
            _ => Grid::around(-2.0, 8.0, (-400, 400), 1.0),
        }
    }

    /// The three bets nearest to each of `best`.
    pub fn nearest(&self, best: &[f64], has_pilot: impl Fn(usize) -> bool) -> Stakes {
        let mut stakes = Stakes {
            bets: Block::stale(best.len()),
            weights: [(); 3].map(|()| Block::stale(best.len())),
        };
        for (lane, &best) in best.iter().enumerate() {
            let power = ((best * self.unit * SQRT_2).to_bits() >> 52 & 0x7ff) as i32 - 1023;
            let place = (power - self.least).clamp(1, self.weights.len() as i32 - 2);
            stakes.bets[lane] =
                f64::from_bits(((self.least + place + 1023) as u64) << 52) / self.unit;
            let all = if has_pilot(lane) { &self.beside_pilot } else { &self.weights };
            for (weights, &weight) in stakes.weights.iter_mut().zip(&all[place as usize - 1..]) {
                weights[lane] = weight;
            }
        }
        stakes
    }
}

/// Roughly the log of the e-value that a pair must reach.
fn log_level(problem: &Problem) -> f64 {
    let (m, first) = (problem.goal.m, problem.first_arms());
    libm::log((m * first.saturating_sub(m)).max(1) as f64) - libm::log(problem.goal.delta) + 0.4
}

/// The tuned bets: multiples of the one that is best for a pair's estimated variance.
pub struct Tuned {
    pub grid: Grid,
    target: Target,
    log_level: f64,
}

impl Tuned {
    pub fn of(problem: &Problem) -> Option<Tuned> {
        let target = Target::of(problem)?;
        let arms = problem.first_arms() as f64;
        let grid = match target {
            Target::Epsilon(_) if problem.question.name == "Compare" => {
                Grid::new(-2, 5, 1.0, |k| FOR_COMPARE[(k + 2.0) as usize])
            }
            Target::Epsilon(_) => {
                // Larger bets serve larger gaps, which with many arms take more of the pulls.
                let decay = 0.8 - 0.7 / arms.max(2.0);
                Grid::new(-2, 5, 1.0, |k| {
                    if k < 0.0 { libm::pow(0.15, -k) } else { libm::pow(decay, k) }
                })
            }
            Target::Counts { least, most } => {
                // An arm that is dropped early has fewer differences, and so needs a larger bet.
                let most = (0.5 * (most / least).log2()).round();
                let weight = |k: f64| if (0.0..=most).contains(&k) { 1.0 } else { 0.04 };
                Grid::new(-1, most as i32 + 1, 1.0, weight)
            }
        };
        Some(Tuned { grid, target, log_level: log_level(problem) })
    }

    /// The best bet on differences of this variance, per unit of reward.
    #[inline]
    pub fn best(&self, variance: f64) -> f64 {
        match self.target {
            Target::Epsilon(epsilon) => epsilon / (variance + epsilon * epsilon),
            Target::Counts { most, .. } => {
                (2.0 * self.log_level / (most * variance.max(1e-200))).sqrt()
            }
        }
    }
}
