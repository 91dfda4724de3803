use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::args::{DatasetArgs, DetectionArgs, FaceArgs};
use super::console::{print, print_json};
use super::session::{Session, check_skipped};
use crate::dataset::{Diagnostic, Layout, Neutral};
use crate::export::series::{self, SeriesWriter};
use crate::export::{elan, events};
use crate::features::Shard;
use crate::io::{Output, OutputKind, Outputs, commit, join_errors, sanitize_file_name};
use crate::pipeline::SpotMetadata;
use crate::pipeline::review::ReviewCollector;
use crate::pipeline::spot::{RecordingJob, SpotSettings, SpottingRun, create_jobs, spot};
use crate::progress::Observer;
use crate::report::{self, HTML_PAGE, build_review, plot_timeline, render_page};

const EXAMPLES: &str = "\
Examples:
  morf spot talk.mp4
  morf spot videos --report events.html --csv events.csv
  morf spot talk.mp4 --model rules --series frames --elan elan
  morf spot CASME2 --json                   With annotations, it scores itself";

/// Detect expressions and their action units in recordings of any length
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("config", |flag| flag.help("A TOML file; its tables `dataset` and `face` apply")))]
#[command(mut_arg("task", |flag| flag.help("Which of a dataset's annotated clips count [default: all]")))]
pub(crate) struct Args {
    /// Videos, directories of frames or of videos, manifests or datasets
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// Classify each event, with `rules` or with a file from `morf train`
    #[arg(long)]
    model: Option<PathBuf>,
    #[command(flatten)]
    detection: DetectionArgs,
    /// Process only shard K of N of the recordings, counting from 1
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Exit with 0 even if some recordings can't be processed
    #[arg(long)]
    skip_bad: bool,
    #[command(flatten)]
    outputs: OutputArgs,
    #[command(flatten)]
    dataset: DatasetArgs,
    #[command(flatten)]
    face: FaceArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Outputs")]
struct OutputArgs {
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
    /// Write a row for each event; the file also works as a manifest
    #[arg(short = 'o', long, visible_alias = "output", value_name = "FILE.csv")]
    csv: Option<PathBuf>,
    /// Write a page on which to review each event, and accept, correct or reject it
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Write a CSV file for each recording, with the head's pose, blinks and every action unit in each frame
    #[arg(long, value_name = "DIR")]
    series: Option<PathBuf>,
    /// Write an ELAN file for each recording
    #[arg(long, value_name = "DIR")]
    elan: Option<PathBuf>,
    /// Plot the score over time, with the events
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Write the events as an entry for the MEGC spotting challenge
    #[arg(long, value_name = "FILE.csv")]
    megc: Option<PathBuf>,
}

/// Reserves the output file of `job` in `directory`, if that is set.
fn reserve_job_output(
    directory: &Option<PathBuf>,
    job: &RecordingJob,
    kind: OutputKind,
    session: &Session,
) -> Result<Option<Output>> {
    let reserve = |directory: &PathBuf| {
        let path = directory.join(sanitize_file_name(&job.name)).with_added_extension(kind.extensions[0]);
        session.outputs.reserve_for_recording(&path, kind, &job.sample.path, job.identity())
    };
    directory.as_ref().map(reserve).transpose()
}

pub(crate) fn run(
    args @ Args { outputs, detection: DetectionArgs { threshold, neutral }, .. }: &Args,
    session: &mut Session,
) -> Result<()> {
    let mut config = session.load_config(&args.dataset)?;
    args.face.apply_to_config(&mut config)?;
    config.dataset = config.dataset.for_spotting();
    let recognizer = args.model.as_deref().map(|name| session.load_recognizer(name, None, &args.face)).transpose()?;
    let datasets = session.open_all_recordings(&args.inputs, &config.dataset)?;
    let mut all_jobs = create_jobs(&datasets);
    session.override_neutral(&mut all_jobs, neutral.as_ref());
    let options = SpotSettings { config: &config, threshold: *threshold, recognizer: recognizer.as_ref() };
    let mut metadata = options.create_metadata(&all_jobs, args.shard, &session.runner);
    let jobs: Vec<RecordingJob> = Shard::select(args.shard, all_jobs).collect();
    let reserve_files = |directory, kind| {
        jobs.iter().map(|job| reserve_job_output(directory, job, kind, session)).collect::<Result<Vec<_>>>()
    };
    let (series_files, elan_files) =
        (reserve_files(&outputs.series, series::KIND)?, reserve_files(&outputs.elan, elan::EAF)?);
    let csv = session.outputs.reserve_optional(&outputs.csv, events::CSV)?;
    let megc = session.outputs.reserve_optional(&outputs.megc, events::MEGC_ENTRY)?;
    let plot = session.outputs.reserve_optional(&outputs.plot, OutputKind::PLOT)?;
    let report = session.outputs.reserve_optional(&outputs.report, HTML_PAGE)?;

    let output_paths = [&outputs.csv, &outputs.report, &outputs.megc, &outputs.plot, &outputs.series, &outputs.elan];
    if let Some(path) = output_paths.into_iter().flatten().next() {
        session.open_checkpoint(path, args.shard)?;
    }

    let create_consumer = |index: usize| {
        (series_files[index].as_ref().map(SeriesWriter::new), report.as_ref().map(|_| ReviewCollector::default()))
    };
    let (spotting_run, consumer_outputs) = spot(&jobs, &options, &session.runner, create_consumer)?;
    let (series_results, review_data): (Vec<_>, Vec<_>) =
        consumer_outputs.into_iter().map(Option::unwrap_or_default).unzip();
    let (skipped, processed_count) = (spotting_run.list_skipped(), spotting_run.results().count());
    let outcome = check_skipped(&skipped, processed_count, args.skip_bad, args.shard, "recording");

    // A score that excludes failed recordings is not comparable, so it requires `--skip-bad`.
    let mut score = spotting_run.compute_score(metadata.target).filter(|_| outcome.is_ok());
    if args.shard.is_some_and(|shard| shard.count > 1) && score.take().is_some() {
        let message =
            "a shard gets no score; `morf compare EVENTS.csv... --against DATASET` scores all shards together";
        session.console.report_diagnostic(&Diagnostic::note(message.into()));
    }
    let mut results = Vec::from_iter(series_results.into_iter().flatten());
    for ((job, result), output) in spotting_run.recordings.iter().zip(elan_files) {
        if let (Ok(result), Some(output)) = (result, output) {
            results.push(output.write(|file| elan::write(result, &job.sample.path, output.directory(), file)));
        }
    }
    let (has_result, has_write_error) = (outcome.is_ok() || processed_count > 0, results.iter().any(Result::is_err));
    let save = |output: Option<Output>, write: &dyn Fn(&Output) -> Result<()>| {
        session.save_output(output.filter(|_| has_result), outcome.is_err(), write)
    };
    metadata.recordings = csv.iter().flat_map(|output| spotting_run.list_statuses(output.directory())).collect();
    results.extend([
        save(csv, &|output| write_events(output, &spotting_run, &metadata, &session.outputs)),
        save(megc, &|output| output.write(|file| events::write_megc_entry(&spotting_run, file))),
        save(plot, &|output| {
            let analyses: Vec<_> =
                spotting_run.results().map(|(job, result)| (job.sample.id.to_string(), &result.analysis)).collect();
            output.write_all(plot_timeline(&analyses, *threshold)?)
        }),
        save(report, &|output| {
            let mut document = build_review(&spotting_run, &review_data, &metadata, score.as_ref())?;
            session.add_provenance(&mut document, &[], &[], "");
            output.write_all(render_page("Review of events", &document))
        }),
    ]);
    let directories = [&outputs.series, &outputs.elan].into_iter().flatten().filter(|_| has_result && !has_write_error);
    directories.for_each(|directory| {
        session.console.print_info(format!("wrote a file for each recording to the directory {}", directory.display()))
    });
    if outputs.json {
        let (face, dataset) = (config.resolve_framing(Layout::RECORDING), &config.dataset);
        let settings = json!({ "threshold": threshold, "model": args.model.as_deref().map(Path::to_string_lossy), "face": face, "fps": dataset.fps, "person": dataset.person, "neutral": neutral.as_ref().map(Neutral::to_string) });
        results.push(print_json(&events::to_json(&spotting_run, settings, score.as_ref())));
    } else if has_result {
        results.push(print(report::events::to_document(&spotting_run, score.as_ref(), recognizer.is_some())));
    }
    join_errors(results.into_iter().chain([outcome]))
}

/// Writes the events, with their metadata beside them if `compare` needs it.
fn write_events(output: &Output, run: &SpottingRun, metadata: &SpotMetadata, outputs: &Outputs) -> Result<()> {
    let table = output.stage(|file| events::write_csv(run, metadata, output.directory(), file))?;
    let metadata_path = SpotMetadata::get_path(output.path());
    if !metadata.is_needed() {
        outputs.remove_stale(&metadata_path, SpotMetadata::KIND)?;
    }
    // Earlier metadata that can't be removed, such as a copy without its stamp, must not outlive its events.
    if !metadata.is_needed() && !metadata_path.exists() {
        return commit([table]);
    }
    let metadata_output = outputs.check_output(&metadata_path, SpotMetadata::KIND)?;
    commit([table, metadata_output.stage(|file| Ok(serde_json::to_writer_pretty(file, metadata)?))?])
}
