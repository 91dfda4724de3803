//! Consumers of a clip's stabilised crops. Crops are streamed, so no clip is held in memory.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{CropImages, FaceMap, LandmarkObservation, Resolution, VisibleRegion, is_observation_frame};
use crate::frames::Span;
use crate::imgproc::Affine;

#[derive(Clone, Copy)]
pub struct Crop<'a> {
    pub number: u64,
    /// Seconds since the recording's first frame.
    pub time: f64,
    pub image: &'a CropImages,
    pub visible_region: &'a VisibleRegion,
    pub to_frame: Affine,
    /// Present if the sink [requested](CropSink::requests_observation) it and the mesh found a face.
    pub observation: Option<&'a Arc<LandmarkObservation>>,
}

pub trait CropSink {
    /// Called once the face is found, before the first crop.
    fn begin(&mut self, _face_map: &FaceMap) {}
    /// `None` if the sink reads no pixels.
    fn resolution(&self) -> Option<Resolution>;
    fn last_frame(&self) -> u64;
    fn requests_frame(&self, number: u64) -> bool;
    /// A required frame that is missing or has no face is replaced by the nearest tracked one.
    fn requires_frame(&self, number: u64) -> bool {
        self.requests_frame(number)
    }
    fn requests_observation(&self, _number: u64) -> bool {
        false
    }
    fn push(&mut self, crop: &Crop) -> Result<()>;
}

/// Any number of sinks that share one pass over a clip.
pub(crate) trait SinkGroup {
    fn list_sinks(&mut self) -> Vec<&mut dyn CropSink>;
}

impl<S: CropSink> SinkGroup for S {
    fn list_sinks(&mut self) -> Vec<&mut dyn CropSink> {
        vec![self]
    }
}

impl SinkGroup for () {
    fn list_sinks(&mut self) -> Vec<&mut dyn CropSink> {
        Vec::new()
    }
}

impl<G: SinkGroup> SinkGroup for Option<G> {
    fn list_sinks(&mut self) -> Vec<&mut dyn CropSink> {
        self.iter_mut().flat_map(G::list_sinks).collect()
    }
}

impl<G: SinkGroup, H: SinkGroup> SinkGroup for (G, H) {
    fn list_sinks(&mut self) -> Vec<&mut dyn CropSink> {
        self.0.list_sinks().into_iter().chain(self.1.list_sinks()).collect()
    }
}

/// Computes a value from each observation of the mesh, about ten times a second from the onset to the offset.
pub(crate) struct ObservationSink<T> {
    span: Span,
    compute_value: fn(&LandmarkObservation) -> T,
    /// With their frame numbers.
    pub values: Vec<(u64, T)>,
}

impl<T> ObservationSink<T> {
    pub(crate) fn new(span: Span, compute_value: fn(&LandmarkObservation) -> T) -> Self {
        Self { span, compute_value, values: Vec::new() }
    }

    /// At least one value, starting with that of the neutral face.
    pub(crate) fn into_values_from_onset(self) -> Result<Vec<T>> {
        let Span { onset, offset, is_reversed, .. } = self.span;
        ensure!(!self.values.is_empty(), "the face mesh found no face in frames {onset} to {offset}");
        let values = self.values.into_iter().map(|(_, value)| value);
        Ok(if is_reversed { values.rev().collect() } else { values.collect() })
    }
}

impl<T> CropSink for ObservationSink<T> {
    fn resolution(&self) -> Option<Resolution> {
        None
    }

    fn last_frame(&self) -> u64 {
        self.span.offset
    }

    fn requests_frame(&self, number: u64) -> bool {
        let Span { onset, apex, offset, .. } = self.span;
        number == onset
            || number == apex
            || ((onset..=offset).contains(&number) && is_observation_frame(self.span, number))
    }

    fn requires_frame(&self, _: u64) -> bool {
        false
    }

    fn requests_observation(&self, _: u64) -> bool {
        true
    }

    fn push(&mut self, crop: &Crop) -> Result<()> {
        self.values.extend(crop.observation.map(|observation| (crop.number, (self.compute_value)(observation))));
        Ok(())
    }
}
