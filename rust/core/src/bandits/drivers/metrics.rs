//! Simulated arms whose pulls measure several metrics.

use super::identify::{Simulated, check_run};
use crate::Result;
use crate::bandits::data::Data;
use crate::bandits::evidence::refutation::Refutation;
use crate::bandits::model::arms::Arms;
use crate::bandits::model::batch::Part;
use crate::bandits::model::problem::Problem;
use crate::bandits::model::simulator::SimulatorRun;
use crate::bandits::model::source::{Round, Source};
use crate::random::Stream;

enum Metric<'a> {
    BuiltIn(&'a Arms),
    Function(SimulatorRun),
}

/// Each metric's source in one run, with a key of its own.
pub struct Metrics<'a>(Vec<(Metric<'a>, u64)>);

impl<'a> Metrics<'a> {
    pub fn begin_run(each: &[Simulated<'a>], key: u64) -> Result<Self> {
        let begin = |(arms, metric): (&Simulated<'a>, u64)| {
            let key = Stream::new(key, metric, 0).bits(1)[0];
            match *arms {
                Simulated::BuiltIn(built_in) => Ok((Metric::BuiltIn(built_in), key)),
                Simulated::Function(simulator) => {
                    Ok((Metric::Function(simulator.begin_run(key)?), key))
                }
                Simulated::Metrics(_) => Err(invalid!("a metric cannot have metrics")),
            }
        };
        each.iter().zip(0..).map(begin).collect::<Result<_>>().map(Metrics)
    }

    /// A simulator's noise is only the user's assumption, so its data are checked against it.
    pub fn refutation(self, problem: &Problem) -> Option<Refutation> {
        self.0.into_iter().enumerate().find_map(|(metric, (source, _))| {
            let Metric::Function(run) = source else { return None };
            check_run(&problem.metric(metric), run)
        })
    }
}

impl Source for Metrics<'_> {
    fn built_in_arms(&self) -> Option<&Arms> {
        self.0
            .iter()
            .map(
                |(source, _)| {
                    if let Metric::BuiltIn(built_in) = source { Some(*built_in) } else { None }
                },
            )
            .reduce(Option::and)?
    }

    fn pull(
        &self,
        problem: &Problem,
        round: Round,
        batch: Vec<Part>,
        data: &mut Data,
    ) -> Result<u128> {
        let mut pulls = 0;
        for (metric, (source, key)) in self.0.iter().enumerate() {
            let source: &dyn Source = match source {
                Metric::BuiltIn(built_in) => *built_in,
                Metric::Function(run) => run,
            };
            let batch = batch.iter().map(|part| Part { scores: None, ..*part }).collect();
            let round = Round { key: *key, ..round };
            pulls = source.pull(&problem.metric(metric), round, batch, data.metric_mut(metric))?;
        }
        Ok(pulls)
    }
}
