//! Parser for the coding sheets of the published datasets.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::annotations::parse_frame_number;
use super::corpus::MatchedClip;
use super::names::normalize_clip_name;
use super::sheet_format::*;
use super::{Apex, Camera, Diagnostic, ExpressionKind, FrameAnnotations, SHEET_LIMITS, Task, format_origin};
use crate::io::{Sheet, SheetRow};

/// One annotated expression.
#[derive(Clone)]
pub(crate) struct SheetEntry {
    pub subject: u32,
    pub recording: String,
    /// The clip name, if it differs from the recording name.
    pub clip: Option<String>,
    /// 1-based index among the expressions with the same clip name.
    pub event_number: usize,
    pub label: String,
    pub kind: Option<ExpressionKind>,
    pub action_units: Option<String>,
    pub annotations: Result<FrameAnnotations, String>,
    pub repair: Option<String>,
    pub origin: String,
}

#[derive(Default)]
pub(crate) struct CodingSheet {
    pub entries: Vec<SheetEntry>,
    pub files: Vec<PathBuf>,
    pub diagnostics: Vec<Diagnostic>,
}

impl SheetEntry {
    fn new(EntryNames { subject, recording, clip }: EntryNames, label: String, origin: String) -> Self {
        let annotations = Ok(FrameAnnotations::default());
        Self {
            subject,
            recording,
            clip,
            event_number: 1,
            label,
            kind: None,
            action_units: None,
            annotations,
            repair: None,
            origin,
        }
    }

    fn key(&self) -> (u32, String) {
        (self.subject, normalize_clip_name(self.clip.as_ref().unwrap_or(&self.recording)))
    }
}

impl CodingSheet {
    /// For a corpus without a coding sheet: each clip is a whole recording, labelled by its path.
    pub(crate) fn from_paths(clips: &[MatchedClip]) -> Self {
        let to_entry = |clip: &MatchedClip| {
            let label = (clip.scheme.parse_label)(&clip.path);
            SheetEntry::new(
                EntryNames { subject: clip.subject, recording: clip.name.clone(), clip: None },
                label,
                String::new(),
            )
        };
        let mut entries: Vec<_> = clips.iter().map(to_entry).collect();
        entries.sort_by_key(|entry| entry.subject);
        Self { entries, ..Self::default() }
    }

    /// Returns `None` if the file has no worksheet that matches `format` and `camera`.
    pub(crate) fn read(path: &Path, format: &SheetFormat, camera: Camera, task: Task) -> Result<Option<Self>> {
        let mut sheets = Sheet::read(path, SHEET_LIMITS, format.required)?;
        if let Some(default_header) = format.default_header {
            sheets.iter_mut().for_each(|sheet| sheet.insert_header(default_header));
        }
        let parse_sheet = |sheet| Self::from_sheet(path, sheet, format, task);
        (format.select_worksheet)(&sheets, path, camera)
            .map(parse_sheet)
            .transpose()
            .with_context(|| format!("can't read {}", path.display()))
    }

    fn from_sheet(path: &Path, sheet: &Sheet, format: &SheetFormat, task: Task) -> Result<Self> {
        let label_keys = if task == Task::Objective { OBJECTIVE } else { EMOTION };
        let [subject, recording, onset, apex, offset, label, action_units, kind] =
            [format.subject, format.recording, ONSET, APEX, OFFSET, label_keys, ACTION_UNITS, KIND]
                .map(|keys| sheet.find_column(keys));
        let [onset2, offset2] = format.second_event.map(|keys| sheet.find_column(keys));
        let (subject, recording, apex, label, action_units, kind) =
            (subject?, recording?, apex?, label?, action_units?, kind?);
        let (first_event, second_event) = ([onset?, offset?], [onset2?, offset2?]);
        let (mut coding, mut name_counts) = (Self { files: vec![path.into()], ..Self::default() }, HashMap::new());
        for row in &sheet.rows {
            let origin = format_origin(path, row);
            let mut add_note = |message| {
                coding.diagnostics.push(Diagnostic { location: Some(origin.clone()), ..Diagnostic::note(message) })
            };
            let (subject_cell, file_cell, onset) = (row.text(subject), row.text(recording), row.text(first_event[0]));
            let Some(names) = (format.parse_names)(subject_cell, file_cell, onset).filter(|_| !file_cell.is_empty())
            else {
                if first_event.iter().any(|&column| row.value(column).is_some()) && !file_cell.is_empty() {
                    bail!(
                        "row {}: the subject `{subject_cell}` and the name `{file_cell}` don't match this dataset's naming scheme",
                        row.number
                    );
                } else if parse_subject_number(subject_cell).is_some() && !onset.is_empty() {
                    bail!("row {} has no file name", row.number);
                } else if !subject_cell.is_empty() || !file_cell.is_empty() {
                    add_note("skipped: the row names no clip".into());
                }
                continue;
            };
            let mut entry =
                SheetEntry::new(names, convert_roman_numeral(row.text(label).to_lowercase()), origin.clone());
            (entry.action_units, entry.kind) =
                (row.value(action_units).map(String::from), ExpressionKind::parse(row.text(kind)));
            if let Some(class) = format.parse_class.map(|parse_class| parse_class(file_cell)) {
                if !entry.label.is_empty() && entry.label != class {
                    add_note(format!(
                        "the Emotion cell of {file_cell} says {}; the class is the one in its name, {class}",
                        entry.label
                    ));
                }
                entry.label = class.into();
            }
            if entry.clip.is_some() {
                entry.event_number = *name_counts.entry(entry.key()).and_modify(|count| *count += 1).or_insert(1);
            }
            let has_second_event =
                second_event.iter().any(|&column| parse_frame_number(row.text(column)).is_some_and(|frame| frame > 0));
            for (event_index, interval_columns) in
                [first_event, second_event].into_iter().take(1 + usize::from(has_second_event)).enumerate()
            {
                let repaired = parse_annotations(row, interval_columns, apex)
                    .and_then(|mut annotations| Ok(((format.repair_annotations)(&mut annotations)?, annotations)));
                let repair = repaired.as_ref().ok().and_then(|(repair, _)| repair.clone());
                let annotations = repaired.map(|(_, annotations)| annotations).map_err(|error| error.to_string());
                coding.entries.push(SheetEntry {
                    event_number: entry.event_number + event_index,
                    annotations,
                    repair,
                    ..entry.clone()
                });
            }
        }
        Ok(coding)
    }

    pub(crate) fn has_labels(&self) -> bool {
        self.entries.iter().any(|entry| !entry.label.is_empty())
    }

    /// Replaces each entry's label with that of the matching entry in `other`, or with an empty label.
    pub(crate) fn merge_labels(&mut self, other: Self) {
        let labels: HashMap<_, _> = other.entries.into_iter().map(|entry| (entry.key(), entry.label)).collect();
        self.entries.iter_mut().for_each(|entry| entry.label = labels.get(&entry.key()).cloned().unwrap_or_default());
        self.files.extend(other.files);
    }
}

/// Converts the Roman numerals of CAS(ME)³'s objective classes to digits.
fn convert_roman_numeral(label: String) -> String {
    let numerals = ["i", "ii", "iii", "iv", "v", "vi", "vii"];
    numerals.iter().position(|numeral| *numeral == label).map_or(label, |index| (index + 1).to_string())
}

fn parse_annotations(
    row: &SheetRow,
    [onset, offset]: [Option<usize>; 2],
    apex: Option<usize>,
) -> Result<FrameAnnotations> {
    let (onset, offset) = (row.required_value(onset, "onset")?, row.required_value(offset, "offset")?);
    let mut annotations = FrameAnnotations::parse(Some(onset), row.checked_value(apex, "apex")?, Some(offset))?;
    if apex.is_some() && annotations.apex == Apex::Unmarked {
        annotations.apex = Apex::Unreadable(String::new());
    }
    Ok(annotations)
}
