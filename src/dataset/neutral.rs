//! The user-specified source of a person's neutral face.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::time_format::{TimeFormat, TimeUnit, parse_clock_time};

#[derive(Clone, Debug, PartialEq)]
pub enum Neutral {
    /// Start and end time within the recording.
    Seconds([f64; 2]),
    /// An image or a video.
    File(PathBuf),
}

impl Neutral {
    /// Parses `2-5` and `1:02-1:05.5`. Any other text is a file name, which `resolve_path` resolves.
    pub fn parse(text: &str, resolve_path: impl FnOnce(&str) -> PathBuf) -> Result<Self> {
        let is_interval = |(start, end): &(&str, &str)| parse_clock_time(start).and(parse_clock_time(end)).is_some();
        let Some((start, end)) = text.split_once(['-', '–']).filter(is_interval) else {
            let path = resolve_path(text);
            ensure!(path.is_file(), "the neutral `{text}` is neither seconds, such as 2-5, nor an image or a video");
            return Ok(Self::File(path));
        };
        let parse_time = |time| TimeFormat::default().parse(time, TimeUnit::Seconds, "neutral");
        let (start_s, end_s) = (parse_time(start)?, parse_time(end)?);
        ensure!(start_s <= end_s, "the neutral `{text}` ends before it begins");
        Ok(Self::Seconds([start_s, end_s]))
    }
}

impl fmt::Display for Neutral {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Seconds([start_s, end_s]) => write!(f, "{start_s}-{end_s}"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}
