//! From tracked frames to a [`FaceSeries`]: the boundary after which spotting needs no frames.
//!
//! The face mesh gives landmark positions without drift, and the Riesz phase their small displacements.
//!
//! | Module | Job |
//! |---|---|
//! | `landmarks`, `refiner` | the measured landmarks, and their refined positions in one observation of the mesh |
//! | `extractor` | one [`FaceSample`] from the crops of each sampling interval |
//! | `recorder`, `duplicates`, `builder` | the samples of a whole recording, each distinct frame measured once |
//! | `clip` | the samples of one clip |
//! | `neutral_file` | observations of a neutral face in another file |
//! | `series`, `gap` | the stored series, its windows, and the frames that it lacks |
//! | `smoother`, `kalman` | the fusion of mesh and phase |

mod builder;
mod clip;
mod duplicates;
mod extractor;
mod gap;
mod kalman;
mod landmarks;
mod neutral_file;
mod recorder;
mod refiner;
mod series;
mod smoother;

pub(crate) use clip::ClipSeriesSink;
pub(crate) use duplicates::{FrameContent, FrameStatus};
pub(crate) use extractor::{FaceSample, MeasurementExtractor};
pub(crate) use gap::{Gap, GapReason};
pub use landmarks::locate_landmarks;
pub(crate) use landmarks::{LandmarkDisplacements, TRACKED_LANDMARK_COUNT, TRACKED_LANDMARKS, find_tracked_index};
pub(crate) use recorder::measure_recording;
pub(crate) use refiner::{LandmarkRefiner, RefinedLandmarks};
pub(crate) use series::{FaceSeries, SampleMetadata, SeriesMetadata, SeriesWindow, WindowParameters};
pub(crate) use smoother::{FusedLandmarks, compute_eye_closure, fuse_landmarks};
