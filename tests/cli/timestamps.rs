//! Frame numbers and times in video: gaps, discontinuities, duplicate frames and truncation.

use std::fs;

use morf::internal::dataset::FrameSource;
use morf::internal::demo::Emotion::{Happiness, Surprise};
use morf::internal::frames::{Reader, ReaderOptions};
use serde_json::{Value, json};

use crate::harness::{Sandbox, collect_field};

const FRAMES_INPUT: &str = "-framerate 50 -i take/%d.pgm";
const H264_OPTIONS: &str = "-c:v libx264 -preset ultrafast -crf 10 -pix_fmt yuv420p";

fn create_two_event_recording() -> Sandbox {
    Sandbox::with_events(&[(Happiness, 25), (Surprise, 115)], 140)
}

fn summarize_unmeasured(result: &Value) -> (Vec<Value>, f64) {
    let recording = &result["recordings"][0];
    let unmeasured_s = recording["seconds"].as_f64().unwrap() - recording["measured_seconds"].as_f64().unwrap();
    (collect_field(&recording["unmeasured"], "cause"), unmeasured_s)
}

#[test]
fn seconds_map_to_frames_despite_invisible_vp8_packets() {
    let sandbox = create_two_event_recording();
    for pass in [1, 2] {
        sandbox.run_ffmpeg(&format!(
            "-y {FRAMES_INPUT} -pix_fmt yuv420p -c:v libvpx -b:v 600k -auto-alt-ref 1 -cpu-used 5 -pass {pass} a.webm"
        ));
    }
    sandbox.write("clips.csv", "path,onset_s,apex_s,offset_s\na.webm,2.08,2.28,2.48");
    sandbox.run_morf("extract clips.csv -o out.csv").assert_success();
    assert!(
        sandbox.read("out.csv").contains(",105,115,125,") && sandbox.read("out.csv.json").contains(r#""fps": 50.0"#)
    );
}

#[test]
fn timestamp_gap_is_unmeasured_and_leaves_events_unchanged() {
    let sandbox = create_two_event_recording();
    sandbox.run_ffmpeg(&format!("{FRAMES_INPUT} -c:v ffv1 baseline.mkv"));
    sandbox.run_ffmpeg("-i baseline.mkv -vf \"setpts='PTS+gte(N,70)*60/TB'\" -fps_mode passthrough -c:v ffv1 gap.mkv");
    let [baseline, with_gap] = ["baseline", "gap"]
        .map(|name| sandbox.run_morf(&format!("spot {name}.mkv --json")).assert_event_apexes(&[25, 115]));
    assert!(
        ["onset", "offset", "kind"]
            .iter()
            .all(|key| collect_field(&baseline["events"], key) == collect_field(&with_gap["events"], key))
    );
    let (causes, unmeasured_s) = summarize_unmeasured(&with_gap);
    assert!(causes == [json!("missing-frames")] && (unmeasured_s - 60.0).abs() < 0.05, "{with_gap}");

    sandbox.write("clips.csv", "path,onset,apex\nbaseline.mkv,72,115\ngap.mkv,72,115");
    sandbox.run_morf("extract clips.csv -o out.csv").assert_success();
    assert_eq!(sandbox.read_features("out.csv")[0], sandbox.read_features("out.csv")[1]);
    sandbox.write("clips.csv", "path,onset_s,apex_s\ngap.mkv,30,30.2");
    sandbox.run_morf("extract clips.csv -o out.csv").assert_fails_with("a gap from 1.38 to 61.40 s");
}

#[test]
fn duplicate_frames_are_numbered_but_measured_once() {
    let sandbox = create_two_event_recording();
    sandbox.run_ffmpeg(&format!("{FRAMES_INPUT} -vf fps=150 -c:v ffv1 tripled.mkv"));
    let original = sandbox.run_morf("spot take --fps 50 --json").assert_event_apexes(&[25, 115]);
    let apexes = collect_field(&original["events"], "apex")
        .iter()
        .map(|apex| 3 * apex.as_u64().unwrap() - 2)
        .collect::<Vec<_>>();
    let tripled = sandbox.run_morf("spot tripled.mkv --json --series series").assert_event_apexes(&apexes);
    assert!(summarize_unmeasured(&tripled).0.is_empty() && sandbox.read("series/tripled.csv").lines().count() == 421);

    // The encoder refines the repeated image for a few frames before its output is constant.
    sandbox.run_ffmpeg(&format!("{FRAMES_INPUT} -vf loop=100:1:69,setpts=N/50/TB {H264_OPTIONS} frozen.mp4"));
    let (causes, unmeasured_s) =
        summarize_unmeasured(&sandbox.run_morf("spot frozen.mp4 --json").assert_event_apexes(&[25, 215]));
    assert!(causes == [json!("frozen")] && (1.8..=2.0).contains(&unmeasured_s), "{causes:?} {unmeasured_s}");
}

#[test]
fn truncated_file_yields_preceding_events() {
    let sandbox = create_two_event_recording();
    let encodings = [
        ("mkv", "libx264"),
        ("mp4", "libx264 -movflags faststart"),
        ("avi", "mjpeg -q:v 2"),
        ("ts", "mpeg2video -q:v 2"),
    ];
    for (extension, codec) in encodings {
        sandbox.run_ffmpeg(&format!("{FRAMES_INPUT} -pix_fmt yuvj420p -c:v {codec} -crf 10 complete.{extension}"));
        let file_bytes = fs::read(sandbox.path(&format!("complete.{extension}"))).unwrap();
        sandbox.write(&format!("truncated.{extension}"), &file_bytes[..file_bytes.len() * 6 / 10]);
        sandbox.run_morf(&format!("spot truncated.{extension} --json")).assert_event_apexes(&[25]);
        let [baseline, with_report] = ["", "--report page.html"]
            .map(|flag| sandbox.run_morf(&format!("spot truncated.{extension} -q {flag}")).stderr);
        assert_eq!(baseline, with_report);
    }
}

#[test]
fn seek_to_recovery_point_matches_sequential_decoding() {
    let sandbox = create_two_event_recording();
    sandbox
        .run_ffmpeg(&format!("{FRAMES_INPUT} {H264_OPTIONS} -x264-params intra-refresh=1:keyint=40:bframes=0 a.mp4"));
    let [after_seek, sequential] = ["", "\na.mp4,2,8"].map(|earlier_row| {
        sandbox.write("clips.csv", format!("path,onset,apex\na.mp4,108,115{earlier_row}"));
        sandbox.run_morf("extract clips.csv -o out.csv").assert_success();
        sandbox.read_features("out.csv").remove(0)
    });
    assert_eq!(after_seek, sequential);
}

#[test]
fn color_tags_may_change_mid_stream() {
    let sandbox = create_two_event_recording();
    sandbox.run_ffmpeg(&format!("{FRAMES_INPUT} -frames:v 70 {H264_OPTIONS} -colorspace bt709 1.ts"));
    sandbox.run_ffmpeg(&format!("-start_number 71 {FRAMES_INPUT} {H264_OPTIONS} -colorspace smpte170m 2.ts"));
    sandbox.write("list.txt", "file 1.ts\nfile 2.ts");
    sandbox.run_ffmpeg("-f concat -i list.txt -c copy joined.mkv");
    sandbox.run_morf("spot joined.mkv --json").assert_event_apexes(&[25, 115]);
}

#[test]
fn elan_export_uses_playback_times() {
    let sandbox = Sandbox::with_events(&[(Happiness, 25)], 50);
    sandbox.run_ffmpeg(&format!("{FRAMES_INPUT} {H264_OPTIONS} 'baseline ü.mp4'"));
    sandbox.run_ffmpeg("-itsoffset 1.5 -i 'baseline ü.mp4' -f lavfi -i sine=d=3 -c:v copy -c:a aac late.mp4");
    sandbox.run_ffmpeg(
        "-r 10 -i 'baseline ü.mp4' -c:v png -metadata com.android.capture.fps=50 -movflags use_metadata_tags slow.mov",
    );
    sandbox.run_ffmpeg("-i late.mp4 -c copy -output_ts_offset 95441 wrapped.ts");
    for (name, extension, delay_ms, frame_ms) in
        [("wrapped", "ts", 1523, 20), ("baseline ü", "mp4", 0, 20), ("late", "mp4", 1500, 20), ("slow", "mov", 0, 100)]
    {
        let result =
            sandbox.run_morf(&format!("spot '{name}.{extension}' --json --elan elan")).assert_event_apexes(&[25]);
        let onset_ms = delay_ms + frame_ms * (result["events"][0]["onset"].as_u64().unwrap() - 1);
        let file = sandbox.read(&format!("elan/{name}.eaf"));
        assert!(file.contains(&format!(r#""ts1" TIME_VALUE="{onset_ms}""#)), "{file}");
        assert!(file.contains(&format!(r#"RELATIVE_MEDIA_URL="../{name}.{extension}""#)));
    }
}

/// 100 frames at 25 fps.
const PATTERN_INPUT: &str = "-f lavfi -i testsrc2=160x128:25:d=4";

fn open_video(sandbox: &Sandbox, name: &str) -> Reader {
    Reader::open(FrameSource::Video(sandbox.path(name)), ReaderOptions::default()).unwrap()
}

/// Asserts that a video has `frame_count` frames at 25 fps, with a gap of `gap_s` after frame `gap_frame`.
fn assert_frame_times(sandbox: &Sandbox, name: &str, frame_count: u64, (gap_frame, gap_s): (u64, f64)) {
    // `find_nearest_frame` may decode past its result, so it gets a separate reader.
    let [mut reader, mut lookup_reader] = [name; 2].map(|name| open_video(sandbox, name));
    for number in 1..=frame_count {
        let expected_s = (number - 1) as f64 / 25.0 + if number > gap_frame { gap_s } else { 0.0 };
        assert_eq!(lookup_reader.find_nearest_frame(expected_s).unwrap(), number, "{name}");
        let time_s = reader.skip_frame(number).unwrap().unwrap();
        assert!((time_s - expected_s).abs() < 1e-3, "{name}: frame {number} is at {time_s} s");
        assert_eq!(reader.fps_between(number, number), 25.0, "{name}: frame {number}");
    }
    assert_eq!(reader.count_video_frames().unwrap(), frame_count, "{name}");
    assert!(reader.truncation_warning().is_none(), "{name}");
}

fn read_concatenated(sandbox: &Sandbox, names: &[&str]) -> Vec<u8> {
    names.iter().flat_map(|name| fs::read(sandbox.path(name)).unwrap()).collect()
}

#[test]
fn timestamp_gaps_are_preserved_in_every_container() {
    let sandbox = Sandbox::new();
    let cases = [
        ("short.ts", 3.0, "libx264"),
        ("long.m2ts", 7200.0, "libx264"),
        ("wrapped.ts", 15.0, "libx264 -output_ts_offset 95441"),
        ("wrapped-in-gap.ts", 600.0, "mpeg2video -output_ts_offset 95000"),
        ("interlaced.ts", 15.0, "libx264 -flags +ildct+ilme"),
        ("interlaced.mp4", 15.0, "libx264 -flags +ildct+ilme"),
        ("interlaced.mov", 15.0, "mpeg2video -flags +ildct+ilme"),
        ("a.mpg", 15.0, "mpeg2video -bf 2 -q:v 2"),
        ("a.mkv", 120_000.0, "ffv1 -output_ts_offset 7"),
        ("a.webm", 15.0, "libvpx"),
        ("a.flv", 7200.0, "libx264"),
        ("a.nut", 120_000.0, "ffv1"),
        ("a.avi", 15.0, "mpeg4"),
        ("a.asf", 15.0, "wmv2"),
    ];
    for (name, gap_s, codec) in cases {
        sandbox.run_ffmpeg(&format!(
            "{PATTERN_INPUT} -vf \"setpts='PTS+gte(N,50)*{gap_s}/TB'\" -fps_mode passthrough -c:v {codec} {name}"
        ));
        assert_frame_times(&sandbox, name, 100, (50, gap_s));
    }
}

#[test]
fn concatenated_mpeg_files_are_read_with_monotonic_times() {
    let sandbox = Sandbox::new();
    let encodings = [
        ("ts", "libx264"),
        ("m2ts", "libx264 -flags +ildct+ilme"),
        ("mts", "mpeg2video"),
        ("mpg", "mpeg2video -q:v 2"),
    ];
    for (extension, codec) in encodings {
        let [early, adjacent, late] = [100, 104, 1104].map(|offset_s| {
            let name = format!("{offset_s}.{extension}");
            sandbox.run_ffmpeg(&format!(
                "{PATTERN_INPUT} -f lavfi -i sine=d=4 -c:v {codec} -output_ts_offset {offset_s} {name}"
            ));
            name
        });
        let cases =
            [([&early, &early, &early], 0.0), ([&late, &early, &adjacent], 0.0), ([&early, &late, &early], 1000.0)];
        for (index, (segments, gap_s)) in cases.into_iter().enumerate() {
            let name = format!("concatenated-{index}.{extension}");
            sandbox.write(&name, read_concatenated(&sandbox, &segments.map(String::as_str)));
            assert_frame_times(&sandbox, &name, 300, (100, gap_s));
        }
    }
}

#[test]
fn concatenated_files_with_different_pids_are_rejected() {
    let sandbox = Sandbox::new();
    for pid in [256, 400] {
        sandbox.run_ffmpeg(&format!("{PATTERN_INPUT} -c:v libx264 -mpegts_start_pid {pid} {pid}.ts"));
    }
    sandbox.write("joined.ts", read_concatenated(&sandbox, &["256.ts", "400.ts"]));
    sandbox.run_morf("spot joined.ts").assert_fails_with("the video continues in another stream");
}

#[test]
fn lost_transport_packets_are_not_mistaken_for_concatenation() {
    const PACKET_BYTES: usize = 188;
    let sandbox = Sandbox::new();
    // In intra-only video every break in the continuity counter is followed by a keyframe.
    for codec in ["libx264", "libx264 -g 1", "mpeg2video -q:v 2 -g 1"] {
        sandbox.run_ffmpeg(&format!("-y {PATTERN_INPUT} -c:v {codec} segment.ts"));
        for segment_count in [1, 3] {
            let mut file = read_concatenated(&sandbox, &vec!["segment.ts"; segment_count]);
            let middle = file.len() / PACKET_BYTES / 2;
            file.drain(middle * PACKET_BYTES..(middle + 45) * PACKET_BYTES);
            sandbox.write("damaged.ts", file);
            let error = open_video(&sandbox, "damaged.ts").count_video_frames().unwrap_err();
            let message = format!("{error:#}");
            assert!(
                ["ffmpeg failed after", "frames are lost"].iter().any(|cause| message.contains(cause)),
                "{message}"
            );
        }
    }
}

#[test]
fn event_times_include_gaps_between_concatenated_files() {
    let sandbox = create_two_event_recording();
    sandbox.run_ffmpeg(&format!("{FRAMES_INPUT} -frames:v 70 {H264_OPTIONS} 1.ts"));
    sandbox.run_ffmpeg(&format!("-start_number 71 {FRAMES_INPUT} {H264_OPTIONS} -output_ts_offset 21.4 2.ts"));
    sandbox.write("joined.ts", read_concatenated(&sandbox, &["1.ts", "2.ts"]));
    let result = sandbox.run_morf("spot joined.ts --json").assert_event_apexes(&[25, 115]);
    assert!((result["events"][1]["time"].as_f64().unwrap() - 22.28).abs() < 0.05, "{result}");
    let (causes, unmeasured_s) = summarize_unmeasured(&result);
    assert!(causes == [json!("missing-frames")] && (unmeasured_s - 20.0).abs() < 0.05, "{result}");
}
