//! Predictions as a table.

use super::metrics::{ACCURACY, MACRO_F1, format_metric, format_with_interval};
use super::{Document, Table};
use crate::evaluation::{Model, ModelMetrics};
use crate::formatting::format_percent;
use crate::pipeline::predict::ClipPrediction;
use crate::pipeline::{Batch, Recognizer};

pub(crate) fn to_document(batch: &Batch<ClipPrediction>, recognizer: &Recognizer) -> Document {
    let classes = recognizer.list_classes();
    let header =
        ["clip", "predicted", "coding", "size", "onset", "apex"].into_iter().chain(classes.iter().map(String::as_str));
    let mut table = Table::new(header, 3);
    for ClipPrediction { id, onset, apex, prediction, coding, .. } in &batch.results {
        let scores =
            classes.iter().map(|class| prediction.scores[class].map_or(String::new(), |score| format!("{score:.3}")));
        let names = [id.to_string(), prediction.predicted.clone(), coding.to_string()];
        table.add_row(
            names
                .into_iter()
                .chain([format_percent(coding.amplitude()), onset.to_string(), apex.to_string()])
                .chain(scores),
        );
    }
    let mut document = Document::default();
    document.add_table(table);
    document.add_text(
        "A model always predicts a class, even if the coding is empty or matches none. Amplitudes (`size`) are in \
         percent of the interpupillary distance.",
    );
    if let Some(model) = recognizer.model() {
        add_model_metrics(&mut document, model);
    }
    document
}

/// Adds the model's nested LOSO metrics on its training data.
pub(crate) fn add_model_metrics(document: &mut Document, Model { loso, .. }: &Model) {
    let metrics_text = match loso.score {
        ModelMetrics::Classes { scores, interval } => {
            let [accuracy, f1] = [ACCURACY, MACRO_F1].map(|index| format_metric(&scores, interval, index));
            format!("an accuracy of {accuracy} and a macro F1 of {f1}")
        }
        ModelMetrics::Units { macro_f1, interval } => {
            format!("a mean F1 over the units of {}", format_with_interval(macro_f1, interval))
        }
    };
    document.add_text(format!("On its training data, the model's nested LOSO had {metrics_text}."));
    document.add_warnings(&loso.warnings);
}
