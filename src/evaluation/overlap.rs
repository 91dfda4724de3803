//! A model's training subjects, which must not be used to evaluate it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::dataset::ClipId;
use crate::features::Row;
use crate::formatting::format_list;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TrainingSubjects {
    people: Vec<TrainingSubject>,
    /// Content fingerprints, which are invariant to renaming and copying.
    recordings: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct TrainingSubject {
    dataset: String,
    subject: String,
}

/// Whether a model was trained on a clip's person or recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum TrainingOverlap {
    #[serde(rename = "no")]
    Unseen,
    /// The model's format doesn't store its training subjects.
    #[serde(rename = "unknown")]
    Unchecked,
    /// The recording was not in the training set, but its subject is unknown.
    #[serde(rename = "unnamed")]
    Unnamed,
    #[serde(rename = "yes")]
    Seen,
}

impl TrainingSubjects {
    pub(crate) fn from_rows(rows: &[Row]) -> Self {
        let people: BTreeMap<_, _> = rows.iter().map(|row| (row.id.person_key(), &row.id)).collect();
        let to_subject = |id: &ClipId| TrainingSubject { dataset: id.dataset.clone(), subject: id.subject.clone() };
        Self {
            people: people.into_values().map(to_subject).collect(),
            recordings: rows.iter().filter_map(|row| Some(row.fingerprint.as_ref()?.recording.clone())).collect(),
        }
    }

    /// The overlap for the recording with the fingerprint `recording`, which is listed under `ids`.
    pub(crate) fn find_overlap<'a>(&self, ids: impl Iterator<Item = &'a ClipId>, recording: &str) -> TrainingOverlap {
        let named_ids = Vec::from_iter(ids.filter(|id| !id.subject.is_empty()));
        let is_member = |id: &ClipId| {
            self.people
                .iter()
                .any(|subject| id.may_be_same_person(&ClipId::new(&subject.dataset, &subject.subject, "")))
        };
        match (
            self.recordings.contains(recording) || named_ids.iter().copied().any(is_member),
            self.recordings.is_empty(),
        ) {
            (true, _) => TrainingOverlap::Seen,
            // Features of format 1 name their people, but not their recordings.
            (false, true) => TrainingOverlap::Unchecked,
            (false, false) if named_ids.is_empty() => TrainingOverlap::Unnamed,
            (false, false) => TrainingOverlap::Unseen,
        }
    }
}

impl TrainingOverlap {
    pub(crate) const UNCHECKED_WARNING: &str = "The model has no complete list of its training subjects, so it is unchecked that these \
        subjects are held out. Extract and train again to enable the check.";

    pub(crate) const UNNAMED_ERROR: &str = "the model was run without the people's names, so it may have been trained on them; \
                                      run it on a manifest with a `subject` column";

    /// Parses a cell of the column `trained_on`, which other programs' files lack.
    pub(crate) fn from_cell(cell: &str) -> Self {
        match cell.to_lowercase().as_str() {
            "" | "no" | "false" => Self::Unseen,
            "unknown" => Self::Unchecked,
            "unnamed" => Self::Unnamed,
            _ => Self::Seen,
        }
    }

    /// The reason why the `overlapping` clips or recordings are not scored.
    pub(crate) fn format_error(overlapping: &[String]) -> String {
        format!(
            "the model was trained on the people or the recordings of {}; `morf evaluate --loso` evaluates those without leakage, \
             and other people of the same names need another `dataset`",
            format_list(overlapping, 3)
        )
    }
}
