//! The FACS action units (Ekman and Friesen, 1978), each with the skin displacement that defines its template.

use serde::Serialize;

use self::FaceRegion::{Brow, Cheek, Chin, Eye, Lips, MouthCorner, Nose, UpperLip};
use self::Reliability::{Fair, Good, Poor};

/// Mesh indices of landmarks on the subject's right.
const ABOVE_INNER_BROW: usize = 107;
const INNER_BROW: usize = 55;
const MID_BROW: usize = 105;
const OUTER_BROW: usize = 63;
const INNER_LID_FOLD: usize = 222;
const OUTER_LID_FOLD: usize = 224;
const BELOW_EYE: usize = 230;
const CHEEKBONE: usize = 117;
const CHEEK: usize = 50;
const LOWER_CHEEK: usize = 207;
const NASAL_SIDEWALL: usize = 198;
const NASOLABIAL_FOLD: usize = 206;
const ABOVE_LIP: usize = 165;
const CUPIDS_BOW: usize = 37;
const MOUTH_CORNER: usize = 61;
const BESIDE_MOUTH: usize = 57;
const BELOW_CORNER: usize = 43;
const LOWER_LIP: usize = 84;
const CHIN: usize = 201;

/// A displacement of `lateral` (away from the midline) and `upward` at the landmark `mesh_index`, which decays with
/// distance as a Gaussian of standard deviation `sigma_ipd`.
pub struct GaussianBasis {
    pub mesh_index: usize,
    pub lateral: f32,
    pub upward: f32,
    pub sigma_ipd: f32,
}

const fn define_basis(mesh_index: usize, lateral: f32, upward: f32, sigma_ipd: f32) -> GaussianBasis {
    GaussianBasis { mesh_index, lateral, upward, sigma_ipd }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FaceRegion {
    Brow,
    Eye,
    Cheek,
    Nose,
    MouthCorner,
    UpperLip,
    /// `Lips` and `Chin` move symmetrically, so their action units have no side.
    Lips,
    Chin,
}

/// How reliably an action unit is distinguished from the others.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reliability {
    Good,
    Fair,
    Poor,
}

pub struct ActionUnit {
    pub number: u8,
    pub name: &'static str,
    pub region: FaceRegion,
    pub reliability: Reliability,
    /// The amplitude, in IPD, above which the action unit is clearly visible and exceeds the mesh error. With `None`, it
    /// takes part in the fit but is excluded from codings.
    pub activation_threshold: Option<f32>,
    pub bases: &'static [GaussianBasis],
}

const fn define_unit(
    number: u8,
    name: &'static str,
    region: FaceRegion,
    reliability: Reliability,
    activation_threshold: Option<f32>,
    bases: &'static [GaussianBasis],
) -> ActionUnit {
    ActionUnit { number, name, region, reliability, activation_threshold, bases }
}

pub(crate) const UNIT_COUNT: usize = ACTION_UNITS.len();

#[rustfmt::skip]
pub(crate) const ACTION_UNITS: &[ActionUnit] = &[
    define_unit(1, "inner brow raiser", Brow, Good, Some(0.036), &[
        define_basis(ABOVE_INNER_BROW, -0.1,   1.0, 0.22),
    ]),
    define_unit(2, "outer brow raiser", Brow, Good, Some(0.030), &[
        define_basis(OUTER_BROW,        0.1,   1.0, 0.24),
    ]),
    define_unit(4, "brow lowerer", Brow, Fair, Some(0.030), &[
        define_basis(INNER_BROW,       -0.7,  -0.7, 0.20),
        define_basis(MID_BROW,         -0.4,  -0.3, 0.20),
    ]),
    define_unit(5, "upper lid raiser", Eye, Poor, None, &[
        define_basis(INNER_LID_FOLD,    0.0,   1.0, 0.10),
        define_basis(OUTER_LID_FOLD,    0.0,   1.0, 0.10),
    ]),
    define_unit(6, "cheek raiser", Cheek, Poor, None, &[
        define_basis(CHEEKBONE,         0.0,   0.7, 0.20),
        define_basis(BELOW_EYE,        -0.1,   0.4, 0.14),
    ]),
    define_unit(7, "lid tightener", Eye, Poor, Some(0.030), &[
        define_basis(BELOW_EYE,        -0.6,   0.6, 0.14),
    ]),
    define_unit(9, "nose wrinkler", Nose, Fair, Some(0.025), &[
        define_basis(NASAL_SIDEWALL,   -0.1,   0.9, 0.18),
        define_basis(INNER_BROW,       -0.1,  -0.3, 0.14),
    ]),
    define_unit(10, "upper lip raiser", UpperLip, Poor, Some(0.050), &[
        define_basis(ABOVE_LIP,         0.0,   0.6, 0.17),
        define_basis(NASOLABIAL_FOLD,   0.1,   0.8, 0.20),
    ]),
    define_unit(12, "lip corner puller", MouthCorner, Good, Some(0.060), &[
        define_basis(MOUTH_CORNER,      0.9,  0.62, 0.18),
        define_basis(LOWER_CHEEK,       0.4,   0.5, 0.22),
        define_basis(CHEEK,             0.3,   0.2, 0.22),
        define_basis(MID_BROW,          0.0, -0.08, 0.30),
    ]),
    define_unit(14, "dimpler", MouthCorner, Poor, Some(0.045), &[
        define_basis(BESIDE_MOUTH,      1.0, -0.15, 0.18),
    ]),
    define_unit(15, "lip corner depressor", MouthCorner, Poor, Some(0.030), &[
        define_basis(BELOW_CORNER,      0.1,  -1.0, 0.20),
    ]),
    define_unit(17, "chin raiser", Chin, Fair, Some(0.075), &[
        define_basis(CHIN,              0.0,   1.0, 0.22),
        define_basis(LOWER_LIP,         0.0,   0.4, 0.12),
        define_basis(MOUTH_CORNER,      0.2,   0.3, 0.18),
    ]),
    define_unit(25, "lips part", Lips, Good, Some(0.060), &[
        define_basis(LOWER_LIP,         0.0,  -1.0, 0.16),
        define_basis(CUPIDS_BOW,        0.0,   0.2, 0.10),
        define_basis(MOUTH_CORNER,      0.0, -0.25, 0.15),
    ]),
    define_unit(26, "jaw drop", Chin, Good, Some(0.060), &[
        define_basis(CHIN,              0.0,  -1.0, 0.33),
        define_basis(BESIDE_MOUTH,     -0.1, -0.35, 0.22),
    ]),
];

impl ActionUnit {
    /// The index in [`ACTION_UNITS`] of the action unit with this FACS `number`.
    pub fn find_index(number: u8) -> Option<usize> {
        ACTION_UNITS.iter().position(|unit| unit.number == number)
    }

    pub const fn is_bilateral(&self) -> bool {
        !matches!(self.region, Lips | Chin)
    }

    /// The mean amplitude divided by `activation_threshold`. A unilateral amplitude counts with a weight of 0.75.
    pub fn compute_normalized_intensity(&self, [right, left]: [f32; 2]) -> f32 {
        self.activation_threshold.map_or(0.0, |threshold| right.midpoint(left).max(0.75 * right.max(left)) / threshold)
    }

    pub fn is_brow_unit(&self) -> bool {
        self.region == Brow
    }

    pub fn opens_mouth(&self) -> bool {
        matches!(self.number, 25 | 26)
    }

    pub fn is_mouth_unit(&self) -> bool {
        matches!(self.region, MouthCorner | UpperLip | Lips | Chin)
    }

    /// The fraction of the eyelid displacement in a blink that appears in this action unit's amplitude.
    pub fn blink_crosstalk(&self) -> f32 {
        match self.region {
            Eye => 0.12,
            Brow | Cheek | Nose => 0.04,
            _ => 0.004,
        }
    }

    /// The name of the face region on one `side`, or on both if that is `None`.
    pub fn describe_region(&self, side: Option<&str>) -> String {
        let (name, is_paired) = match self.region {
            Brow => ("brow", true),
            Eye => ("eye", true),
            Cheek => ("cheek", true),
            MouthCorner => ("mouth corner", true),
            Nose => ("nose", false),
            UpperLip | Lips => ("lips", false),
            Chin => ("chin", false),
        };
        match side {
            _ if !is_paired => name.into(),
            Some(side) => format!("{side} {name}"),
            None => format!("{name}s"),
        }
    }
}
