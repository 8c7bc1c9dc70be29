//! Vector building blocks: scratch blocks, elementary functions, compaction, selection, roots.

#[macro_use]
pub mod lanes;
pub mod apportion;
pub mod block;
pub mod compress;
pub mod elementary;
pub mod picks;
pub mod reduce;
pub mod roots;
pub mod select;
pub mod sorted;
pub mod transpose;
