//! Report sections on a sweep.

use anyhow::Result;

use super::document::{Document, Figure, Table};
use super::metrics::{add_class_details, format_fraction, format_metric};
use super::plots::{BoxPlotGroup, plot_boxes, plot_heatmap};
use crate::descriptor::Morf;
use crate::evaluation::Metrics;
use crate::formatting::format_count;
use crate::study::paper::PublishedResults;
use crate::study::{ModelSelection, Study, SweepRanges, format_levels};

fn describe_setting(setting: &Morf) -> String {
    let amplification_text =
        if setting.amplify > 0.0 { format!(", amplified by {}", setting.amplify) } else { String::new() };
    format!(
        "levels {}, grid {}, {} bins{amplification_text}",
        format_levels(&setting.levels),
        setting.grid,
        setting.bins
    )
}

/// Adds the fully nested and the optimistic metrics in one table.
pub(crate) fn add_study_metrics(
    document: &mut Document,
    study: &Study,
    ModelSelection { best, optimistic, nested, .. }: &ModelSelection,
) {
    let (settings, clips, subjects) = (study.trials.len(), nested.samples, nested.subjects);
    document.add_text(format!(
        "{} on {clips} clips of {subjects} subjects, with 95% intervals from a bootstrap over subjects.",
        format_count(settings, "setting")
    ));
    let mut table = Table::new(["", "fully nested", "optimistic"], 1);
    for (metric_index, name) in Metrics::NAMES.into_iter().enumerate() {
        table.add_row([
            name.into(),
            format_metric(&nested.scores, nested.interval, metric_index),
            format_metric(&optimistic.scores, optimistic.interval, metric_index),
        ]);
    }
    document.add_table(table);
    document.add_text(format!(
        "Fully nested: each fold picks its setting from its training subjects alone. Report this one.\n\
         Optimistic: the best setting by test score, as published. It is {}.\n\
         Majority-class rate: {}.",
        describe_setting(&best.setting),
        format_fraction(nested.majority_rate)
    ));
}

/// The paper's Figures 3, 4 and 5 for the first amplification, then the nested result in detail.
pub(crate) fn add_study_figures(
    document: &mut Document,
    study: &Study,
    selection: &ModelSelection,
    ranges: &SweepRanges,
    published: Option<&PublishedResults>,
) -> Result<()> {
    let amplify = ranges.amplifications[0];
    let accuracies: Vec<_> =
        study.trials.iter().map(|trial| (&trial.setting, 100.0 * study.compute_scores(trial).accuracy)).collect();
    let values = |levels: &[usize], include: &dyn Fn(&Morf) -> bool| -> Vec<f64> {
        let matching = accuracies
            .iter()
            .filter(|(setting, _)| setting.levels == levels && setting.amplify == amplify && include(setting));
        matching.map(|(_, accuracy)| *accuracy).collect()
    };
    let level_group = |levels: &Vec<usize>| BoxPlotGroup {
        name: format_levels(levels),
        values: values(levels, &|_| true),
        published: published
            .and_then(|published| published.find_scores(levels, amplify))
            .map(|(accuracy, _)| 100.0 * accuracy),
    };
    let by_level: Vec<BoxPlotGroup> = ranges.level_sets.iter().map(level_group).collect();
    let compute_range = |values: &mut dyn Iterator<Item = f64>, margin: f64| {
        let (low, high) = values.fold((100.0, 0.0), |(low, high), value| (value.min(low), value.max(high)));
        low - margin..high + margin
    };
    let y_range =
        compute_range(&mut by_level.iter().flat_map(|group| group.values.iter().copied().chain(group.published)), 2.0);
    let mean_accuracy = |levels: &[usize], grid_columns: usize, grid_rows: usize| {
        let values = values(levels, &|setting| (setting.grid.width, setting.grid.height) == (grid_columns, grid_rows));
        values.iter().sum::<f64>() / values.len() as f64
    };

    let (mut by_bins, mut by_grid) = (Vec::new(), Vec::new());
    for levels in &ranges.level_sets {
        let name = format_levels(levels);
        let heading = format!("{} {name}", if levels.len() > 1 { "Levels" } else { "Level" });
        let bin_group = |&bins: &usize| BoxPlotGroup {
            name: bins.to_string(),
            values: values(levels, &|setting| setting.bins == bins),
            published: None,
        };
        let groups: Vec<_> = ranges.bins.iter().map(bin_group).collect();
        by_bins.push(Figure {
            name: format!("figure4-level{name}"),
            svg: plot_boxes(&heading, "bins", &groups, y_range.clone())?,
        });
        let mut means = ranges.columns.iter().flat_map(|&grid_columns| {
            ranges.rows.iter().map(move |&grid_rows| mean_accuracy(levels, grid_columns, grid_rows))
        });
        let svg = plot_heatmap(
            &heading,
            &ranges.columns,
            &ranges.rows,
            compute_range(&mut means, 0.01),
            |grid_columns, grid_rows| mean_accuracy(levels, grid_columns, grid_rows),
        )?;
        by_grid.push(Figure { name: format!("figure5-level{name}"), svg });
    }
    let amplification_text =
        if amplify > 0.0 { format!("amplified by {amplify}") } else { "without amplification".into() };
    let published_caption = published
        .map_or(String::new(), |published| format!(" Orange dots are the published best on {}.", published.name));
    document.add_heading("Accuracy by pyramid level (the paper's Figure 3)");
    document.add_text(format!("Test accuracy of every setting, {amplification_text}. A box spans the quartiles, its line is the median, and whiskers reach the extremes.{published_caption}"));
    document.add_figures(vec![Figure {
        name: "figure3".into(),
        svg: plot_boxes("All settings", "pyramid levels", &by_level, y_range)?,
    }]);
    document.add_heading("Accuracy by number of bins (Figure 4)");
    document.add_figures(by_bins);
    document.add_heading("Accuracy by grid (Figure 5)");
    document.add_text(
        "Test accuracy in percent, as the mean over the numbers of bins. Within each panel, darker is higher.",
    );
    document.add_figures(by_grid);

    let mut fold_table = Table::new(["held-out subject", "setting", "C", "correct"], 2);
    for (subject, setting) in selection.nested.by_subject.iter().zip(&selection.fold_settings) {
        fold_table.add_row([
            subject.subject.clone(),
            describe_setting(setting),
            subject.cost.to_string(),
            format!("{}/{}", subject.correct, subject.samples),
        ]);
    }
    document.add_heading("The fully nested result: what each fold picked");
    document.add_table(fold_table);
    add_class_details(document, &selection.nested)
}
