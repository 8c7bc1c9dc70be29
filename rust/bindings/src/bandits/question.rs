//! Goals and methods, as Python passes them.

use super::fields::Dict;
use itlearn_core::bandits::{Budget, Goal, MethodSpec};

/// `(m, epsilon, delta, minimize, max_pulls, spends_all)`.
pub type GoalTuple = (usize, f64, f64, bool, Option<u64>, bool);

pub fn to_goal((m, epsilon, delta, minimize, max_pulls, spends_all): GoalTuple) -> Goal {
    Goal { m, epsilon, delta, minimize, budget: Budget::new(max_pulls, spends_all) }
}

/// The name of a method's class, and its fields.
pub type NamedMethod = (String, Dict);

pub fn to_method((name, Dict(settings)): NamedMethod) -> MethodSpec {
    MethodSpec { name, settings }
}
