//! The ways to turn a discounted chain's residual into a correction, and which to try next.

use super::chain::{Chain, Side};
use super::elimination::Elimination;
use super::factors::Factors;
use super::krylov;
use super::symbolic::{Declined, SymbolicLu};
use super::system::FEW_STATES;
use crate::Result;
use crate::mdp::graph::Graph;
use crate::mdp::model::Rows;
use crate::numeric::reduce;

const KRYLOV_PRODUCTS: usize = 1000;

/// A factorisation does about this many multiplications while a product reads one entry.
const MULTIPLICATIONS_PER_ENTRY: f64 = 30.0;

pub enum Method {
    /// Richardson iteration, while it promises to finish soon.
    Iterate,
    /// BiCGStab, with a budget of products for each solve.
    Krylov { granted: usize, left: usize },
    /// With whether the factors' pattern covers every policy.
    Direct(Box<Factors>, bool),
    /// Component by component, with whether the factors belong to the present policy.
    Split(Box<Elimination>, bool),
    /// The factors would not fit: Richardson iteration to the end.
    Persist,
}

impl Method {
    pub fn forget_policy(&mut self) {
        match self {
            Method::Direct(factors, true) => factors.current = false,
            Method::Split(_, current) => *current = false,
            _ => *self = Method::Iterate,
        }
    }

    /// What the last elimination has cost, in products with the chain.
    pub fn elimination_cost(&self, chain: &Chain) -> Option<f64> {
        let Method::Split(elimination, true) = self else { return None };
        Some(elimination.work / (2 * chain.entries() + 6 * chain.model.states) as f64)
    }

    pub fn renew_budget(&mut self) {
        if let Method::Krylov { granted, left } = self {
            *left = *granted;
        }
    }

    /// Turns a residual into a correction, which aims to shrink it by `factor`.
    pub fn correct(
        &mut self,
        chain: &mut Chain,
        side: Side,
        residual: &mut [f64],
        factor: f64,
    ) -> Result<()> {
        match self {
            Method::Iterate | Method::Persist => Ok(()),
            Method::Krylov { left, .. } => {
                // Constants, the slowest direction, are left to the caller.
                let discount = chain.model.discount;
                let apply = |x: &[f64], out: &mut [f64]| {
                    chain.multiply(side, x, out)?;
                    for_lanes!([out], [x], |isa| *out = isa.fma(-discount, *out, x));
                    remove_mean(out);
                    Ok(())
                };
                remove_mean(residual);
                *left = left.saturating_sub(krylov::correct(apply, residual, factor, *left)?);
                Ok(())
            }
            Method::Direct(factors, _) => {
                if !factors.current {
                    factors.refresh(chain)?;
                }
                factors.solve(side, residual)
            }
            Method::Split(elimination, current) => {
                if !*current {
                    split(chain, elimination)?;
                    *current = true;
                }
                elimination.solve(side, residual)
            }
        }
    }

    /// The method to try when this one is too slow. `reused` says whether a plan for all policies
    /// would pay, and is cleared if there is none.
    pub fn next(&self, chain: &Chain, reused: &mut bool) -> Result<Method> {
        let model = &chain.model;
        let Some(rows) = model.sparse_rows().filter(|_| model.states > FEW_STATES) else {
            return match SymbolicLu::dense(model.states) {
                Ok(plan) => direct(plan, true),
                Err(declined) => persist(chain, declined),
            };
        };
        // Long rows are dear to eliminate, and their chains seldom slow.
        if model.shares_rows()
            && chain.entries() > 16 * model.states
            && matches!(self, Method::Iterate)
        {
            return Ok(Method::Krylov { granted: 100, left: 100 });
        }
        if model.shares_rows() || model.splits()? {
            return Ok(Method::Split(Box::default(), false));
        }
        if *reused && let Some(plan) = plan_for_all_policies(chain, rows)? {
            return direct(plan, true);
        }
        *reused = false;
        let graph = Graph::undirected(model.states, chain.entries(), |state, visit| {
            chain.for_each_next(state, |next, _| visit(next));
        })?;
        let granted = if let Method::Krylov { granted, .. } = *self { granted } else { 0 };
        let krylov = |granted| Ok(Method::Krylov { granted, left: granted });
        if granted == 0 && !graph.is_narrow()? {
            return krylov(KRYLOV_PRODUCTS);
        }
        let (product, last) =
            (MULTIPLICATIONS_PER_ENTRY * chain.entries() as f64, granted > KRYLOV_PRODUCTS);
        let budget = if last { f64::INFINITY } else { KRYLOV_PRODUCTS as f64 * product };
        match SymbolicLu::sparse(graph, budget)? {
            Ok(plan) => direct(plan, false),
            Err(declined) if last => persist(chain, declined),
            // BiCGStab may go on until it has cost as much as the surer method would.
            Err(Declined { multiplications, .. }) => {
                let products = (multiplications / product).min(most_iterations(chain));
                krylov(products as usize + KRYLOV_PRODUCTS + 1)
            }
        }
    }
}

fn direct(plan: SymbolicLu, covers_all_policies: bool) -> Result<Method> {
    Ok(Method::Direct(Box::new(Factors::new(plan)?), covers_all_policies))
}

fn most_iterations(chain: &Chain) -> f64 {
    30.0 / (1.0 - chain.model.discount)
}

/// Iterates, unless that could take minutes, and far longer than factors would if they fitted.
fn persist(chain: &Chain, declined: Declined) -> Result<Method> {
    let entries = most_iterations(chain) * chain.entries() as f64;
    let hopeless = entries > 1e11_f64.max(declined.multiplications);
    declined.shortage.filter(|_| hopeless).map_or(Ok(Method::Persist), Err)
}

fn plan_for_all_policies(chain: &Chain, rows: &Rows) -> Result<Option<SymbolicLu>> {
    let model = &chain.model;
    let graph = Graph::undirected(model.states, model.entries(), |state, visit| {
        rows.columns(model.pairs_of(state)).iter().for_each(|&next| visit(next as usize));
    })?;
    if !graph.is_narrow()? {
        return Ok(None);
    }
    Ok(SymbolicLu::sparse(graph, f64::INFINITY)?.ok())
}

fn split(chain: &Chain, elimination: &mut Elimination) -> Result<()> {
    let (states, discount, matrix) =
        (chain.model.states, chain.model.discount, &mut elimination.matrix);
    matrix.reset(states, chain.entries())?;
    for state in 0..states {
        matrix.add_row(|row| {
            chain.for_each_next(state, |next, p| {
                row.push_if((next != state) & (p > 0.0), next, discount * p)
            });
            1.0 - discount
        });
    }
    elimination.factorise()
}

fn remove_mean(vector: &mut [f64]) {
    let mean = reduce::sum(vector) / vector.len() as f64;
    for_lanes!([vector], [], |_| *vector -= mean);
}
