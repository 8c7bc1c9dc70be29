//! Solving `(I - discount * P) x = b` and its transpose, by whichever method suits the chain.
//!
//! Every method only proposes corrections. The residual is computed afresh after each, and it
//! alone decides when to stop and what error to certify.

mod chain;
mod factors;
pub mod front;
pub mod graph;
mod krylov;
mod plan;
pub mod residual;
mod stages;

pub use chain::{Policy, Side};
pub use residual::Tolerance;

use super::model::{Model, Transitions};
use super::wide::{accumulate, inner};
use crate::Result;
use crate::numeric::reduce;
use crate::runtime::monitor;
use chain::Chain;
use factors::Factors;
use graph::Graph;
use plan::Plan;
use residual::Residual;
use std::sync::Arc;

/// Up to this many states, a dense factorisation costs less than finding out whether it is needed.
pub const FEW_STATES: usize = 100;
const KRYLOV_PRODUCTS: usize = 1000;

enum Stage {
    /// Richardson iteration, while it promises to finish soon.
    Iterate,
    /// BiCGStab, with a budget of products for each solve.
    Krylov { granted: usize, left: usize },
    /// With whether the factors' pattern covers every policy.
    Direct(Box<Factors>, bool),
    /// The factors would not fit: Richardson iteration, however long it takes.
    Persist,
}

/// A policy's values are the caller's vector plus `offset`, within `error` at every state.
#[derive(Clone, Copy, Default)]
pub struct Solved {
    pub offset: f64,
    pub error: f64,
    /// The size of the residual, leaving out the rounding at states of unusually large value.
    pub usual_residual: f64,
}

/// How far a solve has come.
struct Check {
    size: f64,
    goal: f64,
    /// The constant that was taken off the residual.
    level: f64,
    /// Below this size, a lack of progress is put down to rounding.
    noise: f64,
    /// The same for plain iteration, which can also be held back by a slow chain.
    usual_noise: f64,
}

pub struct System {
    pub chain: Chain,
    stage: Stage,
    /// Whether many policies are expected, so that a plan for all of them would pay.
    reused: bool,
    /// Whether iterating in stages has gone well so far.
    staged: bool,
    residual: Vec<f64>,
    /// Products and factorised solves so far, for progress reports.
    pub passes: u128,
    pub reports: bool,
}

impl System {
    pub fn new(model: Arc<Model>, reused: bool) -> Result<System> {
        model.require_scratch()?;
        let residual = vec![0.0; model.states];
        Ok(System {
            chain: Chain::new(model),
            stage: Stage::Iterate,
            reused,
            staged: true,
            residual,
            passes: 0,
            reports: false,
        })
    }

    pub fn has_factors(&self) -> bool {
        matches!(self.stage, Stage::Direct(..))
    }

    pub fn follow(&mut self, policy: Policy) -> Result<()> {
        if self.chain.follow(policy)? {
            match &mut self.stage {
                Stage::Direct(factors, true) => factors.current = false,
                stage => *stage = Stage::Iterate,
            }
        }
        self.chain.model.require_scratch()
    }

    /// Moves `values` to the values of each state's `reward`, less a constant. `collected` is a lower
    /// bound on the discounted absolute reward.
    pub fn values(
        &mut self,
        reward: &[f64],
        values: &mut [f64],
        tolerance: Tolerance,
        collected: f64,
    ) -> Result<Solved> {
        self.try_values(reward, values, tolerance, collected, true).map(|(solved, _)| solved)
    }

    /// As [`System::values`]. Unless `insist`, it gives up on a slow chain, and then returns false.
    pub fn try_values(
        &mut self,
        reward: &[f64],
        values: &mut [f64],
        tolerance: Tolerance,
        collected: f64,
        insist: bool,
    ) -> Result<(Solved, bool)> {
        let (model, depth) = (self.chain.model.clone(), self.chain.depth());
        let mut solved = Solved::default();
        let finished =
            self.solve(Side::Values, reward, values, insist, &mut |values, residual| {
                let found = Residual::of(residual, values, reward);
                let middle = found.middle();
                for_lanes!([residual], [], |_| *residual -= middle);
                let (noise, usual_noise) =
                    (found.noise(depth), found.usual_noise(&model, depth, values, reward));
                solved = Solved {
                    offset: middle / (1.0 - model.discount),
                    error: found.error(&model, depth),
                    usual_residual: found.radius() + usual_noise,
                };
                // The values are centred, so the offset is near the return.
                let collected = collected
                    .max(solved.offset.abs() - 3.0 * found.radius() / (1.0 - model.discount));
                let goal = found.goal(&model, depth, tolerance.allows(collected));
                Check { size: found.radius(), goal, level: middle, noise, usual_noise }
            })?;
        Ok((solved, finished))
    }

    /// Moves the probability vector `visits` to the discounted share of time spent in each state,
    /// within `tolerance` in total if rounding allows. Returns the error reached.
    pub fn visits(&mut self, visits: &mut [f64], tolerance: f64) -> Result<f64> {
        let model = self.chain.model.clone();
        let source: Vec<f64> = model.initial.iter().map(|p| (1.0 - model.discount) * p).collect();
        let goal = (tolerance * (1.0 - model.discount)).max(2.0 * f64::EPSILON);
        let noise = f64::EPSILON * (16.0 + 4.0 * (model.states as f64).sqrt());
        let (mut sizes, mut size) = (vec![0.0; model.states], 0.0);
        self.solve(Side::Visits, &source, visits, true, &mut |_, residual| {
            for_lanes!([sizes], [residual], |_| *sizes = residual.abs());
            size = reduce::sum(&sizes);
            Check { size, goal, level: 0.0, noise, usual_noise: noise }
        })?;
        for_lanes!([visits], [], |_| *visits = visits.max(0.0));
        self.normalise(Side::Visits, visits);
        Ok(size / (1.0 - model.discount))
    }

    /// Removes the one direction that decays no faster than the discount, whatever the chain.
    /// Centred values also keep their precision when the discount is near 1.
    pub fn normalise(&self, side: Side, x: &mut [f64]) {
        if side == Side::Values {
            let level = inner(&self.chain.model.initial, x);
            for_lanes!([x], [], |_| *x -= level);
        } else {
            let factor = 1.0 / reduce::sum(x);
            for_lanes!([x], [], |_| *x *= factor);
        }
    }

    fn solve(
        &mut self,
        side: Side,
        right: &[f64],
        x: &mut [f64],
        insist: bool,
        check: &mut dyn FnMut(&[f64], &mut [f64]) -> Check,
    ) -> Result<bool> {
        let (states, discount) = (self.chain.model.states, self.chain.model.discount);
        self.chain.model.require_scratch()?;
        if states <= FEW_STATES && matches!(self.stage, Stage::Iterate) {
            self.escalate()?;
        }
        // The size when progress was last judged, and the rounds since then and in all.
        let (mut mark, mut since, mut rounds) = (f64::INFINITY, 0, 0);
        loop {
            self.normalise(side, x);
            let residual = &mut self.residual[..];
            self.chain.multiply(side, x, residual)?;
            for_lanes!([residual], [right, x], |isa| *residual =
                isa.fma(discount, *residual, right) - x);
            let Check { size, goal, level, noise, usual_noise } = check(x, residual);
            self.passes += 1;
            if self.reports {
                monitor::report(self.passes, None);
            }
            (since, rounds) = (since + 1, rounds + 1);
            let window = match self.stage {
                Stage::Iterate => 4,
                Stage::Persist => (1.5 / (1.0 - discount)) as usize + 1,
                _ => 1,
            };
            // With few states, an exact answer costs no more than an approximate one.
            let mut done = size <= goal && (rounds > 1 || states > FEW_STATES);
            if !done && since >= window {
                let stalled = !(size <= 0.7 * mark);
                let remaining = window as f64 * (goal.max(noise.min(1e-6 * size)) / size).ln()
                    / (size / mark).ln();
                let (warm_up, patience) =
                    if self.chain.is_dense() { (8, states / 8) } else { (16, 200) };
                let slow = rounds >= warm_up && !(size < mark && remaining <= patience as f64);
                (mark, since) = (size, 0);
                match self.stage {
                    _ if stalled && size <= usual_noise => done = true,
                    Stage::Krylov { .. } if stalled && size <= noise => done = true,
                    Stage::Iterate if slow && !insist => {
                        accumulate(x, 1.0, &self.residual);
                        return Ok(false);
                    }
                    Stage::Iterate if slow => mark = self.escalate().map(|()| f64::INFINITY)?,
                    Stage::Krylov { left: 0, .. } if size <= noise => done = true,
                    Stage::Krylov { left: 0, .. } => {
                        mark = self.escalate().map(|()| f64::INFINITY)?
                    }
                    // Only rounding can hold these two back.
                    Stage::Direct(..) | Stage::Persist => done = stalled,
                    _ => {}
                }
            }
            match &mut self.stage {
                _ if done => {}
                Stage::Krylov { left, .. } => {
                    let factor = (0.1 * goal / size).max(1e-8);
                    let used =
                        krylov::correct(&mut self.chain, side, &mut self.residual, factor, *left)?;
                    *left = left.saturating_sub(used);
                }
                Stage::Direct(factors, _) => {
                    if !factors.current {
                        factors.refresh(&self.chain)?;
                    }
                    factors.solve(side, &mut self.residual)?;
                }
                _ => {}
            }
            accumulate(x, 1.0, &self.residual);
            if done {
                if let Stage::Krylov { granted, left } = &mut self.stage {
                    *left = *granted;
                }
                return Ok(true);
            }
            let iterating = side == Side::Values && matches!(self.stage, Stage::Iterate);
            if iterating && self.staged && size > 30.0 * noise && stages::can_help(&self.chain) {
                let level = level + discount * reduce::sum(&self.residual) / states as f64;
                let sizes = (size, goal.max(noise));
                self.staged =
                    stages::relax(&self.chain, (right, level), x, &mut self.residual, sizes)?;
            }
        }
    }

    /// Moves on to the next method.
    fn escalate(&mut self) -> Result<()> {
        let (chain, model) = (&self.chain, &self.chain.model);
        let direct = |plan: Option<Plan>, shared| match plan {
            Some(plan) => {
                Factors::new(plan).map(|factors| Stage::Direct(Box::new(factors), shared))
            }
            None => Ok(Stage::Persist),
        };
        let rows = match &model.transitions {
            Transitions::Sparse(rows) if model.states > FEW_STATES => rows,
            _ => {
                self.stage = direct(Plan::dense(model.states), true)?;
                return Ok(());
            }
        };
        if self.reused {
            let graph = Graph::undirected(model.states, model.entries(), |state, visit| {
                let pairs = state * model.actions..(state + 1) * model.actions;
                rows.columns(pairs).iter().for_each(|&next| visit(next as usize));
            })?;
            if graph.is_narrow()?
                && let Ok(plan) = Plan::sparse(graph, f64::INFINITY)?
            {
                self.stage = direct(Some(plan), true)?;
                return Ok(());
            }
            self.reused = false;
        }
        let graph = Graph::undirected(model.states, chain.entries(), |state, visit| {
            chain.for_each_next(state, |next, _| visit(next));
        })?;
        let granted = if let Stage::Krylov { granted, .. } = self.stage { granted } else { 0 };
        // A factorisation does about this many multiplications in the time of one product.
        let product = 30.0 * chain.entries() as f64;
        let budget = if granted > KRYLOV_PRODUCTS {
            f64::INFINITY
        } else {
            KRYLOV_PRODUCTS as f64 * product
        };
        let krylov = |granted| Stage::Krylov { granted, left: granted };
        self.stage = if granted == 0 && !graph.is_narrow()? {
            krylov(KRYLOV_PRODUCTS)
        } else {
            match Plan::sparse(graph, budget)? {
                Ok(plan) => direct(Some(plan), false)?,
                Err(_) if granted > KRYLOV_PRODUCTS => Stage::Persist,
                // BiCGStab may go on until it has cost as much as the surer method would.
                Err(cost) => krylov(
                    (cost / product).min(30.0 / (1.0 - model.discount)) as usize
                        + KRYLOV_PRODUCTS
                        + 1,
                ),
            }
        };
        Ok(())
    }
}
