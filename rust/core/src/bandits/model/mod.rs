//! The question, the assumptions, the sources of rewards and the data.

#[macro_use]
pub mod fields;

pub mod arms;
pub mod batch;
pub mod callback;
pub mod caps;
pub mod data;
pub mod design;
pub mod history;
pub mod moments;
pub mod noise;
pub mod problem;
pub mod quota;
pub mod simulator;
pub mod source;
pub mod tally;
pub mod variances;
pub mod verdict;
