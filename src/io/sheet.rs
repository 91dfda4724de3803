//! Reads CSV files and workbooks, tolerating any common separator, rows above the header, empty rows and extra
//! whitespace.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::row::HEADER_SEARCH_ROWS;
use super::{SheetLimits, SheetRow, get_extension, is_video, normalize_header, read_text, workbook};

pub(crate) struct Sheet {
    /// The worksheet's name; empty for a CSV file.
    pub name: String,
    /// `None` for a workbook.
    pub separator: Option<u8>,
    pub header: Vec<String>,
    header_row_number: usize,
    pub rows: Vec<SheetRow>,
}

pub(crate) fn is_sheet(path: &Path) -> bool {
    workbook::is_workbook(path) || ["csv", "tsv"].contains(&get_extension(path).as_str())
}

impl Sheet {
    /// Reads each worksheet whose header has one name from every `required` list, after [`normalize_header`].
    pub(crate) fn read(path: &Path, limits: SheetLimits, required: &[&[&str]]) -> Result<Vec<Self>> {
        let is_header = |row: &SheetRow| {
            let keys = row.normalized_cells();
            required.iter().all(|names| keys.iter().any(|key| names.contains(&key.as_str())))
        };
        ensure!(
            !is_video(path),
            "{} is a video: `morf spot` and `morf predict` take it as it is, and the other commands take a manifest \
             that lists it, a CSV file with the columns `path,onset,apex`",
            path.display()
        );
        let read_sheets = || -> Result<_> {
            if !workbook::is_workbook(path) {
                return Ok(Vec::from_iter(Self::from_csv(&read_text(path, limits.max_file_mib)?, limits, &is_header)?));
            }
            let sheets = workbook::read_worksheets(path, limits)?.into_iter();
            Ok(sheets.filter_map(|(sheet, rows)| Self::from_rows(sheet, rows, &is_header)).collect())
        };
        let check_limits = |sheets: Vec<Self>| {
            sheets.iter().try_for_each(|sheet| limits.check(sheet.rows.len(), 0, 0)).map(|()| sheets)
        };
        read_sheets().and_then(check_limits).with_context(|| format!("can't read {}", path.display()))
    }

    fn from_csv(text: &str, limits: SheetLimits, is_header: &dyn Fn(&SheetRow) -> bool) -> Result<Option<Self>> {
        // The separator is the one that splits the header into the most columns.
        let count_columns = |separator| {
            let mut first_rows = parse_csv_rows(text, separator).map_while(Result::ok).take(HEADER_SEARCH_ROWS);
            Some((first_rows.find(is_header)?.cells.len(), separator))
        };
        let Some((width, separator)) =
            b"|\t;,".iter().copied().filter_map(count_columns).max_by_key(|matches| matches.0)
        else {
            return Ok(None);
        };
        let (mut rows, mut cell_count) = (Vec::new(), 0);
        for row in parse_csv_rows(text, separator) {
            let row = row?;
            cell_count += row.cells.len();
            rows.push(row);
            limits.check(rows.len(), HEADER_SEARCH_ROWS, cell_count)?;
        }
        let sheet = Self::from_rows(String::new(), rows, is_header);
        for row in sheet.iter().flat_map(|sheet| &sheet.rows) {
            ensure!(
                row.width() <= width,
                "row {} has {} cells and the header has {width}: a cell that contains `{}` needs quotes",
                row.number,
                row.width(),
                char::from(separator).escape_default()
            );
        }
        Ok(sheet.map(|sheet| Self { separator: Some(separator), ..sheet }))
    }

    fn from_rows(name: String, mut rows: Vec<SheetRow>, is_header: &dyn Fn(&SheetRow) -> bool) -> Option<Self> {
        let position = rows.iter().take(HEADER_SEARCH_ROWS).position(is_header)?;
        let header = rows.drain(..=position).next_back()?;
        // Concatenated files repeat their header.
        rows.retain(|row| row.cells != header.cells);
        Some(Self {
            name,
            separator: None,
            header_row_number: header.number,
            header: header.cells.iter().map(|name| name.trim().to_owned()).collect(),
            rows,
        })
    }

    /// For a sheet without a header: sets the header to `names`, and restores the detected header as the first row.
    pub(crate) fn insert_header(&mut self, names: &[&str]) {
        let first_row = std::mem::replace(&mut self.header, names.iter().map(|&name| name.into()).collect());
        self.rows.insert(0, SheetRow::new(self.header_row_number, first_row.into()));
    }

    /// Returns the index of the first of the normalized `keys` that the header contains. Fails if it occurs twice.
    pub(crate) fn find_column(&self, keys: &[&str]) -> Result<Option<usize>> {
        for key in keys {
            let mut matches = (0..self.header.len()).filter(|&column| normalize_header(&self.header[column]) == *key);
            if let Some(column) = matches.next() {
                ensure!(matches.next().is_none(), "the header has two `{}` columns", self.header[column]);
                return Ok(Some(column));
            }
        }
        Ok(None)
    }
}

/// Parses the non-empty rows.
fn parse_csv_rows(text: &str, separator: u8) -> impl Iterator<Item = Result<SheetRow>> {
    let reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes());
    let rows = reader.into_records().map(|cells| {
        let cells = cells?;
        // The reported position precedes any line terminators that the reader skips.
        let (line, byte) =
            cells.position().map_or((0, 0), |position| (position.line() as usize, position.byte() as usize));
        let skipped = text.as_bytes()[byte..].iter().take_while(|byte| b"\r\n".contains(byte));
        Ok(SheetRow::new(line + skipped.filter(|&&byte| byte == b'\n').count(), cells))
    });
    rows.filter(|row| !matches!(row, Ok(row) if row.width() == 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn row_numbers_include_empty_lines() {
        let numbers: Vec<_> = parse_csv_rows("a\r\n\r\nb\r\n,\r\nc", b',').map(|row| row.unwrap().number).collect();
        assert_eq!(numbers, [1, 3, 5]);
    }
}
