//! The temporal low-pass FIR filter, with taps `sinc(2 k CUTOFF_HZ / fps)` normalised to a sum of 1.

use std::collections::BTreeMap;

use crate::imgproc::math::{normalize_sum, sinc};

const CUTOFF_HZ: f64 = 10.0;
const RADIUS_S: f64 = 0.09;

/// The number of taps on each side of the centre tap.
pub fn filter_radius(fps: f64) -> usize {
    // The small term keeps a product such as 0.09 x 50 from rounding down.
    if fps <= 2.0 * CUTOFF_HZ { 0 } else { (RADIUS_S * fps + 1e-9).round() as usize }
}

pub(crate) struct LowPassFilter {
    taps: Vec<f32>,
}

impl LowPassFilter {
    pub(crate) fn new(fps: f64) -> Self {
        let radius = filter_radius(fps) as i32;
        Self { taps: normalize_sum((-radius..=radius).map(|k| sinc(2.0 * f64::from(k) * CUTOFF_HZ / fps)).collect()) }
    }

    pub(crate) fn radius(&self) -> usize {
        self.taps.len() / 2
    }

    /// The weight of each frame's C in F(`frame`), for a clip of `length` frames.
    pub(crate) fn compute_weights(&self, frame: usize, length: usize) -> BTreeMap<usize, f32> {
        let mut weights = BTreeMap::new();
        for (index, tap) in (frame as isize - self.radius() as isize..).zip(&self.taps) {
            *weights.entry(reflect_index(index, length).max(1).min(length - 1)).or_default() += tap;
        }
        weights
    }
}

/// Reflects an index into `0..length` without repeating the ends.
fn reflect_index(index: isize, length: usize) -> usize {
    let period = (2 * length - 2).max(1);
    let wrapped = index.rem_euclid(period as isize) as usize;
    if wrapped < length { wrapped } else { period - wrapped }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn radius_rounds_half_up_and_is_zero_at_low_frame_rates() {
        assert_eq!([200.0, 100.0, 50.0, 25.0, 20.0].map(filter_radius), [18, 9, 5, 2, 0]);
    }

    #[test]
    fn reflection_does_not_repeat_end_samples() {
        assert_eq!((-4..7).map(|index| reflect_index(index, 3)).collect::<Vec<_>>(), [0, 1, 2, 1, 0, 1, 2, 1, 0, 1, 2]);
        assert_eq!(reflect_index(5, 1), 0);
    }
}
