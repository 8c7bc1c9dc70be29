//! The intervals that a result reports. Each kind holds for all arms and at all times at once,
//! except with probability delta. They are in the rewards' own direction, whatever the goal's.

use super::pair::PairTest;
use super::{Side, interval_ends};
use crate::Result;
use crate::bandits::model::data::Data;
use crate::bandits::model::history::{Counted, Terms};
use crate::bandits::model::noise::Noise;
use crate::bandits::model::problem::Problem;
use crate::runtime::parallel;

/// With a control, the share of delta for its mean beside each arm. Differences have the rest.
const FOR_CONTROL_MEANS: f64 = 0.1;

/// One end of the interval for each arm's mean.
pub fn mean_ends(problem: &Problem, data: &Data, side: Side) -> Result<Vec<f64>> {
    let mut shared = problem.clone();
    shared.goal.delta *= problem.design.share_of_intervals(problem.arms);
    let needs_history = data.history.as_ref().is_some_and(|history| {
        history.has_open_tickets()
            || problem.design.set_size().is_some()
            || matches!(problem.noise, Noise::UnknownVariance)
    });
    if !needs_history {
        let tally = &data.tally;
        return interval_ends(&shared, &tally.pulls, &tally.means, &tally.squares, side);
    }
    let each = Vec::from_iter((0..problem.arms as u32).map(|arm| (arm, arm)));
    ends(problem, data, &each, side, shared.goal.delta / (2.0 * problem.arms as f64), true)
}

/// One end of the interval for the first arm's mean less the second's, for each pair. `data` must
/// have a history.
pub fn difference_ends(
    problem: &Problem,
    data: &Data,
    pairs: &[(u32, u32)],
    side: Side,
) -> Result<Vec<f64>> {
    let (design, arms) = (&problem.design, problem.arms as f64);
    let share = match design.added {
        0 => design.share_among_first(arms * (arms - 1.0)),
        _ => design.share_of_any_pair(problem.arms) / 2.0,
    };
    let kept = if design.control.is_some() { 1.0 - FOR_CONTROL_MEANS } else { 1.0 };
    ends(problem, data, pairs, side, kept * share * problem.goal.delta, false)
}

/// For each pair, one end of the interval for the first arm's mean over the periods or items that
/// the two share. The first arm must be the control. They hold together with the differences.
pub fn control_ends(
    problem: &Problem,
    data: &Data,
    pairs: &[(u32, u32)],
    side: Side,
) -> Result<Vec<f64>> {
    let share = problem.design.share_of_intervals(problem.arms) / (2.0 * problem.arms as f64);
    ends(problem, data, pairs, side, FOR_CONTROL_MEANS * share * problem.goal.delta, true)
}

/// For each pair, the first arm's mean less the second's and the second's own, over the periods or
/// items that the two share; or NaN if there are none. Missing rewards count as the worst.
pub fn shared_means(problem: &Problem, data: &Data, pairs: &[(u32, u32)]) -> Result<Vec<[f64; 2]>> {
    let (counted, sign) = (Counted::new(problem, data)?, problem.sign());
    let (terms, baseline) = (Terms::for_ranking(&problem.noise, sign), baseline(&problem.noise));
    parallel::map(pairs, counted.work(pairs.len()), |&(arm, other)| {
        let mean = |terms, arm, other| {
            let contrast = counted.contrasts(terms, arm, &[other])[0];
            sign * contrast.sum / contrast.count
        };
        Ok([mean(terms, arm, other), baseline + mean(terms.against_constant(baseline), other, arm)])
    })
}

/// What to measure one arm's rewards from, so that they lie within the range of a difference.
fn baseline(noise: &Noise) -> f64 {
    if noise.has_range() { noise.range().0 } else { 0.0 }
}

fn ends(
    problem: &Problem,
    data: &Data,
    pairs: &[(u32, u32)],
    side: Side,
    risk: f64,
    is_of_first_alone: bool,
) -> Result<Vec<f64>> {
    let (counted, test) = (Counted::new(problem, data)?, PairTest::new(problem, 0.0)?);
    let (sign, (low, high)) = (if side == Side::Lower { 1.0 } else { -1.0 }, problem.noise.range());
    let terms = Terms::worst_case(&problem.noise, sign);
    let end = |&(arm, other): &(u32, u32)| {
        let baseline = is_of_first_alone.then(|| baseline(&problem.noise));
        let terms = baseline.map_or(terms, |baseline| terms.against_constant(baseline));
        let contrast = counted.contrasts(terms, arm, &[other])[0];
        let is_guarded =
            counted.passes_skewness_guard(arm, if is_of_first_alone { arm } else { other });
        let end =
            sign * if is_guarded { test.lower_bound(&contrast, risk) } else { contrast.certain };
        match baseline {
            Some(baseline) => (baseline + end).clamp(low, high),
            None if arm == other => 0.0,
            None => end,
        }
    };
    let blocks = parallel::map(pairs.chunks(64), 1024 * pairs.len(), |pairs| {
        Ok(Vec::from_iter(pairs.iter().map(end)))
    })?;
    Ok(blocks.concat())
}
