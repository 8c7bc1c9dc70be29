//! The driver that runs a method on simulated arms.

mod stepwise;

use crate::Result;
use crate::bandits::methods::elimination::Elimination;
use crate::bandits::methods::machine::{Machine, Method};
use crate::bandits::model::arms::Arms;
use crate::bandits::model::batch::{Order, Part, Request, width};
use crate::bandits::model::problem::{Goal, Problem};
use crate::bandits::model::tally::Tally;
use crate::bandits::model::verdict::{Ending, Verdict};
use crate::numeric::picks::preload;
use crate::numeric::reduce;
use crate::random::Stream;
use crate::runtime::{memory, monitor, parallel};

pub struct Identification {
    pub verdict: Verdict,
    pub evidence: Evidence,
    pub total_pulls: u128,
    pub rounds: u64,
}

/// The data behind an answer.
pub enum Evidence {
    Pooled(Tally),
    /// Still by round. Pooling them costs as much as the run did, so it waits until someone asks.
    Rounds(Box<Rounds>),
}

pub struct Rounds {
    problem: Problem,
    run: Elimination,
}

impl Rounds {
    pub fn pool(&self) -> Result<Tally> {
        self.run.tally(&self.problem)
    }
}

/// Hears the pulls so far and the budget.
type Report<'a> = &'a (dyn Fn(u128, Option<u128>) + Sync);

pub fn identify(
    arms: &Arms,
    goal: Goal,
    method: Method,
    max_pulls: Option<u64>,
    key: u64,
) -> Result<Identification> {
    let problem = checked_problem(arms, goal, max_pulls)?;
    let Run { machine, tally, total_pulls, rounds } =
        Run::to_its_end(arms, &problem, method, max_pulls, key, &monitor::report)?;
    monitor::report(total_pulls, max_pulls.map(u128::from));
    let (verdict, evidence) = match machine {
        Machine::Elimination(run) if run.has_stopped() => {
            (run.ranked_verdict(&problem)?, Evidence::Rounds(Box::new(Rounds { problem, run })))
        }
        machine => (machine.verdict(&problem, &tally)?, Evidence::Pooled(tally)),
    };
    Ok(Identification { verdict, evidence, total_pulls, rounds })
}

pub(super) fn checked_problem(arms: &Arms, goal: Goal, max_pulls: Option<u64>) -> Result<Problem> {
    let problem = Problem::new(arms.means().len(), arms.noise().clone(), goal)?;
    problem.check_resolution("the mean", arms.magnitude())?;
    require!(
        max_pulls.is_none_or(|budget| budget >= problem.arms as u64),
        "max_pulls is {} but there are {} arms; allow at least one pull of each",
        max_pulls.unwrap_or(0),
        problem.arms
    );
    memory::require_room(problem.arms as u128 * 48, "identifying among so many arms")?;
    Ok(problem)
}

/// A method that has stopped, or spent its budget.
pub(super) struct Run {
    machine: Machine,
    tally: Tally,
    pub total_pulls: u128,
    rounds: u64,
}

impl Run {
    pub fn to_its_end(
        arms: &Arms,
        problem: &Problem,
        method: Method,
        max_pulls: Option<u64>,
        key: u64,
        report: Report,
    ) -> Result<Run> {
        let (mut machine, budget) = (Machine::new(method, problem)?, max_pulls.map(u128::from));
        if let Machine::Sequential(sequential) = &mut machine {
            let (tally, total_pulls, rounds) =
                stepwise::run(sequential, (arms, problem), budget, key, report)?;
            return Ok(Run { machine, tally, total_pulls, rounds });
        }
        let tally = Tally::new(if machine.pools_data() { problem.arms } else { 0 })?;
        let mut run = Simulation { arms, problem, tally, key, total_pulls: 0, rounds: 0 };
        while !machine.has_stopped() {
            let left = budget.map(|budget| budget - run.total_pulls);
            if let Some(left) = left
                && least_further_pulls(&mut machine, problem)? > left
            {
                run.spend_the_rest(&mut machine, left as u64)?;
                break;
            }
            run.pull(machine.ask(problem))?;
            report(run.total_pulls, budget);
            monitor::poll()?;
            machine.tell(problem, &run.tally, None)?;
        }
        let Simulation { tally, total_pulls, rounds, .. } = run;
        Ok(Run { machine, tally, total_pulls, rounds })
    }

    /// The selected arms and the ending, without the cost of an epsilon where it can be spared.
    pub fn answer(&self, problem: &Problem) -> Result<(Vec<u32>, Ending)> {
        let verdict = match &self.machine {
            Machine::Elimination(run) if run.has_stopped() => run.verdict(problem),
            machine => {
                if let Machine::Sequential(run) = machine
                    && let Some(answer) = run.answer(problem).zip(run.ending())
                {
                    return Ok(answer);
                }
                machine.verdict(problem, &self.tally)?
            }
        };
        Ok((verdict.selected, verdict.ending))
    }
}

/// The next batch, and one pull of each arm that is still waiting for its first.
fn least_further_pulls(machine: &mut Machine, problem: &Problem) -> Result<u128> {
    let waiting = if let Machine::Elimination(run) = machine { run.unpulled(problem) } else { 0 };
    let batch = machine.ask(problem);
    let (work, total) = (width(&batch), |request: Request| reduce::total(&request.counts));
    let totals =
        parallel::map(batch, work, |part| Ok(part.blocks(problem).map(total).sum::<u128>()))?;
    Ok(totals.into_iter().sum::<u128>() + waiting as u128)
}

struct Simulation<'a> {
    arms: &'a Arms,
    problem: &'a Problem,
    /// Empty while the method keeps the data itself.
    tally: Tally,
    key: u64,
    total_pulls: u128,
    rounds: u64,
}

impl Simulation<'_> {
    fn pull(&mut self, batch: Vec<Part>) -> Result<()> {
        let Simulation { arms, problem, key, rounds, .. } = *self;
        let (work, sign) = (width(&batch) * arms.cost(), problem.sign());
        let tallies = self.tally.tiles().map(Some).chain(std::iter::repeat_with(|| None));
        let parts = batch.into_iter().zip(tallies).filter(|(part, _)| !part.slots.is_empty());
        let totals = parallel::map(parts, work, |(mut part, mut tally)| {
            let (mut stream, mut total) = (Stream::new(key, rounds, part.tile), 0);
            if part.scores.is_some() {
                for source in problem.variances.each().into_iter().chain([arms.means()]) {
                    preload(source, part.tile, part.slots);
                }
            }
            for Request { slots, arms: picks, counts } in part.blocks(problem) {
                let drawn = lanes!([counts], |_| if counts == 0.0 { 1.0 } else { counts });
                let observed = arms.draw_means(&mut stream, picks, &drawn)?;
                total += reduce::total(&counts);
                if let Some(tally) = &mut tally {
                    tally.record(slots, &counts, &observed);
                }
                if let Some(scores) = &mut part.scores {
                    scores.extend(&lanes!([observed], |_| sign * observed));
                }
            }
            Ok(total)
        })?;
        let pulls: u128 = totals.into_iter().sum();
        self.total_pulls += pulls;
        self.rounds += u64::from(pulls > 0);
        Ok(())
    }

    /// Gives every arm its first pull, and the rest to the next batch in proportion.
    fn spend_the_rest(&mut self, machine: &mut Machine, budget: u64) -> Result<()> {
        let problem = self.problem;
        if let Machine::Elimination(run) = machine {
            self.tally = run.tally(problem)?;
        }
        let unpulled = (0..).zip(&self.tally.pulls).filter(|&(_, &pulls)| pulls == 0);
        let first = Order { pulls: unpulled.map(|(arm, _)| (arm, 1)).collect() };
        let rest =
            Order::of(&machine.ask(problem), problem).scaled_to(budget - first.pulls.len() as u64);
        for order in [first, rest] {
            self.pull(Part::of_tiles(&order.by_tile(problem.arms)))?;
        }
        Ok(())
    }
}
