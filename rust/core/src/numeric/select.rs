//! The k largest of many scores, with ties broken by position. No score may be NaN.

use super::block::BLOCK;
use super::compress::compress;
use super::reduce::count;
use crate::Result;
use crate::runtime::parallel::{self, TILE};
use std::cmp::Ordering;

/// Up to this many scores are handed to the standard library's selection.
const FEW: usize = 384;

/// What one run of scores keeps: all above `threshold`, and the first `ties` that equal it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cut {
    pub threshold: f64,
    ties: usize,
}

const EVERY_TIE: usize = usize::MAX;

impl Cut {
    /// Moves the items whose scores are kept to `items[to..]`, reading them from `items[from..]`
    /// with `to <= from`. Returns how many there are.
    pub fn apply(mut self, scores: &[f64], items: &mut [u32], from: usize, to: usize) -> usize {
        let (threshold, mut kept) = (self.threshold, 0);
        for (scores, start) in scores.chunks(BLOCK).zip((from..).step_by(BLOCK)) {
            let with_ties = self.ties == EVERY_TIE;
            let mut keep = lanes!([scores], |_| u8::from(
                (scores > threshold) | (with_ties & (scores == threshold))
            ));
            if !with_ties && self.ties > 0 {
                let tied = keep.iter_mut().zip(scores).filter(|(_, score)| **score == threshold);
                self.ties -= tied.take(self.ties).map(|(flag, _)| *flag = 1).count();
            }
            let survivors = compress(&items[start..start + scores.len()], &keep);
            items[to + kept..][..survivors.len()].copy_from_slice(&survivors);
            kept += survivors.len();
        }
        kept
    }
}

/// The cuts that keep the `keep` largest scores of all the runs, earlier runs winning ties.
/// `keep` is from 1 to the number of scores.
pub fn cuts(runs: &[&[f64]], keep: usize) -> Result<Vec<Cut>> {
    let Ranked { value: threshold, above, equal } = kth_largest(runs, keep)?;
    let mut room = keep - above;
    if room == equal {
        return Ok(vec![Cut { threshold, ties: EVERY_TIE }; runs.len()]);
    }
    let tied = parallel::map(runs, size(runs) / 8, |run| Ok(count(run, move |x| x == threshold)))?;
    let share = |tied: usize| {
        let ties = if tied <= room { EVERY_TIE } else { room };
        room -= tied.min(room);
        Cut { threshold, ties }
    };
    Ok(tied.into_iter().map(share).collect())
}

/// A score, with how many are larger and how many equal it.
#[derive(Debug, PartialEq)]
pub struct Ranked {
    pub value: f64,
    pub above: usize,
    pub equal: usize,
}

fn size(runs: &[&[f64]]) -> usize {
    runs.iter().map(|run| run.len()).sum()
}

fn descending(a: &f64, b: &f64) -> Ordering {
    b.total_cmp(a)
}

/// The `k`-th largest score, counting from 1. Two pivots from a sample enclose it, and one pass
/// copies out the few scores between them, after Floyd and Rivest.
pub fn kth_largest(runs: &[&[f64]], k: usize) -> Result<Ranked> {
    let len = size(runs);
    if len <= FEW {
        let mut scores = runs.concat();
        let value = *scores.select_nth_unstable_by(k - 1, descending).1;
        let (above, equal) = (count(&scores, |x| x > value), count(&scores, |x| x == value));
        return Ok(Ranked { value, above, equal });
    }
    let (mut low, mut high) = pivots(runs, len, k);
    loop {
        let bands = parallel::map(runs, len / 4, |run| Ok(Band::of(run, low, high)))?;
        let total = |part: fn(&Band) -> usize| bands.iter().map(part).sum::<usize>();
        let (above, at_high) = (total(|band| band.above), total(|band| band.at_high));
        let over_low = above + at_high + total(|band| band.between.len());
        let at_low = if low == high { 0 } else { total(|band| band.at_low) };
        if k <= above {
            (low, high) = (high, f64::INFINITY);
        } else if k <= above + at_high {
            return Ok(Ranked { value: high, above, equal: at_high });
        } else if k <= over_low {
            let between: Vec<&[f64]> = bands.iter().map(|band| &band.between[..]).collect();
            let inner = kth_largest(&between, k - above - at_high)?;
            return Ok(Ranked { above: inner.above + above + at_high, ..inner });
        } else if k <= over_low + at_low {
            return Ok(Ranked { value: low, above: over_low, equal: at_low });
        } else {
            (low, high) = (f64::NEG_INFINITY, low);
        }
    }
}

/// Two of the scores, three standard deviations of rank to either side of the `k`-th.
fn pivots(runs: &[&[f64]], len: usize, k: usize) -> (f64, f64) {
    let stride = ((4.0 * len as f64).cbrt() * 2.0) as usize;
    let mut sample = Vec::with_capacity(len / stride + 1);
    let (mut position, mut jitter) = (0, 0u64);
    for run in runs {
        while position < run.len() {
            sample.push(run[position]);
            // Uneven steps, so that periodic scores cannot mislead the sample.
            jitter = jitter.wrapping_add(0x9e37_79b9_7f4a_7c15);
            position += stride / 2 + (((jitter >> 32) * stride as u64) >> 32) as usize;
        }
        position -= run.len();
    }
    let fraction = k as f64 / len as f64;
    let centre = fraction * sample.len() as f64;
    let margin = 3.0 * (centre * (1.0 - fraction)).sqrt() + 2.0;
    let last = ((centre + margin) as usize).min(sample.len() - 1);
    let (larger, &mut low, _) = sample.select_nth_unstable_by(last, descending);
    let high = match centre - margin {
        first if first < 0.0 => f64::INFINITY,
        first => *larger.select_nth_unstable_by((first as usize).min(last - 1), descending).1,
    };
    (low, high)
}

/// How one run lies about the pivots. Scores equal to a pivot are counted, not copied, so a flood
/// of ties costs nothing.
#[derive(Default)]
struct Band {
    above: usize,
    at_high: usize,
    between: Vec<f64>,
    at_low: usize,
}

impl Band {
    fn of(run: &[f64], low: f64, high: f64) -> Band {
        let mut band = Band::default();
        for scores in run.chunks(BLOCK) {
            band.above += count(scores, move |x| x > high);
            let within = lanes!([scores], |_| u8::from((scores >= low) & (scores <= high)));
            let within = compress(scores, &within);
            let at_high = count(&within, move |x| x == high);
            let at_low = count(&within, move |x| x == low);
            if at_high + at_low == 0 {
                band.between.extend_from_slice(&within);
            } else {
                let between = lanes!([within], |_| u8::from((within > low) & (within < high)));
                band.between.extend_from_slice(&compress(&within, &between));
            }
            band.at_high += at_high;
            band.at_low += at_low;
        }
        band
    }
}

/// The `keep` items of largest score, or all if there are no more, in their original order.
pub fn top(mut items: Vec<u32>, scores: &[f64], keep: usize) -> Result<Vec<u32>> {
    if keep < items.len() {
        let runs: Vec<_> = scores.chunks(TILE).collect();
        let mut kept = 0;
        for (tile, cut) in cuts(&runs, keep)?.into_iter().enumerate() {
            kept += cut.apply(runs[tile], &mut items, tile * TILE, kept);
        }
        items.truncate(kept);
    }
    Ok(items)
}

/// Sorts on all threads, in steps short enough to be interrupted. `order` must have no ties
/// between distinguishable items.
pub fn sort<T: Send>(items: &mut [T], order: impl Fn(&T, &T) -> Ordering + Sync) -> Result<()> {
    let work = items.len();
    let mut pieces = vec![items];
    while pieces[0].len() > 8 * TILE {
        let halves = parallel::map(pieces, work, |piece| {
            let middle = piece.len() / 2;
            piece.select_nth_unstable_by(middle, &order);
            Ok(<[_; 2]>::from(piece.split_at_mut(middle)))
        })?;
        pieces = halves.into_iter().flatten().collect();
    }
    parallel::map(pieces, work, |piece| {
        piece.sort_unstable_by(&order);
        Ok(())
    })?;
    Ok(())
}

/// The items from the largest score to the smallest, ties by index.
pub fn best_first(items: &[u32], score: impl Fn(u32) -> f64) -> Result<Vec<u32>> {
    // Adding zero turns -0.0 into 0.0, which `total_cmp` would tell apart.
    let mut scored: Vec<_> = items.iter().map(|&item| (score(item) + 0.0, item)).collect();
    sort(&mut scored, |a, b| descending(&a.0, &b.0).then(a.1.cmp(&b.1)))?;
    Ok(scored.into_iter().map(|(_, item)| item).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simd::at_each_level;

    #[test]
    fn top_matches_a_stable_sort() {
        let scatter = |i: usize| (i as u64).wrapping_mul(0x2545_f491_4f6c_dd1d) >> 40;
        let shapes: [&dyn Fn(usize) -> f64; 7] = [
            &|i| scatter(i) as f64,
            &|i| (scatter(i) % 3) as f64,
            &|i| i as f64,
            &|i| -((i % 64) as f64),
            &|i| if i % 2 == 0 { 0.0 } else { -0.0 },
            &|i| [f64::INFINITY, 1.0, f64::NEG_INFINITY][i % 3],
            &|i| f64::from(u8::from(i % 1000 == 999)) * i as f64,
        ];
        at_each_level(|| {
            for len in [1, 7, FEW, FEW + 1, 1000, 2 * TILE + 5] {
                for shape in shapes {
                    let scores: Vec<f64> = (0..len).map(shape).collect();
                    let items: Vec<u32> = (0..len as u32).collect();
                    let mut sorted = items.clone();
                    sorted.sort_by(|&a, &b| {
                        scores[b as usize].partial_cmp(&scores[a as usize]).unwrap()
                    });
                    assert_eq!(best_first(&items, |i| scores[i as usize]).unwrap(), sorted);
                    for keep in [1, len.div_ceil(10), len.div_ceil(2), (len - 1).max(1), len] {
                        let mut expected = sorted[..keep].to_vec();
                        expected.sort();
                        assert_eq!(top(items.clone(), &scores, keep).unwrap(), expected);
                    }
                }
            }
        });
    }

    #[test]
    fn long_lists_sort_in_pieces() {
        let mut items: Vec<u32> = (0..300_000u32).map(|i| i.wrapping_mul(2_654_435_761)).collect();
        let mut expected = items.clone();
        expected.sort();
        sort(&mut items, Ord::cmp).unwrap();
        assert_eq!(items, expected);
    }
}
