//! What a method asks for: a view of its own buffers, one part for each tile of arms.

use super::elimination::Quota;
use super::problem::Problem;
use crate::numeric::block::{BLOCK, View};
use crate::numeric::lanes::Picks;
use crate::runtime::parallel::spans;
use std::ops::Range;

/// The pulls wanted from one tile. No arm appears twice.
pub struct Part<'a> {
    pub arms: &'a [u32],
    pub counts: Counts<'a>,
    /// Where the driver writes each arm's mean over this batch alone, times [`Problem::sign`], if
    /// the method wants it. An arm with a count of zero gets its mean so far.
    pub scores: Option<&'a mut [f64]>,
}

#[derive(Clone, Copy)]
pub enum Counts<'a> {
    Listed(&'a [f64]),
    /// Computed from each arm's variance when needed, rather than stored.
    ByVariance(Quota),
}

impl<'a> Part<'a> {
    /// Each block's place in the part, its arms and their counts.
    pub fn blocks<'p>(
        &self,
        problem: &'p Problem,
    ) -> impl Iterator<Item = (Range<usize>, Picks<'a>, View<'a>)> + use<'a, 'p> {
        let (arms, counts) = (self.arms, self.counts);
        spans(arms.len(), BLOCK).map(move |span| {
            let picks = Picks::new(&arms[span.clone()]);
            let counts = match counts {
                Counts::Listed(counts) => View::Borrowed(&counts[span.clone()]),
                Counts::ByVariance(quota) => {
                    View::Owned(quota.counts(&problem.variances.of(picks)))
                }
            };
            (span, picks, counts)
        })
    }
}

/// How many arms a batch names.
pub fn width(batch: &[Part]) -> usize {
    batch.iter().map(|part| part.arms.len()).sum()
}
