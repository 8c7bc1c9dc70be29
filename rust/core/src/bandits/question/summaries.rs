//! What a result reports beside its answer, from the same tests as its verdicts.

use crate::Result;
use crate::bandits::data::Data;
use crate::bandits::evidence::claims::{Claim, Prover, Shares, Test};
use crate::bandits::evidence::pair::PairTest;
use crate::bandits::evidence::{Side, intervals};
use crate::bandits::model::problem::Problem;
use crate::numeric::sorted::difference;
use crate::runtime::parallel;

/// The range in which p-values are searched for. A smaller one is reported as the lower end.
const P_VALUES: (f64, f64) = (1e-250, 1.0 - 1e-9);
/// The relative precision of `1 - ln p`, for few arms and for very many. Rounding p-values up lets
/// many arms be tested at once.
const PRECISIONS: (f64, f64) = (1e-7, 1e-3);
/// Beyond this many arms, the rounding grows with the square of their number.
const FEW_ARMS: f64 = 40.0;

fn with_prover<R>(
    problem: &Problem,
    data: &Data,
    task: impl FnOnce(Prover) -> Result<R>,
) -> Result<R> {
    task(Prover::new(problem, data, &Test::new(problem, data)?, problem.metric_count())?)
}

/// One end of the interval for each arm's mean. If the verdicts use such intervals, these are the
/// same.
pub fn mean_ends(problem: &Problem, data: &Data, side: Side) -> Result<Vec<f64>> {
    let decides_on_them = match data.history {
        Some(_) => matches!(problem.question.name.as_str(), "Above" | "Constrained"),
        None => !problem.question.is_best() || problem.design.control.is_some(),
    };
    if !decides_on_them {
        return intervals::mean_ends(problem, data, side);
    }
    let (sign, arms) =
        (if side == Side::Lower { 1.0 } else { -1.0 }, Vec::from_iter(0..problem.arms as u32));
    let claim = Claim::at_least(sign, 0.0, Shares::of_own_means(problem));
    let bounds = with_prover(problem, data, |prover| prover.lower_bounds(claim, &arms))?;
    Ok(bounds.iter().map(|bound| sign * bound + 0.0).collect())
}

/// Anytime-valid p-values. For each arm, the least delta at which the interval for its mean, minus
/// the anchor's, excludes `null`.
pub fn p_values(
    problem: &Problem,
    data: &Data,
    anchor: Option<u32>,
    null: f64,
) -> Result<Vec<f64>> {
    let shares = if anchor.is_some() {
        Shares::against_control(problem)
    } else {
        Shares::of_own_means(problem)
    };
    let (finest, coarsest) = PRECISIONS;
    let precision = (finest * (problem.arms as f64 / FEW_ARMS).powi(2)).clamp(finest, coarsest);
    with_prover(problem, data, |mut prover| {
        let mut p_values = vec![1.0; problem.arms];
        let arms = difference(&Vec::from_iter(0..problem.arms as u32), anchor.as_slice());
        for sign in [1.0, -1.0] {
            let mut excluded = |delta: f64, arms: &[u32]| {
                prover.delta = delta;
                prover.proved(Claim::more_than(sign, sign * null, shares), anchor, arms)
            };
            // Bisect, testing together the arms that share a bracket. The first split is at the
            // problem's own delta, so that rounding never takes a p-value to the wrong side of it.
            let mut brackets = vec![(P_VALUES, excluded(P_VALUES.1, &arms)?)];
            while let Some(((low, high), arms)) = brackets.pop() {
                let (far, near) = (1.0 - libm::log(low), 1.0 - libm::log(high));
                if arms.is_empty() || far <= near * (1.0 + precision) {
                    for arm in arms {
                        p_values[arm as usize] = high.min(p_values[arm as usize]);
                    }
                    continue;
                }
                let delta = problem.goal.delta;
                let middle = if low < delta && delta < high {
                    delta
                } else {
                    libm::exp(1.0 - (far * near).sqrt())
                };
                let below = excluded(middle, &arms)?;
                brackets.push(((middle, high), difference(&arms, &below)));
                brackets.push(((low, middle), below));
                crate::runtime::monitor::poll()?;
            }
        }
        Ok(p_values)
    })
}

/// For each arm, how many active arms are proved better, and how many worse, for all pairs at once.
pub fn proved_order(problem: &Problem, data: &Data) -> Result<[Vec<u32>; 2]> {
    let shares = Shares::equal(problem.design.share_of_a_difference(problem.arms));
    let (claim, arms) = (Claim::more_than(-problem.sign(), 0.0, shares), problem.active_arms());
    let [mut better, mut worse] = [vec![0; problem.arms], vec![0; problem.arms]];
    // These are the same bets as in the intervals for a difference, so the two agree.
    require!(data.history.is_some(), "these data have no periods or items");
    let test = Test::Pairs(PairTest::new(problem, 0.0));
    let prover = Prover::new(problem, data, &test, 1)?;
    for anchors in arms.chunks(64) {
        let beaten = parallel::map(anchors, 64 * arms.len(), |&anchor| {
            prover.proved(claim, Some(anchor), &arms)
        })?;
        for (&anchor, beaten) in anchors.iter().zip(beaten) {
            worse[anchor as usize] = beaten.len() as u32;
            beaten.iter().for_each(|&arm| better[arm as usize] += 1);
        }
        crate::runtime::monitor::poll()?;
    }
    Ok([better, worse])
}
