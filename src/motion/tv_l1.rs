//! TV-L1 optical flow (Zach, Pock and Bischof, 2007), with the median filter of Wedel et al. (2009).
//!
//! It minimises `|∇u| + |∇v| + λ |I1(x + (u, v)) - I0(x)|`, coarse to fine. The settings are OpenCV's defaults.

use multiversion::multiversion;

use crate::imgproc::math::{dot, max, min};
use crate::imgproc::{Field, Plane, Size, gradient, median_5x5, resize, warp_by_flow};

const TAU: f32 = 0.25;
const LAMBDA: f32 = 0.15;
const THETA: f32 = 0.3;
const SCALE_COUNT: usize = 5;
const SCALE_STEP: f32 = 0.8;
const MIN_SIDE_PX: usize = 16;
const WARP_COUNT: usize = 5;
/// The flow is median-filtered before each outer iteration.
const OUTER_ITERATION_COUNT: usize = 10;
const INNER_ITERATION_COUNT: usize = 30;
/// The iterations of a warp stop when the root mean square update of the flow falls below this.
const TOLERANCE_PX: f32 = 0.01;

/// The displacement of each pixel from `source` to `target`. Grey levels range from 0 to 255.
pub fn compute_flow(source: &Plane, target: &Plane) -> Field {
    let mut scales = vec![[source.clone(), target.clone()]];
    while scales.len() < SCALE_COUNT {
        let finer = &scales[scales.len() - 1];
        let scale_length = |length: usize| (length as f32 * SCALE_STEP).round() as usize;
        let size = Size::new(scale_length(finer[0].size().width), scale_length(finer[0].size().height));
        if size.width.min(size.height) < MIN_SIDE_PX {
            break;
        }
        scales.push(finer.each_ref().map(|image| resize(image, size)));
    }
    let mut flow = Field::zeros(Size::new(2, 2));
    for [source, target] in scales.iter().rev() {
        for component in flow.components_mut() {
            *component = resize(component, source.size());
            component.scale(1.0 / SCALE_STEP);
        }
        refine_flow(source, target, &mut flow);
    }
    flow
}

/// The linearised brightness residual `offset + image_gradient · flow`.
struct DataTerm {
    image_gradient: Field,
    offset: Plane,
    inverse_gradient_squared: Plane,
}

fn refine_flow(source: &Plane, target: &Plane, flow: &mut Field) {
    let size = source.size();
    let (mut image_gradient, mut scratch) = (Field::default(), Plane::default());
    gradient(target, &mut image_gradient);
    let mut duals = [Field::zeros(size), Field::zeros(size)];
    let mut data = DataTerm {
        image_gradient: Field::zeros(size),
        offset: Plane::zeros(size),
        inverse_gradient_squared: Plane::zeros(size),
    };
    for _ in 0..WARP_COUNT {
        linearise_data_term(source, target, &image_gradient, flow, &mut data);
        for iteration in 0..OUTER_ITERATION_COUNT * INNER_ITERATION_COUNT {
            if iteration % INNER_ITERATION_COUNT == 0 {
                for component in flow.components_mut() {
                    median_5x5(component, &mut scratch);
                    std::mem::swap(component, &mut scratch);
                }
            }
            if iterate_primal_dual(&data, flow, &mut duals) <= TOLERANCE_PX.powi(2) * size.area() as f32 {
                break;
            }
        }
    }
}

#[multiversion(targets = "simd")]
fn linearise_data_term(source: &Plane, target: &Plane, image_gradient: &Field, flow: &Field, out: &mut DataTerm) {
    warp_by_flow(&image_gradient.x, flow, &mut out.image_gradient.x);
    warp_by_flow(&image_gradient.y, flow, &mut out.image_gradient.y);
    warp_by_flow(target, flow, &mut out.offset);
    let inputs = source.pixels().iter().zip(flow.x.pixels().iter().zip(flow.y.pixels()));
    let gradients = out.image_gradient.x.pixels().iter().zip(out.image_gradient.y.pixels());
    let outputs = out.offset.pixels_mut().iter_mut().zip(out.inverse_gradient_squared.pixels_mut());
    for (((source, (u, v)), (dx, dy)), (offset, inverse)) in inputs.zip(gradients).zip(outputs) {
        *offset -= dx * u + dy * v + source;
        *inverse = 1.0 / max(dx * dx + dy * dy, f32::EPSILON);
    }
}

/// One primal and one dual update. The dual lags by one row, for cache locality.
/// Returns the sum of the squared flow updates.
fn iterate_primal_dual(data: &DataTerm, flow: &mut Field, duals: &mut [Field; 2]) -> f32 {
    let Size { width, height } = flow.size();
    let (zeros, mut steps, mut deltas) = (vec![0.0; width], vec![0.0; width], vec![0.0; width]);
    let mut squared_delta_sum = 0.0;
    for y in 0..=height {
        if y < height {
            threshold_data_term(data, flow, y, &mut steps);
        }
        for ((component, image_gradient), dual) in
            flow.components_mut().into_iter().zip(data.image_gradient.components()).zip(&mut *duals)
        {
            if y < height {
                let above = if y > 0 { dual.y.row(y - 1) } else { &zeros };
                update_primal_row(
                    [&steps, image_gradient.row(y), dual.x.row(y), dual.y.row(y), above],
                    component.row_mut(y),
                    &mut deltas,
                );
                squared_delta_sum += dot(&deltas, &deltas);
            }
            if y > 0 {
                update_dual_row(
                    component.row(y - 1),
                    component.row_clamped(y - 1, 1),
                    dual.x.row_mut(y - 1),
                    dual.y.row_mut(y - 1),
                );
            }
        }
    }
    squared_delta_sum
}

/// Writes the thresholded step along the image gradient for each pixel of row `y`.
#[multiversion(targets = "simd")]
fn threshold_data_term(data: &DataTerm, flow: &Field, y: usize, steps: &mut [f32]) {
    let width = steps.len();
    let (u, v) = (&flow.x.row(y)[..width], &flow.y.row(y)[..width]);
    let (dx, dy) = (&data.image_gradient.x.row(y)[..width], &data.image_gradient.y.row(y)[..width]);
    let (offset, inverse) = (&data.offset.row(y)[..width], &data.inverse_gradient_squared.row(y)[..width]);
    for x in 0..width {
        let difference = offset[x] + dx[x] * u[x] + dy[x] * v[x];
        steps[x] = min(max(-difference * inverse[x], -LAMBDA * THETA), LAMBDA * THETA);
    }
}

/// Updates one row of a flow component by the data step and the divergence of its dual variable.
#[multiversion(targets = "simd")]
fn update_primal_row(rows: [&[f32]; 5], flow: &mut [f32], deltas: &mut [f32]) {
    let [steps, image_gradient, dual_x, dual_y, dual_y_above] = rows;
    deltas[0] = dual_x[0];
    deltas[1..].iter_mut().zip(&dual_x[1..]).zip(dual_x).for_each(|((delta, current), left)| *delta = current - left);
    let terms = steps.iter().zip(image_gradient).zip(dual_y.iter().zip(dual_y_above));
    for ((flow, delta), ((step, image_gradient), (current, above))) in flow.iter_mut().zip(deltas).zip(terms) {
        *delta = step * image_gradient + THETA * (*delta + current - above);
        *flow += *delta;
    }
}

/// Updates one row of the dual variable by the forward differences of its flow component.
#[multiversion(targets = "simd")]
fn update_dual_row(flow: &[f32], below: &[f32], dual_x: &mut [f32], dual_y: &mut [f32]) {
    #[inline(always)]
    fn update_pixel(dx: f32, dy: f32, dual_x: &mut f32, dual_y: &mut f32) {
        let shrink = 1.0 / (1.0 + TAU / THETA * (dx * dx + dy * dy).sqrt());
        (*dual_x, *dual_y) = ((*dual_x + TAU / THETA * dx) * shrink, (*dual_y + TAU / THETA * dy) * shrink);
    }
    let last = flow.len() - 1;
    update_pixel(0.0, below[last] - flow[last], &mut dual_x[last], &mut dual_y[last]);
    for ((((right, current), below), dual_x), dual_y) in flow[1..].iter().zip(flow).zip(below).zip(dual_x).zip(dual_y) {
        update_pixel(right - current, below - current, dual_x, dual_y);
    }
}
