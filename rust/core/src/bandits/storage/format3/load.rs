//! An experiment from a record. It checks all that could later index out of range or poison a bound.

use super::*;
use crate::bandits::data::collection::Pulls;
use crate::bandits::data::history::Holes;
use crate::bandits::data::moments::Moments;
use crate::bandits::data::pooled::Pooled;
use crate::bandits::drivers::experiment::Experiment;
use crate::bandits::drivers::experiment::state::{Arrivals, State, Status};
use crate::bandits::methods::registry::MethodSpec;
use crate::bandits::model::fields::Fields;
use crate::bandits::model::problem::Problem;
use crate::bandits::model::verdict::Verdict;
use crate::runtime::memory;
use std::sync::Arc;

pub const LAST_NUMBER: u64 = i64::MAX as u64;

/// The experiment and its notes.
pub fn experiment(record: ExperimentRecord) -> Result<(Experiment, Fields)> {
    let mut problem = Problem::from_fields(record.problem.into_fields())?;
    check_lengths(problem.metric_count(), &[record.metrics.len()])?;
    // A wrong number of arms must not cost memory before it is noticed.
    check_lengths(problem.arms, &[record.metrics[0].totals.counts.len()])?;
    problem.design.was_pooled = record.metrics[0].pooled.is_some();
    let spec =
        MethodSpec { name: record.method.name, settings: record.method.settings.into_fields() };
    let mut state = State::new(problem, spec, record.item_count)?;
    match (record.answer, record.memory) {
        (Some(answer), _) => {
            state.status =
                Status::Stopped(Verdict::from_fields(answer.into_fields(), &state.problem)?)
        }
        (None, Some(memory)) => restore_method(&mut state, memory)?,
        (None, None) => return Err(invalid!("it has neither an answer nor a running method")),
    }
    (state.rounds, state.unseen) = (record.rounds.min(LAST_NUMBER), record.unseen);
    let open = read_tickets(&mut state, record.tickets)?;
    read_rewards(&mut state, record.metrics, record.arrivals, &open)?;
    let periods = state.periods().map_or(0, |periods| periods.len());
    let of_batches = state.tickets.batches.values().filter_map(|batch| batch.period);
    require!(
        record.labels.values().copied().chain(of_batches).all(|period| period < periods),
        "its labels or tickets do not fit its periods"
    );
    state.labels = record.labels;
    state.single_labels = record
        .single_labels
        .into_iter()
        .map(|(label, arms)| (label, arms.0.into_iter().collect()))
        .collect();
    if state.periods().is_some() {
        open.into_iter().for_each(|pulls| state.expect(pulls));
    } else if state.items().is_some() {
        find_released_items(&mut state, &open)?;
    }
    read_request(&mut state, record.request)?;
    Ok((Experiment::of_state(state, record.lineage.read()?)?, record.notes.into_fields()))
}

/// If its tuning no longer fits, the method starts that again from the data.
pub fn restore_method(state: &mut State, memory: MemoryRecord) -> Result<()> {
    let (problem, proof) = (&state.problem, memory.proof.into_fields());
    let untuned = || {
        let mut method = state.spec.start(problem)?;
        method.restore_proof(problem, proof.clone()).map(|()| method)
    };
    let mut method = untuned()?;
    if method.restore_tuning(problem, memory.tuning.into_fields()).is_err() {
        method = untuned()?;
    }
    state.status = Status::Running(method);
    Ok(())
}

/// Returns the open pulls that the collections expect.
fn read_tickets(state: &mut State, record: TicketsRecord) -> Result<Vec<Pulls>> {
    let (mut open, mut next_serial, has_periods) = (Vec::new(), 0, state.periods().is_some());
    memory::require_room(record.periods.len() as u128 * 320, "reading so many open tickets")?;
    for (batch, spans) in record.read()? {
        let OpenBatch { first_ticket, serial, group, period, ref runs, .. } = batch;
        let (end, last) = (batch.span().end, state.tickets.batches.values().next_back());
        require!(
            runs.first().is_some_and(|run| first_ticket < run.end)
                && runs.is_sorted_by(|a, b| a.end < b.end && a.arm <= b.arm)
                && runs
                    .iter()
                    .all(|run| (run.arm as usize) < state.problem.arms && run.place <= LAST_NUMBER)
                && end <= LAST_NUMBER
                && (next_serial..=LAST_NUMBER).contains(&serial)
                && last.is_none_or(
                    |last| last.group <= group && (last.period.is_some() || period.is_none())
                )
                && state.tickets.are_unused(&batch.span())
                && !spans.is_empty()
                && spans.iter().all(|span| first_ticket <= span.start && span.end <= end),
            "its tickets are out of order"
        );
        next_serial = serial + (end - first_ticket);
        if period.is_some() || !has_periods {
            open.extend(spans.iter().flat_map(|span| batch.pulls(span.clone())));
        }
        state.tickets.insert(batch, spans);
    }
    require!((next_serial..=LAST_NUMBER).contains(&record.issued), "its tickets are out of order");
    (state.tickets.issued, state.filling_group) = (record.issued, record.filling_group);
    Ok(open)
}

fn read_rewards(
    state: &mut State,
    metrics: Vec<MetricRecord>,
    arrivals: ArrivalsRecord,
    open: &[Pulls],
) -> Result<()> {
    let (arms, ArrivalsRecord { label, room, arms: arrived }) = (state.problem.arms, arrivals);
    check_saved_arms(&arrived, arms)?;
    require!(arrived.is_empty() || state.periods().is_some(), "its rewards do not fit its method");
    state.arrivals = Arrivals { label, room, ..Arrivals::default() };
    for (metric, record) in metrics.into_iter().enumerate() {
        state.totals[metric] = record.totals.read(arms)?;
        for (&arm, rewards) in arrived.iter().zip(record.arrivals.read(arrived.len())?) {
            state.arrivals.rewards.entry(arm).or_default().push(rewards);
        }
        match (record.history, record.pooled, state.pooled.get_mut(metric)) {
            (None, Some(record), Some(pooled)) => read_pooled(pooled, record, open)?,
            (Some(mut history), None, None) => {
                match &mut history {
                    // The tickets say which pulls are open.
                    HistoryRecord::Periods(record) => {
                        record.open.0.fill(0);
                        record.is_final = false;
                    }
                    HistoryRecord::Items(record) => record.holes = Holes::Pending,
                }
                state.data.metric_mut(metric).history =
                    Some(Arc::new(history.read(&state.metrics[metric])?));
            }
            _ => return Err(invalid!("its rewards do not fit its method")),
        }
        let is_same = |(own, first): (&Moments, &Moments)| own.count == first.count;
        let histories =
            state.data.metric(metric).history.as_deref().zip(state.data.history.as_deref());
        require!(
            state.totals[metric].iter().zip(&state.totals[0]).all(is_same)
                && histories.is_none_or(|(own, first)| own.has_pulls_of(first)),
            "its metrics have different pulls"
        );
    }
    state.copy_totals();
    Ok(())
}

/// Each arm's open and held pulls must lie end to end, from an open one to the end of its queue.
fn read_pooled(pooled: &mut Pooled, record: PooledRecord, open: &[Pulls]) -> Result<()> {
    let (arms, len) = (pooled.queues.len(), record.held_arms.len());
    check_lengths(arms, &[record.ends.len(), record.first_of_round.len()])?;
    check_lengths(len, &[record.held_places.len(), record.held_counts.len()])?;
    check_saved_arms(&record.round_arms, arms)?;
    for (arm, queue) in pooled.queues.iter_mut().enumerate() {
        require!(record.ends[arm] <= LAST_NUMBER, "its tickets are out of order");
        (queue.front, queue.end, queue.first_of_round) =
            (record.ends[arm], record.ends[arm], record.first_of_round[arm]);
    }
    for (&arm, rewards) in record.round_arms.iter().zip(record.round.read(record.round_arms.len())?)
    {
        pooled.queues[arm as usize].round = rewards;
    }
    pooled.heard = record.round_arms.0;
    let held = record.held.read(len)?.into_iter().enumerate().map(|(at, rewards)| {
        let pulls = Pulls {
            arm: record.held_arms[at],
            place: record.held_places[at],
            count: record.held_counts[at],
        };
        (pulls, Some(rewards))
    });
    let mut all = Vec::from_iter(held.chain(open.iter().map(|&pulls| (pulls, None))));
    all.sort_unstable_by_key(|(pulls, _)| std::cmp::Reverse((pulls.arm, pulls.place)));
    for (Pulls { arm, place, count }, rewards) in all {
        let queue = pooled.queues.get_mut(arm as usize);
        let queue =
            queue.filter(|queue| count > 0 && place.checked_add(count) == Some(queue.front));
        let queue = queue.ok_or_else(|| invalid!("its tickets are out of order"))?;
        queue.front = place;
        queue.outstanding += rewards.map_or(count, |rewards| rewards.count.min(count));
        require!(
            rewards.is_none_or(|rewards| rewards.count <= count),
            "its rewards are impossible"
        );
        if let Some(rewards) = rewards {
            pooled.hold(Pulls { arm, place, count }, rewards);
        }
    }
    let waits = |&(arm, place): &(u32, u64)| place > pooled.queues[arm as usize].front;
    require!(pooled.held.keys().all(waits), "its tickets are out of order");
    Ok(())
}

/// An item without a score has one open ticket, or else was released.
fn find_released_items(state: &mut State, open: &[Pulls]) -> Result<()> {
    let (items, mut empty) =
        (state.items().expect("arms share items"), std::collections::BTreeSet::new());
    for (arm, column) in (0..).zip(items.columns()) {
        let before = empty.len();
        empty.extend(
            (0..).zip(column).filter(|(_, score)| score.is_nan()).map(|(item, _)| (arm, item)),
        );
        require!(
            (column.len() - (empty.len() - before)) as u64 == state.totals[0][arm as usize].count
                && state.item_count.is_none_or(|count| column.len() as u64 <= count),
            "its scores do not fit its items"
        );
    }
    let mut cells = open
        .iter()
        .flat_map(|pulls| (pulls.place..).take(pulls.count as usize).map(|item| (pulls.arm, item)));
    require!(cells.all(|cell| empty.remove(&cell)), "its tickets do not fit its items");
    empty.retain(|&(arm, _)| !state.problem.design.is_retired(arm));
    state.released_items = empty;
    Ok(())
}

fn read_request(state: &mut State, record: RequestRecord) -> Result<()> {
    let plan = record.plan.read(state.problem.arms)?;
    if state.pooled.is_empty() {
        for (arm, count) in record.left.read(state.problem.arms)?.pulls {
            state.round.left.set(arm, count.min(state.items_left(arm)));
        }
        (state.round.plan, state.round.has_begun) = (plan, record.has_begun);
    } else {
        state.round.restart_pooled(plan);
        state.settle_round();
    }
    Ok(())
}
