//! Predicts a clip's class, with a trained model or with the built-in rules.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::timing::{LocatedClip, MissingEnds, TimingPolicy};
use super::{ClipState, RecordingHandle};
use crate::action_units::Coding;
use crate::dataset::{ClipId, FrameSource};
use crate::descriptor::Description;
use crate::evaluation::{Model, Prediction, Target, TrainingOverlap, rules};
use crate::face::{self, RoiPyramid};
use crate::formatting::format_suggestion;
use crate::frames::Span;
use crate::io::compute_fingerprint;
use crate::spotting::ApexRule;

/// In a face crop, the face box spans more than this fraction of the width.
const MIN_FACE_WIDTH_FRACTION: f32 = 0.7;

pub(crate) enum Recognizer {
    Rules(Target),
    Trained(Box<Model>),
}

impl Model {
    /// Locates a new clip as the training clips were located.
    pub(super) fn timing_policy(&self) -> TimingPolicy {
        let missing_ends = if self.whole_clips { MissingEnds::WholeClip } else { MissingEnds::Estimated };
        TimingPolicy { apex: self.settings.apex, missing_ends }
    }

    /// A model that was trained on face crops would take a whole scene for a face. Checks the first frame from `onset` on.
    pub(super) fn require_same_framing(&self, recording: &mut RecordingHandle, onset: u64) -> Result<()> {
        let (face::Framing { mode, size }, landmarker) = (self.settings.face, recording.runner.load_landmarker()?);
        let number = recording.source.find_frame_from(onset).unwrap_or_default();
        if mode == face::Mode::None
            && let Some((frame, _)) = recording.open_reader()?.seek(number)?
            && let Some(face) = landmarker.find_face(&RoiPyramid::from_frame(frame)?, 0.0, |_| true)?
        {
            ensure!(
                face.face_box(size).x_axis.norm() * size.width as f32
                    > MIN_FACE_WIDTH_FRACTION * frame.size().width as f32,
                "the model was trained on face crops (--face none), and this frame shows more than a face"
            );
        }
        Ok(())
    }

    /// Whether it was trained on the `source`, or on any of the subjects of `ids`.
    pub(super) fn find_training_overlap<'a>(
        &self,
        ids: impl Iterator<Item = &'a ClipId>,
        source: &FrameSource,
    ) -> Result<TrainingOverlap> {
        let Some(subjects) = &self.trained_on else { return Ok(TrainingOverlap::Unchecked) };
        Ok(subjects.find_overlap(ids, &source.compute_fingerprint()?))
    }

    pub(super) fn describe_clip(
        &self,
        clip: &mut ClipState,
        recording: &mut RecordingHandle,
        span: Span,
        with_coding: bool,
    ) -> Result<Description> {
        let description = clip.compute_description(recording, span, &self.scale_descriptors(span.fps), with_coding)?;
        ensure!(
            description.features.iter().any(|&value| value != 0.0),
            "nothing moves from frame {} to {}",
            span.onset,
            span.apex
        );
        Ok(description)
    }
}

impl Recognizer {
    /// A model file, or else `rules`, which serves either `target`.
    pub(crate) fn load(name: &Path, target: Option<Target>) -> Result<Self> {
        if name.as_os_str().eq_ignore_ascii_case("rules") && !name.is_file() {
            return Ok(Self::Rules(target.unwrap_or_default()));
        }
        let text = name.to_string_lossy();
        ensure!(name.exists(), "the model {text} is neither a file nor `rules`{}", format_suggestion(&text, ["rules"]));
        let model = Model::load(name)?;
        ensure!(target.is_none_or(|target| target == model.target), "the model was trained for the other --target");
        Ok(Self::Trained(model.into()))
    }

    pub(crate) fn target(&self) -> Target {
        match self {
            Self::Rules(target) => *target,
            Self::Trained(model) => model.target,
        }
    }

    /// `rules`, or the model's fingerprint.
    pub(super) fn describe(&self) -> String {
        let describe_model =
            |model| format!("model {}", compute_fingerprint(serde_json::to_vec(model).unwrap_or_default()));
        self.model().map_or("rules".into(), describe_model)
    }

    pub(crate) fn model(&self) -> Option<&Model> {
        if let Self::Trained(model) = self { Some(model) } else { None }
    }

    /// The classes that its predictions have scores for.
    pub(crate) fn list_classes(&self) -> Vec<String> {
        self.model().map_or_else(|| rules::list_classes(self.target()), Model::classes)
    }

    pub(super) fn timing_policy(&self) -> TimingPolicy {
        self.model().map_or(
            TimingPolicy { apex: ApexRule::Annotated, missing_ends: MissingEnds::Estimated },
            Model::timing_policy,
        )
    }

    /// A clip's class and its action units, from one pass over its frames.
    pub(super) fn recognize(
        &self,
        clip: &mut ClipState,
        recording: &mut RecordingHandle,
        LocatedClip { span, coding }: LocatedClip,
    ) -> Result<(Prediction, Coding)> {
        let description = match self {
            Self::Trained(model) => model.describe_clip(clip, recording, span, coding.is_none())?,
            Self::Rules(_) if coding.is_none() => clip.compute_description(recording, span, &[], true)?,
            Self::Rules(_) => Description::default(),
        };
        let coding = coding.or(description.coding).context("the clip has no coding")?;
        let prediction = match self {
            Self::Trained(model) => model.classify(&description.features),
            Self::Rules(target) => rules::predict(&coding, *target),
        };
        Ok((prediction, coding))
    }
}
