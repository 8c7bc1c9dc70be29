//! Finding the best m of n noisy arms.
//!
//! A method is a state machine ([`Machine`]) that asks for a batch of pulls and is told the
//! outcome. A driver owns the data ([`Tally`]) and gets it from somewhere: [`identify`] simulates it.

mod arms;
mod batch;
mod elimination;
mod identify;
mod limits;
mod machine;
mod noise;
mod problem;
mod tally;
mod variances;

pub use arms::Arms;
pub use elimination::Schedule;
pub use identify::{Identification, identify};
pub use limits::{MAX_ARMS, MAX_PULLS};
pub use machine::{Machine, Method};
pub use noise::Noise;
pub use problem::{Goal, Problem};
pub use tally::Tally;
pub use variances::Variances;
