//! `spot`, `compare --against` and `trials --events` count the same events, each for one recording.

use std::fs;

use morf::internal::demo::Emotion::{Disgust, Happiness, Surprise};

use crate::harness::{Sandbox, create_micro_expression};

const TRIALS_HEADER: &str = "subject,path,fps,start_s,end_s";

/// `study/anna/day1/face` has one event, and `study/ben/day1/face` has two.
fn create_study() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_recording("study/anna/day1/face", 1, &[create_micro_expression(Happiness, 25)], 100);
    sandbox.write_recording(
        "study/ben/day1/face",
        2,
        &[create_micro_expression(Disgust, 25), create_micro_expression(Surprise, 75)],
        100,
    );
    sandbox
}

#[test]
fn compare_excludes_speech_rejected_and_duplicate_rows() {
    let sandbox = Sandbox::new();
    sandbox.write_empty_frames("take/{}.png", 1..=100);
    sandbox.write("clips.csv", "path,onset,offset,fps\ntake,10,30,50");
    let rows = "take,10,30,false,\ntake,10,30,false,\ntake,40,50,TRUE,\ntake,60,70,false,rejected\ntake,40,99,true,";
    sandbox.write("events.csv", format!("path,onset,offset,speech,decision\n{rows}"));
    let counts = &sandbox
        .run_morf("compare events.csv --against clips.csv --json")
        .assert_success()
        .parse_stdout_json()["counts"];
    // The false positive is the macro event, which is counted despite its speech flag.
    assert_eq!([&counts["true_positives"], &counts["false_positives"], &counts["false_negatives"]], [1, 1, 0]);

    sandbox.write("events.csv", "path,onset,offset,decision\ntake,10,30,accepted\ntake,10,30,rejected");
    sandbox.run_morf("compare events.csv --against clips.csv").assert_fails_with("row 3: the event is listed twice");
}

#[test]
fn megc_entry_has_published_header() {
    let sandbox = Sandbox::with_events(&[(Happiness, 25)], 50);
    sandbox.write("clips.csv", "path,onset,offset,fps\ntake,15,35,50");
    sandbox.run_morf("spot clips.csv --megc entry.csv").assert_success();
    assert!(sandbox.read("entry.csv").starts_with("vid,pred_onset,pred_offset,type\ntake,"));
    sandbox.write("released.csv", "vid,onset,offset,type\ntake,15,35,me");
    for entry in ["entry.csv", "released.csv"] {
        assert_eq!(
            sandbox
                .run_morf(&format!("compare {entry} --against clips.csv --json"))
                .assert_success()
                .parse_stdout_json()["f1"],
            1.0
        );
    }
}

#[test]
fn failed_recording_counts_equally_in_spot_and_pooled_shards() {
    let sandbox = Sandbox::with_events(&[(Happiness, 25)], 50);
    sandbox.write_smile_frames("wall/{}.png", 16);
    sandbox.map_pixels("wall/{}.png", 1..=16, |number, _, _| 100 + number as u8);
    sandbox.write("clips.csv", "path,onset,offset,fps\ntake,15,35,50\nwall,3,13,50");
    let expected =
        sandbox.run_morf("spot clips.csv --skip-bad --json --csv all.csv").assert_success().parse_stdout_json();
    for shard in [1, 2] {
        sandbox.run_morf(&format!("spot clips.csv --skip-bad --shard {shard}/2 --csv {shard}.csv")).assert_success();
        sandbox
            .run_morf(&format!("extract clips.csv --skip-bad --shard {shard}/2 -o features-{shard}.csv"))
            .assert_success();
    }
    assert_eq!((sandbox.read("2.csv").lines().count(), sandbox.read_features("features-2.csv").len()), (1, 0));
    for files in ["all.csv", "1.csv 2.csv"] {
        let command = format!("compare {files} --against clips.csv --json");
        sandbox.run_morf(&command).assert_fails_with("wall: no face found");
        let pooled = sandbox.run_morf(&format!("{command} --skip-bad")).assert_success().parse_stdout_json();
        assert_eq!([&pooled["counts"], &pooled["notes"]], [&expected["counts"], &expected["notes"]]);
        assert_eq!(pooled["f1"], 1.0);
    }
    sandbox.run_morf("compare 2.csv 2.csv --against clips.csv --skip-bad").assert_fails_with("missing shards");
}

#[test]
fn shards_with_different_settings_are_rejected() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("a/{}.png", 16);
    sandbox.write_recording("b", 2, &[], 16);
    sandbox.write("clips.csv", "path,subject,label,onset,offset,fps\na,anna,x,3,13,50\nb,ben,y,3,13,50");
    sandbox.run_morf("spot clips.csv --shard 1/2 --csv 1.csv").assert_success();
    for flags in ["--fps 40", "--person 1", "--neutral 0-0.1", "--size 201x221", "--threshold 5"] {
        sandbox.run_morf(&format!("spot clips.csv --shard 2/2 --csv 2.csv {flags}")).assert_success();
        sandbox.run_morf("compare 1.csv 2.csv --against clips.csv").assert_fails_with("mixed settings");
    }
    sandbox.run_morf("extract clips.csv --shard 1/2 -o f1.csv").assert_success();
    sandbox.run_morf("extract clips.csv --shard 2/2 -o f2.csv --person 1").assert_success();
    sandbox.run_morf("evaluate --loso f1.csv f2.csv").assert_fails_with("--person");
}

#[test]
fn events_match_recording_after_move() {
    let sandbox = create_study();
    sandbox
        .run_morf("spot study/anna/day1/face study/ben/day1/face --fps 50 --csv downloads/events.csv")
        .assert_success();
    fs::rename(sandbox.path("study"), sandbox.path("moved")).unwrap();
    let events = sandbox.read("downloads/events.csv");
    let without_fingerprints = events.replace("fingerprint", "other");
    let remove_anna_rows =
        |events: &str| Vec::from_iter(events.lines().filter(|line| !line.contains("anna"))).join("\n");
    sandbox.write("moved/trials.csv", format!("{TRIALS_HEADER}\nanna,anna/day1/face,50,0,2"));
    for events in [&events, &without_fingerprints] {
        sandbox.write("downloads/events.csv", events);
        sandbox.run_morf("trials moved/trials.csv -o table.csv --events downloads/events.csv").assert_success();
        assert_eq!(sandbox.read_csv_column("table.csv", "events"), ["1"]);
        sandbox.write("downloads/events.csv", remove_anna_rows(events));
        sandbox
            .run_morf("trials moved/trials.csv -o table.csv --events downloads/events.csv")
            .assert_fails_with("none of the events");
    }

    // After the directories are renamed, only the content fingerprint identifies each recording.
    for (from, to) in [("moved", "study"), ("study/anna", "study/x"), ("study/ben", "study/anna")] {
        fs::rename(sandbox.path(from), sandbox.path(to)).unwrap();
    }
    sandbox.write("downloads/events.csv", &events);
    sandbox.write(
        "trials.csv",
        format!("{TRIALS_HEADER}\nanna,study/x/day1/face,50,0,2\nben,study/anna/day1/face,50,0,2"),
    );
    sandbox.run_morf("trials trials.csv -o table.csv --events downloads/events.csv").assert_success();
    assert_eq!(sandbox.read_csv_column("table.csv", "events"), ["1", "2"]);
}

#[test]
fn trials_skip_rejected_and_duplicate_rows_without_coding() {
    let sandbox = Sandbox::with_events(&[], 50);
    sandbox
        .write("events.csv", "path,onset,offset,decision\ntake,2,6,rejected\ntake,15,35,accepted\ntake,15,35,accepted");
    sandbox.write("trials.csv", format!("{TRIALS_HEADER}\nanna,take,50,0,1"));
    sandbox.run_morf("trials trials.csv -o table.csv --events events.csv").assert_success();
    assert_eq!(sandbox.read_csv_column("table.csv", "events"), ["1"]);
}

#[test]
fn trials_reject_same_face_under_two_subjects() {
    let sandbox = Sandbox::new();
    ["take/{}.png", "copy/{}.png"].iter().for_each(|pattern| sandbox.write_smile_frames(pattern, 16));
    for second_row in ["ben,take,50,0.2,0.3,", "ben,copy,50,0,0.1,", "ben,take,50,0,0.1,1"] {
        sandbox.write("trials.csv", format!("{TRIALS_HEADER},person\nanna,take,50,0,0.1,\n{second_row}"));
        sandbox
            .run_morf("trials trials.csv -o table.csv")
            .assert_fails_with("the same face of the same recording under anna");
    }
}

#[test]
fn condition_and_class_values_are_preserved() {
    let sandbox = Sandbox::with_events(&[], 50);
    let rows = ["0,05", "0,5", "01", "1", "High", "high"].map(|dose| format!("take;50;{dose};0;0,500\n")).concat();
    sandbox.write("trials.csv", format!("path;fps;dose;start_s;end_s\n{rows}"));
    sandbox.run_morf("trials trials.csv -o table.csv --by dose --curves curves.csv").assert_success();
    let mut doses = sandbox.read_csv_column("curves.csv", "dose");
    doses.dedup();
    assert_eq!(doses, ["0,05", "0,5", "01", "1", "High"]);

    sandbox.write("p.csv", "subject,clip,label,predicted\na,1,65+,65+\na,2,65,65+\nb,1,65+,65+\nb,2,65,65");
    assert_eq!(
        sandbox.run_morf("compare p.csv --json").assert_success().parse_stdout_json()["methods"][0]["accuracy"],
        0.75
    );
}

#[test]
fn ambiguous_seconds_are_rejected_with_row_number() {
    let sandbox = Sandbox::with_events(&[], 50);
    let rows = "take,50,0,1\ntake,50,\"1,200\",\"1,205\"";
    sandbox.write("trials.csv", format!("path,fps,start_s,end_s\n{rows}"));
    sandbox.write("clips.csv", format!("path,fps,onset_s,offset_s\n{rows}"));
    for command in
        ["trials trials.csv -o table.csv", "extract clips.csv -o features.csv", "compare clips.csv --against take"]
    {
        sandbox
            .run_morf(command)
            .assert_fails_with("row 3")
            .assert_stderr_contains("`1,200` may be thousands or decimals");
    }
}

#[test]
fn metadata_marks_searched_recordings_and_is_never_stale() {
    let sandbox = create_study();
    sandbox.run_morf("spot study/anna/day1/face --fps 50 --threshold 900 --shard 1/1 --csv shard.csv").assert_success();
    sandbox.write("trials.csv", format!("{TRIALS_HEADER}\nanna,study/anna/day1/face,50,0,2"));
    sandbox.run_morf("trials trials.csv --events shard.csv -o table.csv").assert_success();
    assert_eq!(sandbox.read_csv_column("table.csv", "events"), ["0"]);

    sandbox.write("events.csv.json", sandbox.read("shard.csv.json"));
    sandbox.run_morf("spot study/anna/day1/face --fps 50 --csv events.csv --force").assert_success();
    assert!(sandbox.read("events.csv.json").contains("threshold 4;"));
}
