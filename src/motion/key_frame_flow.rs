//! The displacement field between two key frames, optionally without head motion and blinks.

use anyhow::Result;

use super::cell::CELL_LEVEL;
use super::coarse_flow::CoarseFlow;
use super::head_motion::HeadModel;
use super::normal_equations::NormalEquations;
use super::riesz::RieszPyramid;
use super::{Cell, KeyFrames, mesh_fallback};
use crate::face::{FaceLandmarker, FaceMap};
use crate::imgproc::{Field, Plane};

/// Common displacement of the eye cells at which their weight is halved. A larger one indicates a blink or a gaze shift.
const BLINK_THRESHOLD_PX: f32 = 0.5;

/// The normal equations of each cell from onset to apex, including head motion.
pub(crate) struct KeyFrameFlow {
    head_model: HeadModel,
    skin_cells: Vec<Cell>,
    eye_cells: Vec<Cell>,
}

impl KeyFrameFlow {
    pub(crate) fn estimate(
        key_frames: &KeyFrames,
        levels: &[usize],
        map: &FaceMap,
        landmarker: &FaceLandmarker,
    ) -> Result<Self> {
        let [neutral_crop, apex_crop] = key_frames.get_neutral_and_apex();
        let coarse_flow = CoarseFlow::estimate(neutral_crop, apex_crop);
        let warped_apex = coarse_flow.as_ref().map(|coarse_flow| coarse_flow.warp_to_reference(apex_crop));
        let [onset, apex] = [neutral_crop, warped_apex.as_ref().unwrap_or(apex_crop)]
            .map(|image| RieszPyramid::from_crop(image, levels));
        let head_model = HeadModel::new(map, CELL_LEVEL);
        let grid = head_model.grid();
        let coarse_displacements = coarse_flow
            .as_ref()
            .map_or_else(|| Field::zeros(grid), |coarse_flow| coarse_flow.resample(CELL_LEVEL, grid, 1));
        let compute_cells = |get_mask: fn(&FaceMap, usize) -> Plane| -> Vec<Cell> {
            let residual_cells =
                NormalEquations::new(levels, CELL_LEVEL, |step| get_mask(map, step)).compute(&onset, &apex);
            residual_cells
                .into_iter()
                .zip(grid.positions())
                .map(|(cell, (x, y))| cell.add_displacement(coarse_displacements.at(x, y)))
                .collect()
        };
        let (mut skin_cells, eye_cells) = (compute_cells(FaceMap::skin_mask), compute_cells(FaceMap::eye_mask));
        coarse_flow.iter().try_for_each(|coarse_flow| {
            mesh_fallback::blend_mesh_displacements(
                &mut skin_cells,
                coarse_flow,
                [neutral_crop, apex_crop],
                map,
                landmarker,
            )
        })?;
        Ok(Self { head_model, skin_cells, eye_cells })
    }

    /// A weight that is 1 for static eyes and approaches 0 for a blink.
    fn compute_eye_weight(&self) -> f32 {
        1.0 / (1.0 + (Cell::solve_jointly(&self.eye_cells).norm() / BLINK_THRESHOLD_PX).powi(4))
    }

    /// In crop pixels. The ridge term biases it towards zero on weakly textured skin.
    pub(crate) fn compute_displacement(&self, remove_head_motion: bool, damp_blinks: bool) -> Field {
        let mut cells = self.head_model.normalize_face_cells(
            &self.skin_cells,
            &self.eye_cells,
            if damp_blinks { self.compute_eye_weight() } else { 1.0 },
        );
        if remove_head_motion {
            self.head_model.subtract(&self.head_model.fit(&cells), &mut cells);
        }
        Field::from_vectors(self.head_model.grid(), &cells.iter().map(Cell::displacement).collect::<Vec<_>>())
    }
}
