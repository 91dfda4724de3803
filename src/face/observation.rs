//! The landmarks of one frame, with a face image that is normalised for position, scale and roll.

use std::sync::OnceLock;

use super::failure::ContextDescriptor;
use super::identity::TextureDescriptor;
use super::{Landmarks, RoiPyramid};
use crate::imgproc::{Affine, Plane, Point, Size};

/// Spans from the top of the forehead to below an open jaw.
const UPRIGHT_SIZE: Size = Size::new(128, 144);
const UPRIGHT_PUPILS: [Point; 2] = [Point::new(39.5, 47.5), Point::new(87.5, 47.5)];

pub struct LandmarkObservation {
    /// In frame pixels.
    pub landmarks: Landmarks,
    /// The face image, aligned so that the pupils are at `UPRIGHT_PUPILS`.
    pub upright: Plane,
    to_upright: Affine,
    pub(super) context: ContextDescriptor,
    /// Computed lazily, since most observations never need it.
    pub(super) texture: OnceLock<TextureDescriptor>,
}

impl LandmarkObservation {
    pub const PUPIL_DISTANCE_PX: f32 = UPRIGHT_PUPILS[1].re - UPRIGHT_PUPILS[0].re;

    pub fn new(pyramid: &RoiPyramid, landmarks: Landmarks) -> Self {
        let pupils = UPRIGHT_PUPILS.into_iter().zip(landmarks.pupils());
        let to_frame = Affine::fit_similarity(pupils.map(|(upright, frame_position)| (upright, frame_position, 1.0)));
        Self {
            upright: pyramid.sample_patch(&to_frame, UPRIGHT_SIZE),
            to_upright: to_frame.inverse(),
            context: ContextDescriptor::new(pyramid, &landmarks),
            landmarks,
            texture: OnceLock::new(),
        }
    }

    /// The position of `landmark` in `upright`.
    pub fn upright_position(&self, landmark: usize) -> Point {
        self.to_upright.apply(self.landmarks.points[landmark])
    }
}
