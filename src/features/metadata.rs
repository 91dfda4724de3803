//! The JSON sidecar of a feature file: how its rows were extracted, and which clips were skipped.

use std::{fmt, str::FromStr};

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::{Extraction, Revisions, RowMetadata};
use crate::dataset::{Apex, ClassMap, ClipId, Dataset, Layout, Sample, Task};
use crate::io::compute_fingerprint;

pub(crate) const FORMAT: u32 = 3;
const MAX_SHARDS: usize = 100_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FeatureMetadata {
    pub format: u32,
    /// The version that wrote it.
    pub morf: String,
    pub settings: Extraction,
    /// Absent in formats 1 and 2; see [`FeatureMetadata::revisions`].
    pub(crate) revisions: Option<Revisions>,
    /// The data on which the settings were chosen.
    pub selected_on: Vec<String>,
    /// The command line that wrote it. Absent in format 1.
    pub command: Option<String>,
    pub source: SourceMetadata,
    /// The clips' frame rate, if they share one.
    pub fps: Option<f64>,
    /// The number of clips without an annotated onset, of which all frames were used. Absent in format 1.
    #[serde(rename = "unmarked")]
    pub unannotated_count: Option<usize>,
    pub shard: Option<Shard>,
    #[serde(rename = "left_out")]
    pub skipped: Vec<SkippedClip>,
    pub repairs: Vec<String>,
    /// The clips that have a row.
    pub clips: Vec<RowMetadata>,
}

/// Describes the complete sample list, of which a shard is a subset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceMetadata {
    pub layout: String,
    pub sheet: Option<String>,
    pub task: Task,
    pub classes: ClassMap,
    pub samples: usize,
    /// A hash of the samples' names, labels and frame annotations.
    pub fingerprint: String,
    /// The frame rate that the layout, the manifest or the user gave the first sample.
    pub stated_fps: Option<f64>,
    /// For a shard, a fingerprint of the face networks and of every sample's frame rate and person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SkippedClip {
    #[serde(flatten)]
    pub id: ClipId,
    #[serde(rename = "cause")]
    pub reason: String,
}

impl fmt::Display for SkippedClip {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.id, self.reason)
    }
}

impl FeatureMetadata {
    /// The metadata of an empty table.
    pub fn new(settings: &Extraction, source: SourceMetadata) -> Self {
        Self {
            format: FORMAT,
            morf: crate::VERSION.into(),
            settings: settings.clone(),
            revisions: Some(Revisions::current(&settings.descriptors)),
            selected_on: Vec::new(),
            command: None,
            source,
            fps: None,
            unannotated_count: None,
            shard: None,
            skipped: Vec::new(),
            repairs: Vec::new(),
            clips: Vec::new(),
        }
    }

    pub fn revisions(&self) -> Revisions {
        self.revisions.clone().unwrap_or_else(|| Revisions::from_format(self.format, &self.settings.descriptors))
    }

    pub fn count_unannotated_clips(&self) -> usize {
        let is_trimmed = Layout::from_name(&self.source.layout).is_some_and(|layout| layout.is_trimmed);
        self.unannotated_count.unwrap_or(if is_trimmed { self.clips.len() } else { 0 })
    }
}

/// The first of `frame_rates`, if all are known and within 1% of it, as 29.97 and 30 are.
pub(crate) fn find_common_fps(frame_rates: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    let mut frame_rates = frame_rates.into_iter();
    let first = frame_rates.next()??;
    frame_rates.all(|rate| rate.is_some_and(|rate| (rate / first - 1.0).abs() < 0.01)).then_some(first)
}

/// The text that [`SourceMetadata::fingerprint`] hashes. Released files hold that hash, so this text must never change.
fn encode_sample(Sample { id, label, annotations, .. }: &Sample) -> String {
    let apex = match &annotations.apex {
        Apex::Unmarked => "Unmarked".into(),
        Apex::At(frame) => format!("At({frame})"),
        Apex::Unreadable(text) => format!("Unreadable({text:?})"),
    };
    format!("{id} {label} Marks {{ onset: {:?}, apex: {apex}, offset: {:?} }}", annotations.onset, annotations.offset)
}

impl SourceMetadata {
    pub fn from_dataset(dataset: &Dataset) -> Self {
        Self {
            layout: dataset.layout.to_string(),
            sheet: dataset.sheets.first().and_then(|path| path.file_name()).map(|name| name.to_string_lossy().into()),
            task: dataset.task,
            classes: dataset.classes.clone(),
            samples: dataset.samples.len(),
            fingerprint: compute_fingerprint(dataset.samples.iter().map(encode_sample).flat_map(String::into_bytes)),
            stated_fps: dataset.samples.first().and_then(|sample| sample.fps),
            options: None,
        }
    }
}

/// Part `number` of `count`, from 1: every `count`th sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    pub number: usize,
    pub count: usize,
}

impl Shard {
    /// The `items` that belong to `shard`, or all of them for `None`.
    pub fn select<T>(shard: Option<Self>, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        let Self { number, count } = shard.unwrap_or(Self { number: 1, count: 1 });
        items.into_iter().skip(number - 1).step_by(count)
    }
}

/// A CSV cell has the form `3 of 8`, since a spreadsheet would convert `3/8` to a date.
impl Shard {
    pub fn to_cell(self) -> String {
        format!("{} of {}", self.number, self.count)
    }

    pub fn from_cell(cell: &str) -> Option<Self> {
        cell.to_lowercase().replace(" of ", "/").parse().ok()
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let shard =
            text.split_once('/').and_then(|(k, n)| Some(Self { number: k.parse().ok()?, count: n.parse().ok()? }));
        shard
            .filter(|shard| (1..=shard.count).contains(&shard.number) && shard.count <= MAX_SHARDS)
            .with_context(|| format!("a shard is K/N with K from 1 to N, and N up to {MAX_SHARDS}"))
    }
}

impl TryFrom<String> for Shard {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        format!("{}/{}", shard.number, shard.count)
    }
}

#[test]
fn sample_encoding_matches_released_files() {
    let encode = |apex| {
        let annotations = crate::dataset::FrameAnnotations { onset: Some(3), apex, offset: None };
        let id = ClipId::new("", "s1", "c1");
        encode_sample(&Sample { id, label: "joy".into(), annotations, ..Sample::default() })
    };
    assert_eq!(encode(Apex::At(8)), "s1/c1 joy Marks { onset: Some(3), apex: At(8), offset: None }");
    assert_eq!(encode(Apex::Unmarked), "s1/c1 joy Marks { onset: Some(3), apex: Unmarked, offset: None }");
    assert!(encode(Apex::Unreadable("/".into())).contains(r#"apex: Unreadable("/"), "#));
}
