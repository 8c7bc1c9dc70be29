//! Track-and-Stop's sampling (Garivier and Kaufmann 2016): solve for the optimal allocation at the
//! sample means, and pull the arm that is furthest behind it.

use super::Turn;
use crate::bandits::complexity::allocation::{Allocator, Instance};
use crate::bandits::noise::Noise;
use crate::bandits::sequential::record::Record;
use crate::info::divergence::Family;
use crate::runtime::memory;
use crate::{Error, Result};

/// Of each weight. The sample means move it by more with every pull.
const TOLERANCE: f64 = 1e-6;

pub struct Tracking {
    pub allocator: Allocator,
    noise: Noise,
    means: Vec<f64>,
    weights: Vec<f64>,
    /// Whether to keep the weights, once there are any, because only counts will change.
    pub is_frozen: bool,
    has_weights: bool,
    /// For C-tracking, the sums of the weights over the first `dealt` pulls. Empty for D-tracking.
    pub due: Vec<f64>,
    pub dealt: f64,
}

impl Tracking {
    pub fn new(record: &Record, cumulative: bool) -> Result<Tracking> {
        let arms = record.arms();
        Ok(Tracking {
            allocator: Allocator::default(),
            noise: match record.family {
                None => Noise::SubGaussian(record.variances.clone()),
                Some(Family::Bernoulli) => Noise::Bernoulli,
                Some(Family::Poisson) => Noise::Poisson,
                Some(Family::Exponential) => Noise::Exponential,
            },
            means: memory::filled(arms, 0.0)?,
            weights: memory::filled(arms, 0.0)?,
            is_frozen: false,
            has_weights: false,
            due: memory::filled(if cumulative { arms } else { 0 }, 1.0)?,
            dealt: arms as f64,
        })
    }

    /// Asks for nothing if the means span too many orders of magnitude for the weights to be floats.
    pub fn choose(&mut self, record: &Record, leader: u32, turn: &mut Turn) -> Result<()> {
        let (arms, total) = (record.arms() as f64, record.total as f64);
        let is_direct = self.due.is_empty();
        if is_direct {
            let (starved, lack) = neediest(record, |arm| -record.counts[arm]);
            if -lack < total.sqrt() - arms / 2.0 {
                turn.give(record, starved);
                return Ok(());
            }
        }
        if !(self.is_frozen && self.has_weights || self.solve(record, leader)?) {
            return Ok(());
        }
        let (weights, due) = (&self.weights, &mut self.due);
        let (arm, _) = if is_direct {
            neediest(record, |arm| total * weights[arm] - record.counts[arm])
        } else {
            // Mixing in this much of each arm makes its count grow like the root of the total.
            let floor = 0.5 / (arms * arms + total).sqrt();
            let pulls = total + 1.0 - std::mem::replace(&mut self.dealt, total + 1.0);
            for_lanes!([due], [weights], |_| {
                *due += pulls * (floor + (1.0 - arms * floor) * weights)
            });
            neediest(record, |arm| due[arm] - record.counts[arm])
        };
        turn.give(record, arm);
        Ok(())
    }

    fn solve(&mut self, record: &Record, leader: u32) -> Result<bool> {
        let Record { sign, epsilon, .. } = *record;
        self.means.iter_mut().zip(&record.scores).for_each(|(mean, score)| *mean = sign * score);
        let instance =
            Instance { means: &self.means, noise: &self.noise, epsilon, minimize: sign < 0.0 };
        self.has_weights =
            match self.allocator.solve_for(leader as usize, instance, TOLERANCE, &mut self.weights)
            {
                Err(Error::Invalid(_)) => false,
                other => other.map(|_| true)?,
            };
        Ok(self.has_weights)
    }
}

/// The first arm of the greatest need that is not constant, and that need.
#[inline(always)]
fn neediest(record: &Record, need: impl Fn(usize) -> f64) -> (u32, f64) {
    let mut found = (0, f64::NEG_INFINITY);
    for arm in 0..record.arms() {
        if need(arm) > found.1 && !record.is_constant(arm as u32) {
            found = (arm as u32, need(arm));
        }
    }
    found
}
