//! Mean Oriented Riesz Features (Arango Duque et al., 2020).
//!
//! MORF is the histogram of a level's [MOR pair](crate::motion::MorPairs), scaled to sum to one. A-MORF takes the
//! amplified pair, F-MORF joins several levels, and FA-MORF does both.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::histogram::{HistogramLayout, PostProcessing, Votes};
use super::{Collector, Method, check_levels, create_collector};
use crate::frames::Span;
use crate::imgproc::{Field, Rect, Size};
use crate::motion::MorPairs;
use crate::motion::riesz::level_step;

/// The pixels of a level with filter border artefacts: at the top and left, and at the bottom and right.
const MARGINS_PX: (usize, usize) = (4, 6);
/// A clip with a smaller mean phase magnitude has an all-zero histogram.
const MIN_PHASE_RAD: f32 = 1e-6;
const MAX_AMPLIFICATION: f32 = 1000.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Morf {
    pub levels: Vec<usize>,
    pub grid: Size,
    pub bins: usize,
    /// The paper's α; zero for none.
    pub amplify: f32,
    /// `mirror` and `power` are extensions of the paper's method; see [`Refined`](super::Refined).
    pub mirror: bool,
    pub power: f32,
}

impl Default for Morf {
    fn default() -> Self {
        Self { levels: vec![2], grid: Size::new(8, 8), bins: 6, amplify: 0.0, mirror: false, power: 1.0 }
    }
}

impl Morf {
    fn layout(&self) -> HistogramLayout {
        HistogramLayout {
            prefixes: self.levels.iter().map(|level| format!("l{level}")).collect(),
            grid: self.grid,
            bins: self.bins,
        }
    }

    fn post_processing(&self) -> PostProcessing {
        PostProcessing { mirror: self.mirror, power: self.power }
    }

    /// One level's part of the descriptor. Bin 0 is centred on motion to the right.
    pub fn compute_histogram(&self, votes: &Votes) -> Vec<f32> {
        self.post_processing().compute_histogram(votes, self.grid, self.bins, MIN_PHASE_RAD)
    }
}

impl Method for Morf {
    fn check(&self, crop: Option<Size>) -> Result<()> {
        let coarsest = check_levels(&self.levels)?;
        ensure!(
            (0.0..=MAX_AMPLIFICATION).contains(&self.amplify),
            "amplify is {}, and the limits are 0 (none) to {MAX_AMPLIFICATION}",
            self.amplify
        );
        self.post_processing().check(self.bins)?;
        self.layout().check(crop, |crop| get_valid_region(crop.subsampled(level_step(coarsest))).size)
    }

    fn columns(&self) -> Vec<String> {
        self.layout().columns()
    }

    fn blocks(&self) -> &'static [&'static [&'static str]] {
        &[&["l#_r#_c#_o#"]]
    }

    fn create_collector(&self, span: Span, crop: Size) -> Box<dyn Collector + '_> {
        create_collector(MorPairs::new(&self.levels, &[self.amplify], span, crop), |pairs, map, _, description| {
            let pairs = pairs.finish(map).concat();
            let features = pairs.iter().flat_map(|pair| self.compute_histogram(&compute_votes(pair))).collect();
            description.pairs.extend(self.levels.iter().copied().zip(pairs));
            Ok(features)
        })
    }
}

/// The region of a MOR pair that contributes to the histogram.
pub fn get_valid_region(pair: Size) -> Rect {
    let subtract_margins = |length: usize| length.saturating_sub(MARGINS_PX.0 + MARGINS_PX.1);
    let size = Size::new(subtract_margins(pair.width), subtract_margins(pair.height));
    Rect { left: MARGINS_PX.0, top: MARGINS_PX.0, size }
}

pub fn compute_votes(pair: &Field) -> Votes {
    Votes::new(pair, get_valid_region(pair.size()))
}
