//! Pyramidal Kanade-Lucas-Tomasi (KLT) tracking of three anchor points under a common similarity transform.
//!
//! On each level, from coarse to fine, anchor `k` with initial position `sₖ` and current position `pₖ` is updated by
//!
//! ```text
//! pₖ ← pₖ + z Δdₖ                          Δdₖ is the Lucas-Kanade step of its window
//! (z, t) = argmin Σ wₖ |z sₖ + t - pₖ|²    the pose: complex z is rotation and scale, t is translation
//! ```
//!
//! Every frame is matched against a fixed reference frame, so errors don't accumulate. Windows are sampled through `z`
//! and normalised in mean and gain, so neither head roll nor flicker biases the step.
//!
//! Tomasi and Kanade, "Detection and tracking of point features", CMU-CS-91-132, 1991.

use super::RoiPyramid;
use crate::imgproc::lucas_kanade::Template;
use crate::imgproc::math::{argmax, dot};
use crate::imgproc::{Affine, Field, Plane, Point, Size, gradient};

const WINDOW_SIZE: Size = Size::new(31, 31);
const WINDOW_CENTER: Point = Point::new((WINDOW_SIZE.width / 2) as f32, (WINDOW_SIZE.height / 2) as f32);
const MAX_ITERATIONS: usize = 30;
/// Convergence tolerances on the finest level and on the coarser ones.
const FINE_TOLERANCE_PX: f32 = 0.004;
const COARSE_TOLERANCE_PX: f32 = 0.03;
/// A step shorter than this multiple of the tolerance is the last, since its residual is a small fraction of its length.
const FINAL_STEP_FACTOR: f32 = 5.0;
/// Lower bounds on the mean and on the minimum of the windows' correlations in a valid match.
const MIN_MEAN_CORRELATION: f32 = 0.6;
const MIN_CORRELATION: f32 = 0.3;
/// Upper bound on an anchor's residual from the fitted pose in a valid match, as a fraction of the eye anchors' distance.
const MAX_RELATIVE_RESIDUAL: f32 = 0.15;
/// A blink displaces the eye windows. An anchor has weight 0.5 when its correlation has dropped by this much more than
/// that of the most stable anchor.
const HALF_WEIGHT_CORRELATION_DROP: f32 = 0.03;
/// Maximum weight of the previous frame's rotation and scale in the pose fit.
const MAX_PRIOR_WEIGHT: f32 = 0.05;
/// Decay of the baseline correlation per step, so that a lasting change of appearance is not treated as a blink.
const BASELINE_DECAY: f32 = 0.005;
/// Maximum displacement that the finest level tracks alone.
const MAX_FINE_SHIFT_PX: f32 = 2.0;

fn remove_mean(window: &mut Plane) {
    let pixels = window.pixels_mut();
    let mean = dot(pixels, &[1.0; WINDOW_SIZE.width * WINDOW_SIZE.height]) / pixels.len() as f32;
    pixels.iter_mut().for_each(|pixel| *pixel -= mean);
}

/// Samples a zero-mean window around `center`. `scaled_rotation` is the step between its pixels at the finest level.
fn sample_window(pyramid: &RoiPyramid, level: usize, center: Point, scaled_rotation: Point, out: &mut Plane) {
    let step = scaled_rotation * pyramid.level_scale(level);
    pyramid.sample_level(level, &Affine::similarity(step, center - step * WINDOW_CENTER), WINDOW_SIZE, out);
    remove_mean(out);
}

fn sample_template(pyramid: &RoiPyramid, level: usize, center: Point, scaled_rotation: Point) -> Template {
    let (mut window, mut window_gradient) = (Plane::default(), Field::default());
    sample_window(pyramid, level, center, scaled_rotation, &mut window);
    gradient(&window, &mut window_gradient);
    window_gradient.components_mut().into_iter().for_each(remove_mean);
    Template::new(window, window_gradient)
}

/// Halves a step that reverses direction. Central differences underestimate fine texture, so full steps oscillate.
fn damp_oscillation(step: Point, previous_step: Point) -> Point {
    if (step * previous_step.conj()).re < 0.0 { step / 2.0 } else { step }
}

/// The anchor positions in one frame.
#[derive(Clone, Copy)]
pub struct AnchorMatch {
    pub anchors: [Point; 3],
    /// Maps the first frame to this frame.
    pub pose: Affine,
    initial_anchors: [Point; 3],
    correlations: [f32; 3],
    /// The decaying maximum of the earlier `correlations`.
    baseline_correlations: [f32; 3],
}

impl AnchorMatch {
    pub fn mean_correlation(&self) -> f32 {
        self.correlations.iter().sum::<f32>() / 3.0
    }

    fn eye_distance(&self) -> f32 {
        (self.anchors[0] - self.anchors[1]).norm()
    }

    /// The maximum distance between corresponding anchors.
    pub fn distance(&self, other: &Self) -> f32 {
        self.anchors.iter().zip(other.anchors).map(|(lhs, rhs)| (lhs - rhs).norm()).fold(0.0, f32::max)
    }

    /// Moves by at most `max_step_px` towards `target`.
    pub fn move_towards(&self, target: &Self, max_step_px: f32) -> Self {
        self.lerp(target, (max_step_px / self.distance(target)).min(1.0))
    }

    /// Advances the anchors by `fraction` of their displacement since `previous`.
    pub fn extrapolate(&self, previous: &Self, fraction: f32) -> Self {
        Self { anchors: self.lerp(previous, -fraction).anchors, ..*self }
    }

    fn lerp(&self, other: &Self, fraction: f32) -> Self {
        let lerp = |start: Point, end: Point| start + (end - start) * fraction;
        let pose =
            Affine::similarity(lerp(self.pose.x_axis, other.pose.x_axis), lerp(self.pose.origin, other.pose.origin));
        Self { anchors: std::array::from_fn(|anchor| lerp(self.anchors[anchor], other.anchors[anchor])), pose, ..*self }
    }

    pub fn is_near(&self, other: &Self, pyramid: &RoiPyramid) -> bool {
        self.distance(other) < MAX_FINE_SHIFT_PX * pyramid.level_scale(0)
    }

    /// Refits the pose with low weights on the anchors whose correlation has dropped below its baseline.
    fn refit_robust_pose(mut self, previous_scaled_rotation: Point) -> Self {
        self.baseline_correlations = std::array::from_fn(|anchor| {
            self.correlations[anchor].max(self.baseline_correlations[anchor] - BASELINE_DECAY)
        });
        let drops: [f32; 3] =
            std::array::from_fn(|anchor| self.baseline_correlations[anchor] - self.correlations[anchor]);
        let min_drop = drops.into_iter().fold(f32::INFINITY, f32::min);
        let weights = drops.map(|drop| 1.0 / (1.0 + ((drop - min_drop) / HALF_WEIGHT_CORRELATION_DROP).powi(4)));
        let prior_weight = MAX_PRIOR_WEIGHT * (1.0 - weights.into_iter().fold(1.0, f32::min));
        let best = argmax(weights);
        let predict =
            |initial: Point| self.anchors[best] + (initial - self.initial_anchors[best]) * previous_scaled_rotation;
        let measured = (0..3).map(|anchor| (self.initial_anchors[anchor], self.anchors[anchor], weights[anchor]));
        let predicted = self.initial_anchors.map(|initial| (initial, predict(initial), prior_weight));
        self.pose = Affine::fit_similarity(measured.chain(predicted));
        self
    }

    /// Whether the windows correlate with their templates and the anchors fit the pose.
    pub fn is_valid(&self) -> bool {
        let rigid = Self { anchors: self.initial_anchors.map(|anchor| self.pose.apply(anchor)), ..*self };
        self.distance(&rigid) < MAX_RELATIVE_RESIDUAL * self.eye_distance()
            && self.mean_correlation() > MIN_MEAN_CORRELATION
            && self.correlations.iter().all(|&correlation| correlation > MIN_CORRELATION)
    }
}

pub struct AnchorTracker {
    initial_anchors: [Point; 3],
    /// Indexed by level, finest first.
    templates: Vec<[Template; 3]>,
}

impl AnchorTracker {
    /// `initial_anchors` are positions in the first frame, the eyes first. `pose` maps them into `pyramid`'s frame.
    pub fn new(pyramid: &RoiPyramid, initial_anchors: [Point; 3], pose: &Affine) -> Self {
        let templates = Vec::from_fn(pyramid.level_count(), |level| {
            initial_anchors.map(|anchor| sample_template(pyramid, level, pose.apply(anchor), pose.x_axis))
        });
        Self { initial_anchors, templates }
    }

    /// The match that `pose` implies.
    pub fn predict_match(&self, pose: &Affine) -> AnchorMatch {
        AnchorMatch {
            anchors: self.initial_anchors.map(|anchor| pose.apply(anchor)),
            pose: *pose,
            initial_anchors: self.initial_anchors,
            correlations: [1.0; 3],
            baseline_correlations: [0.0; 3],
        }
    }

    /// Aligns `estimate` on the finest level only.
    pub fn refine_match(&self, pyramid: &RoiPyramid, estimate: AnchorMatch) -> AnchorMatch {
        self.align_level(pyramid, 0, estimate).refit_robust_pose(estimate.pose.x_axis)
    }

    /// Aligns `previous` with and without the coarse levels, and returns the match with the higher correlation.
    pub fn search_all_levels(&self, pyramid: &RoiPyramid, previous: AnchorMatch) -> AnchorMatch {
        let [coarse_to_fine, fine_only] = [self.search_coarse_levels(pyramid, previous), previous]
            .map(|estimate| self.refine_match(pyramid, estimate));
        if coarse_to_fine.mean_correlation() > fine_only.mean_correlation() { coarse_to_fine } else { fine_only }
    }

    /// Updates only the translation of `estimate`, since coarse windows overlap and include background.
    pub fn search_coarse_levels(&self, pyramid: &RoiPyramid, mut estimate: AnchorMatch) -> AnchorMatch {
        for level in (1..pyramid.level_count().min(self.templates.len())).rev() {
            let coarse = self.align_level(pyramid, level, estimate);
            let shift = (coarse.anchors.iter().sum::<Point>() - estimate.anchors.iter().sum::<Point>()) / 3.0;
            estimate.anchors = estimate.anchors.map(|anchor| anchor + shift);
            estimate.pose.origin += shift;
        }
        estimate
    }

    /// Iterates Gauss-Newton steps on one level, refitting the pose after each.
    fn align_level(&self, pyramid: &RoiPyramid, level: usize, mut estimate: AnchorMatch) -> AnchorMatch {
        let (mut previous_steps, mut window) = ([Point::ZERO; 3], Plane::default());
        let tolerance_px = if level == 0 { FINE_TOLERANCE_PX } else { COARSE_TOLERANCE_PX };
        for _ in 0..MAX_ITERATIONS {
            let scaled_rotation = estimate.pose.x_axis;
            let mut steps = [Point::ZERO; 3];
            for (anchor, template) in self.templates[level].iter().enumerate() {
                sample_window(pyramid, level, estimate.anchors[anchor], scaled_rotation, &mut window);
                let (step, correlation) = template.compute_step(&window, Point::ZERO);
                steps[anchor] = damp_oscillation(step, previous_steps[anchor]);
                estimate.correlations[anchor] = correlation;
            }
            // Steps below the tolerance are not applied, so that the crops of a static clip are identical.
            if steps.iter().all(|step| step.norm() < tolerance_px) {
                break;
            }
            for (anchor, step) in estimate.anchors.iter_mut().zip(steps) {
                *anchor += step * scaled_rotation * pyramid.level_scale(level);
            }
            let pairs = self.initial_anchors.into_iter().zip(estimate.anchors);
            estimate.pose = Affine::fit_similarity(pairs.map(|(initial, current)| (initial, current, 1.0)));
            if steps.iter().all(|step| step.norm() < FINAL_STEP_FACTOR * tolerance_px) {
                break;
            }
            previous_steps = steps;
        }
        estimate
    }
}
