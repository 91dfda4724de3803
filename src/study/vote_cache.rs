//! Caches each clip's orientation votes in memory, so that evaluating a setting only computes its histograms.

use anyhow::Result;
use ndarray::Array2;

use super::SweepRanges;
use crate::dataset::Dataset;
use crate::descriptor::{Morf, Votes, morf};
use crate::evaluation::{self, LeakageCheck};

use crate::features::{self, Row, SkippedClip};
use crate::imgproc::Size;
use crate::io::compute_fingerprint;
use crate::motion::MorPairs;
use crate::pipeline::timing::TimingPolicy;
use crate::pipeline::{ClipStages, Runner};

pub(crate) struct VoteCache {
    pub rows: Vec<Row>,
    pub skipped: Vec<SkippedClip>,
    levels: Vec<usize>,
    amplifications: Vec<f32>,
    /// Indexed by clip, level and amplification.
    votes: Vec<Vec<Vec<Votes>>>,
}

impl VoteCache {
    pub(crate) fn extract(
        dataset: &Dataset,
        settings: &features::Extraction,
        ranges: &SweepRanges,
        runner: &Runner,
    ) -> Result<Self> {
        let mut levels = ranges.level_sets.concat();
        levels.sort_unstable();
        levels.dedup();
        let stages = ClipStages {
            locate: &|_, clip, recording| TimingPolicy::for_training(settings.apex).locate_clip(clip, recording),
            measure: &|index, clip, recording, located| {
                let tracked = clip.track(recording, located.span, |span| {
                    MorPairs::new(&levels, &ranges.amplifications, span, settings.face.size)
                })?;
                let votes: Vec<Vec<_>> = tracked
                    .sinks
                    .finish(&tracked.face_map)
                    .iter()
                    .map(|level| level.iter().map(morf::compute_votes).collect())
                    .collect();
                Ok((
                    Row::from_sample(&dataset.samples[index], tracked.span, recording.source.compute_fingerprint()?),
                    votes,
                ))
            },
        };
        let batch = runner.process_clips(&Vec::from_iter(&dataset.samples), |_| settings.face, stages)?;
        let (rows, votes) = batch.results.into_iter().unzip();
        let cache = Self { rows, skipped: batch.skipped, levels, amplifications: ranges.amplifications.clone(), votes };
        let signatures: Vec<_> = cache.votes.iter().map(|clip| compute_signature(&clip[0][0])).collect();
        LeakageCheck { rows: cache.rows.iter().collect(), values: signatures.iter().map(Into::into).collect() }
            .require_no_leak()?;
        Ok(cache)
    }

    /// Computes the feature columns of pyramid `level` for a `setting` within the sweep's ranges, with one row per
    /// clip.
    pub(crate) fn compute_histograms(&self, level: usize, setting: &Morf) -> Result<Array2<f32>> {
        let level = self.levels.partition_point(|&lower| lower < level);
        let amplification =
            self.amplifications.iter().position(|&amplify| amplify == setting.amplify).unwrap_or_default();
        let values = self.votes.iter().flat_map(|clip| setting.compute_histogram(&clip[level][amplification]));
        Ok(Array2::from_shape_vec((self.rows.len(), setting.grid.area() * setting.bins), values.collect())?)
    }

    /// Hashes every input of a trial other than its setting.
    pub(crate) fn compute_fingerprint(&self, classifier: &evaluation::Hyperparameters) -> Result<String> {
        let names: Vec<_> = self.rows.iter().map(|row| (&row.id, &row.label)).collect();
        let context = serde_json::to_vec(&(crate::VERSION, classifier, names))?;
        let signatures = self.votes.iter().flatten().flatten().flat_map(compute_signature);
        Ok(compute_fingerprint(context.into_iter().chain(signatures.flat_map(f32::to_le_bytes))))
    }
}

/// A coarse histogram that distinguishes the motion of different clips.
fn compute_signature(votes: &Votes) -> Vec<f32> {
    Morf { grid: Size::new(2, 2), bins: 4, ..Default::default() }.compute_histogram(votes)
}
