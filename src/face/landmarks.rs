//! The 468 mesh landmarks of one face, and the head pose and bounding boxes derived from them.

use nalgebra::{Matrix3, Vector3};

use super::detector::Detection;
use crate::imgproc::{Affine, Point, Size};

/// The inner eye corners and the base of the nose.
const ANCHOR_LANDMARKS: [usize; 3] = [133, 362, 2];
/// Outer and inner corner of each eye, the one on the image's left first.
pub(crate) const EYE_CORNERS: [[usize; 2]; 2] = [[33, 133], [263, 362]];
const BROW_LANDMARKS: [usize; 20] =
    [46, 52, 53, 55, 63, 65, 66, 70, 105, 107, 276, 282, 283, 285, 293, 295, 296, 300, 334, 336];
const LOWER_LIP: usize = 17;
const FOREHEAD: usize = 10;
const CHIN: usize = 152;
/// The anchors and the nasal bridge. They have similar depths, so a head rotation displaces them equally.
const CENTRAL_LANDMARKS: [usize; 5] = [133, 362, 2, 168, 6];
/// The eye corners, the nasal bridge and the temples, which expressions barely move. Each has its canonical position
/// (image-right, down, back) in interpupillary distances: the mean of 34 faces of the Face Research Lab London Set.
#[rustfmt::skip]
const RIGID_LANDMARKS: [(usize, [f32; 3]); 12] = [
    (33, [-0.723, -0.021, -0.085]), (263, [0.723, -0.021, -0.085]),
    (133, [-0.277, 0.013, -0.167]), (362, [0.277, 0.013, -0.167]),
    (168, [0.0, -0.053, -0.440]), (6, [0.0, 0.078, -0.496]), (197, [0.0, 0.201, -0.565]), (195, [0.0, 0.319, -0.641]),
    (127, [-1.120, -0.038, 0.724]), (356, [1.120, -0.038, 0.724]),
    (234, [-1.106, 0.182, 0.818]), (454, [1.106, 0.182, 0.818]),
];
/// Newton iterations of the polar decomposition, which gives the nearest rotation.
const POLAR_ITERATIONS: usize = 12;
/// An upright, unoccluded face exceeds this logit. An inverted face that is fitted as upright does not.
const CONFIDENT_PRESENCE_LOGIT: f32 = 14.0;
/// An occluded face has less than this fraction of the presence logit of an unoccluded one.
const MIN_UNOCCLUDED_PRESENCE_RATIO: f32 = 0.5;
/// The jaw contour, from temple to temple.
pub(crate) const JAW: [usize; 23] =
    [127, 234, 93, 132, 58, 172, 136, 150, 149, 176, 148, 152, 377, 400, 378, 379, 365, 397, 288, 361, 323, 454, 356];

#[derive(Clone, Debug)]
pub struct Landmarks {
    pub points: Vec<Point>,
    /// Each point's depth relative to the center of the head, in the units of `points`.
    pub depths: Vec<f32>,
    /// The network's face-presence logit.
    pub presence: f32,
}

/// The top left and bottom right corners of the axis-aligned bounding box of `points`.
pub(crate) fn bounding_box(points: impl IntoIterator<Item = Point>) -> (Point, Point) {
    let infinity = Point::new(f32::INFINITY, f32::INFINITY);
    points.into_iter().fold((infinity, -infinity), |(low, high), point| {
        (
            Point::new(low.re.min(point.re), low.im.min(point.im)),
            Point::new(high.re.max(point.re), high.im.max(point.im)),
        )
    })
}

impl Landmarks {
    pub fn anchors(&self) -> [Point; 3] {
        ANCHOR_LANDMARKS.map(|index| self.points[index])
    }

    pub fn is_confident(&self) -> bool {
        self.presence > CONFIDENT_PRESENCE_LOGIT
    }

    /// `reference_presence` is the presence logit of an unoccluded face in the same recording.
    pub(super) fn is_unoccluded(&self, reference_presence: f32) -> bool {
        self.is_confident() || self.presence > MIN_UNOCCLUDED_PRESENCE_RATIO * reference_presence
    }

    /// The midpoints of the eye corners, the image-left eye first.
    pub fn pupils(&self) -> [Point; 2] {
        EYE_CORNERS.map(|[outer, inner]| (self.points[outer] + self.points[inner]) / 2.0)
    }

    pub fn pupil_distance(&self) -> f32 {
        let [left, right] = self.pupils();
        (right - left).norm()
    }

    fn point_3d(&self, index: usize) -> Vector3<f32> {
        Vector3::new(self.points[index].re, self.points[index].im, self.depths[index])
    }

    /// Maps a landmark index to its pose-normalised position, in interpupillary distances from the midpoint of the
    /// eyes. The transform is the Procrustes fit of the `RIGID_LANDMARKS` to their canonical positions.
    pub fn head_coordinates(&self) -> impl Fn(usize) -> Point {
        let (observed, canonical) = (
            RIGID_LANDMARKS.map(|(index, _)| self.point_3d(index)),
            RIGID_LANDMARKS.map(|(_, canonical)| Vector3::from(canonical)),
        );
        let [observed_centroid, canonical_centroid] =
            [observed, canonical].map(|points| points.iter().sum::<Vector3<f32>>() / RIGID_LANDMARKS.len() as f32);
        let products = observed
            .iter()
            .zip(&canonical)
            .map(|(observed, canonical)| (canonical - canonical_centroid) * (observed - observed_centroid).transpose());
        let covariance: Matrix3<f32> = products.sum();
        let newton_step = |rotation: Matrix3<f32>, _| {
            rotation.try_inverse().map_or(rotation, |inverse| (rotation + inverse.transpose()) / 2.0)
        };
        let rotation = (0..POLAR_ITERATIONS).fold(covariance.normalize(), newton_step);
        let scale = canonical.iter().map(|canonical| (canonical - canonical_centroid).norm_squared()).sum::<f32>()
            / rotation.dot(&covariance);
        move |index| {
            let position = rotation * (self.point_3d(index) - observed_centroid) * scale + canonical_centroid;
            Point::new(position.x, position.y)
        }
    }

    /// Yaw is positive towards the image's right, and pitch is positive upwards.
    pub fn yaw_and_pitch_deg(&self) -> Point {
        let angle =
            |a: usize, b: usize| (self.depths[b] - self.depths[a]).atan2((self.points[b] - self.points[a]).norm());
        Point::new(angle(EYE_CORNERS[0][0], EYE_CORNERS[1][0]).to_degrees(), angle(CHIN, FOREHEAD).to_degrees())
    }

    /// The magnitude of yaw and pitch.
    pub fn rotation_deg(&self) -> f32 {
        self.yaw_and_pitch_deg().norm()
    }

    /// The least-squares similarity from these landmarks to `other`.
    pub fn fit_pose_to(&self, other: &Self) -> Affine {
        Affine::fit_similarity(CENTRAL_LANDMARKS.iter().map(|&index| (self.points[index], other.points[index], 1.0)))
    }

    /// The unit vector along the outer eye corners.
    fn eye_axis(&self) -> Point {
        Point::cis((self.points[EYE_CORNERS[1][0]] - self.points[EYE_CORNERS[0][0]]).arg())
    }

    /// The square bounding box along the eye axis, which is the mesh's expected input region.
    pub(super) fn to_detection(&self) -> Detection {
        let eye_axis = self.eye_axis();
        let (low, high) = bounding_box(self.points.iter().map(|point| point / eye_axis));
        let extent = high - low;
        Detection {
            center: (low + high) / 2.0 * eye_axis,
            side: extent.re.max(extent.im),
            eye_line: eye_axis,
            score: 1.0,
        }
    }

    /// Maps a crop of `crop_size` onto the face box: from the brows to the lower lip, with the paper's margins.
    pub fn face_box(&self, crop_size: Size) -> Affine {
        let eye_axis = self.eye_axis();
        let (brow_min, brow_max) = bounding_box(BROW_LANDMARKS.map(|index| self.points[index] / eye_axis));
        let lip_y = (self.points[LOWER_LIP] / eye_axis).im;
        let brow_to_lip = lip_y - brow_min.im;
        let corner = Point::new(brow_min.re - 0.19 * brow_to_lip, brow_min.im - brow_to_lip / 8.0);
        let extent = Point::new(brow_max.re + 0.19 * brow_to_lip, lip_y + brow_to_lip / 4.0) - corner;
        Affine {
            x_axis: eye_axis * extent.re / (crop_size.width - 1) as f32,
            y_axis: eye_axis * Point::I * extent.im / (crop_size.height - 1) as f32,
            origin: eye_axis * corner,
        }
    }

    pub fn transform(&self, transform: &Affine) -> Self {
        Self {
            points: self.points.iter().map(|&point| transform.apply(point)).collect(),
            depths: self.depths.iter().map(|depth| depth * transform.scale()).collect(),
            presence: self.presence,
        }
    }
}
