//! The arms that are within some distance of the best.
//!
//! Each of K arms gets the share 1 / K of delta. An arm that is truly too far behind spends it on
//! its claim against the best arm. Any other divides it among the K - 1 claims that some arm is
//! ahead of it.

use super::each_arm::{Board, EachArm, FEW_ARMS, Rule};
use super::{Question, divide, finite, highest};
use crate::Result;
use crate::bandits::evidence::claims::{Claim, Open, Prover, Shares};
use crate::bandits::model::fields::Fields;
use crate::bandits::model::problem::Problem;
use crate::bandits::model::verdict::Decision;
use crate::numeric::select::best_first;
use crate::numeric::sorted::{difference, rising, union};

/// An arm is bad if any other is far enough ahead. Delta covers every pair, so testing against this
/// many of the strongest arms costs only time.
const WITNESSES: usize = 8;

#[derive(Clone)]
struct AllGood {
    within: f64,
    /// The arms that may still be the best, sorted. A good arm need only be proved close to these.
    contenders: Vec<u32>,
    /// The arm that the others were last measured against.
    leader: Option<u32>,
}

pub fn start(settings: &Fields, _: &Problem) -> Result<Box<dyn Question>> {
    Ok(EachArm::boxed(AllGood {
        within: finite(settings, "within")?,
        contenders: Vec::new(),
        leader: None,
    }))
}

impl AllGood {
    /// The contenders with the best estimates, best first. Among many paused arms some always look
    /// better than they are, so only those with nearly as much data as the running arms are
    /// considered.
    fn favourites(&self, prover: &Prover, undecided: &[u32]) -> Result<Vec<u32>> {
        let reference = self.leader.or_else(|| prover.deepest(self.contenders.iter().copied()));
        let usual = match undecided.get(undecided.len() / 2) {
            _ if prover.problem.arms <= FEW_ARMS => 0,
            Some(&running) if self.leader.is_some() => prover.depth(running),
            // The first review does not know which arms are running, and one or two may have far
            // more data.
            _ => {
                let mut depths =
                    Vec::from_iter(self.contenders.iter().map(|&arm| prover.depth(arm)));
                let third = depths.len().saturating_sub(3);
                *depths.select_nth_unstable(third).1
            }
        };
        let least = usual.min(reference.map_or(0, |arm| prover.depth(arm))) / 2;
        let mut arms = self.contenders.clone();
        arms.retain(|&arm| prover.depth(arm) >= least);
        let scores = prover.estimates(prover.problem.sign(), reference, &arms)?;
        if prover.is_pooled() {
            return Ok(Vec::from_iter(highest(&scores).map(|at| arms[at])));
        }
        let mut ranked = best_first(scores.into_iter().zip(arms).collect())?;
        ranked.truncate(WITNESSES);
        Ok(ranked)
    }
}

impl Rule for AllGood {
    fn favourable(&self) -> Decision {
        Decision::Good
    }

    fn decide(&mut self, provers: &[Prover], board: &mut Board) -> Result<Vec<Open>> {
        let (prover, problem) = (&provers[0], provers[0].problem);
        let (sign, epsilon, arms) = (problem.sign(), problem.goal.epsilon, problem.arms as f64);
        let is_behind =
            |by| Claim::more_than(-sign, by, Shares::among(problem, arms * (arms - 1.0), 2));
        let is_near =
            Claim::at_least(sign, -self.within - epsilon, Shares::among(problem, arms, 2));
        if self.contenders.is_empty() {
            self.contenders = problem.active_arms();
        }
        let favourites = self.favourites(prover, &board.undecided)?;
        let favourite = favourites[0];
        // Pooled claims use the leader's own lower bound, so the leader changes only for a higher
        // one.
        let incumbent = self.leader.filter(|_| prover.is_pooled()).unwrap_or(favourite);
        let mut top = rising([favourite, incumbent]);
        top.dedup();
        self.leader = match top.len() {
            1 => Some(favourite),
            _ => highest(&prover.lower_bounds(is_near, &top)?).map(|at| top[at]),
        };
        let leader = self.leader;
        self.contenders = prover.unproved(is_behind(0.0), leader, &self.contenders)?;

        let gaps = prover.estimates(sign, leader, &board.undecided)?;
        let bar = -self.within - prover.rounding(leader, self.within) / 2.0;
        let [mut near, mut far] = divide(&board.undecided, &gaps, |gap| gap >= bar);
        for &witness in leader.iter().chain(&favourites[1..]) {
            let claim = is_behind((self.within - epsilon).max(0.0));
            let bad = prover.proved(claim, Some(witness), &far)?;
            board.mark(&bad, Decision::Bad);
            if favourites.len() > 1 {
                far = difference(&far, &bad);
            }
        }
        if self.within < epsilon {
            // An arm that is barely too far behind is then slow to prove bad, so try to prove every
            // arm good.
            near = board.still_undecided();
        }
        let near_leader = prover.proved(is_near, leader, &near)?;
        let rivals = difference(&self.contenders, leader.as_slice());
        let mut open = prover.open_pairs(is_near, &rivals, &near_leader)?;
        let unmatched = open.iter().fold(Vec::new(), |all, open| union(&open.arms, &all));
        board.mark(&difference(&near_leader, &unmatched), Decision::Good);
        open.extend(
            Open::new(None, board.still_undecided()).map(|rest| Open { anchors: top, ..rest }),
        );
        Ok(open)
    }

    fn disproved(&self, provers: &[Prover], board: &Board, shares: Shares) -> Result<Vec<u32>> {
        let (prover, problem, good) = (&provers[0], provers[0].problem, board.with(Decision::Good));
        let (sign, arms) = (problem.sign(), problem.active_arms());
        let scores = prover.estimates(sign, prover.deepest(good.iter().copied()), &arms)?;
        let is_behind = Claim::more_than(-sign, self.within + problem.goal.epsilon, shares);
        prover.proved(is_behind, highest(&scores).map(|at| arms[at]), &good)
    }
}
