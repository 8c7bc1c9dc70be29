//! The worker threads, rebuilt in a forked child, which inherits none of them.

use crate::Result;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

pub const MAX_THREADS: usize = 1024;

/// The user's choice, or 0. Unlike the default, it carries over to a forked child.
static CHOSEN: AtomicUsize = AtomicUsize::new(0);
static PROCESS: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());

struct Process {
    id: u32,
    default_threads: usize,
    helpers: Mutex<Option<Arc<ThreadPool>>>,
}

/// A child leaves its parent's entry untouched: its lock may be held by a thread that is gone.
fn this_process() -> &'static Process {
    let id = std::process::id();
    loop {
        let seen = PROCESS.load(Ordering::Acquire);
        // SAFETY: the pointer is null or comes from `Box::into_raw` below, and is never freed.
        if let Some(process) = unsafe { seen.as_ref() }.filter(|process| process.id == id) {
            return process;
        }
        let fresh = Process { id, default_threads: default_threads(), helpers: Mutex::new(None) };
        let fresh = Box::into_raw(Box::new(fresh));
        let _ = PROCESS.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire);
    }
}

fn default_threads() -> usize {
    // OpenMP allows a list, one entry for each level of nesting.
    let first_entry = |text: String| text.split(',').next()?.trim().parse().ok();
    let from_environment = std::env::var("OMP_NUM_THREADS").ok().and_then(first_entry);
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    from_environment.filter(|&threads| threads > 0).unwrap_or_else(cores).min(MAX_THREADS)
}

/// How many threads work on a call, the caller's included.
pub fn num_threads() -> usize {
    match CHOSEN.load(Ordering::Relaxed) {
        0 => this_process().default_threads,
        chosen => chosen,
    }
}

pub fn set_num_threads(threads: i64) -> Result<()> {
    require!(
        (1..=MAX_THREADS as i64).contains(&threads),
        "the number of threads is {threads}; it must be from 1 to {MAX_THREADS}"
    );
    CHOSEN.store(threads as usize, Ordering::Relaxed);
    Ok(())
}

/// The threads that work beside the caller, if any are wanted and the system grants them.
pub(super) fn helpers() -> Option<Arc<ThreadPool>> {
    let wanted = num_threads() - 1;
    let mut pool = this_process().helpers.lock().expect("no panic while the lock is held");
    if pool.as_ref().map_or(0, |pool| pool.current_num_threads()) != wanted {
        let builder = ThreadPoolBuilder::new().thread_name(|index| format!("itlearn-{index}"));
        *pool =
            (wanted > 0).then(|| builder.num_threads(wanted).build().ok()).flatten().map(Arc::new);
    }
    pool.clone()
}
