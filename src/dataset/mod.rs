//! Resolves a directory or a manifest to recordings and clips, using only sheets and file names.

mod annotation_columns;
mod annotations;
mod coding_sheet;
mod contents;
pub(crate) mod corpus;
mod decision;
mod diagnostic;
mod discover;
mod distribution;
mod event_list;
mod facs;
mod fingerprint;
mod frame_directory;
mod layout;
mod manifest;
mod names;
mod neutral;
mod numbering;
mod recording;
mod recording_columns;
mod sample;
mod sheet_format;
mod sheet_search;
mod standalone;
mod task;
mod time_format;
mod trial_table;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub(crate) use annotations::{Apex, FrameAnnotations, MAX_FRAME_NUMBER};
pub(crate) use corpus::Corpus;
pub(crate) use decision::Decision;
pub(crate) use diagnostic::{Diagnostic, Severity};
pub(crate) use event_list::{ListedEvent, RecordingReference, read_event_list};
pub(crate) use facs::{Facs, format_action_units};
pub(crate) use fingerprint::{ClipFingerprint, compute_recording_fingerprint};
pub use frame_directory::FrameDirectory;
pub(crate) use frame_directory::is_image;
pub(crate) use layout::{Camera, Layout};
pub use names::ClipId;
pub(crate) use names::{PersonKey, normalize_name, normalize_spelling, require_unambiguous_subjects};
pub(crate) use neutral::Neutral;
pub use recording::FrameSource;
pub(crate) use recording::Recording;
pub(crate) use sample::{ExpressionKind, FPS_RANGE, Sample, check_fps, parse_fps};
pub(crate) use task::{ClassMap, LabelMapping, MEGC_CLASSES, Task};
pub(crate) use trial_table::TrialTable;

use crate::formatting::format_count;
use crate::io::{SheetLimits, SheetRow, is_video};

const SHEET_LIMITS: SheetLimits = SheetLimits { max_file_mib: 64, max_rows: 100_000, max_cells: 5_000_000 };

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OpenOptions {
    pub task: Option<Task>,
    pub camera: Option<Camera>,
    /// Overrides the layout's, the manifest's and the video's frame rate.
    pub fps: Option<f64>,
    #[serde(skip)]
    pub annotations: Option<PathBuf>,
    /// The default face index, for rows without a `person`.
    #[serde(skip)]
    pub person: Option<NonZeroUsize>,
    /// Whether the macro-expressions of long recordings are included as samples.
    #[serde(skip)]
    pub include_macro: bool,
    #[serde(skip_serializing_if = "ClassMap::is_empty")]
    pub classes: ClassMap,
}

impl OpenOptions {
    pub fn check(&self) -> Result<()> {
        self.fps.map(check_fps).transpose()?;
        self.classes.check()
    }

    /// Includes every annotated expression, unless a task was specified.
    pub fn for_spotting(self) -> Self {
        Self { task: self.task.or(Some(Task::All)), include_macro: true, ..self }
    }

    /// The default task is `All` if a class mapping is given, and `Standard` otherwise.
    pub fn task(&self) -> Task {
        self.task.unwrap_or(if self.classes.is_empty() { Task::Standard } else { Task::All })
    }
}

#[derive(Debug)]
pub struct Dataset {
    pub layout: Layout,
    /// The parent of the subject directories, or the manifest.
    pub root: PathBuf,
    /// The sheets that were read, the coding sheet first.
    pub sheets: Vec<PathBuf>,
    pub task: Task,
    pub classes: ClassMap,
    pub samples: Vec<Sample>,
    /// Recordings that are annotated as containing no sample.
    pub empty_recordings: Vec<Sample>,
    /// Clips that the task excludes.
    pub excluded: Vec<Sample>,
    /// Diagnostics about the dataset as a whole.
    pub diagnostics: Vec<Diagnostic>,
    /// Normalized labels before the class mapping.
    source_labels: BTreeSet<String>,
}

impl Dataset {
    /// Opens a manifest, or any directory level of a supported layout.
    pub fn open(path: &Path, options: &OpenOptions) -> Result<Self> {
        let metadata = path.metadata().with_context(|| format!("can't open {}", path.display()))?;
        let mut dataset =
            if metadata.is_dir() { discover::open(path, options) } else { manifest::open(path, options) }?;
        for label in options.classes.labels().filter(|label| !dataset.source_labels.contains(&normalize_name(label))) {
            let message = format!("no clip of the task has the label `{label}` that the config's classes list");
            dataset.diagnostics.push(Diagnostic::warning(message));
        }
        ensure!(
            !dataset.samples.is_empty() || (options.include_macro && !dataset.empty_recordings.is_empty()),
            "{} holds no clips of the task `{}` ({} with other labels)",
            path.display(),
            dataset.task,
            format_count(dataset.excluded.len(), "clip")
        );
        Ok(dataset)
    }

    /// Like [`Dataset::open`], but also accepts a video, a directory of frames, or a directory of videos.
    pub fn open_recordings(path: &Path, options: &OpenOptions) -> Result<Self> {
        standalone::open(path, options)
    }

    /// Whether `path` is a video, or a directory of frames outside any published dataset.
    pub fn is_standalone_recording(path: &Path, options: &OpenOptions) -> bool {
        let is_frame_directory = || {
            contents::DirectoryContents::scan(path).is_frame_sequence(path)
                && standalone::find_published_fps(path, options).is_none()
        };
        if path.is_dir() { frame_directory::contains_frames(path) && is_frame_directory() } else { is_video(path) }
    }

    fn empty(layout: Layout, root: &Path, options: &OpenOptions) -> Self {
        Self {
            layout,
            root: root.to_owned(),
            sheets: Vec::new(),
            task: options.task(),
            classes: options.classes.clone(),
            samples: Vec::new(),
            empty_recordings: Vec::new(),
            excluded: Vec::new(),
            diagnostics: Vec::new(),
            source_labels: BTreeSet::new(),
        }
    }

    /// Maps the sample's label, and adds it to `samples` or `excluded`.
    fn add_sample(&mut self, mut sample: Sample) {
        // The macro-expressions of long recordings are used only for spotting, so tasks don't apply to them.
        if self.layout.is_long && sample.kind == Some(ExpressionKind::Macro) {
            return self.samples.push(sample);
        }
        let mapping = self.task.map_label(&sample.id, &sample.label);
        if let LabelMapping::Keep(label) = &mapping {
            self.source_labels.insert(normalize_name(label));
        }
        match self.classes.apply(mapping) {
            LabelMapping::Keep(label) => sample.label = label,
            LabelMapping::Drop => return self.excluded.push(sample),
            LabelMapping::Unknown if sample.label.is_empty() => sample.reject("the clip has no label".into()),
            LabelMapping::Unknown => {
                sample.reject(format!("the task `{}` doesn't know the label `{}`", self.task, sample.label))
            }
        }
        self.samples.push(sample);
    }

    fn reject_duplicates(&mut self) {
        let mut origins = BTreeMap::new();
        for sample in &mut self.samples {
            match origins.get(&sample.id.key()) {
                Some(first) => sample.reject(format!("the clip is listed twice, first in {first}")),
                None => drop(origins.insert(sample.id.key(), sample.origin.clone())),
            }
        }
    }

    /// Finds the sample named `subject/clip`, or `clip` if that is unique.
    pub fn find_sample(&self, name: &str) -> Result<&Sample> {
        let matches: Vec<_> = self.samples.iter().filter(|sample| sample.id.matches_name(name)).collect();
        match matches[..] {
            [sample] => Ok(sample),
            [] => bail!("the task `{}` has no clip `{name}`; clips are named like {}", self.task, self.samples[0].id),
            [first, second, ..] => bail!("`{name}` may be {} or {}: give the subject too", first.id, second.id),
        }
    }

    /// All clips and recordings, including the excluded ones.
    pub fn all_samples(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().chain(&self.empty_recordings).chain(&self.excluded)
    }

    /// Counts the excluded clips by label.
    pub fn count_excluded_by_label(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        self.excluded.iter().for_each(|sample| *counts.entry(sample.label.as_str()).or_default() += 1);
        counts
    }
}

impl fmt::Display for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "layout: {} in {}", self.layout, self.root.display())?;
        for sheet in self.sheets.iter().filter(|sheet| **sheet != self.root) {
            writeln!(f, "sheet: {}", sheet.display())?;
        }
        let mapping_suffix = if self.classes.is_empty() { "" } else { " in the config's classes" };
        write!(f, "task: {}, {}{mapping_suffix}", self.task, format_count(self.samples.len(), "clip"))?;
        let excluded_counts: Vec<_> =
            self.count_excluded_by_label().iter().map(|(label, count)| format!("{label} {count}")).collect();
        if excluded_counts.is_empty() {
            Ok(())
        } else {
            write!(f, "; outside the task: {}", excluded_counts.join(", "))
        }
    }
}

/// Whether `name` is a hidden, lock or metadata file of an operating system or a spreadsheet program.
fn is_system_file(name: &str) -> bool {
    name.starts_with('.') || name.starts_with("~$") || name == "__MACOSX"
}

/// Formats the location of `row` in the sheet at `path`, for messages.
fn format_origin(path: &Path, row: &SheetRow) -> String {
    format!("{} row {}", get_file_name(path), row.number)
}

fn get_file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
