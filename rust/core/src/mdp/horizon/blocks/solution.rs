//! Solving and certifying one block of several nodes, with costlier certificates where the
//! cheaper ones are too loose.

use super::block::{Block, Iterate, RowMeans};
use super::certificate::{Certificate, Direction};
use super::evaluation::{Anchored, Totals};
use super::iteration::{Evaluator, policy_iteration};
use super::proportion::Proportion;
use crate::Result;
use crate::mdp::horizon::answers::FORGIVEN;
use crate::mdp::horizon::reward::error_at;
use crate::mdp::paths::Path;
use crate::mdp::wide::largest_magnitude;
use crate::runtime::memory;

/// One-sided bounds are worth finding if a radius exceeds this share of its value.
const LOOSE: f64 = 1e-11;

#[derive(Default)]
pub struct Workspace {
    pub proportion: Proportion,
    means: RowMeans,
    totals: Totals,
    certificate: Certificate,
}

/// The values and the policy, the most that each reward may be wrong, and the radii of all nodes.
pub struct Solution<'a> {
    pub iterate: Iterate<'a>,
    pub errors: &'a [f64],
    pub radii: &'a mut [f64],
}

/// A copy of one block's part of a [`Solution`].
struct Snapshot {
    values: Vec<f64>,
    radii: Vec<f64>,
    policy: Vec<u32>,
}

impl Snapshot {
    fn of(block: &Block, found: &Solution) -> Self {
        Snapshot {
            values: found.iterate.values[block.nodes.clone()].to_vec(),
            radii: found.radii[block.nodes.clone()].to_vec(),
            policy: found.iterate.policy[block.nodes.clone()].to_vec(),
        }
    }

    fn restore(&self, block: &Block, found: &mut Solution) {
        found.iterate.values[block.nodes.clone()].copy_from_slice(&self.values);
        found.radii[block.nodes.clone()].copy_from_slice(&self.radii);
        found.iterate.policy[block.nodes.clone()].copy_from_slice(&self.policy);
    }
}

impl Workspace {
    /// The earlier nodes must be finished.
    pub fn solve(&mut self, block: &Block, found: &mut Solution) -> Result<()> {
        let is_proportional = self.solve_plainly(block, found)?;
        if is_proportional {
            return Ok(());
        }
        let size = largest_magnitude(&found.iterate.values[block.nodes.clone()]);
        // Centring is cheap, so it runs whenever the gap, which is twice a radius, would widen.
        let share = if block.discount < 1.0 { FORGIVEN / 2.0 } else { 1e-7 };
        if Path::Anchored.is_taken(!is_tight(block, found, 0.0, share * size)) {
            match block.discount < 1.0 {
                true => self.tighten_by_centring(block, found)?,
                false => self.solve_anchored(block, found)?,
            }
        }
        for node in block.nodes.clone() {
            self.proportion.admit(found.iterate.values[node], found.radii[node]);
        }
        Ok(())
    }

    /// Returns whether [`Proportion`] gave the radii.
    fn solve_plainly(&mut self, block: &Block, found: &mut Solution) -> Result<bool> {
        self.totals.evaluate(block, &mut found.iterate)?;
        policy_iteration(block, &mut found.iterate, &mut self.totals, &mut self.means)?;
        self.certify(block, found)
    }

    /// Finds radii for the values of the policy just evaluated. Returns whether [`Proportion`] did.
    fn certify(&mut self, block: &Block, found: &mut Solution) -> Result<bool> {
        let Workspace { proportion, means, totals, certificate } = self;
        if proportion.certify(block, found, means)? {
            return Ok(true);
        }
        let aim = (Direction::Both, f64::EPSILON / 8.0);
        certificate.prepare(block, (&found.iterate, found.errors), aim, means)?;
        totals.solve(block, &mut certificate.iterate(found.radii))?;
        if !(certificate.search(block, found.radii, totals, means)?
            && is_tight(block, found, LOOSE, 0.0))
        {
            self.bound_each_side(block, found)?;
        }
        Ok(false)
    }

    /// Solves again by [`Self::solve_centred`]. That costs digits in a value far smaller in magnitude
    /// than the median, so each node keeps the tighter of two bounds on the same policy.
    fn tighten_by_centring(&mut self, block: &Block, found: &mut Solution) -> Result<()> {
        // Centred rewards do not have one sign.
        let proportion = std::mem::take(&mut self.proportion);
        let mut plain = Snapshot::of(block, found);
        self.solve_centred(block, found)?;
        let centred = Snapshot::of(block, found);
        let has_lost_digits = |index: usize| {
            centred.radii[index] > plain.radii[index].max(FORGIVEN * plain.values[index].abs())
        };
        if plain.policy != centred.policy && (0..block.nodes.len()).any(has_lost_digits) {
            self.totals.evaluate(block, &mut found.iterate)?;
            self.certify(block, found)?;
            plain = Snapshot::of(block, found);
            centred.restore(block, found);
        }
        if plain.policy == centred.policy {
            for (index, node) in block.nodes.clone().enumerate() {
                if plain.radii[index] < centred.radii[index] {
                    found.iterate.values[node] = plain.values[index];
                    found.radii[node] = plain.radii[index];
                }
            }
        }
        self.proportion = proportion;
        Ok(())
    }

    /// With a discount near 1, the values agree in most of their digits. So this solves again with
    /// their median taken off all of them, and its share for one step taken off the rewards.
    fn solve_centred(&mut self, block: &Block, found: &mut Solution) -> Result<()> {
        let Solution { iterate: Iterate { rewards, values, policy, .. }, errors, radii } = found;
        let mut ranked = values[block.nodes.clone()].to_vec();
        let level = *ranked.select_nth_unstable_by(block.nodes.len() / 2, f64::total_cmp).1;
        let shift = (1.0 - block.discount) * level;
        let rounding = |number: f64, taken: f64| 2.0 * f64::EPSILON * (number.abs() + taken.abs());
        let errors = memory::tabulate(rewards.len(), |own| {
            error_at(errors, own) + rounding(rewards[own], shift)
        })?;
        let rewards = memory::tabulate(rewards.len(), |own| rewards[own] - shift)?;
        let exits: Vec<_> = block.exits().map(|node| (node, values[node], radii[node])).collect();
        for &(node, value, radius) in &exits {
            (values[node], radii[node]) = (value - level, radius + rounding(value, level));
        }
        let iterate = Iterate { rewards: &rewards, values, policy, slack: &[] };
        self.solve_plainly(block, &mut Solution { iterate, errors: &errors, radii })?;
        for (node, value, radius) in exits {
            (values[node], radii[node]) = (value, radius);
        }
        for node in block.nodes.clone() {
            radii[node] += rounding(values[node], level);
            values[node] += level;
        }
        Ok(())
    }

    /// Finds a lower and an upper bound separately, and moves the values to their middle.
    fn bound_each_side(&mut self, block: &Block, found: &mut Solution) -> Result<()> {
        let nodes = block.nodes.clone();
        let Workspace { certificate, totals, means, .. } = self;
        let mut below = certificate.bound(block, found, Direction::Below, totals, means)?;
        let above = certificate.bound(block, found, Direction::Above, totals, means)?;
        // Gains too small to see in the values may still have added up.
        let held = found.iterate.policy[nodes.clone()].to_vec();
        if certificate.policy[nodes.clone()] != held {
            found.iterate.policy[nodes.clone()].copy_from_slice(&certificate.policy[nodes.clone()]);
            let other = certificate.bound(block, found, Direction::Below, totals, means)?;
            match other.iter().sum::<f64>() < below.iter().sum() {
                true => below = other,
                false => found.iterate.policy[nodes.clone()].copy_from_slice(&held),
            }
        }
        for (node, (above, below)) in nodes.zip(above.into_iter().zip(below)) {
            found.radii[node] = f64::INFINITY;
            if (above + below).is_finite() {
                found.iterate.values[node] += (above - below) / 2.0;
                let sizes = found.iterate.values[node].abs() + above.abs() + below.abs();
                found.radii[node] = (above + below) / 2.0 + f64::EPSILON * sizes;
            }
        }
        Ok(())
    }

    /// Solves again with [`Anchored`] totals, if a run's lingering adds up rewards, or lasts so long
    /// that the usual totals are wrong. [`crate::mdp::horizon::plateaus`] serves the other cases.
    fn solve_anchored(&mut self, block: &Block, found: &mut Solution) -> Result<()> {
        let nodes = block.nodes.clone();
        let old = Snapshot::of(block, found);
        let mut totals = Anchored::new(block, found.iterate.values);
        totals.evaluate(block, &mut found.iterate)?;
        let size = largest_magnitude(&old.values);
        let shifted = found.iterate.values[nodes.clone()].iter().map(|value| value + totals.level);
        let were_wrong = shifted.zip(&old.values).any(|(new, old)| (new - old).abs() > 1e-9 * size);
        let at_exits = totals.exits.iter().map(|(_, value)| value.abs());
        let once = at_exits.fold(largest_magnitude(found.iterate.rewards), f64::max);
        let mut radii = vec![f64::INFINITY; nodes.len()];
        let is_needed = Path::Anchored.is_taken(were_wrong || size > 1e6 * once);
        if is_needed {
            policy_iteration(block, &mut found.iterate, &mut totals, &mut self.means)?;
            let mut errors = Anchored::new(block, found.radii);
            let exits = errors.exits.clone();
            // Shifting an exit's value has rounded it.
            for (node, radius) in &mut errors.exits {
                *radius += 4.0 * f64::EPSILON * found.iterate.values[*node].abs();
            }
            let Workspace { certificate, means, .. } = self;
            radii = certificate.bound(block, found, Direction::Both, &mut errors, means)?;
            exits.into_iter().for_each(|(node, radius)| found.radii[node] = radius);
            for (radius, value) in radii.iter_mut().zip(&found.iterate.values[nodes.clone()]) {
                let sizes =
                    (value + totals.level).abs() + 2.0 * (radius.abs() + errors.level.abs());
                *radius += errors.level + f64::EPSILON * sizes;
            }
        }
        totals.release(block, found.iterate.values);
        let new_size = largest_magnitude(&found.iterate.values[nodes.clone()]);
        if !radii.iter().all(|&radius| radius <= new_size) {
            radii.fill(f64::INFINITY);
        }
        let is_tighter = largest_magnitude(&radii) <= largest_magnitude(&old.radii);
        match is_needed && is_tighter && new_size < 1e280 {
            true => found.radii[nodes].copy_from_slice(&radii),
            false => old.restore(block, found),
        }
        Ok(())
    }
}

/// Whether each radius is within a `share` of its value plus `floor`, or else near those that the
/// block inherits.
fn is_tight(block: &Block, found: &Solution, share: f64, floor: f64) -> bool {
    let (Iterate { rewards, values, policy, .. }, radii) = (&found.iterate, &*found.radii);
    let is_within = |inherited: f64| {
        block.chosen(policy).all(|(node, held)| {
            let size = values[node].abs() + rewards[held - block.first_choice].abs();
            radii[node] <= share * size + floor + 2.0 * inherited + 1e-200
        })
    };
    let exits = block.chosen(policy).flat_map(|(_, held)| block.row(held));
    let exits = exits.filter(|&(next, _)| next < block.nodes.start).map(|(next, _)| radii[next]);
    is_within(0.0) || is_within(exits.fold(0.0, f64::max))
}
