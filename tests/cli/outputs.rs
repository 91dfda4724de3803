//! Writing outputs never destroys user data.

use std::fs;

use morf::internal::demo::Emotion::Happiness;

use crate::harness::{Sandbox, create_micro_expression};

const EXISTING_CONTENT: &str = "dataset,subject,clip,label,onset,apex,offset,l2_r0_c0_o0";

#[test]
fn output_path_is_validated_and_never_overwrites_input() {
    let sandbox = Sandbox::new();
    sandbox.write_empty_frames("frames/{}.png", 1..=3);
    sandbox.write("clips.csv", "path,fps\nframes,50");
    sandbox.write("own.toml", "");
    sandbox.write("earlier.csv", EXISTING_CONTENT);
    sandbox.run_morf("extract clips.csv -o ./frames/../clips.csv").assert_fails_with("it is one of the inputs");
    sandbox.run_morf("extract clips.csv --config own.toml -o own.toml").assert_fails_with("and not in .toml");
    sandbox.run_morf("show clips.csv -o frames/1.png").assert_fails_with("among the input's frames");
    assert!(
        !sandbox
            .run_morf("extract clips.csv -o earlier.csv/out.csv")
            .assert_fails_with("can't write")
            .stderr
            .contains("is empty")
    );
    sandbox.run_morf("extract clips.csv -o frames").assert_fails_with("not a regular file");
    sandbox.run_morf("extract DEMO/data -o earlier.csv").assert_fails_with("is not a feature file as morf wrote it");
    assert_eq!(sandbox.read("earlier.csv"), EXISTING_CONTENT);

    sandbox.copy_demo_features("features.csv", |_| ());
    sandbox
        .run_morf("evaluate --loso features.csv --predictions features.csv")
        .assert_fails_with("it is one of the inputs");
    sandbox.run_morf("train features.csv -o features.csv.json").assert_fails_with("it is one of the inputs");
    sandbox.run_morf("evaluate --loso features.csv --predictions both --report both").assert_fails_with("two outputs");
}

/// Exceeding `ulimit -f` raises SIGXFSZ during the write. If it is ignored, the write fails as on a full disk.
#[cfg(unix)]
#[test]
fn kill_or_full_disk_preserves_previous_output() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("smile/{}.png", 9);
    sandbox.write("clips.csv", "path,fps\nsmile,50");
    sandbox.run_morf("extract clips.csv --grid 2x2 -o out.csv").assert_success();
    let read_outputs = || ["out.csv", "out.csv.json"].map(|name| sandbox.read(name));
    let previous_outputs = read_outputs();
    for signal_setup in ["trap '' XFSZ;", ""] {
        let script = format!("{signal_setup} ulimit -f 2; exec \"$0\" extract clips.csv -o out.csv");
        let run = sandbox.run_shell(&script);
        assert_eq!(run.exit_code, if signal_setup.is_empty() { None } else { Some(1) });
        assert_eq!(read_outputs(), previous_outputs);
    }
}

#[test]
fn output_with_wrong_file_type_or_extension_is_rejected() {
    let sandbox = Sandbox::new();
    sandbox.copy_demo_features("a.csv", |_| ());
    sandbox.write("notes", "mine");
    let original_content = sandbox.read("a.csv");
    let cases = [
        ("evaluate DEMO/features.csv --report a.csv", "should end in .html"),
        ("evaluate DEMO/features.csv --predictions a.csv", "is not a file of predictions"),
        ("evaluate DEMO/features.csv --predictions new.xlsx", "should end in .csv"),
        ("evaluate DEMO/features.csv --report notes", "is not a report"),
        ("train DEMO/features.csv -o a.csv.json", "is not a model"),
        ("extract DEMO/data -o notes", "is not a feature file"),
        ("extract DEMO/data -o new.json", "should end in .csv"),
        ("spot DEMO/data -o a.csv", "is not a list of events"),
        ("show DEMO/data -o new.jpg", "should end in .png"),
    ];
    cases
        .into_iter()
        .for_each(|(command, expected_message)| drop(sandbox.run_morf(command).assert_fails_with(expected_message)));
    assert!(sandbox.read("a.csv") == original_content && sandbox.read("notes") == "mine");
    for _ in 0..2 {
        sandbox.run_morf("evaluate a.csv --report page.html --predictions predicted.csv").assert_success();
        sandbox.run_morf("train a.csv -o model").assert_success();
    }
}

#[cfg(unix)]
#[test]
fn redirected_stdout_is_not_replaced() {
    let sandbox = Sandbox::new();
    sandbox.copy_demo_features("a.csv", |_| ());
    sandbox.run_shell("\"$0\" evaluate a.csv --predictions /dev/stdout >> log").assert_fails_with("can't write");
}

#[test]
fn failed_run_preserves_more_complete_output() {
    let sandbox = Sandbox::new();
    ["a/{}.png", "b/{}.png"].iter().for_each(|pattern| sandbox.write_smile_frames(pattern, 9));
    sandbox.write("clips.csv", "path,fps\na,50\nb,50");
    sandbox.run_morf("extract clips.csv -o out.csv").assert_success();
    fs::remove_dir_all(sandbox.path("b")).unwrap();
    sandbox.run_morf("extract clips.csv -o out.csv").assert_fails_with("out.partial.csv");
    assert_eq!(["out.csv", "out.partial.csv"].map(|name| sandbox.read_features(name).len()), [2, 1]);
    assert!(sandbox.read("out.partial.csv.json").contains("is missing"));

    sandbox.write_smile_frames("b/{}.png", 9);
    sandbox.run_morf("extract clips.csv -o out.csv").assert_success();
    assert!(["out.partial.csv", "out.partial.csv.json"].iter().all(|name| !sandbox.path(name).exists()));
}

#[test]
fn write_error_is_fatal_despite_skip_bad() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("a/{}.png", 9);
    sandbox.write("clips.csv", "path,subject,fps\na,anna,50");
    sandbox.write("pairs/anna", "in the way");
    sandbox.run_morf("extract clips.csv --save-motion pairs --skip-bad -o out.csv").assert_fails_with("can't write");
    assert_eq!(sandbox.read_features("out.csv").len(), 1);
}

#[cfg(unix)]
#[test]
fn signal_removes_temp_files_unless_ignored() {
    use std::os::unix::process::CommandExt;

    use libc::{SIG_DFL, SIG_IGN, SIGHUP, SIGTERM};

    use crate::harness::Run;

    let cases = [(SIGTERM, SIG_DFL, 143, 0), (SIGHUP, SIG_DFL, 129, 0), (SIGHUP, SIG_IGN, 0, 2)];
    for (signal, disposition, exit_code, file_count) in cases {
        let sandbox = Sandbox::new();
        // The large grid makes the write slow. The shell sends `signal` once the temporary file is non-empty.
        let script = format!(
            "\"$0\" extract {}/data --grid 60x60 --bins 24 -o out.csv & \
             until [ -n \"$(find . -maxdepth 1 -name '.morf-*' -size +0)\" ] || [ -e out.csv ]; do :; done; kill -{signal} $!; wait $!",
            crate::harness::DEMO_DIRECTORY.display()
        );
        // The test runner may have inherited SIG_IGN, which a non-interactive shell cannot reset with `trap`.
        let mut shell = sandbox.build_shell_command(&script);
        #[allow(unsafe_code, reason = "std has no safe way to set a child's signal disposition")]
        // SAFETY: the hook calls only `signal`, which is async-signal-safe, and installs no handler.
        unsafe {
            shell.pre_exec(move || match libc::signal(signal, disposition) {
                libc::SIG_ERR => Err(std::io::Error::last_os_error()),
                _ => Ok(()),
            });
        }
        assert_eq!(Run::from_command(&mut shell.into()).exit_code, Some(exit_code));
        // An interrupted run keeps the entries of its checkpoint.
        let is_entry =
            |path: &std::path::Path| exit_code != 0 && path.extension().is_some_and(|extension| extension == "entry");
        assert_eq!(sandbox.read_all_files("").iter().filter(|(path, _)| !is_entry(path)).count(), file_count);
    }
}

#[test]
fn modified_output_is_not_overwritten() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("take", 1, &[create_micro_expression(Happiness, 25)], 50);
    sandbox.write("clips.csv", "path,onset,apex,offset,fps\ntake,15,25,35,50");
    let commands = [
        (
            "spot take --fps 50 --csv e.csv --report e.html --series s --elan s",
            &["e.csv", "e.html", "s/take.csv", "s/take.eaf"][..],
        ),
        ("extract clips.csv -o f.csv --save-crops c", &["f.csv", "f.csv.json", "c/index.csv", "c/take/00000025.png"]),
        ("predict rules clips.csv --csv p.csv", &["p.csv"]),
    ];
    for (command, files) in commands {
        sandbox.run_morf(command).assert_success();
        for name in files {
            let original_bytes = fs::read(sandbox.path(name)).unwrap();
            let modified_bytes = [&original_bytes[..original_bytes.len() - 1], b"7"].concat();
            sandbox.write(name, &modified_bytes);
            sandbox.run_morf(command).assert_fails_with("as morf wrote it");
            assert!(fs::read(sandbox.path(name)).unwrap() == modified_bytes, "{name}");
            sandbox.write(name, original_bytes);
        }
        sandbox.run_morf(command).assert_success();
    }
}

#[test]
fn output_inside_frame_directory_is_rejected() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("data/anna/take/0000000{}.png", 9);
    sandbox.write("clips.csv", "path,subject,fps\ndata/anna/take,anna,50");
    let original_content = sandbox.read_all_files("data");
    for command in [
        "extract clips.csv -o out.csv --save-crops data",
        "extract clips.csv -o out.csv --save-motion data/anna/take/motion",
        "extract clips.csv -o data/anna/../anna/take/out.csv",
        "spot clips.csv --series data/anna/take/series",
    ] {
        sandbox.run_morf(command).assert_fails_with("among the input's frames");
    }
    assert!(
        sandbox.read_all_files("data") == original_content
            && fs::read_dir(sandbox.path("data/anna/take")).unwrap().count() == 9
    );
}

#[test]
fn failed_run_preserves_index_and_exported_files() {
    let sandbox = Sandbox::new();
    ["a/{}.png", "b/{}.png"].iter().for_each(|pattern| sandbox.write_smile_frames(pattern, 16));
    let extract_command = "extract clips.csv -o out.csv --save-crops saved/crops --save-motion saved/motion";
    sandbox.write("clips.csv", "path,onset,apex,fps\na,3,8,50\nb,3,8,50");
    sandbox.run_morf(extract_command).assert_success();
    let original_content = sandbox.read_all_files("saved");
    sandbox.write("clips.csv", "path,onset,apex,fps\na,2,9,50\ngone,3,8,50");
    sandbox.run_morf(extract_command).assert_fails_with("out.partial.csv");
    assert!(sandbox.read_all_files("saved") == original_content);
}

#[test]
fn per_recording_outputs_are_unique_to_their_recording() {
    let sandbox = Sandbox::new();
    for (person, frame_count) in [("Зоя", 16), ("ben", 15)] {
        sandbox.write_smile_frames(&format!("study/{person}/day 1/cam/{{}}.png"), frame_count);
    }
    sandbox.run_morf("spot 'study/ben/day 1/cam' 'study/Зоя/day 1/cam' --fps 50 --series both").assert_success();
    assert_eq!(
        ["Зоя", "ben"].map(|person| sandbox.read(&format!("both/{person}_day 1_cam.csv")).lines().count()),
        [17, 16]
    );

    sandbox.run_morf("spot 'study/Зоя/day 1/cam' --fps 50 --series study/one").assert_success();
    sandbox
        .run_morf("spot 'study/ben/day 1/cam' --fps 50 --series study/one")
        .assert_fails_with("it is of another recording");
    fs::rename(sandbox.path("study"), sandbox.path("moved")).unwrap();
    sandbox.run_morf("spot 'moved/Зоя/day 1/cam' --fps 50 --series moved/one").assert_success();
}

#[test]
fn sweep_removes_stale_plots() {
    let sandbox = Sandbox::new();
    sandbox.write("study/report-mine.svg", "<svg/>");
    for level in [3, 2] {
        sandbox.run_morf(&format!("sweep DEMO/data --levels {level} --grid 2-3x2 --bins 4 -o study")).assert_success();
    }
    let plot_exists = |name: &str| sandbox.path(&format!("study/report-{name}.svg")).exists();
    assert_eq!(["figure4-level2", "figure4-level3", "mine"].map(plot_exists), [true, false, true]);
}

#[cfg(unix)]
#[test]
fn commands_rerun_in_copied_project() {
    let sandbox = Sandbox::new();
    sandbox.write_recording("project/data/take", 1, &[create_micro_expression(Happiness, 25)], 50);
    sandbox.run_ffmpeg("-framerate 50 -i project/data/take/%d.pgm -c:v ffv1 project/data/video.mkv");
    sandbox.write("project/clips.csv", "path,onset,apex,offset\ndata/video.mkv,15,25,35\ndata/missing.mkv,1,2,3");
    sandbox.write("project/trials.csv", "path,start_s,end_s\ndata/video.mkv,0,1");
    let script = r#"set -e
        "$0" spot clips.csv --skip-bad --csv out/e.csv --report out/e.html --series out/s --elan out/s --plot out/e.svg
        "$0" extract clips.csv --skip-bad -o out/f.csv --save-crops out/crops
        "$0" trials trials.csv -o out/t.csv --events out/e.csv"#;
    sandbox.run_shell(&format!("cd project\n{script}")).assert_success();
    sandbox.run_shell(&format!("cp -r project copy && chmod a-w copy/out/f.csv && cd copy\n{script}")).assert_success();
    for name in ["e.csv", "e.csv.json", "f.csv", "f.csv.json", "t.csv", "s/video.csv"] {
        assert_eq!(sandbox.read(&format!("copy/out/{name}")), sandbox.read(&format!("project/out/{name}")), "{name}");
    }
    assert!(sandbox.read("copy/out/s/video.eaf").contains("copy/data/video.mkv"));
}

#[test]
fn rejected_overwrite_saves_new_result_and_other_outputs() {
    let sandbox = Sandbox::with_events(&[(Happiness, 25)], 50);
    let command = "spot take --fps 50 --csv e.csv --report e.html --series s";
    ["e.csv", "s/take.csv"].iter().for_each(|name| sandbox.write(name, "edited"));
    sandbox.run_morf(command).assert_fails_with("e.csv.new").assert_stderr_contains("take.csv.new");
    assert_eq!(["e.csv", "s/take.csv"].map(|name| sandbox.read(name)), ["edited"; 2]);
    assert!(sandbox.read("e.html").contains("Review of events"));
    let new_events = sandbox.read("e.csv.new");

    sandbox.run_morf(&format!("{command} --force")).assert_success();
    assert_eq!((sandbox.read("e.csv"), sandbox.path("e.csv.new").exists()), (new_events, false));
}

#[test]
fn force_never_overwrites_input() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("take/{}.png", 9);
    fs::copy(sandbox.path("take/1.png"), sandbox.path("neutral.png")).unwrap();
    sandbox.write("clips.csv", "path,fps,neutral\ntake,50,neutral.png");
    let original_content = sandbox.read_all_files("");
    sandbox.run_morf("spot clips.csv --force --csv clips.csv").assert_fails_with("it is one of the inputs");
    sandbox.run_morf("show clips.csv --force -o neutral.png").assert_fails_with("it is one of the inputs");
    sandbox.run_morf("show clips.csv --force -o take/1.png").assert_fails_with("among the input's frames");
    assert!(sandbox.read_all_files("") == original_content);
}
