//! The report section that compares a sweep with the published results.

use super::document::{Document, Table};
use crate::study::paper::PublishedResults;
use crate::study::{Study, SweepRanges, format_levels};

fn format_cell((accuracy, f1): (f64, f64)) -> String {
    format!("{:.2} / {f1:.4}", 100.0 * accuracy)
}

pub(crate) fn add_paper_tables(
    document: &mut Document,
    study: &Study,
    ranges: &SweepRanges,
    published: &[&PublishedResults],
) {
    let measured_cells = ["levels", "amplify", "fully nested", "optimistic"].map(String::from);
    let published_cells = published.iter().map(|published| format!("published, {}", published.name));
    let mut table = Table::new(measured_cells.into_iter().chain(published_cells).chain(["best grid, bins".into()]), 2);
    for &amplify in &ranges.amplifications {
        for levels in &ranges.level_sets {
            let selection = study.select(|setting| setting.levels == *levels && setting.amplify == amplify);
            let names = [format_levels(levels), if amplify > 0.0 { amplify.to_string() } else { "none".into() }];
            let measured_cells = [&selection.nested, &selection.optimistic]
                .map(|summary| format_cell((summary.scores.accuracy, summary.scores.macro_f1)));
            let published_cells = published
                .iter()
                .map(|published| published.find_scores(levels, amplify).map_or("none".into(), format_cell));
            let best_setting = format!("{}, {}", selection.best.setting.grid, selection.best.setting.bins);
            table.add_row(names.into_iter().chain(measured_cells).chain(published_cells).chain([best_setting]));
        }
    }
    document.add_heading("The paper's Tables 1 and 2: accuracy in percent / macro F1");
    document.add_table(table);
    document.add_text(
        "The published figures appear to be the best by test score, so their counterpart is the optimistic column.",
    );
}
