//! The driver for real trials, where pulls are handed out and their rewards come back later.

mod accounts;
mod file;
mod ledger;
mod shuffle;
mod tell;

pub use shuffle::shuffled_tickets;

use crate::Result;
use crate::bandits::drivers::identify::{Evidence, Identification};
use crate::bandits::methods::machine::{Machine, Method};
use crate::bandits::methods::sequential::BYTES_AN_ARM;
use crate::bandits::model::batch::{Order, Request};
use crate::bandits::model::problem::Problem;
use crate::bandits::model::tally::Tally;
use crate::bandits::model::verdict::{Ending, Verdict};
use crate::numeric::sorted::by_tile;
use crate::runtime::memory;
use accounts::Accounts;
use ledger::Ledger;

/// Within a round, the stop is tested after every `arms / CHECK_RATE` rewards, which keeps its cost
/// per reward constant.
const CHECK_RATE: u128 = 64;

/// Its methods must not run under [`crate::runtime::monitor::watch`]: a round that is interrupted
/// halfway cannot be resumed.
pub struct Experiment {
    problem: Problem,
    method: Method,
    state: State,
    accounts: Accounts,
    ledger: Ledger,
    /// A copy of the accounts, brought up to date when the method is to read it.
    tally: Tally,
    rounds: u64,
    /// The total pulls when the stop was last tested.
    checked_at: u128,
}

enum State {
    Running(Box<Machine>),
    Stopped(Verdict),
}

/// How many pulls to hand out.
#[derive(Clone, Copy)]
pub enum Amount {
    AtMost(u64),
    /// Beyond the method's own request if need be.
    Exactly(u64),
}

/// Pulls handed out together. Their tickets run on from `first_ticket`, arm after arm.
pub struct Batch {
    pub first_ticket: u64,
    /// In rising order of arm.
    pub pulls: Vec<(u32, u64)>,
}

impl Experiment {
    pub fn new(problem: Problem, method: Method) -> Result<Experiment> {
        // A sequential method plans large batches on a second copy of itself.
        let bytes = 240 + if matches!(method, Method::Sequential(_)) { BYTES_AN_ARM } else { 0 };
        memory::require_room(problem.arms as u128 * bytes, "an experiment with so many arms")?;
        let mut experiment = Experiment {
            state: State::Running(Box::new(Machine::new(method, &problem)?)),
            accounts: Accounts::new(problem.arms)?,
            ledger: Ledger::new(problem.arms)?,
            tally: Tally::new(problem.arms)?,
            rounds: 0,
            checked_at: 0,
            problem,
            method,
        };
        experiment.open_round()?;
        Ok(experiment)
    }

    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    pub fn method(&self) -> Method {
        self.method
    }

    pub fn total_pulls(&self) -> u128 {
        self.accounts.total_pulls
    }

    /// Pulls handed out and neither answered nor released.
    pub fn pending(&self) -> u64 {
        self.ledger.unanswered
    }

    pub fn pending_tickets(&self) -> Result<(Vec<u64>, Vec<u32>)> {
        self.ledger.open_tickets()
    }

    pub fn is_done(&mut self) -> Result<bool> {
        self.advance()?;
        let unchecked = self.accounts.total_pulls - self.checked_at;
        let pools = matches!(&self.state, State::Running(machine) if machine.pools_data());
        if pools && unchecked * CHECK_RATE >= self.problem.arms as u128 {
            self.verdict()?;
        }
        Ok(matches!(self.state, State::Stopped(_)))
    }

    pub fn ask(&mut self, amount: Amount) -> Result<Batch> {
        let (first_ticket, mut pulls) = (self.ledger.issued, Vec::new());
        if self.is_done()? {
            return Ok(Batch { first_ticket, pulls });
        }
        let (Amount::AtMost(most) | Amount::Exactly(most)) = amount;
        let exact = matches!(amount, Amount::Exactly(_));
        let bound = if exact { most.into() } else { self.accounts.owed.min(most.into()) };
        require!(
            u128::from(first_ticket) + bound <= i64::MAX as u128,
            "this batch would take the tickets past 2**63; raise epsilon, or ask for fewer pulls"
        );
        let handed = self.accounts.hand_out(most, self.ledger.unanswered, &mut pulls);
        if exact && handed < most {
            match self.plan_ahead(most - handed)? {
                Some(order) => self.accounts.hand_out_listed(order, &mut pulls),
                None => self.accounts.hand_out_surplus(most - handed, &mut pulls),
            }
        }
        let pulls = Order::merged(pulls).pulls;
        self.ledger.issue(&pulls);
        Ok(Batch { first_ticket, pulls })
    }

    /// A sequential method's round names an arm or two, so its proportions are no guide to a large
    /// batch. Once every arm has data, the method plans that batch itself.
    fn plan_ahead(&mut self, size: u64) -> Result<Option<Order>> {
        if !matches!(self.method, Method::Sequential(_)) {
            return Ok(None);
        }
        (0..self.problem.arms as u32).for_each(|arm| self.copy_to_tally(arm));
        let State::Running(machine) = &self.state else { return Ok(None) };
        match &**machine {
            Machine::Sequential(run) if !self.tally.pulls.contains(&0) => {
                let pending = |arm: usize| self.accounts.arms[arm].outstanding;
                run.plan_ahead(&self.problem, &self.tally, pending, size).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub fn result(&mut self) -> Result<Identification> {
        self.advance()?;
        let verdict = self.verdict()?;
        let tally = Tally {
            pulls: memory::copied(&self.tally.pulls)?,
            means: memory::copied(&self.tally.means)?,
        };
        let (total_pulls, rounds) = (self.accounts.total_pulls, self.rounds);
        Ok(Identification { verdict, evidence: Evidence::Pooled(tally), total_pulls, rounds })
    }

    /// The answer on all the data counted. If that is final, the experiment stops.
    fn verdict(&mut self) -> Result<Verdict> {
        (0..self.problem.arms as u32).for_each(|arm| self.copy_to_tally(arm));
        self.checked_at = self.accounts.total_pulls;
        let verdict = match &self.state {
            State::Stopped(verdict) => return Ok(verdict.clone()),
            State::Running(machine) => machine.verdict(&self.problem, &self.tally)?,
        };
        if verdict.ending != Ending::Unfinished {
            self.state = State::Stopped(verdict.clone());
        }
        Ok(verdict)
    }

    fn copy_to_tally(&mut self, arm: u32) {
        let (sum, (low, high)) = (self.accounts.arms[arm as usize].all, self.problem.noise.range());
        self.tally.pulls[arm as usize] = sum.count;
        self.tally.means[arm as usize] = sum.mean().clamp(low, high);
    }

    /// Tells the method each round that has all its data.
    fn advance(&mut self) -> Result<()> {
        while self.accounts.owed == 0 && matches!(self.state, State::Running(_)) {
            (0..self.accounts.heard.len())
                .for_each(|at| self.copy_to_tally(self.accounts.heard[at]));
            let Experiment { problem, state: State::Running(machine), accounts, tally, .. } = self
            else {
                break;
            };
            for mut part in machine.ask(problem).into_iter().filter(|part| part.scores.is_some()) {
                for Request { arms, counts, .. } in part.blocks(problem) {
                    let arms = arms.indices();
                    let (accounts, sign) = (&accounts.arms, problem.sign());
                    let scores = lanes!([arms, counts], |_| {
                        let account = &accounts[arms as usize];
                        sign * if counts > 0.0 { account.fresh } else { account.all }.mean()
                    });
                    part.scores.iter_mut().for_each(|buffer| buffer.extend(&scores));
                }
            }
            let heard = by_tile(accounts.heard.iter().copied(), problem.arms);
            machine.tell(problem, tally, Some(&Vec::from_iter(heard.iter().map(Vec::as_slice))))?;
            self.rounds += u64::from(self.accounts.planned > 0);
            self.checked_at = self.accounts.total_pulls;
            self.open_round()?;
        }
        Ok(())
    }

    fn open_round(&mut self) -> Result<()> {
        match &mut self.state {
            State::Running(machine) if !machine.has_stopped() => {
                // A ticket from an earlier round may have come back late because of its value.
                let first_fresh_ticket = if machine.pools_data() { 0 } else { self.ledger.issued };
                let plan = Order::of(&machine.ask(&self.problem), &self.problem);
                self.accounts.open_round(plan, first_fresh_ticket);
            }
            _ => {
                self.accounts.open_round(Order::default(), 0);
                self.verdict()?;
            }
        }
        Ok(())
    }
}
