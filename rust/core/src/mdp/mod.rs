//! Discounted Markov decision processes with several objectives.

pub mod goal;
pub mod rule;
