//! The published datasets. Each file defines one [`Corpus`].

mod casme;
pub(crate) mod casme2;
mod casme_cubed;
mod casme_squared;
mod four_dme;
mod mmew;
mod pedfe;
mod samm;
mod samm_long;
pub(crate) mod smic;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::sheet_format::SheetFormat;
use super::{Camera, ExpressionKind, Layout, Sample, get_file_name, normalize_name};
use crate::io::{get_extension, normalize_header};

/// In matching order: a path belongs to the first corpus whose pattern matches.
pub(crate) static CORPORA: [&Corpus; 10] = [
    &casme::CORPUS,
    &casme2::CORPUS,
    &smic::CORPUS,
    &samm::CORPUS,
    &samm_long::CORPUS,
    &casme_squared::CORPUS,
    &casme_cubed::CORPUS,
    &mmew::CORPUS,
    &four_dme::CORPUS,
    &pedfe::CORPUS,
];

pub struct Corpus {
    pub title: &'static str,
    /// A substring of the normalized file names of its coding sheets.
    pub(super) keyword: &'static str,
    /// Accepted values of a `dataset` column, normalized with [`normalize_header`]. morf writes the first.
    pub(super) names: &'static [&'static str],
    /// Each camera with its frame rate, or `None` if the rate is read from each video.
    pub(super) cameras: &'static [(Camera, Option<f64>)],
    pub(super) schemes: &'static [DirectoryScheme],
    /// In order of preference: whole recordings first.
    pub(super) layouts: &'static [Layout],
    /// The expression kind of entries that specify none.
    pub(super) kind: ExpressionKind,
    /// The label filter of the standard task; `None` includes all labels.
    pub(super) standard_labels: Option<LabelFilter>,
    /// The labels, and the clips as (subject, name), that MEGC 2019 excludes from this corpus only.
    pub(super) megc_excluded_labels: &'static [&'static str],
    pub(super) megc_excluded_clips: &'static [(&'static str, &'static str)],
    pub(super) has_objective_classes: bool,
    /// Whether a blank label is an error.
    pub(super) requires_labels: bool,
    /// Whether a clip may have two emotions, which excludes it from single-label tasks.
    pub(super) has_mixed_labels: bool,
    /// The title of a corpus that has the same subjects.
    pub(super) shares_subjects_with: Option<&'static str>,
    /// The action units that papers commonly evaluate on this corpus.
    pub benchmark_units: &'static [u8],
    /// The number of its clips in the CD6ME benchmark, if it is included.
    pub clips_in_cd6me: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct LabelFilter {
    pub included: &'static [&'static str],
    pub excluded: &'static [&'static str],
}

/// One directory structure of a corpus. Several layouts may share it.
pub(super) struct DirectoryScheme {
    /// A regular expression for the end of a clip's path. Group 1 is the subject number. Group 2 is the recording name,
    /// which defaults to the last path component.
    pub path_pattern: &'static str,
    /// The file extension if clips are videos; `None` if they are directories.
    pub video_extension: Option<&'static str>,
    /// Distinguishes corpora that have the same `path_pattern`.
    pub verify_path: fn(&Path) -> bool,
    pub format_subject: fn(u32) -> String,
    /// Normalizes a recording name, so that names on disk and in the sheet compare equal.
    pub normalize_recording: fn(&str) -> String,
    /// Builds a corpus-wide unique name from the subject name and the recording name.
    pub format_recording: fn(&str, &str) -> String,
    /// Aligns a sample's annotations with frames that are known to be numbered differently, and returns a description
    /// of the repair.
    pub align_annotations: fn(&mut Sample) -> Option<String>,
    pub sheet: Option<SheetFormat>,
    /// Derives the label from a clip's path, if there is no sheet.
    pub parse_label: fn(&Path) -> String,
    pub detect_layout: fn(&[MatchedClip]) -> Layout,
    /// Explains why scores on these clips are not comparable with MEGC 2019's.
    pub megc_warning: Option<&'static str>,
}

impl DirectoryScheme {
    const DEFAULT: Self = Self {
        path_pattern: "",
        video_extension: None,
        verify_path: |_| true,
        format_subject: |number| format!("sub{number:02}"),
        normalize_recording: normalize_name,
        format_recording: |subject, name| format!("{subject}_{name}"),
        align_annotations: |_| None,
        sheet: Some(SheetFormat::DEFAULT),
        parse_label: |clip| clip.parent().map(get_file_name).unwrap_or_default().to_lowercase(),
        detect_layout: |_| Layout::MANIFEST,
        megc_warning: None,
    };
}

impl Corpus {
    const DEFAULT: Self = Self {
        title: "",
        keyword: "",
        names: &[],
        cameras: &[],
        schemes: &[],
        layouts: &[],
        kind: ExpressionKind::Micro,
        standard_labels: None,
        megc_excluded_labels: &[],
        megc_excluded_clips: &[],
        has_objective_classes: false,
        requires_labels: false,
        has_mixed_labels: false,
        shares_subjects_with: None,
        benchmark_units: &[],
        clips_in_cd6me: None,
    };

    /// The same value for all corpora that share their subjects.
    pub fn subject_group(&self) -> &'static str {
        self.shares_subjects_with.unwrap_or(self.title)
    }

    /// Looks up the value of a `dataset` column, which may be a layout name.
    pub fn from_dataset_name(name: &str) -> Option<&'static Self> {
        // Normalizing `CAS(ME)^2` would give the name of CASME II.
        let key = if name.contains(['(', '^']) {
            normalize_header(name).replace("casme2", "casmesq")
        } else {
            normalize_header(name)
        };
        CORPORA.into_iter().find(|corpus| {
            corpus.names.contains(&key.as_str())
                || corpus.layouts.iter().any(|layout| layout.name.eq_ignore_ascii_case(name))
        })
    }

    pub fn has_several_cameras(&self) -> bool {
        self.cameras.len() > 1
    }

    pub fn dataset_name(&self, camera: Camera) -> String {
        if self.has_several_cameras() { format!("{}-{camera}", self.names[0]) } else { self.names[0].into() }
    }
}

/// A path that matches the clip pattern of a corpus.
#[derive(Clone)]
pub(super) struct MatchedClip {
    pub corpus: &'static Corpus,
    pub scheme: &'static DirectoryScheme,
    pub camera: Camera,
    pub fps: Option<f64>,
    /// The parent of the subject directories.
    pub root: PathBuf,
    pub subject: u32,
    pub name: String,
    pub path: PathBuf,
}

static PATH_PATTERNS: LazyLock<Vec<(&Corpus, &DirectoryScheme, Regex)>> = LazyLock::new(|| {
    let compile_pattern = |scheme: &DirectoryScheme| {
        Regex::new(&format!("(?i)/{}$", scheme.path_pattern)).expect("the path patterns are valid")
    };
    CORPORA
        .into_iter()
        .flat_map(|corpus| corpus.schemes.iter().map(move |scheme| (corpus, scheme, compile_pattern(scheme))))
        .collect()
});

pub(super) fn match_clip_path(path: &Path) -> Option<MatchedClip> {
    let path_suffix = path
        .ancestors()
        .take(4)
        .fold(String::new(), |path_suffix, part| format!("/{}{path_suffix}", get_file_name(part)));
    PATH_PATTERNS.iter().find_map(|&(corpus, scheme, ref regex)| {
        let captures = regex.captures(&path_suffix)?;
        let name = match scheme.video_extension {
            _ if !(scheme.verify_path)(path) => return None,
            None if path.is_dir() => captures.get(2).map_or(get_file_name(path), |name| name.as_str().into()),
            Some(extension) if !path.is_dir() && get_extension(path) == extension => {
                path.file_stem()?.to_string_lossy().into()
            }
            _ => return None,
        };
        let root = path.ancestors().nth(captures[0].matches('/').count())?;
        let named_camera =
            root.ancestors().take(2).find_map(|directory| Camera::find_in_name(&get_file_name(directory)));
        let &(camera, fps) =
            corpus.cameras.iter().find(|candidate| Some(candidate.0) == named_camera).unwrap_or(&corpus.cameras[0]);
        let subject = captures[1].parse().ok()?;
        Some(MatchedClip { corpus, scheme, camera, fps, root: root.into(), subject, name, path: path.into() })
    })
}

/// CASME, CASME II and SMIC prefix the frames of their cropped distributions with `reg_`.
fn has_registered_frames(clips: &[MatchedClip]) -> bool {
    clips
        .iter()
        .find_map(|clip| super::frame_directory::find_any_frame(&clip.path))
        .is_some_and(|name| name.starts_with("reg_"))
}
