//! The best m arms: each of m leaders must be proved at most epsilon worse than every other arm,
//! which is to beat it. With a control and m = 1, a challenger must also be proved strictly better
//! than the control.

use super::{Agenda, Question, highest};
use crate::Result;
use crate::bandits::data::Data;
use crate::bandits::evidence::claims::{Claim, Open, Prover, Shares, Test};
use crate::bandits::model::caps::check_saved_arms;
use crate::bandits::model::fields::Fields;
use crate::bandits::model::problem::{Bets, Problem};
use crate::bandits::model::verdict::{Ending, Verdict};
use crate::numeric::select::best_first;
use crate::numeric::sorted::{difference, rising, union};

/// At first, only this many of the weakest leaders and of the strongest other arms are tested
/// against the whole of the other side.
const SENTINELS: usize = 8;
/// Up to this many pairs, paused arms are tested again in every round.
const FEW_PAIRS: usize = 64;

pub struct Best {
    /// Best first.
    pub leaders: Vec<u32>,
    /// The arms of pairs that are not settled, in increasing order.
    running: Vec<u32>,
    sentinels: usize,
    /// How many pairs of the first arms share delta.
    pairs: f64,
}

pub fn start(_: &Fields, problem: &Problem) -> Result<Box<dyn Question>> {
    let best = Best::new(problem, pairs_across_the_cut(problem));
    Ok(match protected_control(problem) {
        Some(control) => Box::new(WithControl { best, control }),
        None => Box::new(best),
    })
}

/// The number of pairs that share delta. In a wrong answer, some arm outside the true best m has
/// falsely beaten one inside it.
pub fn pairs_across_the_cut(problem: &Problem) -> f64 {
    let m = problem.goal.m as f64;
    m * (problem.first_arms() as f64 - m)
}

/// The control, if it stays selected until a challenger is proved better. Runs saved before this
/// rule existed keep the rule that they began with.
fn protected_control(problem: &Problem) -> Option<u32> {
    problem.design.control.filter(|_| problem.goal.m == 1 && problem.bets == Bets::Tuned)
}

/// Checks arms that another method has chosen. Returns the arms to select, which may be the control
/// instead, and the epsilon proved.
pub fn certify(problem: &Problem, data: &Data, chosen: Vec<u32>) -> Result<(Vec<u32>, f64)> {
    let test = Test::new(problem, data)?;
    let (prover, pairs) = (Prover::new(problem, data, &test, 1)?, pairs_across_the_cut(problem));
    match protected_control(problem) {
        Some(control) => {
            let is_better = prover.proves(is_better(problem), Some(control), chosen[0])?;
            let winner = if is_better { chosen[0] } else { control };
            Ok((vec![winner], epsilon_with_control(&prover, winner, control)?))
        }
        None => {
            let epsilon = Cut::new(&prover, &chosen, pairs)?.proved_epsilon(&[])?;
            Ok((chosen, epsilon))
        }
    }
}

pub fn verdict(problem: &Problem, selected: Vec<u32>, epsilon: f64, is_settled: bool) -> Verdict {
    match is_settled || epsilon <= problem.goal.epsilon {
        true => Verdict::of_top(selected, epsilon.min(problem.goal.epsilon), Ending::Proved),
        false => Verdict::of_top(selected, epsilon, Ending::Unfinished),
    }
}

/// The claims that some leaders beat the other arms.
pub struct Cut<'a> {
    prover: &'a Prover<'a>,
    leaders: &'a [u32],
    /// The claim that a rival is beaten, with a leader as the anchor.
    pub is_beaten: Claim,
}

impl<'a> Cut<'a> {
    pub fn new(prover: &'a Prover<'a>, leaders: &'a [u32], pairs: f64) -> Result<Self> {
        let (problem, design) = (prover.problem, &prover.problem.design);
        let first_costly = problem.first_arms() as u32;
        let shares = [design.share_among_first(pairs), design.share_of_any_pair(problem.arms)];
        let shares = Shares { first_costly, shares };
        let is_beaten = Claim::at_least(-problem.sign(), -problem.goal.epsilon, shares);
        let mut this = Cut { prover, leaders, is_beaten };
        // The original shares of delta apply only if the answer would be right among the first
        // arms, retired ones included. Otherwise every pair uses its share of the reserve.
        if leaders.iter().any(|&leader| leader >= first_costly)
            || !this.open(leaders, this.retired_rivals())?.is_empty()
        {
            this.is_beaten.shares.first_costly = 0;
        }
        Ok(this)
    }

    /// The retired arms that an answer must still beat.
    fn retired_rivals(&self) -> &'a [u32] {
        let retired = &self.prover.problem.design.retired;
        &retired[..retired.partition_point(|&arm| arm < self.is_beaten.shares.first_costly)]
    }

    /// The arms that are neither leaders nor retired, in increasing order.
    fn outsiders(&self) -> Vec<u32> {
        difference(&self.prover.problem.active_arms(), &rising(self.leaders.iter().copied()))
    }

    fn open(&self, leaders: &[u32], rivals: &[u32]) -> Result<Vec<Open>> {
        self.prover.open_pairs(self.is_beaten, &rising(leaders.iter().copied()), rivals)
    }

    /// The least epsilon at which every leader beats every other arm, except those `excused`.
    pub fn proved_epsilon(&self, excused: &[u32]) -> Result<f64> {
        let rivals = difference(&union(&self.outsiders(), self.retired_rivals()), excused);
        let claim = Claim { least: 0.0, ..self.is_beaten };
        Ok(0.0 - self.prover.proved_least(claim, self.leaders, &rivals)?)
    }
}

impl Best {
    pub fn new(problem: &Problem, pairs: f64) -> Best {
        let running = problem.active_arms();
        Best { leaders: running[..problem.goal.m].to_vec(), running, sentinels: SENTINELS, pairs }
    }

    pub fn cut<'a>(&self, prover: &'a Prover<'a>, leaders: &'a [u32]) -> Result<Cut<'a>> {
        Cut::new(prover, leaders, self.pairs)
    }

    /// How much better than a leader an arm must look to replace it. A new leader has to beat all
    /// the paused arms again, and with many of them that costs more than keeping a slightly worse
    /// leader.
    fn incumbents_bonus(problem: &Problem, running: usize) -> f64 {
        let rivals_each = (problem.arms - problem.goal.m) as f64 / problem.goal.m as f64;
        let paused = 1.0 - running as f64 / problem.arms as f64;
        0.5 * problem.goal.epsilon * paused * rivals_each / (rivals_each + 30.0)
    }

    /// The leaders and the running arms, best first, as measured against the one with the most
    /// data.
    pub fn ranking(&self, prover: &Prover) -> Result<Vec<u32>> {
        let incumbents = rising(self.leaders.iter().copied());
        let arms = union(&self.running, &incumbents);
        let reference = prover.deepest(self.leaders.iter().chain(&arms).copied());
        let bonus = Best::incumbents_bonus(prover.problem, arms.len());
        let score = |(estimate, &arm): (f64, &u32)| {
            (estimate + if incumbents.binary_search(&arm).is_ok() { bonus } else { 0.0 }, arm)
        };
        let estimates = prover.estimates(prover.problem.sign(), reference, &arms)?;
        best_first(estimates.into_iter().zip(&arms).map(score).collect())
    }

    /// Tests the pairs that are likeliest to be unproved, and all pairs only once those are proved.
    fn open_pairs(&mut self, prover: &Prover, behind: &[u32]) -> Result<Vec<Open>> {
        let cut = Cut::new(prover, &self.leaders, self.pairs)?;
        let (m, arms) = (self.leaders.len(), prover.problem.arms);
        if m * (arms - m) > FEW_PAIRS && !prover.is_pooled() {
            let (strong, weak) = self.leaders.split_at(m.saturating_sub(self.sentinels));
            let mut open =
                cut.open(strong, &rising(behind.iter().copied().take(self.sentinels)))?;
            open.extend(cut.open(weak, &rising(behind.iter().copied()))?);
            if !open.is_empty() {
                return Ok(open);
            }
            self.sentinels = (2 * self.sentinels).min(arms);
        }
        cut.open(&self.leaders, &cut.outsiders())
    }

    fn agenda(&mut self, open: Vec<Open>, ranking: Vec<u32>) -> Agenda {
        if !open.is_empty() {
            self.running = Open::all_arms(&open);
        }
        Agenda { open, ranking }
    }
}

impl Question for Best {
    fn save(&self) -> Fields {
        fields! {
            "leaders" => self.leaders.clone(),
            "running" => self.running.clone(),
            "sentinels" => self.sentinels,
        }
    }

    fn restore(&mut self, problem: &Problem, mut saved: Fields) -> Result<()> {
        self.leaders = saved.take_column("leaders", self.leaders.len())?;
        self.running = saved.take("running")?;
        self.sentinels = saved.get::<usize>("sentinels")?.clamp(1, problem.arms.max(SENTINELS));
        check_saved_arms(&rising(self.leaders.iter().copied()), problem.arms)?;
        check_saved_arms(&self.running, problem.arms)?;
        let mut arms = self.leaders.iter().chain(&self.running);
        require!(arms.all(|&arm| !problem.design.is_retired(arm)), "it runs a retired arm");
        Ok(())
    }

    fn review(&mut self, provers: &[Prover]) -> Result<Agenda> {
        let ranking = self.ranking(&provers[0])?;
        let (leaders, behind) = ranking.split_at(self.leaders.len());
        self.leaders = leaders.to_vec();
        let open = self.open_pairs(&provers[0], behind)?;
        Ok(self.agenda(open, ranking))
    }

    fn verdict(&self, provers: &[Prover], is_settled: bool) -> Result<Verdict> {
        let (prover, m) = (&provers[0], self.leaders.len());
        let selected =
            if is_settled { self.leaders.clone() } else { self.ranking(prover)?[..m].to_vec() };
        let epsilon = self.cut(prover, &selected)?.proved_epsilon(&[])?;
        Ok(verdict(prover.problem, selected, epsilon, is_settled))
    }

    fn leaders(&self) -> Option<&[u32]> {
        Some(&self.leaders)
    }
}

/// The best arm, where the control stays selected until another is proved better. Each wrong answer
/// still needs one false claim of its own. Claims that involve the control are the ends of the
/// reported intervals, and have half the usual share of delta.
struct WithControl {
    best: Best,
    control: u32,
}

fn is_better(problem: &Problem) -> Claim {
    Claim::more_than(problem.sign(), 0.0, Shares::against_control(problem))
}

/// The claims that `winner` beats the other arms. If it is the control, they are the ends of the
/// reported intervals, unless retired arms force a smaller share.
fn cut_with_control<'a>(
    prover: &'a Prover<'a>,
    winner: &'a [u32],
    control: u32,
) -> Result<Cut<'a>> {
    let mut cut = Cut::new(prover, winner, pairs_across_the_cut(prover.problem))?;
    if winner == [control] && cut.is_beaten.shares.first_costly > 0 {
        cut.is_beaten.shares = Shares::against_control(prover.problem);
    }
    Ok(cut)
}

/// `winner` is the control, or has been proved better.
fn epsilon_with_control(prover: &Prover, winner: u32, control: u32) -> Result<f64> {
    cut_with_control(prover, &[winner], control)?.proved_epsilon(&[control])
}

impl WithControl {
    /// The one of `arms` with the best estimate, and its estimated gain over the control.
    fn strongest(&self, prover: &Prover, arms: &[u32]) -> Result<Option<(u32, f64)>> {
        let gains = prover.estimates(prover.problem.sign(), Some(self.control), arms)?;
        Ok(highest(&gains).map(|at| (arms[at], gains[at])))
    }

    fn proved_better(&self, prover: &Prover) -> Result<Vec<u32>> {
        prover.proved(is_better(prover.problem), Some(self.control), &prover.problem.active_arms())
    }
}

impl Question for WithControl {
    fn save(&self) -> Fields {
        self.best.save()
    }

    fn restore(&mut self, problem: &Problem, saved: Fields) -> Result<()> {
        self.best.restore(problem, saved)
    }

    fn review(&mut self, provers: &[Prover]) -> Result<Agenda> {
        let (prover, problem, control) = (&provers[0], provers[0].problem, self.control);
        let (epsilon, ranking) = (problem.goal.epsilon, self.best.ranking(prover)?);
        let (top, gain) = self.strongest(prover, &ranking[..1])?.expect("there is one");
        let better = self.proved_better(prover)?;
        let leader = match self.strongest(prover, &better)? {
            Some((proved, its_gain))
                if !better.contains(&top) && its_gain >= gain - epsilon / 2.0 =>
            {
                proved
            }
            Some(_) => top,
            None => {
                let kept = [control];
                let cut = cut_with_control(prover, &kept, control)?;
                let open = cut.open(&kept, &cut.outsiders())?;
                // Below a gain of half of epsilon, it is quicker to prove that the control is good
                // enough than that the challenger is better.
                if open.is_empty() || gain <= epsilon / 2.0 {
                    self.best.leaders = vec![control];
                    return Ok(self.best.agenda(open, Vec::new()));
                }
                top
            }
        };
        self.best.leaders = vec![leader];
        let cut = self.best.cut(prover, &self.best.leaders)?;
        let mut rivals = prover.unproved(
            cut.is_beaten,
            Some(leader),
            &difference(&cut.outsiders(), &[control]),
        )?;
        if !better.contains(&leader) {
            rivals = union(&rivals, &[control]);
        }
        Ok(self.best.agenda(Vec::from_iter(Open::new(Some(leader), rivals)), ranking))
    }

    fn verdict(&self, provers: &[Prover], is_settled: bool) -> Result<Verdict> {
        let prover = &provers[0];
        let winner = match is_settled {
            true => self.best.leaders[0],
            false => self
                .strongest(prover, &self.proved_better(prover)?)?
                .map_or(self.control, |best| best.0),
        };
        let epsilon = epsilon_with_control(prover, winner, self.control)?;
        Ok(verdict(prover.problem, vec![winner], epsilon, is_settled))
    }

    fn leaders(&self) -> Option<&[u32]> {
        self.best.leaders()
    }
}
