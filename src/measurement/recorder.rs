//! Measures a whole recording, as a sink of the face tracker.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use anyhow::{Context, Result, anyhow, ensure};

use super::builder::{BuilderInput, SeriesBuilder};
use super::duplicates::DuplicateDetector;
use super::gap::consolidate_gaps;
use super::neutral_file::observe_neutral_file;
use super::{
    FaceSeries, FrameContent, FrameStatus, Gap, GapReason, LandmarkRefiner, MeasurementExtractor, SeriesMetadata,
};
use crate::dataset::FrameSource;
use crate::face::{
    CropImages, FaceMap, FaceSampler, FaceTracker, FrameAction, FrameSink, LandmarkObservation, TrackedFrame,
    UntrackedFrame, compute_observation_interval,
};
use crate::frames::Reader;
use crate::imgproc::math::correlation;
use crate::io::RecordWriter;

/// Missing frame files are bridged up to this duration; a longer gap ends the segment.
const MAX_BRIDGED_GAP_S: f64 = 0.1;
/// A blink can fall between the tracker's keyframes. So the mesh also runs when the eye region's correlation with the
/// last observation is below this, but at most once in `MIN_OBSERVATION_INTERVAL_S`.
const MIN_EYE_CORRELATION: f32 = 0.97;
const MIN_OBSERVATION_INTERVAL_S: f64 = 0.025;
/// The capacity of the queue between the tracker's thread and the builder's.
const QUEUE_LENGTH: usize = 32;

/// The eye region as of the last observation.
struct EyeRegion {
    /// Into the crop at half resolution.
    pixel_indices: Vec<usize>,
    pixels: Vec<f32>,
    frame: u64,
    time: f64,
}

impl EyeRegion {
    fn new(face_map: &FaceMap) -> Self {
        let mask = face_map.eye_mask(2);
        let pixel_indices = (0..mask.pixels().len()).filter(|&index| mask.pixels()[index] > 0.5).collect();
        Self { pixel_indices, pixels: Vec::new(), frame: 0, time: f64::NEG_INFINITY }
    }

    fn extract_pixels(&self, image: &CropImages) -> Vec<f32> {
        self.pixel_indices.iter().map(|&index| image.half.pixels()[index]).collect()
    }

    fn has_changed(&self, image: &CropImages, time: f64) -> bool {
        time - self.time >= MIN_OBSERVATION_INTERVAL_S
            && (self.pixels.is_empty() || correlation(&self.pixels, &self.extract_pixels(image)) < MIN_EYE_CORRELATION)
    }
}

struct Recorder<'a> {
    send: &'a mut dyn FnMut(BuilderInput) -> Result<()>,
    duplicates: DuplicateDetector,
    /// Present during a segment.
    eye_region: Option<EyeRegion>,
    first_face_map: Option<FaceMap>,
    first_observation: Option<Arc<LandmarkObservation>>,
}

impl Recorder<'_> {
    /// Ends the segment, after any pending duplicates.
    fn end_segment(&mut self) -> Result<()> {
        self.eye_region = None;
        (self.send)(BuilderInput::Frames(self.duplicates.flush()))
    }
}

impl FrameSink for Recorder<'_> {
    fn select_action(&mut self, number: u64, reader: &mut Reader) -> Result<FrameAction> {
        let next_present = reader.source().find_frame_from(number).unwrap_or(number);
        let max_bridged_count = (MAX_BRIDGED_GAP_S * reader.fps_between(number, number)) as u64;
        if next_present - number > if self.eye_region.is_some() { max_bridged_count } else { 0 } {
            self.end_segment()?;
            (self.send)(BuilderInput::Gap(Gap {
                first: number,
                last: next_present - 1,
                reason: GapReason::MissingFrames,
            }))?;
            return Ok(FrameAction::JumpTo(next_present));
        }
        if self.eye_region.is_some()
            && let Some((frame, time)) = reader.seek(number)?
            && self.duplicates.check_duplicate(frame, number, time)?
        {
            return Ok(FrameAction::SkipDuplicate);
        }
        Ok(FrameAction::Track)
    }

    fn push_tracked(&mut self, frame: &TrackedFrame, sampler: &mut FaceSampler) -> Result<()> {
        let &TrackedFrame { number, time, to_frame, roi, .. } = frame;
        let fps = sampler.reader.fps_between(number, number);
        let eye_region = match &mut self.eye_region {
            Some(eye_region) => eye_region,
            None => {
                let face_map = frame.create_face_map();
                self.first_face_map.get_or_insert_with(|| face_map.clone());
                let eye_region = EyeRegion::new(&face_map);
                (self.send)(BuilderInput::Segment { face_map, fps })?;
                self.eye_region.insert(eye_region)
            }
        };
        let mut image = CropImages::default();
        sampler.crop(frame, MeasurementExtractor::INPUT_RESOLUTION, &mut image)?;
        let duplicates = self.duplicates.set_reference(sampler.reader.seek_existing(number)?.0, roi, time)?;
        (self.send)(BuilderInput::Frames(duplicates))?;

        // With `--face none` the tracker has no keyframes, so observations are scheduled here.
        let is_scheduled = !frame.has_landmarks() && number - eye_region.frame >= compute_observation_interval(fps);
        let mut observation = None;
        if frame.is_keyframe() || is_scheduled || eye_region.has_changed(&image, time) {
            observation = sampler.observe(frame)?;
            (eye_region.pixels, eye_region.frame, eye_region.time) = (eye_region.extract_pixels(&image), number, time);
            self.first_observation = self.first_observation.take().or(observation.clone());
        }
        let visible_region = frame.visible_region.clone();
        (self.send)(BuilderInput::Crop { number, time, image, visible_region, to_frame, observation })
    }

    fn push_untracked(&mut self, frame: UntrackedFrame, _: &mut FaceSampler) -> Result<()> {
        self.end_segment()?;
        let content = FrameContent::Unmeasured(GapReason::Lost(frame.failure));
        (self.send)(BuilderInput::Frames(vec![FrameStatus { number: frame.number, time: frame.time, content }]))
    }
}

/// Tracks the subject through all frames of the `reader`, and writes the series to the `writer`.
///
/// A `neutral_file` shows the subject's neutral face, which then is the reference for landmark refinement.
pub(crate) fn measure_recording(
    reader: &mut Reader,
    tracker: &mut FaceTracker,
    neutral_file: Option<&Path>,
    writer: RecordWriter,
) -> Result<FaceSeries> {
    if let FrameSource::Directory(directory) = reader.source() {
        let step = directory.median_step();
        ensure!(
            step == 1,
            "the frames' numbers go up by {step}, so they may be times; number the files 1, 2, 3 and so on"
        );
    }
    let describe_neutral = || format!("can't use the neutral {}", neutral_file.unwrap_or(Path::new("")).display());
    let neutral = neutral_file.map(|path| observe_neutral_file(path, reader, tracker)).transpose();
    let neutral = neutral.with_context(describe_neutral)?.unwrap_or_default();
    let reference = neutral.get(neutral.len() / 2);
    let refiner = reference.map(|observation| LandmarkRefiner::new(observation));
    let neutral_landmarks =
        refiner.iter().flat_map(|refiner| neutral.iter().map(|observation| refiner.refine(observation))).collect();

    let (mut builder, has_worker) = (SeriesBuilder::new(writer, refiner), reader.worker_count > 0);
    let first_frame = reader.source().find_frame_from(0).unwrap_or_default();
    let mut record = |send: &mut dyn FnMut(BuilderInput) -> Result<()>| -> Result<SeriesMetadata> {
        let duplicates = DuplicateDetector::default();
        let mut recorder =
            Recorder { send, duplicates, eye_region: None, first_face_map: None, first_observation: None };
        let end_frame = tracker.track(reader, first_frame..=u64::MAX, u64::MAX, &mut recorder)?;
        recorder.end_segment()?;
        // By now the tracker knows the subject in many poses and expressions.
        if let Some((neutral, first)) = reference.zip(recorder.first_observation.as_ref())
            && !tracker.is_subject(neutral, first)
        {
            let error = anyhow!(
                "its face doesn't match the recording's, because the person, the light or the pose differs; give each \
                 recording its own in a `neutral` column, or name seconds of the recording"
            );
            return Err(error.context(describe_neutral()));
        }
        let cut_off_warning = recorder.first_face_map.and_then(|face_map| face_map.cut_off_warning());
        Ok(SeriesMetadata {
            times: reader.times(),
            player_times: reader.player_times(),
            first_frame,
            last_frame: end_frame.unwrap_or_default().saturating_sub(1),
            copied_fraction: recorder.duplicates.copied_fraction(),
            selection: tracker.subject().selection(),
            warnings: [
                reader.list_warnings(),
                Vec::from_iter(reader.truncation_warning()),
                tracker.subject().list_warnings(),
                Vec::from_iter(cut_off_warning),
            ]
            .concat(),
            ..SeriesMetadata::default()
        })
    };
    let metadata = match has_worker {
        false => record(&mut |input| builder.push(input))?,
        true => std::thread::scope(|scope| {
            let (sender, inputs) = sync_channel(QUEUE_LENGTH);
            let worker = scope.spawn(|| inputs.into_iter().try_for_each(|input| builder.push(input)));
            let recorded = record(&mut move |input| sender.send(input).map_err(|_| anyhow!("the builder has failed")));
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(recorded)
        })?,
    };
    let (writer, leading_frames, gaps) = builder.finish()?;
    let gaps = consolidate_gaps(gaps, metadata.times.frames_before_gaps());
    FaceSeries::open(writer.finish(&SeriesMetadata { leading_frames, gaps, neutral_landmarks, ..metadata })?)
}
