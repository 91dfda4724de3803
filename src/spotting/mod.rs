//! From a face series to events, blinks, speech and apexes. Nothing here reads a frame.
//!
//! | Module | Job |
//! |---|---|
//! | `analysis` | a whole series, window by window |
//! | `window`, `window_events`, `merge` | the detectors on one window, its events, and their union over windows |
//! | `sustained` | suprathreshold expressions of any duration |
//! | `matched_filter` | pulses that are too small for the mesh |
//! | `blinks`, `speech` | the state of the eyes and of the lips |
//! | `apex` | the apex of a clip |
//! | `quality` | a recording's detection threshold and rating |
//! | `score` | events against annotations, as the MEGC challenges count them |

mod analysis;
mod apex;
mod blinks;
mod event;
mod matched_filter;
mod merge;
mod quality;
mod score;
mod speech;
mod sustained;
mod window;
mod window_events;

pub(crate) use analysis::{DEFAULT_THRESHOLD, RecordingAnalysis, SpottingParameters, analyze_series};
pub(crate) use apex::{ApexParameters, ApexRule, DisplacementCurve, find_shape_apex};
pub(crate) use event::{Event, FrameState, Measurement, Pose};
pub(crate) use quality::QualityRating;
pub(crate) use score::{Annotation, DetectionCounts, GroundTruth, LabeledInterval, SpottingMetrics};
