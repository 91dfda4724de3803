//! Builds the normal equations of displacement from Riesz phase differences.
//!
//! A small displacement u causes a phase difference d with `A² d = M u`, where A is the amplitude and `M = R Rᵀ - I ∇R` is
//! the band's structure tensor. Both sides are summed over each cell and over levels before solving. This weights each pixel
//! by its amplitude, and edges of different orientations constrain both components of u.

use multiversion::multiversion;

use super::cell::{Cell, StructureTensor};
use super::riesz::{Band, PhaseDifferencer, PhaseDifferences, RieszPyramid, level_step};
use crate::imgproc::math::add_scaled;
use crate::imgproc::{Field, Plane, gradient, reduce};

/// The coefficients of a [`Cell`] for every pixel.
#[derive(Default)]
struct EquationPlanes {
    rhs: Field,
    xx: Plane,
    xy: Plane,
    yy: Plane,
}

impl EquationPlanes {
    fn planes_mut(&mut self) -> [&mut Plane; 5] {
        [&mut self.rhs.x, &mut self.rhs.y, &mut self.xx, &mut self.xy, &mut self.yy]
    }

    fn cell(&self, x: usize, y: usize) -> Cell {
        // M is positive semi-definite for a single sinusoid. Mixtures, rounding and borders can violate that, so clamp it.
        let (xx, yy) = (self.xx.at(x, y).max(0.0), self.yy.at(x, y).max(0.0));
        let max_xy = (xx * yy).sqrt();
        Cell { rhs: self.rhs.at(x, y), tensor: StructureTensor { xx, xy: self.xy.at(x, y).clamp(-max_xy, max_xy), yy } }
    }
}

/// Computes one [`Cell`] per pixel of `cell_level`, reusing its buffers.
pub(crate) struct NormalEquations {
    cell_level: usize,
    /// Each pyramid level with its per-pixel weights.
    masks: Vec<(usize, Plane)>,
    buffers: BandBuffers,
    sums: EquationPlanes,
}

impl NormalEquations {
    /// `mask` returns the weights subsampled by the given step. No element of `levels` may exceed `cell_level`.
    pub(crate) fn new(levels: &[usize], cell_level: usize, mask: impl Fn(usize) -> Plane) -> Self {
        let masks = levels.iter().map(|&level| (level, mask(level_step(level)))).collect();
        Self { cell_level, masks, buffers: BandBuffers::default(), sums: EquationPlanes::default() }
    }

    /// The cells in row-major order, for the motion from `reference` to `current`.
    pub(crate) fn compute(&mut self, reference: &RieszPyramid, current: &RieszPyramid) -> Vec<Cell> {
        self.sums = EquationPlanes::default();
        for (level, mask) in &self.masks {
            let terms = self.buffers.compute_terms(reference.band(*level), current.band(*level), mask, self.cell_level);
            // Converts from level pixels to crop pixels.
            let step = level_step(*level) as f32;
            let [rhs_scale, tensor_scale] = [1.0 / step, 1.0 / (step * step)];
            let weights = [rhs_scale, rhs_scale, tensor_scale, tensor_scale, tensor_scale];
            for ((sum, term), weight) in self.sums.planes_mut().into_iter().zip(terms.planes_mut()).zip(weights) {
                if sum.size() != term.size() {
                    *sum = Plane::zeros(term.size());
                }
                add_scaled(sum.pixels_mut(), weight, term.pixels());
            }
        }
        self.sums.xx.size().positions().map(|(x, y)| self.sums.cell(x, y)).collect()
    }
}

/// Scratch buffers for one band.
#[derive(Default)]
struct BandBuffers {
    terms: EquationPlanes,
    reduced: EquationPlanes,
    differencer: PhaseDifferencer,
    riesz: Field,
    r1_gradient: Field,
    r2_gradient: Field,
    scratch: Plane,
}

impl BandBuffers {
    fn compute_terms(
        &mut self,
        reference: &Band,
        current: &Band,
        mask: &Plane,
        cell_level: usize,
    ) -> &mut EquationPlanes {
        let (image, terms) = (&reference.image, &mut self.terms);
        terms.planes_mut().into_iter().for_each(|plane| plane.reshape(image.size()));
        let [rhs_x, rhs_y] = terms.rhs.components_mut().map(Plane::pixels_mut);
        self.differencer.compute(reference, current, |differences| {
            let first = differences.pixels.start;
            compute_rhs(&differences, &mask.pixels()[first..], &mut rhs_x[first..], &mut rhs_y[first..]);
        });
        reference.compute_riesz_rows(0..image.size().height, &mut self.riesz);
        let Field { x: r1, y: r2 } = &self.riesz;
        gradient(r1, &mut self.r1_gradient);
        gradient(r2, &mut self.r2_gradient);
        compute_tensor_entry([r1, r1], [image, &self.r1_gradient.x], mask, terms.xx.pixels_mut());
        compute_tensor_entry([r1, r2], [image, &self.r1_gradient.y], mask, terms.xy.pixels_mut());
        compute_tensor_entry([r2, r2], [image, &self.r2_gradient.y], mask, terms.yy.pixels_mut());
        if reference.level == cell_level {
            return terms;
        }
        for (term, reduced) in terms.planes_mut().into_iter().zip(self.reduced.planes_mut()) {
            reduce(term, reduced);
            for _ in reference.level + 1..cell_level {
                reduce(reduced, &mut self.scratch);
                std::mem::swap(reduced, &mut self.scratch);
            }
        }
        &mut self.reduced
    }
}

#[multiversion(targets = "simd")]
fn compute_rhs(differences: &PhaseDifferences, mask: &[f32], rhs_x: &mut [f32], rhs_y: &mut [f32]) {
    let (differences, weights) = (differences.x.iter().zip(differences.y), differences.amplitude_pow4.iter().zip(mask));
    for (((rhs_x, rhs_y), (x, y)), (amplitude_pow4, mask)) in rhs_x.iter_mut().zip(rhs_y).zip(differences).zip(weights)
    {
        let weight = amplitude_pow4.sqrt() * mask;
        (*rhs_x, *rhs_y) = (x * weight, y * weight);
    }
}

/// Computes `(first[0] * first[1] - second[0] * second[1]) * mask` per pixel.
#[multiversion(targets = "simd")]
fn compute_tensor_entry(first: [&Plane; 2], second: [&Plane; 2], mask: &Plane, out: &mut [f32]) {
    let [a, b, c, d, mask] = [first[0], first[1], second[0], second[1], mask].map(Plane::pixels);
    for (((((out, a), b), c), d), mask) in out.iter_mut().zip(a).zip(b).zip(c).zip(d).zip(mask) {
        *out = (a * b - c * d) * mask;
    }
}
