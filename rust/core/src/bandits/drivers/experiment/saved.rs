//! An experiment as named fields. docs/saved-format.md lists them: later releases must read them.

use super::dealer::Dealer;
use super::ledger::Tickets;
use super::{Experiment, State};
use crate::Result;
use crate::bandits::methods::SavedState;
use crate::bandits::methods::registry::MethodSpec;
use crate::bandits::model::fields::Fields;
use crate::bandits::model::history::History;
use crate::bandits::model::problem::Problem;
use crate::bandits::model::verdict::Verdict;
use crate::runtime::memory;
use std::sync::Arc;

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
        let history = self.data.history.as_ref().map(|history| history.to_fields()).transpose()?;
        let fields = self.accounts.save(fields).with_optional("history", history);
        let fields = fields.with_optional("dealer", self.dealer.as_ref().map(Dealer::to_fields));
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
        let data: Fields = fields.take("data")?;
        // A wrong number of arms must not cost memory before it is noticed.
        require!(data.len_of("counts") == Some(problem.arms), "its data do not fit its arms");
        let mut method: Fields = fields.take("method")?;
        let spec = MethodSpec { name: method.take("name")?, settings: method.take("settings")? };
        memory::require_room(problem.arms as u128 * 400, "an experiment with so many arms")?;
        let method = spec.start(&problem)?;
        let mut this = Experiment::of_method(problem, spec, method)?;
        this.state = this.restored_state(&mut fields)?;
        this.accounts.restore(data, fields.take("round")?)?;
        if this.dealer.is_some() {
            let history = History::from_fields(fields.take("history")?, &this.problem)?;
            this.dealer =
                Some(Dealer::from_fields(fields.take("dealer")?, &this.problem, &history)?);
            this.data.history = Some(Arc::new(history));
        }
        let (accounts, history) = (&mut this.accounts.arms, this.data.history.as_deref());
        let accept = |Tickets { arm, count, place }, outstanding| {
            accounts[arm as usize].outstanding += outstanding;
            match history {
                Some(History::Periods(periods)) => place < periods.len().into(),
                Some(History::Items(items)) => place.saturating_add(count) <= items.len(arm) as u64,
                None => true,
            }
        };
        this.ledger.restore(fields.take("tickets")?, this.problem.noise.admits(), accept)?;
        let unchecked = u128::from(fields.get::<u64>("unchecked")?);
        this.checked_at = this.accounts.total_pulls.saturating_sub(unchecked);
        this.rounds = fields.get::<u64>("rounds")?.min(i64::MAX as u64);
        this.copy_all_to_tally();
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
