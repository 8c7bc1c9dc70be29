//! The Pareto set: the arms that no other beats on every metric. Each claim says that one arm is as
//! good as another on one metric, to within its epsilon. All ordered pairs and metrics share delta.

use super::Question;
use super::each_arm::{Board, EachArm, Rule};
use crate::Result;
use crate::bandits::evidence::claims::{Claim, Open, Prover, Shares};
use crate::bandits::model::fields::Fields;
use crate::bandits::model::problem::Problem;
use crate::bandits::model::verdict::Decision;
use crate::numeric::select::best_first;
use crate::numeric::sorted::{difference, locate, rising};
use crate::runtime::monitor;

/// A candidate is first tested against this many others on each side of it along the front.
const NEIGHBOURS: usize = 4;

#[derive(Clone)]
struct Pareto;

pub fn start(_: &Fields, _: &Problem) -> Result<Box<dyn Question>> {
    Ok(EachArm::boxed(Pareto))
}

/// One metric's estimates and epsilon, as shares of the estimates' range.
struct Axis {
    scores: Vec<f64>,
    epsilon: f64,
}

impl Axis {
    fn new(prover: &Prover, arms: &[u32]) -> Result<Axis> {
        let reference = prover.deepest(arms.iter().copied());
        let scores = prover.estimates(prover.problem.sign(), reference, arms)?;
        let known = || scores.iter().copied().filter(|score| score.is_finite());
        let (low, high) = (known().fold(0.0, f64::min), known().fold(0.0, f64::max));
        let epsilon = prover.problem.goal.epsilon + prover.rounding(reference, 0.0);
        let range = (high - low).max(epsilon);
        let scores = scores.iter().map(|score| (score.max(low) - low) / range).collect();
        Ok(Axis { scores, epsilon: epsilon / range })
    }
}

/// The candidates for the set, each with the arms that it appears to cover, all as indices into the
/// list of arms. An arm becomes a candidate unless an earlier one looks as good on every metric, to
/// within half of epsilon.
fn candidates(axes: &[Axis]) -> Result<Vec<(usize, Vec<usize>)>> {
    let total = |at: usize| (axes.iter().map(|axis| axis.scores[at]).sum(), at as u32);
    let mut chosen: Vec<(usize, Vec<usize>)> = Vec::new();
    for at in best_first((0..axes[0].scores.len()).map(total).collect())? {
        let at = at as usize;
        let slack = |own: usize| {
            let on_axis = |axis: &Axis| axis.scores[own] - axis.scores[at] + axis.epsilon / 2.0;
            axes.iter().map(on_axis).fold(f64::INFINITY, f64::min)
        };
        match chosen.iter_mut().map(|own| (slack(own.0), own)).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((slack, (_, covered))) if slack >= 0.0 => covered.push(at),
            _ => chosen.push((at, Vec::new())),
        }
    }
    Ok(chosen)
}

/// Tests a candidate against the sorted `rivals`. Returns those that it is proved to be as good as on
/// no metric, which are its threats, and those that it covers on every metric.
fn threats_and_covered(
    provers: &[Prover],
    shares: Shares,
    candidate: u32,
    rivals: &[u32],
) -> Result<[Vec<u32>; 2]> {
    monitor::poll()?;
    let mut matched = vec![0; rivals.len()];
    for prover in provers {
        let claim = Claim::at_least(-prover.problem.sign(), -prover.problem.goal.epsilon, shares);
        let proved = prover.proved(claim, Some(candidate), rivals)?;
        locate(rivals, &proved, |_, at, _| matched[at] += 1);
    }
    Ok([0, provers.len()].map(|metrics| {
        rivals.iter().zip(&matched).filter(|x| *x.1 == metrics).map(|x| *x.0).collect()
    }))
}

impl Rule for Pareto {
    const IS_SEPARABLE: bool = false;

    fn favourable(&self) -> Decision {
        Decision::Selected
    }

    fn decide(&mut self, provers: &[Prover], board: &mut Board) -> Result<Vec<Open>> {
        let (arms, problem) = (board.still_undecided(), provers[0].problem);
        let pairs = problem.arms as f64 * (problem.arms as f64 - 1.0);
        let shares = Shares::among(problem, pairs * provers.len() as f64, 2 * provers.len());
        let axes: Vec<Axis> =
            provers.iter().map(|prover| Axis::new(prover, &arms)).collect::<Result<_>>()?;
        let candidates = candidates(&axes)?;
        let on_first_axis = |&(at, _): &(usize, _)| (axes[0].scores[at], arms[at]);
        let front = best_first(candidates.iter().map(on_first_axis).collect())?;
        let [mut is_threat, mut is_threatened, mut is_covered, mut is_dominated] =
            [(); 4].map(|()| vec![false; problem.arms]);
        let flag = |flags: &mut [bool], arms: &[u32]| {
            arms.iter().for_each(|&arm| flags[arm as usize] = true)
        };
        let flagged = |flags: &[bool], arms: &[u32]| {
            Vec::from_iter(arms.iter().copied().filter(|&arm| flags[arm as usize]))
        };
        // Most threats are neighbours. A candidate with one need not be tested against candidates
        // that are already known as threats, which on a long front saves nearly every test.
        for (place, &candidate) in front.iter().enumerate() {
            let near = front.iter().take(place + 1 + NEIGHBOURS);
            let near = rising(near.skip(place.saturating_sub(NEIGHBOURS)).copied());
            let [threats, _] = threats_and_covered(provers, shares, candidate, &near)?;
            is_threatened[candidate as usize] = !threats.is_empty();
            flag(&mut is_threat, &threats);
        }
        let front = rising(front);
        let unknown = difference(&arms, &flagged(&is_threat, &front));
        for &candidate in &front {
            let rivals = if is_threatened[candidate as usize] { &unknown } else { &arms };
            let [threats, covered] = threats_and_covered(provers, shares, candidate, rivals)?;
            is_threatened[candidate as usize] |= !threats.is_empty();
            flag(&mut is_threat, &threats);
            flag(&mut is_covered, &covered);
            if !is_threatened[candidate as usize] {
                board.mark(&[candidate], Decision::Selected);
                flag(&mut is_dominated, &covered);
            }
        }
        let anchors = flagged(&is_threatened, &front);
        let threats = Open::new(None, flagged(&is_threat, &arms));
        let mut open = Vec::from_iter(threats.map(|threats| Open { anchors, ..threats }));
        for (own, covered) in &candidates {
            let uncovered = covered.iter().map(|&at| arms[at]).filter(|&x| !is_covered[x as usize]);
            open.extend(Open::new(Some(arms[*own]), rising(uncovered)));
        }
        board.mark(&difference(&flagged(&is_dominated, &arms), &front), Decision::Dominated);
        Ok(open)
    }

    fn disproved(&self, provers: &[Prover], board: &Board, shares: Shares) -> Result<Vec<u32>> {
        for arm in board.with(Decision::Selected) {
            monitor::poll()?;
            let mut rivals = provers[0].problem.active_arms();
            for prover in provers {
                let claim =
                    Claim::more_than(prover.problem.sign(), prover.problem.goal.epsilon, shares);
                rivals = prover.proved(claim, Some(arm), &rivals)?;
            }
            if !rivals.is_empty() {
                return Ok(vec![arm]);
            }
        }
        Ok(Vec::new())
    }
}
