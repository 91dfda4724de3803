//! Flags that several commands share. Each group overrides its part of the config.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::config::Config;
use crate::dataset::{Apex, Camera, FrameAnnotations, MAX_FRAME_NUMBER, Neutral, Task, parse_fps};
use crate::evaluation::{self, ClassWeight, KernelKind, Multiclass};
use crate::face;
use crate::imgproc::Size;
use crate::spotting::ApexRule;
use crate::spotting::DEFAULT_THRESHOLD;

#[derive(clap::Args)]
#[command(next_help_heading = "Dataset")]
pub(crate) struct DatasetArgs {
    /// A TOML file, or a preset: combined, casme2, smic-hs, refined, units, lbp-top, bi-woof or bi-woof-phase
    #[arg(long, value_name = "NAME_OR_FILE")]
    pub config: Option<PathBuf>,
    /// The selection of clips and their classes [default: standard]
    #[arg(long, ignore_case = true)]
    task: Option<Task>,
    /// The coding sheet, if it is not beside or above the frames, or if there are several
    #[arg(long, value_name = "FILE")]
    annotations: Option<PathBuf>,
    /// The SMIC camera [default: hs]
    #[arg(long, ignore_case = true)]
    camera: Option<Camera>,
    /// Frames per second; overrides the layout, the manifest and the video
    #[arg(long, value_name = "N", value_parser = parse_fps)]
    fps: Option<f64>,
    /// Track the Nth face from the left of the image [default: the largest]
    #[arg(long, value_name = "N", value_parser = parse_person)]
    person: Option<NonZeroUsize>,
}

#[derive(clap::Args)]
pub(crate) struct DetectionArgs {
    /// The minimum score of an event; a lower value gives more detections and more false positives
    #[arg(long, value_name = "SCORE", default_value_t = DEFAULT_THRESHOLD, value_parser = parse_threshold)]
    pub threshold: f32,
    /// The neutral face: an interval in seconds, such as 2-5, or an image or a video [default: estimated]
    #[arg(long, value_name = "SECONDS_OR_FILE", value_parser = parse_neutral)]
    pub neutral: Option<Neutral>,
}

fn parse_threshold(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|score: &f32| score.is_finite() && *score >= 0.0).ok_or("expected a non-negative number")
}

pub(crate) fn parse_neutral(text: &str) -> Result<Neutral> {
    Neutral::parse(text, |file| file.into())
}

pub(crate) fn parse_person(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "expected a face index from the left of the image, starting at 1")
}

impl DatasetArgs {
    pub(crate) fn resolve(&self) -> Result<Config> {
        let mut config = self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
        let dataset = &mut config.dataset;
        (dataset.task, dataset.camera, dataset.fps) =
            (self.task.or(dataset.task), self.camera.or(dataset.camera), self.fps.or(dataset.fps));
        (dataset.annotations, dataset.person) = (self.annotations.clone(), self.person);
        config.check().map(|()| config)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Face")]
pub(crate) struct FaceArgs {
    /// How the face is cropped from each frame [default: track, or none for the cropped distributions]
    #[arg(long, value_name = "MODE")]
    face: Option<face::Mode>,
    /// The size in pixels that the face is cropped to [default: 289x321, or 225x241 for SMIC]
    #[arg(long, value_name = "WxH")]
    size: Option<Size>,
}

impl FaceArgs {
    pub(crate) fn is_empty(&self) -> bool {
        self.face.is_none() && self.size.is_none()
    }

    pub(crate) fn apply_to_config(&self, config: &mut Config) -> Result<()> {
        (config.face.mode, config.face.size) = (self.face.or(config.face.mode), self.size.or(config.face.size));
        config.check()
    }
}

pub(crate) fn parse_frame(text: &str) -> Result<u64, &'static str> {
    text.parse().ok().filter(|&frame| frame <= MAX_FRAME_NUMBER).ok_or("expected a frame number, such as 46")
}

pub(crate) fn create_annotations([onset, apex, offset]: [Option<u64>; 3]) -> Result<FrameAnnotations> {
    ensure!(
        [onset, apex, offset].into_iter().flatten().is_sorted() && (onset.is_none() || onset != apex),
        "--onset, --apex and --offset must come in that order"
    );
    Ok(FrameAnnotations { onset, apex: apex.map_or(Apex::Unmarked, Apex::At), offset })
}

#[derive(clap::Args)]
pub(crate) struct ClipArgs {
    #[command(flatten)]
    face: FaceArgs,
    /// The source of each clip's apex [default: annotated]
    #[arg(long, value_name = "RULE", help_heading = "Face")]
    apex: Option<ApexRule>,
}

impl ClipArgs {
    pub(crate) fn apply_to_config(&self, config: &mut Config) -> Result<()> {
        config.apex = self.apex.or(config.apex);
        self.face.apply_to_config(config)
    }
}

#[derive(clap::Args)]
pub(crate) struct ExtractionArgs {
    #[command(flatten)]
    clip: ClipArgs,
    #[command(flatten)]
    descriptor: DescriptorArgs,
}

impl ExtractionArgs {
    pub(crate) fn apply_to_config(&self, config: &mut Config) -> Result<()> {
        self.descriptor.apply_to_config(config)?;
        self.clip.apply_to_config(config)
    }
}

#[derive(clap::Args)]
pub(crate) struct DescriptorArgs {
    /// Pyramid levels, such as 2,3; level 1 is full resolution [default: 2]
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Descriptor")]
    levels: Option<Vec<usize>>,
    /// The grid of cells over the face, as columns x rows [default: 8x8]
    #[arg(long, value_name = "CxR", help_heading = "Descriptor")]
    grid: Option<Size>,
    /// Orientation bins in each cell's histogram [default: 6]
    #[arg(long, value_name = "N", help_heading = "Descriptor")]
    bins: Option<usize>,
    /// Amplify the phase by this factor, as A-MORF does; 0 is none [default: 0]
    #[arg(long, value_name = "ALPHA", help_heading = "Descriptor")]
    amplify: Option<f32>,
}

fn apply_override<T: Clone>(setting: &mut T, flag: &Option<T>) {
    if let Some(value) = flag {
        setting.clone_from(value);
    }
}

impl DescriptorArgs {
    /// Applies each flag to every descriptor that has the option.
    pub(crate) fn apply_to_config(&self, config: &mut Config) -> Result<()> {
        self.levels.iter().try_for_each(|levels| config.set_descriptor_option("levels", levels))?;
        self.grid.iter().try_for_each(|grid| config.set_descriptor_option("grid", grid))?;
        self.bins.iter().try_for_each(|bins| config.set_descriptor_option("bins", bins))?;
        self.amplify.iter().try_for_each(|amplify| config.set_descriptor_option("amplify", amplify))?;
        config.check()
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Classifier")]
pub(crate) struct ClassifierArgs {
    /// The multiclass scheme that combines binary SVMs [default: one-vs-all]
    #[arg(long, value_name = "SCHEME")]
    multiclass: Option<Multiclass>,
    /// The class weighting for imbalanced data [default: none]
    #[arg(long, value_name = "RULE")]
    class_weight: Option<ClassWeight>,
    /// The SVM kernel [default: polynomial, or gaussian for combined]
    #[arg(long, value_name = "KIND")]
    kernel: Option<KernelKind>,
    /// The polynomial kernel's degree [default: 3]
    #[arg(long, value_name = "N")]
    degree: Option<u32>,
    /// The polynomial kernel's constant term [default: 0]
    #[arg(long, value_name = "X")]
    constant: Option<f32>,
    /// The values to choose from for C, the SVM's penalty for errors [default: 0.01,0.1,1,10,100,1000,10000]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    costs: Option<Vec<f64>>,
}

impl ClassifierArgs {
    pub(crate) fn override_hyperparameters(
        &self,
        mut classifier: evaluation::Hyperparameters,
    ) -> Result<evaluation::Hyperparameters> {
        apply_override(&mut classifier.multiclass, &self.multiclass);
        apply_override(&mut classifier.class_weight, &self.class_weight);
        apply_override(&mut classifier.kernel, &self.kernel);
        apply_override(&mut classifier.degree, &self.degree);
        apply_override(&mut classifier.constant, &self.constant);
        apply_override(&mut classifier.costs, &self.costs);
        ensure!(
            classifier.kernel == KernelKind::Polynomial || (self.degree.is_none() && self.constant.is_none()),
            "--degree and --constant are for --kernel polynomial"
        );
        classifier.check().map(|()| classifier)
    }
}
