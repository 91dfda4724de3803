//! SVG plots: accuracy by subject, box plots, heat maps and spotting timelines.

use std::ops::Range;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::canvas::{BLUE, Backend, Canvas, FOREGROUND, GREEN, GRID_COLOR, ORANGE, draw_label, render_svg, text_style};
use crate::evaluation::ClassSummary;
use crate::spotting::RecordingAnalysis;

const WIDTH_PX: u32 = 420;
const HEIGHT_PX: u32 = 320;
const TITLE_HEIGHT_PX: i32 = 30;

type Chart<'a, B> =
    ChartContext<'a, B, Cartesian2d<plotters::coord::types::RangedCoordf64, plotters::coord::types::RangedCoordf64>>;

fn draw_title(area: &Canvas<impl Backend>, text: &str) -> Result<()> {
    draw_label(area, text, (4, TITLE_HEIGHT_PX / 2), text_style(18), HPos::Left, area.dim_in_pixel().0 - 8)
}

/// Draws axes with a title. If `categories` is not empty, x is an index into it.
pub(super) fn draw_axes<'a, B: Backend>(
    area: &'a Canvas<B>,
    [heading, x_label, y_label]: [&str; 3],
    (x, y): (Range<f64>, Range<f64>),
    categories: &[String],
) -> Result<Chart<'a, B>> {
    draw_title(area, heading)?;
    let mut builder = ChartBuilder::on(area);
    builder.margin_top(TITLE_HEIGHT_PX + 16).margin_right(22).x_label_area_size(46).y_label_area_size(64);
    let mut chart = builder.build_cartesian_2d(x, y)?;
    let format_tick = |value: &f64| ((value * 1e6).round() / 1e6).to_string();
    let x_labels = if categories.is_empty() { 6 } else { 0 };
    let mut mesh = chart.configure_mesh();
    mesh.disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID_COLOR)
        .axis_style(FOREGROUND)
        .label_style(text_style(16))
        .axis_desc_style(text_style(16));
    mesh.x_labels(x_labels)
        .y_labels(6)
        .x_label_formatter(&format_tick)
        .y_label_formatter(&format_tick)
        .x_desc(x_label)
        .y_desc(y_label)
        .draw()?;
    let (left, top) = area.get_base_pixel();
    for (index, name) in categories.iter().enumerate().step_by(categories.len().div_ceil(12).max(1)) {
        let (x, y) = chart.backend_coord(&(index as f64, chart.y_range().start));
        draw_label(area, name, (x - left, y - top + 14), text_style(16), HPos::Center, 90)?;
    }
    Ok(chart)
}

/// Each subject's accuracy, as a bar.
pub(crate) fn plot_subject_accuracy(summary: &ClassSummary) -> Result<String> {
    // Long names get lines of their own, above the bars.
    let has_long_names = summary.by_subject.iter().any(|subject| subject.subject.chars().count() > 11);
    let (row, left, bar_length_px) = if has_long_names { (38, 12, 343) } else { (22, 135, 220) };
    let bottom = TITLE_HEIGHT_PX + row * summary.by_subject.len() as i32;
    render_svg((WIDTH_PX, bottom as u32 + 48), |area| {
        draw_title(area, "Accuracy by held-out subject")?;
        for percent in (0..=100).step_by(25) {
            let x = left + bar_length_px * percent / 100;
            area.draw(&PathElement::new([(x, TITLE_HEIGHT_PX), (x, bottom)], GRID_COLOR))?;
            draw_label(area, &percent.to_string(), (x, bottom + 12), text_style(16), HPos::Center, 50)?;
        }
        draw_label(area, "accuracy, %", (left + bar_length_px / 2, bottom + 34), text_style(16), HPos::Center, 200)?;
        for (subject, y) in summary.by_subject.iter().zip((TITLE_HEIGHT_PX + row - 11..).step_by(row as usize)) {
            let end = left + bar_length_px * subject.correct as i32 / subject.samples as i32;
            area.draw(&Rectangle::new([(left, y - 7), (end, y + 7)], BLUE.filled()))?;
            if has_long_names {
                draw_label(area, &subject.subject, (left, y - 16), text_style(14), HPos::Left, WIDTH_PX - 16)?;
            } else {
                draw_label(area, &subject.subject, (left - 8, y), text_style(16), HPos::Right, 130)?;
            }
            draw_label(
                area,
                &format!("{}/{}", subject.correct, subject.samples),
                (left + bar_length_px + 6, y),
                text_style(16),
                HPos::Left,
                60,
            )?;
        }
        Ok(())
    })
}

/// The accuracies of one box, and the best published accuracy, in percent.
pub(crate) struct BoxPlotGroup {
    pub name: String,
    pub values: Vec<f64>,
    pub published: Option<f64>,
}

/// A box from quartile to quartile for each group, with its median, and whiskers to the extremes.
pub(crate) fn plot_boxes(heading: &str, x_label: &str, groups: &[BoxPlotGroup], y: Range<f64>) -> Result<String> {
    render_svg((WIDTH_PX, HEIGHT_PX), |area| {
        let names: Vec<String> = groups.iter().map(|group| group.name.clone()).collect();
        let mut chart =
            draw_axes(area, [heading, x_label, "accuracy, %"], (-0.5..groups.len() as f64 - 0.5, y), &names)?;
        for (group, x) in groups.iter().zip((0..).map(f64::from)) {
            let mut sorted = group.values.clone();
            sorted.sort_by(f64::total_cmp);
            let [low, lower_quartile, median, upper_quartile, high] =
                [0, 1, 2, 3, 4].map(|quartile| sorted[((sorted.len() - 1) * quartile + 2) / 4]);
            let horizontal_line = |y: f64, half_width: f64, width: u32| {
                PathElement::new([(x - half_width, y), (x + half_width, y)], BLUE.stroke_width(width))
            };
            chart.draw_series([Rectangle::new(
                [(x - 0.28, lower_quartile), (x + 0.28, upper_quartile)],
                BLUE.mix(0.3).filled(),
            )])?;
            chart.draw_series([
                PathElement::new([(x, low), (x, high)], BLUE),
                horizontal_line(low, 0.12, 1),
                horizontal_line(high, 0.12, 1),
                horizontal_line(median, 0.28, 3),
            ])?;
            chart.draw_series(group.published.map(|y| Circle::new((x, y), 5, ORANGE.filled())))?;
        }
        Ok(())
    })
}

/// Accuracy in percent over the grid's columns and rows, darker where it is higher in `range`.
pub(crate) fn plot_heatmap(
    heading: &str,
    columns: &[usize],
    rows: &[usize],
    range: Range<f64>,
    value: impl Fn(usize, usize) -> f64,
) -> Result<String> {
    let (left, cell_width, cell_height) = (60, (350 / columns.len() as i32).max(46), (230 / rows.len() as i32).max(24));
    let (right, bottom) =
        (left + cell_width * columns.len() as i32, TITLE_HEIGHT_PX + 4 + cell_height * rows.len() as i32);
    render_svg((right as u32 + 10, bottom as u32 + 52), |area| {
        draw_title(area, heading)?;
        for (&grid_columns, x) in columns.iter().zip((left..).step_by(cell_width as usize)) {
            draw_label(
                area,
                &grid_columns.to_string(),
                (x + cell_width / 2, bottom + 14),
                text_style(16),
                HPos::Center,
                46,
            )?;
            for (&grid_rows, y) in rows.iter().zip((0..).map(|row| bottom - cell_height * (row + 1))) {
                let fraction = (value(grid_columns, grid_rows) - range.start) / (range.end - range.start);
                area.draw(&Rectangle::new(
                    [(x, y), (x + cell_width - 1, y + cell_height - 1)],
                    BLUE.mix(0.04 + 0.7 * fraction).filled(),
                ))?;
                draw_label(
                    area,
                    &format!("{:.1}", value(grid_columns, grid_rows)),
                    (x + cell_width / 2, y + cell_height / 2),
                    text_style(15),
                    HPos::Center,
                    46,
                )?;
                if x == left {
                    draw_label(
                        area,
                        &grid_rows.to_string(),
                        (left - 8, y + cell_height / 2),
                        text_style(16),
                        HPos::Right,
                        40,
                    )?;
                }
            }
        }
        draw_label(area, "columns, Gx", ((left + right) / 2, bottom + 38), text_style(16), HPos::Center, 200)?;
        draw_label(
            area,
            "rows, Gy",
            (14, (TITLE_HEIGHT_PX + bottom) / 2),
            text_style(16).transform(FontTransform::Rotate270),
            HPos::Center,
            200,
        )
    })
}

/// Plots each named recording's spotting score over time, with its events and its unmeasured intervals.
pub(crate) fn plot_timeline(analyses: &[(String, &RecordingAnalysis)], threshold: f32) -> Result<String> {
    const PANEL_SIZE_PX: (u32, u32) = (1000, 200);
    const MAX_POINTS: usize = 2000;
    render_svg((PANEL_SIZE_PX.0, PANEL_SIZE_PX.1 * analyses.len() as u32 + 30), |area| {
        let (legend, panels) = area.split_vertically(30);
        let legend_entries = [
            ("score", BLUE.mix(1.0)),
            ("threshold", ORANGE.mix(1.0)),
            ("event", GREEN.mix(0.3)),
            ("not measured", FOREGROUND.mix(0.15)),
        ];
        for ((name, color), x) in legend_entries.into_iter().zip((64..).step_by(130)) {
            legend.draw(&Rectangle::new([(x, 9), (x + 18, 21)], color.filled()))?;
            draw_label(&legend, name, (x + 24, 15), text_style(16), HPos::Left, 110)?;
        }
        for ((name, analysis), panel) in analyses.iter().zip(panels.split_evenly((analyses.len().max(1), 1))) {
            let top = f64::from(
                analysis.score_curves.iter().flatten().map(|point| point.1).fold((1.5 * threshold).min(1e3), f32::max),
            )
            .max(1.0)
                * 1.05;
            let end = analysis.duration_s();
            let mut chart = draw_axes(&panel, [name, "seconds", "score"], (0.0..end, 0.0..top), &[])?;
            let interval_rectangle = |start: u64, stop: u64, color: RGBAColor| {
                let (start, stop) = (analysis.get_time_s(start as f64), analysis.get_time_s(stop as f64 + 1.0));
                Rectangle::new([(start, 0.0), (stop.max(start + end / 400.0), top)], color.filled())
            };
            chart.draw_series(
                analysis.series.gaps.iter().map(|gap| interval_rectangle(gap.first, gap.last, legend_entries[3].1)),
            )?;
            chart.draw_series(
                analysis.events.iter().map(|event| interval_rectangle(event.onset, event.offset, legend_entries[2].1)),
            )?;
            chart.draw_series([PathElement::new([0.0, end].map(|x| (x, top.min(threshold.into()))), ORANGE)])?;
            // Downsampling takes the maximum of each chunk, which preserves peaks.
            let chunk_size = analysis.score_curves.iter().map(Vec::len).sum::<usize>().div_ceil(MAX_POINTS).max(1);
            for curve in &analysis.score_curves {
                let peaks =
                    curve.chunks(chunk_size).filter_map(|points| points.iter().max_by(|a, b| a.1.total_cmp(&b.1)));
                chart.draw_series(LineSeries::new(
                    peaks.map(|&(frame, score)| (analysis.get_time_s(frame), score.into())),
                    BLUE,
                ))?;
            }
        }
        Ok(())
    })
}
