//! Evaluates a classifier of classes under a protocol.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{ClassSummary, HeldOutScores, Hyperparameters, Labels, Pool, Prediction, Protocol, Target, Trainer};
use crate::dataset::{ClipId, normalize_name};
use crate::imgproc::math::argmax;
use crate::progress::Progress;

#[derive(Clone, Debug, Serialize)]
pub struct HeldOutPrediction {
    #[serde(flatten)]
    pub id: ClipId,
    pub label: String,
    /// A class that was absent from training has no score.
    #[serde(flatten)]
    pub prediction: Prediction,
}

#[derive(Debug, Serialize)]
pub struct ClassEvaluation {
    pub protocol: String,
    pub features: usize,
    #[serde(flatten)]
    pub summary: ClassSummary,
    /// Empty unless there are several datasets.
    #[serde(rename = "parts")]
    pub by_dataset: BTreeMap<String, ClassSummary>,
    /// Those on the data come first.
    #[serde(rename = "notes")]
    pub warnings: Vec<String>,
    /// In input order.
    pub predictions: Vec<HeldOutPrediction>,
    /// Each row's predicted class, in the order of its [`Labels`].
    #[serde(skip)]
    pub predicted: Vec<usize>,
}

/// The rows of each dataset, if there are several.
pub(super) fn group_by_dataset(pool: &Pool, labels: &Labels) -> BTreeMap<String, Vec<usize>> {
    let mut by_dataset = BTreeMap::<_, Vec<usize>>::new();
    for (row, &input) in labels.input_indices.iter().enumerate() {
        by_dataset.entry(pool.rows[input].id.dataset.to_lowercase()).or_default().push(row);
    }
    by_dataset.retain(|_, rows| rows.len() < labels.input_indices.len());
    by_dataset
}

/// Applies `map_row` to each row of `labels`, and returns the results in input order.
pub(super) fn map_in_input_order<T>(labels: &Labels, map_row: impl Fn(usize) -> T) -> Vec<T> {
    let mut rows: Vec<usize> = (0..labels.input_indices.len()).collect();
    rows.sort_by_key(|&row| labels.input_indices[row]);
    rows.into_iter().map(map_row).collect()
}

pub fn evaluate_classes(
    pool: &Pool,
    protocol: Protocol,
    settings: &Hyperparameters,
    progress: &dyn Progress,
) -> Result<ClassEvaluation> {
    let (training_labels, test_pool) = (Labels::for_loso(&pool.rows, Target::Classes)?, protocol.test_pool(pool));
    let labels = if let Protocol::Test(test) = protocol {
        build_test_labels(test, &training_labels)?
    } else {
        training_labels.clone()
    };
    let (trainer, mut warnings) = (
        Trainer::new(pool.values.view(), &pool.columns.blocks, &training_labels, settings)?,
        protocol.list_warnings(pool),
    );
    let HeldOutScores { costs, mut scores, .. } =
        protocol.run(&trainer, pool, [&training_labels, &labels], &mut warnings, progress)?;
    scores.iter_mut().for_each(|scores| scores.resize(labels.classes.len(), None));

    let initial_warning_count = warnings.len();
    for row in (0..scores.len()).filter(|&row| scores[row][labels.class_indices[row]].is_none()) {
        let (class, id) = (&labels.classes[labels.class_indices[row]], &test_pool.rows[labels.input_indices[row]].id);
        let format_absent_class = |owner: &str| {
            format!(
                "Only {owner} has the class {class}, so it is absent from that fold's training and those clips count as errors."
            )
        };
        let warning = match protocol {
            Protocol::Loso => format_absent_class(&labels.subjects[labels.subject_indices[row]]),
            Protocol::Lodo => format_absent_class(&id.dataset),
            Protocol::Test(_) => format!("The class {class} is absent from training, so its clips count as errors."),
        };
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    if !matches!(protocol, Protocol::Loso) && warnings.len() > initial_warning_count + 1 {
        warnings
            .push("Where datasets name their classes differently, --task megc2019 gives them three in common.".into());
    }
    let predicted: Vec<usize> = scores.iter().map(argmax).collect();
    let summarize = |rows: &[usize]| ClassSummary::new(&labels, rows, &predicted, &costs);
    let build_prediction = |row: usize| {
        let input = &test_pool.rows[labels.input_indices[row]];
        HeldOutPrediction {
            id: input.id.clone(),
            label: input.label.clone(),
            prediction: Prediction::from_class_scores(&labels.classes, scores[row].clone()),
        }
    };
    Ok(ClassEvaluation {
        protocol: protocol.name(),
        features: pool.columns.names.len(),
        summary: summarize(&Vec::from_iter(0..predicted.len())),
        by_dataset: group_by_dataset(test_pool, &labels)
            .into_iter()
            .map(|(name, rows)| (name, summarize(&rows)))
            .collect(),
        warnings,
        predictions: map_in_input_order(&labels, build_prediction),
        predicted,
    })
}

/// The labels of `test`. The classes of `training_labels` keep their indices, and new ones follow.
fn build_test_labels(test: &Pool, training_labels: &Labels) -> Result<Labels> {
    ensure!(!test.rows.is_empty(), "the test set has no clips");
    let (test_labels, mut classes) = (Labels::from_rows(&test.rows, Target::Classes)?, training_labels.classes.clone());
    let mut find_or_add_class = |class: &String| {
        classes.iter().position(|known| normalize_name(known) == normalize_name(class)).unwrap_or_else(|| {
            classes.push(class.clone());
            classes.len() - 1
        })
    };
    let class_mapping: Vec<usize> = test_labels.classes.iter().map(&mut find_or_add_class).collect();
    ensure!(
        class_mapping.iter().any(|&class_index| class_index < training_labels.classes.len()),
        "the training and the test set have no class in common; --task or a class mapping can give them some"
    );
    Ok(Labels {
        class_indices: test_labels.class_indices.iter().map(|&class| class_mapping[class]).collect(),
        classes,
        ..test_labels
    })
}
