//! Detects suprathreshold expressions of any duration, by hysteresis on each action unit's normalised intensity.
//!
//! An interval must exceed an intensity of 1 at some sample, and extends while the intensity stays above a lower release
//! threshold. Intensity is relative to the neutral baseline, so a return to neutral is not an event.

use super::event::EventInterval;
use crate::action_units::{ACTION_UNITS, AuAmplitudes, FaceRegion, UNIT_COUNT};
use crate::imgproc::math::argmax;

#[derive(Clone, Copy, Debug)]
pub(crate) struct SustainedParameters {
    /// The release threshold is the larger of this normalised intensity and `release_peak_fraction` of the peak.
    pub release_intensity: f32,
    pub release_peak_fraction: f32,
    /// Onset and offset extend outwards while the intensity falls by more than this fraction of the peak per second.
    pub min_edge_rate_per_s: f32,
    /// Minimum time above the release threshold, in seconds. Shorter intervals are landmark errors.
    pub min_duration_s: f32,
    /// Priority of lip and chin units relative to the others. It is low because they accompany many expressions.
    pub lip_priority_weight: f32,
    /// Normalised intensity at the apex of a stronger event above which upper and lower face form one event.
    pub coactivation_intensity: f32,
}

impl Default for SustainedParameters {
    fn default() -> Self {
        Self {
            release_intensity: 0.5,
            release_peak_fraction: 0.3,
            min_edge_rate_per_s: 0.5,
            min_duration_s: 0.12,
            lip_priority_weight: 0.3,
            coactivation_intensity: 0.85,
        }
    }
}

/// Returns the events in descending order of priority. `uncertainties` multiply each sample's activation thresholds.
pub(crate) fn detect_sustained_events(
    amplitudes: &[AuAmplitudes],
    uncertainties: &[f32],
    sample_rate_hz: f32,
    parameters: &SustainedParameters,
) -> Vec<EventInterval> {
    let intensities: [Vec<f32>; UNIT_COUNT] = std::array::from_fn(|index| {
        amplitudes.iter().map(|sample| ACTION_UNITS[index].compute_normalized_intensity(sample[index])).collect()
    });
    let mut candidates = Vec::from_iter(
        (0..UNIT_COUNT)
            .flat_map(|index| find_intervals(index, &intensities[index], uncertainties, sample_rate_hz, parameters)),
    );
    let compute_priority = |interval: &EventInterval| match ACTION_UNITS[interval.unit_index].region {
        FaceRegion::Lips | FaceRegion::Chin => interval.amplitude * parameters.lip_priority_weight,
        _ => interval.amplitude,
    };
    candidates.sort_by(|lhs, rhs| compute_priority(rhs).total_cmp(&compute_priority(lhs)));

    let mut events = Vec::<EventInterval>::new();
    for candidate in candidates {
        let suppresses_candidate = |event: &EventInterval| {
            let overlap = event.overlap(&candidate);
            if ACTION_UNITS[candidate.unit_index].is_brow_unit() == ACTION_UNITS[event.unit_index].is_brow_unit() {
                overlap > 0.5 * candidate.duration().min(event.duration())
            } else {
                overlap > 0.5 * candidate.duration().max(event.duration())
                    && intensities[candidate.unit_index][event.apex] > parameters.coactivation_intensity
            }
        };
        if !events.iter().any(suppresses_candidate) {
            let [right, left] = amplitudes[candidate.apex][candidate.unit_index];
            events.push(EventInterval { amplitude: right.max(left), ..candidate });
        }
    }
    events
}

/// The intervals of one action unit, with their `amplitude` as a normalised intensity.
fn find_intervals(
    unit_index: usize,
    intensities: &[f32],
    uncertainties: &[f32],
    sample_rate_hz: f32,
    parameters: &SustainedParameters,
) -> Vec<EventInterval> {
    let mut seed_scores =
        Vec::from_iter(intensities.iter().zip(uncertainties).map(|(intensity, uncertainty)| intensity / uncertainty));
    let mut intervals = Vec::<EventInterval>::new();
    while let Some(seed) = Some(argmax(&seed_scores)).filter(|&seed| seed_scores.get(seed) > Some(&1.0)) {
        let release_threshold = parameters.release_intensity.max(parameters.release_peak_fraction * intensities[seed]);
        let is_active = |&index: &usize| intensities[index] > release_threshold;
        let first_index = (0..seed).rev().take_while(is_active).last().unwrap_or(seed);
        let last_index = (seed..intensities.len()).take_while(is_active).last().unwrap_or(seed);
        seed_scores[first_index..=last_index].fill(0.0);

        let min_decrease = parameters.min_edge_rate_per_s * intensities[seed] / sample_rate_hz;
        let is_decreasing = |inner: usize, outer: usize| {
            intensities[inner] > 0.0 && intensities[outer] < intensities[inner] - min_decrease
        };
        let is_rising_edge = |&index: &usize| index + 1 == first_index || is_decreasing(index + 1, index);
        let is_falling_edge = |&index: &usize| index - 1 == last_index || is_decreasing(index - 1, index);
        let onset = (0..first_index).rev().take_while(is_rising_edge).last().unwrap_or(first_index) as f32;
        let offset =
            (last_index + 1..intensities.len()).take_while(is_falling_edge).last().unwrap_or(last_index) as f32;
        let apex = first_index + argmax(&intensities[first_index..=last_index]);
        // A seed on the shoulder of a higher peak has a lower release threshold, and would detect that peak again.
        let is_shoulder = intervals.iter().any(|higher| (first_index..=last_index).contains(&higher.apex));
        if !is_shoulder && (last_index - first_index + 1) as f32 >= parameters.min_duration_s * sample_rate_hz {
            intervals.push(EventInterval { onset, apex, offset, unit_index, amplitude: intensities[apex] });
        }
    }
    intervals
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::action_units::ActionUnit;

    /// The onset, apex and offset of each event in a 25 Hz series of AU12, whose activation threshold is 0.06 IPD.
    fn detect_smiles(series: &[f32], uncertainty: f32) -> Vec<(f32, usize, f32)> {
        let amplitudes = Vec::from_fn(series.len(), |index| {
            let mut sample = [[0.0; 2]; UNIT_COUNT];
            sample[ActionUnit::find_index(12).unwrap()] = [series[index]; 2];
            sample
        });
        let uncertainties = vec![uncertainty; series.len()];
        let events = detect_sustained_events(&amplitudes, &uncertainties, 25.0, &SustainedParameters::default());
        events.iter().map(|event| (event.onset, event.apex, event.offset)).collect()
    }

    const SMILE: [f32; 11] = [0.0, 0.0, 0.02, 0.07, 0.09, 0.04, 0.08, 0.05, 0.01, 0.0, 0.0];

    #[test]
    fn dip_above_release_threshold_does_not_split_event() {
        assert_eq!(detect_smiles(&SMILE, 1.0), [(1.0, 4, 9.0)]);
    }

    #[test]
    fn uncertainty_raises_activation_threshold() {
        assert_eq!(detect_smiles(&SMILE, 2.0), []);
    }

    #[test]
    fn single_sample_spike_is_rejected() {
        assert_eq!(detect_smiles(&[0.0, 0.0, 0.2, 0.0, 0.0], 1.0), []);
    }
}
