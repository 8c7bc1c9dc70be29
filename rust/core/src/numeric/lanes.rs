//! Element-wise kernels over slices, vectorised at the level in force.

/// For kernels that keep running totals in registers, or have a loop inside: one vector's worth.
pub const WIDTH: usize = 8;
pub type Lanes<T = f64> = [T; WIDTH];

#[inline(always)]
pub fn each(value: impl Fn(usize) -> f64) -> Lanes {
    let mut lanes = [0.0; WIDTH];
    for (lane, out) in lanes.iter_mut().enumerate() {
        *out = value(lane);
    }
    lanes
}

/// The values from `start` on, with the last repeated if too few are left.
#[inline(always)]
pub fn load(column: &[f64], start: usize) -> Lanes {
    match column[start..].first_chunk() {
        Some(&whole) => whole,
        None => each(|lane| column[(start + lane).min(column.len() - 1)]),
    }
}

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
