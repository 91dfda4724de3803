//! The reduce and expand steps of the Laplacian pyramid, and the image gradient.

use std::ops::Range;

use multiversion::multiversion;

use super::{AlignedBuffer, CACHE_LINE_FLOATS, Field, Plane, Size};

/// Fills both ends of `line` with the first and the last of the `width` values that start at `pad`.
#[inline(always)]
pub(super) fn replicate_border(line: &mut [f32], pad: usize, width: usize) {
    let (first, last) = (line[pad], line[pad + width - 1]);
    line[..pad].fill(first);
    line[pad + width..].fill(last);
}

/// Blurs by [1 4 6 4 1]/16 on both axes and keeps the even pixels.
#[multiversion(targets = "simd")]
pub fn reduce(source: &Plane, out: &mut Plane) {
    let width = source.size().width;
    out.reshape(source.size().subsampled(2));
    let mut line = vec![0.0; 2 * out.size().width + 4];
    for y in 0..out.size().height {
        let row = |offset| source.row_clamped(2 * y, offset);
        let (a, b, c, d, e) = (row(-2), row(-1), row(0), row(1), row(2));
        for (((((sum, a), b), c), d), e) in line[2..].iter_mut().zip(a).zip(b).zip(c).zip(d).zip(e) {
            *sum = a + e + 4.0 * (b + d) + 6.0 * c;
        }
        replicate_border(&mut line, 2, width);
        let pairs = line.as_chunks::<2>().0;
        for (((out, [a, b]), [c, d]), [e, _]) in out.row_mut(y).iter_mut().zip(pairs).zip(&pairs[1..]).zip(&pairs[2..])
        {
            *out = (a + e + 4.0 * (b + d) + 6.0 * c) * (1.0 / 256.0);
        }
    }
}

/// `out = fine - expand(coarse)`. On each axis, expanding gives (1 6 1)/8 at even pixels and (1 1)/2 at odd ones.
#[multiversion(targets = "simd")]
pub fn subtract_expanded(fine: &Plane, coarse: &Plane, out: &mut Plane) {
    let Size { width, height } = coarse.size();
    out.reshape(fine.size());
    // Three horizontally expanded rows of `coarse`, padded to whole vectors to avoid scalar remainder loops.
    let padded_width = width.next_multiple_of(CACHE_LINE_FLOATS);
    let (mut line, mut expanded_rows) =
        (vec![0.0; padded_width + 2], [(); 3].map(|()| AlignedBuffer::new(2 * padded_width, 0.0)));
    for next in 0..height + 2 {
        line[1..=width].copy_from_slice(coarse.row_clamped(next, -1));
        replicate_border(&mut line[..width + 2], 1, width);
        expanded_rows.rotate_left(1);
        for (((pair, a), b), c) in
            expanded_rows[2].as_chunks_mut().0.iter_mut().zip(&line).zip(&line[1..]).zip(&line[2..])
        {
            *pair = [0.125 * (a + c) + 0.75 * b, 0.5 * (b + c)];
        }
        let Some(y) = next.checked_sub(2) else { continue };
        for (y, weights) in (2 * y..fine.size().height).zip([[0.125, 0.75, 0.125], [0.0, 0.5, 0.5]]) {
            let terms = expanded_rows[0].iter().zip(&*expanded_rows[1]).zip(&*expanded_rows[2]);
            for ((out, fine), ((a, b), c)) in out.row_mut(y).iter_mut().zip(fine.row(y)).zip(terms) {
                *out = fine - (weights[0] * a + weights[1] * b + weights[2] * c);
            }
        }
    }
}

/// Central differences, `(next - previous) / 2`, along each axis.
pub fn gradient(source: &Plane, out: &mut Field) {
    gradient_rows(source, 0..source.size().height, out);
}

#[multiversion(targets = "simd")]
pub fn gradient_rows(source: &Plane, rows: Range<usize>, out: &mut Field) {
    #[inline(always)]
    fn half_difference(out: &mut [f32], next: &[f32], previous: &[f32]) {
        out.iter_mut().zip(next).zip(previous).for_each(|((out, next), previous)| *out = 0.5 * (next - previous));
    }
    let (Size { width, height }, pixels) = (source.size(), source.pixels());
    out.reshape(Size::new(width, rows.len()));
    // Treating the image as one row keeps the vectors full. The border values are corrected afterwards.
    let (first, last) = (rows.start * width, width - 1);
    for (out, step) in [(out.x.pixels_mut(), 1), (out.y.pixels_mut(), width)] {
        let start = first.max(step);
        half_difference(
            &mut out[start - first..],
            pixels.get(start + step..).unwrap_or_default(),
            &pixels[start - step..],
        );
    }
    for (gradient_row, row) in out.x.pixels_mut().chunks_mut(width).zip(pixels[first..].chunks(width)) {
        gradient_row[0] = 0.5 * (row[last.min(1)] - row[0]);
        gradient_row[last] = 0.5 * (row[last] - row[last.saturating_sub(1)]);
    }
    for y in [0, height - 1].into_iter().filter(|y| rows.contains(y)) {
        half_difference(out.y.row_mut(y - rows.start), source.row_clamped(y, 1), source.row_clamped(y, -1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::imgproc::{blur, gaussian_taps};

    #[test]
    fn constant_image_has_zero_band_and_gradient() {
        for (width, height) in [(1, 1), (2, 1), (3, 4), (8, 5), (37, 2)] {
            let flat = Plane::from_fn(Size::new(width, height), |_, _| 3.0);
            let (mut coarse, mut band, mut derivatives) = Default::default();
            reduce(&flat, &mut coarse);
            subtract_expanded(&flat, &coarse, &mut band);
            gradient(&flat, &mut derivatives);
            assert_eq!(band, Plane::zeros(flat.size()));
            assert_eq!(derivatives, Field::zeros(flat.size()));
        }
    }

    #[test]
    fn filters_preserve_linear_ramp_in_interior() {
        let ramp = Plane::from_fn(Size::new(21, 20), |x, y| (2 * x + 3 * y) as f32);
        let (mut coarse, mut blurred, mut derivatives) = Default::default();
        reduce(&ramp, &mut coarse);
        blur(&ramp, &gaussian_taps(1.0, 2), &mut blurred);
        gradient(&ramp, &mut derivatives);
        assert_eq!(coarse.at(4, 5), ramp.at(8, 10));
        assert!((blurred.at(8, 10) - ramp.at(8, 10)).abs() < 1e-4);
        assert_eq!((derivatives.x.at(8, 10), derivatives.y.at(8, 10)), (2.0, 3.0));
    }
}
