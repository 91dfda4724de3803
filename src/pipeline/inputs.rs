//! The inputs of training and evaluation: feature files and datasets.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::timing::convert_times_to_frames;
use super::{ExtractOptions, Runner, extract};
use crate::config::Config;
use crate::dataset::{self, Dataset, Diagnostic, Task};
use crate::evaluation::{Pool, Target};
use crate::features::{self, ColumnSelection, Columns, FeatureFile, FeatureTable, Row, select_task};

/// An opened and validated input, before extraction.
pub(crate) enum FeatureSource {
    /// With the diagnostics from reading it.
    Features(Box<FeatureTable>, Vec<Diagnostic>),
    Dataset(Box<Dataset>, features::Extraction),
}

impl FeatureSource {
    pub(crate) fn open(path: &Path, config: &Config, target: Target, selection: &ColumnSelection) -> Result<Self> {
        let feature_file = (!path.is_dir()).then(|| FeatureFile::read(path, selection)).transpose()?.flatten();
        let Some((mut table, diagnostics)) = feature_file else {
            ensure!(selection.is_empty(), "--columns and --drop-columns are for feature files, not for datasets");
            // A clip has action units whatever its emotion.
            let task = config.dataset.task.or((target == Target::Units).then_some(Task::All));
            let dataset = convert_times_to_frames(
                Dataset::open(path, &dataset::OpenOptions { task, ..config.dataset.clone() })?,
                None,
            );
            let settings = config.resolve_extraction(dataset.layout)?;
            return Ok(Self::Dataset(dataset.into(), settings));
        };
        let result = check_settings(&table, config).and_then(|()| select_task(&mut table, &config.dataset));
        result.with_context(|| format!("can't use {}", path.display()))?;
        Ok(Self::Features(table.into(), diagnostics))
    }
}

/// Extracts the features of each dataset among the named `inputs`, and joins all tables.
pub(crate) fn load_pool(
    inputs: Vec<(String, FeatureSource)>,
    config: &Config,
    target: Target,
    skip_bad: bool,
    runner: &Runner,
) -> Result<Pool> {
    let load_table = |input| match input {
        FeatureSource::Features(table, _) => Ok(*table),
        FeatureSource::Dataset(dataset, settings) => extract(
            &dataset,
            &settings,
            ExtractOptions { with_coding: target == Target::Units, ..Default::default() },
            runner,
        ),
    };
    let tables = inputs.into_iter().map(|(name, input)| Ok((name, load_table(input)?))).collect::<Result<_>>()?;
    let mut pool = Pool::join(tables)?;
    pool.require_complete(skip_bad)?;
    if target == Target::Units {
        pool.retain_coded_rows()?;
    }
    pool.selected_on.extend(config.selected_on.clone());
    Ok(pool)
}

/// Fails if `config` specifies extraction settings other than those of `table`.
fn check_settings(table: &FeatureTable, config: &Config) -> Result<()> {
    let matches_camera = |camera| {
        let matches_row = |Row { id, .. }: &Row| {
            id.corpus()
                .is_none_or(|corpus| !corpus.has_several_cameras() || id.dataset.ends_with(&format!("-{camera}")))
        };
        table.rows.iter().all(matches_row)
    };
    ensure!(config.dataset.camera.is_none_or(matches_camera), "it holds clips of another camera");
    let Some(metadata) = &table.metadata else {
        ensure!(
            !config.specifies_descriptors()
                || Columns::from_descriptors(&config.descriptors()).names == table.columns.names,
            "its columns are not those that the config and flags give"
        );
        return Ok(());
    };
    let stored = &metadata.settings;
    let is_consistent = (!config.specifies_descriptors() || config.descriptors() == stored.descriptors)
        && config.apex.is_none_or(|apex| apex == stored.apex)
        && config.face.mode.is_none_or(|mode| mode == stored.face.mode)
        && config.face.size.is_none_or(|size| size == stored.face.size)
        && config.dataset.fps.is_none_or(|fps| metadata.fps.is_none_or(|stored_fps| stored_fps == fps));
    ensure!(
        is_consistent,
        "it was extracted with other settings than the defaults, config and flags give; drop those, or name the \
         dataset instead. Its settings are {}",
        serde_json::to_string(stored)?
    );
    Ok(())
}
