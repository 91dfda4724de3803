//! Verifies a table against its metadata, with checksums that tolerate rounding by Excel, pandas or R.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use ndarray::ArrayView1;
use serde::{Deserialize, Serialize};

use super::{FeatureTable, Row, SkippedClip};
use crate::dataset::{ClipFingerprint, ClipId, normalize_name};

/// The tolerance as a fraction of the row's Euclidean norm. It admits rounding, and distinguishes different runs.
const RELATIVE_TOLERANCE: f64 = 1e-3;

/// The metadata of one row. Format 1 has only `id`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowMetadata {
    #[serde(flatten)]
    pub id: ClipId,
    pub label: Option<String>,
    #[serde(rename = "footprint")]
    pub fingerprint: Option<ClipFingerprint>,
    pub checksums: Option<[f32; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub units: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coding: Option<String>,
}

/// Three signed sums of `values`. The signs are bits of the Fibonacci hash of the column number.
fn compute_checksums(values: ArrayView1<f32>) -> [f64; 3] {
    [31, 27, 23].map(|bit| {
        let is_positive = |column: u32| (column.wrapping_mul(0x9e37_79b9) >> bit) & 1 == 0;
        values.iter().zip(1..).map(|(&value, column)| f64::from(if is_positive(column) { value } else { -value })).sum()
    })
}

impl RowMetadata {
    pub fn new(row: &Row, values: ArrayView1<f32>) -> Self {
        let Row { id, label, fingerprint, units, coding, .. } = row.clone();
        Self {
            id,
            label: Some(label),
            fingerprint,
            units,
            coding,
            checksums: Some(compute_checksums(values).map(|sum| sum as f32)),
        }
    }

    fn matches_checksums(&self, values: ArrayView1<f32>) -> bool {
        let tolerance = RELATIVE_TOLERANCE * f64::from(values.dot(&values)).sqrt();
        let is_close = |(stored, sum): (f32, f64)| (f64::from(stored) - sum).abs() <= tolerance;
        self.checksums.is_none_or(|stored| stored.into_iter().zip(compute_checksums(values)).all(is_close))
    }
}

/// Omits the dataset, which users may edit to distinguish two groups of subjects.
fn to_lookup_key(id: &ClipId) -> [String; 3] {
    ClipId::new("", &id.subject, &id.clip).key()
}

impl FeatureTable {
    /// Verifies each row, copies its metadata into it, and adds missing rows to `skipped`.
    pub(super) fn verify_rows(&mut self) -> Result<()> {
        let Some(metadata) = &mut self.metadata else { return Ok(()) };
        let mut indices_by_key = HashMap::<_, Vec<usize>>::new();
        metadata
            .clips
            .iter()
            .enumerate()
            .for_each(|(index, clip)| indices_by_key.entry(to_lookup_key(&clip.id)).or_default().push(index));
        let (mut is_present, mut person_keys) = (vec![false; metadata.clips.len()], HashMap::new());
        for (row, values) in self.rows.iter_mut().zip(self.values.outer_iter()) {
            let id = &row.id;
            let candidates =
                indices_by_key.get(&to_lookup_key(id)).with_context(|| format!("{id} was added or renamed"))?;
            let matching = candidates.iter().filter(|&&index| metadata.clips[index].matches_checksums(values));
            let &index = matching
                .max_by_key(|&&index| metadata.clips[index].id.key() == id.key())
                .with_context(|| format!("the values of {id} were edited, or are from another run"))?;
            let stored = &metadata.clips[index];
            if let Some(label) = &stored.label {
                ensure!(
                    normalize_name(label) == normalize_name(&row.label),
                    "the label of {id} was `{label}`, and is `{}`",
                    row.label
                );
            }
            let person = person_keys.entry(stored.id.person_key()).or_insert_with(|| id.person_key());
            ensure!(*person == id.person_key(), "the subject {} now has two datasets", id.subject);
            (is_present[index], row.fingerprint) = (true, stored.fingerprint.clone());
            // A `units` column in the table takes precedence over the metadata.
            (row.units, row.coding) = (row.units.take().or(stored.units.clone()), stored.coding.clone());
        }
        let missing = metadata.clips.iter().zip(is_present).filter(|(_, is_present)| !is_present);
        let reason = "its row is no longer in the file";
        metadata.skipped.extend(missing.map(|(clip, _)| SkippedClip { id: clip.id.clone(), reason: reason.into() }));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, aview1};

    use super::*;

    #[test]
    fn checksum_signs_match_released_files() {
        assert_eq!(compute_checksums(aview1(&[1.0, 10.0, 100.0, 1000.0])), [909.0, -1111.0, -1089.0]);
    }

    #[test]
    fn checksums_accept_rounding_and_reject_edits() {
        let values = Array1::from_shape_fn(64, |column| (column as f32).sin());
        let metadata = RowMetadata::new(&Row::new(ClipId::new("", "s1", "c1"), "joy"), values.view());
        assert!(metadata.matches_checksums(values.mapv(|value| (value * 1e4).round() / 1e4).view()));
        let mut edited = values.clone();
        edited[7] += 0.1;
        assert!(!metadata.matches_checksums(edited.view()));
    }
}
