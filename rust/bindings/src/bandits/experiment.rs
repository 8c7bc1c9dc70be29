//! Live experiments.

use super::fields::Dict;
use super::noise::Noise;
use super::outcome::outcome;
use super::question::{GoalTuple, NamedMethod, to_method, to_problem};
use crate::arrays;
use crate::runtime::job::{self, raise};
use itlearn_core::bandits::{self, Amount, Backlog, Change, Labels, MethodSpec, Pending, storage};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};
use std::sync::Mutex;

type Integers<'py> = Bound<'py, PyArray1<i64>>;
/// Its number and its serial.
type Ticket = (u64, u64);

/// The periods' labels as texts, and each row's place among them unless there is only one.
type Periods<'py> = Option<(Vec<String>, PyReadonlyArray1<'py, i64>)>;

fn labels<'a>(periods: &'a Periods) -> PyResult<Option<Labels<'a>>> {
    periods
        .as_ref()
        .map(|(texts, rows)| Ok(Labels { texts, of_rows: rows.as_slice()? }))
        .transpose()
}

#[pyclass(frozen, module = "itlearn._core")]
pub struct Experiment(Mutex<bandits::Experiment>);

impl Experiment {
    /// Calls take turns, and each runs to its end so that Ctrl-C cannot leave half a change.
    fn with<R: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&mut bandits::Experiment) -> itlearn_core::Result<R> + Send,
    ) -> PyResult<R> {
        let outcome = py.detach(|| self.0.lock().ok().map(|mut experiment| call(&mut experiment)));
        let broken =
            || PyRuntimeError::new_err("an earlier call crashed; load the last saved state");
        outcome.ok_or_else(broken)?.map_err(raise)
    }
}

#[pymethods]
impl Experiment {
    #[new]
    fn new(
        py: Python<'_>,
        arms: usize,
        noise: &Noise,
        goal: GoalTuple,
        design: Dict,
        method: NamedMethod,
    ) -> PyResult<Self> {
        let problem = to_problem(arms, noise, goal, design)?;
        let method = to_method(method);
        Ok(Self(Mutex::new(
            py.detach(|| bandits::Experiment::new(problem, method)).map_err(raise)?,
        )))
    }

    /// The experiment and its notes.
    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: &[u8]) -> PyResult<(Self, Dict)> {
        let (experiment, notes) = py.detach(|| storage::load(data)).map_err(raise)?;
        Ok((Self(Mutex::new(experiment)), Dict(notes)))
    }

    fn to_bytes<'py>(&self, py: Python<'py>, notes: Dict) -> PyResult<Bound<'py, PyBytes>> {
        arrays::bytes(py, &self.with(py, |this| storage::save(this, notes.0))?)
    }

    fn has_unseen_changes(&self, py: Python<'_>, saved: &[u8]) -> PyResult<bool> {
        self.with(py, |this| storage::has_unseen_changes(this, saved))
    }

    /// Returns the number that tells this experiment from others.
    fn keep_journal(&self, py: Python<'_>, is_kept: bool) -> PyResult<u64> {
        self.with(py, |this| {
            this.keep_journal(is_kept);
            Ok(this.lineage().experiment)
        })
    }

    /// What has changed since the last call: None for nothing, and no bytes if only the whole state
    /// tells it.
    fn take_change<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let change = self.with(py, |this| match this.take_change() {
            Change::Nothing => Ok(None),
            Change::Events(fields) => storage::encode(&fields).map(Some),
            Change::Everything => Ok(Some(Vec::new())),
        })?;
        change.map(|bytes| arrays::bytes(py, &bytes)).transpose()
    }

    /// If this fails, the experiment must be discarded.
    fn replay(&self, py: Python<'_>, changes: Vec<Bound<'_, PyBytes>>) -> PyResult<()> {
        let changes = Vec::from_iter(changes.iter().map(|change| change.as_bytes()));
        self.with(py, |this| storage::replay(this, &changes))
    }

    /// The problem's fields, and the method.
    fn settings(&self, py: Python<'_>) -> PyResult<(Dict, NamedMethod)> {
        self.with(py, |this| {
            let MethodSpec { name, settings } = this.method().clone();
            Ok((Dict(this.problem().to_fields()), (name, Dict(settings))))
        })
    }

    /// `(first ticket, arms, counts, items)`, with the items in the order of the tickets, or None.
    fn ask<'py>(
        &self,
        py: Python<'py>,
        pulls: u64,
        exactly: bool,
        key: u64,
    ) -> PyResult<(Ticket, Integers<'py>, Integers<'py>, Option<Integers<'py>>)> {
        let amount = if exactly { Amount::Exactly(pulls) } else { Amount::AtMost(pulls) };
        let batch = self.with(py, |this| this.ask(amount, key))?;
        let (arms, counts) = batch.pulls.into_iter().unzip();
        let items = (!batch.items.is_empty()).then(|| arrays::counts(py, batch.items));
        Ok((
            (batch.first_ticket, batch.serial),
            arrays::indices(py, arms),
            arrays::counts(py, counts),
            items,
        ))
    }

    fn tell(
        &self,
        arms: PyReadonlyArray1<i64>,
        rewards: PyReadonlyArray1<f64>,
        periods: Periods,
    ) -> PyResult<()> {
        let (py, arms, rewards, labels) =
            (arms.py(), arms.as_slice()?, rewards.as_slice()?, labels(&periods)?);
        self.with(py, |this| this.tell(arms, rewards, labels))
    }

    fn tell_sums(
        &self,
        arms: PyReadonlyArray1<i64>,
        counts: PyReadonlyArray1<i64>,
        sums: PyReadonlyArray1<f64>,
        squares: Option<PyReadonlyArray1<f64>>,
        periods: Periods,
    ) -> PyResult<()> {
        let (py, arms, counts, sums) =
            (arms.py(), arms.as_slice()?, counts.as_slice()?, sums.as_slice()?);
        let (squares, labels) =
            (squares.as_ref().map(PyReadonlyArray1::as_slice).transpose()?, labels(&periods)?);
        self.with(py, |this| this.tell_sums(arms, counts, sums, squares, labels))
    }

    /// `noise` covers the old arms and the new.
    fn add_arms(&self, py: Python<'_>, count: usize, noise: &Noise) -> PyResult<()> {
        self.with(py, |this| this.add_arms(count, noise.0.clone()))
    }

    fn retire(&self, arms: PyReadonlyArray1<i64>) -> PyResult<()> {
        let (py, arms) = (arms.py(), arms.as_slice()?);
        self.with(py, |this| this.retire(arms))
    }

    /// `(held answers, open tickets, missing arms, skewed arm)`.
    fn backlog(&self, py: Python<'_>) -> PyResult<(u128, u128, Vec<u32>, Option<u32>)> {
        let Backlog { held, open, missing, skewed } =
            self.with(py, bandits::Experiment::backlog)?;
        Ok((held, open, missing, skewed))
    }

    fn tell_tickets(
        &self,
        tickets: PyReadonlyArray1<i64>,
        rewards: PyReadonlyArray1<f64>,
    ) -> PyResult<()> {
        let (py, tickets, rewards) = (tickets.py(), tickets.as_slice()?, rewards.as_slice()?);
        self.with(py, |this| this.tell_tickets(tickets, rewards))
    }

    fn release(&self, py: Python<'_>, tickets: Option<PyReadonlyArray1<i64>>) -> PyResult<()> {
        let tickets = tickets.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
        self.with(py, |this| this.release(tickets))
    }

    fn pending(&self, py: Python<'_>) -> PyResult<u64> {
        self.with(py, |this| Ok(this.pending()))
    }

    /// `(tickets, arms, items)`.
    fn pending_tickets<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Integers<'py>, Integers<'py>, Integers<'py>)> {
        let Pending { tickets, arms, places } = self.with(py, |this| this.pending_tickets())?;
        Ok((arrays::counts(py, tickets), arrays::indices(py, arms), arrays::counts(py, places)))
    }

    fn total_pulls(&self, py: Python<'_>) -> PyResult<u128> {
        self.with(py, |this| Ok(this.total_pulls()))
    }

    fn done(&self, py: Python<'_>) -> PyResult<bool> {
        self.with(py, bandits::Experiment::is_done)
    }

    fn result<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        outcome(py, self.with(py, bandits::Experiment::result)?)
    }
}

#[pyfunction]
pub fn shuffled_tickets<'py>(
    first_ticket: Ticket,
    counts: PyReadonlyArray1<'py, i64>,
    key: u64,
) -> PyResult<(Integers<'py>, Integers<'py>)> {
    let (py, counts) = (counts.py(), bytemuck::cast_slice(counts.as_slice()?));
    let job = || bandits::shuffled_tickets(first_ticket, counts, key);
    let (tickets, places) = job::run(py, None, job)?;
    Ok((arrays::counts(py, tickets), arrays::indices(py, places)))
}

/// The index of each name, or -1.
#[pyfunction]
pub fn indices_of<'py>(table: &Bound<'py, PyDict>, names: &Bound<'py, PyList>) -> Integers<'py> {
    let index = |name| table.get_item(name).ok().flatten()?.extract().ok();
    PyArray1::from_vec(table.py(), names.iter().map(|name| index(name).unwrap_or(-1)).collect())
}
