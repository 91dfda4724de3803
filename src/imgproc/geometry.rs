//! Points, sizes, rectangles and affine maps.

use std::{fmt, str::FromStr};

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};

/// `re` is x and `im` is y, so complex multiplication rotates and scales.
pub type Point = num_complex::Complex32;

/// Written `289x321`: width by height, or columns by rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl Size {
    pub const fn new(width: usize, height: usize) -> Self {
        Self { width, height }
    }

    pub fn area(self) -> usize {
        self.width.saturating_mul(self.height)
    }

    /// The size after keeping every `step`th pixel.
    pub fn subsampled(self, step: usize) -> Self {
        Self::new(self.width.div_ceil(step), self.height.div_ceil(step))
    }

    /// The largest size with the same aspect ratio that fits in `bounds`.
    pub fn scaled_to_fit(self, bounds: Self) -> Self {
        let scale = (bounds.width as f32 / self.width as f32).min(bounds.height as f32 / self.height as f32);
        Self::new(((self.width as f32 * scale) as usize).max(1), ((self.height as f32 * scale) as usize).max(1))
    }

    /// All `(x, y)` in row-major order.
    pub fn positions(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.height).flat_map(move |y| (0..self.width).map(move |x| (x, y)))
    }

    pub fn corners(self) -> [Point; 4] {
        let (right, bottom) = (self.width as f32 - 1.0, self.height as f32 - 1.0);
        [(0.0, 0.0), (right, 0.0), (right, bottom), (0.0, bottom)].map(|(x, y)| Point::new(x, y))
    }

    pub fn contains(self, point: Point) -> bool {
        (0.0..self.width as f32).contains(&point.re) && (0.0..self.height as f32).contains(&point.im)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.split_once(['x', 'X'])
            .and_then(|(width, height)| Some(Self::new(width.trim().parse().ok()?, height.trim().parse().ok()?)))
            .with_context(|| format!("`{text}` is not two whole numbers joined by x, such as 8x8"))
    }
}

impl TryFrom<String> for Size {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Size> for String {
    fn from(size: Size) -> Self {
        size.to_string()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rect {
    pub left: usize,
    pub top: usize,
    pub size: Size,
}

impl Rect {
    /// Adds `margin` on every side, clipped to `image_size`.
    pub fn padded(self, margin: usize, image_size: Size) -> Self {
        let [left, top] = [self.left, self.top].map(|edge| edge.saturating_sub(margin));
        let (right, bottom) =
            ((self.right() + margin).min(image_size.width), (self.bottom() + margin).min(image_size.height));
        Self { left, top, size: Size::new(right - left, bottom - top) }
    }

    /// In the coordinates of `outer`, which must contain `self`.
    pub fn relative_to(self, outer: Self) -> Self {
        Self { left: self.left - outer.left, top: self.top - outer.top, ..self }
    }

    pub fn from_size(size: Size) -> Self {
        Self { left: 0, top: 0, size }
    }

    pub fn contains(self, other: Self) -> bool {
        self.union(other) == self
    }

    /// The bounding rectangle of both.
    pub fn union(self, other: Self) -> Self {
        let (left, top) = (self.left.min(other.left), self.top.min(other.top));
        let (right, bottom) = (self.right().max(other.right()), self.bottom().max(other.bottom()));
        Self { left, top, size: Size::new(right - left, bottom - top) }
    }

    pub fn right(self) -> usize {
        self.left + self.size.width
    }

    pub fn bottom(self) -> usize {
        self.top + self.size.height
    }
}

/// Maps (x, y) to `origin + x * x_axis + y * y_axis`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affine {
    pub x_axis: Point,
    pub y_axis: Point,
    pub origin: Point,
}

impl Affine {
    pub const IDENTITY: Self = Self { x_axis: Point::ONE, y_axis: Point::I, origin: Point::ZERO };

    /// Maps `p` to `scaled_rotation * p + translation`.
    pub fn similarity(scaled_rotation: Point, translation: Point) -> Self {
        Self { x_axis: scaled_rotation, y_axis: scaled_rotation * Point::I, origin: translation }
    }

    pub fn scaling(factor: f32) -> Self {
        Self::similarity(factor.into(), Point::ZERO)
    }

    /// Maps pixel coordinates of an image of size `to` into one of size `from`, with their edges aligned.
    pub fn resize(from: Size, to: Size) -> Self {
        let (x, y) = (from.width as f32 / to.width as f32, from.height as f32 / to.height as f32);
        Self { x_axis: x.into(), y_axis: Point::I * y, origin: Point::new(x - 1.0, y - 1.0) / 2.0 }
    }

    /// The weighted least-squares similarity for `(from, to, weight)` correspondences.
    pub fn fit_similarity(pairs: impl Iterator<Item = (Point, Point, f32)> + Clone) -> Self {
        let total_weight: f32 = pairs.clone().map(|(.., weight)| weight).sum();
        let from_centroid = pairs.clone().map(|(from, _, weight)| from * weight).sum::<Point>() / total_weight;
        let to_centroid = pairs.clone().map(|(_, to, weight)| to * weight).sum::<Point>() / total_weight;
        let scatter: f32 = pairs.clone().map(|(from, _, weight)| (from - from_centroid).norm_sqr() * weight).sum();
        let scaled_rotation =
            pairs.map(|(from, to, weight)| (from - from_centroid).conj() * (to - to_centroid) * weight).sum::<Point>()
                / scatter;
        Self::similarity(scaled_rotation, to_centroid - scaled_rotation * from_centroid)
    }

    #[inline]
    pub fn apply(&self, point: Point) -> Point {
        self.origin + self.apply_linear(point)
    }

    #[inline]
    fn apply_linear(&self, vector: Point) -> Point {
        self.x_axis * vector.re + self.y_axis * vector.im
    }

    /// The composition that applies `self` and then `next`.
    pub fn then(&self, next: &Affine) -> Self {
        let (x_axis, y_axis) = (next.apply_linear(self.x_axis), next.apply_linear(self.y_axis));
        Self { x_axis, y_axis, origin: next.apply(self.origin) }
    }

    pub fn inverse(&self) -> Self {
        let (x, y) = (self.x_axis, self.y_axis);
        let determinant = x.re * y.im - x.im * y.re;
        let (x_axis, y_axis) = (Point::new(y.im, -x.im) / determinant, Point::new(-y.re, x.re) / determinant);
        let linear = Self { x_axis, y_axis, origin: Point::ZERO };
        Self { origin: -linear.apply(self.origin), ..linear }
    }

    /// The length of the longer axis.
    pub fn scale(&self) -> f32 {
        self.x_axis.norm().max(self.y_axis.norm())
    }
}
