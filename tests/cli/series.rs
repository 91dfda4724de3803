//! Displacement from the neutral face, on synthetic motion that is independent of morf's templates.

use std::ops::RangeInclusive;

use image::imageops::interpolate_bilinear;
use morf::internal::demo::SyntheticFace;
use morf::internal::imgproc::Point;
use serde_json::Value;

use crate::harness::{Sandbox, collect_field};

/// A rigidly translated disc of skin and its mirror image: centre, radius, and direction (outwards, up). The unit is
/// the interpupillary distance (IPD), and the origin is the midpoint of the eyes.
type PatchMotion = ([f32; 2], f32, [f32; 2]);

const BROW_RAISE: &[PatchMotion] = &[([0.5, -0.42], 0.36, [0.0, 1.0])];
const SMILE: &[PatchMotion] = &[([0.52, 0.95], 0.33, [0.8, 0.6])];

/// Writes a 50 fps recording in which `patches` are displaced by `amplitude_at(number)` IPD in each frame.
fn write_warped_recording(
    sandbox: &Sandbox,
    directory: &str,
    frame_count: u64,
    patches: &[PatchMotion],
    amplitude_at: impl Fn(u64) -> f32,
) {
    let portrait = SyntheticFace::generate(2);
    let ipd_px = 1.0 / (portrait.to_face_coordinates(1, 0) - portrait.to_face_coordinates(0, 0)).norm();
    sandbox.write_recording(directory, 2, &[], frame_count);
    sandbox.map_pixels(&format!("{directory}/{{}}.pgm"), 1..=frame_count, |number, [x, y], source| {
        let position = portrait.to_face_coordinates(x as usize, y as usize);
        let compute_displacement = |&([center_x, center_y], radius, [outwards, up]): &PatchMotion| {
            let distance_squared =
                (Point::new(position.re.abs() - center_x, position.im - center_y) / radius).norm_sqr();
            Point::new(outwards * (position.re / 0.1).clamp(-1.0, 1.0), -up) / (1.0 + distance_squared.powi(3))
        };
        let source_position = Point::new(x as f32, y as f32)
            - patches.iter().map(compute_displacement).sum::<Point>() * amplitude_at(number) * ipd_px;
        interpolate_bilinear(source, source_position.re, source_position.im).map_or(source[(x, y)][0], |pixel| pixel[0])
    });
}

/// Returns an envelope that rises to `amplitude_ipd` over the first 10 of `frames`, and falls over the last 10.
fn create_trapezoid(frames: RangeInclusive<i64>, amplitude_ipd: f32) -> impl Fn(u64) -> f32 {
    move |number| {
        amplitude_ipd
            * ((number as i64 - frames.start()).min(frames.end() - number as i64) as f32 / 10.0).clamp(0.0, 1.0)
    }
}

fn read_series_column(sandbox: &Sandbox, path: &str, name: &str) -> Vec<f32> {
    sandbox.read_csv_column(path, name).iter().map(|cell| cell.parse().unwrap()).collect()
}

fn has_action_unit(prediction: &Value, unit: &str) -> bool {
    prediction["coding"].as_str().unwrap().split('+').any(|code| code == unit)
}

#[track_caller]
fn assert_single_event(result: &Value, unit: &str, [onset, offset]: [u64; 2]) {
    let [event] = &result["events"].as_array().unwrap()[..] else { panic!("{}", result["events"]) };
    let is_within_tolerance = |key: &str, frame: u64| event[key].as_u64().unwrap().abs_diff(frame) <= 6;
    assert!(
        has_action_unit(event, unit) && is_within_tolerance("onset", onset) && is_within_tolerance("offset", offset),
        "{event}"
    );
}

#[test]
fn each_action_unit_is_detected_from_its_displacement() {
    let sandbox = Sandbox::new();
    let movements: [(&str, &[PatchMotion]); 12] = [
        ("1", &[([0.2, -0.36], 0.24, [0.0, 1.0])]),
        ("2", &[([0.8, -0.36], 0.26, [0.0, 1.0])]),
        ("4", &[([0.28, -0.28], 0.26, [-0.7, -0.7])]),
        ("7", &[([0.52, 0.2], 0.17, [-0.6, 0.7])]),
        ("9", &[([0.18, 0.42], 0.22, [0.0, 1.0])]),
        ("10", &[([0.38, 0.85], 0.24, [0.0, 1.0])]),
        ("12", SMILE),
        ("14", &[([0.48, 1.08], 0.2, [1.0, 0.0])]),
        ("15", &[([0.44, 1.16], 0.22, [0.0, -1.0])]),
        ("17", &[([0.0, 1.42], 0.34, [0.0, 1.0])]),
        ("25", &[([0.0, 1.24], 0.19, [0.0, -1.0])]),
        ("26", &[([0.0, 1.65], 0.55, [0.0, -1.0])]),
    ];
    for (unit, patches) in movements {
        write_warped_recording(&sandbox, &format!("au{unit}"), 18, patches, create_trapezoid(5..=99, 0.02));
    }
    let directories = movements.map(|(unit, _)| format!("au{unit}")).join(" ");
    let clips = sandbox
        .run_morf(&format!("predict rules {directories} --fps 50 --onset 5 --apex 15 --json"))
        .assert_success()
        .parse_stdout_json();
    for (clip, (unit, _)) in clips.as_array().unwrap().iter().zip(movements) {
        assert!(has_action_unit(clip, unit), "unit {unit}: {:?}", collect_field(&clips, "coding"));
    }
}

#[test]
fn sustained_expression_is_one_event_with_constant_amplitude() {
    let sandbox = Sandbox::new();
    write_warped_recording(&sandbox, "take", 400, BROW_RAISE, create_trapezoid(30..=350, 0.07));
    let result = sandbox.run_morf("spot take --fps 50 --series series --json").assert_success().parse_stdout_json();
    assert_single_event(&result, "2", [30, 350]);
    let brow_amplitude = read_series_column(&sandbox, "series/take.csv", "au2_left");
    assert!(
        brow_amplitude[50] > 0.035 && (brow_amplitude[330] / brow_amplitude[50] - 1.0).abs() < 0.15,
        "{} {}",
        brow_amplitude[50],
        brow_amplitude[330]
    );
    assert!(
        brow_amplitude[10].abs() < 0.005 && brow_amplitude[390].abs() < 0.005,
        "{} {}",
        brow_amplitude[10],
        brow_amplitude[390]
    );
    // Without frame annotations, `predict` classifies the dominant expression of the clip.
    assert_eq!(
        sandbox.run_morf("predict rules take --fps 50 --json").assert_success().parse_stdout_json()[0]["predicted"],
        "surprise"
    );
}

#[test]
fn smile_sustained_until_cut_or_end_is_detected() {
    let sandbox = Sandbox::new();
    write_warped_recording(&sandbox, "take", 120, SMILE, create_trapezoid(30..=900, 0.1));
    sandbox.map_pixels("take/{}.pgm", 101..=120, |_, _, _| 0);
    assert_single_event(
        &sandbox.run_morf("spot take --fps 50 --json").assert_success().parse_stdout_json(),
        "12",
        [30, 100],
    );

    (47..=120).for_each(|number| std::fs::remove_file(sandbox.path(&format!("take/{number}.pgm"))).unwrap());
    assert_eq!(
        collect_field(
            &sandbox.run_morf("spot take --fps 50 --json").assert_success().parse_stdout_json()["events"],
            "kind"
        ),
        ["macro"]
    );
}

#[test]
fn event_score_increases_with_amplitude() {
    let sandbox = Sandbox::new();
    let brow_amplitudes = [(20..=42, 0.015), (70..=92, 0.04), (120..=142, 0.09)]
        .map(|(frames, amplitude_ipd)| create_trapezoid(frames, amplitude_ipd));
    write_warped_recording(&sandbox, "take", 220, BROW_RAISE, |number| {
        brow_amplitudes.iter().map(|brow_amplitude| brow_amplitude(number)).sum()
    });
    let result = sandbox.run_morf("spot take --fps 50 --json").assert_event_apexes(&[31, 81, 131]);
    let scores = Vec::from_iter(collect_field(&result["events"], "score").iter().filter_map(Value::as_f64));
    assert!(scores[0] < scores[1] && scores[1] < scores[2], "{scores:?}");
}

#[test]
fn expression_across_block_boundaries_is_one_event() {
    let sandbox = Sandbox::new();
    // At 8 fps the block boundaries are at frames 280 and 520.
    write_warped_recording(&sandbox, "long", 600, SMILE, create_trapezoid(250..=560, 0.1));
    assert_single_event(
        &sandbox.run_morf("spot long --fps 8 --series series --json").assert_success().parse_stdout_json(),
        "12",
        [250, 560],
    );
    let smile_amplitude = read_series_column(&sandbox, "series/long.csv", "au12_left");
    assert!(
        smile_amplitude.len() == 600
            && smile_amplitude[262..545].windows(2).all(|pair| (pair[1] - pair[0]).abs() < 0.005)
    );
    for apex in [277, 281] {
        write_warped_recording(&sandbox, "brief", 330, BROW_RAISE, create_trapezoid(apex - 4..=apex + 4, 0.05));
        sandbox.run_morf("spot brief --fps 8 --json").assert_event_apexes(&[apex as u64]);
    }
}

#[test]
fn explicit_neutral_reveals_expression_spanning_most_frames() {
    let sandbox = Sandbox::new();
    write_warped_recording(&sandbox, "take", 150, BROW_RAISE, create_trapezoid(-20..=120, 0.07));
    sandbox.write("takes.csv", "path,neutral\ntake,take/150.pgm\n");
    for input in ["take --neutral 2.6-2.9", "take --neutral take/150.pgm", "takes.csv"] {
        let result = sandbox.run_morf(&format!("spot {input} --fps 50 --json")).assert_success().parse_stdout_json();
        assert_single_event(&result, "2", [1, 120]);
        assert_ne!(result["recordings"][0]["rest"], "found");
    }
    sandbox.run_morf("spot take --fps 50 --neutral 20-25").assert_fails_with("neutral");
}

#[test]
fn rules_assign_no_class_to_jaw_drop() {
    let sandbox = Sandbox::new();
    write_warped_recording(&sandbox, "take", 100, &[([0.0, 1.65], 0.55, [0.0, -1.0])], create_trapezoid(30..=70, 0.04));
    let result = sandbox.run_morf("spot take --fps 50 --model rules --json").assert_success().parse_stdout_json();
    assert_single_event(&result, "26", [30, 70]);
    assert!(result["events"][0]["predicted"].is_null(), "{}", result["events"]);
}
