//! Motion as the quaternionic phase of a Laplacian Riesz pyramid. Equation numbers refer to Arango Duque et al. (2020),
//! doi:10.1016/j.patrec.2020.05.008.
//!
//! | Step | Module | Equations |
//! |---|---|---|
//! | Decompose a crop into bands I | `pyramid` | |
//! | Form the monogenic signal from each band and its Riesz transform (R1, R2) | `transform` | 1, 2 |
//! | Compute the amplitude and the quaternionic phase difference between frames | `phase` | 3 to 6 |
//! | Accumulate the differences, then filter them temporally and spatially | `filter` | |
//!
//! [`MorPairs`](super::MorPairs) implements Eq. 7 and 10, and the descriptor's histogram Eq. 8 and 9.

mod filter;
mod phase;
mod pyramid;
mod transform;

pub use filter::{DirectPhaseFilter, PhaseFilter, SlidingPhaseFilter, filter_radius};
pub(super) use phase::{PhaseDifferencer, PhaseDifferences};
pub use pyramid::{Band, MAX_LEVEL, RieszPyramid, level_step};
