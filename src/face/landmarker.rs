//! Multi-scale face detection on overlapping tiles, followed by landmark regression.

use std::path::Path;

use anyhow::Result;

use super::detector::{Detection, FaceDetector, INPUT_SIDE_PX, suppress_non_maxima};
use super::mesh::FaceMesh;
use super::{FaceMap, Landmarks, RoiPyramid};
use crate::imgproc::{Affine, Plane, Point, Size, warp};

/// The smallest face side, as a fraction of the tile side, that the detector finds reliably.
const MIN_FACE_TILE_RATIO: f32 = 0.2;
/// The smallest tile side is the frame's longer side divided by two to this power.
const MAX_TILE_OCTAVE: i32 = 3;
/// The distance between tiles, as a fraction of their side.
pub(super) const TILE_STRIDE: f32 = 0.5;
/// The mesh runs again if its input box had a relative error in position, or in rotation and scale, of at least this.
const REFIT_THRESHOLD: f32 = 0.15;

pub struct FaceLandmarker {
    detector: FaceDetector,
    mesh: FaceMesh,
}

impl FaceLandmarker {
    /// Loads the networks from `directory`, or the built-in weights if it is `None`.
    pub fn load(directory: Option<&Path>) -> Result<Self> {
        Ok(Self { detector: FaceDetector::load(directory)?, mesh: FaceMesh::load(directory)? })
    }

    /// The first face that satisfies `predicate`, searching from the largest down to a side of `min_face_px`.
    pub fn find_face(
        &self,
        pyramid: &RoiPyramid,
        min_face_px: f32,
        predicate: impl Fn(&Landmarks) -> bool,
    ) -> Result<Option<Landmarks>> {
        for side in tile_sides(pyramid.frame_size(), min_face_px) {
            for detection in self.detect(pyramid, side, TILE_STRIDE)? {
                if let Some(face) = self.fit_any_orientation(pyramid, &detection)?.filter(&predicate) {
                    return Ok(Some(face));
                }
            }
        }
        Ok(None)
    }

    /// The landmarks of the half-resolution crop `half`, in full-resolution crop pixels. `None` if `map` has no
    /// landmarks or the mesh finds no face.
    pub fn detect_in_crop(&self, half: &Plane, map: &FaceMap) -> Result<Option<Vec<Point>>> {
        let Some(previous) = &map.landmarks else { return Ok(None) };
        let to_half = Affine { y_axis: Point::I * map.aspect_ratio(), ..Affine::IDENTITY };
        let (to_crop, mut isotropic_crop) = (to_half.then(&Affine::scaling(2.0)), Plane::default());
        let height = ((half.size().height as f32 / map.aspect_ratio()) as usize).max(2);
        warp(half, &to_half, Size { height, ..half.size() }, &mut isotropic_crop);
        let landmarks = self.mesh.predict_landmarks(
            &RoiPyramid::from_image(isotropic_crop, 1),
            &previous.transform(&to_crop.inverse()).to_detection(),
        )?;
        Ok(landmarks.map(|landmarks| landmarks.transform(&to_crop).points))
    }

    /// Fits the mesh in the bounding box of the `previous` landmarks.
    pub(super) fn fit_near(&self, pyramid: &RoiPyramid, previous: &Landmarks) -> Result<Option<Landmarks>> {
        self.fit_landmarks(pyramid, &previous.to_detection())
    }

    /// Fits the mesh in a box that spans the frame's height.
    pub(super) fn fit_full_frame(&self, pyramid: &RoiPyramid) -> Result<Option<Landmarks>> {
        let corner = pyramid.frame_size().corners()[2];
        self.fit_landmarks(
            pyramid,
            &Detection { center: corner / 2.0, side: corner.im, eye_line: Point::ONE, score: 1.0 },
        )
    }

    /// The detections in tiles of `side` pixels, largest first. The mesh has not confirmed them.
    pub(super) fn detect(&self, pyramid: &RoiPyramid, side: f32, stride: f32) -> Result<Vec<Detection>> {
        let mut boxes = Vec::new();
        for corner in tile_corners(pyramid.frame_size(), side, stride) {
            boxes.extend(self.detector.detect_boxes(pyramid, corner, side)?);
        }
        Ok(suppress_non_maxima(boxes))
    }

    /// The detector reports an inverted face as upright, so a low-confidence fit is retried at 180, 90 and -90 degrees.
    pub(super) fn fit_any_orientation(&self, pyramid: &RoiPyramid, detection: &Detection) -> Result<Option<Landmarks>> {
        let face = self.fit_landmarks(pyramid, detection)?;
        if face.as_ref().is_some_and(Landmarks::is_confident) {
            return Ok(face);
        }
        for rotation in [-Point::ONE, Point::I, -Point::I] {
            let rotated = Detection { eye_line: detection.eye_line * rotation, ..*detection };
            // The box was regressed for another orientation, so the mesh always runs twice.
            let Some(initial) = self.mesh.predict_landmarks(pyramid, &rotated)? else { continue };
            if let Some(rotated) = self.fit_near(pyramid, &initial)?.filter(Landmarks::is_confident) {
                return Ok(Some(rotated));
            }
        }
        Ok(face)
    }

    fn fit_landmarks(&self, pyramid: &RoiPyramid, detection: &Detection) -> Result<Option<Landmarks>> {
        let Some(landmarks) = self.mesh.predict_landmarks(pyramid, detection)? else { return Ok(None) };
        let fitted_box = landmarks.to_detection();
        let shift = (fitted_box.center - detection.center).norm() / fitted_box.side;
        let scaled_rotation =
            Point::from_polar(detection.side / fitted_box.side, (detection.eye_line / fitted_box.eye_line).arg());
        if shift.max((scaled_rotation - 1.0).norm()) < REFIT_THRESHOLD {
            Ok(Some(landmarks))
        } else {
            self.mesh.predict_landmarks(pyramid, &fitted_box)
        }
    }
}

/// Tile sides by octave, from the whole frame down to the first in which a face of `min_face_px` is detectable.
pub(super) fn tile_sides(frame_size: Size, min_face_px: f32) -> impl Iterator<Item = f32> {
    let longer_side = frame_size.width.max(frame_size.height) as f32;
    let sides = (0..=MAX_TILE_OCTAVE).map(move |octave| longer_side / 2.0_f32.powi(octave));
    sides.filter(move |&side| {
        side == longer_side || (side >= INPUT_SIDE_PX as f32 && min_face_px <= MIN_FACE_TILE_RATIO * 2.0 * side)
    })
}

/// The side of the largest tile in which a face of `face_px` is detectable, but not below the minimum tile side.
pub(super) fn max_tile_side(frame_size: Size, face_px: f32) -> f32 {
    let min_side = tile_sides(frame_size, 0.0).fold(f32::INFINITY, f32::min);
    min_side.max(face_px / MIN_FACE_TILE_RATIO)
}

/// The top left corners of square tiles that cover the frame, at most `stride * side` apart. An axis shorter than `side`
/// is centered.
fn tile_corners(frame_size: Size, side: f32, stride: f32) -> impl Iterator<Item = Point> {
    let offsets = move |length: usize| {
        let max_offset = length as f32 - side;
        let step_count = (max_offset / (stride * side)).ceil().max(0.0) as usize;
        (0..=step_count).map(move |step| {
            if step_count == 0 { max_offset / 2.0 } else { max_offset * step as f32 / step_count as f32 }
        })
    };
    offsets(frame_size.height).flat_map(move |y| offsets(frame_size.width).map(move |x| Point::new(x, y)))
}
