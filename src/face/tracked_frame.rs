//! The tracker's result for one frame, and the means to sample the face in it.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::track::min_axis_scale;
use super::{
    CropImages, Cropper, FaceLandmarker, FaceMap, LandmarkObservation, Landmarks, Resolution, RoiPyramid,
    TrackingFailure, VisibleRegion,
};
use crate::frames::Reader;
use crate::imgproc::{Affine, Rect, Size};

/// The latest observation of the mesh.
#[derive(Clone)]
pub(super) struct KeyframeObservation {
    pub observation: Arc<LandmarkObservation>,
    pub time: f64,
    /// The head's motion since then.
    pub to_current: Affine,
}

pub(super) struct FacePose {
    pub to_frame: Affine,
    pub roi: Rect,
    /// Frame pixels in one crop pixel, as of the start of the track.
    pub scale: f32,
    /// `None` with `--face none`.
    pub keyframe: Option<KeyframeObservation>,
}

impl FacePose {
    pub(super) fn from_whole_frame(frame_size: Size, crop_size: Size) -> Self {
        let to_frame = Affine::resize(frame_size, crop_size);
        Self { to_frame, roi: Rect::from_size(frame_size), scale: min_axis_scale(&to_frame), keyframe: None }
    }
}

#[derive(Clone)]
pub struct TrackedFrame {
    pub number: u64,
    /// Seconds since the recording's first frame.
    pub time: f64,
    /// Maps the crop to the frame.
    pub to_frame: Affine,
    /// The part of the frame that the crop is sampled from.
    pub roi: Rect,
    pub visible_region: VisibleRegion,
    /// Whether it is one of the tracker's steps.
    pub(super) is_step: bool,
    crop_size: Size,
    scale: f32,
    keyframe: Option<KeyframeObservation>,
    /// Computed on request, once for all clones.
    observation: Rc<OnceCell<Option<Arc<LandmarkObservation>>>>,
}

#[derive(Clone, Copy)]
pub struct UntrackedFrame {
    pub number: u64,
    pub time: f64,
    pub failure: TrackingFailure,
}

impl TrackedFrame {
    pub(super) fn new(
        number: u64,
        time: f64,
        pose: FacePose,
        is_step: bool,
        crop_size: Size,
        frame_size: Size,
    ) -> Self {
        let FacePose { to_frame, roi, scale, keyframe } = pose;
        let visible_region =
            keyframe.as_ref().map(|_| VisibleRegion::new(crop_size, &to_frame, frame_size)).unwrap_or_default();
        Self {
            number,
            time,
            to_frame,
            roi,
            visible_region,
            is_step,
            crop_size,
            scale,
            keyframe,
            observation: Rc::default(),
        }
    }

    pub(crate) fn has_landmarks(&self) -> bool {
        self.keyframe.is_some()
    }

    /// Whether the tracker ran the mesh on this frame.
    pub(crate) fn is_keyframe(&self) -> bool {
        self.keyframe.as_ref().is_some_and(|keyframe| keyframe.time == self.time)
    }

    /// The keyframe's landmarks, moved with the head.
    fn predict_landmarks(&self) -> Option<Landmarks> {
        self.keyframe.as_ref().map(|keyframe| keyframe.observation.landmarks.transform(&keyframe.to_current))
    }

    pub fn create_face_map(&self) -> FaceMap {
        FaceMap::new(self.crop_size, &self.to_frame, self.predict_landmarks().as_ref())
            .with_visible_region(&self.visible_region)
    }
}

/// Reads the pixels of tracked frames that the `reader` can still reach.
pub struct FaceSampler<'a> {
    pub reader: &'a mut Reader,
    pub(super) landmarker: &'a FaceLandmarker,
    pub(super) cropper: &'a mut Cropper,
    pub(super) gain: f32,
}

impl FaceSampler<'_> {
    pub fn crop(&mut self, frame: &TrackedFrame, resolution: Resolution, output: &mut CropImages) -> Result<()> {
        self.cropper.set_scale(frame.scale);
        self.cropper.crop(
            self.reader.seek_existing(frame.number)?.0,
            frame.roi,
            &frame.to_frame,
            resolution,
            output,
        )?;
        if self.gain != 1.0 {
            output.planes_mut(resolution).for_each(|plane| plane.scale(self.gain));
        }
        Ok(())
    }

    /// The mesh's landmarks in this very frame, unless it finds no face.
    pub(crate) fn observe(&mut self, frame: &TrackedFrame) -> Result<Option<Arc<LandmarkObservation>>> {
        if let Some(keyframe) = frame.keyframe.as_ref().filter(|_| frame.is_keyframe()) {
            return Ok(Some(keyframe.observation.clone()));
        }
        if let Some(observation) = frame.observation.get() {
            return Ok(observation.clone());
        }
        let (pixels, predicted) = (self.reader.seek_existing(frame.number)?.0, frame.predict_landmarks());
        let pyramid = match &predicted {
            Some(predicted) => RoiPyramid::from_face_region(pixels, predicted, self.gain)?,
            None => RoiPyramid::from_frame(pixels)?,
        };
        let landmarks = match &predicted {
            Some(predicted) => self.landmarker.fit_near(&pyramid, predicted)?,
            None => self.landmarker.fit_full_frame(&pyramid)?,
        };
        let observation = landmarks.map(|landmarks| Arc::new(LandmarkObservation::new(&pyramid, landmarks)));
        Ok(frame.observation.get_or_init(|| observation).clone())
    }
}
