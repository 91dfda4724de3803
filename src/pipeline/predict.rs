//! Predicts the class and the action units of clips.

use std::collections::HashSet;

use anyhow::Result;
use serde::Serialize;

use super::timing::TimingPolicy;
use super::{Batch, ClipStages, Recognizer, Runner};
use crate::action_units::Coding;
use crate::config::Config;
use crate::dataset::{ClipId, Dataset, Facs, FrameAnnotations, Layout, Sample, Severity, format_action_units};
use crate::evaluation::{Prediction, Target, TrainingOverlap};
use crate::io::resolve_path;

/// Few expressions last longer.
const MAX_EXPRESSION_DURATION_S: f64 = 4.0;

#[derive(Serialize)]
pub(crate) struct ClipPrediction {
    #[serde(skip)]
    pub id: ClipId,
    pub subject: String,
    pub clip: String,
    pub onset: u64,
    pub apex: u64,
    #[serde(flatten)]
    pub prediction: Prediction,
    #[serde(flatten)]
    pub coding: Coding,
    pub trained_on: TrainingOverlap,
    /// What the prediction may be scored against.
    #[serde(skip)]
    pub label: String,
}

/// The `overrides` replace the annotations of every clip. The `config` gives the framing for the rules.
pub(crate) fn predict(
    recognizer: &Recognizer,
    datasets: &[Dataset],
    overrides: &FrameAnnotations,
    config: &Config,
    runner: &Runner,
) -> Result<Batch<ClipPrediction>> {
    let apply_overrides = |sample: &Sample| Sample { annotations: overrides.or(&sample.annotations), ..sample.clone() };
    let mut samples: Vec<_> = datasets.iter().flat_map(|dataset| &dataset.samples).map(apply_overrides).collect();
    let mut standalone_paths = HashSet::new();
    samples.retain(|sample| sample.layout != Layout::RECORDING || standalone_paths.insert(resolve_path(&sample.path)));
    let (model, policy) = (recognizer.model(), recognizer.timing_policy());
    let stages = ClipStages {
        locate: &|index, clip, recording| {
            let Sample { annotations, layout, .. } = &samples[index];
            model.map_or(Ok(()), |model| model.require_same_framing(recording, annotations.onset.unwrap_or(0)))?;
            let is_trimmed = layout.is_trimmed && *overrides == FrameAnnotations::default();
            let located = if is_trimmed { TimingPolicy::for_training(policy.apex) } else { policy }
                .locate_clip(clip, recording)?;
            let duration_s = (located.span.offset - located.span.onset) as f64 / located.span.fps;
            if model.is_some_and(|model| model.whole_clips)
                && annotations.onset.is_none()
                && duration_s > MAX_EXPRESSION_DURATION_S
            {
                let warning = "the model takes each clip whole, and this one is long for one expression; \
                               give --onset and --offset, or use `morf spot --model`";
                clip.add_message(Severity::Warning, warning.into());
            }
            Ok(located)
        },
        measure: &|index, clip, recording, located| {
            let (sample, [onset, apex, _]) = (&samples[index], located.span.frames());
            let (prediction, coding) = recognizer.recognize(clip, recording, located)?;
            let trained_on = model.map_or(Ok(TrainingOverlap::Unseen), |model| {
                model.find_training_overlap([&sample.id].into_iter(), recording.source)
            })?;
            let (label, id) = (get_scorable_label(sample, recognizer, trained_on), sample.id.clone());
            Ok(ClipPrediction {
                subject: id.subject.clone(),
                clip: id.clip.clone(),
                id,
                onset,
                apex,
                prediction,
                coding,
                trained_on,
                label,
            })
        },
    };
    let get_framing =
        |sample: &Sample| model.map_or(config.resolve_framing(sample.layout), |model| model.settings.face);
    runner.process_clips(&Vec::from_iter(&samples), get_framing, stages)
}

/// A clip that the model was trained on has none. Of the coded action units, only those that the model knows count.
fn get_scorable_label(sample: &Sample, recognizer: &Recognizer, trained_on: TrainingOverlap) -> String {
    let is_held_out = trained_on != TrainingOverlap::Seen;
    if recognizer.target() == Target::Classes {
        return if is_held_out { sample.label.clone() } else { String::new() };
    }
    let Some(coded) = sample.units.as_deref().and_then(Facs::parse).filter(|_| is_held_out) else { return "?".into() };
    let known = recognizer.list_classes();
    format_action_units(coded.active.iter().filter(|unit| known.contains(&unit.to_string())))
}
