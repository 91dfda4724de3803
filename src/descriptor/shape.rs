//! The shape of the face mesh from the onset to the offset.
//!
//! There are three blocks: the mean [`Shape`], which captures an expression that is present from the first frame; its
//! difference from the neutral shape; and the logarithm of the expression's duration.

use serde::{Deserialize, Serialize};

use super::{Collector, Method, create_collector};
use crate::face::{ObservationSink, SYMMETRIC_PAIRS, Shape};
use crate::frames::Span;
use crate::imgproc::Size;
use crate::imgproc::math::column_means;

/// Added to the duration before the logarithm, to compress the shortest durations, which the mesh can't resolve.
const DURATION_OFFSET_S: f32 = 0.3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FaceShape {}

impl Method for FaceShape {
    fn columns(&self) -> Vec<String> {
        let list_block_columns = |block| {
            SYMMETRIC_PAIRS
                .iter()
                .flat_map(move |[landmark, _]| ["x", "y"].map(|axis| format!("shape_{block}_p{landmark}_{axis}")))
        };
        ["mean", "change"].into_iter().flat_map(list_block_columns).chain(["shape_duration".into()]).collect()
    }

    fn blocks(&self) -> &'static [&'static [&'static str]] {
        &[&["shape_mean_p#_x", "shape_mean_p#_y"], &["shape_change_p#_x", "shape_change_p#_y"], &["shape_duration"]]
    }

    fn create_collector(&self, span: Span, _: Size) -> Box<dyn Collector + '_> {
        create_collector(ObservationSink::new(span, Shape::from_observation), move |sink, _, _, _| {
            Ok(compute_features(&sink.into_values_from_onset()?, span))
        })
    }
}

fn compute_features(shapes: &[Shape], span: Span) -> Vec<f32> {
    let (neutral, mean) = (&shapes[0], column_means(shapes.iter().map(|shape| &shape.0[..])));
    let change = Vec::from_iter(mean.iter().zip(&neutral.0).map(|(mean, neutral)| mean - neutral));
    // The equivalent duration: the integral of the distance from the neutral shape, divided by its peak.
    let list_distances = || shapes.iter().map(|shape| shape.distance(neutral));
    let mean_to_peak_ratio =
        list_distances().sum::<f32>() / (shapes.len() as f32 * list_distances().fold(f32::MIN_POSITIVE, f32::max));
    let duration_s = mean_to_peak_ratio * ((span.offset - span.onset) as f64 / span.fps) as f32;
    [mean, change, vec![(DURATION_OFFSET_S + duration_s).ln()]].concat()
}
