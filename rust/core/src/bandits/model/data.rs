//! The data that a driver keeps for a method.

use super::tally::Tally;

/// Which data a method reads. Drivers go by this, never by which method it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reads {
    /// Each arm's data so far, pooled, with bounds that hold at all times.
    Totals,
    /// Only the scores of each batch, whose pulls must be made after it asked for them.
    Batches,
}

pub struct Data {
    /// Empty in a simulation of a method that reads batches, which keeps their scores itself.
    pub tally: Tally,
}
