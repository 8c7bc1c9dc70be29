//! Divergences, and neighbour counts for mutual information.

pub mod neighbours;
