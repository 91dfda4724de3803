//! Lucas-Kanade alignment of a patch to a template, for a translation and an unknown intensity gain.
//!
//! With template `T`, its gradient `G`, and the patch `I` sampled at the current shift `d`, one Gauss-Newton step is
//!
//! ```text
//! H  = Σ G Gᵀ                                    second-moment matrix
//! Δd = (H + λ)⁻¹ (Σ G (T - I ‖T‖/‖I‖) - λ d)     the ridge λ penalises ‖d‖², and may be zero
//! ρ  = Σ T I / (‖T‖ ‖I‖)                         normalised cross-correlation
//! ```
//!
//! The gradient is the template's, so `H` is inverted once (the inverse compositional form). The caller samples the
//! patches, applies any window or mean removal to `T`, `G` and `I` alike, and iterates.
//!
//! Lucas and Kanade, "An iterative image registration technique with an application to stereo vision", IJCAI 1981.
//! Baker and Matthews, "Lucas-Kanade 20 years on: a unifying framework", IJCV 56(3), 2004.

use super::math::dot;
use super::{Affine, Field, Plane, Point};

#[derive(Clone)]
pub(crate) struct Template {
    patch: Plane,
    gradient: Field,
    norm: f32,
    /// `Σ G T`.
    gradient_dot_patch: Point,
    second_moments: Affine,
    ridge: f32,
    /// `(H + λ)⁻¹`.
    inverse_hessian: Affine,
}

fn compute_norm(patch: &Plane) -> f32 {
    dot(patch.pixels(), patch.pixels()).sqrt()
}

impl Template {
    /// A template without a ridge.
    pub(crate) fn new(patch: Plane, gradient: Field) -> Self {
        let second_moments =
            Affine { x_axis: gradient.dot(&gradient.x), y_axis: gradient.dot(&gradient.y), origin: Point::ZERO };
        Self {
            norm: compute_norm(&patch),
            gradient_dot_patch: gradient.dot(&patch),
            second_moments,
            ridge: 0.0,
            inverse_hessian: second_moments.inverse(),
            patch,
            gradient,
        }
    }

    pub(crate) fn with_ridge(self, ridge: f32) -> Self {
        let Affine { x_axis, y_axis, origin } = self.second_moments;
        let hessian = Affine { x_axis: x_axis + ridge, y_axis: y_axis + Point::I * ridge, origin };
        Self { ridge, inverse_hessian: hessian.inverse(), ..self }
    }

    /// The trace of the second-moment matrix.
    pub(crate) fn gradient_energy(&self) -> f32 {
        self.second_moments.x_axis.re + self.second_moments.y_axis.im
    }

    /// The step `Δd` in patch pixels and the correlation `ρ`, for a `patch` sampled at `shift`. Both are zero if either
    /// patch is zero or the Hessian is singular.
    pub(crate) fn compute_step(&self, patch: &Plane, shift: Point) -> (Point, f32) {
        let norm = compute_norm(patch);
        let residual = self.gradient_dot_patch - self.gradient.dot(patch) * (self.norm / norm);
        let step = self.inverse_hessian.apply(residual - shift * self.ridge);
        let correlation = dot(self.patch.pixels(), patch.pixels()) / (self.norm * norm);
        if step.is_finite() && correlation.is_finite() { (step, correlation) } else { (Point::ZERO, 0.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::imgproc::{Size, gradient};

    const SIZE: Size = Size::new(21, 21);
    const TRUE_SHIFT: Point = Point::new(0.37, -0.62);

    /// A Gaussian blob, sampled at `offset` and multiplied by `gain`.
    fn sample_blob(offset: Point, gain: f32) -> Plane {
        let center = Point::new(10.0, 10.0) - offset;
        Plane::from_fn(SIZE, |x, y| gain * (-(Point::new(x as f32, y as f32) - center).norm_sqr() / 18.0).exp())
    }

    fn create_template() -> Template {
        let (patch, mut patch_gradient) = (sample_blob(Point::ZERO, 100.0), Field::default());
        gradient(&patch, &mut patch_gradient);
        Template::new(patch, patch_gradient)
    }

    /// The shift and the correlation after ten steps, on a blob that is displaced and has another gain.
    fn align_blob(template: &Template) -> (Point, f32) {
        (0..10).fold((Point::ZERO, 0.0), |(shift, _), _| {
            let (step, correlation) = template.compute_step(&sample_blob(shift - TRUE_SHIFT, 60.0), shift);
            (shift + step, correlation)
        })
    }

    #[test]
    fn subpixel_shift_is_recovered_under_gain_change() {
        let (shift, correlation) = align_blob(&create_template());
        assert!((shift - TRUE_SHIFT).norm() < 1e-3, "{shift}");
        assert!(correlation > 0.9999, "{correlation}");
    }

    #[test]
    fn ridge_equal_to_second_moment_halves_shift() {
        let template = create_template();
        let ridge = template.gradient_energy() / 2.0;
        let (shift, _) = align_blob(&template.with_ridge(ridge));
        assert!((shift - TRUE_SHIFT / 2.0).norm() < 0.01, "{shift}");
    }

    #[test]
    fn zero_patch_gives_zero_step_and_correlation() {
        assert_eq!(create_template().compute_step(&Plane::zeros(SIZE), Point::ZERO), (Point::ZERO, 0.0));
    }
}
