//! The two kinds of evidence that a run can stop on. Neither depends on how arms were chosen.

mod contest;
mod intervals;
mod pair;
mod ratios;

pub use intervals::Intervals;
pub use ratios::Ratios;
