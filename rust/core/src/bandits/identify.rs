//! The driver that runs a method on simulated arms.

use super::arms::Arms;
use super::batch::{Part, width};
use super::machine::{Machine, Method};
use super::problem::{Goal, Problem};
use super::tally::Tally;
use crate::Result;
use crate::numeric::select::best_first;
use crate::random::Stream;
use crate::runtime::{memory, monitor, parallel};

pub struct Identification {
    /// Best first, by estimate.
    pub selected: Vec<u32>,
    pub tally: Tally,
    pub total_pulls: u128,
    pub rounds: u64,
}

pub fn identify(arms: &Arms, goal: Goal, method: Method, key: u64) -> Result<Identification> {
    let problem = Problem::new(arms.means().len(), arms.noise().clone(), goal)?;
    problem.check_resolution("the mean", arms.magnitude())?;
    memory::require_room(problem.arms as u128 * 40, "identifying among so many arms")?;
    let mut machine = Machine::new(method, &problem)?;
    let mut tally = Tally::new(problem.arms)?;
    let (mut total_pulls, mut rounds) = (0, 0);
    let answer = loop {
        if let Some(answer) = machine.answer() {
            break answer;
        }
        let pulls = pull_batch(arms, &problem, machine.ask(&problem), &mut tally, key, rounds)?;
        total_pulls += pulls;
        rounds += u64::from(pulls > 0);
        monitor::report(total_pulls, None);
        monitor::poll()?;
        machine.tell(&problem, &tally)?;
    };
    let selected = best_first(&answer, |arm| problem.sign() * tally.means[arm as usize])?;
    Ok(Identification { selected, tally, total_pulls, rounds })
}

/// Draws a batch into the tally, and returns the number of pulls.
fn pull_batch(
    arms: &Arms,
    problem: &Problem,
    batch: Vec<Part>,
    tally: &mut Tally,
    key: u64,
    round: u64,
) -> Result<u128> {
    let (work, sign) = (width(&batch) * arms.cost(), problem.sign());
    let parts = batch.into_iter().zip(tally.tiles()).filter(|(part, _)| !part.arms.is_empty());
    let totals = parallel::map(parts, work, |(mut part, mut tally)| {
        let (mut stream, mut total) = (Stream::new(key, round, tally.tile), 0);
        for (span, picks, counts) in part.blocks(problem) {
            let drawn = lanes!([counts], |_| if counts == 0.0 { 1.0 } else { counts });
            let observed = arms.draw_means(&mut stream, picks, &drawn)?;
            let (means, pulls) = tally.record(picks.indices, &counts, &observed);
            total += pulls;
            if let Some(scores) = &mut part.scores {
                let scores = &mut scores[span];
                for_lanes!([scores], [counts, observed, means], |_| {
                    *scores = sign * if counts == 0.0 { means } else { observed };
                });
            }
        }
        Ok(total)
    })?;
    Ok(totals.into_iter().sum())
}
