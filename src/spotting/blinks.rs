//! Detects blinks by hysteresis on the eye closure fraction.
//!
//! A blink starts when the closure is both high and rising quickly, which excludes the slow narrowing of the eyes in a
//! smile. It ends when the closure has returned halfway to its value before the blink.

use crate::measurement::compute_eye_closure;

#[derive(Clone, Copy, Debug)]
pub(crate) struct BlinkParameters {
    /// Minimum closure fraction. It is low because the mesh underestimates closure.
    pub min_closure: f32,
    /// Minimum increase of the closure fraction within `rise_time_s` seconds.
    pub min_closure_rise: f32,
    pub rise_time_s: f64,
    /// Aperture, in IPD, below which the eyes count as closed whatever the rate of closure.
    pub closed_aperture_ipd: f32,
}

impl Default for BlinkParameters {
    fn default() -> Self {
        Self { min_closure: 0.2, min_closure_rise: 0.18, rise_time_s: 0.25, closed_aperture_ipd: 0.06 }
    }
}

/// Whether the eyes are closed in each sample.
///
/// `apertures` (right and left) and `open_aperture` are in IPD; an `open_aperture` of zero means that none was measured.
/// `starts_closed` is the state before the first sample.
pub(crate) fn detect_blinks(
    apertures: &[[f32; 2]],
    times_s: &[f64],
    open_aperture: f32,
    starts_closed: bool,
    parameters: &BlinkParameters,
) -> Vec<bool> {
    if open_aperture <= 0.0 {
        return vec![false; apertures.len()];
    }
    let &BlinkParameters { min_closure, min_closure_rise, rise_time_s, closed_aperture_ipd } = parameters;
    let apertures = Vec::from_iter(apertures.iter().map(|[right, left]| right.midpoint(*left)));
    let closures = Vec::from_iter(apertures.iter().map(|&aperture| compute_eye_closure(aperture, open_aperture)));
    // The closure at which the current blink ends, or `None` between blinks.
    let mut release_threshold = starts_closed.then_some(min_closure);
    let is_closed = |(index, &closure): (usize, &f32)| {
        let is_recent = |&earlier: &usize| earlier + 1 == index || times_s[index] - times_s[earlier] <= rise_time_s;
        let recent_min = (0..index).rev().take_while(is_recent).map(|earlier| closures[earlier]).fold(1.0, f32::min);
        release_threshold = release_threshold.filter(|&threshold| closure > threshold);
        if closure > min_closure && closure - recent_min > min_closure_rise {
            release_threshold
                .get_or_insert(recent_min.max(0.0).midpoint(closure).min(closure - min_closure_rise / 2.0));
        }
        release_threshold.is_some() || apertures[index] < closed_aperture_ipd
    };
    closures.iter().enumerate().map(is_closed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The indices of the closed samples at 25 Hz, with an open aperture of 0.2 IPD.
    fn find_closed_indices(apertures: &[f32], starts_closed: bool) -> Vec<usize> {
        let times_s = Vec::from_fn(apertures.len(), |index| index as f64 / 25.0);
        let apertures = Vec::from_iter(apertures.iter().map(|&aperture| [aperture; 2]));
        let is_closed = detect_blinks(&apertures, &times_s, 0.2, starts_closed, &BlinkParameters::default());
        (0..apertures.len()).filter(|&index| is_closed[index]).collect()
    }

    #[test]
    fn fast_closure_is_a_blink_until_half_reopened() {
        assert_eq!(find_closed_indices(&[0.2, 0.2, 0.1, 0.1, 0.14, 0.17, 0.2], false), [2, 3, 4]);
    }

    #[test]
    fn slow_narrowing_is_not_a_blink() {
        let apertures = Vec::from_fn(50, |index| 0.2 - 0.002 * index as f32);
        assert!(find_closed_indices(&apertures, false).is_empty());
    }

    #[test]
    fn initial_state_continues_a_blink() {
        let apertures = [0.1, 0.1, 0.2];
        assert_eq!(find_closed_indices(&apertures, true), [0, 1]);
        assert!(find_closed_indices(&apertures, false).is_empty());
    }
}
