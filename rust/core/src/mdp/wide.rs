//! Eight numbers at a time, and the dense vector kernels. Sums follow the same order at every SIMD
//! width. Functions that take an [`Isa`] must be called inside `vectorized!`.

use crate::numeric::elementary::at_least;
use crate::runtime::simd::Isa;
#[cfg(target_arch = "x86_64")]
use bytemuck::cast;
use bytemuck::{Pod, Zeroable};

pub const WIDTH: usize = 8;

/// How many entries ahead of a pass memory is asked for.
pub const AHEAD: usize = 256;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct F64x8(pub [f64; WIDTH]);

// SAFETY: eight floats fill the 64 bytes, so there is no padding and every bit pattern is valid.
unsafe impl Zeroable for F64x8 {}
// SAFETY: as above.
unsafe impl Pod for F64x8 {}

impl F64x8 {
    pub const ZERO: F64x8 = F64x8([0.0; WIDTH]);

    #[inline(always)]
    pub fn splat(value: f64) -> F64x8 {
        F64x8([value; WIDTH])
    }

    /// `self * factor + addend`. Left to itself, the compiler vectorises across loops of these.
    #[inline(always)]
    pub fn mul_add(self, isa: Isa, factor: F64x8, addend: F64x8) -> F64x8 {
        match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(simd) => cast(simd.mul_add_f64x8(cast(self), cast(factor), cast(addend))),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(simd) => {
                let [a, b, c]: [[pulp::f64x4; 2]; 3] = [cast(self), cast(factor), cast(addend)];
                cast([simd.mul_add_f64x4(a[0], b[0], c[0]), simd.mul_add_f64x4(a[1], b[1], c[1])])
            }
            _ => {
                let mut sum = addend;
                for lane in 0..WIDTH {
                    sum.0[lane] = isa.fma(self.0[lane], factor.0[lane], addend.0[lane]);
                }
                sum
            }
        }
    }

    /// [`at_least`] in each lane. Left to itself, the compiler keeps a running maximum in memory.
    #[inline(always)]
    pub fn at_least(self, isa: Isa, floor: F64x8) -> F64x8 {
        match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(simd) => cast(simd.avx512f._mm512_max_pd(cast(self), cast(floor))),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(simd) => {
                let [a, b]: [[std::arch::x86_64::__m256d; 2]; 2] = [cast(self), cast(floor)];
                cast([simd.avx._mm256_max_pd(a[0], b[0]), simd.avx._mm256_max_pd(a[1], b[1])])
            }
            _ => self.zip(floor, at_least),
        }
    }

    #[inline(always)]
    pub fn zip(mut self, other: F64x8, combine: impl Fn(f64, f64) -> f64) -> F64x8 {
        for lane in 0..WIDTH {
            self.0[lane] = combine(self.0[lane], other.0[lane]);
        }
        self
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        let [a, b, c, d, e, f, g, h] = self.0;
        ((a + e) + (c + g)) + ((b + f) + (d + h))
    }
}

#[inline(always)]
pub fn flat(values: &[F64x8]) -> &[f64] {
    bytemuck::cast_slice(values)
}

#[inline(always)]
pub fn flat_mut(values: &mut [F64x8]) -> &mut [f64] {
    bytemuck::cast_slice_mut(values)
}

#[inline(always)]
pub fn dot(isa: Isa, left: &[f64], right: &[f64]) -> f64 {
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<WIDTH>(), right[..left.len()].as_chunks::<WIDTH>());
    let rest = left_rest.iter().zip(right_rest).fold(0.0, |sum, (&x, &y)| isa.fma(x, y, sum));
    if left.is_empty() {
        return rest;
    }
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<4>(), right.as_chunks::<4>());
    let mut sums = [F64x8::ZERO; 4];
    for (x, y) in left.iter().zip(right) {
        for way in 0..4 {
            sums[way] = F64x8(x[way]).mul_add(isa, F64x8(y[way]), sums[way]);
        }
    }
    let one = F64x8::splat(1.0);
    let mut sum =
        sums[0].mul_add(isa, one, sums[1]).mul_add(isa, one, sums[2].mul_add(isa, one, sums[3]));
    for (&x, &y) in left_rest.iter().zip(right_rest) {
        sum = F64x8(x).mul_add(isa, F64x8(y), sum);
    }
    sum.sum() + rest
}

/// `sum += factor * values`.
#[inline(always)]
pub fn add_scaled(isa: Isa, sum: &mut [f64], factor: f64, values: &[f64]) {
    let (values, values_rest) = values[..sum.len()].as_chunks::<WIDTH>();
    let (sum, sum_rest) = sum.as_chunks_mut::<WIDTH>();
    for (sum, values) in sum.iter_mut().zip(values) {
        *sum = F64x8(*values).mul_add(isa, F64x8::splat(factor), F64x8(*sum)).0;
    }
    for (sum, &value) in sum_rest.iter_mut().zip(values_rest) {
        *sum = isa.fma(value, factor, *sum);
    }
}

pub fn inner(left: &[f64], right: &[f64]) -> f64 {
    vectorized!(|isa| dot(isa, left, right))
}

pub fn accumulate(sum: &mut [f64], factor: f64, values: &[f64]) {
    vectorized!(|isa| add_scaled(isa, sum, factor, values));
}

/// The largest of each of several functions of the `inputs`' entries, ignoring NaN.
#[inline(always)]
pub fn maxima<const INPUTS: usize, const N: usize>(
    inputs: [&[f64]; INPUTS],
    functions: impl Fn([f64; INPUTS]) -> [f64; N] + Copy,
) -> [f64; N] {
    let (len, mut largest) = (inputs[0].len(), [f64::NEG_INFINITY; N]);
    // Plain loops, since the array functions are not always inlined.
    if len >= WIDTH {
        let tops = vectorized!(|isa| {
            let mut tops = [F64x8::splat(f64::NEG_INFINITY); N];
            for first in (0..len / WIDTH).map(|vector| vector * WIDTH) {
                let (mut vectors, mut values) = ([F64x8::ZERO; INPUTS], [F64x8::ZERO; N]);
                for (vector, input) in vectors.iter_mut().zip(inputs) {
                    vector.0.copy_from_slice(&input[first..first + WIDTH]);
                }
                for lane in 0..WIDTH {
                    let mut entries = [0.0; INPUTS];
                    for (entry, vector) in entries.iter_mut().zip(&vectors) {
                        *entry = vector.0[lane];
                    }
                    for (vector, value) in values.iter_mut().zip(functions(entries)) {
                        vector.0[lane] = value;
                    }
                }
                for (top, values) in tops.iter_mut().zip(values) {
                    *top = values.at_least(isa, *top);
                }
            }
            tops
        });
        largest = tops.map(|top| top.0.into_iter().fold(f64::NEG_INFINITY, |x, y| at_least(y, x)));
    }
    for place in len - len % WIDTH..len {
        let values = functions(inputs.map(|input| input[place]));
        largest.iter_mut().zip(values).for_each(|(top, value)| *top = at_least(value, *top));
    }
    largest
}

/// The least and the largest value, ignoring NaN.
pub fn extremes(values: &[f64]) -> (f64, f64) {
    let [negated, high] = maxima([values], |[value]| [-value, value]);
    (-negated, high)
}

/// The largest `left[i] + right[i]`, for slices of at least eight. Call it inside `vectorized!`.
#[inline(always)]
pub fn largest_sum(left: &[f64], right: &[f64]) -> f64 {
    let sum = |x: &[f64; WIDTH], y: &[f64; WIDTH]| F64x8(*x).zip(F64x8(*y), |x, y| x + y);
    let right = &right[..left.len()];
    // The last eight overlap the others, which does a maximum no harm.
    let ends = left.last_chunk().zip(right.last_chunk()).expect("at least eight");
    let mut tops = [sum(ends.0, ends.1); 2];
    let ((left, left_rest), (right, right_rest)) = (
        left.as_chunks::<WIDTH>().0.as_chunks::<2>(),
        right.as_chunks::<WIDTH>().0.as_chunks::<2>(),
    );
    for (x, y) in left.iter().zip(right) {
        tops = [sum(&x[0], &y[0]).zip(tops[0], at_least), sum(&x[1], &y[1]).zip(tops[1], at_least)];
    }
    for (x, y) in left_rest.iter().zip(right_rest) {
        tops[0] = sum(x, y).zip(tops[0], at_least);
    }
    let [a, b, c, d, e, f, g, h] = tops[0].zip(tops[1], at_least).0;
    at_least(at_least(at_least(a, e), at_least(c, g)), at_least(at_least(b, f), at_least(d, h)))
}

/// The first place at which `left[i] + right[i]` is at least `level`. There must be one.
#[inline(always)]
pub fn first_sum_reaching(left: &[f64], right: &[f64], level: f64) -> usize {
    let chunks = left.as_chunks::<16>().0.iter().zip(right.as_chunks::<16>().0);
    for (index, (x, y)) in chunks.enumerate() {
        let mut reached = 0u16;
        for lane in 0..16 {
            reached |= u16::from(x[lane] + y[lane] >= level) << lane;
        }
        if reached != 0 {
            return 16 * index + reached.trailing_zeros() as usize;
        }
    }
    let mut rest = left.len() / 16 * 16..left.len();
    rest.find(|&place| left[place] + right[place] >= level).unwrap_or(0)
}

pub fn largest_magnitude(values: &[f64]) -> f64 {
    let (low, high) = extremes(values);
    high.max(-low)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simd::at_each_level;

    #[test]
    fn kernels_match_plain_loops_at_every_remainder() {
        at_each_level(|| {
            for len in 1..80 {
                let x: Vec<f64> = (0..len).map(|i| f64::from(i * 7 % 23) - 9.0).collect();
                let y: Vec<f64> = (0..len).map(|i| f64::from(i * 5 % 11)).collect();
                assert_eq!(inner(&x, &y), x.iter().zip(&y).map(|(x, y)| x * y).sum());
                assert_eq!(extremes(&x), (-9.0, x.iter().copied().fold(-9.0, f64::max)));
                // The quotient is NaN wherever `y` is zero.
                let tops = maxima([&x[..], &y], |[x, y]| [x - y, x * y / y]);
                let top = |of: fn(f64, f64) -> f64| {
                    x.iter().zip(&y).map(|(&x, &y)| of(x, y)).fold(f64::NEG_INFINITY, f64::max)
                };
                assert_eq!(tops, [top(|x, y| x - y), top(|x, y| x * y / y)]);
                let mut sum = y.clone();
                accumulate(&mut sum, 2.0, &x);
                assert!((0..x.len()).all(|i| sum[i] == y[i] + 2.0 * x[i]));
            }
        });
    }
}
