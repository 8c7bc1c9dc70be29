//! The driver for Monte Carlo studies: many runs of several methods, of which only totals are kept.

use crate::Result;
use crate::bandits::drivers::identify::{checked_problem, run_to_its_end};
use crate::bandits::methods::registry::MethodSpec;
use crate::bandits::model::arms::Arms;
use crate::bandits::model::problem::Goal;
use crate::bandits::model::verdict::Ending;
use crate::numeric::select::kth_largest;
use crate::random::Stream;
use crate::runtime::parallel::{self, spans};
use crate::runtime::{memory, monitor, pool};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Each method's runs are cut into at most this many items of parallel work.
const ITEMS: usize = 2048;
/// Enough for a run of any method.
const BYTES_AN_ARM: u128 = 192;

#[derive(Clone, Copy)]
pub struct Trial {
    pub total_pulls: u128,
    pub is_correct: bool,
    pub ending: Ending,
}

/// The trials of each method in turn. A run's seed depends on `key` and its number alone.
/// With no runs, this only checks its arguments.
pub fn simulate(
    arms: &Arms,
    goal: Goal,
    methods: &[MethodSpec],
    key: u64,
    runs: Range<u64>,
) -> Result<Vec<Trial>> {
    let problem = checked_problem(arms, goal)?;
    methods.iter().try_for_each(|spec| spec.start(&problem).map(drop))?;
    let each = runs.end.saturating_sub(runs.start) as u128;
    let total = each * methods.len() as u128;
    let at_once = total.min(pool::num_threads() as u128);
    let bytes = at_once * problem.arms as u128 * BYTES_AN_ARM + total * 64;
    memory::require_room(bytes, "a study of so many runs and arms")?;

    let (means, sign) = (arms.means(), problem.sign());
    let rank = if goal.minimize { means.len() + 1 - goal.m } else { goal.m };
    let bar = sign * kth_largest(&[means], rank)?;
    // Either way of rounding the comparison will do.
    let is_good = |&arm: &u32| {
        let score = sign * means[arm as usize];
        score >= bar - goal.epsilon || bar - score <= goal.epsilon
    };
    let (done, each) = (AtomicUsize::new(0), each as usize);
    let report = |_, _| monitor::report(done.load(Relaxed) as u128, Some(total));
    let chunks = |spec| spans(each, each.div_ceil(ITEMS).max(1)).map(move |span| (spec, span));
    let trials = parallel::map(
        methods.iter().flat_map(chunks),
        usize::MAX,
        |(spec, span): (&MethodSpec, _)| {
            let trial = |offset: usize| {
                let key = Stream::new(key, runs.start + offset as u64, 0).bits(1)[0];
                let mut method = spec.start(&problem)?;
                let run = run_to_its_end(&mut *method, arms, &problem, key, &report)?;
                let (selected, ending) = method.answer(&problem, &run.data)?;
                done.fetch_add(1, Relaxed);
                report(0, None);
                monitor::poll()?;
                Ok(Trial {
                    total_pulls: run.total_pulls,
                    is_correct: selected.iter().all(is_good),
                    ending,
                })
            };
            span.map(trial).collect::<Result<Vec<_>>>()
        },
    )?;
    report(0, None);
    Ok(trials.concat())
}
