//! Scalar and slice arithmetic. Per-pixel functions have no branches or library calls, so that they vectorise.

use std::f32::consts::{FRAC_1_PI, FRAC_PI_2, LN_2, LOG2_E, PI};

use multiversion::multiversion;

/// Independent partial sums, enough to fill the widest registers twice.
const LANES: usize = 32;

#[inline(always)]
fn sum_over_pairs(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((a_blocks, a_remainder), (b_blocks, b_remainder)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    sums.iter().sum::<f32>() + a_remainder.iter().zip(b_remainder).map(|(&a, &b)| term(a, b)).sum::<f32>()
}

#[multiversion(targets = "simd")]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_over_pairs(a, b, |a, b| a * b)
}

#[multiversion(targets = "simd")]
pub fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    sum_over_pairs(a, b, |a, b| (a - b) * (a - b))
}

/// The Pearson correlation, or zero if either input is constant.
pub fn correlation(a: &[f32], b: &[f32]) -> f32 {
    let [a, b] = [a, b].map(|values| {
        let mean = values.iter().sum::<f32>() / values.len() as f32;
        Vec::from_iter(values.iter().map(|value| value - mean))
    });
    dot(&a, &b) / max((dot(&a, &a) * dot(&b, &b)).sqrt(), 1e-6)
}

/// The maximum of `values`, which must be non-negative.
#[multiversion(targets = "simd")]
pub fn max_non_negative(values: &[f32]) -> f32 {
    // Non-negative floats have the order of their bit patterns, and an integer maximum vectorises.
    f32::from_bits(values.iter().map(|value| value.to_bits() as i32).fold(0, i32::max) as u32)
}

/// `sum += weight * term`.
#[multiversion(targets = "simd")]
pub fn add_scaled(sum: &mut [f32], weight: f32, term: &[f32]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += weight * term);
}

pub fn column_means<'a>(rows: impl Iterator<Item = &'a [f32]>) -> Vec<f32> {
    let mut mean = Vec::new();
    // A running mean of equal rows stays exactly equal to them.
    for (row, count) in rows.zip(1..) {
        mean.resize(row.len(), 0.0);
        mean.iter_mut().zip(row).for_each(|(mean, value)| *mean += (value - *mean) / count as f32);
    }
    mean
}

/// Scales `values` to unit length. A zero vector is unchanged.
pub fn normalize_l2(mut values: Vec<f32>) -> Vec<f32> {
    let length = dot(&values, &values).sqrt().max(f32::MIN_POSITIVE);
    values.iter_mut().for_each(|value| *value /= length);
    values
}

/// `out[i] = Σ weights[k] * source[offsets[k] + i]`.
#[inline(always)]
pub fn weighted_sum(source: &[f32], offsets: &[usize], weights: &[f32], out: &mut [f32]) {
    /// A chunk's accumulators stay in registers. The last chunk overlaps the previous one, which avoids a remainder
    /// loop.
    #[inline(always)]
    fn sum_in_chunks<const CHUNK_LENGTH: usize>(source: &[f32], offsets: &[usize], weights: &[f32], out: &mut [f32]) {
        for chunk in 0..out.len().div_ceil(CHUNK_LENGTH) {
            let position = (chunk * CHUNK_LENGTH).min(out.len() - CHUNK_LENGTH);
            let mut sums = [0.0; CHUNK_LENGTH];
            for (offset, weight) in offsets.iter().zip(weights) {
                let terms = &source[offset + position..][..CHUNK_LENGTH];
                for lane in 0..CHUNK_LENGTH {
                    sums[lane] += weight * terms[lane];
                }
            }
            out[position..][..CHUNK_LENGTH].copy_from_slice(&sums);
        }
    }
    match out.len() {
        64.. => sum_in_chunks::<64>(source, offsets, weights, out),
        16.. => sum_in_chunks::<16>(source, offsets, weights, out),
        _ => sum_in_chunks::<1>(source, offsets, weights, out),
    }
}

/// `sin(πu) / πu`.
pub fn sinc(u: f64) -> f64 {
    let angle = std::f64::consts::PI * u;
    if u == 0.0 { 1.0 } else { angle.sin() / angle }
}

/// Filter taps scaled to sum to one.
pub fn normalize_sum(taps: Vec<f64>) -> Vec<f32> {
    let sum: f64 = taps.iter().sum();
    taps.iter().map(|tap| (tap / sum) as f32).collect()
}

/// The larger value. Unlike `f32::max` it has no rule for NaN, and is one instruction.
#[inline(always)]
pub fn max(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
pub fn min(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

/// Converts a non-negative `integer` below 2²³. An `as` cast saturates, which prevents vectorisation.
#[inline(always)]
pub fn float_to_index(integer: f32) -> u32 {
    (integer + 8_388_608.0).to_bits() & 0x7f_ffff
}

/// `atan2(y, x)` within 1e-6, and with a small relative error near zero.
#[inline(always)]
pub fn atan2(y: f32, x: f32) -> f32 {
    // Abramowitz and Stegun 4.4.49: atan(t) / t as a polynomial in t², for t up to 1.
    const COEFFICIENTS: [f32; 8] =
        [-0.016_165_737, 0.042_909_615, -0.075_289_64, 0.106_562_64, -0.142_089, 0.199_935_51, -0.333_331_47, 1.0];
    let (abs_y, abs_x) = (y.abs(), x.abs());
    let t = min(abs_y, abs_x) / max(max(abs_y, abs_x), f32::MIN_POSITIVE);
    let octant = t * COEFFICIENTS.iter().fold(0.002_866_225_7, |sum, term| sum * (t * t) + term);
    let quadrant = if abs_y > abs_x { FRAC_PI_2 - octant } else { octant };
    (if x < 0.0 { PI - quadrant } else { quadrant }).copysign(y)
}

/// `sin(x)` within 1e-5, for angles up to a few dozen radians.
#[inline(always)]
pub fn sin(x: f32) -> f32 {
    const TAYLOR_COEFFICIENTS: [f32; 4] = [-1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0];
    let half_periods = (x * FRAC_1_PI).round_ties_even();
    let remainder = x - half_periods * PI;
    let sine =
        remainder * TAYLOR_COEFFICIENTS.iter().fold(1.0 / 362_880.0, |sum, term| sum * (remainder * remainder) + term);
    f32::from_bits(sine.to_bits() ^ (float_to_index(half_periods.abs()) << 31))
}

/// `exp(x)` within a relative error of 1e-5, for `x <= 0`. `x` is clamped at -80.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    const TAYLOR_COEFFICIENTS: [f32; 6] = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let x = max(x, -80.0);
    let negated_exponent = (-x * LOG2_E).round_ties_even();
    let remainder = x + negated_exponent * LN_2;
    TAYLOR_COEFFICIENTS.iter().fold(1.0 / 720.0, |sum, term| sum * remainder + term)
        * f32::from_bits((127 - float_to_index(negated_exponent)) << 23)
}

/// The upper median, or zero if `values` is empty. Reorders `values`.
pub fn median(values: &mut [f32]) -> f32 {
    quantile(values, 0.5)
}

/// The quantile at `fraction`, which is in `0..1`, or zero if `values` is empty. Reorders `values`.
pub fn quantile(values: &mut [f32], fraction: f32) -> f32 {
    let rank = (fraction * values.len() as f32) as usize;
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(rank, f32::total_cmp).1 }
}

/// The index of the largest value; the first on a tie.
pub fn argmax<T: PartialOrd>(values: impl IntoIterator<Item = T>) -> usize {
    let best = values.into_iter().enumerate().reduce(|best, next| if next.1 > best.1 { next } else { best });
    best.map_or(0, |(index, _)| index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn approximations_match_the_standard_library() {
        for step in -3000..3000 {
            let angle = step as f32 / 100.0;
            assert!((sin(angle) - angle.sin()).abs() < 1e-5, "sin {angle}");
            assert!((exp(-angle.abs()) / (-angle.abs()).exp() - 1.0).abs() < 1e-5, "exp {angle}");
            let (y, x) = angle.sin_cos();
            assert!((atan2(y, x) - y.atan2(x)).abs() < 1e-6, "atan2 {angle}");
        }
        assert_eq!(atan2(0.0, 0.0), 0.0);
        assert_eq!(atan2(1e-12, 1.0), 1e-12);
    }
}
