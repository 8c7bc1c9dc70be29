//! The questions. Each defines the claims that would settle it, their shares of delta, and the
//! answer that they imply. No guarantee depends on which claims are tested or when.
//! docs/questions.md has the proofs.

mod above;
mod all_good;
pub mod best;
mod compare;
mod constrained;
mod each_arm;
mod pareto;
mod ranking;
pub mod summaries;

use crate::Result;
use crate::bandits::evidence::claims::{Open, Prover};
use crate::bandits::model::fields::Fields;
use crate::bandits::model::problem::Problem;
use crate::bandits::model::verdict::{Decision, Verdict};

/// A question's state in one run. Each call has a prover for each metric.
pub trait Question: Send + Sync {
    /// Tests the claims that would settle the question, and returns those that are unproved.
    fn review(&mut self, provers: &[Prover]) -> Result<Agenda>;

    /// The answer that the data prove. `is_settled` says that the last review left nothing open.
    fn verdict(&self, provers: &[Prover], is_settled: bool) -> Result<Verdict>;

    /// Arms whose verdict, which was reached on earlier data, the data now prove false.
    fn disproved(&self, _provers: &[Prover], _decisions: &[Decision]) -> Result<Vec<u32>> {
        Ok(Vec::new())
    }

    /// The answer of the last review, if that is m arms and needs no more work.
    fn leaders(&self) -> Option<&[u32]> {
        None
    }

    /// Its state from earlier reviews, so that a resumed run plans as an uninterrupted one would.
    fn save(&self) -> Fields {
        Fields::default()
    }

    fn restore(&mut self, _problem: &Problem, _saved: Fields) -> Result<()> {
        Ok(())
    }
}

/// What is left to prove.
#[derive(Default)]
pub struct Agenda {
    pub open: Vec<Open>,
    /// If the anchors are the best m: those arms and the ones that may replace them, best first.
    pub ranking: Vec<u32>,
}

impl From<Vec<Open>> for Agenda {
    fn from(open: Vec<Open>) -> Agenda {
        Agenda { open, ranking: Vec::new() }
    }
}

type Start = fn(&Fields, &Problem) -> Result<Box<dyn Question>>;

/// Every question, by the name of its Python class.
const QUESTIONS: &[(&str, Start)] = &[
    ("Best", best::start),
    ("Compare", compare::start),
    ("Above", above::start),
    ("AllGood", all_good::start),
    ("Ranking", ranking::start),
    ("Constrained", constrained::start),
    ("ParetoSet", pareto::start),
];

pub fn start(problem: &Problem) -> Result<Box<dyn Question>> {
    let spec = &problem.question;
    let found = QUESTIONS.iter().find(|question| question.0 == spec.name);
    let (_, start) = found.ok_or_else(|| invalid!("there is no question {:?}", spec.name))?;
    start(&spec.settings, problem)
}

fn finite(settings: &Fields, name: &str) -> Result<f64> {
    let value: f64 = settings.get(name)?;
    require!(value.is_finite(), "{name} is {value:?}; it must be finite");
    Ok(value)
}

fn required_control(problem: &Problem) -> Result<u32> {
    let name = &problem.question.name;
    problem.design.control.ok_or_else(|| invalid!("{name} needs a control; name one with control="))
}

/// The index of the highest score. Ties go to the first.
fn highest(scores: &[f64]) -> Option<usize> {
    (0..scores.len()).reduce(|best, at| if scores[at] > scores[best] { at } else { best })
}

/// Those of `arms` whose score passes `test`, and the rest.
fn divide(arms: &[u32], scores: &[f64], test: impl Fn(f64) -> bool) -> [Vec<u32>; 2] {
    // Writing each arm to both lists avoids a branch that is hard to predict.
    let (mut lists, mut lens) = ([vec![0; arms.len()], vec![0; arms.len()]], [0, 0]);
    for (&arm, &score) in arms.iter().zip(scores) {
        let passes = usize::from(test(score));
        (lists[0][lens[0]], lists[1][lens[1]]) = (arm, arm);
        lens = [lens[0] + passes, lens[1] + 1 - passes];
    }
    lists.iter_mut().zip(lens).for_each(|(list, len)| list.truncate(len));
    lists
}
