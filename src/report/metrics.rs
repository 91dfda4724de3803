//! Report sections on the metrics of one evaluation.

use anyhow::Result;

use super::document::{Document, Figure, Table};
use super::plots;
use crate::evaluation::{ClassEvaluation, ClassSummary, Interval, Metrics, UnitEvaluation, UnitScore};
use crate::formatting::format_count;

/// Indices into [`Metrics::NAMES`].
pub(super) const ACCURACY: usize = 0;
pub(super) const MACRO_F1: usize = 1;
pub(super) const UAR: usize = 3;

pub(super) fn format_fraction(value: f64) -> String {
    format!("{value:.3}")
}

/// `0.553 (0.482 to 0.620)`.
pub(super) fn format_with_interval(value: f64, interval: Option<Interval<f64>>) -> String {
    format_fraction(value)
        + &interval.map(|Interval { low, high }| format!(" ({low:.3} to {high:.3})")).unwrap_or_default()
}

/// Formats the metric at `metric_index` of [`Metrics::NAMES`], with its confidence interval.
pub(super) fn format_metric(metrics: &Metrics, interval: Option<Interval>, metric_index: usize) -> String {
    format_with_interval(
        metrics.values()[metric_index],
        interval.map(|Interval { low, high }| Interval {
            low: low.values()[metric_index],
            high: high.values()[metric_index],
        }),
    )
}

/// Adds the metrics, their confidence intervals, and the majority-class baseline.
pub(super) fn add_metrics_table(document: &mut Document, summary: &ClassSummary) {
    let mut table = Table::new(["", "score", "95% interval"], 1);
    for (metric_index, name) in Metrics::NAMES.into_iter().enumerate() {
        let range = summary.interval.map(|interval| {
            format!("{:.3} to {:.3}", interval.low.values()[metric_index], interval.high.values()[metric_index])
        });
        table.add_row([
            name.into(),
            format_fraction(summary.scores.values()[metric_index]),
            range.unwrap_or("none".into()),
        ]);
    }
    table.add_row(["majority-class rate".into(), format_fraction(summary.majority_rate), String::new()]);
    document.add_table(table);
}

pub(super) fn add_class_details(document: &mut Document, summary: &ClassSummary) -> Result<()> {
    let confusion = &summary.confusion;
    let mut by_class = Table::new(["class", "clips", "precision", "recall", "F1"], 1);
    let mut matrix =
        Table { is_shaded: true, ..Table::new([""].into_iter().chain(summary.classes.iter().map(String::as_str)), 1) };
    for (class, (name, count)) in summary.classes.iter().zip(confusion.counts().0).enumerate() {
        let cells = [count.precision(), count.recall(), count.f1()].map(format_fraction);
        by_class.add_row([name.clone(), count.actual.to_string()].into_iter().chain(cells));
        matrix.add_row([name.clone()].into_iter().chain(confusion.0[class].iter().map(usize::to_string)));
    }
    document.add_heading("By class");
    document.add_table(by_class);
    document.add_heading("Confusion matrix (rows are true, columns are predicted)");
    document.add_table(matrix);
    document.add_figures(vec![Figure { name: "subjects".into(), svg: plots::plot_subject_accuracy(summary)? }]);
    Ok(())
}

pub(crate) fn build_class_report(evaluation: &ClassEvaluation) -> Result<Document> {
    let ClassEvaluation { protocol, features, summary, by_dataset, warnings, .. } = evaluation;
    let mut document = Document::default();
    document.add_text(format!(
        "{} of {} in {}, {}; {protocol}.\nIntervals are from a bootstrap over subjects.",
        format_count(summary.samples, "clip"),
        format_count(summary.subjects, "subject"),
        format_count(summary.classes.len(), "class"),
        format_count(*features, "feature")
    ));
    add_metrics_table(&mut document, summary);
    document.add_warnings(warnings);
    if !by_dataset.is_empty() {
        let mut table = Table::new(["dataset", "clips", "accuracy", "macro F1 (UF1)", "UAR"], 1);
        for (name, dataset_summary) in by_dataset {
            table.add_row(
                [name.clone(), dataset_summary.samples.to_string()].into_iter().chain([ACCURACY, MACRO_F1, UAR].map(
                    |metric_index| format_metric(&dataset_summary.scores, dataset_summary.interval, metric_index),
                )),
            );
        }
        document.add_heading("By dataset");
        document.add_table(table);
    }
    add_class_details(&mut document, summary)?;
    Ok(document)
}

pub(crate) fn build_unit_report(
    UnitEvaluation { protocol, features, summary, by_dataset, warnings, .. }: &UnitEvaluation,
) -> Document {
    let build_table = |title: &str, rows: Vec<(String, &UnitScore)>| {
        let columns =
            [title, "clips", "F1", "always present"].into_iter().chain(summary.mean.coding.map(|_| "without training"));
        let mut table = Table::new(columns, 1);
        for (name, &UnitScore { clips, f1, interval, always_present, coding }) in rows {
            table.add_row(
                [name, clips.to_string(), format_with_interval(f1, interval), format_fraction(always_present)]
                    .into_iter()
                    .chain(coding.map(format_fraction)),
            );
        }
        table
    };
    let mut document = Document::default();
    document.add_text(format!(
        "{} of {}, {}; {protocol}.\nThe F1 of each action unit's presence, with a 95% interval from a bootstrap over subjects.",
        format_count(summary.samples, "clip"), format_count(summary.subjects, "subject"), format_count(*features, "feature")
    ));
    let units = summary.by_unit.iter().map(|(unit, metrics)| (format!("AU {unit}"), metrics));
    document.add_table(build_table("unit", units.chain([("mean".into(), &summary.mean)]).collect()));
    document.add_warnings(warnings);
    if !by_dataset.is_empty() {
        document.add_heading("By dataset, as the mean over the units");
        document.add_table(build_table(
            "dataset",
            by_dataset.iter().map(|(name, dataset_summary)| (name.clone(), &dataset_summary.mean)).collect(),
        ));
    }
    document
}
