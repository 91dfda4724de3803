//! Runs ffprobe and parses its JSON output and its log.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::ffmpeg::{build_command, describe_spawn_error, summarize_errors};

/// Upper bound on the distance, in packets, between a frame's decoding order and its presentation order.
const MAX_REORDER_DEPTH: u64 = 64;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct FfprobeOutput {
    pub packets: Vec<PacketEntry>,
    pub frames: Vec<FrameEntry>,
    pub streams: Vec<StreamEntry>,
    pub format: FormatEntry,
    #[serde(skip)]
    log: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PacketEntry {
    pub stream_index: usize,
    pub pts: Option<i64>,
    pub dts: Option<i64>,
    flags: String,
    pos: String,
}

#[derive(Deserialize)]
pub(super) struct FrameEntry {
    pub width: usize,
    pub height: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct StreamEntry {
    pub index: usize,
    pub codec_name: String,
    pub width: usize,
    pub height: usize,
    pub time_base: String,
    pub avg_frame_rate: String,
    pub r_frame_rate: String,
    pub field_order: String,
    pub pix_fmt: String,
    pub sample_aspect_ratio: String,
    pub disposition: StreamDisposition,
}

#[derive(Default, Deserialize)]
pub(super) struct StreamDisposition {
    pub default: u8,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct FormatEntry {
    pub format_name: String,
    pub start_time: String,
    pub tags: FormatTags,
}

#[derive(Default, Deserialize)]
pub(super) struct FormatTags {
    #[serde(rename = "com.android.capture.fps")]
    pub capture_fps: Option<String>,
}

impl PacketEntry {
    pub(super) fn byte_offset(&self) -> Option<u64> {
        self.pos.parse().ok()
    }

    pub(super) fn is_keyframe(&self) -> bool {
        self.flags.contains('K')
    }

    /// Whether an edit list hides the frame, as in a file that was trimmed without re-encoding.
    pub(super) fn is_discarded(&self) -> bool {
        self.flags.contains('D')
    }
}

impl FfprobeOutput {
    pub(super) fn error_lines(&self) -> impl Iterator<Item = &str> {
        self.log.lines().filter(|line| ["[error]", "[fatal]", "[panic]"].iter().any(|level| line.contains(level)))
    }

    /// The DTS, before unwrapping, of each packet that the demuxer flagged as corrupt. These are parsed from
    /// libavformat's warnings, because ffprobe 5.1 omits that flag.
    pub(super) fn list_corrupt_packets(&self, stream_index: usize) -> Vec<Option<i64>> {
        let prefix = format!("Packet corrupt (stream = {stream_index}, dts = ");
        self.log.split(&prefix).skip(1).map(|suffix| suffix.split_once(')')?.0.parse().ok()).collect()
    }
}

/// Queries `entries` of the streams that match `stream_specifier`, at least up to `last_frame` or else to the end.
pub(super) fn run_ffprobe(
    path: &Path,
    stream_specifier: &str,
    entries: &str,
    last_frame: Option<u64>,
) -> Result<FfprobeOutput> {
    let mut command = build_command("ffprobe", path, &["-v", "repeat+level+warning"])?;
    command.args(["-select_streams", stream_specifier, "-of", "json=compact=1", "-show_entries", entries]);
    if let Some(last_frame) = last_frame.filter(|&number| number < 1 << 30) {
        command.args(["-read_intervals", &format!("%+#{}", last_frame + MAX_REORDER_DEPTH)]);
    }
    let process = command.output().map_err(describe_spawn_error)?;
    let output = FfprobeOutput { log: String::from_utf8_lossy(&process.stderr).into(), ..FfprobeOutput::default() };
    ensure!(process.status.success(), "{}", summarize_errors(output.error_lines()));
    Ok(FfprobeOutput { log: output.log, ..serde_json::from_slice(&process.stdout)? })
}

/// Parses `30000/1001` or `4:3`. Zero and `0/0` give `None`.
pub(super) fn parse_ratio(text: &str) -> Option<f64> {
    let (numerator, denominator) = text.split_once(['/', ':'])?;
    Some(numerator.parse::<f64>().ok()? / denominator.parse::<f64>().ok()?).filter(|ratio| ratio.is_normal())
}
