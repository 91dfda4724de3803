//! Parses feature columns as numbers, with a decimal point or a decimal comma.

use anyhow::{Context, Result, bail, ensure};
use ndarray::Array2;
use rayon::prelude::*;

use crate::io::{Sheet, SheetRow};

/// Products of larger values overflow.
const MAX_VALUE: f32 = 1e15;

pub(crate) fn parse_columns(sheet: &Sheet, columns: &[usize]) -> Result<Array2<f32>> {
    let has_decimal_commas = has_decimal_commas(sheet, columns)?;
    let parse_cell = |row: &SheetRow, column: usize| {
        let (text, name) = (row.text(column), &sheet.header[column]);
        ensure!(!text.is_empty(), "row {} has no value in column `{name}`", row.number);
        let value = if has_decimal_commas { text.replace(',', ".").parse() } else { text.parse::<f32>() };
        value.ok().filter(|value| value.abs() <= MAX_VALUE).with_context(|| {
            format!(
                "row {}, column `{name}`: `{text}` is not a finite number up to {MAX_VALUE:e}; if the column is not a feature, give --drop-columns",
                row.number
            )
        })
    };
    let parse_row = |row: &SheetRow| columns.iter().map(|&column| parse_cell(row, column)).collect::<Result<Vec<_>>>();
    // Collected in two steps, so that the reported error is that of the first invalid row.
    let rows: Vec<_> = sheet.rows.par_iter().map(parse_row).collect();
    let rows: Vec<_> = rows.into_iter().collect::<Result<_>>()?;
    Ok(Array2::from_shape_vec((rows.len(), columns.len()), rows.concat())?)
}

/// Detected once per file, since `1,200` is 1.2 in a file with `0,5`, and 1200 in a file with `0.5`.
fn has_decimal_commas(sheet: &Sheet, columns: &[usize]) -> Result<bool> {
    let cells_containing = |separator: char| {
        let cells = sheet.rows.iter().flat_map(|row| columns.iter().map(move |&column| (row.number, row.text(column))));
        cells.filter(move |(_, text)| text.contains(separator) && text.ends_with(|last: char| last.is_ascii_digit()))
    };
    let Some((row, comma_cell)) = cells_containing(',').next() else { return Ok(false) };
    if let Some((other_row, point_cell)) = cells_containing('.').next() {
        bail!(
            "row {row} has `{comma_cell}` and row {other_row} has `{point_cell}`: save it with one decimal mark, and no mark for thousands"
        );
    }
    let may_be_thousands = |text: &str| {
        !text.trim_start_matches('-').starts_with('0') && text.split(',').skip(1).all(|group| group.len() == 3)
    };
    ensure!(
        !cells_containing(',').all(|(_, text)| may_be_thousands(text)),
        "row {row} has `{comma_cell}`, which may be thousands or decimals: save it with decimal points, and no mark for thousands"
    );
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::features::parse_test_sheet;

    fn parse_cells(cells: &str) -> Result<Vec<f32>> {
        let sheet = parse_test_sheet(&format!("subject;a;b\ns1;{cells}\n"));
        Ok(parse_columns(&sheet, &[1, 2])?.into_iter().collect())
    }

    #[test]
    fn decimal_mark_is_detected_per_file() {
        assert_eq!(parse_cells("0.5;-1e3").unwrap(), [0.5, -1000.0]);
        assert_eq!(parse_cells("0,5;1,200").unwrap(), [0.5, 1.2]);
    }

    #[test]
    fn invalid_cells_are_rejected_with_their_row() {
        for (cells, expected) in [
            ("0.5;1,200", "one decimal mark"),
            ("3;1,200", "thousands or decimals"),
            ("1;inf", "not a finite number"),
            ("1;1e16", "not a finite number"),
            (";1", "no value in column `a`"),
        ] {
            let message = parse_cells(cells).unwrap_err().to_string();
            assert!(message.contains(expected) && message.contains("row 2"), "{cells}: {message}");
        }
    }
}
