use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::args::DatasetArgs;
use super::console::{format_document, print, print_json};
use super::session::Session;
use crate::evaluation::{FileComparison, Target, compare_prediction_files};
use crate::export;
use crate::pipeline::compare_events;
use crate::report::events;
use crate::report::{Document, add_comparison};

const EXAMPLES: &str = "\
A file of predictions needs the columns subject, clip, label and predicted, which `morf evaluate --predictions` writes.
A file of events needs a recording, an onset and an offset in each row, as `morf spot --csv` writes them.

Examples:
  morf compare baseline.csv my-network.csv
  morf compare baseline.csv my-network.csv --latex > table.tex
  morf compare events/*.csv --against CASME2";

/// Score files of predictions or of spotted events, from morf or another method
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("config", |flag| flag.help("With --against, a TOML file whose table `dataset` applies")))]
#[command(mut_arg("task", |flag| flag.help("With --against, which annotated clips count [default: all]")))]
#[command(group = clap::ArgGroup::new("event-options").multiple(true).requires("against")
    .args(["config", "task", "annotations", "camera", "fps", "skip_bad"]))]
pub(crate) struct Args {
    /// Each method's predictions, compared with the first; or with --against, the parts of one method's events
    #[arg(value_name = "FILE.csv", required = true)]
    files: Vec<PathBuf>,
    /// Score spotted events against the annotations of these manifests or datasets
    #[arg(long, value_name = "DATASET", num_args = 1.., conflicts_with = "target")]
    against: Vec<PathBuf>,
    /// With --against, skip the recordings that can't be read, and list them
    #[arg(long)]
    skip_bad: bool,
    /// The label type [default: classes, unless morf wrote a file for action units]
    #[arg(long)]
    target: Option<Target>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Print the table as LaTeX
    #[arg(long, conflicts_with = "json")]
    latex: bool,
    #[command(flatten)]
    dataset: DatasetArgs,
}

pub(crate) fn run(args: &Args, session: &mut Session) -> Result<()> {
    let mut document = Document::default();
    let result = if args.against.is_empty() {
        let FileComparison { comparison: methods, target, warnings } =
            compare_prediction_files(&args.files, args.target, &*session.console)?;
        add_comparison(&mut document, &methods, target);
        document.add_warnings(&warnings);
        let mut result = json!(methods);
        result["notes"] = json!(warnings);
        result
    } else {
        let options = session.load_config(&args.dataset)?.dataset.for_spotting();
        let datasets = session.open_all_recordings(&args.against, &options)?;
        let spotting_score = compare_events(&args.files, &datasets, args.skip_bad, &*session.console)?;
        events::add_spotting_scores(&mut document, &spotting_score);
        export::events::score_to_json(&spotting_score).into()
    };
    if args.json { print_json(&result) } else { print(format_document(&document, args.latex)) }
}
