//! Recursive directory traversal, and the classification of the files found.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::frame_directory::{contains_frames, contains_more_frames_than, is_image};
use super::{get_file_name, is_system_file};
use crate::io::{get_extension, is_video};

/// SMIC's clips are at depth 6; the remainder allows for extra top-level directories from archive extraction.
const MAX_DEPTH: usize = 10;
/// In a directory with one video, up to this many numbered images are thumbnails; more are a frame sequence.
const MAX_THUMBNAIL_COUNT: usize = 10;

/// Traverses `root` in file name order, following symbolic links.
pub(super) fn walk_all(root: &Path) -> walkdir::IntoIter {
    WalkDir::new(root).max_depth(MAX_DEPTH).follow_links(true).sort_by_file_name().into_iter()
}

/// Like [`walk_all`], but skips hidden and system files.
pub(super) fn walk_visible(root: &Path) -> impl Iterator<Item = Result<DirEntry, walkdir::Error>> {
    walk_all(root).filter_entry(|entry| entry.depth() == 0 || !is_system_file(&get_file_name(entry.path())))
}

#[derive(Default)]
pub(super) struct DirectoryContents {
    pub videos: Vec<PathBuf>,
    /// Relative paths of the other files: images grouped by directory, and all others by extension.
    pub other_files: BTreeMap<String, Vec<String>>,
}

impl DirectoryContents {
    pub(super) fn scan(root: &Path) -> Self {
        let mut contents = Self::default();
        for entry in walk_visible(root) {
            let path = match entry {
                Ok(entry) if entry.file_type().is_dir() && entry.depth() < MAX_DEPTH => continue,
                Ok(entry) => entry.into_path(),
                Err(error) => error.path().unwrap_or(root).into(),
            };
            // An inaccessible video is included, so that opening it reports the error.
            if is_video(&path) && !path.is_dir() {
                contents.videos.push(path);
                continue;
            }
            let group = match path.parent() {
                Some(directory) if is_image(&path) => format!("pictures in {}", directory.display()),
                _ => get_extension(&path),
            };
            let relative_path = path.strip_prefix(root).unwrap_or(&path);
            contents.other_files.entry(group).or_default().push(relative_path.display().to_string());
        }
        contents
    }

    /// Whether `root`, the scanned directory, is the frame sequence of one recording.
    pub(super) fn is_frame_sequence(&self, root: &Path) -> bool {
        match self.videos.len() {
            0 => contains_frames(root),
            1 => contains_more_frames_than(MAX_THUMBNAIL_COUNT, root),
            _ => false,
        }
    }
}
