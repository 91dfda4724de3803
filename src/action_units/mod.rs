//! Training-free action-unit estimation from the samples of a face series.
//!
//! | Module | Job |
//! |---|---|
//! | `series` | the interface: action units as functions of samples |
//! | `baseline` | the subject's neutral face |
//! | `anatomy`, `estimator`, `nnls` | the templates, and their amplitudes by non-negative least squares |
//! | `coding` | the action units that are active in a displacement field |

mod anatomy;
mod baseline;
mod coding;
mod estimator;
mod nnls;
mod series;

pub(crate) use anatomy::{ACTION_UNITS, ActionUnit, FaceRegion, Reliability, UNIT_COUNT};
pub(crate) use baseline::NeutralBaseline;
pub(crate) use coding::Coding;
pub(crate) use estimator::{AuAmplitudes, AuLevels, Sides, compute_total_intensity, find_peak_landmark};
#[cfg(test)]
pub(crate) use series::synthesize_displacements;
pub(crate) use series::{AuSeries, code_between_frames};
