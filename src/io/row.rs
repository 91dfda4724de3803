//! Sheet rows, cell normalization and size limits.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use csv::StringRecord;

/// The header must be among this many leading non-empty rows.
pub(super) const HEADER_SEARCH_ROWS: usize = 100;
/// Spreadsheets evaluate a cell with one of these prefixes as a formula; a leading apostrophe escapes it.
const FORMULA_PREFIXES: [char; 7] = ['=', '+', '-', '@', '\t', '\r', '\''];

/// The missing-value markers of R, pandas and databases.
const MISSING_VALUE_MARKERS: [&str; 11] =
    ["NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NAN", "-nan", "NaT", "NULL", "null"];

/// Whether `cell` is a spreadsheet's formula error in any locale, such as `#REF!`, `#NV` or `Err:502`.
fn is_formula_error(cell: &str) -> bool {
    let is_code = |code: &str| code.ends_with(['!', '?']) || ["N/A", "NA", "NV", "N/D", "N/B"].contains(&code);
    cell.starts_with("##") || cell.starts_with("Err:") || cell.strip_prefix('#').is_some_and(is_code)
}

#[derive(Clone, Copy)]
pub(crate) struct SheetLimits {
    pub max_file_mib: u64,
    pub max_rows: usize,
    pub max_cells: usize,
}

impl SheetLimits {
    /// `header_row_count` is an allowance for the header and the rows before it.
    pub(super) fn check(&self, row_count: usize, header_row_count: usize, cell_count: usize) -> Result<()> {
        ensure!(row_count <= self.max_rows + header_row_count, "the table exceeds the limit of {} rows", self.max_rows);
        ensure!(cell_count <= self.max_cells, "the table exceeds the limit of {} cells", self.max_cells);
        Ok(())
    }
}

pub(crate) struct SheetRow {
    /// 1-based row number, as in an editor.
    pub number: usize,
    pub(super) cells: StringRecord,
}

impl SheetRow {
    pub(super) fn new(number: usize, cells: StringRecord) -> Self {
        Self { number, cells }
    }

    fn trimmed_text(&self, column: Option<usize>) -> &str {
        column.and_then(|column| self.cells.get(column)).unwrap_or_default().trim()
    }

    /// The cell without surrounding whitespace, and without an apostrophe that escapes a formula.
    pub(crate) fn raw_text(&self, column: impl Into<Option<usize>>) -> &str {
        let cell = self.trimmed_text(column.into());
        cell.strip_prefix('\'').filter(|unescaped| unescaped.starts_with(FORMULA_PREFIXES)).unwrap_or(cell)
    }

    /// Like [`Self::raw_text`], but empty for a missing value, a formula error or an absent column.
    pub(crate) fn text(&self, column: impl Into<Option<usize>>) -> &str {
        let cell = self.raw_text(column);
        if MISSING_VALUE_MARKERS.contains(&cell) || is_formula_error(cell) { "" } else { cell }
    }

    /// Like [`Self::value`], but fails on a formula error. For columns in which a blank selects a default.
    pub(crate) fn checked_value(&self, column: impl Into<Option<usize>>, name: &str) -> Result<Option<&str>> {
        let column = column.into();
        let cell = self.trimmed_text(column);
        ensure!(!is_formula_error(cell), "the {name} is `{cell}`, a spreadsheet's error");
        Ok(self.value(column))
    }

    /// Like [`Self::checked_value`], but also fails on a blank.
    pub(crate) fn required_value(&self, column: impl Into<Option<usize>>, name: &str) -> Result<&str> {
        self.checked_value(column, name)?.with_context(|| format!("the {name} is blank"))
    }

    /// The cell's [text](Self::text), or `None` if that is empty.
    pub(crate) fn value(&self, column: impl Into<Option<usize>>) -> Option<&str> {
        Some(self.text(column)).filter(|text| !text.is_empty())
    }

    /// The number of cells up to the last non-empty one.
    pub(super) fn width(&self) -> usize {
        (0..self.cells.len()).rfind(|&column| !self.text(column).is_empty()).map_or(0, |last| last + 1)
    }

    pub(super) fn normalized_cells(&self) -> Vec<String> {
        self.cells.iter().map(normalize_header).collect()
    }
}

/// Removes case, whitespace and punctuation: `Onset Frame` becomes `onsetframe`.
pub(crate) fn normalize_header(name: &str) -> String {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Escapes text that a spreadsheet would evaluate as a formula. [`SheetRow::text`] reverses the escaping.
pub(crate) fn escape_formula(text: &str) -> Cow<'_, str> {
    if text.starts_with(FORMULA_PREFIXES) && !text.replacen(',', ".", 1).parse::<f64>().is_ok_and(f64::is_finite) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn escape_formula_round_trips(text in "[-=+@'a1(]{0,5}") {
            let escaped = escape_formula(&text);
            prop_assert!(!escaped.starts_with(['=', '@', '+', '-']) || escaped.parse::<f64>().is_ok());
            let row = SheetRow::new(1, vec![escaped.as_ref()].into());
            prop_assert_eq!(row.text(0), &text);
        }
    }
}
