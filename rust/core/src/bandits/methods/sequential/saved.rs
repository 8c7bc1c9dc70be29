//! What a sampling rule remembers beyond the data. No guarantee rests on it.

use super::{Sampler, Sequential, Stopping};
use crate::Result;
use crate::bandits::model::caps::check_saved_arms;
use crate::bandits::model::fields::Fields;
use crate::bandits::model::problem::Problem;
use crate::numeric::sorted::rising;

impl Sequential {
    pub(super) fn tuning(&self) -> Fields {
        match &self.sampler {
            Sampler::Racing(racing) if self.settings.stopping == Stopping::Intervals => fields! {
                "accepted" => rising(racing.accepted.iter().copied()),
                "undecided" => rising(racing.undecided.iter().copied()),
            },
            Sampler::Tracking(tracking) if !tracking.due.is_empty() => {
                fields! { "due" => tracking.due.clone(), "dealt" => tracking.dealt }
            }
            _ => Fields::default(),
        }
    }

    pub(super) fn set_tuning(&mut self, problem: &Problem, mut saved: Fields) -> Result<()> {
        match &mut self.sampler {
            Sampler::Racing(racing) if self.settings.stopping == Stopping::Intervals => {
                let (accepted, undecided): (Vec<u32>, Vec<u32>) =
                    (saved.take("accepted")?, saved.take("undecided")?);
                check_saved_arms(&accepted, problem.arms)?;
                check_saved_arms(&undecided, problem.arms)?;
                let m = problem.goal.m;
                require!(
                    accepted.len() < m
                        && accepted.len() + undecided.len() > m
                        && !accepted.iter().any(|arm| undecided.binary_search(arm).is_ok()),
                    "its race does not fit its goal"
                );
                (racing.accepted, racing.undecided) = (accepted, undecided);
            }
            Sampler::Tracking(tracking) if !tracking.due.is_empty() => {
                let (due, dealt): (Vec<f64>, f64) =
                    (saved.take_column("due", problem.arms)?, saved.get("dealt")?);
                let is_sane = |due: &f64| due.abs() <= 1e30;
                require!(
                    due.iter().chain([&dealt]).all(is_sane),
                    "its tracked weights are impossible"
                );
                (tracking.due, tracking.dealt) = (due, dealt);
            }
            _ => {}
        }
        Ok(())
    }
}
