//! The built-in, training-free model: rules from FACS action units to the MEGC classes.

use super::{Prediction, Target};
use crate::action_units::{ACTION_UNITS, ActionUnit, Coding};
use crate::dataset::{MEGC_CLASSES, format_action_units};

/// In the order of [`MEGC_CLASSES`].
const UNITS_BY_CLASS: [&[u8]; 3] = [&[4, 7, 9, 10, 14, 15, 17], &[12], &[1, 2]];
/// The weight of a unit's normalized intensity, so that a strong unit counts even when others, such as a jaw drop,
/// dominate.
const INTENSITY_WEIGHT: f32 = 0.3;

/// The names of the outputs for `target`. Ties go to the first class.
pub(crate) fn list_classes(target: Target) -> Vec<String> {
    match target {
        Target::Classes => MEGC_CLASSES.map(String::from).into(),
        Target::Units => ACTION_UNITS.iter().map(|unit| unit.number.to_string()).collect(),
    }
}

pub(crate) fn predict(coding: &Coding, target: Target) -> Prediction {
    if target == Target::Classes {
        return predict_class(coding);
    }
    let active_units = coding.active_units().map(|unit| unit.number);
    let scores = coding.estimates().map(|(unit, estimate)| (unit.number.to_string(), Some(estimate.score.into())));
    Prediction { predicted: format_action_units(active_units), scores: scores.collect() }
}

/// Like [`predict`], but `None` if no unit of the predicted class is active.
pub(crate) fn predict_if_active(coding: &Coding, target: Target) -> Option<Prediction> {
    let is_active = |&number: &u8| coding.find_estimate(number).is_some_and(|estimate| estimate.active_sides.is_some());
    let prediction = predict(coding, target);
    let class = MEGC_CLASSES.iter().position(|class| *class == prediction.predicted);
    class.is_none_or(|class| UNITS_BY_CLASS[class].iter().any(is_active)).then_some(prediction)
}

fn predict_class(coding: &Coding) -> Prediction {
    let unit_score = |number: u8| {
        let index = ActionUnit::find_index(number).expect("the number is in ACTION_UNITS");
        let estimate = coding.estimates[index];
        f64::from(
            estimate.score + INTENSITY_WEIGHT * ACTION_UNITS[index].compute_normalized_intensity(estimate.amplitudes),
        )
    };
    // AU12 also moves the lip corners outwards, so half of its score is subtracted from AU14's.
    let negative = UNITS_BY_CLASS[0]
        .iter()
        .map(|&number| unit_score(number) - if number == 14 { unit_score(12).max(0.0) / 2.0 } else { 0.0 });
    // AU1 alone also occurs in sadness, so surprise averages it with AU2.
    let brow_score = unit_score(1).midpoint(unit_score(2));
    // Only a mouth opening above the activation threshold counts towards surprise.
    let mouth_estimates = coding.estimates().filter(|(unit, _)| unit.opens_mouth());
    let mouth_opening = mouth_estimates
        .map(|(unit, estimate)| unit.compute_normalized_intensity(estimate.amplitudes) - 1.0)
        .fold(0.0, f32::max);
    let surprise = brow_score + f64::from(INTENSITY_WEIGHT * mouth_opening);
    Prediction::from_class_scores(
        &list_classes(Target::Classes),
        [negative.fold(f64::MIN, f64::max), unit_score(12), surprise].map(Some).into(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::imgproc::Point;
    use crate::measurement::LandmarkDisplacements;

    /// A mirror-symmetric Gaussian field around `center`. `displacement` is positive outwards and downwards.
    fn synthesize_displacements(center: Point, displacement: Point, sigma: f32) -> LandmarkDisplacements {
        LandmarkDisplacements::from_fn(|landmark| {
            let position = LandmarkDisplacements::mean_shape().at(landmark);
            let offset = Point::new(position.re.abs(), position.im) - center;
            Point::new(displacement.re * position.re.signum(), displacement.im)
                * (-0.5 * offset.norm_sqr() / sigma.powi(2)).exp()
        })
    }

    fn predict_label(displacements: LandmarkDisplacements) -> String {
        predict_class(&Coding::from_displacements(displacements, 0.0, 0.0)).predicted
    }

    #[test]
    fn smile_is_positive_at_any_angle() {
        for (amplitude, degrees) in
            [0.01, 0.1].into_iter().flat_map(|amplitude| [25.0, 40.0, 55.0].map(|angle| (amplitude, angle)))
        {
            let displacement = Point::from_polar(amplitude, -f32::to_radians(degrees));
            assert_eq!(
                predict_label(synthesize_displacements(Point::new(0.42, 1.02), displacement, 0.22)),
                "positive",
                "{amplitude} at {degrees} degrees"
            );
        }
    }

    #[test]
    fn brow_raise_with_jaw_drop_is_surprise() {
        let brow_raise = synthesize_displacements(Point::new(0.5, -0.35), Point::new(0.0, -0.02), 0.3);
        assert_eq!(
            predict_label(brow_raise + synthesize_displacements(Point::new(0.0, 1.5), Point::new(0.0, 0.2), 0.25)),
            "surprise"
        );
    }
}
