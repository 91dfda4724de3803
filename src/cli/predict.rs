use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;

use super::args::{FaceArgs, create_annotations, parse_frame, parse_person};
use super::console::{print, print_json};
use super::session::{Session, check_skipped};
use crate::config::Config;
use crate::dataset::{self, Task};
use crate::evaluation::Target;
use crate::export::predictions::{self, PREDICTIONS};
use crate::io::join_errors;
use crate::pipeline::predict::predict;
use crate::report;

const AFTER_HELP: &str = "\
Neither an action unit nor a class is a reading of anyone's feelings or honesty. Scores rank the classes, and are not
probabilities.

Examples:
  morf predict rules clip.mp4
  morf predict rules frames --fps 200 --onset 46 --apex 59
  morf predict model.json clips.csv --json";

/// Predict each clip's action units and class
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// `rules`, which needs no training, or a file from `morf train`
    model: PathBuf,
    /// Videos, directories of frames or of videos, manifests or datasets
    #[arg(value_name = "CLIP", required = true)]
    clips: Vec<PathBuf>,
    /// The frame where the expression starts; a video's first is 1 [default: estimated]
    #[arg(long, value_name = "FRAME", value_parser = parse_frame)]
    onset: Option<u64>,
    /// The frame where it peaks [default: estimated]
    #[arg(long, value_name = "FRAME", value_parser = parse_frame)]
    apex: Option<u64>,
    /// The frame where it ends
    #[arg(long, value_name = "FRAME", value_parser = parse_frame)]
    offset: Option<u64>,
    /// Frames per second; a directory of frames needs it
    #[arg(long, value_name = "N", value_parser = dataset::parse_fps)]
    fps: Option<f64>,
    /// Track the Nth face from the left of the image [default: the largest]
    #[arg(long, value_name = "N", value_parser = parse_person)]
    person: Option<NonZeroUsize>,
    /// The prediction target of `rules`; a trained model stores its own [default: classes]
    #[arg(long)]
    target: Option<Target>,
    /// Which of a dataset's clips to take, and under which labels [default: all]
    #[arg(long, ignore_case = true)]
    task: Option<Task>,
    /// Write each clip's label, prediction and coding; `morf compare` can score the file
    #[arg(long, visible_alias = "csv", value_name = "FILE.csv")]
    predictions: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Exit with 0 even if some clips can't be processed
    #[arg(long)]
    skip_bad: bool,
    #[command(flatten)]
    face: FaceArgs,
}

pub(crate) fn run(args: &Args, session: &mut Session) -> Result<()> {
    let (recognizer, mut config) = (session.load_recognizer(&args.model, args.target, &args.face)?, Config::default());
    (config.dataset.task, config.dataset.fps) = (args.task.or(Some(Task::All)), args.fps);
    config.dataset.person = args.person;
    args.face.apply_to_config(&mut config)?;
    let overrides = create_annotations([args.onset, args.apex, args.offset])?;
    let datasets = session.open_all_recordings(&args.clips, &config.dataset)?;
    let output = session.outputs.reserve_optional(&args.predictions, PREDICTIONS)?;
    let batch = predict(&recognizer, &datasets, &overrides, &config, &session.runner)?;

    let outcome = check_skipped(&batch.skipped, batch.results.len(), args.skip_bad, None, "clip");
    let save_result = session.save_output(output.filter(|_| !batch.results.is_empty()), outcome.is_err(), &|output| {
        let rows = batch.results.iter().map(|clip| (clip.id.clone(), &*clip.label, &clip.prediction, Some(clip)));
        output.write(|file| predictions::write_csv(&recognizer.list_classes(), recognizer.target(), rows, file))
    });
    let print_result = match args.json {
        true => print_json(&batch.results),
        false if batch.results.is_empty() => Ok(()),
        false => print(report::predictions::to_document(&batch, &recognizer)),
    };
    join_errors([save_result, print_result, outcome])
}
