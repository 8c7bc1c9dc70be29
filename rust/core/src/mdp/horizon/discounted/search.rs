//! Policy iteration: a greedy step, and then sweeps or an evaluation, until the step's residual
//! certifies the tolerance.

use super::evaluate::least_collected;
use super::stall::StallDetector;
use super::sweep::Sweeper;
use crate::Result;
use crate::mdp::horizon::improve::Improver;
use crate::mdp::linear::residual::{Residual, rounding};
use crate::mdp::linear::{FEW_STATES, Side, System, Tolerance};
use crate::mdp::model::{Model, Policy};
use crate::runtime::memory;
use std::sync::Arc;

/// Policy iteration needs about ten steps. After this many, every evaluation is exact, so that
/// rounding cannot keep it going for ever.
const MOST_ROUGH_STEPS: usize = 30;

/// With this many pairs for each state, most greedy steps look only near the present actions.
const LEAST_CLIMBED: usize = 128;

pub enum Outcome {
    /// The last greedy step's residual, a lower bound on the absolute reward that its policy
    /// collects, and whether rounding kept it from the tolerance.
    Found { residual: Residual, collected: f64, stuck: bool },
    /// The model mixes slowly, and is better solved component by component.
    Splits,
}

pub struct Search {
    model: Arc<Model>,
    pub system: System,
    pub improver: Improver,
    /// Up to a constant.
    pub values: Vec<f64>,
    sweeper: Option<Sweeper>,
    /// Whether plain iteration has been found too slow on this model.
    slow: bool,
    /// Whether the policy was given, and has yet to be evaluated.
    given: bool,
}

/// What the values last came from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Rough,
    Sweeps,
    Exact,
}

/// The course of one run.
struct Course {
    origin: Origin,
    stall: StallDetector,
    evaluations: usize,
    /// The number of evaluations when sweeps last ran.
    last_swept: usize,
    /// Whether sweeps may anticipate.
    bold: bool,
}

/// What a greedy step has shown.
struct Step {
    residual: Residual,
    /// How many states changed their action.
    changed: usize,
    collected: f64,
    /// The radius that would meet the tolerance.
    goal: f64,
}

impl Search {
    pub fn new(system: System) -> Result<Search> {
        let model = system.chain.model.clone();
        let (improver, values) = (Improver::new(&model)?, memory::filled(model.states, 0.0)?);
        Ok(Search { model, system, improver, values, sweeper: None, slow: false, given: false })
    }

    pub fn start_from(&mut self, policy: &[u32]) {
        self.improver.policy.copy_from_slice(policy);
        self.given = true;
    }

    pub fn run(&mut self, reward: &[f64], tolerance: Tolerance) -> Result<Outcome> {
        // A policy that is still factorised costs one solve for this reward.
        if std::mem::take(&mut self.given) || self.system.has_factors() {
            let policy = Policy::Pairs(&self.improver.policy);
            let earned = policy.average(&self.model, |pair| reward[pair])?;
            self.system.follow(policy)?;
            self.system.values(&earned, &mut self.values, Tolerance::Relative(1e-9), 0.0)?;
            self.slow |= self.system.has_factors() && self.model.states > FEW_STATES;
        }
        let stall = StallDetector::new();
        let mut course =
            Course { origin: Origin::Rough, stall, evaluations: 0, last_swept: 0, bold: true };
        loop {
            if self.slow && !self.model.shares_rows() && self.model.splits()? {
                return Ok(Outcome::Splits);
            }
            let step = self.greedy_step(reward, tolerance, &course)?;
            course.stall.note_radius(step.residual.radius());
            if self.is_last(&step, &course) {
                let Step { residual, collected, goal, .. } = step;
                return Ok(Outcome::Found { residual, collected, stuck: residual.radius() > goal });
            }
            let (values, residual, middle) =
                (&mut self.values, &self.improver.residual, step.residual.middle());
            for_lanes!([values], [residual], |_| *values += residual - middle);
            if self.should_sweep(&step, &course) {
                self.sweep(reward, &step, &mut course)?;
            } else {
                self.evaluate(&step, &mut course)?;
            }
        }
    }

    /// A step that looks only nearby certifies nothing, so one that would be the last is redone.
    fn greedy_step(
        &mut self,
        reward: &[f64],
        tolerance: Tolerance,
        course: &Course,
    ) -> Result<Step> {
        let model = self.model.clone();
        let (horizon, depth) = (1.0 / (1.0 - model.discount), model.depth + model.objectives);
        self.system.normalise(Side::Values, &mut self.values);
        let mut locally = model.shares_rows()
            && model.pairs() >= LEAST_CLIMBED * model.states
            && course.evaluations < MOST_ROUGH_STEPS;
        let mut changed = 0;
        loop {
            let (residual, more) =
                self.improver.improve(&mut self.system, reward, &self.values, locally)?;
            changed += more;
            let magnitudes: Vec<f64> =
                self.improver.reward.iter().map(|reward| reward.abs()).collect();
            let level = horizon * (residual.middle().abs() - 3.0 * residual.radius());
            let collected = least_collected(&model, &magnitudes).max(level);
            let goal = residual.goal(&model, depth, tolerance.allows(collected) / 2.0);
            let step = Step { residual, changed, collected, goal };
            if !(locally && (changed == 0 || self.is_last(&step, course))) {
                return Ok(step);
            }
            locally = false;
        }
    }

    fn is_last(&self, step: &Step, course: &Course) -> bool {
        // With few states, going on to the exact optimum costs next to nothing.
        (step.residual.radius() <= step.goal && self.model.states > FEW_STATES)
            || (course.origin == Origin::Exact && step.changed == 0)
            || course.stall.is_stuck()
    }

    fn should_sweep(&self, step: &Step, course: &Course) -> bool {
        // When few actions change, one or two exact steps usually finish sooner than sweeps.
        let nearly = self.system.has_factors()
            && step.changed < self.model.states / 100
            && course.evaluations < course.last_swept + 2;
        let has_own_rows = self.model.sparse_rows().is_some() && !self.model.shares_rows();
        self.slow && has_own_rows && course.origin != Origin::Sweeps && !nearly
    }

    fn sweep(&mut self, reward: &[f64], step: &Step, course: &mut Course) -> Result<()> {
        if self.sweeper.is_none() {
            self.sweeper = Some(Sweeper::new(&self.model, &self.values)?);
        }
        // On a grid, this many sweeps cost about as much as the exact steps that they save.
        let budget = self.model.states.isqrt() / 2;
        self.model.require_scratch()?;
        // Taking the least residual off the rewards makes the values a lower bound.
        let (sweeper, shifted) =
            (self.sweeper.as_mut().expect("just made"), (reward, step.residual.inner_low));
        (course.origin, course.last_swept) = (Origin::Sweeps, course.evaluations);
        sweeper.run(shifted, &mut self.values, step.goal, course.bold, budget)
    }

    fn evaluate(&mut self, step: &Step, course: &mut Course) -> Result<()> {
        let model = &*self.model;
        let (horizon, depth) = (1.0 / (1.0 - model.discount), model.depth + model.objectives);
        // The fewer actions change, the more of an evaluation will still be of use afterwards.
        // The first step from nothing may change few, and still be far from the last.
        let changed =
            if self.system.passes == 0 { 1.0 } else { step.changed as f64 / model.states as f64 };
        let rough = step.residual.radius() * changed.min(0.1);
        course.evaluations += 1;
        self.system.follow(Policy::Pairs(&self.improver.policy))?;
        let exact = (self.slow && (!model.shares_rows() || self.system.has_factors()))
            || model.states <= FEW_STATES
            || rough <= step.goal / 2.0
            || course.evaluations > MOST_ROUGH_STEPS;
        // While many actions change, one solve with the factors is exact enough.
        let hasty = model.shares_rows() && changed > 0.01 && course.evaluations <= MOST_ROUGH_STEPS;
        let aim = match () {
            _ if course.stall.is_faltering() => 0.0,
            _ if exact && hasty => (step.goal / 2.0).max(1e-4 * rough),
            _ if exact => step.goal / 2.0,
            _ => rough,
        };
        let (exact, insist) = (exact && aim <= step.goal / 2.0, self.slow || model.shares_rows());
        let aim = Tolerance::Absolute(horizon * model.discount * aim);
        let (solved, finished) =
            self.system.try_values(&self.improver.reward, &mut self.values, aim, 0.0, insist)?;
        self.slow |= !finished || (model.shares_rows() && self.system.has_factors());
        let margin = |value: f64| horizon * (solved.usual_residual + rounding(depth, value.abs()));
        let fell =
            exact && finished && course.stall.note_values(&self.values, solved.offset, margin);
        // Plain sweeps never lose ground, so they take over once bold ones have.
        course.bold &= !(fell && course.origin == Origin::Sweeps);
        course.origin = if exact && finished { Origin::Exact } else { Origin::Rough };
        Ok(())
    }
}
