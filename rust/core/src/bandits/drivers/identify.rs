//! The driver that runs a method on simulated arms.

use super::metrics::Metrics;
use super::outcome::{Evidence, Identification};
use crate::Result;
use crate::bandits::data::tally::Tally;
use crate::bandits::data::{Data, Reads};
use crate::bandits::evidence::refutation::{Refutation, check_variances};
use crate::bandits::methods::registry::MethodSpec;
use crate::bandits::methods::{Method, Report, Spent};
use crate::bandits::model::arms::Arms;
use crate::bandits::model::batch::{Order, Part, Request, width};
use crate::bandits::model::design::{Design, Pairing};
use crate::bandits::model::fields::Fields;
use crate::bandits::model::problem::{Goal, Problem};
use crate::bandits::model::simulator::{Simulator, SimulatorRun};
use crate::bandits::model::source::{Round, Source};
use crate::numeric::reduce;
use crate::runtime::{memory, monitor, parallel};

/// At epsilon 0 a tie is never resolved, so without a budget a simulator's run ends after this many
/// pulls. Built-in arms, whose pulls cost nothing, run to the methods' own caps.
const SIMULATOR_TIE_CAP: u128 = 100_000_000;

#[derive(Clone, Copy)]
pub enum Simulated<'a> {
    BuiltIn(&'a Arms),
    Function(&'a Simulator),
    /// One source for each metric. They are drawn independently.
    Metrics(&'a [Simulated<'a>]),
}

/// What to run on simulated arms.
pub struct Setup {
    pub goal: Goal,
    pub method: MethodSpec,
    /// Whether all arms of a simulator take the same items.
    pub shares_items: bool,
    /// It may hold `control`, `question` and `other_metrics`.
    pub design: Fields,
}

pub fn identify(arms: Simulated, setup: &Setup, key: u64) -> Result<Identification> {
    let problem = arms.problem(setup)?;
    let mut method = setup.method.start(&problem)?;
    let (Spent { data, total_pulls, rounds }, refutation) =
        arms.run(&mut *method, &problem, key, &monitor::report)?;
    monitor::report(total_pulls, setup.goal.budget.pulls().map(u128::from));
    let verdict = method.verdict(&problem, &data)?;
    let evidence = match data.tally.pulls.is_empty() {
        true => Evidence::in_batches(problem, method),
        false => Evidence::new(problem, data),
    };
    Ok(Identification { verdict, evidence, total_pulls, rounds, refutation })
}

impl Simulated<'_> {
    pub(super) fn problem(self, setup: &Setup) -> Result<Problem> {
        let mut design = setup.design.clone();
        let mut problem = self.problem_of(setup.goal)?.with_question_from(&mut design)?;
        let each = if let Simulated::Metrics(each) = self { each } else { &[self] };
        require!(each.len() == problem.metric_count(), "give simulated arms for each metric");
        for (metric, arms) in each.iter().enumerate().skip(1) {
            let own = arms.problem_of(problem.metric(metric).goal)?;
            require!(own.arms == problem.arms, "every metric must have the same arms");
            // Each instance in a study may have variances of its own.
            problem.other_metrics[metric - 1].noise = own.noise;
        }
        let is_paired = setup.shares_items && !matches!(self, Simulated::BuiltIn(_));
        let pairing = if is_paired { Pairing::Paired } else { Pairing::Independent };
        problem.with_design(Design { pairing, ..Design::from_fields(design)? })
    }

    pub(super) fn has_function(self) -> bool {
        match self {
            Simulated::BuiltIn(_) => false,
            Simulated::Function(_) => true,
            Simulated::Metrics(each) => each.iter().any(|arms| arms.has_function()),
        }
    }

    fn problem_of(self, goal: Goal) -> Result<Problem> {
        let problem = match self {
            Simulated::Metrics(each) => {
                return each
                    .first()
                    .ok_or_else(|| invalid!("there is no metric"))?
                    .problem_of(goal);
            }
            Simulated::BuiltIn(built_in) => {
                let problem = Problem::new(built_in.means().len(), built_in.noise().clone(), goal)?;
                problem.check_resolution("the mean", built_in.magnitude())?;
                problem
            }
            Simulated::Function(Simulator { arms, noise, .. }) => {
                memory::require_room(*arms as u128 * 160, "a simulator of so many arms")?;
                Problem::new(*arms, noise.clone(), goal)?
            }
        };
        memory::require_room(problem.arms as u128 * 48, "identifying among so many arms")?;
        Ok(problem)
    }

    /// A simulator's noise is only the user's assumption, so its data are checked against it.
    pub(super) fn run(
        self,
        method: &mut dyn Method,
        problem: &Problem,
        key: u64,
        report: Report,
    ) -> Result<(Spent, Option<Refutation>)> {
        match self {
            Simulated::BuiltIn(built_in) => {
                Ok((run_to_its_end(method, built_in, problem, key, report)?, None))
            }
            Simulated::Function(simulator) => {
                let source = simulator.begin_run(key)?;
                let spent = run_to_its_end(method, &source, problem, key, report)?;
                Ok((spent, check_run(problem, source)))
            }
            Simulated::Metrics(each) => {
                let source = Metrics::begin_run(each, key)?;
                let spent = run_to_its_end(method, &source, problem, key, report)?;
                Ok((spent, source.refutation(problem)))
            }
        }
    }
}

/// Runs a new method until it stops or has spent the budget.
pub(super) fn run_to_its_end(
    method: &mut dyn Method,
    source: &dyn Source,
    problem: &Problem,
    key: u64,
    report: Report,
) -> Result<Spent> {
    if let Some(built_in) = source.built_in_arms()
        && let Some(method) = method.pull_by_pull()
    {
        return method.run(built_in, problem, key, report);
    }
    let data = match method.begin_simulation(key) {
        Reads::Batches => Data::pooled(Tally::default()),
        reads => Data::new(problem, reads)?,
    };
    let spent = Spent { data, total_pulls: 0, rounds: 0 };
    let mut run = Simulation { source, problem, key, spent };
    let budget = problem.goal.budget.pulls().map(u128::from);
    let may_tie =
        source.built_in_arms().is_none() && budget.is_none() && problem.goal.epsilon == 0.0;
    let tie_cap = if may_tie { SIMULATOR_TIE_CAP } else { u128::MAX };
    while !method.has_stopped() && run.spent.total_pulls < tie_cap {
        if let Some(left) = budget.map(|budget| budget - run.spent.total_pulls)
            && least_further_pulls(method, problem)? > left
        {
            run.spend_the_rest(method, left as u64)?;
            break;
        }
        run.pull(method.ask(problem))?;
        report(run.spent.total_pulls, budget);
        monitor::poll()?;
        method.tell(problem, &run.spent.data, None)?;
    }
    Ok(run.spent)
}

/// The pulls of the next batch, plus one for each arm that would still have none.
fn least_further_pulls(method: &mut dyn Method, problem: &Problem) -> Result<u128> {
    let waiting = method.batches().map_or(0, |batches| batches.arms_left_unpulled(problem));
    let batch = method.ask(problem);
    let (work, total) = (width(&batch), |request: Request| reduce::total(&request.counts));
    let totals =
        parallel::map(batch, work, |part| Ok(part.blocks(problem).map(total).sum::<u128>()))?;
    Ok(totals.into_iter().sum::<u128>() + waiting as u128)
}

struct Simulation<'a> {
    source: &'a dyn Source,
    problem: &'a Problem,
    key: u64,
    spent: Spent,
}

impl Simulation<'_> {
    fn pull(&mut self, batch: Vec<Part>) -> Result<()> {
        let round = Round { key: self.key, number: self.spent.rounds };
        let pulls = self.source.pull(self.problem, round, batch, &mut self.spent.data)?;
        self.spent.total_pulls += pulls;
        self.spent.rounds += u64::from(pulls > 0);
        Ok(())
    }

    /// Gives every arm its first pull, and the rest to the next batch in proportion.
    fn spend_the_rest(&mut self, method: &mut dyn Method, budget: u64) -> Result<()> {
        let (problem, tally) = (self.problem, &mut self.spent.data.tally);
        if let Some(batches) = method.batches() {
            *tally = batches.pooled(problem)?;
        }
        let unpulled = (0..).zip(&tally.pulls).filter(|&(_, &pulls)| pulls == 0);
        let first = Order { pulls: unpulled.map(|(arm, _)| (arm, 1)).collect() };
        let rest =
            Order::of(&method.ask(problem), problem).scaled_to(budget - first.pulls.len() as u64);
        for order in [first, rest] {
            self.pull(Part::of_tiles(&order.by_tile(problem.arms)))?;
        }
        Ok(())
    }
}

/// Checks a simulator's rewards against the noise that the user assumed. Means do not drift here, so
/// the variance is checked on pooled data, which include rounds of a single pull.
pub(super) fn check_run(problem: &Problem, run: SimulatorRun) -> Option<Refutation> {
    let moments = run.into_moments();
    check_variances(problem, &Data::pooled(Tally::default()), |arm| moments[arm])
}
