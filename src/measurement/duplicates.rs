//! Detects duplicate frames, so that each distinct image is measured once.

use std::collections::VecDeque;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::GapReason;
use crate::frames::{Frame, MAX_FRAME_INTERVAL_S};
use crate::imgproc::math::squared_distance;
use crate::imgproc::{Plane, Rect, Size};

/// Root mean square difference, in grey levels, below which a frame is a duplicate. Sensor noise exceeds it.
const DUPLICATE_THRESHOLD_GREYS: f32 = 0.25;
/// A codec refines a duplicated image by up to `REFINEMENT_RATIO` times the preceding change, and at most this many grey levels.
const MAX_REFINEMENT_GREYS: f32 = 1.5;
const REFINEMENT_RATIO: f32 = 0.3;
/// Refinement is tolerated only after two changes within this interval, since a single change may be a key frame.
const MAX_REFINEMENT_INTERVAL_S: f64 = 0.3;
/// Maximum number of image rows that are compared.
const MAX_ROW_COUNT: usize = 40;
/// Length of the pixel runs that are tested for exact equality, which sensor noise rules out.
const RUN_LENGTH_PX: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FrameContent {
    New,
    Duplicate,
    Unmeasured(GapReason),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct FrameStatus {
    pub number: u64,
    pub time: f64,
    pub content: FrameContent,
}

impl FrameStatus {
    pub(crate) fn gap_reason(&self) -> Option<GapReason> {
        if let FrameContent::Unmeasured(reason) = self.content { Some(reason) } else { None }
    }
}

#[derive(Default)]
pub(crate) struct DuplicateDetector {
    /// The region, sampled pixels and timestamp of the last distinct frame, and the tolerated codec refinement.
    roi: Option<Rect>,
    reference_pixels: Vec<f32>,
    reference_time: f64,
    refinement_tolerance: f32,
    /// The root mean square difference between the last checked frame and the reference.
    difference: Option<f32>,
    /// The timestamp and the difference of each recent distinct frame.
    recent_differences: VecDeque<(f64, f32)>,
    pending_duplicates: Vec<(u64, f64)>,
    /// The sum over frames of the fraction of pixel runs that equal the reference, and the number of those frames.
    copied_fraction_sum: f64,
    comparison_count: usize,
}

fn sample_rows(frame: &mut dyn Frame, roi: Rect) -> Result<Vec<f32>> {
    let (mut pixels, mut row) = (Vec::new(), Plane::default());
    frame.prefetch(roi)?;
    for top in (roi.top..roi.bottom()).step_by(roi.size.height.div_ceil(MAX_ROW_COUNT).max(1)) {
        frame.read(Rect { top, size: Size::new(roi.size.width, 1), ..roi }, &mut row)?;
        pixels.extend_from_slice(row.pixels());
    }
    Ok(pixels)
}

impl DuplicateDetector {
    /// Returns whether `frame` duplicates the reference, and if so appends it to `pending_duplicates`.
    pub(crate) fn check_duplicate(&mut self, frame: &mut dyn Frame, number: u64, time: f64) -> Result<bool> {
        let Some(roi) = self.roi else { return Ok(false) };
        let pixels = sample_rows(frame, roi)?;
        let difference = (squared_distance(&pixels, &self.reference_pixels) / pixels.len() as f32).sqrt();
        let runs = pixels.chunks(RUN_LENGTH_PX).zip(self.reference_pixels.chunks(RUN_LENGTH_PX));
        self.copied_fraction_sum +=
            runs.clone().filter(|(pixels, reference)| pixels == reference).count() as f64 / runs.len() as f64;
        self.comparison_count += 1;
        let refinement_tolerance =
            if time - self.reference_time < MAX_REFINEMENT_INTERVAL_S { self.refinement_tolerance } else { 0.0 };
        let is_duplicate = difference < refinement_tolerance.max(DUPLICATE_THRESHOLD_GREYS);
        self.difference = Some(difference);
        self.pending_duplicates.extend(is_duplicate.then_some((number, time)));
        Ok(is_duplicate)
    }

    /// Makes the `roi` of `frame` the reference. Returns the duplicates of the previous reference.
    pub(crate) fn set_reference(&mut self, frame: &mut dyn Frame, roi: Rect, time: f64) -> Result<Vec<FrameStatus>> {
        let (difference, duplicates) = (self.difference.unwrap_or(f32::INFINITY), self.flush());
        self.recent_differences.retain(|&(earlier_time, _)| time - earlier_time < MAX_REFINEMENT_INTERVAL_S);
        let max_difference = self.recent_differences.iter().map(|&(_, difference)| difference).fold(0.0, f32::max);
        self.refinement_tolerance = (REFINEMENT_RATIO * difference.min(max_difference)).min(MAX_REFINEMENT_GREYS);
        self.recent_differences.push_back((time, difference));
        (self.roi, self.reference_pixels, self.reference_time) = (Some(roi), sample_rows(frame, roi)?, time);
        Ok(duplicates)
    }

    /// The mean fraction of the face that is an exact copy of the reference frame.
    pub(crate) fn copied_fraction(&self) -> f32 {
        (self.copied_fraction_sum / self.comparison_count.max(1) as f64) as f32
    }

    /// Clears the reference and returns its duplicates, which count as frozen if they outlast `MAX_FRAME_INTERVAL_S`.
    pub(crate) fn flush(&mut self) -> Vec<FrameStatus> {
        let is_frozen =
            self.pending_duplicates.last().is_some_and(|&(_, time)| time - self.reference_time > MAX_FRAME_INTERVAL_S);
        let content = if is_frozen { FrameContent::Unmeasured(GapReason::Frozen) } else { FrameContent::Duplicate };
        (self.roi, self.difference) = (None, None);
        self.pending_duplicates.drain(..).map(|(number, time)| FrameStatus { number, time, content }).collect()
    }
}
