//! An ffmpeg process that writes grey frames as YUV4MPEG to stdout, and their timestamps and its errors to stderr.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};

use anyhow::{Context, Result};

use super::VideoMetadata;
use super::buffer_pool::acquire_buffer;
use super::ffmpeg::{build_command, describe_spawn_error, detect_passthrough_options};
use crate::frames::check_frame_size;
use crate::imgproc::Size;

/// Capacity of the frame queue, which lets ffmpeg decode while a clip is measured.
const READ_AHEAD_BYTES: usize = 24 << 20;
/// ffmpeg's recommended maximum.
const MAX_DECODER_THREADS: usize = 16;
#[cfg(target_os = "linux")]
const PIPE_CAPACITY_BYTES: usize = 1 << 20;
/// A packet may be flagged as a keyframe where it is only a recovery point. Dropping such a frame after a seek makes
/// the seek fail.
const KEYFRAME_START_FILTER: &str = "select='n+key*eq(pict_type,I)'";
/// Sets the PTS to twice the timestamp in microseconds plus the frame's interlaced flag, because neither `enable`
/// expressions nor the `metadata` filter can read that flag.
const TAG_PTS_FILTERS: &str = "settb=AVTB,setpts=2*PTS+INTERLACED";
const IF_INTERLACED_OPTION: &str = ":enable='mod(round(t*1e6),2)'";
/// Blends the two fields. Unlike motion-adaptive deinterlacing, this adds no spurious motion.
const BLEND_FIELDS_FILTER: &str = "convolution=0m='0 1 0 0 2 0 0 1 0':0rdiv=0.25";
const SQUARE_PIXELS_FILTER: &str = "scale='round(iw*max(sar,1))':'round(ih/min(sar,1))'";
const LOG_PTS_FILTERS: &str = r"metadata=add:key=morf:value=1,metadata=print:key=morf:file='pipe\:2':direct=1";
/// Renumbers the output packets, because the muxer rejects timestamps that don't increase. A filter can't do this:
/// ffmpeg rebuilds the filter graph, and resets its counters, whenever the colour tags change.
const RENUMBER_OPTIONS: [&str; 4] = ["-enc_time_base", "1/25", "-bsf:v", "setts=ts=N"];

/// The layout of a frame's bytes, from the YUV4MPEG header.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct FrameFormat {
    pub size: Size,
    /// Whether the luma range is 0 to 255 rather than 16 to 235.
    pub is_full_range: bool,
    /// Whether a pixel is a little-endian `u16` rather than a byte.
    pub is_gray16: bool,
}

impl FrameFormat {
    fn parse_header(header: &str) -> Self {
        let parse_field = |tag| header.split(' ').find_map(|field| field.strip_prefix(tag)?.parse().ok());
        Self {
            size: Size::new(parse_field('W').unwrap_or(0), parse_field('H').unwrap_or(0)),
            is_full_range: header.contains("XCOLORRANGE=FULL"),
            is_gray16: header.contains("Cmono16"),
        }
    }

    pub(super) fn frame_bytes(&self) -> usize {
        self.size.area().saturating_mul(if self.is_gray16 { 2 } else { 1 })
    }
}

pub(super) enum LogEntry {
    /// Logged before the frame is written.
    Frame {
        timestamp_s: Option<f64>,
        is_interlaced: bool,
    },
    Error(String),
}

pub(super) struct DecoderProcess {
    child: Child,
    pub format: FrameFormat,
    pub frames: Receiver<Vec<u8>>,
    pub log: Receiver<LogEntry>,
}

fn build_filter_graph(metadata: &VideoMetadata, is_seeking: bool) -> String {
    // The luma plane is passed unchanged, because ffmpeg's range conversion is as slow as decoding.
    let format_filter = if metadata.is_gray16 { "format=gray16le" } else { "format=yuv420p|yuvj420p|yuvj444p" };
    let blend_filter = match metadata.is_interlaced {
        Some(is_interlaced) => is_interlaced.then(|| BLEND_FIELDS_FILTER.into()),
        None => Some(format!("{BLEND_FIELDS_FILTER}{IF_INTERLACED_OPTION}")),
    };
    let filters = [
        is_seeking.then_some(KEYFRAME_START_FILTER),
        Some(TAG_PTS_FILTERS),
        // Converting first prevents an intermediate conversion to a format that the blend filter supports.
        metadata.has_square_pixels.then_some(format_filter),
        blend_filter.as_deref(),
        (!metadata.has_square_pixels).then_some(SQUARE_PIXELS_FILTER),
        Some(format_filter),
        (!metadata.is_gray16).then_some("extractplanes=y"),
        Some(LOG_PTS_FILTERS),
    ];
    Vec::from_iter(filters.into_iter().flatten()).join(",")
}

impl DecoderProcess {
    /// Decodes from a keyframe before the timestamp `seek_s`, or else from the start.
    pub(super) fn spawn(metadata: &VideoMetadata, seek_s: Option<f64>, thread_count: usize) -> Result<Self> {
        let thread_count = thread_count.min(MAX_DECODER_THREADS).to_string();
        // -copyts preserves gaps, and lets a timestamp identify the frame that a seek has reached.
        let mut input_options =
            vec!["-v", "repeat+error", "-copyts", "-threads", &thread_count, "-filter_threads", "1"];
        match metadata.demuxer.as_str() {
            // A corrupt packet may occur anywhere in these formats, and must not be discarded.
            "mpeg" | "mpegts" => {}
            // With sortdts the demuxer follows the index. Otherwise it skips damaged chunks without counting them.
            "avi" => input_options.extend(["-fflags", "+discardcorrupt+sortdts"]),
            // In other formats, only a packet that is truncated by the end of the file is flagged as corrupt.
            _ => input_options.extend(["-fflags", "+discardcorrupt"]),
        }
        let seek_time = seek_s.map(|seek_s| format!("{seek_s:.6}"));
        input_options
            .extend(seek_time.iter().flat_map(|time| ["-seek_timestamp", "1", "-noaccurate_seek", "-ss", time]));
        let mut child = build_command("ffmpeg", &metadata.path, &input_options)?
            // Skipping a damaged frame would shift every later frame number. -xerror also exits between concatenated
            // segments, so for those the session stops at the first logged error instead.
            .args((!metadata.is_concatenated).then_some("-xerror"))
            .args(["-map", &format!("0:{}", metadata.stream_index), "-threads", "1"])
            .args(detect_passthrough_options()?)
            .args(["-vf", &build_filter_graph(metadata, seek_s.is_some())])
            .args(RENUMBER_OPTIONS)
            .args(["-pix_fmt", if metadata.is_gray16 { "gray16le" } else { "gray" }])
            .args(["-strict", "unofficial", "-f", "yuv4mpegpipe", "pipe:1"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(describe_spawn_error)?;
        let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("ffmpeg has no output pipes")?;
        // With the default 64 KiB, transferring a large frame takes half as long as decoding it. Failure is harmless.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&stdout, PIPE_CAPACITY_BYTES);
        let (log_sender, log) = channel();
        let mut decoder = Self { child, format: FrameFormat::default(), frames: channel().1, log };
        std::thread::spawn(move || read_log(BufReader::new(stderr), &log_sender));

        let (mut stream, mut header) = (BufReader::new(stdout), String::new());
        if stream.read_line(&mut header)? > 0 {
            decoder.format = FrameFormat::parse_header(&header);
            check_frame_size(decoder.format.size)?;
            let frame_bytes = decoder.format.frame_bytes();
            let frame_sender;
            (frame_sender, decoder.frames) = sync_channel(READ_AHEAD_BYTES / frame_bytes);
            std::thread::spawn(move || read_frames(stream, frame_bytes, &frame_sender));
        }
        Ok(decoder)
    }

    /// Returns whether the exit status is zero.
    pub(super) fn wait_for_exit(&mut self) -> Result<bool> {
        Ok(self.child.wait()?.success())
    }

    pub(super) fn kill_process(&mut self) {
        // These calls fail only if the process has already exited.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for DecoderProcess {
    fn drop(&mut self) {
        self.kill_process();
    }
}

/// Runs until the stream ends or the receiver is dropped.
fn read_frames(mut stream: impl BufRead, frame_bytes: usize, sender: &SyncSender<Vec<u8>>) -> Option<()> {
    loop {
        let (mut marker, mut pixels) = ([0; 6], acquire_buffer(frame_bytes));
        stream.read_exact(&mut marker).ok().filter(|()| marker == *b"FRAME\n")?;
        stream.read_exact(&mut pixels).ok()?;
        sender.send(pixels).ok()?;
    }
}

fn read_log(log: BufReader<impl Read>, sender: &Sender<LogEntry>) -> Option<()> {
    for line in log.split(b'\n') {
        let line = String::from_utf8_lossy(&line.ok()?).into_owned();
        // Another thread's message may be interleaved with the line `frame:7 pts:560000 pts_time:0.56`.
        let entry = match line.split_once(" pts_time:").and_then(|(prefix, _)| prefix.rsplit_once("pts:")) {
            Some((_, pts)) => {
                let tagged_pts = pts.trim().parse::<i64>().ok();
                LogEntry::Frame {
                    timestamp_s: tagged_pts.map(|pts| (pts >> 1) as f64 / 1e6),
                    is_interlaced: tagged_pts.is_some_and(|pts| pts & 1 == 1),
                }
            }
            None if line.trim() == "morf=1" => continue,
            None => LogEntry::Error(line),
        };
        sender.send(entry).ok()?;
    }
    Some(())
}
