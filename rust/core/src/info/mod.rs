//! Divergences, the confidence bounds that invert them, and neighbour counts.

pub mod arrays;
pub mod confidence;
pub mod divergence;
pub mod neighbours;
