//! Coarse optical flow for large displacements, which leaves only a small residual for the phase to measure.
//!
//! A phase difference is valid up to a quarter of the band's wavelength, 2 to 4 crop pixels, and a smile displaces the skin
//! ten times as far. The target crop is therefore first warped to the reference by TV-L1 flow.

use super::riesz::level_step;
use super::tv_l1;
use crate::face::CropImages;
use crate::imgproc::math::dot;
use crate::imgproc::{Affine, Field, Plane, Size, blur, gaussian_taps, reduce, warp, warp_by_flow};

/// The pyramid level of the flow.
const FLOW_LEVEL: usize = 3;
/// Scale of the high-pass filter that removes shading, which follows the illumination and not the skin.
const SHADING_SIGMA_PX: f32 = 4.0;
/// The balance of TV-L1's data and smoothness terms depends on contrast, so images are normalised to this RMS value.
const TARGET_CONTRAST_GREYS: f32 = 20.0;
const SMOOTHING_SIGMA_PX: f32 = 1.0;
const RESIDUAL_SIGMA_PX: f32 = 1.5;
/// No warping is needed if every displacement is below this, in crop pixels.
const MIN_DISPLACEMENT_PX: f32 = 1.0;

pub(crate) struct CoarseFlow {
    /// In pixels of `FLOW_LEVEL`.
    flow: Field,
    reference: Plane,
    target: Plane,
}

impl CoarseFlow {
    /// Returns `None` if no displacement exceeds `MIN_DISPLACEMENT_PX`.
    pub(crate) fn estimate(reference: &CropImages, target: &CropImages) -> Option<Self> {
        let [mut reference, mut target] = [reference, target].map(remove_shading);
        let contrast = (dot(reference.pixels(), reference.pixels()) / reference.size().area() as f32).sqrt();
        [&mut reference, &mut target]
            .into_iter()
            .for_each(|image| image.scale(TARGET_CONTRAST_GREYS / contrast.max(1e-3)));
        let (raw_flow, mut flow) = (tv_l1::compute_flow(&reference, &target), Field::default());
        for (raw_flow, smoothed) in raw_flow.components().into_iter().zip(flow.components_mut()) {
            blur(raw_flow, &gaussian_taps(SMOOTHING_SIGMA_PX, 3), smoothed);
        }
        let is_large = |(x, y)| flow.at(x, y).norm() * level_step(FLOW_LEVEL) as f32 > MIN_DISPLACEMENT_PX;
        flow.size().positions().any(is_large).then_some(Self { flow, reference, target })
    }

    /// Resamples the flow to `level`, whose image has `size`. The vectors are in units of `unit_px` crop pixels.
    pub(crate) fn resample(&self, level: usize, size: Size, unit_px: usize) -> Field {
        let (flow_step, mut resampled) = (level_step(FLOW_LEVEL) as f32, Field::default());
        for (component, out) in self.flow.components().into_iter().zip(resampled.components_mut()) {
            warp(component, &Affine::scaling(level_step(level) as f32 / flow_step), size, out);
            out.scale(flow_step / unit_px as f32);
        }
        resampled
    }

    /// The local means of the squared residual after warping and of the signal energy, at `FLOW_LEVEL + 1`.
    pub(crate) fn compute_residual_and_energy(&self) -> [Plane; 2] {
        let mut warped = Plane::default();
        warp_by_flow(&self.target, &self.flow, &mut warped);
        let terms: [fn(f32, f32) -> f32; 2] = [|a, b| (a - b).powi(2), |a, b| a * a + b * b];
        terms.map(|term| {
            let (mut coarse, mut smoothed) = (Plane::default(), Plane::default());
            reduce(&Plane::from_fn(warped.size(), |x, y| term(self.reference.at(x, y), warped.at(x, y))), &mut coarse);
            blur(&coarse, &gaussian_taps(RESIDUAL_SIGMA_PX, 4), &mut smoothed);
            smoothed
        })
    }

    /// Warps `target` into alignment with the reference crop.
    pub(crate) fn warp_to_reference(&self, target: &CropImages) -> CropImages {
        let mut warped = CropImages::default();
        for (level, image, out) in [(1, &target.full, &mut warped.full), (2, &target.half, &mut warped.half)] {
            if image.size().area() > 0 {
                warp_by_flow(image, &self.resample(level, image.size(), level_step(level)), out);
            }
        }
        warped
    }
}

fn remove_shading(crop: &CropImages) -> Plane {
    let (mut image, mut shading) = (Plane::default(), Plane::default());
    reduce(&crop.half, &mut image);
    blur(&image, &gaussian_taps(SHADING_SIGMA_PX, 2 * SHADING_SIGMA_PX as usize), &mut shading);
    Plane::from_fn(image.size(), |x, y| image.at(x, y) - shading.at(x, y))
}
