//! Drawing a period's pulls one at a time, uniformly and without replacement.

use super::saved::pulls_from_fields;
use crate::Result;
use crate::bandits::model::batch::Order;
use crate::bandits::model::caps::MAX_PULLS;
use crate::bandits::model::fields::Fields;
use crate::numeric::block::BLOCK;
use crate::random::{Stream, below};
use crate::runtime::parallel::TILE;

#[derive(Default)]
pub struct Urn {
    /// Each arm, with its pulls that are left.
    contents: Vec<(u32, u64)>,
    /// A Fenwick tree of those counts: entry i covers as many as the lowest set bit of i + 1.
    sums: Vec<u64>,
    pub left: u64,
}

impl Urn {
    pub fn new(contents: Vec<(u32, u64)>) -> Urn {
        let mut sums = Vec::from_iter(contents.iter().map(|pulls| pulls.1));
        let left = sums.iter().sum();
        for place in 0..sums.len() {
            let own = sums[place];
            sums.get_mut(place | (place + 1)).into_iter().for_each(|parent| *parent += own);
        }
        Urn { contents, sums, left }
    }

    pub fn from_fields(fields: Fields, arms: usize) -> Result<Urn> {
        let contents = Order { pulls: pulls_from_fields(fields, arms)? };
        require!(contents.total() <= MAX_PULLS.into(), "its round does not add up");
        Ok(Urn::new(contents.pulls))
    }

    /// Takes out pulls that were drawn elsewhere, as far as they are there.
    pub fn take_out(&mut self, arm: u32, count: u64) {
        let Ok(mut place) = self.contents.binary_search_by_key(&arm, |pulls| pulls.0) else {
            return;
        };
        let count = count.min(self.contents[place].1);
        self.contents[place].1 -= count;
        self.left -= count;
        while let Some(sum) = self.sums.get_mut(place) {
            *sum -= count;
            place |= place + 1;
        }
    }

    pub fn contents(&self) -> &[(u32, u64)] {
        &self.contents
    }

    /// At most as many as are left.
    pub fn draw(&mut self, count: u64, stream: &mut Stream) -> Order {
        if self.contents.len() > TILE && count as usize > self.contents.len() / 16 {
            return self.draw_in_one_pass(count, stream);
        }
        let mut drawn = Vec::with_capacity(count as usize);
        while drawn.len() < count as usize {
            for &bits in stream.bits(BLOCK.min(count as usize - drawn.len())).iter() {
                drawn.push((self.remove(below(bits, self.left as usize) as u64), 1));
            }
        }
        Order::merged(drawn)
    }

    /// Picks the ranks of the pulls that go, or of those that stay if they are fewer. Repeats are
    /// drawn again, which favours no rank. This spares a cache miss at each level of the tree.
    fn draw_in_one_pass(&mut self, count: u64, stream: &mut Stream) -> Order {
        let (wanted, mut ranks) = (count.min(self.left - count) as usize, Vec::new());
        while ranks.len() < wanted {
            let known = ranks.len();
            while ranks.len() < wanted {
                let bits = stream.bits(BLOCK.min(wanted - ranks.len()));
                ranks.extend(bits.iter().map(|&bits| below(bits, self.left as usize) as u64));
            }
            ranks[known..].sort_unstable();
            // This sort merges the two runs.
            ranks.sort();
            ranks.dedup();
        }
        let (mut ranks, mut end, mut pulls) = (ranks.into_iter().peekable(), 0, Vec::new());
        for (arm, left) in &mut self.contents {
            end += *left;
            let picked = std::iter::from_fn(|| ranks.next_if(|&rank| rank < end)).count() as u64;
            let taken = if wanted as u64 == count { picked } else { *left - picked };
            *left -= taken;
            pulls.extend((taken > 0).then_some((*arm, taken)));
        }
        *self = Urn::new(std::mem::take(&mut self.contents));
        Order { pulls }
    }

    /// Takes out the pull of this rank, and gives its arm.
    fn remove(&mut self, mut rank: u64) -> u32 {
        let mut place = 0;
        for step in (0..=self.sums.len().ilog2()).rev().map(|bit| 1 << bit) {
            match self.sums.get_mut(place + step - 1) {
                Some(sum) if *sum <= rank => (rank, place) = (rank - *sum, place + step),
                Some(sum) => *sum -= 1,
                None => {}
            }
        }
        self.left -= 1;
        self.contents[place].1 -= 1;
        self.contents[place].0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_pass_takes_each_pull_with_the_same_chance() {
        let mut stream = Stream::new(0, 0, 0);
        for count in [3, 5, 8, 10] {
            let mut taken = [0; 4];
            for _ in 0..10_000 {
                let mut urn = Urn::new(vec![(0, 1), (1, 0), (2, 4), (3, 5)]);
                let order = urn.draw_in_one_pass(count, &mut stream);
                assert_eq!((order.total(), urn.left), (count.into(), 10 - count));
                order.pulls.iter().for_each(|&(arm, pulls)| taken[arm as usize] += pulls);
            }
            let is_near = |(taken, held): (&u64, u64)| taken.abs_diff(1000 * count * held) < 300;
            assert!(taken.iter().zip([1, 0, 4, 5]).all(is_near), "{taken:?}");
        }
    }

    #[test]
    fn every_pull_comes_out_once_and_in_any_place_alike() {
        let contents = vec![(0, 1), (2, 0), (3, 4), (7, 2), (9, 3)];
        let (mut stream, mut places) = (Stream::new(0, 0, 0), [0; 10]);
        for _ in 0..10_000 {
            let mut urn = Urn::new(contents.clone());
            let order = Vec::from_iter((0..10).map(|_| urn.draw(1, &mut stream).pulls[0]));
            places[order.iter().position(|pulls| pulls.0 == 0).unwrap()] += 1;
            assert_eq!(Order::merged(order).pulls, [(0, 1), (3, 4), (7, 2), (9, 3)]);
        }
        assert!(places.iter().all(|count| (880..1120).contains(count)), "{places:?}");
    }
}
