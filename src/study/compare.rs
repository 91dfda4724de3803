//! Compares the paper's MORF with the other presets, on the same crops, folds and classifier.

use std::path::Path;

use anyhow::Result;
use ndarray::Axis;

use crate::config::Config;
use crate::dataset::Dataset;
use crate::descriptor::Descriptor;
use crate::evaluation::{self, Comparison, Labels, Pool, Protocol, Target, evaluate_classes};
use crate::features::{self, Columns, FeatureTable};
use crate::pipeline::{ExtractOptions, Runner, extract};
use crate::progress::Progress;

const COMPARED_PRESETS: [&str; 5] = ["refined", "units", "lbp-top", "bi-woof", "bi-woof-phase"];

/// Extracts the descriptors of all compared methods in one pass over the frames.
pub(crate) fn extract_all_descriptors(
    dataset: &Dataset,
    settings: &features::Extraction,
    runner: &Runner,
) -> Result<FeatureTable> {
    let mut descriptors = Vec::new();
    for descriptor in list_methods()?.into_iter().flat_map(|(_, descriptors)| descriptors) {
        if !descriptors.contains(&descriptor) {
            descriptors.push(descriptor);
        }
    }
    let settings = features::Extraction { descriptors, ..settings.clone() };
    settings.check()?;
    extract(dataset, &settings, ExtractOptions::default(), runner)
}

fn list_methods() -> Result<Vec<(&'static str, Vec<Descriptor>)>> {
    let presets = COMPARED_PRESETS.map(|name| Ok((name, Config::load(Path::new(name))?.descriptors())));
    [Ok(("MORF (default)", Config::default().descriptors()))].into_iter().chain(presets).collect()
}

/// Scores each method on its own columns of [`extract_all_descriptors`]'s table. MORF comes first.
pub(crate) fn compare_descriptors(
    combined_table: &FeatureTable,
    classifier: &evaluation::Hyperparameters,
    progress: &dyn Progress,
) -> Result<Comparison> {
    let labels = Labels::for_loso(&combined_table.rows, Target::Classes)?;
    let (rows, mut methods) = (Vec::from_iter(0..combined_table.rows.len()), Vec::new());
    for (name, descriptors) in list_methods()? {
        let columns = Columns::from_descriptors(&descriptors);
        let column_indices: Vec<usize> = columns
            .names
            .iter()
            .filter_map(|name| combined_table.columns.names.iter().position(|other| other == name))
            .collect();
        let table = FeatureTable {
            columns,
            rows: combined_table.rows.clone(),
            values: combined_table.values.select(Axis(1), &column_indices),
            metadata: None,
        };
        let evaluation =
            evaluate_classes(&Pool::join(vec![(name.into(), table)])?, Protocol::Loso, classifier, progress)?;
        methods.push((name.into(), labels.count_by_subject(&rows, &evaluation.predicted)));
    }
    Ok(Comparison::new(rows.len(), &methods))
}
