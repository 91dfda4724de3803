//! Invalid input produces a specific error and no data loss.

use std::fs;

use image::GrayImage;

use crate::harness::Sandbox;

#[test]
fn invalid_clips_are_reported_and_valid_clips_are_written() {
    let sandbox = Sandbox::new();
    let cases = [
        ("truncated", "6.jpg: the JPEG is truncated"),
        ("empty", "6.jpg: the file is empty"),
        ("resized", "the frame size changes from 288x320 to 300x400"),
        ("faceless", "frame 1: no face found"),
        ("covered", "frame 6: lost track of the face"),
        ("doubled", "are both frame 6"),
        ("absent", "absent is missing"),
    ];
    let mut manifest = String::from("path,onset,apex,fps\ngood,3,8,50\n");
    for (name, _) in cases {
        sandbox.write_smile_frames(&format!("{name}/{{}}.jpg"), if name == "absent" { 0 } else { 13 });
        manifest += &format!("{name},3,8,50\n");
    }
    sandbox.write_smile_frames("good/{}.jpg", 13);
    let jpeg_bytes = fs::read(sandbox.path("good/6.jpg")).unwrap();
    sandbox.write("truncated/6.jpg", &jpeg_bytes[..jpeg_bytes.len() * 9 / 10]);
    sandbox.write("empty/6.jpg", "");
    sandbox.write("doubled/06.jpg", &jpeg_bytes);
    GrayImage::new(300, 400).save(sandbox.path("resized/6.jpg")).unwrap();
    sandbox.map_pixels("faceless/{}.jpg", 1..=13, |_, _, _| 90);
    sandbox.map_pixels("covered/{}.jpg", 6..=13, |_, _, _| 90);
    sandbox.write("clips.csv", manifest);

    let run = sandbox.run_morf("extract clips.csv -o out.csv").assert_fails_with("7 of 8 clips");
    for (name, expected_message) in cases {
        assert!(
            run.stderr
                .lines()
                .any(|line| line.starts_with(&format!("error: {name} ")) && line.contains(expected_message)),
            "{name}: {}",
            run.stderr
        );
    }
    assert_eq!(sandbox.read_features("out.csv").len(), 1);
    assert!(sandbox.read("out.csv.json").contains("no face found"));
    sandbox.run_morf("extract clips.csv -o out.csv --skip-bad").assert_success();
    sandbox.run_morf("show clips.csv -o sheet.png").assert_fails_with("7 of 8 clips");
    assert!(sandbox.path("sheet.png").exists());
}

#[test]
fn input_exceeding_size_limit_is_rejected() {
    let sandbox = Sandbox::new();
    (1..=3).for_each(|number| sandbox.write(&format!("huge/{number}.pgm"), "P5 60000 60000 255 "));
    sandbox.write("clips.csv", "path,fps\nhuge,50");
    sandbox.run_morf("extract clips.csv -o out.csv").assert_fails_with("the limits are 16 to 8192 pixels");
    sandbox.write("clips.csv", format!("path\n{}", "x\n".repeat(100_001)));
    sandbox.run_morf("check clips.csv").assert_fails_with("limit of 100000 rows");
    sandbox.write("clips.csv", format!("path{}\n", ",".repeat(99)).repeat(50_001));
    sandbox.run_morf("check clips.csv").assert_fails_with("limit of 5000000 cells");
    fs::File::create(sandbox.path("clips.csv")).unwrap().set_len(65 << 20).unwrap();
    sandbox.run_morf("check clips.csv").assert_fails_with("limit of 64 MiB");

    // A cell at the maximum row and column must not allocate a dense grid.
    let mut workbook = rust_xlsxwriter::Workbook::new();
    workbook.add_worksheet().write(0, 0, "path").unwrap().write(1_048_575, 16_383, "stray").unwrap();
    workbook.save(sandbox.path("clips.xlsx")).unwrap();
    sandbox.run_morf("check clips.xlsx").assert_fails_with("row 1048576): the path is blank");
}

#[test]
fn names_are_escaped_in_csv_and_html() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("a/{}.png", 16);
    sandbox.write_recording("b", 2, &[], 16);
    let rows = ["a,@s,=1+1", "a,@s,<script>x</script>", "b,<b>,=1+1", "b,<b>,<script>x</script>"];
    let rows: String = rows
        .iter()
        .zip(1..)
        .map(|(row, number)| format!("-c{number},{row},50,{},{}\n", 4 * number - 3, 4 * number))
        .collect();
    sandbox.write("clips.csv", format!("clip,path,subject,label,fps,onset,offset\n{rows}"));
    sandbox.run_morf("extract clips.csv --face none -o out.csv").assert_success();
    let result = sandbox
        .run_morf("evaluate --loso out.csv --json --predictions predicted.csv --report page.html")
        .assert_success()
        .parse_stdout_json();
    assert_eq!(result["predictions"][0]["label"], "=1+1");
    for name in ["out.csv", "predicted.csv"] {
        assert!(sandbox.read(name).contains("custom,'@s,'-c1,'=1+1,"), "{name}");
    }
    for name in ["page.html", "page-subjects.svg"] {
        let text = sandbox.read(name);
        assert!(text.contains("&lt;b&gt;") && !text.contains("<b>") && !text.contains("<script"), "{name}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn evaluation_exceeding_memory_limit_is_rejected() {
    let sandbox = Sandbox::new();
    let rows: String = (0..20_000).map(|clip| format!("p{},{},0.{clip},0.5\n", clip % 7, clip % 2)).collect();
    sandbox.write("many.csv", format!("subject,label,f,g\n{rows}"));
    sandbox
        .run_shell("ulimit -v 1200000; exec \"$0\" evaluate --loso many.csv -j 2")
        .assert_fails_with("more than morf can get here");
}

#[test]
fn solver_warns_at_iteration_limit() {
    let sandbox = Sandbox::new();
    sandbox.write_random_features("noise.csv", "", |_| String::new());
    sandbox
        .run_morf("evaluate --loso noise.csv --columns f1,f2,f3 --costs 1e6")
        .assert_success()
        .assert_stdout_contains("stopped at its iteration limit");
}

#[test]
fn plot_accepts_extreme_threshold() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("smile/{}.png", 16);
    sandbox
        .run_morf("spot smile --fps 50 --threshold 3e38 --plot plot.svg")
        .assert_success()
        .assert_stdout_contains("No events");
}

#[test]
fn misspelled_argument_gets_suggestion() {
    let sandbox = Sandbox::new();
    sandbox.run_morf("extract DEMO/data --config refind -o out.csv").assert_fails_with("did you mean `refined`?");
    sandbox.run_morf("spot DEMO/recording --models rules").assert_fails_with("did you mean --model?");
    sandbox.run_morf("predict rule DEMO/recording").assert_fails_with("did you mean `rules`?");
    assert!(!sandbox.run_morf("check --help").assert_success().stdout.contains("--models"));
    sandbox
        .run_morf("check DEMO/data/CASME2-RAW/sub01/EP01_01f -q -j 1")
        .assert_success()
        .assert_stdout_contains("standard, 1 clip\n");
}
