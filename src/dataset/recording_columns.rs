//! The columns that identify a recording, shared by manifests and trial tables.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::annotation_columns::PersonColumn;
use super::{Neutral, OpenOptions, SHEET_LIMITS, Sample, format_origin, parse_fps};
use crate::io::{Sheet, SheetRow};

const PATH_KEYS: &[&str] = &["path"];

/// Column indices of a recording's path and read options.
pub(super) struct RecordingColumns {
    pub path: Option<usize>,
    pub fps: Option<usize>,
    pub person: PersonColumn,
    pub neutral: Option<usize>,
}

/// Reads the only worksheet with a `path` column. Fails if there are several.
pub(super) fn read_manifest_sheet(path: &Path) -> Result<Option<Sheet>> {
    let mut sheets = Sheet::read(path, SHEET_LIMITS, &[PATH_KEYS])?;
    if let [first, second, ..] = &sheets[..] {
        bail!("{} has a manifest on the sheets `{}` and `{}`: keep one", path.display(), first.name, second.name);
    }
    Ok(sheets.pop())
}

impl RecordingColumns {
    pub(crate) fn find(sheet: &Sheet) -> Result<Self> {
        Ok(Self {
            path: sheet.find_column(PATH_KEYS)?,
            fps: sheet.find_column(&["fps", "framerate"])?,
            person: PersonColumn::find(sheet)?,
            neutral: sheet.find_column(&["neutral"])?,
        })
    }

    /// Returns a sample without an ID or annotations.
    pub(crate) fn read_sample(&self, row: &SheetRow, manifest: &Path, options: &OpenOptions) -> Sample {
        let mut sample = Sample {
            path: row.value(self.path).map(|cell| resolve_cell_path(manifest, cell)).unwrap_or_default(),
            origin: format_origin(manifest, row),
            ..Sample::default()
        };
        let read_cells = || -> Result<_> {
            ensure!(!row.text(self.path).is_empty(), "the path is blank");
            require_single_line(row, &[self.path])?;
            let fps = match options.fps {
                None => row.checked_value(self.fps, "fps")?.map(parse_fps).transpose()?,
                fps_override => fps_override,
            };
            let neutral =
                row.value(self.neutral).map(|cell| Neutral::parse(cell, |file| resolve_cell_path(manifest, file)));
            let person = self.person.read(row)?;
            if let Some((row_person, requested)) = person.zip(options.person) {
                ensure!(row_person == requested, "the row is of person {row_person}, but --person says {requested}");
            }
            Ok((fps, person.or(options.person), neutral.transpose()?))
        };
        match read_cells() {
            Ok(cells) => (sample.fps, sample.person, sample.neutral) = cells,
            Err(error) => sample.reject(error.to_string()),
        }
        sample
    }
}

pub(super) fn require_single_line(row: &SheetRow, columns: &[Option<usize>]) -> Result<()> {
    ensure!(
        !columns.iter().any(|&column| row.text(column).contains('\n')),
        "a cell spans lines: is a closing quote missing?"
    );
    Ok(())
}

/// Resolves a path cell relative to `manifest`. If the literal path doesn't exist, quotes are stripped, `~/` is
/// expanded, and backslashes become separators.
pub(crate) fn resolve_cell_path(manifest: &Path, cell: &str) -> PathBuf {
    let directory = manifest.parent().unwrap_or(manifest);
    let expand_path = || {
        let path = cell.trim_matches(['"', '\'']).replace('\\', "/");
        path.strip_prefix("~/")
            .zip(std::env::home_dir())
            .map_or(directory.join(&path), |(relative_path, base_directory)| base_directory.join(relative_path))
    };
    Some(directory.join(cell)).filter(|path| path.exists()).unwrap_or_else(expand_path)
}
