//! Histograms of oriented gradients (Dalal and Triggs, 2005) around the landmarks, from the onset to the offset. They
//! capture wrinkles, skin folds and teeth, which the mesh doesn't.
//!
//! Each gradient of the upright face adds its magnitude to the two nearest orientation bins, weighted by a triangular
//! window around the landmark. A landmark's histogram `h` is added to its mirror image's, and normalised to `sqrt(h /
//! (Σh + mean Σh))`, with the mean over all landmarks. There are three blocks: the mean over the clip, its difference
//! from the neutral face, and the standard deviation over the clip. The last two have unit L2 norm.

use serde::{Deserialize, Serialize};

use super::histogram::mirror_bins;
use super::{Collector, Method, Votes, create_collector};
use crate::face::{LandmarkObservation, ObservationSink, SYMMETRIC_PAIRS};
use crate::frames::Span;
use crate::imgproc::math::{add_scaled, column_means, normalize_l2};
use crate::imgproc::{Field, Point, Rect, Size, gradient};

const BIN_COUNT: usize = 12;
/// The radius of the triangular window along each axis, in pixels of the upright face.
const WINDOW_RADIUS_PX: f32 = 8.0;
/// Landmark pairs on skin that wrinkles, besides [`SYMMETRIC_PAIRS`]: the forehead, the nasal root, beside and below
/// the eyes, and the nasolabial folds.
const WRINKLE_PAIRS: [[usize; 2]; 7] =
    [[108, 337], [168, 168], [196, 419], [35, 265], [230, 450], [212, 432], [194, 418]];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Texture {}

fn list_landmark_pairs() -> impl Iterator<Item = [usize; 2]> {
    SYMMETRIC_PAIRS.into_iter().chain(WRINKLE_PAIRS)
}

impl Method for Texture {
    fn columns(&self) -> Vec<String> {
        let list_prefixes =
            |block| list_landmark_pairs().map(move |[landmark, _]| format!("texture_{block}_p{landmark}"));
        let list_bin_names = |landmark| (0..BIN_COUNT).map(move |bin| format!("{landmark}_o{bin}"));
        ["mean", "change", "spread"].into_iter().flat_map(list_prefixes).flat_map(list_bin_names).collect()
    }

    fn blocks(&self) -> &'static [&'static [&'static str]] {
        &[&["texture_mean_p#_o#"], &["texture_change_p#_o#"], &["texture_spread_p#_o#"]]
    }

    fn create_collector(&self, span: Span, _: Size) -> Box<dyn Collector + '_> {
        create_collector(ObservationSink::new(span, compute_histograms), |sink, _, _, _| {
            Ok(compute_features(&sink.into_values_from_onset()?))
        })
    }
}

fn compute_features(frames: &[Vec<f32>]) -> Vec<f32> {
    let mean = column_means(frames.iter().map(Vec::as_slice));
    let subtract_from_mean = |frame: &[f32]| Vec::from_iter(mean.iter().zip(frame).map(|(mean, value)| mean - value));
    let square = |deviations: Vec<f32>| Vec::from_iter(deviations.iter().map(|deviation| deviation * deviation));
    let squares = Vec::from_iter(frames.iter().map(|frame| square(subtract_from_mean(frame))));
    let standard_deviation = column_means(squares.iter().map(Vec::as_slice)).into_iter().map(f32::sqrt).collect();
    let change = subtract_from_mean(&frames[0]);
    [mean, normalize_l2(change), normalize_l2(standard_deviation)].concat()
}

fn compute_histograms(observation: &LandmarkObservation) -> Vec<f32> {
    let (mut gradients, size) = (Field::default(), observation.upright.size());
    gradient(&observation.upright, &mut gradients);
    let votes = Votes::new(&gradients, Rect::from_size(size));
    let compute_pair_histogram = |pair: [usize; 2]| {
        let [mut left, right] =
            pair.map(|landmark| compute_local_histogram(&votes, size, observation.upright_position(landmark)));
        add_scaled(&mut left, 1.0, &Vec::from_iter(mirror_bins(&right)));
        left
    };
    let histograms = Vec::from_iter(list_landmark_pairs().map(compute_pair_histogram));
    let mean_total = histograms.as_flattened().iter().sum::<f32>() / histograms.len() as f32;
    let normalize = |histogram: [f32; BIN_COUNT]| {
        let total = histogram.iter().sum::<f32>() + mean_total;
        histogram.map(|bin| (bin / total.max(f32::MIN_POSITIVE)).sqrt())
    };
    histograms.into_iter().flat_map(normalize).collect()
}

fn compute_local_histogram(votes: &Votes, size: Size, centre: Point) -> [f32; BIN_COUNT] {
    let compute_weights = |centre: f32, length: usize| {
        let pixels =
            (centre - WINDOW_RADIUS_PX).ceil() as usize..((centre + WINDOW_RADIUS_PX).ceil() as usize).min(length);
        pixels.map(move |pixel| (pixel, 1.0 - (pixel as f32 - centre).abs() / WINDOW_RADIUS_PX))
    };
    // The orientations cover -180° to 180° relative to bin 0, and are wrapped below.
    let mut unwrapped = [0.0; BIN_COUNT + 2];
    for (y, weight_y) in compute_weights(centre.im, size.height) {
        for (x, weight_x) in compute_weights(centre.re, size.width) {
            let (turns, magnitude) = votes.at(x, y);
            let (bin_position, vote) = ((turns + 0.5) * BIN_COUNT as f32, magnitude * weight_x * weight_y);
            let bin = (bin_position as usize).min(BIN_COUNT);
            let fraction = bin_position - bin as f32;
            unwrapped[bin] += vote * (1.0 - fraction);
            unwrapped[bin + 1] += vote * fraction;
        }
    }
    let mut histogram = [0.0; BIN_COUNT];
    unwrapped.iter().enumerate().for_each(|(bin, vote)| histogram[(bin + BIN_COUNT / 2) % BIN_COUNT] += vote.max(0.0));
    histogram
}
