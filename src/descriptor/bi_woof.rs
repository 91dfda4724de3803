//! Bi-Weighted Oriented Optical Flow (Liong et al., 2018).
//!
//! Each block has a histogram of the direction of the TV-L1 flow from onset to apex, from -180 degrees on, voted by
//! magnitude and scaled to sum to one. It is then weighted by the block's summed strain
//! `sqrt(ux² + vy² + (uy + vx)²/2)`. The whole vector has unit length.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::histogram::{HistogramLayout, Votes, normalize_l1};
use super::{Collector, Method, create_collector};
use crate::face::Resolution;
use crate::frames::Span;
use crate::imgproc::math::normalize_l2;
use crate::imgproc::{Field, Plane, Rect, Size, gradient};
use crate::motion::{KeyFrames, tv_l1};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BiWoof {
    pub grid: Size,
    pub bins: usize,
}

impl Default for BiWoof {
    fn default() -> Self {
        Self { grid: Size::new(8, 8), bins: 8 }
    }
}

impl BiWoof {
    fn layout(&self) -> HistogramLayout {
        HistogramLayout { prefixes: vec!["woof".into()], grid: self.grid, bins: self.bins }
    }
}

impl Method for BiWoof {
    fn check(&self, crop: Option<Size>) -> Result<()> {
        self.layout().check(crop, |crop| crop)
    }

    fn columns(&self) -> Vec<String> {
        self.layout().columns()
    }

    fn blocks(&self) -> &'static [&'static [&'static str]] {
        &[&["woof_r#_c#_o#"]]
    }

    fn create_collector(&self, span: Span, _: Size) -> Box<dyn Collector + '_> {
        create_collector(KeyFrames::new(span, 0.0, Resolution::Full), |key_frames, map, _, description| {
            let [neutral, apex] = key_frames.get_neutral_and_apex();
            Ok(compute_features(
                description.add_displacement("bi-woof", tv_l1::compute_flow(&neutral.full, &apex.full)),
                &map.mask(1),
                self,
            ))
        })
    }
}

fn compute_features(flow: &Field, mask: &Plane, &BiWoof { grid, bins }: &BiWoof) -> Vec<f32> {
    let size = flow.size();
    let (mut du, mut dv) = (Field::default(), Field::default());
    gradient(&flow.x, &mut du);
    gradient(&flow.y, &mut dv);
    let strain = Plane::from_fn(size, |x, y| {
        (du.x.at(x, y).powi(2) + dv.y.at(x, y).powi(2) + (du.y.at(x, y) + dv.x.at(x, y)).powi(2) / 2.0).sqrt()
    });
    let accumulate_masked = |x: &Plane, y: &Plane, bins| {
        let apply_mask = |component: &Plane| Plane::from_fn(size, |x, y| component.at(x, y) * mask.at(x, y));
        Votes::new(&Field { x: apply_mask(x), y: apply_mask(y) }, Rect::from_size(size)).accumulate(grid, bins, -0.5)
    };
    let mut histograms = accumulate_masked(&flow.x, &flow.y, bins);
    for (block, strain) in histograms.chunks_mut(bins).zip(accumulate_masked(&strain, &Plane::zeros(size), 1)) {
        normalize_l1(block, 0.0);
        block.iter_mut().for_each(|bin| *bin *= strain);
    }
    normalize_l2(histograms)
}
