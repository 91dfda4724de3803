//! Detects expressions below the mesh's noise level with a matched filter (Turin, 1960).
//!
//! At each sample, raised-cosine pulses `p` of several durations and shapes are fitted to each channel `x` by least
//! squares, as `x(t) = a p(t) + b t + c`. The score is `a / σ`, where `σ²` is the sum of the channel's noise variance, the
//! residual variance, and the crosstalk from drift, blinks and head motion. Non-maximum suppression selects the events.
//!
//! | Module | Responsibility |
//! |---|---|
//! | `channels` | the action-unit channels and the nuisance channels |
//! | `parameters` | the settings of the search and of the suppression |
//! | `pulse` | the pulse model and its fit |
//! | `noise` | the noise variance of each channel |
//! | `search` | the scores of all pulses in a segment |
//! | `suppression` | non-maximum suppression |

mod channels;
mod noise;
mod parameters;
mod pulse;
mod search;
mod suppression;

pub(crate) use channels::{ChannelVector, build_channel_vector, find_bilateral_channel};
pub(crate) use parameters::MatchedFilterParameters;
pub(crate) use search::apply_matched_filter;
pub(crate) use suppression::select_events;
