//! Detects the onset, apex and offset columns of a manifest, and their units.
//!
//! Ignoring such a column would silently annotate the whole recording, so an ambiguous header is an error.

use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail};

use super::annotations::parse_frame_number;
use super::time_format::{TimeFormat, TimeUnit};
use super::{ExpressionKind, FrameAnnotations};
use crate::io::{Sheet, SheetRow, normalize_header};

/// The name and the synonyms of each boundary of an expression.
const BOUNDARIES: [(&str, &[&str]); 3] =
    [("onset", &["start", "begin", "first", "from"]), ("apex", &["peak"]), ("offset", &["end", "stop", "last", "to"])];
const FRAME_AFFIXES: [&str; 7] = ["frame", "frames", "f", "framenumber", "frameno", "framenum", "framenr"];
pub(super) const SECOND_AFFIXES: [&str; 6] = ["s", "sec", "secs", "seconds", "times", "timesec"];
pub(super) const MILLISECOND_AFFIXES: [&str; 3] = ["ms", "msec", "timems"];
/// Affixes that specify neither a unit nor whether counting starts at 0 or 1.
const AMBIGUOUS_AFFIXES: [&str; 9] =
    ["", "t", "time", "timestamp", "idx", "index", "frameidx", "frameindex", "frameid"];

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum ColumnUnit {
    Frames,
    Time(TimeUnit),
    Ambiguous,
}

/// Returns `None` if the normalized header `key` is unrelated to the boundary `name`.
fn infer_unit(key: &str, (name, synonyms): (&str, &[&str])) -> Option<ColumnUnit> {
    let mut affixes =
        synonyms.iter().chain([&name]).filter_map(|word| key.strip_prefix(word).or(key.strip_suffix(word)));
    let unit = affixes.find_map(|affix| match affix {
        _ if key == name || FRAME_AFFIXES.contains(&affix) => Some(ColumnUnit::Frames),
        _ if SECOND_AFFIXES.contains(&affix) => Some(ColumnUnit::Time(TimeUnit::Seconds)),
        _ if MILLISECOND_AFFIXES.contains(&affix) => Some(ColumnUnit::Time(TimeUnit::Milliseconds)),
        _ => AMBIGUOUS_AFFIXES.contains(&affix).then_some(ColumnUnit::Ambiguous),
    });
    unit.or((key.contains(name) || strsim::damerau_levenshtein(key, name) == 1).then_some(ColumnUnit::Ambiguous))
}

pub(crate) struct AnnotationColumns {
    columns: [Option<(usize, ColumnUnit)>; 3],
    time_format: TimeFormat,
}

impl AnnotationColumns {
    /// Among several candidate columns, frame numbers take precedence over times, and the boundary's name over its
    /// synonyms.
    pub(crate) fn find(sheet: &Sheet) -> Result<Self> {
        let mut columns = [None; 3];
        for (boundary @ (name, _), selected) in BOUNDARIES.into_iter().zip(&mut columns) {
            let rank_candidate = |(column, header): (usize, &String)| {
                let key = normalize_header(header);
                // `onsets` is a plural, whereas `onset_s` is in seconds.
                let unit = if header.eq_ignore_ascii_case(&format!("{name}s")) {
                    ColumnUnit::Ambiguous
                } else {
                    infer_unit(&key, boundary)?
                };
                Some((unit, !key.contains(name), key != name, column))
            };
            let mut candidates: Vec<_> = sheet.header.iter().enumerate().filter_map(rank_candidate).collect();
            candidates.sort_by(|a, b| a.partial_cmp(b).expect("the units are finite"));
            let Some(&(unit, _, _, column)) = candidates.first() else { continue };
            let header = &sheet.header[column];
            if unit == ColumnUnit::Ambiguous {
                bail!(
                    "the column `{header}` looks like the {name}: call it `{name}` for frame numbers, `{name}_s` for \
                     seconds, or something else if it is neither"
                );
            }
            sheet.find_column(&[&normalize_header(header)])?;
            *selected = Some((column, unit));
        }
        let time_columns =
            columns.iter().flatten().filter(|(_, unit)| *unit != ColumnUnit::Frames).map(|&(column, _)| column);
        Ok(Self { columns, time_format: TimeFormat::detect(sheet, &Vec::from_iter(time_columns)) })
    }

    pub(crate) fn contains_column(&self, column: usize) -> bool {
        self.columns.iter().flatten().any(|(used, _)| *used == column)
    }

    /// Returns the boundaries given as frame numbers, and those given as seconds since the first frame.
    pub(crate) fn read(&self, row: &SheetRow) -> Result<(FrameAnnotations, [Option<f64>; 3])> {
        let (mut frames, mut times_s) = ([None; 3], [None; 3]);
        for (index, (name, _)) in BOUNDARIES.into_iter().enumerate() {
            let Some((column, unit)) = self.columns[index] else { continue };
            match (unit, row.checked_value(column, name)?) {
                // A negative apex is a placeholder for a missing one.
                (ColumnUnit::Time(_), Some(text)) if name == "apex" && text.starts_with('-') => {}
                (ColumnUnit::Time(unit), Some(text)) => {
                    times_s[index] = Some(self.time_format.parse(text, unit, name)?)
                }
                (_, cell) => frames[index] = cell,
            }
        }
        let [onset, apex, offset] = frames;
        Ok((FrameAnnotations::parse(onset, apex, offset)?, times_s))
    }
}

/// The column with `micro` or `macro`, if any. A `kind` or `type` column with neither value is user data.
pub(crate) struct KindColumn(pub Option<usize>);

impl KindColumn {
    pub(crate) fn find(sheet: &Sheet) -> Self {
        let is_kind_column = |&column: &usize| {
            ["kind", "type", "expressiontype"].contains(&normalize_header(&sheet.header[column]).as_str())
                && sheet.rows.iter().any(|row| ExpressionKind::parse(row.text(column)).is_some())
        };
        Self((0..sheet.header.len()).find(is_kind_column))
    }

    pub(crate) fn read(&self, row: &SheetRow) -> Result<Option<ExpressionKind>> {
        let parse_cell =
            |cell| ExpressionKind::parse(cell).with_context(|| format!("the kind `{cell}` is neither micro nor macro"));
        row.checked_value(self.0, "kind")?.map(parse_cell).transpose()
    }
}

/// The column with the 1-based face index, from the left of the image. A `person` column of names is user data.
pub(super) struct PersonColumn(pub Option<usize>);

impl PersonColumn {
    pub(crate) fn find(sheet: &Sheet) -> Result<Self> {
        let has_numbers = |&column: &usize| sheet.rows.iter().any(|row| row.text(column).parse::<f64>().is_ok());
        let is_blank = |&column: &usize| sheet.rows.iter().all(|row| row.value(column).is_none());
        Ok(Self(sheet.find_column(&["person"])?.filter(|column| has_numbers(column) || is_blank(column))))
    }

    pub(crate) fn read(&self, row: &SheetRow) -> Result<Option<NonZeroUsize>> {
        let parse_cell = |cell: &str| {
            let person = parse_frame_number(cell).and_then(|number| NonZeroUsize::new(number as usize));
            person.with_context(|| {
                format!("the person `{cell}` is not a face index from the left of the image, such as 1")
            })
        };
        row.checked_value(self.0, "person")?.map(parse_cell).transpose()
    }
}
