//! Warnings and errors on incomplete data and on selection bias.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::dataset::{ClipId, normalize_name};
use crate::features::{Row, SkippedClip};
use crate::formatting::format_lines;

/// Fails if any clip is `missing`, unless `skip_bad`: metrics on a subset are not comparable with the dataset's.
pub(crate) fn require_complete_data(missing: Vec<String>, skip_bad: bool) -> Result<()> {
    ensure!(
        skip_bad || missing.is_empty(),
        "the data is incomplete; --skip-bad continues without:{}",
        format_lines(&missing)
    );
    Ok(())
}

pub(crate) fn format_skipped_warning(skipped: &[SkippedClip]) -> Option<String> {
    let lines: String = skipped.iter().map(|clip| format!("\n  {clip}")).collect();
    (!skipped.is_empty()).then(|| format!("The data is incomplete. Left out ({}):{lines}", skipped.len()))
}

/// The `selected_on` entries for `rows`: a published dataset's name, or else `dataset/subject`.
pub(crate) fn list_selection_keys(rows: &[Row]) -> BTreeSet<String> {
    rows.iter()
        .map(|Row { id, .. }| if id.corpus().is_some() { id.dataset.clone() } else { format_subject_key(id) })
        .collect()
}

fn format_subject_key(id: &ClipId) -> String {
    format!("{}/{}", id.dataset, id.subject)
}

/// A warning if any of `rows` is in `selected_on`, the data on which the settings were selected.
pub(crate) fn format_selection_bias_warning(selected_on: &[String], rows: &[Row]) -> Option<String> {
    let selection_keys: BTreeSet<String> = selected_on.iter().map(|key| normalize_name(key)).collect();
    let is_selected = |row: &&Row| {
        [row.id.dataset.clone(), format_subject_key(&row.id)]
            .iter()
            .any(|name| selection_keys.contains(&normalize_name(name)))
    };
    let dataset = &rows.iter().find(is_selected)?.id.dataset;
    Some(format!(
        "The settings were selected on this data ({dataset}), so the score is optimistic. For an unbiased score, use other subjects, or `morf sweep` for the paper's descriptor."
    ))
}
