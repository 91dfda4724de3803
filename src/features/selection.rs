//! Selects the feature columns of a table.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use regex_lite::{Regex, escape};

use super::columns::LEADING_COLUMNS;
use crate::dataset::Diagnostic;
use crate::descriptor::{MAX_FEATURES, find_column_block};
use crate::io::{Sheet, normalize_header};

/// Column name patterns, in which `*` is a wildcard.
#[derive(Clone, Debug, Default)]
pub(crate) struct ColumnSelection {
    /// If empty, the features are morf's columns if the table has any, and otherwise all non-metadata columns.
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

pub(super) struct SelectedColumns {
    /// Each feature's name in lower case, and its column.
    pub features: Vec<(String, usize)>,
    /// One for each automatic exclusion.
    pub diagnostics: Vec<Diagnostic>,
}

/// Returns a predicate on column names. Fails if one of `patterns` matches none of `names`.
fn compile_patterns(patterns: &[String], names: &[(String, usize)]) -> Result<impl Fn(&str) -> bool + use<>> {
    let mut regexes = Vec::new();
    for pattern in patterns {
        let regex = Regex::new(&format!("^{}$", escape(&pattern.trim().to_lowercase()).replace(r"\*", ".*")))?;
        ensure!(names.iter().any(|(name, _)| regex.is_match(name)), "it has no feature column `{pattern}`");
        regexes.push(regex);
    }
    Ok(move |name: &str| regexes.iter().any(|regex| regex.is_match(name)))
}

impl ColumnSelection {
    pub(crate) fn is_empty(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    pub(super) fn apply(&self, sheet: &Sheet) -> Result<SelectedColumns> {
        let mut features: Vec<_> = sheet.header.iter().map(|name| name.to_lowercase()).zip(0..).collect();
        let (is_included, is_excluded) =
            (compile_patterns(&self.include, &features)?, compile_patterns(&self.exclude, &features)?);
        features.retain(|(name, column)| {
            let is_empty = name.is_empty() && sheet.rows.iter().all(|row| row.value(*column).is_none());
            let is_selected = (self.include.is_empty() || is_included(name)) && !is_excluded(name);
            is_selected && !is_empty && !LEADING_COLUMNS.contains(&normalize_header(name).as_str()) && name != "units"
        });
        let mut diagnostics = Vec::new();
        for (_, column) in features.extract_if(.., |(name, column)| is_index_column(sheet, name, *column)) {
            diagnostics
                .push(Diagnostic::note(format!("left out column {}, which is unnamed or a row index", column + 1)));
        }
        if self.include.is_empty() && features.iter().any(|(name, _)| find_column_block(name).is_some()) {
            let extra_columns = features.extract_if(.., |(name, _)| find_column_block(name).is_none());
            let names: Vec<_> = extra_columns.map(|(_, column)| sheet.header[column].as_str()).collect();
            let warning =
                format!("left out columns that morf did not extract: {}; --columns includes them", names.join(", "));
            diagnostics.extend((!names.is_empty()).then(|| Diagnostic::warning(warning)));
        }
        ensure!(
            (1..=MAX_FEATURES).contains(&features.len()),
            "it has {} feature columns, and the limits are 1 to {MAX_FEATURES}",
            features.len()
        );
        let mut seen = HashSet::new();
        for (name, _) in &features {
            ensure!(seen.insert(name), "the header has two `{name}` columns");
        }
        // Makes each descriptor's columns contiguous, even if the file's were reordered.
        let mut block_keys: Vec<_> = features.iter().map(|(name, _)| find_column_block(name)).collect();
        block_keys.dedup();
        features.sort_by_cached_key(|(name, _)| {
            block_keys.iter().position(|block_key| *block_key == find_column_block(name))
        });
        Ok(SelectedColumns { features, diagnostics })
    }
}

/// Whether `column` is a row index from pandas or R, with an empty or a generated `name`.
fn is_index_column(sheet: &Sheet, name: &str, column: usize) -> bool {
    let is_generated_name =
        ["x", "x1", "index", "level0"].contains(&normalize_header(name).as_str()) || name.starts_with("...");
    let has_unique_integers = || {
        let numbers: Option<HashSet<u64>> = sheet.rows.iter().map(|row| row.text(column).parse().ok()).collect();
        numbers.is_some_and(|numbers| numbers.len() == sheet.rows.len())
    };
    name.is_empty() || name.starts_with("unnamed:") || (is_generated_name && has_unique_integers())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::features::parse_test_sheet;

    fn select_columns(include: &[&str], exclude: &[&str]) -> Result<Vec<usize>> {
        let sheet = parse_test_sheet("Unnamed: 0,subject,label,Eye_L,eye_r,mouth\n0,s1,joy,1,2,3\n1,s2,joy,4,5,6\n");
        let [include, exclude] = [include, exclude].map(|patterns| patterns.iter().map(|&text| text.into()).collect());
        let selected = ColumnSelection { include, exclude }.apply(&sheet)?;
        Ok(selected.features.into_iter().map(|(_, column)| column).collect())
    }

    #[test]
    fn default_selection_omits_index_and_metadata_columns() {
        assert_eq!(select_columns(&[], &[]).unwrap(), [3, 4, 5]);
    }

    #[test]
    fn patterns_are_case_insensitive_and_exclusion_takes_precedence() {
        assert_eq!(select_columns(&["EYE*"], &[]).unwrap(), [3, 4]);
        assert_eq!(select_columns(&["eye*"], &["*_l"]).unwrap(), [4]);
    }

    #[test]
    fn unmatched_pattern_is_an_error() {
        assert!(select_columns(&[], &["eye"]).unwrap_err().to_string().contains("no feature column `eye`"));
    }
}
