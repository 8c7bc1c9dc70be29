//! The problem that a method is asked to solve.

use super::caps::{MAX_PULLS, check_arm_count};
use super::design::Design;
use super::fields::{Fields, Value};
use super::noise::{Noise, Shape};
use super::variances::Variances;
use crate::Result;
use crate::numeric::sorted::difference;
use std::borrow::Cow;

/// Find `m` arms within `epsilon` of the m-th best, except with probability `delta`.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub m: usize,
    /// Zero under [`Budget::Exactly`].
    pub epsilon: f64,
    pub delta: f64,
    pub minimize: bool,
    pub budget: Budget,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Budget {
    Unlimited,
    /// Prove epsilon, but give up after this many pulls.
    AtMost(u64),
    /// Spend this many pulls on the best answer, and report the epsilon that they prove.
    Exactly(u64),
}

impl Budget {
    pub fn new(max_pulls: Option<u64>, spends_all: bool) -> Budget {
        max_pulls
            .map_or(Budget::Unlimited, if spends_all { Budget::Exactly } else { Budget::AtMost })
    }

    pub fn pulls(self) -> Option<u64> {
        match self {
            Budget::Unlimited => None,
            Budget::AtMost(pulls) | Budget::Exactly(pulls) => Some(pulls),
        }
    }

    pub fn spends_all(self) -> bool {
        matches!(self, Budget::Exactly(_))
    }
}

/// Which bets the bounds on differences mix over. The guarantee needs one mixture for the whole
/// run, so a saved run keeps the one that it began with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bets {
    /// Equal weights, as in every run saved in formats 1 and 2.
    Even,
    /// Tuned to epsilon, or to the budget.
    Tuned,
}

/// A question as the user chose it: the name and the fields of its Python class.
#[derive(Clone, Debug, PartialEq)]
pub struct QuestionSpec {
    pub name: String,
    pub settings: Fields,
}

impl Default for QuestionSpec {
    fn default() -> Self {
        QuestionSpec { name: "Best".into(), settings: Fields::default() }
    }
}

impl QuestionSpec {
    /// Whether it asks for the best m, which every method can find.
    pub fn is_best(&self) -> bool {
        self.name == "Best"
    }
}

/// One of several outcomes that each pull measures.
#[derive(Clone)]
pub struct Metric {
    pub noise: Noise,
    pub epsilon: f64,
    pub minimize: bool,
}

impl Metric {
    fn to_fields(&self) -> Fields {
        let Metric { ref noise, epsilon, minimize } = *self;
        fields! { "noise" => noise.to_fields(), "epsilon" => epsilon, "minimize" => minimize }
    }

    fn from_value(value: Value) -> Result<Metric> {
        let Value::Record(mut fields) = value else { return Err(invalid!("a metric is damaged")) };
        let noise = Noise::from_fields(fields.take("noise")?)?;
        Ok(Metric { noise, epsilon: fields.get("epsilon")?, minimize: fields.get("minimize")? })
    }
}

/// A validated goal, with all that a learner knows of the arms.
#[derive(Clone)]
pub struct Problem {
    pub arms: usize,
    pub noise: Noise,
    pub goal: Goal,
    /// The noise's variance proxies, or ones where it has none.
    pub variances: Variances,
    pub design: Design,
    pub bets: Bets,
    pub question: QuestionSpec,
    /// The metrics after the first. `noise` and `goal` describe the first.
    pub other_metrics: Vec<Metric>,
}

impl Problem {
    pub fn new(arms: usize, noise: Noise, goal: Goal) -> Result<Problem> {
        let Goal { m, epsilon, delta, .. } = goal;
        check_arm_count("arms", arms)?;
        noise.check_length(arms)?;
        require!(
            (1..=arms).contains(&m),
            "m is {m}; it must be from 1 to the number of arms, {arms}"
        );
        require!(
            epsilon >= 0.0 && epsilon.is_finite(),
            "epsilon is {epsilon:?}; it must be finite and not negative"
        );
        require!(
            (1e-300..1.0).contains(&delta),
            "delta is {delta:?}; it must be a probability between 0 and 1, at least 1e-300"
        );
        if let Some(budget) = goal.budget.pulls() {
            require!(
                budget >= arms as u64,
                "max_pulls is {budget} but there are {arms} arms; allow at least one pull of each"
            );
        }
        let variances = noise.proxies().map_or_else(|| Variances::common(1.0), Ok)?;
        let (design, question, other_metrics) = Default::default();
        Ok(Problem {
            arms,
            noise,
            goal,
            variances,
            design,
            bets: Bets::Tuned,
            question,
            other_metrics,
        })
    }

    pub fn with_question(
        self,
        question: QuestionSpec,
        other_metrics: Vec<Metric>,
    ) -> Result<Problem> {
        let problem = Problem { question, other_metrics, ..self };
        (1..problem.metric_count())
            .try_for_each(|metric| problem.other_metric(metric).map(drop))?;
        Ok(problem)
    }

    /// Takes the question and the other metrics out of `fields`. Both may be absent.
    pub fn with_question_from(self, fields: &mut Fields) -> Result<Problem> {
        let question = match fields.take_optional::<Fields>("question")? {
            Some(mut spec) => {
                QuestionSpec { name: spec.take("name")?, settings: spec.take("settings")? }
            }
            None => QuestionSpec::default(),
        };
        let metrics: Vec<Value> = fields.take_optional("other_metrics")?.unwrap_or_default();
        self.with_question(
            question,
            metrics.into_iter().map(Metric::from_value).collect::<Result<_>>()?,
        )
    }

    pub fn metric_count(&self) -> usize {
        1 + self.other_metrics.len()
    }

    /// The problem with the noise, epsilon and direction of one metric.
    pub fn metric(&self, metric: usize) -> Cow<'_, Problem> {
        match metric {
            0 => Cow::Borrowed(self),
            _ => Cow::Owned(self.other_metric(metric).expect("with_question checked it")),
        }
    }

    fn other_metric(&self, metric: usize) -> Result<Problem> {
        let Metric { ref noise, epsilon, minimize } = self.other_metrics[metric - 1];
        let alone =
            Problem::new(self.arms, noise.clone(), Goal { epsilon, minimize, ..self.goal })?;
        Ok(Problem {
            design: self.design.clone(),
            question: self.question.clone(),
            bets: self.bets,
            ..alone
        })
    }

    pub fn with_design(self, design: Design) -> Result<Problem> {
        design.check(self.arms, self.goal.m)?;
        Ok(Problem { design, ..self })
    }

    pub fn to_fields(&self) -> Fields {
        let Goal { m, epsilon, delta, minimize, budget } = self.goal;
        let fields = fields! {
            "arms" => self.arms,
            "noise" => self.noise.to_fields(),
            "m" => m,
            "epsilon" => epsilon,
            "delta" => delta,
            "minimize" => minimize,
            "design" => self.design.to_fields(),
            "spends_all" => budget.spends_all(),
            "tuned_bets" => self.bets == Bets::Tuned,
        };
        let fields = fields.with_optional("max_pulls", budget.pulls());
        if self.question.is_best() {
            return fields;
        }
        let QuestionSpec { name, settings } = self.question.clone();
        let metrics = self.other_metrics.iter().map(|metric| Value::Record(metric.to_fields()));
        fields
            .with("question", fields! { "name" => name, "settings" => settings })
            .with("other_metrics", Vec::from_iter(metrics))
    }

    pub fn from_fields(mut fields: Fields) -> Result<Problem> {
        let spends_all = fields.take_optional("spends_all")?.unwrap_or(false);
        let goal = Goal {
            m: fields.get("m")?,
            epsilon: fields.get("epsilon")?,
            delta: fields.get("delta")?,
            minimize: fields.get("minimize")?,
            budget: Budget::new(fields.take_optional("max_pulls")?, spends_all),
        };
        let design = Design::from_fields(fields.take_optional("design")?.unwrap_or_default())?;
        let is_tuned = fields.take_optional("tuned_bets")?.unwrap_or(false);
        let noise = Noise::from_fields(fields.take("noise")?)?;
        let problem = Problem::new(fields.get("arms")?, noise, goal)?
            .with_design(design)?
            .with_question_from(&mut fields)?;
        Ok(Problem { bets: if is_tuned { Bets::Tuned } else { Bets::Even }, ..problem })
    }

    /// The number of rewards that two arms must share before a bound may compare them. Runs with
    /// [`Bets::Even`] were saved before this minimum existed.
    pub fn least_pulls(&self) -> u64 {
        match (&self.noise, self.bets) {
            (&Noise::UnknownVariance(Shape::Any { min_pulls }), Bets::Tuned) => min_pulls,
            _ => 0,
        }
    }

    /// The number of arms at the start, before any were added.
    pub fn first_arms(&self) -> usize {
        self.arms - self.design.added
    }

    /// The arms that are not retired, in increasing order.
    pub fn active_arms(&self) -> Vec<u32> {
        difference(&Vec::from_iter(0..self.arms as u32), &self.design.retired)
    }

    /// Methods maximise the mean times this.
    pub fn sign(&self) -> f64 {
        if self.goal.minimize { -1.0 } else { 1.0 }
    }

    /// The largest magnitude of means at which rounding leaves `epsilon` meaningful: it must span
    /// 100 float spacings.
    pub fn resolvable_magnitude(&self) -> f64 {
        match self.goal.epsilon {
            0.0 => f64::INFINITY,
            epsilon => ((epsilon / 100.0).log2().floor() + 53.0).exp2().next_down(),
        }
    }

    pub fn check_resolution(&self, what: &str, magnitude: f64) -> Result<()> {
        require!(
            magnitude.abs() <= self.resolvable_magnitude(),
            "epsilon is {:?}, under 100 float spacings of {what} {magnitude:?}; \
             raise epsilon, or subtract a constant from the rewards",
            self.goal.epsilon
        );
        Ok(())
    }

    /// Refuses an epsilon so small that the noisiest arm's interval could not shrink to it within
    /// the cap on pulls. Only a noise with variance proxies can be checked.
    pub fn check_interval_pulls(&self) -> Result<()> {
        let Goal { epsilon, delta, .. } = self.goal;
        if epsilon == 0.0 || self.noise.proxies().is_none() {
            return Ok(());
        }
        let log = 8.0 + libm::log(self.arms as f64) - libm::log(delta);
        self.check_pulls(8.0 * log * self.variances.largest / epsilon / epsilon)
    }

    /// Refuses a run if `worst_case`, the most pulls that one arm could need, is past the cap.
    pub fn check_pulls(&self, worst_case: f64) -> Result<()> {
        require!(
            worst_case <= MAX_PULLS as f64,
            "epsilon is {:?}, so small that one arm could need {worst_case:.1e} pulls, \
             past the limit of 2**62; raise epsilon",
            self.goal.epsilon
        );
        Ok(())
    }
}
