//! Re-identification of the tracked subject.
//!
//! Two observations match if the skin texture around their landmarks has a high normalised cross-correlation. The
//! patches move with the landmarks, so an expression has little effect. Where noise masks the texture, nearly identical
//! low-resolution shading is also a match.

use std::sync::Arc;

use super::LandmarkObservation;
use crate::imgproc::math::{correlation, dot};
use crate::imgproc::{Plane, Point, Size, difference_of_gaussians, extract_patch, gaussian_blur};

/// On the brows, the eyelids, the nose and the lips.
const PATCH_LANDMARKS: [usize; 38] = [
    70, 300, 63, 293, 105, 334, 66, 296, 107, 336, 55, 285, 33, 263, 133, 362, 159, 386, 145, 374, 230, 450, 129, 358,
    98, 327, 198, 420, 37, 267, 84, 314, 168, 6, 4, 2, 0, 17,
];
const PATCH_SIDE_PX: usize = 19;
/// Each patch is compared at every shift up to this, which covers the mesh's position error.
const SEARCH_RADIUS_PX: usize = 2;
/// Texture is a difference of Gaussians divided by the local contrast. The sigmas are in pixels of the upright image.
const BAND_SIGMAS_PX: [f32; 2] = [0.7, 1.5];
const CONTRAST_SIGMA_PX: f32 = 3.0;
/// The noise floor of the local contrast, in grey levels.
const MIN_CONTRAST: f32 = 0.5;
/// Threshold on the mean correlation of the best third of the patches; a blink or an expression changes the others.
/// Different people stay below it, even under the same lighting.
const MIN_TEXTURE_CORRELATION: f32 = 0.8;
/// Texture is compared with this many gallery entries, those with the most similar shading.
const MAX_TEXTURE_COMPARISONS: usize = 4;
/// Shading is the sum of each square block in `SHADING_REGION`, which is given by two corners in the upright image.
const BLOCK_SIDE_PX: usize = 6;
const SHADING_REGION: [(usize, usize); 2] = [(25, 28), (103, 118)];
/// The shading of different people correlates up to about 0.93 under the same lighting. The first threshold excludes a
/// cut between consecutive observations, and the second identifies the subject after a gap.
const MIN_CONTINUITY_CORRELATION: f32 = 0.945;
const MIN_SHADING_CORRELATION: f32 = 0.975;
/// An observation joins the gallery if its shading correlates less than this with that of every entry.
const MAX_NOVELTY_CORRELATION: f32 = 0.95;
const MAX_GALLERY_SIZE: usize = 24;

/// The search window around each of the [`PATCH_LANDMARKS`].
pub(super) struct TextureDescriptor(Vec<Plane>);

#[derive(Clone)]
struct GalleryEntry {
    observation: Arc<LandmarkObservation>,
    shading: Vec<f32>,
}

#[derive(Clone)]
pub(super) struct Identity {
    /// The first observation, and later ones that are mutually dissimilar.
    gallery: Vec<GalleryEntry>,
    latest: GalleryEntry,
}

impl Identity {
    pub(crate) fn new(observation: &Arc<LandmarkObservation>) -> Self {
        let first = GalleryEntry { observation: observation.clone(), shading: compute_shading(observation) };
        Self { gallery: vec![first.clone()], latest: first }
    }

    /// [`Identity::matches`] with a lower threshold, for a face that directly follows `latest` at the same position.
    pub(crate) fn matches_continuously(&self, observation: &LandmarkObservation) -> bool {
        correlation(&self.latest.shading, &compute_shading(observation)) > MIN_CONTINUITY_CORRELATION
            || self.matches(observation)
    }

    pub(crate) fn matches(&self, observation: &LandmarkObservation) -> bool {
        let shading = compute_shading(observation);
        let entries = self.gallery.iter().chain([&self.latest]);
        let mut ranked =
            Vec::from_iter(entries.map(|entry| (correlation(&entry.shading, &shading), &entry.observation)));
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked[0].0 > MIN_SHADING_CORRELATION
            || ranked
                .iter()
                .take(MAX_TEXTURE_COMPARISONS)
                .any(|(_, stored)| get_texture(stored).correlation(get_texture(observation)) > MIN_TEXTURE_CORRELATION)
    }

    /// Compares the presence logit of `observation` with that of the first observation.
    pub(crate) fn is_unoccluded(&self, observation: &LandmarkObservation) -> bool {
        observation.landmarks.is_unoccluded(self.gallery[0].observation.landmarks.presence)
    }

    /// Ignores an occluded `observation`, so that a slowly approaching hand does not enter the gallery.
    pub(crate) fn update(&mut self, observation: &Arc<LandmarkObservation>) {
        if Arc::ptr_eq(observation, &self.latest.observation) || !self.is_unoccluded(observation) {
            return;
        }
        self.latest = GalleryEntry { observation: observation.clone(), shading: compute_shading(observation) };
        if self.gallery.iter().all(|entry| correlation(&entry.shading, &self.latest.shading) < MAX_NOVELTY_CORRELATION)
        {
            if self.gallery.len() == MAX_GALLERY_SIZE {
                self.gallery.remove(1);
            }
            self.gallery.push(self.latest.clone());
        }
    }
}

fn compute_shading(observation: &LandmarkObservation) -> Vec<f32> {
    let [(left, top), (right, bottom)] = SHADING_REGION;
    let blocks = Size::new((right - left) / BLOCK_SIDE_PX, (bottom - top) / BLOCK_SIDE_PX);
    let sum = |(x, y): (usize, usize)| {
        let rows = (0..BLOCK_SIDE_PX).map(|row| observation.upright.row(top + y * BLOCK_SIDE_PX + row));
        rows.flat_map(|row| &row[left + x * BLOCK_SIDE_PX..][..BLOCK_SIDE_PX]).sum()
    };
    blocks.positions().map(sum).collect()
}

fn get_texture(observation: &LandmarkObservation) -> &TextureDescriptor {
    observation.texture.get_or_init(|| TextureDescriptor::new(observation))
}

impl TextureDescriptor {
    fn new(observation: &LandmarkObservation) -> Self {
        let band = difference_of_gaussians(&observation.upright, BAND_SIGMAS_PX);
        let size = band.size();
        let energy = gaussian_blur(&Plane::from_fn(size, |x, y| band.at(x, y).powi(2)), CONTRAST_SIGMA_PX);
        let normalized = Plane::from_fn(size, |x, y| band.at(x, y) / (energy.at(x, y) + MIN_CONTRAST.powi(2)).sqrt());
        let extract_search_window = |landmark: usize| {
            let (mut search_window, radius) = (Plane::default(), (PATCH_SIDE_PX / 2 + SEARCH_RADIUS_PX) as f32);
            extract_patch::<{ PATCH_SIDE_PX + 2 * SEARCH_RADIUS_PX }>(
                &normalized,
                observation.upright_position(landmark) - Point::new(radius, radius),
                &mut search_window,
            );
            search_window
        };
        Self(PATCH_LANDMARKS.map(extract_search_window).into())
    }

    fn correlation(&self, other: &Self) -> f32 {
        let patch = |search_window: &Plane, (left, top): (usize, usize)| {
            let mut patch = [[0.0; PATCH_SIDE_PX]; PATCH_SIDE_PX];
            patch
                .iter_mut()
                .zip(top..)
                .for_each(|(row, y)| row.copy_from_slice(&search_window.row(y)[left..][..PATCH_SIDE_PX]));
            patch
        };
        let max_correlation = |(template, candidate): (&Plane, &Plane)| {
            let template = patch(template, (SEARCH_RADIUS_PX, SEARCH_RADIUS_PX));
            let (template, shifts) =
                (template.as_flattened(), Size::new(2 * SEARCH_RADIUS_PX + 1, 2 * SEARCH_RADIUS_PX + 1).positions());
            let scores = shifts.map(|shift| patch(candidate, shift)).map(|candidate| {
                let candidate = candidate.as_flattened();
                dot(template, candidate) / dot(candidate, candidate).sqrt().max(1e-6)
            });
            scores.fold(0.0, f32::max) / dot(template, template).sqrt().max(1e-6)
        };
        let mut correlations = Vec::from_iter(self.0.iter().zip(&other.0).map(max_correlation));
        correlations.sort_by(|a, b| b.total_cmp(a));
        correlations[..PATCH_LANDMARKS.len() / 3].iter().sum::<f32>() / (PATCH_LANDMARKS.len() / 3) as f32
    }
}
