//! Processes many recordings in parallel, and continues past the samples that fail.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow};

use super::Runner;
use super::recording::{RecordingHandle, SharedRecording};
use super::timing::compute_last_annotated_frame;
use crate::dataset::{Recording, Sample, Severity};
use crate::features::SkippedClip;
use crate::frames::{ReaderOptions, require_ffmpeg};
use crate::io::resolve_path;

/// The decoded video frames that all threads together may buffer, which saves later passes.
const VIDEO_BUFFER_BYTES: usize = 512 << 20;

/// The repairs and warnings of one sample.
pub(crate) type Messages = Vec<(Severity, String)>;

pub(crate) struct Outcome<T> {
    pub result: Result<T>,
    pub messages: Messages,
}

impl<T> Outcome<T> {
    pub(super) fn from_error(error: &anyhow::Error) -> Self {
        Self { result: Err(anyhow!("{error:#}")), messages: Vec::new() }
    }
}

/// Each list is in the samples' order, for any number of threads.
pub(crate) struct Batch<T> {
    pub results: Vec<T>,
    /// Of the `results`, among the samples.
    pub indices: Vec<usize>,
    pub skipped: Vec<SkippedClip>,
    pub repairs: Vec<String>,
}

/// How much of each recording is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReadExtent {
    Clips,
    WholeRecording,
}

/// What one thread takes at a time: all samples of a video, or one sample of a directory, which has random access.
struct WorkUnit<'a> {
    recording: &'a SharedRecording<'a>,
    samples: &'a [(usize, &'a Sample)],
}

impl WorkUnit<'_> {
    fn count_annotated_frames(&self) -> u64 {
        let get_length = |sample: &Sample| {
            sample.annotations.offset.unwrap_or(0).saturating_sub(sample.annotations.onset.unwrap_or(0))
        };
        self.samples.iter().map(|(_, sample)| get_length(sample)).fold(0, u64::saturating_add)
    }

    /// The last frame of any sample, if the annotations determine it.
    fn find_last_frame(&self) -> Option<u64> {
        self.samples
            .iter()
            .try_fold(0, |last, (_, sample)| Some(compute_last_annotated_frame(&sample.annotations)?.max(last)))
    }
}

impl Runner {
    /// Calls `process` with each recording and the indices of some of its `samples`. It reports each one's outcome.
    pub(super) fn process_recordings<T: Send>(
        &self,
        samples: &[&Sample],
        extent: ReadExtent,
        process: impl Fn(&mut RecordingHandle, &[usize], &mut dyn FnMut(usize, Outcome<T>)) + Sync,
    ) -> Result<Batch<T>> {
        self.load_landmarker()?;
        let recordings =
            Vec::from_iter(Recording::group_samples(samples.iter().copied()).into_iter().map(SharedRecording::new));
        let (mut units, mut video_count) = (Vec::new(), 0);
        for shared @ SharedRecording { recording, .. } in &recordings {
            let is_video = recording.path.is_file();
            video_count += usize::from(is_video);
            let chunks = recording.clips.chunks(if is_video { recording.clips.len() } else { 1 });
            units.extend(chunks.map(|samples| WorkUnit { recording: shared, samples }));
        }
        // The longest start first, so that no thread is left with one at the end.
        units.sort_by_key(|unit| Reverse(unit.count_annotated_frames()));

        let thread_count = rayon::current_num_threads();
        let options = ReaderOptions {
            buffer_limit_bytes: VIDEO_BUFFER_BYTES / video_count.clamp(1, thread_count),
            worker_count: (thread_count - 1) / units.len().max(1),
            ..ReaderOptions::default()
        };
        let (next_unit, outcomes) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let report = |index: usize, outcome: Outcome<T>| {
            outcomes.lock().expect("pushing doesn't panic").push((index, outcome));
            self.observer.step();
        };
        let process_unit = |unit: &WorkUnit| {
            let mut valid_indices = Vec::new();
            for &(index, sample) in unit.samples {
                match sample.require_valid() {
                    Ok(()) => valid_indices.push(index),
                    Err(error) => report(index, Outcome::from_error(&error)),
                }
            }
            let last_frame = unit.find_last_frame().filter(|_| extent == ReadExtent::Clips);
            match unit.recording.create_handle(self, ReaderOptions { last_frame, ..options }) {
                Ok(mut handle) => process(&mut handle, &valid_indices, &mut &report),
                Err(error) => valid_indices.iter().for_each(|&index| report(index, Outcome::from_error(&error))),
            }
        };
        self.observer.start("clips", samples.len());
        // A shared queue keeps the order, which a parallel iterator would not.
        rayon::broadcast(|_| {
            std::iter::from_fn(|| units.get(next_unit.fetch_add(1, Ordering::Relaxed))).for_each(process_unit)
        });
        self.observer.finish();
        // A missing ffmpeg is no fault of the samples, so `--skip-bad` must not accept it.
        if recordings.iter().any(SharedRecording::needed_ffmpeg) {
            require_ffmpeg()?;
        }

        let mut outcomes = outcomes.into_inner().expect("pushing doesn't panic");
        outcomes.sort_by_key(|(index, _)| *index);
        Ok(self.collect_batch(outcomes.into_iter().map(|(index, outcome)| (index, samples[index], outcome))))
    }

    fn collect_batch<'a, T>(&self, outcomes: impl Iterator<Item = (usize, &'a Sample, Outcome<T>)>) -> Batch<T> {
        let mut batch = Batch { results: Vec::new(), indices: Vec::new(), skipped: Vec::new(), repairs: Vec::new() };
        let working_directory = format!(" {}{}", resolve_path(".".as_ref()).display(), std::path::MAIN_SEPARATOR);
        let mut reported_warnings = HashSet::new();
        for (index, sample, Outcome { result, mut messages }) in outcomes {
            match result {
                Ok(value) => {
                    // Each pass over a clip repeats its messages, and a video's clips share its warnings.
                    let mut distinct_messages = HashSet::new();
                    messages.retain(|(_, message)| distinct_messages.insert(message.clone()));
                    messages.retain(|(severity, message)| {
                        *severity != Severity::Warning
                            || !sample.path.is_file()
                            || reported_warnings.insert((&sample.path, sample.person, message.clone()))
                    });
                    for (severity, message) in messages {
                        let diagnostic = sample.create_diagnostic(severity, message);
                        self.observer.report_diagnostic(&diagnostic);
                        batch.repairs.push(diagnostic.to_string());
                    }
                    batch.results.push(value);
                    batch.indices.push(index);
                }
                Err(error) => {
                    // Relative paths keep an output that lists this error the same in a copy of the project.
                    let reason = format!(" {error:#}").replace(&working_directory, " ").trim_start().to_owned();
                    self.observer.report_diagnostic(&sample.create_diagnostic(Severity::Error, reason.clone()));
                    batch.skipped.push(SkippedClip { id: sample.id.clone(), reason });
                }
            }
        }
        batch
    }
}
