//! Spots the events of whole recordings, classifies them with a model, and scores them against annotations.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;

use super::batch::{Messages, Outcome, ReadExtent};
use super::clips::ClipTask;
use super::event_files::{RecordingStatus, SpotMetadata};
pub(crate) use super::jobs::{RecordingJob, create_jobs};
use super::spotting_score::{DetectedEvent, RecordingDetections, SpottingScore, Timeline};
use super::{ClipStages, Recognizer, RecordingHandle, Runner};
use crate::config::Config;
use crate::dataset::{Neutral, RecordingReference, Severity, compute_recording_fingerprint};
use crate::evaluation::{Model, Prediction, Target, TrainingOverlap, rules};
use crate::face::{FaceSelector, Subject, TrackingFailure};
use crate::features::{Shard, SkippedClip};
use crate::io::{compute_fingerprint, to_portable_path};
use crate::spotting::{Event, FrameState, GroundTruth, RecordingAnalysis, SpottingParameters, analyze_series};

pub(crate) struct RecordingResult {
    pub analysis: RecordingAnalysis,
    /// By event; `None` without a model.
    pub predictions: Vec<Option<Prediction>>,
    /// Whether the model was trained on the subject or the recording.
    pub training_overlap: TrainingOverlap,
    ground_truth: GroundTruth,
}

/// Each job, with its result or its error message.
pub(crate) struct SpottingRun<'a> {
    pub recordings: Vec<(&'a RecordingJob<'a>, Result<RecordingResult, String>)>,
}

pub(crate) struct SpotSettings<'a> {
    pub config: &'a Config,
    pub threshold: f32,
    pub recognizer: Option<&'a Recognizer>,
}

/// Receives a recording's frames in order, and then its result.
pub(crate) trait FrameConsumer {
    type Output: Send;
    fn push(&mut self, frame: FrameState);
    fn finish(self, recording: &mut RecordingHandle, result: &RecordingResult) -> Result<Self::Output>;
}

impl<C: FrameConsumer> FrameConsumer for Option<C> {
    type Output = Option<C::Output>;

    fn push(&mut self, frame: FrameState) {
        self.iter_mut().for_each(|consumer| consumer.push(frame));
    }

    fn finish(self, recording: &mut RecordingHandle, result: &RecordingResult) -> Result<Self::Output> {
        self.map(|consumer| consumer.finish(recording, result)).transpose()
    }
}

impl<A: FrameConsumer, B: FrameConsumer> FrameConsumer for (A, B) {
    type Output = (A::Output, B::Output);

    fn push(&mut self, frame: FrameState) {
        self.0.push(frame);
        self.1.push(frame);
    }

    fn finish(self, recording: &mut RecordingHandle, result: &RecordingResult) -> Result<Self::Output> {
        Ok((self.0.finish(recording, result)?, self.1.finish(recording, result)?))
    }
}

impl SpotSettings<'_> {
    /// Everything that the shards of a run over `all_jobs` must share. It lists no recording yet.
    pub(crate) fn create_metadata(
        &self,
        all_jobs: &[RecordingJob],
        shard: Option<Shard>,
        runner: &Runner,
    ) -> SpotMetadata {
        let describe_options = |RecordingJob { sample, .. }: &RecordingJob| {
            let neutral = sample.neutral.as_ref().map(|neutral| match neutral {
                Neutral::File(path) => compute_recording_fingerprint(path).unwrap_or_default(),
                interval => interval.to_string(),
            });
            json!([sample.fps, sample.person, neutral, self.config.resolve_framing(sample.layout)]).to_string()
        };
        let settings = format!(
            "morf {}; threshold {}; {}; networks {}; fps, person, neutral and face {}",
            crate::VERSION,
            self.threshold,
            self.recognizer.map_or("no model".into(), Recognizer::describe),
            runner.network_id(),
            compute_fingerprint(all_jobs.iter().map(describe_options).flat_map(String::into_bytes))
        );
        SpotMetadata {
            format: SpotMetadata::FORMAT,
            settings,
            shard,
            recording_list: compute_fingerprint(all_jobs.iter().flat_map(|job| job.name.bytes().chain([0]))),
            target: self.recognizer.map_or(Target::Classes, Recognizer::target),
            recordings: Vec::new(),
        }
    }
}

/// Also returns, by job, the output of the consumer that `create_consumer` makes for its index; `None` if the job fails.
pub(crate) fn spot<'a, C: FrameConsumer>(
    jobs: &'a [RecordingJob],
    settings: &SpotSettings,
    runner: &Runner,
    create_consumer: impl Fn(usize) -> C + Sync,
) -> Result<(SpottingRun<'a>, Vec<Option<C::Output>>)> {
    let samples = Vec::from_iter(jobs.iter().map(|job| &job.sample));
    let batch = runner.process_recordings(&samples, ReadExtent::WholeRecording, |recording, indices, report| {
        for &index in indices {
            let (mut consumer, mut messages) = (create_consumer(index), Vec::new());
            let result =
                spot_recording(recording, &jobs[index], settings, &mut messages, &mut |frame| consumer.push(frame))
                    .and_then(|result| Ok((consumer.finish(recording, &result)?, result)));
            report(index, Outcome { result, messages });
        }
    })?;
    let (mut results, mut skipped) =
        (HashMap::<_, _>::from_iter(batch.indices.into_iter().zip(batch.results)), batch.skipped.into_iter());
    let take_outcome = |(index, job)| match results.remove(&index) {
        Some((output, result)) => ((job, Ok(result)), Some(output)),
        None => ((job, Err(skipped.next().map(|clip| clip.reason).unwrap_or_default())), None),
    };
    let (recordings, outputs) = jobs.iter().enumerate().map(take_outcome).unzip();
    Ok((SpottingRun { recordings }, outputs))
}

fn spot_recording(
    recording: &mut RecordingHandle,
    job @ RecordingJob { sample, .. }: &RecordingJob,
    &SpotSettings { config, threshold, recognizer }: &SpotSettings,
    messages: &mut Messages,
    on_frame: &mut dyn FnMut(FrameState),
) -> Result<RecordingResult> {
    let model = recognizer.and_then(Recognizer::model);
    let subject = Subject::new(
        model.map_or(config.resolve_framing(sample.layout), |model| model.settings.face),
        FaceSelector::for_sample(sample),
    );
    if let Some(model) = model {
        // The events' descriptors need the frames again.
        recording.buffer_from_start();
        model.require_same_framing(recording, 0)?;
    }
    let (neutral_file, neutral_interval_s) = match &sample.neutral {
        Some(Neutral::File(path)) => (Some(path.as_path()), None),
        &Some(Neutral::Seconds(interval_s)) => (None, Some(interval_s)),
        None => (None, None),
    };
    let series = recording.load_series(subject.clone(), neutral_file)?;
    let analysis = analyze_series(series, &SpottingParameters::new(threshold, neutral_interval_s), on_frame)?;
    let RecordingAnalysis { series, events, .. } = &analysis;
    ensure!(analysis.peak.is_some(), TrackingFailure::NoFace);
    messages.extend(series.warnings.iter().map(|warning| (Severity::Warning, warning.clone())));

    let timeline = Timeline { source: recording.source, times: &series.times, last_frame: series.last_frame };
    let ground_truth = timeline.collect_ground_truth(job, messages)?;
    let ids = job.rows.iter().chain(&job.excluded_rows).map(|row| &row.id);
    let training_overlap =
        model.map_or(Ok(TrainingOverlap::Unseen), |model| model.find_training_overlap(ids, recording.source))?;
    let predictions = match recognizer {
        None => vec![None; events.len()],
        Some(&Recognizer::Rules(target)) => {
            events.iter().map(|event| rules::predict_if_active(&event.coding, target)).collect()
        }
        Some(Recognizer::Trained(model)) => classify_events(recording, events, &subject, model, messages),
    };
    Ok(RecordingResult { analysis, predictions, training_overlap, ground_truth })
}

/// Classifies each event as `predict` would. One without features gets a warning instead of a prediction.
fn classify_events(
    recording: &mut RecordingHandle,
    events: &[Event],
    subject: &Subject,
    model: &Model,
    messages: &mut Messages,
) -> Vec<Option<Prediction>> {
    let create_task =
        |(index, event): (_, &Event)| ClipTask { index, annotations: event.to_annotations(), subject: subject.clone() };
    let stages = ClipStages {
        locate: &|index, clip, recording| model.timing_policy().locate_event(clip, recording, &events[index]),
        measure: &|_, clip, recording, located| Ok(model.describe_clip(clip, recording, located.span, false)?.features),
    };
    let get_settings = |index: usize| {
        (
            "event",
            &model.settings,
            model.fps,
            model.whole_clips,
            events[index].segment_start,
            events[index].onset_face_centre,
        )
    };
    let (mut predictions, mut event_messages) = (vec![None; events.len()], vec![Vec::new(); events.len()]);
    stages.run_cached(
        recording,
        events.iter().enumerate().map(create_task).collect(),
        get_settings,
        &mut |index, outcome| {
            event_messages[index] = outcome.messages;
            match outcome.result {
                Ok(features) => predictions[index] = Some(model.classify(&features)),
                Err(error) => {
                    let warning = format!("the event at frame {} has no label: {error:#}", events[index].apex);
                    event_messages[index].push((Severity::Warning, warning));
                }
            }
        },
    );
    messages.extend(event_messages.into_iter().flatten());
    predictions
}

impl RecordingResult {
    pub(crate) fn events(&self) -> impl Iterator<Item = (&Event, Option<&Prediction>)> {
        self.analysis.events.iter().zip(self.predictions.iter().map(Option::as_ref))
    }
}

impl<'a> SpottingRun<'a> {
    pub(crate) fn results(&self) -> impl Iterator<Item = (&'a RecordingJob<'a>, &RecordingResult)> {
        self.recordings.iter().filter_map(|(job, outcome)| Some((*job, outcome.as_ref().ok()?)))
    }

    pub(crate) fn list_skipped(&self) -> Vec<SkippedClip> {
        let to_skipped = |(job, outcome): &(&RecordingJob, Result<_, String>)| {
            Some(SkippedClip { id: job.sample.id.clone(), reason: outcome.as_ref().err()?.clone() })
        };
        self.recordings.iter().filter_map(to_skipped).collect()
    }

    /// `None` without annotations. A model of action units predicts no classes.
    pub(crate) fn compute_score(&self, target: Target) -> Option<SpottingScore> {
        let collect_detections = |(job, result): (_, &RecordingResult)| {
            let to_detection = |(event, prediction): (_, Option<&Prediction>)| {
                let prediction = prediction.filter(|_| target == Target::Classes);
                DetectedEvent::from_event(event, prediction.map(|prediction| prediction.predicted.clone()))
            };
            let (detections, ground_truth) = (result.events().map(to_detection).collect(), result.ground_truth.clone());
            (job, RecordingDetections { detections, ground_truth, training_overlap: result.training_overlap })
        };
        SpottingScore::compute(self.results().map(collect_detections).collect(), &self.list_skipped())
    }

    /// How a file in `directory` refers to each recording, and its outcome.
    pub(crate) fn list_statuses(&self, directory: &Path) -> Vec<RecordingStatus> {
        let to_status = |(job, outcome): &(&RecordingJob, Result<RecordingResult, String>)| {
            let (sample, result) = (&job.sample, outcome.as_ref().ok());
            let selection =
                result.and_then(|result| result.analysis.series.selection).filter(|selection| selection.faces > 1);
            RecordingStatus {
                reference: RecordingReference {
                    path: Some(to_portable_path(&sample.path, directory).to_string_lossy().into_owned().into()),
                    subject: sample.id.subject.clone(),
                    name: sample.id.clip.clone(),
                    person: sample.person.or(selection.and_then(|selection| NonZeroUsize::new(selection.person))),
                    fingerprint: job.fingerprint().map(String::from),
                },
                error: outcome.as_ref().err().cloned(),
                trained_on: result.map_or(TrainingOverlap::Unseen, |result| result.training_overlap),
            }
        };
        self.recordings.iter().map(to_status).collect()
    }
}
