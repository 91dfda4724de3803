//! Amplitude-weighted spatial smoothing: `S = K*(A F) / K*A`.

use multiversion::multiversion;

use crate::imgproc::math::max;
use crate::imgproc::{Field, Plane, blur, gaussian_taps};

const BLUR_SIGMA_PX: f32 = 2.0;

#[derive(Default)]
pub(crate) struct SpatialSmoother {
    amplitude: Plane,
    weight: Plane,
    product: Plane,
    smoothed: Field,
}

impl SpatialSmoother {
    /// Computes S from the x and y components of F, and the fourth power of the amplitude.
    pub(crate) fn smooth(&mut self, filtered: [&[f32]; 2], amplitude_pow4: &Plane) -> &Field {
        smooth_phase(filtered, amplitude_pow4, self)
    }
}

#[multiversion(targets = "simd")]
fn smooth_phase<'a>(filtered: [&[f32]; 2], amplitude_pow4: &Plane, buffers: &'a mut SpatialSmoother) -> &'a Field {
    let SpatialSmoother { amplitude, weight, product, smoothed } = buffers;
    let taps = gaussian_taps(BLUR_SIGMA_PX, 1);
    amplitude.reshape(amplitude_pow4.size());
    product.reshape(amplitude_pow4.size());
    amplitude
        .pixels_mut()
        .iter_mut()
        .zip(amplitude_pow4.pixels())
        .for_each(|(amplitude, amplitude_pow4)| *amplitude = amplitude_pow4.sqrt().sqrt());
    blur(amplitude, &taps, weight);
    for (phase, out) in filtered.into_iter().zip(smoothed.components_mut()) {
        for ((product, phase), amplitude) in product.pixels_mut().iter_mut().zip(phase).zip(amplitude.pixels()) {
            *product = phase * amplitude;
        }
        blur(product, &taps, out);
        out.pixels_mut().iter_mut().zip(weight.pixels()).for_each(|(out, &weight)| *out /= max(weight, 1e-20));
    }
    smoothed
}
