//! Animates a synthetic face with expressions, periodic head motion and sensor noise.

use std::f32::consts::{PI, TAU};

use image::GrayImage;

use super::SyntheticFace;
use crate::imgproc::math::add_scaled;
use crate::imgproc::{Field, Plane, Point, warp_by_flow};

/// Standard deviation of each Gaussian displacement, in interpupillary distances.
const DISPLACEMENT_SIGMA_IPD: f32 = 0.2;
const HEAD_MOTION_AMPLITUDE_PX: f32 = 1.5;
const NOISE_RANGE_GREY_LEVELS: f32 = 5.0;

#[derive(Clone, Copy, Debug)]
pub enum Emotion {
    Disgust,
    Happiness,
    Surprise,
}

impl Emotion {
    pub const ALL: [Self; 3] = [Self::Disgust, Self::Happiness, Self::Surprise];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The centre and the direction of each displacement on the right side of the image.
    fn list_displacements(self, face: &SyntheticFace) -> Vec<(Point, Point)> {
        match self {
            Self::Disgust => vec![(face.inner_brow, Point::new(-0.7, 0.7)), (face.nose_wing, Point::new(0.0, -0.5))],
            Self::Happiness => vec![(face.mouth_corner, Point::new(0.7, -0.7))],
            Self::Surprise => vec![(face.inner_brow, Point::new(0.0, -0.7)), (face.outer_brow, Point::new(0.1, -0.8))],
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Expression {
    pub emotion: Emotion,
    pub onset: u64,
    pub apex: u64,
    pub offset: u64,
    /// The displacement at the apex.
    pub amplitude_px: f32,
}

impl Expression {
    fn compute_intensity(&self, frame: u64) -> f32 {
        let (frames_from_apex, phase_length) = if frame < self.apex {
            (self.apex - frame, self.apex - self.onset)
        } else {
            (frame - self.apex, self.offset - self.apex)
        };
        0.5 + 0.5 * (PI * (frames_from_apex as f32 / phase_length as f32).min(1.0)).cos()
    }
}

/// A recording of one face, rendered frame by frame.
pub struct SyntheticVideo<'a> {
    face: &'a SyntheticFace,
    expressions: Vec<(Expression, Field)>,
    fps: f32,
    seed: u64,
}

impl<'a> SyntheticVideo<'a> {
    pub fn new(face: &'a SyntheticFace, expressions: &[Expression], fps: f32, seed: u64) -> Self {
        let size = face.image.size();
        let build_field = |expression: &Expression| {
            let displacements = expression.emotion.list_displacements(face);
            let mirrored = displacements.iter().map(|(centre, direction)| (-centre.conj(), -direction.conj()));
            let displacements: Vec<_> = displacements.iter().copied().chain(mirrored).collect();
            let compute_displacement = |(x, y)| {
                let compute_weight = |centre: &Point| {
                    (-0.5 * (face.to_face_coordinates(x, y) - centre).norm_sqr() / DISPLACEMENT_SIGMA_IPD.powi(2)).exp()
                };
                displacements
                    .iter()
                    .map(|(centre, direction)| direction * compute_weight(centre) * expression.amplitude_px)
                    .sum()
            };
            (*expression, Field::from_vectors(size, &size.positions().map(compute_displacement).collect::<Vec<_>>()))
        };
        Self { face, expressions: expressions.iter().map(build_field).collect(), fps, seed }
    }

    pub fn render_frame(&self, number: u64) -> GrayImage {
        let size = self.face.image.size();
        let mut motion_rng = fastrand::Rng::with_seed(self.seed);
        let mut sample_oscillation =
            || (TAU * ((0.3 + motion_rng.f32()) * number as f32 / self.fps + motion_rng.f32())).sin();
        let (shift, rotation) = (
            Point::new(sample_oscillation(), sample_oscillation()) * HEAD_MOTION_AMPLITUDE_PX,
            Point::cis(0.004 * sample_oscillation()),
        );
        let flow: Vec<Point> =
            size.positions().map(|(x, y)| Point::new(x as f32, y as f32) * (rotation - 1.0) + shift).collect();
        let mut flow = Field::from_vectors(size, &flow);
        for (expression, field) in &self.expressions {
            for (shift, component) in flow.components_mut().into_iter().zip(field.components()) {
                add_scaled(shift.pixels_mut(), -expression.compute_intensity(number), component.pixels());
            }
        }
        let mut warped = Plane::default();
        warp_by_flow(&self.face.image, &flow, &mut warped);
        let mut noise_rng = fastrand::Rng::with_seed(self.seed << 32 | number);
        let get_grey_level = |x: u32, y: u32| warped.at(x as usize, y as usize) + 0.5;
        GrayImage::from_fn(size.width as u32, size.height as u32, |x, y| {
            [(get_grey_level(x, y) + NOISE_RANGE_GREY_LEVELS * (noise_rng.f32() - 0.5)) as u8].into()
        })
    }
}
