//! Renders a face from soft-edged ellipses, with proportions and grey levels determined by a seed.

use crate::imgproc::{Plane, Point, Size, blur, gaussian_taps};

const IMAGE_SIZE: Size = Size::new(288, 320);

/// Face coordinates are in interpupillary distances, with the origin midway between the pupils.
pub struct SyntheticFace {
    pub image: Plane,
    centre: Point,
    pupil_distance_px: f32,
    /// Landmarks on the right side of the image; the left side is their mirror image.
    pub inner_brow: Point,
    pub outer_brow: Point,
    pub nose_wing: Point,
    pub mouth_corner: Point,
}

/// An ellipse whose horizontal ends are displaced down by `curvature`, and whose edge fades over the fraction
/// `softness` of its radius.
#[derive(Clone, Copy)]
struct Ellipse {
    centre: Point,
    radii: (f32, f32),
    curvature: f32,
    softness: f32,
}

impl Ellipse {
    fn new(x: f32, y: f32, radius_x: f32, radius_y: f32, softness: f32) -> Self {
        Self { centre: Point::new(x, y), radii: (radius_x, radius_y), curvature: 0.0, softness }
    }

    fn with_curvature(self, curvature: f32) -> Self {
        Self { curvature, ..self }
    }

    /// Returns the coverage of `point`, from 0 to 1, by the ellipse or its mirror image.
    fn compute_coverage(&self, point: Point) -> f32 {
        let normalized_x = (point.re.abs() - self.centre.re) / self.radii.0;
        let normalized_y = (point.im - self.centre.im - self.curvature * normalized_x * normalized_x) / self.radii.1;
        let edge_ramp = ((1.0 - (normalized_x * normalized_x + normalized_y * normalized_y).sqrt()) / self.softness
            + 0.5)
            .clamp(0.0, 1.0);
        edge_ramp * edge_ramp * (3.0 - 2.0 * edge_ramp)
    }
}

/// Returns noise with a correlation length of about `sigma_px`, and a standard deviation of about 1.
fn generate_noise(sigma_px: f32, rng: &mut fastrand::Rng) -> Plane {
    let mut noise = Plane::default();
    blur(
        &Plane::from_fn(IMAGE_SIZE, |_, _| rng.f32() - 0.5),
        &gaussian_taps(sigma_px, (3.0 * sigma_px) as usize),
        &mut noise,
    );
    noise.scale(12.0 * sigma_px);
    noise
}

impl SyntheticFace {
    pub fn generate(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut uniform = |low: f32, high: f32| low + (high - low) * rng.f32();
        let (skin_grey, hair_grey, iris_grey, background_grey) =
            (uniform(120.0, 205.0), uniform(25.0, 75.0), uniform(40.0, 85.0), uniform(205.0, 240.0));
        let (cheek_x, chin_y, hairline_y) = (uniform(1.02, 1.16), uniform(1.72, 1.88), uniform(-1.15, -0.9));
        let (brow_y, brow_radius, eye_radius) = (uniform(-0.34, -0.27), uniform(0.04, 0.065), uniform(0.07, 0.09));
        let (nose_y, nose_width) = (uniform(0.66, 0.76), uniform(0.17, 0.22));
        let (mouth_y, mouth_width, lip_radius) =
            (nose_y + uniform(0.38, 0.45), uniform(0.36, 0.45), uniform(0.07, 0.11));
        let (centre, pupil_distance_px) =
            (Point::new(uniform(136.0, 152.0), uniform(130.0, 142.0)), uniform(76.0, 84.0));

        // From back to front: shape, grey level and opacity.
        let layers = [
            (Ellipse::new(0.0, 3.0, 2.2, 0.95, 0.03), uniform(50.0, 120.0), 1.0),
            (Ellipse::new(0.0, -0.25, cheek_x + 0.16, uniform(1.2, 1.4), 0.06), hair_grey, 1.0),
            (Ellipse::new(0.0, 1.6, 0.72, 0.85, 0.05), skin_grey * 0.68, 1.0),
            (Ellipse::new(cheek_x, 0.3, 0.13, 0.34, 0.2), skin_grey * 0.75, 1.0),
            (
                Ellipse::new(0.0, (chin_y + hairline_y) / 2.0, cheek_x, (chin_y - hairline_y) / 2.0, 0.03),
                skin_grey * 0.8,
                1.0,
            ),
            (Ellipse::new(0.0, 0.3, cheek_x * 0.8, 1.25, 0.5), skin_grey, 1.0),
            (Ellipse::new(0.55, 0.5, 0.3, 0.25, 1.5), skin_grey * 1.1, 0.7),
            (Ellipse::new(0.46, -0.04, 0.36, 0.2, 1.0), skin_grey * 0.68, 0.8),
            (Ellipse::new(0.52, brow_y, 0.33, brow_radius, 0.7).with_curvature(0.07), hair_grey, 0.9),
            (Ellipse::new(0.5, -0.14, 0.24, 0.018, 1.2).with_curvature(0.07), skin_grey * 0.5, 0.7),
            (Ellipse::new(0.5, -0.018, 0.26, eye_radius + 0.018, 0.3), 35.0, 1.0),
            (Ellipse::new(0.5, 0.005, 0.225, eye_radius - 0.005, 0.3), 200.0, 1.0),
            (Ellipse::new(0.5, -0.008, 0.095, eye_radius + 0.004, 0.25), iris_grey, 1.0),
            (Ellipse::new(0.5, -0.008, 0.042, 0.042, 0.4), 12.0, 1.0),
            (Ellipse::new(0.17, nose_y - 0.28, 0.08, 0.34, 1.5), skin_grey * 0.72, 0.7),
            (Ellipse::new(0.0, nose_y + 0.01, nose_width + 0.11, 0.11, 0.7), skin_grey * 0.58, 0.85),
            (Ellipse::new(nose_width - 0.01, nose_y - 0.05, 0.085, 0.08, 0.7), skin_grey * 0.92, 0.9),
            (Ellipse::new(0.0, nose_y - 0.09, 0.12, 0.13, 0.9), skin_grey * 1.12, 0.9),
            (Ellipse::new(nose_width * 0.65, nose_y + 0.035, 0.065, 0.032, 0.7), 35.0, 0.9),
            (Ellipse::new(0.0, mouth_y + 0.26, 0.26, 0.06, 1.5), skin_grey * 0.66, 0.7),
            (
                Ellipse::new(0.0, mouth_y + lip_radius * 0.7, mouth_width * 0.88, lip_radius, 0.35)
                    .with_curvature(-0.05),
                skin_grey * 0.72,
                1.0,
            ),
            (
                Ellipse::new(0.0, mouth_y - lip_radius * 0.55, mouth_width * 0.95, lip_radius * 0.7, 0.35)
                    .with_curvature(0.04),
                skin_grey * 0.56,
                1.0,
            ),
            (Ellipse::new(0.0, mouth_y, mouth_width * 1.05, 0.02, 0.9), 35.0, 0.95),
        ];
        let (fine_noise, coarse_noise) = (generate_noise(1.0, &mut rng), generate_noise(3.0, &mut rng));
        let image = Plane::from_fn(IMAGE_SIZE, |x, y| {
            let point = (Point::new(x as f32, y as f32) - centre) / pupil_distance_px;
            let grey = layers.iter().fold(background_grey, |backdrop, (shape, grey, opacity)| {
                backdrop + (grey - backdrop) * opacity * shape.compute_coverage(point)
            });
            let texture_weight = layers[..5].iter().map(|layer| layer.0.compute_coverage(point)).fold(0.0, f32::max);
            grey * (1.0
                + 0.04 * point.re
                + texture_weight * (0.022 * fine_noise.at(x, y) + 0.014 * coarse_noise.at(x, y)))
        });
        Self {
            image,
            centre,
            pupil_distance_px,
            inner_brow: Point::new(0.25, brow_y),
            outer_brow: Point::new(0.7, brow_y),
            nose_wing: Point::new(nose_width + 0.12, nose_y),
            mouth_corner: Point::new(mouth_width, mouth_y),
        }
    }

    /// Converts a pixel position to face coordinates.
    pub fn to_face_coordinates(&self, x: usize, y: usize) -> Point {
        (Point::new(x as f32, y as f32) - self.centre) / self.pupil_distance_px
    }
}
