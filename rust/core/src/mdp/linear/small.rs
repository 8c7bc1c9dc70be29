//! Dense elimination for a handful of states, where looking for structure costs more than it saves.
//! The pivots are sums of outflows, as in [`super::profile`].

use super::chain::Side;
use super::matrix::Matrix;

pub const MOST_STATES: usize = 16;

/// The matrix is `(D - L) (I - U)`. `entries` holds L and U, and between them the inverse of D.
#[derive(Default)]
pub struct Small {
    entries: [[f64; MOST_STATES]; MOST_STATES],
}

/// Calls a method with its size. The smallest sizes are constants, so that their loops unroll.
/// That saves a tenth of the layered model's time.
macro_rules! sized {
    ($size:expr, $this:ident.$method:ident($($argument:expr),*)) => {
        match $size {
            2 => $this.$method(2, $($argument),*),
            3 => $this.$method(3, $($argument),*),
            4 => $this.$method(4, $($argument),*),
            size => $this.$method(size.min(MOST_STATES), $($argument),*),
        }
    };
}

impl Small {
    pub fn factorise(&mut self, matrix: &Matrix) {
        sized!(matrix.size(), self.factorise_sized(matrix))
    }

    /// Replaces `x` by the solution for that right side.
    pub fn solve(&self, side: Side, x: &mut [f64]) {
        sized!(x.len(), self.solve_sized(side, x))
    }

    #[inline(always)]
    fn factorise_sized(&mut self, size: usize, matrix: &Matrix) {
        let (a, mut leaks) = (&mut self.entries, [0.0; MOST_STATES]);
        for row in 0..size {
            a[row][..size].fill(0.0);
            leaks[row] = matrix.padded_leak(row);
            matrix.row(row).for_each(|(column, p)| a[row][column % MOST_STATES] += p);
        }
        for pivot in 0..size {
            let (earlier, later) = a[..size].split_at_mut(pivot + 1);
            let own = &mut earlier[pivot];
            let inverse = 1.0 / own[pivot + 1..size].iter().fold(leaks[pivot], |sum, p| sum + p);
            own[pivot + 1..size].iter_mut().for_each(|p| *p *= inverse);
            own[pivot] = inverse;
            for (row, other) in (pivot + 1..).zip(later) {
                leaks[row] += other[pivot] * (leaks[pivot] * inverse);
                (pivot + 1..size).for_each(|column| other[column] += other[pivot] * own[column]);
            }
        }
    }

    #[inline(always)]
    fn solve_sized(&self, size: usize, side: Side, x: &mut [f64]) {
        let (a, x) = (&self.entries, &mut x[..size]);
        let forward = side == Side::Values;
        let entry =
            |row: usize, column: usize| if forward { a[row][column] } else { a[column][row] };
        for row in 0..size {
            let sum = (0..row).fold(x[row], |sum, column| sum + entry(row, column) * x[column]);
            x[row] = if forward { sum * a[row][row] } else { sum };
        }
        for row in (0..size).rev() {
            let later = row + 1..size;
            let sum = later.fold(x[row], |sum, column| sum + entry(row, column) * x[column]);
            x[row] = if forward { sum } else { sum * a[row][row] };
        }
    }
}
