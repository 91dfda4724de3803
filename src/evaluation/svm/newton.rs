//! An active-set Newton step on all free variables of the SVM dual.
//!
//! With few features the kernel matrix has a low rank, and SMO needs thousands of steps along directions without
//! curvature. Solving `H d = g` for the free variables, subject to `Σ d = 0`, takes one.

use nalgebra::{DMatrix, DVector};

use super::kernel::KernelMatrix;

/// Relative to the kernel's diagonal. It covers rounding, and bounds the step in a direction without curvature.
const RELATIVE_RIDGE: f64 = 1e-6;

/// A row whose β lies strictly between its bounds.
pub(crate) struct FreeRow {
    pub row: usize,
    pub beta: f64,
    pub bounds: (f64, f64),
    pub gradient: f64,
}

/// Optimizes the β of `free_rows` at a constant sum. A variable that reaches a bound is fixed there.
pub(crate) fn apply_newton_step(matrix: &KernelMatrix, mut free_rows: &mut [FreeRow]) {
    let get_kernel_value = |a: &FreeRow, b: &FreeRow| f64::from(matrix.row(a.row)[b.row]);
    // The equality constraint eliminates the last variable.
    while let [others @ .., last] = &*free_rows
        && !others.is_empty()
    {
        let hessian = DMatrix::from_fn(others.len(), others.len(), |i, j| {
            let (a, b) = (&others[i], &others[j]);
            let ridge =
                if i == j { RELATIVE_RIDGE * (get_kernel_value(a, a) + get_kernel_value(last, last)) } else { 0.0 };
            get_kernel_value(a, b) - get_kernel_value(a, last) - get_kernel_value(b, last)
                + get_kernel_value(last, last)
                + ridge
        });
        let Some(cholesky) = hessian.cholesky() else { return };
        let steps = cholesky.solve(&DVector::from_fn(others.len(), |i, _| others[i].gradient - last.gradient));
        let steps: Vec<f64> = steps.iter().copied().chain([-steps.sum()]).collect();

        let get_bound =
            |index: usize| if steps[index] > 0.0 { free_rows[index].bounds.1 } else { free_rows[index].bounds.0 };
        let bound_hits = (0..free_rows.len())
            .map(|index| (((get_bound(index) - free_rows[index].beta) / steps[index]).abs(), index, get_bound(index)));
        let first_hit = bound_hits.filter(|hit| hit.0 < 1.0).min_by(|a, b| a.0.total_cmp(&b.0));
        let step_fraction = first_hit.map_or(1.0, |(step_fraction, ..)| step_fraction);
        for index in 0..free_rows.len() {
            let change: f64 = free_rows
                .iter()
                .zip(&steps)
                .map(|(other, step)| get_kernel_value(&free_rows[index], other) * step)
                .sum();
            free_rows[index].gradient -= step_fraction * change;
            free_rows[index].beta += step_fraction * steps[index];
        }
        let Some((_, index, bound)) = first_hit else { return };
        free_rows[index].beta = bound;
        free_rows.swap(0, index);
        free_rows = &mut free_rows[1..];
    }
}
