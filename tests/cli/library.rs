//! The library API returns the same results as the CLI.

use morf::internal::demo::Emotion::{Happiness, Surprise};
use morf::{Features, Recording, SpotOptions};

use crate::harness::{Sandbox, collect_field};

#[test]
fn in_memory_and_on_disk_frames_match_spot_command() {
    let sandbox = Sandbox::with_events(&[(Happiness, 25), (Surprise, 75)], 100);
    let events = &sandbox.run_morf("spot take --fps 50 --json").assert_event_apexes(&[25, 75])["events"];
    let frames = Vec::from_iter((1..=100).map(|number| sandbox.read_frame(&format!("take/{number}.pgm"))));
    for recording in [Recording::from_frames(frames, 50.0), Recording::open(sandbox.path("take"), Some(50.0))] {
        let spot_result = recording.unwrap().spot(&SpotOptions::default()).unwrap();
        assert_eq!(collect_field(events, "score"), Vec::from_iter(spot_result.events.iter().map(|event| event.score)));
        assert!(spot_result.frames.len() == 100 && spot_result.frames[24].units[&12][0] > 0.004);
    }
    let mixed_size_frames = vec![sandbox.read_frame("take/1.pgm"), morf::GrayImage::new(64, 64)];
    let error = Recording::from_frames(mixed_size_frames, 50.0).unwrap().spot(&SpotOptions::default()).unwrap_err();
    assert!(format!("{error:#}").contains("the frame size changes"), "{error:#}");
}

#[test]
fn annotations_in_seconds_match_evaluate_command() {
    let sandbox = Sandbox::new();
    sandbox.write_demo_manifest("clips.csv", ",fps,onset_s,apex_s", |_, [path, subject, label, onset, apex, _]| {
        let [onset_s, apex_s] = [onset, apex].map(|frame| (frame.parse::<f64>().unwrap() - 1.0) / 200.0);
        format!("{path},{subject},{label},,,,200,{onset_s},{apex_s}")
    });
    sandbox.write("clips.csv", sandbox.read("clips.csv").replacen("onset,apex,offset", "a,b,c", 1));
    let features = Features::of(sandbox.path("clips.csv"), Some("refined"), false).unwrap();
    sandbox.run_morf("extract clips.csv --config refined -o features.csv").assert_success();
    assert_eq!(Vec::from_iter(features.clips().map(|clip| clip.values)), sandbox.read_features("features.csv"));
    let cli_result = sandbox.run_morf("evaluate --loso features.csv --json").assert_success().parse_stdout_json();
    let evaluation = features.evaluate().unwrap();
    assert!(
        cli_result["macro_f1"] == evaluation.scores.macro_f1
            && collect_field(&cli_result["predictions"], "predicted") == evaluation.predictions
    );
}
