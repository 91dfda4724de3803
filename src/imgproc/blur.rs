//! Separable blur filters and their taps.

use multiversion::multiversion;

use super::filter::replicate_border;
use super::math::{normalize_sum, sinc, weighted_sum};
use super::{AlignedBuffer, CACHE_LINE_FLOATS, Plane, Size};

/// A Gaussian, truncated to `2 * radius + 1` taps and normalised to a sum of 1.
pub fn gaussian_taps(sigma_px: f32, radius: usize) -> Vec<f32> {
    normalize_sum(
        (0..=2 * radius)
            .map(|tap| (-0.5 * ((tap as f64 - radius as f64) / f64::from(sigma_px)).powi(2)).exp())
            .collect(),
    )
}

/// The binomial kernel of [`reduce`](super::reduce) with its taps spaced `step` pixels apart, resampled to integer
/// positions by sinc interpolation.
pub fn scaled_binomial_taps(step: f32) -> Vec<f32> {
    let radius = (2.5 * step).round().max(2.0) as i32;
    let tap = |index: i32| {
        [1.0, 4.0, 6.0, 4.0, 1.0]
            .iter()
            .zip(-2..)
            .map(|(weight, k)| weight * sinc(f64::from(index) - f64::from(step) * f64::from(k)))
            .sum()
    };
    normalize_sum((-radius..=radius).map(tap).collect())
}

/// The kernel is truncated at 2.5 `sigma_px`.
pub(crate) fn gaussian_blur(source: &Plane, sigma_px: f32) -> Plane {
    let mut out = Plane::default();
    blur(source, &gaussian_taps(sigma_px, (2.5 * sigma_px).ceil() as usize), &mut out);
    out
}

/// A band-pass filter: the blur by the first of `sigmas_px`, minus the blur by the second.
pub(crate) fn difference_of_gaussians(source: &Plane, sigmas_px: [f32; 2]) -> Plane {
    let [fine, coarse] = sigmas_px.map(|sigma_px| gaussian_blur(source, sigma_px));
    Plane::from_fn(source.size(), |x, y| fine.at(x, y) - coarse.at(x, y))
}

/// Filters both axes with the same taps.
pub fn blur(source: &Plane, taps: &[f32], out: &mut Plane) {
    out.reshape(source.size());
    SeparableFilter::new(taps, taps, source.size().width).filter_rows(source, 0, out.pixels_mut());
}

/// A filter for images of a fixed width. Each axis has an odd number of symmetric taps.
pub(crate) struct SeparableFilter<'a> {
    horizontal_taps: &'a [f32],
    vertical_taps: &'a [f32],
    /// One vertically filtered row, with padding at both ends.
    line: AlignedBuffer,
    /// The offset of each tap in `line`, and in the source image.
    column_offsets: Vec<usize>,
    row_offsets: Vec<usize>,
}

impl<'a> SeparableFilter<'a> {
    pub(crate) fn new(horizontal_taps: &'a [f32], vertical_taps: &'a [f32], width: usize) -> Self {
        let line = AlignedBuffer::new(width + 2 * (horizontal_taps.len() / 2).next_multiple_of(CACHE_LINE_FLOATS), 0.0);
        Self {
            horizontal_taps,
            vertical_taps,
            line,
            column_offsets: Vec::from_iter(0..horizontal_taps.len()),
            row_offsets: vec![0; vertical_taps.len()],
        }
    }

    /// Fills `out` with filtered rows, starting at `first_row`.
    pub(crate) fn filter_rows(&mut self, source: &Plane, first_row: usize, out: &mut [f32]) {
        let (Size { width, height }, radius) = (source.size(), self.horizontal_taps.len() / 2);
        let padded = &mut self.line[radius.next_multiple_of(CACHE_LINE_FLOATS) - radius..][..width + 2 * radius];
        for (out, y) in out.chunks_mut(width).zip(first_row..) {
            for (tap, start) in self.row_offsets.iter_mut().enumerate() {
                *start = (y + tap).saturating_sub(self.vertical_taps.len() / 2).min(height - 1) * width;
            }
            symmetric_sum(source.pixels(), &self.row_offsets, self.vertical_taps, &mut padded[radius..][..width]);
            replicate_border(padded, radius, width);
            symmetric_sum(padded, &self.column_offsets, self.horizontal_taps, out);
        }
    }
}

/// [`weighted_sum`] for symmetric `taps`, with half the multiplications for 3 to 9 taps.
#[multiversion(targets = "simd")]
fn symmetric_sum(source: &[f32], offsets: &[usize], taps: &[f32], out: &mut [f32]) {
    #[inline(always)]
    fn sum_unrolled<const TAPS: usize>(source: &[f32], offsets: &[usize], taps: &[f32], out: &mut [f32]) {
        let length = out.len();
        let (mut terms, mut weights) = ([source; TAPS], [0.0; TAPS]);
        for tap in 0..TAPS {
            (terms[tap], weights[tap]) = (&source[offsets[tap]..][..length], taps[tap]);
        }
        for index in 0..length {
            let mut sum = weights[TAPS / 2] * terms[TAPS / 2][index];
            for tap in 0..TAPS / 2 {
                sum += weights[tap] * (terms[tap][index] + terms[TAPS - 1 - tap][index]);
            }
            out[index] = sum;
        }
    }
    match taps.len() {
        3 => sum_unrolled::<3>(source, offsets, taps, out),
        5 => sum_unrolled::<5>(source, offsets, taps, out),
        7 => sum_unrolled::<7>(source, offsets, taps, out),
        9 => sum_unrolled::<9>(source, offsets, taps, out),
        _ => weighted_sum(source, offsets, taps, out),
    }
}
