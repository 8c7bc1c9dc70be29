//! Addressable streams of random bits: sixteen xoshiro256++ generators, seeded by Philox.

use super::philox::philox;
use crate::numeric::block::Block;
use crate::numeric::elementary::at_most;

const LANES: usize = 16;

pub struct Stream {
    state: [[u64; LANES]; 4],
}

impl Stream {
    /// The stream of one tile of work in one round of the job that `key` seeds.
    pub fn new(key: u64, round: u64, tile: usize) -> Stream {
        let words = vectorized!(|_| {
            let mut words = [[0; 2 * LANES]; 2];
            #[allow(clippy::needless_range_loop, reason = "the lane is also the counter")]
            for lane in 0..2 * LANES {
                let counter = [lane as u32, tile as u32, round as u32, (round >> 32) as u32];
                let [a, b, c, d] = philox(key, counter);
                words[0][lane] = u64::from(a) | u64::from(b) << 32;
                words[1][lane] = u64::from(c) | u64::from(d) << 32;
            }
            words
        });
        Stream { state: bytemuck::cast(words) }
    }

    pub fn bits(&mut self, len: usize) -> Block<u64> {
        let mut bits = Block::stale(len);
        let (out, state) = (&mut bits.with_slack()[..len.next_multiple_of(LANES)], &mut self.state);
        vectorized!(|_| {
            let [mut a, mut b, mut c, mut d] = *state;
            for words in out.as_chunks_mut::<LANES>().0 {
                for lane in 0..LANES {
                    words[lane] =
                        a[lane].wrapping_add(d[lane]).rotate_left(23).wrapping_add(a[lane]);
                    let shifted = b[lane] << 17;
                    c[lane] ^= a[lane];
                    d[lane] ^= b[lane];
                    b[lane] ^= c[lane];
                    a[lane] ^= d[lane];
                    c[lane] ^= shifted;
                    d[lane] = d[lane].rotate_left(45);
                }
            }
            *state = [a, b, c, d];
        });
        bits
    }
}

/// Uniform on the open interval (0, 1). All 64 bits count near zero, so that `uniform < p` is
/// right for rare events.
#[inline(always)]
pub fn uniform(bits: u64) -> f64 {
    at_most((bits | 1) as f64 * (0.5 / (1u64 << 63) as f64), 1.0 - f64::EPSILON / 2.0)
}

/// Uniform on (-1/2, 1/2) and symmetric about zero, from the top 52 bits.
#[inline(always)]
pub fn centred(bits: u64) -> f64 {
    (f64::from_bits(1f64.to_bits() | bits >> 12) - 1.5) + f64::EPSILON / 2.0
}

/// Uniform on `0..bound`, with a bias under `bound / 2^64`.
#[inline(always)]
pub fn below(bits: u64, bound: usize) -> usize {
    ((u128::from(bits) * bound as u128) >> 64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simd::at_each_level;
    use rand_xoshiro::Xoshiro256PlusPlus;
    use rand_xoshiro::rand_core::{RngCore, SeedableRng};

    #[test]
    fn each_lane_is_the_reference_generator() {
        at_each_level(|| {
            let mut stream = Stream::new(7, 1, 2);
            let seed = |lane: usize| bytemuck::cast(stream.state.map(|word| word[lane].to_le()));
            let mut reference: Vec<_> =
                (0..LANES).map(|lane| Xoshiro256PlusPlus::from_seed(seed(lane))).collect();
            for len in [64, 16, 37] {
                for (index, &word) in stream.bits(len).iter().enumerate() {
                    assert_eq!(word, reference[index % LANES].next_u64());
                }
            }
        });
    }

    #[test]
    fn every_part_of_the_address_changes_the_stream() {
        let addresses =
            [(0, 0, 0), (1, 0, 0), (1 << 32, 0, 0), (0, 1, 0), (0, 1 << 32, 0), (0, 0, 1)];
        let words =
            addresses.map(|(key, round, tile)| Stream::new(key, round, tile).bits(64).to_vec());
        assert_eq!(words.iter().flatten().collect::<std::collections::HashSet<_>>().len(), 6 * 64);
    }

    #[test]
    fn uniforms_avoid_their_ends() {
        assert!(uniform(0) > 0.0 && uniform(0) < 1e-19 && uniform(!0) < 1.0);
        assert!(centred(0) > -0.5 && centred(0) == -centred(!0));
    }
}
