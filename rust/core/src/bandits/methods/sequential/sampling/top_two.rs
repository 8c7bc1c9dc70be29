//! Top-Two sampling without randomness: the leader or its closest challenger, as the balance of the
//! optimal allocation asks (Bandyopadhyay, Juneja and Agrawal 2024).

use super::Turn;
use crate::bandits::methods::sequential::record::Record;
use crate::bandits::methods::sequential::stopping::Ratios;
use std::hint::select_unpredictable;

#[inline(always)]
pub fn choose(record: &Record, ratios: &Ratios, turn: &mut Turn) {
    let (leader, challenger) = (ratios.leader(), ratios.challenger().expect("it has not stopped"));
    let mut arm = select_unpredictable(ratios.leader_is_short(), leader, challenger);
    if record.is_constant(arm) {
        arm = if arm == leader { challenger } else { leader };
    }
    // A pull of the leader changes every rival's test.
    let wide = turn.stride.among(record.arms());
    let stride = select_unpredictable(arm == leader, wide, turn.stride);
    turn.pulls.push((arm, stride.after(record.counts[arm as usize])));
}
