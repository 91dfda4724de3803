//! Concatenates feature tables into one validated set for training or evaluation.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use ndarray::{Array2, Axis};

use super::LeakageCheck;
use super::warnings::{format_selection_bias_warning, format_skipped_warning, require_complete_data};
use crate::dataset::normalize_spelling;
use crate::features::find_common_fps;
use crate::features::{Columns, FeatureMetadata, FeatureTable, Row, SkippedClip};
use crate::formatting::{format_count, format_lines};

/// The rows of several inputs, in their order.
pub struct Pool {
    pub columns: Columns,
    pub rows: Vec<Row>,
    pub values: Array2<f32>,
    /// The metadata of each input that has any.
    pub metadata: Vec<FeatureMetadata>,
    pub inputs_without_metadata: Vec<String>,
    pub skipped: Vec<SkippedClip>,
    /// The data that the settings were selected on.
    pub selected_on: Vec<String>,
    /// A one-line description of each input.
    pub sources: Vec<String>,
    /// Warnings on rows that were removed after joining.
    pub row_warnings: Vec<String>,
}

impl Pool {
    /// Concatenates named tables. Fails on different settings, duplicate clips or leakage.
    pub fn join(mut inputs: Vec<(String, FeatureTable)>) -> Result<Self> {
        let (first_name, columns) =
            inputs.first().map(|(name, table)| (name.clone(), table.columns.clone())).context("no input")?;
        for (name, table) in &mut inputs {
            align_columns(&mut table.columns, &mut table.values, &columns)
                .with_context(|| format!("mixed settings: {name} and {first_name} have different feature columns"))?;
        }
        let named_metadata: Vec<_> =
            inputs.iter().filter_map(|(name, table)| Some((name.as_str(), table.metadata.as_ref()?))).collect();
        for (index, &(name, metadata)) in named_metadata.iter().enumerate() {
            for &(earlier_name, earlier) in &named_metadata[..index] {
                metadata
                    .check_matches(earlier)
                    .with_context(|| format!("mixed settings in {earlier_name} and {name}"))?;
            }
        }
        let mut seen = HashMap::new();
        for (name, row) in inputs.iter().flat_map(|(name, table)| table.rows.iter().map(move |row| (name, row))) {
            row.id.require_subject().with_context(|| name.clone())?;
            // Rows without a clip name are distinguished by their file.
            let file = row.id.clip.starts_with("row ").then_some(name);
            if let Some(earlier) = seen.insert((row.id.key(), file), name) {
                bail!("duplicate clip: {} is in {earlier} and again in {name}", row.id);
            }
        }

        let metadata: Vec<FeatureMetadata> = named_metadata.iter().map(|(_, metadata)| (*metadata).clone()).collect();
        let mut rows: Vec<Row> = inputs.iter().flat_map(|(_, table)| table.rows.clone()).collect();
        normalize_spelling(rows.iter_mut().map(|row| &mut row.label));
        let pool = Self {
            values: ndarray::concatenate(
                Axis(0),
                &inputs.iter().map(|(_, table)| table.values.view()).collect::<Vec<_>>(),
            )?,
            inputs_without_metadata: inputs
                .iter()
                .filter(|(_, table)| table.metadata.is_none())
                .map(|(name, _)| name.clone())
                .collect(),
            skipped: metadata.iter().flat_map(|metadata| metadata.skipped.clone()).collect(),
            selected_on: metadata.iter().flat_map(|metadata| metadata.selected_on.clone()).collect(),
            sources: inputs.iter().map(|(name, table)| describe_source(name, table)).collect(),
            row_warnings: Vec::new(),
            columns,
            rows,
            metadata,
        };
        pool.leakage_check().require_no_leak().map(|()| pool)
    }

    pub fn leakage_check(&self) -> LeakageCheck<'_> {
        LeakageCheck { rows: self.rows.iter().collect(), values: self.values.outer_iter().collect() }
    }

    /// Fails on a missing shard, and on skipped clips unless `skip_bad`.
    pub fn require_complete(&self, skip_bad: bool) -> Result<()> {
        let missing = find_missing_shards(&self.metadata);
        ensure!(missing.is_empty(), "missing shards:{}", format_lines(&missing));
        require_complete_data(self.skipped.iter().map(SkippedClip::to_string).collect(), skip_bad)
    }

    pub fn selection_bias_warning(&self) -> Option<String> {
        format_selection_bias_warning(&self.selected_on, &self.rows)
    }

    pub fn list_warnings(&self) -> Vec<String> {
        let metadata_warnings = self
            .inputs_without_metadata
            .iter()
            .map(|name| format!("{name} has no .json file beside it, so its settings and completeness are unchecked."));
        format_skipped_warning(&self.skipped)
            .into_iter()
            .chain(metadata_warnings)
            .chain(self.row_warnings.clone())
            .collect()
    }

    /// Keeps the clips whose action units were coded.
    pub fn retain_coded_rows(&mut self) -> Result<()> {
        let is_coded = |row: &Row| row.parse_units().is_some();
        let coded_rows: Vec<usize> = (0..self.rows.len()).filter(|&row| is_coded(&self.rows[row])).collect();
        ensure!(
            !coded_rows.is_empty(),
            "no clip has action units; they come from a coding sheet (SMIC has none) or from a manifest's `units` column, and feature files of format 1 lack them"
        );
        if coded_rows.len() < self.rows.len() {
            self.row_warnings.push(format!(
                "Clips whose action units were not coded are left out: {}.",
                self.rows.len() - coded_rows.len()
            ));
            self.values = self.values.select(Axis(0), &coded_rows);
            self.rows.retain(is_coded);
        }
        Ok(())
    }

    /// The frame rate of all the clips, if they share one.
    pub fn fps(&self) -> Option<f64> {
        find_common_fps(self.metadata.iter().filter(|metadata| !metadata.clips.is_empty()).map(|metadata| metadata.fps))
    }

    /// Whether most clips have no annotated onset.
    pub fn is_mostly_unannotated(&self) -> bool {
        let (unannotated_counts, clip_counts) = (
            self.metadata.iter().map(FeatureMetadata::count_unannotated_clips),
            self.metadata.iter().map(|metadata| metadata.clips.len()),
        );
        2 * unannotated_counts.sum::<usize>() > clip_counts.sum()
    }

    /// Reorders the columns of the test set `other` to match. Fails on different settings or shared subjects.
    pub fn align_test_set(&self, other: &mut Self) -> Result<()> {
        align_columns(&mut other.columns, &mut other.values, &self.columns)
            .context("mixed settings: the feature columns differ")?;
        other.selected_on.extend(self.selected_on.clone());

        let mut pairs = self.metadata.iter().flat_map(|lhs| other.metadata.iter().map(move |rhs| (lhs, rhs)));
        pairs.try_for_each(|(lhs, rhs)| lhs.check_matches(rhs)).context("mixed settings")?;
        let (mut combined, test_set) = (self.leakage_check(), other.leakage_check());
        combined.rows.extend(test_set.rows);
        combined.values.extend(test_set.values);
        combined.require_held_out(self.rows.len())
    }
}

fn describe_source(name: &str, table: &FeatureTable) -> String {
    let origin = table.metadata.as_ref().map(|FeatureMetadata { source, settings, .. }| {
        let sheet = source.sheet.as_ref().map_or(String::new(), |sheet| format!(", sheet {sheet}"));
        format!(" of {}{sheet}, task {}, crops of {}", source.layout, source.task, settings.face.size)
    });
    format!("{name}: {}{}", format_count(table.rows.len(), "clip"), origin.unwrap_or_default())
}

/// Reorders `columns` and `values` to match `reference`. Returns `None` if the column names differ.
fn align_columns(columns: &mut Columns, values: &mut Array2<f32>, reference: &Columns) -> Option<()> {
    if columns.names != reference.names {
        let index_by_name: HashMap<_, _> = columns.names.iter().zip(0..).collect();
        let order: Vec<usize> =
            reference.names.iter().map(|name| index_by_name.get(name).copied()).collect::<Option<_>>()?;
        (order.len() == columns.names.len()).then_some(())?;
        (*values, *columns) = (values.select(Axis(1), &order), reference.clone());
    }
    Some(())
}

impl FeatureMetadata {
    /// Different datasets have their own crop sizes; everything else must agree.
    fn check_matches(&self, other: &Self) -> Result<()> {
        let (lhs, rhs) = (&self.settings, &other.settings);
        let to_json = |descriptors| serde_json::to_string(descriptors).unwrap_or_default();
        ensure!(
            lhs.descriptors == rhs.descriptors,
            "the descriptors are {} and {}",
            to_json(&rhs.descriptors),
            to_json(&lhs.descriptors)
        );
        if let Some((name, rhs, lhs)) = other.revisions().find_difference(&self.revisions()) {
            bail!("`{name}` is of revision {rhs} and of revision {lhs}, which measure differently: extract again");
        }
        ensure!(lhs.apex == rhs.apex, "--apex differs");
        let get_dataset = |metadata: &Self| metadata.clips.first().map(|clip| clip.id.dataset.clone());
        if get_dataset(self) == get_dataset(other) {
            ensure!(lhs.face == rhs.face, "--face or --size differs");
            ensure!(
                self.source.task == other.source.task && self.source.classes == other.source.classes,
                "the task differs"
            );
        }
        if let Some((shard, other_shard)) = self.shard.zip(other.shard)
            && self.source.fingerprint == other.source.fingerprint
        {
            let (source, other_source) = (&self.source, &other.source);
            ensure!(
                shard.count == other_shard.count,
                "they are shards of {} and of {}",
                other_shard.count,
                shard.count
            );
            ensure!(lhs.face == rhs.face, "--face or --size differs");
            ensure!(
                (&source.layout, source.stated_fps) == (&other_source.layout, other_source.stated_fps),
                "the layout or --fps differs"
            );
            ensure!(
                source.options.as_ref().zip(other_source.options.as_ref()).is_none_or(|(lhs, rhs)| lhs == rhs),
                "--person, --models, or a clip's `fps` or `person` differs"
            );
        }
        Ok(())
    }
}

fn find_missing_shards(metadata: &[FeatureMetadata]) -> Vec<String> {
    let mut shards_by_source = HashMap::<_, (&FeatureMetadata, Vec<usize>)>::new();
    for (metadata, shard) in metadata.iter().filter_map(|metadata| Some((metadata, metadata.shard?))) {
        shards_by_source
            .entry((&metadata.source.fingerprint, shard.count))
            .or_insert((metadata, Vec::new()))
            .1
            .push(shard.number);
    }
    let mut missing = Vec::new();
    for ((_, count), (metadata, present)) in shards_by_source {
        let absent = (1..=count).filter(|number| !present.contains(number));
        missing.extend(absent.map(|number| format!("shard {number}/{count} of {}", metadata.source.layout)));
    }
    missing.sort();
    missing
}
