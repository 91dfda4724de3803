//! Selects a file's video stream, and reads its metadata and packet timestamps without decoding it.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::ffprobe::{FfprobeOutput, PacketEntry, StreamEntry, parse_ratio, run_ffprobe};
use super::timeline::PlaybackTimeline;
use crate::imgproc::Size;

/// Elementary streams without timestamps, for which ffmpeg assumes 25 fps.
const UNTIMED_DEMUXERS: [&str; 9] = ["h263", "h264", "hevc", "vvc", "m4v", "obu", "mjpeg", "mpjpeg", "image2"];
const PROBE_ENTRIES: &str = "packet=stream_index,pts,dts,flags,pos:\
    format=format_name,start_time:format_tags=com.android.capture.fps:stream_disposition=default:\
    stream=index,codec_name,width,height,time_base,avg_frame_rate,r_frame_rate,field_order,pix_fmt,sample_aspect_ratio";
/// Matches the video streams that are not attached pictures or thumbnails.
const VIDEO_STREAM_SPECIFIER: &str = "V";

#[derive(Debug)]
pub(crate) struct VideoMetadata {
    pub path: PathBuf,
    pub stream_index: usize,
    /// The name with which the demuxer prefixes its log messages.
    pub demuxer: String,
    /// `None` if the header has no field order. Each frame's own flag then applies.
    pub is_interlaced: Option<bool>,
    pub has_square_pixels: bool,
    /// Whether the pixel format is 16-bit grey, of which a camera may use only the low bits.
    pub is_gray16: bool,
    /// The header's average and base frame rates, either of which may differ from the actual rate.
    pub nominal_fps: Vec<f64>,
    /// The capture rate that an Android phone stores in a slow-motion file.
    pub capture_fps: Option<f64>,
    pub packet_count: u64,
    /// Playback times in presentation order. Empty if they wouldn't give the frame rate.
    pub packet_times_s: Vec<f64>,
    /// Whether packets and frames correspond one to one, so that a timestamp determines a frame number.
    pub is_indexed: bool,
    /// Indices into `packet_times_s` of the packets that are flagged as keyframes. Empty unless `is_indexed`.
    pub keyframe_indices: Vec<usize>,
    /// Whether this is MPEG-TS whose continuity counter breaks, but only between independently decodable segments.
    pub is_concatenated: bool,
    /// The timestamp at which playback starts: the earliest of any stream.
    pub start_s: f64,
}

impl VideoMetadata {
    /// Reads the packets at least up to `last_frame`, or else all of them.
    pub(crate) fn probe_file(path: &Path, last_frame: Option<u64>) -> Result<Self> {
        let mut output = run_ffprobe(path, VIDEO_STREAM_SPECIFIER, PROBE_ENTRIES, last_frame)?;
        // The packet limit applies to all streams together, and must not affect which one is selected.
        if output.streams.len() > 1 && last_frame.is_some() {
            output = run_ffprobe(path, VIDEO_STREAM_SPECIFIER, PROBE_ENTRIES, None)?;
        }
        let stream = select_stream(&output).context("the file has no video stream")?;
        let mut packets = Vec::from_iter(output.packets.iter().filter(|packet| packet.stream_index == stream.index));
        // Frames that are presented before the first keyframe can't be decoded.
        let is_decodable_from_start = packets.first().is_some_and(|first| {
            first.is_keyframe() && packets.iter().all(|packet| packet.pts >= first.pts && !packet.is_discarded())
        });
        packets.retain(|packet| !packet.is_discarded());

        let demuxer = output.format.format_name.as_str();
        ensure!(
            demuxer != "mpegts" || !has_disjoint_stream(&output, stream.index),
            "the video continues in another stream, as after concatenating files with different PIDs: \
             join the files with ffmpeg's concat demuxer instead"
        );
        let (is_mp4, is_matroska) = (demuxer.starts_with("mov,"), demuxer.starts_with("matroska,"));
        let nominal_fps = [&stream.avg_frame_rate, &stream.r_frame_rate].map(|rate| parse_ratio(rate));
        let nominal_fps = Vec::from_iter(nominal_fps.into_iter().flatten());
        let is_interlaced = match stream.field_order.as_str() {
            "tt" | "bb" | "tb" | "bt" => Some(true),
            "progressive" => Some(false),
            _ => None,
        };
        let time_base_s = parse_ratio(&stream.time_base).unwrap_or_default();
        let timeline = PlaybackTimeline::new(demuxer, nominal_fps.first().copied());
        let mut packet_times_s = compute_packet_times(&packets, time_base_s, timeline);
        // VP8 stores an invisible reference frame as a packet, within one time base unit of its neighbour.
        if stream.codec_name == "vp8" {
            packet_times_s.dedup_by(|later_s, earlier_s| *later_s - *earlier_s < 1.5 * time_base_s.min(1e-3));
        }
        let packet_count = if packet_times_s.is_empty() { packets.len() } else { packet_times_s.len() } as u64;
        // Interlaced H.264 may have a packet for each field, except in MP4, where a sample is a frame.
        let may_have_field_packets = is_interlaced == Some(true) && stream.codec_name == "h264" && !is_mp4;
        if may_have_field_packets {
            packet_times_s.clear();
        }

        let is_indexed = (is_mp4 || is_matroska)
            && ["h264", "hevc"].contains(&stream.codec_name.as_str())
            && output.error_lines().next().is_none()
            && is_decodable_from_start
            && packets.iter().all(|packet| packet.pts.is_some())
            && is_interlaced != Some(true)
            && packet_times_s.is_sorted_by(|earlier_s, later_s| earlier_s < later_s);
        let keyframe_indices = packets
            .iter()
            .filter(|packet| is_indexed && packet.is_keyframe())
            .filter_map(|packet| packet.pts)
            .map(|pts| packet_times_s.partition_point(|&time_s| time_s < pts as f64 * time_base_s))
            .collect();
        let corrupt_packets = output.list_corrupt_packets(stream.index);
        let packets_per_frame = if may_have_field_packets { 2 } else { 1 };
        let is_concatenated = demuxer == "mpegts"
            && !corrupt_packets.is_empty()
            && corrupt_packets.iter().all(|&dts| is_segment_end(&packets, dts, packets_per_frame));
        Ok(Self {
            path: path.into(),
            stream_index: stream.index,
            demuxer: demuxer.into(),
            is_interlaced,
            has_square_pixels: parse_ratio(&stream.sample_aspect_ratio).is_none_or(|ratio| (ratio - 1.0).abs() < 0.01),
            is_gray16: stream.pix_fmt.starts_with("gray16"),
            nominal_fps,
            capture_fps: output.format.tags.capture_fps.as_ref().and_then(|rate| rate.trim().parse().ok()),
            packet_count,
            packet_times_s,
            is_indexed,
            keyframe_indices,
            is_concatenated,
            start_s: output.format.start_time.parse().unwrap_or(0.0),
        })
    }

    pub(crate) fn has_timestamps(&self) -> bool {
        !(UNTIMED_DEMUXERS.contains(&self.demuxer.as_str()) || self.demuxer.ends_with("_pipe"))
    }

    /// Decodes the stream up to `last_frame`, and returns its first two frame sizes if it has more than one.
    pub(super) fn find_size_change(&self, last_frame: u64) -> Result<Option<[Size; 2]>> {
        let stream_specifier = self.stream_index.to_string();
        let output = run_ffprobe(&self.path, &stream_specifier, "frame=width,height", Some(last_frame))?;
        let mut sizes = Vec::from_iter(output.frames.iter().map(|frame| Size::new(frame.width, frame.height)));
        sizes.dedup();
        Ok(sizes.first_chunk().copied())
    }
}

/// Ranks streams by ffmpeg's criteria: the `default` disposition, then the frame area, then the lowest index. A stream
/// of a single packet is a still image, and ranks last.
fn select_stream(output: &FfprobeOutput) -> Option<&StreamEntry> {
    output.streams.iter().max_by_key(|stream| {
        let packet_count = output.packets.iter().filter(|packet| packet.stream_index == stream.index).take(2).count();
        (packet_count, stream.disposition.default, stream.width * stream.height, Reverse(stream.index))
    })
}

/// Whether some video stream is stored entirely before or after the stream `selected_index`.
fn has_disjoint_stream(output: &FfprobeOutput, selected_index: usize) -> bool {
    let find_byte_range = |index: usize| {
        let packets = output.packets.iter().filter(|packet| packet.stream_index == index);
        let mut offsets = packets.filter_map(PacketEntry::byte_offset);
        Some(offsets.next()?..=offsets.next_back()?)
    };
    let Some(selected) = find_byte_range(selected_index) else { return false };
    let mut ranges = output.streams.iter().filter_map(|stream| find_byte_range(stream.index));
    ranges.any(|range| range.start() > selected.end() || range.end() < selected.start())
}

/// The playback times of `packets` in presentation order, or none if timestamps are missing.
fn compute_packet_times(packets: &[&PacketEntry], time_base_s: f64, mut timeline: PlaybackTimeline) -> Vec<f64> {
    // In AVI and MPEG-PS some packets have only a DTS, which has the same intervals.
    let has_every_pts = packets.iter().all(|packet| packet.pts.is_some());
    if !has_every_pts && packets.iter().any(|packet| packet.dts.is_none()) {
        return Vec::new();
    }
    let to_seconds = |timestamp: i64| timestamp as f64 * time_base_s;
    let segments = packets.chunk_by(|previous, next| {
        previous.dts.zip(next.dts).is_none_or(|(from, to)| timeline.is_continuous(to_seconds(to) - to_seconds(from)))
    });
    let mut timestamps = Vec::new();
    for segment in segments {
        let segment_start = timestamps.len();
        timestamps.extend(segment.iter().filter_map(|packet| if has_every_pts { packet.pts } else { packet.dts }));
        timestamps[segment_start..].sort_unstable();
    }
    timestamps.into_iter().map(|timestamp| timeline.map_timestamp(to_seconds(timestamp))).collect()
}

/// Whether a keyframe, or no frame, follows the frame with the 33-bit `dts`. The MPEG-TS demuxer flags the last frame
/// before a break in the continuity counter as corrupt, also when the break only starts another file.
fn is_segment_end(packets: &[&PacketEntry], dts: Option<i64>, packets_per_frame: usize) -> bool {
    (0..packets.len()).filter(|&index| packets[index].dts.map(|dts| dts.rem_euclid(1 << 33)) == dts).any(|index| {
        (1..=packets_per_frame).any(|distance| packets.get(index + distance).is_none_or(|next| next.is_keyframe()))
    })
}
