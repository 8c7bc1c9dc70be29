//! Bernoulli and binomial variates, for any number of trials up to 2^62.

use super::inversion::{SMALL_MEAN, invert};
use super::rejection::{stirling_error, until_accepted};
use super::stream::{Stream, centred, uniform};
use crate::numeric::block::Block;
use crate::numeric::compress::on_flagged;
use crate::numeric::elementary::{at_least, at_most};
use crate::numeric::reduce::count;
use crate::runtime::simd::Isa;

pub fn bernoulli(stream: &mut Stream, p: &[f64]) -> Block {
    let bits = stream.bits(p.len());
    lanes!([p, bits], |_| if uniform(bits) < p { 1.0 } else { 0.0 })
}

/// The successes in `n` trials of probability `p`.
pub fn binomial(stream: &mut Stream, n: &[f64], p: &[f64]) -> Block {
    if count(n, |n| n == 1.0) == n.len() {
        return bernoulli(stream, p);
    }
    // Count whichever outcome is rarer.
    let rare = lanes!([p], |_| at_most(p, 1.0 - p));
    let small = lanes!([n, rare], |_| u8::from(n * rare < SMALL_MEAN));
    let large = lanes!([small], |_| small ^ 1);
    let mut drawn = Block::stale(n.len());
    on_flagged(&small, [n, &rare], &mut drawn, |[n, p]| {
        let log_zero = lanes!([n, p], |isa| n * isa.ln_1p(-p));
        let odds = lanes!([p], |_| p / (1.0 - p));
        invert(stream, &log_zero, &lanes!([n, odds], |_| n * odds), &odds)
    });
    on_flagged(&large, [n, &rare], &mut drawn, |parameters| {
        until_accepted(parameters, |[n, p]| propose(stream, n, p))
    });
    for_lanes!([drawn], [n, p], |_| {
        let rare_count = at_most(*drawn, n);
        *drawn = if p > 0.5 { n - rare_count } else { rare_count };
    });
    drawn
}

/// The hat of algorithm BTRS in Hörmann, "The generation of binomial random variates" (1993):
/// the standard deviation and the paper's `a` and `b`.
#[inline(always)]
fn hat(isa: Isa, n: f64, p: f64) -> (f64, f64, f64) {
    let deviation = (n * p * (1.0 - p)).sqrt();
    let b = isa.fma(2.53, deviation, 1.15);
    (deviation, isa.fma(0.0248, b, isa.fma(0.01, p, -0.0873)), b)
}

fn propose(stream: &mut Stream, n: &[f64], p: &[f64]) -> (Block, Block<u8>) {
    let len = n.len();
    let (across, up) = (stream.bits(len), stream.bits(len));
    let (mut k, mut margin, mut v) = (Block::stale(len), Block::stale(len), Block::stale(len));
    let mut unsure = Block::stale(len);
    for_lanes!([k, margin, v, unsure], [n, p, across, up], |isa| {
        let ((_, a, b), u) = (hat(isa, n, p), centred(across));
        (*margin, *v) = (0.5 - u.abs(), uniform(up));
        *k = isa.fma(2.0 * a / *margin + b, u, isa.fma(n, p, 0.5)).floor();
        *unsure = u8::from((*margin < 0.07) | ((0.92 - *v) * b < 4.2));
    });
    let mut rejected = Block::filled(len, 0);
    on_flagged(&unsure, [n, p, &k, &margin, &v], &mut rejected, |[n, p, k, margin, v]| {
        let log_ratio =
            lanes!([n, p, k], |isa| log_mass_over_mode(isa, n, p, at_most(at_least(k, 0.0), n)));
        lanes!([n, p, k, margin, v, log_ratio], |isa| {
            let ((deviation, a, b), square) = (hat(isa, n, p), margin * margin);
            let height =
                v * isa.fma(2.83, b, 5.1) * deviation * square / (b * isa.fma(b, square, a));
            u8::from((k < 0.0) | (k > n) | (isa.ln(height) > log_ratio))
        })
    });
    (k, rejected)
}

/// `ln P(k) - ln P(mode)`. The paper's terms are regrouped around `k - mode`, so that the error
/// grows with that distance rather than with `n`.
#[inline(always)]
fn log_mass_over_mode(isa: Isa, n: f64, p: f64, k: f64) -> f64 {
    let mode = ((n + 1.0) * p).floor();
    let (distance, below, above) = (k - mode, mode + 1.0, n - mode + 1.0);
    let lowest = f64::EPSILON - 1.0;
    distance * isa.ln(p * above / ((1.0 - p) * below))
        - (k + 0.5) * isa.ln_1p(at_least(distance / below, lowest))
        - (n - k + 0.5) * isa.ln_1p(at_least(-distance / above, lowest))
        + (stirling_error(isa, mode) + stirling_error(isa, n - mode))
        - (stirling_error(isa, k) + stirling_error(isa, n - k))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_mass_matches_the_product_of_successive_ratios() {
        for (n, p) in
            [(20.0_f64, 0.5_f64), (1e3, 0.011), (1e12, 1e-11), (1e12, 1e-4), (4e18, 1e-12)]
        {
            let mode = ((n + 1.0) * p).floor();
            let reach = (6.0 * (n * p).sqrt()).min(n - mode) as u32;
            let mut expected = 0.0;
            for k in (1..=reach).map(|step| mode + f64::from(step)) {
                expected += ((n - k + 1.0) * p / (k * (1.0 - p))).ln();
                let got = log_mass_over_mode(Isa::Scalar, n, p, k);
                assert!(
                    (got - expected).abs() < 1e-9,
                    "n {n}, p {p}, k {k}: {got}, not {expected}"
                );
            }
        }
    }
}
