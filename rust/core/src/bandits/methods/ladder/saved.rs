//! The ladder's part of a saved experiment.

use super::leaders::ArmBounds;
use super::{Ladder, Problem};
use crate::Result;
use crate::bandits::model::caps::check_saved_arms;
use crate::bandits::model::fields::Fields;
use crate::numeric::sorted::{by_tile, from_tiles};

impl Ladder {
    /// The best bounds so far and the pace of the rounds. The data alone would do without them.
    pub(super) fn tuning(&self) -> Fields {
        let arms =
            |tiles: &Vec<Vec<_>>| Vec::from_iter(from_tiles(tiles.iter().map(Vec::as_slice)));
        let bounds = self.leaders.tiles.iter().flat_map(|tile| tile.bounds.clone());
        fields! {
            "leaders" => Vec::from_iter(self.leaders.arms()),
            "lower_bounds" => Vec::from_iter(bounds),
            "rivals" => Vec::from_iter(self.rivals.iter().map(|rivals| arms(&rivals.tiles))),
            "top_candidates" => arms(&self.plan.top_candidates),
            "precision" => self.plan.precision,
            "last_round" => self.plan.last_round,
            "spent" => self.plan.spent,
            "growth" => self.plan.growth,
        }
    }

    pub(super) fn set_tuning(&mut self, problem: &Problem, mut saved: Fields) -> Result<()> {
        let leaders: Vec<u32> = saved.take("leaders")?;
        let lower_bounds: Vec<f64> = saved.take_column("lower_bounds", leaders.len())?;
        let rivals: Vec<Vec<u32>> = saved.take("rivals")?;
        let top_candidates: Vec<u32> = saved.take("top_candidates")?;
        for arms in rivals.iter().chain([&leaders, &top_candidates]) {
            check_saved_arms(arms, problem.arms)?;
        }
        let plan = &mut self.plan;
        (plan.precision, plan.growth) = (saved.get("precision")?, saved.get("growth")?);
        (plan.last_round, plan.spent) = (saved.get("last_round")?, saved.get("spent")?);
        require!(
            (leaders.is_empty() || leaders.len() == problem.goal.m)
                && lower_bounds.iter().all(|&bound| bound < f64::INFINITY)
                && rivals.len() == self.rivals.len()
                && plan.precision > 0.0
                && (1e-3..=1.0).contains(&plan.growth)
                && plan.last_round >= 0.0
                && plan.spent >= 0.0,
            "its leaders and levels do not fit its goal"
        );
        plan.top_candidates = by_tile(top_candidates, problem.arms);
        let mut bounds = lower_bounds.iter().copied();
        let bounded = |slots: Vec<_>| ArmBounds {
            bounds: bounds.by_ref().take(slots.len()).collect(),
            slots,
        };
        self.leaders.tiles = by_tile(leaders, problem.arms).into_iter().map(bounded).collect();
        self.leaders.bar = lower_bounds.into_iter().reduce(f64::min).unwrap_or(f64::NEG_INFINITY);
        for (level, arms) in self.rivals.iter_mut().zip(rivals) {
            level.tiles = by_tile(arms, problem.arms);
        }
        Ok(())
    }
}
