//! Estimates and subtracts the head motion that remains after stabilisation.
//!
//! The model is `u(p) = J(p) θ`. Its parameters θ are translation, scale, roll, anisotropic scale, shear, and yaw and pitch,
//! which displace each point p in proportion to its depth. It is fitted to all face cells by iteratively reweighted least
//! squares with the weights of Geman and McClure (1987), so that an expression is an outlier. Anisotropic scale and shear
//! compensate for depth errors, and have a prior so that they don't absorb a smile.

use nalgebra::{SMatrix, SVector};

use super::Cell;
use super::riesz::level_step;
use crate::face::FaceMap;
use crate::imgproc::math::median;
use crate::imgproc::{Point, Size};

/// In order: x and y translation, scale, roll, anisotropic scale, shear, yaw and pitch.
const PARAMETER_COUNT: usize = 8;
const NON_RIGID_INDICES: [usize; 2] = [4, 5];
/// Prior standard deviation of the non-rigid parameters, in pixels across the crop. Its weight grows with the residuals.
const NON_RIGID_PRIOR_SIGMA_PX: f32 = 1.0;
const IRLS_ITERATION_COUNT: usize = 8;
/// Tensor trace at which a cell's weight saturates. Without it, the highly textured brows would dominate the fit.
const TEXTURE_SATURATION: f32 = 0.4;

type HeadParameters = SVector<f32, PARAMETER_COUNT>;

pub(crate) struct HeadMotion(HeadParameters);

impl HeadMotion {
    /// Yaw and pitch.
    pub(crate) fn rotation(&self) -> Point {
        Point::new(self.0[PARAMETER_COUNT - 2], self.0[PARAMETER_COUNT - 1])
    }
}

/// The Jacobian J of one face cell.
struct CellJacobian {
    cell_index: usize,
    /// The derivatives of the x and y displacement with respect to the parameters.
    x_row: HeadParameters,
    y_row: HeadParameters,
}

/// The head-motion model on the cell grid of one face.
pub(crate) struct HeadModel {
    grid: Size,
    jacobians: Vec<CellJacobian>,
}

impl HeadModel {
    pub(crate) fn new(map: &FaceMap, cell_level: usize) -> Self {
        let step = level_step(cell_level);
        let (mask, crop_width) = (map.mask(step), map.size().width as f32);
        let grid = mask.size();
        let is_interior = |x: usize, y: usize| (1..grid.width - 1).contains(&x) && (1..grid.height - 1).contains(&y);
        let face_cells = grid.positions().enumerate().filter(|&(_, (x, y))| is_interior(x, y) && mask.at(x, y) > 0.0);
        let jacobians = face_cells.map(|(cell_index, (x, y))| {
            let point = Point::new(x as f32, y as f32) * step as f32;
            let (x, y, depth) =
                (point.re / crop_width - 0.5, point.im / crop_width - 0.5, map.depth(point) / crop_width);
            CellJacobian {
                cell_index,
                x_row: [1.0, 0.0, x, -y / map.aspect_ratio(), x, y / map.aspect_ratio(), depth, 0.0].into(),
                y_row: [0.0, 1.0, y, x * map.aspect_ratio(), -y, x * map.aspect_ratio(), 0.0, depth].into(),
            }
        });
        Self { grid, jacobians: jacobians.collect() }
    }

    pub(crate) fn grid(&self) -> Size {
        self.grid
    }

    pub(crate) fn face_cell_indices(&self) -> impl Iterator<Item = usize> {
        self.jacobians.iter().map(|jacobian| jacobian.cell_index)
    }

    /// Adds `skin_cells` and the weighted `eye_cells`, and scales the sum to a median tensor trace of 1. Cells outside the
    /// face are zero.
    pub(crate) fn normalize_face_cells(&self, skin_cells: &[Cell], eye_cells: &[Cell], eye_weight: f32) -> Vec<Cell> {
        let mut cells = vec![Cell::default(); skin_cells.len()];
        self.face_cell_indices().for_each(|cell_index| {
            cells[cell_index] = Cell::weighted_sum([(skin_cells[cell_index], 1.0), (eye_cells[cell_index], eye_weight)])
        });
        let mut traces: Vec<_> = self.face_cell_indices().map(|cell_index| cells[cell_index].tensor.trace()).collect();
        let median_trace = median(&mut traces).max(1e-6);
        cells.into_iter().map(|cell| Cell::weighted_sum([(cell, 1.0 / median_trace)])).collect()
    }

    /// `cells` must come from [`HeadModel::normalize_face_cells`].
    pub(crate) fn subtract(&self, HeadMotion(parameters): &HeadMotion, cells: &mut [Cell]) {
        self.jacobians
            .iter()
            .for_each(|jacobian| cells[jacobian.cell_index] = jacobian.subtract_head_motion(cells, parameters));
    }

    /// Iteratively reweighted least squares, with Geman-McClure weights.
    pub(crate) fn fit(&self, cells: &[Cell]) -> HeadMotion {
        let mut parameters = HeadParameters::zeros();
        let mut residuals = vec![0.0; self.jacobians.len()];
        for _ in 0..IRLS_ITERATION_COUNT {
            let scale = median(&mut residuals.clone()) + f32::MIN_POSITIVE;
            let (mut normal_matrix, mut normal_rhs) =
                (SMatrix::<f32, PARAMETER_COUNT, PARAMETER_COUNT>::zeros(), HeadParameters::zeros());
            for (CellJacobian { cell_index, x_row, y_row }, residual) in self.jacobians.iter().zip(&residuals) {
                let Cell { rhs, tensor } = cells[*cell_index];
                let weight = (1.0 + residual / scale).powi(-2) / (tensor.trace() + TEXTURE_SATURATION);
                let [xx, xy, yy] = [tensor.xx, tensor.xy, tensor.yy].map(|entry| weight * entry);
                normal_matrix +=
                    x_row * (x_row * xx + y_row * xy).transpose() + y_row * (x_row * xy + y_row * yy).transpose();
                normal_rhs += (x_row * rhs.re + y_row * rhs.im) * weight;
            }
            // Slight damping keeps the matrix positive definite when a parameter is unconstrained.
            let total_weight = normal_matrix[(0, 0)] + normal_matrix[(1, 1)];
            normal_matrix += SMatrix::identity() * (1e-5 * total_weight + 1e-12);
            NON_RIGID_INDICES.iter().for_each(|&index| {
                normal_matrix[(index, index)] += total_weight * scale / NON_RIGID_PRIOR_SIGMA_PX.powi(2)
            });
            parameters = normal_matrix.cholesky().map_or(parameters, |factor| factor.solve(&normal_rhs));
            for (jacobian, residual) in self.jacobians.iter().zip(&mut residuals) {
                *residual = jacobian.subtract_head_motion(cells, &parameters).displacement().norm_sqr();
            }
        }
        HeadMotion(parameters)
    }
}

impl CellJacobian {
    fn subtract_head_motion(&self, cells: &[Cell], parameters: &HeadParameters) -> Cell {
        cells[self.cell_index].add_displacement(-Point::new(self.x_row.dot(parameters), self.y_row.dot(parameters)))
    }
}
