//! How many samples any method must spend, and where.

pub mod allocation;
mod arm_by_arm;
mod instance;

pub use instance::{instance, instance_time};
