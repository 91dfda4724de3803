//! The Riesz transform of a band.
//!
//! Its frequency response is `i ω/|ω|` (Eq. 1): it shifts the phase of each sinusoid by 90 degrees, whatever its
//! direction. A central difference has the response `i sin ω`, and within one band |ω| varies little. So, as in Wadhwa et
//! al. (2014), `R1 = (I(x+1, y) - I(x-1, y))/2` and likewise R2 in y approximate the transform.
//!
//! Together they are the monogenic signal `(I, R1, R2) = A (cos φ, sin φ cos θ, sin φ sin θ)` (Eq. 2), with the local
//! amplitude A, phase φ and orientation θ.

use std::ops::Range;

use super::Band;
use crate::imgproc::{Field, Plane, gradient_rows};

impl Band {
    /// Writes R1 and R2 of `rows` to `out`.
    pub fn compute_riesz_rows(&self, rows: Range<usize>, out: &mut Field) {
        gradient_rows(&self.image, rows, out);
    }

    pub fn compute_riesz(&self) -> Field {
        let mut riesz = Field::default();
        self.compute_riesz_rows(0..self.image.size().height, &mut riesz);
        riesz
    }

    /// The amplitude A, which is the norm of (I, R1, R2).
    pub fn compute_amplitude(&self) -> Plane {
        let riesz = self.compute_riesz();
        Plane::from_fn(self.image.size(), |x, y| self.image.at(x, y).hypot(riesz.at(x, y).norm()))
    }
}
