//! Face selection, tracking, and the reporting of tracking failures.

use std::fs;

use morf::internal::demo::Emotion::{Disgust, Happiness, Surprise};
use morf::internal::demo::Expression;

use crate::harness::{Sandbox, collect_field, create_micro_expression};

fn create_smile_clips() -> Sandbox {
    let sandbox = Sandbox::new();
    ["plain", "changed"]
        .iter()
        .for_each(|directory| sandbox.write_recording(directory, 1, &[create_micro_expression(Happiness, 25)], 36));
    sandbox
}

const MANIFEST_ROWS: [&str; 2] = ["plain,15,25,35,50", "changed,15,25,35,50"];

#[test]
fn track_survives_eye_closure() {
    let sandbox = create_smile_clips();
    // Simulates closed eyelids by filling the eye region from row 160.
    let is_eye = |[x, y]: [u32; 2]| (118..152).contains(&y) && (70..220).contains(&x);
    sandbox.map_pixels("changed/{}.pgm", 18..=22, |_, [x, y], source| {
        source[(x, if is_eye([x, y]) { 160 } else { y })][0]
    });
    sandbox.extract_refined(&MANIFEST_ROWS).assert_success();
    assert!(sandbox.min_cosine_similarity() > 0.9);
}

#[test]
fn track_survives_abrupt_translation() {
    let sandbox = create_smile_clips();
    sandbox.map_pixels("changed/{}.pgm", 20..=36, |_, [x, y], source| {
        source[(x.saturating_sub(30), y.saturating_sub(14))][0]
    });
    sandbox.extract_refined(&MANIFEST_ROWS).assert_success();
    assert!(sandbox.min_cosine_similarity() > 0.9);
}

#[test]
fn track_survives_low_light_noise() {
    let sandbox = create_smile_clips();
    sandbox.add_low_light_noise("changed", 1..=36);
    sandbox.extract_refined(&MANIFEST_ROWS[1..]).assert_success();
}

#[test]
fn keyframe_noise_is_not_an_identity_change() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("dark", 1, &[], 2);
    sandbox.add_low_light_noise("dark", 1..=2);
    // A codec keeps the noise constant between its keyframes.
    sandbox.run_ffmpeg("-framerate 1 -i dark/%d.pgm -vf noise=alls=12:allf=t,fps=30 -c:v ffv1 dark.mkv");
    let result = sandbox.run_morf("spot dark.mkv --json").assert_event_apexes(&[]);
    assert_eq!(collect_field(&result["recordings"][0]["unmeasured"], "cause"), ["frozen", "frozen"]);
}

#[test]
fn track_survives_large_expression() {
    let sandbox = Sandbox::new();
    sandbox.write_recording(
        "grimace",
        1,
        &[Expression { amplitude_px: 12.0, ..create_micro_expression(Disgust, 25) }],
        36,
    );
    sandbox.extract_refined(&["grimace,15,25,35,50"]).assert_success();
}

#[test]
fn tracking_failure_reports_reason() {
    let sandbox = create_smile_clips();
    let is_occluded = |[x, y]: [u32; 2]| (60..230).contains(&x) && (105..260).contains(&y);
    sandbox.map_pixels(
        "changed/{}.pgm",
        20..=36,
        |_, [x, y], source| if is_occluded([x, y]) { 150 } else { source[(x, y)][0] },
    );
    sandbox.extract_refined(&MANIFEST_ROWS[1..]).assert_fails_with("lost track of the face: it is covered");

    sandbox.map_pixels("changed/{}.pgm", 20..=36, |_, _, _| 210);
    sandbox.extract_refined(&MANIFEST_ROWS[1..]).assert_fails_with("lost track of the face: it is gone");

    sandbox.run_ffmpeg("-i FIXTURES/astronaut.png -vf crop=160:178:145:28,scale=288:320 -pix_fmt gray other.pgm");
    for number in 20..=36 {
        fs::copy(sandbox.path("other.pgm"), sandbox.path(&format!("changed/{number}.pgm"))).unwrap();
    }
    sandbox
        .extract_refined(&MANIFEST_ROWS[1..])
        .assert_fails_with("lost track of the face: the picture shows another person");
}

#[test]
fn same_subject_is_reacquired_after_dropout() {
    let sandbox = Sandbox::new();
    sandbox.write_recording(
        "a",
        1,
        &[create_micro_expression(Happiness, 25), create_micro_expression(Surprise, 115)],
        140,
    );
    sandbox.map_pixels("a/{}.pgm", 50..=65, |_, _, _| 0);
    sandbox.run_ffmpeg(
        "-framerate 50 -i a/%d.pgm -loop 1 -framerate 50 -i FIXTURES/astronaut.png -filter_complex \
         [1]crop=200:222:125:10,scale=288:320,format=gray[b];[0][b]hstack=shortest=1 -c:v ffv1 call.mkv",
    );
    let result = sandbox.run_morf("spot call.mkv --json").assert_event_apexes(&[25, 115]);
    assert_eq!(collect_field(&result["recordings"][0]["unmeasured"], "first"), [50]);
}

#[test]
fn rotated_face_gives_upright_features() {
    let sandbox = create_smile_clips();
    sandbox.run_ffmpeg("-framerate 50 -i plain/%d.pgm -vf hflip,vflip -c:v ffv1 inverted.mkv");
    sandbox.run_ffmpeg("-framerate 50 -i plain/%d.pgm -vf transpose=1 -c:v ffv1 sideways.mkv");
    sandbox.extract_refined(&[MANIFEST_ROWS[0], "inverted.mkv,15,25,35,", "sideways.mkv,15,25,35,"]).assert_success();
    assert!(sandbox.min_cosine_similarity() > 0.9);
}

#[test]
fn region_outside_frame_is_reported_and_masked() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("whole", 1, &[create_micro_expression(Surprise, 60)], 120);
    sandbox.run_ffmpeg("-framerate 50 -i whole/%d.pgm -vf crop=288:236:0:0 -c:v ffv1 cut.mkv");
    sandbox
        .run_morf("spot cut.mkv --json")
        .assert_stderr_contains("cuts off part of the face")
        .assert_event_apexes(&[60]);
}

#[test]
fn small_interpupillary_distance_gives_warning() {
    let sandbox = create_smile_clips();
    sandbox.run_ffmpeg("-framerate 50 -i plain/%d.pgm -vf scale=90:100 -c:v ffv1 tiny.mkv");
    sandbox.extract_refined(&["tiny.mkv,15,25,35,"]).assert_success().assert_stderr_contains("the face is tiny");
}

#[test]
fn black_frames_outside_onset_to_apex_preserve_features() {
    let sandbox = create_smile_clips();
    [1..=9, 31..=36].into_iter().for_each(|numbers| sandbox.map_pixels("changed/{}.pgm", numbers, |_, _, _| 0));
    sandbox.extract_refined(&MANIFEST_ROWS).assert_success().assert_stderr_contains("measured without frames 5 to 9");
    assert!(sandbox.min_cosine_similarity() > 0.9);
}

#[test]
fn black_frames_from_onset_to_apex_preserve_features() {
    for black_frames in [&[15][..], &[19, 20], &[25]] {
        let sandbox = create_smile_clips();
        black_frames.iter().for_each(|&number| sandbox.map_pixels("changed/{}.pgm", number..=number, |_, _, _| 0));
        sandbox.extract_refined(&MANIFEST_ROWS).assert_success();
        assert!(sandbox.min_cosine_similarity() > 0.9, "{black_frames:?}");
        sandbox
            .run_morf("extract rows.csv -o out.csv")
            .assert_success()
            .assert_stderr_contains("measured without frame");
        assert!(sandbox.min_cosine_similarity() > 0.9, "{black_frames:?}");
    }
}

#[test]
fn large_yaw_is_reported_as_turned_away() {
    let sandbox = create_smile_clips();
    // Simulates yaw by rotating the face as the texture of a vertical cylinder.
    sandbox.map_pixels("changed/{}.pgm", 12..=36, |number, [x, y], source| {
        let (angle, relative_x) = ((0.12 * (number - 11) as f32).min(1.3), (x as f32 - 144.0) / 110.0);
        let source_angle = relative_x.clamp(-1.0, 1.0).asin() + angle;
        if relative_x.abs() < 1.0 && source_angle < 1.57 {
            source[((144.0 + 110.0 * source_angle.sin()) as u32, y)][0]
        } else {
            source[(0, y)][0]
        }
    });
    sandbox.extract_refined(&MANIFEST_ROWS[1..]).assert_fails_with("lost track of the face: it is turned away");
}

#[test]
fn features_are_independent_of_other_clips_and_descriptors() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("take", 1, &[Expression { amplitude_px: 8.0, ..create_micro_expression(Disgust, 25) }], 60);
    sandbox.add_blink("take", 1, 18..=26);
    sandbox.map_pixels("take/{}.pgm", 31..=33, |_, _, _| 0);
    sandbox.write("one.csv", "path,onset,apex,offset,fps\ntake,15,25,35,200\n");
    sandbox.write("two.csv", "path,onset,apex,offset,fps\ntake,15,25,35,200\ntake,3,20,50,200\n");
    let names = ["bi-woof", "refined", "morf", "lbp-top", "units", "shape", "texture"];
    let features = |names: &[&str], arguments: &str| {
        sandbox.write("own.toml", format!("descriptors = {names:?}"));
        sandbox.run_morf(&format!("extract {arguments} --config own.toml -o out.csv")).assert_success();
        sandbox.read_features("out.csv").swap_remove(0)
    };
    let separate_features: Vec<f32> = names.iter().flat_map(|name| features(&[name], "one.csv")).collect();
    assert_eq!(separate_features, features(&names, "two.csv --save-crops crops --all-frames"));
}

#[test]
fn largest_face_is_selected_despite_late_entry() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("b", 2, &[create_micro_expression(Surprise, 60)], 90);
    sandbox.run_ffmpeg(
        "-loop 1 -framerate 50 -i FIXTURES/astronaut.png -framerate 50 -i b/%d.pgm -filter_complex \"[0]crop=200:222:125:10,\
         scale=288:320,format=gray[a];[1]drawbox=c=black:t=fill:enable='lt(t,0.4)'[b];[a][b]hstack=shortest=1\" -c:v ffv1 call.mkv",
    );
    let result = sandbox
        .run_morf("spot call.mkv --json")
        .assert_stderr_contains("took the largest, number 2 from the left")
        .assert_event_apexes(&[60]);
    assert_eq!(result["recordings"][0]["person"], 2);
}

/// Writes `group.mkv`, 2.25 s at 1280x720, with a different portrait for each `(width_px, left_px, entry_s)`.
fn compose_group(faces: &[(u32, u32, f32)]) -> Sandbox {
    let sandbox = Sandbox::new();
    let (mut inputs, mut graph) = (String::new(), "color=gray:1280x720:r=4".to_owned());
    for (index, (width_px, left_px, entry_s)) in faces.iter().enumerate() {
        sandbox.write_recording(&format!("face{index}"), index as u64 + 1, &[], 9);
        inputs += &format!("-framerate 4 -i face{index}/%d.pgm ");
        graph += &format!(
            "[canvas{index}];[{index}]scale={width_px}:-2[face{index}];\
             [canvas{index}][face{index}]overlay={left_px}:(H-h)/2:shortest=1:enable='gte(t,{entry_s})'"
        );
    }
    sandbox.run_ffmpeg(&format!("{inputs}-filter_complex \"{graph}\" -c:v ffv1 group.mkv"));
    sandbox
}

/// The values of `person`, `faces` and `pupil_distance_px` that `spot` reports with `options`.
fn read_selection(sandbox: &Sandbox, options: &str) -> [f64; 3] {
    let result = sandbox.run_morf(&format!("spot group.mkv --json {options}")).assert_success().parse_stdout_json();
    ["person", "faces", "pupil_distance_px"].map(|key| result["recordings"][0][key].as_f64().unwrap())
}

#[test]
fn default_selects_largest_face_and_reports_its_person_index() {
    let cases: [(&[_], usize); 5] = [
        (&[(220, 100, 0.0), (480, 700, 0.0)], 2),
        (&[(480, 100, 0.0), (220, 900, 0.0)], 1),
        (&[(200, 20, 0.0), (440, 340, 0.0), (300, 900, 0.0)], 2),
        (&[(220, 100, 1.4), (480, 700, 0.0)], 2),
        (&[(220, 100, 0.0), (260, 700, 1.0)], 2),
    ];
    for (faces, expected_person) in cases {
        let sandbox = compose_group(faces);
        let selection = read_selection(&sandbox, "");
        assert_eq!(selection[..2], [expected_person as f64, faces.len() as f64], "{faces:?}");
        assert_eq!(read_selection(&sandbox, &format!("--person {expected_person}")), selection, "{faces:?}");
    }
}

#[test]
fn smaller_face_is_counted_in_video_shorter_than_sampling_period() {
    let sandbox = compose_group(&[(220, 100, 0.0), (480, 700, 0.0)]);
    sandbox.run_ffmpeg("-i group.mkv -frames:v 3 -c:v ffv1 short.mkv");
    let result = sandbox.run_morf("spot short.mkv --json").assert_success().parse_stdout_json();
    assert_eq!(result["recordings"][0]["person"], 2);
}

#[test]
fn face_below_one_third_of_largest_is_numbered_last() {
    let sandbox = compose_group(&[(150, 100, 0.0), (600, 600, 0.0)]);
    let selection @ [person, face_count, largest_ipd_px] = read_selection(&sandbox, "");
    assert_eq!([person, face_count], [1.0, 1.0]);
    assert_eq!(read_selection(&sandbox, "--person 1"), selection);
    let [.., small_ipd_px] = read_selection(&sandbox, "--person 2");
    assert!(small_ipd_px < largest_ipd_px / 3.0, "{small_ipd_px} and {largest_ipd_px}");
}

#[test]
fn person_index_selects_each_face() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("a", 1, &[create_micro_expression(Happiness, 25)], 90);
    sandbox.write_recording("b", 2, &[create_micro_expression(Surprise, 60)], 90);
    sandbox.run_ffmpeg("-framerate 50 -i a/%d.pgm -framerate 50 -i b/%d.pgm -filter_complex hstack -c:v ffv1 call.mkv");
    sandbox.run_morf("spot call.mkv --person 1 --json").assert_event_apexes(&[25]);
    sandbox.run_morf("spot call.mkv --person 2 --json --csv events.csv").assert_event_apexes(&[60]);
    sandbox.run_morf("predict rules events.csv").assert_success().assert_stdout_contains("surprise");
    sandbox.run_morf("spot call.mkv --person 3").assert_fails_with("there is no person 3: the picture shows 2 faces");

    sandbox.write("both.csv", "path,subject,label,person\ncall.mkv,anna,a,1\ncall.mkv,ben,b,2\n");
    sandbox.run_morf("spot both.csv --json --series series").assert_event_apexes(&[25, 60]);
    assert_ne!(sandbox.read("series/call_person1.csv"), sandbox.read("series/call_person2.csv"));
    sandbox.run_morf("check both.csv").assert_success().assert_stdout_contains("No problems");
    sandbox.write("same.csv", "path,subject,label,person\ncall.mkv,anna,a,1\ncall.mkv,ben,b,\n");
    sandbox.run_morf("check same.csv").assert_fails_with("the same face of the same recording");
}

#[test]
fn different_person_after_occlusion_is_not_measured() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("take", 1, &[create_micro_expression(Happiness, 25)], 70);
    let is_occluded = |[x, y]: [u32; 2]| (60..230).contains(&x) && (105..260).contains(&y);
    sandbox.map_pixels(
        "take/{}.pgm",
        55..=70,
        |_, [x, y], source| if is_occluded([x, y]) { 150 } else { source[(x, y)][0] },
    );
    sandbox.run_ffmpeg("-loop 1 -i FIXTURES/astronaut.png -vf crop=160:178:145:28,scale=288:320,noise=alls=4:allf=t -pix_fmt gray -frames:v 50 -start_number 71 take/%d.pgm");
    let result = sandbox.run_morf("spot take --fps 50 --json").assert_event_apexes(&[25]);
    assert_eq!(
        result["recordings"][0]["unmeasured"],
        serde_json::json!([{ "first": 55, "last": 120, "start_s": 1.08, "end_s": 2.4, "cause": "covered" }])
    );
}
