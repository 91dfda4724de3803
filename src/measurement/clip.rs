//! Measures the samples of one clip from its stream of crops.

use std::ops::RangeInclusive;

use anyhow::Result;

use super::{FaceSample, MeasurementExtractor};
use crate::face::{Crop, CropSink, FaceMap, Resolution, is_observation_frame};
use crate::frames::Span;

/// The frames within this time before the onset and after the apex help to average out noise.
const MARGIN_S: f64 = 0.04;

pub(crate) struct ClipSeriesSink {
    span: Span,
    frames: RangeInclusive<u64>,
    uses_mesh: bool,
    extractor: Option<MeasurementExtractor>,
    pub samples: Vec<FaceSample>,
}

impl ClipSeriesSink {
    /// Mesh and phase from the onset to the apex, for action units.
    pub(crate) fn up_to_apex(span: Span) -> Self {
        let margin = (MARGIN_S * span.fps) as u64;
        let frames = span.onset.saturating_sub(margin)..=span.end.min(span.apex + margin);
        Self { span, frames, uses_mesh: true, extractor: None, samples: Vec::new() }
    }

    /// The phase alone from the onset to the offset, for the apex search.
    pub(crate) fn up_to_offset(span: Span) -> Self {
        Self { span, frames: span.onset..=span.offset, uses_mesh: false, extractor: None, samples: Vec::new() }
    }
}

impl CropSink for ClipSeriesSink {
    fn begin(&mut self, face_map: &FaceMap) {
        self.extractor = Some(MeasurementExtractor::new(face_map, self.span.fps, None));
    }

    fn resolution(&self) -> Option<Resolution> {
        Some(MeasurementExtractor::INPUT_RESOLUTION)
    }

    fn last_frame(&self) -> u64 {
        *self.frames.end()
    }

    fn requests_frame(&self, number: u64) -> bool {
        self.frames.contains(&number)
    }

    fn requires_frame(&self, number: u64) -> bool {
        self.uses_mesh && [self.span.onset, self.span.apex].contains(&number)
    }

    fn requests_observation(&self, number: u64) -> bool {
        self.requires_frame(number) || (self.uses_mesh && is_observation_frame(self.span, number))
    }

    fn push(&mut self, crop: &Crop) -> Result<()> {
        self.samples.extend(self.extractor.as_mut().and_then(|extractor| extractor.push(crop)));
        Ok(())
    }
}
