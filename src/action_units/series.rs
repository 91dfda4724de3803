//! The estimator's interface: action units as functions of face samples. No other module knows of templates.

use super::estimator::{estimate_amplitudes, project_onto_template};
use super::{AuAmplitudes, Coding, NeutralBaseline, Sides};
use crate::imgproc::math::argmax;
use crate::measurement::{FaceSample, FusedLandmarks, fuse_landmarks};

/// At this head rotation from the baseline's, the mesh's error has doubled.
const ERROR_DOUBLING_ROTATION_DEG: f32 = 22.0;

/// The action units in consecutive samples, relative to a neutral baseline.
pub(crate) struct AuSeries<'a> {
    pub landmarks: FusedLandmarks<'a>,
    pub baseline: NeutralBaseline,
    /// By sample.
    pub amplitudes: Vec<AuAmplitudes>,
    /// By sample: the error of its amplitudes, as a multiple of that in the baseline's pose.
    pub uncertainties: Vec<f32>,
}

impl<'a> AuSeries<'a> {
    /// Without a `baseline`, it is estimated from the `samples`, of which there must be at least one.
    pub(crate) fn estimate(samples: &'a [FaceSample], baseline: Option<NeutralBaseline>) -> Self {
        let landmarks = fuse_landmarks(samples);
        let baseline = baseline.unwrap_or_else(|| NeutralBaseline::estimate(&landmarks));
        let amplitudes = landmarks.positions.iter().map(|&shape| estimate_amplitudes(&(shape - baseline.positions)));
        let rotations_deg = landmarks.interpolate_rotations_deg().into_iter();
        let uncertainties = rotations_deg.map(|rotation_deg| {
            1.0 + (rotation_deg - baseline.rotation_deg).norm_sqr() / ERROR_DOUBLING_ROTATION_DEG.powi(2)
        });
        Self { amplitudes: amplitudes.collect(), uncertainties: uncertainties.collect(), baseline, landmarks }
    }

    /// By action unit index and sides: the signed amplitude in a sample, as if no other action unit had moved.
    pub(crate) fn compute_activations(&self, sample_index: usize) -> impl Fn(usize, Sides) -> f32 {
        let displacements = self.landmarks.positions[sample_index] - self.baseline.positions;
        move |unit_index, sides| project_onto_template(unit_index, sides, &displacements)
    }

    /// Like [`AuSeries::compute_activations`], from the phase alone: it drifts, but lacks the mesh's jitter.
    pub(crate) fn compute_phase_activations(&self, sample_index: usize) -> impl Fn(usize, Sides) -> f32 {
        let displacements = &self.landmarks.samples[sample_index].phase_displacements;
        move |unit_index, sides| project_onto_template(unit_index, sides, displacements)
    }

    pub(crate) fn code_movement(&self, start_index: usize, end_index: usize) -> Coding {
        code_movement(&self.landmarks, start_index, end_index)
    }

    pub(crate) fn code_from_baseline(&self, sample_index: usize) -> Coding {
        Coding::from_displacements(self.landmarks.positions[sample_index] - self.baseline.positions, 0.0, 0.0)
    }
}

fn code_movement(landmarks: &FusedLandmarks, start_index: usize, end_index: usize) -> Coding {
    let head_rotation =
        (landmarks.samples[end_index].head_rotation - landmarks.samples[start_index].head_rotation).norm();
    Coding::from_displacements(
        landmarks.compute_displacements(start_index, end_index),
        landmarks.estimate_eyelid_travel(start_index, end_index),
        head_rotation,
    )
}

/// Codes the movement between the samples that are nearest to two frames. `None` without samples.
pub(crate) fn code_between_frames(samples: &[FaceSample], onset: u64, apex: u64) -> Option<Coding> {
    let find_nearest = |frame: u64| argmax(samples.iter().map(|sample| -(sample.frame - frame as f64).abs()));
    (!samples.is_empty()).then(|| code_movement(&fuse_landmarks(samples), find_nearest(onset), find_nearest(apex)))
}

/// The displacements of one action unit on both sides, for tests of the modules that use this interface.
#[cfg(test)]
pub(crate) fn synthesize_displacements(number: u8, amplitude: f32) -> crate::measurement::LandmarkDisplacements {
    *super::estimator::get_template(super::ActionUnit::find_index(number).unwrap(), Sides::Both) * amplitude
}
