//! These methods' part of a saved experiment. The fields are the file format: do not change them.

use super::{ActiveArms, Elimination, Problem, Stage};
use crate::Result;
use crate::bandits::model::caps::check_saved_arms;
use crate::numeric::sorted::{by_tile, from_tiles};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct SavedElimination {
    halvings: u32,
    in_final: bool,
    arms: Vec<u32>,
    retired: Vec<u32>,
}

fn rising(arms: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut arms: Vec<u32> = arms.collect();
    arms.sort_unstable();
    arms
}

impl Elimination {
    /// Of a run that has not stopped.
    pub fn save(&self) -> SavedElimination {
        SavedElimination {
            halvings: self.level,
            in_final: self.stage != Stage::Halving,
            arms: rising(from_tiles(self.active.tiles())),
            retired: rising(from_tiles(self.retired.iter().map(Vec::as_slice))),
        }
    }

    /// Brings a new run to the saved state.
    pub fn restore(&mut self, problem: &Problem, saved: SavedElimination) -> Result<()> {
        check_saved_arms(&saved.arms, problem.arms)?;
        check_saved_arms(&saved.retired, problem.arms)?;
        let distinct = !saved.retired.iter().any(|arm| saved.arms.binary_search(arm).is_ok());
        let grouping = self.plan.grouping(problem).filter(|_| !saved.in_final);
        self.active = ActiveArms::of(problem, by_tile(saved.arms, problem.arms), grouping)?;
        (self.retired, self.level) = (by_tile(saved.retired, problem.arms), saved.halvings);
        let fits =
            |(group, &size)| size == 0 || self.plan.can_reach(problem, self.level, group, size);
        let consistent = match saved.in_final {
            true => self.plan.has_final() && self.active.size() >= problem.goal.m,
            false => self.active.size() > 0 && self.active.group_sizes.iter().enumerate().all(fits),
        };
        require!(distinct && consistent, "its remaining arms do not fit its method");
        self.stage = match saved.in_final {
            true => Stage::Final { total_variance: self.active.total_variance(problem)? },
            false => Stage::Halving,
        };
        Ok(())
    }
}
