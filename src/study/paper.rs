//! The parameter ranges and the results of Arango Duque et al. (2020).

use super::{Study, SweepRanges};
use crate::dataset::corpus::{casme2, smic};
use crate::dataset::{Dataset, Layout, Task};

const LEVEL_SETS: [&[usize]; 6] = [&[2], &[3], &[4], &[2, 3], &[3, 4], &[2, 3, 4]];
const AMPLIFICATIONS: [f32; 3] = [0.0, 5.0, 10.0];

/// The published results on one dataset.
pub(crate) struct PublishedResults {
    pub name: &'static str,
    /// As in a feature file's `dataset` column.
    pub dataset: &'static str,
    pub layout: Layout,
    pub sample_count: usize,
    /// Accuracy in percent and F-measure, by level set and then by amplification.
    scores: [[(f64, f64); 3]; 6],
}

pub(crate) const PUBLISHED: [PublishedResults; 2] = [
    PublishedResults {
        name: "SMIC-HS",
        dataset: "smic-hs",
        layout: smic::EXTENDED,
        sample_count: 165,
        scores: [
            [(65.45, 0.6466), (58.79, 0.5764), (53.33, 0.5266)],
            [(57.58, 0.5733), (61.21, 0.6059), (58.18, 0.5822)],
            [(50.30, 0.5043), (50.30, 0.5054), (50.91, 0.5158)],
            [(58.79, 0.5937), (60.00, 0.5999), (59.39, 0.5895)],
            [(54.55, 0.5507), (56.36, 0.5695), (58.18, 0.5798)],
            [(58.79, 0.5913), (58.79, 0.5794), (59.39, 0.5868)],
        ],
    },
    PublishedResults {
        name: "CASME II",
        dataset: "casme2",
        layout: casme2::RAW,
        sample_count: 246,
        scores: [
            [(56.91, 0.5878), (58.94, 0.6045), (58.54, 0.5983)],
            [(55.69, 0.5545), (57.72, 0.5779), (58.94, 0.5762)],
            [(52.85, 0.5110), (53.66, 0.5183), (54.88, 0.5355)],
            [(58.54, 0.5923), (62.20, 0.6304), (62.20, 0.6171)],
            [(59.35, 0.5871), (56.10, 0.5549), (56.50, 0.5576)],
            [(59.76, 0.6012), (58.54, 0.5850), (58.13, 0.5827)],
        ],
    },
];

impl PublishedResults {
    /// Returns accuracy and F-measure as fractions, if the paper reports them for `levels` and `amplify`.
    pub(crate) fn find_scores(&self, levels: &[usize], amplify: f32) -> Option<(f64, f64)> {
        let row = LEVEL_SETS.iter().position(|set| *set == levels)?;
        let (percent, f_measure) = self.scores[row][AMPLIFICATIONS.iter().position(|&alpha| alpha == amplify)?];
        Some((percent / 100.0, f_measure))
    }
}

/// The 1,029 settings behind Figures 3 to 5.
pub(crate) fn build_figure_ranges() -> SweepRanges {
    SweepRanges { level_sets: vec![vec![2], vec![3], vec![4]], amplifications: vec![0.0], ..build_table_ranges() }
}

/// The settings behind Tables 1 and 2: 343 for each of their 18 cells.
pub(crate) fn build_table_ranges() -> SweepRanges {
    SweepRanges {
        level_sets: LEVEL_SETS.map(Vec::from).into(),
        amplifications: AMPLIFICATIONS.into(),
        columns: (4..=10).collect(),
        rows: (6..=12).collect(),
        bins: (4..=10).collect(),
    }
}

/// Lists the differences between `study` and the published experiment. `published` has the paper's results on the same
/// dataset.
pub(crate) fn list_comparability_warnings(
    dataset: &Dataset,
    study: &Study,
    ranges: &SweepRanges,
    published: Option<&PublishedResults>,
) -> Vec<String> {
    let (layout, sample_count) = (dataset.layout, study.labels.input_indices.len());
    let is_standard = dataset.task == Task::Standard && dataset.classes.is_empty();
    let data_warning = match published {
        Some(published) if (published.layout, published.sample_count) == (layout, sample_count) && is_standard => {
            format!(
                "The layout and the {sample_count} clips match the paper's {}. morf can't tell whether the frames are the originals; with any others, the figures say nothing about the published ones.",
                published.name
            )
        }
        _ => {
            let published_datasets: Vec<_> = PUBLISHED
                .iter()
                .map(|results| format!("{} clips of {}", results.sample_count, results.layout))
                .collect();
            format!(
                "These figures are not comparable with the published ones: this is {sample_count} clips of {layout}, and the paper used the standard task on {}.",
                published_datasets.join(" and ")
            )
        }
    };
    let published_ranges = build_table_ranges();
    let is_narrowed = (&ranges.columns, &ranges.rows, &ranges.bins)
        != (&published_ranges.columns, &published_ranges.rows, &published_ranges.bins);
    let search_warning = is_narrowed.then(|| {
        "The grids and bins searched differ from the paper's 343 a cell, and the optimistic figures depend on them."
            .into()
    });
    [data_warning].into_iter().chain(search_warning).collect()
}
