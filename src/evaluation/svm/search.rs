//! Selects C and the descriptor weights for each fold, by an inner cross-validation over its training subjects.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::fold::Fold;
use super::kernel::{Gram, KernelMatrix};
use super::{CountTable, Criterion, Hyperparameters, Labels};
use crate::imgproc::math::argmax;
use crate::progress::{NoProgress, Progress};

/// Nested LOSO is quadratic in the number of subjects. Above this count, the inner folds are groups of subjects.
pub(crate) const MAX_INNER_SUBJECTS: usize = 70;
pub(crate) const INNER_FOLD_COUNT: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SearchResult {
    /// An index into `Hyperparameters::costs`.
    pub cost_index: usize,
    /// An index into the candidate weightings.
    #[serde(default)]
    pub weighting: usize,
    /// The number of training clips that the inner cross-validation classified correctly.
    #[serde(rename = "hits")]
    pub correct_count: usize,
}

/// The subjects that are excluded from an inner fit, and the subset on which it is validated.
struct InnerFold {
    held_out: Vec<usize>,
    validation: Vec<usize>,
}

fn list_inner_folds(subject_count: usize, outer: &[usize]) -> Vec<InnerFold> {
    let is_grouped = subject_count - outer.len() > MAX_INNER_SUBJECTS;
    let group_index = |subject: usize| if is_grouped { subject % INNER_FOLD_COUNT } else { subject };
    // A test subject's whole group is excluded, so that all subjects of the group share one search.
    let is_excluded = |subject: &usize| {
        outer.contains(subject)
            || matches!(outer, &[test_subject] if group_index(test_subject) == group_index(*subject))
    };
    let (excluded, training_subjects): (Vec<usize>, Vec<usize>) = (0..subject_count).partition(is_excluded);
    let mut groups = BTreeMap::<usize, Vec<usize>>::new();
    training_subjects.into_iter().for_each(|subject| groups.entry(group_index(subject)).or_default().push(subject));
    let build_fold = |validation: Vec<usize>| {
        let mut held_out = [&excluded[..], &validation].concat();
        held_out.sort_unstable();
        InnerFold { held_out, validation }
    };
    if groups.len() < 2 { Vec::new() } else { groups.into_values().map(build_fold).collect() }
}

/// A result for each of the `outer` folds, which are lists of test subjects. Ties go to the first weighting, and then
/// to the smallest C.
pub(crate) fn search_hyperparameters(
    gram: &Gram,
    labels: &Labels,
    settings: &Hyperparameters,
    outer: &[Vec<usize>],
    progress: &dyn Progress,
) -> Vec<SearchResult> {
    // The model without subjects a and b serves both the fold of a and the fold of b.
    let mut outer_folds = BTreeMap::<Vec<usize>, Vec<(usize, Vec<usize>)>>::new();
    for (fold, test_subjects) in outer.iter().enumerate() {
        for InnerFold { held_out, validation } in list_inner_folds(labels.subjects.len(), test_subjects) {
            outer_folds.entry(held_out).or_default().push((fold, validation));
        }
    }
    progress.start("folds", outer_folds.len());
    let evaluate_inner_fold =
        |buffer: &mut KernelMatrix, (held_out, outer_folds): (Vec<usize>, Vec<(usize, Vec<usize>)>)| {
            let rows: Vec<usize> = held_out.iter().flat_map(|&subject| labels.subject_rows(subject)).collect();
            let predict_rows = |weighting| {
                Fold::new(gram, labels, settings, &held_out, weighting).predict(&rows, &settings.costs, buffer)
            };
            let by_candidate = Vec::from_iter((0..gram.weightings.len()).flat_map(predict_rows));
            let count_predictions = |validation: &[usize], predicted: &[usize]| {
                let pairs =
                    rows.iter().zip(predicted).filter(|(row, _)| validation.contains(&labels.subject_indices[**row]));
                CountTable::new(
                    labels.classes.len(),
                    pairs.map(|(&row, &class)| ([labels.class_indices[row]], [class])),
                )
            };
            progress.step();
            outer_folds
                .iter()
                .map(|(fold, validation)| {
                    (*fold, by_candidate.iter().map(|predicted| count_predictions(validation, predicted)).collect())
                })
                .collect()
        };
    let fold_counts: Vec<Vec<(usize, Vec<CountTable>)>> =
        Vec::from_iter(outer_folds).into_par_iter().map_init(KernelMatrix::default, evaluate_inner_fold).collect();
    progress.finish();

    let mut by_fold = vec![Vec::new(); outer.len()];
    fold_counts.into_iter().flatten().for_each(|(fold, by_candidate)| by_fold[fold].push(by_candidate));
    let cost_count = settings.costs.len();
    let select_candidate = |inner_counts: Vec<Vec<CountTable>>| {
        // Cross-validation requires at least two training subjects.
        if inner_counts.is_empty() {
            return SearchResult { cost_index: cost_count / 2, weighting: 0, correct_count: 0 };
        }
        let totals: Vec<CountTable> = (0..gram.weightings.len() * cost_count)
            .map(|candidate| CountTable::sum(inner_counts.iter().map(|counts| &counts[candidate])))
            .collect();
        let count_correct = |counts: &CountTable| counts.0.iter().map(|count| count.true_positives).sum();
        let compute_criterion = |counts: &CountTable| match settings.criterion {
            Criterion::Accuracy => counts.scores().accuracy,
            Criterion::Uf1 => counts.scores().macro_f1,
            Criterion::F1 => counts.0[0].f1(),
        };
        let criteria = Vec::from_iter(totals.iter().map(compute_criterion));
        let (best, preferred) = (argmax(&criteria), argmax(&criteria[..cost_count]));
        // The one-standard-error rule: another weighting must exceed the preferred one by more than the noise.
        let clip_count: usize = totals[best].0.iter().map(|count| count.actual).sum();
        let standard_error = (criteria[best] * (1.0 - criteria[best]) / clip_count as f64).sqrt();
        let best = if !settings.weights.is_empty() && criteria[best] - criteria[preferred] < standard_error {
            preferred
        } else {
            best
        };
        SearchResult {
            cost_index: best % cost_count,
            weighting: best / cost_count,
            correct_count: count_correct(&totals[best]),
        }
    };
    by_fold.into_iter().map(select_candidate).collect()
}

/// Nested LOSO with the SMO solver only. Returns each subject's search result and each row's predicted class.
pub fn predict_loso(gram: &Gram, labels: &Labels, settings: &Hyperparameters) -> (Vec<SearchResult>, Vec<usize>) {
    let results = search_hyperparameters(gram, labels, settings, &labels.list_loso_folds(), &NoProgress);
    let mut matrix = KernelMatrix::default();
    let mut predicted = vec![0; labels.input_indices.len()];
    for (subject, result) in results.iter().enumerate() {
        let rows: Vec<usize> = labels.subject_rows(subject).collect();
        let by_cost = Fold::new(gram, labels, settings, &[subject], result.weighting).predict(
            &rows,
            &settings.costs[..=result.cost_index],
            &mut matrix,
        );
        rows.iter().zip(&by_cost[result.cost_index]).for_each(|(&row, &class)| predicted[row] = class);
    }
    (results, predicted)
}
