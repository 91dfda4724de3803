//! The geometry of the face in a crop: its outline, its eyes and its depth.

use super::VisibleRegion;
use super::landmarks::{EYE_CORNERS, JAW, Landmarks};
use crate::imgproc::{Affine, Plane, Point, Size};

/// Pupil positions as fractions of the crop size, for crops without landmarks.
const CANONICAL_PUPILS: [(f32, f32); 2] = [(0.27, 0.285), (0.73, 0.285)];
/// The distances of the outer and the inner eye corner from the midline.
const CANONICAL_EYE_CORNERS_IPD: [f32; 2] = [0.72, 0.28];
/// The semi-axes of the ellipse that contains eyelid and iris motion, in eye widths.
const EYE_ELLIPSE_SEMI_AXES: (f32, f32) = (0.8, 0.55);
const CUT_OFF_WARNING_FRACTION: f32 = 0.05;

#[derive(Clone, Debug)]
pub struct FaceMap {
    size: Size,
    /// In crop pixels.
    pub(super) landmarks: Option<Landmarks>,
    aspect_ratio: f32,
    visible_region: VisibleRegion,
}

impl FaceMap {
    /// `to_frame` maps the crop onto the frame that the `landmarks` were found in.
    pub fn new(size: Size, to_frame: &Affine, landmarks: Option<&Landmarks>) -> Self {
        let landmarks = landmarks.map(|landmarks| landmarks.transform(&to_frame.inverse()));
        Self {
            size,
            landmarks,
            aspect_ratio: to_frame.x_axis.norm() / to_frame.y_axis.norm(),
            visible_region: VisibleRegion::default(),
        }
    }

    /// Vertical crop pixels per horizontal crop pixel, for equal distances on the face.
    pub fn aspect_ratio(&self) -> f32 {
        self.aspect_ratio
    }

    pub fn with_visible_region(self, visible_region: &VisibleRegion) -> Self {
        Self { visible_region: visible_region.clone(), ..self }
    }

    pub(super) fn intersect_visible_region(&mut self, visible_region: &VisibleRegion) {
        self.visible_region.intersect(visible_region);
    }

    pub fn visible_region(&self) -> &VisibleRegion {
        &self.visible_region
    }

    /// The fraction of the face's area that lies outside the frame.
    pub fn cut_off_fraction(&self) -> f32 {
        let [visible_area, total_area] =
            [self.mask(8), self.outline_mask(8)].map(|mask| mask.pixels().iter().sum::<f32>());
        1.0 - visible_area / total_area.max(1.0)
    }

    pub(crate) fn cut_off_warning(&self) -> Option<String> {
        (self.cut_off_fraction() > CUT_OFF_WARNING_FRACTION)
            .then(|| "the edge of the frame cuts off part of the face, which is left out".into())
    }

    /// 1 on the visible face and 0 elsewhere, at every `step`th pixel.
    pub fn mask(&self, step: usize) -> Plane {
        let outline = self.outline_mask(step);
        Plane::from_fn(outline.size(), |x, y| {
            outline.at(x, y) * f32::from(self.visible_region.contains(x * step, y * step))
        })
    }

    pub fn size(&self) -> Size {
        self.size
    }

    /// The mask of the jaw contour, extended to the top of the crop, regardless of visibility.
    pub fn outline_mask(&self, step: usize) -> Plane {
        let size = self.size.subsampled(step);
        let Some(landmarks) = &self.landmarks else { return Plane::from_fn(size, |_, _| 1.0) };
        let jaw = JAW.map(|index| landmarks.points[index] / step as f32);
        let project_to_top = |temple: Point| Point::new(temple.re, -1.0);
        let outline: Vec<Point> = [&[project_to_top(jaw[0])], &jaw[..], &[project_to_top(jaw[jaw.len() - 1])]].concat();
        let mut mask = Plane::zeros(size);
        for row in 0..size.height {
            let y = row as f32;
            let crossed_edges = outline.windows(2).filter(|edge| (edge[0].im <= y) != (edge[1].im <= y));
            let crossings = crossed_edges
                .map(|edge| edge[0].re + (y - edge[0].im) / (edge[1].im - edge[0].im) * (edge[1].re - edge[0].re));
            let (left, right) =
                crossings.fold((f32::INFINITY, f32::NEG_INFINITY), |(left, right), x| (left.min(x), right.max(x)));
            for (x, pixel) in mask.row_mut(row).iter_mut().enumerate() {
                *pixel = f32::from((left..=right).contains(&(x as f32)));
            }
        }
        mask
    }

    fn eye_corners(&self) -> [[Point; 2]; 2] {
        let corner = |eye: usize, corner: usize| {
            self.landmark(EYE_CORNERS[eye][corner], (CANONICAL_EYE_CORNERS_IPD[corner] * [-1.0, 1.0][eye]).into())
        };
        [0, 1].map(|eye| [corner(eye, 0), corner(eye, 1)])
    }

    /// The squared distance of a point from the nearer eye's center, normalised to 1 on the eye's ellipse.
    pub fn eye_distance_squared(&self) -> impl Fn(Point) -> f32 + use<> {
        let eyes = self.eye_corners().map(|[outer, inner]| ((outer + inner) / 2.0, (outer - inner).norm()));
        move |point| {
            let distance_to_eye = |(center, width): (Point, f32)| {
                ((point.re - center.re) / (width * EYE_ELLIPSE_SEMI_AXES.0)).powi(2)
                    + ((point.im - center.im) / (width * EYE_ELLIPSE_SEMI_AXES.1)).powi(2)
            };
            distance_to_eye(eyes[0]).min(distance_to_eye(eyes[1]))
        }
    }

    /// The mask without the eyes, whose blinks and saccades are unrelated to the expression.
    pub fn skin_mask(&self, step: usize) -> Plane {
        self.weighted_mask(step, |skin_weight| skin_weight)
    }

    /// The mask minus [`FaceMap::skin_mask`].
    pub fn eye_mask(&self, step: usize) -> Plane {
        self.weighted_mask(step, |skin_weight| 1.0 - skin_weight)
    }

    fn weighted_mask(&self, step: usize, weight: impl Fn(f32) -> f32) -> Plane {
        let (mask, distance_squared) = (self.mask(step), self.eye_distance_squared());
        Plane::from_fn(mask.size(), |x, y| {
            mask.at(x, y)
                * weight((distance_squared(Point::new(x as f32, y as f32) * step as f32) - 1.0).clamp(0.0, 1.0))
        })
    }

    /// The interpolated depth at `point`, in crop pixels. Zero without landmarks.
    pub fn depth(&self, point: Point) -> f32 {
        let Some(landmarks) = &self.landmarks else { return 0.0 };
        self.interpolate(&landmarks.points, point, |index| landmarks.depths[index].into()).re
    }

    /// Inverse-distance interpolation at `point` of `value`, which is indexed like `landmarks`.
    pub fn interpolate(&self, landmarks: &[Point], point: Point, value: impl Fn(usize) -> Point) -> Point {
        let regularizer = (self.size.width as f32 / 24.0).powi(2);
        let (sum, total_weight) =
            landmarks.iter().enumerate().fold((Point::ZERO, 0.0), |(sum, total_weight), (index, landmark)| {
                let weight = ((landmark - point).norm_sqr() + regularizer).powi(-3);
                (sum + value(index) * weight, total_weight + weight)
            });
        sum / total_weight
    }

    /// The position of landmark `index`. Without landmarks it is derived from `canonical`, which is in interpupillary
    /// distances from the midpoint of the eyes.
    pub fn landmark(&self, index: usize, canonical: Point) -> Point {
        let [left, right] =
            CANONICAL_PUPILS.map(|(x, y)| Point::new(x * self.size.width as f32, y * self.size.height as f32));
        let canonical = (left + right) / 2.0 + (right - left) * canonical;
        self.landmarks.as_ref().map_or(canonical, |landmarks| landmarks.points[index])
    }

    /// Horizontally and vertically.
    pub fn pupil_distances_per_px(&self) -> Point {
        Point::new(1.0, 1.0 / self.aspect_ratio) / self.pupil_distance()
    }

    /// In horizontal crop pixels.
    pub fn pupil_distance(&self) -> f32 {
        let [left, right] = self.eye_corners().map(|[outer, inner]| (outer + inner) / 2.0);
        (right - left).norm()
    }
}
