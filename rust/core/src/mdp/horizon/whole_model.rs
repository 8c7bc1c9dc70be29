//! A shortcut past [`super::blocks`]: a bounded number of steps of modified policy iteration on the
//! whole model, which needs neither its components nor a copy of it.
//!
//! The extremes of a greedy step's residual bound the optimum by one margin for all states: its
//! discounted values, or without a discount its gain. Where they do not soon meet, it gives up.

use super::improve::Improver;
use super::ordered_sweeps::Sweeper;
use crate::Result;
use crate::mdp::linear::residual::Residual;
use crate::mdp::linear::{FEW_STATES, Side, System, Tolerance};
use crate::mdp::model::{Model, Policy};
use crate::mdp::paths::Path;
use crate::mdp::wide::{extremes, inner, largest_magnitude};
use crate::numeric::block::BLOCK;
use crate::runtime::memory;
use std::sync::Arc;

/// About ten steps are usually enough.
const MOST_STEPS: usize = 50;

/// A local search's steps are far cheaper than those of the blocks, so it gives up later.
const MOST_LOCAL_STEPS: usize = 400;

/// Over-relaxed sweeps can lose ground, so later ones are plain.
const OVER_RELAXED_STEPS: usize = 6;

/// A longer search may be going round in a circle. So it evaluates slow chains to the last digit, and
/// settles for any residual that may be rounding.
const USUAL_STEPS: usize = 12;

/// With this many pairs for each state, most greedy steps look only near the present actions.
const LEAST_FOR_LOCAL_SEARCH: usize = 128;

/// What a greedy step has shown.
pub struct Step {
    pub residual: Residual,
    /// A lower bound on the absolute reward that its policy collects.
    pub collected: f64,
    /// The radius of the residual that would meet the tolerance.
    pub target: f64,
    /// How many states changed their action.
    changed: usize,
}

pub struct WholeModel {
    model: Arc<Model>,
    pub system: System,
    pub improver: Improver,
    /// Up to a constant.
    pub values: Vec<f64>,
    sweeper: Option<Sweeper>,
    /// Whether plain iteration has been found too slow on a model that can be swept.
    is_slow: bool,
    /// Whether the policy was given, and has yet to be evaluated.
    is_given: bool,
}

/// A lower bound on the return of the magnitudes of each state's reward, given the `residual` of any
/// values under it. Without a discount, the return is for each step.
pub fn least_collected(model: &Model, rewards: &[f64], residual: Option<&Residual>) -> f64 {
    let (mut first, mut least) = (0.0, f64::INFINITY);
    for (rewards, initial) in rewards.chunks(BLOCK).zip(model.initial.chunks(BLOCK)) {
        let magnitudes = lanes!([rewards], |_| rewards.abs());
        (first, least) = (first + inner(initial, &magnitudes), least.min(extremes(&magnitudes).0));
    }
    let level = residual.map_or(0.0, |residual| residual.middle().abs() - 3.0 * residual.radius());
    let ending = 1.0 - model.discount;
    match ending > 0.0 {
        true => (first + model.discount / ending * least).max(level / ending),
        false => least.max(level),
    }
}

impl WholeModel {
    pub fn new(model: Arc<Model>) -> Result<WholeModel> {
        let (improver, values) = (Improver::new(&model)?, memory::filled(model.states, 0.0)?);
        let system = System::new(model.clone(), true)?;
        let (sweeper, is_slow, is_given) = Default::default();
        Ok(WholeModel { model, system, improver, values, sweeper, is_slow, is_given })
    }

    pub fn start_from(&mut self, policy: &[u32]) {
        self.improver.policy.copy_from_slice(policy);
        self.is_given = true;
    }

    /// The last step, whose residual meets its target unless rounding prevents that. None if it gives up.
    pub fn run(&mut self, reward: &[f64], tolerance: Tolerance) -> Result<Option<Step>> {
        let model = self.model.clone();
        let (is_discounted, is_small) = (model.discount < 1.0, model.states <= FEW_STATES);
        let can_sweep = is_discounted && model.unshared_rows().is_some();
        // A policy that is still factorised costs one solve for this reward.
        if is_discounted && (std::mem::take(&mut self.is_given) || self.system.uses_elimination()) {
            let policy = Policy::Pairs(&self.improver.policy);
            let earned = policy.average(&model, |pair| reward[pair])?;
            self.system.follow(policy)?;
            self.system.values(&earned, &mut self.values, Tolerance::Relative(1e-9), 0.0)?;
            self.is_slow |= can_sweep && !is_small && self.system.uses_elimination();
        }
        let (mut is_exact, mut next_sweep) = (false, 0);
        for count in 0..if self.searches_locally() { MOST_LOCAL_STEPS } else { MOST_STEPS } {
            if self.is_slow && model.is_fragmented()? {
                break;
            }
            let is_late = count >= USUAL_STEPS;
            let (step, is_last) = self.greedy_step(reward, tolerance, is_exact, is_late)?;
            if is_last {
                return Ok(Some(step));
            }
            let (values, residual) = (&mut self.values, &self.improver.residual);
            let (mut radius, middle) = (step.residual.radius(), step.residual.middle());
            for_lanes!([values], [residual], |_| *values += residual - middle);
            // When few actions change, one or two exact steps usually finish sooner than sweeps.
            let is_near = self.system.uses_elimination() && step.changed < model.states / 100;
            let is_due = count >= next_sweep + 2 * usize::from(is_near);
            if can_sweep && is_due && Path::OrderedSweeps.is_taken(self.is_slow) {
                if self.sweeper.is_none() {
                    self.sweeper = Some(Sweeper::new(&model, values)?);
                }
                let sweeper = self.sweeper.as_mut().expect("just made");
                // Taking the least residual off the rewards makes the values a lower bound.
                let shifted = (reward, step.residual.inner_low);
                let over_relax = Path::OverRelaxation.is_taken(count < OVER_RELAXED_STEPS);
                sweeper.run(shifted, values, step.target, over_relax)?;
                (is_exact, next_sweep) = (false, count + 2);
                continue;
            }
            // An exact correction can be the residual times the horizon, and its rounding would then
            // swamp the values. So a start that is worse than zero is dropped.
            let is_factorised = is_discounted && (self.is_slow || self.system.uses_elimination());
            if is_factorised && radius > largest_magnitude(&self.improver.reward) {
                values.fill(0.0);
                radius = largest_magnitude(&self.improver.reward);
            }
            let rough = self.rough_aim(radius, step.changed, is_factorised);
            is_exact = self.is_slow || is_small || rough <= step.target / 2.0;
            let aim = match is_exact {
                true if is_late && self.is_slow => 0.0,
                true => step.target / 2.0,
                false => rough,
            };
            let may_factorise = is_discounted && (self.is_slow || is_small || !can_sweep);
            self.system.follow(Policy::Pairs(&self.improver.policy))?;
            let (earned, values) = (&self.improver.reward, &mut self.values);
            if self.system.relative_values(earned, values, |_| aim, may_factorise)?.is_none() {
                if !is_discounted {
                    break;
                }
                (self.is_slow, is_exact) = (true, false);
            }
        }
        Ok(None)
    }

    /// How far an evaluation should shrink the `radius` of the residual before the next greedy step.
    fn rough_aim(&self, radius: f64, changed: usize, is_factorised: bool) -> f64 {
        // The fewer actions change, the more of an evaluation will still be of use afterwards.
        // The first step from nothing may change few, and still be far from the last.
        let changed = changed as f64 / self.model.states as f64;
        let share = if self.system.passes == 0 { 0.1 } else { (3.0 * changed).min(0.1) };
        // Factors are for slow chains, where what is left of a residual adds up for a long time.
        radius * share * if is_factorised { 1e-4 } else { 1.0 }
    }

    fn searches_locally(&self) -> bool {
        let has_many_actions = self.model.pairs() >= LEAST_FOR_LOCAL_SEARCH * self.model.states;
        self.model.shares_rows() && Path::LocalSearch.is_taken(has_many_actions)
    }

    /// Also says whether the step is the last, given whether the values are the policy's own. A local
    /// search certifies nothing, so one that would be the last is redone in full.
    fn greedy_step(
        &mut self,
        reward: &[f64],
        tolerance: Tolerance,
        is_exact: bool,
        is_late: bool,
    ) -> Result<(Step, bool)> {
        let mut is_local = self.searches_locally();
        let (model, improver, mut changed) = (&*self.model, &mut self.improver, 0);
        let roundings = model.roundings + model.objectives;
        self.system.normalise(Side::Values, &mut self.values);
        loop {
            let (residual, more) =
                improver.improve(&mut self.system, reward, &self.values, is_local)?;
            changed += more;
            let collected = least_collected(model, &improver.reward, Some(&residual));
            let target = residual.target(model, roundings, tolerance.allows(collected) / 2.0);
            let floor = match is_late {
                true => residual.noise(roundings),
                false => {
                    residual.usual_noise(model, roundings, &self.values, &improver.reward) / 4.0
                }
            };
            // With few states, going on to the exact optimum costs next to nothing.
            let is_last = (residual.radius() <= target && model.states > FEW_STATES)
                || (is_exact && (changed == 0 || residual.radius() <= floor));
            if !(is_local && (changed == 0 || is_last)) {
                return Ok((Step { residual, collected, target, changed }, is_last));
            }
            is_local = false;
        }
    }
}
