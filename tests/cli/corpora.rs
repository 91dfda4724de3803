//! Layouts of the long-video datasets and of those that CD6ME adds, including their known defects.

use std::ops::RangeInclusive;

use morf::internal::demo::Emotion::{self, Happiness, Surprise};
use morf::internal::demo::{Expression, SyntheticFace, SyntheticVideo};
use serde_json::{Value, json};

use crate::harness::{CASME_HEADER, Sandbox, collect_field};

/// Writes frames of one face, with an 11-frame expression centred on each of `apexes`.
fn write_frames(
    sandbox: &Sandbox,
    format_path: impl Fn(u64) -> String,
    frame_numbers: RangeInclusive<u64>,
    apexes: &[(Emotion, u64)],
) {
    let create_expression = |&(emotion, apex): &(Emotion, u64)| Expression {
        emotion,
        onset: apex - 5,
        apex,
        offset: apex + 5,
        amplitude_px: 1.5,
    };
    let (portrait, seed) = (
        SyntheticFace::generate(1),
        format_path(0).bytes().map(u64::from).fold(0, |seed, byte| seed * 7 % 9973 + byte),
    );
    let video = SyntheticVideo::new(&portrait, &Vec::from_iter(apexes.iter().map(create_expression)), 100.0, seed);
    frame_numbers.for_each(|number| {
        video.render_frame(number).save(sandbox.create_parent_directory(&format_path(number))).unwrap()
    });
}

const EXPRESSION_APEXES: [(Emotion, u64); 2] = [(Happiness, 15), (Surprise, 40)];

/// Runs `check`, `extract` and `evaluate`, and returns the JSON output of `check` and `evaluate`.
fn run_pipeline(sandbox: &Sandbox, layout: &str) -> [Value; 2] {
    let check_result = sandbox.run_morf("check . --json").parse_stdout_json();
    assert_eq!(check_result["layout"], layout, "{check_result}");
    sandbox.run_morf("extract . --config refined --skip-bad -o ../out.csv").assert_success();
    [
        check_result,
        sandbox.run_morf("evaluate --loso ../out.csv --skip-bad --json").assert_success().parse_stdout_json(),
    ]
}

#[test]
fn casme_squared_maps_headerless_sheet_to_directories() {
    let sandbox = Sandbox::new();
    for directory in ["s15/15_0401girlcrashng", "s19/19_0502funnyerrors"] {
        write_frames(&sandbox, |number| format!("rawpic/{directory}/img{number:03}.jpg"), 1..=55, &EXPRESSION_APEXES);
    }
    write_frames(&sandbox, |number| format!("rawpic/s15/15_0101teeth/img{number:03}.jpg"), 1..=20, &[]);
    let events = "1,anger1_1,10,15,20,12,positive,micro-expression,happiness\n\
                  1,anger1_2,35,40,45,1+2,surprise,micro-expression,surprise\n\
                  3,happy1_1,10,15,20,12,positive,micro-expression,happiness\n\
                  3,happy1_2,35,40,45,1+2,surprise,micro-expression,surprise\n\
                  3,happy1_3,22,30,0,4,negative,macro-expression,anger\n\
                  3,happy1_4,46,0,54,4,negative,macro-expression,anger";
    let sheets = [("Sheet1", events), ("naming rule1", "15,s15,1\n19,s19,3"), ("naming rule2", "0101,disgust1")];
    sandbox.write_workbook("CAS(ME)^2code_final.xlsx", &sheets);
    let [check_result, scores] = run_pipeline(&sandbox, "casme-squared");
    assert_eq!((&check_result["by_subject"], &scores["accuracy"]), (&json!({ "s15": 2, "s19": 2 }), &json!(1.0)));

    let spot_result = sandbox
        .run_morf("spot . --json --megc ../entry.csv")
        .assert_success()
        .assert_stderr_contains("the offset is 0; using the apex, 30")
        .parse_stdout_json();
    assert_eq!(collect_field(&spot_result["recordings"], "name"), ["15_0101", "15_0401", "19_0502"]);
    assert_eq!(spot_result["events"][0]["clip"], "15_0401");
    assert_eq!(
        [&spot_result["megc"]["micro"]["f1"], &spot_result["megc"]["macro"]["false_negatives"]],
        [&json!(1.0), &json!(2)]
    );
    assert!(sandbox.read("../entry.csv").starts_with("vid,pred_onset,pred_offset,type\n15_0401,"));
}

#[test]
fn samm_long_reads_emotions_from_samm_sheet() {
    let sandbox = Sandbox::new();
    for video in ["006_1", "037_4"] {
        write_frames(
            &sandbox,
            |number| format!("SAMM_longvideos/{video}/{video}_{number:04}.jpg"),
            1..=55,
            &EXPRESSION_APEXES,
        );
    }
    let events = "Subject,Filename,Inducement Code,Onset,Apex,Offset,Duration,Type,Action Units,Notes\n\
                  006,006_1_1,1,10,15,20,11,Micro - 1/2,12,\n\
                  006,006_1_2,1,35,-1,45,11,Micro - 1/2,A1B+A2C,\n\
                  006,006_1_3,1,0,4,9,10,Macro,Chewing,\n\
                  037,037_4_1,4,10,15,20,11,Micro - 1/2,12,\n\
                  037,037_4_1,4,22,25,30,9,Macro,4,\n\
                  037,037_4_2,4,35,40,45,11,Micro - 1/2,1+2,";
    sandbox.write_workbook("SAMM_LongVideos_V2_Release.xlsx", &[("FACS", &("Notes\n".repeat(9) + events))]);
    let emotions = "Subject,Filename,Onset Frame,Apex Frame,Offset Frame,Estimated Emotion\n\
                    006,006_1_1,900,905,910,Happiness\n006,006_1_2,950,955,960,Surprise\n\
                    037,037_4_1,900,905,910,Happiness\n037,037_4_2,950,955,960,Surprise";
    sandbox.write_workbook("SAMM_Micro_FACS_Codes_v2.xlsx", &[("MICRO_ONLY", emotions)]);
    let [check_result, scores] = run_pipeline(&sandbox, "samm-long");
    assert_eq!((&check_result["classes"], &scores["samples"]), (&json!({ "happiness": 2, "surprise": 2 }), &json!(4)));
    let counts = &sandbox.run_morf("spot . --json").assert_success().parse_stdout_json()["counts"];
    assert_eq!(counts["true_positives"].as_u64().unwrap() + counts["false_negatives"].as_u64().unwrap(), 6);
}

#[test]
fn casme_cubed_merges_sheets_and_reports_invalid_rows() {
    let sandbox = Sandbox::new();
    for directory in ["spNO.1/a", "spNO.138/k"] {
        write_frames(&sandbox, |number| format!("part_A/{directory}/color/{number}.jpg"), 0..=55, &EXPRESSION_APEXES);
        sandbox.write_empty_frames(&format!("part_A/{directory}/depth/{{}}.png"), 0..=55);
    }
    let micro_sheet = "Subject,Filename,Onset,Apex,Offset,AU,Objective class,emotion\n\
                 spNO.1,a,010,015,020,12,I,happy\n\
                 spNO.1,a,35,35,45,1+2,II,surprise\n\
                 spNO.1,a,5,5,3460,4,III,Others\n\
                 spNO.138,K,10,15,0,12,I,happy\n\
                 spNO.138,k,35,40,45,1+2,II,surprise\n\
                 spNO.138,k,47,26,29,4,III,others";
    sandbox.write_workbook("cas(me)3_part_A_ME_label_JpgIndex_v2.xlsx", &[("Sheet1", micro_sheet)]);
    let combined_sheet = "Subject,Filename,Onset,Apex,Offset,AU,Objective class,Expression type\n\
                spNO.1,a,10,15,20,12,I,Micro-expression\nspNO.1,a,22,25,33,4,III,Macro-expression";
    sandbox.write_workbook(
        "CAS(ME)3_part_A_v2.xlsx",
        &[("Sheet1", combined_sheet), ("blinks", "Subject,Filename,Onset,Offset")],
    );
    let [check_result, scores] = run_pipeline(&sandbox, "casme-cubed");
    assert_eq!(check_result["classes"], json!({ "happy": 2, "others": 2, "surprise": 2 }));
    assert_eq!((&scores["samples"], &scores["accuracy"]), (&json!(4), &json!(1.0)));
    sandbox
        .run_morf("check .")
        .assert_fails_with("far too many")
        .assert_stdout_contains("the onset 47 is not before")
        .assert_stdout_contains("the offset is 0");
    assert_eq!(
        sandbox.run_morf("check . --json --task objective").parse_stdout_json()["classes"],
        json!({ "1": 2, "2": 2, "3": 2 })
    );

    let spot_result = sandbox.run_morf("spot . --json").assert_success().parse_stdout_json();
    assert_eq!(collect_field(&spot_result["recordings"], "events"), [2, 2]);
    assert_eq!(
        [&spot_result["megc"]["micro"]["true_positives"], &spot_result["megc"]["macro"]["false_negatives"]],
        [1, 1]
    );
}

/// Writes a smile and a brow raise for each of 2 subjects, at `format_path(subject, class, number)`.
fn write_four_clips(sandbox: &Sandbox, format_path: impl Fn(usize, usize, u64) -> String) {
    for (subject, class) in [(1, 1), (1, 2), (2, 1), (2, 2)] {
        write_frames(
            sandbox,
            |number| format_path(subject, class, number),
            1..=12,
            &[(EXPRESSION_APEXES[class - 1].0, 6)],
        );
    }
}

#[test]
fn casme_layout_is_detected_and_duration_column_is_ignored() {
    for (layout, prefix) in [("casme-raw", ""), ("casme-cropped", "reg_")] {
        let sandbox = Sandbox::new();
        write_four_clips(&sandbox, |subject, class, number| {
            format!("sub0{subject}/EP01_{class}/{prefix}EP01_{class}-{number:0class$}.jpg")
        });
        let rows = ["01", "02"].map(|subject| {
            format!(
                "{subject},EP01_1,,1,6,\\,11,,83,166,12,happiness\n{subject},EP01_2,,1,6,7,11,,83,166,1+2,surprise\n"
            )
        });
        let header = "Subject,Filename,,OnsetF,ApexF1,ApexF2,OffsetF,,Onset,Total,AU,Emotion\n";
        sandbox.write_workbook("CASME-coding.xlsx", &[("Sheet1", &(header.to_owned() + &rows.concat()))]);
        assert_eq!(run_pipeline(&sandbox, layout)[1]["samples"], 4);
        assert!(sandbox.read("../out.csv").contains("casme,sub02,EP01_2,surprise,1,6,11,"));
    }
}

#[test]
fn mmew_layout_is_detected_and_sheet_overrides_directories() {
    for is_grouped_by_subject in [false, true] {
        let sandbox = Sandbox::new();
        write_four_clips(&sandbox, |subject, class, number| {
            let root_directory = if is_grouped_by_subject { format!("S0{subject}") } else { "Micro_Expression".into() };
            format!("{root_directory}/{}/S0{subject}-01-00{class}/{number}.jpg", ["happiness", "repression"][class - 1])
        });
        let rows = "1,S01-01-001,,1,6,12,,12,happiness\n1,S01-01-002,,1,6,12,,1+2,others\n\
                    2,S02-01-001,,31,36,42,,12,happiness\n2,S02-01-002,,1,6,12,,1+2,others";
        sandbox.write_workbook("MMEW_Micro_Exp.xlsx", &[("Sheet1", &format!("{CASME_HEADER},remarks\n{rows}"))]);
        sandbox.write("CASME2-coding-20140508.csv", format!("{CASME_HEADER}\n01,EP02_01f,,3,5,8,,12,happiness"));
        assert_eq!(run_pipeline(&sandbox, "mmew")[0]["classes"], json!({ "happiness": 2, "others": 2 }));
        assert!(sandbox.read("../out.csv").contains("mmew,S02,S02-01-001,happiness,1,6,12,"));
        sandbox
            .run_morf("check . --annotations CASME2-coding-20140508.csv")
            .assert_fails_with("another dataset's sheet");
    }
}

#[test]
fn multi_emotion_4dme_clip_has_action_units_but_no_class() {
    for (layout, root_directory) in [("4dme-raw", "gray_micro"), ("4dme-cropped", "gray_micro_crop")] {
        let sandbox = Sandbox::new();
        write_four_clips(&sandbox, |subject, class, number| {
            format!("{root_directory}/S0{subject}_1st/v{class}/Frame_{number:09}.jpg")
        });
        write_frames(
            &sandbox,
            |number| format!("{root_directory}/S02_2nd/v1/Frame_{number:09}.jpg"),
            1..=12,
            &[(Surprise, 6)],
        );
        let sheet = "sub_ID,fold_name,Onset,Apex,Offset,AUs,Emotion\n\
                     S01_1st,v1,1,6,11,AU12,Positive\nS01_1st,v2,1,6,11,AU1+AU2,Surprise\n\
                     S02_1st,v1,1,6,11,AU12,Positive\nS02_1st,v2,1,6,11,AU1+AU2,Surprise\n\
                     S02_2nd,v1,1,6,11,AU4(k)+AU1+AU2,Surprise+Negative";
        sandbox.write_workbook("4DME_labels.xlsx", &[("Sheet1", sheet)]);
        assert_eq!(run_pipeline(&sandbox, layout)[0]["by_subject"], json!({ "S01": 2, "S02": 2 }));
        let units = sandbox
            .run_morf("evaluate --loso . --config refined --target units --json")
            .assert_success()
            .parse_stdout_json();
        assert_eq!(collect_field(&units["predictions"], "label"), ["12", "1+2", "12", "1+2", "1+2"]);
    }
}

#[test]
fn unknown_layout_error_suggests_manifest() {
    let sandbox = Sandbox::new();
    sandbox.write_empty_frames("study/ben/take3/{}.png", 1..=3);
    sandbox
        .run_morf("check study")
        .assert_fails_with("directories of frames: 1")
        .assert_stderr_contains("ben/take3,anna,surprise");
}
