//! Feature column selection, and parsing of manifest columns and cells.

use crate::harness::{Run, Sandbox};

#[test]
fn leaking_or_dominant_column_is_rejected_by_name() {
    let sandbox = Sandbox::new();
    type CellFormatter = fn(usize) -> String;
    let cases: [(&str, CellFormatter, &str); 7] = [
        ("label_id", |clip| format!(",{}", clip % 3), "alone predicts the label"),
        ("is_a", |clip| format!(",{}", f32::from(clip % 3 == 0) / 100.0), "alone predicts the label"),
        ("emotion_id", |clip| format!(",0.0{}", clip % 6), "alone predicts the label"),
        ("row_id", |clip| format!(",{clip}"), "dominates the kernel"),
        ("fold", |clip| format!(",{}", clip / 10 % 5), "dominates the kernel"),
        ("pupil", |clip| format!(",{}", if clip == 7 { -999.0 } else { 0.01 }), "dominates the kernel"),
        ("last,first", |clip| format!(",{},{}", 200 + clip, 100 + clip), "dominates the kernel"),
    ];
    for (names, cells, expected_message) in cases {
        sandbox.write_random_features("noise.csv", &format!(",{names}"), cells);
        sandbox.run_morf("evaluate --loso noise.csv").assert_fails_with(expected_message).assert_stderr_contains(names);
        for flag in [&format!("--drop-columns {names}"), "--columns F1*"] {
            let feature_count = &sandbox
                .run_morf(&format!("evaluate --loso noise.csv {flag} --costs 1 --json"))
                .assert_success()
                .parse_stdout_json()["features"];
            assert_eq!(feature_count, if flag.contains("drop") { 48 } else { 11 });
        }
    }
    sandbox.run_morf("evaluate --loso noise.csv --columns g*").assert_fails_with("no feature column `g*`");
}

#[test]
fn ignored_columns_are_reported() {
    let sandbox = Sandbox::new();
    sandbox.copy_demo_features("more.csv", |lines| {
        let format_cells =
            |row: usize| if row == 0 { ",pupil_size,".into() } else { format!(",0.00{},{row}", row % 7) };
        lines.iter_mut().enumerate().for_each(|(row, line)| *line += &format_cells(row));
    });
    let run = sandbox
        .run_morf("evaluate --loso more.csv --json")
        .assert_success()
        .assert_stderr_contains("pupil_size")
        .assert_stderr_contains("column 393");
    assert_eq!(run.parse_stdout_json()["features"], 384);
    assert_eq!(
        sandbox
            .run_morf("evaluate --loso more.csv --columns 'l2*,pupil_size' --json")
            .assert_success()
            .parse_stdout_json()["features"],
        385
    );
    sandbox.run_morf("train more.csv --columns l2_r0* -o model.json").assert_fails_with("no choice of columns");
}

#[test]
fn prediction_file_is_rejected_as_features() {
    let sandbox = Sandbox::new();
    sandbox.run_morf("evaluate --loso DEMO/features.csv --predictions predicted.csv").assert_success();
    sandbox.run_morf("evaluate --loso predicted.csv").assert_fails_with("a file of predictions");
}

#[test]
fn mixed_or_ambiguous_decimal_separator_is_rejected() {
    let sandbox = Sandbox::new();
    sandbox.write_random_features("mixed.csv", ",count", |_| ",\"1,200\"".into());
    sandbox.run_morf("evaluate --loso mixed.csv").assert_fails_with("one decimal mark");
    sandbox.write("unclear.csv", "subject;label;count\na;x;1,200\nb;y;950");
    sandbox.run_morf("evaluate --loso unclear.csv").assert_fails_with("may be thousands or decimals");
}

#[test]
fn missing_value_markers_parse_as_blank() {
    let sandbox = Sandbox::new();
    sandbox.write_random_features("noise.csv", "", |_| String::new());
    for missing_marker in ["NA", "#N/A", "<NA>", "NULL", "nan"] {
        sandbox.write("blank.csv", sandbox.read("noise.csv").replacen("p4,", &format!("{missing_marker},"), 1));
        sandbox.run_morf("evaluate --loso blank.csv").assert_fails_with("has no subject");
        sandbox.write("blank.csv", sandbox.read("noise.csv").replacen(",b,", &format!(",{missing_marker},"), 1));
        sandbox.run_morf("evaluate --loso blank.csv").assert_fails_with("has no label");
    }
}

#[test]
fn frame_column_aliases_are_parsed_or_rejected() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("frames/{}.png", 16);
    // The frame interval is 20 ms for the first 10 frames, and 40 ms afterwards.
    sandbox.run_ffmpeg(
        "-framerate 50 -i frames/%d.png -vf setpts='max(N\\,2*N-9)' -fps_mode passthrough -c:v ffv1 uneven.mkv",
    );
    let extract = |header: &str, row: &str| {
        sandbox.write("clips.csv", format!("path,fps,{header}\n{row}"));
        sandbox.run_morf("extract clips.csv --face none -o out.csv")
    };
    let accepted_cases = [
        ("frame_onset,Peak Frame,end_frame,last_name", "frames,50,3,8,13,Lee"),
        ("onset (s),apex_s,offset_sec", "frames,50,0.04,0.141,0.24"),
        ("start_ms,apex_ms,offset_ms", "frames,100/2,40,140,240"),
        ("onset_s,apex_s,offset_s", "uneven.mkv,,0.04,0.14,0.3"),
        ("onset_s,onset,apex,offset", "frames,50,9,3,-1,13"),
    ];
    for (header, row) in accepted_cases {
        extract(header, row).assert_success();
        assert!(sandbox.read("out.csv").contains(",3,8,13,"), "{header}");
    }
    for header in ["start", "peak", "End", "onset_time", "onset_idx", "ofset", "onsets"] {
        extract(header, "frames,50,3").assert_fails_with(&format!("the column `{header}` looks like the"));
    }
}

#[test]
fn paths_and_labels_are_normalized() {
    let sandbox = Sandbox::new();
    sandbox.write_empty_frames("home/my clips/{}.png", 1..=9);
    let rows = "~/my clips,a,negative\n\"\"\"home\\my clips\"\"\",b,Positive\n'home/my clips',c,surprise";
    sandbox.write("clips.csv", format!("path,clip,label,dataset\n{}", rows.replace('\n', ",casme2\n") + ",casme2"));
    let mut check_command = sandbox.build_command("check clips.csv --fps 30000/1001");
    Run::from_command(check_command.env("HOME", sandbox.path("home")).env("USERPROFILE", sandbox.path("home")))
        .assert_success()
        .assert_stdout_contains("3 clips");
}

#[test]
fn video_or_mismatched_sheet_produces_single_error() {
    let sandbox = Sandbox::new();
    sandbox.write("talk.mp4", [0, 1, 255]);
    sandbox.write("samm.csv", "Subject,Filename,Onset Frame,Offset Frame,Estimated Emotion\n6,006_1_2,1,9,Anger");
    for (command, expected_message) in [
        ("check talk.mp4", "is a video"),
        ("extract talk.mp4 -o out.csv", "is a video"),
        ("extract DEMO/data --annotations samm.csv -o out.csv", "another dataset's sheet"),
    ] {
        assert_eq!(sandbox.run_morf(command).assert_fails_with(expected_message).stderr.lines().count(), 1);
    }
}
