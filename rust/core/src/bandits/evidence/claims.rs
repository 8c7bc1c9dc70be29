//! Claims about means, and the tests that prove them. Questions see the data only through these.
//!
//! A claim is proved when a one-sided confidence sequence excludes its negation. Data by period or
//! by item give one for each ordered pair of arms, and for each side of an arm's own mean. Pooled
//! data give only the latter, and two of those then bound a difference.

use super::pair::PairTest;
use super::{Bounds, Risk, Side, Stats};
use crate::Result;
use crate::bandits::data::Data;
use crate::bandits::data::history::{Contrast, Counted, Terms};
use crate::bandits::data::tally::Tally;
use crate::bandits::model::noise::Noise;
use crate::bandits::model::problem::Problem;
use crate::numeric::block::{BLOCK, Block};
use crate::numeric::compress::compress;
use crate::numeric::picks::Picks;
use crate::numeric::sorted::{locate, rising, union};
use crate::runtime::parallel::{self, TILE};

/// The claim that `sign` times an arm's mean is at least `least`. If it is tested against another
/// arm, the anchor, that arm's mean is subtracted first.
#[derive(Clone, Copy)]
pub struct Claim {
    pub sign: f64,
    pub least: f64,
    /// Whether the value must strictly exceed `least`.
    pub is_strict: bool,
    pub shares: Shares,
}

impl Claim {
    pub fn at_least(sign: f64, least: f64, shares: Shares) -> Claim {
        Claim { sign, least, is_strict: false, shares }
    }

    pub fn more_than(sign: f64, least: f64, shares: Shares) -> Claim {
        Claim { sign, least, is_strict: true, shares }
    }
}

/// The share of delta that each claim of one kind may spend.
#[derive(Clone, Copy)]
pub struct Shares {
    /// A claim that involves an arm with this index or a higher one uses the second share.
    pub first_costly: u32,
    pub shares: [f64; 2],
}

impl Shares {
    pub fn equal(share: f64) -> Shares {
        Shares { first_costly: u32::MAX, shares: [share; 2] }
    }

    /// For claims whose truth does not depend on which other arms take part.
    fn by_arm(problem: &Problem, statements: usize) -> Shares {
        let first_costly = problem.first_arms() as u32;
        Shares { first_costly, shares: problem.design.shares_by_arm(problem.arms, statements) }
    }

    /// For the two ends of each arm's interval against the control.
    pub fn against_control(problem: &Problem) -> Shares {
        Shares::by_arm(problem, 2 * (problem.first_arms() - 1))
    }

    /// For the two ends of each arm's own interval.
    pub fn of_own_means(problem: &Problem) -> Shares {
        Shares::by_arm(problem, 2 * problem.first_arms())
    }

    /// For a question with `statements` claims that could be false. Once arms have been added or
    /// retired that count no longer holds, so each pair's part of the reserve is divided among
    /// `for_each_pair` claims.
    pub fn among(problem: &Problem, statements: f64, for_each_pair: usize) -> Shares {
        let design = &problem.design;
        Shares::equal(match design.added == 0 && design.retired.is_empty() {
            true => design.share_among_first(statements),
            false => design.share_of_any_pair(problem.arms) / for_each_pair as f64,
        })
    }
}

/// Claims that are not proved yet, between some `anchors` and some `arms`. Both lists are sorted.
/// Without anchors the claims are about the arms' own means.
pub struct Open {
    pub anchors: Vec<u32>,
    pub arms: Vec<u32>,
}

impl Open {
    /// `None` if there are no arms.
    pub fn new(anchor: Option<u32>, arms: Vec<u32>) -> Option<Open> {
        (!arms.is_empty()).then(|| Open { anchors: Vec::from_iter(anchor), arms })
    }

    /// Every arm that some of the claims involve, in increasing order.
    pub fn all_arms(open: &[Open]) -> Vec<u32> {
        let mut lists = Vec::from_iter(open.iter().flat_map(|open| [&open.arms, &open.anchors]));
        let longest = (0..lists.len()).max_by_key(|&at| lists[at].len());
        let Some(longest) = longest.map(|at| lists.swap_remove(at)) else { return Vec::new() };
        let mut rest = Vec::new();
        for list in lists {
            locate(longest, list, |arm, _, is_there| rest.extend((!is_there).then_some(arm)));
        }
        rest.sort();
        rest.dedup();
        union(longest, &rest)
    }
}

/// The bounds of one metric. They are built once for a run.
pub enum Test {
    Pairs(PairTest),
    Pooled(Bounds),
}

impl Test {
    pub fn new(problem: &Problem, data: &Data) -> Result<Test> {
        Ok(match data.history {
            Some(_) => Test::Pairs(PairTest::new(problem, problem.goal.epsilon)),
            None => Test::Pooled(Bounds::new(&problem.noise, problem.goal.epsilon, 1.0)?),
        })
    }
}

enum Basis<'a> {
    Pairs(Counted<'a>, &'a PairTest),
    /// With the share of delta for each end of an arm's interval. All claims derive from those
    /// ends.
    Pooled(&'a Bounds, f64),
}

/// Tests claims on the data of one metric.
pub struct Prover<'a> {
    pub problem: &'a Problem,
    pub tally: &'a Tally,
    /// The problem's delta, except during the search for a p-value.
    pub delta: f64,
    basis: Basis<'a>,
}

impl<'a> Prover<'a> {
    /// `metrics` is the number of metrics that share delta.
    pub fn new(
        problem: &'a Problem,
        data: &'a Data,
        test: &'a Test,
        metrics: usize,
    ) -> Result<Self> {
        let ends = (2 * problem.arms * metrics) as f64;
        let basis = match test {
            Test::Pairs(test) => Basis::Pairs(Counted::new(problem, data)?, test),
            Test::Pooled(bounds) => {
                Basis::Pooled(bounds, problem.design.share_of_intervals(problem.arms) / ends)
            }
        };
        Ok(Prover { problem, tally: &data.tally, delta: problem.goal.delta, basis })
    }

    pub fn is_pooled(&self) -> bool {
        matches!(self.basis, Basis::Pooled(..))
    }

    /// How many shared items count for an arm. Without items, how many rewards it has.
    #[inline]
    pub fn depth(&self, arm: u32) -> u64 {
        match &self.basis {
            Basis::Pairs(counted, _) => counted.depth(arm),
            Basis::Pooled(..) => self.tally.pulls[arm as usize],
        }
    }

    /// The one of `arms` with the most data. Ties go to the first.
    pub fn deepest(&self, arms: impl IntoIterator<Item = u32>) -> Option<u32> {
        arms.into_iter().min_by_key(|&arm| std::cmp::Reverse(self.depth(arm)))
    }

    /// Roughly the work of testing this many claims, in the units of `parallel::map`.
    fn work(&self, claims: usize) -> usize {
        match &self.basis {
            Basis::Pairs(counted, _) => counted.work(claims),
            Basis::Pooled(..) => claims,
        }
    }

    /// Applies `task` to blocks of `arms`, and concatenates what it appends.
    fn collect<T: Clone + Send>(
        &self,
        arms: &[u32],
        task: impl Fn(&[u32], &mut Vec<T>) + Sync,
    ) -> Result<Vec<T>> {
        let size = match &self.basis {
            Basis::Pairs(counted, _) => counted.block_size(),
            Basis::Pooled(..) => TILE,
        };
        let mut parts = parallel::map(arms.chunks(size), self.work(arms.len()), |arms| {
            let mut found = Vec::with_capacity(arms.len());
            arms.chunks(BLOCK).for_each(|arms| task(arms, &mut found));
            Ok(found)
        })?;
        Ok(if parts.len() == 1 { parts.swap_remove(0) } else { parts.concat() })
    }

    /// Estimates `sign` times each arm's mean minus the anchor's. No guarantee depends on it.
    pub fn estimates(&self, sign: f64, anchor: Option<u32>, arms: &[u32]) -> Result<Vec<f64>> {
        let origin = anchor.map_or(0.0, |anchor| sign * self.tally.means[anchor as usize]);
        self.collect(arms, |arms, found| match (&self.basis, anchor) {
            (Basis::Pairs(counted, _), Some(anchor)) => {
                let turn = sign * self.problem.sign();
                let turned = |gap: f64| if gap.is_finite() { turn * gap } else { gap };
                found.extend(counted.estimates(anchor, arms).into_iter().map(turned))
            }
            _ => found.extend(arms.iter().map(|&arm| self.tally.estimate(arm, sign) - origin)),
        })
    }

    /// An upper bound on the rounding error of a difference of means that is near `least`.
    pub fn rounding(&self, anchor: Option<u32>, least: f64) -> f64 {
        let size = anchor.map_or(0.0, |anchor| self.tally.means[anchor as usize].abs());
        32.0 * f64::EPSILON * (size + least.abs()) + 1e-150
    }

    /// The arms for which the claim is proved. `arms` must be sorted.
    pub fn proved(&self, claim: Claim, anchor: Option<u32>, arms: &[u32]) -> Result<Vec<u32>> {
        self.filter(claim, anchor, arms, 0, 1)
    }

    /// The arms for which the claim is not proved. `arms` must be sorted.
    pub fn unproved(&self, claim: Claim, anchor: Option<u32>, arms: &[u32]) -> Result<Vec<u32>> {
        self.filter(claim, anchor, arms, 1, 1)
    }

    pub fn proves(&self, claim: Claim, anchor: Option<u32>, arm: u32) -> Result<bool> {
        Ok(self.unproved(claim, anchor, &[arm])?.is_empty())
    }

    /// `flip` is 1 to keep the unproved arms. `anchors` is how many the caller tests in all.
    fn filter(
        &self,
        claim: Claim,
        anchor: Option<u32>,
        arms: &[u32],
        flip: u8,
        anchors: usize,
    ) -> Result<Vec<u32>> {
        let rounding = self.rounding(anchor, claim.least);
        let least = claim.least + if claim.is_strict { rounding } else { 0.0 };
        // Means that are known exactly must be treated as tied if they differ only by rounding.
        let exactly = claim.least + if claim.is_strict { rounding } else { -rounding };
        let origin = match anchor {
            Some(anchor) if self.is_pooled() && !arms.is_empty() => {
                -self.lower_bounds(Claim { sign: -claim.sign, ..claim }, &[anchor])?[0]
            }
            _ => 0.0,
        };
        self.collect(arms, |arms, found| {
            for (arms, risk) in self.by_risk(claim.shares, anchor, arms) {
                let mut flags = match (&self.basis, anchor) {
                    (Basis::Pooled(bounds, _), _) => {
                        self.pooled_flags(bounds, claim.sign, least + origin, arms, risk)
                    }
                    (Basis::Pairs(counted, test), Some(anchor)) => {
                        let terms = Terms::worst_case(&self.problem.noise, -claim.sign);
                        let contrasts = counted.contrasts(terms.among(anchors), anchor, arms);
                        let mut flags = test.rules_out(contrasts.iter().map(|x| (x, least)), risk);
                        for ((flag, contrast), &arm) in flags.iter_mut().zip(&contrasts).zip(arms) {
                            *flag = u8::from(
                                contrast.certain >= exactly
                                    || *flag == 1 && counted.passes_skewness_guard(anchor, arm),
                            );
                        }
                        flags
                    }
                    (Basis::Pairs(counted, test), None) => {
                        let own = Vec::from_iter(
                            arms.iter().map(|&arm| OwnMean::new(counted, claim.sign, arm)),
                        );
                        let cases = own.iter().map(|own| (&own.contrast, least - own.baseline));
                        let mut flags = test.rules_out(cases, risk);
                        for ((flag, own), &arm) in flags.iter_mut().zip(&own).zip(arms) {
                            *flag = u8::from(
                                own.certain >= exactly
                                    || *flag == 1
                                        && !own.contrast.is_exact
                                        && counted.passes_skewness_guard(arm, arm),
                            );
                        }
                        flags
                    }
                };
                if let Some(lane) = anchor.and_then(|anchor| arms.binary_search(&anchor).ok()) {
                    flags[lane] = u8::from(0.0 >= least);
                }
                found.extend_from_slice(&compress(arms, &lanes!([flags], |_| flags ^ flip)));
            }
        })
    }

    /// Splits a sorted block of arms into parts whose claims have the same risk.
    fn by_risk<'b>(
        &self,
        Shares { first_costly, shares }: Shares,
        anchor: Option<u32>,
        arms: &'b [u32],
    ) -> impl Iterator<Item = (&'b [u32], f64)> + use<'b> {
        let is_costly = anchor.is_some_and(|anchor| anchor >= first_costly);
        let (cheap, costly) =
            arms.split_at(arms.partition_point(|&arm| !is_costly && arm < first_costly));
        let shares = if let Basis::Pooled(_, share) = self.basis { [share; 2] } else { shares };
        let risks = shares.map(|share| share * self.delta);
        [cheap, costly].into_iter().zip(risks).filter(|(arms, _)| !arms.is_empty())
    }

    fn pooled_flags(
        &self,
        bounds: &Bounds,
        sign: f64,
        least: f64,
        arms: &[u32],
        risk: f64,
    ) -> Block<u8> {
        let stats = Stats::of(self.problem, self.tally, picks(arms));
        let above = bounds.above(side(sign), Risk::flat(risk), &stats, sign * least);
        let flip = u8::from(sign < 0.0);
        lanes!([above], |_| above ^ flip)
    }

    /// For each arm, the highest `least` at which the claim about its own mean is proved. `arms`
    /// must be sorted.
    pub fn lower_bounds(&self, claim: Claim, arms: &[u32]) -> Result<Vec<f64>> {
        self.collect(arms, |arms, found| {
            for (arms, risk) in self.by_risk(claim.shares, None, arms) {
                match &self.basis {
                    Basis::Pooled(bounds, _) => {
                        let stats = Stats::of(self.problem, self.tally, picks(arms));
                        let limits = bounds.limit(side(claim.sign), Risk::flat(risk), &stats);
                        found.extend(limits.iter().map(|limit| claim.sign * limit));
                    }
                    Basis::Pairs(counted, test) => found.extend(arms.iter().map(|&arm| {
                        let own = OwnMean::new(counted, claim.sign, arm);
                        match !own.contrast.is_exact && counted.passes_skewness_guard(arm, arm) {
                            true => own
                                .certain
                                .max(own.baseline + test.lower_bound(&own.contrast, risk)),
                            false => own.certain,
                        }
                    })),
                }
            }
        })
    }

    /// The least of [`Prover::lower_bounds`]. Testing a bound costs far less than solving for it,
    /// so it solves only for a sample, and for the arms that fall short of those.
    fn lowest_own_bound(&self, claim: Claim, arms: &[u32]) -> Result<f64> {
        let sample = Vec::from_iter(arms.iter().copied().step_by(arms.len().div_ceil(BLOCK)));
        let least = lowest(&self.lower_bounds(claim, &sample)?);
        if sample.len() == arms.len() || !least.is_finite() {
            return Ok(least);
        }
        let lower = self.unproved(Claim { least, ..claim }, None, arms)?;
        Ok(least.min(lowest(&self.lower_bounds(claim, &lower)?)))
    }

    /// The claims that are not proved, among those of each of `arms` against each of `anchors`.
    pub fn open_pairs(&self, claim: Claim, anchors: &[u32], arms: &[u32]) -> Result<Vec<Open>> {
        if anchors.is_empty() || arms.is_empty() {
            return Ok(Vec::new());
        }
        if !self.is_pooled() {
            let work = self.work(anchors.len().saturating_mul(arms.len()));
            let open = parallel::map(anchors, work, |&anchor| {
                let unproved = self.filter(claim, Some(anchor), arms, 1, anchors.len())?;
                Ok(Open::new(Some(anchor), unproved))
            })?;
            return Ok(open.into_iter().flatten().collect());
        }
        // A claim is proved against all anchors once it is proved against the one with the worst
        // bound.
        let opposite = Claim { sign: -claim.sign, ..claim };
        let widest = self.lowest_own_bound(opposite, anchors)?;
        let arms = self.unproved(Claim { least: claim.least - widest, ..claim }, None, arms)?;
        if arms.is_empty() {
            return Ok(Vec::new());
        }
        let least = claim.least - self.lowest_own_bound(claim, &arms)?;
        let anchors = self.unproved(Claim { least, ..opposite }, None, anchors)?;
        Ok(vec![Open { anchors, arms }])
    }

    /// The highest `least`, up to the claim's own, at which it is proved for every anchor and arm.
    pub fn proved_least(&self, claim: Claim, anchors: &[u32], arms: &[u32]) -> Result<f64> {
        let Some((&last, others)) = anchors.split_last().filter(|_| !arms.is_empty()) else {
            return Ok(claim.least);
        };
        let Basis::Pairs(counted, test) = &self.basis else {
            let of_anchors = self.lower_bounds(
                Claim { sign: -claim.sign, ..claim },
                &rising(anchors.iter().copied()),
            )?;
            return Ok(claim
                .least
                .min(lowest(&of_anchors) + lowest(&self.lower_bounds(claim, arms)?)));
        };
        let terms = Terms::worst_case(&self.problem.noise, -claim.sign).among(anchors.len());
        let against = |anchor: u32, least: f64| {
            let found = self.collect(arms, |arms, found| {
                for (arms, risk) in self.by_risk(claim.shares, Some(anchor), arms) {
                    let (mut least, mut open) = (least, Vec::with_capacity(arms.len()));
                    for (&arm, contrast) in arms.iter().zip(counted.contrasts(terms, anchor, arms))
                    {
                        match contrast.certain >= least
                            || counted.passes_skewness_guard(anchor, arm)
                        {
                            true => open.push(contrast),
                            false => least = contrast.certain,
                        }
                    }
                    found.push(lowest_bound(test, open, risk, least));
                }
            })?;
            Ok(lowest(&found))
        };
        // The last anchor is usually the weakest, and then the others need no search.
        let least = against(last, claim.least)?;
        let work = self.work(arms.len()).saturating_mul(others.len());
        Ok(least.min(lowest(&parallel::map(others, work, |&anchor| against(anchor, least))?)))
    }
}

/// The minimum of `least` and the contrasts' lower bounds. Only bounds that could be the minimum
/// are solved for.
fn lowest_bound(test: &PairTest, mut open: Vec<Contrast>, risk: f64, mut least: f64) -> f64 {
    let rough_bound =
        |x: &Contrast| (x.sum - 4.0 * (x.spread + x.own_spread).sqrt()) / x.count.max(1e-9);
    while least > f64::NEG_INFINITY {
        let mut flags = test.rules_out(open.iter().map(|x| (x, least)), risk).to_vec().into_iter();
        open.retain(|_| flags.next() == Some(0));
        let weakest = (0..open.len())
            .min_by(|&a, &b| rough_bound(&open[a]).total_cmp(&rough_bound(&open[b])));
        let Some(weakest) = weakest else { break };
        least = least.min(test.lower_bound(&open.swap_remove(weakest), risk));
    }
    least
}

/// `sign` times an arm's rewards, as a contrast against a constant.
struct OwnMean {
    contrast: Contrast,
    /// That constant times `sign`, rounded down.
    baseline: f64,
    /// A deterministic lower bound on `sign` times the mean.
    certain: f64,
}

impl OwnMean {
    fn new(counted: &Counted, sign: f64, arm: u32) -> OwnMean {
        let (noise, mean) = (&counted.problem.noise, counted.tally.means[arm as usize]);
        let (low, high) = noise.range();
        let (worst, best) = if sign > 0.0 { (low, high) } else { (high, low) };
        let baseline = match noise {
            // Differences from the best reward allow the largest bets.
            Noise::Bounded { .. } | Noise::Bernoulli => best,
            Noise::Poisson | Noise::Exponential => 0.0,
            // Any baseline gives the same bound, and this one loses no digits to a large offset.
            Noise::SubGaussian(_) | Noise::UnknownVariance(_) => mean,
        };
        let terms = Terms::worst_case(noise, sign).against_constant(baseline);
        let contrast = counted.contrasts(terms, arm, &[arm])[0];
        OwnMean {
            certain: sign * if contrast.is_exact { mean } else { worst },
            baseline: sign * baseline - 16.0 * f64::EPSILON * baseline.abs(),
            contrast,
        }
    }
}

fn lowest(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::INFINITY, f64::min)
}

fn side(sign: f64) -> Side {
    if sign > 0.0 { Side::Lower } else { Side::Upper }
}

/// Consecutive arms are read in place, without a gather.
fn picks(arms: &[u32]) -> Picks<'_> {
    match arms {
        [first, .., last] if (last - first) as usize + 1 == arms.len() => {
            Picks::Run { start: *first as usize, len: arms.len() }
        }
        _ => Picks::Anywhere(arms),
    }
}
