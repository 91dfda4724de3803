//! The one tracking driver. It yields a [`TrackedFrame`] or an [`UntrackedFrame`] for each frame that its sink selects.
//!
//! The tracker advances in steps on a schedule of its own. A frame between two steps is tracked from the preceding
//! step and changes no state, so a frame's result doesn't depend on which other frames were selected.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::identity::Identity;
use super::subject::Enrollment;
use super::track::{FrameContext, Track};
use super::tracked_frame::FacePose;
use super::{
    Cropper, FaceLandmarker, FaceMap, FaceSampler, LandmarkObservation, Mode, RoiPyramid, Subject, TrackedFrame,
    TrackingFailure, UntrackedFrame, VisibleRegion,
};
use crate::frames::{Reader, Span};
use crate::imgproc::Size;

/// The maximum interval between two steps, in seconds.
const STEP_INTERVAL_S: f64 = 0.05;
/// The interval between two scheduled observations of the mesh, in seconds.
const OBSERVATION_INTERVAL_S: f64 = 0.1;
/// Face detection is slow. After `BACKOFF_START_S` without a face, the interval between searches grows by
/// `BACKOFF_RATE` seconds a second, up to `MAX_SEARCH_INTERVAL_S`.
const BACKOFF_START_S: f64 = 0.25;
const BACKOFF_RATE: f64 = 0.125;
const MAX_SEARCH_INTERVAL_S: f64 = 1.0;
/// Every search finds faces down to this fraction of the frame's longer side. Each halving of it costs four times as
/// much, so the first and the second run only once in these numbers of searches.
const MIN_FACE_FRACTION: f32 = 0.11;
const SMALL_FACE_SEARCH_PERIODS: [usize; 2] = [16, 64];
/// Tracking doesn't start on a face of which more than this fraction lies outside the frame.
const MAX_CUT_OFF_FRACTION: f32 = 0.5;
/// The number of frames whose results are kept for later passes over a clip: up to about 40 MB.
const CLIP_HISTORY_LENGTH: usize = 600;

pub enum FrameAction {
    Track,
    /// Track the frame only if it is one of the tracker's steps.
    TrackIfStep,
    /// The frame repeats the previous one, so it can't be a step.
    SkipDuplicate,
    /// Continue at this later frame.
    JumpTo(u64),
}

pub trait FrameSink {
    /// Called before frame `number` is tracked.
    fn select_action(&mut self, _number: u64, _reader: &mut Reader) -> Result<FrameAction> {
        Ok(FrameAction::Track)
    }

    fn push_tracked(&mut self, frame: &TrackedFrame, sampler: &mut FaceSampler) -> Result<()>;

    fn push_untracked(&mut self, _frame: UntrackedFrame, _sampler: &mut FaceSampler) -> Result<()> {
        Ok(())
    }
}

type FrameResult = Result<TrackedFrame, UntrackedFrame>;

fn compute_step_interval(fps: f64) -> u64 {
    ((STEP_INTERVAL_S * fps) as u64).max(1)
}

/// In frames; a multiple of the step interval.
pub(crate) fn compute_observation_interval(fps: f64) -> u64 {
    let step_interval = compute_step_interval(fps);
    step_interval * ((OBSERVATION_INTERVAL_S * fps / step_interval as f64).round() as u64).max(1)
}

/// A sink that requests observations in these frames shares them with the tracker.
pub(crate) fn is_observation_frame(span: Span, number: u64) -> bool {
    (number - span.start).is_multiple_of(compute_observation_interval(span.fps))
}

/// The search for a face that is not being tracked.
#[derive(Clone, Copy)]
struct Search {
    failure: TrackingFailure,
    start_s: f64,
    next_attempt_s: f64,
    attempt_count: usize,
}

/// The state after a step.
#[derive(Clone, Default)]
struct TrackerState {
    next_step: u64,
    next_observation: u64,
    /// As of the last step that had a face.
    track: Option<Track>,
    search: Option<Search>,
    identity: Option<Rc<Identity>>,
}

pub struct FaceTracker<'a> {
    landmarker: &'a FaceLandmarker,
    pub(super) subject: Subject,
    state: TrackerState,
    /// The latest results by frame number, with the state after each step.
    history: BTreeMap<u64, (FrameResult, Option<TrackerState>)>,
    history_length: usize,
    frame_size: Size,
    /// The factor that scales the frames to the 8-bit intensity range.
    gain: f32,
    pyramid: RoiPyramid,
    cropper: Cropper,
}

impl<'a> FaceTracker<'a> {
    /// For one pass over a recording.
    pub fn new(landmarker: &'a FaceLandmarker, subject: Subject) -> Self {
        Self {
            cropper: Cropper::new(subject.framing.size, 1.0),
            landmarker,
            subject,
            state: TrackerState::default(),
            history: BTreeMap::new(),
            history_length: 1,
            frame_size: Size::default(),
            gain: 1.0,
            pyramid: RoiPyramid::default(),
        }
    }

    /// For several passes from one start frame. Each frame is tracked once, and later passes reuse the result.
    pub(crate) fn with_history(landmarker: &'a FaceLandmarker, subject: Subject) -> Self {
        Self { history_length: CLIP_HISTORY_LENGTH, ..Self::new(landmarker, subject) }
    }

    pub(crate) fn clear_history(&mut self) {
        self.history.clear();
    }

    pub(crate) fn landmarker(&self) -> &'a FaceLandmarker {
        self.landmarker
    }

    pub(crate) fn subject(&self) -> &Subject {
        &self.subject
    }

    /// Whether `observation` matches the subject as tracked so far, or with `--face none`, the `first_observation`.
    pub(crate) fn is_subject(
        &self,
        observation: &LandmarkObservation,
        first_observation: &Arc<LandmarkObservation>,
    ) -> bool {
        self.state.identity.clone().unwrap_or_else(|| Identity::new(first_observation).into()).matches(observation)
    }

    /// Passes the `frames` that the `sink` selects to it. The subject is chosen from frames up to `enrollment_end`.
    ///
    /// Returns the first frame number past the end of the recording, if the range reaches that.
    pub fn track(
        &mut self,
        reader: &mut Reader,
        frames: RangeInclusive<u64>,
        enrollment_end: u64,
        sink: &mut dyn FrameSink,
    ) -> Result<Option<u64>> {
        let (mut number, last) = frames.into_inner();
        if self.history.keys().next() != Some(&number) {
            self.history.clear();
            self.state = TrackerState { next_step: number, next_observation: number, ..TrackerState::default() };
        }
        while number <= last {
            let is_step =
                number == self.state.next_step || self.history.get(&number).is_some_and(|(_, state)| state.is_some());
            match sink.select_action(number, reader)? {
                FrameAction::JumpTo(next) => number = next - 1,
                FrameAction::SkipDuplicate => self.schedule_step(reader, self.state.next_step.max(number + 1)),
                FrameAction::TrackIfStep if !is_step => {}
                FrameAction::Track | FrameAction::TrackIfStep => {
                    let Some(result) = self.track_frame(reader, number, enrollment_end)? else {
                        return Ok(Some(number));
                    };
                    let sampler = &mut FaceSampler {
                        reader,
                        landmarker: self.landmarker,
                        cropper: &mut self.cropper,
                        gain: self.gain,
                    };
                    match result {
                        Ok(frame) => sink.push_tracked(&frame, sampler),
                        Err(frame) => sink.push_untracked(frame, sampler),
                    }?;
                }
            }
            number += 1;
        }
        Ok(None)
    }

    fn schedule_step(&mut self, reader: &Reader, earliest: u64) {
        self.state.next_step = reader.source().find_frame_from(earliest).unwrap_or(u64::MAX);
    }

    /// `None` past the end of the recording.
    fn track_frame(&mut self, reader: &mut Reader, number: u64, enrollment_end: u64) -> Result<Option<FrameResult>> {
        while self.state.next_step <= number {
            let step = self.state.next_step;
            let Some(time) = reader.skip_frame(step)? else { return Ok(None) };
            let pose = self.advance_step(reader, step, time, enrollment_end)?;
            let interval = if pose.is_ok() { compute_step_interval(reader.fps_between(step, step)) } else { 1 };
            self.schedule_step(reader, step + interval);
            if self.history.len() >= self.history_length {
                self.history.pop_first();
            }
            self.history.insert(step, (self.create_result(step, time, pose, true), Some(self.state.clone())));
        }
        if let Some((result, _)) = self.history.get(&number) {
            return Ok(Some(result.clone()));
        }
        let Some(time) = reader.skip_frame(number)? else { return Ok(None) };
        let state = self.history.range(..number).rev().find_map(|(_, (_, state))| state.clone()).unwrap_or_default();
        let pose = match (&state.track, state.search) {
            (_, Some(search)) => Err(search.failure),
            (Some(track), None) => self
                .with_context(reader, &state, number, |context| track.advance(context, false))?
                .map(|track| track.to_pose()),
            (None, None) => self.create_full_frame_pose(reader, number)?,
        };
        let result = self.create_result(number, time, pose, false);
        if self.history.len() < self.history_length {
            self.history.insert(number, (result.clone(), None));
        }
        Ok(Some(result))
    }

    fn create_result(
        &self,
        number: u64,
        time: f64,
        pose: Result<FacePose, TrackingFailure>,
        is_step: bool,
    ) -> FrameResult {
        let pose = pose.map_err(|failure| UntrackedFrame { number, time, failure })?;
        Ok(TrackedFrame::new(number, time, pose, is_step, self.subject.framing.size, self.frame_size))
    }

    /// The pose for `--face none`.
    fn create_full_frame_pose(
        &mut self,
        reader: &mut Reader,
        number: u64,
    ) -> Result<Result<FacePose, TrackingFailure>> {
        if self.frame_size.area() == 0 {
            let (frame, _) = reader.seek_existing(number)?;
            (self.frame_size, self.gain) = (frame.size(), RoiPyramid::from_frame(frame)?.gain());
        }
        Ok(Ok(FacePose::from_whole_frame(self.frame_size, self.subject.framing.size)))
    }

    fn advance_step(
        &mut self,
        reader: &mut Reader,
        number: u64,
        time: f64,
        enrollment_end: u64,
    ) -> Result<Result<FacePose, TrackingFailure>> {
        if self.subject.framing.mode == Mode::None {
            return self.create_full_frame_pose(reader, number);
        }
        if let Some(search) = self.state.search.filter(|search| time < search.next_attempt_s) {
            return Ok(Err(search.failure));
        }
        let is_observation_due = number >= self.state.next_observation || self.state.search.is_some();
        if is_observation_due {
            self.state.next_observation = number + compute_observation_interval(reader.fps_between(number, number));
        }
        let state = self.state.clone();
        let track = match (&state.track, state.search) {
            (None, _) => self.start_track(reader, number, enrollment_end)?,
            (Some(track), None) => {
                self.with_context(reader, &state, number, |context| track.advance(context, is_observation_due))?
            }
            (Some(track), Some(_)) => self.with_context(reader, &state, number, |context| track.reacquire(context))?,
        };
        Ok(match track {
            Ok(track) => {
                self.state.identity.iter_mut().for_each(|identity| Rc::make_mut(identity).update(track.observation()));
                self.state.search = None;
                Ok(self.state.track.insert(track).to_pose())
            }
            Err(failure) => {
                // The first failure stays the reason until the face is found again.
                let search = self.state.search.get_or_insert(Search {
                    failure,
                    start_s: time,
                    next_attempt_s: time,
                    attempt_count: 0,
                });
                search.next_attempt_s =
                    time + (BACKOFF_RATE * (time - search.start_s - BACKOFF_START_S)).min(MAX_SEARCH_INTERVAL_S);
                search.attempt_count += 1;
                Err(search.failure)
            }
        })
    }

    /// The side of the smallest face that the next search detects. The very first search includes the smallest.
    fn compute_min_face_px(&self, state: &TrackerState) -> f32 {
        let attempt_count = state.search.map_or(usize::from(state.track.is_some()), |search| search.attempt_count);
        let halving_count =
            SMALL_FACE_SEARCH_PERIODS.iter().filter(|&&period| attempt_count.is_multiple_of(period)).count();
        MIN_FACE_FRACTION * self.frame_size.width.max(self.frame_size.height) as f32 / (1 << halving_count) as f32
    }

    /// Enrolls the subject if necessary, and searches frame `number` for them.
    fn start_track(
        &mut self,
        reader: &mut Reader,
        number: u64,
        enrollment_end: u64,
    ) -> Result<Result<Track, TrackingFailure>> {
        self.frame_size = reader.seek_existing(number)?.0.size();
        if self.subject.enrollment.is_none() {
            let min_face_px = self.compute_min_face_px(&self.state);
            self.subject.enroll(reader, self.landmarker, [number, enrollment_end], min_face_px)?;
        }
        let Some(Enrollment { frame: enrollment_frame, observation, gain, .. }) = self.subject.enrollment.clone()
        else {
            return Ok(Err(TrackingFailure::NoFace));
        };
        (self.state.identity, self.gain) = (Some(Identity::new(&observation).into()), gain);
        let (crop_size, state) = (self.subject.framing.size, self.state.clone());
        self.with_context(reader, &state, number, |context| {
            let observation = match number == enrollment_frame {
                true => Some(observation),
                false => context.find_subject(observation.landmarks.to_detection().side)?.map(Arc::new),
            };
            let Some(observation) = observation else { return Ok(Err(TrackingFailure::NoFace)) };
            let face_box = observation.landmarks.face_box(crop_size);
            let visible_region = VisibleRegion::new(crop_size, &face_box, context.frame.size());
            let face_map =
                FaceMap::new(crop_size, &face_box, Some(&observation.landmarks)).with_visible_region(&visible_region);
            if face_map.cut_off_fraction() > MAX_CUT_OFF_FRACTION {
                return Ok(Err(TrackingFailure::OutOfFrame));
            }
            Track::start(observation, crop_size, face_box, context).map(Ok)
        })
    }

    fn with_context(
        &mut self,
        reader: &mut Reader,
        state: &TrackerState,
        number: u64,
        update_track: impl FnOnce(&mut FrameContext) -> Result<Result<Track, TrackingFailure>>,
    ) -> Result<Result<Track, TrackingFailure>> {
        let Some(identity) = state.identity.as_deref() else { return Ok(Err(TrackingFailure::NoFace)) };
        let (min_face_px, (frame, time)) = (self.compute_min_face_px(state), reader.seek_existing(number)?);
        let (landmarker, gain, pyramid) = (self.landmarker, self.gain, &mut self.pyramid);
        update_track(&mut FrameContext { frame, number, time, landmarker, identity, gain, min_face_px, pyramid })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dataset::FrameSource;
    use crate::face::{FaceSelector, Framing};
    use crate::frames::ReaderOptions;

    /// Collects the observation of every frame, and fails in `failing_frame`.
    struct ObservingSink {
        observations: Vec<Arc<LandmarkObservation>>,
        failing_frame: u64,
    }

    impl FrameSink for ObservingSink {
        fn push_tracked(&mut self, frame: &TrackedFrame, sampler: &mut FaceSampler) -> Result<()> {
            anyhow::ensure!(frame.number != self.failing_frame, "the sink failed");
            self.observations.extend(sampler.observe(frame)?);
            Ok(())
        }
    }

    #[test]
    fn second_pass_reuses_results_and_stops_at_sink_error() {
        let frames = vec![image::open("tests/fixtures/astronaut.png").unwrap().into_luma8(); 8];
        let mut reader =
            Reader::open(FrameSource::Memory(frames.into()), ReaderOptions { fps: Some(50.0), ..Default::default() })
                .unwrap();
        let (landmarker, framing) =
            (FaceLandmarker::load(None).unwrap(), Framing { mode: Mode::Track, size: Size::new(96, 112) });
        let mut tracker = FaceTracker::with_history(&landmarker, Subject::new(framing, FaceSelector::Largest));
        let [mut first, mut second] =
            [0, 7].map(|failing_frame| ObservingSink { observations: Vec::new(), failing_frame });
        assert_eq!(tracker.track(&mut reader, 1..=20, 8, &mut first).unwrap(), Some(9));
        assert!(tracker.track(&mut reader, 1..=20, 8, &mut second).is_err());
        assert_eq!((first.observations.len(), second.observations.len()), (8, 6));
        assert!(first.observations.iter().zip(&second.observations).all(|(lhs, rhs)| Arc::ptr_eq(lhs, rhs)));
    }
}
