//! Resolution of onset, apex and offset annotations to frames.

use std::fs;

use morf::internal::demo::Emotion::Happiness;

use crate::harness::{Sandbox, create_micro_expression};

/// Writes a smile in frames 15 to 35 to `whole`, and copies `frame_numbers` to `copy` as `map_frame_number(number)`.
fn create_sandbox_with_copy(frame_numbers: impl IntoIterator<Item = u64>, map_frame_number: fn(u64) -> u64) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_recording("whole", 1, &[create_micro_expression(Happiness, 25)], 40);
    for number in frame_numbers {
        let frame = fs::read(sandbox.path(&format!("whole/{number}.pgm"))).unwrap();
        sandbox.write(&format!("copy/{}.pgm", map_frame_number(number)), frame);
    }
    sandbox
}

#[test]
fn two_frame_descriptors_need_only_onset_and_apex() {
    let sandbox = create_sandbox_with_copy([15, 25], |number| number);
    sandbox.extract_refined(&["whole,15,25,35,50", "copy,15,25,35,50"]).assert_success();
    assert!(sandbox.min_cosine_similarity() > 0.85);
    sandbox.run_morf("extract rows.csv -o morf.csv").assert_fails_with("need only a marked onset and apex");
}

#[test]
fn renumbered_frames_with_stale_annotations_are_rejected() {
    create_sandbox_with_copy(15..=35, |number| number - 14)
        .extract_refined(&["copy,15,25,35,50"])
        .assert_fails_with("if they were renumbered");
}

#[test]
fn millisecond_file_names_are_rejected_as_frame_numbers() {
    create_sandbox_with_copy(1..=40, |number| 20 * number)
        .run_morf("spot copy --fps 50")
        .assert_fails_with("they may be times");
}

#[test]
fn apex_equal_to_onset_is_repaired_from_motion() {
    let sandbox = create_sandbox_with_copy([], |number| number);
    sandbox
        .extract_refined(&["whole,15,25,35,50", "whole,15,15,35,50", "whole,25,25,35,50"])
        .assert_success()
        .assert_stderr_contains("using the midpoint, 25")
        .assert_stderr_contains("measuring from frame 35 back to 25");
    assert!(sandbox.min_cosine_similarity() > 0.85);

    sandbox.run_morf("extract rows.csv -o out.csv").assert_success();
    assert!(sandbox.min_cosine_similarity() > 0.85);
}

#[test]
fn offset_past_end_of_video_yields_nonzero_features() {
    let sandbox = create_sandbox_with_copy([], |number| number);
    sandbox.run_ffmpeg("-framerate 50 -i whole/%d.pgm -frames:v 27 -c:v ffv1 short.mkv");
    sandbox.write("clips.csv", "path,onset,apex\nshort.mkv,15,25");
    sandbox.run_morf("extract clips.csv --config lbp-top -o out.csv").assert_success();
    assert!(sandbox.read_features("out.csv")[0].iter().sum::<f32>() > 1.0);
}
