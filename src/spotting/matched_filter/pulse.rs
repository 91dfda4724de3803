//! A pulse with raised-cosine edges and an optional plateau from `peak` to `release`. Times are fractional sample indices.

use std::f32::consts::PI;
use std::ops::RangeInclusive;

use crate::imgproc::math::dot;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pulse {
    pub onset: f32,
    pub peak: f32,
    pub release: f32,
    pub offset: f32,
}

impl Pulse {
    /// A pulse centred at zero. `peak` and `release` are fractions of `duration`.
    pub(crate) fn from_shape(duration: f32, [peak, release]: [f32; 2]) -> Self {
        Self::from_knots([0.0, peak, release, 1.0].map(|fraction| (fraction - 0.5) * duration))
    }

    fn from_knots([onset, peak, release, offset]: [f32; 4]) -> Self {
        Self { onset, peak, release, offset }
    }

    fn knots(&self) -> [f32; 4] {
        [self.onset, self.peak, self.release, self.offset]
    }

    pub(crate) fn shift(&mut self, delta: f32) {
        *self = Self::from_knots(self.knots().map(|knot| knot + delta));
    }

    pub(crate) fn duration(&self) -> f32 {
        self.offset - self.onset
    }

    /// The value of the pulse at `time`, from 0 to 1.
    fn evaluate(&self, time: f32) -> f32 {
        let (rise, fall) =
            ((time - self.onset) / (self.peak - self.onset), (self.offset - time) / (self.offset - self.release));
        0.5 - 0.5 * (PI * rise.min(fall).clamp(0.0, 1.0)).cos()
    }

    /// Returns the linearly detrended pulse `k` over `sample_range`, and the gradient of the removed trend. The
    /// least-squares amplitude of the pulse in a series `x` is `k·x / k·k`.
    pub(crate) fn compute_kernel(&self, sample_range: RangeInclusive<isize>) -> (Vec<f32>, f32) {
        let centre = (sample_range.start() + sample_range.end()) as f32 / 2.0;
        let (values, ramp): (Vec<f32>, Vec<f32>) =
            sample_range.map(|time| (self.evaluate(time as f32), time as f32 - centre)).unzip();
        let mean = values.iter().sum::<f32>() / values.len() as f32;
        let gradient = dot(&values, &ramp) / dot(&ramp, &ramp);
        (values.iter().zip(ramp).map(|(value, ramp)| value - mean - gradient * ramp).collect(), gradient)
    }

    /// Maximises the normalised response to `series` by pattern search over the four knots.
    pub(crate) fn refine_fit(self, series: &[f32], sample_range: RangeInclusive<isize>) -> Self {
        let (start_time, end_time) = (*sample_range.start() as f32, *sample_range.end() as f32);
        let compute_response = |pulse: &Self| {
            let (kernel, _) = pulse.compute_kernel(sample_range.clone());
            dot(&kernel, series) / (dot(&kernel, &kernel) + 1e-9).sqrt()
        };
        let is_valid = |&Self { onset, peak, release, offset }: &Self| {
            onset >= start_time.min(self.onset)
                && peak - onset >= 1.0
                && release >= peak
                && offset - release >= 1.0
                && offset <= end_time.max(self.offset)
        };
        let (mut best, mut step) = ((self, compute_response(&self)), self.duration() / 8.0);
        while step > 0.3 {
            let previous_response = best.1;
            for (knot, delta) in (0..4).flat_map(|knot| [(knot, -step), (knot, step)]) {
                let mut knots = best.0.knots();
                knots[knot] += delta;
                let candidate =
                    Some(Self::from_knots(knots)).filter(is_valid).map(|pulse| (pulse, compute_response(&pulse)));
                best = candidate.filter(|candidate| candidate.1 > best.1).unwrap_or(best);
            }
            if best.1 <= previous_response {
                step /= 2.0;
            }
        }
        best.0
    }
}
