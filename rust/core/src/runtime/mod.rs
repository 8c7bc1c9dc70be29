//! What every kernel runs on: SIMD dispatch, threads, cancellation, progress and large buffers.

pub mod allocator;
mod cgroup;
pub mod memory;
pub mod monitor;
pub mod parallel;
pub mod pool;
pub mod simd;
mod system;
pub mod tile_buffers;
