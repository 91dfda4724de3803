//! Decoding video: streams, pixel formats, seeking and damage.

use std::fs;

use morf::internal::dataset::FrameSource;
use morf::internal::demo::Emotion::Happiness;
use morf::internal::frames::{Frame, Reader, ReaderOptions};
use morf::internal::imgproc::{Plane, Rect};

use crate::harness::{Run, Sandbox, create_micro_expression, l1_distance};

fn create_short_video() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("frames/{}.png", 16);
    sandbox.run_ffmpeg("-framerate 50 -i frames/%d.png -c:v ffv1 source.mkv");
    sandbox
}

fn read_pixels(frame: &mut dyn Frame) -> Vec<u8> {
    let mut plane = Plane::default();
    frame.read(Rect::from_size(frame.size()), &mut plane).unwrap();
    plane.pixels().iter().map(|&gray| gray as u8).collect()
}

#[test]
fn video_features_match_image_files_for_any_file_name() {
    let sandbox = create_short_video();
    let special_names = ["-y.mkv", "concat:a|b %d.mkv"];
    special_names.iter().for_each(|name| sandbox.write(name, fs::read(sandbox.path("source.mkv")).unwrap()));
    // A variable frame rate must neither duplicate nor drop a frame.
    sandbox.run_ffmpeg("-i source.mkv -vf setpts=PTS*PTS/10+PTS -fps_mode passthrough -c:v ffv1 vfr.mkv");
    let rows: String = special_names.iter().chain(&["source.mkv"]).map(|name| format!("{name},\n")).collect();
    sandbox.write("clips.csv", format!("path,fps\nframes,50\nvfr.mkv,50\n{rows}"));
    sandbox.run_morf("extract clips.csv -o out.csv").assert_success();
    let rows = sandbox.read_features("out.csv");
    assert!(rows.len() == 5 && rows.iter().all(|row| *row == rows[0]));

    sandbox.run_morf("extract clips.csv --fps 200 -o fast.csv").assert_success();
    assert!(l1_distance(&sandbox.read_features("fast.csv")[4], &rows[4]) > 0.01);
}

#[test]
fn pixel_formats_match_frames_exported_by_ffmpeg() {
    let sandbox = create_short_video();
    let encodings = [
        "-pix_fmt yuv420p -c:v ffv1",
        "-pix_fmt yuv420p -c:v rawvideo",
        "-pix_fmt yuv422p -c:v ffv1",
        "-pix_fmt yuvj420p -c:v mjpeg",
        "-vf scale=out_range=full -pix_fmt yuv420p -color_range pc -c:v ffv1",
        "-pix_fmt rgb24 -c:v png",
    ];
    for (index, options) in encodings.iter().enumerate() {
        fs::create_dir(sandbox.path(&index.to_string())).unwrap();
        sandbox.run_ffmpeg(&format!("-i source.mkv {options} {index}.mkv"));
        sandbox.run_ffmpeg(&format!("-i {index}.mkv -pix_fmt gray {index}/%d.pgm"));
        sandbox.write("clips.csv", format!("path,clip\n{index},frames\n{index}.mkv,video"));
        sandbox.run_morf("extract clips.csv --fps 50 -o out.csv").assert_success();
        assert_eq!(sandbox.read_features("out.csv")[0], sandbox.read_features("out.csv")[1], "{options}");
    }
}

#[test]
fn random_access_works_with_any_buffer_limit() {
    let sandbox = create_short_video();
    for limit_bytes in [0, 500_000, usize::MAX] {
        let mut reader = Reader::open(
            FrameSource::Video(sandbox.path("source.mkv")),
            ReaderOptions { buffer_limit_bytes: limit_bytes, ..ReaderOptions::default() },
        )
        .unwrap();
        reader.buffer_from_frame(2);
        for number in [3, 2, 9, 9, 17, 16, 1, 12] {
            let actual = reader.seek(number).unwrap().map(|(frame, _)| read_pixels(frame));
            let expected =
                image::open(sandbox.path(&format!("frames/{number}.png"))).ok().map(|image| image.into_bytes());
            assert!(actual == expected, "frame {number} within {limit_bytes} bytes");
        }
        assert_eq!(reader.count_video_frames().unwrap(), 16);
    }
}

#[test]
fn display_matrix_rotation_is_applied() {
    let sandbox = create_short_video();
    sandbox.run_ffmpeg("-i source.mkv -vf transpose=1 -c:v png transposed.mov");
    // The track header's matrix, as a phone writes it for a rotation by 90 degrees.
    let mut file = fs::read(sandbox.path("transposed.mov")).unwrap();
    let matrix_offset = file.windows(4).rposition(|name| name == b"tkhd").unwrap() + 44;
    let rotation_matrix: Vec<u8> = [0, -0x10000, 0, 0x10000, 0_i32].into_iter().flat_map(i32::to_be_bytes).collect();
    file[matrix_offset..][..20].copy_from_slice(&rotation_matrix);
    sandbox.write("rotated.mov", file);
    sandbox.write("clips.csv", "path\nsource.mkv\nrotated.mov");
    sandbox.run_morf("extract clips.csv -o out.csv").assert_success();
    assert_eq!(sandbox.read_features("out.csv")[0], sandbox.read_features("out.csv")[1]);
}

#[test]
fn invalid_video_errors_name_the_cause() {
    let sandbox = create_short_video();
    sandbox.write("invalid.mp4", "invalid");
    let file_bytes = fs::read(sandbox.path("source.mkv")).unwrap();
    sandbox.write("truncated.mkv", &file_bytes[..file_bytes.len() / 2]);
    sandbox.run_ffmpeg("-i source.mkv -frames:v 5 -f mjpeg small.mjpeg");
    sandbox.run_ffmpeg("-i source.mkv -vf scale=400:400 -f mjpeg large.mjpeg");
    sandbox.write(
        "resized.mjpeg",
        ["small.mjpeg", "large.mjpeg"].map(|name| fs::read(sandbox.path(name)).unwrap()).concat(),
    );
    let cases = [
        ("truncated.mkv,3,14", "short of the expression"),
        ("invalid.mp4,3,8", "moov atom not found"),
        ("source.mkv,3,40", "ends before frame 17"),
        ("resized.mjpeg,3,8,50", "the frame size changes"),
        ("small.mjpeg,1,3", "give its frame rate with --fps"),
    ];
    // Versions before 5.1 lack `-fps_mode`, and rescale the frames instead of failing.
    let help = Run::from_command(assert_cmd::Command::new("ffmpeg").args(["-h", "long"])).stdout;
    for (row, message) in cases.into_iter().filter(|(row, _)| !row.starts_with("resized") || help.contains("-fps_mode"))
    {
        sandbox.write("clips.csv", format!("path,onset,apex,fps\n{row}"));
        sandbox.run_morf("extract clips.csv -o out.csv").assert_fails_with(message);
    }
    let without_ffmpeg =
        Run::from_command(sandbox.build_command("extract clips.csv -o out.csv --quiet").env("PATH", ""))
            .assert_fails_with("install");
    assert_eq!(without_ffmpeg.stderr.lines().count(), 1);
}

/// Writes `long.mkv`: 100 frames with a smile whose apex is frame 70.
fn create_long_video() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_recording("long", 1, &[create_micro_expression(Happiness, 70)], 100);
    sandbox.run_ffmpeg("-framerate 50 -i long/%d.pgm -c:v ffv1 long.mkv");
    sandbox
}

#[test]
fn event_time_equals_frame_timestamp() {
    let sandbox = create_long_video();
    // Timestamp jitter, and a frame rate that halves after 30 frames.
    for (pts_expression, apex_s) in [("N*20+floor(random(0)*15)", 1.39), ("if(lt(N,30),N*20,N*40-600)", 2.16)] {
        sandbox.run_ffmpeg(&format!(
            "-y -i long.mkv -vf \"settb=1/1000,setpts='{pts_expression}'\" -fps_mode passthrough -enc_time_base 1:1000 -c:v ffv1 vfr.mkv"
        ));
        let result = sandbox.run_morf("spot vfr.mkv --json").assert_event_apexes(&[70]);
        assert!((result["events"][0]["time"].as_f64().unwrap() - apex_s).abs() < 0.09, "{result}");
    }
}

#[test]
fn corruption_never_silently_shifts_frame_numbers() {
    let sandbox = create_long_video();
    for (name, codec) in
        [("avi", "mjpeg"), ("mkv", "mjpeg"), ("mov", "mjpeg"), ("ts", "mpeg2video"), ("mpg", "mpeg2video")]
    {
        sandbox.run_ffmpeg(&format!("-i long.mkv -c:v {codec} -q:v 2 intact.{name}"));
        let mut file = fs::read(sandbox.path(&format!("intact.{name}"))).unwrap();
        let damaged_range = file.len() / 5..file.len() * 3 / 10;
        file[damaged_range].fill(0);
        sandbox.write(&format!("damaged.{name}"), file);
        let run = sandbox.extract_refined(&[&format!("intact.{name},60,70,80,"), &format!("damaged.{name},60,70,80,")]);
        if run.exit_code == Some(0) {
            assert!(sandbox.min_cosine_similarity() > 0.99, "{name}");
        } else {
            run.assert_fails_with("1 of 2 clips").assert_stderr_contains("can't read the video");
        }
    }
}

#[test]
fn anamorphic_interlaced_gray16_and_slow_motion_videos_give_similar_features() {
    let sandbox = create_long_video();
    sandbox.run_ffmpeg("-i long.mkv -vf scale=192:320,setsar=3/2 -c:v ffv1 anamorphic.mkv");
    sandbox.run_ffmpeg("-i long.mkv -vf format=gray16le,lut=val/64 -c:v ffv1 gray16.mkv");
    sandbox.run_ffmpeg("-i long.mkv -vf setfield=tff -flags +ilme+ildct -c:v mpeg2video -q:v 1 interlaced.ts");
    sandbox.run_ffmpeg(
        "-r 10 -i long.mkv -c:v png -metadata com.android.capture.fps=50 -movflags use_metadata_tags slow.mov",
    );
    let rows = ["long.mkv", "anamorphic.mkv", "gray16.mkv", "interlaced.ts", "slow.mov"]
        .map(|name| format!("{name},60,70,80,"));
    sandbox
        .extract_refined(&rows.each_ref().map(String::as_str))
        .assert_success()
        .assert_stderr_contains("interlaced")
        .assert_stderr_contains("capture rate of 50 fps");
    assert!(sandbox.min_cosine_similarity() > 0.9);
}

#[test]
fn seeking_matches_sequential_decoding() {
    let sandbox = Sandbox::new();
    let encodings = [
        ("default.mp4", ""),
        ("open-gop.mkv", "-x264-params open-gop=1"),
        ("offset.mp4", "-output_ts_offset 7"),
        ("vfr.mp4", "-vf settb=1/1000,setpts=N*30+mod(N\\\\,7)*3 -fps_mode passthrough -enc_time_base 1:1000"),
    ];
    for (name, options) in encodings {
        sandbox
            .run_ffmpeg(&format!("-f lavfi -i testsrc2=64x48:30 -frames:v 2500 -c:v libx264 -g 48 {options} {name}"));
        let [after_seek, sequential] = [false, true].map(|is_sequential| {
            let mut reader = Reader::open(FrameSource::Video(sandbox.path(name)), ReaderOptions::default()).unwrap();
            let mut frames = Vec::new();
            for number in (1..=2501).filter(|number| is_sequential || [1100, 1101, 2399, 2500, 2501].contains(number)) {
                let actual = reader.seek(number).unwrap().map(|(frame, time)| (read_pixels(frame), time));
                frames.extend([1100, 1101, 2399, 2500, 2501].contains(&number).then_some(actual));
            }
            frames
        });
        assert!(after_seek == sequential && after_seek[3].is_some() && after_seek[4].is_none(), "{name}");
    }
}

#[cfg(unix)]
#[test]
fn multiple_clips_share_one_ffmpeg_process() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = create_long_video();
    let path = std::env::var("PATH").unwrap();
    sandbox.write("bin/ffmpeg", "#!/bin/sh\necho \"$*\" >> calls.txt\nPATH=${PATH#*:} exec ffmpeg \"$@\"");
    fs::set_permissions(sandbox.path("bin/ffmpeg"), fs::Permissions::from_mode(0o755)).unwrap();
    let rows: String = [60, 10, 65, 35].map(|onset| format!("long.mkv,c{onset},{onset},{}\n", onset + 20)).concat();
    sandbox.write("clips.csv", format!("path,clip,onset,offset\n{rows}"));
    let mut extract = sandbox.build_command("extract clips.csv --apex auto -o out.csv");
    Run::from_command(extract.env("PATH", format!("{}:{path}", sandbox.path("bin").display()))).assert_success();
    assert_eq!((sandbox.read_features("out.csv").len(), sandbox.read("calls.txt").matches("long.mkv").count()), (4, 1));
}

fn open_video(sandbox: &Sandbox, name: &str, last_frame: Option<u64>) -> Reader {
    Reader::open(FrameSource::Video(sandbox.path(name)), ReaderOptions { last_frame, ..ReaderOptions::default() })
        .unwrap()
}

#[test]
fn default_stream_is_probed_and_decoded() {
    let sandbox = Sandbox::new();
    let [small, large, thumbnail, delayed] = [
        "-f lavfi -i testsrc2=64x48:10:d=9",
        "-f lavfi -i testsrc2=96x64:50:d=2",
        "-f lavfi -i testsrc2=128x96:1:d=1",
        "-itsoffset 8 -f lavfi -i testsrc2=96x64:50:d=2",
    ];
    let cases = [
        ("mp4", [small, large], ["0", "default"], (96, 50.0)),
        ("mkv", [large, small], ["0", "default"], (64, 10.0)),
        ("mkv", [small, large], ["default", "default"], (96, 50.0)),
        ("ts", [small, large], ["0", "0"], (96, 50.0)),
        ("mkv", [thumbnail, small], ["default", "0"], (64, 10.0)),
        ("mkv", [small, delayed], ["0", "default"], (96, 50.0)),
    ];
    for (extension, [first, second], dispositions, expected) in cases {
        sandbox.run_ffmpeg(&format!(
            "-y {first} {second} -map 0 -map 1 -disposition:0 {} -disposition:1 {} -c:v libx264 streams.{extension}",
            dispositions[0], dispositions[1]
        ));
        let mut reader = open_video(&sandbox, &format!("streams.{extension}"), Some(2));
        let width = reader.seek(2).unwrap().unwrap().0.size().width;
        assert_eq!((width, reader.fps_between(1, 2)), expected, "{first} {second} {dispositions:?}");
    }
}

#[test]
fn size_change_is_reported_for_the_selected_stream() {
    let sandbox = Sandbox::new();
    let segments = ["96x64", "128x96"].map(|size| {
        let inputs = format!("-f lavfi -i testsrc2=64x48:d=2 -f lavfi -i testsrc2={size}:d=2");
        sandbox.run_ffmpeg(&format!("{inputs} -map 0 -map 1 -c:v libx264 {size}.ts"));
        fs::read(sandbox.path(&format!("{size}.ts"))).unwrap()
    });
    sandbox.write("resized.ts", segments.concat());
    let error = open_video(&sandbox, "resized.ts", None).count_video_frames().unwrap_err();
    assert!(format!("{error:#}").contains("the frame size changes from 96x64 to 128x96"), "{error:#}");
}

#[test]
fn frame_flags_determine_interlacing_without_a_header_field_order() {
    let sandbox = Sandbox::new();
    // Alternating dark and bright rows, which blending the fields makes uniform.
    let input = "-f lavfi -i \"color=s=720x576:d=0.2,geq=lum='80+80*mod(Y,2)':cb=128:cr=128\" -pix_fmt yuv420p -q:v 1";
    let cases = [
        ("dv.avi", "-vf setfield=bff -c:v dvvideo", true),
        ("raw.dv", "-vf setfield=bff", true),
        ("mpeg4.avi", "-vf setfield=tff -flags +ildct+ilme -c:v mpeg4", true),
        ("mpeg2.nut", "-vf setfield=tff -flags +ildct+ilme -c:v mpeg2video", true),
        ("progressive.avi", "-c:v mpeg4", false),
    ];
    for (name, options, is_interlaced) in cases {
        sandbox.run_ffmpeg(&format!("{input} {options} {name}"));
        let mut reader = open_video(&sandbox, name, None);
        let (frame, time_s) = reader.seek(3).unwrap().unwrap();
        let width = frame.size().width;
        let pixels = read_pixels(frame);
        let is_blended = pixels[100 * width + 100].abs_diff(pixels[101 * width + 100]) < 10;
        let has_warning = reader.list_warnings().concat().contains("interlaced");
        assert_eq!((is_blended, has_warning), (is_interlaced, is_interlaced), "{name}");
        assert!((time_s - 0.08).abs() < 1e-6, "{name}: {time_s}");
    }
}
