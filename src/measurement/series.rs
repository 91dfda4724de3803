//! The measurements of one face in one recording. They hold no decoder and no threshold, and are read in overlapping
//! windows, so that memory doesn't grow with the recording.

use std::ops::Range;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{FaceSample, FrameStatus, Gap, RefinedLandmarks};
use crate::face::FaceSelection;
use crate::frames::Times;
use crate::imgproc::Point;
use crate::imgproc::math::median;
use crate::io::RecordFile;

/// The sample rate is estimated again after this many samples.
const RATE_UPDATE_INTERVAL: usize = 256;

/// The frames and the image geometry of a [`FaceSample`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SampleMetadata {
    /// Its own frames, of which the first is distinct, and any unmeasured frames that follow them.
    pub frames: Vec<FrameStatus>,
    /// The first frame of its segment, within which the face was tracked without interruption.
    pub segment_start: u64,
    /// From one pupil to the other, in frame pixels.
    pub interpupillary_vector: Point,
    /// The centre of the face box in frame pixels, and in IPD as of the segment's start.
    pub centre: Point,
    pub centre_ipd: Point,
    /// In frame pixels.
    pub landmark_positions: Vec<Point>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SeriesMetadata {
    /// Capture times, and the times at which a player shows the frames.
    pub times: Times,
    pub player_times: Times,
    pub first_frame: u64,
    pub last_frame: u64,
    /// The frames before the first sample.
    pub leading_frames: Vec<FrameStatus>,
    pub gaps: Vec<Gap>,
    /// The mean fraction of the face that a codec or a recorder copied from the previous frame.
    pub copied_fraction: f32,
    /// `None` with `--face none`.
    pub selection: Option<FaceSelection>,
    /// From the neutral file, if there is one.
    pub neutral_landmarks: Vec<RefinedLandmarks>,
    pub warnings: Vec<String>,
}

pub(crate) struct FaceSeries {
    pub metadata: SeriesMetadata,
    file: RecordFile,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct WindowParameters {
    /// The length of a window, in seconds.
    pub duration_s: f32,
    /// The context at each end of a window that belongs to the neighbouring window, in seconds.
    pub margin_s: f32,
}

impl Default for WindowParameters {
    fn default() -> Self {
        Self { duration_s: 40.0, margin_s: 5.0 }
    }
}

#[derive(Default)]
pub(crate) struct SeriesWindow {
    pub samples: Vec<FaceSample>,
    pub metadata: Vec<SampleMetadata>,
    pub sample_rate_hz: f32,
    /// The indices that belong to this window. Each sample of the series belongs to exactly one window.
    pub owned: Range<usize>,
    /// The index at which the next window starts.
    pub next_start: usize,
}

impl SeriesWindow {
    fn estimate_sample_rate(&mut self) {
        let mut intervals_s = Vec::from_iter(self.samples.windows(2).map(|pair| (pair[1].time - pair[0].time) as f32));
        self.sample_rate_hz = 1.0 / median(&mut intervals_s).clamp(0.01, 1.0);
    }
}

impl FaceSeries {
    pub(crate) fn open(mut file: RecordFile) -> Result<Self> {
        Ok(Self { metadata: file.read_footer()?, file })
    }

    /// Calls `visit` with each window in order. No window is empty.
    pub(crate) fn for_each_window(
        &mut self,
        WindowParameters { duration_s, margin_s }: WindowParameters,
        mut visit: impl FnMut(&SeriesWindow) -> Result<()>,
    ) -> Result<()> {
        let mut window = SeriesWindow { sample_rate_hz: f32::INFINITY, ..SeriesWindow::default() };
        for record in self.file.read_records()? {
            let (sample, metadata) = record?;
            window.samples.push(sample);
            window.metadata.push(metadata);
            let sample_count = window.samples.len();
            if sample_count.is_multiple_of(RATE_UPDATE_INTERVAL) {
                window.estimate_sample_rate();
            }
            if sample_count as f32 >= duration_s * window.sample_rate_hz {
                let margin = (margin_s * window.sample_rate_hz).ceil() as usize;
                (window.owned.end, window.next_start) = (sample_count - margin, sample_count - 2 * margin);
                visit(&window)?;
                window.samples.drain(..window.next_start);
                window.metadata.drain(..window.next_start);
                window.owned.start = margin;
            }
        }
        if window.samples.is_empty() {
            return Ok(());
        }
        window.estimate_sample_rate();
        (window.owned.end, window.next_start) = (window.samples.len(), 0);
        visit(&window)
    }
}

#[cfg(test)]
impl FaceSeries {
    /// A series at 25 Hz with one frame for each sample, in which mesh and phase agree on the `displacements`.
    pub(crate) fn from_displacements(displacements: &[super::LandmarkDisplacements]) -> Self {
        let mut writer = crate::io::RecordWriter::create_anonymous();
        for (&phase_displacements, number) in displacements.iter().zip(1..) {
            let time = (number - 1) as f64 / 25.0;
            let refined = RefinedLandmarks {
                displacements: super::LandmarkDisplacements::mean_shape() + phase_displacements,
                eye_apertures: [0.2; 2],
                rotation_deg: Point::ZERO,
            };
            let sample = FaceSample {
                frame: number as f64,
                time,
                is_continuous: number > 1,
                phase_displacements,
                step_variances: [1e-7; super::TRACKED_LANDMARK_COUNT],
                refined_landmarks: Some(refined),
                eyelid_displacement: 0.0,
                head_rotation: Point::ZERO,
                photometric_error: 0.0,
            };
            let frames = vec![FrameStatus { number, time, content: super::FrameContent::New }];
            writer.push(&(sample, SampleMetadata { frames, segment_start: 1, ..Default::default() })).unwrap();
        }
        let metadata = SeriesMetadata { first_frame: 1, last_frame: displacements.len() as u64, ..Default::default() };
        Self::open(writer.finish(&metadata).unwrap()).unwrap()
    }
}

#[test]
fn each_sample_belongs_to_one_window() {
    let (mut frames, mut window_lengths) = (Vec::new(), Vec::new());
    let visit = |window: &SeriesWindow| {
        frames.extend(window.samples[window.owned.clone()].iter().map(|sample| sample.frame as usize));
        window_lengths.push(window.samples.len());
        Ok(())
    };
    let mut series = FaceSeries::from_displacements(&vec![Default::default(); 2000]);
    series.for_each_window(WindowParameters::default(), visit).unwrap();
    assert_eq!((frames, window_lengths), (Vec::from_iter(1..=2000), vec![1000, 1000, 500]));
}
