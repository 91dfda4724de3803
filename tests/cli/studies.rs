use serde_json::Value;

use crate::harness::Sandbox;

#[test]
fn sweep_matches_evaluate_and_resumes() {
    let sandbox = Sandbox::new();
    let sweep_command = "sweep DEMO/data --levels 2,3+4 --gx 1,2 --gy 1 --bins 2-3 -o study";
    sandbox
        .run_morf(sweep_command)
        .assert_success()
        .assert_stdout_contains("fully nested")
        .assert_stdout_contains("optimistic");
    let results = sandbox.read("study/results.csv");
    assert_eq!(results.lines().count(), 9);
    let evaluation = sandbox
        .run_morf("evaluate --loso DEMO/data --levels 3,4 --grid 1x1 --bins 3 --json")
        .assert_success()
        .parse_stdout_json();
    let row = results.lines().find_map(|row| row.strip_prefix("3+4,0,1,1,3,")).unwrap();
    assert_eq!(row.split(',').next().unwrap().parse().ok(), evaluation["accuracy"].as_f64());

    let summary: Value = serde_json::from_str(&sandbox.read("study/summary.json")).unwrap();
    let best = sandbox
        .run_morf("evaluate --loso DEMO/data --config study/best.toml --json")
        .assert_success()
        .parse_stdout_json();
    assert!(best["optimistic"] == true && best["accuracy"] == summary["optimistic"]["accuracy"]);

    let journal = sandbox.read("study/progress.jsonl");
    sandbox.write("study/progress.jsonl", &journal[..journal.len() - 20]);
    sandbox.run_morf(sweep_command).assert_success().assert_stderr_contains("resuming: 7 of 8");
    assert_eq!(sandbox.read("study/results.csv"), results);
    assert!(!sandbox.run_morf(&format!("{sweep_command} --degree 2")).assert_success().stderr.contains("resuming"));
}

#[test]
fn reproduce_writes_tables_and_figures() {
    let sandbox = Sandbox::new();
    let run = sandbox
        .run_morf("reproduce DEMO/data --grid 2x3 --bins 4 -o paper")
        .assert_success()
        .assert_stdout_contains("not comparable")
        .assert_stdout_contains("62.20 / 0.6304");
    let rows: Vec<_> = run.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for method in ["MORF (default)", "refined", "lbp-top", "bi-woof ", "bi-woof-phase"] {
        let row = run.stdout.lines().find_map(|line| line.strip_prefix(method)).unwrap();
        assert!(row.split_whitespace().next().unwrap().parse::<f64>().unwrap() > 0.5, "{method}{row}");
    }
    let results = sandbox.read("paper/results.csv");
    assert_eq!(results.lines().count(), 19);
    // With one setting per table cell, the nested and optimistic scores both equal that setting's score.
    for line in results.lines().skip(1) {
        let [levels, amplify, _, _, _, accuracy, f1, ..] = line.split(',').collect::<Vec<_>>()[..] else { panic!() };
        let formatted_scores =
            format!("{:.2} / {:.4}", 100.0 * accuracy.parse::<f64>().unwrap(), f1.parse::<f64>().unwrap());
        let expected_prefix = format!(
            "{levels} {} {formatted_scores} {formatted_scores} ",
            if amplify == "0" { "none" } else { amplify }
        );
        assert_eq!(rows.iter().filter(|row| row.starts_with(&expected_prefix)).count(), 1, "{expected_prefix}");
    }
    for (cell, published) in [("2 none", "56.91 / 0.5878"), ("2+3 5", "62.20 / 0.6304"), ("3+4 10", "56.50 / 0.5576")] {
        assert!(rows.iter().any(|row| row.starts_with(cell) && row.contains(published)), "{cell}");
    }
    let page = sandbox.read("paper/report.html");
    assert!(page.contains("morf reproduce ") && !page.contains("src=") && !page.contains("href="));
    for figure in ["figure3", "figure4-level2", "figure5-level2+3+4", "subjects"] {
        assert!(page.contains(&sandbox.read(&format!("paper/report-{figure}.svg"))));
    }
}

#[test]
fn show_renders_clip_and_dataset() {
    let sandbox = Sandbox::new();
    sandbox.run_morf("show DEMO/data --clip sub01/EP02_01f --levels 2,3 -o stages.png").assert_success();
    sandbox.run_morf("show DEMO/data/CASME2-RAW/sub02 -o crops.png").assert_success();
    let sizes = ["stages.png", "crops.png"].map(|name| image::image_dimensions(sandbox.path(name)).unwrap());
    assert_eq!(sizes, [(1524, 1268), (812, 222)]);
    sandbox.run_morf("show DEMO/data --clip EP02_01f -o stages.png").assert_fails_with("give the subject too");
}
