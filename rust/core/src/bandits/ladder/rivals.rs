//! The arms whose upper bound at one level has never fallen to the cut. The cut only rises and
//! the bounds hold at all times, so an arm that leaves never has to be looked at again.

use super::leaders::{Bounded, Leaders};
use super::rules::Judge;
use crate::Result;
use crate::numeric::block::BLOCK;
use crate::numeric::compress::compress;
use crate::numeric::picks::{Slot, every_slot};
use crate::numeric::reduce;
use crate::numeric::sorted::{difference, intersection_len};
use crate::runtime::parallel::{self, spans};

pub struct Rivals {
    /// In rising order within each tile.
    pub tiles: Vec<Vec<Slot>>,
}

/// The rivals that are left after pruning.
#[derive(Clone, Copy)]
pub struct Census {
    pub alive: usize,
    /// Not among the leaders.
    pub outside: usize,
    /// The least pulls per unit of variance.
    pub least_precision: f64,
}

impl Census {
    const EMPTY: Census = Census { alive: 0, outside: 0, least_precision: f64::INFINITY };

    fn and(self, other: Census) -> Census {
        Census {
            alive: self.alive + other.alive,
            outside: self.outside + other.outside,
            least_precision: self.least_precision.min(other.least_precision),
        }
    }
}

impl Rivals {
    pub fn all(arms: usize) -> Rivals {
        Rivals { tiles: every_slot(arms).into_iter().map(<[Slot]>::to_vec).collect() }
    }

    fn len(&self) -> usize {
        self.tiles.iter().map(Vec::len).sum()
    }

    /// Drops the arms whose bound is now at or below the cut.
    pub fn prune(&mut self, judge: Judge, level: usize, leaders: &Leaders) -> Result<Census> {
        Ok(self.prune_until(judge, level, leaders, usize::MAX)?.expect("no list is that long"))
    }

    /// As [`Rivals::prune`], but gives up once it has seen `enough` arms stay.
    pub fn prune_until(
        &mut self,
        judge: Judge,
        level: usize,
        leaders: &Leaders,
        enough: usize,
    ) -> Result<Option<Census>> {
        let (mut census, mut start) = (Census::EMPTY, 0);
        let mut stride = if self.len() <= enough { self.tiles.len() } else { 1 };
        while start < self.tiles.len() {
            if census.alive >= enough {
                return Ok(None);
            }
            let end = self.tiles.len().min(start + stride);
            let work = self.tiles[start..end].iter().map(Vec::len).sum();
            let tiles =
                (start..).zip(&mut self.tiles[start..end]).filter(|tile| !tile.1.is_empty());
            let counted = parallel::map(tiles, work, |(tile, slots)| {
                Ok(prune(judge, level, leaders, tile, slots))
            })?;
            census = counted.into_iter().fold(census, Census::and);
            (start, stride) = (end, 2 * stride);
        }
        Ok(Some(census))
    }

    /// The largest upper bound of a rival that is not a leader, or the cut if that is more.
    pub fn ceiling(&self, judge: Judge, level: usize, leaders: &Leaders) -> Result<f64> {
        let cut = leaders.bar + judge.problem.goal.epsilon;
        let tiles = self.tiles.iter().zip(&leaders.tiles).enumerate();
        let tops = parallel::map(tiles, self.len(), |(tile, (slots, leaders))| {
            let outside = difference(slots, &leaders.slots);
            Ok(reduce::max(&Bounded::largest(judge, Some(level), (tile, &outside), 1, cut)?.bounds))
        })?;
        Ok(reduce::max(&tops).max(cut))
    }
}

fn prune(
    judge: Judge,
    level: usize,
    leaders: &Leaders,
    tile: usize,
    slots: &mut Vec<Slot>,
) -> Census {
    let ((side, risk), cut) = (judge.bound(Some(level)), leaders.bar + judge.problem.goal.epsilon);
    let (mut alive, mut least_precision) = (0, f64::INFINITY);
    for span in spans(slots.len(), BLOCK) {
        let stats = judge.stats(tile, &slots[span.clone()]);
        let stays = judge.rules.bounds.above(side, risk, &stats, cut);
        let (pulls, variance) = (&stats.pulls, &stats.variances);
        let precision =
            lanes!([pulls, variance, stays], |_| if stays == 1 { pulls / variance } else { 0.0 });
        least_precision = least_precision.min(reduce::min_above(&precision, 0.0));
        let kept = compress(&slots[span], &stays);
        slots[alive..alive + kept.len()].copy_from_slice(&kept);
        alive += kept.len();
    }
    slots.truncate(alive);
    Census {
        alive,
        outside: alive - intersection_len(slots, &leaders.tiles[tile].slots),
        least_precision,
    }
}
