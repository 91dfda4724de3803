//! One training set: its kernel, its binary problems, and the combination of their decision values.

use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use super::kernel::{Gram, Kernel, KernelMatrix};
use super::smo::{SmoSolver, StopReason};
use super::{ClassWeight, Hyperparameters, Labels, Multiclass};
use crate::imgproc::math::argmax;

/// The classes of a binary problem. A `negative` of `None` means all other classes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct BinaryProblem {
    pub positive: usize,
    pub negative: Option<usize>,
}

pub(crate) struct Fold<'a> {
    labels: &'a Labels,
    settings: &'a Hyperparameters,
    gram: &'a Gram,
    pub training_rows: Vec<usize>,
    pub kernel: Kernel,
    /// The classes that the training rows have.
    pub present_classes: Vec<usize>,
    pub problems: Vec<BinaryProblem>,
}

impl<'a> Fold<'a> {
    /// Uses all subjects except `held_out`. `weighting` is an index into the weightings of `gram`.
    pub(crate) fn new(
        gram: &'a Gram,
        labels: &'a Labels,
        settings: &'a Hyperparameters,
        held_out: &[usize],
        weighting: usize,
    ) -> Self {
        let training_rows: Vec<usize> =
            (0..labels.input_indices.len()).filter(|&row| !held_out.contains(&labels.subject_indices[row])).collect();
        let kernel = gram.build_kernel(&training_rows, weighting, settings);
        let is_present = |class: &usize| training_rows.iter().any(|&row| labels.class_indices[row] == *class);
        let present_classes: Vec<usize> = (0..labels.classes.len()).filter(is_present).collect();
        let problems = match settings.multiclass {
            _ if present_classes.len() < 2 => Vec::new(),
            Multiclass::OneVsAll => {
                present_classes.iter().map(|&positive| BinaryProblem { positive, negative: None }).collect()
            }
            Multiclass::OneVsOne => {
                let list_pairs = |positive: usize| {
                    present_classes
                        .iter()
                        .filter(move |&&other| other > positive)
                        .map(move |&other| BinaryProblem { positive, negative: Some(other) })
                };
                present_classes.iter().copied().flat_map(list_pairs).collect()
            }
        };
        Self { labels, settings, gram, training_rows, kernel, present_classes, problems }
    }

    /// The kernel matrix, divided by [`Fold::scale`].
    pub(crate) fn build_matrix<'m>(&'m self, buffer: &'m mut KernelMatrix) -> &'m KernelMatrix {
        self.gram.build_matrix(&self.kernel, buffer)
    }

    pub(crate) fn scale(&self) -> f64 {
        self.gram.scale(&self.kernel)
    }

    /// 1 or -1 for the rows on either side, and 0 for all others.
    pub(crate) fn compute_signs(&self, problem: BinaryProblem) -> Vec<f32> {
        let mut signs = vec![0.0; self.labels.input_indices.len()];
        for &row in &self.training_rows {
            signs[row] = match self.labels.class_indices[row] {
                class if class == problem.positive => 1.0,
                class if problem.negative.is_none_or(|negative| negative == class) => -1.0,
                _ => 0.0,
            };
        }
        signs
    }

    /// The factors on C for the positive and the negative class.
    pub(crate) fn compute_class_weights(&self, signs: &[f32]) -> [f64; 2] {
        let counts = [1.0, -1.0].map(|side| signs.iter().filter(|&&sign| sign == side).count() as f64);
        match self.settings.class_weight {
            ClassWeight::None => [1.0; 2],
            ClassWeight::Balanced => counts.map(|count| (counts[0] + counts[1]) / (2.0 * count)),
        }
    }

    /// Solves `problem` for each of the ascending `costs` with a warm start, and passes each solution to `on_solution`.
    pub(crate) fn solve<'m>(
        &self,
        matrix: &'m KernelMatrix,
        problem: BinaryProblem,
        costs: &[f64],
        mut on_solution: impl FnMut(&SmoSolver),
    ) -> SmoSolver<'m> {
        let signs = self.compute_signs(problem);
        let weights = self.compute_class_weights(&signs);
        let mut solver = SmoSolver::new(matrix, signs);
        let mut has_active_bound = true;
        for cost in costs {
            if has_active_bound {
                let stop_reason = solver.solve(weights.map(|weight| (weight * cost * self.scale()) as f32));
                has_active_bound = stop_reason != StopReason::Unchanged;
                self.gram
                    .unconverged_fits
                    .fetch_add(usize::from(stop_reason == StopReason::IterationLimit), Ordering::Relaxed);
            }
            on_solution(&solver);
        }
        solver
    }

    /// The predicted class for each of the ascending `costs`, and then for each of `rows`.
    pub(crate) fn predict(&self, rows: &[usize], costs: &[f64], buffer: &mut KernelMatrix) -> Vec<Vec<usize>> {
        let matrix = self.build_matrix(buffer);
        let mut decisions = Vec::with_capacity(self.problems.len() * costs.len() * rows.len());
        for &problem in &self.problems {
            self.solve(matrix, problem, costs, |solver| decisions.extend(rows.iter().map(|&row| solver.decision(row))));
        }
        let predict_class = |offset: usize| {
            let row_decisions =
                decisions.iter().skip(offset).step_by(costs.len() * rows.len()).map(|&decision| f64::from(decision));
            argmax(compute_class_scores(
                self.labels.classes.len(),
                &self.present_classes,
                self.problems.iter().copied().zip(row_decisions),
            ))
        };
        (0..costs.len())
            .map(|cost| (0..rows.len()).map(|row| predict_class(cost * rows.len() + row)).collect())
            .collect()
    }
}

/// A score for each class, or `None` for a class that was absent from training. One-vs-all gives the decision values.
/// One-vs-one gives the votes, plus a tie-breaker of less than a third of a vote.
pub(crate) fn compute_class_scores(
    class_count: usize,
    present_classes: &[usize],
    decisions: impl Iterator<Item = (BinaryProblem, f64)>,
) -> Vec<Option<f64>> {
    let mut totals = vec![(0.0, 0.0); class_count];
    let mut is_vote = false;
    for (BinaryProblem { positive, negative }, decision) in decisions {
        totals[positive].1 += decision;
        if let Some(negative) = negative {
            is_vote = true;
            totals[negative].1 -= decision;
            totals[if decision > 0.0 { positive } else { negative }].0 += 1.0;
        }
    }
    let compute_score = |(votes, sum): (f64, f64)| if is_vote { votes + sum / (3.0 * (sum.abs() + 1.0)) } else { sum };
    totals
        .into_iter()
        .enumerate()
        .map(|(class, total)| present_classes.contains(&class).then(|| compute_score(total)))
        .collect()
}
