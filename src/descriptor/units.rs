//! The amplitude of each action unit, on the subject's right and left.

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::{Collector, Method, create_collector};
use crate::action_units::{ACTION_UNITS, Coding};
use crate::face::FaceMap;
use crate::frames::Span;
use crate::imgproc::math::normalize_l2;
use crate::imgproc::{Field, Point, Size};
use crate::measurement::{LandmarkDisplacements, locate_landmarks};

/// The sampling interval of the exported displacement field, in crop pixels.
const FIELD_STEP_PX: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AmplitudeDescriptor {
    /// Scales each clip's features to unit L2 norm, since the class depends on the pattern and not on the amplitude.
    /// Otherwise they are in interpupillary distances.
    pub normalise: bool,
}

impl Default for AmplitudeDescriptor {
    fn default() -> Self {
        Self { normalise: true }
    }
}

impl Method for AmplitudeDescriptor {
    fn revision(&self) -> u32 {
        2
    }

    fn columns(&self) -> Vec<String> {
        ACTION_UNITS.iter().flat_map(|unit| ["right", "left"].map(|side| format!("au{}_{side}", unit.number))).collect()
    }

    fn blocks(&self) -> &'static [&'static [&'static str]] {
        &[&["au#_right", "au#_left"]]
    }

    fn needs_coding(&self) -> bool {
        true
    }

    fn create_collector(&self, _: Span, _: Size) -> Box<dyn Collector + '_> {
        create_collector((), |(), map, _, description| {
            let coding = description.coding.clone().context("the clip has no coding")?;
            description.add_displacement("units", interpolate_field(&coding.displacements, map));
            Ok(compute_features(&coding, self))
        })
    }
}

/// Interpolates the landmark `displacements` to a dense field, in crop pixels.
fn interpolate_field(displacements: &LandmarkDisplacements, map: &FaceMap) -> Field {
    let (positions, mask, scale) = (locate_landmarks(map), map.mask(FIELD_STEP_PX), map.pupil_distances_per_px());
    let interpolate_vector = |(x, y): (usize, usize)| {
        let displacement =
            map.interpolate(&positions, Point::new(x as f32, y as f32) * FIELD_STEP_PX as f32, |landmark| {
                displacements.at(landmark)
            });
        Point::new(displacement.re / scale.re, displacement.im / scale.im) * mask.at(x, y)
    };
    Field::from_vectors(mask.size(), &Vec::from_iter(mask.size().positions().map(interpolate_vector)))
}

fn compute_features(coding: &Coding, settings: &AmplitudeDescriptor) -> Vec<f32> {
    let amplitudes: Vec<f32> = coding.estimates.iter().flat_map(|estimate| estimate.amplitudes).collect();
    if settings.normalise { normalize_l2(amplitudes) } else { amplitudes }
}
