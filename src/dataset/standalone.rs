//! Recordings without a manifest or coding sheet: a video, a directory of frames, or a directory of videos.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::contents::DirectoryContents;
use super::sheet_search::MissingSheetError;
use super::{ClipId, Dataset, Diagnostic, Layout, OpenOptions, Sample, Task, corpus, discover};
use crate::formatting::format_list;
use crate::io::{is_sheet, resolve_path};

/// Opens any input of a command that processes whole recordings.
pub(crate) fn open(path: &Path, options: &OpenOptions) -> Result<Dataset> {
    if !path.is_dir() {
        return if is_sheet(path) { Dataset::open(path, options) } else { Ok(open_single_recording(path, options)) };
    }
    let contents = DirectoryContents::scan(path);
    if contents.is_frame_sequence(path) {
        let mut dataset = open_single_recording(path, options);
        let format_warning = |video: &PathBuf| {
            format!("reading {} as a directory of frames, and skipping {}", path.display(), video.display())
        };
        dataset.diagnostics.extend(contents.videos.iter().map(format_warning).map(Diagnostic::warning));
        return Ok(dataset);
    }
    if contents.videos.is_empty() {
        return Dataset::open(path, options);
    }
    // Matching file names are insufficient without a sheet: a user's video may be named `s01/20240305_1030.avi`.
    let fallback_warning = match discover::has_clips(path).then(|| Dataset::open(path, options)) {
        Some(Err(error)) if error.is::<MissingSheetError>() => {
            Some(format!("reading the videos as standalone recordings, and not as {error:#}"))
        }
        Some(published) => return published,
        None => None,
    };
    let mut dataset = build_dataset(path, contents.videos, options.fps, options);
    dataset.diagnostics.extend(fallback_warning.map(Diagnostic::warning));
    let skipped: Vec<String> = contents.other_files.values().map(|names| format_list(names, 3)).collect();
    if !skipped.is_empty() {
        let warning = format!("in {}, skipped files without a video extension: {}", path.display(), skipped.join("; "));
        dataset.diagnostics.push(Diagnostic::warning(warning));
    }
    Ok(dataset)
}

fn open_single_recording(path: &Path, options: &OpenOptions) -> Dataset {
    build_dataset(path, vec![path.into()], options.fps.or_else(|| find_published_fps(path, options)), options)
}

fn build_dataset(root: &Path, paths: Vec<PathBuf>, fps: Option<f64>, options: &OpenOptions) -> Dataset {
    let create_sample = |path: PathBuf| {
        let id = ClipId { clip: path.display().to_string(), ..ClipId::default() };
        Sample { id, path, fps, person: options.person, layout: Layout::RECORDING, ..Sample::default() }
    };
    Dataset {
        samples: paths.into_iter().map(create_sample).collect(),
        ..Dataset::empty(Layout::RECORDING, root, options)
    }
}

/// Returns the frame rate of the published dataset that contains `recording`, if a coding sheet confirms the dataset.
pub(crate) fn find_published_fps(recording: &Path, options: &OpenOptions) -> Option<f64> {
    let clip = corpus::match_clip_path(&resolve_path(recording))?;
    let options = OpenOptions {
        task: Some(Task::All),
        include_macro: true,
        annotations: options.annotations.clone(),
        ..OpenOptions::default()
    };
    // The sheet may omit this recording, so the subject's directory is tried too.
    let mut search_paths = clip.path.ancestors().take(2);
    search_paths.any(|path| discover::open(path, &options).is_ok()).then_some(clip.fps)?
}
