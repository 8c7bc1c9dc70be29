//! Normal, exponential and gamma variates.

use super::rejection::until_accepted;
use super::stream::{Stream, centred, uniform};
use crate::numeric::block::Block;
use crate::numeric::elementary::at_least;
use std::f64::consts::FRAC_PI_2;

/// Standard normals by Box and Muller's method. The tails reach 9.4 standard deviations.
pub fn normal(stream: &mut Stream, len: usize) -> Block {
    let pairs = len.div_ceil(2).next_multiple_of(8);
    let bits = stream.bits(2 * pairs);
    let (radial, angular) = bits.split_at(pairs);
    let mut normals = Block::stale(len);
    let (first, second) = normals.with_slack()[..2 * pairs].split_at_mut(pairs);
    for_lanes!([first, second], [radial, angular], |isa| {
        let radius = (-2.0 * isa.ln(uniform(radial))).sqrt();
        let (sin, cos) = isa.sin_cos_reduced(FRAC_PI_2 * centred(angular));
        // Two spare bits reflect this quarter of the circle onto the other three.
        let cos = f64::from_bits(cos.to_bits() ^ angular << 63);
        let (x, y) = if angular & 2 == 0 { (cos, sin) } else { (sin, cos) };
        (*first, *second) = (radius * x, radius * y);
    });
    normals
}

/// Exponentials of mean 1.
pub fn exponential(stream: &mut Stream, len: usize) -> Block {
    let bits = stream.bits(len);
    lanes!([bits], |isa| -isa.ln(uniform(bits)))
}

/// Gammas of scale 1 and shapes of at least 1, by Marsaglia and Tsang's method (2000).
pub fn gamma(stream: &mut Stream, shape: &[f64]) -> Block {
    until_accepted([shape], |[shape]| {
        let (x, bits) = (normal(stream, shape.len()), stream.bits(shape.len()));
        let (mut value, mut rejected) = (Block::stale(shape.len()), Block::stale(shape.len()));
        for_lanes!([value, rejected], [shape, x, bits], |isa| {
            let d = shape - 1.0 / 3.0;
            let w = at_least(x * isa.inverse_sqrt(9.0 * d), f64::EPSILON - 1.0);
            // The paper's x^2/2 + d (1 - v + ln v) with v = (1 + w)^3, expanded: written as
            // printed it would lose all its digits at large shapes.
            let log_ratio =
                3.0 * d * (isa.ln_1p(w) - w * isa.polynomial(w, [1.0, -0.5, 1.0 / 3.0]));
            *value = d * (1.0 + w) * (1.0 + w) * (1.0 + w);
            *rejected = u8::from(isa.ln(uniform(bits)) >= log_ratio);
        });
        (value, rejected)
    })
}
