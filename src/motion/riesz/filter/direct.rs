//! Computes S for a few frames of a clip of known length. Each C is accumulated with its filter weight and then discarded.
//! The result is bit-identical to that of the sliding filter.

use std::collections::BTreeMap;

use super::PhaseFilter;
use super::low_pass::LowPassFilter;
use super::smooth::SpatialSmoother;
use crate::imgproc::math::add_scaled;
use crate::imgproc::{Field, Plane, Size};
use crate::motion::riesz::{Band, phase::PhaseDifferencer};

struct FilterOutput {
    frame: usize,
    weights: BTreeMap<usize, f32>,
    filtered: Field,
    amplitude_pow4: Plane,
}

pub struct DirectPhaseFilter {
    outputs: Vec<FilterOutput>,
    frame_count: usize,
    /// C of the last frame.
    cumulative_phase: Field,
    differencer: PhaseDifferencer,
}

impl DirectPhaseFilter {
    pub fn new(size: Size, fps: f64, output_frames: &[usize], length: usize) -> Self {
        let low_pass = LowPassFilter::new(fps);
        let create_output = |&frame: &usize| FilterOutput {
            frame,
            weights: low_pass.compute_weights(frame, length),
            filtered: Field::zeros(size),
            amplitude_pow4: Plane::zeros(size),
        };
        Self {
            outputs: output_frames.iter().map(create_output).collect(),
            frame_count: 0,
            cumulative_phase: Field::zeros(size),
            differencer: PhaseDifferencer::default(),
        }
    }
}

impl PhaseFilter for DirectPhaseFilter {
    fn push(&mut self, previous: &Band, current: &Band, _: &mut dyn FnMut(&Field)) {
        self.differencer.compute(previous, current, |differences| {
            let cumulative_phase = differences.add_to(&mut self.cumulative_phase);
            for output in &mut self.outputs {
                if let Some(&weight) = output.weights.get(&self.frame_count) {
                    for (filtered, cumulative_phase) in
                        output.filtered.components_mut().into_iter().zip(cumulative_phase)
                    {
                        add_scaled(&mut filtered.pixels_mut()[differences.pixels.clone()], weight, cumulative_phase);
                    }
                }
                if output.frame == self.frame_count {
                    differences.copy_amplitude_to(&mut output.amplitude_pow4);
                }
            }
        });
        self.frame_count += 1;
    }

    fn finish(&mut self, emit: &mut dyn FnMut(&Field)) {
        let mut smoother = SpatialSmoother::default();
        for FilterOutput { filtered, amplitude_pow4, .. } in self.outputs.drain(..) {
            emit(smoother.smooth(filtered.components().map(Plane::pixels), &amplitude_pow4));
        }
    }
}
