//! Fits the final classifiers, with C and weights that were selected without their test subjects.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::classifier::{BinaryClassifier, MAX_LINFA_ITERATIONS_PER_ROW};
use super::fold::Fold;
use super::search::{SearchResult, search_hyperparameters};
use super::{ClassWeight, Criterion, Gram, Hyperparameters, Labels, Multiclass, Svm, Weighting, WorkerPool};
use crate::features::ColumnBlock;
use crate::imgproc::math::argmax;
use crate::progress::Progress;

/// Features and their dot products, in the order of their labels.
pub struct Trainer<'a> {
    pub(super) features: Array2<f32>,
    pub gram: Gram,
    labels: &'a Labels,
    /// For action units: each one's name, and the labels in which its presence is the first of two classes.
    units: Vec<(String, Labels)>,
    pub(super) settings: Hyperparameters,
    workers: WorkerPool,
    pub(super) max_linfa_iterations_per_row: usize,
    pub(super) linfa_fit_count: AtomicUsize,
}

/// The classifier's output on held-out subjects.
pub struct HeldOutScores {
    /// C by subject. With action units, that of the first unit.
    pub costs: Vec<f64>,
    /// By fold. Empty if there is only one candidate.
    pub weightings: Vec<Weighting>,
    /// By row, then by class or unit.
    pub scores: Vec<Vec<Option<f64>>>,
}

impl<'a> Trainer<'a> {
    /// `features` are in the input's order.
    pub fn new(
        features: ArrayView2<f32>,
        blocks: &[ColumnBlock],
        labels: &'a Labels,
        settings: &Hyperparameters,
    ) -> Result<Self> {
        let (features, workers) =
            (labels.reorder_rows(features), WorkerPool::for_fits(labels.input_indices.len(), blocks.len(), settings)?);
        let gram = Gram::new(features.view(), blocks, settings);
        Ok(Self {
            gram,
            features,
            labels,
            units: Vec::new(),
            settings: settings.clone(),
            workers,
            max_linfa_iterations_per_row: MAX_LINFA_ITERATIONS_PER_ROW,
            linfa_fit_count: 0.into(),
        })
    }

    /// How many machines linfa-svm has fitted so far. The others keep the solution of the search's solver.
    pub fn linfa_fit_count(&self) -> usize {
        self.linfa_fit_count.load(Ordering::Relaxed)
    }

    /// Replaces the classes with one class-balanced binary problem for each of `units`.
    pub fn with_units(self, units: impl Iterator<Item = (String, Vec<bool>)>) -> Self {
        let labels = |is_present: Vec<bool>| Labels {
            class_indices: is_present.into_iter().map(|is_present| usize::from(!is_present)).collect(),
            classes: vec!["present".into(), "absent".into()],
            ..self.labels.clone()
        };
        let settings = Hyperparameters {
            multiclass: Multiclass::OneVsOne,
            class_weight: ClassWeight::Balanced,
            criterion: Criterion::F1,
            ..self.settings
        };
        Self { units: units.map(|(name, is_present)| (name, labels(is_present))).collect(), settings, ..self }
    }

    pub(super) fn row(&self, row: usize) -> &[f32] {
        self.features.row(row).to_slice().unwrap_or_default()
    }

    /// The labels of each classification task: the classes, or each action unit.
    fn tasks(&self) -> Vec<&Labels> {
        if self.units.is_empty() { vec![self.labels] } else { self.units.iter().map(|(_, labels)| labels).collect() }
    }

    /// The search results by fold and task. A model has one kernel, so the units use their most frequent weighting.
    fn search_folds(&self, folds: &[Vec<usize>], progress: &dyn Progress) -> Vec<Vec<SearchResult>> {
        let search_task = |labels| search_hyperparameters(&self.gram, labels, &self.settings, folds, progress);
        let by_task: Vec<_> = self.tasks().into_iter().map(search_task).collect();
        let select_for_fold = |fold: usize| {
            let results = || by_task.iter().map(|results| results[fold]);
            let count_votes = |weighting| results().filter(|result| result.weighting == weighting).count();
            let weighting = argmax((0..self.gram.weightings.len()).map(count_votes));
            results().map(|result| SearchResult { weighting, ..result }).collect()
        };
        (0..folds.len()).map(select_for_fold).collect()
    }

    /// Fits on all subjects except `held_out`.
    pub(super) fn fit(&self, held_out: &[usize], results: &[SearchResult]) -> Result<Svm> {
        let fold = |labels| Fold::new(&self.gram, labels, &self.settings, held_out, results[0].weighting);
        let folds: Vec<_> = self.tasks().into_iter().map(fold).collect();
        let machines = folds.iter().zip(results).map(|(fold, result)| self.fit_machines(fold, result.cost_index));
        let mut by_task: Vec<Vec<BinaryClassifier>> = machines.collect::<Result<_>>()?;
        let (mut classes, mut present_classes) = (self.labels.classes.clone(), folds[0].present_classes.clone());
        if !self.units.is_empty() {
            classes = self.units.iter().map(|(name, _)| name.clone()).collect();
            present_classes = (0..by_task.len()).filter(|&unit| !by_task[unit].is_empty()).collect();
            by_task
                .iter_mut()
                .zip(0..)
                .for_each(|(machines, unit)| machines.iter_mut().for_each(|machine| machine.assign_class(unit)));
        }
        let (cost, kernel) = (self.settings.costs[results[0].cost_index], folds[0].kernel.clone());
        Ok(Svm::new(classes, cost, present_classes, kernel, by_task.concat(), |row| self.row(row).to_vec()))
    }

    /// Holds out the subjects of each fold in turn, choosing C among the others.
    pub fn cross_validate(&self, folds: &[Vec<usize>], progress: &dyn Progress) -> Result<HeldOutScores> {
        let evaluate_fold = |(held_out, results): (&Vec<usize>, &Vec<SearchResult>)| {
            let svm = self.fit(held_out, results)?;
            let rows = held_out.iter().flat_map(|&subject| self.labels.subject_rows(subject));
            Ok(Vec::from_iter(rows.map(|row| (row, svm.cost, svm.scores(self.row(row))))))
        };
        let results = self.workers.run(|| self.search_folds(folds, progress));
        let fold_scores = self
            .workers
            .run(|| folds.par_iter().zip(&results).with_max_len(1).map(evaluate_fold).collect::<Result<Vec<_>>>())?;
        let selected_weightings = results.iter().map(|results| self.gram.weightings[results[0].weighting].clone());
        let mut held_out = HeldOutScores {
            costs: vec![0.0; self.labels.subjects.len()],
            weightings: selected_weightings.filter(|_| self.gram.weightings.len() > 1).collect(),
            scores: vec![Vec::new(); self.labels.input_indices.len()],
        };
        for (row, cost, scores) in fold_scores.into_iter().flatten() {
            (held_out.costs[self.labels.subject_indices[row]], held_out.scores[row]) = (cost, scores);
        }
        Ok(held_out)
    }

    /// Fits on every row, choosing C across the subjects.
    pub fn fit_all(&self, progress: &dyn Progress) -> Result<Svm> {
        self.workers.run(|| self.fit(&[], &self.search_folds(&[Vec::new()], progress)[0]))
    }
}
