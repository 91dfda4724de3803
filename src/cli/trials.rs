use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::args::{DetectionArgs, FaceArgs, parse_person};
use super::console::print;
use super::session::{Session, check_skipped};
use crate::config::Config;
use crate::dataset::{TrialTable, parse_fps};
use crate::export;
use crate::io::{Output, OutputKind, join_errors};
use crate::pipeline::EventFile;
use crate::pipeline::spot::{SpotSettings, create_jobs};
use crate::pipeline::trials::{Experiment, create_time_bins};
use crate::report::trials;
use crate::trials::TrialParameters;

const EXAMPLES: &str = "\
Examples:
  morf trials trials.csv -o table.csv
  morf trials trials.csv -o table.csv --baseline 1 --by condition --curves curves.csv --plot curves.svg
  morf trials trials.csv -o table.csv --events reviewed-events.csv";

/// Summarise each trial of an experiment: every action unit's mean, and counts of events and blinks
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("over_time").multiple(true))]
pub(crate) struct Args {
    /// A table with the columns path, start_s and end_s, optionally subject, and any of your own
    #[arg(value_name = "TRIALS")]
    table: PathBuf,
    /// The output table, with a row for each trial; FILE.quality.csv and FILE.methods.txt go beside it
    #[arg(short, long, value_name = "FILE.csv")]
    output: PathBuf,
    /// Subtract each action unit's mean over this interval before the trial
    #[arg(long, value_name = "SECONDS", value_parser = parse_baseline)]
    baseline: Option<f64>,
    /// Count the events of these files, as saved from the page of `spot --report`, instead of the detected ones
    #[arg(long, value_name = "FILE.csv", num_args = 1..)]
    events: Vec<PathBuf>,
    /// Write each action unit's time course from the trial's start
    #[arg(long, value_name = "FILE.csv", group = "over_time")]
    curves: Option<PathBuf>,
    /// Plot those curves
    #[arg(long, value_name = "FILE.svg", group = "over_time")]
    plot: Option<PathBuf>,
    /// Compute a separate curve for each value in this column
    #[arg(long, value_name = "COLUMN", requires = "over_time")]
    by: Option<String>,
    /// Exit with 0 even if some rows or recordings can't be read
    #[arg(long)]
    skip_bad: bool,
    #[command(flatten)]
    detection: DetectionArgs,
    /// Frames per second; overrides the table and the video
    #[arg(long, value_name = "N", value_parser = parse_fps)]
    fps: Option<f64>,
    /// Track the Nth face from the left of the image [default: the largest]
    #[arg(long, value_name = "N", value_parser = parse_person)]
    person: Option<NonZeroUsize>,
    #[command(flatten)]
    face: FaceArgs,
}

fn parse_baseline(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds| (0.001..=3600.0).contains(seconds))
        .ok_or("expected a number of seconds, above 0 and up to 3600")
}

pub(crate) fn run(args: &Args, session: &mut Session) -> Result<()> {
    let mut config = Config::default();
    (config.dataset.fps, config.dataset.person) = (args.fps, args.person);
    args.face.apply_to_config(&mut config)?;
    let table = TrialTable::read(&args.table, &config.dataset)?;
    let by = args.by.as_deref().map(|name| table.find_column(name)).transpose()?;
    export::trials::check_columns(&table, by)?;
    args.plot.as_ref().and(by).map(|by| trials::check_plot(&table, by)).transpose()?;
    let reviewed_events = EventFile::read_all(&args.events)?;
    let mut jobs = create_jobs(std::slice::from_ref(&table.dataset));
    session.register_dataset(&table.dataset)?;
    session.override_neutral(&mut jobs, args.detection.neutral.as_ref());
    args.events.iter().for_each(|path| session.outputs.protect_input(path));

    let reserve_sibling =
        |extension: &str, kind: OutputKind| session.outputs.reserve(&args.output.with_extension(extension), kind);
    let output = session.outputs.reserve(&args.output, export::trials::TABLE)?;
    let (quality, methods) =
        (reserve_sibling("quality.csv", export::trials::QUALITY)?, reserve_sibling("methods.txt", trials::METHODS)?);
    let curves_file = session.outputs.reserve_optional(&args.curves, export::trials::CURVES)?;
    let plot = session.outputs.reserve_optional(&args.plot, OutputKind::PLOT)?;

    session.open_checkpoint(&args.output, None)?;
    let bins =
        (curves_file.is_some() || plot.is_some()).then(|| create_time_bins(&table, args.baseline.unwrap_or(0.0)));
    let parameters = TrialParameters { baseline_s: args.baseline, bins };
    let experiment = Experiment { table: &table, parameters, reviewed_events: &reviewed_events };
    let options = SpotSettings { config: &config, threshold: args.detection.threshold, recognizer: None };
    let results = experiment.run(&jobs, &options, &session.runner)?;
    let processed_count = table.trials.len() - results.skipped.len();
    let measured_count = results.summaries.iter().filter(|summary| summary.levels.is_some()).count();
    let outcome = check_skipped(&results.skipped, processed_count, args.skip_bad, None, "trial").and_then(|()| {
        ensure!(measured_count > 0 || args.skip_bad, "no trial could be measured");
        Ok(())
    });
    if processed_count == 0 {
        return outcome;
    }

    let (curves, by) = (experiment.compute_curves(&results, by), by.map(|column| table.header[column].as_str()));
    let save = |output: Option<Output>, write: &dyn Fn(&Output) -> Result<()>| {
        session.save_output(output, outcome.is_err(), write)
    };
    let save_results = [
        save(Some(output), &|output| {
            output.write(|file| export::trials::write_table(&table, &results.summaries, file))
        }),
        save(Some(quality), &|output| output.write(|file| export::trials::write_quality(&results, file))),
        save(Some(methods), &|output| {
            output.write_all(trials::format_methods(&experiment, &results, args.detection.threshold))
        }),
        save(curves_file, &|output| output.write(|file| export::trials::write_curves(&curves, by, file))),
        save(plot, &|output| output.write_all(trials::plot_curves(&curves, by)?)),
    ];
    join_errors(save_results.into_iter().chain([print(trials::to_document(&results)), outcome]))
}
