//! Extracts phase flow and refined mesh landmarks from a stream of crops.

use serde::{Deserialize, Serialize};

use super::landmarks::{LandmarkDisplacements, TRACKED_LANDMARK_COUNT, TRACKED_LANDMARKS, locate_landmarks};
use super::{LandmarkRefiner, RefinedLandmarks};
use crate::face::{Crop, FaceMap, Resolution};
use crate::imgproc::Point;
use crate::motion::PhaseFlowEstimator;

/// Standard deviation of the phase flow's drift in one second.
const DRIFT_SIGMA_IPD: f32 = 0.002;
/// Standard deviation of a step's error at a photometric error of about 0.5, in IPD.
const PHOTOMETRIC_NOISE_GAIN: f32 = 0.03;
/// Standard deviation of a step's error per unit of head rotation.
const ROTATION_NOISE_GAIN: f32 = 0.1;
/// Standard deviation of a step's error on skin without texture.
const TEXTURELESS_SIGMA_IPD: f32 = 0.02;
/// Texture strength, relative to the median, at which half of `TEXTURELESS_SIGMA_IPD` applies.
const MIN_TEXTURE_STRENGTH: f32 = 0.05;

/// The measurements for one output of the [`PhaseFlowEstimator`]. All lengths are in IPD.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct FaceSample {
    /// The mean number of the averaged frames, and the timestamp of the last one in seconds.
    pub frame: f64,
    pub time: f64,
    /// Whether tracking was uninterrupted since the previous sample.
    pub is_continuous: bool,
    /// The cumulative phase flow, and the error variance of its latest step.
    pub phase_displacements: LandmarkDisplacements,
    #[serde(with = "serde_arrays")]
    pub step_variances: [f32; TRACKED_LANDMARK_COUNT],
    /// `None` unless the landmarker ran on one of the averaged frames.
    pub refined_landmarks: Option<RefinedLandmarks>,
    /// Nuisance signals, as defined in `PhaseFlowSample`. Eyelid displacement is
    /// positive downwards.
    pub eyelid_displacement: f32,
    pub head_rotation: Point,
    pub photometric_error: f32,
}

pub(crate) struct MeasurementExtractor {
    flow_estimator: PhaseFlowEstimator,
    /// Horizontal and vertical scale.
    ipd_per_px: Point,
    /// In crop pixels.
    landmark_positions: Vec<Point>,
    /// If `None`, it is created with the first landmark observation as its reference.
    pub refiner: Option<LandmarkRefiner>,
    pending_landmarks: Option<RefinedLandmarks>,
    /// The timestamp and head rotation of the previous sample.
    previous: Option<(f64, Point)>,
}

impl MeasurementExtractor {
    pub(crate) const INPUT_RESOLUTION: Resolution = PhaseFlowEstimator::INPUT_RESOLUTION;

    pub(crate) fn new(map: &FaceMap, fps: f64, refiner: Option<LandmarkRefiner>) -> Self {
        Self {
            flow_estimator: PhaseFlowEstimator::new(map, fps),
            ipd_per_px: map.pupil_distances_per_px(),
            landmark_positions: locate_landmarks(map),
            refiner,
            pending_landmarks: None,
            previous: None,
        }
    }

    /// The positions of the tracked landmarks in the latest crop.
    pub(crate) fn landmark_positions(&self) -> &[Point] {
        &self.landmark_positions
    }

    /// Returns a sample if `crop` completes one.
    pub(crate) fn push(&mut self, crop: &Crop) -> Option<FaceSample> {
        if let Some(observation) = crop.observation {
            self.pending_landmarks =
                Some(self.refiner.get_or_insert_with(|| LandmarkRefiner::new(observation)).refine(observation));
            let to_crop = crop.to_frame.inverse();
            self.landmark_positions = TRACKED_LANDMARKS
                .iter()
                .map(|landmark| to_crop.apply(observation.landmarks.points[landmark.mesh_index]))
                .collect();
        }
        let flow_sample = self.flow_estimator.push(crop, &self.landmark_positions)?;
        let to_ipd =
            |vector_px: Point| Point::new(vector_px.re * self.ipd_per_px.re, vector_px.im * self.ipd_per_px.im);
        let head_rotation = to_ipd(flow_sample.head_rotation);
        let previous = self.previous.replace((crop.time, head_rotation));
        let (previous_time, previous_rotation) = previous.unwrap_or((crop.time, head_rotation));
        let common_variance = DRIFT_SIGMA_IPD.powi(2) * (crop.time - previous_time) as f32
            + ROTATION_NOISE_GAIN.powi(2) * (head_rotation - previous_rotation).norm_sqr();
        let compute_variance = |index: usize| {
            let flow = &flow_sample.landmarks[index];
            let photometric_sigma = PHOTOMETRIC_NOISE_GAIN * flow.update_weight * flow.photometric_error
                / (1.05 - flow.photometric_error.min(1.0));
            common_variance
                + photometric_sigma.powi(2)
                + (TEXTURELESS_SIGMA_IPD / (1.0 + (flow.texture_strength / MIN_TEXTURE_STRENGTH).powi(2))).powi(2)
        };
        Some(FaceSample {
            frame: flow_sample.frame,
            time: crop.time,
            is_continuous: previous.is_some(),
            phase_displacements: LandmarkDisplacements::from_fn(|index| {
                to_ipd(flow_sample.landmarks[index].displacement)
            }),
            step_variances: std::array::from_fn(compute_variance),
            refined_landmarks: self.pending_landmarks.take(),
            eyelid_displacement: to_ipd(flow_sample.eye_displacement).im,
            head_rotation,
            photometric_error: flow_sample.photometric_error,
        })
    }
}
