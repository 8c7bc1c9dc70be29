//! Goals and methods, as Python passes them.

use itlearn_core::bandits::{Goal, Method, Sampling, Schedule, Settings, Stopping, Threshold};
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

const SAMPLING: [(&str, Sampling); 6] = [
    ("Racing", Sampling::Racing),
    ("LUCB", Sampling::Lucb),
    ("UGapE", Sampling::UGapE),
    ("C", Sampling::CumulativeTracking),
    ("D", Sampling::DirectTracking),
    ("TopTwo", Sampling::TopTwo),
];
const STOPPING: [(&str, Stopping); 2] =
    [("intervals", Stopping::Intervals), ("likelihood-ratio", Stopping::LikelihoodRatio)];
const THRESHOLDS: [(&str, Threshold); 2] =
    [("proved", Threshold::Proved), ("heuristic", Threshold::Heuristic)];
const BOUNDS: [(&str, bool); 2] = [("kl", false), ("variance", true)];

#[derive(FromPyObject, IntoPyObject)]
pub enum MethodSpec {
    Named(String),
    /// Sampling, stopping, threshold, bounds and growth.
    Sequential(String, String, String, String, f64),
}

fn named<T: Copy>(table: &[(&str, T)], name: &str) -> PyResult<T> {
    let found = table.iter().find(|entry| entry.0 == name).map(|entry| entry.1);
    found.ok_or_else(|| PyValueError::new_err(format!("there is no method or rule {name:?}")))
}

pub fn name_of<T: PartialEq>(table: &[(&str, T)], value: T) -> String {
    table.iter().find(|entry| entry.1 == value).expect("every one is listed").0.into()
}

pub fn to_method(spec: &MethodSpec) -> PyResult<Method> {
    match spec {
        MethodSpec::Named(name) => named(&METHODS, name),
        MethodSpec::Sequential(sampling, stopping, threshold, bounds, growth) => {
            Ok(Method::Sequential(Settings {
                sampling: named(&SAMPLING, sampling)?,
                stopping: named(&STOPPING, stopping)?,
                threshold: named(&THRESHOLDS, threshold)?,
                by_variance: named(&BOUNDS, bounds)?,
                growth: *growth,
            }))
        }
    }
}

pub fn from_method(method: Method) -> MethodSpec {
    match method {
        Method::Sequential(settings) => MethodSpec::Sequential(
            name_of(&SAMPLING, settings.sampling),
            name_of(&STOPPING, settings.stopping),
            name_of(&THRESHOLDS, settings.threshold),
            name_of(&BOUNDS, settings.by_variance),
            settings.growth,
        ),
        _ => MethodSpec::Named(name_of(&METHODS, method)),
    }
}
