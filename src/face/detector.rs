//! Face detection with MediaPipe's BlazeFace (short range).
//!
//! Each anchor regresses a box and keypoints relative to its center, with `score = 1 / (1 + exp(-logit))`. Overlapping
//! boxes are blended as `Σ score · box / Σ score`.
//!
//! Bazarevsky et al., "BlazeFace: sub-millisecond neural face detection on mobile GPUs", arXiv:1907.05047, 2019.

use std::path::Path;

use anyhow::Result;

use super::RoiPyramid;
use super::network::Network;
use crate::imgproc::{Affine, Point, Size};

pub(crate) static WEIGHTS: &[u8] = include_bytes!("../../assets/models/face_detection_short_range.onnx");

/// A tile with less contrast, in grey levels, is uniform background, on which the network need not run.
const MIN_TILE_CONTRAST: f32 = 4.0;
pub(crate) const INPUT_SIDE_PX: usize = 128;
/// Anchors lie at cell centers. Each grid is `(cells per side, anchors per cell)`.
const ANCHOR_GRIDS: [(usize, usize); 2] = [(16, 2), (8, 6)];
const ANCHOR_COUNT: usize = 896;
const VALUES_PER_ANCHOR: usize = 16;
const SAME_FACE_IOU: f32 = 0.3;

/// A square bounding box in frame pixels.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Detection {
    pub center: Point,
    pub side: f32,
    /// The vector from the image-left eye to the image-right eye.
    pub eye_line: Point,
    pub score: f32,
}

impl Detection {
    pub(crate) fn is_same_face(&self, other: &Self) -> bool {
        let overlap_length =
            |distance: f32| ((self.side + other.side) / 2.0 - distance.abs()).clamp(0.0, self.side.min(other.side));
        let offset = self.center - other.center;
        let intersection = overlap_length(offset.re) * overlap_length(offset.im);
        intersection > SAME_FACE_IOU * (self.side.powi(2) + other.side.powi(2) - intersection)
    }
}

pub(crate) struct FaceDetector(Network);

impl FaceDetector {
    pub(crate) fn load(directory: Option<&Path>) -> Result<Self> {
        Network::load(directory, "face_detection_short_range.onnx", WEIGHTS).map(Self)
    }

    /// All boxes with a score above 0.5 in the square tile with top left `corner` and `side`.
    pub(crate) fn detect_boxes(&self, pyramid: &RoiPyramid, corner: Point, side: f32) -> Result<Vec<Detection>> {
        let scale = side / INPUT_SIDE_PX as f32;
        let to_frame = Affine::similarity(scale.into(), corner);
        let mut patch = pyramid.sample_patch(&to_frame, Size::new(INPUT_SIDE_PX, INPUT_SIDE_PX));
        for ((x, y), pixel) in patch.size().positions().zip(patch.pixels_mut()) {
            if !pyramid.frame_size().contains(to_frame.apply(Point::new(x as f32, y as f32))) {
                *pixel = 0.0;
            }
        }
        if patch.pixels().iter().all(|pixel| (pixel - patch.at(0, 0)).abs() < MIN_TILE_CONTRAST) {
            return Ok(Vec::new());
        }
        let [boxes, logits] = self.0.run(
            &patch,
            |intensity| intensity / 127.5 - 1.0,
            [ANCHOR_COUNT * VALUES_PER_ANCHOR, ANCHOR_COUNT],
        )?;
        let anchors = ANCHOR_GRIDS.into_iter().flat_map(|(grid_side, anchors_per_cell)| {
            let center = move |(x, y)| Point::new(x as f32 + 0.5, y as f32 + 0.5) * (INPUT_SIDE_PX / grid_side) as f32;
            Size::new(grid_side, grid_side)
                .positions()
                .flat_map(move |cell| std::iter::repeat_n(center(cell), anchors_per_cell))
        });
        let rows = boxes.chunks(VALUES_PER_ANCHOR).zip(logits).zip(anchors);
        let positive = rows.filter(|((row, logit), _)| *logit > 0.0 && row[2].min(row[3]) > 0.0);
        Ok(positive
            .map(|((row, logit), anchor)| Detection {
                center: to_frame.apply(anchor + Point::new(row[0], row[1])),
                side: row[2].max(row[3]) * scale,
                eye_line: Point::new(row[6] - row[4], row[7] - row[5]),
                score: 1.0 / (1.0 + (-logit).exp()),
            })
            .collect())
    }
}

/// Weighted non-maximum suppression: returns one box per face, largest first.
pub(crate) fn suppress_non_maxima(mut boxes: Vec<Detection>) -> Vec<Detection> {
    boxes.sort_by(|a, b| a.score.total_cmp(&b.score));
    let mut faces = Vec::new();
    while let Some(best) = boxes.pop() {
        let group: Vec<_> = boxes.extract_if(.., |other| best.is_same_face(other)).chain([best]).collect();
        let total_score: f32 = group.iter().map(|detection| detection.score).sum();
        let weighted_mean = |attribute: fn(&Detection) -> Point| {
            group.iter().map(|detection| attribute(detection) * detection.score).sum::<Point>() / total_score
        };
        let side = weighted_mean(|detection| detection.side.into()).re;
        faces.push(Detection {
            center: weighted_mean(|detection| detection.center),
            side,
            eye_line: weighted_mean(|detection| detection.eye_line),
            ..best
        });
    }
    faces.sort_by(|a, b| b.side.total_cmp(&a.side));
    faces
}
