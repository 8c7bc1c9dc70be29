//! Goals and methods, as Python passes them.

use itlearn_core::bandits::{Goal, Method, Schedule};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// `(m, epsilon, delta, minimize)`.
pub type GoalTuple = (usize, f64, f64, bool);

pub fn to_goal((m, epsilon, delta, minimize): GoalTuple) -> Goal {
    Goal { m, epsilon, delta, minimize }
}

pub fn from_goal(Goal { m, epsilon, delta, minimize }: Goal) -> GoalTuple {
    (m, epsilon, delta, minimize)
}

const METHODS: [(&str, Method); 7] = [
    ("Ladder", Method::Ladder { independent: false }),
    ("Ladder, independent", Method::Ladder { independent: true }),
    ("WNElim", Method::Elimination(Schedule::WNElim)),
    ("shortlist", Method::Elimination(Schedule::Shortlist)),
    ("MedElim", Method::Elimination(Schedule::MedElim)),
    ("VMedElim", Method::Elimination(Schedule::VMedElim)),
    ("AdaptedMedElim", Method::Elimination(Schedule::AdaptedMedElim)),
];

pub fn to_method(name: &str) -> PyResult<Method> {
    let found = METHODS.iter().find(|entry| entry.0 == name).map(|entry| entry.1);
    found.ok_or_else(|| PyValueError::new_err(format!("there is no method {name:?}")))
}

pub fn from_method(method: Method) -> &'static str {
    METHODS.iter().find(|entry| entry.1 == method).expect("every method is listed").0
}
