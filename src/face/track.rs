//! Head pose estimation from one frame to a later one.
//!
//! As in the paper, KLT matches three anchors against the initial frame. That is precise, but cannot detect its own
//! failure. So whenever the face's appearance changes, the mesh runs to verify the identity and the approximate pose,
//! and that frame becomes the keyframe. While a rotation or an expression prevents a match with the initial frame, the
//! anchors are matched against the keyframe, and the mesh bounds the drift.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::anchor_tracker::{AnchorMatch, AnchorTracker};
use super::failure::ContextDescriptor;
use super::identity::Identity;
use super::tracked_frame::{FacePose, KeyframeObservation};
use super::{FaceLandmarker, LandmarkObservation, Landmarks, RoiPyramid, TrackingFailure};
use crate::frames::Frame;
use crate::imgproc::math::correlation;
use crate::imgproc::{Affine, Plane, Rect, Size};

/// The margin that is read around the face box while the head is static.
const STATIC_MARGIN_PX: f32 = 6.0;
/// The margin that is read around the anchors while the head is static. It covers their windows at any rotation.
const ANCHOR_MARGIN_PX: f32 = 28.0;
/// The margin around the face box, and the number of pyramid levels, while the head moves.
const MOTION_MARGIN_PX: f32 = 48.0;
const MOTION_LEVEL_COUNT: usize = 3;

/// The mesh runs immediately if the anchors' mean correlation drops by this much in one step.
const MAX_CORRELATION_DROP: f32 = 0.08;
/// When the mesh is due, it runs if the face's thumbnail correlates less than `MIN_THUMBNAIL_CORRELATION` with the
/// keyframe's, or if the keyframe is older than `MAX_KEYFRAME_INTERVAL_S`.
const THUMBNAIL_SIZE: Size = Size::new(36, 40);
const MIN_THUMBNAIL_CORRELATION: f32 = 0.997;
const MAX_KEYFRAME_INTERVAL_S: f64 = 1.0;

/// The mesh's position error at the anchors, and the distance from the mesh above which a KLT match is rejected.
const MESH_TOLERANCE_IPD: f32 = 0.025;
const MAX_DISAGREEMENT_IPD: f32 = 0.06;
/// Maximum pose correction per step, small enough for the phase flow to track.
const MAX_CORRECTION_IPD: f32 = 0.008;
/// The track restarts at another sampling scale when the face's size changes by this factor.
const MAX_SCALE_RATIO: f32 = 1.5;
/// Head rotation from frontal. Above the first limit the mesh may miss the face, and above the second it is unreliable.
const DETECTION_LIMIT_DEG: f32 = 22.0;
const MAX_ROTATION_DEG: f32 = 45.0;
/// Both limits are at least the initial rotation plus this.
const ROTATION_ALLOWANCE_DEG: f32 = 10.0;

/// A frame, with the models and parameters that are needed to locate the subject in it.
pub(super) struct FrameContext<'a> {
    pub frame: &'a mut dyn Frame,
    pub number: u64,
    pub time: f64,
    pub landmarker: &'a FaceLandmarker,
    pub identity: &'a Identity,
    /// The factor that scales the frame to the 8-bit intensity range.
    pub gain: f32,
    /// The side of the smallest face to search for.
    pub min_face_px: f32,
    /// A scratch buffer.
    pub pyramid: &'a mut RoiPyramid,
}

/// The tracking state. It is immutable, so that measuring an extra frame has no effect on later frames.
#[derive(Clone)]
pub(super) struct Track {
    initial: Rc<InitialFrame>,
    keyframe: Rc<Keyframe>,
    reference: Reference,
    current: AnchorMatch,
    number: u64,
    /// The previous match and its distance in frames, if the head has been static since.
    previous_static_match: Option<(AnchorMatch, u64)>,
    /// The window of the frame that was read. It contains the face box.
    window: Rect,
}

/// The first frame of a track. Every pose is a similarity transform from it.
struct InitialFrame {
    landmarks: Landmarks,
    crop_size: Size,
    face_box: Affine,
    anchors: AnchorTracker,
}

/// The most recent frame on which the mesh ran.
struct Keyframe {
    observation: Arc<LandmarkObservation>,
    time: f64,
    anchor_match: AnchorMatch,
    anchors: AnchorTracker,
    thumbnail: Plane,
}

/// The frame that the anchors are matched against.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reference {
    Initial,
    Keyframe,
    /// The keyframe, while a pose correction is in progress.
    Converging,
}

impl InitialFrame {
    /// Uses the shorter axis, so that an elongated crop is not undersampled.
    fn scale(&self) -> f32 {
        min_axis_scale(&self.face_box)
    }

    fn sample_thumbnail(&self, pyramid: &RoiPyramid, pose: &Affine) -> Plane {
        pyramid.sample_patch(
            &Affine::resize(self.crop_size, THUMBNAIL_SIZE).then(&self.face_box).then(pose),
            THUMBNAIL_SIZE,
        )
    }

    fn compute_window(&self, pose: &Affine, margin_px: f32, context: &FrameContext) -> Rect {
        let corners = self.crop_size.corners().map(|corner| self.face_box.then(pose).apply(corner));
        context.pyramid.compute_window_around(corners, margin_px, context.frame.size())
    }

    /// Loads `context.pyramid` with the face box at `pose` plus `MOTION_MARGIN_PX`.
    fn load_motion_window(&self, pose: &Affine, context: &mut FrameContext) -> Result<()> {
        let window = self.compute_window(pose, MOTION_MARGIN_PX, context);
        context.pyramid.load(context.frame, window, MOTION_LEVEL_COUNT)
    }

    fn create_keyframe(
        &self,
        observation: Arc<LandmarkObservation>,
        pose: &Affine,
        context: &FrameContext,
    ) -> Rc<Keyframe> {
        let anchors = AnchorTracker::new(context.pyramid, self.landmarks.anchors(), pose);
        let thumbnail = self.sample_thumbnail(context.pyramid, pose);
        Rc::new(Keyframe {
            observation,
            time: context.time,
            anchor_match: anchors.predict_match(pose),
            anchors,
            thumbnail,
        })
    }
}

pub(super) fn min_axis_scale(face_box: &Affine) -> f32 {
    face_box.x_axis.norm().min(face_box.y_axis.norm())
}

impl Track {
    /// `face_box` maps a crop of `crop_size` into the frame of `observation`.
    pub(crate) fn start(
        observation: Arc<LandmarkObservation>,
        crop_size: Size,
        face_box: Affine,
        context: &mut FrameContext,
    ) -> Result<Self> {
        context.pyramid.set_scale(min_axis_scale(&face_box));
        let corners = crop_size.corners().map(|corner| face_box.apply(corner));
        let window = context.pyramid.compute_window_around(corners, MOTION_MARGIN_PX, context.frame.size());
        context.pyramid.load(context.frame, window, MOTION_LEVEL_COUNT)?;
        let (landmarks, pose) = (observation.landmarks.clone(), Affine::IDENTITY);
        let anchors = AnchorTracker::new(context.pyramid, landmarks.anchors(), &pose);
        let initial = Rc::new(InitialFrame { landmarks, crop_size, face_box, anchors });
        let (keyframe, window) = (
            initial.create_keyframe(observation, &pose, context),
            initial.compute_window(&pose, STATIC_MARGIN_PX, context),
        );
        let (number, previous_static_match) = (context.number, Some((keyframe.anchor_match, 1)));
        Ok(Self {
            current: keyframe.anchor_match,
            initial,
            keyframe,
            reference: Reference::Initial,
            number,
            previous_static_match,
            window,
        })
    }

    pub(crate) fn to_pose(&self) -> FacePose {
        FacePose {
            to_frame: self.initial.face_box.then(&self.current.pose),
            roi: self.window,
            scale: self.initial.scale(),
            keyframe: Some(KeyframeObservation {
                observation: self.keyframe.observation.clone(),
                time: self.keyframe.time,
                to_current: self.keyframe.anchor_match.pose.inverse().then(&self.current.pose),
            }),
        }
    }

    pub(crate) fn observation(&self) -> &Arc<LandmarkObservation> {
        &self.keyframe.observation
    }

    fn anchor_tracker(&self) -> &AnchorTracker {
        if self.reference == Reference::Initial { &self.initial.anchors } else { &self.keyframe.anchors }
    }

    /// The track in a later frame. Unless `is_mesh_due`, the mesh runs only if the anchor match is unreliable.
    pub(crate) fn advance(
        &self,
        context: &mut FrameContext,
        is_mesh_due: bool,
    ) -> Result<Result<Self, TrackingFailure>> {
        context.pyramid.set_scale(self.initial.scale());
        let (matched, window) = self.match_anchors(context)?;
        let is_confident =
            matched.is_valid() && matched.mean_correlation() > self.current.mean_correlation() - MAX_CORRELATION_DROP;
        if is_confident && !(is_mesh_due && self.has_changed(&matched, window, context)?) {
            let previous_static_match = self.record_if_static(&matched, context);
            return Ok(Ok(Self {
                current: matched,
                number: context.number,
                previous_static_match,
                window,
                ..self.clone()
            }));
        }
        let estimate = if matched.is_valid() {
            matched
        } else {
            self.anchor_tracker().search_coarse_levels(context.pyramid, self.current)
        };
        self.detect_subject(&estimate.pose, Identity::matches_continuously, context)?.map_or_else(
            |failure| Ok(Err(failure)),
            |observation| self.fuse_observation(observation, Some(matched), context).map(Ok),
        )
    }

    /// The track in a frame that follows a tracking failure.
    pub(crate) fn reacquire(&self, context: &mut FrameContext) -> Result<Result<Self, TrackingFailure>> {
        context.pyramid.set_scale(self.initial.scale());
        self.detect_subject(&self.current.pose, Identity::matches, context)?.map_or_else(
            |failure| Ok(Err(failure)),
            |observation| self.fuse_observation(observation, None, context).map(Ok),
        )
    }

    fn record_if_static(&self, matched: &AnchorMatch, context: &FrameContext) -> Option<(AnchorMatch, u64)> {
        matched.is_near(&self.current, context.pyramid).then_some((self.current, context.number - self.number))
    }

    /// Also returns a window that contains the face box. After an invalid match, `context.pyramid` is loaded for a
    /// coarse search.
    fn match_anchors(&self, context: &mut FrameContext) -> Result<(AnchorMatch, Rect)> {
        if let Some((previous, frame_gap)) = &self.previous_static_match {
            let estimate = self
                .current
                .extrapolate(previous, ((context.number - self.number) as f32 / *frame_gap as f32).min(1.0));
            let window = self.initial.compute_window(&self.current.pose, STATIC_MARGIN_PX, context);
            let anchor_window =
                context.pyramid.compute_window_around(self.current.anchors, ANCHOR_MARGIN_PX, context.frame.size());
            context.frame.prefetch(window.union(anchor_window))?;
            context.pyramid.load(context.frame, anchor_window, 1)?;
            let matched = self.anchor_tracker().refine_match(context.pyramid, estimate);
            if matched.is_valid() && matched.is_near(&self.current, context.pyramid) {
                return Ok((matched, window));
            }
        }
        self.initial.load_motion_window(&self.current.pose, context)?;
        let matched = self.anchor_tracker().search_all_levels(context.pyramid, self.current);
        Ok((matched, self.initial.compute_window(&matched.pose, STATIC_MARGIN_PX, context)))
    }

    fn has_changed(&self, matched: &AnchorMatch, window: Rect, context: &mut FrameContext) -> Result<bool> {
        let Keyframe { observation, time, anchor_match, thumbnail, .. } = &*self.keyframe;
        if self.reference == Reference::Converging
            || context.time - time >= MAX_KEYFRAME_INTERVAL_S
            || matched.distance(anchor_match) > MAX_DISAGREEMENT_IPD * observation.landmarks.pupil_distance()
        {
            return Ok(true);
        }
        context.pyramid.load(context.frame, window, MOTION_LEVEL_COUNT)?;
        Ok(correlation(thumbnail.pixels(), self.initial.sample_thumbnail(context.pyramid, &matched.pose).pixels())
            < MIN_THUMBNAIL_CORRELATION)
    }

    /// Detects the subject, first at `pose` and then in the whole frame.
    fn detect_subject(
        &self,
        pose: &Affine,
        is_subject: fn(&Identity, &LandmarkObservation) -> bool,
        context: &mut FrameContext,
    ) -> Result<Result<LandmarkObservation, TrackingFailure>> {
        let Keyframe { observation: previous, anchor_match, .. } = &*self.keyframe;
        let expected = previous.landmarks.transform(&anchor_match.pose.inverse().then(pose));
        let face_region = RoiPyramid::from_face_region(context.frame, &expected, context.gain)?;
        let local_observation = context
            .landmarker
            .fit_near(&face_region, &expected)?
            .map(|landmarks| LandmarkObservation::new(&face_region, landmarks));
        let rotation_deg = local_observation.as_ref().unwrap_or(previous).landmarks.rotation_deg();
        let is_unoccluded =
            local_observation.as_ref().is_some_and(|observation| context.identity.is_unoccluded(observation));
        let matched = match local_observation.filter(|observation| is_subject(context.identity, observation)) {
            None => context.find_subject(expected.to_detection().side)?,
            matched => matched,
        };
        let rotation_limit = |deg: f32| deg.max(self.initial.landmarks.rotation_deg() + ROTATION_ALLOWANCE_DEG);
        Ok(match matched {
            Some(observation) if observation.landmarks.rotation_deg() > rotation_limit(MAX_ROTATION_DEG) => {
                Err(TrackingFailure::PoseOutOfRange)
            }
            Some(observation) => Ok(observation),
            None if expected.anchors().iter().any(|&anchor| !context.frame.size().contains(anchor)) => {
                Err(TrackingFailure::OutOfFrame)
            }
            None if rotation_deg > rotation_limit(DETECTION_LIMIT_DEG) => Err(TrackingFailure::PoseOutOfRange),
            None if is_unoccluded => Err(TrackingFailure::IdentityMismatch),
            None => {
                let last_landmarks =
                    previous.landmarks.transform(&anchor_match.pose.inverse().then(&self.current.pose));
                let current_context = ContextDescriptor::new(
                    &RoiPyramid::from_face_region(context.frame, &last_landmarks, context.gain)?,
                    &last_landmarks,
                );
                Err(if current_context.is_similar_to(&previous.context) {
                    TrackingFailure::Occluded
                } else {
                    TrackingFailure::OutOfFrame
                })
            }
        })
    }

    /// Fuses the pose of a new `observation` with the `matched` anchors, which are `None` after a tracking failure.
    fn fuse_observation(
        &self,
        observation: LandmarkObservation,
        matched: Option<AnchorMatch>,
        context: &mut FrameContext,
    ) -> Result<Self> {
        let (initial, observation) = (&self.initial, Arc::new(observation));
        let mesh_match = initial.anchors.predict_match(&initial.landmarks.fit_pose_to(&observation.landmarks));
        if mesh_match.pose.scale().ln().abs() > MAX_SCALE_RATIO.ln() {
            return Self::start(observation, initial.crop_size, initial.face_box.then(&mesh_match.pose), context);
        }
        initial.load_motion_window(&mesh_match.pose, context)?;
        let pupil_distance = initial.landmarks.pupil_distance() * mesh_match.pose.scale();
        let is_within =
            |matched: &AnchorMatch, tolerance_ipd: f32| matched.distance(&mesh_match) < tolerance_ipd * pupil_distance;
        let agrees_with_mesh = |matched: &AnchorMatch| matched.is_valid() && is_within(matched, MAX_DISAGREEMENT_IPD);

        let (current, reference) = match matched {
            Some(matched) if self.reference == Reference::Initial && agrees_with_mesh(&matched) => {
                (matched, Reference::Initial)
            }
            _ => {
                let initial_match =
                    Some(initial.anchors.refine_match(context.pyramid, mesh_match)).filter(agrees_with_mesh);
                let keyframe_match = match self.reference {
                    Reference::Initial => {
                        matched.map(|_| self.keyframe.anchors.search_all_levels(context.pyramid, self.current))
                    }
                    _ => matched,
                };
                let keyframe_match = keyframe_match
                    .filter(|matched| matched.is_valid() && is_within(matched, 2.0 * MAX_DISAGREEMENT_IPD));
                let max_step_px = MAX_CORRECTION_IPD * pupil_distance;
                match (initial_match, keyframe_match) {
                    (Some(target), Some(keyframe)) if keyframe.distance(&target) > max_step_px => {
                        (keyframe.move_towards(&target, max_step_px), Reference::Converging)
                    }
                    (Some(target), _) => (target, Reference::Initial),
                    (None, Some(keyframe)) if is_within(&keyframe, MESH_TOLERANCE_IPD) => {
                        (keyframe, Reference::Keyframe)
                    }
                    (None, Some(keyframe)) => (keyframe.move_towards(&mesh_match, max_step_px), Reference::Converging),
                    // Closed eyes invalidate every match, but a static head keeps its pose.
                    (None, None) if is_within(&self.current, MESH_TOLERANCE_IPD) => (self.current, Reference::Keyframe),
                    (None, None) => (mesh_match, Reference::Keyframe),
                }
            }
        };
        let (keyframe, previous_static_match) =
            (initial.create_keyframe(observation, &current.pose, context), self.record_if_static(&current, context));
        let window = initial.compute_window(
            if previous_static_match.is_some() { &self.current.pose } else { &current.pose },
            STATIC_MARGIN_PX,
            context,
        );
        let current = if reference == Reference::Initial { current } else { keyframe.anchor_match };
        Ok(Self {
            initial: initial.clone(),
            keyframe,
            reference,
            current,
            number: context.number,
            previous_static_match,
            window,
        })
    }
}

impl FrameContext<'_> {
    /// Searches the whole frame for the subject, whose face last had a side of `side` pixels.
    pub(crate) fn find_subject(&mut self, side: f32) -> Result<Option<LandmarkObservation>> {
        let pyramid = RoiPyramid::from_frame(self.frame)?;
        let is_subject = |face: &Landmarks| self.identity.matches(&LandmarkObservation::new(&pyramid, face.clone()));
        Ok(self
            .landmarker
            .find_face(&pyramid, side.min(self.min_face_px), is_subject)?
            .map(|face| LandmarkObservation::new(&pyramid, face)))
    }
}
