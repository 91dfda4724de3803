//! Checks that no subject is in both the training and the test set of a fold. All training and evaluation uses it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use ndarray::ArrayView1;

use crate::dataset::{ClipFingerprint, normalize_name, require_unambiguous_subjects};
use crate::features::Row;

/// Equal rows with at least this many distinct values are not equal by chance.
const MIN_DISTINCT_VALUES: usize = 8;

/// The clips of one evaluation. `values` is empty before extraction.
#[derive(Default)]
pub struct LeakageCheck<'lhs> {
    pub rows: Vec<&'lhs Row>,
    pub values: Vec<ArrayView1<'lhs, f32>>,
}

/// A clip whose face or feature vector also occurs under another subject.
pub struct Leak {
    pub row: usize,
    pub reason: String,
}

impl LeakageCheck<'_> {
    pub fn require_no_leak(&self) -> Result<()> {
        require_unambiguous_subjects(self.rows.iter().map(|row| &row.id))?;
        let Some(Leak { row, reason }) = self.find_leaks().into_iter().next() else { return Ok(()) };
        bail!("duplicate clip: {} {reason}", self.rows[row].id)
    }

    /// Fails if the test set, which starts at the row `test_start`, shares a subject with the preceding rows.
    pub fn require_held_out(&self, test_start: usize) -> Result<()> {
        let (training, test) = self.rows.split_at(test_start);
        let person_keys: HashSet<_> = training.iter().map(|row| row.id.person_key()).collect();
        for Row { id, .. } in test {
            ensure!(
                !person_keys.contains(&id.person_key()),
                "the subject {} is in both the training and the test set; if these are two people, give the sets \
                 different names in a `dataset` column",
                id.subject
            );
        }
        self.require_no_leak()
    }

    /// The subject names that occur in several unpublished datasets, which may be sessions of one study.
    pub fn find_duplicate_names(&self) -> Vec<String> {
        let mut datasets = BTreeMap::<_, (&String, BTreeSet<_>)>::new();
        for id in self.rows.iter().map(|row| &row.id).filter(|id| id.corpus().is_none()) {
            datasets
                .entry(normalize_name(&id.subject))
                .or_insert((&id.subject, BTreeSet::new()))
                .1
                .insert(id.person_key());
        }
        datasets.into_values().filter(|(_, person_keys)| person_keys.len() > 1).map(|(name, _)| name.clone()).collect()
    }

    pub fn find_leaks(&self) -> Vec<Leak> {
        let person_keys: Vec<_> = self.rows.iter().map(|row| row.id.person_key()).collect();
        let pairs =
            self.find_shared_faces().into_iter().map(|pair| (pair, "shows the same face of the same recording as"));
        let pairs = pairs.chain(
            self.find_duplicate_features()
                .into_iter()
                .map(|pair| (pair, "has the same features, and so the same frames, as")),
        );
        let mut find_leaks: Vec<Leak> = pairs
            .filter(|([lhs, rhs], _)| person_keys[*lhs] != person_keys[*rhs])
            .map(|([lhs, rhs], relation)| {
                let reason =
                    format!("{relation} {}, which is listed under another subject", self.rows[lhs.min(rhs)].id);
                Leak { row: lhs.max(rhs), reason }
            })
            .collect();
        find_leaks.sort_by_key(|leak| leak.row);
        find_leaks.dedup_by_key(|leak| leak.row);
        find_leaks
    }

    /// Pairs each clip with the first one of its face and recording. A clip without a `person` may show any face, so it
    /// is paired with the first clip of each face of its recording.
    fn find_shared_faces(&self) -> Vec<[usize; 2]> {
        let (mut first_rows, mut pairs) = (HashMap::<_, BTreeMap<_, usize>>::new(), Vec::new());
        for (row, clip) in self.rows.iter().enumerate() {
            let Some(ClipFingerprint { recording, person, .. }) = &clip.fingerprint else { continue };
            let faces = first_rows.entry(recording).or_default();
            let matching_faces =
                faces.iter().filter(|(other, _)| person.zip(**other).is_none_or(|(lhs, rhs)| lhs == rhs));
            pairs.extend(matching_faces.map(|(_, &first_row)| [first_row, row]));
            faces.entry(*person).or_insert(row);
        }
        pairs
    }

    /// Pairs each clip with the first one that has an identical feature vector.
    fn find_duplicate_features(&self) -> Vec<[usize; 2]> {
        let (mut first_rows, mut pairs) = (HashMap::new(), Vec::new());
        for (row, values) in self.values.iter().enumerate() {
            let first = *first_rows.entry(values.mapv(f32::to_bits)).or_insert(row);
            let count_distinct = || values.iter().map(|value| value.to_bits()).collect::<HashSet<_>>().len();
            pairs.extend((first != row && count_distinct() >= MIN_DISTINCT_VALUES).then_some([first, row]));
        }
        pairs
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;

    use ndarray::aview1;

    use super::*;
    use crate::dataset::ClipId;

    /// A `face` of 0 is unspecified.
    fn build_row(subject: &str, recording: &str, face: usize) -> Row {
        let fingerprint =
            ClipFingerprint { recording: recording.into(), person: NonZeroUsize::new(face), first: 1, last: 9 };
        Row { fingerprint: Some(fingerprint), ..Row::new(ClipId::new("", subject, recording), "joy") }
    }

    fn find_leaking_rows(rows: &[Row], values: &[[f32; MIN_DISTINCT_VALUES]]) -> Vec<usize> {
        let check =
            LeakageCheck { rows: rows.iter().collect(), values: values.iter().map(|row| aview1(row)).collect() };
        check.find_leaks().iter().map(|leak| leak.row).collect()
    }

    #[test]
    fn shared_recording_leaks_unless_faces_differ() {
        for ([lhs, rhs], expected) in [([0, 0], &[1][..]), ([1, 1], &[1]), ([0, 2], &[1]), ([1, 2], &[])] {
            let rows = [build_row("s1", "video", lhs), build_row("s2", "video", rhs)];
            assert_eq!(find_leaking_rows(&rows, &[]), expected, "faces {lhs} and {rhs}");
        }
    }

    #[test]
    fn equal_features_leak_across_subjects_unless_constant() {
        let rows = [build_row("s1", "a", 0), build_row("s1", "b", 0), build_row("s2", "c", 0)];
        assert_eq!(find_leaking_rows(&rows, &[std::array::from_fn(|column| column as f32); 3]), [2]);
        assert!(find_leaking_rows(&rows, &[[0.0; MIN_DISTINCT_VALUES]; 3]).is_empty());
    }

    #[test]
    fn test_set_must_not_contain_training_subjects() {
        let rows = [build_row("s1", "a", 0), build_row("s2", "b", 0), build_row("s2", "c", 0)];
        let check = LeakageCheck { rows: rows.iter().collect(), values: Vec::new() };
        check.require_held_out(1).unwrap();
        assert!(check.require_held_out(2).unwrap_err().to_string().contains("s2 is in both"));
    }
}
