//! Branch-free compaction: keeping the lanes of a block whose flag is 1.

use super::block::Block;
use super::picks::{Slot, first_slots, gather, scatter};
use crate::runtime::simd::Isa;
use bytemuck::Pod;

/// The positions of the flags that are 1. The others must be 0.
pub fn positions(flags: &[u8]) -> Block<Slot> {
    compress(first_slots(flags.len()), flags)
}

/// The values whose flag is 1, in order.
pub fn compress<T: Pod>(values: &[T], flags: &[u8]) -> Block<T> {
    let mut kept = Block::stale(values.len());
    let (out, flags) = (kept.with_slack(), &flags[..values.len()]);
    let count = vectorized!(|isa| {
        let (read, mut count) = compress_whole_vectors(isa, values, flags, out);
        for (&value, &flag) in values[read..].iter().zip(&flags[read..]) {
            out[count] = value;
            count += usize::from(flag);
        }
        count
    });
    kept.truncate(count);
    kept
}

/// A branch on vector lanes: overwrites the flagged lanes of `out` with `kernel` of those lanes of `inputs`.
pub fn on_flagged<const N: usize, T: Pod>(
    flags: &[u8],
    inputs: [&[f64]; N],
    out: &mut Block<T>,
    kernel: impl FnOnce([&[f64]; N]) -> Block<T>,
) {
    let mut flagged = positions(flags);
    if flagged.len() == flags.len() {
        *out = kernel(inputs);
    } else if let Some(&last) = flagged.last() {
        // Repeating a lane up to a whole vector is cheaper than a scalar remainder.
        flagged.pad(8, last);
        let gathered = inputs.map(|input| gather(input, &flagged));
        scatter(&kernel(gathered.each_ref().map(|input| &input[..])), &flagged, out);
    }
}

/// Returns how many values it read and how many it kept.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn compress_whole_vectors<T: Pod>(
    isa: Isa,
    values: &[T],
    flags: &[u8],
    out: &mut [T],
) -> (usize, usize) {
    use bytemuck::{cast, cast_slice, cast_slice_mut, pod_read_unaligned};

    static NARROW: [[u32; 8]; 256] = shuffles(1);
    static WIDE: [[u32; 8]; 16] = shuffles(2);

    let width = match (isa, size_of::<T>()) {
        (Isa::Avx512(_), size @ (4 | 8)) => 64 / size,
        (Isa::Avx2(_), size @ (4 | 8)) => 32 / size,
        (Isa::Avx512(_), 2) => 16,
        (Isa::Avx2(_), 2) => 8,
        _ => return (0, 0),
    };
    let mut count = 0;
    for (values, flags) in values.chunks_exact(width).zip(flags.chunks_exact(width)) {
        let (values, mask) = (cast_slice::<T, u8>(values), bit_mask(flags));
        let target = cast_slice_mut::<T, u8>(&mut out[count..count + width]);
        match isa {
            Isa::Avx512(simd) if size_of::<T>() == 2 => {
                let wide = simd.avx512f._mm512_cvtepu16_epi32(pod_read_unaligned(values));
                let packed = simd.avx512f._mm512_maskz_compress_epi32(mask as u16, wide);
                target.copy_from_slice(&cast::<_, [u8; 32]>(
                    simd.avx512f._mm512_cvtepi32_epi16(packed),
                ));
            }
            Isa::Avx2(simd) if size_of::<T>() == 2 => {
                let wide = simd.avx2._mm256_cvtepu16_epi32(pod_read_unaligned(values));
                let packed = simd.avx2._mm256_permutevar8x32_epi32(wide, cast(NARROW[mask & 255]));
                let [low, high] = cast::<_, [_; 2]>(packed);
                target
                    .copy_from_slice(&cast::<_, [u8; 16]>(simd.sse4_1._mm_packus_epi32(low, high)));
            }
            Isa::Avx512(simd) => {
                let vector = pod_read_unaligned(values);
                target.copy_from_slice(&cast::<_, [u8; 64]>(match size_of::<T>() {
                    4 => simd.avx512f._mm512_maskz_compress_epi32(mask as u16, vector),
                    _ => simd.avx512f._mm512_maskz_compress_epi64(mask as u8, vector),
                }));
            }
            Isa::Avx2(simd) => {
                let order = if size_of::<T>() == 4 { NARROW[mask & 255] } else { WIDE[mask & 15] };
                let vector = pod_read_unaligned(values);
                let packed = simd.avx2._mm256_permutevar8x32_epi32(vector, cast(order));
                target.copy_from_slice(&cast::<_, [u8; 32]>(packed));
            }
            Isa::Scalar => unreachable!(),
        }
        count += mask.count_ones() as usize;
    }
    (values.len() / width * width, count)
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn compress_whole_vectors<T>(_: Isa, _: &[T], _: &[u8], _: &mut [T]) -> (usize, usize) {
    (0, 0)
}

/// Up to 16 flags as bits. One multiplication moves the low bits of eight bytes to the top byte.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn bit_mask(flags: &[u8]) -> usize {
    let mut bytes = [0; 16];
    bytes[..flags.len()].copy_from_slice(flags);
    let pack = |word: u64| (word.wrapping_mul(0x0102_0408_1020_4080) >> 56) as usize;
    let [low, high]: [u64; 2] = bytemuck::cast(bytes);
    pack(low) | pack(high) << 8
}

/// For each mask, the 32-bit words to pick when an element has `words` of them.
#[cfg(target_arch = "x86_64")]
const fn shuffles<const MASKS: usize>(words: usize) -> [[u32; 8]; MASKS] {
    let (mut table, mut mask) = ([[0; 8]; MASKS], 0);
    while mask < MASKS {
        let (mut word, mut kept) = (0, 0);
        while word < 8 {
            if mask >> (word / words) & 1 == 1 {
                table[mask][kept] = word as u32;
                kept += 1;
            }
            word += 1;
        }
        mask += 1;
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::block::BLOCK;
    use crate::runtime::simd::at_each_level;

    #[test]
    fn matches_a_plain_filter_at_every_length() {
        at_each_level(|| {
            for len in (0..70).chain([BLOCK - 1, BLOCK]) {
                for density in [0, 3, 8, 11] {
                    let flags: Vec<u8> =
                        (0..len).map(|i| u8::from((i * i + len) % 11 < density)).collect();
                    let expected: Vec<u16> =
                        (0..len as u16).filter(|&i| flags[i as usize] == 1).collect();
                    assert_eq!(&positions(&flags)[..], expected);
                    let wide = |slots: &[u16]| {
                        slots.iter().map(|&i| u32::from(i) << 9).collect::<Vec<_>>()
                    };
                    assert_eq!(&compress(&wide(first_slots(len)), &flags)[..], wide(&expected));
                    let halves: Vec<f64> = (0..len).map(|i| i as f64 + 0.5).collect();
                    let expected: Vec<f64> = expected.iter().map(|&i| i as f64 + 0.5).collect();
                    assert_eq!(&compress(&halves, &flags)[..], expected);
                }
            }
        });
    }
}
