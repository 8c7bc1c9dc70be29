//! Finding the best m of n noisy arms.
//!
//! A method is a state machine that asks for a batch of pulls and is told the outcome. A driver
//! gets that outcome from somewhere: [`identify`] simulates it, [`simulate`] does that many times
//! over, and [`Experiment`] waits for it. Imports only go down this list: `storage`, `drivers`,
//! [`lower_bounds`], `methods`, [`allocation`], `evidence`, `model`.

pub mod allocation;
mod drivers;
mod evidence;
pub mod lower_bounds;
mod methods;
mod model;

pub use drivers::certify::{Scores, certify};
pub use drivers::experiment::{Amount, Batch, Experiment, shuffled_tickets};
pub use drivers::identify::{Evidence, Identification, Rounds, identify};
pub use drivers::simulate::{Trial, simulate};
pub use evidence::threshold::Threshold;
pub use evidence::{Side, interval_ends};
pub use methods::elimination::Schedule;
pub use methods::machine::Method;
pub use methods::sequential::{Sampling, Settings, Stopping};
pub use model::arms::Arms;
pub use model::caps::{MAX_ARMS, MAX_PULLS};
pub use model::noise::Noise;
pub use model::problem::{Goal, Problem};
pub use model::tally::Tally;
pub use model::variances::Variances;
pub use model::verdict::{Ending, Verdict};
