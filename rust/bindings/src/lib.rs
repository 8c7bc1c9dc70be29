//! `itlearn._core`: convert, release the GIL, call, wrap. The folders mirror the core crate's.

mod arrays;
mod bandits;
mod runtime;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    #[pymodule_export]
    use crate::bandits::{
        arms::Arms,
        experiment::{Experiment, indices_of, shuffled_tickets},
        identify::{certify, identify},
        noise::Noise,
        outcome::{Rounds, interval_ends},
    };
    #[pymodule_export]
    use crate::runtime::settings::{
        get_num_threads, require_room, set_num_threads, set_simd_level, simd_level, simd_levels,
        version,
    };
}
