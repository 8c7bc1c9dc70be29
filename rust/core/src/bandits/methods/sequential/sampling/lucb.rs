//! LUCB (Kalyanakrishnan, Tewari, Auer and Stone 2012): of the m best-looking arms pull the one
//! with the lowest lower bound, and of the others the one with the highest upper bound.

use super::Turn;
use crate::Result;
use crate::bandits::evidence::Side;
use crate::bandits::methods::sequential::record::{Record, each};
use crate::bandits::methods::sequential::stopping::Intervals;
use crate::bandits::methods::sequential::tree::{ABSENT, MinTree, Split, key, value};

pub struct Lucb {
    best: Split,
    /// The lower bounds inside the split, and the negated upper bounds outside it.
    lower: MinTree,
    upper: MinTree,
    moved: Vec<u32>,
}

impl Lucb {
    pub fn new(arms: usize, m: usize) -> Result<Lucb> {
        let (lower, upper) = (MinTree::new(arms)?, MinTree::new(arms)?);
        Ok(Lucb { best: Split::new(arms, m)?, lower, upper, moved: Vec::new() })
    }

    pub fn update(
        &mut self,
        record: &Record,
        intervals: &Intervals,
        changed: &[u32],
    ) -> Result<f64> {
        let Lucb { best, lower, upper, moved } = self;
        each(changed, |&arm| best.score(arm, record.scores[arm as usize]))?;
        moved.clear();
        each(std::iter::from_fn(|| best.swap()), |[leaving, joining]| {
            lower.set(leaving as usize, ABSENT);
            upper.set(joining as usize, ABSENT);
            moved.extend([leaving, joining]);
        })?;
        let sided = |&arm: &u32| (arm, if best.holds(arm) { Side::Lower } else { Side::Upper });
        intervals.bounds(
            record,
            changed.iter().chain(&*moved).map(sided),
            |arm, side, bound| match side {
                Side::Lower => lower.set(arm as usize, key(bound)),
                Side::Upper => upper.set(arm as usize, key(-bound)),
            },
        )?;
        Ok(-value(upper.least()) - value(lower.least()))
    }

    pub fn selects(&self, arm: u32) -> bool {
        self.best.holds(arm)
    }

    pub fn choose(&self, record: &Record, turn: &mut Turn) {
        let pair = [self.lower.first() as u32, self.upper.first() as u32];
        let noisy = pair.into_iter().filter(|&arm| !record.is_constant(arm));
        let fewest = noisy.clone().map(|arm| record.counts[arm as usize]).fold(f64::MAX, f64::min);
        let count = turn.stride.after(fewest);
        noisy.for_each(|arm| turn.pulls.push((arm, count)));
    }
}
