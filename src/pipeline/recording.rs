//! A recording during processing. Its frames are decoded only if the cache lacks a result.

use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};
use serde::Serialize;

use super::Runner;
use crate::dataset::{FrameSource, Recording};
use crate::face::{FaceTracker, Subject};
use crate::frames::{Reader, ReaderOptions};
use crate::io::{CacheEntry, RecordWriter};
use crate::measurement::{FaceSeries, measure_recording};

/// What the threads that work on one recording share. The first to need a value computes it.
pub(super) struct SharedRecording<'a> {
    pub recording: Recording<'a>,
    source: OnceLock<Result<FrameSource>>,
    /// The hash of its content, and its fingerprint, which can depend on its path.
    content_key: OnceLock<Option<(u128, String)>>,
    was_opened: OnceLock<()>,
}

impl<'a> SharedRecording<'a> {
    pub(super) fn new(recording: Recording<'a>) -> Self {
        Self { recording, source: OnceLock::new(), content_key: OnceLock::new(), was_opened: OnceLock::new() }
    }

    pub(super) fn needed_ffmpeg(&self) -> bool {
        self.was_opened.get().is_some() && self.recording.path.is_file()
    }

    pub(super) fn create_handle(&'a self, runner: &'a Runner, options: ReaderOptions) -> Result<RecordingHandle<'a>> {
        let source = self.source.get_or_init(|| self.recording.open_source());
        let source = source.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let options = ReaderOptions { fps: self.recording.fps, ..options };
        Ok(RecordingHandle { runner, source, shared: self, options, reader: None, buffers_from_start: false })
    }
}

/// One thread's access to a recording.
pub(crate) struct RecordingHandle<'a> {
    pub(super) runner: &'a Runner,
    pub source: &'a FrameSource,
    shared: &'a SharedRecording<'a>,
    options: ReaderOptions,
    reader: Option<Reader>,
    buffers_from_start: bool,
}

impl RecordingHandle<'_> {
    /// Opens the reader on first use.
    pub(crate) fn open_reader(&mut self) -> Result<&mut Reader> {
        self.shared.was_opened.get_or_init(|| ());
        Ok(match &mut self.reader {
            Some(reader) => reader,
            slot => {
                let reader = slot.insert(Reader::open(self.source.clone(), self.options)?);
                if self.buffers_from_start {
                    reader.buffer_from_frame(0);
                }
                reader
            }
        })
    }

    /// Makes a reader that is opened later buffer the recording from its first frame on.
    pub(super) fn buffer_from_start(&mut self) {
        self.buffers_from_start = true;
    }

    /// The entry for a result that depends only on this recording and on `settings`. `None` without a cache.
    pub(super) fn find_cache_entry(&self, settings: impl Serialize) -> Option<CacheEntry> {
        let cache = self.runner.cache.as_ref()?;
        let compute_key =
            || cache.hash_input(self.shared.recording.path).ok().zip(self.source.compute_fingerprint().ok());
        let content_key = self.shared.content_key.get_or_init(compute_key).as_ref()?;
        cache.find_entry(&(content_key, self.options.fps, self.runner.network_id(), settings)).ok()
    }

    /// The series of the `subject`, from the cache or else by tracking.
    pub(super) fn load_series(&mut self, subject: Subject, neutral_file: Option<&Path>) -> Result<FaceSeries> {
        let neutral_hash =
            self.runner.cache.as_ref().zip(neutral_file).map(|(cache, path)| cache.hash_input(path)).transpose()?;
        let entry = self.find_cache_entry(("series", subject.describe_settings(), neutral_hash));
        if let Some(file) = entry.as_ref().and_then(CacheEntry::open) {
            return FaceSeries::open(file);
        }
        let writer = entry.and_then(|entry| entry.create().map_err(|error| self.runner.report_cache_error(error)).ok());
        let mut tracker = FaceTracker::new(self.runner.load_landmarker()?, subject);
        measure_recording(
            self.open_reader()?,
            &mut tracker,
            neutral_file,
            writer.unwrap_or_else(RecordWriter::create_anonymous),
        )
    }
}
