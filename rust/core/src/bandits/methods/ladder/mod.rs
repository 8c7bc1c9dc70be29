//! Ladder elimination. It proves that the m-th best mean is low rather than that every outsider is,
//! and since hiding that mean takes many unlucky arms at once, far looser bounds will do.

mod leaders;
mod plan;
mod raise_bar;
mod rivals;
mod rules;
mod saved;
mod slots;
mod sweep;
mod top_candidates;

use super::{Method, SavedState};
use crate::Result;
use crate::bandits::model::batch::Part;
use crate::bandits::model::caps::pull_cap;
use crate::bandits::model::data::{Data, Reads};
use crate::bandits::model::fields::Fields;
use crate::bandits::model::problem::Problem;
use crate::bandits::model::tally::Tally;
use crate::bandits::model::verdict::{Ending, Verdict};
use crate::numeric::block::BLOCK;
use crate::numeric::compress::compress;
use crate::numeric::picks::{Slot, every_slot};
use crate::runtime::{memory, parallel};
use leaders::{Leaders, proved_epsilon};
use plan::{Challenge, RoundPlan};
use rivals::{RivalCount, Rivals};
use rules::{Judge, Rules};
use slots::{difference, locate};

/// A level with more rivals than this stays in play early on, even if it cannot be won yet.
const CROWD: usize = 4096;
/// Early means that the challengers' pulls per unit of variance are below this over epsilon squared.
const EARLY: f64 = 5.0;

pub struct Ladder {
    rules: Rules,
    leaders: Leaders,
    /// For each level.
    rivals: Vec<Rivals>,
    plan: RoundPlan,
    ending: Option<Ending>,
}

pub fn start(settings: &Fields, problem: &Problem) -> Result<Box<dyn Method>> {
    Ok(Box::new(Ladder::new(problem, settings.get("independent")?)?))
}

impl Ladder {
    fn new(problem: &Problem, independent: bool) -> Result<Ladder> {
        problem.check_interval_pulls()?;
        let bytes = 64 * problem.arms as u128 + 192 * problem.goal.m as u128;
        memory::require_room(bytes, "the ladder on so many arms")?;
        let rules = Rules::new(problem, independent)?;
        Ok(Ladder {
            leaders: Leaders::none(problem.arms),
            rivals: rules
                .levels
                .iter()
                .map(|_| Rivals::all(problem.arms))
                .collect::<Result<_>>()?,
            plan: RoundPlan::first(problem, pull_cap(problem.goal.epsilon))?,
            rules,
            ending: None,
        })
    }

    /// What any data prove, however they were collected and even if the arms are dependent.
    pub fn judge_data(problem: &Problem, tally: &Tally) -> Result<Verdict> {
        let rules = Rules::new(problem, false)?;
        let judge = Judge { problem, tally, rules: &rules };
        Leaders::none(problem.arms).interim_verdict(judge)?.ranked(problem, tally)
    }
}

impl Method for Ladder {
    fn reads(&self) -> Reads {
        Reads::Totals
    }

    fn ask(&mut self, _: &Problem) -> Vec<Part<'_>> {
        self.plan.parts()
    }

    fn tell(&mut self, problem: &Problem, data: &Data, heard: Option<&[&[Slot]]>) -> Result<()> {
        let judge = Judge { problem, tally: &data.tally, rules: &self.rules };
        let changed = match heard {
            _ if self.leaders.arms().next().is_none() => &every_slot(problem.arms),
            Some(heard) => heard,
            None => &self.plan.contenders(problem.goal.m),
        };
        self.leaders.promote(judge, changed)?;
        self.ending = match challenge(judge, &self.leaders, &mut self.rivals, &self.plan)? {
            None => Some(Ending::Proved),
            Some(challenge) => {
                let rivals = &mut self.rivals[challenge.level];
                (!self.plan.renew(judge, &self.leaders, rivals, &challenge)?)
                    .then_some(Ending::Capped)
            }
        };
        Ok(())
    }

    fn has_stopped(&self) -> bool {
        self.ending.is_some()
    }

    /// It looks at every arm, and changes nothing.
    fn verdict(&mut self, problem: &Problem, data: &Data) -> Result<Verdict> {
        let tally = &data.tally;
        let judge = Judge { problem, tally, rules: &self.rules };
        if self.ending == Some(Ending::Proved) {
            let selected: Vec<u32> = self.leaders.arms().collect();
            let epsilon =
                proved_epsilon(judge, &selected, self.leaders.bar)?.min(problem.goal.epsilon);
            return Verdict { selected, epsilon, ending: Ending::Proved }.ranked(problem, tally);
        }
        let mut verdict = self.leaders.clone().interim_verdict(judge)?;
        if verdict.ending == Ending::Unfinished {
            verdict.ending = self.ending.unwrap_or(Ending::Unfinished);
        }
        verdict.ranked(problem, tally)
    }

    fn answer(&mut self, problem: &Problem, data: &Data) -> Result<(Vec<u32>, Ending)> {
        if self.ending == Some(Ending::Proved) {
            return Ok((self.leaders.arms().collect(), Ending::Proved));
        }
        self.verdict(problem, data).map(|verdict| (verdict.selected, verdict.ending))
    }

    fn save(&self) -> SavedState {
        SavedState { proof: Fields::default(), tuning: self.tuning() }
    }

    fn restore_tuning(&mut self, problem: &Problem, tuning: Fields) -> Result<()> {
        self.set_tuning(problem, tuning)
    }
}

/// Applies both stops. If neither fires, picks the lowest level that can still be won.
fn challenge(
    judge: Judge,
    leaders: &Leaders,
    rivals: &mut [Rivals],
    plan: &RoundPlan,
) -> Result<Option<Challenge>> {
    let (levels, m) = (&judge.rules.levels, judge.problem.goal.m);
    let top = levels.len() - 1;
    // No stop is near while the loosest bounds leave many rivals. Otherwise count as many as the
    // round could afford to pull.
    let narrow = rivals[0].prune(judge, 0, leaders, 5 * m)?;
    let affordable = 16 * m + (4.0 * plan.last_round).min(judge.problem.arms as f64) as usize;
    let mut counted = vec![narrow];
    for (level, rivals) in rivals.iter_mut().enumerate().skip(1) {
        let enough = if level == top { affordable } else { 5 * m };
        counted.push(narrow.map_or(Ok(None), |_| rivals.prune(judge, level, leaders, enough))?);
    }
    let stops = |level: usize, census: Option<RivalCount>| {
        census.is_some_and(|census| {
            census.alive < levels[level].rank || (level == top && census.outside == 0)
        })
    };
    if (0..=top).any(|level| stops(level, counted[level])) {
        return Ok(None);
    }
    let ceiling =
        counted[top].map_or(Ok(f64::INFINITY), |_| rivals[top].ceiling(judge, top, leaders))?;
    for level in 0..=top {
        if level > 0
            && narrow.is_none()
            && stops(level, rivals[level].prune(judge, level, leaders, 5 * m)?)
        {
            return Ok(None);
        }
        let settled = settled_leaders(judge, level, leaders, &rivals[level], ceiling)?;
        // While the bar is still climbing it soon passes the settled leaders. A crowded level's
        // rivals are rivals above it too, so staying with them meanwhile wastes no pulls.
        let early = plan.precision * judge.problem.goal.epsilon.powi(2) < EARLY;
        let stay = early && level < top && rivals[level].len() > CROWD.max(32 * m);
        if stay || settled.iter().map(Vec::len).sum::<usize>() < levels[level].rank {
            // With only leaders to pull, the second stop may be the nearer one.
            let only_leaders =
                counted[top].and(counted[level]).is_some_and(|census| census.outside == 0);
            let tiles = rivals[top].tiles.iter().zip(&leaders.tiles).filter(|_| only_leaders);
            let outsiders =
                tiles.map(|(slots, leaders)| difference(slots, &leaders.slots)).collect();
            return Ok(Some(Challenge { level, settled, outsiders }));
        }
    }
    unreachable!("a settled arm is above the bar, so at most m - 1 are")
}

/// By tile, the leaders among the rivals that more pulls would not dislodge: their interval is
/// within epsilon, or lies above every outsider's.
fn settled_leaders(
    judge: Judge,
    level: usize,
    leaders: &Leaders,
    rivals: &Rivals,
    ceiling: f64,
) -> Result<Vec<Vec<Slot>>> {
    let ((side, risk), goal, bar) = (judge.bound(Some(level)), judge.problem.goal, leaders.bar);
    let tiles = leaders.tiles.iter().zip(&rivals.tiles).enumerate();
    parallel::map(tiles, goal.m, |(tile, (leaders, rivals))| {
        let mut settled = Vec::new();
        for (slots, lower) in leaders.slots.chunks(BLOCK).zip(leaders.bounds.chunks(BLOCK)) {
            let upper = judge.rules.bounds.limit(side, risk, &judge.stats(tile, slots));
            let flags = lanes!([lower, upper], |_| {
                let rival = (lower > bar) & (upper > bar + goal.epsilon);
                u8::from(rival & ((upper - lower <= goal.epsilon) | (lower > ceiling)))
            });
            let firm = compress(slots, &flags);
            locate(rivals, &firm, |slot, _, found| settled.extend(found.then_some(slot)));
        }
        Ok(settled)
    })
}
