//! `--cache-dir`, and resuming from a checkpoint. A run without ffmpeg on its `PATH` can't have decoded any video.

use std::fs;

use crate::harness::{Run, Sandbox, get_fixture_path};

/// With two real clips, a manifest of them, and a table of trials.
fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("smile.avi", fs::read(get_fixture_path("pedfe/57_fs_1.avi")).unwrap());
    sandbox.write("brows.avi", fs::read(get_fixture_path("pedfe/27_ss_3.avi")).unwrap());
    sandbox
        .write("clips.csv", "path,subject,label,onset_s,offset_s\nsmile.avi,a,joy,0.1,1\nbrows.avi,b,surprise,0.6,2\n");
    sandbox.write("trials.csv", "path,start_s,end_s\nsmile.avi,0.2,1\n");
    sandbox
}

fn run_without_ffmpeg(sandbox: &Sandbox, arguments: &str) -> Run {
    Run::from_command(sandbox.build_command(arguments).env("PATH", ""))
}

#[test]
fn cached_run_decodes_nothing_and_writes_same_bytes() {
    let sandbox = create_sandbox();
    sandbox.run_morf("spot smile.avi --cache-dir cache").assert_success();
    sandbox.run_morf("extract clips.csv --config combined -o first.csv --cache-dir cache").assert_success();
    for command in [
        "spot smile.avi --threshold 6 --neutral 0-0.1 --model rules --csv out/events.csv --series out --elan out --json",
        "trials trials.csv -o out/table.csv --curves out/curves.csv",
        "extract clips.csv --config combined -o out/features.csv",
    ] {
        let take_outputs = |run: Run| {
            let outputs = (run.assert_success().stdout, sandbox.read_all_files("out"));
            fs::remove_dir_all(sandbox.path("out")).unwrap();
            outputs
        };
        let expected = take_outputs(sandbox.run_morf(command));
        assert!(
            take_outputs(run_without_ffmpeg(&sandbox, &format!("{command} --cache-dir cache"))) == expected,
            "{command}"
        );
    }
}

#[test]
fn changed_setting_or_content_is_cache_miss() {
    let sandbox = create_sandbox();
    Run::from_command(sandbox.build_command("spot smile.avi").env("MORF_CACHE_DIR", "cache")).assert_success();
    run_without_ffmpeg(&sandbox, "spot smile.avi --cache-dir cache").assert_success();
    for option in ["--fps 20", "--person 1", "--size 200x220"] {
        run_without_ffmpeg(&sandbox, &format!("spot smile.avi --cache-dir cache {option}"))
            .assert_fails_with("install");
    }
    fs::copy(sandbox.path("brows.avi"), sandbox.path("smile.avi")).unwrap();
    let [cached, fresh] = [" --cache-dir cache", ""]
        .map(|option| sandbox.run_morf(&format!("spot smile.avi --json{option}")).assert_success().parse_stdout_json());
    assert_eq!(cached, fresh);
}

#[test]
fn failed_run_resumes_and_success_removes_checkpoint() {
    let sandbox = create_sandbox();
    sandbox.write("clips.csv", "path,onset,offset\nsmile.avi,3,30\nmissing.avi,3,30\n");
    sandbox.run_morf("extract clips.csv -o fresh/features.csv --skip-bad").assert_success();
    sandbox.run_morf("extract clips.csv -o features.csv").assert_fails_with("1 of 2 clips");
    assert_eq!(sandbox.read_all_files(".features.csv.resume").len(), 1);

    run_without_ffmpeg(&sandbox, "extract clips.csv -o features.csv --skip-bad").assert_success();
    assert_eq!(sandbox.read("features.csv"), sandbox.read("fresh/features.csv"));
    assert!(!sandbox.path(".features.csv.resume").exists() && sandbox.read_all_files("fresh").len() == 2);
}
