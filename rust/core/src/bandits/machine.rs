//! The one interface between methods and their drivers.

use super::batch::Part;
use super::elimination::{Elimination, Schedule};
use super::problem::Problem;
use super::tally::Tally;
use crate::Result;

/// A method's settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Elimination(Schedule),
}

/// A method's state in one run. Until it has an answer, drivers alternate `ask` and `tell`.
pub enum Machine {
    Elimination(Elimination),
}

impl Machine {
    pub fn new(method: Method, problem: &Problem) -> Result<Machine> {
        match method {
            Method::Elimination(schedule) => {
                Elimination::new(schedule, problem).map(Self::Elimination)
            }
        }
    }

    /// The next batch, with a part for every tile. Asking again gives the same one.
    pub fn ask(&mut self, problem: &Problem) -> Vec<Part<'_>> {
        match self {
            Machine::Elimination(elimination) => elimination.ask(problem),
        }
    }

    /// Moves on, once the batch is in the tally and its scores are written.
    pub fn tell(&mut self, problem: &Problem, _tally: &Tally) -> Result<()> {
        match self {
            Machine::Elimination(elimination) => elimination.tell(problem),
        }
    }

    /// The chosen arms, in no particular order, once the method has stopped.
    pub fn answer(&self) -> Option<Vec<u32>> {
        match self {
            Machine::Elimination(elimination) => elimination.answer(),
        }
    }
}
