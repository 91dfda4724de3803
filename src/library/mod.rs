//! The public API: spotting expressions in a recording, and evaluating features on labelled clips.

mod scoring;
mod spotting;

pub use scoring::{Clip, Evaluation, Features, Scores};
pub use spotting::{Event, Findings, Frame, Recording, SpotOptions};
