//! Scores pulses of every duration and shape at every sample of a signal.

use super::channels::{
    AU_CHANNEL_COUNT, CHANNEL_UNITS, ChannelVector, EYELID_CHANNEL, PHOTOMETRIC_ERROR_CHANNEL, POSITION_CHANNELS,
    ROTATION_CHANNELS,
};
use super::pulse::Pulse;
use super::{MatchedFilterParameters, noise};
use crate::action_units::ACTION_UNITS;
use crate::imgproc::math::{argmax, dot, median};

/// Bounds on the shortest pulse duration. Shorter pulses are codec artefacts.
const MIN_DURATION_SAMPLES: (f32, f32) = (4.0, 6.0);
/// For each shape: its minimum duration in seconds, and its peak and release as fractions of the duration.
const PULSE_SHAPES: [(f32, [f32; 2]); 4] =
    [(0.0, [0.5, 0.5]), (0.45, [0.2, 0.8]), (0.45, [0.2, 0.3]), (1.5, [0.08, 0.92])];
/// Baseline included in the fit on each side of a pulse, as a fraction of its duration.
const FLANK_FRACTION: f32 = 0.3;
/// Minimum distance from the centre of a pulse to either end of the signal, as a fraction of its duration.
const MIN_MARGIN_FRACTION: f32 = 0.35;

/// Duration of the reference pulse, from which the noise is estimated.
const REFERENCE_DURATION_S: f32 = 0.3;
/// For longer pulses, the noise grows with this power of the duration, because of physiological drift.
const LONG_PULSE_NOISE_EXPONENT: f32 = 0.35;
/// For shorter pulses, it grows with this power of the inverse duration, because fewer frames are averaged.
const SHORT_PULSE_NOISE_EXPONENT: f32 = 0.3;
/// Noise per unit of: the linear trend over the pulse, head rotation, head translation above its deadband, and
/// photometric error above its deadband.
const DRIFT_CROSSTALK: f32 = 0.2;
const ROTATION_CROSSTALK: f32 = 0.025;
const TRANSLATION_CROSSTALK: f32 = 0.025;
const TRANSLATION_DEADBAND_IPD: f32 = 0.02;
const PHOTOMETRIC_CROSSTALK_IPD: f32 = 0.08;
const PHOTOMETRIC_DEADBAND: f32 = 0.1;
/// Approximate ratio of a nuisance channel's range to its standard deviation.
const RANGE_PER_SIGMA: f32 = 2.5;

#[derive(Clone)]
pub(crate) struct PulseCandidate {
    pub pulse: Pulse,
    /// The inclusive sample range of the fit.
    pub first_index: usize,
    pub last_index: usize,
    /// The highest of the `scores`, which is that of `channel`.
    pub score: f32,
    pub channel: usize,
    pub amplitudes: ChannelVector,
    pub scores: ChannelVector,
}

pub(crate) struct MatchedFilterOutput {
    /// The pulses that score above the threshold, in descending order of score.
    pub candidates: Vec<PulseCandidate>,
    /// The highest score at each sample.
    pub scores: Vec<f32>,
    /// The noise of the reference pulse at each sample, as the median over channels, in IPD.
    pub noise_levels: Vec<f32>,
    /// The noise of the reference pulse in each channel, without crosstalk, in IPD.
    pub channel_noise: ChannelVector,
}

/// A pulse centred at zero, with its [kernel](Pulse::compute_kernel).
struct PulseTemplate {
    pulse: Pulse,
    kernel: Vec<f32>,
    gradient: f32,
    energy: f32,
}

/// The templates of one duration.
struct FilterBank {
    duration: f32,
    radius: isize,
    templates: Vec<PulseTemplate>,
}

/// The samples within a filter bank's radius of a centre sample, with their linear regression.
struct RegressionWindow {
    /// Relative to the centre sample, which avoids cancellation in the sums of squares.
    samples: Vec<ChannelVector>,
    gradient: ChannelVector,
    residual_sum_squares: ChannelVector,
    /// The crosstalk from head motion and occlusion.
    nuisance_variance: f32,
    squared_eyelid_range: f32,
}

impl FilterBank {
    fn new(duration: f32, sample_rate_hz: f32) -> Self {
        let radius = (duration / 2.0 + (FLANK_FRACTION * duration).max(2.0)).round() as isize;
        let build_template = |&(_, shape): &(f32, [f32; 2])| {
            let pulse = Pulse::from_shape(duration, shape);
            let (kernel, gradient) = pulse.compute_kernel(-radius..=radius);
            PulseTemplate { pulse, energy: dot(&kernel, &kernel), kernel, gradient }
        };
        Self {
            duration,
            radius,
            templates: PULSE_SHAPES
                .iter()
                .filter(|shape| duration >= shape.0 * sample_rate_hz)
                .map(build_template)
                .collect(),
        }
    }

    /// `signal` is reflected at both ends.
    fn extract_window(
        &self,
        signal: &[ChannelVector],
        centre_index: usize,
        photometric_deadband: f32,
    ) -> RegressionWindow {
        let period = 2 * (signal.len() as isize - 1);
        let get_sample = |lag: isize| {
            let wrapped_index = (centre_index as isize + lag).rem_euclid(period);
            signal[wrapped_index.min(period - wrapped_index) as usize] - signal[centre_index]
        };
        let samples: Vec<ChannelVector> = (-self.radius..=self.radius).map(get_sample).collect();
        let (mut sum, mut sum_squares, mut first_moment, mut max_photometric_error) =
            (ChannelVector::zeros(), ChannelVector::zeros(), ChannelVector::zeros(), 0.0_f32);
        for (sample, lag) in samples.iter().zip(-self.radius..) {
            sum += sample;
            sum_squares += sample.component_mul(sample);
            first_moment += sample * lag as f32;
            max_photometric_error = max_photometric_error.max(sample[PHOTOMETRIC_ERROR_CHANNEL]);
        }
        let sample_count = samples.len() as f32;
        let (total_sum_squares, gradient) = (
            sum_squares - sum.component_mul(&sum) / sample_count,
            first_moment / (sample_count * (sample_count * sample_count - 1.0) / 12.0),
        );
        let estimate_range = |channels: &[usize]| {
            RANGE_PER_SIGMA
                * (channels.iter().map(|&channel| total_sum_squares[channel]).sum::<f32>().max(0.0) / sample_count)
                    .sqrt()
        };
        let crosstalk = [
            ROTATION_CROSSTALK * estimate_range(&ROTATION_CHANNELS),
            TRANSLATION_CROSSTALK * (estimate_range(&POSITION_CHANNELS) - TRANSLATION_DEADBAND_IPD).max(0.0),
            PHOTOMETRIC_CROSSTALK_IPD
                * (signal[centre_index][PHOTOMETRIC_ERROR_CHANNEL] + max_photometric_error - photometric_deadband)
                    .max(0.0),
        ];
        let (nuisance_variance, squared_eyelid_range) =
            (crosstalk.iter().map(|term| term * term).sum(), estimate_range(&[EYELID_CHANNEL]).powi(2));
        RegressionWindow {
            residual_sum_squares: total_sum_squares - gradient.component_mul(&first_moment),
            samples,
            gradient,
            nuisance_variance,
            squared_eyelid_range,
        }
    }
}

impl PulseTemplate {
    fn fit_amplitudes(&self, window: &RegressionWindow) -> ChannelVector {
        window
            .samples
            .iter()
            .zip(&self.kernel)
            .fold(ChannelVector::zeros(), |sum, (sample, &weight)| sum + sample * weight)
            / self.energy
    }

    /// The standard deviation of `amplitudes` in the absence of an expression.
    fn estimate_noise(
        &self,
        window: &RegressionWindow,
        amplitudes: &ChannelVector,
        channel_variances: &ChannelVector,
        squared_blink_crosstalk: &ChannelVector,
    ) -> ChannelVector {
        let residual_variances = (window.residual_sum_squares - amplitudes.component_mul(amplitudes) * self.energy)
            / (window.samples.len() - 3) as f32;
        let drift = (window.gradient - amplitudes * self.gradient) * (DRIFT_CROSSTALK * self.pulse.duration());
        let sum_squares = channel_variances
            + residual_variances.map(|variance| variance.max(0.0))
            + drift.component_mul(&drift)
            + squared_blink_crosstalk * window.squared_eyelid_range;
        sum_squares.map(|variance| (variance + window.nuisance_variance).sqrt())
    }
}

/// Fits pulses to `signal`, which must have at least two samples, and returns their scores.
pub(crate) fn apply_matched_filter(
    signal: &[ChannelVector],
    sample_rate_hz: f32,
    parameters: &MatchedFilterParameters,
) -> MatchedFilterOutput {
    let min_duration =
        (parameters.min_duration_s * sample_rate_hz).clamp(MIN_DURATION_SAMPLES.0, MIN_DURATION_SAMPLES.1);
    let photometric_deadband = PHOTOMETRIC_DEADBAND
        + 2.0 * median(&mut signal.iter().map(|sample| sample[PHOTOMETRIC_ERROR_CHANNEL]).collect::<Vec<_>>());
    let squared_blink_crosstalk = ChannelVector::from_fn(|channel, _| {
        CHANNEL_UNITS.get(channel).map_or(0.0, |&(unit_index, _)| ACTION_UNITS[unit_index].blink_crosstalk().powi(2))
    });

    let reference_bank = FilterBank::new((REFERENCE_DURATION_S * sample_rate_hz).max(min_duration), sample_rate_hz);
    let iter_windows =
        || (0..signal.len()).map(|index| reference_bank.extract_window(signal, index, photometric_deadband));
    let amplitudes = Vec::from_iter(iter_windows().map(|window| reference_bank.templates[0].fit_amplitudes(&window)));
    let channel_variances = noise::estimate_variances(signal, &amplitudes, sample_rate_hz);
    let noise_levels = iter_windows().zip(&amplitudes).map(|(window, amplitudes)| {
        reference_bank.templates[0].estimate_noise(&window, amplitudes, &channel_variances, &squared_blink_crosstalk)
    });
    let (noise_levels, channel_noise) =
        (noise_levels.map(noise::compute_channel_median).collect(), channel_variances.map(f32::sqrt));

    let mut output =
        MatchedFilterOutput { candidates: Vec::new(), scores: vec![0.0; signal.len()], noise_levels, channel_noise };
    let durations = std::iter::successors(Some(min_duration), |duration| Some(duration * parameters.duration_ratio));
    for duration in durations.take_while(|&duration| {
        duration <= (parameters.max_duration_s * sample_rate_hz).clamp(min_duration, 2.0 * signal.len() as f32)
    }) {
        let noise_exponent =
            if duration < reference_bank.duration { -SHORT_PULSE_NOISE_EXPONENT } else { LONG_PULSE_NOISE_EXPONENT };
        let (bank, channel_variances) = (
            FilterBank::new(duration, sample_rate_hz),
            channel_variances * (duration / reference_bank.duration).powf(2.0 * noise_exponent),
        );
        let margin = (MIN_MARGIN_FRACTION * duration) as usize + 1;
        for centre_index in (margin..signal.len().saturating_sub(margin)).step_by((duration / 12.0).ceil() as usize) {
            let window = bank.extract_window(signal, centre_index, photometric_deadband);
            for template in &bank.templates {
                let amplitudes = template.fit_amplitudes(&window);
                let scores = amplitudes.component_div(&template.estimate_noise(
                    &window,
                    &amplitudes,
                    &channel_variances,
                    &squared_blink_crosstalk,
                ));
                let channel = argmax(&scores.as_slice()[..AU_CHANNEL_COUNT]);
                let (score, mut pulse, radius) = (scores[channel], template.pulse, bank.radius as usize);
                output.scores[centre_index] = output.scores[centre_index].max(score);
                if score > parameters.threshold {
                    pulse.shift(centre_index as f32);
                    let (first_index, last_index) =
                        (centre_index.saturating_sub(radius), (centre_index + radius).min(signal.len() - 1));
                    output.candidates.push(PulseCandidate {
                        pulse,
                        first_index,
                        last_index,
                        score,
                        channel,
                        amplitudes,
                        scores,
                    });
                }
            }
        }
    }
    output.candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    output
}
