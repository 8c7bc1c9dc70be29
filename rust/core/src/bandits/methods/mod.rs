//! The methods.

pub mod elimination;
pub mod ladder;
pub mod machine;
pub mod sequential;
