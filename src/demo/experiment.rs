//! A synthetic experiment: participants smile in `funny` trials and frown in `annoying` ones, shortly after each trial
//! starts.

use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::{Emotion, Expression, SyntheticFace, SyntheticVideo, TEXT_OUTPUT, write_frame};
use crate::io::Outputs;

const PARTICIPANT_COUNT: u64 = 4;
const TRIAL_COUNT: u64 = 6;
const FPS: u64 = 10;
/// The interval before each trial.
const INTERTRIAL_INTERVAL_S: u64 = 1;
const TRIAL_DURATION_S: u64 = 2;

/// Writes a directory of frames for each participant, and `trials.csv`.
pub(crate) fn write_experiment(outputs: &Outputs, directory: &Path) -> Result<()> {
    let table = outputs.reserve(&directory.join("trials.csv"), TEXT_OUTPUT)?;
    let rows: Result<String> = (1..=PARTICIPANT_COUNT)
        .into_par_iter()
        .map(|participant| write_participant(outputs, directory, participant))
        .collect();
    table.write_all("subject,path,fps,trial,condition,start_s,end_s\n".to_owned() + &rows?)
}

/// Writes the participant's frames, and returns their rows of `trials.csv`.
fn write_participant(outputs: &Outputs, directory: &Path, participant: u64) -> Result<String> {
    let mut rng = fastrand::Rng::with_seed(participant);
    let (mut expressions, mut rows, participant_gain) = (Vec::new(), String::new(), 0.6 + 0.6 * rng.f32());
    for trial in 1..=TRIAL_COUNT {
        let (condition, emotion, amplitude_px) = match (trial + participant) % 2 {
            0 => ("funny", Emotion::Happiness, 5.0),
            _ => ("annoying", Emotion::Disgust, 3.0),
        };
        let end_s = trial * (INTERTRIAL_INTERVAL_S + TRIAL_DURATION_S);
        let onset = (end_s - TRIAL_DURATION_S) * FPS + rng.u64(4..7);
        let amplitude_px = amplitude_px * participant_gain * (0.7 + 0.6 * rng.f32());
        expressions.push(Expression { emotion, onset, apex: onset + 5, offset: onset + 13, amplitude_px });
        rows +=
            &format!("p{participant},p{participant},{FPS},{trial},{condition},{},{end_s}\n", end_s - TRIAL_DURATION_S);
    }
    let face = SyntheticFace::generate(participant);
    let video = SyntheticVideo::new(&face, &expressions, FPS as f32, participant);
    let frame_count = (TRIAL_COUNT * (INTERTRIAL_INTERVAL_S + TRIAL_DURATION_S) + INTERTRIAL_INTERVAL_S) * FPS;
    (1..=frame_count)
        .try_for_each(|number| write_frame(outputs, &video, number, &directory.join(format!("p{participant}"))))?;
    Ok(rows)
}
