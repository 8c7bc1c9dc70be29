//! Each arm's scores on items that all arms take in one order. Two arms are compared on the items
//! that both have reached.

use super::pilot::{LEAST_COUNT, Pilot, PilotRule};
use super::{Contrast, Returns, Terms, best_prefix};
use crate::Result;
use crate::bandits::data::tally::Tally;
use crate::bandits::model::noise::Noise;
use crate::bandits::model::problem::Problem;
use crate::runtime::memory;

/// Sums use this many accumulators at every SIMD width, so that they round alike.
const WAYS: usize = 8;

/// What a missing score means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holes {
    /// It may still arrive. Until then it could have any value.
    Pending,
    /// It will never arrive, and could have any value.
    Unknown,
    /// It is missing completely at random, so its item is left out of the comparison.
    Random,
}

#[derive(Clone)]
pub struct Items {
    /// One column of scores for each arm. NaN marks a missing score.
    columns: Vec<Vec<f64>>,
    holes: Holes,
    set_size: Option<usize>,
    /// For a finite set of N items, the running sums of 1/N, 1/(N - 1), ..., as far as any column.
    harmonic: Vec<f64>,
    size: usize,
    open: usize,
}

impl Items {
    pub fn new(problem: &Problem) -> Result<Items> {
        memory::require_room(problem.arms as u128 * 24, "comparing so many arms")?;
        Ok(Items::of_columns(problem, vec![Vec::new(); problem.arms], Holes::Pending))
    }

    pub fn of_columns(problem: &Problem, columns: Vec<Vec<f64>>, holes: Holes) -> Items {
        let missing = |column: &Vec<f64>| crate::numeric::reduce::count(column, f64::is_nan);
        let longest = columns.iter().map(Vec::len).max().unwrap_or(0);
        let mut items = Items {
            size: columns.iter().map(Vec::len).sum(),
            open: if holes == Holes::Random { 0 } else { columns.iter().map(missing).sum() },
            set_size: problem.design.set_size(),
            harmonic: Vec::new(),
            columns,
            holes,
        };
        items.extend_harmonic(longest);
        items
    }

    pub fn resize(&mut self, arms: usize) {
        self.columns.resize(arms, Vec::new());
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn has_open_tickets(&self) -> bool {
        self.open > 0
    }

    /// How many items an arm has taken, answered or not.
    pub fn len(&self, arm: u32) -> usize {
        self.columns[arm as usize].len()
    }

    pub fn columns(&self) -> &[Vec<f64>] {
        &self.columns
    }

    pub fn holes(&self) -> Holes {
        self.holes
    }

    /// Fails if there is not enough memory for the columns to hold these pulls.
    pub fn require_room(&self, pulls: impl Iterator<Item = (u32, u64)>) -> Result<()> {
        let growth = |(arm, count): (u32, u64)| {
            let column = &self.columns[arm as usize];
            let wanted = column.len() as u128 + u128::from(count);
            if wanted > column.capacity() as u128 { 2 * wanted } else { 0 }
        };
        memory::require_room(8 * pulls.map(growth).sum::<u128>(), "keeping so many scores")
    }

    /// Gives an arm its next `count` items, without scores. Returns the index of the first.
    pub fn open_items(&mut self, arm: u32, count: usize) -> usize {
        let first = self.len(arm);
        self.columns[arm as usize].resize(first + count, f64::NAN);
        (self.size, self.open) = (self.size + count, self.open + count);
        self.extend_harmonic(first + count);
        first
    }

    /// Gives an open item its score.
    #[inline]
    pub fn set(&mut self, arm: u32, item: usize, score: f64) {
        let cell = &mut self.columns[arm as usize][item];
        self.open -= usize::from(std::mem::replace(cell, score).is_nan());
    }

    fn extend_harmonic(&mut self, len: usize) {
        let Some(size) = self.set_size else { return };
        for taken in self.harmonic.len()..len {
            self.harmonic.push(self.harmonic.last().unwrap_or(&0.0) + 1.0 / (size - taken) as f64);
        }
    }

    /// How many leading items count for each arm (`None` if all do), and the tickets after those.
    /// `worth` is as in [`best_prefix`].
    pub(super) fn counted(&self, problem: &Problem, worth: f64) -> (Option<Vec<usize>>, Returns) {
        let mut backlog = Returns::default();
        if self.open == 0 || self.holes != Holes::Pending {
            return (None, backlog);
        }
        let returns = |score: &f64| Returns {
            answered: (!score.is_nan()).into(),
            open: score.is_nan().into(),
        };
        let counted = |(arm, column): (u32, &Vec<f64>)| {
            let whole = column.iter().position(|score| score.is_nan()).unwrap_or(column.len());
            // A difference can be spoilt by a missing score of either arm.
            let len = whole + best_prefix(column[whole..].iter().map(returns), worth / 2.0);
            if !problem.design.is_retired(arm) {
                column[len..].iter().for_each(|score| backlog += returns(score));
            }
            len
        };
        let lengths = (0..).zip(&self.columns).map(counted).collect();
        (Some(lengths), backlog)
    }

    pub(super) fn column(&self, arm: u32, lengths: Option<&[usize]>) -> &[f64] {
        let column = &self.columns[arm as usize];
        &column[..lengths.map_or(column.len(), |lengths| lengths[arm as usize])]
    }

    pub(super) fn contrasts(
        &self,
        terms: &Terms,
        rule: Option<PilotRule>,
        lengths: Option<&[usize]>,
        tally: Option<&Tally>,
        arm: u32,
        rivals: &[u32],
    ) -> Vec<Contrast> {
        let fills = if self.holes == Holes::Random { [f64::NAN; 2] } else { terms.fills };
        let (own, sign) = (self.column(arm, lengths), terms.sign);
        let (keep, baseline) = terms.baseline.map_or((1.0, 0.0), |baseline| (0.0, baseline));
        let difference = move |own: f64, other: f64| {
            let own = if own.is_nan() { fills[0] } else { own };
            let other = if other.is_nan() { fills[1] } else { other };
            sign * (own - (keep * other + baseline))
        };
        // A finished table has no pilot, so its result does not depend on the order of its rows.
        let rule = rule.filter(|_| self.holes == Holes::Pending);
        let mut contrasts = Vec::with_capacity(rivals.len());
        let found = &mut contrasts;
        vectorized!(|_| {
            for &rival in rivals {
                let other = self.column(rival, lengths);
                let shared = own.len().min(other.len());
                // Each pass but the last tries one length for the pilot.
                let (mut pilot, mut len) = match rule {
                    Some(_) => (Pilot::Unfinished, LEAST_COUNT.min(shared)),
                    None => (Pilot::Absent, shared),
                };
                let mut contrast = loop {
                    let (own, other) = (&own[..len], &other[..len]);
                    let contrast = self.contrast(terms, [arm, rival], own, other, difference);
                    let Some(rule) = rule.filter(|_| len < shared) else { break contrast };
                    if self.open > 0 && own.iter().chain(other).any(|score| score.is_nan()) {
                        len = shared;
                    } else if rule.is_enough([
                        contrast.weight_squares,
                        contrast.cross,
                        contrast.spread,
                    ]) {
                        (pilot, len) = (contrast.into_pilot(), shared);
                    } else {
                        len = (2 * len).min(shared);
                    }
                };
                contrast.pilot = pilot;
                if let Some((size, tally)) = self.set_size.zip(tally) {
                    contrast.certain = certain(terms, tally, size, [arm, rival]);
                    contrast.is_exact =
                        [arm, rival].iter().all(|&arm| tally.pulls[arm as usize] == size as u64);
                }
                found.push(contrast);
            }
        });
        contrasts
    }

    /// The contrast of two arms' scores on the same leading items.
    #[inline(always)]
    fn contrast(
        &self,
        terms: &Terms,
        [arm, rival]: [u32; 2],
        own: &[f64],
        other: &[f64],
        difference: impl Fn(f64, f64) -> f64 + Copy,
    ) -> Contrast {
        // Without a finite set the weighted sum is unused, so any column can supply its weights.
        let harmonic = self.harmonic.get(..own.len()).unwrap_or(own);
        let [count, sum, squares, sizes, weighted] = sums(own, other, harmonic, difference);
        let (low, high) = terms.noise.range();
        let mut contrast = Contrast::of(count, sum, squares, terms);
        contrast.is_binary = squares >= sizes * (high - low) * (1.0 - 1e-9);
        match (terms.noise, self.set_size, harmonic.last()) {
            (Noise::SubGaussian(_), ..) => {
                let [ours, theirs] = terms.proxies(arm, rival);
                contrast.own_spread = (ours.sqrt() + theirs.sqrt()).powi(2);
                contrast.spread = count * contrast.own_spread;
            }
            (Noise::UnknownVariance(_), Some(size), _) => {
                let gaps = own.iter().zip(other).map(|(&own, &other)| difference(own, other));
                add_residuals(&mut contrast, size, gaps)
            }
            (Noise::Bounded { .. } | Noise::Bernoulli, Some(size), Some(last)) => {
                (contrast.weight, contrast.offset) = (size as f64 * last, last * sum - weighted);
            }
            _ => {}
        }
        contrast
    }
}

/// The sums of 1, D, D^2, |D| and D times `weights`, over the differences D that are not NaN.
#[inline(always)]
fn sums(
    own: &[f64],
    other: &[f64],
    weights: &[f64],
    difference: impl Fn(f64, f64) -> f64,
) -> [f64; 5] {
    let mut ways = [[0.0; WAYS]; 5];
    let (own, other) = (own.as_chunks::<WAYS>(), other.as_chunks::<WAYS>());
    let weights = weights.as_chunks::<WAYS>();
    let mut rest = [[0.0; WAYS]; 3];
    for (padded, last) in rest.iter_mut().zip([own.1, other.1, weights.1]) {
        padded.iter_mut().zip(last).for_each(|(padded, &value)| *padded = value);
    }
    for chunk in 0..own.0.len() + 1 {
        let (own, other, weights, len) = match own.0.get(chunk) {
            Some(own) => (own, &other.0[chunk], &weights.0[chunk], WAYS),
            None => (&rest[0], &rest[1], &rest[2], own.1.len()),
        };
        let (own, other, weights) = (*own, *other, *weights);
        for way in 0..WAYS {
            let gap = difference(own[way], other[way]);
            let counts = !gap.is_nan() & (way < len);
            let gap = if counts { gap } else { 0.0 };
            ways[0][way] += if counts { 1.0 } else { 0.0 };
            ways[1][way] += gap;
            ways[2][way] += gap * gap;
            ways[3][way] += gap.abs();
            ways[4][way] += gap * weights[way];
        }
    }
    // `black_box` keeps the compiler from splitting the vectors to suit this reduction.
    std::hint::black_box(ways).map(|way| {
        ((way[0] + way[4]) + (way[2] + way[6])) + ((way[1] + way[5]) + (way[3] + way[7]))
    })
}

/// Adds the sums for sampling without replacement (Waudby-Smith and Ramdas 2020). In a set of N
/// items with the mean difference d, an item's conditional mean is `(N d - S) / L`, where S is the
/// sum before it and L items are left.
fn add_residuals(contrast: &mut Contrast, size: usize, gaps: impl Iterator<Item = f64>) {
    let (mut before, mut c) =
        (0.0, Contrast { spread: 0.0, weight: 0.0, cross: 0.0, weight_squares: 0.0, ..*contrast });
    for (taken, gap) in gaps.enumerate() {
        let share = 1.0 / (size - taken) as f64;
        let (shifted, weight) = (gap + before * share, size as f64 * share);
        (c.offset, c.weight) = (c.offset + before * share, c.weight + weight);
        c.spread += shifted * shifted;
        (c.cross, c.weight_squares) =
            (c.cross + shifted * weight, c.weight_squares + weight * weight);
        before += gap;
    }
    *contrast = c;
}

/// The mean difference over the whole set if every unseen score is as unfavourable as possible.
fn certain(terms: &Terms, tally: &Tally, size: usize, arms: [u32; 2]) -> f64 {
    let [own, other] = [0, 1].map(|side| {
        let (seen, mean) =
            (tally.pulls[arms[side] as usize] as f64, tally.means[arms[side] as usize]);
        let unseen = 1.0 - seen / size as f64;
        if unseen > 0.0 { mean * (1.0 - unseen) + unseen * terms.fills[side] } else { mean }
    });
    let other = terms.baseline.unwrap_or(other);
    // Two arms that tie up to rounding error must count as tied.
    let rounding = (4.0 * f64::EPSILON * (own.abs() + other.abs())).min(f64::MAX);
    terms.sign * (own - other) + rounding
}
