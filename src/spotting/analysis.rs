//! From a face series to its events, its per-frame measurements and its quality.

use anyhow::{Result, ensure};

use super::blinks::BlinkParameters;
use super::matched_filter::MatchedFilterParameters;
use super::merge::EventMerger;
use super::quality::QualityStatistics;
use super::speech::SpeechParameters;
use super::sustained::SustainedParameters;
use super::window::WindowAnalysis;
use super::{Event, FrameState, QualityRating};
use crate::action_units::NeutralBaseline;
use crate::imgproc::math::{median, quantile};
use crate::measurement::{FaceSeries, FrameStatus, SeriesMetadata, SeriesWindow, WindowParameters};

/// The signal-to-noise ratio from which a movement is an event.
pub(crate) const DEFAULT_THRESHOLD: f32 = 4.0;
/// Two windows may locate one pulse differently, so each also reports the pulses this long before its own samples.
const PULSE_OVERLAP_S: f32 = 1.0;
/// The resolution of the score curves.
const CURVE_INTERVAL_S: f32 = 0.06;
/// The quantile of the noise that stands for a quiet interval.
const QUIET_QUANTILE: f32 = 0.1;

#[derive(Clone, Debug)]
pub(crate) struct SpottingParameters {
    /// The start and end of an interval in which the face is neutral, in seconds.
    pub neutral_interval_s: Option<[f64; 2]>,
    pub window: WindowParameters,
    pub blink: BlinkParameters,
    pub speech: SpeechParameters,
    pub sustained: SustainedParameters,
    pub matched_filter: MatchedFilterParameters,
    /// A segment with fewer samples is not searched for pulses, and gets `short_segment_noise_ipd` as its noise.
    pub min_segment_length: usize,
    pub short_segment_noise_ipd: f32,
    /// Events within this time before an occlusion or a head turn are discarded, in seconds.
    pub occlusion_margin_s: f64,
}

impl SpottingParameters {
    pub(crate) fn new(threshold: f32, neutral_interval_s: Option<[f64; 2]>) -> Self {
        Self {
            neutral_interval_s,
            window: WindowParameters::default(),
            blink: BlinkParameters::default(),
            speech: SpeechParameters::default(),
            sustained: SustainedParameters::default(),
            matched_filter: MatchedFilterParameters { threshold, ..Default::default() },
            min_segment_length: 7,
            short_segment_noise_ipd: 0.005,
            occlusion_margin_s: 0.5,
        }
    }
}

pub(crate) struct RecordingAnalysis {
    pub series: SeriesMetadata,
    pub events: Vec<Event>,
    /// The sample that is farthest from the baseline, whether or not it is an event. `None` without a face.
    pub peak: Option<Event>,
    /// For each segment, frames and their scores.
    pub score_curves: Vec<Vec<(f64, f32)>>,
    quality: QualityStatistics,
}

impl RecordingAnalysis {
    /// Seconds since the first frame.
    pub(crate) fn get_time_s(&self, frame: f64) -> f64 {
        self.series.times.timestamp_s(frame)
    }

    /// From the start of the frame `first` to the end of the frame `last`.
    pub(crate) fn get_interval_s(&self, first: u64, last: u64) -> [f64; 2] {
        [first, last + 1].map(|frame| self.get_time_s(frame as f64))
    }

    pub(crate) fn duration_s(&self) -> f64 {
        self.get_interval_s(self.series.first_frame, self.series.last_frame)[1]
    }

    pub(crate) fn measured_s(&self) -> f64 {
        let gaps_s = self.series.gaps.iter().map(|gap| self.get_interval_s(gap.first, gap.last));
        (self.duration_s() - gaps_s.map(|[start_s, end_s]| end_s - start_s).sum::<f64>()).max(0.0)
    }

    /// The median amplitude from which a brief movement is an event, in IPD.
    pub(crate) fn detection_threshold(&self) -> f32 {
        self.quality.detection_threshold()
    }

    pub(crate) fn count_micro_expressions(&self) -> usize {
        self.events.iter().filter(|event| event.is_micro_expression()).count()
    }

    pub(crate) fn quality_rating(&self) -> QualityRating {
        self.quality.compute_rating(self.measured_s() / self.duration_s())
    }
}

/// Calls `on_frame` with each frame, in order. Without a neutral interval or file, the first window gives the baseline.
pub(crate) fn analyze_series(
    mut series: FaceSeries,
    parameters: &SpottingParameters,
    on_frame: &mut dyn FnMut(FrameState),
) -> Result<RecordingAnalysis> {
    let neutral_landmarks = &series.metadata.neutral_landmarks;
    let mut baseline =
        (!neutral_landmarks.is_empty()).then(|| NeutralBaseline::from_neutral_landmarks(neutral_landmarks));
    if let Some(interval_s @ [start_s, end_s]) = parameters.neutral_interval_s {
        baseline = NeutralBaseline::from_interval(&mut series, interval_s, parameters.window)?;
        ensure!(
            baseline.is_some(),
            "can't use the neutral {start_s}-{end_s}: found no face there, or it lies past the end"
        );
    }
    let mut report_frame = |frame: &FrameStatus, measurement: Option<_>| {
        let measurement = measurement.filter(|_| frame.gap_reason().is_none());
        on_frame(FrameState { number: frame.number, time: frame.time, measurement });
    };
    series.metadata.leading_frames.iter().for_each(|frame| report_frame(frame, None));

    let (mut merger, mut peak, mut starts_in_blink) = (EventMerger::default(), None::<Event>, false);
    let (mut score_curves, mut median_noises, mut quiet_noises) = (Vec::new(), Vec::new(), Vec::new());
    series.for_each_window(parameters.window, |window @ SeriesWindow { owned, .. }| {
        let mut analysis = WindowAnalysis::new(window, baseline, starts_in_blink, parameters);
        (baseline, starts_in_blink) = (Some(analysis.action_units.baseline), analysis.is_blink[window.next_start]);

        let sustained = analysis
            .sustained
            .iter()
            .filter(|event| event.onset < owned.end as f32 && event.offset >= owned.start as f32);
        let apex_range = owned.start.saturating_sub((PULSE_OVERLAP_S * window.sample_rate_hz) as usize)..owned.end;
        let pulses = analysis.pulses.iter().filter(|pulse| apex_range.contains(&pulse.apex));
        merger.add_window(
            sustained.map(|interval| analysis.create_sustained_event(interval)),
            pulses.map(|interval| analysis.create_pulse_event(interval)),
        );
        peak = Event::find_most_intense(peak.take().into_iter().chain([analysis.create_peak_event()]));

        for index in owned.clone() {
            let measurement = analysis.get_measurement(index);
            window.metadata[index].frames.iter().for_each(|frame| report_frame(frame, Some(measurement)));
        }
        score_curves.extend(downsample_scores(window, &analysis.scores));
        median_noises.push(quantile(&mut analysis.noise_levels, 0.5));
        quiet_noises.push(quantile(&mut analysis.noise_levels, QUIET_QUANTILE));
        Ok(())
    })?;

    let quality = QualityStatistics {
        median_threshold: parameters.matched_filter.threshold * median(&mut median_noises),
        quiet_threshold: parameters.matched_filter.threshold * median(&mut quiet_noises),
        copied_fraction: series.metadata.copied_fraction,
        pupil_distance_px: series.metadata.selection.map(|selection| selection.pupil_distance_px),
    };
    Ok(RecordingAnalysis { series: series.metadata, events: merger.into_events(), peak, score_curves, quality })
}

/// For each segment of the window's own samples, the frame and the maximum score of each [`CURVE_INTERVAL_S`].
fn downsample_scores(window: &SeriesWindow, scores: &[f32]) -> Vec<Vec<(f64, f32)>> {
    let chunk_length = (CURVE_INTERVAL_S * window.sample_rate_hz).ceil() as usize;
    let find_maximum = |indices: &[usize]| {
        indices
            .iter()
            .map(|&index| (window.samples[index].frame, scores[index]))
            .max_by(|lhs, rhs| lhs.1.total_cmp(&rhs.1))
    };
    let indices = Vec::from_iter(window.owned.clone());
    let segments = indices.chunk_by(|_, &next| window.samples[next].is_continuous);
    segments.map(|segment| segment.chunks(chunk_length).filter_map(find_maximum).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::action_units::{ActionUnit, synthesize_displacements};
    use crate::dataset::ExpressionKind;

    /// The events and the per-frame AU12 level of a 25 Hz series in which only AU12 moves.
    fn analyze_smile(amplitudes: &[f32], neutral_interval_s: Option<[f64; 2]>) -> Result<(Vec<Event>, Vec<f32>)> {
        let displacements = Vec::from_iter(amplitudes.iter().map(|&amplitude| synthesize_displacements(12, amplitude)));
        let (parameters, mut levels) = (SpottingParameters::new(DEFAULT_THRESHOLD, neutral_interval_s), Vec::new());
        let mut on_frame =
            |frame: FrameState| levels.push(frame.measurement.unwrap().levels()[ActionUnit::find_index(12).unwrap()]);
        let analysis = analyze_series(FaceSeries::from_displacements(&displacements), &parameters, &mut on_frame)?;
        Ok((analysis.events, levels))
    }

    #[test]
    fn pulse_and_sustained_event_across_windows_are_found_once() {
        let mut amplitudes = vec![0.0; 1500];
        amplitudes[200..207].copy_from_slice(&[0.002, 0.006, 0.009, 0.01, 0.009, 0.006, 0.002]);
        amplitudes[800..1100].fill(0.1);
        let (events, levels) = analyze_smile(&amplitudes, None).unwrap();
        let [pulse, sustained] = &events[..] else { panic!("{} events", events.len()) };
        assert_eq!((pulse.apex, pulse.kind, pulse.coding.to_string()), (204, ExpressionKind::Micro, "12".into()));
        assert_eq!((sustained.onset, sustained.offset, sustained.kind), (800, 1101, ExpressionKind::Macro));
        assert_eq!(levels.len(), amplitudes.len());
    }

    #[test]
    fn neutral_interval_in_later_window_is_zero() {
        let mut amplitudes = vec![0.05; 1500];
        amplitudes[1250..1300].fill(0.0);
        let (_, levels) = analyze_smile(&amplitudes, Some([50.5, 51.5])).unwrap();
        assert!(levels[1275].abs() < 1e-4 && levels[0] > 0.04, "{} and {}", levels[1275], levels[0]);
        assert!(analyze_smile(&amplitudes, Some([70.0, 71.0])).is_err());
    }
}
