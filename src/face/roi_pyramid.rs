//! The Gaussian pyramid of a frame or a region of interest, for sampling at any scale without aliasing.

use anyhow::Result;

use super::landmarks::{Landmarks, bounding_box};
use crate::frames::Frame;
use crate::imgproc::math::max_non_negative;
use crate::imgproc::{Affine, CACHE_LINE_FLOATS, GaussianPyramid, Plane, Point, Rect, Size, reduce, warp};

/// The sampling step above which bilinear interpolation aliases. Larger steps use a coarser level.
const MAX_STEP_PX: f32 = 1.6;
/// Downsampling stops at the first level whose shorter side is below this.
const MIN_LEVEL_SIDE_PX: usize = 64;
/// A face with at least this side is never sampled at full resolution.
const LARGE_FACE_PX: f32 = 400.0;
/// Output rows downsampled per strip, chosen so that their source rows stay in the CPU cache.
const STRIP_HEIGHT: usize = 16;
/// The side of the square region that is read for the mesh, relative to the side of the face.
pub(super) const FACE_REGION_SCALE: f32 = 1.6;

#[derive(Default)]
pub struct RoiPyramid {
    /// Level 0 is the frame downsampled by `2^octave`. If `octave` is positive, `image` is the frame downsampled by 2.
    octave: usize,
    image: Plane,
    coarse_levels: GaussianPyramid,
    window: Rect,
    frame_size: Size,
    gain: Option<f32>,
}

impl RoiPyramid {
    /// An empty pyramid for sampling through transforms of `scale`.
    pub fn for_scale(scale: f32) -> Self {
        let mut pyramid = Self::default();
        pyramid.set_scale(scale);
        pyramid
    }

    /// Keeps the buffers. Call [`RoiPyramid::load`] before sampling again.
    pub fn set_scale(&mut self, scale: f32) {
        self.octave = (2.0 * scale / MAX_STEP_PX).log2() as usize;
    }

    /// The pyramid of the whole frame, scaled to the 8-bit intensity range.
    pub fn from_frame(frame: &mut dyn Frame) -> Result<Self> {
        let (size, mut image) = (frame.size(), Plane::default());
        frame.read(Rect::from_size(size), &mut image)?;
        // 10-bit or 12-bit data in a 16-bit file is nearly black. A gain that is a power of two adds no rounding error.
        let gain = (255.0 / max_non_negative(image.pixels()).max(0.5)).log2().floor().max(0.0).exp2();
        if gain != 1.0 {
            image.scale(gain);
        }
        let level_count = max_level_count(&image);
        Ok(Self { gain: Some(gain), ..Self::from_image(image, level_count) })
    }

    /// The pyramid of the region around `landmarks`, with intensities multiplied by `gain`.
    pub fn from_face_region(frame: &mut dyn Frame, landmarks: &Landmarks, gain: f32) -> Result<Self> {
        let face_box = landmarks.to_detection();
        let mut pyramid =
            Self { octave: usize::from(face_box.side >= LARGE_FACE_PX), gain: Some(gain), ..Self::default() };
        let window = pyramid.compute_window_around(
            [face_box.center],
            FACE_REGION_SCALE * face_box.side / 2.0 / pyramid.level_scale(0),
            frame.size(),
        );
        pyramid.read_window(frame, window)?;
        if gain != 1.0 {
            pyramid.image.scale(gain);
        }
        pyramid.coarse_levels.build(&pyramid.image, max_level_count(&pyramid.image) - 1);
        Ok(pyramid)
    }

    pub fn from_image(image: Plane, level_count: usize) -> Self {
        let mut pyramid =
            Self { window: Rect::from_size(image.size()), frame_size: image.size(), image, ..Self::default() };
        pyramid.coarse_levels.build(&pyramid.image, level_count - 1);
        pyramid
    }

    /// The factor that was applied to the frame's intensities.
    pub fn gain(&self) -> f32 {
        self.gain.unwrap_or(1.0)
    }

    pub fn frame_size(&self) -> Size {
        self.frame_size
    }

    /// Frame pixels per pixel of `level`.
    pub fn level_scale(&self, level: usize) -> f32 {
        (1 << (self.octave + level)) as f32
    }

    /// The bounding window of `points`, with a margin of `margin_px` level-0 pixels, clipped to the frame.
    pub fn compute_window_around(&self, points: impl IntoIterator<Item = Point>, margin_px: f32, frame: Size) -> Rect {
        let (low, high) = bounding_box(points);
        let margin = margin_px * self.level_scale(0);
        // The origin is aligned, so that downsampling keeps the same pixels at any face position. A width of whole
        // cache lines speeds up the filters, and a JPEG block has 8 pixels.
        let alignment = 8 << self.octave;
        let axis_range = |low: f32, high: f32, length: usize, multiple: usize| {
            let start = ((low - margin) as usize).min(length.saturating_sub(2 * alignment)) / alignment * alignment;
            let requested_length =
                ((high + margin) as usize).saturating_sub(start).clamp(alignment, length.max(alignment));
            (start, requested_length.next_multiple_of(multiple).min(length - start))
        };
        let (left, width) = axis_range(low.re, high.re, frame.width, CACHE_LINE_FLOATS);
        let (top, height) = axis_range(low.im, high.im, frame.height, 1);
        Rect { left, top, size: Size::new(width, height) }
    }

    /// Reads a window from [`RoiPyramid::compute_window_around`], and builds `level_count` levels.
    pub fn load(&mut self, frame: &mut dyn Frame, window: Rect, level_count: usize) -> Result<()> {
        self.read_window(frame, window)?;
        self.coarse_levels.build(&self.image, self.skipped_level_count() + level_count - 1);
        Ok(())
    }

    fn read_window(&mut self, frame: &mut dyn Frame, window: Rect) -> Result<()> {
        (self.window, self.frame_size) = (window, frame.size());
        if self.octave == 0 {
            frame.read(window, &mut self.image)
        } else {
            read_downsampled(frame, window, &mut self.image)
        }
    }

    /// The number of downsampling steps from `image` to level 0.
    fn skipped_level_count(&self) -> usize {
        self.octave.saturating_sub(1)
    }

    pub fn level_count(&self) -> usize {
        self.coarse_levels.count() + 1 - self.skipped_level_count()
    }

    pub(super) fn level(&self, level: usize) -> &Plane {
        self.coarse_levels.level(&self.image, self.skipped_level_count() + level)
    }

    /// Converts `to_frame` into a transform onto `level` of `window`.
    pub(super) fn map_to_level(&self, window: Rect, level: usize, to_frame: &Affine) -> Affine {
        let corner = Point::new(window.left as f32, window.top as f32);
        Affine { origin: to_frame.origin - corner, ..*to_frame }.then(&Affine::scaling(1.0 / self.level_scale(level)))
    }

    /// Samples `level` through `to_frame`, a transform onto frame pixels.
    pub fn sample_level(&self, level: usize, to_frame: &Affine, size: Size, out: &mut Plane) {
        warp(self.level(level), &self.map_to_level(self.window, level, to_frame), size, out);
    }

    /// Samples the level that matches the scale of `to_frame`.
    pub fn sample_patch(&self, to_frame: &Affine, size: Size) -> Plane {
        let (level, mut patch) = ((to_frame.scale() / self.level_scale(0)).log2() as usize, Plane::default());
        self.sample_level(level.min(self.level_count() - 1), to_frame, size, &mut patch);
        patch
    }
}

fn max_level_count(image: &Plane) -> usize {
    let shorter_side = image.size().width.min(image.size().height);
    1 + (2 * shorter_side / MIN_LEVEL_SIDE_PX).max(1).ilog2() as usize
}

/// Equivalent to [`reduce`] of `window`, but reads it in strips.
fn read_downsampled(frame: &mut dyn Frame, window: Rect, out: &mut Plane) -> Result<()> {
    frame.prefetch(window)?;
    out.reshape(window.size.subsampled(2));
    let (width, mut source_rows, mut reduced_rows) = (out.size().width, Plane::default(), Plane::default());
    for (rows, first_row) in out.pixels_mut().chunks_mut(STRIP_HEIGHT * width).zip((0..).step_by(STRIP_HEIGHT)) {
        // The filter needs two source rows, or one output row, beyond the strip.
        let overlap_rows = usize::from(first_row > 0);
        let (top, bottom) =
            (2 * (first_row - overlap_rows), (2 * (first_row + STRIP_HEIGHT) + 1).min(window.size.height));
        frame.read(
            Rect { top: window.top + top, size: Size::new(window.size.width, bottom - top), ..window },
            &mut source_rows,
        )?;
        reduce(&source_rows, &mut reduced_rows);
        rows.copy_from_slice(&reduced_rows.pixels()[overlap_rows * width..][..rows.len()]);
    }
    Ok(())
}

#[test]
fn stripwise_downsampling_equals_reduce() {
    for height in [16, 33, 64, 99] {
        let image = Plane::from_fn(Size::new(37, height), |x, y| ((x * 31 + y * y * 17) % 256) as f32);
        let (mut expected, mut actual) = (Plane::default(), Plane::default());
        reduce(&image, &mut expected);
        read_downsampled(&mut &image, Rect::from_size(image.size()), &mut actual).unwrap();
        assert_eq!(expected, actual);
    }
}
