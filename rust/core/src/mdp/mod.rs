//! Discounted Markov decision processes with several objectives. Imports only go down this list:
//! [`gradient`] and [`control`], [`evaluate`], `linear`, [`model`], `rows` and `wide`.

pub mod control;
pub mod evaluate;
pub mod goal;
pub mod gradient;
mod linear;
pub mod model;
mod rows;
pub mod rule;
mod wide;

pub use linear::{Policy, Tolerance};
pub use rows::Rows;
