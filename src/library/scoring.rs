use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::config::Config;
use crate::evaluation::{self, Pool, Protocol, Target, evaluate_classes};
use crate::features::ColumnSelection;
use crate::pipeline::{FeatureSource, Runner, load_pool};
use crate::progress::NoProgress;

/// A row of features for each labelled clip.
pub struct Features {
    pool: Pool,
    config: Config,
}

/// One row of [`Features`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Clip {
    /// The subject ID.
    pub subject: String,
    /// The clip name, unique within the subject.
    pub name: String,
    /// The class label.
    pub label: String,
    /// One for each of the [columns](Features::columns).
    pub values: Vec<f32>,
}

/// A classifier's performance on held-out subjects.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evaluation {
    /// Computed from the pooled predictions of all folds.
    pub scores: Scores,
    /// The lower and upper bounds of the 95% confidence intervals, from a bootstrap over subjects.
    pub interval: Option<[Scores; 2]>,
    /// The predicted class of each of the [clips](Features::clips).
    pub predictions: Vec<String>,
    /// Warnings that should be reported with the scores.
    pub notes: Vec<String>,
}

/// Classification metrics, each from 0 to 1.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Scores {
    /// The fraction of clips that are classified correctly.
    pub accuracy: f64,
    /// The mean F1 of the classes, also called UF1.
    pub macro_f1: f64,
    /// The mean recall of the classes.
    pub uar: f64,
}

impl Features {
    /// Extracts features from a dataset directory or a manifest, or reads a feature file. `config` is a preset name,
    /// such as `combined`, or a TOML file; `None` selects the paper's settings. A clip that can't be measured is an
    /// error, unless `skip_bad` is set, in which case [`Evaluation::notes`] lists it.
    pub fn of(input: impl AsRef<Path>, config: Option<&str>, skip_bad: bool) -> Result<Self> {
        let (path, config) =
            (input.as_ref(), config.map(|name| Config::load(name.as_ref())).transpose()?.unwrap_or_default());
        config.check()?;
        let input = FeatureSource::open(path, &config, Target::Classes, &ColumnSelection::default())?;
        let runner = Runner::new(Arc::new(NoProgress), None);
        Ok(Self {
            pool: load_pool(vec![(path.display().to_string(), input)], &config, Target::Classes, skip_bad, &runner)?,
            config,
        })
    }

    /// The features' names.
    pub fn columns(&self) -> &[String] {
        &self.pool.columns.names
    }

    /// The clips, in input order.
    pub fn clips(&self) -> impl Iterator<Item = Clip> {
        self.pool.rows.iter().zip(self.pool.values.rows()).map(|(row, values)| Clip {
            subject: row.id.subject.clone(),
            name: row.id.clip.clone(),
            label: row.label.clone(),
            values: values.to_vec(),
        })
    }

    /// Scores an SVM by nested leave-one-subject-out, as `morf evaluate --loso` does.
    pub fn evaluate(&self) -> Result<Evaluation> {
        let classifier = self.config.resolve_classifier(&self.pool.columns)?;
        let evaluation = evaluate_classes(&self.pool, Protocol::Loso, &classifier, &NoProgress)?;
        let to_scores = |evaluation::Metrics { accuracy, macro_f1, uar, .. }| Scores { accuracy, macro_f1, uar };
        Ok(Evaluation {
            scores: to_scores(evaluation.summary.scores),
            interval: evaluation.summary.interval.map(|interval| [interval.low, interval.high].map(to_scores)),
            predictions: evaluation.predictions.into_iter().map(|held_out| held_out.prediction.predicted).collect(),
            notes: evaluation.warnings,
        })
    }
}
