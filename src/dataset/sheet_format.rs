//! The column layout of a corpus's coding sheet.

use std::path::Path;

use anyhow::Result;

use super::annotations::parse_frame_number;
use super::{Camera, FrameAnnotations};
use crate::io::Sheet;

/// The accepted headers of a column, [normalized](crate::io::normalize_header).
pub(crate) type HeaderKeys = &'static [&'static str];

pub(crate) const SUBJECT: HeaderKeys = &["subject"];
pub(crate) const RECORDING: HeaderKeys = &["filename"];
pub(crate) const ONSET: HeaderKeys = &["onsetframe", "onsetf", "onset"];
pub(crate) const APEX: HeaderKeys = &["apexframe", "apexf", "apexf1", "apex"];
pub(crate) const OFFSET: HeaderKeys = &["offsetframe", "offsetf", "offset"];
pub(crate) const EMOTION: HeaderKeys = &["estimatedemotion", "emotion"];
pub(crate) const OBJECTIVE: HeaderKeys = &["objectiveclass", "objectiveclasses"];
pub(crate) const ACTION_UNITS: HeaderKeys = &["units", "actionunits", "aus", "au"];
pub(crate) const KIND: HeaderKeys = &["type", "expressiontype"];

pub(crate) struct SheetFormat {
    /// The main columns, for error messages.
    pub header_summary: &'static str,
    pub required: &'static [HeaderKeys],
    /// Column names for a sheet without a header. Its first row is detected by the `required` values.
    pub default_header: Option<&'static [&'static str]>,
    /// Selects the worksheet for a camera among those with a matching header.
    pub select_worksheet: for<'a> fn(&'a [Sheet], &Path, Camera) -> Option<&'a Sheet>,
    pub subject: HeaderKeys,
    pub recording: HeaderKeys,
    /// Parses a row's subject, file name and onset cells.
    pub parse_names: fn(&str, &str, &str) -> Option<EntryNames>,
    /// The onset and offset columns of a row's second expression.
    pub second_event: [HeaderKeys; 2],
    /// Extracts the class from a clip name. It overrides the label cell.
    pub parse_class: Option<fn(&str) -> &'static str>,
    /// Corrects known errors of this sheet, and returns a description of the repair.
    pub repair_annotations: fn(&mut FrameAnnotations) -> Result<Option<String>>,
    /// The format of a second sheet, which provides the emotion labels that this one lacks.
    pub label_sheet: Option<&'static SheetFormat>,
}

pub(crate) struct EntryNames {
    pub subject: u32,
    pub recording: String,
    /// Set if a recording contains several clips.
    pub clip: Option<String>,
}

/// Parses the number in `01`, `1.0`, `sub01` or `spNO.1`.
pub(crate) fn parse_subject_number(text: &str) -> Option<u32> {
    parse_frame_number(text.trim_start_matches(char::is_alphabetic).trim_start_matches('.'))?.try_into().ok()
}

impl SheetFormat {
    pub(crate) const DEFAULT: Self = Self {
        header_summary: "Subject, Filename, OnsetFrame, OffsetFrame and Estimated Emotion",
        required: &[SUBJECT, RECORDING, ONSET, OFFSET, EMOTION],
        default_header: None,
        // An `ApexF1` column identifies the sheet of the first CASME.
        select_worksheet: |sheets, _, _| sheets.iter().find(|sheet| matches!(sheet.find_column(&["apexf1"]), Ok(None))),
        subject: SUBJECT,
        recording: RECORDING,
        parse_names: |subject, file, _| {
            Some(EntryNames { subject: parse_subject_number(subject)?, recording: file.into(), clip: None })
        },
        second_event: [&[], &[]],
        parse_class: None,
        repair_annotations: |_| Ok(None),
        label_sheet: None,
    };
}
