//! Real movement: four posed clips of PEDFE, two of happiness and two of surprise, each of which starts neutral.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::harness::{Sandbox, collect_field, cosine_similarity};

/// In the order of their paths, each with the action units of its emotion's prototype and its MEGC class.
const CLIPS: [(&str, &[&str], &str); 4] = [
    ("1_ss_1", &["1", "2"], "surprise"),
    ("27_ss_3", &["1", "2"], "surprise"),
    ("41_fs_2", &["12"], "positive"),
    ("57_fs_1", &["12"], "positive"),
];

fn list_paths() -> String {
    CLIPS.map(|(name, ..)| format!("FIXTURES/pedfe/{name}.avi")).join(" ")
}

fn assert_matches_prototypes(records: &Value) {
    assert_eq!(collect_field(records, "predicted"), CLIPS.map(|(.., class)| class));
    for (coding, (name, expected_units, _)) in collect_field(records, "coding").iter().zip(CLIPS) {
        let units = BTreeSet::from_iter(coding.as_str().unwrap().split('+'));
        assert!(expected_units.iter().all(|unit| units.contains(unit)), "{name}: {coding}");
    }
}

#[test]
fn spot_and_predict_agree_on_prototypical_action_units() {
    let sandbox = Sandbox::new();
    let events =
        &sandbox.run_morf(&format!("spot {} --model rules --json", list_paths())).assert_success().parse_stdout_json()
            ["events"];
    let predictions =
        &sandbox.run_morf(&format!("predict rules {} --json", list_paths())).assert_success().parse_stdout_json();
    assert_matches_prototypes(events);
    assert_matches_prototypes(predictions);
    for key in ["onset", "apex", "coding"] {
        assert_eq!(collect_field(predictions, key), collect_field(events, key), "{key}");
    }
}

#[test]
fn series_rises_from_neutral_to_smile() {
    let sandbox = Sandbox::new();
    sandbox.run_morf("spot FIXTURES/pedfe/57_fs_1.avi --series series").assert_success();
    for name in ["au12_right", "au12_left"] {
        let amplitudes = Vec::from_iter(
            sandbox.read_csv_column("series/57_fs_1.csv", name).iter().map(|cell| cell.parse::<f32>().unwrap()),
        );
        assert!(amplitudes[..5].iter().all(|&amplitude| amplitude < 0.02), "{name}: {amplitudes:?}");
        assert!(amplitudes[15..].iter().all(|&amplitude| amplitude > 0.08), "{name}: {amplitudes:?}");
    }
}

#[test]
fn nearest_features_are_those_of_same_emotion() {
    let sandbox = Sandbox::new();
    let rows = CLIPS
        .map(|(name, ..)| format!("{}\n", crate::harness::get_fixture_path(&format!("pedfe/{name}.avi")).display()));
    sandbox.write("clips.csv", format!("path\n{}", rows.concat()));
    sandbox.run_morf("extract clips.csv --config units --apex peak -o features.csv").assert_success();
    let features = sandbox.read_features("features.csv");
    let find_nearest = |index: usize| {
        let compute_similarity = |other: &usize| cosine_similarity(&features[index], &features[*other]);
        (0..CLIPS.len())
            .filter(|&other| other != index)
            .max_by(|lhs, rhs| compute_similarity(lhs).total_cmp(&compute_similarity(rhs)))
    };
    assert_eq!([0, 1, 2, 3].map(find_nearest), [1, 0, 3, 2].map(Some));
}

#[test]
fn neutral_image_of_another_person_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.run_ffmpeg("-i FIXTURES/pedfe/41_fs_2.avi -frames:v 1 own.png");
    sandbox.run_ffmpeg("-i FIXTURES/pedfe/57_fs_1.avi -frames:v 1 other.png");
    let result = sandbox
        .run_morf("spot FIXTURES/pedfe/41_fs_2.avi --neutral own.png --model rules --json")
        .assert_success()
        .parse_stdout_json();
    assert_eq!(collect_field(&result["events"], "predicted"), ["positive"]);
    sandbox.run_morf("spot FIXTURES/pedfe/41_fs_2.avi --neutral other.png").assert_fails_with("doesn't match");
}
