//! Maximises the dual by alternating between a law and the primal point that it suggests, as in
//! the Blahut-Arimoto algorithm, with momentum.

use super::Bracket;
use super::lattice::Lattice;
use crate::Result;
use crate::numeric::block::BLOCK;
use crate::numeric::elementary::at_least;
use crate::numeric::reduce::{max, sum};
use crate::runtime::{monitor, parallel};

/// The terms that a solve may add up: a few seconds' worth.
const BUDGET: usize = 8_000_000_000;
const MOST_STEPS: usize = 20_000;
/// Terms cost this much more in logarithms.
const LOG_COST: usize = 3;
/// Weights within this many nats of 1 are summed as they are.
const PLAIN_RANGE: f64 = 550.0;
/// Sets that hold nearly all the variance would fall without limit.
const LARGEST_FALL: f64 = 30.0;
const PIECE: usize = 8 * BLOCK;

pub fn solve(lattice: &Lattice, c: f64, mut bracket: Bracket, tolerance: f64) -> Result<Bracket> {
    let mut ascent = Ascent::new(lattice, c);
    let (mut spent, mut streak, mut last_value, mut price) = (0, 0.0, 0.0, bracket.low);
    for step in 0..MOST_STEPS {
        monitor::report(step as u128, None);
        monitor::poll()?;
        spent += lattice.work * if ascent.needs_logs() { LOG_COST } else { 1 };
        let found = ascent.evaluate(price)?;
        let value = found.weighted_gradient / found.mass;
        bracket = bracket.meet(Bracket { low: value, high: found.largest_gradient });
        if bracket.is_within(tolerance) || spent > BUDGET {
            break;
        }
        // The price of mass is the one at which the step keeps the total.
        let mut after = found.after;
        for _ in 0..50 {
            let excess = libm::log(after[0] / found.mass);
            price = (price + excess * after[0] / after[1]).max(price / 4.0);
            if excess.abs() < 1e-3 {
                break;
            }
            after = ascent.mass_after(price)?;
        }
        streak = if value < last_value * (1.0 - 1e-15) { 0.0 } else { streak + 1.0 };
        last_value = value;
        ascent.advance(price, streak / (streak + 3.0))?;
    }
    Ok(bracket)
}

/// Columns over the sets of m - 1, but for `log_sums`.
struct Ascent<'a> {
    lattice: &'a Lattice,
    log_count: Vec<f64>,
    outside: Vec<f64>,
    per_outside: Vec<f64>,
    /// The part of the gradient that does not depend on the law.
    base: Vec<f64>,
    /// Of one set's weight, up to a constant.
    log_weight: Vec<f64>,
    /// Where the last step led, before momentum.
    landing: Vec<f64>,
    /// It holds the weights themselves until the gradient is known.
    gradient: Vec<f64>,
    /// For each set of m, of the sum over its arms of `v` times the weight of the set without it.
    log_sums: Vec<f64>,
    /// The largest of `log_weight`, of its negative, and of its sum with `log_count`.
    extremes: [f64; 3],
}

#[derive(Clone, Copy, Default)]
struct Found {
    mass: f64,
    weighted_gradient: f64,
    largest_gradient: f64,
    /// As [`Ascent::mass_after`].
    after: [f64; 2],
}

impl<'a> Ascent<'a> {
    fn new(lattice: &'a Lattice, c: f64) -> Self {
        let zeros = |larger| vec![0.0; lattice.len(larger)];
        let log_count: Vec<_> = lattice.traits().map(|set| set.log_count).collect();
        Ascent {
            lattice,
            extremes: [0.0, 0.0, max(&log_count)],
            log_count,
            outside: lattice.traits().map(|set| set.outside).collect(),
            per_outside: lattice.traits().map(|set| 1.0 / set.outside).collect(),
            base: lattice.traits().map(|set| c * set.outside - set.outside_log).collect(),
            log_weight: zeros(false),
            landing: zeros(false),
            gradient: vec![1.0; lattice.len(false)],
            log_sums: zeros(true),
        }
    }

    fn needs_logs(&self) -> bool {
        self.extremes[0].max(self.extremes[1]) > PLAIN_RANGE
    }

    fn evaluate(&mut self, price: f64) -> Result<Found> {
        let lattice = self.lattice;
        if self.needs_logs() {
            lattice.sum_neighbours::<true, _>(
                true,
                &self.log_weight,
                &mut self.log_sums,
                |_, _| (),
            )?;
        } else {
            lattice.sum_neighbours::<false, _>(
                true,
                &self.gradient,
                &mut self.log_sums,
                |_, sums| for_lanes!([sums], [], |isa| *sums = isa.ln(*sums)),
            )?;
        }
        let mut gradient = std::mem::take(&mut self.gradient);
        let found = lattice.sum_neighbours::<false, _>(
            false,
            &self.log_sums,
            &mut gradient,
            |start, sums| {
                let blocks = sums.chunks_mut(BLOCK).enumerate();
                blocks
                    .map(|(block, sums)| self.finish(start + block * BLOCK, sums, price))
                    .fold(Found::default(), Found::merge)
            },
        )?;
        self.gradient = gradient;
        Ok(found.into_iter().fold(Found::default(), Found::merge))
    }

    /// Turns a block's sums over its neighbours into its gradient.
    fn finish(&self, start: usize, gradient: &mut [f64], price: f64) -> Found {
        let [log, log_count, outside, base] =
            [&self.log_weight, &self.log_count, &self.outside, &self.base]
                .map(|column| &column[start..]);
        for_lanes!([gradient], [log, outside, base], |isa| *gradient +=
            isa.fma(-outside, log, base));
        let top = self.extremes[2];
        let log = &log[..gradient.len()];
        let mass = lanes!([log, log_count], |isa| isa.exp(at_least(log + log_count - top, -300.0)));
        Found {
            mass: sum(&mass),
            weighted_gradient: sum(&lanes!([mass, gradient], |_| mass * gradient)),
            // The gradient is a difference of logarithms, so it carries their rounding.
            largest_gradient: max(&lanes!([gradient, log, outside], |isa| isa.fma(
                1e-15 * log.abs(),
                outside,
                gradient
            ))),
            after: self.block_mass_after(start, gradient, price),
        }
    }

    /// The total mass after a step at this price, and how fast it falls with the price.
    fn mass_after(&self, price: f64) -> Result<[f64; 2]> {
        let blocks = self.gradient.chunks(BLOCK).enumerate();
        let found = parallel::map(blocks, self.base.len(), |(block, gradient)| {
            Ok(self.block_mass_after(block * BLOCK, gradient, price))
        })?;
        Ok([0, 1].map(|part| found.iter().map(|found| found[part]).sum()))
    }

    fn block_mass_after(&self, start: usize, gradient: &[f64], price: f64) -> [f64; 2] {
        let [log, log_count, per_outside] =
            [&self.log_weight, &self.log_count, &self.per_outside].map(|column| &column[start..]);
        let top = self.extremes[2];
        let mass = lanes!([gradient, log, log_count, per_outside], |isa| {
            isa.exp(at_least(isa.fma(gradient - price, per_outside, log + log_count - top), -300.0))
        });
        [sum(&mass), sum(&lanes!([mass, per_outside], |_| mass * per_outside))]
    }

    fn advance(&mut self, price: f64, momentum: f64) -> Result<()> {
        // Both points are shifted alike, which keeps the logarithms small.
        let top = self.extremes[0];
        let pieces = self
            .log_weight
            .chunks_mut(PIECE)
            .zip(self.landing.chunks_mut(PIECE))
            .zip(self.gradient.chunks_mut(PIECE))
            .enumerate();
        let extremes =
            parallel::map(pieces, self.base.len(), |(piece, ((log, landing), gradient))| {
                let [per_outside, log_count] =
                    [&self.per_outside, &self.log_count].map(|column| &column[piece * PIECE..]);
                for_lanes!([log, landing, gradient], [per_outside], |isa| {
                    let next = *log + at_least((*gradient - price) * per_outside, -LARGEST_FALL);
                    (*log, *landing) = (isa.fma(momentum, next - *landing, next) - top, next - top);
                    *gradient = isa.exp(*log);
                });
                let blocks =
                    log.chunks(BLOCK).zip(log_count.chunks(BLOCK)).map(|(log, log_count)| {
                        [
                            max(log),
                            max(&lanes!([log], |_| -log)),
                            max(&lanes!([log, log_count], |_| log + log_count)),
                        ]
                    });
                Ok(blocks.fold([f64::NEG_INFINITY; 3], larger_of_each))
            })?;
        self.extremes = extremes.into_iter().fold([f64::NEG_INFINITY; 3], larger_of_each);
        Ok(())
    }
}

fn larger_of_each(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    std::array::from_fn(|place| a[place].max(b[place]))
}

impl Found {
    fn merge(self, other: Found) -> Found {
        Found {
            mass: self.mass + other.mass,
            weighted_gradient: self.weighted_gradient + other.weighted_gradient,
            largest_gradient: self.largest_gradient.max(other.largest_gradient),
            after: [0, 1].map(|part| self.after[part] + other.after[part]),
        }
    }
}
