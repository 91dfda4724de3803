//! Subject leakage across folds, and mismatches between a feature table and its metadata.

use std::fs;

use crate::harness::{DEMO_DIRECTORY, Sandbox};

#[test]
fn all_commands_reject_recording_under_two_subjects() {
    let sandbox = Sandbox::new();
    sandbox.write_demo_manifest("twice.csv", "", |index, cells @ [path, _, label, _, apex, offset]| {
        // A different path to the same directory, with a partially overlapping frame range.
        let duplicate_row = format!("\n{path}/../{},other,{label},{apex},,{offset}", path.rsplit('/').next().unwrap());
        cells.join(",") + if index == 7 { &duplicate_row } else { "" }
    });
    for command in ["check", "evaluate --loso", "train -o model.json", "sweep -o study", "reproduce -o paper"] {
        sandbox
            .run_morf(&format!("{command} twice.csv --fps 200"))
            .assert_fails_with("the same face of the same recording as sub02/EP02_01f");
    }
    sandbox.run_morf("evaluate --loso twice.csv --fps 200 --skip-bad").assert_fails_with("the same recording");
    sandbox.run_morf("extract twice.csv --fps 200 -o features.csv").assert_success();
    sandbox.run_morf("evaluate --loso features.csv").assert_fails_with("the same recording");
}

#[test]
fn disjoint_clips_of_copied_recording_need_distinct_persons() {
    let sandbox = Sandbox::new();
    ["a/{}.png", "b/{}.png"].iter().for_each(|pattern| sandbox.write_smile_frames(pattern, 16));
    sandbox.run_ffmpeg("-framerate 50 -i a/%d.png -c:v ffv1 a.mkv");
    fs::hard_link(sandbox.path("a.mkv"), sandbox.path("b.mkv")).unwrap();
    for extension in ["", ".mkv"] {
        for (persons, is_leak) in [(["", ""], true), (["", "2"], true), (["1", "1"], true), (["1", "2"], false)] {
            let [first, second] = persons;
            let rows = format!("a{extension},anna,1,8,50,{first}\nb{extension},ben,9,16,50,{second}");
            sandbox.write("clips.csv", format!("path,subject,onset,offset,fps,person\n{rows}"));
            let run = sandbox.run_morf("check clips.csv");
            let _ = if is_leak {
                run.assert_fails_with("the same recording")
            } else {
                run.assert_success().assert_stdout_contains("No problems")
            };
        }
    }
}

#[test]
fn test_set_rejects_training_frames_and_subject_aliases() {
    let sandbox = Sandbox::new();
    sandbox.write_demo_manifest("train.csv", ",dataset", |_, cells| cells.join(",") + ",casme2");
    sandbox.write_demo_manifest("renamed.csv", "", |_, cells| cells.join(",").replace(",sub", ",other"));
    sandbox.run_morf("evaluate train.csv --test renamed.csv --fps 200").assert_fails_with("the same recording");
    for (subject, dataset, expected_message) in
        [("1", "CASME II", "is in both"), ("S01", "casme2-raw", "is in both"), ("01", "", "also with none")]
    {
        sandbox.write("test.csv", format!("path,subject,label,dataset\nsmile,{subject},happiness,{dataset}"));
        sandbox.write_smile_frames("smile/{}.png", 9);
        sandbox.run_morf("evaluate DEMO/features.csv --test test.csv --fps 200").assert_fails_with(expected_message);
    }
}

#[test]
fn duplicate_features_are_rejected_without_metadata() {
    let sandbox = Sandbox::new();
    sandbox.write_random_features("noise.csv", "", |_| String::new());
    let text = sandbox.read("noise.csv");
    sandbox.write("twice.csv", format!("{text}{}", text.replace("\np", "\nq")));
    sandbox.run_morf("evaluate --loso twice.csv").assert_fails_with("the same features");
}

#[test]
fn feature_table_must_match_metadata() {
    let sandbox = Sandbox::new();
    type Edit = fn(&mut Vec<String>);
    let cases: [(Edit, &str); 4] = [
        (|lines| lines.push(lines[1].replace("sub01", "sub07")), "sub07/EP01_01f was added or renamed"),
        (|lines| lines[1] = lines[1].replace("happiness", "surprise"), "was `happiness`, and is `surprise`"),
        (|lines| lines[1] = lines[1].replace("casme2", "other"), "now has two datasets"),
        (|lines| lines[2] = format!("{},0.5", lines[2].rsplit_once(',').unwrap().0), "sub01/EP02_01f were edited"),
    ];
    for (edit, expected_message) in cases {
        sandbox.copy_demo_features("edited.csv", edit);
        sandbox.run_morf("evaluate --loso edited.csv --skip-bad").assert_fails_with(expected_message);
    }
    sandbox.run_morf("extract DEMO/data --amplify 5 -o other.csv").assert_success();
    fs::copy(DEMO_DIRECTORY.join("features.csv.json"), sandbox.path("other.csv.json")).unwrap();
    sandbox.run_morf("train other.csv -o model.json").assert_fails_with("from another run");
}

#[test]
fn rounded_and_reordered_table_matches_metadata() {
    let sandbox = Sandbox::new();
    sandbox.copy_demo_features("rounded.csv", |lines| {
        let round_cell = |cell: &str| cell.parse().map_or(cell.to_owned(), |value: f64| format!("{value:.6}"));
        lines[1..].iter_mut().for_each(|line| *line = line.split(',').map(round_cell).collect::<Vec<_>>().join(","));
        lines[1..].reverse();
    });
    sandbox.run_morf("train rounded.csv -o model.json").assert_success();
}

#[cfg(unix)]
#[test]
fn symlinked_feature_file_resolves_metadata() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(DEMO_DIRECTORY.join("features.csv"), sandbox.path("link.csv")).unwrap();
    sandbox.run_morf("train link.csv -o model.json").assert_success();
}
