//! Finding the best m of n noisy arms.
//!
//! A method is a state machine that asks for a batch of pulls and is told the outcome. A driver
//! gets that outcome from somewhere: [`identify`] simulates it, [`simulate`] does that many times
//! over, and [`Experiment`] waits for it.

mod arms;
mod batch;
mod bounds;
mod certify;
pub mod complexity;
mod elimination;
mod experiment;
mod identify;
mod ladder;
mod limits;
mod machine;
mod noise;
mod problem;
mod sequential;
mod simulate;
mod tally;
mod variances;
mod verdict;

pub use arms::Arms;
pub use bounds::{Side, interval_ends};
pub use certify::{Scores, certify};
pub use elimination::Schedule;
pub use experiment::{Amount, Batch, Experiment, shuffled_tickets};
pub use identify::{Evidence, Identification, Rounds, identify};
pub use limits::{MAX_ARMS, MAX_PULLS};
pub use machine::Method;
pub use noise::Noise;
pub use problem::{Goal, Problem};
pub use sequential::{Sampling, Settings, Stopping, Threshold};
pub use simulate::{Trial, simulate};
pub use tally::Tally;
pub use variances::Variances;
pub use verdict::{Ending, Verdict};
