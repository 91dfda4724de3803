//! Bilinear resampling.

use std::ops::Range;

use multiversion::multiversion;

use super::math::{add_scaled, float_to_index, max, min};
use super::{Affine, CACHE_LINE_FLOATS, Field, Plane, Point, Size};

/// The number of positions that are sampled per chunk, in stack buffers.
const CHUNK_LENGTH: usize = 10 * CACHE_LINE_FLOATS;

/// The sample positions of one chunk of a row, and scratch space.
#[repr(align(64))]
struct SampleBuffers {
    xs: [f32; CHUNK_LENGTH],
    ys: [f32; CHUNK_LENGTH],
    indices: [u32; CHUNK_LENGTH],
    upper: [[f32; 2]; CHUNK_LENGTH],
    lower: [[f32; 2]; CHUNK_LENGTH],
}

/// Fills `out`, which has rows of `width`, through `transform`. `adjust` can offset the positions of each chunk.
#[inline(always)]
fn resample(
    source: &Plane,
    transform: &Affine,
    width: usize,
    out: &mut [f32],
    adjust: impl Fn(Range<usize>, [&mut [f32]; 2]),
) {
    let mut buffers = SampleBuffers {
        xs: [0.0; CHUNK_LENGTH],
        ys: [0.0; CHUNK_LENGTH],
        indices: [0; CHUNK_LENGTH],
        upper: [[0.0; 2]; CHUNK_LENGTH],
        lower: [[0.0; 2]; CHUNK_LENGTH],
    };
    for (y, row) in out.chunks_mut(width).enumerate() {
        let start = transform.apply(Point::new(0.0, y as f32));
        for (chunk_index, out) in row.chunks_mut(CHUNK_LENGTH).enumerate() {
            // Padding to whole vectors avoids scalar remainder loops.
            let length = out.len().next_multiple_of(CACHE_LINE_FLOATS);
            let (xs, ys) = (&mut buffers.xs[..length], &mut buffers.ys[..length]);
            for (index, (x, y)) in xs.iter_mut().zip(&mut *ys).enumerate() {
                let column = (chunk_index * CHUNK_LENGTH + index) as i32 as f32;
                (*x, *y) = (start.re + column * transform.x_axis.re, start.im + column * transform.x_axis.im);
            }
            let first = y * width + chunk_index * CHUNK_LENGTH;
            adjust(first..first + out.len(), [&mut *xs, &mut *ys]);
            interpolate_bilinear(source, xs, ys, &mut buffers.indices, &mut buffers.upper, &mut buffers.lower);
            out.copy_from_slice(&xs[..out.len()]);
        }
    }
}

/// Overwrites `xs` with the values of `source` (at least 2x2) at `(xs, ys)`. Only the gather between the two vector
/// loops is scalar. Separate slices tell the compiler that the buffers don't alias.
#[multiversion(targets = "simd")]
fn interpolate_bilinear(
    source: &Plane,
    xs: &mut [f32],
    ys: &mut [f32],
    indices: &mut [u32],
    upper: &mut [[f32; 2]],
    lower: &mut [[f32; 2]],
) {
    let (Size { width, height }, length) = (source.size(), xs.len());
    let (ys, indices, upper, lower) =
        (&mut ys[..length], &mut indices[..length], &mut upper[..length], &mut lower[..length]);
    let (right, bottom) = ((width - 1) as f32, (height - 1) as f32);
    for index in 0..length {
        let (x, y) = (min(max(xs[index], 0.0), right), min(max(ys[index], 0.0), bottom));
        let (left, top) = (min(x.floor(), right - 1.0), min(y.floor(), bottom - 1.0));
        (xs[index], ys[index]) = (x - left, y - top);
        indices[index] = float_to_index(top) * width as u32 + float_to_index(left);
    }
    let lower_rows = &source.pixels()[width..];
    let upper_rows = &source.pixels()[..lower_rows.len()];
    let pairs = upper.as_chunks_mut::<4>().0.iter_mut().zip(lower.as_chunks_mut::<4>().0);
    for ((upper, lower), indices) in pairs.zip(indices.as_chunks::<4>().0) {
        for index in 0..4 {
            let pair = indices[index] as usize..indices[index] as usize + 2;
            upper[index].copy_from_slice(&upper_rows[pair.clone()]);
            lower[index].copy_from_slice(&lower_rows[pair]);
        }
    }
    for index in 0..length {
        let above = upper[index][0] + xs[index] * (upper[index][1] - upper[index][0]);
        let below = lower[index][0] + xs[index] * (lower[index][1] - lower[index][0]);
        xs[index] = above + ys[index] * (below - above);
    }
}

/// `out(p) = source(transform(p))` for an `out` of the given size.
pub fn warp(source: &Plane, transform: &Affine, size: Size, out: &mut Plane) {
    out.reshape(size);
    warp_rows(source, transform, size.width, out.pixels_mut());
}

/// [`warp`] into a slice with rows of `width`.
#[multiversion(targets = "simd")]
pub fn warp_rows(source: &Plane, transform: &Affine, width: usize, out: &mut [f32]) {
    resample(source, transform, width, out, |_, _| ());
}

/// [`warp`] of a `SIDE` x `SIDE` patch by the translation `corner`. It is faster, since all pixels have the same
/// weights.
#[multiversion(targets = "simd")]
pub fn extract_patch<const SIDE: usize>(source: &Plane, corner: Point, out: &mut Plane) {
    let Size { width, height } = source.size();
    let (left, top) = (corner.re.floor() as i32 as isize, corner.im.floor() as i32 as isize);
    let (x_fraction, y_fraction) = (corner.re - corner.re.floor(), corner.im - corner.im.floor());
    // The columns that lie inside the source.
    let [start, end] = [-left, width as isize - left].map(|column| column.clamp(0, SIDE as isize + 1) as usize);
    out.reshape(Size::new(SIDE, SIDE));
    let (mut above, mut padded) = ([0.0; SIDE], [0.0; CHUNK_LENGTH]);
    for y in 0..=SIDE {
        let row = source.row((top + y as isize).clamp(0, height as isize - 1) as usize);
        let pixels = if end - start > SIDE {
            &row[left as usize..][..=SIDE]
        } else {
            padded[..start].fill(row[0]);
            padded[start..end].copy_from_slice(&row[left.clamp(0, width as isize) as usize..][..end - start]);
            padded[end..=SIDE].fill(row[width - 1]);
            &padded[..=SIDE]
        };
        let out = &mut out.row_mut(y.saturating_sub(1))[..SIDE];
        for x in 0..SIDE {
            let below = pixels[x] + x_fraction * (pixels[x + 1] - pixels[x]);
            (out[x], above[x]) = (above[x] + y_fraction * (below - above[x]), below);
        }
    }
}

pub(crate) fn resize(source: &Plane, size: Size) -> Plane {
    let mut out = Plane::default();
    warp(source, &Affine::resize(source.size(), size), size, &mut out);
    out
}

/// `out(p) = source(p + flow(p))`.
#[multiversion(targets = "simd")]
pub fn warp_by_flow(source: &Plane, flow: &Field, out: &mut Plane) {
    out.reshape(flow.size());
    resample(source, &Affine::IDENTITY, flow.size().width, out.pixels_mut(), |pixels, [xs, ys]| {
        add_scaled(xs, 1.0, &flow.x.pixels()[pixels.clone()]);
        add_scaled(ys, 1.0, &flow.y.pixels()[pixels]);
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extract_patch_equals_warp_by_translation() {
        let source = Plane::from_fn(Size::new(20, 12), |x, y| (x * x * 7 + y * 31) as f32 % 53.0);
        let (mut actual, mut expected) = (Plane::default(), Plane::default());
        for corner in [(3.25, 2.5), (-2.75, -1.5), (12.0, 4.0), (16.5, 9.25), (-40.0, 70.0), (40.0, 0.0)]
            .map(|(x, y)| Point::new(x, y))
        {
            extract_patch::<8>(&source, corner, &mut actual);
            warp(&source, &Affine::similarity(Point::ONE, corner), actual.size(), &mut expected);
            assert_eq!(actual, expected, "{corner}");
        }
    }

    #[test]
    fn warp_interpolates_interior_and_replicates_border() {
        let ramp = Plane::from_fn(Size::new(50, 9), |x, y| (x + 100 * y) as f32);
        let mut out = Plane::default();
        warp(&ramp, &Affine::similarity(Point::ONE, Point::new(0.25, -0.5)), ramp.size(), &mut out);
        assert_eq!([out.at(40, 3), out.at(0, 0), out.at(49, 8)], [290.25, 0.25, 799.0]);
    }
}
