//! Removes discontinuities from a stream's timestamps and preserves its gaps.
//!
//! A forward jump is a gap: time in which nothing was recorded. A backward jump is a discontinuity: the timestamps
//! restart, as in concatenated files, and playback continues one frame interval later. ffmpeg's own correction can't
//! be used, because it also removes gaps above `-dts_delta_threshold`.

use std::ops::Range;

use crate::frames::MAX_FRAME_INTERVAL_S;

/// Half the period of MPEG's 33-bit, 90 kHz clock. libavformat unwraps timestamps by adding the period to any that is
/// over 60 s before the first, so a longer forward jump is a backward one.
const MAX_MPEG_GAP_S: f64 = (1_u64 << 32) as f64 / 90_000.0;
/// libavformat estimates the timestamps that a container omits, and can be wrong by a few frames.
const MAX_JITTER_S: f64 = 0.5;

#[derive(Clone, Debug)]
pub(super) struct PlaybackTimeline {
    /// The differences between consecutive timestamps that are not discontinuities.
    continuous_range_s: Range<f64>,
    /// The most recent frame interval that was not a gap.
    interval_s: f64,
    previous_timestamp_s: Option<f64>,
    offset_s: f64,
}

impl PlaybackTimeline {
    pub(super) fn new(demuxer: &str, nominal_fps: Option<f64>) -> Self {
        let continuous_range_s = match demuxer {
            "mpegts" => f64::MIN_POSITIVE..MAX_MPEG_GAP_S,
            "mpeg" => -MAX_JITTER_S..MAX_MPEG_GAP_S,
            _ => -MAX_JITTER_S..f64::INFINITY,
        };
        let interval_s = nominal_fps.map_or(0.0, f64::recip);
        Self { continuous_range_s, interval_s, previous_timestamp_s: None, offset_s: 0.0 }
    }

    pub(super) fn is_continuous(&self, delta_s: f64) -> bool {
        self.continuous_range_s.contains(&delta_s)
    }

    /// Maps the next timestamp, in presentation order, to its playback time.
    pub(super) fn map_timestamp(&mut self, timestamp_s: f64) -> f64 {
        if let Some(previous_s) = self.previous_timestamp_s.replace(timestamp_s) {
            let delta_s = timestamp_s - previous_s;
            if !self.is_continuous(delta_s) {
                self.offset_s += self.interval_s - delta_s;
            } else if delta_s > 0.0 && delta_s <= MAX_FRAME_INTERVAL_S {
                self.interval_s = delta_s;
            }
        }
        timestamp_s + self.offset_s
    }
}

#[test]
fn restarts_are_removed_but_gaps_and_jitter_are_preserved() {
    let map_all = |demuxer, timestamps_s: [f64; 5]| {
        let mut timeline = PlaybackTimeline::new(demuxer, Some(4.0));
        timestamps_s.map(|timestamp_s| timeline.map_timestamp(timestamp_s))
    };
    assert_eq!(map_all("mpegts", [1.0, 1.125, 21.0, 1.0, 1.0]), [1.0, 1.125, 21.0, 21.125, 21.25]);
    assert_eq!(map_all("mpeg", [1.0, 95_000.0, 95_000.5, 95_000.25, 95_000.75]), [1.0, 1.25, 1.75, 1.5, 2.0]);
    assert_eq!(map_all("nut", [0.0, 0.25, 95_000.0, 0.0, 0.25]), [0.0, 0.25, 95_000.0, 95_000.25, 95_000.5]);
}
