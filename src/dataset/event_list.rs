//! Parser for tables of spotted events: the output of `spot` or of a review, a MEGC submission, or another program's
//! output.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::annotation_columns::{AnnotationColumns, KindColumn, PersonColumn};
use super::decision::ReviewColumns;
use super::recording_columns::resolve_cell_path;
use super::{Decision, ExpressionKind, FrameAnnotations, SHEET_LIMITS, format_origin};
use crate::io::{Sheet, SheetRow, normalize_header};

const RECORDING_COLUMNS: &[&str] = &["vid", "video", "recording", "filename", "clip"];

/// The cells that identify the recording and the face of an event.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RecordingReference {
    pub path: Option<PathBuf>,
    pub subject: String,
    pub name: String,
    pub person: Option<NonZeroUsize>,
    /// Fingerprint of the recording's content.
    pub fingerprint: Option<String>,
}

pub(crate) struct ListedEvent {
    pub recording: RecordingReference,
    pub annotations: FrameAnnotations,
    /// Onset, apex and offset, where given in seconds.
    pub times_s: [Option<f64>; 3],
    pub kind: Option<ExpressionKind>,
    pub class: Option<String>,
    pub coding: String,
    pub decision: Option<Decision>,
    pub is_speech: bool,
    /// Provenance columns that `spot` writes for `compare`.
    pub trained_on: String,
    pub shard: String,
    pub settings: String,
    pub file: Arc<Path>,
    /// File name and row number, for messages.
    pub origin: String,
}

impl RecordingReference {
    /// Prefix of a fingerprint in a table, which prevents spreadsheets from parsing it as a number.
    pub(crate) const FINGERPRINT_PREFIX: &str = "fnv";

    pub(crate) fn describe(&self) -> String {
        let path = self.path.as_ref().filter(|path| path.exists() || self.name.is_empty());
        path.map_or(format!("the recording `{}`", self.name), |path| path.display().to_string())
    }
}

pub(crate) fn read_event_list(path: &Path) -> Result<Vec<ListedEvent>> {
    let sheets = Sheet::read(path, SHEET_LIMITS, &[&[&["path"], RECORDING_COLUMNS].concat()])?;
    let mut sheet = sheets.into_iter().next().with_context(|| {
        format!("{} has no `path`, `video` or `vid` column to say which recording an event is in", path.display())
    })?;
    rename_megc_columns(&mut sheet.header);
    parse_events(&sheet, path).with_context(|| format!("can't use {}", path.display()))
}

/// Renames MEGC's `pred_onset` and `pred_offset` columns. Where they exist, `onset` and `offset` are the ground truth
/// and are ignored.
fn rename_megc_columns(header: &mut [String]) {
    for boundary in ["onset", "apex", "offset"] {
        if let Some(column) = header.iter().position(|name| normalize_header(name) == format!("pred{boundary}")) {
            header.iter_mut().filter(|name| normalize_header(name).contains(boundary)).for_each(String::clear);
            header[column] = boundary.into();
        }
    }
}

fn parse_speech(cell: Option<&str>) -> Result<bool> {
    match cell.unwrap_or("false").to_lowercase().as_str() {
        "true" | "t" | "yes" | "1" | "1.0" => Ok(true),
        "false" | "f" | "no" | "0" | "0.0" => Ok(false),
        other => bail!("`speech` is `{other}`, and must be true or false"),
    }
}

fn parse_events(sheet: &Sheet, file: &Path) -> Result<Vec<ListedEvent>> {
    let (annotation_columns, kind, person) =
        (AnnotationColumns::find(sheet)?, KindColumn::find(sheet), PersonColumn::find(sheet)?);
    let (path, subject, name) =
        (sheet.find_column(&["path"])?, sheet.find_column(&["subject"])?, sheet.find_column(RECORDING_COLUMNS)?);
    let (class, review) =
        (sheet.find_column(&["predicted", "prediction", "emotion", "label"])?, ReviewColumns::find(sheet)?);
    let (speech, fingerprint) = (sheet.find_column(&["speech"])?, sheet.find_column(&["fingerprint"])?);
    let (trained_on, shard, settings) =
        (sheet.find_column(&["trainedon"])?, sheet.find_column(&["shard"])?, sheet.find_column(&["settings"])?);
    let shared_path = Arc::<Path>::from(file);
    let parse_row = |row: &SheetRow| {
        let (annotations, times_s) = annotation_columns.read(row)?;
        ensure!(
            (annotations.onset.is_some() || times_s[0].is_some())
                && (annotations.offset.is_some() || times_s[2].is_some()),
            "the onset and the offset are required"
        );
        let fingerprint = row.text(fingerprint).to_lowercase();
        Ok(ListedEvent {
            recording: RecordingReference {
                path: row.value(path).map(|cell| resolve_cell_path(file, cell)),
                subject: row.text(subject).into(),
                name: row.text(name).into(),
                person: person.read(row)?,
                fingerprint: fingerprint.strip_prefix(RecordingReference::FINGERPRINT_PREFIX).map(String::from),
            },
            annotations,
            times_s,
            kind: kind.read(row)?,
            class: row.checked_value(class, "class")?.map(String::from),
            coding: row.text(review.coding).into(),
            decision: review.read_decision(row)?,
            is_speech: parse_speech(row.checked_value(speech, "speech")?)?,
            trained_on: row.text(trained_on).into(),
            shard: row.text(shard).into(),
            settings: row.text(settings).into(),
            file: shared_path.clone(),
            origin: format_origin(file, row),
        })
    };
    sheet.rows.iter().map(|row| parse_row(row).with_context(|| format!("row {}", row.number))).collect()
}
