//! Collects what `show` draws: each stage's result for one clip, or every clip's crop.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::timing::{LocatedClip, TimingPolicy};
use super::{Batch, ClipStages, ClipState, RecordingHandle, Runner};
use crate::action_units::Coding;
use crate::dataset::{Dataset, Sample};
use crate::descriptor::{ClipDescriber, Descriptor, Morf};
use crate::face::{self, Crop, CropImages, CropSink, LandmarkObservation, Resolution, TrackedClip};
use crate::features::Extraction;
use crate::frames::Span;
use crate::imgproc::{Affine, Field, Plane, Point, Rect, Size, resize};
use crate::measurement::{ClipSeriesSink, locate_landmarks};
use crate::motion::riesz::RieszPyramid;
use crate::spotting::DisplacementCurve;

pub(crate) struct StageResults {
    pub title: String,
    pub settings: Morf,
    pub span: Span,
    /// The onset frame, with the landmarks, the anchors and the corners of the face box in it.
    pub frame: Plane,
    pub landmarks: Vec<Point>,
    pub anchors: Vec<Point>,
    pub corners: [Point; 4],
    pub onset_crop: Plane,
    pub apex_crop: Plane,
    pub pyramid: RieszPyramid,
    pub mask: Plane,
    pub pairs: Vec<Field>,
    pub coding: Coding,
    /// Of the coding's displacements, in crop pixels.
    pub landmark_positions: Vec<Point>,
    /// Frames, and the RMS displacement in IPD.
    pub displacement_curve: Vec<(f64, f32)>,
}

/// A clip's crop at its apex.
pub(crate) struct Thumbnail {
    pub size: Size,
    /// Row-major: the grey level, and whether it is on the face. A contact sheet has thousands of thumbnails.
    pub pixels: Vec<(u8, bool)>,
}

/// Stores the crop of one frame. It requests all earlier frames too, so that it fails where extraction would.
struct SnapshotSink {
    frame: u64,
    resolution: Resolution,
    image: CropImages,
    to_frame: Affine,
    observation: Option<Arc<LandmarkObservation>>,
}

impl SnapshotSink {
    fn new(frame: u64, resolution: Resolution) -> Self {
        Self { frame, resolution, image: CropImages::default(), to_frame: Affine::IDENTITY, observation: None }
    }
}

impl CropSink for SnapshotSink {
    fn resolution(&self) -> Option<Resolution> {
        Some(self.resolution)
    }

    fn last_frame(&self) -> u64 {
        self.frame
    }

    fn requests_frame(&self, number: u64) -> bool {
        number <= self.frame
    }

    fn requires_frame(&self, number: u64) -> bool {
        number == self.frame
    }

    fn requests_observation(&self, number: u64) -> bool {
        number == self.frame && self.resolution == Resolution::Both
    }

    fn push(&mut self, crop: &Crop) -> Result<()> {
        if crop.number == self.frame {
            (self.image, self.to_frame, self.observation) =
                (crop.image.clone(), crop.to_frame, crop.observation.cloned());
        }
        Ok(())
    }
}

pub(crate) fn create_thumbnails(
    dataset: &Dataset,
    settings: &Extraction,
    max_size: Size,
    runner: &Runner,
) -> Result<Batch<Thumbnail>> {
    let stages = ClipStages {
        locate: &|_, clip, recording| TimingPolicy::for_training(settings.apex).locate_clip(clip, recording),
        measure: &|_, clip, recording, located| {
            let TrackedClip { sinks: apex, face_map, .. } =
                clip.track(recording, located.span, |span| SnapshotSink::new(span.frames()[1], Resolution::Half))?;
            let size = face_map.size().scaled_to_fit(max_size);
            let [crop, mask] = [&apex.image.half, &face_map.mask(2)].map(|plane| resize(plane, size));
            Ok(Thumbnail {
                size,
                pixels: size.positions().map(|(x, y)| (crop.at(x, y) as u8, mask.at(x, y) > 0.5)).collect(),
            })
        },
    };
    runner.process_clips(&Vec::from_iter(&dataset.samples), |_| settings.face, stages)
}

/// Includes the stages of the MORF descriptor if `morf` is given.
pub(crate) fn collect_stage_results(
    sample: &Sample,
    framing: face::Framing,
    policy: TimingPolicy,
    morf: Option<&Morf>,
    runner: &Runner,
) -> Result<Batch<StageResults>> {
    let descriptor = morf.cloned().map(Descriptor::Morf);
    let measure = |_, clip: &mut ClipState, recording: &mut RecordingHandle, LocatedClip { span, coding }| {
        // A clip that consists of key frames has no curve.
        let present_count =
            (span.start..=span.apex).filter(|&number| recording.source.has_frame(number)).count() as u64;
        let has_curve = 2 * present_count > span.apex - span.start;
        let TrackedClip { span, sinks: ((onset, apex), (describer, series)), face_map, .. } =
            clip.track(recording, span, |span| {
                let [onset, apex] = [0, 1].map(|index| SnapshotSink::new(span.frames()[index], Resolution::Both));
                let series = has_curve.then(|| ClipSeriesSink::up_to_offset(Span { onset: span.start, ..span }));
                ((onset, apex), (ClipDescriber::new(descriptor.as_slice(), span, framing.size, true), series))
            })?;
        let description = describer.finish(&face_map, clip.tracker.landmarker())?;
        let ((onset_frame, _), mut frame) = (recording.open_reader()?.seek_existing(onset.frame)?, Plane::default());
        onset_frame.read(Rect::from_size(onset_frame.size()), &mut frame)?;
        let landmarks = onset
            .observation
            .as_ref()
            .map(|observation| &observation.landmarks)
            .filter(|_| framing.mode == face::Mode::Track);
        let (levels, pairs): (Vec<_>, _) = description.pairs.into_iter().unzip();
        Ok(StageResults {
            title: format!("{}   {}", sample.id, sample.label),
            settings: morf.cloned().unwrap_or_default(),
            span,
            frame,
            landmarks: landmarks.map(|landmarks| landmarks.points.clone()).unwrap_or_default(),
            anchors: landmarks.map(|landmarks| landmarks.anchors().into()).unwrap_or_default(),
            corners: framing.size.corners().map(|corner| onset.to_frame.apply(corner)),
            pyramid: RieszPyramid::from_crop(&apex.image, &levels),
            onset_crop: onset.image.full,
            apex_crop: apex.image.full,
            mask: face_map.mask(1),
            pairs,
            displacement_curve: series.map(|series| DisplacementCurve::new(&series.samples).points).unwrap_or_default(),
            coding: coding.or(description.coding).context("the clip has no coding")?,
            landmark_positions: locate_landmarks(&face_map),
        })
    };
    let stages = ClipStages { locate: &|_, clip, recording| policy.locate_clip(clip, recording), measure: &measure };
    runner.process_clips(&[sample], |_| framing, stages)
}
