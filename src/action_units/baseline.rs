//! Estimates the subject's neutral face from the first samples of a recording.
//!
//! The upper and the lower face are estimated separately, each as the candidate sample with the highest score:
//!
//! `score = first-frame prior + dwell weight × kernel density - mouth penalty`
//!
//! The prior is 1 for the first sample, plus its similarity to the last. The penalty applies to a mouth that is much wider
//! or more open than the population mean. Brow height varies too much between subjects for such a penalty.

use anyhow::Result;

use super::ActionUnit;
use super::estimator::{Sides, get_template};
use crate::imgproc::Point;
use crate::imgproc::math::{argmax, median};
use crate::measurement::{
    FaceSeries, FusedLandmarks, LandmarkDisplacements, RefinedLandmarks, TRACKED_LANDMARK_COUNT, TRACKED_LANDMARKS,
    WindowParameters, fuse_landmarks,
};

/// Only this much of a neutral interval is averaged.
const MAX_INTERVAL_S: f64 = 10.0;
const MAX_CANDIDATE_COUNT: usize = 120;
/// Landmarks with a smaller mean y coordinate belong to the upper face.
const UPPER_FACE_MAX_Y_IPD: f32 = 0.15;
/// Bandwidth of the Gaussian similarity kernel, as a root mean square distance between two shapes.
const KERNEL_BANDWIDTH_IPD: f32 = 0.012;
/// Candidates with a higher similarity to the best one are averaged with it.
const AVERAGING_MIN_SIMILARITY: f32 = 0.95;
/// Dwell time that scores as much as being the first sample.
const DWELL_TIME_S: f32 = 4.0;
const MAX_DWELL_WEIGHT: f32 = 4.0;
/// Limits of a neutral mouth: its width above the population mean, and its inner lip distance.
const MOUTH_WIDTH_TOLERANCE_IPD: f32 = 0.07;
const MAX_LIP_DISTANCE_IPD: f32 = 0.07;
/// Excess over a limit that gives a penalty of 1.
const PRIOR_SIGMA_IPD: f32 = 0.03;
/// Recording duration over which `MOUTH_WIDTH_TOLERANCE_IPD` grows linearly to twice its value.
const TOLERANCE_RAMP_S: f32 = 20.0;

#[derive(Clone, Copy)]
pub(crate) struct NeutralBaseline {
    pub positions: LandmarkDisplacements,
    /// Median yaw and pitch.
    pub rotation_deg: Point,
}

impl NeutralBaseline {
    /// Averages observations of a face that is known to be neutral.
    pub(crate) fn from_neutral_landmarks(observations: &[RefinedLandmarks]) -> Self {
        Self {
            positions: LandmarkDisplacements::mean(observations.iter().map(|refined| &refined.displacements)),
            rotation_deg: compute_median_rotation(observations.iter().map(|refined| refined.rotation_deg)),
        }
    }

    /// Averages the samples from `start_s` to `end_s`, or takes the nearest if the interval is shorter than a sample.
    /// `None` if the face was not measured then.
    pub(crate) fn from_interval(
        series: &mut FaceSeries,
        [start_s, end_s]: [f64; 2],
        window: WindowParameters,
    ) -> Result<Option<Self>> {
        let (mut positions, mut rotations_deg) = (Vec::new(), Vec::new());
        series.for_each_window(window, |window| {
            let tolerance_s = 0.5 / f64::from(window.sample_rate_hz);
            let interval_s = start_s - tolerance_s..=end_s.min(start_s + MAX_INTERVAL_S) + tolerance_s;
            let indices =
                Vec::from_iter(window.owned.clone().filter(|&index| interval_s.contains(&window.samples[index].time)));
            if let (Some(&first), Some(&last)) = (indices.first(), indices.last()) {
                let fused = fuse_landmarks(&window.samples);
                positions.extend_from_slice(&fused.positions[first..=last]);
                rotations_deg.extend_from_slice(&fused.interpolate_rotations_deg()[first..=last]);
            }
            Ok(())
        })?;
        Ok((!positions.is_empty()).then(|| Self {
            positions: LandmarkDisplacements::mean(positions.iter()),
            rotation_deg: compute_median_rotation(rotations_deg.into_iter()),
        }))
    }

    /// Panics if there are no samples.
    pub(crate) fn estimate(FusedLandmarks { samples, positions, .. }: &FusedLandmarks) -> Self {
        let duration_s = (samples[samples.len() - 1].time - samples[0].time) as f32;
        Self {
            positions: estimate_neutral_shape(positions, duration_s),
            rotation_deg: compute_median_rotation(
                samples.iter().filter_map(|sample| Some(sample.refined_landmarks.as_ref()?.rotation_deg)),
            ),
        }
    }
}

fn compute_median_rotation(rotations_deg: impl Iterator<Item = Point>) -> Point {
    let (mut yaws, mut pitches): (Vec<f32>, Vec<f32>) =
        rotations_deg.map(|rotation| (rotation.re, rotation.im)).unzip();
    Point::new(median(&mut yaws), median(&mut pitches))
}

fn estimate_neutral_shape(shapes: &[LandmarkDisplacements], duration_s: f32) -> LandmarkDisplacements {
    let candidates = Vec::from_iter(shapes.iter().step_by(shapes.len().div_ceil(MAX_CANDIDATE_COUNT)));
    let dwell_weight = (duration_s / DWELL_TIME_S).min(MAX_DWELL_WEIGHT);
    let mean_width = LandmarkDisplacements::mean_shape().mouth_width();
    let width_tolerance = MOUTH_WIDTH_TOLERANCE_IPD * (1.0 + (duration_s / TOLERANCE_RAMP_S).min(1.0));
    let compute_excess_width = |shape: &LandmarkDisplacements| shape.mouth_width() - mean_width - width_tolerance;
    let compute_excess_opening = |shape: &LandmarkDisplacements| shape.inner_lip_distance() - MAX_LIP_DISTANCE_IPD;
    let penalize_excess = |excess: f32| (excess.max(0.0) / PRIOR_SIGMA_IPD).powi(2);

    let is_upper_face = |landmark: usize| TRACKED_LANDMARKS[landmark].mean_position.im < UPPER_FACE_MAX_Y_IPD;
    let upper_face = estimate_mode(&candidates, is_upper_face, dwell_weight, |_| 0.0);
    let lower_face = estimate_mode(
        &candidates,
        |landmark| !is_upper_face(landmark),
        dwell_weight,
        |shape| penalize_excess(compute_excess_width(shape) / 2.0) + penalize_excess(compute_excess_opening(shape)),
    );
    let shape = LandmarkDisplacements::from_fn(|landmark| {
        if is_upper_face(landmark) { upper_face.at(landmark) } else { lower_face.at(landmark) }
    });

    // If no candidate has a neutral mouth, subtract AU12 and AU25 down to the limits.
    let [au12, au25] = [12, 25].map(|number| {
        *get_template(ActionUnit::find_index(number).expect("ACTION_UNITS has AU12 and AU25"), Sides::Both)
    });
    let shape = shape - au12 * (compute_excess_width(&shape).max(0.0) / au12.mouth_width());
    shape - au25 * compute_excess_opening(&shape).max(0.0)
}

/// The mean of the `candidates` that are similar to the highest-scoring one, comparing only the landmarks of one region.
fn estimate_mode(
    candidates: &[&LandmarkDisplacements],
    is_in_region: impl Fn(usize) -> bool,
    dwell_weight: f32,
    compute_penalty: impl Fn(&LandmarkDisplacements) -> f32,
) -> LandmarkDisplacements {
    let region = Vec::from_iter((0..TRACKED_LANDMARK_COUNT).filter(|&landmark| is_in_region(landmark)));
    let compute_similarity = |lhs: &LandmarkDisplacements, rhs: &LandmarkDisplacements| {
        let squared_distance: f32 = region.iter().map(|&index| (lhs.at(index) - rhs.at(index)).norm_sqr()).sum();
        (-0.5 * squared_distance / (region.len() as f32 * KERNEL_BANDWIDTH_IPD.powi(2))).exp()
    };
    let compute_score = |(index, shape): (usize, &&LandmarkDisplacements)| {
        let density =
            candidates.iter().map(|other| compute_similarity(shape, other)).sum::<f32>() / candidates.len() as f32;
        let prior = if index == 0 { 1.0 + compute_similarity(shape, candidates[candidates.len() - 1]) } else { 0.0 };
        prior + dwell_weight * density - compute_penalty(shape)
    };
    let mode = candidates[argmax(candidates.iter().enumerate().map(compute_score))];
    LandmarkDisplacements::mean(
        candidates.iter().copied().filter(|other| compute_similarity(mode, other) > AVERAGING_MIN_SIMILARITY),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `sample_count` copies of the mean shape with AU12 at `amplitude`.
    fn repeat_smile(amplitude: f32, sample_count: usize) -> Vec<LandmarkDisplacements> {
        let template = get_template(ActionUnit::find_index(12).unwrap(), Sides::Both);
        vec![LandmarkDisplacements::mean_shape() + *template * amplitude; sample_count]
    }

    /// `sample_count` copies of the mean shape with only the landmarks above the eyes raised by `amplitude`.
    fn repeat_brow_raise(amplitude: f32, sample_count: usize) -> Vec<LandmarkDisplacements> {
        let shape = LandmarkDisplacements::from_fn(|index| {
            let position = TRACKED_LANDMARKS[index].mean_position;
            if position.im < 0.0 { position - Point::I * amplitude } else { position }
        });
        vec![shape; sample_count]
    }

    fn assert_is_mean_shape(shape: LandmarkDisplacements) {
        let max_error = (shape - LandmarkDisplacements::mean_shape()).points().map(Point::norm).fold(0.0, f32::max);
        assert!(max_error < 1e-3, "a landmark is {max_error} IPD from the mean shape");
    }

    #[test]
    fn short_clip_uses_first_sample() {
        let shapes = [repeat_brow_raise(0.0, 2), repeat_brow_raise(0.1, 28)].concat();
        assert_is_mean_shape(estimate_neutral_shape(&shapes, 1.0));
    }

    #[test]
    fn long_recording_uses_most_frequent_shape() {
        let shapes = [repeat_brow_raise(0.1, 60), repeat_brow_raise(0.0, 540)].concat();
        assert_is_mean_shape(estimate_neutral_shape(&shapes, 20.0));
    }

    #[test]
    fn initial_smile_is_rejected() {
        let shapes = [repeat_smile(0.2, 25), repeat_smile(0.0, 5)].concat();
        let neutral = estimate_neutral_shape(&shapes, 1.0);
        assert!((neutral.mouth_width() - LandmarkDisplacements::mean_shape().mouth_width()).abs() < 1e-5);
    }

    #[test]
    fn constant_smile_is_clamped_to_width_tolerance() {
        let neutral = estimate_neutral_shape(&repeat_smile(0.2, 30), TOLERANCE_RAMP_S);
        let excess_width = neutral.mouth_width() - LandmarkDisplacements::mean_shape().mouth_width();
        assert!((excess_width - 2.0 * MOUTH_WIDTH_TOLERANCE_IPD).abs() < 1e-5, "{excess_width}");
    }
}
