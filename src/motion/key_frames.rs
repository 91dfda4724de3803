//! The onset and apex crops, each averaged over a short window to reduce noise.

use std::ops::RangeInclusive;

use anyhow::Result;

use crate::face::{Crop, CropImages, CropSink, Resolution};
use crate::frames::Span;

pub(crate) struct KeyFrames {
    span: Span,
    resolution: Resolution,
    onset_mean: RunningMean,
    apex_mean: RunningMean,
}

struct RunningMean {
    frames: RangeInclusive<u64>,
    image: CropImages,
    frame_count: usize,
}

impl KeyFrames {
    /// A `window_ms` of zero disables averaging.
    pub(crate) fn new(span: Span, window_ms: f64, resolution: Resolution) -> Self {
        let radius = (window_ms / 2000.0 * span.fps).round() as u64;
        // The two windows must not overlap.
        let inner_radius = radius.min((span.apex - span.onset - 1) / 2);
        let create_mean = |frames| RunningMean { frames, image: CropImages::default(), frame_count: 0 };
        Self {
            span,
            resolution,
            onset_mean: create_mean(span.onset.saturating_sub(radius)..=span.onset + inner_radius),
            apex_mean: create_mean(span.apex - inner_radius..=span.end.min(span.apex + radius)),
        }
    }

    /// The neutral crop and the apex crop.
    pub(crate) fn get_neutral_and_apex(&self) -> [&CropImages; 2] {
        let (onset_mean, apex_mean) = (&self.onset_mean.image, &self.apex_mean.image);
        if self.span.is_reversed { [apex_mean, onset_mean] } else { [onset_mean, apex_mean] }
    }
}

impl CropSink for KeyFrames {
    fn resolution(&self) -> Option<Resolution> {
        Some(self.resolution)
    }

    fn last_frame(&self) -> u64 {
        *self.apex_mean.frames.end()
    }

    fn requests_frame(&self, number: u64) -> bool {
        self.onset_mean.frames.contains(&number) || self.apex_mean.frames.contains(&number)
    }

    fn requires_frame(&self, number: u64) -> bool {
        number == self.span.onset || number == self.span.apex
    }

    fn push(&mut self, crop: &Crop) -> Result<()> {
        let mean =
            if self.onset_mean.frames.contains(&crop.number) { &mut self.onset_mean } else { &mut self.apex_mean };
        mean.frame_count += 1;
        // The incremental mean of identical crops is exact, so a static clip yields zero motion.
        let weight = 1.0 / mean.frame_count as f32;
        for (mean, image) in mean.image.planes_mut(self.resolution).zip(crop.image.planes(self.resolution)) {
            mean.reshape(image.size());
            mean.pixels_mut()
                .iter_mut()
                .zip(image.pixels())
                .for_each(|(mean, pixel)| *mean += weight * (pixel - *mean));
        }
        Ok(())
    }
}
