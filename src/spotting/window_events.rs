//! Converts the intervals that were detected in a window to events, with frames, times and codings.

use super::Event;
use super::event::EventInterval;
use super::matched_filter::find_bilateral_channel;
use super::window::WindowAnalysis;
use crate::action_units::{ACTION_UNITS, Coding, compute_total_intensity};
use crate::dataset::ExpressionKind;
use crate::frames::MAX_FRAME_INTERVAL_S;
use crate::imgproc::math::argmax;
use crate::measurement::{FrameContent, FrameStatus};

impl WindowAnalysis<'_> {
    pub(super) fn create_sustained_event(&self, interval: &EventInterval) -> Event {
        let &EventInterval { apex, unit_index, .. } = interval;
        let (segment, onset, offset) =
            (&self.find_segment(apex).indices, interval.onset as usize, interval.offset as usize);
        let is_active = |index: usize| {
            let amplitudes = self.action_units.amplitudes[index][unit_index];
            ACTION_UNITS[unit_index].compute_normalized_intensity(amplitudes)
                > self.parameters.sustained.release_intensity
        };
        let is_onset_censored = onset == segment.start && is_active(onset);
        let is_offset_censored = offset == segment.end - 1 && is_active(offset);
        let coding = match is_onset_censored {
            true => self.action_units.code_from_baseline(apex),
            false => self.action_units.code_movement(onset, apex),
        };
        let event = self.create_event(interval, coding.with_active_unit(unit_index));
        // An event is only known to be brief if both of its ends were observed.
        Event {
            kind: if is_onset_censored || is_offset_censored { ExpressionKind::Macro } else { event.kind },
            ..event
        }
    }

    pub(super) fn create_pulse_event(&self, interval: &EventInterval) -> Event {
        let interval = self.trim_to_pauses(*interval);
        let coding = self.action_units.code_movement(interval.onset.round() as usize, interval.apex);
        self.create_event(
            &interval,
            if coding.is_empty() { coding.with_active_unit(interval.unit_index) } else { coding },
        )
    }

    /// The sample that is farthest from the baseline, as an event that spans its whole segment.
    pub(super) fn create_peak_event(&self) -> Event {
        let amplitudes = &self.action_units.amplitudes;
        let apex = argmax(amplitudes.iter().map(compute_total_intensity));
        let (segment, coding) = (&self.find_segment(apex).indices, self.action_units.code_from_baseline(apex));
        let unit_index = argmax(ACTION_UNITS.iter().zip(amplitudes[apex]).map(|(unit, amplitudes)| {
            (unit.activation_threshold.is_some(), unit.compute_normalized_intensity(amplitudes))
        }));
        let (onset, offset) = (segment.start as f32, (segment.end - 1) as f32);
        self.create_event(&EventInterval { onset, apex, offset, unit_index, amplitude: coding.amplitude() }, coding)
    }

    /// Excludes a pause in the timestamps near either end of a pulse, whose fitted edge reaches across it.
    fn trim_to_pauses(&self, mut interval: EventInterval) -> EventInterval {
        let (samples, apex) = (&self.window.samples, interval.apex as f32);
        let (rise_midpoint, fall_midpoint) = (interval.onset.midpoint(apex), apex.midpoint(interval.offset));
        let precedes_pause = |&index: &usize| samples[index + 1].time - samples[index].time > MAX_FRAME_INTERVAL_S;
        for index in (interval.onset as usize..interval.offset.ceil() as usize).filter(precedes_pause) {
            let pause_position = index as f32 + 0.5;
            if index + 1 < interval.apex && pause_position < rise_midpoint {
                interval.onset = pause_position + 0.5;
            } else if pause_position > fall_midpoint {
                interval.offset = interval.offset.min(pause_position - 0.5);
            }
        }
        interval
    }

    /// The distinct frame at a fractional sample index.
    fn find_frame(&self, position: f32) -> FrameStatus {
        let index = (position.round() as usize).min(self.window.metadata.len() - 1);
        let frames = Vec::from_iter(
            self.window.metadata[index].frames.iter().filter(|frame| frame.content == FrameContent::New),
        );
        *frames[(((position - index as f32 + 0.5) * frames.len() as f32) as usize).min(frames.len() - 1)]
    }

    fn create_event(&self, interval: &EventInterval, coding: Coding) -> Event {
        // An expression that fades from the first sample on still needs an apex after its onset.
        let apex_position = (interval.apex as f32).max((interval.onset + 1.0).min(interval.offset));
        let [onset, apex, offset] =
            [interval.onset, apex_position, interval.offset].map(|position| self.find_frame(position));
        let metadata = &self.window.metadata;
        let is_speech =
            &self.is_speech[interval.onset as usize..=(interval.offset.ceil() as usize).min(metadata.len() - 1)];
        let speech_count = is_speech.iter().filter(|&&is_speech| is_speech).count();
        let noise = self.find_segment(interval.apex).channel_noise[find_bilateral_channel(interval.unit_index)];
        Event {
            onset: onset.number,
            apex: apex.number,
            offset: offset.number,
            onset_s: onset.time,
            time: apex.time,
            offset_s: offset.time,
            kind: ExpressionKind::from_duration(offset.time - onset.time),
            region: coding.describe_region(),
            score: interval.amplitude / noise,
            speech: coding.find_strongest().0.is_mouth_unit() && 2 * speech_count > is_speech.len(),
            coding,
            landmark_positions: metadata[interval.apex].landmark_positions.clone(),
            segment_start: metadata[interval.apex].segment_start,
            onset_face_centre: metadata[interval.onset as usize].centre,
        }
    }
}
