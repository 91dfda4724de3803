//! Greedy non-maximum suppression of pulse candidates.

use super::MatchedFilterParameters;
use super::channels::{AU_CHANNEL_COUNT, CHANNEL_UNITS, ChannelVector};
use super::search::PulseCandidate;
use crate::imgproc::math::{argmax, median};
use crate::spotting::event::EventInterval;

struct SelectedEvent {
    interval: EventInterval,
    amplitudes: ChannelVector,
}

impl SelectedEvent {
    /// Refits the pulse to the maximum-ratio combination of the channels with a positive score.
    fn from_candidate(candidate: &PulseCandidate, signal: &[ChannelVector]) -> Self {
        let &PulseCandidate { pulse, first_index, last_index, channel, amplitudes, scores, .. } = candidate;
        let weights = ChannelVector::from_fn(|index, _| {
            if index < AU_CHANNEL_COUNT && scores[index] > 0.0 {
                scores[index].powi(2) / amplitudes[index]
            } else {
                0.0
            }
        });
        let combined = Vec::from_iter(
            signal[first_index..=last_index].iter().map(|sample| (sample - signal[first_index]).dot(&weights)),
        );
        let pulse = pulse.refine_fit(&combined, first_index as isize..=last_index as isize);
        let [peak, release] =
            [pulse.peak, pulse.release].map(|time| (time.round() as usize).clamp(first_index + 1, last_index));
        let interval = EventInterval {
            onset: pulse.onset.max(0.0),
            apex: peak + argmax(&combined[peak - first_index..=release - first_index]),
            offset: pulse.offset.min((signal.len() - 1) as f32),
            unit_index: CHANNEL_UNITS[channel].0,
            amplitude: amplitudes[channel],
        };
        Self { interval, amplitudes }
    }

    fn suppresses(&self, candidate: &PulseCandidate, parameters: &MatchedFilterParameters) -> bool {
        let other = EventInterval { onset: candidate.pulse.onset, offset: candidate.pulse.offset, ..self.interval };
        let min_duration = self.interval.duration().min(other.duration());
        let max_duration = self.interval.duration().max(other.duration());
        let is_nested = || {
            let [lhs, rhs] = [&self.amplitudes, &candidate.amplitudes]
                .map(|amplitudes| amplitudes.fixed_rows::<AU_CHANNEL_COUNT>(0).normalize());
            min_duration < parameters.max_nested_duration_ratio * max_duration
                && lhs.dot(&rhs).abs() < parameters.max_nested_similarity
        };
        self.interval.overlap(&other) > parameters.max_overlap * min_duration && !is_nested()
    }
}

/// False for a pulse that is only the return to neutral between two movements in the opposite direction.
fn exceeds_baseline(
    &PulseCandidate { pulse, channel, amplitudes, .. }: &PulseCandidate,
    signal: &[ChannelVector],
    sample_rate_hz: f32,
    parameters: &MatchedFilterParameters,
) -> bool {
    let compute_median = |start: f32, end: f32| {
        let samples = signal.iter().take(end.round() as usize + 1).skip((start.round() as usize).min(signal.len() - 1));
        median(&mut Vec::from_iter(samples.map(|sample| sample[channel])))
    };
    let max_baseline = compute_median(pulse.peak, pulse.release) - parameters.min_prominence * amplitudes[channel];
    let radius = parameters.median_radius_s * sample_rate_hz;
    // In a short signal, the pulse itself would determine the local median.
    let is_short_signal = (signal.len() as f32) < 3.0 * pulse.duration();
    max_baseline > -parameters.baseline_tolerance_ipd
        && (is_short_signal || max_baseline > compute_median(pulse.onset - radius, pulse.offset + radius))
}

/// Selects the `candidates` that are suppressed neither by `sustained_events` nor by a higher-scoring candidate.
///
/// `candidates` come from `phase_signal`, in descending order of score. `fused_signal` has the same channels relative to
/// the neutral baseline. `estimate_amplitude` returns the jointly fitted amplitude of an interval's action unit, in IPD.
pub(crate) fn select_events(
    candidates: &[PulseCandidate],
    phase_signal: &[ChannelVector],
    fused_signal: &[ChannelVector],
    sample_rate_hz: f32,
    sustained_events: &[EventInterval],
    estimate_amplitude: impl Fn(&EventInterval) -> f32,
    parameters: &MatchedFilterParameters,
) -> Vec<EventInterval> {
    let mut selected = Vec::from_iter(sustained_events.iter().map(|&interval| SelectedEvent {
        interval,
        amplitudes: fused_signal[interval.apex.min(fused_signal.len() - 1)],
    }));
    for candidate in candidates {
        if !selected.iter().any(|event| event.suppresses(candidate, parameters))
            && exceeds_baseline(candidate, fused_signal, sample_rate_hz, parameters)
        {
            let event = SelectedEvent::from_candidate(candidate, phase_signal);
            if estimate_amplitude(&event.interval) > parameters.min_explained_fraction * event.interval.amplitude {
                selected.push(event);
            }
        }
    }
    selected[sustained_events.len()..].iter().map(|event| event.interval).collect()
}

#[cfg(test)]
mod tests {
    use std::f32::consts::PI;

    use super::super::{apply_matched_filter, find_bilateral_channel};
    use super::*;
    use crate::action_units::ActionUnit;

    /// Detects events in 10 s of noise at 30 Hz, with an AU12 pulse of 0.01 IPD from sample 100 to 112.
    fn detect_pulse(sustained_events: &[EventInterval]) -> Vec<EventInterval> {
        let (mut rng, parameters) = (fastrand::Rng::with_seed(1), MatchedFilterParameters::default());
        let mut signal = Vec::from_fn(300, |_| ChannelVector::from_fn(|_, _| 0.0005 * rng.f32()));
        let channel = find_bilateral_channel(ActionUnit::find_index(12).unwrap());
        for index in 0..=12 {
            signal[100 + index][channel] += 0.01 * (index as f32 * PI / 12.0).sin().powi(2);
        }
        let candidates = apply_matched_filter(&signal, 30.0, &parameters).candidates;
        select_events(&candidates, &signal, &signal, 30.0, sustained_events, |event| event.amplitude, &parameters)
    }

    #[test]
    fn pulse_in_noise_yields_one_event_with_its_timing_and_amplitude() {
        let events = detect_pulse(&[]);
        let [event] = events[..] else { panic!("expected one event, found {events:?}") };
        assert_eq!((Some(event.unit_index), event.apex), (ActionUnit::find_index(12), 106));
        assert!((event.onset - 100.0).abs() <= 1.0 && (event.offset - 112.0).abs() <= 1.0, "{event:?}");
        assert!((event.amplitude - 0.01).abs() < 0.001, "{event:?}");
    }

    #[test]
    fn sustained_event_suppresses_coincident_pulse() {
        let sustained = EventInterval { onset: 90.0, apex: 106, offset: 130.0, unit_index: 0, amplitude: 0.1 };
        assert!(detect_pulse(&[sustained]).is_empty());
    }
}
