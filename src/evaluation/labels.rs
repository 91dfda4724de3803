//! Encodes each row's class and subject as an index.

use anyhow::{Result, ensure};
use ndarray::{Array2, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use super::CountTable;
use crate::dataset::normalize_name;
use crate::features::Row;

/// The kernel matrix grows with the square of the clips.
pub(crate) const MAX_CLIPS: usize = 20_000;
const _: () = assert!(MAX_CLIPS < super::svm::MAX_ROW as usize);

const MAX_CLASSES: usize = 100;

pub(super) fn check_class_count(class_count: usize) -> Result<()> {
    ensure!(class_count <= MAX_CLASSES, "{class_count} classes exceed the limit of {MAX_CLASSES}");
    Ok(())
}

/// Returns the first row of each distinct key in sorted order, and each row's index into that list.
fn encode_keys<K: Ord + Clone>(keys: &[K]) -> (Vec<usize>, Vec<usize>) {
    let mut first_rows: Vec<usize> = (0..keys.len()).collect();
    first_rows.sort_by_key(|&row| &keys[row]);
    first_rows.dedup_by_key(|row| &keys[*row]);
    let key_indices = keys.iter().map(|key| first_rows.partition_point(|&row| keys[row] < *key)).collect();
    (first_rows, key_indices)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    /// Each clip's one class, such as its emotion
    #[default]
    Classes,
    /// Each action unit, as present or absent
    Units,
}

#[derive(Clone)]
pub struct Labels {
    /// Each row's index in the input. Rows are sorted by name, so that no result depends on the input order.
    pub input_indices: Vec<usize>,
    pub class_indices: Vec<usize>,
    pub subject_indices: Vec<usize>,
    pub classes: Vec<String>,
    pub subjects: Vec<String>,
}

impl Labels {
    /// For `Target::Units`, all rows have one unnamed class.
    pub(crate) fn from_rows(input: &[Row], target: Target) -> Result<Self> {
        let get_class_key = |row: &Row| {
            if target == Target::Classes {
                row.id.require_label(&row.label).map(|()| normalize_name(&row.label))
            } else {
                Ok(String::new())
            }
        };
        ensure!(input.len() <= MAX_CLIPS, "{} clips exceed the limit of {MAX_CLIPS} that can be scored", input.len());
        let mut input_indices: Vec<usize> = (0..input.len()).collect();
        input_indices.sort_by_cached_key(|&index| (input[index].id.person_key(), input[index].id.key()));
        let rows: Vec<&Row> = input_indices.iter().map(|&index| &input[index]).collect();
        let (classes, class_indices) =
            encode_keys(&rows.iter().map(|row| get_class_key(row)).collect::<Result<Vec<_>>>()?);
        let (subjects, subject_indices) = encode_keys(&rows.iter().map(|row| row.id.person_key()).collect::<Vec<_>>());
        check_class_count(classes.len())?;
        let has_several_datasets = rows.iter().any(|row| row.id.person_key().0 != rows[0].id.person_key().0);
        let format_subject = |row: &Row| {
            if has_several_datasets { format!("{} {}", row.id.dataset, row.id.subject) } else { row.id.subject.clone() }
        };
        Ok(Self {
            classes: classes.iter().map(|&row| rows[row].label.clone()).collect(),
            subjects: subjects.iter().map(|&row| format_subject(rows[row])).collect(),
            input_indices,
            class_indices,
            subject_indices,
        })
    }

    /// Like `from_rows`, and requires enough subjects and classes for leave-one-subject-out.
    pub fn for_loso(input: &[Row], target: Target) -> Result<Self> {
        let labels = Self::from_rows(input, target)?;
        ensure!(!input.is_empty(), "there are no clips to score");
        ensure!(
            labels.subjects.len() > 1,
            "all clips are of one subject, {}; leave-one-subject-out requires at least two",
            labels.subjects[0]
        );
        ensure!(
            labels.classes.len() > 1 || target == Target::Units,
            "all clips are of one class, {}; a classifier requires at least two",
            labels.classes[0]
        );
        Ok(labels)
    }

    /// Reorders `values` from the input order to that of the labels.
    pub fn reorder_rows(&self, values: ArrayView2<f32>) -> Array2<f32> {
        values.select(Axis(0), &self.input_indices).as_standard_layout().into_owned()
    }

    /// Splits ascending `rows` into runs of one subject.
    pub fn group_by_subject<'a>(&'a self, rows: &'a [usize]) -> impl Iterator<Item = &'a [usize]> {
        rows.chunk_by(|&a, &b| self.subject_indices[a] == self.subject_indices[b])
    }

    pub fn count_by_subject(&self, rows: &[usize], predicted: &[usize]) -> Vec<CountTable> {
        let count_rows = |rows: &[usize]| {
            CountTable::new(self.classes.len(), rows.iter().map(|&row| ([self.class_indices[row]], [predicted[row]])))
        };
        self.group_by_subject(rows).map(count_rows).collect()
    }

    /// The leave-one-subject-out folds, as lists of held-out subjects.
    pub fn list_loso_folds(&self) -> Vec<Vec<usize>> {
        (0..self.subjects.len()).map(|subject| vec![subject]).collect()
    }

    pub fn subject_rows(&self, subject: usize) -> impl Iterator<Item = usize> {
        (0..self.input_indices.len()).filter(move |&row| self.subject_indices[row] == subject)
    }
}
