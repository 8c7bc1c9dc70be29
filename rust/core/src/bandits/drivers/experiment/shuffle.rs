//! The order in which to serve a batch.

use crate::Result;
use crate::numeric::block::BLOCK;
use crate::random::{Stream, below};
use crate::runtime::{memory, monitor};

/// For each pull of a batch, its ticket and its arm's place in `counts`. The order is uniformly
/// random, so that the time of day favours no arm, but each arm's tickets rise. It follows `key`
/// and the first ticket's serial, not its number.
pub fn shuffled_tickets(
    (first_ticket, serial): (u64, u64),
    counts: &[u64],
    key: u64,
) -> Result<(Vec<u64>, Vec<u32>)> {
    let total: u128 = counts.iter().map(|&count| u128::from(count)).sum();
    memory::require_room(28 * total, "a ticket for each pull of this batch")?;
    let (mut places, mut next) =
        (memory::reserved(total as usize)?, Vec::with_capacity(counts.len()));
    for (place, &count) in (0..).zip(counts) {
        next.push(first_ticket + places.len() as u64);
        places.extend(std::iter::repeat_n(place, count as usize));
    }
    let mut stream = Stream::new(key, serial, 0);
    for start in (0..places.len()).step_by(BLOCK) {
        monitor::poll()?;
        for (last, &bits) in (start..).zip(stream.bits(BLOCK.min(places.len() - start)).iter()) {
            places.swap(last, below(bits, last + 1));
        }
    }
    let take = |&place: &u32| {
        next[place as usize] += 1;
        next[place as usize] - 1
    };
    Ok((places.iter().map(take).collect(), places))
}
