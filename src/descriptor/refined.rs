//! A refinement of MORF, still on Riesz phase.
//!
//! It takes one phase difference, between the mean crops around the onset and around the apex, so that noise averages
//! out instead of accumulating. The difference is converted to a displacement, weighted by its reliability. Blinks are
//! damped and residual head motion is removed. The result is accumulated in a grid of histograms, as in MORF.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::histogram::{HistogramLayout, PostProcessing, Votes};
use super::{Collector, Method, check_levels, create_collector};
use crate::frames::Span;
use crate::imgproc::{Rect, Size};
use crate::motion::CELL_LEVEL;
use crate::motion::riesz::{RieszPyramid, level_step};
use crate::motion::{KeyFrameFlow, KeyFrames};

/// A clip with a smaller mean displacement has an all-zero histogram.
const MIN_DISPLACEMENT_PX: f32 = 1e-6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Refined {
    pub levels: Vec<usize>,
    pub grid: Size,
    pub bins: usize,
    /// The length of the averaging windows around the onset and the apex.
    pub window_ms: f64,
    pub remove_head: bool,
    pub damp_blinks: bool,
    /// Adds the mirror image's histogram: an expression means the same on either side of the face.
    pub mirror: bool,
    /// The exponent applied to each bin after L1 normalisation.
    pub power: f32,
}

impl Default for Refined {
    fn default() -> Self {
        Self {
            levels: vec![2, 3],
            grid: Size::new(8, 8),
            bins: 8,
            window_ms: 60.0,
            remove_head: true,
            damp_blinks: true,
            mirror: true,
            power: 0.5,
        }
    }
}

impl Refined {
    fn layout(&self) -> HistogramLayout {
        HistogramLayout { prefixes: vec!["refined".into()], grid: self.grid, bins: self.bins }
    }

    fn post_processing(&self) -> PostProcessing {
        PostProcessing { mirror: self.mirror, power: self.power }
    }
}

impl Method for Refined {
    fn revision(&self) -> u32 {
        2
    }

    fn check(&self, crop: Option<Size>) -> Result<()> {
        let Self { levels, window_ms, .. } = self;
        ensure!(check_levels(levels)? <= CELL_LEVEL, "levels is {levels:?}, and `refined` goes up to {CELL_LEVEL}");
        ensure!((0.0..=1000.0).contains(window_ms), "window_ms is {window_ms}, and the limits are 0 to 1000");
        self.post_processing().check(self.bins)?;
        self.layout().check(crop, |crop| crop.subsampled(level_step(CELL_LEVEL)))
    }

    fn columns(&self) -> Vec<String> {
        self.layout().columns()
    }

    fn blocks(&self) -> &'static [&'static [&'static str]] {
        &[&["refined_r#_c#_o#"]]
    }

    fn create_collector(&self, span: Span, _: Size) -> Box<dyn Collector + '_> {
        create_collector(
            KeyFrames::new(span, self.window_ms, RieszPyramid::required_resolution(&self.levels)),
            |key_frames, map, landmarker, description| {
                let motion = KeyFrameFlow::estimate(&key_frames, &self.levels, map, landmarker)?;
                let field = description
                    .add_displacement("refined", motion.compute_displacement(self.remove_head, self.damp_blinks));
                Ok(self.post_processing().compute_histogram(
                    &Votes::new(field, Rect::from_size(field.size())),
                    self.grid,
                    self.bins,
                    MIN_DISPLACEMENT_PX,
                ))
            },
        )
    }
}
