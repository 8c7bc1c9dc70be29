//! Format 1, of release 0.1.0, and its migration. Postcard writes fields and variants by position,
//! so the types here must never change.

use crate::bandits::evidence::order_statistics::tolerable_risk;
use crate::bandits::model::fields::Fields;
use serde::Deserialize;

#[derive(Deserialize)]
struct Saved {
    /// JSON, with the arms' names and the seed of the tickets' order.
    header: String,
    noise: Noise,
    goal: Goal,
    method: Method,
    state: State,
    rounds: u64,
    checked_at: u128,
    /// For each arm: all its data, this round's data, and the pulls still owed.
    accounts: Vec<(Sum, Sum, u64)>,
    plan: Vec<(u32, u64)>,
    queue: Vec<u32>,
    surplus_turn: u64,
    first_fresh_ticket: u64,
    issued: u64,
    ranges: Vec<TicketRange>,
}

#[derive(Deserialize)]
enum Noise {
    CommonVariance(f64),
    Variances(Vec<f64>),
    Bounded(f64, f64),
    Bernoulli,
    Poisson,
    Exponential,
}

#[derive(Deserialize)]
struct Goal {
    m: usize,
    epsilon: f64,
    delta: f64,
    minimize: bool,
}

/// A variant without fields is written as its number, so those enums are read as numbers.
#[derive(Deserialize)]
enum Method {
    Ladder { independent: bool },
    Elimination { schedule: u32 },
    Sequential { sampling: u32, stopping: u32, threshold: u32, by_variance: bool, growth: f64 },
}

#[derive(Deserialize)]
enum State {
    Stopped { selected: Vec<u32>, epsilon: f64, proved: bool },
    Ladder(Ladder),
    Elimination { halvings: u32, in_final: bool, arms: Vec<u32>, retired: Vec<u32> },
    Sequential(Sampler),
    StoppedOnHeuristic { selected: Vec<u32>, epsilon: f64 },
}

#[derive(Deserialize)]
struct Ladder {
    leaders: Vec<u32>,
    lower_bounds: Vec<f64>,
    rivals: Vec<Vec<u32>>,
    top_candidates: Vec<u32>,
    precision: f64,
    last_round: f64,
    spent: f64,
    growth: f64,
}

#[derive(Deserialize)]
enum Sampler {
    Nothing,
    Race { accepted: Vec<u32>, undecided: Vec<u32> },
    Dues { due: Vec<f64>, dealt: f64 },
}

#[derive(Clone, Copy, Deserialize)]
struct Sum {
    count: u64,
    total: f64,
    error: f64,
}

#[derive(Deserialize)]
struct TicketRange {
    arm: u32,
    next: u64,
    end: u64,
    /// NaN for an open ticket and infinity for a released one, as in format 2.
    held: Vec<f64>,
}

/// The same experiment in the fields of format 2.
pub fn read(body: &[u8]) -> Option<Fields> {
    let saved: Saved = postcard::from_bytes(body).ok()?;
    let (accounts, ranges, Goal { m, epsilon, delta, minimize }) =
        (&saved.accounts, &saved.ranges, saved.goal);
    let has_low_levels =
        matches!(saved.method, Method::Ladder { independent: true }) && epsilon > 0.0;
    let split = ladder_split(m.min(accounts.len()), delta, has_low_levels);
    let total: u128 = accounts.iter().map(|account| u128::from(account.0.count)).sum();
    let heard = (0..).zip(accounts).filter(|(_, account)| account.1.count > 0);
    let round = fields! {
        "arms" => Vec::from_iter(saved.plan.iter().map(|pulls| pulls.0)),
        "counts" => Vec::from_iter(saved.plan.iter().map(|pulls| pulls.1)),
        "owed" => Vec::from_iter(accounts.iter().map(|account| account.2)),
        "heard" => Vec::<u32>::from_iter(heard.map(|(arm, _)| arm)),
        "data" => moments(accounts.iter().map(|account| account.1), &saved.noise),
        "queue" => saved.queue,
        "surplus_turn" => saved.surplus_turn,
        "first_fresh_ticket" => saved.first_fresh_ticket,
    };
    let tickets = fields! {
        "issued" => saved.issued,
        "arms" => Vec::from_iter(ranges.iter().map(|range| range.arm)),
        "starts" => Vec::from_iter(ranges.iter().map(|range| range.next)),
        "ends" => Vec::from_iter(ranges.iter().map(|range| range.end)),
        "held_counts" => Vec::from_iter(ranges.iter().map(|range| range.held.len() as u64)),
        "held" => Vec::from_iter(ranges.iter().flat_map(|range| &range.held).copied()),
    };
    // Its tickets' numbers are their serials, and only its names and seed tell it from others.
    let series = fields! { "numbers" => vec![0u64], "serials" => vec![0u64], "counts" => vec![saved.issued] };
    let experiment = u64::from(crc32fast::hash(saved.header.as_bytes()));
    let held = ranges.iter().flat_map(|range| &range.held).filter(|held| held.is_finite()).count();
    let lineage = fields! {
        "experiment" => experiment,
        "branches" => vec![experiment],
        "changes" => vec![u64::try_from(total + held as u128).unwrap_or(u64::MAX)],
    };
    let fields = fields! {
        "series" => series,
        "lineage" => lineage,
        "data" => moments(accounts.iter().map(|account| account.0), &saved.noise),
        "problem" => fields! {
            "arms" => accounts.len(),
            "noise" => noise(saved.noise),
            "m" => m,
            "epsilon" => epsilon,
            "delta" => delta,
            "minimize" => minimize,
        },
        "method" => method(saved.method)?,
        "rounds" => saved.rounds,
        "unchecked" => u64::try_from(total.checked_sub(saved.checked_at)?).unwrap_or(u64::MAX),
        "round" => round,
        "tickets" => tickets,
        "notes" => fields! { "format_1_header" => saved.header },
    };
    Some(with_state(fields, saved.state, split))
}

/// How the ladder of release 0.1.0 divided delta. A run that began under this split keeps it.
fn ladder_split(m: usize, delta: f64, has_low_levels: bool) -> Fields {
    let mut ranks = Vec::from([2, 5, 8].map(|tenths| (tenths * m).div_ceil(10)));
    ranks.retain(|&rank| has_low_levels && rank < m);
    ranks.dedup();
    let risk = |&rank: &usize| tolerable_risk(m, rank, 0.2 * delta / ranks.len() as f64);
    fields! {
        "lower_risk" => 0.2 * delta,
        "ranks" => Vec::from_iter(ranks.iter().map(|&rank| rank as u64)),
        "risks" => Vec::from_iter(ranks.iter().map(risk)),
        "top_risk" => if ranks.is_empty() { 0.8 } else { 0.6 } * delta,
        "has_fine_tilts" => false,
    }
}

/// Format 1 has no squares. For bounded rewards the largest possible ones give its bounds exactly.
fn moments(sums: impl Iterator<Item = Sum> + Clone, noise: &Noise) -> Fields {
    let range = match *noise {
        Noise::Bounded(low, high) => Some((low, high)),
        Noise::Bernoulli => Some((0.0, 1.0)),
        _ => None,
    };
    let squares = |Sum { count, total, error }| {
        let (count, mean) = (count as f64, (total + error) / count.max(1) as f64);
        range.map_or(0.0, |(low, high)| (count * (mean - low) * (high - mean)).max(0.0))
    };
    fields! {
        "counts" => Vec::from_iter(sums.clone().map(|sum| sum.count)),
        "sums" => Vec::from_iter(sums.clone().map(|sum| sum.total)),
        "sum_errors" => Vec::from_iter(sums.clone().map(|sum| sum.error)),
        "squares" => Vec::from_iter(sums.map(squares)),
    }
}

fn noise(noise: Noise) -> Fields {
    let kind = |name: &str| fields! { "kind" => name.to_owned() };
    match noise {
        Noise::CommonVariance(variance) => kind("SubGaussian").with("variances", variance),
        Noise::Variances(each) => kind("SubGaussian").with("variances", each),
        Noise::Bounded(low, high) => {
            kind("Bounded").with("low", low).with("high", high).with("clip", false)
        }
        Noise::Bernoulli => kind("BernoulliNoise"),
        Noise::Poisson => kind("PoissonNoise"),
        Noise::Exponential => kind("ExponentialNoise"),
    }
}

fn method(method: Method) -> Option<Fields> {
    let nth = |names: &[&str], place: u32| names.get(place as usize).map(|&name| name.to_owned());
    let (name, settings) = match method {
        Method::Ladder { independent } => {
            ("Ladder".to_owned(), fields! { "independent" => independent })
        }
        Method::Elimination { schedule } => {
            let names = ["WNElim", "Shortlist", "MedElim", "VMedElim", "AdaptedMedElim"];
            (nth(&names, schedule)?, Fields::default())
        }
        Method::Sequential { sampling, stopping, threshold, by_variance, growth } => {
            let names = ["Racing", "LUCB", "UGapE", "TrackAndStop", "TrackAndStop", "TopTwo"];
            let shared = fields! {
                "threshold" => nth(&["proved", "heuristic"], threshold)?,
                "bounds" => nth(&["kl", "variance"], by_variance.into())?,
                "growth" => growth,
            };
            let settings = match sampling {
                0 => shared.with("stopping", nth(&["intervals", "likelihood-ratio"], stopping)?),
                3 | 4 => shared.with("tracking", nth(&["C", "D"], sampling - 3)?),
                _ => shared,
            };
            (nth(&names, sampling)?, settings)
        }
    };
    Some(fields! { "name" => name, "settings" => settings })
}

fn with_state(fields: Fields, state: State, ladder_split: Fields) -> Fields {
    let answer = |selected: Vec<u32>, epsilon: f64, ending: &str| {
        fields! { "selected" => selected, "epsilon" => epsilon, "ending" => ending.to_owned() }
    };
    let (proof, tuning) = match state {
        State::Stopped { selected, epsilon, proved } => {
            let ending = if proved { "proved" } else { "cap" };
            return fields.with("answer", answer(selected, epsilon, ending));
        }
        State::StoppedOnHeuristic { selected, epsilon } => {
            return fields.with("answer", answer(selected, epsilon, "heuristic"));
        }
        State::Ladder(ladder) => (
            ladder_split,
            fields! {
                "leaders" => ladder.leaders,
                "lower_bounds" => ladder.lower_bounds,
                "rivals" => ladder.rivals,
                "top_candidates" => ladder.top_candidates,
                "precision" => ladder.precision,
                "last_round" => ladder.last_round,
                "spent" => ladder.spent,
                "growth" => ladder.growth,
            },
        ),
        State::Elimination { halvings, in_final, arms, retired } => (
            fields! {
                "halvings" => halvings, "in_final" => in_final, "arms" => arms, "retired" => retired
            },
            Fields::default(),
        ),
        State::Sequential(sampler) => (
            Fields::default(),
            match sampler {
                Sampler::Nothing => Fields::default(),
                Sampler::Race { accepted, undecided } => {
                    fields! { "accepted" => accepted, "undecided" => undecided }
                }
                Sampler::Dues { due, dealt } => fields! { "due" => due, "dealt" => dealt },
            },
        ),
    };
    fields.with("proof", proof).with("tuning", tuning)
}
