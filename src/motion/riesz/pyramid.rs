//! The Laplacian pyramid of a crop (Burt and Adelson, 1983).
//!
//! `G(l+1) = reduce(G(l))`, and the band of level l is `I(l) = G(l) - expand(G(l+1))`.

use crate::face::{CropImages, Resolution};
use crate::imgproc::math::add_scaled;
use crate::imgproc::{GaussianPyramid, Plane, reduce, subtract_expanded};

pub const MAX_LEVEL: usize = 6;

/// The width of a pixel of `level`, in crop pixels. Level 1 is full resolution.
pub fn level_step(level: usize) -> usize {
    1 << (level - 1)
}

#[derive(Clone, Default)]
pub struct Band {
    pub level: usize,
    pub image: Plane,
}

/// Stores only the requested levels, and reuses its buffers between crops.
#[derive(Clone)]
pub struct RieszPyramid {
    /// Built from the half-resolution crop (level 2), so that no band depends on whether level 1 is requested.
    gaussian: GaussianPyramid,
    reduced: Plane,
    bands: Vec<Band>,
}

impl RieszPyramid {
    /// The crop resolutions that are needed to build `levels`.
    pub fn required_resolution(levels: &[usize]) -> Resolution {
        if levels.contains(&1) { Resolution::Both } else { Resolution::Half }
    }

    pub fn new(levels: &[usize]) -> Self {
        let bands = levels.iter().map(|&level| Band { level, ..Band::default() }).collect();
        Self { gaussian: GaussianPyramid::default(), reduced: Plane::default(), bands }
    }

    pub fn from_crop(crop: &CropImages, levels: &[usize]) -> Self {
        let mut pyramid = Self::new(levels);
        pyramid.build(crop);
        pyramid
    }

    pub fn build(&mut self, crop: &CropImages) {
        self.gaussian.build(&crop.half, self.bands.last().map_or(0, |coarsest| coarsest.level - 1));
        for Band { level, image } in &mut self.bands {
            if *level == 1 {
                reduce(&crop.full, &mut self.reduced);
                subtract_expanded(&crop.full, &self.reduced, image);
            } else {
                let [finer, coarser] = [*level - 2, *level - 1].map(|depth| self.gaussian.level(&crop.half, depth));
                subtract_expanded(finer, coarser, image);
            }
        }
    }

    /// Linear interpolation of each band: `self = (1 - weight) self + weight other`.
    pub fn blend_towards(&mut self, other: &Self, weight: f32) {
        for (band, other_band) in self.bands.iter_mut().zip(&other.bands) {
            band.image.scale(1.0 - weight);
            add_scaled(band.image.pixels_mut(), weight, other_band.image.pixels());
        }
    }

    /// `level` must be one of the requested levels.
    pub fn band(&self, level: usize) -> &Band {
        &self.bands[self.bands.partition_point(|band| band.level < level)]
    }

    /// In the order of the requested levels.
    pub fn bands(&self) -> &[Band] {
        &self.bands
    }
}
