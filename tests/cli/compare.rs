//! Input export for external models, and scoring of their predictions.

use std::fs;

use serde_json::json;

use crate::harness::Sandbox;

/// Formats 4 clips for each of 6 subjects. The first `correct_subject_count` subjects are predicted correctly,
/// and the others as `a`.
fn format_predictions(correct_subject_count: usize) -> String {
    let format_row = |clip: usize| {
        let label = ["a", "b"][clip % 2];
        format!("p{},c{clip},{label},{}\n", clip / 4, if clip / 4 < correct_subject_count { label } else { "a" })
    };
    "subject,clip,label,predicted\n".to_owned() + &(0..24).map(format_row).collect::<String>()
}

#[test]
fn prediction_files_are_scored_against_baseline() {
    let sandbox = Sandbox::new();
    sandbox.write("base.csv", format_predictions(0));
    let mut lines: Vec<String> =
        format_predictions(6).to_uppercase().replace(',', ";").lines().map(String::from).collect();
    lines[1..].reverse();
    sandbox.write("my_net.csv", lines.join("\r\n"));
    let result = sandbox.run_morf("compare base.csv my_net.csv --json").assert_success().parse_stdout_json();
    let (baseline, difference) = (&result["methods"][0], &result["differences"][0]);
    assert_eq!([&baseline["accuracy"], &baseline["uar"], &baseline["macro_f1"]], [0.5, 0.5, 1.0 / 3.0]);
    assert_eq!([&difference["macro_f1"], &difference["p"]], [1.0 - 1.0 / 3.0, 2.0 / 64.0]);
    sandbox
        .run_morf("compare base.csv my_net.csv --latex")
        .assert_success()
        .assert_stdout_contains(r"my\_net.csv & 1.000")
        .assert_stdout_contains(r"\end{tabular}");
}

#[test]
fn inconsistent_prediction_files_are_rejected() {
    let sandbox = Sandbox::new();
    sandbox.write("base.csv", format_predictions(3));
    for (from, to, expected_message) in [
        ("p1,c5,b,b\n", "", "other.csv lacks 1 of those in base.csv, such as p1/c5"),
        ("p1,c5,b", "p1,c5,a", "the label of p1/c5 is `b` in base.csv and `a` in other.csv"),
        ("p1,c5,", "p1,c4,", "other.csv has the clip p1/c4 twice"),
        ("p1,c5,b,b", "p1,c5,b,NA", "row 7 has no prediction"),
    ] {
        sandbox.write("other.csv", format_predictions(3).replace(from, to));
        sandbox.run_morf("compare base.csv other.csv").assert_fails_with(expected_message);
    }
}

#[test]
fn class_and_action_unit_targets_are_distinguished() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "classes.csv",
        "subject,clip,label,predicted,score_authentic\na,1,authentic,authentic,1\nb,1,posed,fake,0",
    );
    let result = sandbox
        .run_morf("compare classes.csv --json")
        .assert_success()
        .assert_stderr_contains("predicts `fake`, which is no clip's label")
        .parse_stdout_json();
    assert_eq!(result["methods"][0]["accuracy"], 0.5);
    sandbox.write("units.csv", "subject,clip,label,predicted\na,1,1+2,1\nb,1,,4\nb,2,?,4");
    sandbox.run_morf("compare units.csv").assert_fails_with("give --target units");
    sandbox
        .run_morf("compare units.csv --target units")
        .assert_success()
        .assert_stdout_contains("left out 1 clip whose action units were not coded");
}

#[test]
fn compare_matches_evaluate_scores_and_intervals() {
    let sandbox = Sandbox::new();
    sandbox.write_random_features("noise.csv", "", |_| String::new());
    let evaluation =
        sandbox.run_morf("evaluate --loso noise.csv --json --predictions out.csv").assert_success().parse_stdout_json();
    let comparison = sandbox.run_morf("compare out.csv out.csv --json").assert_success().parse_stdout_json();
    assert!(
        ["accuracy", "macro_f1", "uar", "interval"].iter().all(|key| evaluation[key] == comparison["methods"][0][key])
    );
    assert_eq!(comparison["differences"][0]["p"], json!(1.0));
}

#[test]
fn crops_and_motion_are_saved_with_index() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("smile/{}.png", 16);
    sandbox.write("clips.csv", "path,subject,label,units,onset,apex,offset,fps\nsmile,anna,joy,12,3,8,13,50");
    let extract_command = "extract clips.csv --config refined -o out.csv";
    sandbox.run_morf(extract_command).assert_success();
    let expected_features = sandbox.read_features("out.csv");
    sandbox.run_morf(&format!("{extract_command} --save-crops crops --save-motion motion")).assert_success();
    assert_eq!(sandbox.read_features("out.csv"), expected_features);
    let row = "custom,anna,smile,joy,12,3,8,13,anna/smile";
    assert!(
        sandbox.read("crops/index.csv").ends_with(&format!("{row}/00000003.png,anna/smile/00000008.png,anna/smile\n"))
    );
    assert!(sandbox.read("motion/index.csv").ends_with(&format!("{row}_refined.npy\n")));
    assert_eq!(image::image_dimensions(sandbox.path("crops/anna/smile/00000008.png")).unwrap(), (289, 321));

    // A smile displaces the skin upwards, with the maximum in the lower half of the face.
    let motion_field = sandbox.read_npy("motion/anna/smile_refined.npy");
    let ((component, row, _), _) =
        motion_field.indexed_iter().filter(|(index, _)| index.0 == 1).min_by(|a, b| a.1.total_cmp(b.1)).unwrap();
    assert!(
        motion_field.dim() == (2, 41, 37)
            && row > 25
            && motion_field.slice(ndarray::s![component, row, ..]).sum() < -2.0
    );

    sandbox.run_morf(&format!("{extract_command} --save-crops all --all-frames")).assert_success();
    assert_eq!(fs::read_dir(sandbox.path("all/anna/smile")).unwrap().count(), 11);
    sandbox.run_morf(&format!("{extract_command} --save-crops all")).assert_success();
    assert_eq!(fs::read_dir(sandbox.path("all/anna/smile")).unwrap().count(), 2);

    fs::remove_dir_all(sandbox.path("smile")).unwrap();
    sandbox.run_morf(&format!("{extract_command} --save-crops all")).assert_fails_with("missing");
    assert_eq!(sandbox.read("all/index.csv").lines().count(), 2);
}

#[test]
fn report_lists_extract_and_evaluate_commands() {
    let sandbox = Sandbox::new();
    sandbox
        .run_morf("evaluate --loso DEMO/features.csv --report page.html --latex")
        .assert_success()
        .assert_stdout_contains(r"\begin{tabular}");
    let page = sandbox.read("page.html");
    assert!(page.find("morf extract ").unwrap() < page.find("morf evaluate --loso").unwrap());
}
