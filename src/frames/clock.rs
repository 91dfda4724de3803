//! The frame rate and the frame times of a recording.

use anyhow::{Context, Result, ensure};

use super::video::VideoMetadata;
use crate::dataset::{FPS_RANGE, check_fps};

/// A frame rate is measured over at least this many intervals, so that one late frame doesn't determine it.
const MIN_INTERVAL_COUNT: usize = 12;
/// Matroska rounds timestamps to 1 ms.
const ROUNDING_TOLERANCE_S: f64 = 0.0011;
/// A video is slow motion if its capture rate exceeds its playback rate by this factor.
const MIN_SLOW_MOTION_FACTOR: f64 = 1.5;
/// An interval is a dropout, and is excluded from the frame rate, if it exceeds both this duration and this multiple of
/// the upper quartile of the intervals.
const MIN_DROPOUT_S: f64 = 0.1;
const MIN_DROPOUT_RATIO: f64 = 3.0;
/// A longer interval between frames is a gap, which could contain an entire micro-expression.
pub(crate) const MAX_FRAME_INTERVAL_S: f64 = 0.5;

#[derive(Clone, Debug)]
pub(crate) enum FrameClock {
    /// A rate in frames per second that overrides any timestamps.
    Constant(f64),
    /// Frames have their own timestamps. The rate is measured on the packets, whose times are known before decoding.
    Timestamped { packet_times_s: Vec<f64>, nominal_fps: Vec<f64> },
}

impl FrameClock {
    /// Also returns a warning if the timestamps are overridden.
    pub(crate) fn from_metadata(metadata: &VideoMetadata) -> Result<(Self, Option<String>)> {
        ensure!(
            metadata.has_timestamps(),
            "a raw {} stream has no timestamps: give its frame rate with --fps",
            metadata.demuxer
        );
        let clock = Self::Timestamped {
            packet_times_s: metadata.packet_times_s.clone(),
            nominal_fps: metadata.nominal_fps.clone(),
        };
        let fps =
            clock.measure_fps(1, u64::MAX).context("the video has no timestamps: give its frame rate with --fps")?;
        check_fps(fps).context("give the actual frame rate with --fps")?;
        Ok(match metadata.capture_fps.filter(|&capture_fps| capture_fps > MIN_SLOW_MOTION_FACTOR * fps) {
            Some(capture_fps) => {
                let warning = format!(
                    "the video is slow motion: using its capture rate of {capture_fps} fps, not its playback rate of {fps:.0}"
                );
                (Self::Constant(check_fps(capture_fps)?), Some(warning))
            }
            None => (clock, None),
        })
    }

    pub(crate) fn is_timestamped(&self) -> bool {
        matches!(self, Self::Timestamped { .. })
    }

    /// The mean frame rate from frame `first` to frame `last`, excluding dropouts.
    pub(crate) fn fps_between(&self, first: u64, last: u64) -> f64 {
        self.measure_fps(first, last).unwrap_or_default().clamp(*FPS_RANGE.start(), *FPS_RANGE.end())
    }

    fn measure_fps(&self, first: u64, last: u64) -> Option<f64> {
        let (times_s, nominal_fps) = match self {
            Self::Constant(fps) => return Some(*fps),
            Self::Timestamped { packet_times_s, nominal_fps } => (packet_times_s, nominal_fps),
        };
        if times_s.len() < 2 {
            return nominal_fps.first().copied();
        }
        let [first, last] = [first, last].map(|number| number.clamp(1, times_s.len() as u64) as usize - 1);
        let last = last.max(first + MIN_INTERVAL_COUNT).min(times_s.len() - 1);
        let first = first.min(last.saturating_sub(MIN_INTERVAL_COUNT));
        let mut intervals_s = Vec::from_iter(times_s[first..=last].windows(2).map(|pair| pair[1] - pair[0]));
        let quartile_index = (intervals_s.len() - 1) * 3 / 4;
        let upper_quartile_s = *intervals_s.select_nth_unstable_by(quartile_index, f64::total_cmp).1;
        let threshold_s = MIN_DROPOUT_S.max(MIN_DROPOUT_RATIO * upper_quartile_s);
        let (dropout_count, dropout_s) = intervals_s
            .iter()
            .filter(|&&interval_s| interval_s > threshold_s)
            .fold((0, 0.0), |(count, sum_s), interval_s| (count + 1, sum_s + interval_s));
        let interval_count = (last - first - dropout_count) as f64;
        let duration_s = times_s[last] - times_s[first] - dropout_s;
        // A nominal rate that agrees with the timestamps is more precise than they are.
        let is_consistent = |fps: &f64| (interval_count / fps - duration_s).abs() < ROUNDING_TOLERANCE_S;
        let measured_fps = Some(interval_count / duration_s).filter(|fps| fps.is_finite());
        nominal_fps.iter().copied().find(is_consistent).or(measured_fps)
    }
}

/// Maps a recording's frame numbers to seconds.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Times {
    pub(super) first_frame: u64,
    /// The rate at which times are extrapolated beyond `timestamps_s`.
    pub fps: f64,
    /// One for each frame from `first_frame` on. Empty if the frame rate is constant.
    pub(super) timestamps_s: Vec<f64>,
}

impl Times {
    /// The numbers of the frames that are followed by an interval above [`MAX_FRAME_INTERVAL_S`].
    pub fn frames_before_gaps(&self) -> impl Iterator<Item = u64> {
        self.timestamps_s
            .windows(2)
            .zip(self.first_frame..)
            .filter(|(pair, _)| pair[1] - pair[0] > MAX_FRAME_INTERVAL_S)
            .map(|(_, number)| number)
    }

    /// Interpolates linearly if `frame` is fractional.
    pub fn timestamp_s(&self, frame: f64) -> f64 {
        let position = (frame - self.first_frame as f64).max(0.0);
        let index = (position as usize).min(self.timestamps_s.len().saturating_sub(1));
        let time_s = self.timestamps_s.get(index).copied().unwrap_or(0.0);
        match self.timestamps_s.get(index + 1) {
            Some(next_s) => time_s + (position - index as f64) * (next_s - time_s),
            None => time_s + (position - index as f64) / self.fps,
        }
    }
}
