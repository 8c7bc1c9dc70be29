//! The data so far: each arm's pulls and mean reward.

use crate::Result;
use crate::numeric::block::Block;
use crate::numeric::elementary::to_integer;
use crate::numeric::lanes::Picks;
use crate::numeric::reduce;
use crate::runtime::memory;
use crate::runtime::parallel::TILE;

pub struct Tally {
    pub pulls: Vec<u64>,
    /// Zero for an arm with no pulls.
    pub means: Vec<f64>,
}

impl Tally {
    pub fn new(arms: usize) -> Result<Tally> {
        Ok(Tally { pulls: memory::filled(arms, 0)?, means: memory::filled(arms, 0.0)? })
    }

    pub fn tiles(&mut self) -> impl Iterator<Item = TallyTile<'_>> {
        let tiles = self.pulls.chunks_mut(TILE).zip(self.means.chunks_mut(TILE)).enumerate();
        tiles.map(|(tile, (pulls, means))| TallyTile { tile, pulls, means })
    }
}

/// The part of a tally that one thread may write.
pub struct TallyTile<'a> {
    pub tile: usize,
    pulls: &'a mut [u64],
    means: &'a mut [f64],
}

impl TallyTile<'_> {
    /// Adds the `observed` means of `counts` pulls of a block of distinct arms.
    /// Returns the arms' new means and the sum of the counts.
    pub fn record(&mut self, arms: &[u32], counts: &[f64], observed: &[f64]) -> (Block, u128) {
        let first = (self.tile * TILE) as u32;
        let offsets = lanes!([arms], |_| arms - first);
        let picks = Picks::new(&offsets);
        let (had, before) = (picks.of(self.pulls), picks.of(self.means));
        let added = lanes!([counts], |_| to_integer(counts));
        let pulls = lanes!([had, added], |_| had + added);
        let means = lanes!([pulls, counts, before, observed], |isa| {
            isa.fma(observed - before, counts / pulls as f64, before)
        });
        picks.store(&pulls, self.pulls);
        picks.store(&means, self.means);
        (means, reduce::total(&added))
    }
}
