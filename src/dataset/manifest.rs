//! Parser for manifests: tables that list a user's clips.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::annotation_columns::{AnnotationColumns, KindColumn, PersonColumn};
use super::decision::ReviewColumns;
use super::recording_columns::{RecordingColumns, read_manifest_sheet, require_single_line};
use super::sheet_format::ACTION_UNITS;
use super::{ClipId, Dataset, Decision, Diagnostic, Layout, OpenOptions, Sample};
use super::{TrialTable, get_file_name, normalize_spelling, require_unambiguous_subjects};
use crate::formatting::format_count;
use crate::io::{Sheet, SheetRow, resolve_path};

struct ManifestColumns {
    recording: RecordingColumns,
    dataset: Option<usize>,
    subject: Option<usize>,
    clip: Option<usize>,
    label: Option<usize>,
    units: Option<usize>,
    annotations: AnnotationColumns,
    kind: KindColumn,
    review: ReviewColumns,
}

pub(crate) fn open(path: &Path, options: &OpenOptions) -> Result<Dataset> {
    ensure!(
        options.annotations.is_none(),
        "--annotations doesn't apply to a manifest, which contains its own annotations"
    );
    let sheet = &read_manifest_sheet(path)?.with_context(|| {
        format!(
            "{} has no `path` column, so it is not a manifest; this command needs frames: for a published dataset, name the directory",
            path.display()
        )
    })?;
    ensure!(
        !(options.include_macro && TrialTable::matches_header(sheet)),
        "{} has the columns of a table of trials, which `morf trials` summarizes; if its rows are expressions, name their \
         time columns `onset_s` and `offset_s`",
        path.display()
    );
    let columns = ManifestColumns::find(sheet).with_context(|| format!("can't read {}", path.display()))?;
    let mut samples: Vec<_> = sheet.rows.iter().map(|row| columns.read_sample(row, path, options)).collect();
    require_unambiguous_subjects(samples.iter().map(|sample| &sample.id))?;
    let recordings: Vec<PathBuf> = samples.iter().map(|sample| resolve_path(&sample.path)).collect();
    assign_clip_names(&mut samples, &recordings, path.parent().unwrap_or(path));
    reject_missing_onsets(&mut samples, &recordings);
    normalize_spelling(samples.iter_mut().map(|sample| &mut sample.label));

    let mut dataset = Dataset::empty(Layout::MANIFEST, path, options);
    dataset.sheets.push(path.into());
    for (sample, row) in samples.into_iter().zip(&sheet.rows) {
        if matches!(columns.review.read_decision(row), Ok(Some(Decision::Rejected))) {
            dataset.empty_recordings.push(Sample { annotations: Default::default(), times_s: [None; 3], ..sample });
        } else {
            dataset.add_sample(sample);
        }
    }
    if !dataset.empty_recordings.is_empty() {
        ensure!(
            options.include_macro || dataset.empty_recordings.len() < sheet.rows.len(),
            "every event of {} is rejected",
            path.display()
        );
        dataset.diagnostics.push(Diagnostic::note(format!(
            "skipping {}",
            format_count(dataset.empty_recordings.len(), "rejected event")
        )));
    }
    dataset.reject_duplicates();
    let unused_columns =
        sheet.header.iter().enumerate().filter(|(column, name)| !name.is_empty() && !columns.contains(*column));
    let unused_columns: Vec<_> = unused_columns.map(|(_, name)| name.as_str()).collect();
    if !unused_columns.is_empty() {
        dataset
            .diagnostics
            .push(Diagnostic::note(format!("the manifest's other columns are ignored: {}", unused_columns.join(", "))));
    }
    Ok(dataset)
}

impl ManifestColumns {
    fn find(sheet: &Sheet) -> Result<Self> {
        Ok(Self {
            recording: RecordingColumns::find(sheet)?,
            dataset: sheet.find_column(&["dataset"])?,
            subject: sheet.find_column(&["subject"])?,
            clip: sheet.find_column(&["clip"])?,
            label: sheet.find_column(&["label", "emotion"])?,
            units: sheet.find_column(ACTION_UNITS)?,
            annotations: AnnotationColumns::find(sheet)?,
            kind: KindColumn::find(sheet),
            review: ReviewColumns::find(sheet)?,
        })
    }

    fn contains(&self, column: usize) -> bool {
        let RecordingColumns { path, fps, person: PersonColumn(person), neutral } = self.recording;
        let ReviewColumns { decision, coding } = self.review;
        let used_columns = [
            path,
            fps,
            person,
            neutral,
            decision,
            coding,
            self.dataset,
            self.subject,
            self.clip,
            self.label,
            self.units,
            self.kind.0,
        ];
        used_columns.contains(&Some(column)) || self.annotations.contains_column(column)
    }

    fn read_sample(&self, row: &SheetRow, manifest: &Path, options: &OpenOptions) -> Sample {
        let mut sample = Sample {
            id: ClipId::new(row.text(self.dataset), row.text(self.subject), row.text(self.clip)),
            label: row.text(self.label).into(),
            ..self.recording.read_sample(row, manifest, options)
        };
        let read_cells = || -> Result<_> {
            require_single_line(row, &[self.subject, self.clip, self.label])?;
            let is_accepted = self.review.read_decision(row)? == Some(Decision::Accepted);
            let units = row.value(self.units).or(row.value(self.review.coding).filter(|_| is_accepted));
            Ok((self.annotations.read(row)?, self.kind.read(row)?, units.map(String::from)))
        };
        match read_cells() {
            Ok(cells) => ((sample.annotations, sample.times_s), sample.kind, sample.units) = cells,
            Err(error) => sample.reject(error.to_string()),
        }
        sample
    }
}

/// Gives each unnamed clip its recording's file stem, or its relative path if a subject has two recordings with that
/// stem. Later expressions of a recording get the suffixes `#2`, `#3` and so on.
fn assign_clip_names(samples: &mut [Sample], recordings: &[PathBuf], directory: &Path) {
    let get_stem =
        |path: &Path| if path.is_file() { get_file_name(&path.with_extension("")) } else { get_file_name(path) };
    let mut recordings_by_name = HashMap::<_, HashSet<&PathBuf>>::new();
    for (sample, recording) in samples.iter().zip(recordings) {
        recordings_by_name.entry((sample.id.person_key(), get_stem(&sample.path))).or_default().insert(recording);
    }
    let (mut events_by_recording, mut assigned_names) =
        (HashMap::<_, (usize, HashMap<_, usize>)>::new(), HashSet::new());
    for (sample, recording) in samples.iter_mut().zip(recordings) {
        let (row_count, event_indices) = events_by_recording.entry(recording).or_default();
        let event_key = (sample.annotations.clone(), sample.times_s.map(|time| time.map(f64::to_bits)), sample.person);
        // A repeated row gets the same name, and is later rejected as a duplicate.
        let event_index = *event_indices.entry(event_key).or_insert(*row_count);
        let is_new = event_index == *row_count;
        *row_count += 1;
        if sample.id.clip.is_empty() {
            let (name, relative_path) =
                (get_stem(&sample.path), sample.path.strip_prefix(directory).unwrap_or(&sample.path));
            let is_ambiguous = recordings_by_name[&(sample.id.person_key(), name.clone())].len() > 1;
            let name = if is_ambiguous { relative_path.display().to_string() } else { name };
            sample.id.clip = if event_index == 0 { name } else { format!("{name}#{}", event_index + 1) };
        } else if !assigned_names.insert((recording, sample.id.clip.clone())) && is_new {
            // The `clip` column holds a recording name, as in the output of `spot`.
            sample.id.clip = format!("{}#{}", sample.id.clip, event_index + 1);
        }
    }
}

/// A blank onset defaults to the first frame, which is invalid if an earlier expression is annotated in the same
/// recording.
fn reject_missing_onsets(samples: &mut [Sample], recordings: &[PathBuf]) {
    // The frame times are not known yet, so frame numbers and seconds are compared separately.
    let get_boundaries = |Sample { annotations, times_s, .. }: &Sample| {
        let frames = [annotations.onset, annotations.apex.frame(), annotations.offset];
        [frames.map(|frame| frame.map(|frame| frame as f64)), *times_s]
    };
    let mut earliest_ends = HashMap::<_, f64>::new();
    for (sample, recording) in samples.iter().zip(recordings) {
        for (unit_index, [onset, apex, offset]) in get_boundaries(sample).into_iter().enumerate() {
            if let Some(end) = onset.and(offset.or(apex)) {
                earliest_ends
                    .entry((recording, sample.person, unit_index))
                    .and_modify(|earliest| *earliest = earliest.min(end))
                    .or_insert(end);
            }
        }
    }
    for (sample, recording) in samples.iter_mut().zip(recordings) {
        let follows_another = |(unit_index, [_, apex, offset]): (usize, [Option<f64>; 3])| {
            earliest_ends.get(&(recording, sample.person, unit_index)).is_some_and(|&end| apex.or(offset) > Some(end))
        };
        let boundaries = get_boundaries(sample);
        if boundaries.iter().all(|[onset, ..]| onset.is_none())
            && boundaries.into_iter().enumerate().any(follows_another)
        {
            sample.reject(
                "the onset is blank, and can't be the first frame, since another expression comes before".into(),
            );
        }
    }
}
