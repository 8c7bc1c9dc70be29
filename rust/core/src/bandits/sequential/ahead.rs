//! Planning many pulls at once, for an experiment that cannot wait for each reward.

use super::{Sampler, Sequential};
use crate::Result;
use crate::bandits::batch::Order;
use crate::bandits::problem::Problem;
use crate::bandits::tally::Tally;

/// Roughly how many arms a plan may look at over all its rounds.
const WORK: u64 = 1 << 24;

impl Sequential {
    /// Where the method would send `size` more pulls if every reward matched its arm's mean so far.
    /// `expected` counts the pending pulls too, and has data for every arm.
    pub fn plan_ahead(&self, problem: &Problem, expected: &Tally, size: u64) -> Result<Order> {
        let mut twin = Sequential::new(self.settings, problem)?;
        twin.restore(problem, self.save())?;
        twin.record.load(expected)?;
        let arms = problem.arms as u64;
        let work_a_round = match &mut twin.sampler {
            Sampler::Tracking(tracking) => {
                tracking.is_frozen = true;
                arms
            }
            Sampler::Racing(_) => arms,
            _ => 16 + arms / 64,
        };
        let rounds = (4 * arms + 256).min(WORK / work_a_round).max(8);
        twin.turn.stride.least = size.div_ceil(rounds);
        let (mut planned, mut left) = (Vec::new(), size);
        while left > 0 {
            twin.decide()?;
            let mut round = Order { pulls: std::mem::take(&mut twin.turn.pulls) };
            if twin.ending.is_some() {
                // What the method has no use for goes where its pulls have gone.
                round = Order { pulls: (0..).zip(twin.record.pulls.iter().copied()).collect() };
            }
            if twin.ending.is_some() || round.total() > left.into() {
                round.pulls.sort_unstable();
                round = round.scaled_to(left);
            }
            for &(arm, count) in &round.pulls {
                let at = arm as usize;
                twin.observe(arm, twin.record.pulls[at] + count, expected.means[at]);
                left -= count;
            }
            planned.append(&mut round.pulls);
        }
        Ok(Order::merged(planned))
    }
}
