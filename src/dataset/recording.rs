//! A video or a directory of frames, and the clips that it contains.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use image::GrayImage;

use super::{FrameDirectory, Sample, frame_directory};
use crate::io::resolve_path;

pub(crate) struct Recording<'a> {
    pub path: &'a Path,
    /// Unknown for a video until its file is opened.
    pub fps: Option<f64>,
    /// Each clip, with its index in the input list.
    pub clips: Vec<(usize, &'a Sample)>,
}

impl<'a> Recording<'a> {
    /// The recording that contains `sample`.
    pub(crate) fn from_sample(sample: &'a Sample) -> Self {
        Self { path: &sample.path, fps: sample.fps, clips: Vec::new() }
    }

    /// Groups `samples` by resolved path and frame rate, in order of first occurrence.
    pub(crate) fn group_samples(samples: impl IntoIterator<Item = &'a Sample>) -> Vec<Self> {
        let (mut recordings, mut recording_indices) = (Vec::new(), HashMap::new());
        for (index, sample) in samples.into_iter().enumerate() {
            let recording_index = *recording_indices
                .entry((resolve_path(&sample.path), sample.fps.map(f64::to_bits)))
                .or_insert_with(|| {
                    recordings.push(Self::from_sample(sample));
                    recordings.len() - 1
                });
            recordings[recording_index].clips.push((index, sample));
        }
        recordings
    }

    /// Validates the path, and lists the frames if it is a directory.
    pub(crate) fn open_source(&self) -> Result<FrameSource> {
        let path = self.path.display();
        ensure!(!self.path.as_os_str().is_empty(), "the path is blank");
        ensure!(self.path.try_exists().with_context(|| format!("can't open {path}"))?, "{path} is missing");
        if self.path.is_dir() {
            ensure!(
                self.fps.is_some(),
                "a directory of frames has no frame rate: give --fps, or an fps column in a manifest"
            );
            return Ok(FrameSource::Directory(FrameDirectory::list(self.path)?.into()));
        }
        ensure!(self.path.is_file(), "{path} is not a regular file");
        ensure!(
            !frame_directory::is_image(self.path),
            "{path} is a single image file, which is unsupported even with multiple pages: name a directory with a file for each frame"
        );
        Ok(FrameSource::Video(self.path.into()))
    }
}

#[derive(Clone, Debug)]
pub enum FrameSource {
    Directory(Arc<FrameDirectory>),
    Video(PathBuf),
    /// Index 0 is frame 1.
    Memory(Arc<[GrayImage]>),
}

impl FrameSource {
    /// Returns the first frame number >= `number`. Only directories are checked for missing frames.
    pub fn find_frame_from(&self, number: u64) -> Option<u64> {
        match self {
            Self::Directory(directory) => directory.find_frame_from(number),
            Self::Video(_) | Self::Memory(_) => Some(number.max(1)),
        }
    }

    /// Whether frame `number` exists. Only directories are checked for missing frames.
    pub fn has_frame(&self, number: u64) -> bool {
        self.find_frame_from(number) == Some(number)
    }

    pub fn unmatched_files_warning(&self) -> Option<String> {
        if let Self::Directory(directory) = self { directory.unmatched_files_warning() } else { None }
    }

    /// The last frame number, if it is known without decoding.
    pub fn last_frame(&self) -> Option<u64> {
        match self {
            Self::Directory(directory) => Some(directory.last_frame()),
            Self::Video(_) => None,
            Self::Memory(images) => Some(images.len() as u64),
        }
    }
}
