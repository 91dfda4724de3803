//! The part of a crop that lies inside the frame. The replicated border outside it is excluded from measurements.

use std::ops::Range;

use crate::imgproc::{Affine, Point, Size};

/// The distance over which the replicated border contaminates the pyramid bands, in crop pixels.
const MARGIN_PX: f32 = 8.0;

/// The range of visible columns in each row of the crop. Empty if the whole crop is visible.
#[derive(Clone, Debug, Default)]
pub struct VisibleRegion(Vec<Range<f32>>);

impl VisibleRegion {
    pub(super) fn new(crop_size: Size, to_frame: &Affine, frame_size: Size) -> Self {
        if crop_size.corners().iter().all(|&corner| frame_size.contains(to_frame.apply(corner))) {
            return Self::default();
        }
        let (margin, step) = (MARGIN_PX * to_frame.scale(), to_frame.x_axis);
        // The columns at which the coordinate `origin + column * step` lies inside the frame.
        let visible_columns = |origin: f32, step: f32, length: usize| {
            let step = if step == 0.0 { f32::EPSILON } else { step };
            let [a, b] = [margin, length as f32 - 1.0 - margin].map(|edge| (edge - origin) / step);
            a.min(b).max(0.0)..a.max(b).min(crop_size.width as f32)
        };
        let row = |y: usize| {
            let start = to_frame.apply(Point::new(0.0, y as f32));
            intersect_ranges(
                &visible_columns(start.re, step.re, frame_size.width),
                &visible_columns(start.im, step.im, frame_size.height),
            )
        };
        Self((0..crop_size.height).map(row).collect())
    }

    pub fn contains(&self, x: usize, y: usize) -> bool {
        self.0.get(y).is_none_or(|columns| columns.contains(&(x as f32)))
    }

    pub(super) fn intersect(&mut self, other: &Self) {
        if self.0.is_empty() {
            self.0.clone_from(&other.0);
        }
        self.0.iter_mut().zip(&other.0).for_each(|(lhs, rhs)| *lhs = intersect_ranges(lhs, rhs));
    }

    /// Whether the mean difference in row width is at most a quarter of `MARGIN_PX`.
    pub fn is_similar_to(&self, other: &Self) -> bool {
        let width = |columns: &Range<f32>| (columns.end - columns.start).max(0.0);
        let width_difference: f32 = self.0.iter().zip(&other.0).map(|(a, b)| (width(a) - width(b)).abs()).sum();
        self.0.len() == other.0.len() && width_difference <= MARGIN_PX / 4.0 * self.0.len() as f32
    }
}

fn intersect_ranges(a: &Range<f32>, b: &Range<f32>) -> Range<f32> {
    a.start.max(b.start)..a.end.min(b.end)
}
