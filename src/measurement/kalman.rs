//! A Kalman filter and Rauch-Tung-Striebel (1965) smoother for a random walk.
//!
//! The model is `x[t] = x[t-1] + N(0, q[t])`, with optional observations `z[t] = x[t] + N(0, σ[t]²)`. The two coordinates
//! of x are independent and have equal variances, so the variance P is a scalar.
//!
//! - Predict: `P += q[t]`.
//! - Update: `K = P / (P + σ²)`, `x += K (z - x)`, `P = K σ²`.
//! - Smooth, backwards: `x[t] += (x[t+1] - x[t]) P[t] / (P[t] + q[t+1])`.

use crate::imgproc::Point;

#[derive(Clone, Copy)]
pub(super) struct Observation {
    pub value: Point,
    /// Standard deviation of the error in each coordinate.
    pub sigma: f32,
}

/// The posterior mean of each `x[t]`. The prior is that of `x[-1]`, and both slices have one element per time step.
pub(super) fn smooth_random_walk(
    prior_mean: Point,
    prior_variance: f32,
    process_variances: &[f32],
    observations: &[Option<Observation>],
) -> Vec<Point> {
    let (mut mean, mut variance) = (prior_mean, prior_variance);
    let filter_step = |(process_variance, observation): (&f32, &Option<Observation>)| {
        variance += process_variance;
        if let Some(Observation { value, sigma }) = *observation {
            let gain = variance / (variance + sigma * sigma);
            mean += (value - mean) * gain;
            variance = gain * sigma * sigma;
        }
        (mean, variance)
    };
    let (mut means, variances): (Vec<_>, Vec<_>) = process_variances.iter().zip(observations).map(filter_step).unzip();
    for index in (0..means.len().saturating_sub(1)).rev() {
        let gain = variances[index] / (variances[index] + process_variances[index + 1]);
        let correction = (means[index + 1] - means[index]) * gain;
        means[index] += correction;
    }
    means
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reference: Gaussian conditioning in NumPy. With `C[i][j] = prior_variance + cumsum(q)[min(i, j)]` and the observed
    /// indices `o`, the posterior mean is `prior_mean + C[:, o] @ numpy.linalg.solve(C[o][:, o] + diag(σ²), z - prior_mean)`.
    #[test]
    fn smoother_matches_dense_posterior_mean() {
        let observe = |x, y, sigma| Some(Observation { value: Point::new(x, y), sigma });
        let observations = [None, observe(1.0, -0.5, 0.3), None, observe(2.0, 0.5, 1.0), observe(0.5, 1.5, 0.2), None];
        let actual = smooth_random_walk(Point::new(0.2, -0.1), 1.5, &[0.1, 0.4, 0.05, 1.0, 0.2, 0.3], &observations);
        let expected = [
            (0.80336, -0.313_508),
            (0.954_201, -0.366_885),
            (0.947_611, -0.299_604),
            (0.815_829, 1.04601),
            (0.552_638, 1.424_335),
            (0.552_638, 1.424_335),
        ];
        assert_eq!(actual.len(), expected.len());
        for (actual, (x, y)) in actual.into_iter().zip(expected) {
            assert!((actual - Point::new(x, y)).norm() < 1e-5, "{actual} differs from ({x}, {y})");
        }
    }
}
