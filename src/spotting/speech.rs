//! Detects speech as a run of direction reversals in the distance between the lips.

#[derive(Clone, Copy, Debug)]
pub(crate) struct SpeechParameters {
    /// Distance from the last extremum that counts as a reversal, in IPD.
    pub hysteresis_ipd: f32,
    /// Minimum number of consecutive reversals in an utterance.
    pub min_reversal_count: usize,
    /// Maximum interval between consecutive reversals of one utterance, in seconds.
    pub max_reversal_interval_s: f64,
    /// Time added before the first and after the last reversal of an utterance, in seconds.
    pub padding_s: f64,
}

impl Default for SpeechParameters {
    fn default() -> Self {
        Self { hysteresis_ipd: 0.01, min_reversal_count: 4, max_reversal_interval_s: 0.5, padding_s: 0.25 }
    }
}

/// Whether each sample is within an utterance. `lip_distances` are in IPD.
pub(crate) fn detect_speech(lip_distances: &[f32], times_s: &[f64], parameters: &SpeechParameters) -> Vec<bool> {
    let &SpeechParameters { hysteresis_ipd, min_reversal_count, max_reversal_interval_s, padding_s } = parameters;
    let (mut reversal_times_s, mut extremum_index, mut direction) = (Vec::new(), 0, -1.0);
    for (index, distance) in lip_distances.iter().enumerate() {
        let excursion = (distance - lip_distances[extremum_index]) * direction;
        if excursion < -hysteresis_ipd {
            reversal_times_s.push(times_s[index]);
            direction = -direction;
        }
        if !(-hysteresis_ipd..0.0).contains(&excursion) {
            extremum_index = index;
        }
    }
    let runs = reversal_times_s.chunk_by(|earlier, later| later - earlier <= max_reversal_interval_s);
    let utterances = Vec::from_iter(
        runs.filter(|run| run.len() >= min_reversal_count)
            .map(|run| run[0] - padding_s..=run[run.len() - 1] + padding_s),
    );
    times_s.iter().map(|time_s| utterances.iter().any(|utterance| utterance.contains(time_s))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The indices of the speech samples in 10 s at 10 Hz, where the lips open by `amplitude` at `open_indices`.
    fn find_speech_indices(open_indices: &[usize], amplitude: f32) -> Vec<usize> {
        let lip_distances = Vec::from_fn(100, |index| if open_indices.contains(&index) { amplitude } else { 0.0 });
        let times_s = Vec::from_fn(100, |index| index as f64 / 10.0);
        let is_speech = detect_speech(&lip_distances, &times_s, &SpeechParameters::default());
        (0..100).filter(|&index| is_speech[index]).collect()
    }

    #[test]
    fn lip_oscillation_is_speech_with_padding() {
        assert_eq!(find_speech_indices(&[20, 22, 24], 0.03), Vec::from_iter(18..=27));
    }

    #[test]
    fn slow_or_small_oscillation_is_not_speech() {
        assert!(find_speech_indices(&[20, 40, 60], 0.03).is_empty());
        assert!(find_speech_indices(&[20, 22, 24], 0.005).is_empty());
    }
}
