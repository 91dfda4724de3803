//! Rates the sensitivity of a recording, and advises how to improve it.

use std::fmt;

use serde::Serialize;

/// Maximum detection threshold of a good recording.
const MAX_GOOD_THRESHOLD_IPD: f32 = 0.005;
const MIN_PUPIL_DISTANCE_PX: f32 = 80.0;
/// A recording is restless if `quiet_threshold` is at most this fraction of `median_threshold`.
const RESTLESS_THRESHOLD_RATIO: f32 = 0.7;
const MIN_MEASURED_FRACTION: f64 = 0.8;
/// Largest amplitude that a codec discards when it copies the whole face between frames. The noise estimate misses this loss.
const MAX_CODEC_LOSS_IPD: f32 = 0.02;
/// Fraction of a static face that even high-quality compression copies.
const LOSSLESS_COPIED_FRACTION: f32 = 0.7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum QualityRating {
    Good,
    #[serde(rename = "often-unmeasured")]
    LowCoverage,
    Compressed,
    SmallFace,
    #[serde(rename = "restless")]
    ExcessiveMotion,
    Noisy,
}

/// Statistics of a whole recording.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct QualityStatistics {
    /// The detection threshold in IPD: its median over the samples, and a low quantile.
    pub median_threshold: f32,
    pub quiet_threshold: f32,
    pub copied_fraction: f32,
    pub pupil_distance_px: Option<f32>,
}

impl QualityStatistics {
    fn estimate_codec_loss(&self) -> f32 {
        MAX_CODEC_LOSS_IPD
            * ((self.copied_fraction - LOSSLESS_COPIED_FRACTION) / (1.0 - LOSSLESS_COPIED_FRACTION)).max(0.0)
    }

    pub(crate) fn detection_threshold(&self) -> f32 {
        self.median_threshold.max(self.estimate_codec_loss())
    }

    pub(crate) fn compute_rating(&self, measured_fraction: f64) -> QualityRating {
        match self {
            _ if self.estimate_codec_loss() > MAX_GOOD_THRESHOLD_IPD => QualityRating::Compressed,
            _ if measured_fraction < MIN_MEASURED_FRACTION => QualityRating::LowCoverage,
            Self { median_threshold, .. } if *median_threshold <= MAX_GOOD_THRESHOLD_IPD => QualityRating::Good,
            Self { median_threshold, quiet_threshold, .. }
                if *quiet_threshold <= RESTLESS_THRESHOLD_RATIO * median_threshold =>
            {
                QualityRating::ExcessiveMotion
            }
            Self { pupil_distance_px: Some(distance_px), .. } if *distance_px < MIN_PUPIL_DISTANCE_PX => {
                QualityRating::SmallFace
            }
            _ => QualityRating::Noisy,
        }
    }
}

impl QualityRating {
    /// An explanation of the rating, with a remedy.
    pub(crate) fn advice(self) -> &'static str {
        match self {
            Self::Good => "even small movements would show.",
            Self::LowCoverage => {
                "the face is often out of view. Keep it in the picture, facing the camera and uncovered."
            }
            Self::Compressed => {
                "compression or repeated frames have frozen the face. Record at a higher quality, and use the original file."
            }
            Self::SmallFace => {
                "only larger movements show on so few pixels. Move the camera closer, or record at a higher resolution."
            }
            Self::ExcessiveMotion => {
                "the head or the face is seldom still, so small movements often wouldn't show. Give the person something to watch or listen to."
            }
            Self::Noisy => {
                "only larger movements show in this picture. Add light, record at a higher quality, and keep the head still."
            }
        }
    }
}

impl fmt::Display for QualityRating {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
