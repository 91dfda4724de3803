//! Motion vectors as arrows, for images and HTML pages.

use crate::imgproc::Point;

/// The range of arrow lengths that are drawn, as fractions of the crop width.
const MAX_LENGTH_FRACTION: f32 = 0.09;
const MIN_LENGTH_FRACTION: f32 = 0.02;

/// Converts each `[position, vector]` of `motion` to a polyline with an arrowhead. All vectors have the same scale.
pub(crate) fn compute_arrows(motion: &[[Point; 2]], crop_width: usize) -> Vec<[Point; 5]> {
    let max_magnitude = motion.iter().map(|[_, vector]| vector.norm()).fold(f32::MIN_POSITIVE, f32::max);
    let to_polyline = |&[position, vector]: &[Point; 2]| {
        let shaft = vector / max_magnitude * MAX_LENGTH_FRACTION * crop_width as f32;
        let (tail, tip) = (position - shaft / 2.0, position + shaft / 2.0);
        let [left, right] = [0.45, -0.45].map(|angle| tip - shaft * Point::from_polar(0.35, angle));
        (shaft.norm() > MIN_LENGTH_FRACTION * crop_width as f32).then_some([tail, tip, left, tip, right])
    };
    motion.iter().filter_map(to_polyline).collect()
}
