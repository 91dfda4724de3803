//! Pairwise dot products or distances, computed once, and each fold's kernel matrix.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use multiversion::multiversion;
use nalgebra::DMatrix;
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Hyperparameters, KernelKind, Weighting};
use crate::features::ColumnBlock;
use crate::imgproc::math::{add_scaled, dot, exp, median, squared_distance};
use crate::imgproc::{AlignedBuffer, CACHE_LINE_FLOATS};

/// The dot products of all rows, or for the Gaussian kernel their squared distances.
pub struct Gram {
    blocks: Vec<ColumnBlock>,
    /// By block and row: its squared norm, or the sum of its squared distances.
    row_scales: Vec<Vec<f64>>,
    pub(super) weightings: Vec<Weighting>,
    products: Products,
    /// The number of fits that reached the solver's iteration limit.
    pub(super) unconverged_fits: AtomicUsize,
}

enum Products {
    /// With one block and no constant, the folds' kernels differ only by a factor, which is absorbed into C, so they
    /// share `matrix`. `weight` is a power of two, so that held-out rows can't affect the rounding.
    Shared {
        weight: f32,
        matrix: KernelMatrix,
    },
    ByBlock(Vec<Array2<f32>>),
}

/// `(Σ weight x·y + constant)^degree` or `exp(-Σ weight |x - y|²)`, summed over the blocks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Kernel {
    #[serde(default)]
    pub kind: KernelKind,
    pub degree: u32,
    pub constant: f32,
    pub blocks: Vec<(Range<usize>, f32)>,
}

/// A kernel's value for every pair of rows.
#[derive(Default)]
pub(crate) struct KernelMatrix {
    cells: AlignedBuffer,
    pub diagonal: AlignedBuffer,
}

fn is_shared(blocks: usize, settings: &Hyperparameters) -> bool {
    blocks == 1 && settings.kernel == KernelKind::Polynomial && settings.constant == 0.0
}

/// Subtracts before squaring, since the dot-product form loses the distance between similar rows to cancellation.
fn compute_squared_distances(features: ArrayView2<f32>) -> Array2<f32> {
    let rows = Vec::from_iter(features.outer_iter().map(|row| row.to_vec()));
    let lower_triangle_row =
        |row: usize| Vec::from_iter(rows[..=row].iter().map(|other| squared_distance(&rows[row], other)));
    let lower: Vec<Vec<f32>> = (0..rows.len()).into_par_iter().map(lower_triangle_row).collect();
    Array2::from_shape_fn((rows.len(), rows.len()), |(a, b)| lower[a.max(b)][a.min(b)])
}

impl Gram {
    pub fn new(features: ArrayView2<f32>, blocks: &[ColumnBlock], settings: &Hyperparameters) -> Self {
        let block_views = || blocks.iter().map(|block| features.slice_move(s![.., block.columns.clone()]));
        let compute_squared_norms =
            |block_view: ArrayView2<f32>| Vec::from_iter(block_view.outer_iter().map(|row| f64::from(row.dot(&row))));
        let (row_scales, products): (Vec<Vec<f64>>, _) = if settings.kernel == KernelKind::Gaussian {
            let distances = Vec::from_iter(block_views().map(compute_squared_distances));
            let sum_rows = |distances: &Array2<f32>| {
                distances.outer_iter().map(|row| row.iter().copied().map(f64::from).sum()).collect()
            };
            (distances.iter().map(sum_rows).collect(), Products::ByBlock(distances))
        } else if let Some(block_view) = block_views().next().filter(|_| is_shared(blocks.len(), settings)) {
            let squares = compute_squared_norms(block_view);
            let median_square = median(&mut Vec::from_iter(
                squares.iter().map(|&square| square as f32).filter(|&square| square > 1e-30),
            ));
            let weight = if median_square > 0.0 { (-median_square.log2().round()).exp2() } else { 1.0 };
            (
                vec![squares],
                Products::Shared { weight, matrix: KernelMatrix::from_features(block_view, weight, settings.degree) },
            )
        } else {
            let compute_products =
                |block_view: ArrayView2<f32>| block_view.dot(&block_view.t()).as_standard_layout().into_owned();
            (
                block_views().map(compute_squared_norms).collect(),
                Products::ByBlock(block_views().map(compute_products).collect()),
            )
        };
        let weightings = Weighting::list_candidates(blocks, settings);
        Self { blocks: blocks.into(), row_scales, weightings, products, unconverged_fits: AtomicUsize::new(0) }
    }

    /// The memory of a `Gram`, and the additional memory of each fold that uses it.
    pub(super) fn estimate_bytes(rows: usize, blocks: usize, settings: &Hyperparameters) -> [usize; 2] {
        let matrix = size_of::<f32>() * rows * rows;
        [blocks * matrix, if is_shared(blocks, settings) { 0 } else { matrix }]
    }

    /// The kernel whose scales are computed from the ascending `training_rows` only.
    pub(super) fn build_kernel(&self, training_rows: &[usize], weighting: usize, settings: &Hyperparameters) -> Kernel {
        let (count, sum) = (training_rows.len() as f64, |row_scales: &[f64], rows: &[usize]| {
            rows.iter().map(|&row| row_scales[row]).sum::<f64>()
        });
        let scale = |block: usize| match (settings.kernel, &self.products) {
            (KernelKind::Gaussian, Products::ByBlock(distances)) => {
                let held_out = Vec::from_iter(
                    (0..self.row_scales[block].len()).filter(|row| training_rows.binary_search(row).is_err()),
                );
                let held_out_sum: f64 = held_out
                    .iter()
                    .flat_map(|&a| held_out.iter().map(move |&b| f64::from(distances[block][(a, b)])))
                    .sum();
                (sum(&self.row_scales[block], training_rows) - sum(&self.row_scales[block], &held_out) + held_out_sum)
                    / count.powi(2)
            }
            _ => sum(&self.row_scales[block], training_rows) / count,
        };
        let weight_block = |(index, block): (usize, &ColumnBlock)| {
            let (block_weight, scale) = (self.weightings[weighting].block_weight(block, &self.blocks), scale(index));
            (block.columns.clone(), if scale > 1e-30 { (block_weight / scale) as f32 } else { 0.0 })
        };
        let blocks = self.blocks.iter().enumerate().map(weight_block).collect();
        Kernel { kind: settings.kernel, degree: settings.degree, constant: settings.constant, blocks }
    }

    /// The factor from the values of [`Gram::build_matrix`] to those of `kernel`.
    pub(super) fn scale(&self, kernel: &Kernel) -> f64 {
        match self.products {
            Products::Shared { weight, .. } if kernel.blocks[0].1 > 0.0 => {
                (f64::from(kernel.blocks[0].1) / f64::from(weight)).powi(kernel.degree as i32)
            }
            _ => 1.0,
        }
    }

    pub(super) fn build_matrix<'a>(&'a self, kernel: &Kernel, buffer: &'a mut KernelMatrix) -> &'a KernelMatrix {
        let products = match &self.products {
            Products::Shared { matrix, .. } => return matrix,
            Products::ByBlock(products) => products,
        };
        buffer.reshape(products[0].nrows());
        buffer.fill(|row, cells, scratch| {
            cells.fill(if kernel.kind == KernelKind::Polynomial { kernel.constant } else { 0.0 });
            for (products, &(_, weight)) in products.iter().zip(&kernel.blocks).filter(|(_, (_, weight))| *weight > 0.0)
            {
                add_scaled(cells, weight, products.row(row).to_slice().unwrap_or_default());
            }
            match kernel.kind {
                KernelKind::Polynomial => apply_power(cells, kernel.degree, scratch),
                KernelKind::Gaussian => apply_negative_exp(cells),
            }
        });
        buffer
    }

    pub fn unconverged_fit_count(&self) -> usize {
        self.unconverged_fits.load(Ordering::Relaxed)
    }

    pub fn convergence_warning(&self) -> Option<String> {
        format_convergence_warning(self.unconverged_fit_count())
    }
}

pub(crate) fn format_convergence_warning(unconverged_fit_count: usize) -> Option<String> {
    (unconverged_fit_count > 0).then(|| {
        format!(
            "The solver stopped at its iteration limit in {unconverged_fit_count} of its fits, which happens with a large C \
             and overlapping classes. Those fits are approximate; smaller --costs avoid them."
        )
    })
}

#[multiversion(targets = "simd")]
fn apply_power(cells: &mut [f32], degree: u32, bases: &mut [f32]) {
    bases.copy_from_slice(cells);
    for _ in 1..degree {
        cells.iter_mut().zip(&*bases).for_each(|(cell, base)| *cell *= base);
    }
}

#[multiversion(targets = "simd")]
fn apply_negative_exp(cells: &mut [f32]) {
    cells.iter_mut().for_each(|cell| *cell = exp(-*cell));
}

impl KernelMatrix {
    fn from_features(features: ArrayView2<f32>, weight: f32, degree: u32) -> Self {
        let (rows, mut matrix) = (features.nrows(), Self::default());
        matrix.reshape(rows);
        let cells =
            ArrayViewMut2::from_shape((rows, matrix.diagonal.len()), &mut matrix.cells[..]).expect("it was reshaped");
        general_mat_mul(weight, &features, &features.t(), 0.0, &mut cells.slice_move(s![.., ..rows]));
        matrix.fill(|_, cells, scratch| apply_power(cells, degree, scratch));
        matrix
    }

    fn reshape(&mut self, rows: usize) {
        let width = rows.next_multiple_of(CACHE_LINE_FLOATS);
        if self.cells.len() != rows * width {
            *self = Self { cells: AlignedBuffer::new(rows * width, 0.0), diagonal: AlignedBuffer::new(width, 0.0) };
        }
    }

    /// Calls `fill_row` with each row's index, its cells, and a scratch buffer.
    fn fill(&mut self, fill_row: impl Fn(usize, &mut [f32], &mut [f32])) {
        let mut scratch = vec![0.0; self.diagonal.len()];
        for (row, cells) in self.cells.chunks_mut(scratch.len()).enumerate() {
            fill_row(row, cells, &mut scratch);
            self.diagonal[row] = cells[row];
        }
    }

    #[inline]
    pub(crate) fn row(&self, row: usize) -> &[f32] {
        &self.cells[row * self.diagonal.len()..][..self.diagonal.len()]
    }

    /// The Cholesky factor of the submatrix of `rows`, times `scale`. `None` if rounding made it indefinite.
    pub(crate) fn compute_cholesky(&self, rows: &[usize], scale: f64) -> Option<Array2<f64>> {
        /// Covers the rounding of the kernel's values, which could make equal rows' pivots negative.
        const RELATIVE_JITTER: f64 = 1e-6;
        let get_entry = |i: usize, j: usize| {
            let value = scale * f64::from(self.row(rows[i])[rows[j]]);
            if i == j { value * (1.0 + RELATIVE_JITTER) + f64::MIN_POSITIVE } else { value }
        };
        let lower = DMatrix::from_fn(rows.len(), rows.len(), |i, j| get_entry(j, i)).cholesky()?.unpack();
        Some(Array2::from_shape_fn(lower.shape(), |index| lower[index]))
    }
}

impl Kernel {
    /// A row scaled so that plain dot products and distances include the weights.
    pub(crate) fn scale_row<'a>(&'a self, row: &'a [f32]) -> impl Iterator<Item = f64> + 'a {
        self.blocks.iter().flat_map(|(columns, weight)| {
            let factor = f64::from(*weight).sqrt();
            row[columns.clone()].iter().map(move |&value| f64::from(value) * factor)
        })
    }

    pub(crate) fn evaluate(&self, a: &[f32], b: &[f32]) -> f64 {
        let sum = |pair_function: fn(&[f32], &[f32]) -> f32| -> f64 {
            let compute_term = |(columns, weight): &(Range<usize>, f32)| {
                f64::from(*weight) * f64::from(pair_function(&a[columns.clone()], &b[columns.clone()]))
            };
            self.blocks.iter().map(compute_term).sum()
        };
        match self.kind {
            KernelKind::Polynomial => (sum(dot) + f64::from(self.constant)).powi(self.degree as i32),
            KernelKind::Gaussian => (-sum(squared_distance)).exp(),
        }
    }
}
