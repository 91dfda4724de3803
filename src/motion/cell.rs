//! The 2x2 normal equations of the displacement in one grid cell.

use crate::imgproc::Point;

/// The pyramid level whose pixels are the cells, each 8 crop pixels wide.
pub(crate) const CELL_LEVEL: usize = 4;

/// Ridge term, relative to the median trace of the structure tensor. It shrinks displacement along weakly textured directions.
const DISPLACEMENT_RIDGE: f32 = 0.7;

/// A symmetric 2x2 matrix whose eigenvalues are large across edges, and zero along edges and on textureless skin.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StructureTensor {
    pub xx: f32,
    pub xy: f32,
    pub yy: f32,
}

impl StructureTensor {
    pub(crate) fn trace(&self) -> f32 {
        self.xx + self.yy
    }

    pub(crate) fn mul_vector(&self, vector: Point) -> Point {
        Point::new(self.xx * vector.re + self.xy * vector.im, self.xy * vector.re + self.yy * vector.im)
    }
}

/// The equations `M u = rhs`, where M is `tensor` and u is the displacement in crop pixels.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cell {
    pub rhs: Point,
    pub tensor: StructureTensor,
}

impl Cell {
    pub(crate) fn weighted_sum(cells: impl IntoIterator<Item = (Self, f32)>) -> Self {
        let mut sum = Self::default();
        for (Self { rhs, tensor }, weight) in cells {
            sum.rhs += rhs * weight;
            sum.tensor.xx += tensor.xx * weight;
            sum.tensor.xy += tensor.xy * weight;
            sum.tensor.yy += tensor.yy * weight;
        }
        sum
    }

    /// The least-squares displacement common to all `cells`.
    pub(crate) fn solve_jointly(cells: &[Self]) -> Point {
        let total = Self::weighted_sum(cells.iter().map(|&cell| (cell, 1.0)));
        total.solve(0.01 * total.tensor.trace())
    }

    /// The equations whose unregularised solution is larger by `shift`.
    pub(crate) fn add_displacement(self, shift: Point) -> Self {
        Self { rhs: self.rhs + self.tensor.mul_vector(shift), ..self }
    }

    /// The regularised solution, for cells that are normalised to a median trace of 1.
    pub(crate) fn displacement(&self) -> Point {
        self.solve(DISPLACEMENT_RIDGE)
    }

    pub(crate) fn solve(&self, ridge: f32) -> Point {
        let (rhs, StructureTensor { xx, xy, yy }) = (self.rhs, self.tensor);
        let (xx, yy) = (xx + ridge, yy + ridge);
        let determinant = xx * yy - xy * xy;
        let adjugate = Point::new(yy * rhs.re - xy * rhs.im, xx * rhs.im - xy * rhs.re);
        if determinant > 0.0 { adjugate / determinant } else { Point::ZERO }
    }
}
