//! Dataset layouts as distributed, including their known defects.

use std::fs;

use serde_json::json;

use crate::harness::{CASME_HEADER, Sandbox};

const CASME_ROWS: &str = "\
01,EP02_01f,,3,5,8,,12,happiness
01,EP09f,,3,8,8,,4+L10,others
04,EP12_01f,,3,/,8,,4,disgust
05,EP09_05f,,3,3,8,,1+2,repression
05,EP02_01f,,3,5,8,,1,fear
24,EP07_01,,3,5,8,,1,sadness";

fn write_casme_tree(sandbox: &Sandbox, root: &str, frame_pattern: &str, first_frame: u64) {
    for row in CASME_ROWS.lines().map(|row| row.split(',').collect::<Vec<_>>()) {
        match frame_pattern {
            "" => sandbox.write(&format!("{root}/sub{}/{}.avi", row[0], row[1]), ""),
            _ => {
                sandbox.write_empty_frames(&format!("{root}/sub{}/{}/{frame_pattern}", row[0], row[1]), first_frame..=8)
            }
        }
    }
}

fn write_casme_sheet(sandbox: &Sandbox, name: &str, rows: &str) {
    sandbox.write_workbook(name, &[("Sheet1", &format!("{CASME_HEADER},Comment\n{rows}")), ("Sheet2", "other,things")]);
}

#[test]
fn casme2_distributions_are_detected_from_any_depth() {
    let distributions = [
        ("casme2-raw", "CASME2_RAW/CASME2-RAW", "img{}.jpg", 1),
        ("casme2-selected", "CASME2_RAW_selected/CASME2_RAW_selected", "img{}.jpg", 3),
        ("casme2-cropped", "Cropped", "reg_img{}.jpg", 3),
        ("casme2-video", "CASME2_Compressed video/CASME2_compressed", "", 1),
    ];
    for (layout, root, frame_pattern, first_frame) in distributions {
        let sandbox = Sandbox::new();
        write_casme_tree(&sandbox, &format!("top/{root}"), frame_pattern, first_frame);
        write_casme_sheet(&sandbox, "top/CASME2-coding-20140508.xlsx", CASME_ROWS);
        for (input_directory, sample_count) in
            [(".".into(), 4), ("top".into(), 4), (format!("top/{root}"), 4), (format!("top/{root}/sub01"), 2)]
        {
            let check_result =
                sandbox.run_morf(&format!("check '{input_directory}' --json")).assert_success().parse_stdout_json();
            assert_eq!(
                (&check_result["layout"], &check_result["samples"]),
                (&json!(layout), &json!(sample_count)),
                "{input_directory}"
            );
        }
    }
}

#[test]
fn casme2_defects_are_repaired_or_reported() {
    let sandbox = Sandbox::new();
    write_casme_tree(&sandbox, "RAW", "img{}.jpg", 1);
    write_casme_sheet(&sandbox, "CASME2-coding-20140508.xlsx", CASME_ROWS);
    let unrelated_files =
        ["~$CASME2-coding-20140508.xlsx", "RAW/.DS_Store", "RAW/sub01/EP02_01f.avi", "RAW/sub01/EP02_01f/Thumbs.db"];
    for unrelated_file in
        unrelated_files.into_iter().chain(["RAW/sub01/EP02_01f/._img1.jpg", "__MACOSX/RAW/sub01/EP02_01f/._img1.jpg"])
    {
        sandbox.write(unrelated_file, "junk");
    }
    sandbox.write_empty_frames("RAW/sub01/EP06_02_01/img{}.jpg", 1..=3);
    fs::remove_file(sandbox.path("RAW/sub01/EP02_01f/img4.jpg")).unwrap();
    fs::remove_file(sandbox.path("RAW/sub01/EP09f/img8.jpg")).unwrap();
    sandbox
        .run_morf("check .")
        .assert_success()
        .assert_stdout_contains(
            "sub04/EP12_01f (CASME2-coding-20140508.xlsx row 4): the apex is `/`; using the midpoint, 6",
        )
        .assert_stdout_contains("the apex 3 is the onset; using the midpoint, 6")
        .assert_stdout_contains("a gap in the frames at 4")
        .assert_stdout_contains("the apex frame 8 is missing; using 7")
        .assert_stdout_contains("EP06_02_01: the sheet has no row")
        .assert_stdout_contains("outside the task: fear 1, sadness 1");

    fs::remove_dir_all(sandbox.path("RAW/sub04")).unwrap();
    sandbox.run_morf("check .").assert_fails_with("EP12_01f is missing");
    write_casme_sheet(
        &sandbox,
        "CASME2-coding-20140508.xlsx",
        "01,EP09f,,3,5,7,,4,hapiness\n01,EP02_01f,,x,5,7,,4,others\n05,EP09_05f,,30,40,50,,4,others",
    );
    sandbox
        .run_morf("check .")
        .assert_fails_with("doesn't know the label `hapiness`")
        .assert_stdout_contains("the onset `x`")
        .assert_stdout_contains("but the directory has 1 to 8");
}

#[test]
fn ambiguity_is_error_only_when_samples_differ() {
    let sandbox = Sandbox::new();
    write_casme_tree(&sandbox, "RAW", "img{}.jpg", 1);
    write_casme_tree(&sandbox, "Cropped", "reg_img{}.jpg", 3);
    sandbox.run_morf("check .").assert_fails_with("found no coding sheet");
    write_casme_sheet(&sandbox, "CASME2-coding-20140508.xlsx", CASME_ROWS);
    write_casme_sheet(&sandbox, "CASME2-coding-updated.xlsx", CASME_ROWS);
    sandbox
        .run_morf("check .")
        .assert_success()
        .assert_stdout_contains("layout: casme2-raw")
        .assert_stdout_contains("to use another, name its directory")
        .assert_stdout_contains("--annotations chooses another");

    write_casme_sheet(&sandbox, "CASME2-coding-20190701.xlsx", &CASME_ROWS.replace("sadness", "surprise"));
    sandbox.run_morf("check .").assert_fails_with("choose one with --annotations");
    let run_check = |flags: &str| {
        sandbox
            .run_morf(&format!("check . --json --annotations CASME2-coding-20190701.xlsx {flags}"))
            .assert_success()
            .parse_stdout_json()
    };
    assert_eq!(run_check("")["samples"], 5);
    assert_eq!(run_check("--task all")["samples"], 6);
    assert_eq!(run_check("--task megc2019")["classes"], json!({ "positive": 1 }));
    sandbox.write("own.toml", "[dataset.classes]\nbad = ['Fear', 'disgust']\ngood = ['happiness']");
    assert_eq!(run_check("--config own.toml")["classes"], json!({ "bad": 2, "good": 1 }));

    sandbox.write("own.toml", "[dataset.classes]\nbad = ['fear', 'disgsut']");
    assert!(run_check("--config own.toml")["problems"].to_string().contains("the label `disgsut`"));

    sandbox.write_empty_frames("SMIC/HS/s1/micro/negative/s1_ne_01/image{}.bmp", 1..=3);
    sandbox.run_morf("check .").assert_fails_with("name the directory of one");
}

#[test]
fn casme2_objective_classes_come_from_separate_sheet() {
    let sandbox = Sandbox::new();
    write_casme_tree(&sandbox, "RAW", "img{}.jpg", 1);
    write_casme_sheet(&sandbox, "CASME2-coding-20140508.xlsx", CASME_ROWS);
    sandbox.run_morf("check . --task objective").assert_fails_with("CASME2-ObjectiveClasses.xlsx");
    let classes = "Subject,Filename,Objective Class\n1,EP02_01f,1\n1,EP09f,7\n4,EP12_01f,3\n5,EP09_05f,3\n5,EP02_01f,6\n24,EP07_01,5";
    sandbox.write_workbook("CASME2-ObjectiveClasses.xlsx", &[("Sheet1", classes)]);
    assert_eq!(
        sandbox.run_morf("check . --json --task objective").assert_success().parse_stdout_json()["classes"],
        json!({ "1": 1, "3": 2, "5": 1 })
    );
    assert_eq!(sandbox.run_morf("check . --json").assert_success().parse_stdout_json()["samples"], 4);
}

#[test]
fn smic_reads_classes_from_directories_of_one_camera() {
    for (layout, frame_pattern) in [("smic-raw", "image{}.bmp"), ("smic-cropped", "reg_image{}.bmp")] {
        let sandbox = Sandbox::new();
        let clips = [
            "HS/s1/micro/negative/s1_ne_01",
            "HS/s11/micro/surprise/s11_sur_01",
            "HS/s1/non_micro/s1_n01",
            "VIS/s11/micro/positive/s11_po_01",
        ];
        clips.iter().for_each(|clip| {
            sandbox.write_empty_frames(&format!("SMIC/{clip}/{frame_pattern}"), 20_000_001..=20_000_004)
        });
        let check_result = sandbox
            .run_morf("check . --json")
            .assert_success()
            .assert_stdout_contains("--camera chooses among hs, vis")
            .parse_stdout_json();
        assert_eq!(
            (&check_result["layout"], &check_result["classes"]),
            (&json!(layout), &json!({ "negative": 1, "surprise": 1 }))
        );
        for arguments in [". --camera vis", "SMIC/VIS"] {
            assert_eq!(
                sandbox.run_morf(&format!("check {arguments} --json")).assert_success().parse_stdout_json()["classes"],
                json!({ "positive": 1 })
            );
        }
        sandbox.run_morf("check . --camera nir").assert_fails_with("no clips of the camera `nir`");
    }
}

#[test]
fn smic_e_second_event_gets_separate_row() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("HS_long/SMIC_HS_E/s01/s1_ne_03/image{}.jpg", 16);
    sandbox.write_smile_frames("HS_long/SMIC_HS_E/s18/s18_sur_03/image{}.jpg", 16);
    let header = "Subject,Filename,,OnsetF,OffsetF,Onset2F,Offset2F,Onset3F,Offset3F,,FirstF,LastF,TotalMF1,Emotion";
    let high_speed_sheet = format!(
        "{header}\n1,s1_ne_03,,9,14,2,6,77,junk,,999,16,=E2-D2,negative\n18,s18_sur_03,,3,13,,,,,,1,16,=E3-D3,positive\n,,,,,,,,,,,,=E4-D4,\n"
    );
    let visible_light_sheet = format!("{header}\n11,s11_po_01,,1,5");
    sandbox.write_workbook(
        "HS_long/SMIC-HS-E_annotation.xlsx",
        &[("VIS", &visible_light_sheet), ("HS", &high_speed_sheet)],
    );
    sandbox
        .run_morf("extract . -o out.csv")
        .assert_success()
        .assert_stderr_contains("layout: smic-e")
        .assert_stderr_contains("says positive; the class is the one in its name");
    let rows: Vec<_> = sandbox
        .read("out.csv")
        .lines()
        .skip(1)
        .map(|row| row.split(',').take(7).collect::<Vec<_>>().join(","))
        .collect();
    assert_eq!(
        rows,
        [
            "smic-hs,s01,s1_ne_03,negative,9,12,14",
            "smic-hs,s01,s1_ne_03#2,negative,2,4,6",
            "smic-hs,s18,s18_sur_03,surprise,3,8,13"
        ]
    );
    sandbox.run_morf("check . --task megc2019").assert_success().assert_stdout_contains("not the official protocol");

    let other_version =
        "Subject,Filename,OnsetF,OffsetF,Onset2F,Offset2F,FirstF\n1,s1_ne_03,9,14,,,see the note\n2,s2_po_09,3,9,,,1";
    sandbox.write_workbook("other.xlsx", &[("Sheet1", other_version)]);
    sandbox
        .run_morf("check . --annotations other.xlsx")
        .assert_fails_with("s2_po_09 is missing")
        .assert_stderr_contains("1 of 2 clips");
}

#[test]
fn samm_sheet_is_read_with_or_without_preamble() {
    let table = "Subject,Filename,Inducement Code,Onset Frame,Apex Frame,Offset Frame,Duration,Micro,Action Units,Estimated Emotion,Objective Classes,Notes\n\
                 006,006_1_2,1,9998,10000,10003,6,Micro - 1/2,4,Anger,3,\n\
                 028,028_4_1,1,9998,20,10003,6,Micro - 1/2,12,Happiness,1,\n\
                 028,028_4_2,1,9998,10001,10003,6,Micro - 1/2,20,Fear,7,";
    for preamble_line_count in [0, 13] {
        let sandbox = Sandbox::new();
        ["006/006_1_2/006", "028/028_4_1/028", "028/028_4_2/028"]
            .iter()
            .for_each(|clip| sandbox.write_empty_frames(&format!("SAMM/{clip}_{{}}.jpg"), 9998..=10003));
        sandbox.write_workbook(
            "SAMM/SAMM_Micro_FACS_Codes_v2.xlsx",
            &[("MICRO_ONLY", &("Notes on the coding\n".repeat(preamble_line_count) + table))],
        );
        let count_classes = |task: &str| {
            sandbox
                .run_morf(&format!("check . --json --task {task}"))
                .assert_success()
                .assert_stdout_contains("20 lies outside 9998 to 10003")
                .parse_stdout_json()["classes"]
                .clone()
        };
        assert_eq!(count_classes("standard"), json!({ "anger": 1, "happiness": 1 }));
        assert_eq!(count_classes("megc2019"), json!({ "negative": 2, "positive": 1 }));
        assert_eq!(count_classes("objective"), json!({ "1": 1, "3": 1 }));
    }
}
