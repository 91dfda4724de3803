//! Reads Excel and OpenDocument workbooks as rows of text.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow};
use calamine::{Data, Reader, Sheets};

use super::row::HEADER_SEARCH_ROWS;
use super::{SheetLimits, SheetRow};

pub(crate) fn is_workbook(path: &Path) -> bool {
    ["xlsx", "xlsm", "xlsb", "xls", "ods"].contains(&super::get_extension(path).as_str())
}

/// Returns the name and the non-empty rows of each worksheet.
pub(crate) fn read_worksheets(path: &Path, limits: SheetLimits) -> Result<Vec<(String, Vec<SheetRow>)>> {
    super::check_file_size(path, limits.max_file_mib)?;
    let mut workbook = calamine::open_workbook_auto(path).map_err(|error| anyhow!("damaged workbook: {error}"))?;
    let mut sheets = Vec::new();
    for name in workbook.sheet_names() {
        let mut grid = SparseGrid { rows: BTreeMap::new(), cell_count: 0, limits };
        if let Sheets::Xlsx(xlsx) = &mut workbook {
            // Cells are streamed, because a range would allocate the bounding box of all non-empty cells.
            let mut cells = match xlsx.worksheet_cells_reader(&name) {
                Err(calamine::XlsxError::NotAWorksheet(_)) => continue,
                cells => cells?,
            };
            while let Some(cell) = cells.next_cell()? {
                let (row, column) = cell.get_position();
                grid.insert_cell(row as usize, column as usize, &cell.get_value().clone().into())?;
            }
        } else {
            let range = workbook.worksheet_range(&name)?;
            let (top, left) = range.start().unwrap_or_default();
            for (row, column, value) in range.used_cells() {
                grid.insert_cell(top as usize + row, left as usize + column, value)?;
            }
        }
        sheets
            .push((name, grid.rows.into_iter().map(|(index, cells)| SheetRow::new(index + 1, cells.into())).collect()));
    }
    Ok(sheets)
}

/// Formats `seconds` as `0:01:23.5`.
fn format_clock_time(seconds: f64) -> String {
    let time_ms = (1000.0 * seconds).round() as i64;
    let clock = format!(
        "{}:{:02}:{:02}.{:03}",
        time_ms / 3_600_000,
        time_ms / 60_000 % 60,
        time_ms / 1000 % 60,
        time_ms % 1000
    );
    clock.trim_end_matches('0').trim_end_matches('.').into()
}

struct SparseGrid {
    rows: BTreeMap<usize, Vec<String>>,
    cell_count: usize,
    limits: SheetLimits,
}

impl SparseGrid {
    fn insert_cell(&mut self, row: usize, column: usize, value: &Data) -> Result<()> {
        let text = match value {
            // A date serial number could be mistaken for a frame number, so times and dates are formatted as text.
            Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
                format_clock_time(86_400.0 * time.as_f64())
            }
            Data::DateTime(date) => match date.to_ymd_hms_milli() {
                (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
                (year, month, day, hour, minute, second, _) => {
                    format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
                }
            },
            Data::DurationIso(time) => time.trim_matches(['P', 'T', 'S']).replace(['H', 'M'], ":"),
            other => other.to_string(),
        };
        if text.trim().is_empty() {
            return Ok(());
        }
        let cells = self.rows.entry(row).or_default();
        let added_count = (column + 1).saturating_sub(cells.len());
        self.cell_count += added_count;
        cells.resize(cells.len() + added_count, String::new());
        cells[column] = text;
        self.limits.check(self.rows.len(), HEADER_SEARCH_ROWS, self.cell_count)
    }
}
