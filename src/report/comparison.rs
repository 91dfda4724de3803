//! The table that compares methods.

use super::metrics::{ACCURACY, MACRO_F1, UAR, format_metric};
use super::{Document, Table};
use crate::evaluation::{Comparison, Difference, Metrics, Target};
use crate::formatting::format_count;

pub(crate) fn add_comparison(
    document: &mut Document,
    Comparison { samples, subjects, methods, differences }: &Comparison,
    target: Target,
) {
    let metric_indices: &[usize] = if target == Target::Units { &[MACRO_F1] } else { &[ACCURACY, MACRO_F1, UAR] };
    let gain_columns = ["gain in macro F1", "p"].into_iter().filter(|_| !differences.is_empty());
    let mut table = Table::new(
        ["method"]
            .into_iter()
            .chain(metric_indices.iter().map(|&metric_index| Metrics::NAMES[metric_index]))
            .chain(gain_columns),
        1,
    );
    for (method, difference) in methods.iter().zip([None].into_iter().chain(differences.iter().map(Some))) {
        let metric_cells =
            metric_indices.iter().map(|&metric_index| format_metric(&method.scores, method.interval, metric_index));
        let gain = difference
            .map(|Difference { gain, p }| [format_metric(&gain.scores, gain.interval, MACRO_F1), format!("{p:.4}")]);
        table.add_row([method.name.clone()].into_iter().chain(metric_cells).chain(gain.into_iter().flatten()));
    }
    document.add_table(table);
    let mut footnote = format!(
        "Pooled over {} of {}. Any intervals are at 95%, from a bootstrap over subjects.",
        format_count(*samples, "clip"),
        format_count(*subjects, "subject")
    );
    if !differences.is_empty() {
        footnote += "\nEach gain is the paired difference from the first method. Its p-value is two-sided, from a permutation test over subjects.";
    }
    if differences.len() > 1 {
        footnote += "\nThe p-values are not corrected for multiple comparisons.";
    }
    document.add_text(footnote);
}
