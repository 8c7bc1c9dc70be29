//! Sums, counts and ranges, in an order that is the same at every SIMD width.

use super::elementary::{at_least, at_most, to_integer};
use crate::Result;
use crate::runtime::parallel;

const WAYS: usize = 16;

/// Folds every 16th value into one accumulator, and returns the 16.
#[inline(always)]
fn fold_ways(values: &[f64], start: f64, step: impl Fn(f64, f64) -> f64) -> [f64; WAYS] {
    let mut ways = [start; WAYS];
    let (whole, rest) = values.as_chunks::<WAYS>();
    for chunk in whole {
        for way in 0..WAYS {
            ways[way] = step(ways[way], chunk[way]);
        }
    }
    for (way, &value) in ways.iter_mut().zip(rest) {
        *way = step(*way, value);
    }
    ways
}

pub fn sum(values: &[f64]) -> f64 {
    vectorized!(|_| fold_ways(values, 0.0, |sum, value| sum + value)).iter().sum()
}

/// The largest value that is not NaN, or minus infinity.
pub fn max(values: &[f64]) -> f64 {
    let ways = vectorized!(|_| fold_ways(values, f64::NEG_INFINITY, |top, x| at_least(x, top)));
    ways.into_iter().fold(f64::NEG_INFINITY, f64::max)
}

/// The least value above `floor`, or infinity.
pub fn min_above(values: &[f64], floor: f64) -> f64 {
    let step = move |least, x| at_most(if x > floor { x } else { f64::INFINITY }, least);
    vectorized!(|_| fold_ways(values, f64::INFINITY, step))
        .into_iter()
        .fold(f64::INFINITY, f64::min)
}

/// How many values pass a small, branch-free test.
#[inline]
pub fn count<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> usize {
    vectorized!(|_| values.iter().map(|&value| usize::from(test(value))).sum())
}

/// The index of the first value that fails a small, branch-free test.
pub fn first_failure<T: Copy + Sync>(
    values: &[T],
    test: impl Fn(T) -> bool + Copy + Sync,
) -> Result<Option<usize>> {
    let failures = parallel::map_tiles(values.len(), |mut tile| {
        let all_pass = count(&values[tile.clone()], test) == tile.len();
        Ok(if all_pass { None } else { tile.find(|&index| !test(values[index])) })
    })?;
    Ok(failures.into_iter().flatten().next())
}

/// Applies a reduction to each tile and then to the tiles' results.
pub fn by_tile(values: &[f64], reduce: impl Fn(&[f64]) -> f64 + Sync) -> Result<f64> {
    Ok(reduce(&parallel::map_tiles(values.len(), |tile| Ok(reduce(&values[tile])))?))
}

/// The exact sum of fewer than 2^32 whole numbers.
pub fn total(counts: &[f64]) -> u128 {
    let (high, low) = vectorized!(|_| {
        let (mut high, mut low) = (0u64, 0u64);
        for &count in counts {
            let count = to_integer(count);
            (high, low) = (high + (count >> 32), low + (count & 0xffff_ffff));
        }
        (high, low)
    });
    (u128::from(high) << 32) + u128::from(low)
}
