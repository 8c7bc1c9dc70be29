//! What the rejection samplers share.

use crate::numeric::block::Block;
use crate::numeric::compress::{compress, positions};
use crate::numeric::picks::{gather, scatter};
use crate::runtime::simd::Isa;

/// Repeats `attempt`, which returns proposals and flags those it rejects, on the rejected lanes.
pub fn until_accepted<const N: usize>(
    parameters: [&[f64]; N],
    mut attempt: impl FnMut([&[f64]; N]) -> (Block, Block<u8>),
) -> Block {
    let (mut values, rejected) = attempt(parameters);
    let mut open = positions(&rejected);
    while !open.is_empty() {
        let gathered = parameters.map(|parameter| gather(parameter, &open));
        let (proposals, rejected) = attempt(gathered.each_ref().map(|parameter| &parameter[..]));
        scatter(&proposals, &open, &mut values);
        open = compress(&open, &rejected);
    }
    values
}

/// `ln k!` less Stirling's `(k + 1/2) ln(k + 1) - (k + 1) + ln(2 pi) / 2`, to 1e-14.
#[inline(always)]
pub fn stirling_error(isa: Isa, k: f64) -> f64 {
    // A Chebyshev fit in 1/(k + 1)^2, for k >= 3.
    const SERIES: [f64; 7] = [
        0.08333333333332853,
        -0.002777777770220398,
        0.0007936488286327418,
        -0.0005950434756704735,
        0.0008323422465024,
        -0.0016725924380994158,
        0.0028604692158947878,
    ];
    let inverse = 1.0 / (k + 1.0);
    let error = inverse * isa.polynomial(inverse * inverse, SERIES);
    let error = if k == 2.0 { 0.02767792568499834 } else { error };
    let error = if k == 1.0 { 0.0413406959554093 } else { error };
    if k == 0.0 { 0.08106146679532726 } else { error }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stirling_error_matches_the_log_gamma_function() {
        for k in (0..40).map(f64::from) {
            let stirling =
                (k + 0.5) * (k + 1.0).ln() - (k + 1.0) + std::f64::consts::TAU.ln() / 2.0;
            let expected = libm::lgamma(k + 1.0) - stirling;
            assert!((stirling_error(Isa::Scalar, k) - expected).abs() < 1e-13, "{k}");
        }
    }
}
