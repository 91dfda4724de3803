//! Evaluates a classifier of action units under a protocol, with two training-free baselines.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::classes::{HeldOutPrediction, group_by_dataset, map_in_input_order};
use super::{
    CountTable, Hyperparameters, Interval, Labels, Pool, Prediction, Protocol, Target, Trainer, bootstrap_intervals,
    sum_subject_counts,
};
use crate::dataset::corpus::CORPORA;
use crate::dataset::{Facs, format_action_units};
use crate::features::Row;
use crate::formatting::format_count;
use crate::progress::Progress;

/// Those that the CD6ME protocol scores (Varanka et al., 2023).
const CD6ME_UNITS: [u8; 12] = [1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17];

/// The F1 of "present", for one unit or as the mean over all.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct UnitScore {
    /// The number of clips in which the unit is active.
    pub clips: usize,
    pub f1: f64,
    pub interval: Option<Interval<f64>>,
    /// The F1 of always predicting "present". `coding` is that of the training-free coding, if the clips have one.
    pub always_present: f64,
    pub coding: Option<f64>,
}

#[derive(Debug, Serialize)]
pub(crate) struct UnitSummary {
    pub samples: usize,
    pub subjects: usize,
    pub macro_f1: f64,
    /// Each unit's F1.
    pub units: BTreeMap<u8, f64>,
    pub mean: UnitScore,
    pub by_unit: BTreeMap<u8, UnitScore>,
}

#[derive(Debug, Serialize)]
pub(crate) struct UnitEvaluation {
    pub protocol: String,
    pub features: usize,
    #[serde(flatten)]
    pub summary: UnitSummary,
    #[serde(rename = "parts")]
    pub by_dataset: BTreeMap<String, UnitSummary>,
    #[serde(rename = "notes")]
    pub warnings: Vec<String>,
    pub predictions: Vec<HeldOutPrediction>,
}

fn parse_coding(get_coding: Option<&str>) -> Facs {
    get_coding.and_then(Facs::parse).unwrap_or_default()
}

/// The `requested` units, or else those of the dataset's benchmark or of CD6ME that occur in `pool`.
pub(crate) fn select_units(pool: &Pool, requested: &[u8]) -> Result<Vec<u8>> {
    let occurring: BTreeSet<u8> = pool.rows.iter().flat_map(|row| parse_coding(row.units.as_deref()).active).collect();
    let default_units: BTreeSet<&[u8]> =
        pool.rows.iter().map(|row| row.id.corpus().map_or(&[][..], |corpus| corpus.benchmark_units)).collect();
    let default_units = default_units
        .first()
        .copied()
        .filter(|units| default_units.len() == 1 && !units.is_empty())
        .unwrap_or(&CD6ME_UNITS);
    if let Some(absent) = requested.iter().find(|unit| !occurring.contains(unit)) {
        bail!("no clip has action unit {absent}; these occur: {}", format_action_units(&occurring).replace('+', ","));
    }
    let units: Vec<u8> = occurring
        .into_iter()
        .filter(|unit| if requested.is_empty() { default_units } else { requested }.contains(unit))
        .collect();
    ensure!(!units.is_empty(), "none of the default action units occurs; specify some with --units");
    Ok(units)
}

/// For each row of `labels`, the indices into `units` of the active units in the coding that `get_coding` returns.
fn list_unit_indices(
    pool: &Pool,
    labels: &Labels,
    units: &[u8],
    get_coding: impl Fn(usize, &Row) -> Option<String>,
) -> Vec<Vec<usize>> {
    let find_row_units = |(row, &input): (usize, &usize)| {
        let active_units = parse_coding(get_coding(row, &pool.rows[input]).as_deref()).active;
        (0..units.len()).filter(|&unit_index| active_units.contains(&units[unit_index])).collect()
    };
    labels.input_indices.iter().enumerate().map(find_row_units).collect()
}

pub(super) fn build_unit_trainer<'a>(
    pool: &Pool,
    labels: &'a Labels,
    units: &[u8],
    settings: &Hyperparameters,
) -> Result<Trainer<'a>> {
    let true_labels = list_unit_indices(pool, labels, units, |_, row| row.units.clone());
    let build_presence = |(unit_index, unit): (usize, &u8)| {
        (unit.to_string(), true_labels.iter().map(|row| row.contains(&unit_index)).collect())
    };
    Ok(Trainer::new(pool.values.view(), &pool.columns.blocks, labels, settings)?
        .with_units(units.iter().enumerate().map(build_presence)))
}

pub(crate) fn evaluate_units(
    pool: &Pool,
    protocol: Protocol,
    units: &[u8],
    settings: &Hyperparameters,
    progress: &dyn Progress,
) -> Result<UnitEvaluation> {
    let (training_labels, test_pool) = (Labels::for_loso(&pool.rows, Target::Units)?, protocol.test_pool(pool));
    let (labels, mut warnings) = (Labels::from_rows(&test_pool.rows, Target::Units)?, protocol.list_warnings(pool));
    let held_out = protocol.run(
        &build_unit_trainer(pool, &training_labels, units, settings)?,
        pool,
        [&training_labels, &labels],
        &mut warnings,
        progress,
    )?;
    let names: Vec<String> = units.iter().map(u8::to_string).collect();
    let predictions: Vec<Prediction> =
        held_out.scores.into_iter().map(|scores| Prediction::from_unit_scores(&names, scores)).collect();

    let true_labels = list_unit_indices(test_pool, &labels, units, |_, row| row.units.clone());
    let predicted = list_unit_indices(test_pool, &labels, units, |row, _| Some(predictions[row].predicted.clone()));
    let all_present = vec![Vec::from_iter(0..units.len()); true_labels.len()];
    let has_codings = test_pool.rows.iter().all(|row| row.coding.is_some());
    let coded = has_codings.then(|| list_unit_indices(test_pool, &labels, units, |_, row| row.coding.clone()));
    let summarize = |rows: &[usize]| {
        let count_predictions = |predicted_units: &[Vec<usize>], rows: &[usize]| {
            CountTable::new(units.len(), rows.iter().map(|&row| (&true_labels[row], &predicted_units[row])))
        };
        let by_subject: Vec<CountTable> =
            labels.group_by_subject(rows).map(|rows| count_predictions(&predicted, rows)).collect();
        UnitSummary::new(
            units,
            rows.len(),
            &by_subject,
            &count_predictions(&all_present, rows),
            coded.as_ref().map(|coded| count_predictions(coded, rows)),
        )
    };
    let build_prediction = |row: usize| HeldOutPrediction {
        id: test_pool.rows[labels.input_indices[row]].id.clone(),
        label: format_action_units(true_labels[row].iter().map(|&unit_index| units[unit_index])),
        prediction: predictions[row].clone(),
    };

    if !has_codings {
        warnings.push(
            "To score the training-free coding too, name the dataset itself, or extract `refined` or `units`.".into(),
        );
    }
    let untested = (0..units.len())
        .filter(|unit_index| !true_labels.iter().any(|row| row.contains(unit_index)))
        .map(|unit_index| units[unit_index]);
    let untested = format_action_units(untested);
    if !untested.is_empty() {
        warnings.push(format!("No tested clip has {untested}, which the mean leaves out."));
    }
    warnings.extend(format_preexisting_warning(&test_pool.rows, units));
    warnings.extend(format_cd6me_warning(&test_pool.rows, units).filter(|_| matches!(protocol, Protocol::Lodo)));
    Ok(UnitEvaluation {
        protocol: protocol.name(),
        features: pool.columns.names.len(),
        summary: summarize(&Vec::from_iter(0..true_labels.len())),
        by_dataset: group_by_dataset(test_pool, &labels)
            .into_iter()
            .map(|(name, rows)| (name, summarize(&rows)))
            .collect(),
        warnings,
        predictions: map_in_input_order(&labels, build_prediction),
    })
}

impl UnitSummary {
    fn new(
        units: &[u8],
        samples: usize,
        by_subject: &[CountTable],
        all_present: &CountTable,
        coded: Option<CountTable>,
    ) -> Self {
        let all = CountTable::sum(by_subject);
        // Each unit's F1, and then the mean of those that any clip has.
        let compute_f1_scores = |CountTable(counts): &CountTable| {
            let unit_f1_scores: Vec<f64> = counts.iter().map(|count| count.f1()).collect();
            let occurring = unit_f1_scores.iter().zip(&all.0).filter(|(_, count)| count.actual > 0).map(|(f1, _)| f1);
            [&unit_f1_scores[..], &[occurring.clone().sum::<f64>() / occurring.count().max(1) as f64]].concat()
        };
        let intervals = bootstrap_intervals(by_subject.len(), |sampled_subjects| {
            compute_f1_scores(&sum_subject_counts(by_subject, sampled_subjects))
        });
        let compute_metrics = |unit_index: usize| UnitScore {
            clips: all.0.get(unit_index).map_or(samples, |count| count.actual),
            f1: compute_f1_scores(&all)[unit_index],
            interval: intervals.as_ref().map(|intervals| intervals[unit_index]),
            always_present: compute_f1_scores(all_present)[unit_index],
            coding: coded.as_ref().map(|coded| compute_f1_scores(coded)[unit_index]),
        };
        let (mean, by_unit): (_, BTreeMap<_, _>) =
            (compute_metrics(units.len()), units.iter().copied().zip((0..).map(compute_metrics)).collect());
        let units = by_unit.iter().map(|(unit, score)| (*unit, score.f1)).collect();
        Self { samples, subjects: by_subject.len(), macro_f1: mean.f1, units, mean, by_unit }
    }
}

fn format_preexisting_warning(rows: &[Row], units: &[u8]) -> Option<String> {
    let codings: Vec<Facs> = rows.iter().map(|row| parse_coding(row.units.as_deref())).collect();
    let count_preexisting = |unit: &u8| {
        codings.iter().filter(|coding| coding.preexisting.contains(unit) && !coding.active.contains(unit)).count()
    };
    let counts: Vec<_> = units
        .iter()
        .filter(|unit| count_preexisting(unit) > 0)
        .map(|unit| format!("unit {unit} in {}", count_preexisting(unit)))
        .collect();
    (!counts.is_empty()).then(|| {
        format!(
            "A unit that is marked as held doesn't move, so it counts as absent; CD6ME's parser counts it: {}.",
            counts.join(", ")
        )
    })
}

/// Lists the differences from the published CD6ME protocol, if any of `rows` is from its datasets.
fn format_cd6me_warning(rows: &[Row], units: &[u8]) -> Option<String> {
    let counts = CORPORA.iter().filter_map(|corpus| {
        let clip_count = rows
            .iter()
            .filter(|row| row.id.corpus().is_some_and(|row_corpus| row_corpus.title == corpus.title))
            .count();
        Some((corpus.title, clip_count, corpus.clips_in_cd6me?))
    });
    let other_count = rows.len() - counts.clone().map(|(_, clip_count, _)| clip_count).sum::<usize>();
    let mut differences: Vec<_> = counts
        .filter(|(_, clip_count, published_count)| clip_count != published_count)
        .map(|(title, clip_count, published_count)| {
            format!("{title} has {} instead of {published_count}", format_count(clip_count, "clip"))
        })
        .collect();
    differences.extend((other_count > 0).then(|| format!("other datasets add {}", format_count(other_count, "clip"))));
    differences.extend((units != CD6ME_UNITS).then(|| "the action units differ".into()));
    (other_count < rows.len()).then(|| match &differences[..] {
        [] => "This is CD6ME: the units are its twelve, and each dataset has its published number of clips.".into(),
        _ => format!("This differs from the published CD6ME: {}.", differences.join("; ")),
    })
}
