//! `train`, `predict` and `spot`.

use std::fs;

use image::GrayImage;
use morf::internal::demo::{Emotion, Expression};
use serde_json::{Value, json};

use crate::harness::{Sandbox, collect_field, get_fixture_path};

const EXPRESSIONS: [Expression; 3] = [
    Expression { emotion: Emotion::Surprise, onset: 20, apex: 28, offset: 38, amplitude_px: 1.2 },
    Expression { emotion: Emotion::Happiness, onset: 60, apex: 72, offset: 82, amplitude_px: 1.2 },
    Expression { emotion: Emotion::Disgust, onset: 150, apex: 157, offset: 166, amplitude_px: 1.2 },
];

#[test]
fn model_without_subject_matches_loso_fold() {
    let sandbox = Sandbox::new();
    sandbox.copy_demo_features("others.csv", |lines| lines.truncate(31));
    sandbox
        .run_morf("train others.csv --skip-bad -o model.json")
        .assert_success()
        .assert_stdout_contains("nested LOSO");
    let predictions =
        sandbox.run_morf("predict model.json DEMO/data/CASME2-RAW/sub06 --json").assert_success().parse_stdout_json();
    let loso = sandbox.run_morf("evaluate --loso DEMO/features.csv --json").assert_success().parse_stdout_json();
    for key in ["clip", "predicted", "scores"] {
        assert_eq!(collect_field(&predictions, key), collect_field(&loso["predictions"], key)[30..]);
    }
}

#[test]
fn predict_estimates_missing_onset_and_apex() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("long", 9, &EXPRESSIONS[1..2], 100);
    sandbox.run_ffmpeg("-framerate 50 -i long/%d.pgm -c:v ffv1 long.mkv");
    sandbox.run_morf("train DEMO/data --amplify 5 -o model.json").assert_success();
    for clip in
        ["long.mkv", "long --fps 50", "long.mkv --onset 60", "long.mkv --apex 72", "long.mkv --onset 60 --apex 72"]
    {
        let result =
            &sandbox.run_morf(&format!("predict model.json {clip} --json")).assert_success().parse_stdout_json()[0];
        let is_within_tolerance = |key: &str, frame: u64| result[key].as_u64().unwrap().abs_diff(frame) <= 2;
        assert!(
            result["predicted"] == "happiness" && is_within_tolerance("onset", 60) && is_within_tolerance("apex", 72),
            "{clip}: {result}"
        );
    }
    sandbox.run_morf("predict model.json long").assert_fails_with("no frame rate");
    sandbox.run_morf("predict model.json long.mkv --onset 9 --apex 3").assert_fails_with("in that order");

    sandbox.run_morf("train DEMO/data --face none -o crops.json").assert_success();
    sandbox.run_morf("predict crops.json long.mkv").assert_fails_with("trained on face crops");
}

#[test]
fn model_trained_on_whole_clips_predicts_on_whole_clips() {
    let sandbox = Sandbox::new();
    sandbox.write_demo_manifest("clips.csv", ",fps", |_, cells| format!("{},,,,200", cells[..3].join(",")));
    sandbox.run_morf("extract clips.csv --config refined -o features.csv").assert_success();
    sandbox.run_morf("train features.csv -o model.json").assert_success();
    let predictions = sandbox.run_morf("predict model.json clips.csv --json").assert_success().parse_stdout_json();
    for (clip, line) in predictions.as_array().unwrap().iter().zip(sandbox.read("features.csv").lines().skip(1)) {
        assert!(line.contains(&format!(",1,{},", clip["apex"])) && clip["onset"] == 1, "{clip}");
    }
}

#[test]
fn spot_classifies_events_and_reports_tracking_gap() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("long", 9, &EXPRESSIONS, 190);
    (100..=112).for_each(|number| GrayImage::new(288, 320).save(sandbox.path(&format!("long/{number}.pgm"))).unwrap());
    sandbox.run_ffmpeg("-framerate 50 -i long/%d.pgm -c:v ffv1 long.mkv");
    let rows: String =
        EXPRESSIONS.iter().map(|expression| format!("long.mkv,{},{}\n", expression.onset, expression.offset)).collect();
    sandbox.write("clips.csv", format!("path,onset,offset\n{rows}"));
    sandbox.run_morf("train DEMO/data --config refined -o model.json").assert_success();

    let result = sandbox
        .run_morf("spot clips.csv --model model.json --json --csv events.csv --plot timeline.svg")
        .assert_success()
        .parse_stdout_json();
    assert_eq!(result["f1"], 1.0, "{result}");
    assert_eq!(collect_field(&result["events"], "predicted"), ["surprise", "happiness", "disgust"]);
    assert!(result["events"][1]["region"].as_str().unwrap().contains("mouth corner"));
    let gaps = &result["recordings"][0]["unmeasured"];
    assert_eq!(json!(["first", "last", "cause"].map(|key| collect_field(gaps, key))), json!([[100], [112], ["gone"]]));
    assert_eq!(sandbox.read("events.csv").lines().count(), 4);
    assert!(sandbox.read("timeline.svg").contains("not measured"));
}

#[test]
fn neutral_recording_yields_no_events() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("long", 9, &[], 120);
    sandbox.run_morf("spot long --fps 50").assert_success().assert_stdout_contains("No events.");
}

#[test]
fn all_released_formats_load() {
    let sandbox = Sandbox::new();
    for format in ["format-1", "format-2", "format-3"] {
        let scores = sandbox
            .run_morf(&format!("evaluate --loso FIXTURES/{format}/features.csv --json"))
            .assert_success()
            .parse_stdout_json();
        let model: Value =
            serde_json::from_slice(&fs::read(get_fixture_path(format).join("model.json")).unwrap()).unwrap();
        assert_eq!(
            (&scores["samples"], &scores["accuracy"], &scores["notes"]),
            (&json!(36), &model["loso"]["accuracy"], &json!([]))
        );
        sandbox.run_morf(&format!("train FIXTURES/{format}/features.csv -o again.json")).assert_success();
        let predictions = sandbox
            .run_morf(&format!("predict FIXTURES/{format}/model.json DEMO/data/CASME2-RAW/sub01 --json"))
            .assert_success()
            .parse_stdout_json();
        assert_eq!(collect_field(&predictions, "predicted"), ["happiness", "surprise", "disgust"].repeat(2));
    }
}

#[test]
fn corrupt_or_newer_model_is_rejected() {
    let sandbox = Sandbox::new();
    let valid_model = fs::read_to_string(get_fixture_path("format-1/model.json")).unwrap();
    let cases = [
        (valid_model[..valid_model.len() / 2].to_owned(), "damaged"),
        (valid_model.replacen("\"format\":1", "\"format\":99", 1), "a newer morf"),
        (valid_model.replacen("\"positive\":0", "\"positive\":7", 1), "damaged"),
        (
            valid_model.replacen(
                "\"degree\":3,\"constant\":0.0,\"blocks",
                "\"degree\":3,\"constant\":1e39,\"blocks",
                1,
            ),
            "damaged",
        ),
        (valid_model.replacen("\"rho\":", "\"rho\":1e308,\"was\":", 1), "would overflow"),
        (valid_model.replacen("\"bins\":4", "\"bins\":6", 1), "damaged"),
    ];
    for (text, expected_message) in cases {
        sandbox.write("model.json", text);
        sandbox.run_morf("predict model.json nowhere").assert_fails_with(expected_message);
    }
}
