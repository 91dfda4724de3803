//! Aggregates per-frame measurements over the trials of an experiment.
//!
//! | Module | Job |
//! |---|---|
//! | `window` | time-weighted mean of each action unit over an interval or a sequence of bins |
//! | `summary` | statistics of one trial |
//! | `curves` | the response over time, within and then across participants |

mod curves;
mod summary;
mod window;

pub(crate) use curves::{BinEstimate, ResponseCurve, compute_mean_curve};
pub(crate) use summary::{TrialEvent, TrialParameters, TrialSummary};
pub(crate) use window::{MIN_MEASURED_FRACTION, TimeBins};
