//! Spotted events as CSV, as JSON and as an MEGC entry.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::dataset::{self, RecordingReference};
use crate::evaluation::Prediction;
use crate::formatting::format_count;
use crate::io::{OutputKind, escape_formula};
use crate::measurement::Gap;
use crate::pipeline::spot::{RecordingJob, RecordingResult, SpottingRun};
use crate::pipeline::{DetectedEvent, SpotMetadata, SpottingScore};
use crate::spotting::{Event, RecordingAnalysis};

const HEADER: &str =
    "subject,clip,onset,apex,offset,time,region,score,predicted,kind,onset_s,offset_s,coding,size,speech,path,fps";
pub(crate) const CSV: OutputKind = OutputKind::csv("a list of events");
pub(crate) const MEGC_ENTRY: OutputKind = OutputKind::csv("an entry for MEGC");

#[derive(Serialize)]
struct EventRecord<'a> {
    subject: &'a str,
    clip: &'a str,
    #[serde(flatten)]
    event: &'a Event,
    #[serde(flatten)]
    prediction: Option<&'a Prediction>,
}

pub(crate) fn list_events<'a>(
    spotting_run: &'a SpottingRun,
) -> impl Iterator<Item = (&'a RecordingJob<'a>, &'a Event, Option<&'a Prediction>)> {
    spotting_run
        .results()
        .flat_map(|(job, result)| result.events().map(move |(event, prediction)| (job, event, prediction)))
}

/// The file is also a manifest, with paths relative to `directory`. Its last columns hold what later commands check:
/// the training overlap, the face index, the shard with its settings, and the recording's fingerprint.
pub(crate) fn write_csv(
    spotting_run: &SpottingRun,
    metadata: &SpotMetadata,
    directory: &Path,
    file: &mut dyn Write,
) -> Result<()> {
    let mut csv = csv::Writer::from_writer(file);
    let shard_columns = metadata.shard.iter().flat_map(|_| ["shard", "settings"]);
    csv.write_record(HEADER.split(',').chain(["trained_on", "person"]).chain(shard_columns).chain(["fingerprint"]))?;
    let statuses = spotting_run.list_statuses(directory);
    let events = spotting_run.recordings.iter().zip(&statuses).flat_map(|((job, outcome), status)| {
        outcome.iter().flat_map(RecordingResult::events).map(move |event| (&job.sample, status, event))
    });
    for (sample, status, (event, prediction)) in events {
        let RecordingReference { path, person, fingerprint, .. } = &status.reference;
        let path = path.as_deref().unwrap_or(&sample.path).to_string_lossy();
        let [subject, clip, predicted, path] =
            [&*sample.id.subject, &sample.id.clip, prediction.map_or("", |prediction| &prediction.predicted), &path]
                .map(escape_formula);
        let Event { onset, apex, offset, onset_s, time, offset_s, kind, region, score, speech, coding, .. } = event;
        let [onset_s, time, offset_s] = [onset_s, time, offset_s].map(|seconds| (seconds * 1e6).round() / 1e6);
        let detail_cells = (kind, onset_s, offset_s, coding.to_string(), coding.amplitude(), speech, path, sample.fps);
        let provenance_cells = (
            prediction.and(Some(status.trained_on)),
            person,
            Vec::from_iter(metadata.shard.iter().flat_map(|shard| [shard.to_cell(), metadata.settings.clone()])),
            fingerprint.as_ref().map(|fingerprint| format!("{}{fingerprint}", RecordingReference::FINGERPRINT_PREFIX)),
        );
        csv.serialize((
            subject,
            clip,
            onset,
            apex,
            offset,
            time,
            region,
            score,
            predicted,
            detail_cells,
            provenance_cells,
        ))?;
    }
    Ok(csv.flush()?)
}

pub(crate) fn write_megc_entry(spotting_run: &SpottingRun, file: &mut dyn Write) -> Result<()> {
    let mut csv = csv::Writer::from_writer(file);
    csv.write_record(["vid", "pred_onset", "pred_offset", "type"])?;
    for (job, event, _) in
        list_events(spotting_run).filter(|(_, event, _)| DetectedEvent::from_event(event, None).is_scored())
    {
        let kind = if event.kind == dataset::ExpressionKind::Micro { "me" } else { "mae" };
        csv.serialize((escape_formula(&job.name), event.onset, event.offset, kind))?;
    }
    Ok(csv.flush()?)
}

fn recording_to_json((job, outcome): &(&RecordingJob, Result<RecordingResult, String>)) -> Value {
    let (id, analysis) = (&job.sample.id, outcome.as_ref().ok().map(|result| &result.analysis));
    let face = outcome.as_ref().ok().and_then(|result| result.analysis.series.selection);
    let gaps_to_json = |analysis: &RecordingAnalysis| {
        let gap_to_json = |&Gap { first, last, reason }: &Gap| {
            let [start_s, end_s] = analysis.get_interval_s(first, last);
            json!({ "first": first, "last": last, "start_s": start_s, "end_s": end_s, "cause": reason.to_json() })
        };
        Vec::from_iter(analysis.series.gaps.iter().map(gap_to_json))
    };
    json!({
        "subject": id.subject,
        "clip": id.clip,
        "name": job.name,
        "path": job.sample.path.to_string_lossy(),
        "error": outcome.as_ref().err(),
        "person": face.map(|face| face.person),
        "faces": face.map(|face| face.faces),
        "pupil_distance_px": face.map(|face| face.pupil_distance_px),
        "micro": analysis.map(RecordingAnalysis::count_micro_expressions),
        "events": analysis.map(|analysis| analysis.events.len()),
        "frames": analysis.map(|analysis| analysis.series.last_frame + 1 - analysis.series.first_frame),
        "seconds": analysis.map(RecordingAnalysis::duration_s),
        "measured_seconds": analysis.map(RecordingAnalysis::measured_s),
        "unmeasured": analysis.map(gaps_to_json),
        "smallest_visible": analysis.map(RecordingAnalysis::detection_threshold),
        "verdict": analysis.map(RecordingAnalysis::quality_rating),
        "rest": analysis.map(|_| job.format_neutral_source()),
    })
}

pub(crate) fn to_json(spotting_run: &SpottingRun, settings: Value, spotting_score: Option<&SpottingScore>) -> Value {
    let events = list_events(spotting_run).map(|(job, event, prediction)| EventRecord {
        subject: &job.sample.id.subject,
        clip: &job.sample.id.clip,
        event,
        prediction,
    });
    let mut value = json!({
        "morf": crate::VERSION,
        "settings": settings,
        "recordings": Vec::from_iter(spotting_run.recordings.iter().map(recording_to_json)),
        "events": Vec::from_iter(events),
        "left_out": spotting_run.list_skipped(),
    });
    for (key, entry) in spotting_score.into_iter().flat_map(score_to_json) {
        value[key] = entry;
    }
    value
}

pub(crate) fn score_to_json(SpottingScore { score, warnings }: &SpottingScore) -> Map<String, Value> {
    let megc = json!({
        "micro": score.micro_counts,
        "macro": score.macro_counts,
        "overall": score.total_counts(),
        "recognition_f1": score.recognition_f1(),
        "strs": score.strs(),
    });
    let entries = [
        ("f1", json!(score.any_kind.f1())),
        ("counts", json!(score.any_kind)),
        ("megc", megc),
        ("notes", json!(warnings)),
    ];
    entries.into_iter().map(|(key, entry)| (key.into(), entry)).collect()
}

/// Formats the total duration and the number of unmeasured intervals for each reason.
pub(crate) fn describe_gaps(analysis: &RecordingAnalysis) -> Option<String> {
    let mut by_reason = BTreeMap::<String, (f64, usize)>::new();
    for gap in &analysis.series.gaps {
        let ([start_s, end_s], (seconds, count)) =
            (analysis.get_interval_s(gap.first, gap.last), by_reason.entry(gap.reason.to_string()).or_default());
        (*seconds, *count) = (*seconds + end_s - start_s, *count + 1);
    }
    let parts = by_reason.into_iter().map(|(reason, (seconds, count))| {
        format!("{reason} for {seconds:.1} s, in {}", format_count(count, "stretch"))
    });
    Some(Vec::from_iter(parts).join("; ")).filter(|text| !text.is_empty())
}
