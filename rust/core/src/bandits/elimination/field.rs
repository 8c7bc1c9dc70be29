//! The arms still in the running. They stay within their tile, ordered by group and then by index,
//! so that one round serves every group in a single pass over memory.

use super::schedule::{Grouping, Quota};
use crate::Result;
use crate::bandits::batch::{Counts, Part};
use crate::bandits::problem::Problem;
use crate::numeric::block::BLOCK;
use crate::numeric::lanes::Picks;
use crate::numeric::reduce;
use crate::numeric::select::{self, Cut};
use crate::runtime::parallel::{self, TILE};
use crate::runtime::{memory, pool};

pub struct Field {
    /// Each tile's stretch starts with its live arms.
    arms: Vec<u32>,
    scores: Vec<f64>,
    tiles: Vec<Tile>,
    groups: usize,
}

#[derive(Default)]
struct Tile {
    segments: Vec<Segment>,
    /// Survivors of groups that wait for the final.
    retired: Vec<u32>,
}

/// The live arms of one group in one tile.
struct Segment {
    group: usize,
    len: usize,
}

impl Tile {
    fn live(&self) -> usize {
        self.segments.iter().map(|segment| segment.len).sum()
    }
}

impl Field {
    pub fn new(problem: &Problem, grouping: Option<Grouping>) -> Result<Field> {
        let mut arms = memory::tabulate(problem.arms, |arm| arm as u32)?;
        let groups = 1 + grouping.map_or(0, |by| usize::from(by.group(problem.variances.largest)));
        let tiles = parallel::map(arms.chunks_mut(TILE), problem.arms, |arms| {
            let segments = match grouping.zip(problem.variances.each()) {
                Some((grouping, variances)) => sort_by_group(arms, variances, grouping, groups),
                None => vec![Segment { group: 0, len: arms.len() }],
            };
            Ok(Tile { segments, retired: Vec::new() })
        })?;
        Ok(Field { arms, scores: memory::filled(problem.arms, 0.0)?, tiles, groups })
    }

    fn live(&self) -> impl Iterator<Item = &[u32]> {
        self.arms.chunks(TILE).zip(&self.tiles).map(|(arms, tile)| &arms[..tile.live()])
    }

    pub fn arms(&self) -> Vec<u32> {
        self.live().flatten().copied().collect()
    }

    pub fn group_sizes(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.groups];
        for segment in self.tiles.iter().flat_map(|tile| &tile.segments) {
            sizes[segment.group] += segment.len;
        }
        sizes
    }

    fn size(&self) -> usize {
        self.tiles.iter().map(Tile::live).sum()
    }

    pub fn total_variance(&self, problem: &Problem) -> Result<f64> {
        if self.size() == problem.arms {
            return Ok(problem.variances.total(problem.arms));
        }
        let of_block = |arms| reduce::sum(&problem.variances.of(Picks::new(arms)));
        let of_tile = |arms| Ok(<[u32]>::chunks(arms, BLOCK).map(of_block).sum());
        Ok(reduce::sum(&parallel::map(self.live(), self.size(), of_tile)?))
    }

    pub fn parts(&mut self, quota: Quota) -> Vec<Part<'_>> {
        let stretches = self.arms.chunks(TILE).zip(self.scores.chunks_mut(TILE));
        let parts = stretches.zip(&self.tiles).map(|((arms, scores), tile)| Part {
            arms: &arms[..tile.live()],
            counts: Counts::ByVariance(quota),
            scores: Some(&mut scores[..tile.live()]),
        });
        parts.collect()
    }

    /// Cuts each group down to the `survivors(group, size)` arms that scored best.
    pub fn keep_best(&mut self, survivors: impl Fn(usize, usize) -> usize + Sync) -> Result<()> {
        let (work, mut cuts) = (self.size(), self.cuts(survivors)?);
        let tile_cuts = |tile: &Tile| -> Vec<Cut> {
            tile.segments.iter().filter_map(|segment| cuts[segment.group].next()).collect()
        };
        let cuts: Vec<_> = self.tiles.iter().map(tile_cuts).collect();
        let stretches = self.arms.chunks_mut(TILE).zip(self.scores.chunks(TILE));
        let tiles = stretches.zip(self.tiles.iter_mut().zip(cuts));
        parallel::map(tiles, work / 4, |((arms, scores), (tile, cuts))| {
            let (mut from, mut to) = (0, 0);
            for (segment, cut) in tile.segments.iter_mut().zip(cuts) {
                let kept = cut.apply(&scores[from..from + segment.len], arms, from, to);
                (from, to, segment.len) = (from + segment.len, to + kept, kept);
            }
            tile.segments.retain(|segment| segment.len > 0);
            Ok(())
        })?;
        Ok(())
    }

    /// For each group, the cuts of its segments in order.
    fn cuts(
        &self,
        survivors: impl Fn(usize, usize) -> usize + Sync,
    ) -> Result<Vec<std::vec::IntoIter<Cut>>> {
        let mut runs = vec![Vec::new(); self.groups];
        for (mut scores, tile) in self.scores.chunks(TILE).zip(&self.tiles) {
            for segment in &tile.segments {
                runs[segment.group].push(&scores[..segment.len]);
                scores = &scores[segment.len..];
            }
        }
        // Threads share out the groups, unless one is so large that they should share it instead.
        let (sizes, size) = (self.group_sizes(), self.size());
        let balanced =
            size > TILE / 4 && sizes.iter().all(|part| 2 * part * pool::num_threads() <= size);
        let work = if balanced { size } else { 0 };
        parallel::map(runs.iter().zip(sizes).enumerate(), work, |(group, (runs, size))| {
            Ok(if size == 0 { Vec::new() } else { select::cuts(runs, survivors(group, size))? }
                .into_iter())
        })
    }

    /// Sets aside the groups not marked in `stays`.
    pub fn retire_unless(&mut self, stays: &[bool]) -> Result<()> {
        let work = self.size() / 16;
        let leaves = |tile: &Tile| tile.segments.iter().any(|segment| !stays[segment.group]);
        let tiles =
            self.arms.chunks_mut(TILE).zip(&mut self.tiles).filter(|(_, tile)| leaves(tile));
        parallel::map(tiles, work, |(arms, tile)| {
            let (mut from, mut to) = (0, 0);
            for &Segment { group, len } in &tile.segments {
                if stays[group] {
                    arms.copy_within(from..from + len, to);
                    to += len;
                } else {
                    tile.retired.extend_from_slice(&arms[from..from + len]);
                }
                from += len;
            }
            tile.segments.retain(|segment| stays[segment.group]);
            Ok(())
        })?;
        Ok(())
    }

    /// Makes one group of all the live and retired arms.
    pub fn reunite(&mut self) -> Result<()> {
        if self.groups == 1 {
            return Ok(());
        }
        self.groups = 1;
        let work = self.size();
        parallel::map(self.arms.chunks_mut(TILE).zip(&mut self.tiles), work, |(arms, tile)| {
            let (live, retired) = (tile.live(), std::mem::take(&mut tile.retired));
            let len = live + retired.len();
            arms[live..len].copy_from_slice(&retired);
            arms[..len].sort_unstable();
            tile.segments = Vec::from_iter((len > 0).then_some(Segment { group: 0, len }));
            Ok(())
        })?;
        Ok(())
    }
}

/// A counting sort of one tile's consecutive arms.
fn sort_by_group(arms: &mut [u32], variances: &[f64], by: Grouping, groups: usize) -> Vec<Segment> {
    let first = arms[0];
    let variance = &variances[first as usize..][..arms.len()];
    let mut labels = vec![0; arms.len()];
    for_lanes!([labels], [variance], |_| *labels = by.group(variance));
    let mut cursors = vec![0; groups];
    labels.iter().for_each(|&label| cursors[usize::from(label)] += 1);
    let (mut segments, mut start) = (Vec::new(), 0);
    for (group, cursor) in cursors.iter_mut().enumerate().filter(|(_, len)| **len > 0) {
        segments.push(Segment { group, len: *cursor });
        (*cursor, start) = (start, start + *cursor);
    }
    for (offset, &label) in labels.iter().enumerate() {
        let cursor = &mut cursors[usize::from(label)];
        arms[*cursor] = first + offset as u32;
        *cursor += 1;
    }
    segments
}
