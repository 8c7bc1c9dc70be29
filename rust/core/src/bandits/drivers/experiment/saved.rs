//! An experiment as named fields. docs/saved-format.md lists them: later releases must read them.

use super::{Experiment, State};
use crate::Result;
use crate::bandits::methods::SavedState;
use crate::bandits::methods::registry::MethodSpec;
use crate::bandits::model::fields::Fields;
use crate::bandits::model::problem::Problem;
use crate::bandits::model::verdict::Verdict;
use crate::runtime::memory;

impl Experiment {
    pub fn to_fields(&self) -> Result<Fields> {
        memory::require_room(self.problem.arms as u128 * 160, "saving so many arms")?;
        let MethodSpec { name, settings } = self.spec.clone();
        let unchecked = self.accounts.total_pulls - self.checked_at;
        let fields = fields! {
            "problem" => self.problem.to_fields(),
            "method" => fields! { "name" => name, "settings" => settings },
            "rounds" => self.rounds,
            "unchecked" => u64::try_from(unchecked).unwrap_or(u64::MAX),
            "tickets" => self.ledger.to_fields(),
        };
        let fields = self.accounts.save(fields);
        Ok(match &self.state {
            State::Stopped(verdict) => fields.with("answer", verdict.to_fields()),
            State::Running(method) => {
                let SavedState { proof, tuning } = method.save();
                fields.with("proof", proof).with("tuning", tuning)
            }
        })
    }

    /// Checks all that could later index out of range or poison a bound.
    pub fn from_fields(mut fields: Fields) -> Result<Experiment> {
        let problem = Problem::from_fields(fields.take("problem")?)?;
        let mut method: Fields = fields.take("method")?;
        let spec = MethodSpec { name: method.take("name")?, settings: method.take("settings")? };
        let mut this = Experiment::new(problem, spec)?;
        this.state = this.restored_state(&mut fields)?;
        this.accounts.restore(&mut fields)?;
        let accounts = &mut this.accounts.arms;
        this.ledger.restore(
            fields.take("tickets")?,
            this.problem.noise.admits(),
            |arm, tickets| accounts[arm as usize].outstanding += tickets,
        )?;
        let unchecked = u128::from(fields.get::<u64>("unchecked")?);
        this.checked_at = this.accounts.total_pulls.saturating_sub(unchecked);
        this.rounds = fields.get::<u64>("rounds")?.min(i64::MAX as u64);
        (0..this.problem.arms as u32).for_each(|arm| this.copy_to_tally(arm));
        Ok(this)
    }

    fn restored_state(&self, fields: &mut Fields) -> Result<State> {
        let problem = &self.problem;
        if let Some(answer) = fields.take_optional("answer")? {
            return Verdict::from_fields(answer, problem).map(State::Stopped);
        }
        let proof: Fields = fields.take("proof")?;
        let untuned = || {
            let mut method = self.spec.start(problem)?;
            method.restore_proof(problem, proof.clone()).map(|()| method)
        };
        let mut method = untuned()?;
        let tuning = fields.take_optional("tuning")?.unwrap_or_default();
        if method.restore_tuning(problem, tuning).is_err() {
            method = untuned()?;
        }
        Ok(State::Running(method))
    }
}
