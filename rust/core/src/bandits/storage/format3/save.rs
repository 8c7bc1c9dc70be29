//! An experiment as a record.

use super::*;
use crate::bandits::data::pooled::Pooled;
use crate::bandits::drivers::experiment::Experiment;
use crate::bandits::drivers::experiment::state::{State, Status};
use crate::bandits::methods::SavedState;
use crate::bandits::model::fields::Fields;
use crate::runtime::memory;

pub fn record(experiment: &Experiment, notes: Fields) -> Result<ExperimentRecord> {
    let state @ State { problem, spec, round, arrivals, .. } = &experiment.state;
    memory::require_room(
        (problem.arms * state.metrics.len()) as u128 * 200,
        "saving so many arms",
    )?;
    let metric = |metric: usize| {
        let history = state.data.metric(metric).history.as_deref();
        Ok(MetricRecord {
            totals: MomentsRecord::of(state.totals[metric].iter()),
            history: history.map(|history| HistoryRecord::of(history, problem.arms)).transpose()?,
            pooled: state.pooled.get(metric).map(pooled),
            arrivals: MomentsRecord::of(arrivals.rewards.values().map(|rewards| &rewards[metric])),
        })
    };
    Ok(ExperimentRecord {
        problem: Settings::of(problem.to_fields())?,
        method: MethodRecord {
            name: spec.name.clone(),
            settings: Settings::of(spec.settings.clone())?,
        },
        item_count: state.item_count,
        notes: Settings::of(notes)?,
        lineage: LineageRecord::of(&experiment.lineage),
        answer: match &state.status {
            Status::Stopped(verdict) => Some(Settings::of(verdict.to_fields())?),
            Status::Running(_) => None,
        },
        memory: method_memory(state)?,
        request: RequestRecord {
            plan: PullsRecord::of(round.plan.pulls.iter().copied()),
            // With pooled rewards it follows from the rest.
            left: PullsRecord::of(round.left.iter().take_while(|_| state.pooled.is_empty())),
            has_begun: round.has_begun,
        },
        rounds: state.rounds,
        unseen: state.unseen,
        metrics: (0..state.metrics.len()).map(metric).collect::<Result<_>>()?,
        labels: state.labels.clone(),
        single_labels: state
            .single_labels
            .iter()
            .map(|(label, arms)| (label.clone(), arms.iter().copied().collect()))
            .collect(),
        arrivals: ArrivalsRecord {
            label: arrivals.label.clone(),
            room: arrivals.room,
            arms: arrivals.rewards.keys().copied().collect(),
        },
        tickets: open_tickets(state)?,
    })
}

pub fn method_memory(state: &State) -> Result<Option<MemoryRecord>> {
    let Status::Running(method) = &state.status else { return Ok(None) };
    let SavedState { proof, tuning } = method.save();
    Ok(Some(MemoryRecord { proof: Settings::of(proof)?, tuning: Settings::of(tuning)? }))
}

pub fn pooled(Pooled { queues, held, heard, .. }: &Pooled) -> PooledRecord {
    let heard = crate::numeric::sorted::rising(heard.iter().copied());
    PooledRecord {
        ends: queues.iter().map(|queue| queue.end).collect(),
        first_of_round: queues.iter().map(|queue| queue.first_of_round).collect(),
        round: MomentsRecord::of(heard.iter().map(|&arm| &queues[arm as usize].round)),
        round_arms: Array(heard),
        held_arms: held.keys().map(|key| key.0).collect(),
        held_places: held.keys().map(|key| key.1).collect(),
        held_counts: held.values().map(|value| value.0).collect(),
        held: MomentsRecord::of(held.values().map(|value| &value.1)),
    }
}

fn open_tickets(&State { ref tickets, filling_group, .. }: &State) -> Result<TicketsRecord> {
    let runs: usize = tickets.batches.values().map(|batch| batch.runs.len()).sum();
    memory::require_room(runs as u128 * 256, "saving so many open tickets")?;
    let mut record = TicketsRecord { issued: tickets.issued, filling_group, ..Default::default() };
    tickets
        .batches
        .values()
        .for_each(|batch| record.push(batch, tickets.open_within(batch.span())));
    Ok(record)
}
