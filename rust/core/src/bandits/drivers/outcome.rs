//! What a driver returns.

use crate::Result;
use crate::bandits::methods::Method;
use crate::bandits::model::problem::Problem;
use crate::bandits::model::tally::Tally;
use crate::bandits::model::verdict::Verdict;

pub struct Identification {
    pub verdict: Verdict,
    pub evidence: Evidence,
    pub total_pulls: u128,
    pub rounds: u64,
}

/// The data behind an answer.
pub enum Evidence {
    Pooled(Tally),
    /// Still by round. Pooling them costs as much as the run did, so it waits until someone asks.
    Rounds(Box<Rounds>),
}

pub struct Rounds {
    pub(super) problem: Problem,
    pub(super) method: Box<dyn Method>,
}

impl Rounds {
    pub fn pool(&self) -> Result<Tally> {
        Ok(self.method.pool_batches(&self.problem)?.expect("the method reads batches"))
    }
}
