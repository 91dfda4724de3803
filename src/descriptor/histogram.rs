//! Orientation histograms on a grid of cells.
//!
//! A pixel (x, y) of a w x h field votes with its magnitude (the paper's Eq. 8) for its direction (Eq. 9), in the cell
//! (x Gx div w, y Gy div h).
//! The output's index is `bin + bins * (column + Gx * row)`.

use std::f32::consts::TAU;

use anyhow::{Result, ensure};
use multiversion::multiversion;

use super::MAX_FEATURES;
use crate::imgproc::math::{add_scaled, atan2, float_to_index};
use crate::imgproc::{Field, Plane, Rect, Size};

const MAX_BINS: usize = 360;

/// The layout of consecutive histograms in a feature vector.
pub(super) struct HistogramLayout {
    /// The column name prefix of each histogram.
    pub prefixes: Vec<String>,
    pub grid: Size,
    pub bins: usize,
}

impl HistogramLayout {
    /// Validates the grid and the bin count. `get_region_size` maps the `crop` size, if known, to the size of the
    /// region that the grid divides.
    pub(crate) fn check(&self, crop: Option<Size>, get_region_size: impl Fn(Size) -> Size) -> Result<()> {
        let &Self { ref prefixes, grid, bins } = self;
        ensure!(grid.area() > 0, "grid is {grid}, and needs at least one column and one row");
        ensure!((1..=MAX_BINS).contains(&bins), "bins is {bins}, and the limits are 1 to {MAX_BINS}");
        ensure!(
            grid.area().saturating_mul(bins).saturating_mul(prefixes.len()) <= MAX_FEATURES,
            "grid {grid} with {bins} bins exceeds the limit of {MAX_FEATURES} features"
        );
        let Some((crop, region_size)) = crop.map(|crop| (crop, get_region_size(crop))) else { return Ok(()) };
        ensure!(
            grid.width <= region_size.width && grid.height <= region_size.height,
            "grid {grid} is finer than the {region_size} pixels that these levels leave of a crop of size {crop}"
        );
        Ok(())
    }

    /// Names such as `l2_r0_c3_o5`: the histogram, then the cell's row and column, then the bin.
    pub(crate) fn columns(&self) -> Vec<String> {
        let list_cell_names = |prefix| self.grid.positions().map(move |(x, y)| format!("{prefix}_r{y}_c{x}"));
        let list_bin_names = |cell| (0..self.bins).map(move |bin| format!("{cell}_o{bin}"));
        self.prefixes.iter().flat_map(list_cell_names).flat_map(list_bin_names).collect()
    }
}

/// The post-processing of an orientation histogram whose bin 0 is centred on the +x direction.
pub(super) struct PostProcessing {
    pub mirror: bool,
    pub power: f32,
}

impl PostProcessing {
    pub(crate) fn check(&self, bins: usize) -> Result<()> {
        ensure!(!self.mirror || bins.is_multiple_of(2), "bins is {bins}, and mirror needs an even number");
        ensure!((0.1..=2.0).contains(&self.power), "power is {}, and the limits are 0.1 to 2", self.power);
        Ok(())
    }

    /// Accumulates `votes`, and normalises the bins to a sum of 1. All are zero if the mean magnitude is below
    /// `min_magnitude`.
    pub(crate) fn compute_histogram(&self, votes: &Votes, grid: Size, bins: usize, min_magnitude: f32) -> Vec<f32> {
        let mut histogram = votes.accumulate(grid, bins, -0.5 / bins as f32);
        if self.mirror {
            let get_mirror_cell =
                |(x, y): (usize, usize)| &histogram[bins * (grid.width - 1 - x + grid.width * y)..][..bins];
            let reflection = Vec::from_iter(grid.positions().map(get_mirror_cell).flat_map(mirror_bins));
            add_scaled(&mut histogram, 1.0, &reflection);
        }
        normalize_l1(&mut histogram, min_magnitude * votes.pixel_count() as f32);
        if self.power != 1.0 {
            histogram.iter_mut().for_each(|bin| *bin = bin.powf(self.power));
        }
        histogram
    }
}

/// One cell's bins, with left and right exchanged.
pub(super) fn mirror_bins(cell: &[f32]) -> impl Iterator<Item = f32> {
    let bins = cell.len();
    (0..bins).map(move |bin| cell[(bins + bins / 2 - bin) % bins])
}

/// A vector field in polar form, to be accumulated on any grid.
pub struct Votes {
    /// Orientations in turns, from -0.5 to 0.5: 0 is +x, and 0.25 is +y.
    turns: Plane,
    magnitudes: Plane,
}

/// The first pixel of each of `cells` cells along `length` pixels, and then the end.
pub(crate) fn compute_cell_edges(length: usize, cells: usize) -> Vec<usize> {
    (0..=cells).map(|cell| (cell * length).div_ceil(cells)).collect()
}

impl Votes {
    pub fn new(field: &Field, window: Rect) -> Self {
        let mut votes = Self { turns: Plane::zeros(window.size), magnitudes: Plane::zeros(window.size) };
        for y in 0..window.size.height {
            let [xs, ys] = field.components().map(|component| &component.row(window.top + y)[window.left..]);
            to_polar(xs, ys, votes.turns.row_mut(y), votes.magnitudes.row_mut(y));
        }
        votes
    }

    /// A pixel's direction in turns, and its magnitude.
    pub(super) fn at(&self, x: usize, y: usize) -> (f32, f32) {
        (self.turns.at(x, y), self.magnitudes.at(x, y))
    }

    pub fn pixel_count(&self) -> usize {
        self.turns.size().area()
    }

    /// Sums the magnitudes by cell and bin. Bin 0 starts at `first_edge_turns`, between -1 and 0, and the bins run from
    /// +x towards +y.
    pub fn accumulate(&self, grid: Size, bins: usize, first_edge_turns: f32) -> Vec<f32> {
        let size = self.turns.size();
        let edges = compute_cell_edges(size.width, grid.width);
        let mut histogram = vec![0.0; grid.area() * bins];
        let mut row_bins = vec![0; size.width];
        for y in 0..size.height {
            to_bins(self.turns.row(y), first_edge_turns, bins, &mut row_bins);
            let cells = histogram[y * grid.height / size.height * grid.width * bins..].chunks_mut(bins);
            for (cell, span) in cells.zip(edges.windows(2)) {
                for (&bin, magnitude) in row_bins[span[0]..span[1]].iter().zip(&self.magnitudes.row(y)[span[0]..]) {
                    cell[bin as usize] += magnitude;
                }
            }
        }
        histogram
    }
}

#[multiversion(targets = "simd")]
fn to_polar(xs: &[f32], ys: &[f32], turns: &mut [f32], magnitudes: &mut [f32]) {
    for (((angle, magnitude), &x), &y) in turns.iter_mut().zip(magnitudes).zip(xs).zip(ys) {
        (*angle, *magnitude) = (atan2(y, x) * (1.0 / TAU), (x * x + y * y).sqrt());
    }
}

#[multiversion(targets = "simd")]
fn to_bins(turns: &[f32], first_edge_turns: f32, bins: usize, out: &mut [u32]) {
    for (out, angle) in out.iter_mut().zip(turns) {
        let from_edge = angle - first_edge_turns;
        *out = float_to_index(((from_edge - from_edge.floor()) * bins as f32).floor()).min(bins as u32 - 1);
    }
}

/// Divides `values` by their sum, or zeroes them if it doesn't exceed `min_sum`.
pub(crate) fn normalize_l1(values: &mut [f32], min_sum: f32) {
    let sum = values.iter().map(|&value| f64::from(value)).sum::<f64>() as f32;
    values.iter_mut().for_each(|value| *value = if sum > min_sum { *value / sum } else { 0.0 });
}
