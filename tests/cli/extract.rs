use std::collections::HashMap;
use std::fs;

use image::{DynamicImage, ImageBuffer, Luma};

use crate::harness::{DEMO_DIRECTORY, Sandbox, get_fixture_path, l1_distance};

#[test]
fn golden_clip_matches_reference_descriptors() {
    let sandbox = Sandbox::new();
    let reference_descriptors: HashMap<String, Vec<f32>> =
        serde_json::from_slice(&fs::read(get_fixture_path("golden/descriptors.json")).unwrap()).unwrap();
    sandbox.write("golden.csv", format!("path,onset,apex,fps\n{},9,21,100", get_fixture_path("golden/clip").display()));
    assert_eq!(reference_descriptors.len(), 6);
    for (name, expected) in reference_descriptors {
        let (level, amplify) =
            (&name["level".len()..][..1], if name.ends_with("amplify5") { "--amplify 5" } else { "" });
        sandbox.run_morf(&format!("extract golden.csv --face none --size 225x241 --grid 7x9 --bins 6 --levels {level} {amplify} -o out.csv")).assert_success();
        // Each tolerance is well below the effect of amplification at its level: 0.02, 0.0026 and 0.0003.
        let tolerance = [("2", 3e-3), ("3", 1e-4), ("4", 2e-5)].into_iter().find(|entry| entry.0 == level).unwrap().1;
        assert!(l1_distance(&sandbox.read_features("out.csv")[0], &expected) < tolerance, "{name}");
    }
}

#[test]
fn pyramid_level_is_independent_of_other_levels() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("smile/{}.png", 13);
    sandbox.run_ffmpeg("-framerate 50 -i smile/%d.png -vf scale=720:800 -c:v ffv1 large.mkv");
    sandbox.write("clips.csv", "path,onset,apex\nlarge.mkv,3,8");
    let [single_level, both_levels] = ["2", "1,2"].map(|levels| {
        sandbox.run_morf(&format!("extract clips.csv --levels {levels} -o out.csv")).assert_success();
        sandbox.read_features("out.csv").remove(0)
    });
    assert_eq!(single_level, both_levels[single_level.len()..]);
}

#[test]
fn output_is_independent_of_thread_count() {
    let sandbox = Sandbox::new();
    let outputs = [1, 3].map(|thread_count| {
        sandbox.run_morf(&format!("extract DEMO/data -o out.csv -j {thread_count}")).assert_success();
        let scores = sandbox
            .run_morf(&format!("evaluate --loso out.csv --json --report out.html -j {thread_count}"))
            .assert_success()
            .stdout;
        [scores, sandbox.read("out.csv"), sandbox.read("out.csv.json"), sandbox.read("out.html")]
    });
    assert!(outputs[0] == outputs[1]);
    assert!(outputs[0][1].starts_with("dataset,subject,clip,label,onset,apex,offset,l2_r0_c0_o0,l2_r0_c0_o1,"));
}

#[test]
fn features_are_independent_of_image_format() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("png/{}.png", 13);
    /// Converts to 16-bit values below 256, which truncation to the high byte would make zero.
    fn to_dark_luma16(image: DynamicImage) -> DynamicImage {
        let grey = image.into_luma8();
        ImageBuffer::from_fn(grey.width(), grey.height(), |x, y| Luma([u16::from(grey[(x, y)][0])])).into()
    }
    type Converter = fn(DynamicImage) -> DynamicImage;
    let formats: [(&str, Converter); 6] = [
        ("bmp", |image| image.into_rgb8().into()),
        ("pgm", |image| image),
        ("tif", |image| image.into_luma16().into()),
        ("TIFF", |image| image.into_rgb16().into()),
        ("PNG", |image| image.into_rgba8().into()),
        ("png", to_dark_luma16),
    ];
    let mut manifest = String::from("path,onset,apex\npng,3,8\n");
    for (index, (extension, convert)) in formats.into_iter().enumerate() {
        fs::create_dir(sandbox.path(&format!("as{index}"))).unwrap();
        for number in 1..=13 {
            let frame = image::open(sandbox.path(&format!("png/{number}.png"))).unwrap();
            convert(frame).save(sandbox.path(&format!("as{index}/f{number:03}.{extension}"))).unwrap();
        }
        manifest += &format!("as{index},3,8\n");
    }
    sandbox.write("clips.csv", manifest);
    sandbox.run_morf("extract clips.csv --fps 50 --face none -o out.csv").assert_success();
    let rows = sandbox.read_features("out.csv");
    assert!(rows.len() == 7 && rows.iter().all(|row| l1_distance(row, &rows[0]) < 0.01));
}

#[test]
fn static_face_yields_zero_features() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("still/{}.png", 1);
    (2..=9).for_each(|number| {
        sandbox.write(&format!("still/{number}.png"), fs::read(sandbox.path("still/1.png")).unwrap())
    });
    sandbox.write("clips.csv", "path,fps\nstill,50");
    sandbox.write("all.toml", "descriptors = ['morf', 'refined', 'bi-woof']");
    sandbox.run_morf("extract clips.csv --config all.toml -o out.csv").assert_success();
    assert!(sandbox.read_features("out.csv")[0].iter().all(|&value| value == 0.0));
}

#[test]
fn missing_frame_is_replaced_by_previous_frame() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("gap/{}.png", 13);
    sandbox.write_smile_frames("held/{}.png", 13);
    fs::remove_file(sandbox.path("gap/6.png")).unwrap();
    fs::copy(sandbox.path("held/5.png"), sandbox.path("held/6.png")).unwrap();
    sandbox.write("clips.csv", "path,onset,apex,fps\ngap,3,8,50\nheld,3,8,50");
    sandbox
        .run_morf("extract clips.csv -o out.csv --quiet")
        .assert_success()
        .assert_stderr_contains("repair: gap (clips.csv row 2): a gap in the frames at 6");
    assert_eq!(sandbox.read_features("out.csv")[0], sandbox.read_features("out.csv")[1]);
}

#[test]
fn apex_is_estimated_from_motion() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("smile/{}.png", 16);
    sandbox.write("clips.csv", "path,onset,offset,fps\nsmile,4,16,50");
    for (apex_mode, expected_frames) in [("annotated", ",4,10,16,"), ("auto", ",4,8,16,")] {
        sandbox.run_morf(&format!("extract clips.csv --apex {apex_mode} -o out.csv")).assert_success();
        assert!(sandbox.read("out.csv").contains(expected_frames), "{apex_mode}");
    }
}

#[test]
fn motion_file_names_cannot_escape_output_directory() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("smile/{}.png", 13);
    sandbox.write("clips.csv", "path,subject,clip,onset,apex,fps\nsmile,..,../x,3,8,50");
    sandbox.run_morf("extract clips.csv --levels 2,3 --save-motion pairs -o out.csv").assert_success();
    let motion_field = sandbox.read_npy("pairs/%2E%2E/%2E.%2Fx_l3.npy");
    assert_eq!(motion_field.dim(), (2, 81, 73));
    // The mouth corner on the right of the image moves in +x and -y.
    let sum_mouth_corner = |component: usize| motion_field.slice(ndarray::s![component, 50..64, 46..58]).sum();
    assert!(sum_mouth_corner(0) > 0.0 && sum_mouth_corner(1) < 0.0);
}

#[test]
fn models_load_from_directory() {
    let sandbox = Sandbox::new();
    let extract =
        |flags: &str| sandbox.run_morf(&format!("extract DEMO/data/CASME2-RAW/sub01/EP01_01f -o out.csv {flags}"));
    extract("--models .").assert_fails_with("face_detection_short_range.onnx");
    extract("--models FIXTURES/../../assets/models").assert_success();
    assert_eq!(
        sandbox.read_features("out.csv")[0],
        sandbox.read_features(DEMO_DIRECTORY.join("features.csv").to_str().unwrap())[0]
    );
}

#[test]
fn demo_preserves_existing_files_and_completions_list_commands() {
    let sandbox = Sandbox::new();
    sandbox.write("mine/features.csv", "mine");
    sandbox.run_morf("demo mine").assert_fails_with("would overwrite");
    assert_eq!(sandbox.read("mine/features.csv"), "mine");
    sandbox.run_morf("completions bash").assert_success().assert_stdout_contains("reproduce");
}
