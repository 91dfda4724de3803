//! Decides which action units are active in a displacement field.

use std::collections::BTreeMap;
use std::f32::consts::FRAC_1_SQRT_2;
use std::fmt;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::anatomy::{ACTION_UNITS, ActionUnit, FaceRegion, UNIT_COUNT};
use super::estimator::{
    Sides, compute_local_correlation, compute_total_intensity, estimate_amplitudes, get_template, project_onto_template,
};
use crate::imgproc::Point;
use crate::imgproc::math::{argmax, quantile};
use crate::measurement::LandmarkDisplacements;

/// Weight of the noise in [`AuEstimate::score`]. A higher weight favours narrow templates, which have larger amplitudes.
const SCORE_NOISE_WEIGHT: f32 = 0.5;
/// Minimum normalised intensity of an active unit, if any unit exceeds its activation threshold.
const MIN_NORMALIZED_INTENSITY: f32 = 0.85;
/// Otherwise, its minimum contribution to the displacement norm: as a fraction of that norm, and of the largest contribution.
const MIN_CONTRIBUTION: f32 = 0.25;
const MIN_RELATIVE_CONTRIBUTION: f32 = 0.6;
/// Minimum local correlation of a mouth-corner unit after AU25 and AU26 are subtracted. These units differ only in direction.
const MIN_MOUTH_CORNER_CORRELATION: f32 = 0.7;
/// An action unit is unilateral if one side's amplitude is below this fraction of the other's.
const UNILATERAL_RATIO: f32 = 0.25;
/// About 0.06 mm.
const NOISE_FLOOR_IPD: f32 = 0.0009;
/// Quantile of the displacement lengths that estimates the noise, even in a large expression.
const NOISE_QUANTILE: f32 = 0.4;
/// Error of the landmark depths, as a fraction of the crop width. It converts head rotation into displacement noise.
const ROTATION_NOISE_GAIN: f32 = 0.03;

/// The estimate for one action unit.
#[derive(Clone, Copy, Debug, Default)]
pub struct AuEstimate {
    /// Correlation of the template with the displacements, from -1 to 1, attenuated at a low signal-to-noise ratio.
    pub score: f32,
    /// On the subject's right and left, in IPD.
    pub amplitudes: [f32; 2],
    /// `None` if the action unit is inactive.
    pub active_sides: Option<Sides>,
}

impl AuEstimate {
    /// The larger of the two `amplitudes`.
    pub fn amplitude(&self) -> f32 {
        self.amplitudes[0].max(self.amplitudes[1])
    }
}

/// Displays in FACS notation, such as `1+2+L12`.
#[derive(Clone, Debug, Default)]
pub struct Coding {
    /// In the order of [`ACTION_UNITS`].
    pub estimates: [AuEstimate; UNIT_COUNT],
    pub displacements: LandmarkDisplacements,
}

fn classify_sides([right, left]: [f32; 2]) -> Sides {
    if right > 0.0 && left < UNILATERAL_RATIO * right {
        Sides::Right
    } else if left > 0.0 && right < UNILATERAL_RATIO * left {
        Sides::Left
    } else {
        Sides::Both
    }
}

impl Coding {
    /// `eyelid_travel` and `head_rotation` cover the same interval, in IPD, and raise the noise estimate.
    pub fn from_displacements(displacements: LandmarkDisplacements, eyelid_travel: f32, head_rotation: f32) -> Self {
        let landmark_noise = quantile(&mut Vec::from_iter(displacements.points().map(Point::norm)), NOISE_QUANTILE);
        let noise = NOISE_FLOOR_IPD.hypot(landmark_noise).hypot(ROTATION_NOISE_GAIN * head_rotation);
        let amplitudes = estimate_amplitudes(&displacements);
        let displacement_norm = displacements.dot(&displacements).sqrt().max(f32::MIN_POSITIVE);
        let compute_intensity = |index: usize| ACTION_UNITS[index].compute_normalized_intensity(amplitudes[index]);
        let is_suprathreshold = (0..UNIT_COUNT).any(|index| compute_intensity(index) > 1.0);
        let compute_norm_ratio = |index: usize, sides| {
            let template = get_template(index, sides);
            template.dot(template).sqrt() / displacement_norm
        };
        let rms_amplitudes = amplitudes.map(|[right, left]| right.hypot(left).copysign(right + left) * FRAC_1_SQRT_2);
        let compute_contribution = |index: usize| rms_amplitudes[index] * compute_norm_ratio(index, Sides::Both);
        let coded_units = (0..UNIT_COUNT).filter(|&index| ACTION_UNITS[index].activation_threshold.is_some());
        let max_contribution = coded_units.map(compute_contribution).fold(0.0, f32::max);
        let min_contribution = MIN_CONTRIBUTION.max(MIN_RELATIVE_CONTRIBUTION * max_contribution);
        let opening_units = (0..UNIT_COUNT).filter(|&index| ACTION_UNITS[index].opens_mouth());
        let closed_mouth_displacements = opening_units.fold(displacements, |residual, index| {
            residual - *get_template(index, Sides::Both) * rms_amplitudes[index].max(0.0)
        });

        let estimate_unit = |index: usize| {
            let (unit, sides) = (&ACTION_UNITS[index], classify_sides(amplitudes[index]));
            let noise = noise.hypot(unit.blink_crosstalk() * eyelid_travel);
            let [bilateral_correlation, sided_correlation] = [Sides::Both, sides]
                .map(|sides| project_onto_template(index, sides, &displacements) * compute_norm_ratio(index, sides));
            let is_significant = if is_suprathreshold {
                compute_intensity(index) > MIN_NORMALIZED_INTENSITY
            } else {
                unit.activation_threshold.is_some()
                    && rms_amplitudes[index] > noise
                    && compute_contribution(index) > min_contribution
            };
            let is_aligned = unit.region != FaceRegion::MouthCorner
                || compute_local_correlation(index, sides, &closed_mouth_displacements) > MIN_MOUTH_CORNER_CORRELATION;
            let signal = project_onto_template(index, sides, &displacements).abs();
            AuEstimate {
                score: bilateral_correlation.max(sided_correlation) * signal / signal.hypot(SCORE_NOISE_WEIGHT * noise),
                amplitudes: amplitudes[index],
                active_sides: (is_significant && is_aligned).then_some(sides),
            }
        };
        Self { estimates: std::array::from_fn(estimate_unit), displacements }
    }

    /// Marks the action unit at `unit_index` as active, whatever its amplitude.
    pub fn with_active_unit(mut self, unit_index: usize) -> Self {
        let estimate = &mut self.estimates[unit_index];
        estimate.active_sides = Some(classify_sides(estimate.amplitudes));
        self
    }

    /// The Euclidean norm of the normalised intensities.
    pub fn compute_total_intensity(&self) -> f32 {
        compute_total_intensity(&self.estimates.map(|estimate| estimate.amplitudes))
    }

    pub(crate) fn active_units(&self) -> impl Iterator<Item = &'static ActionUnit> {
        self.estimates().filter(|(_, estimate)| estimate.active_sides.is_some()).map(|(unit, _)| unit)
    }

    pub fn is_empty(&self) -> bool {
        self.estimates.iter().all(|estimate| estimate.active_sides.is_none())
    }

    pub fn estimates(&self) -> impl Iterator<Item = (&'static ActionUnit, &AuEstimate)> {
        ACTION_UNITS.iter().zip(&self.estimates)
    }

    /// Looks up an estimate by its FACS `number`.
    pub fn find_estimate(&self, number: u8) -> Option<&AuEstimate> {
        ActionUnit::find_index(number).map(|index| &self.estimates[index])
    }

    /// The action unit with the highest score, preferring active units and then those with an activation threshold.
    pub fn find_strongest(&self) -> (&'static ActionUnit, &AuEstimate) {
        let index = argmax(self.estimates().map(|(unit, estimate)| {
            (estimate.active_sides.is_some(), unit.activation_threshold.is_some(), estimate.score)
        }));
        (&ACTION_UNITS[index], &self.estimates[index])
    }

    /// The amplitude of the strongest action unit, in IPD.
    pub fn amplitude(&self) -> f32 {
        self.find_strongest().1.amplitude().max(0.0)
    }

    /// The face region of the strongest action unit, such as `left brow`.
    pub fn describe_region(&self) -> String {
        let (unit, estimate) = self.find_strongest();
        unit.describe_region(match estimate.active_sides {
            Some(Sides::Right) => Some("right"),
            Some(Sides::Left) => Some("left"),
            _ => None,
        })
    }
}

impl fmt::Display for Coding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let format_unit = |(unit, estimate): (&ActionUnit, &AuEstimate)| {
            let side_prefix = match estimate.active_sides? {
                Sides::Right => "R",
                Sides::Left => "L",
                Sides::Both => "",
            };
            Some(format!("{side_prefix}{}", unit.number))
        };
        f.write_str(&self.estimates().filter_map(format_unit).collect::<Vec<_>>().join("+"))
    }
}

impl Serialize for Coding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let collect_by_unit = |get_value: fn(&AuEstimate) -> f32| -> BTreeMap<u8, f32> {
            self.estimates().map(|(unit, estimate)| (unit.number, get_value(estimate))).collect()
        };
        let mut fields = serializer.serialize_struct("Coding", 4)?;
        fields.serialize_field("coding", &self.to_string())?;
        fields.serialize_field("size", &self.amplitude())?;
        fields.serialize_field("units", &collect_by_unit(|estimate| estimate.score))?;
        fields.serialize_field("unit_sizes", &collect_by_unit(AuEstimate::amplitude))?;
        fields.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scale_template(number: u8, sides: Sides, amplitude: f32) -> LandmarkDisplacements {
        *get_template(ActionUnit::find_index(number).unwrap(), sides) * amplitude
    }

    #[test]
    fn zero_displacement_has_empty_coding() {
        let coding = Coding::from_displacements(LandmarkDisplacements::default(), 0.0, 0.0);
        assert_eq!((coding.to_string().as_str(), coding.amplitude()), ("", 0.0));
    }

    #[test]
    fn superposed_templates_are_separated() {
        let displacements = scale_template(1, Sides::Both, 0.06)
            + scale_template(2, Sides::Both, 0.06)
            + scale_template(12, Sides::Both, 0.1);
        assert_eq!(Coding::from_displacements(displacements, 0.0, 0.0).to_string(), "1+2+12");
    }

    #[test]
    fn unilateral_unit_reports_side_and_region() {
        let coding = Coding::from_displacements(scale_template(12, Sides::Left, 0.1), 0.0, 0.0);
        assert_eq!([coding.to_string(), coding.describe_region()], ["L12", "left mouth corner"]);
    }

    #[test]
    fn blink_and_head_rotation_mask_small_amplitudes() {
        let code_brow_raise = |eyelid_travel, head_rotation| {
            Coding::from_displacements(scale_template(2, Sides::Both, 0.004), eyelid_travel, head_rotation).to_string()
        };
        assert_eq!([code_brow_raise(0.0, 0.0), code_brow_raise(0.3, 0.0), code_brow_raise(0.0, 0.3)], ["2", "", ""]);
    }
}
