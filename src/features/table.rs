//! The in-memory feature table, with one row per clip.

use anyhow::Result;
use ndarray::{Array2, Axis};

use super::{Columns, FeatureMetadata};
use crate::dataset::{ClipFingerprint, ClipId, Facs, Sample};
use crate::frames::Span;

#[derive(Clone, Debug)]
pub struct Row {
    pub id: ClipId,
    pub label: String,
    /// The onset, apex and offset, for a row that was just extracted.
    pub frames: Option<[u64; 3]>,
    /// Absent without metadata, and in format 1.
    pub fingerprint: Option<ClipFingerprint>,
    /// The annotated action units. `coding` has those that morf estimated without training.
    pub units: Option<String>,
    pub coding: Option<String>,
}

impl Row {
    pub fn new(id: ClipId, label: &str) -> Self {
        Self { id, label: label.into(), frames: None, fingerprint: None, units: None, coding: None }
    }

    /// Parses `units`. Returns `None` for a clip that was not coded.
    pub(crate) fn parse_units(&self) -> Option<Facs> {
        self.units.as_deref().and_then(Facs::parse)
    }

    /// The row of a `sample` that was measured on `span` of the recording with this fingerprint.
    pub(crate) fn from_sample(sample: &Sample, span: Span, recording_fingerprint: String) -> Self {
        let fingerprint = ClipFingerprint {
            recording: recording_fingerprint,
            person: sample.person,
            first: span.onset,
            last: span.offset,
        };
        Self {
            frames: Some(span.frames()),
            fingerprint: Some(fingerprint),
            units: sample.units.clone(),
            ..Self::new(sample.id.clone(), &sample.label)
        }
    }
}

#[derive(Clone, Debug)]
pub struct FeatureTable {
    pub columns: Columns,
    pub rows: Vec<Row>,
    pub values: Array2<f32>,
    /// Absent for a table from another program.
    pub metadata: Option<FeatureMetadata>,
}

impl FeatureTable {
    pub fn new(columns: Columns, rows: Vec<Row>, values: Vec<f32>, metadata: Option<FeatureMetadata>) -> Result<Self> {
        Ok(Self { values: Array2::from_shape_vec((rows.len(), columns.names.len()), values)?, columns, rows, metadata })
    }

    pub fn select_rows(&mut self, row_indices: &[usize]) {
        self.rows = row_indices.iter().map(|&index| self.rows[index].clone()).collect();
        self.values = self.values.select(Axis(0), row_indices);
    }
}
