//! Samples the face box from a frame.

use anyhow::Result;

use super::RoiPyramid;
use super::landmarks::bounding_box;
use crate::frames::Frame;
use crate::imgproc::{Affine, Plane, Point, Rect, SeparableFilter, Size, reduce, scaled_binomial_taps, warp_rows};

/// Below this sampling step, upsampling leaves interpolation artefacts, so the blur must follow the warp.
const MIN_DIRECT_STEP_PX: f32 = 0.75;
/// Output rows computed per strip, chosen so that their source rows stay in the CPU cache.
const STRIP_HEIGHT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    Full,
    /// The second level of the crop's Gaussian pyramid, which costs less than the crop.
    Half,
    Both,
}

impl Resolution {
    /// The resolution that includes both `self` and `other`.
    pub fn union(self, other: Self) -> Self {
        if self == other { self } else { Self::Both }
    }
}

/// One crop at the requested [`Resolution`].
#[derive(Clone, Default)]
pub struct CropImages {
    pub full: Plane,
    pub half: Plane,
}

impl CropImages {
    pub fn from_full(full: Plane) -> Self {
        let mut half = Plane::default();
        reduce(&full, &mut half);
        Self { full, half }
    }

    /// The planes that `resolution` includes.
    pub fn planes(&self, resolution: Resolution) -> impl Iterator<Item = &Plane> {
        let full = (resolution != Resolution::Half).then_some(&self.full);
        full.into_iter().chain((resolution != Resolution::Full).then_some(&self.half))
    }

    pub fn planes_mut(&mut self, resolution: Resolution) -> impl Iterator<Item = &mut Plane> {
        let full = (resolution != Resolution::Half).then_some(&mut self.full);
        full.into_iter().chain((resolution != Resolution::Full).then_some(&mut self.half))
    }
}

pub struct Cropper {
    size: Size,
    pyramid: RoiPyramid,
    downsampler: StripDownsampler,
}

impl Cropper {
    /// `size` is the crop size, and `scale` is in frame pixels per crop pixel.
    pub fn new(size: Size, scale: f32) -> Self {
        Self { size, pyramid: RoiPyramid::for_scale(scale), downsampler: StripDownsampler::default() }
    }

    pub fn set_scale(&mut self, scale: f32) {
        self.pyramid.set_scale(scale);
    }

    /// Reads only `window` of the frame. Each output plane is independent of whether the other is requested.
    pub fn crop(
        &mut self,
        frame: &mut dyn Frame,
        window: Rect,
        to_frame: &Affine,
        resolution: Resolution,
        out: &mut CropImages,
    ) -> Result<()> {
        let transform = self.pyramid.map_to_level(window, 0, to_frame);
        let is_direct = transform.x_axis.norm().min(transform.y_axis.norm()) >= MIN_DIRECT_STEP_PX;
        if resolution == Resolution::Half && is_direct && self.pyramid.level_scale(0) == 1.0 {
            return self.downsampler.downsample(frame, window, &transform, self.size, &mut out.half);
        }
        self.pyramid.load(frame, window, 1)?;
        if resolution != Resolution::Half || !is_direct {
            self.pyramid.sample_level(0, to_frame, self.size, &mut out.full);
        }
        match resolution {
            Resolution::Full => {}
            _ if is_direct => {
                let mut loaded = self.pyramid.level(0);
                let level_window = Rect::from_size(loaded.size());
                self.downsampler.downsample(&mut loaded, level_window, &transform, self.size, &mut out.half)?;
            }
            _ => reduce(&out.full, &mut out.half),
        }
        Ok(())
    }
}

#[derive(Default)]
struct StripDownsampler {
    source_rows: Plane,
    blurred_rows: Plane,
}

impl StripDownsampler {
    /// Approximates [`reduce`] of the warped `window`. Blurring before the warp leaves a quarter of the pixels to
    /// sample.
    fn downsample(
        &mut self,
        frame: &mut dyn Frame,
        window: Rect,
        transform: &Affine,
        size: Size,
        out: &mut Plane,
    ) -> Result<()> {
        frame.prefetch(window)?;
        let [horizontal_taps, vertical_taps] =
            [transform.x_axis, transform.y_axis].map(|axis| scaled_binomial_taps(axis.norm()));
        let (mut blur, radius) =
            (SeparableFilter::new(&horizontal_taps, &vertical_taps, window.size.width), vertical_taps.len() / 2);
        let (transform, size) = (Affine::scaling(2.0).then(transform), size.subsampled(2));
        let (low, high) = bounding_box(
            Size::new(size.width, STRIP_HEIGHT).corners().map(|corner| transform.apply(corner) - transform.origin),
        );
        let (width, height) = (window.size.width, ((high.im - low.im) as usize + 3).min(window.size.height));
        self.blurred_rows.reshape(Size::new(width, height));
        out.reshape(size);

        let mut buffered_rows = 0..0;
        for (rows, y) in out.pixels_mut().chunks_mut(STRIP_HEIGHT * size.width).zip((0..).step_by(STRIP_HEIGHT)) {
            let origin = transform.apply(Point::new(0.0, y as f32));
            let top = ((origin.im + low.im) as usize).min(window.size.height - height);
            // A rotated strip overlaps the previous strip's rows.
            let reused_count = if buffered_rows.contains(&top) { buffered_rows.end - top } else { 0 };
            self.blurred_rows.pixels_mut().copy_within((height - reused_count) * width.., 0);
            buffered_rows = top..top + height;

            let row_range =
                (top + reused_count).saturating_sub(radius)..(buffered_rows.end + radius).min(window.size.height);
            frame.read(
                Rect { top: window.top + row_range.start, size: Size::new(width, row_range.len()), ..window },
                &mut self.source_rows,
            )?;
            blur.filter_rows(
                &self.source_rows,
                top + reused_count - row_range.start,
                &mut self.blurred_rows.pixels_mut()[reused_count * width..],
            );
            warp_rows(
                &self.blurred_rows,
                &Affine { origin: origin - Point::I * top as f32, ..transform },
                size.width,
                rows,
            );
        }
        Ok(())
    }
}
