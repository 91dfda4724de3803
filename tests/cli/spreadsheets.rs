//! Parsing of manifests, configs and feature files in different encodings and dialects.

use crate::harness::Sandbox;

const CANONICAL_MANIFEST: &str =
    "path,subject,label,onset,apex,offset,fps\nclips/a,s1,joy,2,4,9,29.97\nclips/b,s2,joy,3,5,8,29.97\n";

fn create_two_clip_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("clips/a/{}.png", 9);
    sandbox.write_smile_frames("clips/b/{}.png", 9);
    sandbox
}

#[test]
fn manifest_parsing_is_independent_of_file_format() {
    let sandbox = create_two_clip_sandbox();
    let variants = [
        format!("\u{feff}{}", CANONICAL_MANIFEST.replace('\n', "\r\n")),
        format!("sep=;\n{}", CANONICAL_MANIFEST.replace(',', ";").replace('.', ",")),
        CANONICAL_MANIFEST.replace(',', "\t"),
        format!("My clips, 2026\n\n{}\n,,,,,,\n", CANONICAL_MANIFEST.replace('\n', "\n\n")),
        CANONICAL_MANIFEST.replace(',', " , ").replace("path", "PATH").replace("onset", "Onset Frame"),
        CANONICAL_MANIFEST
            .replace(",2,4,9,", ",2.0,\"04\",9.00,")
            .replace("clips/", "clips\\")
            .replace("s2,joy", "s2,JOY"),
    ];
    let mut names = vec!["utf16.csv".to_owned(), "book.xlsx".into()];
    sandbox.write(
        "utf16.csv",
        format!("\u{feff}{CANONICAL_MANIFEST}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    sandbox.write_workbook(
        "book.xlsx",
        &[("About", "nothing here"), ("Clips", &format!("A title\n\n{CANONICAL_MANIFEST}"))],
    );
    for (index, text) in variants.iter().enumerate() {
        names.push(format!("variant{index}.csv"));
        sandbox.write(&names[names.len() - 1], text);
    }
    for name in ["manifest.xls", "manifest.ods"] {
        sandbox.write(name, std::fs::read(crate::harness::get_fixture_path(name)).unwrap());
        names.push(name.into());
    }
    sandbox.write("clean.csv", CANONICAL_MANIFEST);
    let run_extract = |name: &str| {
        sandbox.run_morf(&format!("extract {name} --face none --size 64x64 -o out.csv")).assert_success();
        sandbox.read("out.csv")
    };
    let expected = run_extract("clean.csv");
    names.iter().for_each(|name| assert!(run_extract(name) == expected, "{name}"));
}

#[test]
fn invalid_manifest_error_names_reason() {
    let sandbox = create_two_clip_sandbox();
    let cases = [
        ("path,dataset,subject\nclips/a,lab,s1\nclips/b,,s1".into(), "and also with none"),
        (CANONICAL_MANIFEST.replace("path", "file"), "no `path` column"),
        (CANONICAL_MANIFEST.replace("offset", "Onset"), "two `onset` columns"),
        (CANONICAL_MANIFEST.replace(",2,4,", ",1.002,4,"), "row 2): the onset `1.002` is not a plain frame number"),
        (CANONICAL_MANIFEST.replace(",2,4,", ",2,4.5,"), "the apex `4.5`"),
        (CANONICAL_MANIFEST.replace(",2,4,9", ",9,4,2"), "the onset 9 is not before"),
        (CANONICAL_MANIFEST.replace("joy", "joy, maybe"), "row 2 has 8 cells"),
        (CANONICAL_MANIFEST.replace(",29.97", ","), "a directory of frames has no frame rate"),
        (CANONICAL_MANIFEST.replace("29.97", "0"), "fps is 0"),
        (format!("{CANONICAL_MANIFEST}clips/a,S01,joy,2,4,9,30"), "listed twice"),
        (CANONICAL_MANIFEST.replace("clips/a", "clips/a/1.png"), "a single image"),
    ];
    for (text, expected_message) in cases {
        sandbox.write("clips.csv", text);
        sandbox.run_morf("check clips.csv").assert_fails_with(expected_message);
    }
    sandbox.write("clips.csv", b"path\ncaf\xe9");
    sandbox.run_morf("check clips.csv").assert_fails_with("save it as UTF-8");
    sandbox.write("clips.xlsx", "not a workbook");
    sandbox.run_morf("check clips.xlsx").assert_fails_with("damaged workbook");
}

#[test]
fn invalid_setting_is_rejected_before_extraction() {
    let sandbox = Sandbox::new();
    let cases = [
        ("[morf]\nlevls = [2]", "levls"),
        ("[morf]\nbins = 0", "bins is 0"),
        ("[morf]\nbins = 'six'", "bins = 'six'"),
        ("[morf]\nlevels = [9]", "levels is [9]"),
        ("[morf]\namplify = nan", "amplify is NaN"),
        ("[morf]\ngrid = '999x999'", "limit of 100000 features"),
        ("[face]\nsize = '99999x9'", "size is 99999x9"),
        ("[classifier]\ncosts = []", "costs is []"),
        ("descriptors = ['hog']", "hog"),
        ("[dataset.classes]\na = ['x']\nb = ['X']", "listed twice"),
    ];
    for (text, expected_message) in cases {
        sandbox.write("bad.toml", text);
        sandbox.run_morf("extract nowhere --config bad.toml -o out.csv").assert_fails_with(expected_message);
    }
    sandbox.run_morf("extract DEMO/data --size 40x40 --levels 3 -o out.csv").assert_fails_with("grid 8x8 is finer");
    sandbox.run_morf("extract nowhere --config casme3 -o out.csv").assert_fails_with("none of the presets casme2");
    sandbox
        .run_morf("extract nowhere --config lbp-top --amplify 5 -o out.csv")
        .assert_fails_with("--amplify is not an option");
    sandbox.run_morf("extract nowhere --shard 0/3 -o out.csv").assert_fails_with("K from 1 to N");
}

#[test]
fn feature_file_survives_excel_pandas_and_r_round_trip() {
    let sandbox = Sandbox::new();
    let compute_scores = |name: &str| {
        let result = sandbox.run_morf(&format!("evaluate --loso {name} --json")).assert_success().parse_stdout_json();
        assert_eq!(result["features"], 384);
        result["predictions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|prediction| prediction["scores"].clone())
            .collect::<Vec<_>>()
    };
    type Edit = fn(usize, &str) -> String;
    let format_index = |row: usize, name: &str| if row == 0 { name.to_owned() } else { row.to_string() };
    let edits: [Edit; 3] = [
        |_, line| line.replace(',', ";").replace('.', ",") + "\r",
        |row, line| format!("{},{line}", if row == 0 { String::new() } else { row.to_string() }),
        |row, line| {
            format!(
                "\"{}\"",
                if row % 2 == 1 { line.replace("sub0", "SUB") } else { line.into() }.replace(',', "\",\"")
            )
        },
    ];
    let expected = compute_scores("DEMO/features.csv");
    for edit in edits {
        sandbox.copy_demo_features("saved.csv", |lines| {
            lines.iter_mut().enumerate().for_each(|(row, line)| *line = edit(row, line))
        });
        assert_eq!(compute_scores("saved.csv"), expected);
    }
    // A third-party file: different column names, an index column, and no metadata file.
    sandbox.copy_demo_features("saved.csv", |lines| {
        lines[0] = lines[0].replace("l2_", "f");
        lines
            .iter_mut()
            .enumerate()
            .for_each(|(row, line)| *line = format!("{},{line}", format_index(row, "Unnamed: 0")));
    });
    std::fs::remove_file(sandbox.path("saved.csv.json")).unwrap();
    assert_eq!(compute_scores("saved.csv"), expected);
}
