//! The Mean Oriented Riesz (MOR) image pair.
//!
//! The filtered phase is P(t) = S(t) - S(t-1). The pair is its mean from onset to apex, both included (Eq. 7), masked
//! to the face. Amplification by α first replaces the length φ of each P by sin(αφ) (Eq. 10).

use anyhow::Result;
use multiversion::multiversion;

use super::riesz::{DirectPhaseFilter, PhaseFilter, RieszPyramid, SlidingPhaseFilter, filter_radius, level_step};
use crate::face::{Crop, CropSink, FaceMap, Resolution};
use crate::frames::Span;
use crate::imgproc::math::{max, sin};
use crate::imgproc::{Field, Plane, Size};

/// Accumulates the MOR pairs of several levels and amplification factors in one pass.
pub(crate) struct MorPairs {
    span: Span,
    resolution: Resolution,
    previous: RieszPyramid,
    current: RieszPyramid,
    levels: Vec<LevelState>,
}

struct LevelState {
    level: usize,
    filter: Box<dyn PhaseFilter>,
    sums: PhaseSums,
}

/// The last frame that affects the result.
fn compute_last_frame(span: Span) -> u64 {
    span.end.min(span.apex + filter_radius(span.fps) as u64)
}

impl MorPairs {
    pub(crate) fn new(levels: &[usize], amplifications: &[f32], span: Span, crop: Size) -> Self {
        let to_index = |number: u64| (number - span.start) as usize;
        let (start_index, apex_index) = (to_index(span.onset).saturating_sub(1), to_index(span.apex));
        let create_filter = |size: Size| -> Box<dyn PhaseFilter> {
            if amplifications.iter().all(|&amplification| amplification == 0.0) {
                // Without amplification the sum telescopes, so only its two end frames are filtered.
                Box::new(DirectPhaseFilter::new(
                    size,
                    span.fps,
                    &[start_index, apex_index],
                    to_index(compute_last_frame(span)) + 1,
                ))
            } else {
                Box::new(SlidingPhaseFilter::new(size, span.fps, start_index..=apex_index))
            }
        };
        let create_level = |&level: &usize| {
            let size = crop.subsampled(level_step(level));
            let by_amplification =
                amplifications.iter().map(|&amplification| (amplification, Field::zeros(size))).collect();
            LevelState { level, filter: create_filter(size), sums: PhaseSums { previous: None, by_amplification } }
        };
        Self {
            span,
            resolution: RieszPyramid::required_resolution(levels),
            previous: RieszPyramid::new(levels),
            current: RieszPyramid::new(levels),
            levels: levels.iter().map(create_level).collect(),
        }
    }

    /// Returns the pairs, indexed by level and then by amplification factor.
    pub(crate) fn finish(self, map: &FaceMap) -> Vec<Vec<Field>> {
        // Time reversal negates every phase difference.
        let sign = if self.span.is_reversed { -1.0 } else { 1.0 };
        let signed_frame_count = sign * (self.span.apex - self.span.onset + 1) as f32;
        let compute_pairs = |LevelState { level, mut filter, mut sums }| {
            filter.finish(&mut |smoothed| sums.add(smoothed));
            let mask = map.mask(level_step(level));
            let compute_mean =
                |sum: &Plane| Plane::from_fn(sum.size(), |x, y| sum.at(x, y) * mask.at(x, y) / signed_frame_count);
            sums.by_amplification
                .iter()
                .map(|(_, sum)| Field { x: compute_mean(&sum.x), y: compute_mean(&sum.y) })
                .collect()
        };
        self.levels.into_iter().map(compute_pairs).collect()
    }
}

impl CropSink for MorPairs {
    fn resolution(&self) -> Option<Resolution> {
        Some(self.resolution)
    }

    fn last_frame(&self) -> u64 {
        compute_last_frame(self.span)
    }

    fn requests_frame(&self, number: u64) -> bool {
        number <= self.last_frame()
    }

    fn push(&mut self, crop: &Crop) -> Result<()> {
        std::mem::swap(&mut self.previous, &mut self.current);
        self.current.build(crop.image);
        // The first frame is paired with itself.
        let previous = if crop.number == self.span.start { &self.current } else { &self.previous };
        for LevelState { level, filter, sums } in &mut self.levels {
            filter.push(previous.band(*level), self.current.band(*level), &mut |smoothed| sums.add(smoothed));
        }
        Ok(())
    }
}

/// The sum of the filtered phase under each amplification.
struct PhaseSums {
    previous: Option<Field>,
    by_amplification: Vec<(f32, Field)>,
}

impl PhaseSums {
    fn add(&mut self, smoothed: &Field) {
        let Some(previous) = &mut self.previous else { return self.previous = Some(smoothed.clone()) };
        for (amplification, sum) in &mut self.by_amplification {
            add_difference(smoothed, previous, *amplification, sum.x.pixels_mut(), sum.y.pixels_mut());
        }
        previous.x.copy_from(&smoothed.x);
        previous.y.copy_from(&smoothed.y);
    }
}

#[multiversion(targets = "simd")]
fn add_difference(current: &Field, previous: &Field, amplification: f32, sum_x: &mut [f32], sum_y: &mut [f32]) {
    let xs = current.x.pixels().iter().zip(previous.x.pixels()).zip(sum_x);
    let ys = current.y.pixels().iter().zip(previous.y.pixels()).zip(sum_y);
    for (((current_x, previous_x), sum_x), ((current_y, previous_y), sum_y)) in xs.zip(ys) {
        let (x, y) = (current_x - previous_x, current_y - previous_y);
        let phi = max((x * x + y * y).sqrt(), 1e-18);
        let gain = if amplification > 0.0 { sin(amplification * phi) / phi } else { 1.0 };
        (*sum_x, *sum_y) = (*sum_x + gain * x, *sum_y + gain * y);
    }
}
