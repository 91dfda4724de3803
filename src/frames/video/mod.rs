//! Random access to a video's frames through the user's ffmpeg.
//!
//! If the file's index determines the frame numbers, long runs of unrequested frames are skipped by seeking. That
//! changes no pixel and no frame number.

mod buffer_pool;
mod decoder;
mod ffmpeg;
mod ffprobe;
mod probe;
mod session;
mod timeline;

use std::sync::Arc;

use anyhow::Result;

pub(crate) use ffmpeg::require_ffmpeg;
pub(crate) use probe::VideoMetadata;

use self::decoder::DecoderProcess;
use self::session::DecodeSession;
use super::Frame;
use crate::imgproc::{Plane, Rect, Size};

/// Restarting ffmpeg is faster than decoding this many frames.
const MIN_SKIPPED_FRAMES: u64 = 1000;
/// A seek targets this many frames before the requested one, because ffmpeg seeks in decoding order.
const SEEK_MARGIN_FRAMES: u64 = 16;

pub(crate) struct VideoReader {
    metadata: Arc<VideoMetadata>,
    buffer_limit_bytes: usize,
    thread_count: usize,
    /// The frames from this number on are buffered, until they exceed `buffer_limit_bytes`.
    pub buffer_start: Option<u64>,
    session: Option<DecodeSession>,
    /// False once a seek has missed its keyframe.
    is_seekable: bool,
    current_frame: u64,
    /// The last frame number, once decoding has found the file to be truncated.
    pub truncated_after: Option<u64>,
    /// Whether the header, or else a frame decoded so far, is flagged as interlaced.
    pub is_interlaced: bool,
}

/// ffmpeg logs timestamps with this precision.
fn round_to_microseconds(time_s: f64) -> f64 {
    (time_s * 1e6).round() / 1e6
}

impl VideoReader {
    pub(crate) fn new(metadata: VideoMetadata, buffer_limit_bytes: usize, thread_count: usize) -> Self {
        Self {
            is_interlaced: metadata.is_interlaced == Some(true),
            metadata: Arc::new(metadata),
            buffer_limit_bytes,
            thread_count,
            buffer_start: None,
            session: None,
            is_seekable: true,
            current_frame: 0,
            truncated_after: None,
        }
    }

    /// The number of frames that have been decoded or skipped.
    pub(crate) fn decoded_count(&self) -> u64 {
        self.session.as_ref().map_or(0, DecodeSession::frame_count)
    }

    /// The number of frames whose times are known, from the index or from decoding.
    pub(crate) fn timed_count(&self) -> u64 {
        self.decoded_count().max(if self.is_indexed() { self.metadata.packet_count } else { 0 })
    }

    fn frame_time_s(&self, number: u64) -> Option<f64> {
        let indexed_s = self.metadata.packet_times_s.get(number as usize - 1).filter(|_| self.is_indexed());
        indexed_s.copied().map(round_to_microseconds).or_else(|| self.session.as_ref()?.frame_time_s(number))
    }

    /// The time from frame 1 to frame `number`, if both have a timestamp.
    pub(crate) fn elapsed_s(&self, number: u64) -> Option<f64> {
        Some(self.frame_time_s(number)? - self.frame_time_s(1)?)
    }

    /// The time from the start of playback to frame 1, if the container has timestamps.
    pub(crate) fn start_delay_s(&self) -> Option<f64> {
        let first_s = self.frame_time_s(1).filter(|_| self.metadata.has_timestamps())?;
        Some((first_s - self.metadata.start_s).max(0.0))
    }

    pub(crate) fn is_indexed(&self) -> bool {
        self.metadata.is_indexed
    }

    /// Whether frame `number` can be read without restarting the decoder.
    pub(crate) fn is_reachable(&self, number: u64) -> bool {
        self.session.as_ref().is_none_or(|session| session.is_reachable(number))
    }

    pub(crate) fn rewind(&mut self) {
        self.session = None;
    }

    /// The number of the keyframe at which a seek to frame `number` would start decoding.
    fn find_seek_keyframe(&self, number: u64) -> Option<u64> {
        let indices = &self.metadata.keyframe_indices;
        let index = indices[..indices.partition_point(|&index| index as u64 + SEEK_MARGIN_FRAMES < number)].last()?;
        (self.is_seekable && number <= self.metadata.packet_count).then_some(*index as u64 + 1)
    }

    /// Starts a session in which frame `number` is reachable.
    fn start_session(&mut self, number: u64) -> Result<DecodeSession> {
        let open_session = |seek_s| -> Result<_> {
            let decoder = DecoderProcess::spawn(&self.metadata, seek_s, self.thread_count)?;
            Ok(DecodeSession::new(self.metadata.clone(), decoder, self.buffer_limit_bytes))
        };
        if self.find_seek_keyframe(number).is_some_and(|keyframe| keyframe > 1) {
            let mut session = open_session(Some(self.metadata.packet_times_s[(number - SEEK_MARGIN_FRAMES) as usize]))?;
            if session.synchronize_with_index(number) {
                return Ok(session);
            }
            self.is_seekable = false;
        }
        open_session(None)
    }

    /// Returns false if the video ends before frame `number`.
    pub(crate) fn seek(&mut self, number: u64) -> Result<bool> {
        let first_required = self.buffer_start.map_or(number, |start| start.min(number));
        let is_distant = self.find_seek_keyframe(first_required) > Some(self.decoded_count() + MIN_SKIPPED_FRAMES);
        let session = match self.session.take().filter(|session| session.is_reachable(number) && !is_distant) {
            Some(session) => session,
            None => self.start_session(first_required)?,
        };
        let session = self.session.insert(session);
        self.current_frame = number;
        let frame_exists = session.advance_to_frame(number, &mut self.buffer_start)?;
        self.is_interlaced |= self.metadata.is_interlaced.unwrap_or(session.has_interlaced_frames);
        if session.is_truncated() {
            self.truncated_after = Some(session.frame_count());
        }
        Ok(frame_exists)
    }
}

impl Frame for VideoReader {
    fn size(&self) -> Size {
        self.session.as_ref().map(DecodeSession::frame_size).unwrap_or_default()
    }

    fn read(&mut self, window: Rect, output: &mut Plane) -> Result<()> {
        if let Some(session) = &self.session {
            session.read_window(self.current_frame, window, output);
        }
        Ok(())
    }
}
