//! Falls back to mesh landmarks where brightness constancy fails, as when the lips part or the skin folds.
//!
//! The mesh is about 100 times less precise than the phase, but needs no pixel correspondence. Each cell blends both, with
//! the phase weight `1 / (1 + (r / CROSSOVER_RESIDUAL_FRACTION)⁴)`, where r is the residual energy over the signal energy.

use anyhow::Result;

use super::cell::{CELL_LEVEL, Cell};
use super::coarse_flow::CoarseFlow;
use super::riesz::level_step;
use crate::face::{CropImages, FaceLandmarker, FaceMap};
use crate::imgproc::math::dot;
use crate::imgproc::{Point, Size};

/// Residual fraction over the whole skin from which the landmarker runs.
const MIN_RESIDUAL_FRACTION: f32 = 0.025;
/// Residual fraction of a cell at which mesh and phase have equal weight.
const CROSSOVER_RESIDUAL_FRACTION: f32 = 0.1;
/// The mesh is ignored unless some displacement reaches this value, which exceeds its noise.
const MIN_MESH_DISPLACEMENT_IPD: f32 = 0.04;

/// Blends the mesh displacement between the two `crops` into the skin `cells`.
pub(crate) fn blend_mesh_displacements(
    cells: &mut [Cell],
    coarse_flow: &CoarseFlow,
    crops: [&CropImages; 2],
    map: &FaceMap,
    landmarker: &FaceLandmarker,
) -> Result<()> {
    let (step, [residual, energy]) = (level_step(CELL_LEVEL), coarse_flow.compute_residual_and_energy());
    let skin_mask = map.skin_mask(step);
    if dot(residual.pixels(), skin_mask.pixels()) < MIN_RESIDUAL_FRACTION * dot(energy.pixels(), skin_mask.pixels()) {
        return Ok(());
    }
    let [reference, target] = crops.map(|crop| landmarker.detect_in_crop(&crop.half, map));
    let Some((reference, target)) = reference?.zip(target?) else { return Ok(()) };
    let interpolate_displacement = |(x, y)| {
        map.interpolate(&reference, Point::new(x as f32, y as f32) * step as f32, |index| {
            target[index] - reference[index]
        })
    };
    let grid: Size = skin_mask.size();
    let displacements: Vec<Point> = grid.positions().map(interpolate_displacement).collect();
    if displacements.iter().zip(skin_mask.pixels()).all(|(displacement, skin_mask)| {
        displacement.norm() * skin_mask < MIN_MESH_DISPLACEMENT_IPD * map.pupil_distance()
    }) {
        return Ok(());
    }
    for ((cell, displacement), (x, y)) in cells.iter_mut().zip(displacements).zip(grid.positions()) {
        let residual_fraction = residual.at(x, y) / energy.at(x, y).max(f32::MIN_POSITIVE);
        let phase_weight = 1.0 / (1.0 + (residual_fraction / CROSSOVER_RESIDUAL_FRACTION).powi(4));
        *cell = Cell { rhs: cell.rhs * phase_weight, ..*cell }.add_displacement(displacement * (1.0 - phase_weight));
    }
    Ok(())
}
