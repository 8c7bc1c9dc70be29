//! Sparse rows of probabilities.

use crate::Result;
use crate::mdp::paths::Path;
use crate::mdp::wide::{AHEAD, F64x8, WIDTH};
use crate::numeric::picks::prefetch;
use crate::runtime::simd::Isa;
use crate::runtime::{memory, parallel};
use std::mem::MaybeUninit;
use std::ops::Range;

/// Entries in one item of parallel work.
const PIECE: usize = 1 << 16;

/// Cuts `rows` rows that hold `entries` in all into items of parallel work.
pub fn piece_rows(rows: usize, entries: usize) -> usize {
    rows.div_ceil(entries.div_ceil(PIECE).max(1)).max(1)
}

/// What to tell [`parallel::map`] of a product over so many entries, each far cheaper than a draw.
pub fn product_work(entries: usize) -> usize {
    entries / 32
}

/// Compressed rows. A row may repeat a column, in any order. Every column is below `width`.
pub struct Rows {
    width: usize,
    longest: usize,
    starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

/// Takes the entries of consecutive rows while [`Rows`] are built.
pub struct Writer<'a> {
    columns: &'a mut [MaybeUninit<u32>],
    values: &'a mut [MaybeUninit<f64>],
    written: usize,
}

impl Writer<'_> {
    #[inline(always)]
    pub fn push(&mut self, column: u32, value: f64) {
        self.columns[self.written].write(column);
        self.values[self.written].write(value);
        self.written += 1;
    }

    #[inline(always)]
    pub fn extend(&mut self, entries: impl ExactSizeIterator<Item = (u32, f64)>) {
        let places = self.written..self.written + entries.len();
        let slots = self.columns[places.clone()].iter_mut().zip(&mut self.values[places]);
        let mut count = 0;
        for ((column, value), entry) in slots.zip(entries) {
            column.write(entry.0);
            value.write(entry.1);
            count += 1;
        }
        self.written += count;
    }
}

impl Rows {
    /// Row `i` has `length(i)` entries. `fill(rows, writer)` writes those of consecutive rows.
    pub fn build(
        count: usize,
        width: usize,
        length: impl Fn(usize) -> usize + Sync,
        fill: impl Fn(Range<usize>, &mut Writer) -> Result<()> + Sync,
    ) -> Result<Rows> {
        let mut starts = memory::tabulate(count + 1, |row| row.checked_sub(1).map_or(0, &length))?;
        let (mut total, mut longest) = (0, 0);
        for start in &mut starts {
            longest = longest.max(*start);
            total += *start;
            *start = total;
        }
        memory::require_room(12 * total as u128, "this model")?;
        let (mut columns, mut values) = (memory::reserved(total)?, memory::reserved(total)?);
        let mut spare = (columns.spare_capacity_mut(), values.spare_capacity_mut());
        let pieces = parallel::spans(count, piece_rows(count, total)).map(|rows| {
            let len = starts[rows.end] - starts[rows.start];
            let columns = spare.0.split_off_mut(..len).expect("the lengths add up");
            let values = spare.1.split_off_mut(..len).expect("the lengths add up");
            (rows, Writer { columns, values, written: 0 })
        });
        parallel::map(pieces, total / 8, |(rows, mut writer)| {
            fill(rows, &mut writer)?;
            assert_eq!(writer.written, writer.columns.len());
            // SAFETY: the writer fills its slots in order, and has just been seen to be full.
            let columns = unsafe { &*(std::ptr::from_ref(writer.columns) as *const [u32]) };
            let largest = vectorized!(|_| columns.iter().fold(0, |top, &column| column.max(top)));
            assert!((largest as usize) < width);
            Ok(())
        })?;
        // SAFETY: the writers cover the first `total` slots, and each has filled its own.
        unsafe {
            columns.set_len(total);
            values.set_len(total);
        }
        Ok(Rows { width, longest, starts, columns, values })
    }

    pub fn parts(&self) -> (&[usize], &[u32], &[f64]) {
        (&self.starts, &self.columns, &self.values)
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn entries(&self) -> usize {
        self.values.len()
    }

    #[inline(always)]
    pub fn length(&self, row: usize) -> usize {
        self.starts[row + 1] - self.starts[row]
    }

    /// It pays once the rows no longer fit in the cache.
    pub fn should_prefetch(&self) -> bool {
        Path::Prefetching.is_taken(self.entries() > 1 << 18)
    }

    pub fn longest(&self) -> usize {
        self.longest
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> impl ExactSizeIterator<Item = (u32, f64)> + Clone {
        let places = self.starts[row]..self.starts[row + 1];
        self.columns[places.clone()].iter().copied().zip(self.values[places].iter().copied())
    }

    /// A row's columns and values, each with the entry of `vector` in that column.
    #[inline(always)]
    pub fn row_with<'a, T: Copy>(
        &'a self,
        row: usize,
        vector: &'a [T],
    ) -> impl ExactSizeIterator<Item = (u32, f64, T)> + Clone {
        assert!(vector.len() >= self.width);
        // SAFETY: `starts` rises to the number of entries, and every column is below the width.
        (self.starts[row]..self.starts[row + 1]).map(move |place| unsafe {
            let column = *self.columns.get_unchecked(place);
            (column, *self.values.get_unchecked(place), *vector.get_unchecked(column as usize))
        })
    }

    /// The columns of consecutive rows.
    #[inline(always)]
    pub fn columns(&self, rows: Range<usize>) -> &[u32] {
        &self.columns[self.starts[rows.start]..self.starts[rows.end]]
    }

    /// Overwrites a row with one from `source` that is no longer. Zeros on the diagonal fill it up.
    #[inline]
    pub fn replace(&mut self, row: usize, source: &Rows, source_row: usize) {
        assert!(source.width <= self.width && row < self.width);
        let places = self.starts[row]..self.starts[row + 1];
        let slots = self.columns[places.clone()].iter_mut().zip(&mut self.values[places]);
        let entries = source.row(source_row).chain(std::iter::repeat((row as u32, 0.0)));
        slots.zip(entries).for_each(|((column, value), entry)| (*column, *value) = entry);
    }

    #[inline(always)]
    pub fn dot(&self, row: usize, vector: &[f64]) -> f64 {
        assert!(vector.len() >= self.width);
        let (mut place, end) = (self.starts[row], self.starts[row + 1]);
        // SAFETY: `starts` rises to the number of entries, and every column is below the width.
        let term = |place: usize| unsafe {
            let column = *self.columns.get_unchecked(place) as usize;
            self.values.get_unchecked(place) * vector.get_unchecked(column)
        };
        let (mut even, mut odd) = (0.0, 0.0);
        while place + 1 < end {
            even += term(place);
            odd += term(place + 1);
            place += 2;
        }
        if place < end {
            even += term(place);
        }
        even + odd
    }

    /// Sets `out` to `factor` times the products of the rows from `first` on.
    pub fn multiply(&self, first: usize, factor: f64, vector: &[f64], out: &mut [f64]) {
        if Path::LongRows.is_taken(self.entries() >= 32 * self.count()) {
            return vectorized!(|isa| for (row, out) in (first..).zip(out) {
                *out = factor * self.dot_long(isa, row, vector);
            });
        }
        let prefetches = self.should_prefetch();
        for (row, out) in (first..).zip(out) {
            if prefetches {
                self.prefetch_after(row..row + 1);
            }
            *out = factor * self.dot(row, vector);
        }
    }

    /// Long rows often hold runs of consecutive columns, which go eight at a time.
    #[inline(always)]
    fn dot_long(&self, isa: Isa, row: usize, vector: &[f64]) -> f64 {
        let places = self.starts[row]..self.starts[row + 1];
        let (columns, last_columns) = self.columns[places.clone()].as_chunks::<WIDTH>();
        let (values, last_values) = self.values[places].as_chunks::<WIDTH>();
        let mut sums = F64x8::ZERO;
        for (columns, values) in columns.iter().zip(values) {
            prefetch(columns.as_ptr().wrapping_add(AHEAD));
            prefetch(values.as_ptr().wrapping_add(AHEAD));
            let mut gaps = 0;
            for (lane, &column) in (0..).zip(columns) {
                gaps |= column ^ columns[0].wrapping_add(lane);
            }
            let entries = match vector[columns[0] as usize..].first_chunk() {
                Some(&entries) if gaps == 0 => entries,
                _ => columns.map(|column| vector[column as usize]),
            };
            sums = F64x8(*values).mul_add(isa, F64x8(entries), sums);
        }
        let last = last_columns.iter().zip(last_values);
        sums.sum() + last.fold(0.0, |sum, (&column, value)| sum + value * vector[column as usize])
    }

    /// `sum += factor * row`.
    #[inline(always)]
    pub fn scatter(&self, row: usize, factor: f64, sum: &mut [f64]) {
        assert!(sum.len() >= self.width);
        for (column, value) in self.row(row) {
            // SAFETY: every column is below the width.
            unsafe { *sum.get_unchecked_mut(column as usize) += factor * value };
        }
    }

    /// Asks for a short row, or the start of a long one, to be loaded ahead of its use.
    #[inline(always)]
    pub fn prefetch(&self, row: usize) {
        let (first, last) = (self.starts[row], self.starts[row + 1].wrapping_sub(1));
        for place in [first, last] {
            prefetch(self.columns.as_ptr().wrapping_add(place));
            prefetch(self.values.as_ptr().wrapping_add(place));
        }
        prefetch(self.values.as_ptr().wrapping_add(first.midpoint(last).min(first + 8)));
    }

    /// Asks for where a row starts, which [`Rows::prefetch`] must read.
    #[inline(always)]
    pub fn prefetch_start(&self, row: usize) {
        prefetch(self.starts.as_ptr().wrapping_add(row));
    }

    /// For a pass in order that has come to `rows`: asks for as many entries some way further on.
    /// The processor's own prefetching falls behind when its loads are busy with the vector.
    #[inline(always)]
    pub fn prefetch_after(&self, rows: Range<usize>) {
        let (mut place, end) = (self.starts[rows.start], self.starts[rows.end]);
        loop {
            prefetch(self.columns.as_ptr().wrapping_add(place + AHEAD));
            prefetch(self.values.as_ptr().wrapping_add(place + AHEAD));
            prefetch(self.values.as_ptr().wrapping_add(place + AHEAD + 8));
            place += 16;
            if place >= end {
                break;
            }
        }
    }
}
