//! The mean response over time, with a Student's t confidence interval across participants.
//!
//! In each bin, `m_i` is the mean over the trials of participant `i`. For `n` participants, the estimate is `m = Σ m_i
//! / n`, and the half-width of its interval is `t(0.975, n - 1) · sqrt(Σ (m_i - m)² / (n (n - 1)))`.

use std::collections::BTreeMap;
use std::f64::consts::FRAC_PI_2;

use super::TimeBins;
use crate::action_units::{AuLevels, UNIT_COUNT};

const CONFIDENCE_LEVEL: f64 = 0.95;

/// The mean response of one condition.
pub(crate) struct ResponseCurve {
    pub name: String,
    /// One estimate per bin that has a measurement.
    pub estimates: Vec<BinEstimate>,
}

pub(crate) struct BinEstimate {
    /// The bin centre, relative to the start of the trial.
    pub time_s: f64,
    pub means: AuLevels,
    /// Half-widths of the confidence intervals; `None` for a single participant.
    pub margins: Option<AuLevels>,
    pub participant_count: usize,
    pub trial_count: usize,
}

impl ResponseCurve {
    /// The estimates based on more than half of the maximum participant count. If trials differ in length, the other
    /// bins represent only a few participants.
    pub(crate) fn majority_estimates(&self) -> Vec<&BinEstimate> {
        let max_count = self.estimates.iter().map(|estimate| estimate.participant_count).max().unwrap_or(0);
        self.estimates.iter().filter(|estimate| 2 * estimate.participant_count > max_count).collect()
    }
}

/// Each of the `trials` is a participant and that trial's amplitudes per bin.
pub(crate) fn compute_mean_curve<'a, P: Ord>(
    name: &str,
    bins: TimeBins,
    trials: impl Iterator<Item = (P, &'a [Option<AuLevels>])>,
) -> ResponseCurve {
    let mut by_participant = BTreeMap::<P, Vec<_>>::new();
    trials.for_each(|(participant, curve)| by_participant.entry(participant).or_default().push(curve));
    let mut critical_values = BTreeMap::new();
    let estimate_bin = |(bin, time_s): (usize, f64)| {
        let collect_bin =
            |curves: &Vec<&[Option<AuLevels>]>| Vec::from_iter(curves.iter().filter_map(|curve| *curve.get(bin)?));
        let measured = Vec::from_iter(by_participant.values().map(collect_bin).filter(|trials| !trials.is_empty()));
        let participant_means = Vec::from_iter(measured.iter().map(|trials| compute_mean(trials)));
        let (means, participant_count) = (compute_mean(&participant_means), participant_means.len());
        let margins = (participant_count > 1).then(|| {
            let t = *critical_values
                .entry(participant_count)
                .or_insert_with(|| compute_t_critical_value(participant_count - 1)) as f32;
            let sum_squared_deviations = |unit: usize| {
                participant_means
                    .iter()
                    .map(|participant_mean| (participant_mean[unit] - means[unit]).powi(2))
                    .sum::<f32>()
            };
            std::array::from_fn(|unit| {
                t * (sum_squared_deviations(unit) / (participant_count * (participant_count - 1)) as f32).sqrt()
            })
        });
        (participant_count > 0).then(|| BinEstimate {
            time_s,
            means,
            margins,
            participant_count,
            trial_count: measured.iter().map(Vec::len).sum(),
        })
    };
    ResponseCurve { name: name.into(), estimates: bins.centres_s().enumerate().filter_map(estimate_bin).collect() }
}

fn compute_mean(levels: &[AuLevels]) -> [f32; UNIT_COUNT] {
    std::array::from_fn(|unit| levels.iter().map(|levels| levels[unit]).sum::<f32>() / levels.len() as f32)
}

/// Returns the two-sided critical value of Student's t at [`CONFIDENCE_LEVEL`], by numerical integration. With t = √ν
/// tan θ, the density of θ is proportional to cos θ ^ (ν - 1).
fn compute_t_critical_value(degrees_of_freedom: usize) -> f64 {
    const STEP_COUNT: usize = 20_000;
    let step = FRAC_PI_2 / STEP_COUNT as f64;
    let densities = Vec::from_iter(
        (0..STEP_COUNT).map(|index| ((index as f64 + 0.5) * step).cos().powi(degrees_of_freedom as i32 - 1)),
    );
    let mut remaining_mass = CONFIDENCE_LEVEL * densities.iter().sum::<f64>();
    let mut angle = 0.0;
    for density in densities.into_iter().filter(|&density| density > 0.0) {
        angle += step * (remaining_mass / density).clamp(0.0, 1.0);
        remaining_mass -= density;
    }
    (degrees_of_freedom as f64).sqrt() * angle.tan()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn t_critical_values_match_reference_table() {
        for (degrees_of_freedom, t) in [(1, 12.706), (3, 3.182), (29, 2.045), (1000, 1.962)] {
            assert!((compute_t_critical_value(degrees_of_freedom) - t).abs() < 1e-3, "{degrees_of_freedom}");
        }
    }

    #[test]
    fn participants_have_equal_weight() {
        let curves = [0.0, 1.0, 2.0, 5.0].map(|level| [Some([level; UNIT_COUNT]), None]);
        let trials = ["a", "a", "a", "b"].into_iter().zip(curves.iter().map(|curve| &curve[..]));
        let [estimate] = &compute_mean_curve("", TimeBins::from_range(0.0, 2.0, 1.0), trials).estimates[..] else {
            panic!()
        };
        assert_eq!(
            (estimate.time_s, estimate.means[0], estimate.participant_count, estimate.trial_count),
            (0.5, 3.0, 2, 4)
        );
        assert!((estimate.margins.unwrap()[0] - 2.0 * 12.706).abs() < 0.01);
    }
}
