//! Matrix transposition by shuffles, which compilers do not find by themselves.

use crate::runtime::simd::Isa;

/// Writes the first `columns` of `rows` rows of `source` as the columns of `target`. Each matrix
/// comes with the distance between its rows.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn transpose(
    isa: Isa,
    (rows, columns): (usize, usize),
    (source, from): (&[f64], usize),
    (target, to): (&mut [f64], usize),
) {
    #[cfg(target_arch = "x86_64")]
    if let (Isa::Avx512(simd), 8.., 8..) = (isa, rows, columns) {
        return by_tiles(
            (rows, columns),
            (source, from),
            (target, to),
            #[inline(always)]
            |tile| avx512(simd, tile),
        );
    }
    by_tiles::<1>(
        (rows, columns),
        (source, from),
        (target, to),
        #[inline(always)]
        |tile| tile,
    )
}

/// The last tile of each side overlaps the one before it.
#[inline(always)]
fn by_tiles<const N: usize>(
    (rows, columns): (usize, usize),
    (source, from): (&[f64], usize),
    (target, to): (&mut [f64], usize),
    turn: impl Fn([[f64; N]; N]) -> [[f64; N]; N],
) {
    for row in (0..rows.div_ceil(N)).map(|tile| (tile * N).min(rows - N)) {
        for column in (0..columns.div_ceil(N)).map(|tile| (tile * N).min(columns - N)) {
            let mut tile = [[0.0; N]; N];
            for (line, values) in tile.iter_mut().enumerate() {
                values.copy_from_slice(&source[(row + line) * from + column..][..N]);
            }
            for (line, values) in turn(tile).iter().enumerate() {
                target[(column + line) * to + row..][..N].copy_from_slice(values);
            }
        }
    }
}

/// Three perfect shuffles of the rows.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn avx512(simd: pulp::x86::V4, tile: [[f64; 8]; 8]) -> [[f64; 8]; 8] {
    use std::arch::x86_64::{__m512d, __m512i};
    let picks: [__m512i; 2] =
        pulp::cast([[0u64, 8, 1, 9, 2, 10, 3, 11], [4, 12, 5, 13, 6, 14, 7, 15]]);
    let mut rows: [__m512d; 8] = pulp::cast(tile);
    for _ in 0..3 {
        let old = rows;
        for (line, row) in rows.iter_mut().enumerate() {
            *row = simd.avx512f._mm512_permutex2var_pd(
                old[line / 2],
                picks[line % 2],
                old[line / 2 + 4],
            );
        }
    }
    pulp::cast(rows)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simd::at_each_level;

    #[test]
    fn every_shape_is_turned_and_nothing_else_is_written() {
        let source: Vec<f64> = (1..=400).map(f64::from).collect();
        at_each_level(|| {
            for (rows, columns) in [(1, 5), (3, 9), (8, 8), (13, 17), (16, 4)] {
                let mut target = vec![0.0; 19 * 19];
                let (from, to) = (&source[..], &mut target[..]);
                vectorized!(|isa| transpose(isa, (rows, columns), (from, 20), (to, 19)));
                for (place, &value) in target.iter().enumerate() {
                    let (column, row) = (place / 19, place % 19);
                    let inside = row < rows && column < columns;
                    assert_eq!(value, if inside { source[row * 20 + column] } else { 0.0 });
                }
            }
        });
    }
}
