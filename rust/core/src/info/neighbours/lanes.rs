//! One coordinate of the sixteen points of a leaf, and comparisons of them as bit masks.

use crate::runtime::simd::Isa;

pub const WIDTH: usize = 16;

/// Bit `i` stands for lane `i`.
pub type Mask = u32;

#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Lanes(pub [f64; WIDTH]);

impl Lanes {
    #[inline(always)]
    pub fn splat(value: f64) -> Self {
        Self([value; WIDTH])
    }

    #[inline(always)]
    pub fn zip(mut self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        for lane in 0..WIDTH {
            self.0[lane] = combine(self.0[lane], other.0[lane]);
        }
        self
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.zip(other, |a, b| if a > b { a } else { b })
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        self.zip(other, |a, b| if a < b { a } else { b })
    }

    #[inline(always)]
    pub fn minus(self, other: Self) -> Self {
        self.zip(other, |a, b| a - b)
    }

    #[inline(always)]
    pub fn distance(self, value: f64) -> Self {
        self.zip(Self::splat(value), |a, b| (a - b).abs())
    }

    /// The lanes that are less than `other`'s.
    #[inline(always)]
    pub fn below(self, other: Self, isa: Isa) -> Mask {
        #[cfg(target_arch = "x86_64")]
        {
            use bytemuck::cast;
            use std::arch::x86_64::{__m256d, __m512d, _CMP_LT_OQ};
            if let Isa::Avx512(simd) = isa {
                let (a, b): ([__m512d; 2], [__m512d; 2]) = (cast(self.0), cast(other.0));
                let low = simd.avx512f._mm512_cmp_pd_mask::<_CMP_LT_OQ>(a[0], b[0]);
                let high = simd.avx512f._mm512_cmp_pd_mask::<_CMP_LT_OQ>(a[1], b[1]);
                return Mask::from(low) | Mask::from(high) << 8;
            }
            if let Isa::Avx2(simd) = isa {
                let (a, b): ([__m256d; 4], [__m256d; 4]) = (cast(self.0), cast(other.0));
                let mut mask = 0;
                for part in 0..4 {
                    let less = simd.avx._mm256_cmp_pd::<_CMP_LT_OQ>(a[part], b[part]);
                    mask |= (simd.avx._mm256_movemask_pd(less) as Mask) << (4 * part);
                }
                return mask;
            }
        }
        let _ = isa;
        (0..WIDTH).fold(0, |mask, lane| mask | Mask::from(self.0[lane] < other.0[lane]) << lane)
    }
}

#[inline(always)]
pub fn add_where(counts: &mut [u32; WIDTH], mask: Mask, amount: u32, isa: Isa) {
    #[cfg(target_arch = "x86_64")]
    if let Isa::Avx512(simd) = isa {
        let (old, amount) = (bytemuck::cast(*counts), bytemuck::cast([amount; WIDTH]));
        *counts = bytemuck::cast(simd.avx512f._mm512_mask_add_epi32(old, mask as u16, old, amount));
        return;
    }
    let _ = isa;
    for (lane, count) in counts.iter_mut().enumerate() {
        *count += (mask >> lane & 1).wrapping_neg() & amount;
    }
}

/// The lanes of `mask`, lowest first.
#[inline(always)]
pub fn each(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % WIDTH);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
