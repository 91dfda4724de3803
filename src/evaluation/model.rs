//! The model file: a classifier, and the extraction settings of its features.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::classes::{ClassEvaluation, evaluate_classes};
use super::units::{UnitEvaluation, build_unit_trainer, evaluate_units};
use super::{
    Hyperparameters, Interval, Labels, Metrics, Pool, Prediction, Protocol, Svm, Target, Trainer, TrainingSubjects,
};
use crate::dataset::check_fps;
use crate::descriptor::Descriptor;
use crate::features::{self, Columns, FeatureMetadata, Revisions};
use crate::imgproc::math::argmax;
use crate::io::{Output, OutputKind, read_versioned_json};
use crate::progress::Progress;

const FORMAT: u32 = 3;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Model {
    pub format: u32,
    /// The version that wrote it.
    pub morf: String,
    pub settings: features::Extraction,
    /// Formats 1 and 2 have neither of these.
    revisions: Option<Revisions>,
    pub trained_on: Option<TrainingSubjects>,
    /// The training clips' frame rate, if they shared one.
    pub fps: Option<f64>,
    /// Whether most training clips had no marked onset, and so were taken whole. New clips then are too.
    #[serde(default)]
    pub whole_clips: bool,
    #[serde(default)]
    pub target: Target,
    pub classifier: Hyperparameters,
    pub loso: LosoResult,
    #[serde(flatten)]
    pub svm: Svm,
}

/// The nested LOSO score on the training data.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LosoResult {
    pub samples: usize,
    pub subjects: usize,
    #[serde(flatten)]
    pub score: ModelMetrics,
    #[serde(rename = "notes")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum ModelMetrics {
    Classes {
        #[serde(flatten)]
        scores: Metrics,
        interval: Option<Interval>,
    },
    Units {
        macro_f1: f64,
        interval: Option<Interval<f64>>,
    },
}

impl Model {
    pub(crate) const KIND: OutputKind = OutputKind::json("a model");

    /// The metadata whose settings the model stores. Datasets may differ in crop size, so the largest dataset's is
    /// used.
    fn select_metadata(pool: &Pool) -> Result<&FeatureMetadata> {
        if let Some(name) = pool.inputs_without_metadata.first() {
            bail!("{name}.json is missing, and without its settings no new clip can be described as these were");
        }
        ensure!(
            pool.metadata
                .iter()
                .all(|metadata| Columns::from_descriptors(&metadata.settings.descriptors).names == pool.columns.names),
            "a model describes new clips by all of its descriptors' columns, so it takes no choice of columns"
        );
        let largest_index = argmax(pool.metadata.iter().map(|metadata| metadata.source.samples));
        Ok(&pool.metadata[largest_index])
    }

    /// Evaluates by nested LOSO, then fits on all clips. The targets are `units` if given, and otherwise the classes.
    pub(crate) fn train(
        pool: &Pool,
        units: Option<&[u8]>,
        classifier: &Hyperparameters,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let metadata = Self::select_metadata(pool)?;
        let (settings, target) = (metadata.settings.clone(), units.map_or(Target::Classes, |_| Target::Units));
        let labels = Labels::for_loso(&pool.rows, target)?;
        let (score, mut warnings, trainer) = match units {
            None => {
                let ClassEvaluation { summary, warnings, .. } =
                    evaluate_classes(pool, Protocol::Loso, classifier, progress)?;
                let score = ModelMetrics::Classes { scores: summary.scores, interval: summary.interval };
                (score, warnings, Trainer::new(pool.values.view(), &pool.columns.blocks, &labels, classifier)?)
            }
            Some(units) => {
                let UnitEvaluation { summary, warnings, .. } =
                    evaluate_units(pool, Protocol::Loso, units, classifier, progress)?;
                let score = ModelMetrics::Units { macro_f1: summary.macro_f1, interval: summary.mean.interval };
                (score, warnings, build_unit_trainer(pool, &labels, units, classifier)?)
            }
        };
        if pool.metadata.iter().any(|metadata| metadata.settings.face != settings.face) {
            warnings.push(format!(
                "The datasets' crops differ; new clips get those of the largest, {}.",
                settings.face.size
            ));
        }
        let model = Self {
            format: FORMAT,
            morf: crate::VERSION.into(),
            settings,
            revisions: Some(metadata.revisions()),
            trained_on: Some(TrainingSubjects::from_rows(&pool.rows)),
            fps: pool.fps(),
            whole_clips: pool.is_mostly_unannotated(),
            target,
            classifier: classifier.clone(),
            loso: LosoResult { samples: labels.input_indices.len(), subjects: labels.subjects.len(), score, warnings },
            svm: trainer.fit_all(progress)?,
        };
        model.check().context("the trained model is degenerate").map(|()| model)
    }

    pub(crate) fn save(&self, output: &Output) -> Result<()> {
        output.write(|file| Ok(serde_json::to_writer(file, self)?))
    }

    pub(crate) fn load(path: &Path) -> Result<Self> {
        let load = || -> Result<Self> {
            let model: Self = read_versioned_json(path, FORMAT)?;
            model.check().context("the file is damaged")?;
            Ok(model)
        };
        load().with_context(|| format!("can't read the model {}", path.display()))
    }

    fn check(&self) -> Result<()> {
        self.settings.check()?;
        self.fps.map(check_fps).transpose()?;
        self.svm.check(Columns::from_descriptors(&self.settings.descriptors).names.len())
    }

    /// A warning if a descriptor's current revision differs from the one in training.
    pub(crate) fn revision_warning(&self) -> Option<String> {
        let descriptors = &self.settings.descriptors;
        let training_revisions =
            self.revisions.clone().unwrap_or_else(|| Revisions::from_format(self.format, descriptors));
        let (name, training_revision, current_revision) =
            training_revisions.find_difference(&Revisions::current(descriptors))?;
        Some(format!(
            "the model was trained on revision {training_revision} of `{name}`, and new clips get revision {current_revision}; train it again \
             to match"
        ))
    }

    /// Amplification acts on the phase change per frame, so it is rescaled to act on the same speeds as in training.
    pub(crate) fn scale_descriptors(&self, fps: f64) -> Vec<Descriptor> {
        let mut descriptors = self.settings.descriptors.clone();
        for descriptor in &mut descriptors {
            if let (Descriptor::Morf(morf), Some(training_fps)) = (descriptor, self.fps) {
                morf.amplify *= (fps / training_fps) as f32;
            }
        }
        descriptors
    }

    pub(crate) fn classes(&self) -> Vec<String> {
        self.svm.classes.clone()
    }

    pub(crate) fn classify(&self, features: &[f32]) -> Prediction {
        let build_prediction =
            if self.target == Target::Units { Prediction::from_unit_scores } else { Prediction::from_class_scores };
        build_prediction(&self.svm.classes, self.svm.scores(features))
    }
}
