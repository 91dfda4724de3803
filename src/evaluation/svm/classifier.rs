//! The classifier that is evaluated and saved. linfa-svm fits it, unless that would be far slower than the search for
//! C.

use std::sync::atomic::Ordering;

use anyhow::{Result, ensure};
use linfa::prelude::{Dataset, Fit};
use ndarray::{Array1, Array2};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::fold::{BinaryProblem, Fold, compute_class_scores};
use super::kernel::{Kernel, KernelMatrix};
use super::smo::TOLERANCE;
use super::{KernelKind, Trainer};

/// A row that the SMO solver puts this far beyond the margin can't become a support vector.
const MARGIN_SLACK: f32 = 10.0 * TOLERANCE;
/// linfa-svm has no warm start and no iteration limit. It would take minutes on a problem that needs more SMO
/// iterations.
pub(super) const MAX_LINFA_ITERATIONS_PER_ROW: usize = 5;
/// linfa-svm takes no precomputed kernel. With more rows, computing its own would dominate the run time.
const MAX_LINFA_ROWS: usize = 256;
/// linfa-svm is much faster in single precision. Up to this size, a term's rounding is a hundredth of the tolerance.
const MAX_SINGLE_PRECISION_TERM: f32 = 0.01 * TOLERANCE / f32::EPSILON;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Svm {
    pub classes: Vec<String>,
    pub cost: f64,
    /// The classes that training had.
    #[serde(rename = "present")]
    present_classes: Vec<usize>,
    kernel: Kernel,
    machines: Vec<BinaryClassifier>,
    support_vectors: Vec<Vec<f32>>,
}

/// Its decision value is `Σ alpha K(support_rows vector, x) - rho`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct BinaryClassifier {
    #[serde(rename = "contest")]
    problem: BinaryProblem,
    rho: f64,
    alphas: Vec<(usize, f64)>,
}

impl BinaryClassifier {
    /// Makes the decision value the score of `class`.
    pub(super) fn assign_class(&mut self, class: usize) {
        self.problem = BinaryProblem { positive: class, negative: None };
    }
}

impl Trainer<'_> {
    /// The alphas of the results are indexed by row.
    pub(super) fn fit_machines(&self, fold: &Fold, cost_index: usize) -> Result<Vec<BinaryClassifier>> {
        // One buffer per task: with work stealing, a thread that waits with a fold's buffer could allocate a second.
        let fit_problem = |buffer: &mut KernelMatrix, &problem: &BinaryProblem| {
            self.fit_machine(fold, fold.build_matrix(buffer), problem, cost_index)
        };
        fold.problems.par_iter().map_init(KernelMatrix::default, fit_problem).collect()
    }

    /// linfa-svm computes the full kernel matrix of its input, so it gets only the candidate support vectors.
    fn fit_machine(
        &self,
        fold: &Fold,
        matrix: &KernelMatrix,
        problem: BinaryProblem,
        cost_index: usize,
    ) -> Result<BinaryClassifier> {
        let signs = fold.compute_signs(problem);
        let solver = fold.solve(matrix, problem, &self.settings.costs[..=cost_index], |_| ());
        let rho = -f64::from(solver.bias().value);
        let compute_margin = |row: usize| signs[row] * solver.decision(row);
        let is_candidate =
            |&row: &usize| signs[row] != 0.0 && (solver.is_support(row) || compute_margin(row) < 1.0 + MARGIN_SLACK);
        let rows: Vec<usize> = fold.training_rows.iter().copied().filter(is_candidate).collect();
        if solver.iterations > self.max_linfa_iterations_per_row * fold.training_rows.len()
            || rows.len() > MAX_LINFA_ROWS
        {
            let alphas = rows
                .iter()
                .filter(|&&row| solver.is_support(row))
                .map(|&row| (row, f64::from(solver.beta(row)) / fold.scale()))
                .collect();
            return Ok(BinaryClassifier { problem, rho, alphas });
        }
        // A linear kernel on the Cholesky factor is equivalent to a precomputed kernel, and often has far fewer
        // columns.
        let factor =
            (rows.len() <= self.features.ncols()).then(|| matrix.compute_cholesky(&rows, fold.scale())).flatten();
        let (records, kernel) = if let Some(factor) = factor {
            (factor, None)
        } else {
            let scaled = rows.iter().flat_map(|&row| fold.kernel.scale_row(self.row(row))).collect();
            (Array2::from_shape_vec((rows.len(), self.features.ncols()), scaled)?, Some(&fold.kernel))
        };
        let targets: Array1<bool> = rows.iter().map(|&row| signs[row] > 0.0).collect();
        let costs = fold.compute_class_weights(&signs).map(|weight| weight * self.settings.costs[cost_index]);
        let fit = if solver.largest_term() < MAX_SINGLE_PRECISION_TERM { fit_linfa::<f32> } else { fit_linfa::<f64> };
        let (alphas, linfa_rho) = fit(records, kernel, targets, costs)?;
        self.linfa_fit_count.fetch_add(1, Ordering::Relaxed);
        // If rho is not unique, linfa-svm's rounding selects an end of the optimal range instead of its midpoint.
        let rho = if solver.bias().is_unique { linfa_rho } else { rho };
        Ok(BinaryClassifier {
            problem,
            rho,
            alphas: rows.into_iter().zip(alphas).filter(|(_, alpha)| *alpha != 0.0).collect(),
        })
    }
}

/// The alphas and rho, for a linear kernel unless another is given.
fn fit_linfa<F: linfa::Float>(
    records: Array2<f64>,
    kernel: Option<&Kernel>,
    targets: Array1<bool>,
    [positive, negative]: [f64; 2],
) -> Result<(Vec<f64>, f64)> {
    let params = linfa_svm::Svm::<F, bool>::params();
    let params = match kernel {
        Some(Kernel { kind: KernelKind::Gaussian, .. }) => params.gaussian_kernel(F::one()),
        Some(kernel) => params.polynomial_kernel(F::cast(kernel.constant), F::cast(kernel.degree)),
        None => params.linear_kernel(),
    };
    let fitted = params
        .pos_neg_weights(F::cast(positive), F::cast(negative))
        .eps(F::cast(TOLERANCE))
        .shrinking(false)
        .fit(&Dataset::new(records.mapv(F::cast), targets))?;
    let to_double = |value: F| value.to_f64().unwrap_or_default();
    Ok((fitted.alpha.into_iter().map(to_double).collect(), to_double(fitted.rho)))
}

impl Svm {
    /// Keeps the `features` of the rows that the machines use.
    pub(super) fn new(
        classes: Vec<String>,
        cost: f64,
        present_classes: Vec<usize>,
        kernel: Kernel,
        mut machines: Vec<BinaryClassifier>,
        features: impl Fn(usize) -> Vec<f32>,
    ) -> Self {
        let mut support_rows: Vec<usize> =
            machines.iter().flat_map(|machine| machine.alphas.iter().map(|alpha| alpha.0)).collect();
        support_rows.sort_unstable();
        support_rows.dedup();
        for (row, _) in machines.iter_mut().flat_map(|machine| &mut machine.alphas) {
            *row = support_rows.partition_point(|other| other < row);
        }
        Self {
            classes,
            cost,
            present_classes,
            kernel,
            machines,
            support_vectors: support_rows.into_iter().map(features).collect(),
        }
    }

    /// The score of each class, or `None` for a class that was absent from training.
    pub fn scores(&self, features: &[f32]) -> Vec<Option<f64>> {
        let kernels: Vec<f64> =
            self.support_vectors.iter().map(|vector| self.kernel.evaluate(vector, features)).collect();
        let compute_decision = |machine: &BinaryClassifier| {
            machine.alphas.iter().map(|&(vector, alpha)| alpha * kernels[vector]).sum::<f64>() - machine.rho
        };
        compute_class_scores(
            self.classes.len(),
            &self.present_classes,
            self.machines.iter().map(|machine| (machine.problem, compute_decision(machine))),
        )
    }

    /// Validates a deserialized classifier for vectors of `features` values.
    pub fn check(&self, features: usize) -> Result<()> {
        let is_class = |class: usize| class < self.classes.len();
        let is_valid = |BinaryClassifier { problem, alphas, .. }: &BinaryClassifier| {
            is_class(problem.positive)
                && problem.negative.is_none_or(is_class)
                && alphas.iter().all(|alpha| alpha.0 < self.support_vectors.len())
        };
        ensure!(
            !self.machines.is_empty() && self.machines.iter().all(is_valid),
            "`machines` is empty, or has an index outside `classes` or `support_vectors`"
        );
        ensure!(
            !self.present_classes.is_empty() && self.present_classes.iter().copied().all(is_class),
            "`present` is empty, or has an index outside `classes`"
        );
        ensure!(
            self.support_vectors.iter().all(|vector| vector.len() == features)
                && self
                    .kernel
                    .blocks
                    .iter()
                    .all(|(columns, weight)| columns.start <= columns.end && columns.end <= features && *weight >= 0.0),
            "its support vectors don't have the {features} features of its settings"
        );
        // Features are at most one, so no score can overflow within these bounds.
        let is_bounded = |value: f64| value.abs() < 1e100;
        let ones = vec![1.0; features];
        let sum_coefficients = |machine: &BinaryClassifier| {
            machine.alphas.iter().map(|alpha| alpha.1.abs()).sum::<f64>() + machine.rho.abs()
        };
        ensure!(
            (1..=6).contains(&self.kernel.degree)
                && self.machines.iter().map(sum_coefficients).all(is_bounded)
                && self
                    .support_vectors
                    .iter()
                    .chain([&ones])
                    .all(|vector| is_bounded(self.kernel.evaluate(vector, vector))),
            "its decision values would overflow"
        );
        Ok(())
    }
}
