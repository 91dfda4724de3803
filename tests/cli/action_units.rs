//! Action units, as estimated from motion and as a classification target.

use morf::internal::demo::Emotion::{Disgust, Happiness, Surprise};
use morf::internal::demo::Expression;
use serde_json::{Value, json};

use crate::harness::{Sandbox, collect_field, create_micro_expression};

fn predict_with_rules(sandbox: &Sandbox, directories: &str) -> Value {
    sandbox
        .run_morf(&format!("predict rules {directories} --fps 50 --onset 5 --apex 15 --json"))
        .assert_success()
        .parse_stdout_json()
}

#[test]
fn rules_classify_expressions_at_any_amplitude() {
    let sandbox = Sandbox::new();
    for (face_seed, amplitude_px) in [(1, 0.5), (2, 1.5), (3, 6.0)] {
        for (emotion, class, unit) in
            [(Surprise, "surprise", "2"), (Happiness, "positive", "12"), (Disgust, "negative", "4")]
        {
            sandbox.write_recording(
                "clip",
                face_seed,
                &[Expression { amplitude_px, ..create_micro_expression(emotion, 15) }],
                18,
            );
            let clip = &predict_with_rules(&sandbox, "clip")[0];
            let is_coded = clip["coding"].as_str().unwrap().split('+').any(|coded_unit| coded_unit == unit);
            assert!(clip["predicted"] == class && is_coded, "{clip}");
            // The IPD is about 80 px. Only the brows have enough texture to recover the full amplitude.
            let amplitude_ratio = clip["size"].as_f64().unwrap() * 80.0 / f64::from(amplitude_px);
            assert!(class != "surprise" || (0.7..1.3).contains(&amplitude_ratio), "{clip}");
        }
    }
}

#[test]
fn mirroring_swaps_left_and_right_action_units() {
    let sandbox = Sandbox::new();
    for face_seed in 1..=3 {
        sandbox.write_recording("still", face_seed, &[], 18);
        for directory in ["smirk", "mirrored"] {
            sandbox.write_recording(directory, face_seed, &[create_micro_expression(Happiness, 15)], 18);
        }
        let static_frames: Vec<_> = (1..=18).map(|number| sandbox.read_frame(&format!("still/{number}.pgm"))).collect();
        // The right of the image is the subject's left.
        let sample_unilateral_smile = |number: u64, x, y, source: &image::GrayImage| if x > 144 { source } else { &static_frames[number as usize - 1] }[(x, y)][0];
        sandbox
            .map_pixels("smirk/{}.pgm", 1..=18, |number, [x, y], source| sample_unilateral_smile(number, x, y, source));
        sandbox.map_pixels("mirrored/{}.pgm", 1..=18, |number, [x, y], source| {
            sample_unilateral_smile(number, 287 - x, y, source)
        });
        let codings = collect_field(&predict_with_rules(&sandbox, "smirk mirrored"), "coding");
        for (coding, side) in codings.iter().map(|coding| coding.as_str().unwrap()).zip(["L", "R"]) {
            assert!(coding.contains("12") && coding.split('+').all(|unit| unit.starts_with(side)), "{codings:?}");
        }
    }
}

#[test]
fn static_face_head_motion_and_blink_have_no_coding() {
    let sandbox = Sandbox::new();
    for face_seed in 1..=4 {
        ["still", "head", "blink"].iter().for_each(|directory| sandbox.write_recording(directory, face_seed, &[], 18));
        sandbox.map_pixels("head/{}.pgm", 1..=18, |number, [x, y], source| {
            let (rotation_rad, scale) = (0.003 * number as f32, 1.0 + 0.002 * number as f32);
            let [x, y] = [x as f32 - 144.0, y as f32 - 300.0];
            let [x, y] =
                [144.0 + (x + rotation_rad * y) / scale + 0.3 * number as f32, 300.0 + (y - rotation_rad * x) / scale];
            image::imageops::interpolate_bilinear(source, x.clamp(0.0, 287.0), y.clamp(0.0, 319.0)).unwrap()[0]
        });
        sandbox.add_blink("blink", face_seed, 11..=18);
        let predictions = predict_with_rules(&sandbox, "still head blink");
        assert_eq!(collect_field(&predictions, "coding"), ["", "", ""], "face {face_seed}: {}", predictions[2]);
    }
}

#[test]
fn units_preset_extracts_and_evaluates() {
    let sandbox = Sandbox::new();
    sandbox.run_morf("extract DEMO/data --config units -o units.csv").assert_success();
    assert!(sandbox.read("units.csv").starts_with("dataset,subject,clip,label,onset,apex,offset,au1_right,au1_left,"));
    assert!(
        sandbox.run_morf("evaluate --loso units.csv --json").assert_success().parse_stdout_json()["accuracy"]
            .as_f64()
            .unwrap()
            > 0.9
    );
}

/// Extracts the demo clips as 3 datasets, with the labels of the subjects in `relabelled` cyclically permuted.
fn extract_coded_features(sandbox: &Sandbox, relabelled: &[&str]) {
    sandbox.write_demo_manifest("clips.csv", ",fps,dataset,units", |row, [path, subject, _, onset, apex, offset]| {
        let class = (row + usize::from(relabelled.contains(&subject))) % 3;
        let (label, units) = [("happiness", "R12B"), ("surprise", "1+2"), ("disgust", "\"4,9\"")][class];
        format!("{path},{subject},{label},{onset},{apex},{offset},200,set{},{units}", row / 12)
    });
    sandbox.run_morf("extract clips.csv --config refined -o features.csv").assert_success();
}

#[test]
fn action_units_are_scored_trained_and_predicted() {
    let sandbox = Sandbox::new();
    extract_coded_features(&sandbox, &[]);
    let scores = sandbox
        .run_morf("evaluate --loso features.csv --target units --json --predictions svm.csv")
        .assert_success()
        .parse_stdout_json();
    assert_eq!(scores["units"], json!({ "1": 1.0, "2": 1.0, "4": 1.0, "9": 1.0, "12": 1.0 }));
    assert!(scores["mean"]["always_present"] == 0.5 && scores["by_unit"]["12"]["coding"].as_f64().unwrap() > 0.9);
    assert_eq!(
        sandbox.run_morf("compare svm.csv --json").assert_success().parse_stdout_json()["methods"][0]["macro_f1"],
        scores["macro_f1"]
    );
    sandbox.run_morf("evaluate --loso features.csv --units 1,7").assert_fails_with("no clip has action unit 7");
    sandbox.run_morf("evaluate --loso FIXTURES/format-1/features.csv --target units").assert_fails_with("action units");

    sandbox.run_morf("train features.csv --units 2,12 -o model.json").assert_success();
    let predictions = sandbox
        .run_morf("predict model.json DEMO/data/CASME2-RAW/sub01 --target units --json")
        .assert_success()
        .parse_stdout_json();
    assert_eq!(collect_field(&predictions, "predicted"), ["12", "2", ""].repeat(2));
}

#[test]
fn action_unit_absent_from_test_set_is_excluded_from_mean() {
    let sandbox = Sandbox::new();
    for (name, dataset, units) in [("a.csv", "casme2", ["12", "1", "4"]), ("b.csv", "CAS(ME)^2", ["12", "1", ""])] {
        sandbox.write_demo_manifest(name, ",fps,dataset,units", |row, [path, _, label, onset, apex, offset]| {
            // The two datasets use the same subject numbers for different people.
            let line =
                format!("{path},{},{label},{onset},{apex},{offset},200,{dataset},{}", row / 6 % 3, units[row % 3]);
            if (row < 18) == (name == "a.csv") { line } else { String::new() }
        });
    }
    let run = sandbox.run_morf("evaluate a.csv --test b.csv --target units --config units --json").assert_success();
    assert_eq!(run.assert_stdout_contains("No tested clip has 4").parse_stdout_json()["macro_f1"], 1.0);
}

#[test]
fn held_out_labels_do_not_affect_predictions() {
    let sandbox = Sandbox::new();
    for (protocol, held_out_subjects) in [("--loso", &["sub01"][..]), ("--lodo", &["sub01", "sub02"])] {
        let [original, relabelled] = [&[], held_out_subjects].map(|relabelled| {
            extract_coded_features(&sandbox, relabelled);
            ["classes", "units"].map(|target| {
                let result = sandbox
                    .run_morf(&format!("evaluate {protocol} features.csv --target {target} --json"))
                    .assert_success()
                    .parse_stdout_json();
                (
                    collect_field(&result["predictions"], "scores")[..6 * held_out_subjects.len()].to_vec(),
                    result["macro_f1"].as_f64(),
                )
            })
        });
        assert!(original.iter().zip(&relabelled).all(|(a, b)| a.0 == b.0 && a.1 > b.1), "{protocol}");
    }
    sandbox.run_morf("evaluate --lodo DEMO/features.csv").assert_fails_with("--lodo takes at least two");
}

#[test]
fn lodo_reports_differences_from_cd6me() {
    let sandbox = Sandbox::new();
    sandbox.write_demo_manifest("clips.csv", ",fps,dataset,units", |row, cells| {
        format!("{},200,{},{}", cells.join(","), ["casme2", "samm"][row / 18], ["12", "1+2", "ref(7B)+4"][row % 3])
    });
    let run = sandbox.run_morf("evaluate --lodo clips.csv --target units --config refined").assert_success();
    run.assert_stdout_contains("CASME II has 18 clips instead of 256")
        .assert_stdout_contains("MMEW has 0 clips instead of 300");
}
