//! Element-wise kernels over slices, vectorised at the level in force.

use super::block::{Block, View};
use bytemuck::Pod;

/// Runs a body compiled for the instruction set in force: `vectorized!(|isa| ...)`.
macro_rules! vectorized {
    (|$isa:pat_param| $body:expr) => {
        $crate::runtime::simd::dispatch(
            #[inline(always)]
            move |$isa: $crate::runtime::simd::Isa| $body,
        )
    };
}

/// A branch-free loop over the named slices. In the body each name stands for one element: a value
/// for the inputs, and a `&mut` for the outputs.
///
/// `for_lanes!([sum], [x, y], |isa| *sum = isa.fma(x, y, *sum))`
macro_rules! for_lanes {
    ([$first:ident $(, $output:ident)*], [$($input:ident),*], |$isa:pat_param| $body:expr) => {{
        let $first = &mut $first[..];
        $(let $output = &mut $output[..];)*
        $(let $input = &$input[..];)*
        vectorized!(|$isa| {
            let len = $first.len();
            $(let $output = &mut $output[..len];)*
            $(let $input = &$input[..len];)*
            for lane in 0..len {
                let $first = &mut $first[lane];
                $(let $output = &mut $output[lane];)*
                $(let $input = $input[lane];)*
                $body;
            }
        })
    }};
}

/// As [`for_lanes`], collecting the body's values in a new block: `lanes!([x, y], |_| x * y)`.
macro_rules! lanes {
    ([$first:ident $(, $input:ident)*], |$isa:pat_param| $body:expr) => {{
        let mut out = $crate::numeric::block::Block::stale($first.len());
        for_lanes!([out], [$first $(, $input)*], |$isa| *out = $body);
        out
    }};
}

/// A block of indices. Consecutive ones are read in place rather than gathered.
#[derive(Clone, Copy)]
pub struct Picks<'a> {
    pub indices: &'a [u32],
    run_start: Option<usize>,
}

impl<'a> Picks<'a> {
    pub fn new(indices: &'a [u32]) -> Self {
        let first = indices.first().copied().unwrap_or(0);
        let spans_its_length = |&last: &u32| last.wrapping_sub(first) as usize + 1 == indices.len();
        let consecutive = indices.last().is_some_and(spans_its_length)
            && vectorized!(|_| {
                let steps = indices.iter().zip(&indices[1..]);
                steps.fold(0, |bad, (&index, &next)| bad | (next.wrapping_sub(index) ^ 1)) == 0
            });
        Picks { indices, run_start: consecutive.then_some(first as usize) }
    }

    /// The picked elements of `source`.
    pub fn of<'s, T: Pod>(&self, source: &'s [T]) -> View<'s, T> {
        match self.run_start {
            Some(start) => View::Borrowed(&source[start..start + self.indices.len()]),
            None => View::Owned(gather(source, self.indices)),
        }
    }

    /// Overwrites the picked elements of `target`.
    pub fn store<T: Copy>(&self, values: &[T], target: &mut [T]) {
        match self.run_start {
            Some(start) => target[start..start + values.len()].copy_from_slice(values),
            None => scatter(values, self.indices, target),
        }
    }

    pub fn len(&self) -> usize {
        self.indices.len()
    }

    pub fn is_empty(&self) -> bool {
        self.indices.is_empty()
    }
}

/// `source[index]` for each index, all of which must be in range.
pub fn gather<T: Pod>(source: &[T], indices: &[u32]) -> Block<T> {
    debug_assert!(indices.iter().all(|&index| (index as usize) < source.len()));
    lanes!([indices], |_| {
        // Clamping, unlike a bounds check, vectorises.
        let Some(last) = source.len().checked_sub(1) else { return };
        // SAFETY: the index is at most the last one.
        unsafe { *source.get_unchecked((indices as usize).min(last)) }
    })
}

pub fn scatter<T: Copy>(values: &[T], indices: &[u32], target: &mut [T]) {
    for (&value, &index) in values.iter().zip(indices) {
        target[index as usize] = value;
    }
}
