//! Markov decision processes with several objectives. Imports only go down this list:
//! [`gradient`] and [`horizon`], `linear`, [`model`], `graph` and `wide`.

pub mod goal;
pub mod gradient;
mod graph;
pub mod horizon;
mod linear;
pub mod model;
pub mod rule;
mod wide;

pub use linear::Tolerance;
pub use model::Policy;
