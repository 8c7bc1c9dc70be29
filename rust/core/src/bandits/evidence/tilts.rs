//! Bounds for bounded, Poisson and exponential rewards, from a finite mixture of tilts.
//!
//! For a tilt `l` and a candidate mean `y`, each pull multiplies a martingale by `exp(g)`:
//!
//! | family      | `g` for a reward `x`      |
//! |-------------|---------------------------|
//! | in `[0, 1]` | `l x - ln(1 + y (e^l - 1))` |
//! | Poisson     | `l x - y (e^l - 1)`       |
//! | exponential | `(1 - e^-l) x / y - l`    |
//!
//! The first is a supermartingale by convexity. A weighted sum over positive tilts that reaches
//! `1 / risk` rules out `y` and all below it; negative tilts do the same above.

use super::{Risk, padded};
use crate::info::divergence::Family;
use crate::numeric::block::Block;
use crate::numeric::elementary::{at_least, at_most};

/// Every Newton iterate is a valid bound, and two leave it within 0.1% of the radius from the root.
const NEWTON_STEPS: usize = 2;

pub struct Tilts {
    /// Bernoulli stands for any rewards in [0, 1].
    family: Family,
    /// For lower bounds, then for upper bounds.
    tilts: [Vec<Tilt>; 2],
    /// Rewards are measured from `origin` in multiples of `unit`.
    origin: f64,
    unit: f64,
}

#[derive(Clone, Copy)]
struct Tilt {
    l: f64,
    /// `e^l - 1`, or `1 - e^-l` for exponential rewards.
    growth: f64,
    log_weight: f64,
}

impl Tilts {
    /// The tilts 4, 2, 1, ... with these weights.
    fn new(family: Family, weights: Vec<f64>, origin: f64, unit: f64) -> Tilts {
        let total: f64 = weights.iter().sum();
        let tilts = [4.0, -4.0].map(|first| {
            let tilt = |(weight, halvings): (&f64, i32)| {
                let l = libm::scalbn(first, -halvings);
                let growth =
                    if family == Family::Exponential { -libm::expm1(-l) } else { libm::expm1(l) };
                Tilt { l, growth, log_weight: libm::log(weight / total) }
            };
            weights.iter().zip(0..).map(tilt).collect()
        });
        Tilts { family, tilts, origin, unit }
    }

    /// Tilts down to `epsilon`, in units of the range. Without one, 30 of falling weight.
    pub fn bounded(low: f64, range: f64, epsilon: f64) -> Tilts {
        let weights = if epsilon > 0.0 {
            vec![1.0; (3.0 - (epsilon / range).log2()).clamp(1.0, 64.0) as usize]
        } else {
            (1..=30).map(|k| 1.0 / f64::from(k * (k + 1))).collect()
        };
        Tilts::new(Family::Bernoulli, weights, low, range)
    }

    /// The tilt that suits these families is a relative gap, which epsilon does not tell.
    pub fn scale_free(family: Family) -> Tilts {
        Tilts::new(family, vec![1.0; 32], 0.0, 1.0)
    }

    /// The tilts of one side, each with the risk folded into its weight.
    fn toward(&self, outward: f64, risk: Risk) -> impl Iterator<Item = Tilt> {
        let log_risk = risk.log_level + libm::log(risk.base);
        let tilts = self.tilts[usize::from(outward > 0.0)].iter();
        tilts.map(move |tilt| Tilt { log_weight: tilt.log_weight + log_risk, ..*tilt })
    }

    fn standardized(&self, outward: f64, mean: &[f64]) -> Block {
        let Tilts { origin, unit, .. } = *self;
        let top = if self.family == Family::Bernoulli { 1.0 } else { f64::INFINITY };
        lanes!([mean], |_| at_most(at_least((padded(mean, outward) - origin) / unit, 0.0), top))
    }

    /// Flags the arms for which `y`, strictly inside the range, is at or beyond the limit.
    pub fn rules_out(
        &self,
        outward: f64,
        risk: Risk,
        pulls: &[f64],
        mean: &[f64],
        y: f64,
    ) -> Block<u8> {
        let (mean, y) = (self.standardized(outward, mean), (y - self.origin) / self.unit);
        let mut mixture = Block::filled(pulls.len(), 0.0);
        for Tilt { l, growth, log_weight } in self.toward(outward, risk) {
            let (slope, cost) = match self.family {
                Family::Bernoulli => (l, libm::log1p(y * growth)),
                Family::Poisson => (l, y * growth),
                Family::Exponential => (growth / y, l),
            };
            for_lanes!([mixture], [pulls, mean], |isa| {
                *mixture += isa.exp(isa.fma(pulls, isa.fma(slope, mean, -cost), log_weight));
            });
        }
        lanes!([mixture], |_| u8::from(mixture >= 1.0))
    }

    /// Solves for `u`, where `g = l stat - cost(u growth)`. That is `y`, with `stat` the mean; or
    /// for exponential rewards `-mean / y`, with `stat = -1`. The log of the mixture is convex in
    /// `u`, so Newton's method from the best single tilt's root never steps past the true one.
    pub fn limit(&self, outward: f64, risk: Risk, pulls: &[f64], mean: &[f64]) -> Block {
        let (len, mean, family) = (pulls.len(), self.standardized(outward, mean), self.family);
        let (curved, relative) = (family == Family::Bernoulli, family == Family::Exponential);
        let stat = lanes!([mean], |_| if relative { -1.0 } else { mean });
        let per_pull = lanes!([pulls], |_| 1.0 / at_least(pulls, 1.0));
        let domain = match family {
            Family::Bernoulli => [0.0, 1.0],
            Family::Poisson => [0.0, f64::INFINITY],
            Family::Exponential => [f64::NEG_INFINITY, 0.0],
        };
        let mut u = Block::filled(len, domain[usize::from(outward > 0.0)]);
        for Tilt { l, growth, log_weight } in self.toward(outward, risk) {
            let shrink = 1.0 / growth;
            for_lanes!([u], [stat, per_pull], |isa| {
                let cost = isa.fma(log_weight, per_pull, l * stat);
                let root = shrink * if curved { isa.exp_m1(cost) } else { cost };
                *u = if outward * root < outward * *u { root } else { *u };
            });
        }
        for _ in 0..NEWTON_STEPS {
            let (mut mixture, mut slope) = (Block::filled(len, 0.0), Block::filled(len, 0.0));
            for Tilt { l, growth, log_weight } in self.toward(outward, risk) {
                for_lanes!([mixture, slope], [u, stat, pulls], |isa| {
                    let product = u * growth;
                    let cost = if curved { isa.ln_1p(product) } else { product };
                    // No term exceeds 1 but for rounding, and the negligible ones must not go subnormal.
                    let exponent = isa.fma(pulls, isa.fma(l, stat, -cost), log_weight);
                    let term = isa.exp(at_most(at_least(exponent, -200.0), 0.0));
                    *mixture += term;
                    *slope += term * if curved { growth / (1.0 + product) } else { growth };
                });
            }
            for_lanes!([u], [mixture, slope, per_pull], |isa| {
                *u += at_least(isa.ln(mixture), 0.0) * mixture / slope * per_pull;
            });
        }
        let Tilts { origin, unit, .. } = *self;
        lanes!([u, mean], |_| {
            let ratio = if u < 0.0 { mean / -u } else { f64::INFINITY };
            if relative { ratio } else { origin + unit * u }
        })
    }
}
