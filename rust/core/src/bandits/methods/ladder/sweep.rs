//! A round's one pass over a tile's rivals: it drops the beaten, gives the rest their pulls, and
//! notes which look best.

use super::leaders::{ArmBounds, keep_largest};
use super::rivals::sift;
use super::rules::Judge;
use crate::Result;
use crate::bandits::evidence::Stats;
use crate::bandits::model::noise::Noise;
use crate::bandits::model::variances::standard_error;
use crate::numeric::block::{BLOCK, Block};
use crate::numeric::compress::compress;
use crate::numeric::elementary::{at_least, at_most};
use crate::numeric::picks::Slot;
use crate::numeric::reduce;
use crate::numeric::sorted::locate;

/// One tile's pulls, in rising order of arm.
#[derive(Default)]
pub struct TilePulls {
    pub slots: Vec<Slot>,
    pub counts: Vec<f64>,
    /// The arms that got pulls for being promising.
    pub favoured: Vec<Slot>,
}

/// Totals over the challengers: the rivals that are not settled.
#[derive(Clone, Copy)]
pub struct Load {
    pub arms: usize,
    pub had: f64,
    pub planned: f64,
    pub variance: f64,
    pub most_pulled: f64,
    /// In pulls per unit of variance, before this round and after it.
    pub least_precision: [f64; 2],
}

impl Load {
    pub const NONE: Load = Load {
        arms: 0,
        had: 0.0,
        planned: 0.0,
        variance: 0.0,
        most_pulled: 0.0,
        least_precision: [f64::INFINITY; 2],
    };

    pub fn and(self, other: Load) -> Load {
        Load {
            arms: self.arms + other.arms,
            had: self.had + other.had,
            planned: self.planned + other.planned,
            variance: self.variance + other.variance,
            most_pulled: self.most_pulled.max(other.most_pulled),
            least_precision: [0, 1]
                .map(|when| self.least_precision[when].min(other.least_precision[when])),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Sweep<'a> {
    pub judge: Judge<'a>,
    pub level: usize,
    pub bar: f64,
    /// The pulls per unit of variance to bring challengers up to.
    pub precision: f64,
    /// The largest share by which an arm's pulls may grow.
    pub growth: f64,
    pub cap: f64,
    /// How many of the best scores to keep.
    pub top_candidates: usize,
}

impl Sweep<'_> {
    /// Rewrites `sheet`, and returns the load and the best-scoring challengers.
    pub fn run(
        self,
        tile: usize,
        rivals: &mut Vec<Slot>,
        mut settled: &[Slot],
        sheet: &mut TilePulls,
    ) -> Result<(Load, ArmBounds)> {
        let Sweep { judge, precision, growth, cap, top_candidates, .. } = self;
        let (mut load, mut best, mut floor) =
            (Load::NONE, ArmBounds::default(), Ok(f64::NEG_INFINITY));
        sheet.slots.clear();
        sheet.counts.clear();
        sheet.favoured.clear();
        sift(
            judge,
            self.level,
            self.bar,
            (tile, rivals),
            usize::MAX,
            |slots, stats, mut challenges| {
                let here = settled.partition_point(|slot| Some(slot) <= slots.last());
                locate(slots, &settled[..here], |_, place, _| challenges[place] = 0);
                settled = &settled[here..];

                let (pulls, variance) = (&stats.pulls, &stats.variances);
                let [mut had, mut weight, mut counts, mut before, mut after] =
                    [(); 5].map(|()| Block::stale(slots.len()));
                for_lanes!(
                    [had, weight, counts, before, after],
                    [pulls, variance, challenges],
                    |_| {
                        (*had, *weight) =
                            if challenges == 1 { (pulls, variance) } else { (0.0, 0.0) };
                        let most = at_most((*had * growth).ceil(), cap - *had);
                        *counts =
                            at_most(at_least((precision * variance).ceil() - *had, 0.0), most);
                        let per_variance = 1.0 / variance;
                        (*before, *after) = (*had * per_variance, (*had + *counts) * per_variance);
                    }
                );
                let busy = lanes!([counts], |_| u8::from(counts > 0.0));
                sheet.slots.extend_from_slice(&compress(slots, &busy));
                sheet.counts.extend_from_slice(&compress(&counts, &busy));
                load = load.and(Load {
                    arms: reduce::count(&had, |had| had > 0.0),
                    had: reduce::sum(&had),
                    planned: reduce::sum(&counts),
                    variance: reduce::sum(&weight),
                    most_pulled: reduce::max(&had),
                    least_precision: [&before, &after]
                        .map(|precision| reduce::min_above(precision, 0.0)),
                });

                let (score, least) =
                    (scores(judge, stats), *floor.as_ref().unwrap_or(&f64::INFINITY));
                let high = lanes!([score, challenges], |_| challenges & u8::from(score > least));
                best.slots.extend_from_slice(&compress(slots, &high));
                best.bounds.extend_from_slice(&compress(&score, &high));
                if best.slots.len() >= 2 * top_candidates + BLOCK / 2 {
                    floor = keep_largest(std::slice::from_mut(&mut best), top_candidates);
                }
            },
        );
        floor.map(|_| (load, best))
    }
}

/// How promising each arm is: its mean less two standard errors.
pub fn scores(judge: Judge, stats: &Stats) -> Block {
    // The variance is the proxy, or for two families a power of the mean.
    let (of_proxy, of_mean, of_square) = match judge.problem.noise {
        Noise::Poisson => (0.0, 1.0, 0.0),
        Noise::Exponential => (0.0, 0.0, 1.0),
        Noise::SubGaussian(_) | Noise::Bounded { .. } | Noise::Bernoulli => (1.0, 0.0, 0.0),
        Noise::UnknownVariance => unreachable!("the ladder has no bounds for it"),
    };
    let (sign, pulls, mean, proxy) =
        (judge.problem.sign(), &stats.pulls, &stats.means, &stats.variances);
    lanes!([pulls, mean, proxy], |isa| {
        let variance = isa.fma(isa.fma(of_square, mean, of_mean), mean, of_proxy * proxy);
        isa.fma(-2.0, standard_error(isa, variance, pulls), sign * mean)
    })
}
