//! Time-weighted means. Each frame is weighted by its duration, so a variable frame rate causes no bias.

use crate::action_units::{AuLevels, UNIT_COUNT};
use crate::frames::MAX_FRAME_INTERVAL_S;
use crate::spotting::FrameState;

/// A mean requires measurements for at least this fraction of its interval.
pub(crate) const MIN_MEASURED_FRACTION: f64 = 0.5;

pub(crate) struct WindowMean {
    pub measured_fraction: f64,
    pub levels: Option<AuLevels>,
}

impl WindowMean {
    pub(crate) fn compute(frames: &[FrameState], [start_s, end_s]: [f64; 2]) -> Self {
        let (mut sums, mut measured_s) = ([0.0; UNIT_COUNT], 0.0);
        let first_index = frames.partition_point(|frame| frame.time <= start_s).saturating_sub(1);
        for (index, frame) in frames.iter().enumerate().skip(first_index).take_while(|(_, frame)| frame.time < end_s) {
            let Some(measurement) = frame.measurement else { continue };
            let overlap_s =
                ((frame.time + compute_frame_duration_s(frames, index)).min(end_s) - frame.time.max(start_s)).max(0.0);
            sums.iter_mut().zip(measurement.levels()).for_each(|(sum, level)| *sum += overlap_s * f64::from(level));
            measured_s += overlap_s;
        }
        let measured_fraction = measured_s / (end_s - start_s);
        let levels = (measured_fraction >= MIN_MEASURED_FRACTION).then(|| sums.map(|sum| (sum / measured_s) as f32));
        Self { measured_fraction, levels }
    }
}

/// Returns the duration of frame `index`. At the end of the recording, and before an interval longer than
/// `MAX_FRAME_INTERVAL_S`, it is the minimum of the adjacent intervals, so a uniformly low frame rate has no gaps.
fn compute_frame_duration_s(frames: &[FrameState], index: usize) -> f64 {
    let get_interval_s = |frame_index: usize| Some(frames.get(frame_index + 1)?.time - frames[frame_index].time);
    let (previous_s, current_s) = (index.checked_sub(1).and_then(get_interval_s), get_interval_s(index));
    match current_s {
        Some(current_s) if current_s <= MAX_FRAME_INTERVAL_S => current_s,
        _ => [previous_s, current_s, get_interval_s(index + 1)].into_iter().flatten().reduce(f64::min).unwrap_or(0.0),
    }
}

/// Time bins of equal width, aligned so that one starts at zero.
#[derive(Clone, Copy)]
pub(crate) struct TimeBins {
    pub step_s: f64,
    first_index: i64,
    count: usize,
}

impl TimeBins {
    pub(crate) fn from_range(start_s: f64, end_s: f64, step_s: f64) -> Self {
        let (first_index, end) = ((start_s / step_s + 1e-6).floor(), (end_s / step_s - 1e-6).ceil());
        Self { step_s, first_index: first_index as i64, count: (end - first_index).max(1.0) as usize }
    }

    pub(crate) fn centres_s(self) -> impl Iterator<Item = f64> {
        (self.first_index..).take(self.count).map(move |bin| (bin as f64 + 0.5) * self.step_s)
    }

    /// Returns the mean of each bin, with time zero at `start_s`, for the bins whose centre is before `end_s`.
    pub(crate) fn compute_means(self, frames: &[FrameState], [start_s, end_s]: [f64; 2]) -> Vec<Option<AuLevels>> {
        let compute_mean = |centre_s: f64| {
            let interval_s = [-0.5, 0.5].map(|bin_offset| start_s + centre_s + bin_offset * self.step_s);
            WindowMean::compute(frames, interval_s).levels
        };
        self.centres_s().take_while(|centre_s| start_s + centre_s < end_s).map(compute_mean).collect()
    }
}

#[test]
fn curve_length_follows_trial_and_not_longest_trial() {
    let bins = TimeBins::from_range(-1.0, 600.0, 1.0);
    assert_eq!([[10.0, 12.0], [10.0, 610.0]].map(|interval_s| bins.compute_means(&[], interval_s).len()), [3, 601]);
}
