//! Taking in rewards. Each call checks all that it is given before it changes anything.

use super::Experiment;
use super::ledger::RELEASED;
use crate::Result;
use crate::bandits::MAX_PULLS;
use crate::bandits::model::caps::MAX_MAGNITUDE;
use crate::numeric::picks::prefetch;
use crate::numeric::reduce::first_failure;
use crate::runtime::parallel::TILE;
use std::collections::HashMap;

fn check_lengths(named: &[(&str, usize)]) -> Result<()> {
    let (first, expected) = named[0];
    for &(name, len) in named {
        require!(
            len == expected,
            "{first} has length {expected} but {name} has length {len}; make them equal"
        );
    }
    Ok(())
}

impl Experiment {
    /// New rewards, complete and in arrival order. Each takes the place of its arm's oldest
    /// pending pull, if there is one.
    pub fn tell(&mut self, arms: &[i64], rewards: &[f64]) -> Result<()> {
        check_lengths(&[("arms", arms.len()), ("rewards", rewards.len())])?;
        self.check_arms(arms)?;
        self.check_rewards(rewards)?;
        self.check_room(arms, |_| 1)?;
        let rewards = &*self.problem.noise.cut_to_range(rewards)?;
        let entries = arms.iter().zip(rewards).map(|(&arm, &reward)| (arm as u32, reward));
        if self.problem.arms <= TILE || arms.len() <= TILE {
            entries.for_each(|(arm, reward)| self.take(arm, 1, reward));
            return Ok(());
        }
        // A tile's accounts and tickets fit in cache, so it pays to deal the rewards out first.
        let mut tiles = vec![Vec::new(); self.problem.arms.div_ceil(TILE)];
        entries.for_each(|entry| tiles[entry.0 as usize / TILE].push(entry));
        for entries in tiles {
            for (place, &(arm, reward)) in entries.iter().enumerate() {
                let (later, _) = entries[(place + 16).min(entries.len() - 1)];
                prefetch(&self.accounts.arms[later as usize]);
                self.take(arm, 1, reward);
            }
        }
        Ok(())
    }

    /// As [`Experiment::tell`], with each arm's rewards already added up.
    pub fn tell_sums(&mut self, arms: &[i64], counts: &[i64], sums: &[f64]) -> Result<()> {
        check_lengths(&[("arms", arms.len()), ("counts", counts.len()), ("sums", sums.len())])?;
        self.check_arms(arms)?;
        if let Some(at) = first_failure(counts, |count| count >= 0)? {
            return Err(invalid!("counts[{at}] is {}; counts must not be negative", counts[at]));
        }
        let checked = |(at, (&count, &sum))| self.checked_sum(at, count, sum);
        let sums: Vec<f64> =
            counts.iter().zip(sums).enumerate().map(checked).collect::<Result<_>>()?;
        self.check_room(arms, |at| counts[at] as u64)?;
        for ((&arm, &count), sum) in arms.iter().zip(counts).zip(sums) {
            self.take(arm as u32, count as u64, sum);
        }
        Ok(())
    }

    pub fn tell_tickets(&mut self, tickets: &[i64], rewards: &[f64]) -> Result<()> {
        check_lengths(&[("tickets", tickets.len()), ("rewards", rewards.len())])?;
        self.check_rewards(rewards)?;
        let rewards = self.problem.noise.cut_to_range(rewards)?;
        self.ledger.settle(tickets, |at| rewards[at], &mut self.accounts)
    }

    /// Gives up on these tickets, or on every pending one, so that their pulls are asked for again.
    pub fn release(&mut self, tickets: Option<&[i64]>) -> Result<()> {
        match tickets {
            Some(tickets) => self.ledger.settle(tickets, |_| RELEASED, &mut self.accounts)?,
            None => self.ledger.retire_all(&mut self.accounts),
        }
        Ok(())
    }

    #[inline]
    fn take(&mut self, arm: u32, count: u64, sum: f64) {
        let noise = &self.problem.noise;
        let squares =
            if count > 1 { noise.unseen_squares(count as f64, sum / count as f64) } else { 0.0 };
        self.accounts.add(arm, count, sum, squares, true);
        if self.accounts.arms[arm as usize].outstanding > 0 {
            self.ledger.retire(arm, count, &mut self.accounts);
        }
    }

    fn check_arms(&self, arms: &[i64]) -> Result<()> {
        let last = self.problem.arms as i64 - 1;
        match first_failure(arms, move |arm| (arm >= 0) & (arm <= last))? {
            Some(at) => Err(invalid!("arms[{at}] is {}; arms are numbered 0 to {last}", arms[at])),
            None => Ok(()),
        }
    }

    fn check_rewards(&self, rewards: &[f64]) -> Result<()> {
        let (admits, largest) = (self.problem.noise.admits(), self.problem.resolvable_magnitude());
        if let Some(at) =
            first_failure(rewards, move |reward| admits(reward) & (reward.abs() <= largest))?
        {
            require!(
                admits(rewards[at]),
                "rewards[{at}] is {:?}; {}",
                rewards[at],
                self.problem.noise.rule()
            );
            self.problem.check_resolution(&format!("rewards[{at}] ="), rewards[at])?;
        }
        Ok(())
    }

    /// The sum, less any rounding that took it off the values that `count` rewards can add up to.
    fn checked_sum(&self, at: usize, count: i64, sum: f64) -> Result<f64> {
        let (noise, pulls) = (&self.problem.noise, count as f64);
        let (low, high) = noise.range();
        let possible = sum.clamp(pulls * low.max(-MAX_MAGNITUDE), pulls * high.min(MAX_MAGNITUDE));
        let possible = if noise.counts_events() { possible.round() } else { possible };
        // Enough for a float32 mean times its count.
        let slack = 1e-6 * sum.abs().min(pulls * (high - low)) + 4.0 * f64::EPSILON * sum.abs();
        require!(
            sum.is_finite() && (sum - possible).abs() <= slack,
            "sums[{at}] is {sum:?}, which {count} rewards cannot add up to; {}",
            noise.rule()
        );
        self.problem.check_resolution("the mean", possible / pulls.max(1.0))?;
        Ok(possible)
    }

    fn check_room(&self, arms: &[i64], count: impl Fn(usize) -> u64) -> Result<()> {
        let added: u128 = (0..arms.len()).map(|at| u128::from(count(at))).sum();
        if self.accounts.total_pulls + added <= MAX_PULLS.into() {
            return Ok(());
        }
        let mut totals = HashMap::new();
        for (at, &arm) in arms.iter().enumerate() {
            let total = totals.entry(arm).or_insert(self.accounts.arms[arm as usize].all.count);
            *total = total.saturating_add(count(at));
            require!(
                *total <= MAX_PULLS,
                "arms[{at}] would have {total} pulls; the limit is 2**62"
            );
        }
        Ok(())
    }
}
