//! Evaluation protocols: how subjects are split into training and test sets.

use anyhow::{Result, ensure};

use super::{HeldOutScores, INNER_FOLD_COUNT, Labels, MAX_INNER_SUBJECTS, Pool, Svm, Trainer, Weighting};
use crate::formatting::format_list;
use crate::progress::Progress;

#[derive(Clone, Copy)]
pub enum Protocol<'a> {
    /// Leave one subject out.
    Loso,
    /// Leave one dataset out.
    Lodo,
    /// A held-out test set that has passed [`Pool::align_test_set`].
    Test(&'a Pool),
}

impl<'a> Protocol<'a> {
    pub fn name(self) -> String {
        let name = match self {
            Self::Loso => "nested leave-one-subject-out",
            Self::Lodo => "nested leave-one-dataset-out",
            Self::Test(_) => "held-out test set",
        };
        name.into()
    }

    pub fn test_pool(self, training: &'a Pool) -> &'a Pool {
        if let Self::Test(test) = self { test } else { training }
    }

    /// The warnings on the training and the test data.
    pub(super) fn list_warnings(self, training: &'a Pool) -> Vec<String> {
        let test_warnings = if let Self::Test(test) = self { test.list_warnings() } else { Vec::new() };
        [Vec::from_iter(self.test_pool(training).selection_bias_warning()), training.list_warnings(), test_warnings]
            .concat()
    }

    /// The subjects that each fold holds out of a pool. Datasets that share their people count as one.
    fn list_folds(self, pool: &Pool, labels: &Labels) -> Result<Vec<Vec<usize>>> {
        let rows: Vec<usize> = (0..labels.input_indices.len()).collect();
        let dataset_keys: Vec<_> = labels
            .group_by_subject(&rows)
            .map(|rows| pool.rows[labels.input_indices[rows[0]]].id.person_key().0)
            .collect();
        let by_dataset: Vec<_> = Vec::from_iter(0..dataset_keys.len())
            .chunk_by(|&a, &b| dataset_keys[a] == dataset_keys[b])
            .map(Vec::from)
            .collect();
        ensure!(
            !matches!(self, Self::Lodo) || by_dataset.len() > 1,
            "all clips are of one dataset's people; --lodo takes at least two, as several inputs or in a `dataset` column"
        );
        Ok(match self {
            Self::Loso => labels.list_loso_folds(),
            Self::Lodo => by_dataset,
            Self::Test(_) => vec![Vec::new()],
        })
    }

    /// Numbered subjects may recur across datasets, but a name such as `anna` in two is probably one person.
    fn check_duplicate_names(self, pool: &Pool) -> Result<Option<String>> {
        let mut check = pool.leakage_check();
        if let Self::Test(test) = self {
            check.rows.extend(&test.rows);
        }
        let duplicate_names = check.find_duplicate_names();
        let names = format_list(&duplicate_names, 5);
        let is_numbered = |name: &String| name.contains(|character: char| character.is_ascii_digit());
        ensure!(
            matches!(self, Self::Test(_)) || duplicate_names.iter().all(is_numbered),
            "the same names are in several datasets ({names}), so one person may be on both sides of a fold; give the \
             same people one `dataset`, and other people other names"
        );
        let warning = format!(
            "The same names are in several datasets ({names}), and count as different people. If they are the same \
             people, both sides of a fold have them and the score is too high: give them one `dataset`."
        );
        Ok((!duplicate_names.is_empty()).then_some(warning))
    }

    /// Scores the rows of `test_labels`, which equal `labels` unless there is a test set. Appends to `warnings` on the
    /// selection of C.
    pub(super) fn run(
        self,
        trainer: &Trainer,
        pool: &Pool,
        [labels, test_labels]: [&Labels; 2],
        warnings: &mut Vec<String>,
        progress: &dyn Progress,
    ) -> Result<HeldOutScores> {
        let folds = self.list_folds(pool, labels)?;
        warnings.extend(self.check_duplicate_names(pool)?);
        let held_out = match self {
            Self::Test(test) => score_test_set(&trainer.fit_all(progress)?, test, test_labels),
            _ => trainer.cross_validate(&folds, progress)?,
        };
        let training_subject_counts =
            || folds.iter().map(|held_out_subjects| labels.subjects.len() - held_out_subjects.len());
        if training_subject_counts().any(|count| count < 2) {
            warnings.push("C can't be cross-validated on one training subject, so the middle value was used.".into());
        }
        if training_subject_counts().any(|count| count > MAX_INNER_SUBJECTS) {
            warnings.push(format!("With more than {MAX_INNER_SUBJECTS} training subjects, C is chosen on {INNER_FOLD_COUNT} folds of subjects."));
        }
        warnings.extend(describe_modal_weighting(&held_out.weightings));
        warnings.extend(trainer.gram.convergence_warning());
        Ok(held_out)
    }
}

fn score_test_set(svm: &Svm, test: &Pool, labels: &Labels) -> HeldOutScores {
    let scores = labels.input_indices.iter().map(|&row| svm.scores(&test.values.row(row).to_vec())).collect();
    HeldOutScores { costs: vec![svm.cost; labels.subjects.len()], weightings: Vec::new(), scores }
}

fn describe_modal_weighting(by_fold: &[Weighting]) -> Option<String> {
    let count_folds = |weighting: &&Weighting| by_fold.iter().filter(|other| other == weighting).count();
    let mode = by_fold.iter().max_by_key(count_folds)?;
    let weights = Vec::from_iter(mode.0.iter().map(|(name, weight)| format!("{name} {weight:.2}")));
    Some(format!(
        "Each fold chose the descriptors' weights on its training subjects; {} of {} took {}.",
        count_folds(&mode),
        by_fold.len(),
        weights.join(", ")
    ))
}
