//! The HTML page for reviewing spotted events. It embeds them as JSON, which its scripts render.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::arrows::compute_arrows;
use super::events::add_spotting_scores;
use super::{Document, list_coded_units};

use crate::dataset::ClipId;
use crate::export::events::write_csv;

use crate::evaluation::Prediction;
use crate::imgproc::Point;
use crate::io::compute_fingerprint;
use crate::measurement::Gap;
use crate::pipeline::SpriteSheet;
use crate::pipeline::review::ReviewData;
use crate::pipeline::spot::{RecordingJob, RecordingResult, SpottingRun};
use crate::pipeline::{SpotMetadata, SpottingScore};
use crate::spotting::Event;

const STYLESHEET: &str = include_str!("page.css");
const BODY: &str = include_str!("page.html");
/// In dependency order.
const SCRIPTS: [&str; 4] =
    [include_str!("decisions.js"), include_str!("timeline.js"), include_str!("viewer.js"), include_str!("list.js")];

/// `review_data` has an entry for each recording of `spotting_run`.
pub(crate) fn build_review(
    spotting_run: &SpottingRun,
    review_data: &[Option<ReviewData>],
    metadata: &SpotMetadata,
    spotting_score: Option<&SpottingScore>,
) -> Result<Document> {
    // The directory of the reviewed file is unknown, so the paths are absolute.
    let mut csv_bytes = Vec::new();
    write_csv(spotting_run, metadata, Path::new(""), &mut csv_bytes)?;
    let rows: Vec<Vec<String>> = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(&csv_bytes[..])
        .deserialize()
        .collect::<Result<_, _>>()?;

    let (mut recordings, mut events, mut sprite_sheet_elements) = (Vec::new(), Vec::new(), String::new());
    for (index, ((job, outcome), review_data)) in spotting_run.recordings.iter().zip(review_data).enumerate() {
        let (Ok(result), Some(review_data)) = (outcome, review_data) else {
            recordings.push(json!({ "name": format_recording_name(job), "error": outcome.as_ref().err() }));
            continue;
        };
        let recording_cells = rows[1 + events.len()..][..result.analysis.events.len()].iter().flatten();
        let fingerprint = compute_fingerprint(recording_cells.flat_map(|cell| cell.bytes().chain([0])));
        recordings.push(recording_to_json(job, result, review_data, fingerprint));
        for ((event, prediction), sprite_sheet) in result.events().zip(&review_data.sprite_sheets) {
            events.push(event_to_json(index, event, prediction, sprite_sheet));
            sprite_sheet_elements += &format!(
                "<script type=\"text/plain\" class=\"film\">{}</script>\n",
                BASE64_STANDARD.encode(&sprite_sheet.jpeg)
            );
        }
    }
    let units = list_coded_units()
        .map(|(_, unit)| json!({ "number": unit.number, "name": unit.name, "trust": unit.reliability }));
    let data = json!({ "units": Vec::from_iter(units), "recordings": recordings, "events": events, "rows": rows });
    // Escaping `<` keeps the JSON from closing its script element.
    let data = data.to_string().replace('<', "\\u003c");

    let mut document = Document::default();
    document.add_html(format!(
        "<style>\n{STYLESHEET}</style>\n{BODY}<script type=\"application/json\" id=\"data\">{data}</script>\n"
    ));
    document.add_html(sprite_sheet_elements);
    document.add_html(format!("<script type=\"module\">\n{}</script>\n", SCRIPTS.join("\n")));
    if let Some(spotting_score) = spotting_score {
        add_spotting_scores(&mut document, spotting_score);
    }
    Ok(document)
}

fn format_recording_name(job: &RecordingJob) -> String {
    ClipId::new("", &job.sample.id.subject, &job.name).to_string()
}

/// `fingerprint` covers the recording's events and the settings, and is the key of its stored decisions.
fn recording_to_json(
    job: &RecordingJob,
    RecordingResult { analysis, .. }: &RecordingResult,
    review_data: &ReviewData,
    fingerprint: String,
) -> Value {
    let gap_to_json = |&Gap { first, last, reason }: &Gap| json!({ "span": analysis.get_interval_s(first, last), "frames": [first, last], "cause": reason.to_string() });
    let quantize_curve = |unit: usize| {
        Vec::from_iter(
            review_data
                .curves
                .iter()
                .map(|amplitudes| amplitudes.map(|amplitudes| (1000.0 * amplitudes[unit]).round() as i32)),
        )
    };

    let person =
        analysis.series.selection.filter(|face| face.faces > 1).map(|face| format!(" (person {})", face.person));
    json!({
        "name": format_recording_name(job) + &person.unwrap_or_default(),
        "run": fingerprint,
        "seconds": analysis.duration_s(),
        "measured": analysis.measured_s() / analysis.duration_s(),
        "smallest": analysis.detection_threshold(),
        "verdict": analysis.quality_rating(),
        "advice": analysis.quality_rating().advice(),
        "gaps": Vec::from_iter(analysis.series.gaps.iter().map(gap_to_json)),
        "step": review_data.bins.step_s,
        "curves": BTreeMap::from_iter(list_coded_units().map(|(index, unit)| (unit.number, quantize_curve(index)))),
    })
}

fn event_to_json(
    recording: usize,
    event: &Event,
    prediction: Option<&Prediction>,
    SpriteSheet { frame_size: size, frames, motion_vectors: motion, .. }: &SpriteSheet,
) -> Value {
    let format_polyline = |points: [Point; 5]| points.map(|point| format!("{:.0} {:.0}", point.re, point.im)).join(" ");
    let arrows: String = compute_arrows(motion, size.width * 3 / 4)
        .into_iter()
        .map(|arrow| format!("M{}", format_polyline(arrow)))
        .collect();
    json!({
        "recording": recording,
        "marks": [event.onset, event.apex, event.offset],
        "times": [event.onset_s, event.time, event.offset_s],
        "kind": if event.speech { "speech".into() } else { event.kind.to_string() },
        "coding": event.coding.to_string(),
        "size": event.coding.amplitude(),
        "score": event.score,
        "predicted": prediction.map(|prediction| &prediction.predicted),
        "film": { "width": size.width, "height": size.height, "frames": frames, "arrows": arrows },
    })
}
