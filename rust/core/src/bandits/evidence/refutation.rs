//! Checks of the data against what an answer assumes. If the assumptions hold, they raise a false
//! alarm in under one run in 10,000.

use super::Side;
use super::intervals::mean_ends;
use super::pair::PairTest;
use crate::Result;
use crate::bandits::data::Data;
use crate::bandits::data::history::{Counted, History, Periods, Terms};
use crate::bandits::data::moments::Moments;
use crate::bandits::model::noise::Noise;
use crate::bandits::model::problem::Problem;
use crate::numeric::block::BLOCK;
use std::f64::consts::LN_10;

/// The false-alarm probability of each of the three checks.
pub const RISK: f64 = 3e-5;

#[derive(Clone, Copy, Debug)]
pub enum Refutation {
    /// An arm's variance, and the most that the noise allows it.
    Variance { arm: u32, seen: f64, allowed: f64 },
    /// Each of two arms is far ahead of the other in many periods.
    Scatter { arm: u32, rival: u32 },
    /// At least m arms, `rival` among them, are better than a selected one by more than epsilon.
    Overtaken { arm: u32, rival: u32 },
    /// Later data prove an arm's verdict false.
    Disproved { arm: u32 },
    /// A sample ratio mismatch: an arm's visitors, and how many the intended split would give it.
    Split { arm: u32, seen: f64, expected: f64 },
}

/// Looks for an arm whose variance is far above what the noise allows. Where there are periods,
/// only the variance within them counts, since means may move between them.
pub fn check_variances(
    problem: &Problem,
    data: &Data,
    pooled: impl Fn(usize) -> Moments,
) -> Option<Refutation> {
    if problem.noise.has_range() || matches!(problem.noise, Noise::UnknownVariance(_)) {
        return None;
    }
    let (noise, level) = (&problem.noise, libm::log(problem.arms as f64 / RISK));
    let mut arms = 0..problem.arms as u32;
    let Some(History::Periods(periods)) = data.history.as_deref() else {
        return arms
            .find_map(|arm| check_arm(noise, arm, [pooled(arm as usize)].into_iter(), level));
    };
    // This arm is chosen from the data, so its check takes a union bound over all pairs.
    let deepest = arms.clone().max_by_key(|&arm| data.tally.pulls[arm as usize])?;
    let pair_level = level + libm::log(problem.arms as f64);
    arms.find_map(|arm| {
        check_arm(noise, arm, periods.answers(arm).copied(), level)
            .or_else(|| check_scatter(noise, periods, [deepest, arm], pair_level))
    })
}

/// Checks the variance where periods show none of their own: those of single rewards, and totals
/// without squares. Too much variance then makes the gap between two arms swing both ways.
///
/// While the arms keep their order, the worse is three standard deviations ahead in at most a
/// fraction `e^-4.5` of periods. A product with a factor of 10 for each such period grows by at
/// most 1.1 a period on average, and Ville's inequality bounds it.
fn check_scatter(
    noise: &Noise,
    periods: &Periods,
    arms: [u32; 2],
    level: f64,
) -> Option<Refutation> {
    let (mut count, mut ahead) = (0.0, [0f64; 2]);
    for pair @ [own, other] in periods.shared_answers(arms[0], arms[1]) {
        if pair.iter().any(|answers| answers.count == 0 || answers.squares > 0.0) {
            continue;
        }
        let [ours, theirs] = pair.map(|answers| answers.count as f64);
        let proxy = match noise {
            Noise::SubGaussian(variances) => {
                variances.get(arms[0]) / ours + variances.get(arms[1]) / theirs
            }
            Noise::Exponential => {
                own.mean().max(other.mean()).powi(2) * (1.0 / ours + 1.0 / theirs)
            }
            // Given their total, the counts are binomial.
            _ => (own.sum() + other.sum()) * (0.5 / ours + 0.5 / theirs).powi(2),
        };
        let gap = own.mean() - other.mean();
        count += 1.0;
        ahead[usize::from(gap < 0.0)] +=
            f64::from(gap * gap > 9.0 * proxy + (1e-7 * own.mean()).powi(2));
    }
    let is_refuted = ahead[0].min(ahead[1]) * LN_10 > 0.096 * count + level;
    is_refuted.then_some(Refutation::Scatter { arm: arms[0], rival: arms[1] })
}

/// For a variance proxy v, `exp(Q / (10 v))` grows by at most `0.8^(-1/2)` a reward on average,
/// where Q is the centred squares. So by Ville's inequality Q / v stays below 1.12 a reward plus
/// `10 level`. Poisson and exponential rewards have heavier tails, and get wider margins.
fn check_arm(
    noise: &Noise,
    arm: u32,
    groups: impl Iterator<Item = Moments>,
    level: f64,
) -> Option<Refutation> {
    let (mut freedom, mut squares, mut expected, mut largest, mut rounding) =
        (0.0, 0.0, 0.0, 0f64, 0.0);
    for group in groups.filter(|group| group.count > 1) {
        let (count, mean) = (group.count as f64 - 1.0, group.mean());
        let variance = match noise {
            Noise::SubGaussian(variances) => variances.get(arm),
            Noise::Poisson => mean,
            Noise::Exponential => mean * mean,
            Noise::Bounded { .. } | Noise::Bernoulli | Noise::UnknownVariance(_) => return None,
        };
        (freedom, squares, expected) =
            (freedom + count, squares + group.squares, expected + count * variance);
        // Allows for rewards that were stored in single precision.
        (largest, rounding) = (largest.max(variance), rounding + count * (1e-7 * mean).powi(2));
    }
    let most = match noise {
        Noise::Poisson => 1.25 * expected + 15.0 * level * largest.max(1.0),
        Noise::Exponential => 1.5 * expected + 3.0 * level * level * largest,
        _ => 1.25 * expected + 10.0 * level * largest + rounding,
    };
    (squares > most).then(|| Refutation::Variance {
        arm,
        seen: squares / freedom,
        allowed: expected / freedom,
    })
}

/// Looks for one of the m selected arms that the data so far prove to be a wrong answer.
pub fn check_answer(
    problem: &Problem,
    data: &Data,
    selected: &[u32],
) -> Result<Option<Refutation>> {
    let (goal, sign) = (problem.goal, problem.sign());
    let active = problem.active_arms();
    let overtaken = |arm: u32, better: Vec<u32>| {
        let rival = *better
            .iter()
            .find(|rival| !selected.contains(rival))
            .filter(|_| better.len() >= goal.m)?;
        Some(Refutation::Overtaken { arm, rival })
    };
    if data.history.is_none() {
        let mut strict = problem.clone();
        strict.goal.delta = RISK;
        let [worst, best] =
            if goal.minimize { [Side::Upper, Side::Lower] } else { [Side::Lower, Side::Upper] };
        let (worst, best) = (mean_ends(&strict, data, worst)?, mean_ends(&strict, data, best)?);
        let best_case =
            |arm: &&u32| crate::numeric::elementary::ordered(sign * best[**arm as usize]);
        let &arm = selected.iter().min_by_key(best_case).expect("m is at least 1");
        let is_better =
            |&rival: &u32| sign * (worst[rival as usize] - best[arm as usize]) > goal.epsilon;
        return Ok(overtaken(arm, active.into_iter().filter(is_better).collect()));
    }
    let (counted, test) = (Counted::new(problem, data)?, PairTest::new(problem, goal.epsilon));
    let (terms, risk) =
        (Terms::worst_case(&problem.noise, -sign), RISK / (problem.arms as f64).powi(2));
    // An answer is wrong only if its weakest arm is, so testing the few that look weakest is
    // enough.
    let mut suspects =
        Vec::from_iter(counted.estimates(selected[0], selected).into_iter().zip(selected));
    suspects.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(suspects.iter().take(4).find_map(|&(_, &arm)| {
        let mut better = Vec::new();
        for rivals in active.chunks(BLOCK) {
            let contrasts = counted.contrasts(terms, arm, rivals);
            let flags =
                test.rules_out(contrasts.iter().map(|contrast| (contrast, goal.epsilon)), risk);
            let is_better = |lane: usize| {
                let contrast = &contrasts[lane];
                flags[lane] == 1
                    && contrast.sum > goal.epsilon * contrast.count
                    && counted.passes_skewness_guard(arm, rivals[lane])
            };
            better
                .extend((0..rivals.len()).filter(|&lane| is_better(lane)).map(|lane| rivals[lane]));
        }
        overtaken(arm, better)
    }))
}
