//! Scores detections against a recording's validated annotations, for `spot` and `compare --against`.

use anyhow::{Context, Result, ensure};

use super::batch::Messages;
use super::jobs::RecordingJob;
use super::timing::{compute_last_annotated_frame, resolve_span};
use crate::dataset::{Decision, ExpressionKind, FrameAnnotations, FrameSource, LabelMapping, Sample, Severity, Task};
use crate::evaluation::{TrainingOverlap, format_skipped_warning};
use crate::features::SkippedClip;
use crate::frames::Times;
use crate::spotting::{Annotation, Event, GroundTruth, LabeledInterval, SpottingMetrics};

/// A recording whose length and times are known.
pub(super) struct Timeline<'a> {
    pub source: &'a FrameSource,
    pub times: &'a Times,
    pub last_frame: u64,
}

/// A spotted event, from morf or from a file.
pub(crate) struct DetectedEvent {
    pub interval: LabeledInterval,
    pub is_speech: bool,
    pub decision: Option<Decision>,
}

impl DetectedEvent {
    pub(crate) fn from_event(event: &Event, class: Option<String>) -> Self {
        let interval = LabeledInterval { onset: event.onset, offset: event.offset, kind: event.kind, class };
        Self { interval, is_speech: event.speech, decision: None }
    }

    /// Rejected events don't count, and neither do the many brief movements of speech.
    pub(crate) fn is_scored(&self) -> bool {
        self.decision != Some(Decision::Rejected) && !(self.is_speech && self.interval.kind == ExpressionKind::Micro)
    }
}

pub(super) struct RecordingDetections {
    pub detections: Vec<DetectedEvent>,
    pub ground_truth: GroundTruth,
    /// Whether the model that predicted the classes was trained on the subject or the recording.
    pub training_overlap: TrainingOverlap,
}

/// The spotting metrics, with the warnings to be reported with them.
pub(crate) struct SpottingScore {
    pub score: SpottingMetrics,
    pub warnings: Vec<String>,
}

impl Timeline<'_> {
    pub(crate) fn classify_by_duration(&self, onset: u64, offset: u64) -> ExpressionKind {
        ExpressionKind::from_duration(self.times.timestamp_s(offset as f64) - self.times.timestamp_s(onset as f64))
    }

    /// Adds each repair and warning to `messages`.
    pub(crate) fn collect_ground_truth(&self, job: &RecordingJob, messages: &mut Messages) -> Result<GroundTruth> {
        let mut ground_truth = GroundTruth::default();
        for row in job.rows.iter().filter(|row| row.annotations != FrameAnnotations::default() || row.error.is_some()) {
            match self.resolve_annotation(row, messages).with_context(|| row.origin.clone()) {
                Ok(annotation) => ground_truth.annotations.push(annotation),
                // The user can't correct a published sheet, and the recording's other rows are still valid.
                Err(error) if row.layout.is_long => {
                    messages.push((Severity::Warning, format!("left out of the score: {error:#}")))
                }
                Err(error) => return Err(error),
            }
        }
        // Two inputs may list one expression.
        ground_truth.annotations.sort();
        ground_truth.annotations.dedup();
        let excluded = job.excluded_rows.iter().filter_map(|row| self.resolve_annotation(row, &mut Vec::new()).ok());
        ground_truth.excluded = excluded.map(|annotation| annotation.interval).collect();
        Ok(ground_truth)
    }

    fn resolve_annotation(&self, row: &Sample, messages: &mut Messages) -> Result<Annotation> {
        row.require_valid()?;
        let (annotations, last_frame) = (&row.annotations, self.last_frame);
        compute_last_annotated_frame(annotations).context("it needs an onset, and an apex or an offset")?;
        let resolved = resolve_span(annotations, self.source, last_frame, |_, _| self.times.fps)?;
        let (onset, offset) = (resolved.span.onset, resolved.span.offset.min(last_frame));
        ensure!(resolved.span.apex <= last_frame, "the video ends with frame {last_frame}, short of the expression");
        // The apex doesn't affect the score, so its repair is not reported.
        let mut repairs: Vec<_> = resolved.messages.into_iter().map(|(_, repair)| repair).collect();
        if offset < resolved.span.offset && annotations.offset.is_some() {
            repairs.push(format!("the offset frame {} is missing; using {offset}", resolved.span.offset));
        }
        messages.extend(repairs.into_iter().map(|repair| (Severity::Repair, format!("{}: {repair}", row.origin))));
        let kind = row.kind.unwrap_or(self.classify_by_duration(onset, offset));
        let class = Some(row.label.clone()).filter(|label| !label.is_empty());
        let megc_class = match Task::Megc2019.map_label(&row.id, &row.label) {
            LabelMapping::Keep(class) => Some(class),
            LabelMapping::Drop | LabelMapping::Unknown => None,
        };
        Ok(Annotation { interval: LabeledInterval { onset, offset, kind, class }, megc_class })
    }
}

impl SpottingScore {
    /// `None` if no expression is annotated. The `skipped` recordings are only listed in a warning.
    pub(super) fn compute(
        recordings: Vec<(&RecordingJob, RecordingDetections)>,
        skipped: &[SkippedClip],
    ) -> Option<Self> {
        let (mut score, mut training_recordings, mut is_unchecked) = (SpottingMetrics::default(), Vec::new(), false);
        let mut is_unnamed = false;
        for (job, recording) in recordings.into_iter().filter(|(job, _)| job.is_annotated()) {
            let RecordingDetections { detections, ground_truth, training_overlap } = recording;
            let scored = detections.into_iter().filter(DetectedEvent::is_scored);
            score.add(scored.map(|detection| detection.interval).collect(), &ground_truth);
            is_unnamed |= training_overlap == TrainingOverlap::Unnamed && !job.sample.id.subject.is_empty();
            is_unchecked |= training_overlap == TrainingOverlap::Unchecked;
            if training_overlap == TrainingOverlap::Seen && !ground_truth.annotations.is_empty() {
                training_recordings.push(job.sample.id.to_string());
            }
        }
        let mut warnings = Vec::new();
        if !training_recordings.is_empty() {
            score.clear_predicted_classes();
            warnings
                .push(format!("Recognition gets no score: {}.", TrainingOverlap::format_error(&training_recordings)));
        } else if is_unnamed {
            score.clear_predicted_classes();
            warnings.push(format!("Recognition gets no score: {}.", TrainingOverlap::UNNAMED_ERROR));
        } else if is_unchecked && score.recognition_f1().is_some() {
            warnings.push(TrainingOverlap::UNCHECKED_WARNING.into());
        }
        warnings.extend(format_skipped_warning(skipped));
        (score.any_kind.annotation_count() > 0).then_some(Self { score, warnings })
    }
}
