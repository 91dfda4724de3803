//! Estimates a clip's apex, as the sample in which the face is farthest from its state at the onset.

use serde::{Deserialize, Serialize};

use crate::face::Shape;
use crate::imgproc::math::argmax;
use crate::measurement::{FaceSample, LandmarkDisplacements, TRACKED_LANDMARK_COUNT};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ApexRule {
    /// The annotated apex, or the midpoint where there is none
    #[default]
    Annotated,
    /// Estimated from the motion between onset and offset, for every clip
    Auto,
    /// The annotated apex, or where there is none, the peak of the face's shape or else of its motion
    Peak,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ApexParameters {
    /// The apex of a shape series is the first sample at this fraction of the maximum distance. Later samples only
    /// add head motion.
    pub peak_fraction: f32,
    /// The mesh's jitter on a still face, as an RMS distance in IPD.
    pub shape_noise_ipd: f32,
    /// The face has returned if its distance from the apex is at least this fraction of that from the onset.
    pub return_fraction: f32,
}

impl Default for ApexParameters {
    fn default() -> Self {
        Self { peak_fraction: 0.8, shape_noise_ipd: 0.012, return_fraction: 0.5 }
    }
}

/// For large expressions, over which the phase drifts. `shapes` are by frame. `None` if the mesh sees only its noise.
pub(crate) fn find_shape_apex(shapes: &[(u64, Shape)], parameters: &ApexParameters) -> Option<u64> {
    let distances = Vec::from_iter(shapes.iter().map(|(_, shape)| shape.distance(&shapes[0].1)));
    let max_distance = distances.iter().copied().fold(0.0, f32::max);
    let apex_index = distances.iter().position(|&distance| distance >= parameters.peak_fraction * max_distance)?;
    (max_distance > parameters.shape_noise_ipd).then_some(shapes[apex_index].0)
}

/// The RMS distance of the phase's displacements from those of the first sample.
pub(crate) struct DisplacementCurve {
    /// Frames, and distances in IPD.
    pub points: Vec<(f64, f32)>,
    /// The last sample's distance from the farthest one.
    return_distance: f32,
}

fn compute_rms_distance(lhs: &FaceSample, rhs: &FaceSample) -> f32 {
    let difference: LandmarkDisplacements = lhs.phase_displacements - rhs.phase_displacements;
    (difference.dot(&difference) / TRACKED_LANDMARK_COUNT as f32).sqrt()
}

impl DisplacementCurve {
    pub(crate) fn new(samples: &[FaceSample]) -> Self {
        let points =
            Vec::from_iter(samples.iter().map(|sample| (sample.frame, compute_rms_distance(sample, &samples[0]))));
        let farthest = samples.get(argmax(points.iter().map(|&(_, distance)| distance)));
        Self {
            points,
            return_distance: farthest.zip(samples.last()).map_or(0.0, |(lhs, rhs)| compute_rms_distance(lhs, rhs)),
        }
    }

    /// A face that never moved has returned too.
    pub(crate) fn has_returned(&self, parameters: &ApexParameters) -> bool {
        self.points.last().is_none_or(|&(_, distance)| self.return_distance >= parameters.return_fraction * distance)
    }

    /// The frame of the maximum, after `onset` and up to `offset`. Without motion, it is the midpoint.
    pub(crate) fn find_apex(&self, onset: u64, offset: u64) -> u64 {
        let peak = self.points.get(argmax(self.points.iter().map(|point| point.1))).filter(|point| point.1 > 0.0);
        let last_frame = self.points.last().map_or(onset, |point| point.0.round() as u64);
        peak.map_or((onset + last_frame).div_ceil(2), |point| point.0.round() as u64).clamp(onset + 1, offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::action_units::synthesize_displacements;
    use crate::face::SYMMETRIC_PAIRS;
    use crate::measurement::{FaceSeries, SeriesWindow};

    fn create_curve(amplitudes: &[f32]) -> DisplacementCurve {
        let displacements = Vec::from_iter(amplitudes.iter().map(|&amplitude| synthesize_displacements(12, amplitude)));
        let mut samples = Vec::new();
        let mut series = FaceSeries::from_displacements(&displacements);
        let copy_samples = |window: &SeriesWindow| {
            samples.clone_from(&window.samples);
            Ok(())
        };
        series.for_each_window(Default::default(), copy_samples).unwrap();
        DisplacementCurve::new(&samples)
    }

    #[test]
    fn phase_apex_is_farthest_sample_or_midpoint() {
        let parameters = ApexParameters::default();
        let [pulse, ramp, still] =
            [[0.0, 0.01, 0.02, 0.03, 0.0], [0.0, 0.01, 0.02, 0.03, 0.04], [0.0; 5]].map(|series| create_curve(&series));
        assert_eq!([&pulse, &ramp, &still].map(|curve| curve.find_apex(1, 5)), [4, 5, 3]);
        assert_eq!([&pulse, &ramp, &still].map(|curve| curve.has_returned(&parameters)), [true, false, true]);
    }

    #[test]
    fn shape_apex_is_first_sample_near_maximum() {
        let find_apex = |offsets: [f32; 4]| {
            let shapes = (1..).zip(offsets.map(|offset| Shape(vec![offset; 2 * SYMMETRIC_PAIRS.len()])));
            find_shape_apex(&Vec::from_iter(shapes), &ApexParameters::default())
        };
        assert_eq!(find_apex([0.0, 0.05, 0.09, 0.1]), Some(3));
        assert_eq!(find_apex([0.0, 0.002, 0.004, 0.001]), None);
    }
}
