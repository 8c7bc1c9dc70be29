//! The ladder's part of a saved experiment. The fields are the file format: do not change them.

use super::leaders::ArmBounds;
use super::{Ladder, Problem};
use crate::Result;
use crate::bandits::model::caps::check_saved_arms;
use crate::numeric::sorted::{by_tile, from_tiles};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct SavedLadder {
    leaders: Vec<u32>,
    lower_bounds: Vec<f64>,
    rivals: Vec<Vec<u32>>,
    top_candidates: Vec<u32>,
    precision: f64,
    last_round: f64,
    spent: f64,
    growth: f64,
}

impl Ladder {
    pub fn save(&self) -> SavedLadder {
        let arms = |tiles: &Vec<Vec<_>>| from_tiles(tiles.iter().map(Vec::as_slice)).collect();
        SavedLadder {
            leaders: self.leaders.arms().collect(),
            lower_bounds: self.leaders.tiles.iter().flat_map(|tile| tile.bounds.clone()).collect(),
            rivals: self.rivals.iter().map(|rivals| arms(&rivals.tiles)).collect(),
            top_candidates: arms(&self.plan.top_candidates),
            precision: self.plan.precision,
            last_round: self.plan.last_round,
            spent: self.plan.spent,
            growth: self.plan.growth,
        }
    }

    /// Brings a new ladder to the saved state, short of its current batch, which the driver holds.
    pub fn restore(&mut self, problem: &Problem, saved: SavedLadder) -> Result<()> {
        for arms in saved.rivals.iter().chain([&saved.leaders, &saved.top_candidates]) {
            check_saved_arms(arms, problem.arms)?;
        }
        let leaders = saved.leaders.len();
        require!(
            (leaders == 0 || leaders == problem.goal.m)
                && saved.lower_bounds.len() == leaders
                && saved.lower_bounds.iter().all(|&bound| bound < f64::INFINITY)
                && saved.rivals.len() == self.rivals.len()
                && saved.precision > 0.0
                && (1e-3..=1.0).contains(&saved.growth)
                && saved.last_round >= 0.0
                && saved.spent >= 0.0,
            "its leaders and levels do not fit its goal"
        );
        let mut bounds = saved.lower_bounds.iter().copied();
        let bounded = |slots: Vec<_>| ArmBounds {
            bounds: bounds.by_ref().take(slots.len()).collect(),
            slots,
        };
        self.leaders.tiles =
            by_tile(saved.leaders, problem.arms).into_iter().map(bounded).collect();
        self.leaders.bar =
            saved.lower_bounds.into_iter().reduce(f64::min).unwrap_or(f64::NEG_INFINITY);
        for (rivals, arms) in self.rivals.iter_mut().zip(saved.rivals) {
            rivals.tiles = by_tile(arms, problem.arms);
        }
        self.plan.top_candidates = by_tile(saved.top_candidates, problem.arms);
        (self.plan.precision, self.plan.growth) = (saved.precision, saved.growth);
        (self.plan.last_round, self.plan.spent) = (saved.last_round, saved.spent);
        Ok(())
    }
}
