//! Landmark regression with MediaPipe's Face Mesh.
//!
//! The network's input is the detection, rotated to level the eyes and enlarged by `PADDING_FACTOR`. With that
//! similarity `S` of scale `s`, an output `(x, y, z)` is the frame point `S(x, y)` at depth `s z`.
//!
//! Kartynnik et al., "Real-time facial surface geometry from monocular video on mobile GPUs", arXiv:1907.06724, 2019.

use std::path::Path;

use anyhow::Result;

use super::detector::Detection;
use super::network::Network;
use super::{Landmarks, RoiPyramid};
use crate::imgproc::{Affine, Point, Size};

pub(crate) static WEIGHTS: &[u8] = include_bytes!("../../assets/models/face_landmark.onnx");

const INPUT_SIDE_PX: usize = 192;
const LANDMARK_COUNT: usize = 468;
/// The side of the network's input region, relative to the side of the face.
const PADDING_FACTOR: f32 = 1.5;

pub(crate) struct FaceMesh(Network);

impl FaceMesh {
    pub(crate) fn load(directory: Option<&Path>) -> Result<Self> {
        Network::load(directory, "face_landmark.onnx", WEIGHTS).map(Self)
    }

    /// The landmarks in `detection`, or `None` if the presence logit is not positive.
    pub(crate) fn predict_landmarks(&self, pyramid: &RoiPyramid, detection: &Detection) -> Result<Option<Landmarks>> {
        let scale = PADDING_FACTOR * detection.side / INPUT_SIDE_PX as f32;
        let scaled_rotation = Point::from_polar(scale, detection.eye_line.arg());
        let input_center = Point::new(0.5, 0.5) * INPUT_SIDE_PX as f32;
        let to_frame = Affine::similarity(scaled_rotation, detection.center - scaled_rotation * input_center);
        let [coordinates, presence] = self.0.run(
            &pyramid.sample_patch(&to_frame, Size::new(INPUT_SIDE_PX, INPUT_SIDE_PX)),
            |intensity| intensity / 255.0,
            [3 * LANDMARK_COUNT, 1],
        )?;
        let (points, depths) =
            coordinates.as_chunks().0.iter().map(|&[x, y, z]| (to_frame.apply(Point::new(x, y)), z * scale)).unzip();
        Ok((presence[0] > 0.0).then_some(Landmarks { points, depths, presence: presence[0] }))
    }
}
