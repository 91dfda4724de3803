//! `morf trials`: one output row for each row of a trial table.

use morf::internal::demo::Emotion::{Happiness, Surprise};

use crate::harness::{DEMO_DIRECTORY, Sandbox};

fn read_numeric_column(sandbox: &Sandbox, file: &str, name: &str) -> Vec<f64> {
    sandbox.read_csv_column(file, name).iter().map(|cell| cell.parse().unwrap()).collect()
}

/// Creates a 4 s recording: a smile at 0.5 s, a blink at 1.2 s, a brow raise at 2 s, and no face after 3 s.
fn create_session() -> Sandbox {
    let sandbox = Sandbox::with_events(&[(Happiness, 26), (Surprise, 101)], 200);
    sandbox.add_blink("take", 1, 57..=65);
    sandbox.map_pixels("take/{}.pgm", 151..=200, |_, _, _| 0);
    sandbox
}

#[test]
fn curves_peak_at_synthetic_response_time() {
    let sandbox = Sandbox::new();
    let run = sandbox.run_morf(
        "trials DEMO/experiment/trials.csv -o t.csv --baseline 0.5 --by Condition --curves c.csv --plot c.svg",
    );
    run.assert_success().assert_stdout_contains("24 of 24 trials");
    let [conditions, units] = ["condition", "unit"].map(|name| sandbox.read_csv_column("c.csv", name));
    let [times, means, lower_bounds, subject_counts] =
        ["time_s", "mean", "low", "subjects"].map(|name| read_numeric_column(&sandbox, "c.csv", name));
    let find_peak_row = |condition: &str, unit: &str| {
        let rows = (0..times.len()).filter(|&row| conditions[row] == condition && units[row] == unit);
        rows.max_by(|&a, &b| means[a].total_cmp(&means[b])).unwrap()
    };
    for (condition, other_condition, unit) in [("funny", "annoying", "au12"), ("annoying", "funny", "au4")] {
        // The apexes are 0.8 to 1 s after the trial start, and each frame lasts 0.1 s.
        let row = find_peak_row(condition, unit);
        assert!(
            (0.8..1.1).contains(&times[row]) && lower_bounds[row] > 0.0 && subject_counts[row] == 4.0,
            "{unit} at {}",
            times[row]
        );
        assert!(means[row] > 4.0 * means[find_peak_row(other_condition, unit)], "{unit}");
    }
    assert_eq!([times[0], times[24]], [-0.45, 1.95]);
    assert!(
        sandbox.read("c.svg").contains("condition: funny")
            && sandbox.read_csv_column("t.quality.csv", "trials") == ["6"; 4]
    );
    let methods = sandbox.read("t.methods.txt");
    assert!(
        [morf::VERSION, "0.5 s before", "24 of 24 trials in 4 recordings"]
            .iter()
            .all(|phrase| methods.contains(phrase)),
        "{methods}"
    );
    assert!(DEMO_DIRECTORY.join("table.csv").exists());
}

#[test]
fn custom_columns_are_preserved_and_unmeasured_trials_are_blank() {
    let sandbox = create_session();
    let rows = ["007,take,0,1,=A1", "NA,take,0:01,0:02.5,\"1,50\"", "3,take,2.8,4,", "4,take,9,10,-"];
    sandbox.write("trials.csv", format!("id,path,start_s,end_s,note\n{}", rows.join("\n")));
    let run = sandbox.run_morf("trials trials.csv --fps 50 -o t.csv").assert_success();
    run.assert_stderr_contains("row 4): 17% of the trial was measured")
        .assert_stderr_contains("row 5): the trial lasts from 9 to 10 s, but the recording ends at 4.00 s");
    let read_column = |name| sandbox.read_csv_column("t.csv", name);
    assert!(sandbox.read("t.csv").starts_with("id,path,start_s,end_s,note,measured,au1,au2,au4,"));
    assert_eq!([read_column("id"), read_column("note")], [["007", "NA", "3", "4"], ["'=A1", "1,50", "", "'-"]]);
    assert_eq!(
        [read_column("events"), read_column("micro"), read_column("blinks")],
        [["1", "1", "", ""], ["1", "1", "", ""], ["0", "1", "", ""]]
    );
    assert_eq!(
        (&read_column("measured")[..2], &read_column("au12")[2..]),
        (&["1.000", "1.000"].map(String::from)[..], &["", ""].map(String::from)[..])
    );

    // The trial mean equals the mean of the series minus the baseline mean.
    sandbox.run_morf("spot take --fps 50 --series series").assert_success();
    let sides = ["au2_right", "au2_left"].map(|name| sandbox.read_csv_column("series/take.csv", name));
    let compute_mean = |from: usize, to: usize| {
        sides.iter().flat_map(|side| &side[from..to]).map(|cell| cell.parse::<f64>().unwrap()).sum::<f64>()
            / (2 * (to - from)) as f64
    };
    assert!((read_column("au2")[1].parse::<f64>().unwrap() - compute_mean(50, 125)).abs() < 2e-5);
    sandbox.write("late.csv", "path,start_s,end_s\ntake,2,2.2\ntake,0,1");
    sandbox
        .run_morf("trials late.csv --fps 50 --baseline 0.2 -o t.csv")
        .assert_success()
        .assert_stderr_contains("0% of the baseline");
    assert!(
        (read_column("au2")[0].parse::<f64>().unwrap() - (compute_mean(100, 110) - compute_mean(90, 100))).abs() < 2e-5
            && read_column("au2")[1].is_empty()
    );
}

#[test]
fn trial_table_parsing_is_independent_of_file_format() {
    let sandbox = create_session();
    sandbox.write("plain.csv", "path,start_s,end_s\ntake,0.25,1.5");
    sandbox.write("german.csv", "\u{feff}My study;;\r\n\r\nPath;Start (s);End (s);\r\ntake;0,25;0:01,5;\r\n;;\r\n");
    sandbox.write("ms.csv", "path\tstart_ms\tstop_ms\ntake\t250\t1500");
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let (sheet, time_format) = (workbook.add_worksheet(), rust_xlsxwriter::Format::new().set_num_format("mm:ss.0"));
    sheet.write_row(0, 0, ["path", "start_s", "end_s"]).unwrap().write(1, 0, "take").unwrap();
    sheet.write_row_with_format(1, 1, [0.25 / 86_400.0, 1.5 / 86_400.0], &time_format).unwrap();
    workbook.save(sandbox.path("clock.xlsx")).unwrap();
    let means = ["plain.csv", "german.csv", "ms.csv", "clock.xlsx"].map(|table| {
        sandbox.run_morf(&format!("trials {table} --fps 50 -o t.csv")).assert_success();
        read_numeric_column(&sandbox, "t.csv", "au12")
    });
    assert!(means[0][0] > 0.0 && means.iter().all(|mean| *mean == means[0]), "{means:?}");
}

#[test]
fn invalid_trials_are_reported_without_data_loss() {
    let sandbox = Sandbox::with_events(&[(Happiness, 26)], 50);
    let run_trials = |table: &str, flags: &str| {
        sandbox.write("trials.csv", table);
        sandbox.run_morf(&format!("trials trials.csv --fps 50 {flags}"))
    };
    let valid_table = "path,start_s,end_s,condition\ntake,0,1,a\n";
    run_trials("path,start,end\ntake,0,1", "-o t.csv").assert_fails_with("no column `start_s`");
    run_trials("path,start_s,end_s,AU12\ntake,0,1,", "-o t.csv").assert_fails_with("column `AU12`");
    run_trials(valid_table, "-o t.csv --by conditon --plot p.svg").assert_fails_with("did you mean `condition`");
    run_trials(valid_table, "-o trials.csv").assert_fails_with("trials.csv");
    sandbox.run_morf("spot trials.csv --fps 50").assert_fails_with("morf trials");
    let run = run_trials(&format!("{valid_table}take,soon,1,b\ntake,1,0.5,c\ngone.mp4,0,1,d"), "-o t.csv")
        .assert_fails_with("3 of 4 trials");
    run.assert_stderr_contains("`soon` is not a valid time")
        .assert_stderr_contains("not after its start")
        .assert_stderr_contains("gone.mp4");
    assert_eq!(sandbox.read_csv_column("t.csv", "events"), ["1", "", "", ""]);

    sandbox.write("reviewed.csv", "path,onset,offset,coding,decision\ntake,16,36,12,maybe");
    run_trials(valid_table, "-o t.csv --events reviewed.csv").assert_fails_with("`maybe`");
    sandbox.write("reviewed.csv", "path;onset;offset;coding;Decision\ntake;16;36;12;Rejected");
    run_trials(valid_table, "-o t.csv --events reviewed.csv").assert_success();
    assert_eq!(sandbox.read_csv_column("t.csv", "events"), ["0"]);
}

#[test]
fn each_person_has_separate_events_and_neutral_baseline() {
    let sandbox = Sandbox::with_events(&[(Happiness, 26)], 50);
    sandbox.write_recording("other", 2, &[], 50);
    let filter_graph = "[1]scale=260:288,pad=288:320[b];[0][b]hstack";
    sandbox.run_ffmpeg(&format!(
        "-framerate 50 -i take/%d.pgm -framerate 50 -i other/%d.pgm -filter_complex {filter_graph} -c:v ffv1 pair.mkv"
    ));
    sandbox.run_ffmpeg("-i pair.mkv -frames:v 1 rest.png");
    sandbox.write(
        "reviewed.csv",
        "path,person,onset,offset,coding,decision\npair.mkv,1,16,36,12,accepted\npair.mkv,2,5,15,4,accepted",
    );
    sandbox.write("trials.csv", "path,start_s,end_s\npair.mkv,0,1");
    for person in ["", "--person 1", "--person 2"] {
        sandbox
            .run_morf(&format!("trials trials.csv {person} --neutral rest.png --events reviewed.csv -o t.csv"))
            .assert_success();
        assert!(
            sandbox.read_csv_column("t.csv", "events") == ["1"]
                && read_numeric_column(&sandbox, "t.csv", "au2")[0].abs() < 0.003,
            "{}",
            sandbox.read("t.csv")
        );
    }
    sandbox.run_morf("spot take --fps 50 --neutral rest.png").assert_fails_with("crop it to the person");
    sandbox.run_morf("spot pair.mkv --person 1 --series series").assert_success();
    sandbox.run_morf("spot pair.mkv --person 2 --series series").assert_fails_with("another face");
    sandbox.write("trials.csv", "path,person,start_s,end_s\npair.mkv,2,0,1");
    sandbox.run_morf("trials trials.csv --person 1 -o t.csv").assert_fails_with("--person says 1");
}

#[test]
fn review_decisions_apply_after_copy_or_move() {
    let sandbox = Sandbox::with_events(&[(Happiness, 26)], 50);
    sandbox.write("study/trials.csv", "path,start_s,end_s,rating\nvideos/anna.mkv,0,1,\"-4,5\"");
    sandbox.run_ffmpeg(&format!(
        "-framerate 50 -i take/%d.pgm -c:v ffv1 {}",
        sandbox.create_parent_directory("study/videos/anna.mkv").display()
    ));
    sandbox.write("reviewed.csv", "path,onset,offset,coding,decision\nstudy/videos/anna.mkv,16,36,12,rejected");
    for shell_command in ["cp -r study other", "rm -r study"] {
        sandbox.run_shell(shell_command).assert_success();
        sandbox
            .run_morf("trials other/trials.csv --events reviewed.csv -o t.csv")
            .assert_success()
            .assert_stdout_contains("without the 1 that");
        assert_eq!(
            [sandbox.read_csv_column("t.csv", "events"), sandbox.read_csv_column("t.csv", "rating")],
            [["0"], ["-4,5"]]
        );
    }
    sandbox
        .run_morf("trials other/trials.csv --events reviewed.csv reviewed.csv -o t.csv")
        .assert_fails_with("two files of events");
    sandbox.write("other/trials.csv", "path,start_s,end_s\nvideos/anna.mkv,2000,7000");
    sandbox.run_morf("trials other/trials.csv -o t.csv").assert_fails_with("no trial could be measured");
    assert_eq!(sandbox.read_csv_column("t.csv", "events"), ["0"]);
}

#[test]
fn low_frame_rate_is_not_treated_as_gap() {
    let sandbox = Sandbox::with_events(&[], 12);
    sandbox.write("trials.csv", "path,start_ms,end_ms\ntake,1234.567,12000");
    sandbox.run_morf("trials trials.csv --fps 1 -o t.csv").assert_success();
    assert_eq!(sandbox.read_csv_column("t.csv", "measured"), ["1.000"]);
}

#[test]
fn accepted_codings_train_action_unit_model() {
    let sandbox = Sandbox::new();
    sandbox.write_demo_manifest("reviewed.csv", ",fps,coding,decision", |row, cells| {
        let (coding, decision) = if row % 4 == 0 {
            ("26", ["rejected", ""][row / 4 % 2])
        } else {
            (["12", "1+2", "4"][row % 3], "accepted")
        };
        format!("{},200,{coding},{decision}", cells.join(","))
    });
    sandbox
        .run_morf("train reviewed.csv --config refined --target units -o model.json")
        .assert_success()
        .assert_stderr_contains("5 rejected events");
    let predictions = sandbox
        .run_morf("predict model.json DEMO/recording --fps 50 --onset 50 --apex 59 --json")
        .assert_success()
        .parse_stdout_json();
    assert!(predictions[0]["predicted"] == "1+2" && predictions[0]["scores"].get("26").is_none(), "{predictions}");
}
