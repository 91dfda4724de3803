//! The face's shape, normalised for head pose and size, and symmetrised.

use super::LandmarkObservation;
use crate::imgproc::math::squared_distance;

/// Image-left landmarks, each with its mirror landmark: eyelids, brows, nose, cheeks, lips and chin.
#[rustfmt::skip]
pub(crate) const SYMMETRIC_PAIRS: [[usize; 2]; 39] = [
    [33, 263], [160, 387], [159, 386], [158, 385], [133, 362], [153, 380], [145, 374], [144, 373],
    [70, 300], [63, 293], [105, 334], [66, 296], [107, 336], [46, 276], [52, 282], [55, 285], [9, 9],
    [4, 4], [2, 2], [98, 327], [129, 358], [198, 420],
    [117, 346], [50, 280], [205, 425], [216, 436],
    [61, 291], [40, 270], [37, 267], [0, 0], [91, 321], [84, 314], [17, 17], [78, 308], [81, 311], [13, 13], [178, 402],
    [14, 14], [200, 200],
];
const EYELID_PAIR_COUNT: usize = 8;

/// The distance from the midline and the vertical position of each of the [`SYMMETRIC_PAIRS`].
#[derive(Clone)]
pub(crate) struct Shape(pub Vec<f32>);

impl Shape {
    pub(crate) fn from_observation(observation: &LandmarkObservation) -> Self {
        let head_coordinates = observation.landmarks.head_coordinates();
        let pairs = SYMMETRIC_PAIRS.iter().map(|pair| pair.map(&head_coordinates));
        Self(pairs.flat_map(|[left, right]| [(right.re - left.re) / 2.0, left.im.midpoint(right.im)]).collect())
    }

    /// The root mean square distance over the pairs. The eyelids are excluded, so that a blink has no effect.
    pub(crate) fn distance(&self, other: &Self) -> f32 {
        let [lhs, rhs] = [self, other].map(|shape| &shape.0[2 * EYELID_PAIR_COUNT..]);
        (squared_distance(lhs, rhs) / (SYMMETRIC_PAIRS.len() - EYELID_PAIR_COUNT) as f32).sqrt()
    }
}
