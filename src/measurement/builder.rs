//! Turns the recorder's crops into the stored samples of a series.

use std::sync::Arc;

use anyhow::Result;

use super::{
    FaceSample, FrameContent, FrameStatus, Gap, GapReason, LandmarkRefiner, MeasurementExtractor, SampleMetadata,
};
use crate::face::{Crop, CropImages, FaceMap, LandmarkObservation, VisibleRegion};
use crate::imgproc::Affine;
use crate::io::RecordWriter;

/// The builder's input, in frame order. It borrows nothing, so the builder can run on another thread.
pub(super) enum BuilderInput {
    /// A segment starts, within which the face is tracked without interruption.
    Segment {
        face_map: FaceMap,
        fps: f64,
    },
    Crop {
        number: u64,
        time: f64,
        image: CropImages,
        visible_region: VisibleRegion,
        to_frame: Affine,
        observation: Option<Arc<LandmarkObservation>>,
    },
    /// Duplicate or unmeasured frames.
    Frames(Vec<FrameStatus>),
    Gap(Gap),
}

struct Segment {
    extractor: MeasurementExtractor,
    face_map: FaceMap,
    /// Its first frame, and the IPD in frame pixels there.
    start: Option<(u64, f32)>,
    has_sample: bool,
}

pub(super) struct SeriesBuilder {
    writer: RecordWriter,
    /// The refiner for the first segment. Each later segment inherits it.
    refiner: Option<LandmarkRefiner>,
    segment: Option<Segment>,
    /// The frames of the sample that is being accumulated.
    pending_frames: Vec<FrameStatus>,
    /// It is written once the next sample exists, since frames may still be added to it.
    latest: Option<(FaceSample, SampleMetadata)>,
    leading_frames: Vec<FrameStatus>,
    gaps: Vec<Gap>,
}

impl SeriesBuilder {
    /// Without a `refiner`, the first observation becomes the reference for landmark refinement.
    pub(super) fn new(writer: RecordWriter, refiner: Option<LandmarkRefiner>) -> Self {
        let (pending_frames, leading_frames, gaps) = Default::default();
        Self { writer, refiner, segment: None, pending_frames, latest: None, leading_frames, gaps }
    }

    pub(super) fn push(&mut self, input: BuilderInput) -> Result<()> {
        match input {
            BuilderInput::Segment { face_map, fps } => {
                let refiner = self.end_segment().or(self.refiner.take());
                let extractor = MeasurementExtractor::new(&face_map, fps, refiner);
                self.segment = Some(Segment { extractor, face_map, start: None, has_sample: false });
            }
            BuilderInput::Crop { number, time, ref image, ref visible_region, to_frame, ref observation } => {
                self.push_crop(&Crop {
                    number,
                    time,
                    image,
                    visible_region,
                    to_frame,
                    observation: observation.as_ref(),
                })?;
            }
            BuilderInput::Frames(frames) if self.pending_frames.is_empty() => self.attach_frames(frames),
            BuilderInput::Frames(frames) => self.pending_frames.extend(frames),
            BuilderInput::Gap(gap) => self.gaps.push(gap),
        }
        Ok(())
    }

    fn attach_frames(&mut self, frames: Vec<FrameStatus>) {
        self.latest.as_mut().map_or(&mut self.leading_frames, |(_, metadata)| &mut metadata.frames).extend(frames);
    }

    /// The last frames of a segment share its last sample, if it has one. Returns the segment's refiner.
    fn end_segment(&mut self) -> Option<LandmarkRefiner> {
        let (segment, mut frames) = (self.segment.take()?, std::mem::take(&mut self.pending_frames));
        for frame in frames.iter_mut().filter(|frame| !segment.has_sample && frame.gap_reason().is_none()) {
            frame.content = FrameContent::Unmeasured(GapReason::SegmentTooShort);
        }
        self.attach_frames(frames);
        segment.extractor.refiner
    }

    fn push_crop(&mut self, crop: &Crop) -> Result<()> {
        let Some(Segment { extractor, face_map, start, has_sample }) = &mut self.segment else { return Ok(()) };
        let interpupillary_vector = face_map.pupil_distance() * crop.to_frame.x_axis;
        let (segment_start, start_ipd_px) = *start.get_or_insert((crop.number, interpupillary_vector.norm()));
        self.pending_frames.push(FrameStatus { number: crop.number, time: crop.time, content: FrameContent::New });
        let Some(sample) = extractor.push(crop) else { return Ok(()) };
        *has_sample = true;
        let centre = crop.to_frame.apply(face_map.size().corners()[2] / 2.0);
        let metadata = SampleMetadata {
            frames: std::mem::take(&mut self.pending_frames),
            segment_start,
            interpupillary_vector,
            centre,
            centre_ipd: centre / start_ipd_px,
            landmark_positions: extractor
                .landmark_positions()
                .iter()
                .map(|&point| crop.to_frame.apply(point))
                .collect(),
        };
        self.write_latest()?;
        self.latest = Some((sample, metadata));
        Ok(())
    }

    fn write_latest(&mut self) -> Result<()> {
        let Some(record) = self.latest.take() else { return Ok(()) };
        self.gaps.extend(find_gaps(&record.1.frames));
        self.writer.push(&record)
    }

    /// Returns the writer, the frames before the first sample, and the gaps in any order.
    pub(super) fn finish(mut self) -> Result<(RecordWriter, Vec<FrameStatus>, Vec<Gap>)> {
        self.end_segment();
        self.write_latest()?;
        self.gaps.extend(find_gaps(&self.leading_frames));
        Ok((self.writer, self.leading_frames, self.gaps))
    }
}

fn find_gaps(frames: &[FrameStatus]) -> Vec<Gap> {
    let mut gaps = Vec::new();
    let to_gap =
        |frame: &FrameStatus| Some(Gap { first: frame.number, last: frame.number, reason: frame.gap_reason()? });
    frames.iter().filter_map(to_gap).for_each(|gap| gap.merge_into(&mut gaps));
    gaps
}
