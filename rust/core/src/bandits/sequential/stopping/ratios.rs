//! The likelihood-ratio test of the leader, the arm with the best mean, against every other.
//!
//! A rival is beaten while the ratio against its being better by epsilon passes the threshold.
//! Rivals are tested [`WIDTH`] at a time, and a pull of one costs only its own group's test.

use super::pair::{Sample, divergences};
use crate::Result;
use crate::bandits::sequential::record::{Lanes, Record, WIDTH, each};
use crate::bandits::sequential::settings::Threshold;
use crate::bandits::sequential::threshold::Level;
use crate::bandits::sequential::tree::{ABSENT, MinTree, least_of};
use crate::info::divergence::Family;
use crate::numeric::elementary::{at_least, at_most, ln_from_below};
use crate::runtime::memory;
use crate::runtime::simd::Isa;
use std::ops::Range;

/// Claims are whole multiples of 2^-30, so that their running sum never drifts.
const WHOLE_CLAIM: i64 = 1 << 30;
const ROUNDER: f64 = (1u64 << (52 - 30)) as f64;

pub struct Ratios {
    pub level: Level,
    leader: usize,
    /// At least every other arm's score.
    runner_up: f64,
    groups: Vec<Group>,
    /// For each group, its most urgent rival: the urgency in the high half, the arm in the low.
    urgent: MinTree,
    claims: Vec<i64>,
    total_claim: i64,
}

/// What the test needs of each arm that changes only when it is pulled.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Group {
    allowance: Lanes,
    /// For sub-Gaussian rewards, v / N and N^2 / v.
    spread: Lanes,
    heft: Lanes,
}

/// The leader's side of every test.
#[derive(Clone, Copy)]
struct Lead {
    arm: usize,
    score: f64,
    count: f64,
    spread: f64,
    /// The threshold, short of the rival's allowance.
    beta: f64,
    epsilon: f64,
}

/// Runs the body for the instruction set in force, with the family as a constant.
macro_rules! for_each_kind {
    ($family:expr, |$isa:ident, $kind:ident| $body:expr) => {
        for_each_kind!($family, $isa, $kind, $body, Bernoulli, Poisson, Exponential)
    };
    ($family:expr, $isa:ident, $kind:ident, $body:expr, $($variant:ident),+) => {
        match $family {
            None => vectorized!(|$isa| { let $kind = None; $body }),
            $(Some(Family::$variant) => {
                vectorized!(|$isa| { let $kind = Some(Family::$variant); $body })
            })+
        }
    };
}

impl Ratios {
    /// Every arm must be in the first call of [`Ratios::update`].
    pub fn new(threshold: Threshold, record: &Record, delta: f64) -> Result<Ratios> {
        let groups = record.arms().div_ceil(WIDTH);
        // The padding is always beaten.
        let (allowance, spread) = ([f64::NEG_INFINITY; WIDTH], [1.0; WIDTH]);
        Ok(Ratios {
            level: Level::new(threshold, record, 2, record.arms() - 1, delta),
            leader: 0,
            runner_up: f64::INFINITY,
            groups: memory::filled(groups, Group { allowance, spread, heft: spread })?,
            urgent: MinTree::new(groups)?,
            claims: memory::filled(groups, 0)?,
            total_claim: 0,
        })
    }

    pub fn leader(&self) -> u32 {
        self.leader as u32
    }

    /// The unbeaten rival with the least ratio plus the logarithm of its count. The second term
    /// keeps a near tie from starving an arm that began unluckily.
    #[inline]
    pub fn challenger(&self) -> Option<u32> {
        let key = self.urgent.least();
        (key != ABSENT).then_some(key as u32)
    }

    /// Whether the leader has less than its due. At the optimal allocation the rivals' claims,
    /// `d(leader, y) / d(rival, y + epsilon)`, add up to 1; only unbeaten rivals count here.
    #[inline]
    pub fn leader_is_short(&self) -> bool {
        self.total_claim > WHOLE_CLAIM
    }

    /// Takes in the arms that have new data.
    #[inline(always)]
    pub fn update(&mut self, record: &Record, changed: &[u32]) -> Result<()> {
        let mut everyone = self.level.advance(record.total) | (changed.len() >= self.groups.len());
        for &arm in changed {
            self.note(record, arm as usize);
            let is_leader = arm as usize == self.leader;
            let score = if is_leader { f64::NEG_INFINITY } else { record.scores[arm as usize] };
            (self.runner_up, everyone) = (at_least(score, self.runner_up), everyone | is_leader);
        }
        if record.scores[self.leader] <= self.runner_up {
            everyone |= self.elect(record);
        }
        if everyone {
            return self.test_all(record);
        }
        for &arm in changed {
            let at = arm as usize / WIDTH;
            self.total_claim -= self.claims[at];
            let key = self.urgent.keys_mut()[at];
            self.test_groups(record, at..at + 1);
            let tested = std::mem::replace(&mut self.urgent.keys_mut()[at], key);
            self.urgent.set(at, tested);
        }
        Ok(())
    }

    #[inline(always)]
    fn note(&mut self, record: &Record, arm: usize) {
        let (group, lane, count) = (&mut self.groups[arm / WIDTH], arm % WIDTH, record.counts[arm]);
        group.allowance[lane] = self.level.allowance(count);
        group.spread[lane] = record.spread(arm);
        group.heft[lane] = count * count / record.variances.get(arm as u32);
    }

    /// Finds the leader afresh, and says whether it is a new one.
    fn elect(&mut self, record: &Record) -> bool {
        let (mut leader, mut best, mut second) = (0, f64::NEG_INFINITY, f64::NEG_INFINITY);
        for (arm, &score) in record.scores[..record.arms()].iter().enumerate() {
            if score > best {
                (leader, best, second) = (arm, score, best);
            } else if score > second {
                second = score;
            }
        }
        self.runner_up = second;
        std::mem::replace(&mut self.leader, leader) != leader
    }

    #[inline(always)]
    fn lead(&self, record: &Record, epsilon: f64) -> Lead {
        let (arm, group) = (self.leader, &self.groups[self.leader / WIDTH]);
        // If no arm can be better by epsilon, any data beat it.
        let is_moot = epsilon > 0.0 && epsilon >= record.widest_gap();
        let beta = self.level.base + group.allowance[arm % WIDTH];
        Lead {
            arm,
            score: record.scores[arm],
            count: record.counts[arm],
            spread: group.spread[arm % WIDTH],
            beta: if is_moot { f64::NEG_INFINITY } else { beta },
            epsilon: if is_moot { 0.0 } else { epsilon },
        }
    }

    #[inline(always)]
    fn test_all(&mut self, record: &Record) -> Result<()> {
        const SPAN: usize = 4096;
        let len = self.groups.len();
        self.total_claim = 0;
        self.test_groups(record, 0..len.min(SPAN));
        for start in (SPAN..len).step_by(SPAN) {
            crate::runtime::monitor::poll()?;
            self.test_groups(record, start..len.min(start + SPAN));
        }
        self.urgent.rebuild();
        Ok(())
    }

    /// Writes these groups' keys and claims, and adds the claims to the total.
    #[inline(always)]
    fn test_groups(&mut self, record: &Record, span: Range<usize>) {
        let lead = self.lead(record, record.epsilon);
        let (groups, keys, claims) = (&self.groups, self.urgent.keys_mut(), &mut self.claims);
        self.total_claim += for_each_kind!(record.family, |isa, family| {
            let mut total = 0;
            for at in span {
                let (urgency, claim) = test(isa, family, record, lead, &groups[at], at);
                (keys[at], claims[at]) = (least_of(urgency), claim.iter().sum());
                total += claims[at];
            }
            total
        });
    }

    /// The rivals of one group that are not beaten at `epsilon`.
    fn unbeaten_in(&self, record: &Record, at: usize, epsilon: f64) -> impl Iterator<Item = u32> {
        let (lead, group) = (self.lead(record, epsilon), &self.groups[at]);
        let keys =
            for_each_kind!(record.family, |isa, family| test(isa, family, record, lead, group, at)
                .0);
        keys.into_iter().filter(|&key| key != ABSENT).map(|key| key as u32)
    }

    pub fn unbeaten(&self, record: &Record, mut take: impl FnMut(u32)) -> Result<()> {
        let open = (0..self.groups.len()).filter(|&at| self.urgent.key(at) != ABSENT);
        each(open, |at| self.unbeaten_in(record, at, record.epsilon).for_each(&mut take))
    }

    /// The least epsilon at which every rival is beaten, rounded up in its sixth digit or so.
    pub fn proved_epsilon(&self, record: &Record) -> Result<f64> {
        let (len, mut epsilon) = (self.groups.len(), 0.0f64);
        let fails = |at, epsilon| self.unbeaten_in(record, at, epsilon).next().is_some();
        // In a scattered order few groups need a search, however the arms are sorted.
        let bits = len.next_power_of_two().ilog2().max(1);
        let scattered = (0..1usize << bits).map(|at| at.reverse_bits() >> (usize::BITS - bits));
        each(scattered.filter(|&at| at < len), |at| {
            if epsilon < f64::INFINITY && fails(at, epsilon) {
                let top = record.widest_gap().min(1e150);
                let (mut low, mut high) = (epsilon.to_bits(), top.to_bits());
                while high > low + (1 << 30) {
                    let middle = low.midpoint(high);
                    if fails(at, f64::from_bits(middle)) { low = middle } else { high = middle }
                }
                epsilon =
                    if high == top.to_bits() { record.widest_gap() } else { f64::from_bits(high) };
            }
        })?;
        Ok(epsilon)
    }
}

/// The key and the claim of each rival in a group.
#[inline(always)]
fn test(
    isa: Isa,
    family: Option<Family>,
    record: &Record,
    lead: Lead,
    group: &Group,
    at: usize,
) -> (Lanes<i64>, Lanes<i64>) {
    let scores = &record.scores.as_chunks::<WIDTH>().0[at];
    let counts = &record.counts.as_chunks::<WIDTH>().0[at];
    let (mut ratio, mut claim) = ([0.0; WIDTH], [0.0; WIDTH]);
    if let Some(family) = family {
        let ours = Sample { count: [lead.count; WIDTH], mean: [lead.score.abs(); WIDTH] };
        let mut theirs = Sample { count: *counts, mean: *scores };
        theirs.mean.iter_mut().for_each(|mean| *mean = at_most(*mean, lead.score).abs());
        let (high, low) = if record.sign > 0.0 { (&ours, &theirs) } else { (&theirs, &ours) };
        let (above, below) = divergences(isa, family, high, low, lead.epsilon);
        let (own, other) = if record.sign > 0.0 { (above, below) } else { (below, above) };
        for lane in 0..WIDTH {
            ratio[lane] = isa.fma(lead.count, own[lane], counts[lane] * other[lane]);
            // At a tie both divergences vanish, and this is the limit of their quotient.
            let is_tie = (scores[lane] == lead.score) & (lead.epsilon == 0.0);
            let (squared, lead_squared) = (counts[lane] * counts[lane], lead.count * lead.count);
            claim[lane] = if is_tie { squared } else { own[lane] }
                / if is_tie { lead_squared } else { other[lane] };
        }
    } else {
        let lightness = lead.spread / lead.count;
        for lane in 0..WIDTH {
            let gap = lead.score - scores[lane] + lead.epsilon;
            ratio[lane] = 0.5 * gap * gap / (lead.spread + group.spread[lane]);
            claim[lane] = lightness * group.heft[lane];
        }
    }
    let (mut keys, mut claims) = ([0; WIDTH], [0; WIDTH]);
    for lane in 0..WIDTH {
        let arm = at * WIDTH + lane;
        // A tie between constant arms is 0 / 0, and is as settled as it will ever be.
        let is_open = (ratio[lane] < lead.beta + group.allowance[lane]) & (arm != lead.arm);
        let urgency = ratio[lane] + (ln_from_below(counts[lane]) + 1.0);
        let key = (urgency.to_bits() >> 32 << 32 | arm as u64) as i64;
        let whole = (at_most(claim[lane], 1.5) + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits());
        keys[lane] = if is_open { key } else { ABSENT };
        claims[lane] = if is_open { whole as i64 } else { 0 };
    }
    (keys, claims)
}
