//! Feature files: a CSV table with a JSON metadata sidecar.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::columns::LEADING_COLUMNS;
use super::selection::SelectedColumns;
use super::{ColumnSelection, Columns, FeatureMetadata, FeatureTable, Row, metadata, numbers};
use crate::dataset::{ClipId, Diagnostic};
use crate::descriptor::find_column_block;
use crate::io::{
    Output, OutputKind, Outputs, Sheet, SheetLimits, SheetRow, StagedOutput, escape_formula, read_versioned_json,
};

pub(super) const LIMITS: SheetLimits = SheetLimits { max_file_mib: 2048, max_rows: 100_000, max_cells: 500_000_000 };
const TABLE_KIND: OutputKind = OutputKind::csv("a feature file");
const METADATA_KIND: OutputKind = OutputKind::json("a feature file's record");

/// The reserved outputs of a feature file.
pub(crate) struct FeatureFile {
    table: Output,
    metadata: Output,
}

impl FeatureFile {
    /// `path` with `.json` appended. For a symlink without its own sidecar, that of its target.
    pub(crate) fn metadata_path(path: &Path) -> PathBuf {
        let sidecar = path.with_added_extension("json");
        match path.canonicalize() {
            Ok(target) if path.is_symlink() && !sidecar.exists() => target.with_added_extension("json"),
            _ => sidecar,
        }
    }

    pub(crate) fn reserve(path: &Path, outputs: &Outputs) -> Result<Self> {
        Ok(Self {
            table: outputs.reserve(path, TABLE_KIND)?,
            metadata: outputs.reserve(&Self::metadata_path(path), METADATA_KIND)?,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.table.path()
    }

    /// Reserves a separate file for the result of a failed run, if the existing file has more than `row_count` rows.
    pub(crate) fn reserve_partial(&self, row_count: usize, outputs: &Outputs) -> Result<Option<Self>> {
        let existing = Sheet::read(self.path(), LIMITS, &[&["subject"]]).unwrap_or_default();
        let has_more_rows = existing.iter().any(|sheet| sheet.rows.len() > row_count);
        has_more_rows.then(|| Self::reserve(&self.table.partial_path(), outputs)).transpose()
    }

    /// Removes the partial result of an earlier failed run.
    pub(crate) fn remove_partial(&self, outputs: &Outputs) -> Result<()> {
        let partial = self.table.partial_path();
        outputs.remove_stale(&partial, TABLE_KIND)?;
        if partial.exists() { Ok(()) } else { outputs.remove_stale(&Self::metadata_path(&partial), METADATA_KIND) }
    }

    /// Writes the metadata and the table to temporary files.
    pub(crate) fn stage(&self, features: &FeatureTable) -> Result<[StagedOutput; 2]> {
        let table = self.table.stage(|file| {
            let mut csv = csv::Writer::from_writer(file);
            csv.write_record(LEADING_COLUMNS.into_iter().chain(features.columns.names.iter().map(String::as_str)))?;
            for (Row { id, label, frames, .. }, values) in features.rows.iter().zip(features.values.rows()) {
                let names = [&id.dataset, &id.subject, &id.clip, label].map(|name| escape_formula(name));
                csv.serialize((names, frames.map_or([None; 3], |frames| frames.map(Some)), values.to_vec()))?;
            }
            Ok(csv.flush()?)
        })?;
        let metadata = self.metadata.stage(|file| Ok(serde_json::to_writer_pretty(file, &features.metadata)?))?;
        Ok([metadata, table])
    }

    /// Reads a feature table from any program, with its diagnostics. Returns `None` if `path` is a manifest.
    pub(crate) fn read(path: &Path, selection: &ColumnSelection) -> Result<Option<(FeatureTable, Vec<Diagnostic>)>> {
        let sheets = Sheet::read(path, LIMITS, &[&["path", "subject"], &["path", "label", "units"]])?;
        let Some(sheet) = sheets.first() else {
            bail!(
                "{} has no `subject` and `label` columns as a feature file has, and no `path` column as a manifest has",
                path.display()
            );
        };
        if sheet.find_column(&["path"])?.is_some() {
            return Ok(None);
        }
        let metadata_path = Self::metadata_path(path);
        let read_metadata = || -> Result<FeatureMetadata> {
            let metadata: FeatureMetadata = read_versioned_json(&metadata_path, metadata::FORMAT)?;
            metadata.settings.check().map(|()| metadata)
        };
        let metadata = metadata_path.exists().then(read_metadata).transpose();
        let metadata = metadata.with_context(|| format!("can't read {}", metadata_path.display()))?;
        let (table, mut diagnostics) =
            parse_table(sheet, metadata, selection).with_context(|| format!("can't use {}", path.display()))?;
        diagnostics.iter_mut().for_each(|diagnostic| diagnostic.location = Some(path.display().to_string()));
        Ok(Some((table, diagnostics)))
    }
}

fn parse_table(
    sheet: &Sheet,
    metadata: Option<FeatureMetadata>,
    selection: &ColumnSelection,
) -> Result<(FeatureTable, Vec<Diagnostic>)> {
    ensure!(
        sheet.find_column(&["predicted", "prediction"])?.is_none(),
        "it has a `predicted` column, so it is a file of predictions and not of features; `morf compare` scores it"
    );
    let [dataset, subject, clip, label] = ["dataset", "subject", "clip", "label"].map(|key| sheet.find_column(&[key]));
    let (dataset, subject, clip, label, units) = (dataset?, subject?, clip?, label?, sheet.find_column(&["units"])?);
    let parse_row = |row: &SheetRow| {
        let name = row.value(clip).map_or_else(|| format!("row {}", row.number), String::from);
        let id = ClipId::new(row.text(dataset), row.text(subject), &name);
        Row { units: units.map(|column| row.text(column).into()), ..Row::new(id, row.text(label)) }
    };
    let rows = sheet.rows.iter().map(parse_row).collect();
    let SelectedColumns { features, diagnostics } = selection.apply(sheet)?;
    let (names, column_indices): (Vec<_>, Vec<_>) = features.into_iter().unzip();
    let build_table = |rows, metadata| -> Result<_> {
        Ok(FeatureTable {
            columns: Columns::from_names(names),
            rows,
            values: numbers::parse_columns(sheet, &column_indices)?,
            metadata,
        })
    };
    let table = match metadata {
        None => build_table(rows, None)?,
        Some(metadata) => {
            let table = parse_verified_table(sheet, rows, metadata).context(
                "the table doesn't match its .json metadata; extract it again, or remove the .json file to score the \
                 table unverified",
            )?;
            if selection.is_empty() { table } else { build_table(table.rows, table.metadata)? }
        }
    };
    // Columns that passed the checksums need no further check.
    if !selection.is_empty() || table.metadata.as_ref().is_none_or(|metadata| metadata.format == 1) {
        table.check_feature_columns()?;
    }
    Ok((table, diagnostics))
}

/// Parses the columns that the settings in `metadata` give, in that order, and verifies each row.
fn parse_verified_table(sheet: &Sheet, rows: Vec<Row>, metadata: FeatureMetadata) -> Result<FeatureTable> {
    let columns = Columns::from_descriptors(&metadata.settings.descriptors);
    let mut index_by_name: HashMap<_, _> = sheet.header.iter().map(|name| name.to_lowercase()).zip(0..).collect();
    index_by_name.retain(|name, _| find_column_block(name).is_some());
    let column_indices: Vec<usize> = columns.names.iter().filter_map(|name| index_by_name.get(name).copied()).collect();
    ensure!(
        column_indices.len() == columns.names.len() && column_indices.len() == index_by_name.len(),
        "it has {} feature columns, {} of them among the {} that the settings in its metadata give",
        index_by_name.len(),
        column_indices.len(),
        columns.names.len()
    );
    let mut table = FeatureTable {
        columns,
        rows,
        values: numbers::parse_columns(sheet, &column_indices)?,
        metadata: Some(metadata),
    };
    table.verify_rows().map(|()| table)
}
