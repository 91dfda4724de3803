//! Refinement of the face mesh's landmarks by Lucas-Kanade alignment.
//!
//! The mesh jitters, and underestimates movements such as a frown. So the band-passed patch around each landmark is
//! aligned with the same patch of one fixed reference observation, which prevents drift. With that shift `dₖ` and its
//! correlation `ρₖ`, landmark `k` is corrected by
//!
//! ```text
//! cₖ = max(ρₖ, 0)² dₖ,   minus the mean of cₖ over the rigid landmarks
//! ```

use serde::{Deserialize, Serialize};

use super::landmarks::{LandmarkDisplacements, TRACKED_LANDMARK_COUNT, TRACKED_LANDMARKS, find_tracked_index};
use crate::face::LandmarkObservation;
use crate::imgproc::lucas_kanade::Template;
use crate::imgproc::math::median;
use crate::imgproc::{Field, Plane, Point, Size, difference_of_gaussians, extract_patch, gradient};

const PATCH_SIDE_PX: usize = 13;
const PATCH_CENTER: Point = Point::new((PATCH_SIDE_PX / 2) as f32, (PATCH_SIDE_PX / 2) as f32);
const WINDOW_SIGMA_PX: f32 = 3.6;
/// The band-pass filter, which removes noise and shading.
const BAND_SIGMAS_PX: [f32; 2] = [1.0, 4.0];
/// The ridge as a fraction of the median gradient energy. It keeps low-contrast patches at the mesh's position.
const RELATIVE_RIDGE: f32 = 0.1;
const ITERATION_COUNT: usize = 3;
/// On the nasal bridge and beside the eyes. Their mean correction is the mesh's error in head position.
const RIGID_LANDMARKS: [usize; 8] = [168, 5, 196, 419, 124, 353, 31, 261];
/// The centers of the upper and the lower eyelid, for the subject's right and left eye.
const EYELID_LANDMARKS: [[usize; 2]; 2] = [[159, 145], [386, 374]];

/// The measurements of one observation.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RefinedLandmarks {
    pub displacements: LandmarkDisplacements,
    /// The eyelid distance of the right and the left eye, in interpupillary distances.
    pub eye_apertures: [f32; 2],
    /// Head yaw (positive towards the image's right) and pitch (positive upwards).
    pub rotation_deg: Point,
}

#[derive(Clone)]
pub(crate) struct LandmarkRefiner {
    /// The square root of a Gaussian, since it weights both factors of every product.
    window: Plane,
    templates: Vec<Template>,
}

fn sample_windowed_patch(image: &Plane, center: Point, window: &Plane, out: &mut Plane) {
    extract_patch::<PATCH_SIDE_PX>(image, center - PATCH_CENTER, out);
    out.pixels_mut().iter_mut().zip(window.pixels()).for_each(|(pixel, weight)| *pixel *= weight);
}

impl LandmarkRefiner {
    pub(crate) fn new(reference: &LandmarkObservation) -> Self {
        let window = Plane::from_fn(Size::new(PATCH_SIDE_PX, PATCH_SIDE_PX), |x, y| {
            (-0.25 * (Point::new(x as f32, y as f32) - PATCH_CENTER).norm_sqr() / WINDOW_SIGMA_PX.powi(2)).exp()
        });
        let (band, mut band_gradient) = (difference_of_gaussians(&reference.upright, BAND_SIGMAS_PX), Field::default());
        gradient(&band, &mut band_gradient);
        let templates = Vec::from_fn(TRACKED_LANDMARK_COUNT, |index| {
            let [patch, x, y] = [&band, &band_gradient.x, &band_gradient.y].map(|image| {
                let mut patch = Plane::default();
                sample_windowed_patch(
                    image,
                    reference.upright_position(TRACKED_LANDMARKS[index].mesh_index),
                    &window,
                    &mut patch,
                );
                patch
            });
            Template::new(patch, Field { x, y })
        });
        let median_energy = median(&mut Vec::from_iter(templates.iter().map(Template::gradient_energy))).max(1e-3);
        let add_ridge = |template: Template| {
            let ridge = RELATIVE_RIDGE * (median_energy + 0.3 * template.gradient_energy());
            template.with_ridge(ridge)
        };
        Self { window, templates: templates.into_iter().map(add_ridge).collect() }
    }

    pub(crate) fn refine(&self, observation: &LandmarkObservation) -> RefinedLandmarks {
        let band = difference_of_gaussians(&observation.upright, BAND_SIGMAS_PX);
        let (to_head, mut patch) = (observation.landmarks.head_coordinates(), Plane::default());
        let corrections: [Point; TRACKED_LANDMARK_COUNT] = std::array::from_fn(|index| {
            let position = observation.upright_position(TRACKED_LANDMARKS[index].mesh_index);
            self.estimate_correction(&self.templates[index], &band, position, &mut patch)
                / LandmarkObservation::PUPIL_DISTANCE_PX
        });
        let rigid_correction =
            RIGID_LANDMARKS.iter().map(|&landmark| corrections[find_tracked_index(landmark)]).sum::<Point>()
                / RIGID_LANDMARKS.len() as f32;
        RefinedLandmarks {
            displacements: LandmarkDisplacements::from_fn(|index| {
                to_head(TRACKED_LANDMARKS[index].mesh_index) + corrections[index] - rigid_correction
            }),
            eye_apertures: EYELID_LANDMARKS.map(|[upper, lower]| (to_head(lower) - to_head(upper)).im),
            rotation_deg: observation.landmarks.yaw_and_pitch_deg(),
        }
    }

    /// The correction `cₖ` in pixels of the upright image. It tends to zero where the appearance changes, as when teeth
    /// are exposed. `patch` is a scratch buffer.
    fn estimate_correction(&self, template: &Template, band: &Plane, position: Point, patch: &mut Plane) -> Point {
        let (shift, correlation) = (0..ITERATION_COUNT).fold((Point::ZERO, 0.0), |(shift, _), _| {
            sample_windowed_patch(band, position + shift, &self.window, patch);
            let (step, correlation) = template.compute_step(patch, shift);
            (shift + step, correlation)
        });
        shift * correlation.max(0.0).powi(2)
    }
}
