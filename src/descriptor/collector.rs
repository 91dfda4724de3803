//! Runs several descriptors on one pass over a clip.

use anyhow::{Context, Result};

use super::Descriptor;
use crate::action_units::{Coding, code_between_frames};
use crate::face::{CropSink, FaceLandmarker, FaceMap, SinkGroup};
use crate::frames::Span;
use crate::imgproc::{Field, Size};
use crate::measurement::ClipSeriesSink;

#[derive(Default)]
pub struct Description {
    pub features: Vec<f32>,
    /// The MOR pair of each pyramid level, if a descriptor computes them.
    pub pairs: Vec<(usize, Field)>,
    /// The other descriptors' displacement fields in crop pixels, by descriptor name.
    pub displacements: Vec<(&'static str, Field)>,
    /// Present if it was requested, or if a descriptor needs it.
    pub coding: Option<Coding>,
}

impl Description {
    pub(super) fn add_displacement(&mut self, name: &'static str, displacement: Field) -> &Field {
        &self.displacements.push_mut((name, displacement)).1
    }
}

/// The state of one descriptor on one clip.
pub trait Collector {
    fn list_sinks(&mut self) -> Vec<&mut dyn CropSink>;
    /// Returns the features, and adds any intermediate fields to the `description`.
    fn finish(
        self: Box<Self>,
        face_map: &FaceMap,
        landmarker: &FaceLandmarker,
        description: &mut Description,
    ) -> Result<Vec<f32>>;
}

/// A collector that computes its features from its `sinks`, once those have had their crops.
pub(crate) fn create_collector<'a, G: SinkGroup + 'a>(
    sinks: G,
    finish: impl FnOnce(G, &FaceMap, &FaceLandmarker, &mut Description) -> Result<Vec<f32>> + 'a,
) -> Box<dyn Collector + 'a> {
    struct ClosureCollector<G, F>(G, F);
    impl<G: SinkGroup, F: FnOnce(G, &FaceMap, &FaceLandmarker, &mut Description) -> Result<Vec<f32>>> Collector
        for ClosureCollector<G, F>
    {
        fn list_sinks(&mut self) -> Vec<&mut dyn CropSink> {
            self.0.list_sinks()
        }

        fn finish(
            self: Box<Self>,
            face_map: &FaceMap,
            landmarker: &FaceLandmarker,
            description: &mut Description,
        ) -> Result<Vec<f32>> {
            (self.1)(self.0, face_map, landmarker, description)
        }
    }
    Box::new(ClosureCollector(sinks, finish))
}

/// The sinks of all descriptors of one clip.
pub(crate) struct ClipDescriber<'a> {
    span: Span,
    pub collectors: Vec<Box<dyn Collector + 'a>>,
    series: Option<ClipSeriesSink>,
}

impl<'a> ClipDescriber<'a> {
    pub(crate) fn new(descriptors: &'a [Descriptor], span: Span, crop_size: Size, with_coding: bool) -> Self {
        let methods = descriptors.iter().map(Descriptor::method);
        let needs_coding = with_coding || methods.clone().any(|method| method.needs_coding());
        let collectors = methods.map(|method| method.create_collector(span, crop_size)).collect();
        Self { span, collectors, series: needs_coding.then(|| ClipSeriesSink::up_to_apex(span)) }
    }

    pub(crate) fn finish(self, face_map: &FaceMap, landmarker: &FaceLandmarker) -> Result<Description> {
        let [onset, apex, _] = self.span.frames();
        let code_series = |series: ClipSeriesSink| {
            code_between_frames(&series.samples, onset, apex)
                .context("the clip is too short to estimate its action units")
        };
        let mut description =
            Description { coding: self.series.map(code_series).transpose()?, ..Description::default() };
        for collector in self.collectors {
            let features = collector.finish(face_map, landmarker, &mut description)?;
            description.features.extend(features);
        }
        Ok(description)
    }
}

impl SinkGroup for ClipDescriber<'_> {
    fn list_sinks(&mut self) -> Vec<&mut dyn CropSink> {
        self.collectors
            .iter_mut()
            .flat_map(|collector| collector.list_sinks())
            .chain(self.series.list_sinks())
            .collect()
    }
}
