//! Processes all clips of a recording in one pass over its frames.
//!
//! Clips are taken in the order of their first frames, and a video is buffered from that frame on. So the apex search,
//! the descriptors and an overlapping clip cost no further decoding. Work is deferred only where the frames exceed the
//! buffer, and then all of it shares the next pass.

use std::collections::HashMap;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::batch::{Batch, Messages, Outcome, ReadExtent};
use super::timing::{LocatedClip, compute_first_read_frame, compute_last_annotated_frame};
use super::{RecordingHandle, Runner};
use crate::dataset::{FrameAnnotations, Sample, Severity};
use crate::descriptor::{ClipDescriber, Description, Descriptor};
use crate::face::{FaceSelector, FaceTracker, Framing, SinkGroup, Subject, TrackedClip};
use crate::frames::Span;

/// A clip, and whose face to track in it.
pub(super) struct ClipTask {
    /// The caller's number for it.
    pub index: usize,
    pub annotations: FrameAnnotations,
    pub subject: Subject,
}

/// The state of one clip, which all passes over it share.
pub(crate) struct ClipState<'a> {
    index: usize,
    pub(super) annotations: FrameAnnotations,
    pub(super) tracker: FaceTracker<'a>,
    pub(super) messages: Messages,
    /// Whether the end of the video shortened it.
    has_reached_end: bool,
}

impl ClipState<'_> {
    pub(super) fn add_message(&mut self, severity: Severity, message: String) {
        self.messages.push((severity, message));
    }

    /// [`FaceTracker::track_clip`], with its repairs and warnings recorded.
    pub(crate) fn track<G: SinkGroup>(
        &mut self,
        recording: &mut RecordingHandle,
        span: Span,
        create_sinks: impl Fn(Span) -> G,
    ) -> Result<TrackedClip<G>> {
        let tracked = self.tracker.track_clip(recording.open_reader()?, span, create_sinks)?;
        self.has_reached_end |= tracked.span.end < span.end;
        self.tracker
            .subject()
            .list_warnings()
            .into_iter()
            .for_each(|warning| self.add_message(Severity::Warning, warning));
        tracked.describe_gaps().into_iter().for_each(|repair| self.add_message(Severity::Repair, repair));
        tracked.face_map.cut_off_warning().into_iter().for_each(|warning| self.add_message(Severity::Warning, warning));
        if tracked.span.offset < span.offset && self.annotations.offset.is_some() {
            self.add_message(
                Severity::Repair,
                format!("the offset frame {} is missing; using {}", span.offset, tracked.span.end),
            );
        }
        Ok(tracked)
    }

    pub(super) fn compute_description(
        &mut self,
        recording: &mut RecordingHandle,
        span: Span,
        descriptors: &[Descriptor],
        with_coding: bool,
    ) -> Result<Description> {
        let crop_size = self.tracker.subject().framing.size;
        let tracked =
            self.track(recording, span, |span| ClipDescriber::new(descriptors, span, crop_size, with_coding))?;
        tracked.sinks.finish(&tracked.face_map, self.tracker.landmarker())
    }
}

/// The two stages of a clip's processing. Each gets the clip's index.
pub(crate) struct ClipStages<'a, T> {
    pub locate: &'a (dyn Fn(usize, &mut ClipState, &mut RecordingHandle) -> Result<LocatedClip> + Sync),
    pub measure: &'a (dyn Fn(usize, &mut ClipState, &mut RecordingHandle, LocatedClip) -> Result<T> + Sync),
}

type ReportOutcome<'a, T> = &'a mut dyn FnMut(usize, Outcome<T>);

impl<T> ClipStages<'_, T> {
    pub(super) fn run(&self, recording: &mut RecordingHandle, tasks: Vec<ClipTask>, report: ReportOutcome<T>) {
        let indices = Vec::from_iter(tasks.iter().map(|task| task.index));
        // Only opening the recording can fail, and that comes before any outcome.
        if let Err(error) = self.run_passes(recording, tasks, report) {
            indices.into_iter().for_each(|index| report(index, Outcome::from_error(&error)));
        }
    }

    fn run_passes(
        &self,
        recording: &mut RecordingHandle,
        tasks: Vec<ClipTask>,
        report: ReportOutcome<T>,
    ) -> Result<()> {
        let (landmarker, mut queue) = (recording.runner.load_landmarker()?, Vec::new());
        for ClipTask { index, annotations, subject } in tasks {
            let (reader, onset) = (recording.open_reader()?, annotations.onset.unwrap_or(0));
            let clip = ClipState {
                index,
                annotations,
                tracker: FaceTracker::with_history(landmarker, subject),
                messages: Messages::new(),
                has_reached_end: false,
            };
            queue.push((compute_first_read_frame(onset, reader.fps_between(onset, onset)), clip, None));
        }
        while !queue.is_empty() {
            queue.sort_by_key(|(first_frame, ..)| *first_frame);
            for (first_frame, mut clip, located) in std::mem::take(&mut queue) {
                let reader = recording.open_reader()?;
                if !reader.is_reachable(first_frame) {
                    queue.push((first_frame, clip, located));
                    continue;
                }
                reader.buffer_from_frame(first_frame);
                let result = match located.map_or_else(|| (self.locate)(clip.index, &mut clip, recording), Ok) {
                    Ok(located) if !recording.open_reader()?.is_reachable(located.span.start) => {
                        clip.tracker.clear_history();
                        queue.push((located.span.start, clip, Some(located)));
                        continue;
                    }
                    located => located.and_then(|located| (self.measure)(clip.index, &mut clip, recording, located)),
                };
                let reader = recording.open_reader()?;
                clip.messages
                    .splice(..0, reader.list_warnings().into_iter().map(|warning| (Severity::Warning, warning)));
                if (clip.has_reached_end || compute_last_annotated_frame(&clip.annotations).is_none())
                    && let Some(warning) = reader.truncation_warning()
                {
                    clip.add_message(Severity::Warning, warning);
                }
                report(clip.index, Outcome { result, messages: clip.messages });
            }
            if !queue.is_empty() {
                recording.open_reader()?.rewind();
            }
        }
        Ok(())
    }

    /// Like [`ClipStages::run`], through the cache. `get_settings` gives all that a result depends on besides its task.
    pub(super) fn run_cached<S: Serialize>(
        &self,
        recording: &mut RecordingHandle,
        mut tasks: Vec<ClipTask>,
        get_settings: impl Fn(usize) -> S,
        report: ReportOutcome<T>,
    ) where
        T: Serialize + DeserializeOwned,
    {
        let mut missing_entries = HashMap::new();
        tasks.retain(|ClipTask { index, annotations, subject }| {
            let entry = recording.find_cache_entry((
                "clip",
                get_settings(*index),
                format!("{annotations:?}"),
                subject.describe_settings(),
            ));
            let Some(entry) = entry else { return true };
            match entry.load() {
                Some((value, messages)) => report(*index, Outcome { result: Ok(value), messages }),
                None => drop(missing_entries.insert(*index, entry)),
            }
            missing_entries.contains_key(index)
        });
        let runner = recording.runner;
        self.run(recording, tasks, &mut |index, outcome| {
            if let Some((entry, value)) = missing_entries.get(&index).zip(outcome.result.as_ref().ok()) {
                entry.store(&(value, &outcome.messages)).unwrap_or_else(|error| runner.report_cache_error(error));
            }
            report(index, outcome);
        });
    }
}

fn create_tasks(samples: &[&Sample], indices: &[usize], get_framing: impl Fn(&Sample) -> Framing) -> Vec<ClipTask> {
    let create_task = |&index: &usize| {
        let sample = samples[index];
        ClipTask {
            index,
            annotations: sample.annotations.clone(),
            subject: Subject::new(get_framing(sample), FaceSelector::for_sample(sample)),
        }
    };
    indices.iter().map(create_task).collect()
}

impl Runner {
    /// Runs the `stages` on each of the `samples`, which they know by index.
    pub(crate) fn process_clips<T: Send>(
        &self,
        samples: &[&Sample],
        get_framing: impl Fn(&Sample) -> Framing + Sync,
        stages: ClipStages<T>,
    ) -> Result<Batch<T>> {
        self.process_recordings(samples, ReadExtent::Clips, |recording, indices, report| {
            stages.run(recording, create_tasks(samples, indices, &get_framing), report)
        })
    }

    /// Like [`Runner::process_clips`], through the cache. `get_settings` gives all else that a sample's result depends on.
    pub(super) fn process_cached_clips<T: Send + Serialize + DeserializeOwned, S: Serialize>(
        &self,
        samples: &[&Sample],
        framing: Framing,
        get_settings: impl Fn(usize) -> S + Sync,
        stages: ClipStages<T>,
    ) -> Result<Batch<T>> {
        self.process_recordings(samples, ReadExtent::Clips, |recording, indices, report| {
            stages.run_cached(recording, create_tasks(samples, indices, |_| framing), &get_settings, report)
        })
    }
}
