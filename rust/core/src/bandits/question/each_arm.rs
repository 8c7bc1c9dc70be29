//! The part shared by questions that give every arm a verdict.

use super::{Agenda, Question};
use crate::Result;
use crate::bandits::evidence::claims::{Open, Prover, Shares};
use crate::bandits::model::problem::Problem;
use crate::bandits::model::verdict::{Decision, Ending, Verdict};
use crate::numeric::select::best_first;

/// Up to this many arms, all verdicts are recomputed in every round.
pub const FEW_ARMS: usize = 64;

pub trait Rule: Clone + Send + Sync + 'static {
    /// Whether an arm can be judged without judging all the others again.
    const IS_SEPARABLE: bool = true;

    /// The verdict of the arms to select.
    fn favourable(&self) -> Decision;

    /// Gives a verdict to those of `board.undecided` that the data settle.
    fn decide(&mut self, provers: &[Prover], board: &mut Board) -> Result<Vec<Open>>;

    /// The arms whose verdict on `board` the data prove false. Each claim is tested at `shares`.
    fn disproved(&self, provers: &[Prover], board: &Board, shares: Shares) -> Result<Vec<u32>>;
}

#[derive(Default)]
pub struct Board {
    decisions: Vec<Decision>,
    /// In increasing order.
    pub undecided: Vec<u32>,
}

impl Board {
    fn new(problem: &Problem) -> Board {
        let mut decisions = vec![Decision::Undecided; problem.arms];
        problem.design.retired.iter().for_each(|&arm| decisions[arm as usize] = Decision::Retired);
        Board { decisions, undecided: problem.active_arms() }
    }

    /// The arms that have this verdict, in increasing order.
    pub fn with(&self, decision: Decision) -> Vec<u32> {
        (0..).zip(&self.decisions).filter(|entry| *entry.1 == decision).map(|x| x.0).collect()
    }

    /// Gives this verdict to those of `arms` that are still undecided.
    pub fn mark(&mut self, arms: &[u32], decision: Decision) {
        for &arm in arms {
            let entry = &mut self.decisions[arm as usize];
            *entry = if *entry == Decision::Undecided { decision } else { *entry };
        }
    }

    /// Drops the arms that have been marked from `undecided`, and returns the rest.
    pub fn still_undecided(&mut self) -> Vec<u32> {
        let mut len = 0;
        for at in 0..self.undecided.len() {
            let arm = self.undecided[at];
            self.undecided[len] = arm;
            len += usize::from(self.decisions[arm as usize] == Decision::Undecided);
        }
        self.undecided.truncate(len);
        self.undecided.clone()
    }
}

pub struct EachArm<R> {
    /// The rule in its initial state, before any data.
    fresh: R,
    rule: R,
    board: Board,
}

impl<R: Rule> EachArm<R> {
    pub fn boxed(rule: R) -> Box<dyn Question> {
        Box::new(EachArm { fresh: rule.clone(), rule, board: Board::default() })
    }

    fn judge_afresh(&self, provers: &[Prover]) -> Result<(R, Board, Vec<Open>)> {
        let (mut rule, mut board) = (self.fresh.clone(), Board::new(provers[0].problem));
        let open = rule.decide(provers, &mut board)?;
        Ok((rule, board, open))
    }
}

impl<R: Rule> Question for EachArm<R> {
    fn review(&mut self, provers: &[Prover]) -> Result<Agenda> {
        if R::IS_SEPARABLE && self.board.decisions.len() > FEW_ARMS {
            let open = self.rule.decide(provers, &mut self.board)?;
            // On pooled data a verdict stays proved. With a control, though, the reported
            // differences keep changing and must agree with the verdicts, so those are recomputed.
            let is_final = provers[0].is_pooled() && provers[0].problem.design.control.is_none();
            if !open.is_empty() || is_final {
                return Ok(open.into());
            }
        }
        let open;
        (self.rule, self.board, open) = self.judge_afresh(provers)?;
        Ok(open.into())
    }

    fn verdict(&self, provers: &[Prover], is_settled: bool) -> Result<Verdict> {
        let (prover, problem) = (&provers[0], provers[0].problem);
        let (decisions, is_settled) = match is_settled {
            true => (self.board.decisions.clone(), true),
            false => {
                let (_, board, open) = self.judge_afresh(provers)?;
                (board.decisions, open.is_empty())
            }
        };
        let favourable = self.rule.favourable();
        let chosen = (0..).zip(&decisions).filter(|&(_, &decision)| decision == favourable);
        let scored = chosen.map(|(arm, _)| (prover.tally.estimate(arm, problem.sign()), arm));
        Ok(Verdict {
            selected: best_first(scored.collect())?,
            epsilon: problem.goal.epsilon,
            ending: if is_settled { Ending::Proved } else { Ending::Unfinished },
            decisions,
        })
    }

    fn disproved(&self, provers: &[Prover], decisions: &[Decision]) -> Result<Vec<u32>> {
        let board = Board { decisions: decisions.to_vec(), undecided: Vec::new() };
        // Both sides of every mean and every difference share delta.
        let share = 0.5 / (decisions.len() as f64).powi(2) / provers.len() as f64;
        self.fresh.disproved(provers, &board, Shares::equal(share))
    }
}
