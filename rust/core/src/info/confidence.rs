//! The furthest mean whose divergence from an observed one is at most a level.
//!
//! The divergence is convex in the natural parameter, and nearly linear in it far out, so a few
//! Halley steps from a bound in closed form converge everywhere.

use super::divergence::{Family, deviance};
use crate::numeric::elementary::{at_least, at_most};
use crate::runtime::simd::Isa;

/// Limits closer to the end of the range than this are rounded to it.
const NEGLIGIBLE: f64 = 1e-300;

impl Family {
    /// The greatest `y`, or with `upper` false the least, with `divergence(mean, y) <= level`.
    /// Match on the family and the side outside a loop that should vectorise.
    #[inline(always)]
    pub fn limit(self, isa: Isa, mean: f64, level: f64, upper: bool) -> f64 {
        let limit = match (self, upper) {
            // One path for both sides, so that the lanes of a vector may differ.
            (Family::Bernoulli, _) => {
                let (behind, ahead) = if upper { (mean, 1.0 - mean) } else { (1.0 - mean, mean) };
                let (gone, left) = reach::<true, true>(isa, behind, ahead, level);
                if upper { gone } else { left }
            }
            (Family::Poisson, true) => reach::<true, false>(isa, mean, 1.0, level).0,
            (Family::Poisson, false) => reach::<false, true>(isa, 1.0, mean, level).1,
            // The divergence is Poisson's, of 1 from mean / y.
            (Family::Exponential, true) => mean / reach::<false, true>(isa, 1.0, 1.0, level).1,
            (Family::Exponential, false) => mean / reach::<true, false>(isa, 1.0, 1.0, level).0,
        };
        // This also turns the 0 / 0 of a constant exponential into its mean.
        if upper { at_least(limit, mean) } else { at_most(limit, mean) }
    }
}

/// Moves a mean forward. It is given, and comes back, as its distances to the ends of the range
/// behind and ahead of it; the flags say which of them exist.
#[inline(always)]
fn reach<const BEHIND: bool, const AHEAD: bool>(
    isa: Isa,
    behind: f64,
    ahead: f64,
    level: f64,
) -> (f64, f64) {
    let (is_endless, level) = (level == f64::INFINITY, at_most(level, 1e200));
    let by_behind = level + level.sqrt() * (level + 2.0 * behind).sqrt();
    let by_ahead = (2.0 * level).sqrt() * ahead.sqrt();
    let distance = match (BEHIND, AHEAD) {
        (true, true) => at_most(at_most(by_behind, by_ahead), (0.5 * level).sqrt()),
        (true, false) => by_behind,
        _ => by_ahead,
    };
    let decay = 1.0 + level / ahead;
    let least_left = if decay < 708.0 { ahead * isa.exp(-decay) } else { 0.0 };
    let is_far = AHEAD & (ahead - distance < least_left);
    let mut left = if is_far { least_left } else { ahead - distance };
    let mut gone = behind + if is_far { ahead - least_left } else { distance };
    let reaches_end = AHEAD & (left < NEGLIGIBLE);
    (gone, left) = (at_least(gone, NEGLIGIBLE), at_least(left, NEGLIGIBLE));
    // Three steps give every digit. A loop over them would keep the caller's from vectorising.
    let observed = (behind, ahead);
    (gone, left) = halley::<BEHIND, AHEAD>(isa, observed, level, (gone, left));
    (gone, left) = halley::<BEHIND, AHEAD>(isa, observed, level, (gone, left));
    (gone, left) = halley::<BEHIND, AHEAD>(isa, observed, level, (gone, left));
    match (reaches_end, is_endless) {
        (true, _) => (1.0, 0.0),
        (false, true) => (f64::INFINITY, 0.0),
        _ => (if level == 0.0 { behind } else { gone }, if level == 0.0 { ahead } else { left }),
    }
}

#[inline(always)]
fn halley<const BEHIND: bool, const AHEAD: bool>(
    isa: Isa,
    (behind, ahead): (f64, f64),
    level: f64,
    (gone, left): (f64, f64),
) -> (f64, f64) {
    let by_gone = BEHIND & (!AHEAD | (behind < 0.5));
    let moved = if by_gone { gone - behind } else { ahead - left };
    let (mut excess, mut variance) = (-level, 1.0);
    if BEHIND {
        (excess, variance) = (excess + deviance(isa, behind, gone, -moved).0, gone);
    }
    if AHEAD {
        (excess, variance) = (excess + deviance(isa, ahead, left, moved).0, variance * left);
    }
    let inverse = 1.0 / moved;
    let newton = excess * inverse;
    let step = newton / at_least(isa.fma(-0.5 * newton, variance * inverse, 1.0), 0.5);
    let factor = isa.exp(if moved > 0.0 { step } else { 0.0 });
    match (BEHIND, AHEAD) {
        (true, true) => {
            let scale = 1.0 / isa.fma(left, factor, gone);
            (gone * scale, left * factor * scale)
        }
        _ => (gone / factor, left * factor),
    }
}
