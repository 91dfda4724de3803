//! Estimates the noise variance of the pulse amplitude in each channel.

use super::channels::{AU_CHANNEL_COUNT, ChannelVector};
use crate::imgproc::math::quantile;

/// The noise is `NOISE_QUANTILE_GAIN` times this quantile of the absolute amplitudes, which is robust to events.
const NOISE_QUANTILE: f32 = 0.3;
const NOISE_QUANTILE_GAIN: f32 = 2.2;
const NOISE_FLOOR_IPD: f32 = 0.0005;

/// Minimum fraction of the channels that an expression doesn't affect.
const INACTIVE_CHANNEL_FRACTION: f32 = 0.3;

/// One event can span a signal shorter than this. The noise is then limited to `MAX_NOISE_RATIO` times that of an inactive
/// channel, and to `JITTER_GAIN` times the `JITTER_QUANTILE` of the second differences, which smooth motion barely affects.
const SHORT_SIGNAL_S: f32 = 1.5;
const MAX_NOISE_RATIO: f32 = 1.7;
const JITTER_QUANTILE: f32 = 0.9;
const JITTER_GAIN: f32 = 0.55;

/// The quantiles of the absolute differences that define a small, a typical and a large step.
const STEP_QUANTILES: [f32; 3] = [0.2, 0.6, 0.97];
/// The ratio of a small to a typical step is 0.3 in Gaussian noise. A ratio below this indicates frozen image blocks.
const MIN_STEP_RATIO: f32 = 0.27;
/// The codec noise of a completely frozen image is this multiple of a large step, up to `MAX_CODEC_NOISE_IPD`.
const JUMP_GAIN: f32 = 2.5;
const MAX_CODEC_NOISE_IPD: f32 = 0.01;

/// `amplitudes` are the fitted amplitudes of the reference pulse at each sample of `signal`.
pub(crate) fn estimate_variances(
    signal: &[ChannelVector],
    amplitudes: &[ChannelVector],
    sample_rate_hz: f32,
) -> ChannelVector {
    let to_variances = |noise: ChannelVector| noise.map(|noise| noise.powi(2) + NOISE_FLOOR_IPD.powi(2));
    let mut variances = to_variances(NOISE_QUANTILE_GAIN * compute_magnitude_quantiles(amplitudes, NOISE_QUANTILE));
    if (signal.len() as f32) < SHORT_SIGNAL_S * sample_rate_hz {
        let second_differences: Vec<_> =
            signal.windows(3).map(|window| window[0] - 2.0 * window[1] + window[2]).collect();
        let jitter = to_variances(JITTER_GAIN * compute_magnitude_quantiles(&second_differences, JITTER_QUANTILE));
        let max_variance = MAX_NOISE_RATIO.powi(2) * compute_channel_quantile(variances, INACTIVE_CHANNEL_FRACTION);
        variances = variances.zip_map(&jitter, |variance, jitter| variance.min(jitter).min(max_variance));
    }
    variances.add_scalar(estimate_codec_noise(signal).powi(2))
}

/// The median over the action-unit channels.
pub(crate) fn compute_channel_median(sample: ChannelVector) -> f32 {
    compute_channel_quantile(sample, 0.5)
}

fn compute_channel_quantile(mut sample: ChannelVector, fraction: f32) -> f32 {
    quantile(&mut sample.as_mut_slice()[..AU_CHANNEL_COUNT], fraction)
}

fn compute_magnitude_quantiles(signal: &[ChannelVector], fraction: f32) -> ChannelVector {
    ChannelVector::from_fn(|channel, _| {
        quantile(&mut signal.iter().map(|sample| sample[channel].abs()).collect::<Vec<_>>(), fraction)
    })
}

/// At a low bit rate, a codec freezes image blocks and then updates them in jumps, which `NOISE_QUANTILE` would miss.
fn estimate_codec_noise(signal: &[ChannelVector]) -> f32 {
    // A lag of two samples keeps a video with every frame duplicated from appearing frozen.
    let steps: Vec<_> = signal.windows(3).map(|window| window[2] - window[0]).collect();
    let [small_step, typical_step, large_step] =
        STEP_QUANTILES.map(|fraction| compute_magnitude_quantiles(&steps, fraction));
    let ratio = compute_channel_quantile(
        small_step.component_div(&typical_step.add_scalar(f32::MIN_POSITIVE)),
        1.0 - INACTIVE_CHANNEL_FRACTION,
    );
    let frozen_fraction = (1.0 - ratio / MIN_STEP_RATIO).max(0.0);
    frozen_fraction * (JUMP_GAIN * compute_channel_median(large_step)).min(MAX_CODEC_NOISE_IPD)
}

#[cfg(test)]
mod tests {
    use super::super::apply_matched_filter;
    use super::*;

    /// 600 samples in which each channel jumps to a random value below `max_value` with `jump_probability`.
    fn generate_signal(max_value: f32, jump_probability: f32) -> Vec<ChannelVector> {
        let (mut rng, mut sample) = (fastrand::Rng::with_seed(1), ChannelVector::zeros());
        let generate_sample = |_| {
            for value in &mut sample.as_mut_slice()[..AU_CHANNEL_COUNT] {
                if rng.f32() < jump_probability {
                    *value = max_value * rng.f32();
                }
            }
            sample
        };
        Vec::from_fn(600, generate_sample)
    }

    #[test]
    fn codec_freezes_and_jumps_yield_no_candidates() {
        assert_eq!(apply_matched_filter(&generate_signal(0.01, 0.06), 30.0, &Default::default()).candidates.len(), 0);
    }

    #[test]
    fn white_noise_has_zero_codec_noise() {
        assert_eq!(estimate_codec_noise(&generate_signal(0.002, 1.0)), 0.0);
    }

    #[test]
    fn pulse_is_detected_when_it_spans_a_short_signal() {
        let mut clip = generate_signal(0.0003, 1.0)[..28].to_vec();
        for (sample, index) in clip[6..22].iter_mut().zip(0..) {
            let amplitude = 0.004 * (index as f32 * std::f32::consts::PI / 16.0).sin().powi(2);
            sample.as_mut_slice()[..6].iter_mut().for_each(|value| *value += amplitude);
        }
        let best = &apply_matched_filter(&clip, 50.0, &Default::default()).candidates[0];
        assert!(best.channel < 6 && (best.pulse.peak - 14.0).abs() <= 1.0, "{:?}", best.pulse);
    }
}
