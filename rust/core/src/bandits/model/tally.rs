//! The data so far: each arm's pulls and mean reward.

use super::caps::{MAX_MAGNITUDE, MAX_PULLS};
use crate::Result;
use crate::numeric::block::Block;
use crate::numeric::elementary::to_integer;
use crate::numeric::picks::{Picks, Slot};
use crate::runtime::memory;
use crate::runtime::parallel::TILE;
use serde::{Deserialize, Serialize};

pub struct Tally {
    pub pulls: Vec<u64>,
    /// Meaningless, but finite, for an arm with no pulls.
    pub means: Vec<f64>,
}

impl Tally {
    pub fn new(arms: usize) -> Result<Tally> {
        Ok(Tally { pulls: memory::filled(arms, 0)?, means: memory::filled(arms, 0.0)? })
    }

    /// The mean times `sign`, for ranking. An arm without data comes last.
    pub fn estimate(&self, arm: u32, sign: f64) -> f64 {
        if self.pulls[arm as usize] > 0 {
            sign * self.means[arm as usize]
        } else {
            f64::NEG_INFINITY
        }
    }

    pub fn tiles(&mut self) -> impl Iterator<Item = TallyTile<'_>> {
        let tiles = self.pulls.chunks_mut(TILE).zip(self.means.chunks_mut(TILE));
        tiles.map(|(pulls, means)| TallyTile { pulls, means })
    }
}

/// The part of a tally that one thread may write.
pub struct TallyTile<'a> {
    pulls: &'a mut [u64],
    means: &'a mut [f64],
}

impl TallyTile<'_> {
    /// Adds the `observed` means of `counts` pulls of a block of distinct arms.
    pub fn record(&mut self, slots: &[Slot], counts: &[f64], observed: &[f64]) {
        let picks = Picks::in_tile(0, slots);
        let (pulls, means) = pooled(&picks.of(self.pulls), &picks.of(self.means), counts, observed);
        picks.store(&pulls, self.pulls);
        picks.store(&means, self.means);
    }
}

/// The pulls and means of a block of arms after `counts` more pulls whose means were `observed`.
pub fn pooled(
    had: &[u64],
    before: &[f64],
    counts: &[f64],
    observed: &[f64],
) -> (Block<u64>, Block) {
    let pulls = lanes!([had, counts], |_| had + to_integer(counts));
    let means = lanes!([pulls, counts, before, observed], |isa| {
        isa.fma(observed - before, counts / pulls.max(1) as f64, before)
    });
    (pulls, means)
}

/// Rewards added one by one, with the rounding error carried along so that it does not grow with
/// their number. The fields are part of the file format.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sum {
    pub count: u64,
    total: f64,
    error: f64,
}

impl Sum {
    /// Adds `count` rewards that come to `sum`, by Knuth's two-sum.
    #[inline]
    pub fn add(&mut self, count: u64, sum: f64) {
        let total = self.total + sum;
        let absorbed = total - self.total;
        self.error += (self.total - (total - absorbed)) + (sum - absorbed);
        (self.count, self.total) = (self.count + count, total);
    }

    #[inline]
    pub fn mean(&self) -> f64 {
        (self.total + self.error) / self.count.max(1) as f64
    }

    pub fn is_plausible(&self) -> bool {
        self.count <= 2 * MAX_PULLS
            && self.total.abs() + self.error.abs() <= 2.0 * MAX_MAGNITUDE * self.count as f64
    }
}
