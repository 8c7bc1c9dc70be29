//! Gathers rewards that were not asked for, or that come with a label, into whole periods.

use crate::Result;
use crate::bandits::model::batch::Order;
use crate::bandits::model::caps::check_saved_arms;
use crate::bandits::model::fields::{Field, Fields, Value};
use crate::bandits::model::history::Periods;
use crate::bandits::model::moments::Moments;
use crate::runtime::memory;
use std::collections::BTreeMap;

/// Rewards by arm, and the arms that have some.
#[derive(Default)]
struct Gathered {
    by_arm: Vec<Moments>,
    arms: Vec<u32>,
}

impl Gathered {
    /// Says whether these are the arm's first.
    #[inline]
    fn add(&mut self, arm: u32, count: u64, sum: f64, squares: f64) -> bool {
        let moments = &mut self.by_arm[arm as usize];
        let is_first = moments.count == 0;
        moments.add(count, sum, squares);
        self.arms.extend(is_first.then_some(arm));
        is_first
    }

    fn has(&self, arm: u32) -> bool {
        self.by_arm.get(arm as usize).is_some_and(|moments| moments.count > 0)
    }

    fn drain(&mut self) -> impl Iterator<Item = (u32, Moments)> {
        self.arms.drain(..).map(|arm| (arm, std::mem::take(&mut self.by_arm[arm as usize])))
    }
}

#[derive(Default)]
pub struct Intake {
    /// From the call in progress.
    incoming: Gathered,
    /// For the next period.
    waiting: Gathered,
    /// How many of the running arms are among those.
    covered: usize,
    /// That of the latest rewards.
    label: Option<String>,
    /// Each label's last period.
    labels: BTreeMap<String, u32>,
    /// The last period that was told rewards without tickets.
    pub last_told: Option<u32>,
}

/// Where the rewards of one call and label went. Every decision of [`Intake::file`] must show here,
/// because a journal keeps this.
#[derive(Default)]
pub struct Filing {
    /// Whether the waiting rewards were first made a period, and the label became the latest.
    starts_afresh: bool,
    /// An earlier period, and the arms whose rewards joined it. The others' wait.
    joined: Option<(u32, Vec<u32>)>,
    /// Whether the waiting rewards were then made a period.
    closes: bool,
}

impl Filing {
    pub fn save(self, fields: Fields) -> Fields {
        let joined = self.joined.filter(|joined| !joined.1.is_empty());
        let joined = joined.map(|(period, arms)| fields! { "period" => period, "arms" => arms });
        let fields = fields.with_optional("starts_afresh", self.starts_afresh.then_some(true));
        fields.with_optional("joined", joined).with_optional("closes", self.closes.then_some(true))
    }

    pub fn restore(mut fields: Fields) -> Result<Filing> {
        let joined = |mut joined: Fields| Ok((joined.get("period")?, joined.take("arms")?));
        Ok(Filing {
            starts_afresh: fields.take_optional("starts_afresh")?.unwrap_or(false),
            joined: fields.take_optional("joined")?.map(joined).transpose()?,
            closes: fields.take_optional("closes")?.unwrap_or(false),
        })
    }
}

fn is_running(plan: &Order, arm: u32) -> bool {
    plan.pulls.binary_search_by_key(&arm, |pulls| pulls.0).is_ok()
}

impl Intake {
    /// Call it before [`Intake::add`].
    pub fn make_room(&mut self, arms: usize) -> Result<()> {
        if self.waiting.by_arm.len() < arms {
            memory::require_room(80 * arms as u128, "gathering the rewards of so many arms")?;
            self.incoming.by_arm.resize(arms, Moments::default());
            self.waiting.by_arm.resize(arms, Moments::default());
        }
        Ok(())
    }

    #[inline]
    pub fn add(&mut self, arm: u32, count: u64, sum: f64, squares: f64) {
        self.incoming.add(arm, count, sum, squares);
    }

    /// Files the rewards just added, which share `label`. Says how, and how many rewards have
    /// entered a period.
    pub fn file(
        &mut self,
        periods: &mut Periods,
        plan: &Order,
        label: Option<&str>,
    ) -> (Filing, u128) {
        let (Intake { incoming, waiting, .. }, mut filing) = (&*self, Filing::default());
        let rewards: u128 =
            incoming.arms.iter().map(|&arm| u128::from(incoming.by_arm[arm as usize].count)).sum();
        let (is_latest, known) = (
            self.label.as_deref() == label,
            label.and_then(|label| self.labels.get(label).copied()),
        );
        if rewards == 0 {
            return (filing, 0);
        } else if let Some(period) = known.filter(|_| !is_latest) {
            filing.joined = Some((period, incoming.arms.clone()));
            let entered = self.distribute(periods, plan, &filing);
            return (filing, entered);
        }
        // The same arms over again are another day's data, from a user who left a running arm out.
        let repeats = label.is_none()
            && waiting.arms.len() > 1
            && waiting.arms.iter().all(|&arm| incoming.has(arm));
        filing.starts_afresh = !is_latest || repeats;
        let mut entered = if filing.starts_afresh { self.start_afresh(periods, label) } else { 0 };
        // Arms told one by one may complete a period before the last of them comes.
        let Intake { incoming, waiting, .. } = &*self;
        let only_paused = || !incoming.arms.iter().any(|&arm| is_running(plan, arm));
        let just_closed =
            if label.is_some() { known } else { self.last_told.filter(|_| only_paused()) };
        filing.joined = just_closed.filter(|_| waiting.arms.is_empty()).map(|period| {
            let late = incoming.arms.iter().copied().filter(|&arm| !periods.has_entry(arm, period));
            (period, late.collect())
        });
        entered += self.distribute(periods, plan, &filing);
        // Single rewards under a label make one period, which the next label ends.
        filing.closes = self.covered == plan.pulls.len() && (label.is_none() || rewards > 1);
        entered += if filing.closes { self.close(periods) } else { 0 };
        (filing, entered)
    }

    /// Files the rewards just added as [`Intake::file`] once did.
    pub fn refile(
        &mut self,
        periods: &mut Periods,
        plan: &Order,
        label: Option<&str>,
        filing: &Filing,
    ) -> Result<()> {
        if filing.starts_afresh {
            self.start_afresh(periods, label);
        }
        let is_possible = |(period, arms): &(u32, Vec<u32>)| {
            *period < periods.len() && arms.iter().all(|&arm| self.incoming.has(arm))
        };
        require!(filing.joined.iter().all(is_possible), "its periods are out of order");
        self.distribute(periods, plan, filing);
        if filing.closes {
            self.close(periods);
        }
        Ok(())
    }

    fn start_afresh(&mut self, periods: &mut Periods, label: Option<&str>) -> u128 {
        let entered = self.close(periods);
        self.label = label.map(String::from);
        entered
    }

    /// Moves the incoming rewards on. Returns how many have joined a period.
    fn distribute(&mut self, periods: &mut Periods, plan: &Order, filing: &Filing) -> u128 {
        let (Intake { incoming, waiting, covered, .. }, mut entered) = (self, 0);
        if let Some((period, arms)) = &filing.joined {
            for &arm in arms {
                let rewards = std::mem::take(&mut incoming.by_arm[arm as usize]);
                periods.add_gathered(arm, *period, &rewards);
                entered += u128::from(rewards.count);
            }
        }
        for (arm, rewards) in incoming.drain().filter(|(_, rewards)| rewards.count > 0) {
            if waiting.add(arm, rewards.count, rewards.sum(), rewards.squares) {
                *covered += usize::from(is_running(plan, arm));
            }
        }
        entered
    }

    /// Makes a period of whatever is waiting. Returns how many rewards that was.
    pub fn close(&mut self, periods: &mut Periods) -> u128 {
        if self.waiting.arms.is_empty() {
            return 0;
        }
        let (period, rewards) = (periods.begin(false), self.held());
        self.waiting.drain().for_each(|(arm, rewards)| periods.add_gathered(arm, period, &rewards));
        self.labels.extend(self.label.clone().map(|label| (label, period)));
        (self.covered, self.last_told) = (0, Some(period));
        rewards
    }

    /// Rewards without a label never share a period with those told after the next `ask`.
    pub fn close_unlabelled(&mut self, periods: &mut Periods) -> u128 {
        if self.label.is_none() { self.close(periods) } else { 0 }
    }

    /// Takes note of which arms are running now.
    pub fn follow(&mut self, plan: &Order) {
        self.covered = self.waiting.arms.iter().filter(|&&arm| is_running(plan, arm)).count();
    }

    pub fn held(&self) -> u128 {
        self.waiting
            .arms
            .iter()
            .map(|&arm| u128::from(self.waiting.by_arm[arm as usize].count))
            .sum()
    }

    /// The running arms without which the waiting rewards make no period.
    pub fn missing(&self, plan: &Order) -> Vec<u32> {
        let arms = plan.pulls.iter().map(|pulls| pulls.0);
        arms.filter(|&arm| !self.waiting.arms.is_empty() && !self.waiting.has(arm)).collect()
    }

    pub fn to_fields(&self) -> Fields {
        let mut arms = self.waiting.arms.clone();
        arms.sort_unstable();
        let fields = fields! {
            "rewards" => Moments::to_fields(arms.iter().map(|&arm| self.waiting.by_arm[arm as usize])),
            "arms" => arms,
            "labels" => Vec::from_iter(self.labels.keys().cloned().map(Value::Text)),
            "periods" => Vec::from_iter(self.labels.values().copied()),
        };
        fields.with_optional("label", self.label.clone()).with_optional("last_told", self.last_told)
    }

    pub fn from_fields(mut fields: Fields, arms: usize, periods: &Periods) -> Result<Intake> {
        let (waiting, labels): (Vec<u32>, Vec<Value>) =
            (fields.take("arms")?, fields.take("labels")?);
        let places: Vec<u32> = fields.take_column("periods", labels.len())?;
        let labels: Option<Vec<String>> = labels.into_iter().map(String::from_value).collect();
        let (label, last_told) =
            (fields.take_optional("label")?, fields.take_optional("last_told")?);
        check_saved_arms(&waiting, arms)?;
        require!(
            labels.is_some()
                && places.iter().chain(&last_told).all(|&period| period < periods.len()),
            "its labels do not fit its periods"
        );
        let labels = labels.into_iter().flatten().zip(places).collect();
        let mut this = Intake { label, labels, last_told, ..Intake::default() };
        this.make_room(if waiting.is_empty() { 0 } else { arms })?;
        for (&arm, rewards) in
            waiting.iter().zip(Moments::from_fields(fields.take("rewards")?, waiting.len())?)
        {
            require!(rewards.count > 0, "arm {arm} has impossible data");
            this.waiting.by_arm[arm as usize] = rewards;
        }
        this.waiting.arms = waiting;
        Ok(this)
    }
}
