//! Mutual information from neighbour counts in the maximum norm: the first estimator of Kraskov,
//! Stögbauer and Grassberger, and Frenzel and Pompe's conditional form of it.

mod count;
mod lanes;
mod nearest;
#[cfg(test)]
mod tests;
mod tree;

use crate::Result;
use crate::numeric::reduce;
use crate::runtime::{memory, monitor, parallel};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tree::Tree;

/// Columns of equal length, already scaled to comparable units.
pub struct Variables<'a> {
    pub x: &'a [&'a [f64]],
    pub y: &'a [&'a [f64]],
    pub given: &'a [&'a [f64]],
}

/// Distances that differ by less than this share of the largest value differ by rounding alone.
const ROUNDING: f64 = 16.0 * f64::EPSILON;

/// The estimate in nats, from each row's `k`-th neighbour. Rows within `tie` of one another count
/// as equal, and a row that equals `k` or more others uses them all as its neighbours.
pub fn mutual_information(variables: &Variables, k: usize, tie: f64) -> Result<f64> {
    let Variables { x, y, given } = *variables;
    let joint = [x, y, given].concat();
    require!(!x.is_empty() && !y.is_empty(), "x and y need at least one column each");
    let rows = joint[0].len();
    require!(joint.iter().all(|column| column.len() == rows), "the columns differ in length");
    require!(rows <= u32::MAX as usize, "there are {rows} rows; use at most {}", u32::MAX);
    require!((1..rows).contains(&k), "k is {k}; it must be at least 1 and below the {rows} rows");
    require!(tie >= 0.0 && tie.is_finite(), "tie is {tie}; it must be finite and not negative");
    memory::require_room(rows as u128 * (48 + 20 * joint.len() as u128), "the neighbour search")?;
    let slack = ROUNDING * largest_magnitude(&joint)?;
    let tie = tie.max(2.0 * slack).max(f64::MIN_POSITIVE);

    let passes = if given.is_empty() { 4 } else { 5 };
    let meter = &Meter { done: AtomicUsize::new(0), total: passes * rows };
    let tree = Tree::new(&joint)?;
    let mut radii = nearest::distances(&tree, k, meter)?;
    let harmonic = harmonic_numbers(rows)?;
    let digamma = |count: u32| harmonic[count as usize - 1];

    let tied = reduce::count(&radii, |radius| radius <= tie);
    let mut total = (rows - tied) as f64 * harmonic[k - 1];
    if tied > 0 {
        let only_ties = |slot: usize| if radii[slot] <= tie { tie } else { 0.0 };
        total += count::in_tree(&tree, only_ties, digamma, meter)?;
    } else {
        meter.advance(rows);
    }
    // Strictly inside the neighbour's distance, whichever way the interval's ends round.
    radii
        .iter_mut()
        .for_each(|radius| *radius = if *radius <= tie { tie } else { *radius - slack });

    let by_row = if x.len().max(y.len()) + given.len() > 1 { tree.by_row(&radii)? } else { vec![] };
    // `axis` is where the first of `columns` lies in the joint tree.
    let marginal = |columns: &[&[f64]], axis: usize| match columns {
        [column] => count::on_line(column, &tree, axis, &radii, digamma, meter),
        _ => {
            let own = Tree::new(columns)?;
            count::in_tree(&own, |slot| by_row[own.row(slot)], digamma, meter)
        }
    };
    total -= marginal(&[x, given].concat(), 0)? + marginal(&[y, given].concat(), x.len())?;
    total += match given {
        [] => rows as f64 * harmonic[rows - 1],
        _ => marginal(given, x.len() + y.len())?,
    };
    meter.advance(0);
    Ok(total / rows as f64)
}

fn largest_magnitude(columns: &[&[f64]]) -> Result<f64> {
    let each = parallel::map(columns, columns.len() * columns[0].len() / 16, |column| {
        // The bits of magnitudes order as they do, with NaN last.
        Ok(vectorized!(|_| column.iter().fold(0, |most, value| value.abs().to_bits().max(most))))
    })?;
    let largest = f64::from_bits(each.into_iter().max().unwrap_or(0));
    require!(largest <= 1e30, "a column holds {largest}; scale the columns first");
    Ok(largest)
}

/// Entry `n` is digamma(n + 1) plus Euler's constant, which cancels in the estimate.
fn harmonic_numbers(len: usize) -> Result<Vec<f64>> {
    let mut numbers = memory::reserved(len)?;
    let mut sum = 0.0;
    numbers.extend((1..len + 1).map(|n| {
        let before = sum;
        sum += 1.0 / n as f64;
        before
    }));
    Ok(numbers)
}

/// Counts the rows that the passes have dealt with, from every thread.
struct Meter {
    done: AtomicUsize,
    total: usize,
}

impl Meter {
    fn advance(&self, rows: usize) {
        let done = self.done.fetch_add(rows, Relaxed) + rows;
        monitor::report(done as u128, Some(self.total as u128));
    }
}
