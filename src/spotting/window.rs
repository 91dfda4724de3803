//! Runs the detectors on one window of a series: blinks, speech, sustained events and pulses.

use std::ops::Range;

use super::blinks::detect_blinks;
use super::event::EventInterval;
use super::matched_filter::{
    ChannelVector, apply_matched_filter, build_channel_vector, find_bilateral_channel, select_events,
};
use super::speech::detect_speech;
use super::sustained::detect_sustained_events;
use super::{Measurement, Pose, SpottingParameters};
use crate::action_units::{AuSeries, NeutralBaseline};
use crate::face::TrackingFailure;
use crate::imgproc::Point;
use crate::measurement::{GapReason, SampleMetadata, SeriesWindow};

/// Samples between which the face was tracked without interruption.
pub(super) struct Segment {
    pub indices: Range<usize>,
    /// Each channel's own noise, in IPD.
    pub channel_noise: ChannelVector,
}

pub(super) struct WindowAnalysis<'a> {
    pub window: &'a SeriesWindow,
    pub parameters: &'a SpottingParameters,
    pub action_units: AuSeries<'a>,
    /// By sample.
    rotations_deg: Vec<Point>,
    eye_apertures: Vec<[f32; 2]>,
    pub is_blink: Vec<bool>,
    pub is_speech: Vec<bool>,
    pub noise_levels: Vec<f32>,
    pub scores: Vec<f32>,
    segments: Vec<Segment>,
    pub sustained: Vec<EventInterval>,
    pub pulses: Vec<EventInterval>,
}

impl<'a> WindowAnalysis<'a> {
    /// `starts_in_blink` is the state of the eyes in the first sample, which the previous window knows.
    pub(super) fn new(
        window: &'a SeriesWindow,
        baseline: Option<NeutralBaseline>,
        starts_in_blink: bool,
        parameters: &'a SpottingParameters,
    ) -> Self {
        let (action_units, sample_count) = (AuSeries::estimate(&window.samples, baseline), window.samples.len());
        let landmarks = &action_units.landmarks;
        let (eye_apertures, open_aperture) = (landmarks.interpolate_eye_apertures(), landmarks.open_eye_aperture);
        let times_s = Vec::from_iter(window.samples.iter().map(|sample| sample.time));
        let lip_distances = Vec::from_iter(landmarks.positions.iter().map(|shape| shape.outer_lip_distance()));
        let mut analysis = Self {
            is_blink: detect_blinks(&eye_apertures, &times_s, open_aperture, starts_in_blink, &parameters.blink),
            is_speech: detect_speech(&lip_distances, &times_s, &parameters.speech),
            rotations_deg: landmarks.interpolate_rotations_deg(),
            noise_levels: vec![parameters.short_segment_noise_ipd; sample_count],
            scores: vec![0.0; sample_count],
            segments: Vec::new(),
            sustained: Vec::new(),
            pulses: Vec::new(),
            window,
            parameters,
            action_units,
            eye_apertures,
        };
        for samples in window.samples.chunk_by(|_, next| next.is_continuous) {
            let start = analysis.segments.last().map_or(0, |segment| segment.indices.end);
            analysis.detect_in_segment(start..start + samples.len());
        }
        analysis
    }

    fn detect_in_segment(&mut self, indices: Range<usize>) {
        let Self { window: SeriesWindow { samples, metadata, sample_rate_hz, .. }, parameters, action_units, .. } =
            &*self;
        let (start, filter_parameters) = (indices.start, &parameters.matched_filter);
        let fused_signal = Vec::from_iter(indices.clone().map(|index| {
            build_channel_vector(action_units.compute_activations(index), &samples[index], metadata[index].centre_ipd)
        }));
        // The mesh's jitter would mask a small pulse, so the matched filter runs on the phase alone.
        let phase_signal = Vec::from_iter(indices.clone().map(|index| {
            build_channel_vector(
                action_units.compute_phase_activations(index),
                &samples[index],
                metadata[index].centre_ipd,
            )
        }));
        let response = (indices.len() >= parameters.min_segment_length)
            .then(|| apply_matched_filter(&phase_signal, *sample_rate_hz, filter_parameters));
        let channel_noise = response
            .as_ref()
            .map_or(ChannelVector::repeat(parameters.short_segment_noise_ipd), |response| response.channel_noise);
        let get_noise = |interval: &EventInterval| channel_noise[find_bilateral_channel(interval.unit_index)];

        let (amplitudes, uncertainties) =
            (&action_units.amplitudes[indices.clone()], &action_units.uncertainties[indices.clone()]);
        let mut sustained = detect_sustained_events(amplitudes, uncertainties, *sample_rate_hz, &parameters.sustained);
        sustained.retain(|interval| interval.amplitude > filter_parameters.threshold * get_noise(interval));
        let mut pulses = Vec::new();
        if let Some(response) = response {
            let estimate_amplitude = |pulse: &EventInterval| {
                let coding = action_units.code_movement(start + pulse.onset.round() as usize, start + pulse.apex);
                coding.estimates[pulse.unit_index].amplitude()
            };
            let (candidates, rate_hz) = (&response.candidates, *sample_rate_hz);
            pulses = select_events(
                candidates,
                &phase_signal,
                &fused_signal,
                rate_hz,
                &sustained,
                estimate_amplitude,
                filter_parameters,
            );
            self.noise_levels[indices.clone()].copy_from_slice(&response.noise_levels);
            self.scores[indices.clone()].copy_from_slice(&response.scores);
        }
        for interval in &sustained {
            for index in start + interval.onset as usize..=start + interval.offset as usize {
                let [right, left] = self.action_units.amplitudes[index][interval.unit_index];
                self.scores[index] = self.scores[index].max(right.max(left) / get_noise(interval));
            }
        }

        let reliable_end = self.find_reliable_end(indices.clone());
        let to_window = |interval: EventInterval| EventInterval {
            onset: interval.onset + start as f32,
            apex: interval.apex + start,
            offset: interval.offset + start as f32,
            ..interval
        };
        self.sustained
            .extend(sustained.into_iter().map(to_window).filter(|interval| (interval.onset as usize) < reliable_end));
        self.pulses.extend(pulses.into_iter().map(to_window).filter(|interval| interval.apex < reliable_end));
        self.segments.push(Segment { indices, channel_noise });
    }

    /// An occlusion or a head turn distorts the last samples before it ends a segment.
    fn find_reliable_end(&self, indices: Range<usize>) -> usize {
        let is_occlusion =
            |reason| matches!(reason, GapReason::Lost(TrackingFailure::Occluded | TrackingFailure::PoseOutOfRange));
        let mut reasons = self.window.metadata[indices.end - 1].frames.iter().filter_map(|frame| frame.gap_reason());
        if !reasons.any(is_occlusion) {
            return indices.end;
        }
        let (samples, margin_s) = (&self.window.samples[indices.clone()], self.parameters.occlusion_margin_s);
        indices.start + samples.partition_point(|sample| samples[samples.len() - 1].time - sample.time > margin_s)
    }

    pub(super) fn find_segment(&self, sample_index: usize) -> &Segment {
        &self.segments[self.segments.partition_point(|segment| segment.indices.end <= sample_index)]
    }

    pub(super) fn get_measurement(&self, sample_index: usize) -> Measurement {
        let SampleMetadata { interpupillary_vector, centre, .. } = self.window.metadata[sample_index];
        Measurement {
            pose: Pose {
                centre,
                pupil_distance_px: interpupillary_vector.norm(),
                roll_deg: interpupillary_vector.arg().to_degrees(),
                yaw_deg: self.rotations_deg[sample_index].re,
                pitch_deg: self.rotations_deg[sample_index].im,
            },
            is_blink: self.is_blink[sample_index],
            is_speech: self.is_speech[sample_index],
            eye_apertures: self.eye_apertures[sample_index],
            detection_threshold: self.parameters.matched_filter.threshold * self.noise_levels[sample_index],
            amplitudes: self.action_units.amplitudes[sample_index],
        }
    }
}
