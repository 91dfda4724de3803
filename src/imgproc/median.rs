//! A branch-free 5x5 median filter, which vectorises across pixels.
//!
//! After a window's columns and then its rows are sorted, its median is the median of three values: the median of the
//! anti-diagonal, the maximum of the preceding diagonal, and the minimum of the following one.

use multiversion::multiversion;

use super::filter::replicate_border;
use super::math::{max, min};
use super::{CACHE_LINE_FLOATS, Plane};

#[inline(always)]
fn sort_five(mut values: [f32; 5]) -> [f32; 5] {
    for [low, high] in [[0, 3], [1, 4], [0, 2], [1, 3], [0, 1], [2, 4], [1, 2], [3, 4], [2, 3]] {
        (values[low], values[high]) = (min(values[low], values[high]), max(values[low], values[high]));
    }
    values
}

pub fn median_5x5(source: &Plane, out: &mut Plane) {
    let width = source.size().width;
    out.reshape(source.size());
    // Padding to whole vectors avoids a scalar remainder loop.
    let padded_width = width.next_multiple_of(CACHE_LINE_FLOATS);
    let (mut ranks, mut medians) = ([(); 5].map(|()| vec![0.0; padded_width + 4]), vec![0.0; padded_width]);
    for y in 0..source.size().height {
        let [a, b, c, d, e] = ranks.each_mut().map(|rank| &mut rank[2..]);
        sort_columns([-2, -1, 0, 1, 2].map(|offset| source.row_clamped(y, offset)), a, b, c, d, e);
        ranks.iter_mut().for_each(|rank| replicate_border(&mut rank[..width + 4], 2, width));
        select_medians(ranks.each_ref().map(Vec::as_slice), &mut medians);
        out.row_mut(y).copy_from_slice(&medians[..width]);
    }
}

/// Sorts each column once for the five windows that contain it. Separate outputs tell the compiler that they don't
/// alias.
#[multiversion(targets = "simd")]
fn sort_columns(rows: [&[f32]; 5], a: &mut [f32], b: &mut [f32], c: &mut [f32], d: &mut [f32], e: &mut [f32]) {
    let width = rows[0].len();
    let rows = [rows[0], &rows[1][..width], &rows[2][..width], &rows[3][..width], &rows[4][..width]];
    let (a, b, c, d, e) = (&mut a[..width], &mut b[..width], &mut c[..width], &mut d[..width], &mut e[..width]);
    for x in 0..width {
        [a[x], b[x], c[x], d[x], e[x]] = sort_five([rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x]]);
    }
}

#[multiversion(targets = "simd")]
fn select_medians(ranks: [&[f32]; 5], medians: &mut [f32]) {
    #[inline(always)]
    fn shifted_slices(rank: &[f32], width: usize) -> [&[f32]; 5] {
        [&rank[..width], &rank[1..][..width], &rank[2..][..width], &rank[3..][..width], &rank[4..][..width]]
    }
    #[inline(always)]
    fn sort_row(shifted_slices: [&[f32]; 5], x: usize) -> [f32; 5] {
        sort_five([
            shifted_slices[0][x],
            shifted_slices[1][x],
            shifted_slices[2][x],
            shifted_slices[3][x],
            shifted_slices[4][x],
        ])
    }
    let width = medians.len();
    let (a, b, c) = (shifted_slices(ranks[0], width), shifted_slices(ranks[1], width), shifted_slices(ranks[2], width));
    let (d, e) = (shifted_slices(ranks[3], width), shifted_slices(ranks[4], width));
    for (x, median) in medians.iter_mut().enumerate() {
        let (a, b, c, d, e) = (sort_row(a, x), sort_row(b, x), sort_row(c, x), sort_row(d, x), sort_row(e, x));
        let lower_bound = max(max(a[3], b[2]), max(c[1], d[0]));
        let upper_bound = min(min(b[4], c[3]), min(d[2], e[1]));
        let diagonal_median = sort_five([a[4], b[3], c[2], d[1], e[0]])[2];
        *median = max(min(lower_bound, upper_bound), min(max(lower_bound, upper_bound), diagonal_median));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::imgproc::{Size, math::median};

    #[test]
    fn filter_equals_median_of_each_window() {
        let mut rng = fastrand::Rng::with_seed(1);
        let noise = Plane::from_fn(Size::new(70, 40), |_, _| rng.f32());
        let mut out = Plane::default();
        median_5x5(&noise, &mut out);
        for (x, y) in noise.size().positions() {
            let neighbor =
                |(dx, dy): (usize, usize)| noise.row_clamped(y, dy as isize - 2)[(x + dx).saturating_sub(2).min(69)];
            assert_eq!(out.at(x, y), median(&mut Size::new(5, 5).positions().map(neighbor).collect::<Vec<_>>()));
        }
    }
}
