//! The solvers' special paths, and a switch for each.
//!
//! No path changes what an answer guarantees. Tests force each one on small models, and
//! `benches/paths_mdp.py` times each one switched off. A path stays only if some realistic model is
//! 1.5 times slower without it. That slowdown and that model are given beside it. Where a range is
//! given, the slowdown depends on the processor, and on how busy its memory is.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

macro_rules! paths {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy)]
        pub enum Path { $($(#[$doc])* $name,)* }

        /// The name of each bit in the masks of [`steer`].
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];
    };
}

paths! {
    /// Identical rows are stored once: 3.5 on growth, with building.
    SharedRows,
    /// A state's rows are compared with known ones all at once: 2.8 on growth, with building.
    RepeatedRuns,
    /// Rows that need no scaling are checked and copied many at a time: 1.8 on building wlan4.
    ExactRows,
    /// Long rows are multiplied eight entries at a time: 1.3 to 1.6 on job search.
    LongRows,
    /// Value iteration comes before the analysis of a total: 4.5 on zeroconf, with building.
    OptimisticSweeps,
    /// Iteration on the whole model comes before the blocks: 17 on a Garnet's average.
    WholeModel,
    /// A greedy step skips the actions that cannot win: 8.8 on a dense model of 1,000 states.
    ActionElimination,
    /// A greedy step looks only near the present actions: 1.8 on growth.
    LocalSearch,
    /// A state's consecutive shared rows are compared eight at a time: 1.8 on growth.
    ConsecutiveRows,
    /// Sparse rows are loaded ahead of their use: 1.1 to 1.7 on a Garnet of 100,000 states.
    Prefetching,
    /// Gauss-Seidel sweeps run outward from the best state: 13 on a grid of side 300.
    OrderedSweeps,
    /// Those sweeps are over-relaxed: 1.4 to 1.5 on a grid of side 100.
    OverRelaxation,
    /// Sweeps come between a block's evaluations: 1.8 on the total of a grid of side 100.
    BlockSweeps,
    /// The means of shared rows pick the choices to look at: 28 on the inventory's average.
    Screening,
    /// A slowly moving boundary is tried further on: 6.3 on a stopping walk of 10,000 states.
    Extrapolation,
    /// The error bounds are a fraction of the values: 1.7 on the total of a grid of side 100.
    Proportional,
    /// A chain's rows are padded to one length, and replaced in place: 1.1 to 1.5 on a Garnet.
    PatchedChain,
    /// Richardson iteration comes before any elimination: 7.2 on evaluating a dense model.
    Richardson,
    /// BiCGStab comes before elimination if the rows are long: 3.6 on job search.
    LongRowKrylov,
    /// One order of elimination serves all policies: 2.0 on a grid of side 100 with a limit.
    SharedPlan,
    /// Up to 16 states are eliminated by plain loops: 2.5 on the layered model.
    Small,
    /// A dense matrix is neither split nor ordered: 2.2 on a dense model of 100 states.
    Dense,
    /// Birth-death chains are eliminated by scalar loops: 1.9 on a queue of 20,000 with a limit.
    Tridiagonal,
    /// Banded components are eliminated in place: 3.0 on the average of two queues of 20 in tandem.
    Profile,
    /// A few states that cut every cycle are solved first: 1.9 on the average of 50,000 bus states.
    Feedback,
    /// BiCGStab comes before factorising a wide component: 6.5 on ICU-Sepsis.
    Krylov,
    /// A block's values are kept relative to one state. This is for accuracy, not speed.
    Anchored,
    /// Elimination uses extended exponents. This is for accuracy, not speed.
    Extended,
}

static FORCED: AtomicU32 = AtomicU32::new(0);
static DISABLED: AtomicU32 = AtomicU32::new(0);
static TAKEN: AtomicU32 = AtomicU32::new(0);

impl Path {
    /// Whether to take this path, which is valid here. `pays` is the solver's own estimate.
    #[inline]
    pub fn is_taken(self, pays: bool) -> bool {
        let bit = 1 << self as u32;
        if FORCED.load(Relaxed) & bit != 0 {
            TAKEN.fetch_or(bit, Relaxed);
            return true;
        }
        pays && DISABLED.load(Relaxed) & bit == 0
    }
}

/// Forces and disables paths for the whole process. Returns the forced paths that were taken since
/// the last call.
pub fn steer(forced: u32, disabled: u32) -> u32 {
    FORCED.store(forced, Relaxed);
    DISABLED.store(disabled, Relaxed);
    TAKEN.swap(0, Relaxed)
}
