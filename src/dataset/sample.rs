//! A clip with its annotations and the path of its recording.

use std::fmt;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::time_format::find_ambiguous_separator;
use super::{ClipId, Diagnostic, FrameAnnotations, Layout, Neutral, Severity, get_file_name};
use crate::io::resolve_path;

/// The upper limit bounds memory use: the temporal filter buffers 0.18 s of frames.
pub(crate) const FPS_RANGE: RangeInclusive<f64> = 1.0..=2000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ExpressionKind {
    Micro,
    Macro,
}

impl ExpressionKind {
    /// A micro-expression lasts at most 0.5 s, with a tolerance for rounded timestamps.
    pub fn from_duration(duration_s: f64) -> Self {
        if duration_s <= 0.5 + 1e-6 { Self::Micro } else { Self::Macro }
    }

    /// Parses `Micro - 1/2`, `macro-expression`, and MEGC's `me` and `mae`.
    pub fn parse(cell: &str) -> Option<Self> {
        match cell.to_lowercase().as_str() {
            word if word == "me" || word.starts_with("micro") => Some(Self::Micro),
            word if word == "mae" || word.starts_with("macro") => Some(Self::Macro),
            _ => None,
        }
    }
}

impl fmt::Display for ExpressionKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub id: ClipId,
    pub layout: Layout,
    pub label: String,
    /// Set if the dataset or the manifest specifies it.
    pub kind: Option<ExpressionKind>,
    /// The FACS coding, unparsed.
    pub units: Option<String>,
    /// The recording's name in a published dataset.
    pub recording: Option<String>,
    /// A directory of frames or a video.
    pub path: PathBuf,
    /// Unknown for a video until its file is opened.
    pub fps: Option<f64>,
    /// 1-based face index from the left of the image. `None` selects the largest face.
    pub person: Option<NonZeroUsize>,
    pub neutral: Option<Neutral>,
    pub annotations: FrameAnnotations,
    /// Onset, apex and offset, where given in seconds. Converting them to `annotations` requires the frame times.
    pub times_s: [Option<f64>; 3],
    /// File name and row number; empty without a sheet.
    pub origin: String,
    /// The reason why the row is invalid.
    pub error: Option<String>,
}

pub(crate) fn check_fps(fps: f64) -> Result<f64> {
    ensure!(FPS_RANGE.contains(&fps), "fps is {fps}, and the limits are {} to {}", FPS_RANGE.start(), FPS_RANGE.end());
    Ok(fps)
}

/// Parses `29.97`, `29,97` and `30000/1001`.
pub(crate) fn parse_fps(text: &str) -> Result<f64> {
    let is_plausible_as_thousands = text.replace(',', "").parse().is_ok_and(|fps| FPS_RANGE.contains(&fps));
    ensure!(
        find_ambiguous_separator(text) != Some(',') || !is_plausible_as_thousands,
        "the fps `{text}` may be thousands or decimals: write it without the comma"
    );
    let (numerator, denominator) = text.split_once('/').unwrap_or((text, "1"));
    let [numerator, denominator] =
        [numerator, denominator].map(|part| part.trim().replace(',', ".").parse::<f64>().ok());
    let (numerator, denominator) =
        numerator.zip(denominator).with_context(|| format!("the fps `{text}` is not a number"))?;
    check_fps(numerator / denominator)
}

impl Sample {
    pub fn recording_name(&self) -> String {
        let path = if self.path.is_dir() { resolve_path(&self.path) } else { self.path.with_extension("") };
        self.recording.clone().unwrap_or_else(|| get_file_name(&path))
    }

    /// Marks the sample as invalid. An earlier `reason` is kept.
    pub fn reject(&mut self, reason: String) {
        self.error.get_or_insert(reason);
    }

    /// Fails if the sample was rejected.
    pub fn require_valid(&self) -> Result<()> {
        self.error.as_ref().map_or(Ok(()), |error| bail!("{error}"))
    }

    pub fn create_diagnostic(&self, severity: Severity, message: String) -> Diagnostic {
        let location = Some(self.origin.clone()).filter(|origin| !origin.is_empty());
        Diagnostic { severity, clip: Some(self.id.to_string()), location, message }
    }
}
