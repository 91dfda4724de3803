//! Predictions as CSV.

use std::io::Write;

use anyhow::Result;

use crate::dataset::ClipId;
use crate::evaluation::{Prediction, Target};
use crate::io::{OutputKind, escape_formula};
use crate::pipeline::predict::ClipPrediction;

pub(crate) const PREDICTIONS: OutputKind = OutputKind::csv("a file of predictions");

/// Each of `rows` has a clip, its label, its prediction with scores for `classes`, and the details that `predict` adds.
pub(crate) fn write_csv<'a>(
    classes: &[String],
    target: Target,
    rows: impl Iterator<Item = (ClipId, &'a str, &'a Prediction, Option<&'a ClipPrediction>)>,
    file: &mut dyn Write,
) -> Result<()> {
    let mut csv = csv::Writer::from_writer(file);
    let prefix = if target == Target::Units { "score_au" } else { "score_" };
    let leading_columns = ["dataset", "subject", "clip", "label", "predicted"].map(String::from);
    let (mut rows, score_columns) = (rows.peekable(), classes.iter().map(|class| format!("{prefix}{class}")));
    let trailing_columns =
        rows.peek().and_then(|row| row.3).map(|_| ["coding", "size", "trained_on"].map(String::from));
    csv.write_record(leading_columns.into_iter().chain(score_columns).chain(trailing_columns.into_iter().flatten()))?;
    for (id, label, prediction, details) in rows {
        let names = [&*id.dataset, &id.subject, &id.clip, label, &prediction.predicted].map(escape_formula);
        csv.serialize((
            names,
            classes.iter().map(|class| prediction.scores[class]).collect::<Vec<_>>(),
            Vec::from_iter(details.map(|clip| (clip.coding.to_string(), clip.coding.amplitude(), clip.trained_on))),
        ))?;
    }
    Ok(csv.flush()?)
}
