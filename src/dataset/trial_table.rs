//! Parser for trial tables: each row has a recording, a start time, an end time, and any user-defined columns.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use unicode_normalization::UnicodeNormalization;

use super::annotation_columns::{MILLISECOND_AFFIXES, SECOND_AFFIXES};
use super::recording_columns::{RecordingColumns, read_manifest_sheet};
use super::time_format::{TimeFormat, TimeUnit};
use super::{ClipId, Dataset, Layout, OpenOptions, Sample};
use crate::formatting::format_suggestion;
use crate::io::{Sheet, SheetRow, is_video, normalize_header};

const START_PREFIXES: [&str; 2] = ["start", "begin"];
const END_PREFIXES: [&str; 2] = ["end", "stop"];

pub(crate) struct TrialTable {
    pub header: Vec<String>,
    pub trials: Vec<TrialRow>,
    /// Has one sample per trial, which identifies its recording and its subject.
    pub dataset: Dataset,
}

pub(crate) struct TrialRow {
    /// The raw cells, one per header column.
    pub cells: Vec<String>,
    /// Start and end in seconds since the first frame, or the parse error.
    pub interval_s: Result<[f64; 2], String>,
}

/// The index and the unit of a time column.
#[derive(Clone, Copy)]
struct TimeColumn(usize, TimeUnit);

impl TimeColumn {
    fn find(sheet: &Sheet, prefixes: [&str; 2]) -> Result<Option<Self>> {
        for (units, unit) in
            [(&SECOND_AFFIXES[..], TimeUnit::Seconds), (&MILLISECOND_AFFIXES[..], TimeUnit::Milliseconds)]
        {
            let keys = Vec::from_iter(
                prefixes.iter().flat_map(|prefix| units.iter().map(move |unit| format!("{prefix}{unit}"))),
            );
            if let Some(column) = sheet.find_column(&Vec::from_iter(keys.iter().map(String::as_str)))? {
                return Ok(Some(Self(column, unit)));
            }
        }
        Ok(None)
    }

    fn read(self, row: &SheetRow, format: TimeFormat, name: &str) -> Result<f64> {
        format.parse(row.required_value(self.0, name)?, self.1, name)
    }
}

impl TrialTable {
    pub(crate) fn read(path: &Path, options: &OpenOptions) -> Result<Self> {
        let expected = "a table of trials has the columns `path`, `start_s` and `end_s`";
        ensure!(path.is_file() && !is_video(path), "{} is not a table; {expected}", path.display());
        let sheet = read_manifest_sheet(path)?
            .with_context(|| format!("{} has no `path` column; {expected}", path.display()))?;
        Self::from_sheet(&sheet, path, options).with_context(|| format!("can't use {}", path.display()))
    }

    /// Whether `sheet` has start and end columns, and no onset, apex or offset column.
    pub(super) fn matches_header(sheet: &Sheet) -> bool {
        let is_annotation_header = |name: &String| {
            ["onset", "apex", "peak", "offset"].iter().any(|boundary| normalize_header(name).starts_with(boundary))
        };
        !sheet.header.iter().any(is_annotation_header)
            && [START_PREFIXES, END_PREFIXES]
                .iter()
                .all(|&prefixes| matches!(TimeColumn::find(sheet, prefixes), Ok(Some(_))))
    }

    fn from_sheet(sheet: &Sheet, path: &Path, options: &OpenOptions) -> Result<Self> {
        let find_time_column = |prefixes: [&str; 2]| {
            TimeColumn::find(sheet, prefixes)?.with_context(|| {
                format!("the table has no column `{}_s`, with seconds since the first frame", prefixes[0])
            })
        };
        let (start, end) = (find_time_column(START_PREFIXES)?, find_time_column(END_PREFIXES)?);
        let format = TimeFormat::detect(sheet, &[start.0, end.0]);
        let (recording, subject) = (
            RecordingColumns::find(sheet)?,
            sheet.find_column(&["subject", "participant", "subjectid", "participantid"])?,
        );
        ensure!(!sheet.rows.is_empty(), "the table has no trials");

        // Spreadsheets may save columns that have neither a header nor a value.
        let is_used = |&column: &usize| {
            !sheet.header[column].is_empty() || sheet.rows.iter().any(|row| !row.raw_text(column).is_empty())
        };
        let columns = Vec::from_iter((0..sheet.header.len()).filter(is_used));
        let (mut dataset, mut trials) = (Dataset::empty(Layout::MANIFEST, path, options), Vec::new());
        dataset.sheets.push(path.into());
        for row in &sheet.rows {
            let sample = recording.read_sample(row, path, options);
            let id = ClipId::new("", row.text(subject), &sample.recording_name());
            dataset.samples.push(Sample { id, layout: Layout::MANIFEST, ..sample });
            let read_interval = || -> Result<_> {
                let (start_s, end_s) = (start.read(row, format, "start")?, end.read(row, format, "end")?);
                ensure!(start_s < end_s, "the trial ends at {end_s} s, which is not after its start at {start_s} s");
                Ok([start_s, end_s])
            };
            let cells = columns.iter().map(|&column| row.raw_text(column).into()).collect();
            trials.push(TrialRow { cells, interval_s: read_interval().map_err(|error| error.to_string()) });
        }
        Ok(Self { header: columns.iter().map(|&column| sheet.header[column].clone()).collect(), trials, dataset })
    }

    /// Returns each trial's value in `column`. Values that differ only in letter case take the first spelling.
    pub(crate) fn list_conditions(&self, column: usize) -> Vec<&str> {
        let mut spellings = HashMap::new();
        let cells = self.trials.iter().map(|trial| trial.cells[column].as_str());
        cells.map(|cell| *spellings.entry(cell.nfc().collect::<String>().to_lowercase()).or_insert(cell)).collect()
    }

    /// Finds a column by its exact name, or else by its normalized name.
    pub(crate) fn find_column(&self, name: &str) -> Result<usize> {
        let exact_match = self.header.iter().position(|header| header == name);
        exact_match
            .or(self.header.iter().position(|header| normalize_header(header) == normalize_header(name)))
            .with_context(|| {
                format!(
                    "the trials have no column `{name}`{}",
                    format_suggestion(name, self.header.iter().map(String::as_str))
                )
            })
    }
}
