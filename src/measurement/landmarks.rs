//! The subset of the mesh landmarks that is tracked. It covers the face from the brows to the chin, and excludes the eyes,
//! the hair and the face contour.
//!
//! Coordinates are in interpupillary distances (IPD) in the head's frame, with the origin between the eyes, x to the image's
//! right and y down. The mean shape is that of 34 neutral faces of the Face Research Lab London Set (DeBruine and Jones,
//! 2017, CC BY 4.0).

use std::ops::{Add, Mul, Sub};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::face::FaceMap;
use crate::imgproc::Point;
use crate::imgproc::math::dot;

/// The mesh indices on the subject's right and left, their mean distance from the midline, and their mean y coordinate.
#[rustfmt::skip]
const LANDMARK_PAIRS: [([usize; 2], f32, f32); 44] = [
    ([105, 334], 0.661, -0.376), ([66, 296], 0.461, -0.357), ([107, 336], 0.233, -0.327), ([63, 293], 0.817, -0.338),
    ([52, 282], 0.624, -0.289), ([55, 285], 0.200, -0.196), ([70, 300], 0.915, -0.257), ([222, 442], 0.434, -0.177),
    ([46, 276], 0.854, -0.201), ([224, 444], 0.683, -0.176), ([124, 353], 0.889, -0.095), ([31, 261], 0.804, 0.112),
    ([196, 419], 0.087, 0.222), ([121, 350], 0.290, 0.213), ([230, 450], 0.525, 0.205), ([229, 449], 0.653, 0.199),
    ([117, 346], 0.842, 0.264), ([118, 347], 0.715, 0.312), ([100, 329], 0.385, 0.352), ([198, 420], 0.212, 0.433),
    ([101, 330], 0.544, 0.417), ([36, 266], 0.474, 0.551), ([50, 280], 0.769, 0.530), ([237, 457], 0.139, 0.665),
    ([129, 358], 0.314, 0.604), ([205, 425], 0.628, 0.670), ([98, 327], 0.252, 0.721), ([187, 411], 0.842, 0.743),
    ([206, 426], 0.489, 0.788), ([167, 393], 0.124, 0.843), ([207, 427], 0.709, 0.829), ([165, 391], 0.298, 0.869),
    ([216, 436], 0.566, 0.920), ([37, 267], 0.112, 0.979), ([40, 270], 0.301, 1.040), ([61, 291], 0.382, 1.084),
    ([57, 287], 0.492, 1.084), ([91, 321], 0.291, 1.172), ([43, 273], 0.419, 1.181), ([84, 314], 0.112, 1.261),
    ([182, 406], 0.246, 1.314), ([194, 418], 0.305, 1.415), ([211, 431], 0.485, 1.411), ([201, 421], 0.157, 1.472),
];
#[rustfmt::skip]
const MIDLINE_LANDMARKS: [(usize, f32); 10] = [
    (9, -0.305), (168, -0.053), (5, 0.444), (4, 0.587), (2, 0.763),
    (0, 0.995), (13, 1.082), (14, 1.119), (17, 1.269), (200, 1.479),
];
pub(crate) const TRACKED_LANDMARK_COUNT: usize = 2 * LANDMARK_PAIRS.len() + MIDLINE_LANDMARKS.len();

#[derive(Clone, Copy)]
pub(crate) struct TrackedLandmark {
    pub mesh_index: usize,
    pub mean_position: Point,
}

impl TrackedLandmark {
    /// Whether blinks and gaze shifts displace this landmark.
    pub(crate) fn is_on_eyelid(&self) -> bool {
        ((self.mean_position.re.abs() - 0.5) / 0.36).hypot(self.mean_position.im / 0.25) < 1.0
    }
}

pub(crate) static TRACKED_LANDMARKS: LazyLock<[TrackedLandmark; TRACKED_LANDMARK_COUNT]> = LazyLock::new(|| {
    let create_landmark = |mesh_index, x, y| TrackedLandmark { mesh_index, mean_position: Point::new(x, y) };
    let paired = LANDMARK_PAIRS
        .into_iter()
        .flat_map(|([right, left], x, y)| [create_landmark(right, -x, y), create_landmark(left, x, y)]);
    let mut landmarks = paired.chain(MIDLINE_LANDMARKS.map(|(mesh_index, y)| create_landmark(mesh_index, 0.0, y)));
    std::array::from_fn(|_| landmarks.next().expect("TRACKED_LANDMARK_COUNT equals the length of the tables"))
});

/// Converts a `mesh_index` to an index into [`TRACKED_LANDMARKS`]. Panics if that landmark is not tracked.
pub(crate) fn find_tracked_index(mesh_index: usize) -> usize {
    TRACKED_LANDMARKS
        .iter()
        .position(|landmark| landmark.mesh_index == mesh_index)
        .expect("mesh_index is in TRACKED_LANDMARKS")
}

/// The positions of the tracked landmarks in crop pixels.
pub fn locate_landmarks(map: &FaceMap) -> Vec<Point> {
    TRACKED_LANDMARKS.iter().map(|landmark| map.landmark(landmark.mesh_index, landmark.mean_position)).collect()
}

/// One vector per tracked landmark, in IPD: either a position or a displacement.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]

pub struct LandmarkDisplacements(
    #[serde(serialize_with = "serde_arrays::serialize::<_, _, [f32; 2], TRACKED_LANDMARK_COUNT>")]
    #[serde(deserialize_with = "serde_arrays::deserialize")]
    [[f32; 2]; TRACKED_LANDMARK_COUNT],
);

impl Default for LandmarkDisplacements {
    fn default() -> Self {
        Self([[0.0; 2]; TRACKED_LANDMARK_COUNT])
    }
}

impl LandmarkDisplacements {
    pub fn from_fn(mut get_point: impl FnMut(usize) -> Point) -> Self {
        Self(std::array::from_fn(|index| {
            let point = get_point(index);
            [point.re, point.im]
        }))
    }

    pub fn mean_shape() -> Self {
        Self::from_fn(|index| TRACKED_LANDMARKS[index].mean_position)
    }

    pub fn mean<'a>(shapes: impl IntoIterator<Item = &'a Self>) -> Self {
        shapes
            .into_iter()
            .zip(1..)
            .fold(Self::default(), |mean, (&shape, count)| mean + (shape - mean) * (1.0 / count as f32))
    }

    pub fn at(&self, index: usize) -> Point {
        Point::new(self.0[index][0], self.0[index][1])
    }

    pub fn points(&self) -> impl Iterator<Item = Point> {
        (0..TRACKED_LANDMARK_COUNT).map(|index| self.at(index))
    }

    pub fn dot(&self, other: &Self) -> f32 {
        dot(self.0.as_flattened(), other.0.as_flattened())
    }

    /// The horizontal distance between the mouth corners.
    pub fn mouth_width(&self) -> f32 {
        (self.at(find_tracked_index(291)) - self.at(find_tracked_index(61))).re
    }

    /// The vertical distance between the inner edges of the lips.
    pub fn inner_lip_distance(&self) -> f32 {
        (self.at(find_tracked_index(14)) - self.at(find_tracked_index(13))).im
    }

    /// The vertical distance between the outer edges of the lips, which the phase flow tracks better than the inner edges.
    pub fn outer_lip_distance(&self) -> f32 {
        (self.at(find_tracked_index(17)) - self.at(find_tracked_index(0))).im
    }

    fn zip_with(mut self, other: Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        self.0
            .as_flattened_mut()
            .iter_mut()
            .zip(other.0.as_flattened())
            .for_each(|(lhs, &rhs)| *lhs = combine(*lhs, rhs));
        self
    }
}

impl Add for LandmarkDisplacements {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip_with(other, |a, b| a + b)
    }
}

impl Sub for LandmarkDisplacements {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip_with(other, |a, b| a - b)
    }
}

impl Mul<f32> for LandmarkDisplacements {
    type Output = Self;

    fn mul(self, factor: f32) -> Self {
        Self(self.0.map(|point| point.map(|coordinate| coordinate * factor)))
    }
}
