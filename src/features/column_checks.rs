//! Rejects feature columns that leak the label or dominate the kernel.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use anyhow::{Result, bail};
use ndarray::ArrayView1;

use super::FeatureTable;
use crate::dataset::normalize_name;

/// The minimum number of rows with one value for its association with a label to count as leakage.
const MIN_VALUE_COUNT: usize = 4;
/// The maximum number of columns that are dominant together, as an onset, an apex and an offset would be.
const MAX_DOMINANT_COLUMNS: usize = 8;
/// A dominant column's mean square exceeds the sum of the smaller ones, and this multiple of their mean.
const MIN_DOMINANCE_RATIO: f64 = 20.0;
/// The factor on that limit for non-integer columns, since measurements differ in scale.
const NON_INTEGER_TOLERANCE: f64 = 10.0;
/// The weight of a column's largest square, relative to its mean square.
const OUTLIER_WEIGHT: f64 = 0.1;

impl FeatureTable {
    pub(super) fn check_feature_columns(&self) -> Result<()> {
        let labels: Vec<String> = self.rows.iter().map(|row| normalize_name(&row.label)).collect();
        let leaking_columns =
            (0..self.values.ncols()).filter(|&column| is_label_encoding(self.values.column(column), &labels));
        self.reject_columns(leaking_columns.collect(), "alone predicts the label (label leakage)")?;
        let codings: Vec<_> = self.rows.iter().map(|row| row.parse_units().unwrap_or_default().active).collect();
        for unit in codings.iter().flatten().collect::<BTreeSet<_>>() {
            let presence: Vec<bool> = codings.iter().map(|active_units| active_units.contains(unit)).collect();
            let leaking_columns =
                (0..self.values.ncols()).filter(|&column| is_label_encoding(self.values.column(column), &presence));
            self.reject_columns(
                leaking_columns.collect(),
                &format!("alone predicts action unit {unit} (label leakage)"),
            )?;
        }
        for block in &self.columns.blocks {
            let dominant_columns =
                find_dominant_columns(block.columns.clone().map(|column| (column, self.values.column(column))));
            self.reject_columns(
                dominant_columns,
                "dominates the kernel by its magnitude, as row numbers or a -999 for a missing value do",
            )?;
        }
        Ok(())
    }

    fn reject_columns(&self, columns: Vec<usize>, reason: &str) -> Result<()> {
        let names: Vec<&str> =
            columns.iter().take(MAX_DOMINANT_COLUMNS).map(|&column| &*self.columns.names[column]).collect();
        let description = match names[..] {
            [] => return Ok(()),
            [name] => format!("the column `{name}`"),
            _ => format!("each of the columns `{}`", names.join("`, `")),
        };
        bail!(
            "{description} {reason}; correct it, or exclude it with --drop-columns {}",
            shlex::try_quote(&names.join(","))?
        )
    }
}

/// Whether a few frequent values determine the label (a class index), or the label determines the value (one-hot).
fn is_label_encoding(column: ArrayView1<f32>, labels: &[impl Eq + Hash]) -> bool {
    let (mut label_by_value, mut value_by_label) = (HashMap::new(), HashMap::new());
    let (mut value_determines_label, mut label_determines_value) = (true, true);
    for (value, label) in column.iter().map(|value| value.to_bits()).zip(labels) {
        let (first_label, count) = label_by_value.entry(value).or_insert((label, 0));
        *count += 1;
        value_determines_label &= *first_label == label;
        label_determines_value &= *value_by_label.entry(label).or_insert(value) == value;
        if !value_determines_label && !label_determines_value {
            return false;
        }
    }
    let frequent_value_count = label_by_value.values().filter(|(_, count)| *count >= MIN_VALUE_COUNT).count();
    frequent_value_count >= 2
        && value_by_label.len() >= 2
        && (label_determines_value || MIN_VALUE_COUNT * label_by_value.len() <= labels.len())
}

/// A column's contribution to the kernel's dot products is proportional to its mean square.
fn find_dominant_columns<'a>(columns: impl Iterator<Item = (usize, ArrayView1<'a, f32>)>) -> Vec<usize> {
    struct ColumnWeight {
        column: usize,
        mean_square: f64,
        dominance: f64,
    }
    let compute_weight = |(column, values): (usize, ArrayView1<f32>)| {
        let squares = values.iter().map(|&value| f64::from(value).powi(2));
        let mean_square = squares.clone().sum::<f64>() / values.len() as f64;
        let tolerance = if values.iter().all(|value| value.fract() == 0.0) { 1.0 } else { NON_INTEGER_TOLERANCE };
        let peak = OUTLIER_WEIGHT * squares.fold(0.0, f64::max) / NON_INTEGER_TOLERANCE;
        ColumnWeight { column, mean_square, dominance: peak.max(mean_square / tolerance) }
    };
    let mut weights: Vec<ColumnWeight> = columns.map(compute_weight).collect();
    weights.sort_by(|a, b| b.dominance.total_cmp(&a.dominance));
    let are_dominant = |&count: &usize| {
        let remaining_weight: f64 = weights[count..].iter().map(|weight| weight.mean_square).sum();
        remaining_weight > 0.0
            && weights[count - 1].dominance
                > remaining_weight * (MIN_DOMINANCE_RATIO / (weights.len() - count) as f64).max(1.0)
    };
    let count = (1..=MAX_DOMINANT_COLUMNS.min(weights.len() / 2)).rev().find(are_dominant).unwrap_or(0);
    weights[..count].iter().map(|weight| weight.column).collect()
}
