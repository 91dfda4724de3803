//! The results of spotting: events and per-frame measurements.

use serde::Serialize;

use crate::action_units::{AuAmplitudes, AuLevels, Coding};
use crate::dataset::{Apex, ExpressionKind, FrameAnnotations};

use crate::imgproc::Point;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Event {
    pub onset: u64,
    pub apex: u64,
    pub offset: u64,
    /// Seconds since the first frame of the recording.
    pub onset_s: f64,
    /// The time of the apex.
    pub time: f64,
    pub offset_s: f64,
    pub kind: ExpressionKind,
    pub region: String,
    /// The amplitude divided by the local noise of its action unit.
    pub score: f32,
    /// Whether the event is a mouth movement during speech.
    pub speech: bool,
    #[serde(flatten)]
    pub coding: Coding,
    /// The tracked landmarks at the apex, in frame pixels.
    #[serde(skip)]
    pub landmark_positions: Vec<Point>,
    /// The first frame of the uninterrupted tracking segment.
    #[serde(skip)]
    pub segment_start: u64,
    /// The centre of the face box at the onset, in frame pixels.
    #[serde(skip)]
    pub onset_face_centre: Point,
}

impl Event {
    pub(crate) fn find_most_intense(events: impl Iterator<Item = Self>) -> Option<Self> {
        events.max_by(|lhs, rhs| lhs.coding.compute_total_intensity().total_cmp(&rhs.coding.compute_total_intensity()))
    }

    pub(crate) fn to_annotations(&self) -> FrameAnnotations {
        FrameAnnotations { onset: Some(self.onset), apex: Apex::At(self.apex), offset: Some(self.offset) }
    }

    pub(crate) fn is_micro_expression(&self) -> bool {
        self.kind == ExpressionKind::Micro && !self.speech
    }
}

/// The extent of an event, in sample indices. Onset and offset may be fractional.
#[derive(Clone, Copy, Debug)]
pub(super) struct EventInterval {
    pub onset: f32,
    pub apex: usize,
    pub offset: f32,
    /// The action unit that triggered the detection, and its amplitude in IPD.
    pub unit_index: usize,
    pub amplitude: f32,
}

impl EventInterval {
    pub(crate) fn duration(&self) -> f32 {
        self.offset - self.onset
    }

    /// The length of the intersection in samples, or the negated distance between disjoint intervals.
    pub(crate) fn overlap(&self, other: &Self) -> f32 {
        self.offset.min(other.offset) - self.onset.max(other.onset)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct FrameState {
    pub number: u64,
    pub time: f64,
    pub measurement: Option<Measurement>,
}

#[derive(Clone, Copy)]
pub(crate) struct Measurement {
    pub pose: Pose,
    pub is_blink: bool,
    pub is_speech: bool,
    /// Right and left, in IPD.
    pub eye_apertures: [f32; 2],
    /// The smallest pulse amplitude that would be detected at this frame, in IPD.
    pub detection_threshold: f32,
    /// Relative to the neutral baseline.
    pub amplitudes: AuAmplitudes,
}

impl Measurement {
    /// The mean of the right and left amplitude of each action unit.
    pub(crate) fn levels(&self) -> AuLevels {
        self.amplitudes.map(|[right, left]| right.midpoint(left))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Pose {
    /// The centre of the face box, in frame pixels.
    pub centre: Point,
    pub pupil_distance_px: f32,
    /// Positive directions: roll clockwise, yaw towards the image's right, pitch upwards.
    pub roll_deg: f32,
    pub yaw_deg: f32,
    pub pitch_deg: f32,
}
