//! w* for Bernoulli, Poisson and exponential arms.
//!
//! At the optimum every rival's alternative holds the same information, and their shares add up
//! to 1. One Newton iteration solves for all of that at once. For Gaussian arms 1/information would be
//! linear in a rival's odds, and a lone share^(-1/2) too, so those are the functions linearised.

use super::rival::{Ends, Geometry, Leader};
use super::{Instance, LANES, Lanes, in_pieces, keep_length, too_extreme, total};
use crate::Result;
use crate::info::divergence::Family;
use crate::numeric::elementary::at_least;

/// Groups of lanes in one item of parallel work.
const PIECE: usize = 256;
/// Beyond these odds of the closest rival, one side's weight is lost in the other's rounding.
const ODDS: (f64, f64) = (1e-30, 1e30);
/// No step divides any odds by more than 8.
const LEAST_FACTOR: f64 = 0.125;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Rivals {
    mean: Lanes,
    /// 0 in the leader's lane and the padding, which copy the closest rival, and 1 elsewhere.
    counts: Lanes,
    odds: Lanes,
    information: Lanes,
    /// The inverse of the elasticity of the information to the odds.
    inertia: Lanes,
    ratio: Lanes,
}

/// Over all rivals.
#[derive(Clone, Copy)]
struct Sums {
    share: f64,
    /// Of the shares' slopes in the logarithm of the information.
    slope: f64,
    /// As `slope`, each times its information.
    moment: f64,
    ratio: f64,
    /// The largest relative miss of the information aimed at.
    miss: f64,
}

#[derive(Clone, Default)]
pub struct Solver {
    rivals: Vec<Rivals>,
    /// The leader for which the odds were last solved.
    warm: Option<usize>,
}

impl Solver {
    /// T*, with weights in any scale.
    pub fn solve(
        &mut self,
        family: Family,
        instance: Instance,
        leader: usize,
        tolerance: f64,
        weights: &mut [f64],
    ) -> Result<f64> {
        let solve = match (family, instance.minimize) {
            (Family::Bernoulli, _) => Self::solve_in::<Ends<true, true, false>>,
            (Family::Poisson, false) => Self::solve_in::<Ends<true, false, false>>,
            (Family::Poisson, true) => Self::solve_in::<Ends<false, true, false>>,
            (Family::Exponential, false) => Self::solve_in::<Ends<true, false, true>>,
            (Family::Exponential, true) => Self::solve_in::<Ends<false, true, true>>,
        };
        solve(self, instance, leader, tolerance, weights)
    }

    fn solve_in<G: Geometry>(
        &mut self,
        instance: Instance,
        best: usize,
        tolerance: f64,
        weights: &mut [f64],
    ) -> Result<f64> {
        let Instance { means, epsilon, .. } = instance;
        let leader =
            vectorized!(|isa| Leader::<G>::new(isa, means[best], epsilon, instance.sign()));
        let Some(leader) = leader.filter(|_| means.len() > 1) else { return Ok(0.0) };
        let closest = instance.best(Some(best));
        let width = leader.width(means[closest]);
        if width == 0.0 || (!G::SCALE && width <= 1e-40 * epsilon) {
            return Ok(pinned(leader, instance, best, weights));
        }
        let kept = keep_length(&mut self.rivals, means.len().div_ceil(LANES))?;
        let is_warm = self.warm.take() == Some(best) && kept;
        let load = |start: usize, rivals: &mut [Rivals]| {
            for (group, rivals) in rivals.iter_mut().enumerate() {
                for lane in 0..LANES {
                    let arm = (start + group) * LANES + lane;
                    let counts = arm < means.len() && arm != best;
                    rivals.mean[lane] = means[if counts { arm } else { closest }];
                    rivals.counts[lane] = f64::from(u8::from(counts));
                    if !is_warm {
                        rivals.odds[lane] =
                            2.0 * (leader.width(rivals.mean[lane]) / width).powi(2) - 1.0;
                    }
                }
                rivals.inertia = [0.0; LANES];
                rivals.information = [1.0; LANES];
            }
        };
        in_pieces(&mut self.rivals, PIECE, load, |_, _| ())?;
        let time = self.iterate(leader, closest, tolerance)?;
        for (weights, rivals) in weights.chunks_mut(LANES).zip(&self.rivals) {
            weights.iter_mut().zip(rivals.ratio).for_each(|(weight, ratio)| *weight = ratio);
        }
        weights[best] = 1.0;
        self.warm = Some(best);
        Ok(time)
    }

    fn iterate<G: Geometry>(
        &mut self,
        leader: Leader<G>,
        closest: usize,
        tolerance: f64,
    ) -> Result<f64> {
        // The inverse of the information aimed at, and what is known to bracket it.
        let (mut aim, mut low, mut high) = (1.0, 0.0, f64::INFINITY);
        for sweeps in 0..2000 {
            let task = |_, rivals: &mut [Rivals]| sweep(leader, aim, rivals);
            let sums = in_pieces(&mut self.rivals, PIECE, task, Sums::merge)?;
            let (rivals, lane) = (&self.rivals[closest / LANES], closest % LANES);
            let (odds, information) = (rivals.odds[lane], rivals.information[lane]);
            // The closest rival sets the pace, because all others can reach its information.
            aim = 1.0 / information;
            let miss = if sweeps == 0 { spread(&self.rivals, aim) } else { sums.miss };
            if !(miss + sums.share + sums.slope).is_finite() {
                break;
            }
            if miss > 0.25 {
                continue;
            }
            let share = sums.share + (sums.slope - sums.moment * aim);
            let is_extreme = if share > 1.0 { odds >= ODDS.1 } else { odds <= ODDS.0 };
            if is_extreme || (share - 1.0).abs() <= tolerance * sums.slope.max(1.0) {
                if miss <= tolerance {
                    return Ok((1.0 + sums.ratio) / (leader.floor + information));
                }
                if is_extreme {
                    continue;
                }
            } else if (share - 1.0).abs() > 16.0 * miss * miss * sums.share.max(sums.slope) {
                (low, high) = if share > 1.0 { (aim, high) } else { (low, aim) };
            }
            let least = (1.0 - (1.0 - LEAST_FACTOR) / rivals.inertia[lane]).max(LEAST_FACTOR);
            let factor = 1.0 + 2.0 * (share.max(0.0).sqrt() - 1.0) * share / sums.slope;
            aim *= if share > 0.0 { factor.clamp(least, 1e6) } else { 1.0 };
            if (aim < low || aim > high) && low > 0.0 && high < f64::INFINITY {
                aim = low.sqrt() * high.sqrt();
            }
        }
        Err(too_extreme())
    }
}

/// Takes each rival's Newton step toward an information of `1 / aim`, and evaluates it there.
fn sweep<G: Geometry>(leader: Leader<G>, aim: f64, rivals: &mut [Rivals]) -> Sums {
    vectorized!(|isa| {
        let [mut share, mut slope, mut moment, mut ratio, mut miss] = [[0.0; LANES]; 5];
        for rivals in rivals {
            for lane in 0..LANES {
                let step = isa.fma(rivals.information[lane], aim, -1.0) * rivals.inertia[lane];
                let odds = rivals.odds[lane] * at_least(1.0 + step, LEAST_FACTOR);
                let found = leader.against(isa, rivals.mean[lane], odds);
                let inertia = found.information / found.information_slope;
                (rivals.odds[lane], rivals.inertia[lane]) = (odds, inertia);
                (rivals.information[lane], rivals.ratio[lane]) = (found.information, found.ratio);
                let counts = rivals.counts[lane];
                let own_slope = counts * found.share_slope * inertia;
                share[lane] = isa.fma(counts, found.share, share[lane]);
                ratio[lane] = isa.fma(counts, found.ratio, ratio[lane]);
                slope[lane] += own_slope;
                moment[lane] = isa.fma(own_slope, found.information, moment[lane]);
                miss[lane] = at_least(isa.fma(found.information, aim, -1.0).abs(), miss[lane]);
            }
        }
        let miss = miss.into_iter().fold(0.0, at_least);
        Sums {
            share: total(share),
            slope: total(slope),
            moment: total(moment),
            ratio: total(ratio),
            miss,
        }
    })
}

/// [`Sums::miss`] for a sweep that aimed at nothing.
fn spread(rivals: &[Rivals], aim: f64) -> f64 {
    let each = rivals.iter().flat_map(|rivals| rivals.information);
    each.map(|information| (information * aim - 1.0).abs()).fold(0.0, at_least)
}

impl Sums {
    fn merge(self, other: Sums) -> Sums {
        Sums {
            share: self.share + other.share,
            slope: self.slope + other.slope,
            moment: self.moment + other.moment,
            ratio: self.ratio + other.ratio,
            miss: self.miss.max(other.miss),
        }
    }
}

/// The cases in which `y` has no room to move.
fn pinned<G: Geometry>(
    leader: Leader<G>,
    instance: Instance,
    best: usize,
    weights: &mut [f64],
) -> f64 {
    let means = instance.means;
    weights.fill(0.0);
    if instance.epsilon == 0.0 {
        let tied = means[best];
        for_lanes!([weights], [means], |_| *weights = f64::from(u8::from(means == tied)));
        f64::INFINITY
    } else if leader.floor > 0.0 {
        // A rival is already at the best end of the range, so only the leader can move.
        weights[best] = 1.0;
        1.0 / leader.floor
    } else {
        // Every arm is at the worst end, so only the rivals can.
        for_lanes!([weights], [means], |isa| *weights = 1.0 / leader.lone_climb(isa, means));
        weights[best] = 0.0;
        crate::numeric::reduce::sum(weights)
    }
}
