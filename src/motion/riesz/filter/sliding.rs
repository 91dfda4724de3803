//! Computes S for a range of frames, from a ring buffer of C that spans the filter.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::RangeInclusive;

use multiversion::multiversion;

use super::PhaseFilter;
use super::low_pass::LowPassFilter;
use super::smooth::SpatialSmoother;
use crate::imgproc::math::weighted_sum;
use crate::imgproc::{AlignedBuffer, CACHE_LINE_FLOATS, Field, Plane, Size};
use crate::motion::riesz::{Band, phase::PhaseDifferencer};

/// Number of outputs computed together, so that each tile of the history is loaded once per batch.
const BATCH_SIZE: usize = 16;
const TILE_LENGTH: usize = 256;

#[derive(Default)]
struct FilterBuffers {
    /// A ring buffer with one slot per frame: the x component of C, then the y component.
    history: AlignedBuffer,
    amplitude_pool: Vec<Plane>,
    filtered: [AlignedBuffer; BATCH_SIZE],
    smoother: SpatialSmoother,
}

thread_local! {
    /// Buffers released by earlier clips, one per level. Allocating them again would cost as much as the filtering.
    static BUFFER_POOL: RefCell<VecDeque<FilterBuffers>> = RefCell::default();
}

pub struct SlidingPhaseFilter {
    size: Size,
    low_pass: LowPassFilter,
    output_frames: RangeInclusive<usize>,
    frame_count: usize,
    /// C of the last frame.
    cumulative_phase: Field,
    /// The requested frames that are not yet computed, with the fourth power of their amplitude.
    pending: VecDeque<(usize, Plane)>,
    differencer: PhaseDifferencer,
    buffers: FilterBuffers,
}

impl SlidingPhaseFilter {
    pub fn new(size: Size, fps: f64, output_frames: RangeInclusive<usize>) -> Self {
        let low_pass = LowPassFilter::new(fps);
        let mut buffers = BUFFER_POOL.with_borrow_mut(VecDeque::pop_front).unwrap_or_default();
        buffers.amplitude_pool.iter_mut().for_each(|amplitude_pow4| amplitude_pow4.reshape(size));
        buffers.history.reshape(count_slots(&low_pass) * compute_slot_length(size));
        Self {
            size,
            low_pass,
            output_frames,
            frame_count: 0,
            cumulative_phase: Field::zeros(size),
            pending: VecDeque::new(),
            differencer: PhaseDifferencer::default(),
            buffers,
        }
    }

    /// The offset of the slot of `frame` in the history.
    fn slot_offset(&self, frame: usize) -> usize {
        frame % count_slots(&self.low_pass) * compute_slot_length(self.size)
    }

    fn flush(&mut self, count: usize, emit: &mut dyn FnMut(&Field)) {
        let compute_terms = |&(frame, _): &(usize, Plane)| {
            let weights = self.low_pass.compute_weights(frame, self.frame_count);
            weights.into_iter().map(|(source, weight)| (self.slot_offset(source), weight)).unzip()
        };
        let terms: Vec<_> = self.pending.iter().take(count).map(compute_terms).collect();
        let FilterBuffers { history, amplitude_pool, filtered, smoother } = &mut self.buffers;
        filtered[..count].iter_mut().for_each(|out| out.reshape(compute_slot_length(self.size)));
        convolve(history, &terms, &mut filtered[..count]);
        for ((_, amplitude_pow4), filtered) in self.pending.drain(..count).zip(&*filtered) {
            emit(smoother.smooth(filtered.split_at(filtered.len() / 2).into(), &amplitude_pow4));
            amplitude_pool.push(amplitude_pow4);
        }
    }
}

impl Drop for SlidingPhaseFilter {
    fn drop(&mut self) {
        BUFFER_POOL.with_borrow_mut(|pool| pool.push_back(std::mem::take(&mut self.buffers)));
    }
}

/// The number of slots in the history: the filter length plus one batch.
fn count_slots(low_pass: &LowPassFilter) -> usize {
    2 * low_pass.radius() + 1 + BATCH_SIZE
}

/// Padded so that both components start on a cache line.
fn compute_slot_length(size: Size) -> usize {
    2 * size.area().next_multiple_of(CACHE_LINE_FLOATS)
}

impl PhaseFilter for SlidingPhaseFilter {
    fn push(&mut self, previous: &Band, current: &Band, emit: &mut dyn FnMut(&Field)) {
        let mut amplitude_pow4 = self
            .output_frames
            .contains(&self.frame_count)
            .then(|| self.buffers.amplitude_pool.pop().unwrap_or_else(|| Plane::zeros(self.size)));
        let (offset, length) = (self.slot_offset(self.frame_count), compute_slot_length(self.size));
        self.differencer.compute(previous, current, |differences| {
            for (stored, cumulative_phase) in self.buffers.history[offset..]
                .chunks_mut(length / 2)
                .zip(differences.add_to(&mut self.cumulative_phase))
            {
                stored[differences.pixels.clone()].copy_from_slice(cumulative_phase);
            }
            amplitude_pow4.iter_mut().for_each(|amplitude_pow4| differences.copy_amplitude_to(amplitude_pow4));
        });
        self.pending.extend(amplitude_pow4.map(|amplitude_pow4| (self.frame_count, amplitude_pow4)));
        self.frame_count += 1;
        let radius = self.low_pass.radius();
        if self.pending.front().is_some_and(|(oldest, _)| oldest + radius + BATCH_SIZE <= self.frame_count) {
            let ready_count = self.pending.iter().take_while(|(frame, _)| frame + radius < self.frame_count).count();
            self.flush(ready_count, emit);
        }
    }

    fn finish(&mut self, emit: &mut dyn FnMut(&Field)) {
        while !self.pending.is_empty() {
            self.flush(self.pending.len().min(BATCH_SIZE), emit);
        }
    }
}

/// Each output is the weighted sum of its slots of the history.
#[multiversion(targets = "simd")]
fn convolve(history: &[f32], terms: &[(Vec<usize>, Vec<f32>)], outputs: &mut [AlignedBuffer]) {
    let length = outputs[0].len();
    for start in (0..length).step_by(TILE_LENGTH) {
        for (out, (offsets, weights)) in outputs.iter_mut().zip(terms) {
            weighted_sum(&history[start..], offsets, weights, &mut out[start..length.min(start + TILE_LENGTH)]);
        }
    }
}
