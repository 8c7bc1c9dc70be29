//! Vector building blocks: scratch blocks, elementary functions, compaction and selection.

#[macro_use]
pub mod lanes;
pub mod block;
pub mod compress;
pub mod elementary;
pub mod picks;
pub mod reduce;
pub mod select;
pub mod sorted;
