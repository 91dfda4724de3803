//! Collects what a person needs to check a recording's events by eye.

use anyhow::Result;

use super::RecordingHandle;
use super::spot::{FrameConsumer, RecordingResult};
use super::sprite_sheet::{SpriteSheet, render_sprite_sheets};
use crate::action_units::AuLevels;
use crate::spotting::FrameState;
use crate::trials::TimeBins;

/// The curves have bins of this length, or in a recording of many hours, `MAX_BIN_COUNT` bins.
const BIN_DURATION_S: f64 = 0.1;
const MAX_BIN_COUNT: f64 = 100_000.0;

pub(crate) struct ReviewData {
    /// By event.
    pub sprite_sheets: Vec<SpriteSheet>,
    pub bins: TimeBins,
    pub curves: Vec<Option<AuLevels>>,
}

#[derive(Default)]
pub(crate) struct ReviewCollector(Vec<FrameState>);

impl FrameConsumer for ReviewCollector {
    type Output = ReviewData;

    fn push(&mut self, frame: FrameState) {
        self.0.push(frame);
    }

    fn finish(
        self,
        recording: &mut RecordingHandle,
        RecordingResult { analysis, .. }: &RecordingResult,
    ) -> Result<ReviewData> {
        let bins =
            TimeBins::from_range(0.0, analysis.duration_s(), BIN_DURATION_S.max(analysis.duration_s() / MAX_BIN_COUNT));
        Ok(ReviewData {
            sprite_sheets: render_sprite_sheets(recording.open_reader()?, &analysis.events, &self.0)?,
            curves: bins.compute_means(&self.0, [0.0, f64::INFINITY]),
            bins,
        })
    }
}
