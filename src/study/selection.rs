//! Model selection over the trials of a sweep: by test accuracy (optimistic), and by nested cross-validation.

use std::io::Write;

use anyhow::Result;

use super::Trial;
use crate::descriptor::Morf;
use crate::evaluation::{ClassSummary, ConfusionMatrix, Labels, Metrics, format_convergence_warning};
use crate::imgproc::math::argmax;

pub struct Study {
    pub labels: Labels,
    pub trials: Vec<Trial>,
    pub costs: Vec<f64>,
}

pub struct ModelSelection<'a> {
    /// The trial with the highest test accuracy; the first in a tie.
    pub best: &'a Trial,
    /// The scores of `best`, which are biased upwards by selection on the test subjects.
    pub optimistic: ClassSummary,
    /// The scores when each fold selects the setting and C on its training subjects.
    pub nested: ClassSummary,
    /// The setting selected in each fold.
    pub fold_settings: Vec<&'a Morf>,
}

impl Study {
    pub fn compute_scores(&self, trial: &Trial) -> Metrics {
        let pairs = self.labels.class_indices.iter().copied().zip(trial.predicted.iter().copied());
        ConfusionMatrix::new(self.labels.classes.len(), pairs).counts().scores()
    }

    pub fn convergence_warning(&self) -> Option<String> {
        format_convergence_warning(self.trials.iter().map(|trial| trial.unconverged_fit_count).sum())
    }

    /// Selects among the settings that satisfy `include`. Panics if there is none.
    pub fn select(&self, include: impl Fn(&Morf) -> bool) -> ModelSelection<'_> {
        let trials: Vec<&Trial> = self.trials.iter().filter(|trial| include(&trial.setting)).collect();
        let best = trials[argmax(trials.iter().map(|trial| self.compute_scores(trial).accuracy))];
        let select_for_fold =
            |subject: usize| trials[argmax(trials.iter().map(|trial| trial.choices[subject].correct_count))];
        let fold_trials: Vec<&Trial> = (0..self.labels.subjects.len()).map(select_for_fold).collect();
        ModelSelection {
            best,
            optimistic: self.summarize_folds(&vec![best; fold_trials.len()]),
            nested: self.summarize_folds(&fold_trials),
            fold_settings: fold_trials.iter().map(|trial| &trial.setting).collect(),
        }
    }

    /// Scores the predictions of `by_subject[subject]` for each subject.
    fn summarize_folds(&self, by_subject: &[&Trial]) -> ClassSummary {
        let rows: Vec<usize> = (0..self.labels.input_indices.len()).collect();
        let predicted: Vec<_> =
            rows.iter().map(|&row| by_subject[self.labels.subject_indices[row]].predicted[row]).collect();
        let costs: Vec<_> = by_subject
            .iter()
            .enumerate()
            .map(|(subject, trial)| self.costs[trial.choices[subject].cost_index])
            .collect();
        ClassSummary::new(&self.labels, &rows, &predicted, &costs)
    }

    /// Writes one row per setting.
    pub fn write_csv(&self, file: &mut dyn Write) -> Result<()> {
        let mut csv = csv::Writer::from_writer(file);
        csv.write_record(["levels", "amplify", "gx", "gy", "bins", "accuracy", "macro_f1", "weighted_f1", "uar"])?;
        for trial in &self.trials {
            let Morf { levels, grid, bins, amplify, .. } = &trial.setting;
            csv.serialize((
                super::format_levels(levels),
                amplify.to_string(),
                grid.width,
                grid.height,
                bins,
                self.compute_scores(trial).values(),
            ))?;
        }
        Ok(csv.flush()?)
    }
}
