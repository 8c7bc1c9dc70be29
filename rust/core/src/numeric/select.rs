//! The k largest of many scores, with ties broken by position. No score may be NaN.

use super::block::{BLOCK, Block};
use super::compress::compress;
use super::reduce::count;
use crate::Result;
use crate::runtime::parallel::{self, TILE, spans};
use bytemuck::Pod;
use std::cmp::Ordering;
use std::ops::Range;

/// Up to this many scores are handed to the standard library's selection.
const FEW: usize = 384;
/// Runs shorter than this, on average, are quicker to join than to treat one by one.
const SHORT_RUN: usize = 192;

/// What one run of scores keeps: all above the threshold, and the first few that equal it.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub threshold: f64,
    pub kept: usize,
    /// `None` if every tie is kept.
    ties: Option<usize>,
}

impl Cut {
    /// Calls `keep` with each block's place in the run and a flag for each of its scores.
    pub fn flags(mut self, scores: &[f64], mut keep: impl FnMut(Range<usize>, &[u8])) {
        let (threshold, with_ties) = (self.threshold, self.ties.is_none());
        for span in spans(if self.kept == 0 { 0 } else { scores.len() }, BLOCK) {
            let scores = &scores[span.clone()];
            let mut flags = lanes!([scores], |_| {
                u8::from((scores > threshold) | (with_ties & (scores == threshold)))
            });
            if let Some(ties @ 1..) = &mut self.ties {
                let tied = flags.iter_mut().zip(scores).filter(|(_, score)| **score == threshold);
                *ties -= tied.take(*ties).map(|(flag, _)| *flag = 1).count();
            }
            keep(span, &flags);
        }
    }
}

/// The cuts that keep the `keep` largest scores of all the runs, earlier runs winning ties.
/// `keep` is from 1 to the number of scores.
pub fn cuts(runs: &[&[f64]], keep: usize) -> Result<Vec<Cut>> {
    let mut standings = vec![Standing::default(); runs.len()];
    let threshold = rank(runs, keep, &mut standings)?;
    let mut room = keep - standings.iter().map(|standing| standing.above).sum::<usize>();
    let share = |Standing { above, equal }| {
        let ties = equal.min(room);
        room -= ties;
        Cut { threshold, kept: above + ties, ties: (ties < equal).then_some(ties) }
    };
    Ok(standings.into_iter().map(share).collect())
}

/// The `k`-th largest score of all the runs, counting from 1.
pub fn kth_largest(runs: &[&[f64]], k: usize) -> Result<f64> {
    rank(runs, k, &mut vec![Standing::default(); runs.len()])
}

/// The `k`-th largest of the scores, and whether the next equals it.
pub fn kth_largest_and_tie(scores: &[f64], k: usize) -> Result<(f64, bool)> {
    if scores.len() <= FEW {
        let mut scores = Block::copied(scores);
        let (_, &mut kth, rest) = scores.select_nth_unstable_by(k - 1, descending);
        return Ok((kth, rest.contains(&kth)));
    }
    let cuts = cuts(&Vec::from_iter(scores.chunks(TILE)), k)?;
    Ok((cuts[0].threshold, cuts.iter().any(|cut| cut.ties.is_some())))
}

/// How many of a run's scores exceed a value, and how many equal it.
#[derive(Clone, Copy, Default)]
struct Standing {
    above: usize,
    equal: usize,
}

fn size(runs: &[&[f64]]) -> usize {
    runs.iter().map(|run| run.len()).sum()
}

fn descending(a: &f64, b: &f64) -> Ordering {
    b.total_cmp(a)
}

/// Finds the `k`-th largest score and adds each run's standing against it. Two pivots from a sample
/// enclose it, and one pass copies out the few scores between them, after Floyd and Rivest.
fn rank(runs: &[&[f64]], k: usize, standings: &mut [Standing]) -> Result<f64> {
    let len = size(runs);
    if len <= FEW || len < SHORT_RUN * runs.len() {
        let mut all = runs.concat();
        let value = match len <= FEW {
            true => *all.select_nth_unstable_by(k - 1, descending).1,
            false => kth_largest(&[&all], k)?,
        };
        for (run, standing) in runs.iter().zip(standings) {
            standing.above += run.iter().filter(|&&score| score > value).count();
            standing.equal = run.iter().filter(|&&score| score == value).count();
        }
        return Ok(value);
    }
    let (mut low, mut high) = pivots(runs, len, k);
    loop {
        let bands = parallel::map(runs, len / 4, |run| Ok(Band::of(run, low, high)))?;
        let total = |part: fn(&Band) -> usize| bands.iter().map(part).sum::<usize>();
        let mut settle = |standing_of: fn(&Band) -> (usize, usize)| {
            for (standing, (above, equal)) in
                standings.iter_mut().zip(bands.iter().map(standing_of))
            {
                *standing = Standing { above: standing.above + above, equal };
            }
        };
        let from_high = total(|band| band.above + band.at_high);
        let over_low = from_high + total(|band| band.between.len());
        if k <= total(|band| band.above) {
            (low, high) = (high, f64::INFINITY);
        } else if k <= from_high {
            settle(|band| (band.above, band.at_high));
            return Ok(high);
        } else if k <= over_low {
            settle(|band| (band.above + band.at_high, 0));
            let between: Vec<&[f64]> = bands.iter().map(|band| &band.between[..]).collect();
            return rank(&between, k - from_high, standings);
        } else if low < high && k <= over_low + total(|band| band.at_low) {
            settle(|band| (band.above + band.at_high + band.between.len(), band.at_low));
            return Ok(low);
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

/// How one run lies about the pivots. Scores equal to a pivot are counted and dropped, so a flood
/// of ties is not ranked again.
#[derive(Default)]
struct Band {
    above: usize,
    at_high: usize,
    between: Vec<f64>,
    at_low: usize,
}

impl Band {
    fn of(run: &[f64], low: f64, high: f64) -> Band {
        let mut band =
            Band { between: Vec::with_capacity(run.len().min(BLOCK)), ..Band::default() };
        for scores in run.chunks(BLOCK) {
            let mut flags = Block::stale(scores.len());
            let within = &mut flags[..];
            band.above += vectorized!(|_| {
                let note = |(within, &score): (&mut u8, &f64)| {
                    *within = u8::from((score >= low) & (score <= high));
                    u64::from(score > high)
                };
                within.iter_mut().zip(scores).map(note).sum::<u64>() as usize
            });
            band.between.extend_from_slice(&compress(scores, &flags));
        }
        let within = &mut band.between;
        band.at_high = count(within, move |x| x == high);
        band.at_low = count(within, move |x| x == low);
        if band.at_high + band.at_low > 0 {
            within.retain(|&score| score > low && score < high);
            within.shrink_to_fit();
        }
        band
    }
}

/// The `keep` items of largest score, or all if there are no more, in their original order.
pub fn top<T: Pod>(items: &[T], scores: &[f64], keep: usize) -> Result<Vec<T>> {
    if keep >= items.len() {
        return Ok(items.to_vec());
    }
    let (runs, mut kept): (Vec<_>, _) = (scores.chunks(TILE).collect(), Vec::with_capacity(keep));
    for ((cut, scores), items) in cuts(&runs, keep)?.into_iter().zip(&runs).zip(items.chunks(TILE))
    {
        cut.flags(scores, |span, flags| kept.extend_from_slice(&compress(&items[span], flags)));
    }
    Ok(kept)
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
pub fn best_first(mut scored: Vec<(f64, u32)>) -> Result<Vec<u32>> {
    // Adding zero turns -0.0 into 0.0, which `total_cmp` would tell apart.
    scored.iter_mut().for_each(|(score, _)| *score += 0.0);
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
                    assert_eq!(
                        best_first(scores.iter().copied().zip(0..).collect()).unwrap(),
                        sorted
                    );
                    for keep in [1, len.div_ceil(10), len.div_ceil(2), (len - 1).max(1), len] {
                        let mut expected = sorted[..keep].to_vec();
                        expected.sort();
                        assert_eq!(top(&items, &scores, keep).unwrap(), expected);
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
