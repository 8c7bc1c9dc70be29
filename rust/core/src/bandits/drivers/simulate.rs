//! The driver for Monte Carlo studies: many runs of several methods, of which only the answers and
//! totals are kept.

use super::identify::{Setup, Simulated};
use crate::Result;
use crate::bandits::model::verdict::Ending;
use crate::random::Stream;
use crate::runtime::parallel::{self, spans};
use crate::runtime::{memory, monitor, pool};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Each setup's runs are cut into at most this many items of parallel work.
const ITEMS: usize = 2048;
/// Enough for a run of any method.
const BYTES_AN_ARM: u128 = 192;

#[derive(Clone)]
pub struct Trial {
    pub total_pulls: u128,
    /// In rising order.
    pub selected: Vec<u32>,
    pub ending: Ending,
    pub is_refuted: bool,
}

/// The trials of each setup in turn. A run's seed depends on `key` and its number alone.
/// With no runs, this only checks its arguments.
pub fn simulate(
    arms: Simulated,
    setups: &[Setup],
    key: u64,
    runs: Range<u64>,
) -> Result<Vec<Trial>> {
    let checked = |setup: &Setup| {
        let problem = arms.problem(setup)?;
        setup.method.start(&problem).map(|_| problem)
    };
    let problems: Vec<_> = setups.iter().map(checked).collect::<Result<_>>()?;
    let Some(first) = problems.first() else { return Ok(Vec::new()) };
    let each = runs.end.saturating_sub(runs.start) as u128;
    let total = each * setups.len() as u128;
    let at_once = total.min(pool::num_threads() as u128);
    let kept = total * (160 + 12 * first.goal.m as u128);
    let bytes = at_once * first.arms as u128 * BYTES_AN_ARM + kept;
    memory::require_room(bytes, "a study of so many runs and arms")?;

    let (done, each) = (AtomicUsize::new(0), each as usize);
    let report = |_, _| monitor::report(done.load(Relaxed) as u128, Some(total));
    let trial = |place: usize, offset: usize| {
        let key = Stream::new(key, runs.start + offset as u64, 0).bits(1)[0];
        let (problem, mut method) =
            (&problems[place], setups[place].method.start(&problems[place])?);
        let (run, refutation) = arms.run(&mut *method, problem, key, &report)?;
        let (mut selected, ending) = method.answer(problem, &run.data)?;
        selected.sort_unstable();
        done.fetch_add(1, Relaxed);
        report(0, None);
        monitor::poll()?;
        Ok(Trial {
            total_pulls: run.total_pulls,
            selected,
            ending,
            is_refuted: refutation.is_some(),
        })
    };
    // A user's function need not be safe on other threads, so its runs stay on this one.
    let stays_here = |place: &usize| {
        matches!(arms, Simulated::Function(_)) || setups[*place].method.settings.has_callback()
    };
    let (here, shared): (Vec<_>, Vec<_>) = (0..setups.len()).partition(stays_here);
    let mut trials = vec![Vec::new(); setups.len()];
    for (places, work) in [(here, 0), (shared, usize::MAX)] {
        let chunks =
            |place| spans(each, each.div_ceil(ITEMS).max(1)).map(move |span| (place, span));
        let chunks = parallel::map(places.into_iter().flat_map(chunks), work, |(place, span)| {
            Ok((place, span.map(|offset| trial(place, offset)).collect::<Result<Vec<_>>>()?))
        })?;
        chunks.into_iter().for_each(|(place, chunk)| trials[place].extend(chunk));
    }
    report(0, None);
    Ok(trials.into_iter().flatten().collect())
}
