//! One sequential decoding of a video: numbers its frames from 1, buffers them, and detects damage.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};

use super::buffer_pool::release_buffer;
use super::decoder::{DecoderProcess, FrameFormat, LogEntry};
use super::ffmpeg::summarize_errors;
use super::timeline::PlaybackTimeline;
use super::{VideoMetadata, round_to_microseconds};
use crate::formatting::format_count;
use crate::frames::{copy_window, make_row_accessor};
use crate::imgproc::math::{max, min};
use crate::imgproc::{Plane, Rect, Size};

/// ffmpeg demuxes ahead of its output, so it may log an error this many frames early.
const MAX_ERROR_LEAD_FRAMES: u64 = 64;
/// A frame interval that exceeds the previous one by this factor indicates a missing frame.
const MISSING_FRAME_RATIO: f64 = 1.5;
/// An error within this many frames of the last packet means that the file is truncated. The decoder delays its output
/// by one frame for each of up to 16 threads, plus the reorder depth.
const MAX_DECODER_DELAY_FRAMES: u64 = 24;

pub(super) struct DecodeSession {
    metadata: Arc<VideoMetadata>,
    decoder: DecoderProcess,
    timeline: PlaybackTimeline,
    /// Recent error messages, each with the number of frames that preceded it.
    errors: VecDeque<(u64, String)>,
    /// The playback time of each frame so far.
    frame_times_s: Vec<Option<f64>>,
    /// The most recent frames, in order.
    buffered_frames: VecDeque<Vec<u8>>,
    buffer_limit_bytes: usize,
    pub has_interlaced_frames: bool,
    /// `None` while frames remain.
    end_status: Option<Result<EndOfStream>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum EndOfStream {
    Complete,
    Truncated,
}

impl DecodeSession {
    pub(super) fn new(metadata: Arc<VideoMetadata>, decoder: DecoderProcess, buffer_limit_bytes: usize) -> Self {
        Self {
            timeline: PlaybackTimeline::new(&metadata.demuxer, metadata.nominal_fps.first().copied()),
            metadata,
            decoder,
            errors: VecDeque::new(),
            frame_times_s: Vec::new(),
            buffered_frames: VecDeque::new(),
            buffer_limit_bytes,
            has_interlaced_frames: false,
            end_status: None,
        }
    }

    /// After a seek, reads one frame and takes the times of the skipped frames from the index. Returns false unless
    /// that frame is an indexed keyframe whose number is at most `target_frame`.
    pub(super) fn synchronize_with_index(&mut self, target_frame: u64) -> bool {
        let (Ok(None), &[Some(first_s)]) = (self.decode_frame(), &self.frame_times_s[..]) else { return false };
        let times_s = &self.metadata.packet_times_s[..target_frame as usize];
        let is_match = |index: &&usize| times_s.get(**index).is_some_and(|time_s| (time_s - first_s).abs() < 2e-6);
        let Some(&skipped_count) = self.metadata.keyframe_indices.iter().find(is_match) else { return false };
        let skipped_times_s = times_s[..skipped_count].iter().map(|&time_s| Some(round_to_microseconds(time_s)));
        self.frame_times_s.splice(..0, skipped_times_s);
        true
    }

    /// The number of frames that have been decoded or skipped.
    pub(super) fn frame_count(&self) -> u64 {
        self.frame_times_s.len() as u64
    }

    pub(super) fn frame_time_s(&self, number: u64) -> Option<f64> {
        *self.frame_times_s.get(number as usize - 1)?
    }

    pub(super) fn frame_size(&self) -> Size {
        self.decoder.format.size
    }

    pub(super) fn is_truncated(&self) -> bool {
        matches!(self.end_status, Some(Ok(EndOfStream::Truncated)))
    }

    /// Whether frame `number` is buffered or not yet decoded.
    pub(super) fn is_reachable(&self, number: u64) -> bool {
        number > self.frame_count() - self.buffered_frames.len() as u64
    }

    /// Decodes up to frame `number`, and returns false if the video ends before it. Buffers the frames from
    /// `buffer_start` on, and clears `buffer_start` when they exceed `buffer_limit_bytes`.
    pub(super) fn advance_to_frame(&mut self, number: u64, buffer_start: &mut Option<u64>) -> Result<bool> {
        while self.frame_count() < number {
            if let Some(end_status) = &self.end_status {
                return end_status.as_ref().map(|_| false).map_err(|error| anyhow!("{error:#}"));
            }
            self.end_status = self.decode_frame().transpose();
            let requested_count = buffer_start.map_or(0, |start| (self.frame_count() + 1).saturating_sub(start));
            let requested_count = (requested_count as usize).clamp(1, self.buffered_frames.len().max(1));
            let is_within_limit = requested_count * self.decoder.format.frame_bytes() <= self.buffer_limit_bytes;
            *buffer_start = buffer_start.filter(|_| is_within_limit);
            while self.buffered_frames.len() > if is_within_limit { requested_count } else { 1 } {
                self.buffered_frames.drain(..1).for_each(release_buffer);
            }
        }
        Ok(true)
    }

    fn is_near_end(&self) -> bool {
        self.frame_count() > 0 && self.frame_count() + MAX_DECODER_DELAY_FRAMES >= self.metadata.packet_count
    }

    /// The demuxer's messages begin with `[avi @`, or in newer versions with `[in#0/avi @`.
    fn find_demuxer_error(&self) -> Option<&str> {
        let prefix = format!("{} @", self.metadata.demuxer);
        self.errors.iter().map(|(_, line)| line.as_str()).find(|line| line.contains(&prefix))
    }

    /// Whether ffmpeg, run without `-xerror`, has continued after an error.
    fn has_ignored_error(&self) -> bool {
        self.metadata.is_concatenated && !self.errors.is_empty()
    }

    /// Buffers the next frame, or returns how the stream ended.
    fn decode_frame(&mut self) -> Result<Option<EndOfStream>> {
        let Ok(pixels) = self.decoder.frames.recv() else { return self.finish_decoding().map(Some) };
        let frame_count = self.frame_count();
        self.errors.retain(|(preceding_count, _)| preceding_count + MAX_ERROR_LEAD_FRAMES > frame_count);
        let time_s = loop {
            match self.decoder.log.recv()? {
                LogEntry::Frame { timestamp_s, is_interlaced } => {
                    self.has_interlaced_frames |= is_interlaced;
                    break timestamp_s.map(|timestamp_s| self.timeline.map_timestamp(timestamp_s));
                }
                LogEntry::Error(line) => self.errors.push_back((frame_count, line)),
            }
        };
        if self.has_ignored_error() {
            self.decoder.kill_process();
            return self.finish_decoding().map(Some);
        }
        // A camera may also drop frames, but then the demuxer logs no error.
        if let ([.., Some(earlier_s), Some(previous_s)], Some(time_s)) = (&self.frame_times_s[..], time_s)
            && time_s - previous_s > MISSING_FRAME_RATIO * (previous_s - earlier_s)
            && let Some(line) = self.find_demuxer_error()
        {
            ensure!(
                self.is_near_end(),
                "frames are lost after frame {frame_count}, so later frame numbers are unknown: {}",
                summarize_errors([line])
            );
            return Ok(Some(EndOfStream::Truncated));
        }
        self.frame_times_s.push(time_s);
        self.buffered_frames.push_back(pixels);
        Ok(None)
    }

    fn finish_decoding(&mut self) -> Result<EndOfStream> {
        let (frame_count, is_success) = (self.frame_count(), self.decoder.wait_for_exit()?);
        for entry in &self.decoder.log {
            if let LogEntry::Error(line) = entry {
                self.errors.push_back((frame_count, line));
            }
        }
        if is_success && !self.has_ignored_error() {
            return Ok(self.find_demuxer_error().map_or(EndOfStream::Complete, |_| EndOfStream::Truncated));
        }
        // ffmpeg reports a change of frame size only as an invalid argument.
        if let Ok(Some([first, second])) = self.metadata.find_size_change(frame_count) {
            bail!("the frame size changes from {first} to {second}");
        }
        ensure!(
            self.is_near_end(),
            "ffmpeg failed after {}: {}",
            format_count(frame_count as usize, "frame"),
            summarize_errors(self.errors.iter().map(|(_, line)| line.as_str()))
        );
        Ok(EndOfStream::Truncated)
    }

    /// Frame `number` must be buffered.
    pub(super) fn read_window(&self, number: u64, window: Rect, output: &mut Plane) {
        let FrameFormat { size, is_full_range, is_gray16 } = self.decoder.format;
        let pixels = &self.buffered_frames[self.buffered_frames.len() - 1 - (self.frame_count() - number) as usize];
        if is_gray16 {
            let to_gray = |&bytes: &[u8; 2]| f32::from(u16::from_le_bytes(bytes)) / 257.0;
            return copy_window(make_row_accessor(pixels.as_chunks().0, size.width), window, output, to_gray);
        }
        let (black_level, gain) = if is_full_range { (0.0, 1.0) } else { (16.0, 255.0 / 219.0) };
        // The rounding matches ffmpeg's, so that a video and its frames exported by ffmpeg have the same pixels.
        let to_gray = |&luma: &u8| min(max((f32::from(luma) - black_level) * gain, 0.0), 255.0).round_ties_even();
        copy_window(make_row_accessor(pixels, size.width), window, output, to_gray);
    }
}

impl Drop for DecodeSession {
    fn drop(&mut self) {
        self.buffered_frames.drain(..).for_each(release_buffer);
    }
}
