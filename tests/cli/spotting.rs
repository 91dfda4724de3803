//! Event detection by `spot`, and its output files.

use std::fs;

use morf::internal::demo::Emotion::{Disgust, Happiness, Surprise};
use morf::internal::demo::Expression;
use serde_json::json;

use crate::harness::{Sandbox, collect_field, create_micro_expression};

#[test]
fn micro_expression_during_macro_expression_is_separate_event() {
    let sandbox = Sandbox::new();
    let smile = Expression { emotion: Happiness, onset: 40, apex: 100, offset: 160, amplitude_px: 5.0 };
    sandbox.write_recording("take", 2, &[smile, create_micro_expression(Surprise, 110)], 200);
    let events = &sandbox.run_morf("spot take --fps 50 --json").assert_success().parse_stdout_json()["events"];
    assert_eq!(
        [collect_field(events, "kind"), collect_field(events, "region")],
        [["macro", "micro"], ["mouth corners", "brows"]]
    );
    let [onset_s, offset_s] = ["onset_s", "offset_s"].map(|key| events[0][key].as_f64().unwrap());
    assert!((onset_s - 0.78).abs() < 0.2 && (offset_s - 3.18).abs() < 0.2, "{events}");
}

#[test]
fn blink_and_neutral_interval_are_not_events() {
    let sandbox = Sandbox::new();
    sandbox.write_recording(
        "take",
        3,
        &[30, 58].map(|apex| Expression { amplitude_px: 4.0, ..create_micro_expression(Surprise, apex) }),
        130,
    );
    sandbox.add_blink("take", 3, 95..=103);
    sandbox.run_morf("spot take --fps 50 --json --series series").assert_event_apexes(&[30, 58]);

    let mut series = csv::Reader::from_path(sandbox.path("series/take.csv")).unwrap();
    let frames: Vec<std::collections::HashMap<String, f32>> = series.deserialize().map(Result::unwrap).collect();
    assert!(frames.len() == 130 && frames.iter().all(|frame| frame["measured"] == 1.0));
    let [neutral, raised, eyes_closed] = [10, 29, 96].map(|index| &frames[index]);
    assert_eq!([neutral["blink"], eyes_closed["blink"], raised["time"]], [0.0, 1.0, 0.58]);
    assert!(["au2_left", "au2_right"].iter().all(|&unit| raised[unit] > 0.02 && neutral[unit].abs() < 0.003));
}

#[test]
fn late_short_face_appearance_is_searched() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("take", 2, &[create_micro_expression(Happiness, 30)], 50);
    sandbox.run_ffmpeg("-framerate 50 -i take/%d.pgm -vf tpad=start=190 -c:v ffv1 late.mkv");
    sandbox.run_morf("spot late.mkv --json").assert_event_apexes(&[220]);
}

#[test]
fn spot_output_is_independent_of_thread_count() {
    let sandbox = Sandbox::new();
    sandbox.write_recording(
        "take",
        1,
        &[create_micro_expression(Happiness, 25), create_micro_expression(Surprise, 110)],
        130,
    );
    sandbox.map_pixels("take/{}.pgm", 55..=70, |_, _, _| 0);
    fs::create_dir(sandbox.path("jpeg")).unwrap();
    sandbox.run_ffmpeg("-i take/%d.pgm -vf pad=640:480:100:60 -q:v 2 jpeg/%d.jpg");
    let [single_threaded, multi_threaded] = [1, 4].map(|thread_count| {
        let run = sandbox
            .run_morf(&format!("spot jpeg --fps 50 --json --series series --report page.html -j {thread_count}"));
        (run.assert_event_apexes(&[25, 110]), sandbox.read("series/jpeg.csv"), sandbox.read("page.html"))
    });
    assert!(single_threaded == multi_threaded);
}

#[test]
fn noise_raises_reported_detection_threshold() {
    let sandbox = Sandbox::new();
    for directory in ["clean", "noisy"] {
        sandbox.write_recording(
            directory,
            1,
            &[Expression { amplitude_px: 0.5, ..create_micro_expression(Disgust, 60) }],
            150,
        );
    }
    sandbox.add_low_light_noise("noisy", 1..=150);
    let result = sandbox.run_morf("spot clean noisy --fps 50 --json").assert_success().parse_stdout_json();
    let [clean_threshold, noisy_threshold] =
        [0, 1].map(|index| result["recordings"][index]["smallest_visible"].as_f64().unwrap());
    assert!(
        collect_field(&result["recordings"], "events") == [1, 0] && noisy_threshold > 2.0 * clean_threshold,
        "{result}"
    );
    assert_eq!(collect_field(&result["recordings"], "unmeasured"), [json!([]), json!([])]);
}

#[test]
fn periodic_lip_motion_is_flagged_as_speech() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("talk", 1, &[], 200);
    sandbox.map_pixels("talk/{}.pgm", 60..=140, |number, [x, y], source| {
        let opening_px = 3.0 * (0.25 * (number - 60) as f32).sin().powi(2);
        let jaw_weight = (-((x as f32 - 144.0) / 40.0).powi(2)).exp() * ((y as f32 - 222.0) / 8.0).clamp(0.0, 1.0);
        image::imageops::interpolate_bilinear(source, x as f32, y as f32 - opening_px * jaw_weight).unwrap()[0]
    });
    let speech_flags = collect_field(
        &sandbox.run_morf("spot talk --fps 50 --json").assert_success().parse_stdout_json()["events"],
        "speech",
    );
    assert!(!speech_flags.is_empty() && speech_flags.iter().all(|flag| flag == true), "{speech_flags:?}");
}

#[test]
fn every_recording_appears_in_every_output() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("smile", 1, &[create_micro_expression(Happiness, 25)], 80);
    sandbox.map_pixels("smile/{}.pgm", 70..=80, |_, _, _| 0);
    sandbox.write("videos/junk.mp4", "junk");
    sandbox.run_ffmpeg("-framerate 50 -i smile/%d.pgm -c:v ffv1 'videos/=<b>&smile.mkv'");
    sandbox.run_ffmpeg("-framerate 50 -start_number 40 -i smile/%d.pgm -frames:v 25 -c:v ffv1 videos/still.mkv");
    let spot_command = "spot videos --model rules --csv events.csv --report page.html --elan elan --series series";
    sandbox
        .run_morf(spot_command)
        .assert_fails_with("1 of 3 recordings")
        .assert_stdout_contains("Not searched: videos/junk.mp4")
        .assert_stdout_contains("for 0.2 s, in 1 stretch");

    let result = sandbox.run_morf("spot videos --json --skip-bad").assert_event_apexes(&[25]);
    assert_eq!(collect_field(&result["recordings"], "events"), [json!(1), json!(null), json!(0)]);
    assert_eq!(result["recordings"][0]["unmeasured"][0]["cause"], "gone");
    let page = sandbox.read("page.html");
    assert!(["junk.mp4", r#""name":"still""#, r"=\u003cb>&smile"].iter().all(|text| page.contains(text)));
    assert!(page.matches("class=\"film\"").count() == 1 && !page.contains("<b>") && !page.contains("src="));
    assert_eq!(["elan", "series"].map(|directory| fs::read_dir(sandbox.path(directory)).unwrap().count()), [2, 2]);
    let shards = ["1/2", "2/2"]
        .map(|shard| sandbox.run_morf(&format!("spot videos --json --shard {shard}")).parse_stdout_json());
    assert_eq!(shards.map(|shard| shard["recordings"].as_array().unwrap().len()), [2, 1]);
    sandbox
        .run_morf("spot videos --shard 4/4")
        .assert_success()
        .assert_stdout_contains("This shard has no recordings.");

    assert_eq!(sandbox.read("events.csv").lines().count(), 2);
    assert_eq!(
        sandbox.run_morf("predict rules events.csv --json").assert_success().parse_stdout_json()[0]["predicted"],
        "positive"
    );
    sandbox.run_morf("extract events.csv -o features.csv").assert_success();
    sandbox.run_morf("show events.csv -o events.png").assert_success();
    sandbox.write("events.csv", sandbox.read("events.csv").replacen("fps", "fps,my label", 1));
    sandbox.run_morf("spot videos --csv events.csv --skip-bad").assert_fails_with("as morf wrote it");
}

#[test]
fn duplicate_recording_names_are_prefixed_with_directory() {
    let sandbox = Sandbox::new();
    ["anna", "ben"].iter().for_each(|person| sandbox.write_smile_frames(&format!("{person}/take/{{}}.png"), 16));
    sandbox.run_morf("spot anna/take ben/take --fps 50 --series series").assert_success();
    assert_eq!(
        ["anna", "ben"].map(|person| sandbox.read(&format!("series/{person}_take.csv")).lines().count()),
        [17, 17]
    );
}

#[test]
fn elan_file_has_event_times_and_edits_are_preserved() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("take", 1, &[create_micro_expression(Happiness, 25)], 50);
    let event = &sandbox.run_morf("spot take --fps 50 --json --elan elan").assert_event_apexes(&[25])["events"][0];
    let (file, onset_ms) = (sandbox.read("elan/take.eaf"), (1000.0 * event["onset_s"].as_f64().unwrap()).round());
    assert!(file.contains(&format!(r#"TIME_SLOT_ID="ts1" TIME_VALUE="{onset_ms}""#)) && file.contains("VALUE>12, "));
    sandbox.write("elan/take.eaf", file.replace("VALUE>12, ", "VALUE>14, "));
    sandbox.run_morf("spot take --fps 50 --elan elan").assert_fails_with("take.eaf");
}
