//! The fixed-schedule methods of Zhou's Chapter 3. Each is some rounds of halving, then perhaps
//! one of weighted naive elimination, and judges a round by that round's pulls alone.

mod field;
mod schedule;

pub use schedule::{Quota, Schedule};

use super::batch::Part;
use super::problem::Problem;
use crate::Result;
use field::Field;
use schedule::Plan;

pub struct Elimination {
    plan: Plan,
    field: Field,
    /// Rounds of halving completed.
    level: u32,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Halving,
    Final { total_variance: f64 },
    Done,
}

impl Elimination {
    pub fn new(schedule: Schedule, problem: &Problem) -> Result<Self> {
        let plan = Plan::new(schedule, problem)?;
        let field = Field::new(problem, plan.grouping(problem))?;
        let mut elimination = Elimination { plan, field, level: 0, stage: Stage::Halving };
        if problem.goal.m == problem.arms {
            elimination.stage = Stage::Done;
            return Ok(elimination);
        }
        let sizes = elimination.field.group_sizes();
        problem.check_pulls(elimination.plan.worst_case_pulls(problem, &sizes))?;
        elimination.retire_finished_groups(problem)?;
        Ok(elimination)
    }

    pub fn ask(&mut self, problem: &Problem) -> Vec<Part<'_>> {
        self.field.parts(match self.stage {
            Stage::Final { total_variance } => self.plan.final_quota(total_variance, self.level),
            _ => self.plan.halving_quota(problem, self.level),
        })
    }

    pub fn tell(&mut self, problem: &Problem) -> Result<()> {
        if let Stage::Final { .. } = self.stage {
            self.stage = Stage::Done;
            return self.field.keep_best(|_, _| problem.goal.m);
        }
        self.field
            .keep_best(|group, size| self.plan.survivors(problem, self.level, group, size))?;
        self.level += 1;
        self.retire_finished_groups(problem)
    }

    pub fn answer(&self) -> Option<Vec<u32>> {
        (self.stage == Stage::Done).then(|| self.field.arms())
    }

    /// When the last group has been halved enough, the survivors of all meet in the final.
    fn retire_finished_groups(&mut self, problem: &Problem) -> Result<()> {
        let sizes = self.field.group_sizes();
        let halves = |(group, &size)| self.plan.halves(problem, self.level, group, size);
        let halving: Vec<bool> = sizes.iter().enumerate().map(halves).collect();
        if halving.contains(&true) {
            return self.field.retire_unless(&halving);
        }
        self.field.reunite()?;
        self.stage = match self.plan.has_final() {
            true => Stage::Final { total_variance: self.field.total_variance(problem)? },
            false => Stage::Done,
        };
        Ok(())
    }
}
