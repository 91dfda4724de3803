//! Local binary patterns on three orthogonal planes (Zhao and Pietikäinen, 2007), from onset to offset.
//!
//! On each plane, a pixel's code has one bit for each of four neighbours that is at least as bright: right, up, left
//! and down, from the lowest bit. On the XT and YT planes time runs down, and x or y to the right. The output has a
//! histogram of the codes for each plane and block, each scaled to sum to one.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::histogram::{HistogramLayout, compute_cell_edges, normalize_l1};
use super::{Collector, Method, create_collector};
use crate::face::{Crop, CropSink, FaceMap, Resolution};
use crate::frames::Span;
use crate::imgproc::{Plane, Size};

const PLANE_PREFIXES: [&str; 3] = ["lbp_xy", "lbp_xt", "lbp_yt"];
const CODE_COUNT: usize = 16;

// The three planes use the same six neighbours, so each pixel is counted once, by a joint code with these bits.
const RIGHT: usize = 0;
const UP: usize = 1;
const LEFT: usize = 2;
const DOWN: usize = 3;
const PREVIOUS_FRAME: usize = 4;
const NEXT_FRAME: usize = 5;
const JOINT_CODE_COUNT: usize = 64;
const PLANE_BITS: [[usize; 4]; 3] =
    [[RIGHT, UP, LEFT, DOWN], [RIGHT, PREVIOUS_FRAME, LEFT, NEXT_FRAME], [DOWN, PREVIOUS_FRAME, UP, NEXT_FRAME]];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LbpTop {
    pub grid: Size,
    pub radius_px: usize,
    /// The radius in time; at least one frame.
    pub radius_ms: f64,
}

impl Default for LbpTop {
    /// Papers usually take 5x5 and 20 ms, in which a micro-expression changes a pixel less than noise does.
    fn default() -> Self {
        Self { grid: Size::new(8, 8), radius_px: 1, radius_ms: 100.0 }
    }
}

impl Method for LbpTop {
    fn check(&self, crop: Option<Size>) -> Result<()> {
        ensure!((1..=15).contains(&self.radius_px), "radius_px is {}, and the limits are 1 to 15", self.radius_px);
        ensure!(
            (0.0..=200.0).contains(&self.radius_ms),
            "radius_ms is {}, and the limits are 0 to 200",
            self.radius_ms
        );
        self.layout().check(crop, |crop| self.interior_size(crop))
    }

    fn columns(&self) -> Vec<String> {
        self.layout().columns()
    }

    fn blocks(&self) -> &'static [&'static [&'static str]] {
        &[&["lbp_xy_r#_c#_o#", "lbp_xt_r#_c#_o#", "lbp_yt_r#_c#_o#"]]
    }

    fn create_collector(&self, span: Span, _: Size) -> Box<dyn Collector + '_> {
        create_collector(PatternCounter::new(self, span), |counter, map, _, _| Ok(counter.compute_features(map)))
    }
}

impl LbpTop {
    fn layout(&self) -> HistogramLayout {
        HistogramLayout { prefixes: PLANE_PREFIXES.map(String::from).into(), grid: self.grid, bins: CODE_COUNT }
    }

    /// The pixels that have all their neighbours.
    fn interior_size(&self, crop: Size) -> Size {
        Size::new(crop.width - 2 * self.radius_px, crop.height - 2 * self.radius_px)
    }
}

struct PatternCounter {
    settings: LbpTop,
    span: Span,
    radius_frames: usize,
    recent_frames: VecDeque<Plane>,
    counts: Vec<[u64; JOINT_CODE_COUNT]>,
}

impl PatternCounter {
    fn new(settings: &LbpTop, span: Span) -> Self {
        let radius = ((settings.radius_ms / 1000.0 * span.fps).round() as u64).max(1);
        Self {
            settings: settings.clone(),
            span,
            radius_frames: radius.min((span.offset - span.onset) / 2) as usize,
            recent_frames: VecDeque::new(),
            counts: vec![[0; JOINT_CODE_COUNT]; settings.grid.area()],
        }
    }

    fn count_middle_frame(&mut self) {
        let LbpTop { grid, radius_px, .. } = self.settings;
        let steps = if self.span.is_reversed { [2, 1, 0] } else { [0, 1, 2] };
        let frames = steps.map(|step| &self.recent_frames[step * self.radius_frames]);
        let interior_size = self.settings.interior_size(frames[0].size());
        let edges = compute_cell_edges(interior_size.width, grid.width);
        let mut codes = vec![0; interior_size.width];
        for y in 0..interior_size.height {
            compute_joint_codes(frames, y + radius_px, radius_px, &mut codes);
            let blocks = &mut self.counts[y * grid.height / interior_size.height * grid.width..];
            for (block, span) in blocks.iter_mut().zip(edges.windows(2)) {
                codes[span[0]..span[1]].iter().for_each(|&code| block[usize::from(code) % JOINT_CODE_COUNT] += 1);
            }
        }
    }
}

#[multiversion(targets = "simd")]
fn compute_joint_codes(frames: [&Plane; 3], y: usize, radius: usize, codes: &mut [u8]) {
    let [past, current, future] = frames;
    let centres = &current.row(y)[radius..];
    let neighbours = [
        (RIGHT, &current.row(y)[2 * radius..]),
        (UP, &current.row(y - radius)[radius..]),
        (LEFT, current.row(y)),
        (DOWN, &current.row(y + radius)[radius..]),
        (PREVIOUS_FRAME, &past.row(y)[radius..]),
        (NEXT_FRAME, &future.row(y)[radius..]),
    ];
    codes.fill(0);
    for (bit, row) in neighbours {
        for ((code, neighbour), centre) in codes.iter_mut().zip(row).zip(centres) {
            *code |= if neighbour >= centre { 1 << bit } else { 0 };
        }
    }
}

impl CropSink for PatternCounter {
    fn resolution(&self) -> Option<Resolution> {
        Some(Resolution::Full)
    }

    fn last_frame(&self) -> u64 {
        self.span.offset
    }

    fn requests_frame(&self, number: u64) -> bool {
        (self.span.onset..=self.last_frame()).contains(&number)
    }

    /// Repeating one crop for as long as the face is lost would count as no motion, so only the minimum of frames is
    /// required.
    fn requires_frame(&self, number: u64) -> bool {
        self.requests_frame(number) && number <= self.span.apex.max(self.span.onset + 2 * self.radius_frames as u64)
    }

    fn push(&mut self, crop: &Crop) -> Result<()> {
        let window_length = 2 * self.radius_frames + 1;
        let mut newest = if self.recent_frames.len() == window_length { self.recent_frames.pop_front() } else { None }
            .unwrap_or_default();
        newest.copy_from(&crop.image.full);
        self.recent_frames.push_back(newest);
        if self.recent_frames.len() == window_length {
            self.count_middle_frame();
        }
        Ok(())
    }
}

impl PatternCounter {
    /// A block whose centre is outside the frame has an all-zero histogram.
    fn compute_features(&self, map: &FaceMap) -> Vec<f32> {
        let (grid, crop) = (self.settings.grid, map.size());
        let get_centre = |block: usize, blocks: usize, length: usize| (2 * block + 1) * length / (2 * blocks);
        let mask_counts = |(x, y), counts| {
            let is_visible = map
                .visible_region()
                .contains(get_centre(x, grid.width, crop.width), get_centre(y, grid.height, crop.height));
            if is_visible { counts } else { [0; JOINT_CODE_COUNT] }
        };
        let blocks: Vec<_> =
            grid.positions().zip(&self.counts).map(|(position, &counts)| mask_counts(position, counts)).collect();
        let compute_histogram = |bits: [usize; 4], block: &[u64; JOINT_CODE_COUNT]| {
            let mut histogram = [0.0; CODE_COUNT];
            for (joint_code, &count) in block.iter().enumerate() {
                let code: usize =
                    bits.iter().enumerate().map(|(bit_index, bit)| (joint_code >> bit & 1) << bit_index).sum();
                histogram[code] += count as f32;
            }
            normalize_l1(&mut histogram, 0.0);
            histogram
        };
        let planes =
            PLANE_BITS.into_iter().flat_map(|bits| blocks.iter().flat_map(move |block| compute_histogram(bits, block)));
        planes.collect()
    }
}
