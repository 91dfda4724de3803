//! An append-only log of finished trials, one JSON line each, from which an interrupted sweep resumes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};

use anyhow::{Context, Result};

use super::Trial;
use crate::descriptor::Morf;
use crate::evaluation::Labels;

pub(crate) struct Journal {
    file: File,
    /// Fingerprint of the data and the classifier. Lines with a different fingerprint are ignored.
    fingerprint: String,
    finished_trials: HashMap<String, Trial>,
}

fn format_key(setting: &Morf) -> String {
    format!("{setting:?}")
}

impl Journal {
    pub(crate) fn read(file: File, fingerprint: String, labels: &Labels, cost_count: usize) -> Self {
        let is_valid = |trial: &Trial| {
            (trial.choices.len(), trial.predicted.len()) == (labels.subjects.len(), labels.input_indices.len())
                && trial.choices.iter().all(|choice| choice.cost_index < cost_count)
                && trial.predicted.iter().all(|&class| class < labels.classes.len())
        };
        // A line truncated by process termination fails to parse, and its trial is run again.
        let lines = BufReader::new(&file).split(b'\n').map_while(Result::ok);
        let entries = lines.filter_map(|line| serde_json::from_slice::<(String, Trial)>(&line).ok());
        let matching =
            entries.filter(|(entry_fingerprint, trial)| *entry_fingerprint == fingerprint && is_valid(trial));
        let finished_trials = matching.map(|(_, trial)| (format_key(&trial.setting), trial)).collect();
        Self { file, fingerprint, finished_trials }
    }

    pub(crate) fn find_trial(&self, setting: &Morf) -> Option<&Trial> {
        self.finished_trials.get(&format_key(setting))
    }

    pub(crate) fn append(&self, trial: &Trial) -> Result<()> {
        // A single write in append mode, so that threads don't interleave. The leading newline terminates any truncated
        // line.
        let line = format!("\n{}", serde_json::to_string(&(&self.fingerprint, trial))?);
        (&self.file).write_all(line.as_bytes()).context("can't write the sweep's progress")
    }
}
