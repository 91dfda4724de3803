//! The CSV tables of `trials`.

use std::io::Write;

use anyhow::{Result, ensure};

use super::events::describe_gaps;
use crate::action_units::ACTION_UNITS;
use crate::dataset::TrialTable;
use crate::io::{OutputKind, escape_formula, normalize_header};
use crate::pipeline::trials::TrialResults;
use crate::trials::{BinEstimate, ResponseCurve, TrialSummary};

pub(crate) const TABLE: OutputKind = OutputKind::csv("a table of trials");
pub(crate) const QUALITY: OutputKind = OutputKind::csv("a table of recordings");
pub(crate) const CURVES: OutputKind = OutputKind::csv("a table of curves");
const CURVE_COLUMNS: [&str; 7] = ["unit", "time_s", "mean", "low", "high", "subjects", "trials"];

fn list_added_columns() -> Vec<String> {
    let units = ACTION_UNITS.iter().map(|unit| format!("au{}", unit.number));
    ["measured".into()].into_iter().chain(units).chain(["events", "micro", "blinks"].map(String::from)).collect()
}

/// Fails if a column of `table` has the name of one that the trial table or the curve table adds.
pub(crate) fn check_columns(table: &TrialTable, group_column: Option<usize>) -> Result<()> {
    let added_columns = list_added_columns();
    for (column, name) in table.header.iter().enumerate() {
        let is_reserved = added_columns.contains(&normalize_header(name))
            || (group_column == Some(column) && CURVE_COLUMNS.contains(&name.as_str()));
        ensure!(!is_reserved, "the trials have a column `{name}`, and morf adds one of that name: rename it");
    }
    Ok(())
}

fn format_optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn format_amplitude(amplitude: f32) -> String {
    format!("{amplitude:.5}")
}

pub(crate) fn write_table(table: &TrialTable, summaries: &[TrialSummary], file: &mut dyn Write) -> Result<()> {
    let mut csv = csv::Writer::from_writer(file);
    let escape_cells = |cells: &[String]| Vec::from_iter(cells.iter().map(|cell| escape_formula(cell).into_owned()));
    csv.write_record([escape_cells(&table.header), list_added_columns()].concat())?;
    for (trial, TrialSummary { measured_fraction, levels, counts, blinks, .. }) in table.trials.iter().zip(summaries) {
        let mut cells = escape_cells(&trial.cells);
        cells.push(format_optional(measured_fraction.map(|fraction| format!("{fraction:.3}"))));
        cells.extend(
            (0..ACTION_UNITS.len()).map(|unit| format_optional(levels.map(|levels| format_amplitude(levels[unit])))),
        );
        cells.extend(
            [counts.map(|counts| counts.total), counts.map(|counts| counts.micro), *blinks].map(format_optional),
        );
        csv.write_record(cells)?;
    }
    Ok(csv.flush()?)
}

pub(crate) fn write_quality(results: &TrialResults, file: &mut dyn Write) -> Result<()> {
    let mut csv = csv::Writer::from_writer(file);
    let header = "subject,path,person,trials,trials_measured,quality,seconds,measured,pupil_distance_px,smallest_visible,rest,unmeasured,advice";
    csv.write_record(header.split(','))?;
    for (index, (job, outcome)) in results.spotting_run.recordings.iter().enumerate() {
        let trials = results.summaries.iter().zip(&results.job_indices).filter(|(_, job)| **job == index);
        let (result, measured) =
            (outcome.as_ref().ok(), trials.clone().filter(|(summary, _)| summary.levels.is_some()));
        let (analysis, face) =
            (result.map(|result| &result.analysis), result.and_then(|result| result.analysis.series.selection));
        let cells = [
            job.sample.id.subject.clone(),
            job.sample.path.display().to_string(),
            format_optional(face.map(|face| face.person)),
            trials.count().to_string(),
            measured.count().to_string(),
            analysis.map_or("error".into(), |analysis| analysis.quality_rating().to_string()),
            format_optional(analysis.map(|analysis| format!("{:.2}", analysis.duration_s()))),
            format_optional(analysis.map(|analysis| format!("{:.3}", analysis.measured_s() / analysis.duration_s()))),
            format_optional(face.map(|face| face.pupil_distance_px.round())),
            format_optional(analysis.map(|analysis| format_amplitude(analysis.detection_threshold()))),
            format_optional(analysis.map(|_| job.format_neutral_source())),
            format_optional(analysis.and_then(describe_gaps)),
            outcome.as_ref().map_or_else(String::clone, |result| result.analysis.quality_rating().advice().into()),
        ];
        csv.write_record(cells.iter().map(|cell| escape_formula(cell).into_owned()))?;
    }
    Ok(csv.flush()?)
}

/// Writes a row for each curve, action unit and time. The first column is `group_column`, if there is one.
pub(crate) fn write_curves(curves: &[ResponseCurve], group_column: Option<&str>, file: &mut dyn Write) -> Result<()> {
    let mut csv = csv::Writer::from_writer(file);
    csv.write_record(group_column.map(escape_formula).as_deref().into_iter().chain(CURVE_COLUMNS))?;
    for (curve, (index, unit)) in
        curves.iter().flat_map(|curve| ACTION_UNITS.iter().enumerate().map(move |unit| (curve, unit)))
    {
        for BinEstimate { time_s, means, margins, participant_count: participants, trial_count: trials } in
            &curve.estimates
        {
            let [low, high] = [-1.0, 1.0].map(|sign| {
                format_optional(margins.map(|margins| format_amplitude(means[index] + sign * margins[index])))
            });
            let cells = [
                format!("au{}", unit.number),
                format!("{time_s:.2}"),
                format_amplitude(means[index]),
                low,
                high,
                participants.to_string(),
                trials.to_string(),
            ];
            csv.write_record(group_column.map(|_| escape_formula(&curve.name).into_owned()).into_iter().chain(cells))?;
        }
    }
    Ok(csv.flush()?)
}
