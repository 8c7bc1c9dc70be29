//! The saved form of an experiment: a signature, a format version, a postcard body and a CRC-32.
//!
//! Postcard writes fields in order, without names. The types here, and those that they name, are
//! therefore format 1 for good: a change needs a new version and a migration from this one. New
//! enum variants may be added at the end.

use super::ledger::TicketRange;
use super::{Experiment, State};
use crate::bandits::methods::elimination::SavedElimination;
use crate::bandits::methods::ladder::SavedLadder;
use crate::bandits::methods::machine::Machine;
use crate::bandits::methods::sequential::SavedSequential;
use crate::bandits::model::batch::Order;
use crate::bandits::model::caps::check_saved_arms;
use crate::bandits::model::tally::Sum;
use crate::bandits::{Ending, Goal, MAX_PULLS, Method, Noise, Problem, Variances, Verdict};
use crate::{Error, Result};
use serde::{Deserialize, Serialize};

const SIGNATURE: &[u8; 8] = b"itlearn\0";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Saved {
    /// The caller's own text.
    header: String,
    noise: SavedNoise,
    goal: Goal,
    method: Method,
    state: SavedState,
    rounds: u64,
    checked_at: u128,
    /// For each arm: all its data, this round's data, and the pulls still owed.
    accounts: Vec<(Sum, Sum, u64)>,
    plan: Vec<(u32, u64)>,
    queue: Vec<u32>,
    surplus_turn: u64,
    first_fresh_ticket: u64,
    issued: u64,
    runs: Vec<TicketRange>,
}

#[derive(Serialize, Deserialize)]
enum SavedNoise {
    CommonVariance(f64),
    Variances(Vec<f64>),
    Bounded(f64, f64),
    Bernoulli,
    Poisson,
    Exponential,
}

#[derive(Serialize, Deserialize)]
enum SavedState {
    Stopped { selected: Vec<u32>, epsilon: f64, proved: bool },
    Ladder(SavedLadder),
    Elimination(SavedElimination),
    Sequential(SavedSequential),
    StoppedOnHeuristic { selected: Vec<u32>, epsilon: f64 },
}

impl Experiment {
    pub fn to_bytes(&self, header: String) -> Vec<u8> {
        let mut bytes = [&SIGNATURE[..], &VERSION.to_le_bytes()].concat();
        bytes = postcard::to_extend(&self.saved(header), bytes)
            .expect("every field has a known length");
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// The experiment and its header. An error completes the sentence "The file ...".
    pub fn from_bytes(bytes: &[u8]) -> Result<(Experiment, String)> {
        let damaged = |why: &str| invalid!("is damaged: {why}; restore it from a copy");
        require!(
            bytes.starts_with(SIGNATURE),
            "is not a saved experiment, or its start is damaged"
        );
        let (content, checksum) = bytes.split_last_chunk().expect("the signature is longer");
        let Some((version, body)) =
            content.get(SIGNATURE.len()..).and_then(<[u8]>::split_first_chunk)
        else {
            return Err(damaged("it is cut short"));
        };
        let version = u32::from_le_bytes(*version);
        require!(
            version <= VERSION,
            "has format version {version}, newer than the {VERSION} that this itlearn reads, or is \
             damaged; upgrade itlearn"
        );
        if crc32fast::hash(content) != u32::from_le_bytes(*checksum) {
            return Err(damaged("its checksum does not match"));
        }
        let mut saved: Saved =
            postcard::from_bytes(body).map_err(|_| damaged("it cannot be decoded"))?;
        let header = std::mem::take(&mut saved.header);
        match Experiment::restored(saved) {
            Err(Error::Invalid(why)) => Err(damaged(&why)),
            other => Ok((other?, header)),
        }
    }

    fn saved(&self, header: String) -> Saved {
        let accounts = &self.accounts;
        Saved {
            header,
            noise: match &self.problem.noise {
                Noise::SubGaussian(variances) => match variances.each() {
                    Some(each) => SavedNoise::Variances(each.to_vec()),
                    None => SavedNoise::CommonVariance(variances.largest),
                },
                &Noise::Bounded { low, high } => SavedNoise::Bounded(low, high),
                Noise::Bernoulli => SavedNoise::Bernoulli,
                Noise::Poisson => SavedNoise::Poisson,
                Noise::Exponential => SavedNoise::Exponential,
            },
            goal: self.problem.goal,
            method: self.method,
            state: match &self.state {
                State::Stopped(Verdict { selected, epsilon, ending: Ending::Heuristic }) => {
                    SavedState::StoppedOnHeuristic { selected: selected.clone(), epsilon: *epsilon }
                }
                State::Stopped(Verdict { selected, epsilon, ending }) => SavedState::Stopped {
                    selected: selected.clone(),
                    epsilon: *epsilon,
                    proved: *ending == Ending::Proved,
                },
                State::Running(machine) => match &**machine {
                    Machine::Ladder(ladder) => SavedState::Ladder(ladder.save()),
                    Machine::Elimination(run) => SavedState::Elimination(run.save()),
                    Machine::Sequential(run) => SavedState::Sequential(run.save()),
                },
            },
            rounds: self.rounds,
            checked_at: self.checked_at,
            accounts: accounts.arms.iter().map(|arm| (arm.all, arm.fresh, arm.owed)).collect(),
            plan: accounts.plan.pulls.clone(),
            queue: accounts.queue.iter().copied().collect(),
            surplus_turn: accounts.surplus_turn as u64,
            first_fresh_ticket: accounts.first_fresh_ticket,
            issued: self.ledger.issued,
            runs: self.ledger.save(),
        }
    }

    /// Checks all that could later index out of range or poison a bound.
    fn restored(saved: Saved) -> Result<Experiment> {
        let noise = match saved.noise {
            SavedNoise::CommonVariance(variance) => {
                Noise::SubGaussian(Variances::common(variance)?)
            }
            SavedNoise::Variances(each) => Noise::SubGaussian(Variances::per_arm(&each)?),
            SavedNoise::Bounded(low, high) => Noise::bounded(low, high)?,
            SavedNoise::Bernoulli => Noise::Bernoulli,
            SavedNoise::Poisson => Noise::Poisson,
            SavedNoise::Exponential => Noise::Exponential,
        };
        let arms = saved.accounts.len();
        let mut this = Experiment::new(Problem::new(arms, noise, saved.goal)?, saved.method)?;
        this.restore_state(saved.state)?;

        check_saved_arms(&Vec::from_iter(saved.plan.iter().map(|&(arm, _)| arm)), arms)?;
        let accounts = &mut this.accounts;
        accounts.open_round(Order { pulls: saved.plan }, saved.first_fresh_ticket);
        accounts.owed = 0;
        for (arm, (account, (all, fresh, owed))) in
            (0..).zip(accounts.arms.iter_mut().zip(saved.accounts))
        {
            require!(
                all.is_plausible() && fresh.is_plausible() && owed <= MAX_PULLS,
                "arm {arm} has impossible data"
            );
            (account.all, account.fresh, account.owed) = (all, fresh, owed);
            accounts.total_pulls += u128::from(all.count);
            accounts.owed += u128::from(owed);
            accounts.heard.extend((fresh.count > 0).then_some(arm));
        }
        let plan = &accounts.plan.pulls;
        require!(
            saved.queue.iter().all(|&arm| (arm as usize) < arms)
                && plan.iter().all(|(_, count)| (1..=MAX_PULLS).contains(count))
                && (saved.surplus_turn as usize) < plan.len().max(1)
                && accounts.owed <= accounts.planned
                && saved.checked_at <= accounts.total_pulls
                && saved.issued.max(saved.rounds) <= i64::MAX as u64,
            "its round does not add up"
        );
        (accounts.queue, accounts.surplus_turn) = (saved.queue.into(), saved.surplus_turn as usize);
        let outstanding = |arm: u32, tickets| accounts.arms[arm as usize].outstanding += tickets;
        this.ledger.restore(
            (saved.runs, saved.issued),
            this.problem.noise.admits(),
            outstanding,
        )?;
        (this.rounds, this.checked_at) = (saved.rounds, saved.checked_at);
        (0..arms as u32).for_each(|arm| this.copy_to_tally(arm));
        Ok(this)
    }

    fn restore_state(&mut self, saved: SavedState) -> Result<()> {
        let problem = &self.problem;
        let machine =
            if let State::Running(machine) = &mut self.state { Some(&mut **machine) } else { None };
        match (saved, machine) {
            (SavedState::Ladder(saved), Some(Machine::Ladder(ladder))) => {
                ladder.restore(problem, saved)
            }
            (SavedState::Elimination(saved), Some(Machine::Elimination(run))) => {
                run.restore(problem, saved)
            }
            (SavedState::Sequential(saved), Some(Machine::Sequential(run))) => {
                run.restore(problem, saved)
            }
            (SavedState::Stopped { selected, epsilon, proved }, _) => {
                let ending = if proved { Ending::Proved } else { Ending::Capped };
                self.restore_answer(Verdict { selected, epsilon, ending })
            }
            (SavedState::StoppedOnHeuristic { selected, epsilon }, _) => {
                self.restore_answer(Verdict { selected, epsilon, ending: Ending::Heuristic })
            }
            _ => Err(invalid!("its state does not fit its method")),
        }
    }

    fn restore_answer(&mut self, verdict: Verdict) -> Result<()> {
        let known = verdict.selected.iter().all(|&arm| (arm as usize) < self.problem.arms);
        require!(
            known && verdict.selected.len() == self.problem.goal.m && verdict.epsilon >= 0.0,
            "its answer is impossible"
        );
        self.state = State::Stopped(verdict);
        Ok(())
    }
}
