//! Poisson variates.

use super::inversion::{SMALL_MEAN, invert};
use super::rejection::{stirling_error, until_accepted};
use super::stream::{Stream, centred, uniform};
use crate::numeric::block::Block;
use crate::numeric::compress::on_flagged;
use crate::numeric::elementary::{at_least, at_most};
use crate::runtime::simd::Isa;
use std::f64::consts::TAU;

pub fn poisson(stream: &mut Stream, mean: &[f64]) -> Block {
    let small = lanes!([mean], |_| u8::from(mean < SMALL_MEAN));
    let large = lanes!([small], |_| small ^ 1);
    let mut drawn = Block::stale(mean.len());
    on_flagged(&small, [mean], &mut drawn, |[mean]| {
        invert(stream, &lanes!([mean], |_| -mean), mean, &Block::filled(mean.len(), 0.0))
    });
    on_flagged(&large, [mean], &mut drawn, |mean| {
        until_accepted(mean, |[mean]| propose(stream, mean))
    });
    drawn
}

/// The `a` and `b` of algorithm PTRS in Hörmann, "The transformed rejection method for generating
/// Poisson random variables" (1993).
#[inline(always)]
fn hat(isa: Isa, mean: f64) -> (f64, f64) {
    let b = isa.fma(2.53, mean.sqrt(), 0.931);
    (isa.fma(0.02483, b, -0.059), b)
}

fn propose(stream: &mut Stream, mean: &[f64]) -> (Block, Block<u8>) {
    let len = mean.len();
    let (across, up) = (stream.bits(len), stream.bits(len));
    let (mut offset, mut margin, mut v) = (Block::stale(len), Block::stale(len), Block::stale(len));
    let mut unsure = Block::stale(len);
    for_lanes!([offset, margin, v, unsure], [mean, across, up], |isa| {
        let ((a, b), u) = (hat(isa, mean), centred(across));
        (*margin, *v) = (0.5 - u.abs(), uniform(up));
        // Measured from the whole part of the mean, so that it stays exact past 2^53.
        *offset = isa.fma(2.0 * a / *margin + b, u, mean - mean.floor() + 0.43).floor();
        *unsure = u8::from((*margin < 0.07) | ((0.9277 - *v) * (b - 2.0) < 3.6224));
    });
    let mut rejected = Block::filled(len, 0);
    on_flagged(
        &unsure,
        [mean, &offset, &margin, &v],
        &mut rejected,
        |[mean, offset, margin, v]| {
            lanes!([mean, offset, margin, v], |isa| {
                let ((a, b), square) = (hat(isa, mean), margin * margin);
                let height = v * (1.1239 + 1.1328 / (b - 3.4)) * square / isa.fma(b, square, a);
                let mass = log_mass(isa, mean, at_least(offset, -mean.floor()));
                u8::from((offset < -mean.floor()) | (isa.ln(height) > mass))
            })
        },
    );
    (lanes!([mean, offset], |_| mean.floor() + offset), rejected)
}

/// `ln P(floor(mean) + offset)`, without the difference of two huge log-gammas.
#[inline(always)]
fn log_mass(isa: Isa, mean: f64, offset: f64) -> f64 {
    let (k, distance) = (mean.floor() + offset, offset + 1.0 - (mean - mean.floor()));
    // With x = k + 1, the mass is exp(-deviance) sqrt(x / 2 pi) / mean, up to Stirling's error.
    let (x, s) = (k + 1.0, distance / (k + 1.0 + mean));
    let near = isa.fma(x * s * s * s, isa.atanh_tail(at_most(s * s, 1.0)), distance * s);
    let far = x * isa.ln(x / mean) - distance;
    let deviance = if s.abs() < 0.17 { near } else { far };
    0.5 * isa.ln(x / (TAU * mean * mean)) - deviance - stirling_error(isa, k)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_mass_matches_the_formula_and_the_normal_limit() {
        for mean in [10.0_f64, 37.3, 1e3] {
            for k in (0..3 * mean as u32).map(f64::from) {
                let expected = k * mean.ln() - mean - libm::lgamma(k + 1.0);
                assert!((log_mass(Isa::Scalar, mean, k - mean.floor()) - expected).abs() < 1e-10);
            }
        }
        let normal = -4.5 - 0.5 * (TAU * 1e30).ln();
        assert!((log_mass(Isa::Scalar, 1e30, 3e15) - normal).abs() < 1e-12);
    }
}
