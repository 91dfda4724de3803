//! Reads a recording's frames and their times by frame number.

use anyhow::{Context, Result, ensure};

use super::Frame;
use super::clock::{FrameClock, MAX_FRAME_INTERVAL_S, Times};
use super::image_file::ImageFileDecoder;
use super::prefetch::ImagePrefetcher;
use super::video::{VideoMetadata, VideoReader};
use crate::dataset::{FrameSource, MAX_FRAME_NUMBER};

const VIDEO_ERROR_CONTEXT: &str = "can't read the video";

#[derive(Clone, Copy, Debug, Default)]
pub struct ReaderOptions {
    /// A constant frame rate that overrides a video's timestamps.
    pub fps: Option<f64>,
    /// The last frame that will be requested, if known. The rest of a video is then not probed.
    pub last_frame: Option<u64>,
    /// The memory limit for a video's buffered frames.
    pub buffer_limit_bytes: usize,
    /// The number of additional threads that are available to this recording.
    pub worker_count: usize,
}

pub struct Reader {
    source: FrameSource,
    clock: FrameClock,
    warnings: Vec<String>,
    pub worker_count: usize,
    image_decoder: ImageFileDecoder,
    prefetcher: Option<ImagePrefetcher>,
    video: Option<VideoReader>,
}

impl Reader {
    pub fn open(
        source: FrameSource,
        ReaderOptions { fps, last_frame, buffer_limit_bytes, worker_count }: ReaderOptions,
    ) -> Result<Self> {
        let metadata = match &source {
            FrameSource::Video(path) => Some(VideoMetadata::probe_file(path, last_frame).context(VIDEO_ERROR_CONTEXT)?),
            FrameSource::Directory(_) | FrameSource::Memory(_) => None,
        };
        let (clock, clock_warning) = match (fps, &metadata) {
            (None, Some(metadata)) => FrameClock::from_metadata(metadata)?,
            (fps, _) => (FrameClock::Constant(fps.context("a directory of frames has no frame rate")?), None),
        };
        let warnings = Vec::from_iter(clock_warning.or_else(|| source.unmatched_files_warning()));
        let (video, prefetcher) = match (&source, metadata) {
            (_, Some(metadata)) => (Some(VideoReader::new(metadata, buffer_limit_bytes, 1 + worker_count)), None),
            (FrameSource::Memory(_), _) => (None, None),
            _ => (None, (worker_count > 0).then(|| ImagePrefetcher::new(worker_count)).transpose()?),
        };
        Ok(Self {
            source,
            clock,
            warnings,
            worker_count,
            image_decoder: ImageFileDecoder::default(),
            prefetcher,
            video,
        })
    }

    pub fn source(&self) -> &FrameSource {
        &self.source
    }

    /// Call this after reading frames, because interlacing may be detected only by decoding.
    pub fn list_warnings(&self) -> Vec<String> {
        let is_interlaced = self.video.as_ref().is_some_and(|video| video.is_interlaced);
        let interlace_warning = "the video is interlaced: the two fields of each frame are blended";
        self.warnings.iter().cloned().chain(is_interlaced.then(|| interlace_warning.into())).collect()
    }

    /// Present once decoding has reached the end of a truncated video.
    pub fn truncation_warning(&self) -> Option<String> {
        Some(format!("the file is truncated: the video ends with frame {}", self.video.as_ref()?.truncated_after?))
    }

    /// The mean frame rate from frame `first` to frame `last`.
    pub fn fps_between(&self, first: u64, last: u64) -> f64 {
        self.clock.fps_between(first, last)
    }

    /// The time since the recording's first frame. A video's frame must be indexed, or decoded since the last rewind.
    fn elapsed_s(&self, number: u64) -> f64 {
        let frame_offset = number - self.source.find_frame_from(0).unwrap_or(number);
        let timestamp_s =
            self.video.as_ref().filter(|_| self.clock.is_timestamped()).and_then(|video| video.elapsed_s(number));
        timestamp_s.unwrap_or_else(|| frame_offset as f64 / self.fps_between(1, number))
    }

    /// The frame nearest to `time_s` after the first frame, extrapolated past the end. Packets are not always frames,
    /// so a video that isn't indexed is decoded up to that time.
    pub fn find_nearest_frame(&mut self, time_s: f64) -> Result<u64> {
        let mut last = self.count_timestamps();
        let requires_decoding = self.clock.is_timestamped() && !self.video.iter().any(VideoReader::is_indexed);
        while requires_decoding && (last == 0 || self.elapsed_s(last) < time_s) && self.seek(last + 1)?.is_some() {
            last += 1;
        }
        let last = last.max(self.source.find_frame_from(0).unwrap_or_default());
        let excess_s = time_s - self.elapsed_s(last);
        if excess_s >= 0.0 {
            return Ok(last
                .saturating_add((excess_s * self.fps_between(last, last)).round() as u64)
                .min(MAX_FRAME_NUMBER));
        }
        let (mut before, mut after) = (1, last);
        while after - before > 1 {
            let middle = before.midpoint(after);
            *if self.elapsed_s(middle) <= time_s { &mut before } else { &mut after } = middle;
        }
        let (before_s, after_s) = (self.elapsed_s(before), self.elapsed_s(after));
        ensure!(
            (time_s - before_s).min(after_s - time_s) <= MAX_FRAME_INTERVAL_S / 2.0,
            "the video has no frame at {time_s} s: its timestamps have a gap from {before_s:.2} to {after_s:.2} s"
        );
        Ok(if time_s < before_s.midpoint(after_s) { before } else { after })
    }

    /// The number of frames whose timestamps are known and not overridden.
    fn count_timestamps(&self) -> u64 {
        self.video.as_ref().filter(|_| self.clock.is_timestamped()).map_or(0, VideoReader::timed_count)
    }

    /// Capture times, relative to the first frame. A video must have been read to its end.
    pub fn times(&self) -> Times {
        let count = self.count_timestamps();
        let (first_frame, fps) = (self.source.find_frame_from(0).unwrap_or_default(), self.fps_between(count, count));
        Times { first_frame, fps, timestamps_s: (1..=count).map(|number| self.elapsed_s(number)).collect() }
    }

    /// Playback times. They differ from [`Reader::times`] for slow motion, and if the video starts after the audio.
    pub fn player_times(&self) -> Times {
        let compute_player_times = |video: &VideoReader| {
            let first_s = video.start_delay_s()?;
            let timestamps_s: Vec<f64> = (1..=video.decoded_count())
                .map(|number| Some(first_s + video.elapsed_s(number)?))
                .collect::<Option<_>>()?;
            let &[earlier_s, later_s] = timestamps_s.last_chunk().filter(|[earlier_s, later_s]| earlier_s < later_s)?;
            Some(Times { first_frame: 1, fps: 1.0 / (later_s - earlier_s), timestamps_s })
        };
        self.video.as_ref().and_then(compute_player_times).unwrap_or_else(|| self.times())
    }

    /// Buffers a video's frames from `number` on, up to `buffer_limit_bytes`, so that they needn't be decoded again.
    pub fn buffer_from_frame(&mut self, number: u64) {
        self.set_buffer_start(Some(number));
    }

    fn set_buffer_start(&mut self, number: Option<u64>) {
        if let Some(video) = &mut self.video {
            video.buffer_start = number;
        }
    }

    /// Runs `operation` while buffering from frame `number`, so that this frame is still reachable afterwards.
    pub fn with_buffering<T>(&mut self, number: u64, operation: impl FnOnce(&mut Self) -> T) -> T {
        if self.video.as_ref().is_none_or(|video| video.buffer_start.is_some()) {
            return operation(self);
        }
        self.buffer_from_frame(number);
        let result = operation(self);
        self.set_buffer_start(None);
        result
    }

    /// Whether frame `number` can be read without restarting the decoder.
    pub fn is_reachable(&self, number: u64) -> bool {
        self.video.as_ref().is_none_or(|video| video.is_reachable(number.max(1)))
    }

    /// Makes every frame reachable again.
    pub fn rewind(&mut self) {
        if let Some(video) = &mut self.video {
            video.rewind();
        }
    }

    /// Frame `number` and its time in seconds, or `None` past the end. A missing image file is replaced by
    /// the previous one.
    pub fn seek(&mut self, number: u64) -> Result<Option<(&mut dyn Frame, f64)>> {
        if let FrameSource::Directory(directory) = &self.source {
            let time_s = self.elapsed_s(number.max(directory.first_frame()));
            if let Some(prefetcher) = &mut self.prefetcher {
                prefetcher.advance_to_frame(directory, number, &mut self.image_decoder);
            }
            return (number <= directory.last_frame())
                .then(|| Ok((self.image_decoder.load(directory.find_file_at_or_before(number))? as _, time_s)))
                .transpose();
        }
        if let FrameSource::Memory(images) = &self.source {
            let (time_s, image) = (self.elapsed_s(number.max(1)), images.get(number.saturating_sub(1) as usize));
            return image.map(|image| Ok((self.image_decoder.load_image(image.clone())? as _, time_s))).transpose();
        }
        if !self.video.as_mut().map_or(Ok(false), |video| video.seek(number)).context(VIDEO_ERROR_CONTEXT)? {
            return Ok(None);
        }
        let time_s = self.elapsed_s(number);
        Ok(self.video.as_mut().map(|video| (video as _, time_s)))
    }

    /// Like [`Reader::seek`], for a frame that has been read before.
    pub fn seek_existing(&mut self, number: u64) -> Result<(&mut dyn Frame, f64)> {
        self.seek(number)?
            .with_context(|| format!("frame {number} no longer exists: the recording changed while it was read"))
    }

    /// Like [`Reader::seek`], but returns only the time, and loads no image file.
    pub fn skip_frame(&mut self, number: u64) -> Result<Option<f64>> {
        match self.source.last_frame() {
            Some(last) => Ok((number <= last).then(|| self.elapsed_s(number))),
            None => Ok(self.seek(number)?.map(|(_, time_s)| time_s)),
        }
    }

    /// The number of the last frame, for which a video is decoded unless it is indexed.
    pub fn find_last_frame(&mut self) -> Result<u64> {
        let indexed_count = self.video.as_ref().filter(|video| video.is_indexed()).map(VideoReader::timed_count);
        self.source.last_frame().or(indexed_count).map_or_else(|| self.count_video_frames(), Ok)
    }

    /// Counts by decoding the rest of the video, because a container's frame count is often missing or wrong.
    pub fn count_video_frames(&mut self) -> Result<u64> {
        self.seek(u64::MAX)?;
        let count = self.video.as_ref().map_or(0, VideoReader::decoded_count);
        ensure!(count > 0, "the video has no frames");
        Ok(count)
    }
}
