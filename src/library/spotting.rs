use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Result, ensure};
use image::GrayImage;

use crate::action_units::ACTION_UNITS;
use crate::config::Config;
use crate::dataset::{self, FrameSource, Layout, Sample, check_fps};
use crate::face::{FaceLandmarker, FaceTracker, Subject, TrackingFailure};
use crate::frames::{Reader, ReaderOptions};
use crate::io::RecordWriter;
use crate::measurement::measure_recording;
use crate::spotting::{self, DEFAULT_THRESHOLD, FrameState, SpottingParameters, analyze_series};

/// A video, a directory of frames, or frames in memory.
pub struct Recording {
    source: FrameSource,
    fps: Option<f64>,
}

/// The options of [`Recording::spot`]. The defaults are those of `morf spot`.
#[derive(Clone, Debug)]
pub struct SpotOptions {
    /// The minimum score of an event.
    pub threshold: f32,
    /// The 1-based index of the face to track, from the left of the image. `None` selects the largest.
    pub person: Option<NonZeroUsize>,
    /// The start and end of an interval with a neutral face, in seconds. With `None`, the neutral face is estimated.
    pub neutral_s: Option<[f64; 2]>,
}

/// The result of spotting. Amplitudes are in interpupillary distances (IPD).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Findings {
    /// In the order of their onsets.
    pub events: Vec<Event>,
    /// Each frame, measured or not.
    pub frames: Vec<Frame>,
    /// The detection threshold: the minimum amplitude at which a brief movement exceeds the noise.
    pub smallest_visible: f32,
    /// Warnings about the recording, such as that it shows several faces.
    pub warnings: Vec<String>,
}

/// One expression.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// The numbers of its onset, apex and offset. A video's first frame is 1, and so is the first in memory.
    pub frames: [u64; 3],
    /// The same in seconds since the first frame.
    pub times_s: [f64; 3],
    /// The action units that moved, such as `1+2` or `L12`.
    pub coding: String,
    /// The amplitude of the strongest action unit, in IPD.
    pub size: f32,
    /// The signal-to-noise ratio of that amplitude.
    pub score: f32,
    /// Whether it lasts up to half a second, and is not part of speech.
    pub is_micro_expression: bool,
}

/// The measurements of one frame.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frame {
    /// As in [`Event::frames`].
    pub number: u64,
    /// Seconds since the first frame.
    pub time_s: f64,
    /// The right and left amplitudes relative to the neutral face, by action unit number. Empty if the face couldn't be
    /// measured.
    pub units: BTreeMap<u8, [f32; 2]>,
}

impl Default for SpotOptions {
    fn default() -> Self {
        Self { threshold: DEFAULT_THRESHOLD, person: None, neutral_s: None }
    }
}

impl Recording {
    /// A video, which needs ffmpeg, or a directory of numbered frames. `fps` overrides a video's timestamps.
    pub fn open(path: impl AsRef<Path>, fps: Option<f64>) -> Result<Self> {
        let sample = Sample { path: path.as_ref().into(), fps: fps.map(check_fps).transpose()?, ..Sample::default() };
        Ok(Self { source: dataset::Recording::from_sample(&sample).open_source()?, fps })
    }

    /// Frames of one size, evenly spaced.
    pub fn from_frames(frames: Vec<GrayImage>, fps: f64) -> Result<Self> {
        ensure!(!frames.is_empty(), "there are no frames");
        Ok(Self { source: FrameSource::Memory(frames.into()), fps: Some(check_fps(fps)?) })
    }

    /// Measures each frame, and finds the expressions. A recording without any face is an error.
    pub fn spot(&self, &SpotOptions { threshold, person, neutral_s }: &SpotOptions) -> Result<Findings> {
        ensure!(threshold >= 0.0, "the threshold is {threshold}, and can't be below 0");
        ensure!(
            neutral_s.is_none_or(|[start_s, end_s]| 0.0 <= start_s && start_s <= end_s),
            "neutral_s must be [start, end] with 0 <= start <= end"
        );
        let options =
            ReaderOptions { fps: self.fps, worker_count: rayon::current_num_threads() - 1, ..ReaderOptions::default() };
        let (mut reader, landmarker) = (Reader::open(self.source.clone(), options)?, FaceLandmarker::load(None)?);
        let subject = Subject::new(Config::default().resolve_framing(Layout::RECORDING), person.into());
        let series = measure_recording(
            &mut reader,
            &mut FaceTracker::new(&landmarker, subject),
            None,
            RecordWriter::create_anonymous(),
        )?;
        let (parameters, mut frames) = (SpottingParameters::new(threshold, neutral_s), Vec::new());
        let analysis = analyze_series(series, &parameters, &mut |state| frames.push(Frame::from_state(state)))?;
        ensure!(analysis.peak.is_some(), TrackingFailure::NoFace);
        Ok(Findings {
            events: analysis.events.iter().map(Event::from_spotted).collect(),
            frames,
            smallest_visible: analysis.detection_threshold(),
            warnings: analysis.series.warnings,
        })
    }
}

impl Event {
    fn from_spotted(event: &spotting::Event) -> Self {
        Self {
            frames: [event.onset, event.apex, event.offset],
            times_s: [event.onset_s, event.time, event.offset_s],
            coding: event.coding.to_string(),
            size: event.coding.amplitude(),
            score: event.score,
            is_micro_expression: event.is_micro_expression(),
        }
    }
}

impl Frame {
    fn from_state(FrameState { number, time, measurement }: FrameState) -> Self {
        let units = measurement
            .iter()
            .flat_map(|measurement| ACTION_UNITS.iter().map(|unit| unit.number).zip(measurement.amplitudes));
        Self { number, time_s: time, units: units.collect() }
    }
}
