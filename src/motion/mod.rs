//! Motion estimation on stabilised crops: one vector field per clip, or a time series over a recording.
//!
//! | Estimator | Input | Output |
//! |---|---|---|
//! | [`MorPairs`] | every crop up to the apex | the paper's mean Riesz phase, in radians per frame |
//! | [`KeyFrameFlow`] | [`KeyFrames`] | non-rigid displacement, in crop pixels |
//! | [`tv_l1`] | [`KeyFrames`] | optical flow, in crop pixels |
//! | [`PhaseFlowEstimator`] | every crop | non-rigid displacement of landmarks over time, in crop pixels |

mod cell;
mod coarse_flow;
mod head_motion;
pub(crate) mod key_frame_flow;
mod key_frames;
mod mesh_fallback;
mod mor;
mod normal_equations;
mod phase_flow;
pub mod riesz;
pub mod tv_l1;

pub(crate) use cell::CELL_LEVEL;
pub(crate) use cell::Cell;
pub(crate) use key_frame_flow::KeyFrameFlow;
pub(crate) use key_frames::KeyFrames;
pub(crate) use mor::MorPairs;
pub use phase_flow::PhaseFlowEstimator;
