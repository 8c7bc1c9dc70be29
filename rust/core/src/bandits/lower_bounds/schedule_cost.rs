//! What each fixed-schedule method will pull, without running it. The rounds' sizes are fixed, but
//! which arms survive them depends on the means.

use crate::Result;
use crate::bandits::Problem;
use crate::bandits::methods::elimination::{Quota, Schedule, ScheduleRules};
use crate::numeric::block::BLOCK;
use crate::numeric::reduce::{self, by_tile};
use crate::runtime::parallel;
use std::ops::Range;

/// The least and the most pulls in all.
pub type Pulls = (u128, u128);

/// `falling` holds the problem's variances from the largest down.
pub(super) fn all(problem: &Problem, falling: &[f64]) -> Result<Vec<(Schedule, Pulls)>> {
    use Schedule::*;
    let of = |schedule| Ok((schedule, pulls(schedule, problem, falling)?));
    [WNElim, Shortlist, MedElim, VMedElim, AdaptedMedElim].into_iter().map(of).collect()
}

/// The plan's groups that have arms, with their stretches of `falling`.
pub(super) fn groups(
    plan: &ScheduleRules,
    problem: &Problem,
    falling: &[f64],
) -> Vec<(usize, Range<usize>)> {
    let group_of = |variance| plan.grouping(problem).map_or(0, |grouping| grouping.group(variance));
    let (mut groups, mut start) = (Vec::new(), 0);
    while let Some(group) = falling.get(start).map(|&variance| group_of(variance)) {
        let end = falling.partition_point(|&variance| group_of(variance) >= group);
        groups.push((usize::from(group), std::mem::replace(&mut start, end)..end));
    }
    groups
}

fn pulls(schedule: Schedule, problem: &Problem, falling: &[f64]) -> Result<Pulls> {
    let plan = ScheduleRules::new(schedule, problem)?;
    if problem.goal.m == problem.arms {
        return Ok((0, 0));
    }
    let groups = groups(&plan, problem, falling);
    let mut sizes = vec![0; groups[0].0 + 1];
    groups.iter().for_each(|(group, span)| sizes[*group] = span.len());
    problem.check_pulls(plan.worst_case_pulls(problem, &sizes))?;
    // The cheapest survivors are the steadiest, and the dearest the noisiest.
    let (mut totals, mut finalists, mut rounds) = ([0; 2], [Vec::new(), Vec::new()], 0);
    for (group, span) in groups {
        let (arms, mut size, mut level) = (&falling[span.clone()], span.len(), 0);
        let extremes = |size| [&arms[arms.len() - size..], &arms[..size]];
        while plan.halves(problem, level, group, size) {
            for (total, arms) in totals.iter_mut().zip(extremes(size)) {
                *total += cost(plan.halving_quota(problem, level), arms)?;
            }
            (size, level) = (plan.survivors(problem, level, group, size), level + 1);
        }
        finalists
            .iter_mut()
            .zip(extremes(size))
            .for_each(|(finalists, arms)| finalists.extend(arms));
        rounds = rounds.max(level);
    }
    if !plan.has_final() {
        return Ok(totals.into());
    }
    for (total, arms) in totals.iter_mut().zip(&finalists) {
        *total += cost(plan.final_quota(by_tile(arms, reduce::sum)?, rounds), arms)?;
    }
    // The final's total rises with each variance only before each arm's count is rounded up.
    let slack = if finalists[0] == finalists[1] { 0 } else { finalists[0].len() as u128 };
    Ok((totals[0].saturating_sub(slack), totals[1] + slack))
}

fn cost(quota: Quota, variances: &[f64]) -> Result<u128> {
    let tiles = parallel::map_tiles(variances.len(), |tile| {
        Ok(variances[tile]
            .chunks(BLOCK)
            .map(|block| reduce::total(&quota.counts(block)))
            .sum::<u128>())
    })?;
    Ok(tiles.into_iter().sum())
}
