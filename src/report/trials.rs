//! Reports of `trials`: the curve plot, the terminal summary, and a paragraph for a methods section.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::canvas::{draw_label, render_svg, text_style};
use super::events::add_recordings_table;
use super::plots::draw_axes;
use super::{Document, list_coded_units};
use crate::action_units::Reliability;
use crate::dataset::{Decision, TrialTable};
use crate::formatting::{format_count, format_percent};
use crate::imgproc::math::median;
use crate::io::OutputKind;
use crate::pipeline::spot::{RecordingResult, SpottingRun};
use crate::pipeline::trials::{Experiment, TrialResults};
use crate::trials::{BinEstimate, MIN_MEASURED_FRACTION, ResponseCurve};

pub(crate) const METHODS: OutputKind = OutputKind::new("a paragraph on the methods", &["txt"]);

/// The Okabe-Ito palette, which is distinguishable with color vision deficiency.
const COLORS: [(u8, u8, u8); 8] = [
    (0, 114, 178),
    (213, 94, 0),
    (0, 158, 115),
    (204, 121, 167),
    (230, 159, 0),
    (86, 180, 233),
    (0, 0, 0),
    (153, 153, 153),
];

/// Fails if the column `group_column` has more values than the palette has colours.
pub(crate) fn check_plot(table: &TrialTable, group_column: usize) -> Result<()> {
    let values = HashSet::<_>::from_iter(table.list_conditions(group_column));
    ensure!(
        values.len() <= COLORS.len(),
        "`{}` has {} values, and a plot can show {}",
        table.header[group_column],
        values.len(),
        COLORS.len()
    );
    Ok(())
}

/// Plots a panel for each coded action unit, on a common scale. A curve covers the bins with a majority of its
/// participants.
pub(crate) fn plot_curves(curves: &[ResponseCurve], group_column: Option<&str>) -> Result<String> {
    const PANEL_SIZE_PX: (u32, u32) = (340, 250);
    const PANEL_COLUMN_COUNT: usize = 3;
    let units = Vec::from_iter(list_coded_units());
    let (rows, legend_height_px) =
        (units.len().div_ceil(PANEL_COLUMN_COUNT), 36 + 24 * curves.len().div_ceil(PANEL_COLUMN_COUNT) as u32);
    let confidence_band = |estimate: &BinEstimate, unit: usize| {
        [-1.0, 1.0].map(|sign| {
            100.0 * f64::from(estimate.means[unit] + sign * estimate.margins.map_or(0.0, |margins| margins[unit]))
        })
    };
    let compute_range = |values: Vec<f64>, min_end: f64| {
        values.iter().copied().fold(0.0, f64::min)..values.iter().copied().fold(min_end, f64::max)
    };
    let plotted_estimates = Vec::from_iter(curves.iter().map(ResponseCurve::majority_estimates));
    let estimates = || plotted_estimates.iter().flatten().copied();
    let time_range = compute_range(estimates().map(|estimate| estimate.time_s).collect(), 0.1);
    let amplitude_range = compute_range(
        estimates().flat_map(|estimate| units.iter().flat_map(|&(unit, _)| confidence_band(estimate, unit))).collect(),
        0.5,
    );
    let colors = COLORS.map(|(red, green, blue)| RGBColor(red, green, blue));

    render_svg(
        (PANEL_SIZE_PX.0 * PANEL_COLUMN_COUNT as u32, PANEL_SIZE_PX.1 * rows as u32 + legend_height_px),
        |area| {
            let (legend, panels) = area.split_vertically(legend_height_px);
            let heading = "Mean over participants, with 95% intervals, in percent of the interpupillary distance";
            draw_label(
                &legend,
                heading,
                (4, 14),
                text_style(18),
                HPos::Left,
                PANEL_SIZE_PX.0 * PANEL_COLUMN_COUNT as u32,
            )?;
            for (index, (curve, color)) in curves.iter().zip(colors).enumerate() {
                let (x, y) = (
                    (index % PANEL_COLUMN_COUNT) as i32 * PANEL_SIZE_PX.0 as i32 + 4,
                    40 + 24 * (index / PANEL_COLUMN_COUNT) as i32,
                );
                legend.draw(&Rectangle::new([(x, y - 3), (x + 20, y + 3)], color.filled()))?;
                let name =
                    group_column.map_or("all trials".into(), |group_column| format!("{group_column}: {}", curve.name));
                draw_label(&legend, &name, (x + 26, y), text_style(16), HPos::Left, PANEL_SIZE_PX.0 - 40)?;
            }
            for (&(index, unit), panel) in units.iter().zip(panels.split_evenly((rows, PANEL_COLUMN_COUNT))) {
                let title = format!(
                    "{}: {}{}",
                    unit.number,
                    unit.name,
                    if unit.reliability == Reliability::Poor { " (unreliable)" } else { "" }
                );
                let mut chart = draw_axes(
                    &panel,
                    [&title, "seconds since the start", "amplitude, %"],
                    (time_range.clone(), amplitude_range.clone()),
                    &[],
                )?;
                for (estimates, color) in plotted_estimates.iter().zip(colors) {
                    let band_edge = |bound_index: usize| {
                        estimates
                            .iter()
                            .map(move |estimate| (estimate.time_s, confidence_band(estimate, index)[bound_index]))
                    };
                    chart.draw_series([Polygon::new(
                        Vec::from_iter(band_edge(0).chain(band_edge(1).rev())),
                        color.mix(0.2),
                    )])?;
                    let means =
                        estimates.iter().map(|estimate| (estimate.time_s, 100.0 * f64::from(estimate.means[index])));
                    chart.draw_series(LineSeries::new(means, color.stroke_width(2)))?;
                }
            }
            Ok(())
        },
    )
}

/// The summary for the terminal.
pub(crate) fn to_document(results: &TrialResults) -> Document {
    let (mut document, summaries) = (Document::default(), &results.summaries);
    let measured_count = summaries.iter().filter(|summary| summary.levels.is_some()).count();
    let events: usize = summaries.iter().filter_map(|summary| summary.counts).map(|counts| counts.total).sum();
    let rejected = results.decisions.iter().filter(|&&decision| decision == Some(Decision::Rejected)).count();
    let rejected_text =
        if rejected > 0 { format!(", without the {rejected} that the review rejected") } else { String::new() };
    document.add_text(format!(
        "{measured_count} of {} could be measured, and hold {}{rejected_text}.",
        format_count(summaries.len(), "trial"),
        format_count(events, "event")
    ));
    add_recordings_table(&mut document, &results.spotting_run, false);
    document
}

pub(crate) fn format_methods(experiment: &Experiment, results: &TrialResults, threshold: f32) -> String {
    let (spotting_run, trials) = (&results.spotting_run, results.summaries.len());
    let mut sentences = vec![format!(
        "Facial movement was measured with morf {}, which tracks the face with MediaPipe's face mesh and measures the \
         skin's motion by the phase of a Riesz pyramid (after Arango Duque et al., 2020, Pattern Recognition Letters, \
         doi:10.1016/j.patrec.2020.05.008). It fits anatomical templates of action units to that motion, which is \
         automatic and is not certified FACS coding.",
        crate::VERSION
    )];
    let specified_count = spotting_run.results().filter(|(job, _)| job.sample.neutral.is_some()).count();
    sentences.push(format!(
        "Each action unit's amplitude is its displacement from the participant's neutral face, as a fraction of the \
         interpupillary distance, averaged over both sides of the face and over a trial's measured frames. The \
         neutral face was {}.",
        match specified_count {
            0 => "estimated from the beginning of each recording".into(),
            _ if specified_count == spotting_run.results().count() => "specified for each recording".into(),
            _ => format!(
                "specified for {}, and estimated from the beginning of the others",
                format_count(specified_count, "recording")
            ),
        }
    ));
    sentences.extend(
        experiment
            .parameters
            .baseline_s
            .map(|seconds| format!("The mean of the {seconds} s before each trial was subtracted.")),
    );
    sentences.push(match results.decisions.iter().any(Option::is_some) {
        false if !experiment.reviewed_events.is_empty() => "Events were taken from a list, and were not reviewed.".into(),
        false => format!("Events were detected with a threshold of {threshold}, and were not reviewed."),
        true => {
            let [accepted, rejected, undecided] = [Some(Decision::Accepted), Some(Decision::Rejected), None]
                .map(|decision| results.decisions.iter().filter(|&&other| other == decision).count());
            format!(
                "Events were taken from a reviewed list, in which {accepted} were accepted, {rejected} were rejected, and \
                 {undecided} had no decision and were kept."
            )
        }
    });
    sentences.push(
        "An event counts for the trial in which it peaks, and as a micro-expression if it lasts up to 0.5 s and is not \
         part of speech."
            .into(),
    );
    let measured_fractions = Vec::from_iter(
        results
            .summaries
            .iter()
            .filter(|summary| summary.levels.is_some())
            .filter_map(|summary| summary.measured_fraction),
    );
    sentences.push(format!(
        "A trial was kept if at least {:.0}% of it{} could be measured. That held for {} of {} in {}, and on average \
         {:.1}% of each kept trial was measured.",
        100.0 * MIN_MEASURED_FRACTION,
        if experiment.parameters.baseline_s.is_some() { " and of its baseline" } else { "" },
        measured_fractions.len(),
        format_count(trials, "trial"),
        format_count(spotting_run.results().count(), "recording"),
        100.0 * measured_fractions.iter().sum::<f64>() / measured_fractions.len().max(1) as f64,
    ));
    sentences.push(describe_quality(spotting_run));
    sentences.extend(experiment.parameters.bins.map(|bins| {
        format!(
            "Time courses were averaged in bins of {:.1} s, within and then across participants, with pointwise 95% \
             confidence intervals from Student's t.",
            bins.step_s
        )
    }));
    sentences.join(" ") + "\n"
}

fn describe_quality(spotting_run: &SpottingRun) -> String {
    let compute_median = |get_value: fn(&RecordingResult) -> Option<f32>| {
        median(&mut Vec::from_iter(spotting_run.results().filter_map(|(_, result)| get_value(result))))
    };
    let pupil_distance_px =
        compute_median(|result| result.analysis.series.selection.map(|face| face.pupil_distance_px));
    format!(
        "In the median recording, a brief movement could be detected from an amplitude of {}{}.",
        format_percent(compute_median(|result| Some(result.analysis.detection_threshold()))),
        if pupil_distance_px > 0.0 {
            format!(", with {pupil_distance_px:.0} pixels between the pupils")
        } else {
            String::new()
        }
    )
}
