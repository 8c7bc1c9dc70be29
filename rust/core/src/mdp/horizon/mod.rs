//! What a run's rewards add up to: a discounted sum, a sum over some periods, a total, or a
//! long-run average. Each horizon has its solver and its certificate, behind one [`Planner`].
//!
//! A *pair* is a state with one of its actions. A *block* is a strongly connected component. A
//! *radius* is a proved bound on a value's error. A run *rests* once it has reached a goal, or stays
//! for ever where nothing is paid. What a policy *collects* is the return of its rewards' magnitudes.
//! docs/mdp-solvers.md has the proofs.

mod answers;
mod average;
mod blocks;
mod compiled_sweep;
mod discounted;
mod finite;
mod gain;
mod improve;
mod long_run;
mod optimistic;
mod ordered_sweeps;
mod plateaus;
mod reward;
mod soft;
mod structure;
mod total;
mod whole_model;

pub use answers::{Bounds, Evaluation, Optimum, Summary};
pub use discounted::visits;
pub use finite::Finite;
pub use long_run::bias;
pub use soft::{Entropy, Soft, soft_optimum};
pub use total::Total;

use super::linear::{Elimination, System, Tolerance};
use super::model::{Model, Policy};
use crate::Result;
use crate::runtime::monitor;
use average::AverageSolver;
use discounted::DiscountedSolver;
use reward::Reward;
use std::sync::Arc;
use total::TotalSolver;

#[derive(Clone)]
pub enum Horizon {
    Discounted,
    Finite(Arc<Finite>),
    Total(Arc<Total>),
    Average,
}

impl Horizon {
    pub(in crate::mdp) fn goal(&self) -> Option<&[bool]> {
        if let Horizon::Total(total) = self { total.goal.as_deref() } else { None }
    }

    /// A policy's values, with a certified error.
    pub fn evaluate(
        &self,
        model: &Arc<Model>,
        policy: Policy,
        tolerance: Tolerance,
    ) -> Result<Evaluation> {
        match self {
            Horizon::Discounted => {
                let mut system = System::new(model.clone(), false)?;
                system.reports = true;
                discounted::evaluate(&mut system, policy, tolerance)
            }
            Horizon::Finite(finite) => finite.evaluate(model, policy),
            Horizon::Total(total) => total.evaluate(model, policy),
            Horizon::Average => average::evaluate(model, policy, tolerance),
        }
    }

    /// From the initial distribution, without a discount: each state's expected visits before a closed class
    /// is entered, and then each state's long-run share of the time.
    pub fn long_run(&self, model: &Model, policy: Policy) -> Result<Vec<f64>> {
        long_run::long_run(model, policy, self.goal(), &mut Elimination::default())
    }
}

enum Solver {
    Discounted(Box<DiscountedSolver>),
    Finite(Arc<Finite>),
    Total(Box<TotalSolver>),
    Average(Box<AverageSolver>),
}

/// Solves one model for one set of weights after another, each time starting from the last answer.
pub struct Planner {
    model: Arc<Model>,
    horizon: Horizon,
    solver: Solver,
    elimination: Elimination,
}

impl Planner {
    pub fn new(model: Arc<Model>, horizon: Horizon) -> Result<Planner> {
        let solver = match &horizon {
            Horizon::Discounted => {
                Solver::Discounted(Box::new(DiscountedSolver::new(model.clone())?))
            }
            Horizon::Finite(finite) => Solver::Finite(finite.clone()),
            Horizon::Total(total) => {
                Solver::Total(Box::new(TotalSolver::new(model.clone(), total.clone())))
            }
            Horizon::Average => Solver::Average(Box::new(AverageSolver::new(model.clone())?)),
        };
        Ok(Planner { model, horizon, solver, elimination: Elimination::default() })
    }

    /// Makes the next solve start from this pair in each state. It changes only the time taken.
    pub fn start_from(&mut self, policy: &[u32]) -> Result<()> {
        match &mut self.solver {
            Solver::Discounted(solver) => {
                solver.whole.start_from(policy);
                Ok(())
            }
            Solver::Finite(_) => Ok(()),
            Solver::Total(solver) => solver.start_from(policy),
            Solver::Average(solver) => solver.start_from(policy),
        }
    }

    pub fn optimize(&mut self, weights: &[f64], tolerance: Tolerance) -> Result<Optimum> {
        let (model, unit) = (&*self.model, reward::unit(&self.model, weights)?);
        let weights: Vec<f64> = weights.iter().map(|weight| weight / unit).collect();
        let tolerance = match tolerance {
            Tolerance::Absolute(error) => Tolerance::Absolute(error / unit),
            relative => relative,
        };
        let reward = || {
            monitor::report(1, None);
            Reward::weighted(&model.rewards, &weights)
        };
        let mut optimum = match &mut self.solver {
            Solver::Discounted(solver) => solver.optimize(&weights, tolerance)?,
            Solver::Finite(finite) => finite.optimize(model, &weights, tolerance)?,
            Solver::Total(solver) => solver.optimize(&reward()?, tolerance)?,
            Solver::Average(solver) => solver.optimize(&reward()?, tolerance)?,
        };
        optimum.bounds.scale(unit);
        optimum.removable *= unit;
        Ok(optimum)
    }

    /// Every objective's return. A discounted solve begins at the visits `start`, and stops at a
    /// relative error of `tolerance`. For a total, the policy must rest.
    pub fn summarise(&mut self, policy: Policy, start: &[f64], tolerance: f64) -> Result<Summary> {
        let model = &*self.model;
        match &mut self.solver {
            Solver::Discounted(solver) => {
                discounted::summarise(&mut solver.whole.system, policy, start, tolerance)
            }
            Solver::Finite(finite) => finite.summarise(model, policy),
            solver => {
                let visits =
                    long_run::long_run(model, policy, self.horizon.goal(), &mut self.elimination)?;
                long_run::summarise(model, policy, visits, matches!(solver, Solver::Average(_)))
            }
        }
    }

    /// As [`Horizon::evaluate`], using what the planner has learnt of the model.
    pub fn evaluate(&mut self, policy: Policy, tolerance: Tolerance) -> Result<Evaluation> {
        match &mut self.solver {
            Solver::Discounted(solver) => {
                discounted::evaluate(&mut solver.whole.system, policy, tolerance)
            }
            _ => self.horizon.evaluate(&self.model, policy, tolerance),
        }
    }
}
