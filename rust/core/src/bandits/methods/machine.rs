//! The one interface between methods and their drivers.

use crate::Result;
use crate::bandits::methods::elimination::{Elimination, Schedule};
use crate::bandits::methods::ladder::Ladder;
use crate::bandits::methods::sequential::{Sequential, Settings};
use crate::bandits::model::batch::Part;
use crate::bandits::model::problem::Problem;
use crate::bandits::model::tally::Tally;
use crate::bandits::model::verdict::{Ending, Verdict};
use crate::numeric::picks::Slot;
use crate::numeric::sorted::from_tiles;
use serde::{Deserialize, Serialize};

/// A method's settings. Part of the file format: add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    Ladder { independent: bool },
    Elimination(Schedule),
    Sequential(Settings),
}

/// A method's state in one run. Until it has stopped, drivers alternate `ask` and `tell`.
pub enum Machine {
    Ladder(Ladder),
    Elimination(Elimination),
    Sequential(Box<Sequential>),
}

impl Machine {
    pub fn new(method: Method, problem: &Problem) -> Result<Machine> {
        match method {
            Method::Ladder { independent } => Ladder::new(problem, independent).map(Self::Ladder),
            Method::Elimination(schedule) => {
                Elimination::new(schedule, problem).map(Self::Elimination)
            }
            Method::Sequential(settings) => {
                Sequential::new(settings, problem).map(Box::new).map(Self::Sequential)
            }
        }
    }

    /// Whether the method reads all the data so far, with bounds that hold at all times. If not,
    /// it reads only the scores of each batch, whose pulls must be made after it asked.
    pub fn pools_data(&self) -> bool {
        !matches!(self, Machine::Elimination(_))
    }

    /// The next batch, with a part for every tile. Asking again gives the same one.
    pub fn ask(&mut self, problem: &Problem) -> Vec<Part<'_>> {
        match self {
            Machine::Ladder(ladder) => ladder.ask(),
            Machine::Elimination(elimination) => elimination.ask(problem),
            Machine::Sequential(sequential) => sequential.ask(),
        }
    }

    /// Moves on, once the batch is in the tally or its scores are written. `heard` lists by tile
    /// the arms with new data, if they are not just those asked for.
    pub fn tell(
        &mut self,
        problem: &Problem,
        tally: &Tally,
        heard: Option<&[&[Slot]]>,
    ) -> Result<()> {
        match self {
            Machine::Ladder(ladder) => ladder.tell(problem, tally, heard),
            Machine::Elimination(elimination) => elimination.tell(problem),
            Machine::Sequential(sequential) => {
                let asked = || sequential.request().iter().map(|&(arm, _)| arm).collect();
                let heard: Vec<u32> =
                    heard.map_or_else(asked, |tiles| from_tiles(tiles.iter().copied()).collect());
                sequential.tell(tally, heard.into_iter())
            }
        }
    }

    pub fn has_stopped(&self) -> bool {
        match self {
            Machine::Ladder(ladder) => ladder.has_stopped(),
            Machine::Elimination(elimination) => elimination.has_stopped(),
            Machine::Sequential(sequential) => sequential.ending().is_some(),
        }
    }

    /// The answer as things stand, best estimate first.
    pub fn verdict(&self, problem: &Problem, tally: &Tally) -> Result<Verdict> {
        let verdict = match self {
            Machine::Ladder(ladder) => ladder.verdict(problem, tally)?,
            Machine::Sequential(sequential) => sequential.verdict(problem, tally)?,
            Machine::Elimination(elimination) if elimination.has_stopped() => {
                elimination.verdict(problem)
            }
            // Half a schedule proves nothing, but its data do. Accepting that as a second way to
            // stop would spend delta twice.
            Machine::Elimination(_) => {
                Verdict { ending: Ending::Unfinished, ..Ladder::judge_data(problem, tally)? }
            }
        };
        verdict.ranked(problem, tally)
    }
}
