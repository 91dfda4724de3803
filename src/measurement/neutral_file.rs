//! Observes the neutral face in an image or a video that the user names.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use image::GrayImage;

use crate::dataset::{FrameSource, is_image};
use crate::face::{
    FaceSampler, FaceSelector, FaceTracker, FrameAction, FrameSink, LandmarkObservation, Subject, TrackedFrame,
    compute_observation_interval,
};
use crate::frames::{Frame, ImageFileDecoder, Reader, ReaderOptions};
use crate::imgproc::math::max_non_negative;
use crate::imgproc::{Plane, Rect};

/// Only this much of a neutral video is used.
const MAX_DURATION_S: f64 = 10.0;

/// Observes the landmarks in every `interval`th frame.
struct ObservationCollector {
    interval: u64,
    observations: Vec<Arc<LandmarkObservation>>,
}

impl FrameSink for ObservationCollector {
    fn select_action(&mut self, number: u64, _: &mut Reader) -> Result<FrameAction> {
        Ok(if number.saturating_sub(1).is_multiple_of(self.interval) {
            FrameAction::Track
        } else {
            FrameAction::JumpTo(number + 1)
        })
    }

    fn push_tracked(&mut self, frame: &TrackedFrame, sampler: &mut FaceSampler) -> Result<()> {
        self.observations.extend(sampler.observe(frame)?);
        Ok(())
    }
}

/// At least one observation. Of several faces in the file, the subject's has the same index as in the `recording`.
pub(super) fn observe_neutral_file(
    path: &Path,
    recording: &mut Reader,
    tracker: &mut FaceTracker,
) -> Result<Vec<Arc<LandmarkObservation>>> {
    let mut reader = match is_image(path) {
        true => Reader::open(
            FrameSource::Memory([load_image(path)?].into()),
            ReaderOptions { fps: Some(1.0), ..Default::default() },
        )?,
        false => Reader::open(FrameSource::Video(path.into()), ReaderOptions::default())?,
    };
    let (landmarker, framing) = (tracker.landmarker(), tracker.subject().framing);
    let mut observe = |selector| -> Result<_> {
        let fps = reader.fps_between(1, 1);
        let mut collector =
            ObservationCollector { interval: compute_observation_interval(fps), observations: Vec::new() };
        let (mut file_tracker, last_frame) =
            (FaceTracker::new(landmarker, Subject::new(framing, selector)), (MAX_DURATION_S * fps) as u64);
        file_tracker.track(&mut reader, 1..=last_frame, last_frame, &mut collector)?;
        ensure!(!collector.observations.is_empty(), "found no face there");
        Ok((collector.observations, file_tracker.subject().selection().map_or(1, |selection| selection.faces)))
    };
    let (observations, face_count) = observe(FaceSelector::Largest)?;
    if face_count == 1 {
        return Ok(observations);
    }
    let first_frame = recording.source().find_frame_from(0).unwrap_or_default();
    let mut first_only = ObservationCollector { interval: 1, observations: Vec::new() };
    tracker.track(recording, first_frame..=first_frame, u64::MAX, &mut first_only)?;
    let selection = tracker.subject().selection().filter(|selection| selection.faces == face_count);
    let selection = selection
        .with_context(|| format!("it shows {face_count} faces, unlike the recording: crop it to the person"))?;
    Ok(observe(NonZeroUsize::new(selection.person).into())?.0)
}

/// Scales the image to the full 8-bit range, of which a deeper image may use only a part.
fn load_image(path: &Path) -> Result<GrayImage> {
    let (mut decoder, mut pixels) = (ImageFileDecoder::default(), Plane::default());
    let size = decoder.load(path.into())?.size();
    decoder.read(Rect::from_size(size), &mut pixels)?;
    let gain = 255.0 / max_non_negative(pixels.pixels()).max(1.0);
    let get_pixel = |x: u32, y: u32| [(gain * pixels.at(x as usize, y as usize)) as u8].into();
    Ok(GrayImage::from_fn(size.width as u32, size.height as u32, get_pixel))
}
