//! The statistics of one trial.

use super::window::{MIN_MEASURED_FRACTION, TimeBins, WindowMean};
use crate::action_units::AuLevels;
use crate::spotting::FrameState;

/// Parameters shared by all trials of an experiment.
#[derive(Clone, Copy)]
pub(crate) struct TrialParameters {
    /// Duration of the pre-trial interval whose mean is subtracted from each action unit.
    pub baseline_s: Option<f64>,
    /// The bins of the response curves, if curves are requested.
    pub bins: Option<TimeBins>,
}

/// An event, which is assigned to the trial that contains its apex.
#[derive(Clone, Copy)]
pub(crate) struct TrialEvent {
    pub apex_s: f64,
    /// False for speech.
    pub is_micro: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct EventCounts {
    pub total: usize,
    pub micro: usize,
}

/// A value that couldn't be measured is `None`, never zero.
#[derive(Clone, Default)]
pub(crate) struct TrialSummary {
    pub measured_fraction: Option<f64>,
    pub levels: Option<AuLevels>,
    pub counts: Option<EventCounts>,
    pub blinks: Option<usize>,
    /// Baseline-corrected amplitudes per bin.
    pub curve: Vec<Option<AuLevels>>,
    /// Which values are missing, and the reason.
    pub warning: Option<String>,
}

impl TrialSummary {
    /// `length_s` is the duration of the recording. `events` is `None` if they are unknown.
    pub(crate) fn compute(
        interval_s @ [start_s, end_s]: [f64; 2],
        parameters: TrialParameters,
        frames: &[FrameState],
        length_s: f64,
        events: Option<&[TrialEvent]>,
    ) -> Self {
        let WindowMean { measured_fraction, levels } = WindowMean::compute(frames, interval_s);
        let empty = Self { measured_fraction: Some(measured_fraction), ..Self::default() };
        let format_coverage_warning = |interval_name: &str, fraction: f64| {
            format!(
                "{:.0}% of {interval_name} was measured, and a mean needs {:.0}%",
                100.0 * fraction.min(0.49),
                100.0 * MIN_MEASURED_FRACTION
            )
        };
        let truncation_warning =
            format!("the trial lasts from {start_s} to {end_s} s, but the recording ends at {length_s:.2} s");
        let Some(levels) = levels else {
            let reason = if end_s > length_s {
                truncation_warning
            } else {
                format_coverage_warning("the trial", measured_fraction)
            };
            return Self { warning: Some(format!("{reason}; its statistics are blank")), ..empty };
        };

        let is_inside = |time_s: f64| (start_s..end_s).contains(&time_s);
        let counts = events.map(|events| {
            let trial_events = events.iter().filter(|event| is_inside(event.apex_s));
            EventCounts {
                total: trial_events.clone().count(),
                micro: trial_events.filter(|event| event.is_micro).count(),
            }
        });
        let is_eye_closed = |frame: &FrameState| frame.measurement.is_some_and(|measurement| measurement.is_blink);
        let pairs = frames[frames.partition_point(|frame| frame.time < start_s).saturating_sub(1)..].windows(2);
        let blinks = pairs
            .take_while(|pair| is_inside(pair[1].time))
            .filter(|pair| !is_eye_closed(&pair[0]) && is_eye_closed(&pair[1]));
        let with_counts = Self { counts, blinks: Some(blinks.count()), ..empty };

        let baseline = match parameters
            .baseline_s
            .map(|baseline_s| WindowMean::compute(frames, [start_s - baseline_s, start_s]))
        {
            None => AuLevels::default(),
            Some(WindowMean { levels: Some(baseline), .. }) => baseline,
            Some(WindowMean { measured_fraction, .. }) => {
                return Self {
                    warning: Some(
                        format_coverage_warning("the baseline", measured_fraction) + "; the trial's units are blank",
                    ),
                    ..with_counts
                };
            }
        };
        let subtract_baseline = |levels: AuLevels| std::array::from_fn(|unit| levels[unit] - baseline[unit]);
        let curve = parameters
            .bins
            .iter()
            .flat_map(|bins| bins.compute_means(frames, interval_s))
            .map(|levels| levels.map(subtract_baseline));
        let is_truncated = end_s - length_s > 0.05 * (end_s - start_s);
        Self {
            levels: Some(subtract_baseline(levels)),
            curve: curve.collect(),
            warning: is_truncated.then_some(truncation_warning),
            ..with_counts
        }
    }
}
