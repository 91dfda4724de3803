//! A classifier's output for one clip.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::dataset::format_action_units;
use crate::imgproc::math::argmax;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prediction {
    /// The class with the highest score, or the action units with a positive score.
    pub predicted: String,
    pub scores: BTreeMap<String, Option<f64>>,
}

impl Prediction {
    pub(super) fn from_class_scores(classes: &[String], scores: Vec<Option<f64>>) -> Self {
        Self { predicted: classes[argmax(&scores)].clone(), scores: classes.iter().cloned().zip(scores).collect() }
    }

    pub(super) fn from_unit_scores(units: &[String], scores: Vec<Option<f64>>) -> Self {
        let active_units = units.iter().zip(&scores).filter(|(_, score)| **score > Some(0.0)).map(|(unit, _)| unit);
        Self { predicted: format_action_units(active_units), scores: units.iter().cloned().zip(scores).collect() }
    }
}
