//! The preset `combined`, on a small dataset in the PEDFE layout.

use std::fs;

use morf::internal::demo::Emotion::{Disgust, Happiness, Surprise};
use morf::internal::demo::Expression;
use serde_json::json;

use crate::harness::{Sandbox, collect_field};

/// Creates 3 subjects, each with its own frame rate and 3 sustained expressions whose apex is frame 9.
fn create_pedfe_dataset() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("PEDFE/Supplemental_Material_T1.csv", "Subject,PEDFE_code,Emotion\n1,1_fg_1,Happiness\n");
    for (subject, fps) in [(1, 24), (2, 30), (10, 36)] {
        for (emotion_code, emotion) in [("fg", Happiness), ("ds", Disgust), ("sg", Surprise)] {
            sandbox.write_recording(
                "take",
                subject,
                &[Expression { emotion, onset: 3, apex: 9, offset: 200, amplitude_px: 8.0 }],
                30,
            );
            let clip =
                sandbox.create_parent_directory(&format!("PEDFE/PEDFE_set_clips/{subject}_{emotion_code}_1.avi"));
            sandbox.run_ffmpeg(&format!("-framerate {fps} -i take/%d.pgm -c:v ffv1 {}", clip.display()));
        }
    }
    sandbox
}

#[test]
fn combined_preset_classifies_sharded_pedfe() {
    let sandbox = create_pedfe_dataset();
    let check_result = sandbox.run_morf("check PEDFE --json").assert_success().parse_stdout_json();
    assert_eq!(check_result["classes"], json!({ "disgust": 3, "happiness": 3, "surprise": 3 }));
    for shard in [1, 2] {
        sandbox.run_morf(&format!("extract PEDFE --config combined --shard {shard}/2 -o {shard}.csv")).assert_success();
    }
    for row in sandbox.read("1.csv").lines().skip(1) {
        let apex: u64 = row.split(',').nth(5).unwrap().parse().unwrap();
        assert!((7..=12).contains(&apex), "the peak is not the midpoint: {apex}");
    }
    let evaluation = sandbox.run_morf("evaluate --loso 1.csv 2.csv --json").assert_success().parse_stdout_json();
    assert_eq!((&evaluation["classifier"]["kernel"], &evaluation["subjects"]), (&json!("gaussian"), &json!(3)));
    assert_eq!(evaluation["accuracy"], 1.0);

    sandbox.run_morf("train 1.csv 2.csv -o model.json").assert_success();
    let predictions = sandbox
        .run_morf("predict model.json PEDFE/PEDFE_set_clips/2_sg_1.avi --json")
        .assert_success()
        .parse_stdout_json();
    assert_eq!(collect_field(&predictions, "predicted"), ["surprise"]);
    // Without metadata files, the classifier is inferred from the column names.
    ["1.csv.json", "2.csv.json"].iter().for_each(|metadata_file| fs::remove_file(sandbox.path(metadata_file)).unwrap());
    assert_eq!(
        sandbox.run_morf("evaluate --loso 1.csv 2.csv --json").assert_success().parse_stdout_json()["classifier"],
        evaluation["classifier"]
    );
    sandbox.run_morf("show PEDFE -o crops.png").assert_success();
}

#[test]
fn uninformative_descriptor_does_not_reduce_accuracy() {
    let (sandbox, mut rng) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    let format_column_names = |prefix: &str| String::from_iter((0..12).map(|bin| format!(",{prefix}_r0_c0_o{bin}")));
    let mut table = format!("subject,label{}{}\n", format_column_names("refined"), format_column_names("woof"));
    for clip in 0..120 {
        let informative_cells =
            String::from_iter((0..12).map(|bin| format!(",{}", 1.0 + rng.f32() + f32::from(bin == clip % 3))));
        let noise_cells = String::from_iter((0..12).map(|_| format!(",{}", rng.f32().powi(4))));
        table += &format!("p{},c{}{informative_cells}{noise_cells}\n", clip / 12, clip % 3);
    }
    sandbox.write("table.csv", table);
    sandbox.write("equal.toml", "[classifier]\nweights = [{ refined = 1, bi-woof = 1 }]");
    let compute_accuracy = |flags: &str| {
        sandbox.run_morf(&format!("evaluate table.csv --json {flags}")).assert_success().parse_stdout_json()["accuracy"]
            .as_f64()
            .unwrap()
    };
    let [refined_only, tuned_weights, equal_weights] =
        ["--columns refined*", "", "--config equal.toml"].map(compute_accuracy);
    assert!(
        tuned_weights == refined_only && equal_weights < refined_only - 0.05,
        "{refined_only}, {tuned_weights}, {equal_weights}"
    );
}
