//! Greyscale `f32` images and their SIMD kernels.
//!
//! x increases to the right and y downwards, and integer coordinates are pixel centers. Every filter replicates the
//! border. Kernels are plain loops that `multiversion` compiles once per instruction set. None fuses a multiply with an
//! add or reorders a sum, so results are bit-identical on all processors.

mod aligned;
mod blur;
mod filter;
mod geometry;
pub(crate) mod lucas_kanade;
pub mod math;
mod median;
mod pyramid;
mod warp;

pub(crate) use aligned::{AlignedBuffer, CACHE_LINE_FLOATS};
pub(crate) use blur::{SeparableFilter, difference_of_gaussians, gaussian_blur};
pub use blur::{blur, gaussian_taps, scaled_binomial_taps};
pub(crate) use filter::gradient_rows;
pub use filter::{gradient, reduce, subtract_expanded};
pub use geometry::{Affine, Point, Rect, Size};
pub use median::median_5x5;
pub(crate) use pyramid::GaussianPyramid;
pub(crate) use warp::resize;
pub(crate) use warp::{extract_patch, warp_rows};
pub use warp::{warp, warp_by_flow};

/// A greyscale image in row-major order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plane {
    size: Size,
    pixels: AlignedBuffer,
}

impl Plane {
    pub fn zeros(size: Size) -> Self {
        Self { size, pixels: AlignedBuffer::new(size.area(), 0.0) }
    }

    pub fn from_fn(size: Size, mut value: impl FnMut(usize, usize) -> f32) -> Self {
        let mut plane = Self::zeros(size);
        for y in 0..size.height {
            plane.row_mut(y).iter_mut().enumerate().for_each(|(x, pixel)| *pixel = value(x, y));
        }
        plane
    }

    /// Resizes the buffer to `size`. The pixel values are unspecified afterwards.
    pub fn reshape(&mut self, size: Size) {
        self.size = size;
        self.pixels.reshape(size.area());
    }

    pub fn copy_from(&mut self, other: &Plane) {
        self.reshape(other.size);
        self.pixels.copy_from_slice(&other.pixels);
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn pixels(&self) -> &[f32] {
        &self.pixels
    }

    pub fn pixels_mut(&mut self) -> &mut [f32] {
        &mut self.pixels
    }

    #[inline]
    pub fn at(&self, x: usize, y: usize) -> f32 {
        self.pixels[y * self.size.width + x]
    }

    #[inline]
    pub fn row(&self, y: usize) -> &[f32] {
        &self.pixels[y * self.size.width..][..self.size.width]
    }

    /// Row `y + offset`, clamped to the image.
    #[inline]
    pub fn row_clamped(&self, y: usize, offset: isize) -> &[f32] {
        self.row(y.saturating_add_signed(offset).min(self.size.height - 1))
    }

    #[inline]
    pub fn row_mut(&mut self, y: usize) -> &mut [f32] {
        &mut self.pixels[y * self.size.width..][..self.size.width]
    }

    pub fn scale(&mut self, factor: f32) {
        self.pixels.iter_mut().for_each(|pixel| *pixel *= factor);
    }
}

/// A 2D vector field.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Field {
    pub x: Plane,
    pub y: Plane,
}

impl Field {
    pub fn zeros(size: Size) -> Self {
        Self { x: Plane::zeros(size), y: Plane::zeros(size) }
    }

    pub fn from_vectors(size: Size, vectors: &[Point]) -> Self {
        let component = |select: fn(&Point) -> f32| Plane::from_fn(size, |x, y| select(&vectors[y * size.width + x]));
        Self { x: component(|vector| vector.re), y: component(|vector| vector.im) }
    }

    pub fn reshape(&mut self, size: Size) {
        self.components_mut().into_iter().for_each(|component| component.reshape(size));
    }

    pub fn size(&self) -> Size {
        self.x.size
    }

    #[inline]
    pub fn at(&self, x: usize, y: usize) -> Point {
        Point::new(self.x.at(x, y), self.y.at(x, y))
    }

    /// The dot product of each component with `plane`.
    pub fn dot(&self, plane: &Plane) -> Point {
        Point::new(math::dot(self.x.pixels(), plane.pixels()), math::dot(self.y.pixels(), plane.pixels()))
    }

    pub fn components(&self) -> [&Plane; 2] {
        [&self.x, &self.y]
    }

    pub fn components_mut(&mut self) -> [&mut Plane; 2] {
        [&mut self.x, &mut self.y]
    }
}
