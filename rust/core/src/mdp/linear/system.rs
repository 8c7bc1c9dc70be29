//! Solving `(I - discount * P) x = b` and its transpose, by whichever method suits the chain.
//!
//! Every method only proposes corrections. The residual is computed afresh after each, and it
//! alone decides when to stop and what error to certify.

use super::chain::{Chain, Side};
use super::method::Method;
use super::residual::{Residual, Tolerance};
use super::stages;
use crate::Result;
use crate::mdp::model::{Model, Policy};
use crate::mdp::wide::{accumulate, inner};
use crate::numeric::reduce;
use crate::runtime::monitor;
use std::sync::Arc;

/// Up to this many states, a dense factorisation costs less than finding out whether it is needed.
pub const FEW_STATES: usize = 100;

/// In products with the chain. After a dearer elimination, the next policy tries iteration again.
const CHEAP_ELIMINATION: f64 = 40.0;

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

/// What to do after a check.
enum Verdict {
    GoOn,
    Done,
    /// The present method is too slow.
    Escalate,
}

/// The size of the residual when progress was last judged, and the rounds since then and in all.
struct Pace {
    mark: f64,
    since: usize,
    rounds: usize,
}

pub struct System {
    pub chain: Chain,
    method: Method,
    /// Whether many policies are expected, so that a plan for all of them would pay.
    reused: bool,
    /// Whether iterating in stages has gone well so far.
    staged: bool,
    /// With shared rows, the most further products for which iteration is preferred.
    patience: usize,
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
            method: Method::Iterate,
            reused,
            staged: true,
            patience: CHEAP_ELIMINATION as usize,
            residual,
            passes: 0,
            reports: false,
        })
    }

    pub fn has_factors(&self) -> bool {
        matches!(self.method, Method::Direct(..) | Method::Split(..))
    }

    pub fn follow(&mut self, policy: Policy) -> Result<()> {
        let cost = self.method.elimination_cost(&self.chain);
        if self.chain.follow(policy)? {
            if let Some(cost) = cost.filter(|&cost| cost > CHEAP_ELIMINATION) {
                (self.method, self.patience) = (Method::Iterate, cost as usize);
            }
            self.method.forget_policy();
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

    /// Without a discount: iterates on the `bias` until the radius of its residual is within `goal`
    /// of that, or rounding. Returns the last residual, or None if the chain is too slow.
    pub fn bias(
        &mut self,
        reward: &[f64],
        bias: &mut [f64],
        goal: impl Fn(&Residual) -> f64,
    ) -> Result<Option<Residual>> {
        assert!(self.chain.model.states > FEW_STATES);
        let (depth, mut last) = (self.chain.depth(), Residual::EMPTY);
        let finished = self.solve(Side::Values, reward, bias, false, &mut |bias, residual| {
            last = Residual::of(residual, bias, reward);
            let (level, noise) = (last.middle(), last.noise(depth));
            for_lanes!([residual], [], |_| *residual -= level);
            Check { size: last.radius(), goal: goal(&last), level, noise, usual_noise: noise }
        })?;
        Ok(finished.then_some(last))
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

    /// Returns false if iteration is too slow and the caller does not `insist`.
    fn solve(
        &mut self,
        side: Side,
        right: &[f64],
        x: &mut [f64],
        insist: bool,
        check: &mut dyn FnMut(&[f64], &mut [f64]) -> Check,
    ) -> Result<bool> {
        self.chain.model.require_scratch()?;
        if self.chain.model.states <= FEW_STATES && matches!(self.method, Method::Iterate) {
            self.method = self.method.next(&self.chain, &mut self.reused)?;
        }
        let mut pace = Pace { mark: f64::INFINITY, since: 0, rounds: 0 };
        loop {
            self.find_residual(side, right, x)?;
            let found = check(x, &mut self.residual);
            match self.judge(&found, &mut pace) {
                Verdict::GoOn => {}
                Verdict::Escalate if insist || !matches!(self.method, Method::Iterate) => {
                    self.method = self.method.next(&self.chain, &mut self.reused)?;
                    pace.mark = f64::INFINITY;
                }
                verdict => {
                    accumulate(x, 1.0, &self.residual);
                    self.method.renew_budget();
                    return Ok(matches!(verdict, Verdict::Done));
                }
            }
            let factor = (0.1 * found.goal / found.size).max(1e-8);
            self.method.correct(&mut self.chain, side, &mut self.residual, factor)?;
            accumulate(x, 1.0, &self.residual);
            if side == Side::Values && matches!(self.method, Method::Iterate) {
                self.relax_in_stages(right, x, &found)?;
            }
        }
    }

    fn find_residual(&mut self, side: Side, right: &[f64], x: &mut [f64]) -> Result<()> {
        self.normalise(side, x);
        let (residual, discount) = (&mut self.residual[..], self.chain.model.discount);
        self.chain.multiply(side, x, residual)?;
        for_lanes!([residual], [right, x], |isa| *residual =
            isa.fma(discount, *residual, right) - x);
        self.passes += 1;
        if self.reports {
            monitor::report(self.passes, None);
        }
        Ok(())
    }

    fn judge(&self, check: &Check, pace: &mut Pace) -> Verdict {
        let (&Check { size, goal, noise, usual_noise, .. }, model) = (check, &self.chain.model);
        (pace.since, pace.rounds) = (pace.since + 1, pace.rounds + 1);
        // With few states, an exact answer costs no more than an approximate one.
        if size <= goal && (pace.rounds > 1 || model.states > FEW_STATES) {
            return Verdict::Done;
        }
        let window = match self.method {
            Method::Iterate => 4,
            Method::Persist => (1.5 / (1.0 - model.discount)) as usize + 1,
            _ => 1,
        };
        if pace.since < window {
            return Verdict::GoOn;
        }
        let mark = std::mem::replace(&mut pace.mark, size);
        pace.since = 0;
        let stalled = !(size <= 0.7 * mark);
        let remaining =
            window as f64 * (goal.max(noise.min(1e-6 * size)) / size).ln() / (size / mark).ln();
        let (warm_up, patience) = match () {
            _ if self.chain.is_dense() => (8, model.states / 8),
            // Their chains are mostly cheap to eliminate.
            _ if model.shares_rows() => (8, self.patience),
            _ => (16, 200),
        };
        let slow = pace.rounds >= warm_up && !(size < mark && remaining <= patience as f64);
        match self.method {
            _ if stalled && size <= usual_noise => Verdict::Done,
            Method::Iterate if slow => Verdict::Escalate,
            Method::Krylov { left, .. } if size <= noise && (stalled || left == 0) => Verdict::Done,
            Method::Krylov { left: 0, .. } => Verdict::Escalate,
            // Only rounding can hold these back.
            Method::Direct(..) | Method::Split(..) | Method::Persist if stalled => Verdict::Done,
            _ => Verdict::GoOn,
        }
    }

    fn relax_in_stages(&mut self, right: &[f64], x: &mut [f64], found: &Check) -> Result<()> {
        if self.staged && found.size > 30.0 * found.noise && stages::can_help(&self.chain) {
            let model = &self.chain.model;
            let mean = reduce::sum(&self.residual) / model.states as f64;
            let shifted = (right, found.level + model.discount * mean);
            let sizes = (found.size, found.goal.max(found.noise));
            self.staged = stages::relax(&self.chain, shifted, x, &mut self.residual, sizes)?;
        }
        Ok(())
    }
}
