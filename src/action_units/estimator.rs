//! Estimates action-unit amplitudes from landmark displacements.
//!
//! Each action unit has a template `T` per side, built from [`ACTION_UNITS`]. For a displacement field `u`, the amplitudes
//! minimise `|u - Σ a[i] T[i]|² + λ Σ a[i]² |T[i]|²` subject to `a >= 0`, since a muscle can only contract. The joint fit
//! divides the displacement among overlapping templates. Three unconstrained terms absorb residual head motion.

use std::sync::LazyLock;

use super::anatomy::{ACTION_UNITS, ActionUnit, FaceRegion, GaussianBasis, UNIT_COUNT};
use super::nnls::{minimize_coordinate, solve_nnls};
use crate::imgproc::Point;
use crate::imgproc::math::argmax;
use crate::measurement::{LandmarkDisplacements, TRACKED_LANDMARKS, find_tracked_index};

/// Ridge coefficient λ, relative to each template's energy. It limits co-activation of antagonistic action units.
const TEMPLATE_RIDGE: f32 = 0.1;
const HEAD_MOTION_RIDGE: f32 = 1.0;
const NNLS_SWEEP_COUNT: usize = 16;
/// Maximum ratio of a brow unit's joint amplitude to its single-template amplitude. The brow templates nearly cancel, so
/// the joint fit is ill-conditioned.
const MAX_BROW_AMPLITUDE_RATIO: f32 = 1.3;

/// The right and left amplitude of each action unit, in IPD.
pub(crate) type AuAmplitudes = [[f32; 2]; UNIT_COUNT];
/// The mean of both sides' amplitudes for each action unit, in IPD.
pub(crate) type AuLevels = [f32; UNIT_COUNT];

/// The subject's sides, as in FACS: `Right` is on the left of the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sides {
    Right,
    Left,
    Both,
}

/// Indexed by action unit, then by [`Sides`]. The longest vector of each bilateral template has length 1.
static TEMPLATES: LazyLock<Vec<[LandmarkDisplacements; 3]>> =
    LazyLock::new(|| ACTION_UNITS.iter().map(build_templates).collect());

pub(super) fn get_template(unit_index: usize, sides: Sides) -> &'static LandmarkDisplacements {
    &TEMPLATES[unit_index][sides as usize]
}

/// The index of the tracked landmark with the longest template vector.
pub(crate) fn find_peak_landmark(unit_index: usize, sides: Sides) -> usize {
    argmax(get_template(unit_index, sides).points().map(|vector| vector.norm_sqr()))
}

fn build_templates(unit: &ActionUnit) -> [LandmarkDisplacements; 3] {
    let [right, left] = [-1.0, 1.0].map(|lateral_sign: f32| {
        LandmarkDisplacements::from_fn(|index| {
            let landmark = TRACKED_LANDMARKS[index];
            let evaluate_basis = |basis: &GaussianBasis| {
                let centre = TRACKED_LANDMARKS[find_tracked_index(basis.mesh_index)].mean_position;
                let offset = landmark.mean_position - Point::new(lateral_sign * centre.re.abs(), centre.im);
                Point::new(lateral_sign * basis.lateral, -basis.upward)
                    * (-0.5 * offset.norm_sqr() / basis.sigma_ipd.powi(2)).exp()
            };
            // On the eyelids, blinks and gaze shifts dominate the displacement from neighbouring muscles.
            let is_masked = landmark.is_on_eyelid() && !matches!(unit.region, FaceRegion::Eye | FaceRegion::Cheek);
            if is_masked { Point::ZERO } else { unit.bases.iter().map(evaluate_basis).sum() }
        })
    });
    let max_norm = (right + left).points().map(Point::norm).fold(0.0, f32::max);
    [right, left, right + left].map(|template| template * (1.0 / max_norm))
}

struct DesignMatrix {
    /// The `template_count` templates, followed by the head-motion terms.
    columns: Vec<LandmarkDisplacements>,
    template_count: usize,
    /// The column indices of each action unit's right and left side.
    unit_columns: Vec<[usize; 2]>,
    /// The Gram matrix of `columns`, including the ridge terms.
    gram: Vec<Vec<f32>>,
}

static DESIGN_MATRIX: LazyLock<DesignMatrix> = LazyLock::new(|| {
    let (mut columns, mut unit_columns) = (Vec::new(), Vec::new());
    for (unit_index, unit) in ACTION_UNITS.iter().enumerate() {
        let sides = if unit.is_bilateral() { &[Sides::Right, Sides::Left][..] } else { &[Sides::Both] };
        unit_columns.push([columns.len(), columns.len() + sides.len() - 1]);
        columns.extend(sides.iter().map(|&side| *get_template(unit_index, side)));
    }
    // Yaw causes a horizontal translation and shear; pitch scales the lower face vertically.
    let head_motion_terms: [fn(Point) -> Point; 3] =
        [|_| Point::ONE, |position| position.im.into(), |position| Point::I * position.im.max(0.0)];
    let template_count = columns.len();
    columns.extend(
        head_motion_terms
            .map(|term| LandmarkDisplacements::from_fn(|index| term(TRACKED_LANDMARKS[index].mean_position))),
    );
    let mut gram = Vec::from_iter(columns.iter().map(|lhs| Vec::from_iter(columns.iter().map(|rhs| lhs.dot(rhs)))));
    for (index, row) in gram.iter_mut().enumerate() {
        row[index] *= 1.0 + if index < template_count { TEMPLATE_RIDGE } else { HEAD_MOTION_RIDGE };
    }
    DesignMatrix { columns, template_count, unit_columns, gram }
});

/// An inactive action unit gets the projection of the residual onto its template, which is negative.
pub(crate) fn estimate_amplitudes(displacements: &LandmarkDisplacements) -> AuAmplitudes {
    let DesignMatrix { columns, template_count, unit_columns, gram } = &*DESIGN_MATRIX;
    let rhs = Vec::from_iter(columns.iter().map(|column| column.dot(displacements)));
    let weights = solve_nnls(gram, &rhs, *template_count, NNLS_SWEEP_COUNT);
    let compute_amplitude = |unit: &ActionUnit, column: usize| {
        // The factor compensates for the shrinkage by the ridge term.
        let amplitude = minimize_coordinate(gram, &rhs, &weights, column) * (1.0 + TEMPLATE_RIDGE);
        let single_amplitude = (rhs[column] / gram[column][column]).max(0.0);
        if unit.is_brow_unit() { amplitude.min(MAX_BROW_AMPLITUDE_RATIO * single_amplitude) } else { amplitude }
    };
    std::array::from_fn(|index| unit_columns[index].map(|column| compute_amplitude(&ACTION_UNITS[index], column)))
}

/// The single-template amplitude `T·u / T·T`.
pub(crate) fn project_onto_template(unit_index: usize, sides: Sides, displacements: &LandmarkDisplacements) -> f32 {
    let template = get_template(unit_index, sides);
    template.dot(displacements) / template.dot(template)
}

/// The Euclidean norm of the positive normalised intensities of all action units.
pub(crate) fn compute_total_intensity(amplitudes: &AuAmplitudes) -> f32 {
    let intensities = ACTION_UNITS.iter().zip(amplitudes).map(|(unit, &pair)| unit.compute_normalized_intensity(pair));
    intensities.map(|intensity| intensity.max(0.0).powi(2)).sum::<f32>().sqrt()
}

/// The cosine similarity of a template and `displacements`, with each landmark weighted by its template vector's length.
pub(super) fn compute_local_correlation(unit_index: usize, sides: Sides, displacements: &LandmarkDisplacements) -> f32 {
    let template = get_template(unit_index, sides);
    let [lhs, rhs] = [template, displacements]
        .map(|field| LandmarkDisplacements::from_fn(|index| field.at(index) * template.at(index).norm().sqrt()));
    lhs.dot(&rhs) / (lhs.dot(&lhs) * rhs.dot(&rhs)).sqrt().max(f32::MIN_POSITIVE)
}
