use std::fs;

use serde_json::json;

use crate::harness::Sandbox;

/// Copies the demo features without their metadata file, to simulate third-party features.
fn copy_features_without_metadata(sandbox: &Sandbox, name: &str, edit: impl FnOnce(&mut Vec<String>)) {
    sandbox.copy_demo_features(name, edit);
    fs::remove_file(sandbox.path(&format!("{name}.json"))).unwrap();
}

#[test]
fn demo_evaluation_reports_all_metrics() {
    let sandbox = Sandbox::new();
    let result = sandbox
        .run_morf("evaluate --loso DEMO/features.csv --json --predictions out.csv")
        .assert_success()
        .parse_stdout_json();
    assert_eq!(
        (&result["samples"], &result["subjects"], &result["optimistic"]),
        (&json!(36), &json!(6), &json!(false))
    );
    assert_eq!(result["classes"], json!(["disgust", "happiness", "surprise"]));
    assert!(["accuracy", "macro_f1", "weighted_f1", "uar"].iter().all(|metric| result[metric].as_f64().unwrap() > 0.9));
    assert!(sandbox.read("out.csv").starts_with("dataset,subject,clip,label,predicted,score_disgust,"));
    sandbox
        .run_morf("evaluate --loso DEMO/features.csv --multiclass one-vs-one")
        .assert_success()
        .assert_stdout_contains("95% interval")
        .assert_stdout_contains("majority-class rate  0.333")
        .assert_stdout_contains("Confusion");
}

#[test]
fn shards_and_dataset_match_single_feature_file() {
    let sandbox = Sandbox::new();
    (1..=3).for_each(|shard| {
        drop(sandbox.run_morf(&format!("extract DEMO/data --shard {shard}/3 -o {shard}.csv")).assert_success())
    });
    let [single_file, direct, sharded] = ["DEMO/features.csv", "DEMO/data", "3.csv 1.csv 2.csv"].map(|inputs| {
        let mut result =
            sandbox.run_morf(&format!("evaluate --loso {inputs} --json")).assert_success().parse_stdout_json();
        result["predictions"]
            .as_array_mut()
            .unwrap()
            .sort_by_key(|prediction| (prediction["subject"].to_string(), prediction["clip"].to_string()));
        result
    });
    assert!(single_file == direct && single_file == sharded);
    sandbox.run_morf("evaluate --loso 1.csv 3.csv --skip-bad").assert_fails_with("shard 2/3");
    sandbox.run_morf("evaluate --loso 1.csv 2.csv 3.csv 2.csv").assert_fails_with("duplicate clip");
    for flags in ["--amplify 5", "--bins 8", "--size 225x241", "--fps 100"] {
        sandbox.run_morf(&format!("extract DEMO/data --shard 2/3 {flags} -o other.csv")).assert_success();
        sandbox.run_morf("evaluate --loso 1.csv other.csv 3.csv").assert_fails_with("mixed settings");
    }
}

#[test]
fn invalid_feature_files_are_rejected() {
    let sandbox = Sandbox::new();
    type Edit = fn(&mut Vec<String>);
    let cases: [(Edit, &str); 6] = [
        (|lines| lines.push(lines[1].replace("sub01", "SUB1")), "duplicate clip"),
        (
            |lines| lines[2] = format!("{},inf", lines[2].rsplit_once(',').unwrap().0),
            "row 3, column `l2_r7_c7_o5`: `inf`",
        ),
        (|lines| lines[36].truncate(99), "row 37 has no value"),
        (|lines| lines.truncate(7), "one subject"),
        (|lines| lines.retain(|line| !line.contains("disgust") && !line.contains("surprise")), "one class"),
        (|lines| lines[4] = lines[4].replace("sub01", ""), "has no subject"),
    ];
    for (edit, expected_message) in cases {
        copy_features_without_metadata(&sandbox, "bad.csv", edit);
        sandbox.run_morf("evaluate --loso bad.csv").assert_fails_with(expected_message);
    }
    sandbox
        .run_morf("evaluate --loso DEMO/features.csv --config casme2")
        .assert_fails_with("extracted with other settings");
}

#[test]
fn incomplete_data_requires_skip_bad() {
    let sandbox = Sandbox::new();
    sandbox.copy_demo_features("short.csv", |lines| lines.truncate(36));
    let sheet = fs::read_to_string(crate::harness::DEMO_DIRECTORY.join("data/CASME2-coding-synthetic.csv")).unwrap();
    sandbox.write("sheet.csv", sheet + "06,EP99_01f,3,5,9,disgust\n");
    sandbox.run_morf("extract DEMO/data --annotations sheet.csv -o partial.csv").assert_fails_with("1 of 37");
    for (input, clip) in [
        ("short.csv", "sub06/EP06_01f"),
        ("partial.csv", "sub06/EP99_01f"),
        ("DEMO/data --annotations sheet.csv", "sub06/EP99_01f"),
    ] {
        sandbox
            .run_morf(&format!("evaluate --loso {input}"))
            .assert_fails_with("incomplete")
            .assert_stderr_contains(clip);
        assert!(
            sandbox.run_morf(&format!("evaluate --loso {input} --skip-bad")).assert_success().stdout.contains(clip)
        );
    }
}

#[test]
fn class_absent_from_fold_is_reported() {
    let sandbox = Sandbox::new();
    copy_features_without_metadata(&sandbox, "rare.csv", |lines| lines[1] = lines[1].replace("happiness", "awe"));
    let result = sandbox
        .run_morf("evaluate --loso rare.csv --json")
        .assert_success()
        .assert_stdout_contains("Only sub01 has the class awe")
        .parse_stdout_json();
    assert_eq!(
        (&result["predictions"][0]["predicted"], &result["predictions"][0]["scores"]["awe"]),
        (&json!("happiness"), &json!(null))
    );
}

#[test]
fn preset_tuned_on_dataset_is_flagged_optimistic() {
    let sandbox = Sandbox::new();
    sandbox.run_morf("extract DEMO/data --config casme2 -o out.csv").assert_success();
    sandbox.run_morf("evaluate --loso out.csv").assert_success().assert_stdout_contains("the score is optimistic");
    assert_eq!(
        sandbox
            .run_morf("evaluate --loso DEMO/features.csv --config smic-hs --json")
            .assert_success()
            .parse_stdout_json()["optimistic"],
        false
    );
}

#[test]
fn composite_protocol_separates_subjects_by_dataset() {
    let sandbox = Sandbox::new();
    copy_features_without_metadata(&sandbox, "samm.csv", |lines| {
        lines[1..].iter_mut().for_each(|line| {
            *line = format!(
                "{},0.001",
                line.replace("casme2", "samm").replace("disgust", "Fear").rsplit_once(',').unwrap().0
            )
        })
    });
    let result = sandbox
        .run_morf("evaluate --loso DEMO/features.csv samm.csv --task megc2019 --json")
        .assert_success()
        .parse_stdout_json();
    assert_eq!((&result["subjects"], &result["classes"]), (&json!(12), &json!(["negative", "positive", "surprise"])));
    assert_eq!((&result["parts"]["casme2"]["samples"], &result["parts"]["samm"]["samples"]), (&json!(36), &json!(36)));
    sandbox.run_morf("evaluate --loso DEMO/features.csv --task all").assert_fails_with("extract it again");
}

#[test]
fn test_set_requires_disjoint_subjects() {
    let sandbox = Sandbox::new();
    copy_features_without_metadata(&sandbox, "train.csv", |lines| lines.truncate(31));
    copy_features_without_metadata(&sandbox, "test.csv", |lines| drop(lines.drain(1..31)));
    let held_out = sandbox.run_morf("evaluate train.csv --test test.csv --json").assert_success().parse_stdout_json();
    let loso = sandbox.run_morf("evaluate --loso DEMO/features.csv --json").assert_success().parse_stdout_json();
    assert_eq!(held_out["predictions"].as_array().unwrap()[..], loso["predictions"].as_array().unwrap()[30..]);
    sandbox.run_morf("evaluate DEMO/features.csv --test test.csv").assert_fails_with("sub06 is in both");
}

#[test]
fn subject_overlap_under_dataset_alias_is_rejected() {
    let sandbox = Sandbox::new();
    for (name, expected_message) in [("", "and also with none"), ("CASME II", "sub01 is in both")] {
        copy_features_without_metadata(&sandbox, "copy.csv", |lines| {
            lines.iter_mut().for_each(|line| *line = line.replace("casme2", name))
        });
        sandbox.run_morf("evaluate DEMO/features.csv --test copy.csv").assert_fails_with(expected_message);
    }
}
