//! Conditions under which evaluation metrics are reported or withheld.

use morf::internal::demo::Emotion::{Disgust, Happiness, Surprise};
use serde_json::{Value, json};

use crate::harness::{Sandbox, collect_field, create_micro_expression};

const MANIFEST_HEADER: &str = "path,subject,label,onset,apex,offset,fps";

fn create_two_event_sandbox() -> Sandbox {
    Sandbox::with_events(&[(Happiness, 25), (Surprise, 75)], 130)
}

#[test]
fn training_subjects_are_predicted_but_not_scored() {
    let sandbox = create_two_event_sandbox();
    sandbox.run_morf("train DEMO/features.csv -o model.json").assert_success();
    sandbox.write_demo_manifest("renamed.csv", ",fps", |row, cells| {
        if row < 3 { cells.join(",").replace(",sub", ",other") + ",200" } else { String::new() }
    });
    sandbox.write(
        "namesake.csv",
        format!("{MANIFEST_HEADER}\ntake,S1,happiness,15,25,35,50\ntake,S1,surprise,65,75,85,50"),
    );
    for manifest in ["renamed.csv", "namesake.csv"] {
        let spot_run =
            sandbox.run_morf(&format!("spot {manifest} --model model.json --csv e.csv --json")).assert_success();
        let compare_run = sandbox.run_morf(&format!("compare e.csv --against {manifest} --json")).assert_success();
        for result in [spot_run, compare_run]
            .map(|run| run.assert_stdout_contains("was trained on the people or the recordings").parse_stdout_json())
        {
            assert!(result["megc"]["strs"].is_null() && result["f1"].is_number(), "{result}");
        }
        sandbox
            .run_morf(&format!("predict model.json {manifest} --csv p.csv"))
            .assert_success()
            .assert_stdout_contains("happiness");
        sandbox.run_morf("compare p.csv").assert_fails_with("was trained on the people or the recordings");
    }
    sandbox.write("stranger.csv", sandbox.read("namesake.csv").replace("S1", "zoe"));
    assert_eq!(
        sandbox.run_morf("spot stranger.csv --model model.json --json").assert_success().parse_stdout_json()["megc"]["strs"],
        1.0
    );

    sandbox
        .run_morf("spot stranger.csv --model FIXTURES/format-2/model.json")
        .assert_success()
        .assert_stdout_contains("STRS is")
        .assert_stdout_contains("it is unchecked");
    sandbox.run_morf("predict FIXTURES/format-2/model.json stranger.csv --csv p.csv").assert_success();
    sandbox.run_morf("compare p.csv").assert_success().assert_stdout_contains("it is unchecked");
}

#[test]
fn annotated_kind_and_task_select_scored_events() {
    let sandbox = create_two_event_sandbox();
    sandbox
        .write("clips.csv", "path,label,onset,offset,fps,Kind\ntake,happiness,11,39,50,Micro\ntake,others,65,85,50,");
    let result = sandbox.run_morf("spot clips.csv --task megc2019 --json").assert_success().parse_stdout_json();
    assert_eq!(
        result["megc"]["micro"],
        json!({ "true_positives": 1, "false_positives": 0, "false_negatives": 0, "f1": 1.0 })
    );
}

#[test]
fn shards_are_scored_only_when_pooled() {
    let sandbox = create_two_event_sandbox();
    sandbox.write_recording("more", 2, &[create_micro_expression(Disgust, 25)], 50);
    let rows = "take,a,happiness,15,25,35,50\ntake,a,surprise,65,75,85,50\ntake,a,fear,105,110,115,50\nmore,b,disgust,15,25,35,50";
    sandbox.write("clips.csv", format!("{MANIFEST_HEADER}\n{rows}"));
    let unsharded_result =
        sandbox.run_morf("spot clips.csv --model rules --json --megc entry.csv").assert_success().parse_stdout_json();
    assert_eq!([&unsharded_result["megc"]["recognition_f1"], &unsharded_result["f1"]], [1.0, 6.0 / 7.0]);
    for shard in [1, 2] {
        let run = sandbox
            .run_morf(&format!("spot clips.csv --model rules --json --shard {shard}/2 --csv {shard}.csv"))
            .assert_success();
        assert!(run.assert_stderr_contains("a shard gets no score").parse_stdout_json()["f1"].is_null());
    }
    let run_compare = |files: &str| sandbox.run_morf(&format!("compare {files} --against clips.csv --json"));
    assert_eq!(run_compare("2.csv 1.csv").assert_success().parse_stdout_json()["megc"], unsharded_result["megc"]);
    assert_eq!(run_compare("entry.csv").assert_success().parse_stdout_json()["counts"], unsharded_result["counts"]);
    run_compare("1.csv").assert_fails_with("missing shards");
    run_compare("1.csv 2.csv 2.csv").assert_fails_with("listed twice");

    sandbox.write("theirs.csv", "My spotter\n\nVideo;Onset_s;Offset_s;Emotion\r\nTAKE;0,28;0,68;Positive\r\n");
    let external_result = run_compare("theirs.csv").assert_success().parse_stdout_json();
    assert_eq!([&external_result["f1"], &external_result["megc"]["recognition_f1"]], [0.4, 1.0 / 3.0]);
}

#[test]
fn action_units_are_scored_only_if_modelled_and_coded() {
    let sandbox = Sandbox::new();
    for (name, rows) in [("train.csv", 0..18), ("test.csv", 18..36)] {
        sandbox.write_demo_manifest(name, ",fps,units", |row, cells| {
            let units = if row == 20 { "" } else { ["6+12", "1+2", "4+9"][row % 3] };
            if rows.contains(&row) { format!("{},200,{units}", cells.join(",")) } else { String::new() }
        });
    }
    sandbox.run_morf("train train.csv --config refined --units 4,12 -o model.json").assert_success();
    sandbox.run_morf("predict model.json test.csv --csv model.csv").assert_success();
    sandbox.run_morf("predict rules test.csv --target units --csv rules.csv").assert_success();
    let result = sandbox
        .run_morf("compare model.csv rules.csv --json")
        .assert_success()
        .assert_stdout_contains("left out 1 clip")
        .parse_stdout_json();
    assert!(result["samples"] == 17 && collect_field(&result["methods"], "macro_f1") == [1.0, 1.0], "{result}");
}

#[test]
fn added_units_column_overrides_metadata() {
    let sandbox = Sandbox::new();
    sandbox.write_demo_manifest("clips.csv", ",fps,units", |_, cells| cells.join(",") + ",200,1");
    sandbox.run_morf("extract clips.csv -o f.csv").assert_success();
    let lines = sandbox.read("f.csv").lines().map(String::from).collect::<Vec<_>>();
    let rows: String =
        lines[1..].iter().zip(["12", "4"].iter().cycle()).map(|(row, units)| format!("{row},{units}\n")).collect();
    sandbox.write("f.csv", format!("{},units\n{rows}", lines[0]));
    assert_eq!(
        sandbox.run_morf("evaluate f.csv --units 4,12 --json").assert_success().parse_stdout_json()["predictions"][0]["label"],
        "12"
    );
}

#[test]
fn index_uses_one_identifier_per_subject() {
    let sandbox = create_two_event_sandbox();
    sandbox.write("clips.csv", "path,dataset,subject,onset,apex\ntake,x,S01,15,25\ntake,x,s1,65,75\ntake,y,s1,90,95");
    let subjects = [1, 2].map(|shard| {
        sandbox
            .run_morf(&format!("extract clips.csv --fps 50 --shard {shard}/2 -o {shard}.csv --save-motion m"))
            .assert_success();
        let index = sandbox.read(&format!("m/index-{shard}.csv"));
        Vec::from_iter(index.lines().skip(1).map(|row| row.split(',').nth(1).unwrap().to_owned()))
    });
    assert_eq!(subjects.concat(), ["x/S01", "y/s1", "x/S01"]);
}

#[test]
fn duplicate_subject_names_across_custom_datasets_are_reported() {
    let sandbox = Sandbox::new();
    sandbox.write_random_features("numbered.csv", ",dataset", |clip| format!(",session{}", clip % 2));
    sandbox
        .run_morf("evaluate --lodo numbered.csv")
        .assert_success()
        .assert_stdout_contains("The same names are in several datasets (p0, p1");
    sandbox.write("named.csv", sandbox.read("numbered.csv").replace("p3,", "anna,"));
    sandbox.run_morf("evaluate --lodo named.csv").assert_fails_with("one person may be on both sides");
}

#[test]
fn mixed_revisions_are_rejected_and_older_model_predicts() {
    let sandbox = Sandbox::new();
    for shard in [1, 2] {
        sandbox
            .run_morf(&format!("extract DEMO/data --config refined --shard {shard}/2 -o {shard}.csv"))
            .assert_success();
    }
    sandbox.run_morf("train 1.csv 2.csv -o model.json").assert_success();
    for name in ["1.csv.json", "model.json"] {
        let mut file: Value = serde_json::from_str(&sandbox.read(name)).unwrap();
        (file["format"], file["revisions"]) = (json!(1), Value::Null);
        sandbox.write(name, file.to_string());
    }
    sandbox.run_morf("evaluate 1.csv 2.csv").assert_fails_with("`refined` is of revision 1");
    sandbox
        .run_morf("predict model.json DEMO/data/CASME2-RAW/sub01")
        .assert_success()
        .assert_stderr_contains("trained on revision 1 of `refined`");
}

#[test]
fn predictions_without_subjects_are_not_scored_against_subjects() {
    let sandbox = Sandbox::with_events(&[(Happiness, 25)], 50);
    sandbox.run_morf("train DEMO/features.csv -o model.json").assert_success();
    sandbox.run_morf("spot take --fps 50 --model model.json --csv events.csv").assert_success();
    sandbox.write("truth.csv", "path,dataset,subject,label,fps,onset,offset\ntake,casme2,sub01,happiness,50,15,35");
    let result = sandbox
        .run_morf("compare events.csv --against truth.csv --json")
        .assert_success()
        .assert_stdout_contains("without the people's names")
        .parse_stdout_json();
    assert!(result["f1"] == 1.0 && result["megc"]["strs"].is_null(), "{result}");
}

#[test]
fn shards_with_mixed_settings_are_not_pooled() {
    let sandbox = Sandbox::with_events(&[(Happiness, 25)], 50);
    sandbox.write_smile_frames("other/{}.png", 16);
    sandbox.write("truth.csv", "path,fps,onset,offset\ntake,50,15,35\nother,50,3,13");
    sandbox.run_morf("spot truth.csv --shard 1/2 --csv 1.csv").assert_success();
    sandbox.run_morf("spot truth.csv --shard 2/2 --threshold 5 --csv 2.csv").assert_success();
    sandbox.run_morf("compare 1.csv 2.csv --against truth.csv").assert_fails_with("mixed settings");
}
