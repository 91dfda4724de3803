//! From a dataset to its feature table.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::timing::TimingPolicy;
use super::{ClipStages, Runner};
use crate::dataset::{ClipId, Dataset};
use crate::descriptor::{ClipDescriber, Collector, Descriptor};
use crate::features::{
    Columns, Extraction, FeatureMetadata, FeatureTable, Row, RowMetadata, Shard, SourceMetadata, find_common_fps,
};
use crate::frames::Span;
use crate::io::compute_fingerprint;

/// Creates a collector that runs after a clip's descriptors, and adds no features.
pub(crate) type CreateExporter<'a> = &'a (dyn Fn(&ClipId, Span) -> Box<dyn Collector + 'a> + Sync);

#[derive(Clone, Copy, Default)]
pub(crate) struct ExtractOptions<'a> {
    pub shard: Option<Shard>,
    pub create_exporter: Option<CreateExporter<'a>>,
    /// Whether each clip gets a coding, even if no descriptor needs one.
    pub with_coding: bool,
}

#[derive(Serialize, Deserialize)]
struct ClipFeatures {
    span: Span,
    values: Vec<f32>,
    coding: Option<String>,
    recording_fingerprint: String,
}

pub(crate) fn extract<'a>(
    dataset: &Dataset,
    settings: &'a Extraction,
    options: ExtractOptions<'a>,
    runner: &Runner,
) -> Result<FeatureTable> {
    let samples: Vec<_> = Shard::select(options.shard, &dataset.samples).collect();
    // With `refined`, the coders' action units are compared with morf's own.
    let has_refined = settings.descriptors.iter().any(|descriptor| matches!(descriptor, Descriptor::Refined(_)));
    let needs_coding = |index: usize| options.with_coding || (has_refined && samples[index].units.is_some());
    let stages = ClipStages {
        locate: &|_, clip, recording| TimingPolicy::for_training(settings.apex).locate_clip(clip, recording),
        measure: &|index, clip, recording, located| {
            let tracked = clip.track(recording, located.span, |span| {
                let mut describer =
                    ClipDescriber::new(&settings.descriptors, span, settings.face.size, needs_coding(index));
                describer.collectors.extend(options.create_exporter.map(|create| create(&samples[index].id, span)));
                describer
            })?;
            let description = tracked.sinks.finish(&tracked.face_map, clip.tracker.landmarker())?;
            let (coding, recording_fingerprint) =
                (description.coding.map(|coding| coding.to_string()), recording.source.compute_fingerprint()?);
            Ok(ClipFeatures { span: tracked.span, values: description.features, coding, recording_fingerprint })
        },
    };
    let batch = match options.create_exporter {
        // The cache holds no crops.
        Some(_) => runner.process_clips(&samples, |_| settings.face, stages),
        None => runner.process_cached_clips(
            &samples,
            settings.face,
            |index| ("features", settings, needs_coding(index)),
            stages,
        ),
    }?;

    let sample_options = dataset.samples.iter().map(|sample| format!("{:?} {:?};", sample.fps, sample.person));
    let options_fingerprint =
        compute_fingerprint(sample_options.chain([runner.network_id().into()]).flat_map(String::into_bytes));
    let source = SourceMetadata {
        options: options.shard.and(Some(options_fingerprint)),
        ..SourceMetadata::from_dataset(dataset)
    };
    let extracted = || batch.indices.iter().map(|&index| samples[index]).zip(&batch.results);
    let rows = Vec::from_iter(extracted().map(|(sample, ClipFeatures { span, coding, recording_fingerprint, .. })| {
        Row { coding: coding.clone(), ..Row::from_sample(sample, *span, recording_fingerprint.clone()) }
    }));
    let metadata = FeatureMetadata {
        fps: find_common_fps(batch.results.iter().map(|clip| Some(clip.span.fps))),
        unannotated_count: Some(extracted().filter(|(sample, _)| sample.annotations.onset.is_none()).count()),
        shard: options.shard,
        clips: rows
            .iter()
            .zip(&batch.results)
            .map(|(row, clip)| RowMetadata::new(row, (&clip.values).into()))
            .collect(),
        skipped: batch.skipped,
        repairs: batch.repairs,
        ..FeatureMetadata::new(settings, source)
    };
    let values = batch.results.into_iter().flat_map(|clip| clip.values).collect();
    FeatureTable::new(Columns::from_descriptors(&settings.descriptors), rows, values, Some(metadata))
}
