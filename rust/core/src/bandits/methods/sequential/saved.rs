//! These methods' part of a saved experiment. The fields are the file format: do not change them.

use super::{Sampler, Sequential, Stopping};
use crate::Result;
use crate::bandits::model::caps::check_saved_arms;
use crate::bandits::model::problem::Problem;
use serde::{Deserialize, Serialize};

/// What a sampling rule remembers beyond the data.
#[derive(Serialize, Deserialize)]
pub enum SavedSequential {
    Nothing,
    Race { accepted: Vec<u32>, undecided: Vec<u32> },
    Dues { due: Vec<f64>, dealt: f64 },
}

impl Sequential {
    pub fn save(&self) -> SavedSequential {
        let rising = |arms: &[u32]| {
            let mut arms = arms.to_vec();
            arms.sort_unstable();
            arms
        };
        match &self.sampler {
            Sampler::Racing(racing) if self.settings.stopping == Stopping::Intervals => {
                SavedSequential::Race {
                    accepted: rising(&racing.accepted),
                    undecided: rising(&racing.undecided),
                }
            }
            Sampler::Tracking(tracking) if !tracking.due.is_empty() => {
                SavedSequential::Dues { due: tracking.due.clone(), dealt: tracking.dealt }
            }
            _ => SavedSequential::Nothing,
        }
    }

    /// Brings a new run to the saved state, short of the data and the round, which the driver holds.
    pub fn restore(&mut self, problem: &Problem, saved: SavedSequential) -> Result<()> {
        let is_expected = std::mem::discriminant(&saved) == std::mem::discriminant(&self.save());
        require!(is_expected, "its state does not fit its method");
        match (saved, &mut self.sampler) {
            (SavedSequential::Race { accepted, undecided }, Sampler::Racing(racing)) => {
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
            (SavedSequential::Dues { due, dealt }, Sampler::Tracking(tracking)) => {
                let is_sane = |due: &f64| due.abs() <= 1e30;
                require!(
                    due.len() == problem.arms && due.iter().chain([&dealt]).all(is_sane),
                    "its tracked weights are impossible"
                );
                (tracking.due, tracking.dealt) = (due, dealt);
            }
            _ => {}
        }
        Ok(())
    }
}
