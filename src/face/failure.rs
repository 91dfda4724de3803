//! The reasons for which tracking fails.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::roi_pyramid::FACE_REGION_SCALE;
use super::{Landmarks, RoiPyramid};
use crate::imgproc::math::correlation;
use crate::imgproc::{Affine, Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TrackingFailure {
    /// No face was detected initially.
    NoFace,
    #[serde(rename = "covered")]
    Occluded,
    #[serde(rename = "turned-away")]
    PoseOutOfRange,
    #[serde(rename = "gone")]
    OutOfFrame,
    #[serde(rename = "another-person")]
    IdentityMismatch,
}

impl fmt::Display for TrackingFailure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::NoFace => "no face found",
            Self::Occluded => "it is covered",
            Self::PoseOutOfRange => "it is turned away",
            Self::OutOfFrame => "it is gone from the picture",
            Self::IdentityMismatch => "the picture shows another person",
        })
    }
}

impl std::error::Error for TrackingFailure {}

impl TrackingFailure {
    /// The reason as an independent clause. `Display` gives the form that follows "lost track of the face:".
    pub fn description(self) -> &'static str {
        match self {
            Self::NoFace => "no face was found",
            Self::Occluded => "the face is covered",
            Self::PoseOutOfRange => "the face is turned away",
            Self::OutOfFrame => "the face is gone from the picture",
            Self::IdentityMismatch => "the picture shows another person",
        }
    }
}

/// Intensities of the hair, neck and shoulders. If they are unchanged, an undetected face is occluded, not absent.
pub(super) struct ContextDescriptor(Vec<f32>);

impl ContextDescriptor {
    /// Samples per side of the face region. Only the outer `BORDER_WIDTH` samples are used.
    const GRID_SIDE: usize = 20;
    const BORDER_WIDTH: usize = 3;
    const MIN_CORRELATION: f32 = 0.8;

    pub(crate) fn new(pyramid: &RoiPyramid, landmarks: &Landmarks) -> Self {
        let (grid, interior) =
            (Size::new(Self::GRID_SIDE, Self::GRID_SIDE), Self::BORDER_WIDTH..Self::GRID_SIDE - Self::BORDER_WIDTH);
        let face_box = landmarks.to_detection();
        let step = face_box.eye_line * FACE_REGION_SCALE * face_box.side / Self::GRID_SIDE as f32;
        let patch =
            pyramid.sample_patch(&Affine::similarity(step, face_box.center - step * grid.corners()[2] / 2.0), grid);
        let border = grid.positions().filter(|(x, y)| !(interior.contains(x) && interior.contains(y)));
        Self(border.map(|(x, y)| patch.at(x, y)).collect())
    }

    pub(crate) fn is_similar_to(&self, other: &Self) -> bool {
        correlation(&self.0, &other.0) > Self::MIN_CORRELATION
    }
}
