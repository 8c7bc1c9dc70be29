//! Solves with a component that is too wide to eliminate in place. An approximate solver proposes
//! corrections until they are negligible.

use super::chain::Side;
use super::factors::{Entries, Factors};
use super::krylov;
use super::matrix::Matrix;
use super::symbolic::SymbolicLu;
use crate::Result;
use crate::mdp::graph::Graph;
use crate::mdp::wide::{accumulate, largest_magnitude};
use crate::numeric::reduce;
use crate::runtime::{memory, monitor};

/// The multifrontal solver subtracts to find its pivots. This much more leak keeps them positive.
const SAFETY_LEAK: f64 = 1e-14;

/// After a correction this small beside the solution, the next would be lost in rounding.
const NEGLIGIBLE: f64 = 1e-7;

const KRYLOV_PRODUCTS: usize = 1000;
const MOST_ROUNDS: usize = 30;

pub struct Refined {
    matrix: Matrix,
    /// Without these, BiCGStab is used.
    factors: Option<Factors>,
}

impl Entries for Matrix {
    #[inline(always)]
    fn for_each_entry(&self, row: usize, mut add: impl FnMut(usize, f64)) {
        add(row, (1.0 + SAFETY_LEAK) * self.diagonal(row));
        self.row(row).for_each(|(column, chance)| add(column, -chance));
    }
}

impl Refined {
    pub fn new(matrix: Matrix) -> Result<Refined> {
        let mut refined = Refined { matrix, factors: None };
        if !refined.spreads_fast()? {
            let graph = refined.graph()?;
            if graph.is_narrow()? {
                refined.factorise(graph, KRYLOV_PRODUCTS)?;
            }
        }
        Ok(refined)
    }

    /// Whether a search from the middle state has a level that is far too wide for a grid, with no
    /// hub to account for it. That spares most random chains the full test.
    fn spreads_fast(&self) -> Result<bool> {
        let size = self.matrix.size();
        let (mut seen, mut level) = (memory::filled(size, false)?, vec![size as u32 / 2]);
        for _ in 0..40 {
            let rows = level.iter().map(|&state| self.matrix.targets(state as usize));
            let next = rows.filter(|row| row.len() <= size.isqrt()).flatten().copied();
            level = next.filter(|&to| !std::mem::replace(&mut seen[to as usize], true)).collect();
            if level.len() > 20 * size.isqrt() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn graph(&self) -> Result<Graph> {
        Graph::undirected(self.matrix.size(), self.matrix.entries(), |row, visit| {
            self.matrix.targets(row).iter().for_each(|&column| visit(column as usize));
        })
    }

    /// Does so if that costs less than so many products, and fits.
    fn factorise(&mut self, graph: Graph, products: usize) -> Result<()> {
        let budget = 30.0 * products as f64 * self.matrix.entries() as f64;
        if let Ok(plan) = SymbolicLu::sparse(graph, budget)? {
            let mut factors = Factors::new(plan)?;
            factors.refresh(&self.matrix)?;
            self.factors = Some(factors);
        }
        Ok(())
    }

    /// Replaces `x` by the solution for that right side, as nearly as it can be found.
    pub fn solve(&mut self, side: Side, x: &mut [f64]) -> Result<()> {
        memory::require_room(12 * 8 * x.len() as u128, "solving this model")?;
        let (right, mut step) = (x.to_vec(), x.to_vec());
        x.fill(0.0);
        let (mut last, mut products) = (f64::INFINITY, KRYLOV_PRODUCTS);
        for _ in 0..MOST_ROUNDS {
            let finished = self.correct(side, &mut step, products)?;
            accumulate(x, 1.0, &step);
            let size = largest_magnitude(&step);
            let stalled = !(size < 0.7 * std::mem::replace(&mut last, size));
            if finished && size <= NEGLIGIBLE * largest_magnitude(x) {
                break;
            }
            if self.factors.is_none() && (stalled || !finished) && products < 100 * KRYLOV_PRODUCTS
            {
                // BiCGStab goes on until it has cost as much as the surer method would.
                (products, last) = (4 * products, f64::INFINITY);
                self.factorise(self.graph()?, products)?;
            } else if stalled {
                break;
            }
            self.matrix.multiply(side, x, &mut step);
            for_lanes!([step], [right], |_| *step = right - *step);
        }
        Ok(())
    }

    /// Returns false if BiCGStab ran out of products.
    fn correct(&self, side: Side, residual: &mut [f64], products: usize) -> Result<bool> {
        if let Some(factors) = &self.factors {
            return factors.solve(side, residual).map(|()| true);
        }
        let matrix = &self.matrix;
        let scales = memory::tabulate(matrix.size(), |row| 1.0 / matrix.diagonal(row))?;
        let scale = |x: &mut [f64]| for_lanes!([x], [scales], |_| *x *= scales);
        let apply = |x: &[f64], out: &mut [f64]| {
            matrix.move_once(side, x, out)?;
            for_lanes!([out], [x, scales], |_| *out = x - scales * *out);
            monitor::poll()
        };
        scale(residual);
        Ok(krylov::correct(apply, residual, 1e-8, products)? < products)
    }
}

/// The stationary law of a closed class, if plain iteration soon reaches it to within rounding.
pub fn stationary_by_iteration(matrix: &Matrix) -> Result<Option<Vec<f64>>> {
    const WINDOW: usize = 12;
    let size = matrix.size();
    let stays = memory::tabulate(size, |row| 1.0 / matrix.diagonal(row))?;
    // The share of the moves that start at each state.
    let mut flows = memory::filled(size, 1.0 / size as f64)?;
    let (mut law, mut next, mut mark) =
        (memory::copied(&flows)?, memory::copied(&flows)?, f64::INFINITY);
    for step in 1.. {
        for_lanes!([law], [flows, stays], |_| *law = flows * stays);
        matrix.move_once(Side::Visits, &law, &mut next)?;
        monitor::poll()?;
        std::mem::swap(&mut flows, &mut next);
        if step % WINDOW == 0 {
            // A state that seldom moves magnifies the error in its flow.
            for_lanes!([next], [flows, stays], |_| *next = (*next - flows).abs() * stays);
            let change = reduce::sum(&next) / reduce::sum(&law);
            if change <= 16.0 * f64::EPSILON {
                break;
            }
            if !(change < 0.1 * std::mem::replace(&mut mark, change)) {
                return Ok(None);
            }
        }
    }
    let factor = 1.0 / reduce::sum(&law);
    for_lanes!([law], [], |_| *law *= factor);
    Ok(Some(law))
}
