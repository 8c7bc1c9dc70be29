//! Gauss-Seidel in a few large stages, each shared among the threads. On a big chain that mixes
//! fast, it needs about a quarter fewer passes than plain iteration.

use super::chain::Chain;
use crate::Result;
use crate::mdp::wide::{accumulate, extremes};
use crate::numeric::reduce;
use crate::runtime::parallel;

/// How many stages a pass has. Each must be worth waking the threads for.
fn count(chain: &Chain) -> usize {
    if chain.is_dense() { 1 } else { (chain.entries() >> 18).min(8) }
}

pub fn can_help(chain: &Chain) -> bool {
    count(chain) >= 3
}

/// Improves `values`, whose residual is `level` plus at most `size` either way, for as long as that
/// goes quickly and is likely to be above `goal`. Returns false if it did not go quickly.
pub fn relax(
    chain: &Chain,
    (reward, level): (&[f64], f64),
    values: &mut [f64],
    changes: &mut [f64],
    (mut size, goal): (f64, f64),
) -> Result<bool> {
    let (states, discount) = (values.len(), chain.model.discount);
    // Taking off the mean change so far keeps a constant from building up across the stages.
    let (mut level, mut rate) = (level, 0.3);
    while size * rate > goal {
        for stage in parallel::spans(states, states.div_ceil(count(chain))) {
            let (changes, reward) = (&mut changes[stage.clone()], &reward[stage.clone()]);
            chain.average(stage.start, values, changes)?;
            let values = &mut values[stage];
            for_lanes!([changes], [reward, values], |isa| {
                *changes = isa.fma(discount, *changes, reward) - values - level;
            });
            accumulate(values, 1.0, changes);
            level += discount * reduce::sum(changes) / states as f64;
        }
        let (low, high) = extremes(changes);
        (rate, size) = ((high - low) / 2.0 / size, (high - low) / 2.0);
        if !(rate < 0.6) {
            return Ok(false);
        }
    }
    Ok(true)
}
