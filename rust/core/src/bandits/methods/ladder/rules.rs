//! How the ladder divides delta among its bounds. The guarantee rests on this file and on the two
//! stops; see docs/ladder.md for the proof.

use crate::Result;
use crate::bandits::evidence::{Bounds, Risk, Side, Stats};
use crate::bandits::model::problem::Problem;
use crate::bandits::model::tally::Tally;
use crate::numeric::picks::{Picks, Slot};

pub struct Rules {
    pub bounds: Bounds,
    /// Of the lower bounds, all of which must hold.
    pub lower: Risk,
    /// In rising order of rank. The last has rank m.
    pub levels: Vec<Level>,
}

/// At least `rank` of the m best arms keep an upper bound of this risk above their mean.
pub struct Level {
    pub rank: usize,
    pub risk: Risk,
}

impl Rules {
    pub fn new(problem: &Problem, independent: bool) -> Result<Rules> {
        let goal = problem.goal;
        let (m, delta) = (goal.m, goal.delta);
        // The lower levels count on several arms not failing together, and cannot stop at epsilon 0.
        let fifths = [2, 5, 8].into_iter().filter(|_| independent && goal.epsilon > 0.0);
        let mut ranks: Vec<_> =
            fifths.map(|tenths| (tenths * m).div_ceil(10)).filter(|&r| r < m).collect();
        ranks.dedup();
        let share = 0.2 * delta / ranks.len() as f64;
        let level = |&rank| Level { rank, risk: Risk::flat(tolerable_risk(m, rank, share)) };
        let mut levels: Vec<_> = ranks.iter().map(level).collect();
        let rest = if levels.is_empty() { 0.8 } else { 0.6 };
        let floor = problem.variances.capping_floor(problem.arms, m)?;
        levels.push(Level { rank: m, risk: Risk::weighted(rest * delta, problem, floor) });
        Ok(Rules {
            bounds: Bounds::new(&problem.noise, goal.epsilon, problem.sign())?,
            lower: Risk::weighted(0.2 * delta, problem, 0.0),
            levels,
        })
    }
}

/// Everything needed to judge arms as they stand.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub problem: &'a Problem,
    pub tally: &'a Tally,
    pub rules: &'a Rules,
}

impl<'a> Judge<'a> {
    pub fn stats(self, tile: usize, slots: &[Slot]) -> Stats<'a> {
        Stats::of(self.problem, self.tally, Picks::in_tile(tile, slots))
    }

    /// The side and risk of level `Some(level)`, or of the lower bounds.
    pub fn bound(self, level: Option<usize>) -> (Side, Risk) {
        level.map_or((Side::Lower, self.rules.lower), |level| {
            (Side::Upper, self.rules.levels[level].risk)
        })
    }
}

/// The largest `a` with `P(Binomial(m, a) > m - rank) <= target`.
fn tolerable_risk(m: usize, rank: usize, target: f64) -> f64 {
    let (trials, least) = (m as f64, (m - rank + 1) as f64);
    let log_ways =
        libm::lgamma(trials + 1.0) - libm::lgamma(least + 1.0) - libm::lgamma(rank as f64);
    let log_tail = |a: f64| {
        let (mut term, mut sum, mut k) = (1.0, 1.0, least);
        while k < trials && term > 1e-17 * sum {
            term *= (trials - k) / (k + 1.0) * a / (1.0 - a);
            (sum, k) = (sum + term, k + 1.0);
        }
        log_ways + least * libm::log(a) + (trials - least) * libm::log1p(-a) + libm::log(sum)
    };
    // The union bound is safe, and a mean of `least` puts half the law in the tail.
    let log_target = libm::log(target);
    let (mut safe, mut risky) = ((log_target - log_ways) / least, libm::log(least / trials));
    for _ in 0..32 {
        let middle = (safe + risky) / 2.0;
        if log_tail(libm::exp(middle)) <= log_target { safe = middle } else { risky = middle }
    }
    libm::exp(safe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn level_risks_match_the_beta_quantiles() {
        for (rank, expected) in [(2, 0.434068), (5, 0.176760), (8, 0.032045)] {
            assert!((tolerable_risk(10, rank, 0.01 / 3.0) - expected).abs() < 1e-6);
        }
        // Both of two arms must fail.
        assert!((tolerable_risk(2, 1, 1e-200) / 1e-100 - 1.0).abs() < 1e-6);
        // The normal limit, at the 1% quantile.
        let deviations = (0.5 - tolerable_risk(4_000_000, 2_000_000, 0.01)) * 4000.0;
        assert!((deviations - 2.3263).abs() < 3e-3);
    }
}
