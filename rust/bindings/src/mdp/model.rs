//! Models, and the evaluation of policies. Python has checked every shape.

use crate::arrays::{read_only, view};
use crate::runtime::job::{self, Reporter};
use itlearn_core::mdp::evaluate::{self, Evaluation};
use itlearn_core::mdp::model::{self, Outline, Transitions};
use itlearn_core::mdp::{Policy, Tolerance};
use itlearn_core::runtime::memory;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use std::sync::Arc;

pub type Reals<'py> = PyReadonlyArray1<'py, f64>;
pub type Array<'py, T = f64> = Bound<'py, PyArray1<T>>;

/// `(actions, discount, rewards, initial, allowed)`.
type OutlineTuple<'py> = (usize, f64, Reals<'py>, Reals<'py>, Option<PyReadonlyArray1<'py, bool>>);

fn to_outline<'a>(tuple: &'a OutlineTuple) -> PyResult<Outline<'a>> {
    let (rewards, initial) = (tuple.2.as_slice()?, tuple.3.as_slice()?);
    let allowed = tuple.4.as_ref().map(|allowed| allowed.as_slice()).transpose()?;
    Ok(Outline {
        states: initial.len(),
        actions: tuple.0,
        discount: tuple.1,
        rewards,
        initial,
        allowed,
    })
}

/// From `(tol, atol)`.
pub fn to_tolerance((relative, absolute): (f64, Option<f64>)) -> Tolerance {
    absolute.map_or(Tolerance::Relative(relative), Tolerance::Absolute)
}

#[derive(FromPyObject)]
pub enum PolicyArray<'py> {
    Probabilities(Reals<'py>),
    Actions(PyReadonlyArray1<'py, u32>),
}

impl PolicyArray<'_> {
    pub fn borrow(&self) -> PyResult<Policy<'_>> {
        Ok(match self {
            PolicyArray::Probabilities(shares) => Policy::Probabilities(shares.as_slice()?),
            PolicyArray::Actions(actions) => Policy::Actions(actions.as_slice()?),
        })
    }
}

/// Row starts and columns, as SciPy holds them.
#[derive(FromPyObject)]
enum Pattern<'py> {
    Narrow(PyReadonlyArray1<'py, i32>, PyReadonlyArray1<'py, i32>),
    Wide(PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, i64>),
}

/// Values, returns and errors.
pub fn evaluation(py: Python<'_>, found: Evaluation) -> (Array<'_>, Array<'_>, Array<'_>) {
    (read_only(py, found.values), read_only(py, found.returns), read_only(py, found.errors))
}

#[pyfunction]
pub fn initial_law<'py>(initial: Reals<'py>) -> PyResult<Array<'py>> {
    Ok(read_only(initial.py(), model::initial_law(initial.as_slice()?).map_err(job::raise)?))
}

#[pyclass(frozen, module = "itlearn._core")]
pub struct Model(pub Arc<model::Model>);

#[pymethods]
impl Model {
    #[staticmethod]
    fn dense(outline: OutlineTuple, transitions: Reals) -> PyResult<Model> {
        let (outline, values) = (to_outline(&outline)?, transitions.as_slice()?);
        Ok(Model(Arc::new(job::run(transitions.py(), None, || {
            model::Model::dense(outline, values)
        })?)))
    }

    #[staticmethod]
    fn sparse(outline: OutlineTuple, pattern: Pattern, values: Reals) -> PyResult<Model> {
        let (py, outline, values) = (values.py(), to_outline(&outline)?, values.as_slice()?);
        let built = match &pattern {
            Pattern::Narrow(starts, columns) => {
                let (starts, columns) = (starts.as_slice()?, columns.as_slice()?);
                job::run(py, None, || model::Model::sparse(outline, starts, columns, values))
            }
            Pattern::Wide(starts, columns) => {
                let (starts, columns) = (starts.as_slice()?, columns.as_slice()?);
                job::run(py, None, || model::Model::sparse(outline, starts, columns, values))
            }
        };
        Ok(Model(Arc::new(built?)))
    }

    fn rewards<'py>(this: &Bound<'py, Self>) -> Array<'py> {
        view(this, |model| &model.0.rewards)
    }

    fn allowed<'py>(this: &Bound<'py, Self>) -> Array<'py, bool> {
        view(this, |model| &model.0.allowed)
    }

    fn probabilities<'py>(this: &Bound<'py, Self>) -> Array<'py> {
        view(this, |model| match &model.0.transitions {
            Transitions::Dense(values) => values,
            Transitions::Sparse(rows) => rows.parts().2,
        })
    }

    /// The row starts and the columns, unless the model is held dense.
    fn pattern<'py>(this: &Bound<'py, Self>) -> Option<(Array<'py, usize>, Array<'py, u32>)> {
        fn parts(model: &Model) -> (&[usize], &[u32]) {
            match &model.0.transitions {
                Transitions::Dense(_) => (&[], &[]),
                Transitions::Sparse(rows) => (rows.parts().0, rows.parts().1),
            }
        }
        let sparse = matches!(this.get().0.transitions, Transitions::Sparse(_));
        sparse.then(|| (view(this, |model| parts(model).0), view(this, |model| parts(model).1)))
    }

    fn checked_policy<'py>(&self, name: &str, policy: Reals<'py>) -> PyResult<Array<'py>> {
        let (py, shares) = (policy.py(), policy.as_slice()?);
        Ok(read_only(py, job::run(py, None, || evaluate::checked_policy(&self.0, name, shares))?))
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        policy: PolicyArray,
        tolerance: (f64, Option<f64>),
        reporter: Reporter,
    ) -> PyResult<(Array<'py>, Array<'py>, Array<'py>)> {
        let (policy, tolerance) = (policy.borrow()?, to_tolerance(tolerance));
        Ok(evaluation(
            py,
            job::run(py, reporter, || evaluate::evaluate(&self.0, policy, tolerance))?,
        ))
    }

    fn visits<'py>(
        &self,
        py: Python<'py>,
        policy: PolicyArray,
        tolerance: f64,
    ) -> PyResult<Array<'py>> {
        let policy = policy.borrow()?;
        Ok(read_only(py, job::run(py, None, || evaluate::visits(&self.0, policy, tolerance))?))
    }

    fn look_ahead<'py>(&self, values: Reals<'py>) -> PyResult<Array<'py>> {
        let (py, values, mut out) = (
            values.py(),
            values.as_slice()?,
            memory::filled(self.0.pairs(), 0.0).map_err(job::raise)?,
        );
        job::run(py, None, || self.0.look_ahead(values, &mut out))?;
        Ok(read_only(py, out))
    }
}
