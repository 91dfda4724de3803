//! Scores files of spotted events, morf's or another method's, against annotations.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use super::event_files::{EventFile, JobEvents, assign_events, require_all_shards};
use super::jobs::{RecordingJob, create_jobs};
use super::spotting_score::{DetectedEvent, RecordingDetections, SpottingScore, Timeline};
use super::timing::find_annotated_frames;
use crate::dataset::{Dataset, Decision, FrameAnnotations, ListedEvent, Recording, Severity};
use crate::evaluation::{TrainingOverlap, require_complete_data};
use crate::features::SkippedClip;
use crate::frames::{Reader, ReaderOptions};
use crate::progress::Observer;
use crate::spotting::LabeledInterval;

/// The files at `paths` together are one method's events in the recordings of the `datasets`.
pub(crate) fn compare_events(
    paths: &[PathBuf],
    datasets: &[Dataset],
    skip_bad: bool,
    observer: &dyn Observer,
) -> Result<SpottingScore> {
    let (files, jobs) = (EventFile::read_all(paths)?, create_jobs(datasets));
    require_all_shards(&files)?;
    let assigned = assign_events(&files, &jobs)?;
    if let Some(event) = assigned.unassigned.iter().find(|event| event.decision != Some(Decision::Rejected)) {
        bail!("{}: the annotations don't list {}", event.origin, event.recording.describe());
    }
    let loaded: Vec<_> =
        jobs.par_iter().zip(&assigned.by_job).map(|(job, listed)| load_recording(job, listed)).collect();
    let (mut recordings, mut skipped) = (Vec::new(), Vec::new());
    for (job, result) in jobs.iter().zip(loaded) {
        match result {
            Ok(LoadedRecording { detections, diagnostics }) => {
                diagnostics.into_iter().for_each(|(severity, message)| {
                    observer.report_diagnostic(&job.sample.create_diagnostic(severity, message))
                });
                recordings.push((job, detections?));
            }
            Err(error) => skipped.push(SkippedClip { id: job.sample.id.clone(), reason: format!("{error:#}") }),
        }
    }
    require_complete_data(skipped.iter().map(SkippedClip::to_string).collect(), skip_bad)?;
    SpottingScore::compute(recordings, &skipped).context("no expression is annotated with an onset and an offset")
}

struct LoadedRecording {
    /// An invalid event is an error in the event file, so `--skip-bad` doesn't accept it.
    detections: Result<RecordingDetections>,
    diagnostics: Vec<(Severity, String)>,
}

fn load_recording(job: &RecordingJob, JobEvents { events, status }: &JobEvents) -> Result<LoadedRecording> {
    job.sample.require_valid()?;
    if let Some(error) = status.and_then(|status| status.error.as_ref()).filter(|_| events.is_empty()) {
        bail!("{error}");
    }
    let options = ReaderOptions { fps: job.sample.fps, ..ReaderOptions::default() };
    let mut reader = Reader::open(Recording::from_sample(&job.sample).open_source()?, options)?;
    let last_frame = reader.find_last_frame()?;
    let timed_annotations =
        Vec::from_iter(events.iter().map(|event| find_annotated_frames(&mut reader, event.times_s)));
    let (timeline, mut diagnostics) =
        (Timeline { source: reader.source(), times: &reader.times(), last_frame }, Vec::new());
    let ground_truth = timeline.collect_ground_truth(job, &mut diagnostics)?;

    let persons = BTreeSet::from_iter(events.iter().filter_map(|event| event.recording.person));
    let to_detection = |event: &ListedEvent, timed_annotations: Result<FrameAnnotations>| {
        ensure!(
            persons.len() < 2,
            "the events are of several faces of {}: give the annotations a `person` column",
            job.name
        );
        let annotations = timed_annotations?.or(&event.annotations);
        let (onset, offset) = annotations.onset.zip(annotations.offset).context("it needs an onset and an offset")?;
        ensure!(onset <= offset, "the onset {onset} is after the offset, {offset}");
        let kind = event.kind.unwrap_or(timeline.classify_by_duration(onset, offset));
        let interval = LabeledInterval { onset, offset, kind, class: event.class.clone() };
        Ok(DetectedEvent { interval, is_speech: event.is_speech, decision: event.decision })
    };
    let detections: Result<_> = events
        .iter()
        .zip(timed_annotations)
        .map(|(event, annotations)| to_detection(event, annotations).context(event.origin.clone()))
        .collect();
    let overlaps = events.iter().map(|event| TrainingOverlap::from_cell(&event.trained_on));
    let training_overlap =
        overlaps.chain(status.map(|status| status.trained_on)).max().unwrap_or(TrainingOverlap::Unseen);
    let detections = detections.map(|detections| RecordingDetections { detections, ground_truth, training_overlap });
    Ok(LoadedRecording { detections, diagnostics })
}
