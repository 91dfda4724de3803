//! Runs the commands in the README and the manual on synthetic data, and checks their links.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use morf::internal::demo::{Emotion, Expression, SyntheticFace, SyntheticVideo};

use crate::harness::{DEMO_DIRECTORY, Sandbox};

fn list_pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let root_pages = ["README.md", "CHANGELOG.md"].map(|name| root.join(name));
    docs.filter(|path| path.extension().is_some_and(|extension| extension == "md")).chain(root_pages).collect()
}

/// Extracts the arguments of each `morf` command in the shell blocks of `page`, including Slurm jobs.
fn extract_commands(page: &str) -> Vec<String> {
    let blocks = page.split("```").filter(|block| block.starts_with("sh\n") || block.starts_with("console\n"));
    let parse_command = |line: &str| {
        let job = line.split_once("--wrap '").and_then(|(_, job)| job.split('\'').next());
        let line = job.unwrap_or(line.trim_start_matches("$ ")).strip_prefix("morf ")?.split(" #").next()?;
        // The full grid has thousands of settings, and would take a minute.
        let reduced_grid_flags = if line.starts_with("reproduce") { " --grid 2x2 --bins 4" } else { "" };
        Some(line.replace("/16", "/1").replace("$SLURM_ARRAY_TASK_ID", "1") + reduced_grid_flags)
    };
    blocks.flat_map(str::lines).filter_map(parse_command).collect()
}

/// Creates the inputs that the manual uses: 2 demo subjects as `CASME2`, 2 more as `SAMM`, and the demo recording.
fn create_example_files(sandbox: &Sandbox, has_pedfe: bool) {
    let get_action_units = |label: &str| {
        [("disgust", "4+9"), ("happiness", "12"), ("surprise", "1+2")]
            .into_iter()
            .find(|entry| entry.0 == label)
            .unwrap()
            .1
    };
    let demo_sheet = fs::read_to_string(DEMO_DIRECTORY.join("data/CASME2-coding-synthetic.csv")).unwrap();
    let rows = demo_sheet
        .lines()
        .skip(1)
        .take(12)
        .map(|row| format!("{row},{}\n", get_action_units(row.rsplit(',').next().unwrap())));
    let header = "Subject,Filename,Onset,Apex,Offset,Emotion,Action Units\n";
    sandbox.write("CASME2/CASME2-coding.csv", header.to_owned() + &rows.collect::<String>());
    for subject in ["sub01", "sub02"] {
        symlink(DEMO_DIRECTORY.join("data/CASME2-RAW").join(subject), sandbox.path("CASME2").join(subject)).unwrap();
    }

    let mut sheet = header.to_owned();
    for (subject, (emotion, clip)) in [7, 8]
        .into_iter()
        .flat_map(|subject| Emotion::ALL.into_iter().zip(1..).map(move |emotion_and_clip| (subject, emotion_and_clip)))
    {
        let (portrait, name) = (SyntheticFace::generate(subject), format!("00{subject}_1_{clip}"));
        let synthetic_video = SyntheticVideo::new(
            &portrait,
            &[Expression { emotion, onset: 1, apex: 6, offset: 10, amplitude_px: 1.0 }],
            200.0,
            9 * subject + clip,
        );
        (1..=10).for_each(|number| {
            synthetic_video
                .render_frame(number)
                .save(sandbox.create_parent_directory(&format!("SAMM/00{subject}/{name}/{number}.pgm")))
                .unwrap()
        });
        sheet += &format!("{subject},{name},1,6,10,{},{}\n", emotion.name(), get_action_units(&emotion.name()));
    }
    sandbox.write("SAMM/SAMM.csv", sheet);

    sandbox.run_ffmpeg("-framerate 50 -i DEMO/recording/img%d.jpg -frames:v 100 -c:v copy interview.mp4");
    fs::copy(sandbox.path("interview.mp4"), sandbox.create_parent_directory("videos/interview.mp4")).unwrap();
    sandbox.write("clips.csv", "path,label,onset,offset\ninterview.mp4,surprise,50,70");
    for name in ["1_fg", "1_sg", "3_fg", "3_sg", "5_fg", "5_sg"].into_iter().filter(|_| has_pedfe) {
        let (subject, clip) = (&name[..1], if name.contains('f') { 1 } else { 2 });
        let frames = format!("DEMO/data/CASME2-RAW/sub0{subject}/EP0{clip}_01f/img%d.jpg");
        let video = sandbox.create_parent_directory(&format!("PEDFE/PEDFE_set_clips/{name}_1.avi"));
        sandbox.run_ffmpeg(&format!("-i {frames} -c:v copy {}", video.display()));
    }
    symlink(&*DEMO_DIRECTORY, sandbox.path("morf-demo")).unwrap();
}

#[test]
fn documented_commands_succeed() {
    let mut command_count = 0;
    for page in list_pages() {
        let (commands, sandbox) = (extract_commands(&fs::read_to_string(&page).unwrap()), Sandbox::new());
        if !commands.is_empty() {
            create_example_files(&sandbox, commands.iter().any(|command| command.contains("PEDFE")));
        }
        // `DEMO_DIRECTORY` already covers `morf demo`.
        for command in commands.iter().filter(|command| command.trim() != "demo") {
            let run = sandbox.run_shell(&format!("\"$0\" {command}"));
            assert_eq!(run.exit_code, Some(0), "{}: morf {command}\n{}", page.display(), run.stderr);
            command_count += 1;
        }
    }
    assert!(command_count > 25);
}

#[test]
fn documentation_links_resolve() {
    let to_anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase();
        title.replace(' ', "-").replace(|character: char| !character.is_alphanumeric() && character != '-', "")
    };
    for page in list_pages() {
        let text = fs::read_to_string(&page).unwrap();
        for link in
            text.split("](").skip(1).filter_map(|suffix| suffix.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_section = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && to_anchor(line) == section)
            };
            assert!(target.exists() && (section.is_empty() || has_section()), "{}: {link}", page.display());
        }
    }
}
