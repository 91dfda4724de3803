//! The commands' work: the stages, run over whole datasets.
//!
//! | Module | Job |
//! |---|---|
//! | `runner`, `batch`, `recording` | shared resources, the work queue, and one recording with its cache entries |
//! | `clips`, `timing` | one pass over a recording's clips, and each clip's onset, apex and offset |
//! | `check`, `extract`, `inputs` | a dataset's diagnostics, its features, and the inputs of an evaluation |
//! | `recognizer`, `predict`, `pictures` | the classes of clips, and the data that `show` draws |
//! | `jobs`, `spot`, `review`, `sprite_sheet`, `trials` | whole recordings: their events, review data and trials |
//! | `event_files`, `recording_index`, `compare_events`, `spotting_score` | saved events, and their scores |

mod batch;
pub(crate) mod check;
mod clips;
mod compare_events;
mod event_files;
mod extract;
mod inputs;
mod jobs;
pub(crate) mod pictures;
pub(crate) mod predict;
mod recognizer;
mod recording;
mod recording_index;
pub(crate) mod review;
mod runner;
pub(crate) mod spot;
mod spotting_score;
mod sprite_sheet;
pub(crate) mod timing;
pub(crate) mod trials;

pub(crate) use batch::Batch;
pub(crate) use clips::{ClipStages, ClipState};
pub(crate) use compare_events::compare_events;
pub(crate) use event_files::{EventFile, SpotMetadata};
pub(crate) use extract::{ExtractOptions, extract};
pub(crate) use inputs::{FeatureSource, load_pool};
pub(crate) use recognizer::Recognizer;
pub(crate) use recording::RecordingHandle;
pub(crate) use runner::Runner;
pub(crate) use spotting_score::{DetectedEvent, SpottingScore};
pub(crate) use sprite_sheet::SpriteSheet;
