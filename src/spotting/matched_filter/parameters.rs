//! The settings of the matched filter.

use crate::spotting::DEFAULT_THRESHOLD;

#[derive(Clone, Copy, Debug)]
pub(crate) struct MatchedFilterParameters {
    /// Minimum score of a candidate, as a signal-to-noise ratio.
    pub threshold: f32,
    /// Shortest pulse duration, in seconds. It is clamped to between 4 and 6 samples.
    pub min_duration_s: f32,
    /// Longest pulse duration, in seconds.
    pub max_duration_s: f32,
    /// Ratio of consecutive pulse durations. It must exceed 1.
    pub duration_ratio: f32,
    /// Maximum overlap of two events, as a fraction of the shorter duration.
    pub max_overlap: f32,
    /// Overlap is unlimited if the ratio of the durations is below `max_nested_duration_ratio` and the cosine
    /// similarity of the channel amplitudes is below `max_nested_similarity`.
    pub max_nested_duration_ratio: f32,
    pub max_nested_similarity: f32,
    /// Fraction of its amplitude by which a pulse must exceed both baselines: the neutral face, and the local median.
    pub min_prominence: f32,
    /// Time before and after a pulse that the local median covers, in seconds.
    pub median_radius_s: f32,
    /// Tolerated error of the neutral baseline, in IPD.
    pub baseline_tolerance_ipd: f32,
    /// Minimum ratio of the action unit's jointly fitted amplitude to the pulse amplitude. A lower one is crosstalk.
    pub min_explained_fraction: f32,
}

impl Default for MatchedFilterParameters {
    fn default() -> Self {
        Self {
            threshold: DEFAULT_THRESHOLD,
            min_duration_s: 0.2,
            max_duration_s: 4.0,
            duration_ratio: 1.3,
            max_overlap: 0.15,
            max_nested_duration_ratio: 0.5,
            max_nested_similarity: 0.3,
            min_prominence: 0.25,
            median_radius_s: 5.0,
            baseline_tolerance_ipd: 0.015,
            min_explained_fraction: 0.05,
        }
    }
}
