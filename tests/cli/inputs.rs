//! Input type detection and deduplication.

use std::fs;

use morf::internal::demo::Emotion::{Happiness, Surprise};
use serde_json::json;

use crate::harness::{Sandbox, collect_field};

const ENCODE_SMILE_ARGUMENTS: &str = "-framerate 50 -i take/%d.pgm -frames:v 50 -c:v mjpeg -q:v 2";

#[test]
fn file_names_alone_do_not_select_dataset_layout() {
    let sandbox = Sandbox::with_events(&[(Happiness, 25)], 50);
    for (directory, video) in [("mine", "s01/20240305_1030.avi"), ("ours", "sub01/EP1.avi")] {
        sandbox.run_ffmpeg(&format!(
            "{ENCODE_SMILE_ARGUMENTS} {}",
            sandbox.create_parent_directory(&format!("{directory}/{video}")).display()
        ));
        for input in [directory.into(), format!("{directory}/{video}")] {
            assert_eq!(
                sandbox.run_morf(&format!("spot {input} --json")).assert_event_apexes(&[25])["recordings"][0]["seconds"],
                1.0
            );
        }
    }
    sandbox.write("ours/CASME2-coding.csv", "Subject,Filename,OnsetFrame,OffsetFrame,Emotion\n1,EP1,15,35,happiness");
    assert_eq!(
        sandbox.run_morf("spot ours/sub01/EP1.avi --json").assert_success().parse_stdout_json()["recordings"][0]["seconds"],
        0.25
    );
}

#[test]
fn video_directory_ignores_thumbnails_and_reports_skipped_files() {
    let sandbox = Sandbox::with_events(&[(Happiness, 25)], 50);
    sandbox.write_smile_frames("videos/p{}.jpg", 2);
    sandbox.write("videos/p3.m1v", "");
    (1..=2).for_each(|person| sandbox.run_ffmpeg(&format!("{ENCODE_SMILE_ARGUMENTS} videos/p{person}.avi")));
    sandbox
        .run_morf("spot videos --json -q")
        .assert_stderr_contains("p3.m1v")
        .assert_stderr_contains("p1.jpg")
        .assert_event_apexes(&[25, 25]);

    fs::rename(sandbox.path("videos/p1.avi"), sandbox.path("take/preview.avi")).unwrap();
    sandbox
        .run_morf("spot take --fps 50 --json -q")
        .assert_stderr_contains("skipping take/preview.avi")
        .assert_event_apexes(&[25]);
}

#[test]
fn recordings_are_deduplicated_across_path_spellings_and_order() {
    let sandbox = Sandbox::with_events(&[(Happiness, 25), (Surprise, 75)], 100);
    sandbox.write("clips.csv", "path,onset,offset,fps\ntake,15,35,50\n./take/../take/,65,85,");
    sandbox.write_smile_frames("other/{}.png", 16);
    sandbox.write("more.csv", "path,fps,onset,offset\nother,50,3,13");
    let [first_result, second_result] = ["take more.csv clips.csv", "clips.csv clips.csv more.csv take"]
        .map(|inputs| sandbox.run_morf(&format!("spot {inputs} --json")).assert_success().parse_stdout_json());
    assert!(
        first_result == second_result
            && first_result["f1"] == 1.0
            && collect_field(&first_result["recordings"], "name") == [json!("other"), json!("take")],
        "{first_result}"
    );

    sandbox.write("slower.csv", "path,fps\ntake,25");
    sandbox.run_morf("spot clips.csv slower.csv").assert_fails_with("listed with 25 fps and also with 50");
}

#[test]
fn all_commands_reject_invalid_frame_annotations() {
    let sandbox = Sandbox::with_events(&[(Happiness, 25)], 50);
    let cases = [
        ("#REF!,25,35", "the onset is `#REF!`"),
        ("15,#N/A,35", "the apex is `#N/A`"),
        ("15,25,#BEZUG!", "the offset is `#BEZUG!`"),
        ("35,25,15", "is not before the offset"),
        ("60,70,80", "the directory has 1 to 50"),
        (",25,35\ntake,2,5,8", "another expression comes before"),
    ];
    for (annotations, expected_message) in cases {
        sandbox.write("clips.csv", format!("path,onset,apex,offset\ntake,{annotations}"));
        for command in ["check", "extract -o out.csv", "spot"] {
            sandbox.run_morf(&format!("{command} clips.csv --fps 50")).assert_fails_with(expected_message);
        }
    }
}
