//! Grid search over descriptor settings, from one pass over the frames.

pub(crate) mod compare;
mod journal;
pub(crate) mod paper;
mod selection;
mod vote_cache;

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;

use anyhow::{Result, ensure};
use ndarray::{ArrayView2, Axis, concatenate};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use selection::ModelSelection;
pub use selection::Study;
pub(crate) use vote_cache::VoteCache;

use self::journal::Journal;
use crate::dataset::Diagnostic;
use crate::descriptor::{Method, Morf};
use crate::evaluation::{self, Gram, Labels, SearchResult, Target, WorkerPool, predict_loso};
use crate::features::ColumnBlock;
use crate::formatting::{format_count, join_display};
use crate::imgproc::Size;
use crate::progress::Observer;

const MAX_SETTING_COUNT: usize = 100_000;

/// The parameter grid: each combination of values is one setting.
#[derive(Clone, Debug)]
pub(crate) struct SweepRanges {
    pub level_sets: Vec<Vec<usize>>,
    pub amplifications: Vec<f32>,
    pub columns: Vec<usize>,
    pub rows: Vec<usize>,
    pub bins: Vec<usize>,
}

impl SweepRanges {
    pub(crate) fn check(&self, crop_size: Size) -> Result<()> {
        let lengths =
            [self.level_sets.len(), self.amplifications.len(), self.columns.len(), self.rows.len(), self.bins.len()];
        let count = lengths.into_iter().fold(1, usize::saturating_mul);
        ensure!(
            (1..=MAX_SETTING_COUNT).contains(&count),
            "the ranges make {count} settings, and the limits are 1 to {MAX_SETTING_COUNT}"
        );
        self.list_settings().into_iter().try_for_each(|setting| setting.check(Some(crop_size)))
    }

    /// Lists all combinations, with the level set varying slowest.
    pub(crate) fn list_settings(&self) -> Vec<Morf> {
        let mut settings = Vec::new();
        for levels in &self.level_sets {
            for &amplify in &self.amplifications {
                for grid in
                    self.columns.iter().flat_map(|&columns| self.rows.iter().map(move |&rows| Size::new(columns, rows)))
                {
                    settings.extend(self.bins.iter().map(|&bins| Morf {
                        levels: levels.clone(),
                        grid,
                        bins,
                        amplify,
                        ..Default::default()
                    }));
                }
            }
        }
        settings
    }
}

/// The result of nested leave-one-subject-out cross-validation for one setting.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub setting: Morf,
    /// Indexed by held-out subject.
    pub choices: Vec<SearchResult>,
    /// Indexed by row.
    pub predicted: Vec<usize>,
    #[serde(default, rename = "fits_cut_short")]
    pub unconverged_fit_count: usize,
}

impl Trial {
    pub fn run(
        setting: Morf,
        features: ArrayView2<f32>,
        labels: &Labels,
        classifier: &evaluation::Hyperparameters,
    ) -> Self {
        let all_columns = ColumnBlock { columns: 0..features.ncols(), descriptor: "morf" };
        let gram = Gram::new(labels.reorder_rows(features).view(), &[all_columns], classifier);
        let (choices, predicted) = predict_loso(&gram, labels, classifier);
        Self { setting, choices, predicted, unconverged_fit_count: gram.unconverged_fit_count() }
    }
}

/// Evaluates each setting that is not in the `journal`, and appends its trial there.
pub(crate) fn run_sweep(
    cache: &VoteCache,
    ranges: &SweepRanges,
    classifier: &evaluation::Hyperparameters,
    journal: File,
    observer: &dyn Observer,
) -> Result<Study> {
    let labels = Labels::for_loso(&cache.rows, Target::Classes)?;
    let journal = Journal::read(journal, cache.compute_fingerprint(classifier)?, &labels, classifier.costs.len());
    let settings = ranges.list_settings();
    let group_count = settings.len() / ranges.level_sets.len();
    let finished_count = settings.iter().filter(|setting| journal.find_trial(setting).is_some()).count();
    if finished_count > 0 {
        observer.report_diagnostic(&Diagnostic::note(format!(
            "resuming: {finished_count} of {} done",
            format_count(settings.len(), "setting")
        )));
    }
    observer.start("settings", settings.len() - finished_count);
    // Settings that differ only in their levels form a group, which computes each level's histograms once.
    let run_group = |group_index: usize| -> Result<Vec<(usize, Trial)>> {
        let (mut histograms, mut trials) = (BTreeMap::new(), Vec::new());
        for (index, setting) in settings.iter().enumerate().skip(group_index).step_by(group_count) {
            if let Some(trial) = journal.find_trial(setting) {
                trials.push((index, trial.clone()));
                continue;
            }
            for &level in &setting.levels {
                if let Entry::Vacant(entry) = histograms.entry(level) {
                    entry.insert(cache.compute_histograms(level, setting)?);
                }
            }
            let level_histograms: Vec<_> = setting.levels.iter().map(|level| histograms[level].view()).collect();
            let trial =
                Trial::run(setting.clone(), concatenate(Axis(1), &level_histograms)?.view(), &labels, classifier);
            journal.append(&trial)?;
            observer.step();
            trials.push((index, trial));
        }
        Ok(trials)
    };
    let workers = WorkerPool::for_searches(labels.input_indices.len(), classifier)?;
    let trials =
        workers.run(|| (0..group_count).into_par_iter().with_max_len(1).map(run_group).collect::<Result<Vec<_>>>());
    observer.finish();
    let mut trials = trials?.concat();
    trials.sort_by_key(|(index, _)| *index);
    Ok(Study { labels, trials: trials.into_iter().map(|(_, trial)| trial).collect(), costs: classifier.costs.clone() })
}

/// Formats levels as `2+3`, because a spreadsheet would parse `2,3` as a number.
pub(crate) fn format_levels(levels: &[usize]) -> String {
    join_display(levels, "+")
}
