//! What a table of scores already collected proves.

use crate::Result;
use crate::bandits::drivers::outcome::{Evidence, Identification};
use crate::bandits::methods::ladder::Ladder;
use crate::bandits::model::moments::Moments;
use crate::bandits::model::problem::Problem;
use crate::bandits::model::tally::Tally;
use crate::bandits::model::verdict::{Ending, Verdict};
use crate::numeric::reduce::first_failure;
use crate::runtime::parallel::{self, TILE};

/// A table with a column for each arm, NaN where a score is absent.
#[derive(Clone, Copy)]
pub struct Scores<'a> {
    pub values: &'a [f64],
    /// Whether `values` holds one column after another, rather than one row after another.
    pub by_column: bool,
}

/// `name` says how to refer to a column in a message.
pub fn certify(
    problem: &Problem,
    scores: Scores,
    name: impl Fn(usize) -> String,
) -> Result<Identification> {
    let (Scores { values, by_column }, arms) = (scores, problem.arms);
    let (rows, admits) = (values.len() / arms, problem.noise.admits());
    if let Some(at) = first_failure(values, move |score| admits(score) | score.is_nan())? {
        let (row, arm) = if by_column { (at % rows, at / rows) } else { (at / arms, at % arms) };
        let rule = problem.noise.rule();
        return Err(invalid!("scores[{row}, {}] is {:?}; {rule}", name(arm), values[at]));
    }
    let values = problem.noise.cut_to_range(values)?;
    let width = (64 * TILE / rows.max(1)).clamp(8, 1024);
    let strips = parallel::map(parallel::spans(arms, width), values.len(), |strip| {
        let mut columns = vec![Moments::default(); strip.len()];
        let (row_step, arm_step) = if by_column { (1, rows) } else { (arms, 1) };
        for block in parallel::spans(rows, 64) {
            for (arm, moments) in strip.clone().zip(&mut columns) {
                let column = block.clone().map(|row| values[row * row_step + arm * arm_step]);
                column.filter(|score| !score.is_nan()).for_each(|score| moments.add(1, score, 0.0));
            }
        }
        Ok(columns)
    })?;
    let mut tally = Tally::new(problem)?;
    for (arm, moments) in strips.iter().flatten().enumerate() {
        tally.set(arm, moments, problem.noise.range());
    }
    let verdict = Ladder::judge_data(problem, &tally)?;
    // No epsilon was asked for, so any finite one is an answer.
    let ending = if verdict.epsilon.is_finite() { Ending::Proved } else { Ending::Unfinished };
    Ok(Identification {
        verdict: Verdict { ending, ..verdict },
        total_pulls: tally.pulls.iter().map(|&pulls| u128::from(pulls)).sum(),
        rounds: 1,
        evidence: Evidence::Pooled(tally),
    })
}
