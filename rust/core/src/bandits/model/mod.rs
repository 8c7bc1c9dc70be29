//! The question, the assumptions, the sources of rewards and the data.

pub mod arms;
pub mod batch;
pub mod caps;
pub mod noise;
pub mod problem;
pub mod quota;
pub mod tally;
pub mod variances;
pub mod verdict;
