//! The inputs of `evaluate` and `train`: feature files and datasets, in any mix.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::args::{ClassifierArgs, DatasetArgs, ExtractionArgs};
use super::session::Session;
use crate::config::Config;
use crate::evaluation::{self, Pool, Target, select_units};
use crate::features::{ColumnSelection, Columns, FeatureFile};
use crate::pipeline::check::require_scorable;
use crate::pipeline::{self, FeatureSource};
use crate::progress::Observer;

#[derive(clap::Args)]
pub(crate) struct ScoringArgs {
    /// The prediction target [default: classes, or units with --units]
    #[arg(long)]
    target: Option<Target>,
    /// The action units to score, such as 1,2,4 [default: the dataset's standard set, or CD6ME's twelve]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    units: Vec<u8>,
    /// Skip the clips that can't be processed, and list them
    #[arg(long)]
    skip_bad: bool,
    /// Use only these columns of a feature file as features; * is a wildcard, as in 'f*'
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// Exclude these columns of a feature file
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    drop_columns: Vec<String>,
    #[command(flatten)]
    dataset: DatasetArgs,
    #[command(flatten)]
    extraction: ExtractionArgs,
    #[command(flatten)]
    classifier: ClassifierArgs,
}

impl ScoringArgs {
    pub(crate) fn target(&self) -> Target {
        self.target.unwrap_or(if self.units.is_empty() { Target::Classes } else { Target::Units })
    }

    /// Returns `None` if the target is classes.
    pub(crate) fn select_units(&self, pool: &Pool) -> Result<Option<Vec<u8>>> {
        (self.target() == Target::Units).then(|| select_units(pool, &self.units)).transpose()
    }

    pub(crate) fn load_config(&self, session: &mut Session) -> Result<Config> {
        ensure!(self.units.is_empty() || self.target() == Target::Units, "--units is for --target units");
        let mut config = session.load_config(&self.dataset)?;
        self.extraction.apply_to_config(&mut config)?;
        // Validate the classifier flags before extraction, which is slow.
        self.resolve_classifier(&config, &Columns::from_descriptors(&config.descriptors())).map(|_| config)
    }

    pub(crate) fn resolve_classifier(&self, config: &Config, columns: &Columns) -> Result<evaluation::Hyperparameters> {
        self.classifier.override_hyperparameters(config.resolve_classifier(columns)?)
    }

    pub(crate) fn open_inputs(
        &self,
        paths: &[PathBuf],
        config: &Config,
        session: &mut Session,
    ) -> Result<Vec<(String, FeatureSource)>> {
        let inputs: Vec<_> = paths
            .iter()
            .map(|path| Ok((path.display().to_string(), self.open_input(path, config, session)?)))
            .collect::<Result<_>>()?;
        let has_only_feature_files =
            !inputs.is_empty() && inputs.iter().all(|(_, input)| matches!(input, FeatureSource::Features(..)));
        ensure!(
            !has_only_feature_files || (config.dataset.annotations.is_none() && config.dataset.person.is_none()),
            "--annotations and --person are for datasets, not for feature files"
        );
        Ok(inputs)
    }

    fn open_input(&self, path: &Path, config: &Config, session: &mut Session) -> Result<FeatureSource> {
        let selection = ColumnSelection { include: self.columns.clone(), exclude: self.drop_columns.clone() };
        let input = FeatureSource::open(path, config, self.target(), &selection)?;
        match &input {
            FeatureSource::Features(_, diagnostics) => {
                diagnostics.iter().for_each(|diagnostic| session.console.report_diagnostic(diagnostic));
                [path, &FeatureFile::metadata_path(path)].iter().for_each(|path| session.outputs.protect_input(path))
            }
            FeatureSource::Dataset(dataset, _) => {
                session.report_dataset(dataset)?;
                require_scorable(dataset, self.target(), self.skip_bad)?;
            }
        }
        Ok(input)
    }

    pub(crate) fn load_pool(
        &self,
        inputs: Vec<(String, FeatureSource)>,
        config: &Config,
        session: &Session,
    ) -> Result<Pool> {
        pipeline::load_pool(inputs, config, self.target(), self.skip_bad, &session.runner)
    }
}
