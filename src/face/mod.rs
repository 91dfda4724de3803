//! From frames to stabilised crops. The face mesh locates the face, and KLT tracking stabilises it.
//!
//! | Module | Job |
//! |---|---|
//! | `detector`, `mesh`, `landmarker` | face detection and landmark regression in one frame |
//! | `subject`, `identity` | subject selection and re-identification |
//! | `anchor_tracker`, `track` | head pose estimation between frames |
//! | `tracker`, `tracked_frame` | the tracking driver, and its result for each frame |
//! | `crop` | sampling of the face box |
//! | `clip`, `crop_sink` | the distribution of a clip's crops to its sinks |

mod anchor_tracker;
mod clip;
mod crop;
mod crop_sink;
mod detector;
mod face_map;
mod failure;
mod identity;
mod landmarker;
mod landmarks;
mod mesh;
mod network;
mod observation;
mod roi_pyramid;
mod shape;

mod subject;
mod track;
mod tracked_frame;
mod tracker;
mod visible_region;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub use anchor_tracker::AnchorTracker;
pub(crate) use clip::TrackedClip;
pub use crop::{CropImages, Cropper, Resolution};
pub use crop_sink::{Crop, CropSink};
pub(crate) use crop_sink::{ObservationSink, SinkGroup};
pub use face_map::FaceMap;
pub(crate) use failure::TrackingFailure;
pub use landmarker::FaceLandmarker;
pub use landmarks::Landmarks;
pub(crate) use observation::LandmarkObservation;
pub use roi_pyramid::RoiPyramid;
pub(crate) use shape::{SYMMETRIC_PAIRS, Shape};
pub(crate) use subject::FaceSelection;
pub use subject::{FaceSelector, Subject};
pub use tracked_frame::{FaceSampler, TrackedFrame, UntrackedFrame};
pub use tracker::{FaceTracker, FrameAction, FrameSink};
pub(crate) use tracker::{compute_observation_interval, is_observation_frame};
pub use visible_region::VisibleRegion;

use crate::imgproc::Size;

const MAX_CROP_SIDE_PX: usize = 1024;
const MIN_CROP_SIDE_PX: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Find the face, track it and mask the background
    Track,
    /// The frames are face crops already: only resize them
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Framing {
    pub mode: Mode,
    pub size: Size,
}

impl Framing {
    pub fn check(&self) -> Result<()> {
        let allowed = MIN_CROP_SIDE_PX..=MAX_CROP_SIDE_PX;
        ensure!(
            allowed.contains(&self.size.width) && allowed.contains(&self.size.height),
            "size is {}, and the limits are {MIN_CROP_SIDE_PX} to {MAX_CROP_SIDE_PX} pixels on a side",
            self.size
        );
        Ok(())
    }
}
