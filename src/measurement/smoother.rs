//! Fuses the mesh landmarks with the phase flow, using one Kalman smoother per landmark.
//!
//! `position[t] = phase_displacement[t] + offset[t]`. The offset is a random walk whose process noise is the error of the
//! phase flow, and each mesh observation measures it as `mesh_position[t] - phase_displacement[t]`. The phase flow thus
//! dominates for seconds while its variance is low, and the mesh dominates as soon as that variance is high.

use super::FaceSample;
use super::kalman::{Observation, smooth_random_walk};
use super::landmarks::{LandmarkDisplacements, TRACKED_LANDMARK_COUNT, TRACKED_LANDMARKS};
use crate::imgproc::Point;
use crate::imgproc::math::quantile;

/// Standard deviation of a mesh observation while the eyes are open.
const OBSERVATION_SIGMA_IPD: f32 = 0.006;
/// Eye closure fraction above which the eyes count as closed.
const CLOSURE_THRESHOLD: f32 = 0.3;
/// Relative increase of `OBSERVATION_SIGMA_IPD` near the eyes at a closure of `CLOSURE_THRESHOLD`.
const CLOSURE_NOISE_GAIN: f32 = 12.0;
/// Ratio of true to measured eyelid displacement in a blink.
const EYELID_DISPLACEMENT_GAIN: f32 = 2.0;
/// Quantile of the eye aperture that is taken as fully open.
const OPEN_APERTURE_QUANTILE: f32 = 0.7;
/// Variance of the offset before the first sample and after a tracking gap, in IPD².
const DIFFUSE_PRIOR_VARIANCE: f32 = 1.0;
/// Half-width of the window over which positions are averaged.
const AVERAGING_RADIUS_S: f64 = 0.03;

/// Smoothed landmark positions, one set per sample.
pub(crate) struct FusedLandmarks<'a> {
    pub samples: &'a [FaceSample],
    pub positions: Vec<LandmarkDisplacements>,
    /// Aperture of the open eyes, in IPD. Zero if no sample has a mesh observation.
    pub open_eye_aperture: f32,
}

/// The eye closure fraction: 0 at `open_aperture`, 1 at an aperture of zero, and negative for widened eyes.
pub(crate) fn compute_eye_closure(aperture: f32, open_aperture: f32) -> f32 {
    (open_aperture - aperture) / open_aperture
}

/// A weight that is 1 around the eyes and brows, and decays to 0 with distance.
fn compute_eye_proximity(position: Point) -> f32 {
    let eye_offset = Point::new(position.re.abs() - 0.5, position.im + 0.12);
    (-((eye_offset.re / 0.55).powi(2) + (eye_offset.im / 0.45).powi(2)).powi(2)).exp()
}

fn get_mean_aperture(sample: &FaceSample) -> Option<f32> {
    sample.refined_landmarks.as_ref().map(|refined| refined.eye_apertures[0].midpoint(refined.eye_apertures[1]))
}

/// The larger of the closure fractions from the mesh and from the phase flow, clamped at zero.
fn estimate_closure(sample: &FaceSample, open_aperture: f32) -> f32 {
    let mesh_closure = get_mean_aperture(sample).map_or(0.0, |aperture| compute_eye_closure(aperture, open_aperture));
    mesh_closure.max(EYELID_DISPLACEMENT_GAIN * sample.eyelid_displacement / open_aperture).max(0.0)
}

pub(crate) fn fuse_landmarks(samples: &[FaceSample]) -> FusedLandmarks<'_> {
    let open_eye_aperture =
        quantile(&mut Vec::from_iter(samples.iter().filter_map(get_mean_aperture)), OPEN_APERTURE_QUANTILE);
    let relative_closures =
        Vec::from_iter(samples.iter().map(|sample| estimate_closure(sample, open_eye_aperture) / CLOSURE_THRESHOLD));
    let smooth_offset = |landmark: usize| {
        let mean_position = TRACKED_LANDMARKS[landmark].mean_position;
        let eye_proximity = compute_eye_proximity(mean_position);
        let get_process_variance = |sample: &FaceSample| {
            if sample.is_continuous { sample.step_variances[landmark] } else { DIFFUSE_PRIOR_VARIANCE }
        };
        let observe_offset = |(sample, &closure): (&FaceSample, &f32)| {
            let refined = sample.refined_landmarks.as_ref().filter(|_| open_eye_aperture > 0.0)?;
            Some(Observation {
                value: refined.displacements.at(landmark) - sample.phase_displacements.at(landmark),
                sigma: OBSERVATION_SIGMA_IPD * (1.0 + CLOSURE_NOISE_GAIN * closure * closure * eye_proximity),
            })
        };
        let process_variances = Vec::from_iter(samples.iter().map(get_process_variance));
        let observations = Vec::from_iter(samples.iter().zip(&relative_closures).map(observe_offset));
        smooth_random_walk(mean_position, DIFFUSE_PRIOR_VARIANCE, &process_variances, &observations)
    };
    let offsets: [_; TRACKED_LANDMARK_COUNT] = std::array::from_fn(smooth_offset);
    let positions = Vec::from_fn(samples.len(), |index| {
        samples[index].phase_displacements + LandmarkDisplacements::from_fn(|landmark| offsets[landmark][index])
    });
    FusedLandmarks { samples, positions, open_eye_aperture }
}

impl FusedLandmarks<'_> {
    /// The right and left eye aperture of each sample, in IPD, by zero-order hold between mesh observations.
    pub(crate) fn interpolate_eye_apertures(&self) -> Vec<[f32; 2]> {
        let mut apertures = [self.open_eye_aperture; 2];
        let update_apertures = |sample: &FaceSample| {
            apertures = sample.refined_landmarks.as_ref().map_or(apertures, |refined| refined.eye_apertures);
            apertures
        };
        self.samples.iter().map(update_apertures).collect()
    }

    /// The yaw and pitch of each sample, by linear interpolation between mesh observations.
    pub(crate) fn interpolate_rotations_deg(&self) -> Vec<Point> {
        let get_rotation =
            |(index, sample): (usize, &FaceSample)| Some((index, sample.refined_landmarks.as_ref()?.rotation_deg));
        let rotations = Vec::from_iter(self.samples.iter().enumerate().filter_map(get_rotation));
        Vec::from_fn(self.samples.len(), |index| {
            let (earlier, later) = rotations.split_at(rotations.partition_point(|&(observed, _)| observed < index));
            match (earlier.last(), later.first()) {
                (Some(&(start, from)), Some(&(end, to))) => {
                    from + (to - from) * (index - start) as f32 / (end - start) as f32
                }
                (earlier, later) => earlier.or(later).map_or(Point::ZERO, |&(_, rotation)| rotation),
            }
        })
    }

    /// The mean of the positions within `AVERAGING_RADIUS_S` of `sample_index` and closer to it than to `other_index`.
    fn average_positions(&self, sample_index: usize, other_index: usize) -> LandmarkDisplacements {
        let is_in_window = |&index: &usize| {
            (self.samples[index].time - self.samples[sample_index].time).abs() <= AVERAGING_RADIUS_S + 1e-3
                && (index == sample_index || index.abs_diff(sample_index) < index.abs_diff(other_index))
        };
        let preceding = (0..sample_index).rev().take_while(is_in_window);
        let following = (sample_index..self.positions.len()).take_while(is_in_window);
        LandmarkDisplacements::mean(preceding.chain(following).map(|index| &self.positions[index]))
    }

    /// From `start_index` to `end_index`, which may be in either order.
    pub(crate) fn compute_displacements(&self, start_index: usize, end_index: usize) -> LandmarkDisplacements {
        self.average_positions(end_index, start_index) - self.average_positions(start_index, end_index)
    }

    /// The largest eyelid displacement between two samples, in IPD.
    pub(crate) fn estimate_eyelid_travel(&self, start_index: usize, end_index: usize) -> f32 {
        let interval = &self.samples[start_index.min(end_index)..=start_index.max(end_index)];
        // A detected closure is assumed to be complete.
        let estimate_travel = |sample: &FaceSample| {
            let is_closed =
                self.open_eye_aperture > 0.0 && estimate_closure(sample, self.open_eye_aperture) > CLOSURE_THRESHOLD;
            if is_closed { self.open_eye_aperture } else { sample.eyelid_displacement.abs() }
        };
        EYELID_DISPLACEMENT_GAIN * interval.iter().map(estimate_travel).fold(0.0, f32::max)
    }
}
