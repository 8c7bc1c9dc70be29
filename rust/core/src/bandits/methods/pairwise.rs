//! The one loop that serves every question: test its claims, and pull the arms of those that are open.
//! Arms are compared like for like, within periods in which both ran or on items that both took.

use super::{Method, SavedState};
use crate::Result;
use crate::bandits::data::{Data, Reads};
use crate::bandits::evidence::claims::{Prover, Test};
use crate::bandits::evidence::refutation::{self, Refutation};
use crate::bandits::model::batch::Part;
use crate::bandits::model::caps::pull_cap;
use crate::bandits::model::design::Pairing;
use crate::bandits::model::fields::Fields;
use crate::bandits::model::noise::Noise;
use crate::bandits::model::problem::Problem;
use crate::bandits::model::verdict::{Decision, Ending, Verdict};
use crate::bandits::question::{self, Question};
use crate::bandits::sampling;
use crate::numeric::picks::Slot;
use crate::runtime::memory;

/// A simulation bounds each arm by itself, which takes linear time, once this many arms are on each
/// side of the cut, or once there are twice as many for a question that has no cut.
const MANY_ARMS: usize = 256;
/// `Above` compares no two arms, so periods save it no pulls. They only sharpen the differences and
/// ranks that a result reports, and a simulation keeps them for up to this many arms.
const FEW_ARMS: usize = 64;

pub struct Pairwise {
    question: Box<dyn Question>,
    /// What it reads of real data, and of arms whose means stay put.
    reads: (Reads, Reads),
    /// One for each metric, from the time that it first sees data.
    tests: Vec<Test>,
    round: Vec<(Vec<Slot>, Vec<f64>)>,
    ending: Option<Ending>,
}

pub fn check_shared_items(problem: &Problem) -> Result<()> {
    let (noise, rewards) = match problem.noise {
        Noise::Poisson => ("PoissonNoise()", "counts"),
        Noise::Exponential => ("ExponentialNoise()", "rewards"),
        _ => return Ok(()),
    };
    require!(
        problem.design.pairing == Pairing::Independent,
        "{noise} says nothing of how two {rewards} on one item go together; with shared items \
         use Bounded(0, most, clip=True) or UnknownVariance()"
    );
    Ok(())
}

pub fn start(_: &Fields, problem: &Problem) -> Result<Box<dyn Method>> {
    memory::require_room(problem.arms as u128 * 64, "comparing so many arms")?;
    let (reads, active) = (reads(problem)?, problem.active_arms());
    let is_trivial = problem.question.is_best() && active.len() == problem.goal.m;
    Ok(Box::new(Pairwise {
        question: question::start(problem)?,
        reads,
        tests: Vec::new(),
        round: sampling::first_round(problem, &active).by_tile(problem.arms),
        ending: is_trivial.then_some(Ending::Proved),
    }))
}

/// Whether it keeps real data by period or by item, rather than pooled.
pub fn compares_pairs(problem: &Problem) -> bool {
    reads(problem).is_ok_and(|reads| reads.0 == Reads::History)
}

fn reads(problem: &Problem) -> Result<(Reads, Reads)> {
    let (mut refusal, mut can_pool, mut is_exponential) = (Ok(()), true, false);
    for metric in (0..problem.metric_count()).map(|metric| problem.metric(metric)) {
        if problem.design.set_size().is_none() {
            metric.check_interval_pulls()?;
        }
        refusal = refusal.and_then(|()| check_shared_items(&metric));
        is_exponential |= matches!(metric.noise, Noise::Exponential);
        can_pool &= metric.noise.family().is_ok();
    }
    let (is_best, m) = (problem.question.is_best(), problem.goal.m);
    // On shared items, some noises have no bound on a difference. The ladder then finds the best m,
    // but nothing else.
    let needs_pooling = refusal.is_err() && !(is_best && problem.design.control.is_none());
    if can_pool && (needs_pooling || is_exponential && problem.design.was_pooled) {
        return Ok((Reads::Totals, Reads::Totals));
    }
    refusal?;
    let width = if is_best { m.min(problem.arms - m) } else { problem.arms / 2 };
    let is_wide = width >= MANY_ARMS || problem.question.name == "Above" && problem.arms > FEW_ARMS;
    let pools =
        can_pool && (is_wide || is_exponential) && problem.design.pairing == Pairing::Independent;
    Ok((Reads::History, if pools { Reads::Totals } else { Reads::History }))
}

/// Calls `task` with a prover for each metric.
fn with_provers<R>(
    tests: &mut Vec<Test>,
    problem: &Problem,
    data: &Data,
    task: impl FnOnce(&[Prover]) -> Result<R>,
) -> Result<R> {
    let metrics = Vec::from_iter((0..problem.metric_count()).map(|metric| problem.metric(metric)));
    for (at, metric) in metrics.iter().enumerate().skip(tests.len()) {
        tests.push(Test::new(metric, data.metric(at))?);
    }
    let prover = |at: usize| Prover::new(&metrics[at], data.metric(at), &tests[at], metrics.len());
    task(&(0..metrics.len()).map(prover).collect::<Result<Vec<_>>>()?)
}

/// Looks for a verdict that all the data so far show to be wrong.
pub fn check_verdicts(
    problem: &Problem,
    data: &Data,
    decisions: &[Decision],
) -> Result<Option<Refutation>> {
    let (question, mut strict) = (question::start(problem)?, problem.clone());
    strict.goal.delta = refutation::RISK;
    let arms = with_provers(&mut Vec::new(), &strict, data, |provers| {
        question.disproved(provers, decisions)
    })?;
    Ok(arms.first().map(|&arm| Refutation::Disproved { arm }))
}

impl Method for Pairwise {
    fn reads(&self) -> Reads {
        self.reads.0
    }

    fn begin_simulation(&mut self, _: u64) -> Reads {
        self.reads.1
    }

    fn ask(&mut self, _: &Problem) -> Vec<Part<'_>> {
        Part::of_tiles(&self.round)
    }

    fn tell(&mut self, problem: &Problem, data: &Data, _: Option<&[&[Slot]]>) -> Result<()> {
        let has_open_tickets =
            data.history.as_ref().is_some_and(|history| history.has_open_tickets());
        self.ending = with_provers(&mut self.tests, problem, data, |provers| {
            // An arm that has taken a whole set can come back without a pull, and must be ranked first.
            for _ in 0..4 {
                let agenda = self.question.review(provers)?;
                if agenda.open.is_empty() {
                    return Ok(Some(Ending::Proved));
                }
                let round = sampling::next_round(&provers[0], &agenda);
                let cap = pull_cap(problem.goal.epsilon);
                if round
                    .pulls
                    .iter()
                    .any(|&(arm, count)| count > cap.saturating_sub(provers[0].depth(arm)))
                {
                    break;
                }
                self.round = round.by_tile(problem.arms);
                if !round.pulls.is_empty() || has_open_tickets {
                    return Ok(None);
                }
            }
            Ok(Some(Ending::Capped))
        })?;
        Ok(())
    }

    fn save(&self) -> SavedState {
        SavedState { proof: Fields::default(), tuning: self.question.save() }
    }

    fn restore_tuning(&mut self, problem: &Problem, tuning: Fields) -> Result<()> {
        self.question.restore(problem, tuning)
    }

    fn has_stopped(&self) -> bool {
        self.ending.is_some()
    }

    fn verdict(&mut self, problem: &Problem, data: &Data) -> Result<Verdict> {
        let is_settled = self.ending == Some(Ending::Proved);
        let mut verdict = with_provers(&mut self.tests, problem, data, |provers| {
            self.question.verdict(provers, is_settled)
        })?;
        if verdict.ending == Ending::Unfinished {
            verdict.ending = self.ending.unwrap_or(Ending::Unfinished);
        }
        Ok(verdict)
    }

    fn answer(&mut self, problem: &Problem, data: &Data) -> Result<(Vec<u32>, Ending)> {
        match self.question.leaders().filter(|_| self.ending == Some(Ending::Proved)) {
            Some(leaders) => Ok((leaders.to_vec(), Ending::Proved)),
            None => self.verdict(problem, data).map(|verdict| (verdict.selected, verdict.ending)),
        }
    }
}
