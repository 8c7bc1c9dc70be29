//! A sequential method's answer, and what its data prove.

use super::record::Record;
use super::stopping::{Intervals, Ratios};
use super::{Sequential, Threshold};
use crate::Result;
use crate::bandits::problem::Problem;
use crate::bandits::tally::Tally;
use crate::bandits::verdict::{Ending, Verdict};
use crate::numeric::select;
use crate::runtime::memory;

impl Sequential {
    /// The answer of a run that has met its stopping rule.
    pub fn answer(&self, problem: &Problem) -> Option<Vec<u32>> {
        matches!(self.ending, Some(Ending::Proved | Ending::Heuristic)).then(|| {
            match &self.ratios {
                _ if problem.goal.m == problem.arms => (0..problem.arms as u32).collect(),
                Some(ratios) => vec![ratios.leader()],
                None => self.sampler.selected(problem.arms),
            }
        })
    }

    /// The answer on `tally`, which may hold more than the rules have seen. Its epsilon rests on the
    /// same event as the proved stop, so looking costs none of delta.
    pub fn verdict(&self, problem: &Problem, tally: &Tally) -> Result<Verdict> {
        let (goal, mut record) = (problem.goal, Record::new(problem, self.settings.by_variance)?);
        record.load(tally)?;
        let all = memory::tabulate(problem.arms, |arm| arm as u32)?;
        let estimate =
            |arm: usize| if record.pulls[arm] > 0 { record.scores[arm] } else { f64::NEG_INFINITY };
        let selected = match self.answer(problem) {
            Some(selected) => selected,
            None => select::top(&all, &memory::tabulate(problem.arms, estimate)?, goal.m)?,
        };
        let epsilon = record.unit
            * if goal.m == problem.arms {
                0.0
            } else if self.ratios.is_none() {
                let intervals = Intervals::new(Threshold::Proved, &record, goal.delta);
                intervals.proved_epsilon(&record, &selected)?
            } else if record.pulls.contains(&0) {
                record.widest_gap()
            } else {
                let mut ratios = Ratios::new(Threshold::Proved, &record, goal.delta)?;
                ratios.update(&record, &all)?;
                ratios.proved_epsilon(&record)?
            };
        let may_prove = self.settings.threshold == Threshold::Proved;
        if self.ending == Some(Ending::Proved) || (may_prove && epsilon <= goal.epsilon) {
            let epsilon = epsilon.min(goal.epsilon);
            return Ok(Verdict { selected, epsilon, ending: Ending::Proved });
        }
        Ok(Verdict { selected, epsilon, ending: self.ending.unwrap_or(Ending::Unfinished) })
    }
}
