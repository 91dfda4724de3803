//! Generates synthetic data: a recording, an experiment, and a small dataset in CASME II's layout.

mod experiment;
mod face;
mod video;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jpeg_encoder::{ColorType, Encoder};
use rayon::prelude::*;

pub use face::SyntheticFace;
pub use video::{Emotion, Expression, SyntheticVideo};

use crate::io::{OutputKind, Outputs};
use crate::progress::Progress;

pub(crate) const SUBJECT_COUNT: u64 = 6;
pub(crate) const CLIPS_PER_SUBJECT: u64 = 6;
pub(crate) const RECORDING_FPS: f32 = 50.0;
/// The files and directories that the demo creates in its output directory.
pub(crate) const OUTPUT_NAMES: [&str; 9] = [
    "recording",
    "events.csv",
    "events.html",
    "experiment",
    "table.csv",
    "curves.svg",
    "data",
    "features.csv",
    "report.html",
];
const CLIP_FPS: f32 = 200.0;
const NEUTRAL_FRAME_COUNT: u64 = 12;
const FRAME_OUTPUT: OutputKind = OutputKind::new("a frame of the demo", &["jpg"]);
const TEXT_OUTPUT: OutputKind = OutputKind::new("a part of the demo", &["txt", "csv"]);

/// Marks a directory as demo output, which a later run may overwrite.
const MARKER_FILE_NAME: &str = "SYNTHETIC.txt";
const MARKER_TEXT: &str = "morf demo drew these faces and simulated their motion. They are not CASME II, and show nothing about real accuracy.\n";

/// Writes the directories `recording`, `experiment` and `data`.
pub(crate) fn write_demo(outputs: &Outputs, directory: &Path, progress: &dyn Progress) -> Result<()> {
    let has_existing_outputs = OUTPUT_NAMES.iter().any(|name| directory.join(name).symlink_metadata().is_ok());
    ensure!(
        !has_existing_outputs || outputs.force || directory.join(MARKER_FILE_NAME).exists(),
        "{} contains files that the demo would overwrite; name another directory, or give --force",
        directory.display()
    );
    let write_files = || -> Result<()> {
        let sheet = outputs.reserve(&directory.join("data/CASME2-coding-synthetic.csv"), TEXT_OUTPUT)?;
        outputs.reserve(&directory.join(MARKER_FILE_NAME), TEXT_OUTPUT)?.write_all(MARKER_TEXT)?;
        write_recording(outputs, &directory.join("recording"))?;
        experiment::write_experiment(outputs, &directory.join("experiment"))?;
        progress.start("drawing", (SUBJECT_COUNT * CLIPS_PER_SUBJECT) as usize);
        let rows = (1..=SUBJECT_COUNT).into_par_iter().map(|subject| {
            let face = SyntheticFace::generate(subject);
            (1..=CLIPS_PER_SUBJECT)
                .map(|clip| write_clip(outputs, directory, &face, subject, clip).inspect(|_| progress.step()))
                .collect()
        });
        let rows: Result<String> = rows.collect::<Vec<Result<String>>>().into_iter().collect();
        progress.finish();
        let header = "Subject,Filename,OnsetFrame,ApexFrame,OffsetFrame,Estimated Emotion\n";
        sheet.write_all(header.to_owned() + &rows?)
    };
    write_files().with_context(|| format!("can't write the demo to {}", directory.display()))
}

/// Returns the clip's row of the coding sheet.
fn write_clip(outputs: &Outputs, directory: &Path, face: &SyntheticFace, subject: u64, clip: u64) -> Result<String> {
    let seed = 100 * subject + clip;
    let mut rng = fastrand::Rng::with_seed(seed);
    let onset = 1 + NEUTRAL_FRAME_COUNT + rng.u64(..5);
    let apex = onset + rng.u64(16..22);
    let offset = apex + rng.u64(16..24);
    let emotion = Emotion::ALL[(clip % 3) as usize];
    let video = SyntheticVideo::new(
        face,
        &[Expression { emotion, onset, apex, offset, amplitude_px: 0.4 + rng.f32() }],
        CLIP_FPS,
        seed,
    );
    let name = format!("EP{clip:02}_01f");
    let frame_directory = directory.join(format!("data/CASME2-RAW/sub{subject:02}/{name}"));
    for number in 1..=offset + NEUTRAL_FRAME_COUNT / 2 {
        write_frame(outputs, &video, number, &frame_directory)?;
    }
    Ok(format!("{subject:02},{name},{onset},{apex},{offset},{}\n", emotion.name()))
}

/// Writes 8 s of a subject outside the dataset, with a brow raise, a longer smile and a frown.
pub(crate) fn write_recording(outputs: &Outputs, frame_directory: &Path) -> Result<()> {
    let expressions = [
        Expression { emotion: Emotion::Surprise, onset: 50, apex: 59, offset: 70, amplitude_px: 1.2 },
        Expression { emotion: Emotion::Happiness, onset: 140, apex: 175, offset: 240, amplitude_px: 5.0 },
        Expression { emotion: Emotion::Disgust, onset: 310, apex: 320, offset: 331, amplitude_px: 1.5 },
    ];
    let face = SyntheticFace::generate(SUBJECT_COUNT + 3);
    let video = SyntheticVideo::new(&face, &expressions, RECORDING_FPS, 0);
    (1..=8 * RECORDING_FPS as u64)
        .into_par_iter()
        .try_for_each(|number| write_frame(outputs, &video, number, frame_directory))
}

fn write_frame(outputs: &Outputs, video: &SyntheticVideo, number: u64, directory: &Path) -> Result<()> {
    let output = outputs.check_output(&directory.join(format!("img{number}.jpg")), FRAME_OUTPUT)?;
    let (frame, mut jpeg) = (video.render_frame(number), Vec::new());
    Encoder::new(&mut jpeg, 90).encode(&frame, frame.width() as u16, frame.height() as u16, ColorType::Luma)?;
    output.write_all(jpeg)
}
