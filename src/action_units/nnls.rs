//! Non-negative least squares (NNLS) by sequential coordinate descent (Franc, Hlaváč and Navara, 2005).
//!
//! With the Gram matrix `G = AᵀA` and `c = Aᵀb`, minimising `|Ax - b|²` subject to `x >= 0` repeats the update
//! `x[i] = max(0, x[i] + (c[i] - G[i]·x) / G[i][i])` for each coordinate i.

use crate::imgproc::math::dot;

/// Solves for x, starting from zero. `rhs` is `Aᵀb`. Only the first `constrained_count` coordinates must be non-negative.
pub(super) fn solve_nnls(gram: &[Vec<f32>], rhs: &[f32], constrained_count: usize, sweep_count: usize) -> Vec<f32> {
    let mut solution = vec![0.0; rhs.len()];
    for index in (0..sweep_count).flat_map(|_| 0..rhs.len()) {
        let minimizer = minimize_coordinate(gram, rhs, &solution, index);
        solution[index] = if index < constrained_count { minimizer.max(0.0) } else { minimizer };
    }
    solution
}

/// The unconstrained minimiser of coordinate `index`, with the other coordinates of `solution` fixed.
pub(super) fn minimize_coordinate(gram: &[Vec<f32>], rhs: &[f32], solution: &[f32], index: usize) -> f32 {
    solution[index] + (rhs[index] - dot(&gram[index], solution)) / gram[index][index]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The columns of A.
    const COLUMNS: [[f32; 6]; 4] = [
        [1.0, 2.0, 0.0, 1.0, -1.0, 0.5],
        [0.5, 1.0, 1.0, 0.0, 0.0, 2.0],
        [0.0, -1.0, 2.0, 1.0, 1.0, 0.0],
        [1.0, 1.0, 1.0, 1.0, 1.0, 1.0],
    ];
    const TARGET: [f32; 6] = [1.0, 1.5, 2.0, 3.0, -2.0, -1.5];

    fn assert_solution(constrained_count: usize, expected: [f32; 4]) {
        let gram = COLUMNS.map(|row| Vec::from_iter(COLUMNS.map(|column| dot(&row, &column))));
        let actual = solve_nnls(&gram, &COLUMNS.map(|column| dot(&column, &TARGET)), constrained_count, 200);
        assert!(actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() < 1e-5), "{actual:?}");
    }

    /// Reference: `scipy.optimize.nnls(A, b)`.
    #[test]
    fn solution_matches_scipy_nnls() {
        assert_solution(4, [1.385_027, 0.0, 0.895_722, 0.0]);
    }

    /// Reference: `scipy.optimize.lsq_linear(A, b, bounds=([0, 0, 0, -inf], inf), method="bvls")`.
    #[test]
    fn unconstrained_coordinate_matches_scipy_bvls() {
        assert_solution(3, [2.617_143, 0.0, 2.057_143, -1.888_571]);
    }
}
