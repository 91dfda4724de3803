//! Clip identifiers, and the normalization of subject, clip and class names.

use std::collections::{HashMap, HashSet};
use std::fmt;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::Corpus;

/// The default `dataset`, for manifests and feature files without one.
const UNNAMED_DATASET: &str = "custom";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClipId {
    pub dataset: String,
    pub subject: String,
    pub clip: String,
}

/// Identifies a person: dataset, length of the subject name, and subject name. The length sorts s2 before s10.
pub(crate) type PersonKey = (String, usize, String);

impl ClipId {
    pub fn new(dataset: &str, subject: &str, clip: &str) -> Self {
        let dataset = if dataset.is_empty() { UNNAMED_DATASET } else { dataset };
        Self { dataset: dataset.into(), subject: subject.into(), clip: clip.into() }
    }

    /// Subjects of different datasets are distinct, except across SMIC's cameras and across SAMM and SAMM Long Videos.
    pub fn person_key(&self) -> PersonKey {
        let group = self.corpus().map_or_else(|| normalize_name(&self.dataset), |corpus| corpus.subject_group().into());
        let subject = self.normalize_subject(&self.subject);
        (group, subject.len(), subject)
    }

    /// Published datasets write the same subject as `sub01` in directory names and as `1` in sheets.
    fn normalize_subject(&self, subject: &str) -> String {
        let key = normalize_name(subject);
        let (prefix, number) = key.split_at(key.find(|character: char| character.is_ascii_digit()).unwrap_or(0));
        let has_standard_prefix =
            ["", "s", "sub", "subj", "subject", "spno"].contains(&prefix.trim_end_matches(['_', '-', '.']));
        match number.parse::<u32>() {
            Ok(number) if has_standard_prefix && self.corpus().is_some() => number.to_string(),
            _ => key,
        }
    }

    /// A subject without a dataset matches a subject of the same name in any dataset.
    pub fn may_be_same_person(&self, other: &Self) -> bool {
        let has_same_subject = |with_dataset: &Self, without_dataset: &Self| {
            !without_dataset.has_named_dataset()
                && with_dataset.normalize_subject(&with_dataset.subject)
                    == with_dataset.normalize_subject(&without_dataset.subject)
        };
        !self.subject.is_empty()
            && (self.person_key() == other.person_key()
                || has_same_subject(self, other)
                || has_same_subject(other, self))
    }

    pub fn has_named_dataset(&self) -> bool {
        self.dataset != UNNAMED_DATASET
    }

    /// The normalized dataset, subject and clip name.
    pub fn key(&self) -> [String; 3] {
        let corpus = self.corpus().filter(|corpus| !corpus.has_several_cameras());
        let dataset = corpus.map_or_else(|| normalize_name(&self.dataset), |corpus| corpus.title.into());
        [dataset, self.normalize_subject(&self.subject), normalize_clip_name(&self.clip)]
    }

    /// Whether `name` is this clip's `subject/clip` or `clip`.
    pub fn matches_name(&self, name: &str) -> bool {
        let matches_qualified_name = |(subject, clip)| Self::new(&self.dataset, subject, clip).key() == self.key();
        normalize_clip_name(name) == normalize_clip_name(&self.clip)
            || name.split_once('/').is_some_and(matches_qualified_name)
    }

    pub fn require_subject(&self) -> Result<()> {
        ensure!(!self.subject.is_empty(), "{self} has no subject, which cross-validation folds require");
        Ok(())
    }

    pub fn require_label(&self, label: &str) -> Result<()> {
        ensure!(!label.is_empty(), "{self} has no label");
        Ok(())
    }

    pub fn corpus(&self) -> Option<&'static Corpus> {
        Corpus::from_dataset_name(&self.dataset)
    }
}

impl fmt::Display for ClipId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.subject.is_empty() { f.write_str(&self.clip) } else { write!(f, "{}/{}", self.subject, self.clip) }
    }
}

/// Fails if a subject name occurs both with and without a dataset: treating one person as two would leak across folds.
pub(crate) fn require_unambiguous_subjects<'a>(ids: impl Iterator<Item = &'a ClipId> + Clone) -> Result<()> {
    let without_dataset: HashSet<&str> =
        ids.clone().filter(|id| !id.has_named_dataset()).map(|id| id.subject.as_str()).collect();
    let (mut ids_with_dataset, mut keys) = (ids.filter(|id| id.has_named_dataset()), HashMap::new());
    let has_same_subject = |id: &&'a ClipId| {
        let normalize_subjects =
            || without_dataset.iter().map(|subject| id.normalize_subject(subject)).collect::<HashSet<_>>();
        keys.entry(id.corpus().is_some())
            .or_insert_with(normalize_subjects)
            .contains(&id.normalize_subject(&id.subject))
    };
    let Some(ClipId { dataset, subject, .. }) = ids_with_dataset.find(has_same_subject) else { return Ok(()) };
    bail!(
        "the subject {subject} comes with the dataset `{dataset}` and also with none; fill in a `dataset` column on \
         every row, with `{dataset}` for the same people and another name for others"
    )
}

/// Normalizes letter case, Unicode form, whitespace, leading zeros, and a trailing `.` or `.0`, all of which retyping
/// or a spreadsheet may change. Treating `S01` and `s1` as two subjects would put one person in the training and the
/// test set.
pub(crate) fn normalize_name(name: &str) -> String {
    let name: String = name.nfkc().collect();
    let name = name.trim().trim_end_matches('.');
    let name = name.strip_suffix(".0").filter(|integer_part| integer_part.parse::<i64>().is_ok()).unwrap_or(name);
    let characters: Vec<char> = name.to_lowercase().chars().collect();
    let mut key = String::new();
    for (index, &character) in characters.iter().enumerate() {
        let is_digit_at =
            |index: Option<usize>| index.and_then(|index| characters.get(index)).is_some_and(char::is_ascii_digit);
        // Zeros after a decimal separator, and whitespace between digits, are significant.
        let is_in_number = key.ends_with(|last: char| last.is_ascii_digit() || last == '.' || last == ',');
        let is_padding = character == '0' && !is_in_number && is_digit_at(Some(index + 1));
        let separates_numbers = is_digit_at(index.checked_sub(1)) && is_digit_at(Some(index + 1));
        if !is_padding && (!character.is_whitespace() || separates_numbers) {
            key.push(character);
        }
    }
    key
}

/// Like [`normalize_name`], but zeros inside a name are significant: `EP01_2` and `EP01_02` may be different clips.
pub(crate) fn normalize_clip_name(name: &str) -> String {
    if name.parse::<f64>().is_ok() { normalize_name(name) } else { name.to_lowercase() }
}

/// Replaces each name with the first spelling that has the same [`normalize_name`].
pub(crate) fn normalize_spelling<'a>(names: impl IntoIterator<Item = &'a mut String>) {
    let mut spellings = HashMap::new();
    for name in names {
        name.clone_from(spellings.entry(normalize_name(name)).or_insert_with(|| name.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalize_name_ignores_padding_and_case() {
        for (a, b) in
            [("006", "6"), ("S01", " s1"), ("6.0", "06"), ("EP02_01f", "ep2_1F"), ("00", "0"), ("Zoë.", "ｚoe\u{308}")]
        {
            assert_eq!(normalize_name(a), normalize_name(b));
        }
        for (a, b) in [
            ("10", "1"),
            ("s100", "s10"),
            ("1.05", "1.5"),
            ("101", "11"),
            ("0,05", "0,5"),
            ("1 12", "11 2"),
            ("65+", "65"),
        ] {
            assert_ne!(normalize_name(a), normalize_name(b));
        }
    }
}
