//! Spotted events, recording quality and spotting scores as tables.

use std::collections::BTreeSet;

use super::{Document, Table};
use crate::export::events::{describe_gaps, list_events};
use crate::formatting::format_percent;
use crate::pipeline::SpottingScore;
use crate::pipeline::spot::{RecordingResult, SpottingRun};
use crate::spotting::{DetectionCounts, Event};

/// `micro`, or `micro, speech`.
fn format_kind(event: &Event) -> String {
    format!("{}{}", event.kind, if event.speech { ", speech" } else { "" })
}

/// Lists each recording with its quality rating or its error, and with its event counts if `include_counts`.
pub(super) fn add_recordings_table(document: &mut Document, spotting_run: &SpottingRun, include_counts: bool) {
    let counts = ["events", "micro"].into_iter().filter(|_| include_counts);
    let mut table = Table::new(
        ["recording", "quality"].into_iter().chain(counts).chain(["seconds", "measured", "detection threshold"]),
        2,
    );
    for (job, outcome) in &spotting_run.recordings {
        let mut cells = vec![job.sample.id.to_string()];
        if let Ok(RecordingResult { analysis, .. }) = outcome {
            cells.push(analysis.quality_rating().to_string());
            if include_counts {
                cells
                    .extend([analysis.events.len(), analysis.count_micro_expressions()].map(|count| count.to_string()));
            }
            cells.extend([
                format!("{:.1}", analysis.duration_s()),
                format!("{:.1}", analysis.measured_s()),
                format_percent(analysis.detection_threshold()),
            ]);
        } else {
            cells.push("error".into());
        }
        table.add_row(cells);
    }
    document.add_table(table);
    let quality_advice = BTreeSet::from_iter(spotting_run.results().map(|(_, RecordingResult { analysis, .. })| {
        format!("{}: {}", analysis.quality_rating(), analysis.quality_rating().advice())
    }));
    document.add_text(Vec::from_iter(quality_advice).join("\n"));
    document.add_text(
        "A brief movement with an amplitude below the detection threshold is not detected.\n\
         Amplitudes (`size`) are in percent of the interpupillary distance; 1% is about 0.6 mm.",
    );
    spotting_run.list_skipped().iter().for_each(|clip| document.add_warning(format!("Not searched: {clip}")));
}

pub(crate) fn add_spotting_scores(document: &mut Document, SpottingScore { score, warnings }: &SpottingScore) {
    let mut table = Table::new(["", "right", "false", "missed", "F1"], 1);
    for (name, detection_counts) in [
        ("micro", score.micro_counts),
        ("macro", score.macro_counts),
        ("both", score.total_counts()),
        ("any kind", score.any_kind),
    ] {
        let DetectionCounts { true_positives, false_positives, false_negatives } = detection_counts;
        let counts = [true_positives, false_positives, false_negatives].map(|count| count.to_string());
        let f1 = if detection_counts.annotation_count() > 0 {
            format!("{:.3}", detection_counts.f1())
        } else {
            "none annotated".into()
        };
        table.add_row([name.into()].into_iter().chain(counts).chain([f1]));
    }
    document.add_heading("Against the annotations, at an intersection over union of 0.5");
    document.add_table(table);
    if let Some((recognition, strs)) = score.recognition_f1().zip(score.strs()) {
        document.add_text(format!(
            "On the micro-expressions that were found, recognition has an F1 of {recognition:.3}, so STRS is {strs:.3}."
        ));
    }
    document.add_warnings(warnings);
}

pub(crate) fn to_document(
    spotting_run: &SpottingRun,
    spotting_score: Option<&SpottingScore>,
    has_predictions: bool,
) -> Document {
    let mut document = Document::default();
    if spotting_run.recordings.is_empty() {
        document.add_text("This shard has no recordings.");
        return document;
    }
    let names = ["recording", "kind", "coding", "region"].into_iter().chain(has_predictions.then_some("predicted"));
    let number_cells = ["from, s", "to, s", "onset", "apex", "offset", "size", "score"];
    let mut table = Table::new(names.clone().chain(number_cells), names.count());
    for (job, event, prediction) in list_events(spotting_run) {
        let names = [job.sample.id.to_string(), format_kind(event), event.coding.to_string(), event.region.clone()];
        let predicted =
            has_predictions.then(|| prediction.map(|prediction| prediction.predicted.clone()).unwrap_or_default());
        let times = [event.onset_s, event.offset_s].map(|seconds| format!("{seconds:.2}"));
        let frames = [event.onset, event.apex, event.offset].map(|frame| frame.to_string());
        let number_cells = [format_percent(event.coding.amplitude()), format!("{:.1}", event.score)];
        table.add_row(names.into_iter().chain(predicted).chain(times).chain(frames).chain(number_cells));
    }
    let gap_lines = Vec::from_iter(spotting_run.results().filter_map(|(job, RecordingResult { analysis, .. })| {
        Some(format!("{}: {}", job.sample.id, describe_gaps(analysis)?))
    }));
    if !table.rows.is_empty() {
        document.add_table(table);
    } else if gap_lines.is_empty() && spotting_run.list_skipped().is_empty() {
        document.add_text("No events.");
    } else {
        document.add_text("No events in what could be measured.");
    }
    add_recordings_table(&mut document, spotting_run, true);
    document.add_text("L and R are the person's own sides, and `micro` leaves speech out.");
    if !gap_lines.is_empty() {
        document.add_heading("What could not be measured; --json and --report list each stretch");
        document.add_text(gap_lines.join("\n"));
    }
    if let Some(spotting_score) = spotting_score {
        add_spotting_scores(&mut document, spotting_score);
    }
    document
}
