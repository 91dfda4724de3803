//! Tasks and class mappings: which clips are included, and with which label.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{ClipId, Corpus, normalize_name};

pub(crate) const MEGC_CLASSES: [&str; 3] = ["negative", "positive", "surprise"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    /// The classes that papers usually report on the dataset
    Standard,
    /// Every labelled clip
    All,
    /// Negative, positive and surprise, as in the 2019 grand challenge
    Megc2019,
    /// The objective classes 1 to 5 of CASME II, SAMM and CAS(ME)³
    Objective,
}

#[derive(Debug, PartialEq, Eq)]
pub enum LabelMapping {
    Keep(String),
    Drop,
    /// The label is in neither list, and is probably misspelt.
    Unknown,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Task {
    /// `label` is the emotion, or for the objective task the objective class.
    pub fn map_label(self, id: &ClipId, label: &str) -> LabelMapping {
        let key = normalize_name(label);
        let filter_label = |included: &[&str], excluded: &[&str]| match key.as_str() {
            key if included.contains(&key) => LabelMapping::Keep(key.into()),
            key if excluded.contains(&key) => LabelMapping::Drop,
            _ => LabelMapping::Unknown,
        };
        match (self, id.corpus()) {
            (Self::Standard | Self::Megc2019, Some(corpus)) if corpus.has_mixed_labels && key.contains('+') => {
                LabelMapping::Drop
            }
            (Self::Standard, Some(_)) if MEGC_CLASSES.contains(&key.as_str()) => LabelMapping::Keep(key),
            (Self::Standard, Some(Corpus { standard_labels: Some(labels), .. })) => {
                filter_label(labels.included, labels.excluded)
            }
            (Self::Standard | Self::All, Some(corpus)) if key.is_empty() && corpus.requires_labels => {
                LabelMapping::Unknown
            }
            (Self::Standard | Self::All, _) => LabelMapping::Keep(label.into()),
            (Self::Objective, _) => filter_label(&["1", "2", "3", "4", "5"], &["6", "7"]),
            (Self::Megc2019, corpus) => {
                let is_same_clip = |&(subject, clip): &_| ClipId::new(&id.dataset, subject, clip).key() == id.key();
                match key.as_str() {
                    _ if corpus.is_some_and(|corpus| corpus.megc_excluded_clips.iter().any(is_same_clip)) => {
                        LabelMapping::Drop
                    }
                    key if corpus.is_some_and(|corpus| corpus.megc_excluded_labels.contains(&key)) => {
                        LabelMapping::Drop
                    }
                    "anger" | "contempt" | "disgust" | "fear" | "repression" | "sad" | "sadness" => {
                        LabelMapping::Keep("negative".into())
                    }
                    "happiness" | "happy" => LabelMapping::Keep("positive".into()),
                    _ => filter_label(&MEGC_CLASSES, &["other", "others", "tense"]),
                }
            }
        }
    }

    /// Whether the clips and labels of `other` can be derived from those of this task.
    pub fn is_superset_of(self, other: Self, corpus: Option<&Corpus>) -> bool {
        match (self, other, corpus) {
            _ if self == other => true,
            (Self::Standard | Self::All, _, None) => true,
            (_, Self::Objective, _) => false,
            (Self::All, ..) | (Self::Standard, _, Some(Corpus { standard_labels: None, .. })) => true,
            (
                Self::Standard,
                Self::Megc2019,
                Some(Corpus { standard_labels: Some(labels), megc_excluded_labels, .. }),
            ) => labels.excluded.iter().all(|label| megc_excluded_labels.contains(label)),
            _ => false,
        }
    }
}

/// User-defined classes, each with its source labels. Unlisted labels are excluded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassMap(BTreeMap<String, Vec<String>>);

impl ClassMap {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn labels(&self) -> impl Iterator<Item = &String> {
        self.0.values().flatten()
    }

    pub(super) fn check(&self) -> Result<()> {
        let mut listed_labels = BTreeSet::new();
        for (class, labels) in &self.0 {
            ensure!(
                !class.trim().is_empty() && !labels.is_empty(),
                "classes: `{class}` needs a name and at least one label"
            );
            for label in labels {
                ensure!(listed_labels.insert(normalize_name(label)), "classes: the label `{label}` is listed twice");
            }
        }
        Ok(())
    }

    pub fn apply(&self, mapping: LabelMapping) -> LabelMapping {
        match mapping {
            LabelMapping::Keep(label) if !self.is_empty() && !label.is_empty() => {
                let class = self.0.iter().find(|(_, labels)| {
                    labels.iter().any(|candidate| normalize_name(candidate) == normalize_name(&label))
                });
                class.map_or(LabelMapping::Drop, |(class, _)| LabelMapping::Keep(class.clone()))
            }
            other => other,
        }
    }
}
