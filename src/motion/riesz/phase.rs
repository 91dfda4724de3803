//! The difference in quaternionic phase between two frames.
//!
//! The monogenic signal is the quaternion `r = I + i R1 + j R2` (Eq. 4, 5). Its amplitude is |r|, and `log(r/|r|)` is
//! the quaternionic phase `(φ cos θ, φ sin θ)`, which unlike φ has no sign ambiguity (Eq. 3, 6).
//!
//! For a previous frame p and a current frame c, the product of rc and the conjugate of rp has the real part
//! `a = Ic Ip + Rc·Rp` and the imaginary part `b = Ip Rc - Ic Rp`. Its logarithm is the phase difference
//! `atan2(|b|, a) b/|b|`, which is parallel to the motion. The amplitude `(a² + |b|²)^(1/4)` is its confidence weight.

use std::ops::Range;

use multiversion::multiversion;

use super::Band;
use crate::imgproc::math::{add_scaled, atan2, max};
use crate::imgproc::{AlignedBuffer, CACHE_LINE_FLOATS, Field, Plane};

/// Number of rows processed at a time, so that the intermediate buffers fit in the cache.
const STRIP_ROW_COUNT: usize = CACHE_LINE_FLOATS;

/// The phase differences of one strip of rows.
pub(crate) struct PhaseDifferences<'a> {
    pub pixels: Range<usize>,
    pub x: &'a [f32],
    pub y: &'a [f32],
    /// The fourth power of the amplitude, which defers the square roots to the few callers that need them.
    pub amplitude_pow4: &'a [f32],
}

#[derive(Default)]
pub(crate) struct PhaseDifferencer {
    riesz: [Field; 2],
    differences: [AlignedBuffer; 3],
}

impl PhaseDifferencer {
    /// Calls `on_strip` with the phase differences from `previous` to `current`, for each strip of rows.
    pub(crate) fn compute(&mut self, previous: &Band, current: &Band, mut on_strip: impl FnMut(PhaseDifferences)) {
        let size = current.image.size();
        for top in (0..size.height).step_by(STRIP_ROW_COUNT) {
            let rows = top..size.height.min(top + STRIP_ROW_COUNT);
            let pixels = rows.start * size.width..rows.end * size.width;
            let [previous_signal, current_signal] = &mut self.riesz;
            let [previous_signal, current_signal] =
                [(previous, previous_signal), (current, current_signal)].map(|(band, riesz)| {
                    band.compute_riesz_rows(rows.clone(), riesz);
                    [&band.image.pixels()[pixels.clone()], riesz.x.pixels(), riesz.y.pixels()]
                });
            self.differences.iter_mut().for_each(|component| component.reshape(pixels.len()));
            let [x, y, amplitude_pow4] = &mut self.differences;
            compute_phase_differences(previous_signal, current_signal, x, y, amplitude_pow4);
            on_strip(PhaseDifferences { pixels, x, y, amplitude_pow4 });
        }
    }
}

/// `previous` and `current` each hold I, R1 and R2.
#[multiversion(targets = "simd")]
fn compute_phase_differences(
    previous: [&[f32]; 3],
    current: [&[f32]; 3],
    x: &mut [f32],
    y: &mut [f32],
    amplitude_pow4: &mut [f32],
) {
    let length = amplitude_pow4.len();
    let (x, y) = (&mut x[..length], &mut y[..length]);
    let (ip, xp, yp) = (&previous[0][..length], &previous[1][..length], &previous[2][..length]);
    let (ic, xc, yc) = (&current[0][..length], &current[1][..length], &current[2][..length]);
    for index in 0..length {
        let a = ic[index] * ip[index] + xc[index] * xp[index] + yc[index] * yp[index];
        let (bx, by) = (ip[index] * xc[index] - ic[index] * xp[index], ip[index] * yc[index] - ic[index] * yp[index]);
        let b_squared = bx * bx + by * by;
        let b = b_squared.sqrt();
        let gain = atan2(b, a) / max(b, 1e-18);
        (x[index], y[index], amplitude_pow4[index]) = (bx * gain, by * gain, a * a + b_squared);
    }
}

impl PhaseDifferences<'_> {
    /// Adds the differences to `sum`, and returns its x and y components within this strip.
    pub(crate) fn add_to<'a>(&self, sum: &'a mut Field) -> [&'a [f32]; 2] {
        let [x, y] = sum.components_mut().map(|component| &mut component.pixels_mut()[self.pixels.clone()]);
        add_scaled(x, 1.0, self.x);
        add_scaled(y, 1.0, self.y);
        [x, y]
    }

    pub(crate) fn copy_amplitude_to(&self, amplitude_pow4: &mut Plane) {
        amplitude_pow4.pixels_mut()[self.pixels.clone()].copy_from_slice(self.amplitude_pow4);
    }
}
