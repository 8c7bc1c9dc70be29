//! What a run has concluded.

use super::problem::Problem;
use super::tally::Tally;
use crate::Result;
use crate::numeric::select::best_first;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The requested guarantee holds.
    Proved,
    /// The method stopped on a threshold that has no proof.
    Heuristic,
    /// An undecided arm reached the most pulls allowed.
    Capped,
    /// The run is still going, or ran out of budget.
    Unfinished,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub selected: Vec<u32>,
    /// What is proved of `selected`.
    pub epsilon: f64,
    pub ending: Ending,
}

impl Verdict {
    /// Puts the selected arms in order, best estimate first.
    pub fn ranked(self, problem: &Problem, tally: &Tally) -> Result<Verdict> {
        let scored = self.selected.iter().map(|&arm| (tally.estimate(arm, problem.sign()), arm));
        Ok(Verdict { selected: best_first(scored.collect())?, ..self })
    }
}
