//! Temporal and spatial filtering of the cumulative phase of one level.
//!
//! C(t) is the sum of the phase differences up to frame t, with C(0) = C(1). F is C convolved with a centred sinc filter, with
//! reflection at both ends. The output is S(t) = K*(A F) / K*A, where K is a small Gaussian and A the amplitude. Memory use
//! is independent of the clip length.

mod direct;
mod low_pass;
mod sliding;
mod smooth;

pub use direct::DirectPhaseFilter;
pub use low_pass::filter_radius;
pub use sliding::SlidingPhaseFilter;

use super::Band;
use crate::imgproc::Field;

/// Emits S for each requested frame in order, with a delay.
pub trait PhaseFilter {
    fn push(&mut self, previous: &Band, current: &Band, emit: &mut dyn FnMut(&Field));
    /// Emits the remaining outputs, reflecting C at the last frame.
    fn finish(&mut self, emit: &mut dyn FnMut(&Field));
}
