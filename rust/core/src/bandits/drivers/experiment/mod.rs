//! The driver for real trials, where pulls are handed out and their rewards come back later.

mod accounts;
mod ledger;
mod saved;
mod shuffle;
mod tell;

pub use shuffle::shuffled_tickets;

use crate::Result;
use crate::bandits::drivers::outcome::{Evidence, Identification};
use crate::bandits::methods::Method;
use crate::bandits::methods::registry::MethodSpec;
use crate::bandits::model::batch::{Order, Request};
use crate::bandits::model::data::{Data, Reads};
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
    spec: MethodSpec,
    state: State,
    accounts: Accounts,
    ledger: Ledger,
    /// A copy of the accounts, brought up to date when the method is to read it.
    data: Data,
    rounds: u64,
    /// The total pulls when the stop was last tested.
    checked_at: u128,
}

enum State {
    Running(Box<dyn Method>),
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
    pub fn new(problem: Problem, spec: MethodSpec) -> Result<Experiment> {
        memory::require_room(problem.arms as u128 * 240, "an experiment with so many arms")?;
        let method = spec.start(&problem)?;
        let mut experiment = Experiment {
            accounts: Accounts::new(problem.arms, method.reads())?,
            state: State::Running(method),
            ledger: Ledger::new(problem.arms)?,
            data: Data { tally: Tally::new(&problem)? },
            rounds: 0,
            checked_at: 0,
            problem,
            spec,
        };
        experiment.open_round()?;
        Ok(experiment)
    }

    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    pub fn method(&self) -> &MethodSpec {
        &self.spec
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
        let pools =
            matches!(&self.state, State::Running(method) if method.reads() == Reads::Totals);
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

    /// Once every arm has data, a method with tiny rounds plans a large batch itself.
    fn plan_ahead(&mut self, size: u64) -> Result<Option<Order>> {
        if !matches!(&self.state, State::Running(method) if method.plans_ahead()) {
            return Ok(None);
        }
        (0..self.problem.arms as u32).for_each(|arm| self.copy_to_tally(arm));
        match &self.state {
            State::Running(method) if !self.data.tally.pulls.contains(&0) => {
                let pending = |arm: usize| self.accounts.arms[arm].outstanding;
                method.plan_ahead(&self.problem, &self.data.tally, &pending, size)
            }
            _ => Ok(None),
        }
    }

    pub fn result(&mut self) -> Result<Identification> {
        self.advance()?;
        let verdict = self.verdict()?;
        let tally = self.data.tally.copied()?;
        let (total_pulls, rounds) = (self.accounts.total_pulls, self.rounds);
        Ok(Identification { verdict, evidence: Evidence::Pooled(tally), total_pulls, rounds })
    }

    /// The answer on all the data counted. If that is final, the experiment stops.
    fn verdict(&mut self) -> Result<Verdict> {
        (0..self.problem.arms as u32).for_each(|arm| self.copy_to_tally(arm));
        self.checked_at = self.accounts.total_pulls;
        let verdict = match &mut self.state {
            State::Stopped(verdict) => return Ok(verdict.clone()),
            State::Running(method) => method.verdict(&self.problem, &self.data)?,
        };
        if verdict.ending != Ending::Unfinished {
            self.state = State::Stopped(verdict.clone());
        }
        Ok(verdict)
    }

    fn copy_to_tally(&mut self, arm: u32) {
        let all = &self.accounts.arms[arm as usize].all;
        self.data.tally.set(arm as usize, all, self.problem.noise.range());
    }

    /// Tells the method each round that has all its data.
    fn advance(&mut self) -> Result<()> {
        while self.accounts.owed == 0 && matches!(self.state, State::Running(_)) {
            (0..self.accounts.heard.len())
                .for_each(|at| self.copy_to_tally(self.accounts.heard[at]));
            let Experiment { problem, state: State::Running(method), accounts, data, .. } = self
            else {
                break;
            };
            for mut part in method.ask(problem).into_iter().filter(|part| part.scores.is_some()) {
                for Request { arms, counts, .. } in part.blocks(problem) {
                    let arms = arms.indices();
                    let (accounts, sign) = (&*accounts, problem.sign());
                    let scores = lanes!([arms, counts], |_| {
                        let (all, fresh) =
                            (accounts.arms[arms as usize].all, accounts.fresh[arms as usize]);
                        sign * if counts > 0.0 { fresh } else { all }.mean()
                    });
                    part.scores.iter_mut().for_each(|buffer| buffer.extend(&scores));
                }
            }
            let heard = by_tile(accounts.heard.iter().copied(), problem.arms);
            method.tell(problem, data, Some(&Vec::from_iter(heard.iter().map(Vec::as_slice))))?;
            self.rounds += u64::from(self.accounts.planned > 0);
            self.checked_at = self.accounts.total_pulls;
            self.open_round()?;
        }
        Ok(())
    }

    fn open_round(&mut self) -> Result<()> {
        match &mut self.state {
            State::Running(method) if !method.has_stopped() => {
                // A ticket from an earlier round may have come back late because of its value.
                let first_fresh_ticket =
                    if method.reads() == Reads::Totals { 0 } else { self.ledger.issued };
                let plan = Order::of(&method.ask(&self.problem), &self.problem);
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
