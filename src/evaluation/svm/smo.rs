//! Sequential minimal optimisation on a shared kernel matrix, for the thousands of fits that choose C.
//!
//! It maximises `y·β - βKβ/2` subject to `Σβ = 0`, with each β between 0 and `y C`, choosing pairs by second-order
//! gain (Fan, Chen and Lin, 2005). Rows with y = 0 take no part, but the gradient `g = y - Kβ` is kept for them too,
//! which gives their decision values at no cost.

use std::hint::select_unpredictable;

use multiversion::multiversion;

use super::kernel::KernelMatrix;
use super::newton::{self, FreeRow};
use crate::imgproc::AlignedBuffer;
use crate::imgproc::math::{add_scaled, max, min};

/// libsvm's default tolerance on the largest KKT violation.
pub(crate) const TOLERANCE: f32 = 1e-3;
/// Keeps the step finite between equal rows.
const MIN_CURVATURE: f32 = 1e-12;
/// Limits the time on inseparable classes with a large C.
const MAX_ITERATIONS_PER_ROW: usize = 200;
/// After this many, Newton steps on the free variables are interleaved. Their cost is cubic in the number of variables.
const INITIAL_ITERATIONS_PER_ROW: usize = 3;
const MAX_NEWTON_ROWS: usize = 48;
/// A β within this fraction of the largest |β| from a bound counts as being at the bound.
const RELATIVE_BOUND_TOLERANCE: f32 = 1e-5;
const MASKED: f32 = f32::INFINITY;
/// The low bits of a [`pack_key`], which hold the row.
pub(crate) const MAX_ROW: i32 = 0x7fff;

/// Why the solver stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StopReason {
    /// The solution for the smaller costs still holds, because none of its bounds was active.
    Unchanged,
    Converged,
    IterationLimit,
}

/// The constant term of the decision function.
#[derive(Clone, Copy)]
pub(crate) struct Bias {
    pub value: f32,
    /// If false, no variable is free, and `value` is the midpoint of the optimal range.
    pub is_unique: bool,
}

pub(crate) struct SmoSolver<'a> {
    matrix: &'a KernelMatrix,
    /// 1, -1, or 0 for a row that takes no part.
    signs: Vec<f32>,
    /// C for the positive and for the negative rows.
    costs: [f32; 2],
    beta: Vec<f32>,
    gradient: AlignedBuffer,
    /// 0 where β may increase (`up_mask`) or decrease (`down_mask`), and `MASKED` elsewhere.
    up_mask: AlignedBuffer,
    down_mask: AlignedBuffer,
    bias: Bias,
    /// For all costs so far.
    pub iterations: usize,
}

impl<'a> SmoSolver<'a> {
    pub(crate) fn new(matrix: &'a KernelMatrix, signs: Vec<f32>) -> Self {
        let [mut gradient, up_mask, down_mask] =
            [0.0, MASKED, MASKED].map(|value| AlignedBuffer::new(matrix.diagonal.len(), value));
        gradient[..signs.len()].copy_from_slice(&signs);
        Self {
            matrix,
            beta: vec![0.0; signs.len()],
            signs,
            costs: [0.0; 2],
            gradient,
            up_mask,
            down_mask,
            bias: Bias { value: 0.0, is_unique: true },
            iterations: 0,
        }
    }

    /// Solves for the costs of the positive and negative rows, starting from the solution for smaller ones.
    pub(crate) fn solve(&mut self, costs: [f32; 2]) -> StopReason {
        if self.costs[0] > 0.0 {
            // The loops over all rows are branchless, because the set of free variables is unpredictable.
            let is_bounded = |(&beta, is_free): (&f32, bool)| (beta != 0.0) & !is_free;
            if !self
                .beta
                .iter()
                .zip(self.free_flags())
                .map(is_bounded)
                .fold(false, |any, is_at_bound| any | is_at_bound)
            {
                return StopReason::Unchanged;
            }
            self.rescale_solution(costs);
        }
        self.costs = costs;
        let masks = self.up_mask.iter_mut().zip(&mut *self.down_mask);
        for ((up_mask, down_mask), (&sign, &beta)) in masks.zip(self.signs.iter().zip(&self.beta)) {
            [*up_mask, *down_mask] = compute_masks(beta, compute_bounds(sign, costs));
        }
        let stop_reason = self.optimize();
        self.bias = self.compute_bias();
        stop_reason
    }

    fn optimize(&mut self) -> StopReason {
        let rows = self.signs.iter().filter(|&&sign| sign != 0.0).count();
        let (limit, mut steps) = (self.iterations + MAX_ITERATIONS_PER_ROW * rows, INITIAL_ITERATIONS_PER_ROW * rows);
        while !self.run_pair_steps(steps) {
            if self.iterations >= limit {
                return StopReason::IterationLimit;
            }
            let free = self.free_flags().filter(|&is_free| is_free).count();
            steps = rows;
            if free <= MAX_NEWTON_ROWS {
                self.run_newton_step();
                // About as much work as that step was.
                steps = 10 + free * free / 4;
            }
        }
        StopReason::Converged
    }

    fn run_newton_step(&mut self) {
        let to_free_row = |(row, _): (usize, bool)| {
            let (lower, upper) = compute_bounds(self.signs[row], self.costs);
            FreeRow {
                row,
                beta: self.beta[row].into(),
                bounds: (lower.into(), upper.into()),
                gradient: self.gradient[row].into(),
            }
        };
        let mut free: Vec<_> = self.free_flags().enumerate().filter(|(_, is_free)| *is_free).map(to_free_row).collect();
        newton::apply_newton_step(self.matrix, &mut free);
        for FreeRow { row, beta, bounds: (lower, upper), .. } in free {
            let beta = beta.clamp(lower, upper) as f32;
            add_scaled(&mut self.gradient, self.beta[row] - beta, self.matrix.row(row));
            self.beta[row] = beta;
            [self.up_mask[row], self.down_mask[row]] = compute_masks(beta, (lower as f32, upper as f32));
        }
    }

    /// The mean gradient of the free variables, or else the midpoint of the feasible range. With balanced weights and a
    /// small C all variables are at their bounds, and the tolerance keeps rounding from making one of them free.
    fn compute_bias(&self) -> Bias {
        let bound_tolerance =
            RELATIVE_BOUND_TOLERANCE * self.beta.iter().fold(0.0, |largest, beta| max(largest, beta.abs()));
        let (mut count, mut sum, mut max_gradient, mut min_gradient) = (0.0, 0.0, -MASKED, MASKED);
        for ((&sign, &beta), &gradient) in self.signs.iter().zip(&self.beta).zip(&*self.gradient) {
            let (lower, upper) = compute_bounds(sign, self.costs);
            let [up_mask, down_mask] = compute_masks(beta, (lower + bound_tolerance, upper - bound_tolerance));
            let is_free = f32::from(up_mask + down_mask == 0.0);
            (count, sum) = (count + is_free, sum + is_free * gradient);
            (max_gradient, min_gradient) =
                (max(max_gradient, gradient - up_mask), min(min_gradient, gradient + down_mask));
        }
        let is_unique = count > 0.0;
        Bias { value: if is_unique { sum / count } else { (max_gradient + min_gradient) / 2.0 }, is_unique }
    }

    pub(crate) fn bias(&self) -> Bias {
        self.bias
    }

    pub(crate) fn beta(&self, row: usize) -> f32 {
        self.beta[row]
    }

    pub(crate) fn decision(&self, row: usize) -> f32 {
        self.signs[row] - self.gradient[row] + self.bias.value
    }

    pub(crate) fn is_support(&self, row: usize) -> bool {
        self.beta[row] != 0.0
    }

    /// A bound on the terms `β K` that the decision values of the support vectors are sums of.
    pub(crate) fn largest_term(&self) -> f32 {
        let support_rows = || (0..self.signs.len()).filter(|&row| self.is_support(row));
        support_rows().map(|row| self.beta[row].abs()).fold(0.0, max)
            * support_rows().map(|row| self.matrix.diagonal[row]).fold(0.0, max)
    }

    /// Whether each row's β may both rise and fall.
    fn free_flags(&self) -> impl Iterator<Item = bool> {
        self.up_mask.iter().zip(&*self.down_mask).map(|(up_mask, down_mask)| up_mask + down_mask == 0.0)
    }

    /// For a small C the solution is proportional to C, so the warm start is its best feasible multiple under `costs`.
    fn rescale_solution(&mut self, costs: [f32; 2]) {
        let (mut linear, mut quadratic) = (0.0, 0.0);
        for ((sign, beta), gradient) in self.signs.iter().zip(&self.beta).zip(&*self.gradient) {
            linear += sign * beta;
            quadratic += beta * (sign - gradient);
        }
        let factor = min(max(linear / max(quadratic, f32::MIN_POSITIVE), 1.0), costs[0] / self.costs[0]);
        for ((sign, beta), gradient) in self.signs.iter().zip(&mut self.beta).zip(&mut *self.gradient) {
            // Rounding must leave no β just off the bound that it was on.
            let (cost, rescaled) = (if *sign < 0.0 { costs[1] } else { costs[0] }, *beta * factor);
            *beta = if rescaled.abs() > cost * (1.0 - 1e-6) { sign * cost } else { rescaled };
            *gradient = sign - factor * (sign - *gradient);
        }
    }

    /// Runs up to `steps` SMO iterations. Returns whether the solver converged.
    fn run_pair_steps(&mut self, steps: usize) -> bool {
        let (matrix, diagonal, beta) = (self.matrix, &*self.matrix.diagonal, &mut self.beta[..]);
        let (gradient, up_mask, down_mask) = (&mut *self.gradient, &mut *self.up_mask, &mut *self.down_mask);
        let (mut ki, mut kj, mut step, mut max_gradient) = (diagonal, diagonal, 0.0, 0.0);
        for _ in 0..steps {
            self.iterations += 1;
            let reference = max_gradient;
            let i = update_gradient_and_select_i(gradient, step, [ki, kj, up_mask], reference);
            (ki, max_gradient, step) = (matrix.row(i), gradient[i], 0.0);
            let (j, max_violation) = select_j(max_gradient, diagonal[i], [gradient, down_mask, ki, diagonal]);
            if max_violation < TOLERANCE {
                // The precision of a packed key falls with its distance from `reference`, so a distant one is
                // recomputed.
                if (max_gradient - reference).abs() < 10.0 * TOLERANCE {
                    return true;
                }
                continue;
            }
            kj = matrix.row(j);
            let curvature = max(diagonal[i] + diagonal[j] - 2.0 * ki[j], MIN_CURVATURE);
            let (bounds_i @ (_, upper), bounds_j @ (lower, _)) =
                (compute_bounds(self.signs[i], self.costs), compute_bounds(self.signs[j], self.costs));
            let (max_increase, max_decrease) = (upper - beta[i], beta[j] - lower);
            step = min((max_gradient - gradient[j]) / curvature, min(max_increase, max_decrease));
            beta[i] = select_unpredictable(step < max_increase, beta[i] + step, upper);
            beta[j] = select_unpredictable(step < max_decrease, beta[j] - step, lower);
            [up_mask[i], down_mask[i]] = compute_masks(beta[i], bounds_i);
            [up_mask[j], down_mask[j]] = compute_masks(beta[j], bounds_j);
        }
        update_gradient_and_select_i(gradient, step, [ki, kj, up_mask], max_gradient);
        false
    }
}

/// The lowest and highest β of a row.
#[inline(always)]
fn compute_bounds(sign: f32, costs: [f32; 2]) -> (f32, f32) {
    (min(sign, 0.0) * costs[1], max(sign, 0.0) * costs[0])
}

/// The values of `up_mask` and `down_mask` for `beta`.
#[inline(always)]
fn compute_masks(beta: f32, (low, high): (f32, f32)) -> [f32; 2] {
    [beta < high, beta > low].map(|is_feasible| select_unpredictable(is_feasible, 0.0, MASKED))
}

/// Packs `row` into the low bits of `key`, so that an argmax is one vectorizable integer maximum. Ties go to the first
/// row, so rows with y = 0 don't affect the iteration.
#[inline(always)]
fn pack_key(key: i32, row: usize) -> i32 {
    (key | MAX_ROW) ^ row as i32
}

#[inline(always)]
fn unpack_row(packed: i32) -> usize {
    (!packed & MAX_ROW) as usize
}

/// Applies the last `step` to `gradient`, and selects the row i with the largest gradient whose β may increase.
#[multiversion(targets = "simd")]
fn update_gradient_and_select_i(gradient: &mut [f32], step: f32, rows: [&[f32]; 3], reference: f32) -> usize {
    let length = gradient.len();
    let (ki, kj, up_mask) = (&rows[0][..length], &rows[1][..length], &rows[2][..length]);
    let mut best = i32::MIN;
    for row in 0..length {
        gradient[row] -= step * (ki[row] - kj[row]);
        let bits = (gradient[row] - reference - up_mask[row]).to_bits() as i32;
        // Floats compare as integers after the magnitude bits of negative ones are inverted.
        best = best.max(pack_key(bits ^ ((bits >> 31) & i32::MAX), row));
    }
    unpack_row(best)
}

/// Selects the row j with the largest second-order gain for the row i. Also returns the largest KKT violation.
#[multiversion(targets = "simd")]
fn select_j(max_gradient: f32, kii: f32, rows: [&[f32]; 4]) -> (usize, f32) {
    let length = rows[0].len();
    let (gradient, down_mask, ki, diagonal) = (rows[0], &rows[1][..length], &rows[2][..length], &rows[3][..length]);
    let (mut best, mut max_violation) = (i32::MIN, 0);
    for row in 0..length {
        let gap = max(max_gradient - gradient[row] - down_mask[row], 0.0).to_bits() as i32;
        let curvature = max(kii + diagonal[row] - 2.0 * ki[row], MIN_CURVATURE).to_bits() as i32;
        // The gain is gap² / curvature. A float's bits approximate its logarithm, which avoids the division.
        best = best.max(pack_key(gap - (curvature >> 1), row));
        max_violation = max_violation.max(gap);
    }
    (unpack_row(best), f32::from_bits(max_violation as u32))
}
