//! Gauss-Seidel sweeps outward from the best states, which carry changes across a slow model in one
//! pass. They only propose values: the greedy step that follows certifies or rejects them.

use crate::Result;
use crate::mdp::graph::Graph;
use crate::mdp::model::{Model, Rows};
use crate::numeric::elementary::at_least;
use crate::runtime::{memory, monitor, parallel};
use std::hint::select_unpredictable;

/// A state mostly moves to ones already swept, and the few others are about to change much as it
/// does. An over-relaxed sweep anticipates this share of that change. On grids, 0.5 saves two sweeps in five
/// and 0.8 is unstable.
const RELAXATION: f64 = 0.55;

pub struct Sweeper {
    /// The states, in the order of a sweep. All else here is numbered by that order.
    order: Vec<u32>,
    /// Each state's first pair, and each pair's number in the model.
    starts: Vec<u32>,
    origin: Vec<u32>,
    /// Each pair's discounted transitions to other states, given that it is repeated until it leaves.
    rows: Rows,
    /// The discounted number of those repeats.
    stays: Vec<f64>,
    /// What an over-relaxed sweep multiplies a change by.
    boosts: Vec<f32>,
    reward: Vec<f64>,
}

/// The states by their distance from the best one; then likewise for those that cannot reach it.
fn outward_order(model: &Model, rows: &Rows, values: &[f64]) -> Result<Vec<u32>> {
    let states = model.states;
    let successors = |state: usize| rows.columns(model.pairs_of(state)).iter().copied();
    let predecessors = Graph::reversed(states, successors)?;
    model.require_scratch()?;
    let (mut seen, mut order) = (vec![false; states], Vec::with_capacity(states));
    let by_value = |a: &usize, b: &usize| values[*b].total_cmp(&values[*a]);
    predecessors.search((0..states).min_by(by_value).unwrap_or(0), &mut seen, &mut order)?;
    let mut seeds: Vec<usize> = (0..states).filter(|&state| !seen[state]).collect();
    seeds.sort_by(by_value);
    for seed in seeds {
        predecessors.search(seed, &mut seen, &mut order)?;
    }
    Ok(order)
}

impl Sweeper {
    pub fn new(model: &Model, values: &[f64]) -> Result<Sweeper> {
        let (states, discount) = (model.states, model.discount);
        let rows = model.unshared_rows().expect("only such models are swept");
        let order = outward_order(model, rows, values)?;
        let mut places = vec![0; states];
        order.iter().enumerate().for_each(|(place, &state)| places[state as usize] = place as u32);
        let (mut starts, mut origin, mut owners) = (
            memory::reserved(states + 1)?,
            memory::reserved(model.pairs())?,
            memory::reserved(model.pairs())?,
        );
        for (place, &state) in order.iter().enumerate() {
            starts.push(origin.len() as u32);
            origin.extend(model.pairs_of(state as usize).map(|pair| pair as u32));
            owners.resize(origin.len(), place as u32);
        }
        starts.push(origin.len() as u32);
        let row = |pair: usize| (order[owners[pair] as usize], rows.row(origin[pair] as usize));
        let stays = memory::tabulate(model.pairs(), |pair| {
            let (state, entries) = row(pair);
            let own: f64 = entries.map(|(next, p)| if next == state { p } else { 0.0 }).sum();
            1.0 / (1.0 - discount * own.min(1.0))
        })?;
        let rows = Rows::build(
            model.pairs(),
            states,
            |pair| row(pair).1.len(),
            |mut pairs, writer| {
                pairs.try_for_each(|pair| {
                    let ((state, entries), factor) = (row(pair), discount * stays[pair]);
                    writer.extend(entries.map(|(next, p)| {
                        (places[next as usize], if next == state { 0.0 } else { factor * p })
                    }));
                    Ok(())
                })
            },
        )?;
        let boosts = memory::tabulate(model.pairs(), |pair| {
            let later: f64 =
                rows.row(pair).map(|(next, p)| if next > owners[pair] { p } else { 0.0 }).sum();
            // Against the order of the sweep, any boost is unstable.
            if later <= 1.0 / 3.0 { (1.0 / (1.0 - RELAXATION * later)) as f32 } else { 1.0 }
        })?;
        Ok(Sweeper {
            order,
            starts,
            origin,
            rows,
            stays,
            boosts,
            reward: memory::filled(model.pairs(), 0.0)?,
        })
    }

    /// Sweeps `values` toward the optimum for `reward - shift`, until no change exceeds `target` or an
    /// exact step would be cheaper.
    pub fn run(
        &mut self,
        (reward, shift): (&[f64], f64),
        values: &mut [f64],
        target: f64,
        over_relax: bool,
    ) -> Result<()> {
        // On a grid, this many sweeps cost about as much as the exact steps that they save.
        let (states, budget) = (self.order.len(), self.order.len().isqrt() / 2);
        memory::require_room(8 * states as u128, "solving this model")?;
        for ((own, stays), &pair) in self.reward.iter_mut().zip(&self.stays).zip(&self.origin) {
            *own = (reward[pair as usize] - shift) * stays;
        }
        let mut ordered: Vec<f64> =
            self.order.iter().map(|&state| values[state as usize]).collect();
        for _ in 0..budget {
            let mut largest = 0.0;
            for tile in parallel::spans(states, parallel::TILE) {
                let changes = tile.map(|state| self.update(state, &mut ordered, over_relax));
                largest = changes.fold(largest, f64::max);
                monitor::poll()?;
            }
            if largest <= target {
                break;
            }
        }
        // Over-relaxed sweeps that have run away are of no use.
        if ordered.iter().all(|value| value.abs() < 1e200) {
            self.order
                .iter()
                .zip(ordered)
                .for_each(|(&state, value)| values[state as usize] = value);
        }
        Ok(())
    }

    /// Returns the size of the change.
    #[inline(always)]
    fn update(&self, state: usize, values: &mut [f64], over_relax: bool) -> f64 {
        let (first, end) = (self.starts[state] as usize, self.starts[state + 1] as usize);
        let (mut best, mut chosen) = (f64::NEG_INFINITY, 0);
        self.rows.prefetch_after(first..end);
        for (action, reward) in self.reward[first..end].iter().enumerate() {
            let value = reward + self.rows.dot(first + action, values);
            chosen = select_unpredictable(value > best, action, chosen);
            best = at_least(value, best);
        }
        let change = best - values[state];
        values[state] +=
            if over_relax { change * f64::from(self.boosts[first + chosen]) } else { change };
        change.abs()
    }
}
