//! The state that all subcommands use: the console, the runner and the output guard.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::RunArgs;
use super::args::{DatasetArgs, FaceArgs};
use super::console::{Console, print_stderr};
use crate::config::Config;
use crate::dataset::{Dataset, Diagnostic, Neutral, OpenOptions};
use crate::evaluation::{Model, Target};
use crate::features::{Shard, SkippedClip};
use crate::io::{Cache, Checkpoint, Output, Outputs};
use crate::pipeline::spot::RecordingJob;
use crate::pipeline::timing::convert_times_to_frames;
use crate::pipeline::{Recognizer, Runner, SpotMetadata};
use crate::progress::Observer;
use crate::report::Document;

pub(crate) struct Session {
    pub console: Arc<Console>,
    pub runner: Runner,
    pub outputs: Outputs,
    pub run_args: RunArgs,
    /// Shell-quoted.
    pub command_line: String,
    checkpoint: Option<Checkpoint>,
}

impl Session {
    /// `arguments` includes the program name.
    pub(crate) fn new(run_args: RunArgs, arguments: &[OsString]) -> Result<Self> {
        let console = Arc::new(Console::new(run_args.quiet));
        let mut runner = Runner::new(console.clone(), run_args.models.clone());
        runner.cache = run_args.cache_dir.as_deref().map(Cache::open_persistent).transpose()?;
        let (outputs, command_line) = (Outputs::new(run_args.force), format_command_line(arguments));
        Ok(Self { runner, console, outputs, run_args, command_line, checkpoint: None })
    }

    /// Without `--cache-dir`, keeps finished work beside the `output` until the command succeeds.
    pub(crate) fn open_checkpoint(&mut self, output: &Path, shard: Option<Shard>) -> Result<()> {
        let suffix = shard.map(|shard| format!(".{}-of-{}", shard.number, shard.count)).unwrap_or_default();
        let checkpoint = self.checkpoint.insert(Checkpoint::for_output(output, &suffix));
        if self.runner.cache.is_none() {
            self.runner.cache = Some(Cache::open_checkpoint(checkpoint)?);
        }
        Ok(())
    }

    /// Removes the checkpoint if the command's `result` is a success.
    pub(crate) fn close_checkpoint(&self, result: Result<()>) -> Result<()> {
        let Some(checkpoint @ Checkpoint { directory }) = &self.checkpoint else { return result };
        if result.is_err() && directory.exists() {
            self.console.print_info(format!("the next run resumes from the finished work in {}", directory.display()));
        }
        result.and_then(|()| checkpoint.remove())
    }

    /// Applies `--config` and then the dataset flags to the defaults.
    pub(crate) fn load_config(&mut self, args: &DatasetArgs) -> Result<Config> {
        if let Some(path) = &args.config {
            self.outputs.protect_input(path);
        }
        args.resolve()
    }

    /// Opens a dataset and prints its summary.
    pub(crate) fn open_dataset(&mut self, path: &Path, options: &OpenOptions) -> Result<Dataset> {
        let dataset = convert_times_to_frames(Dataset::open(path, options)?, self.runner.cache.as_ref());
        self.report_dataset(&dataset)?;
        Ok(dataset)
    }

    /// Opens a recording or a dataset.
    pub(crate) fn open_recordings(&mut self, path: &Path, options: &OpenOptions) -> Result<Dataset> {
        let dataset = convert_times_to_frames(Dataset::open_recordings(path, options)?, self.runner.cache.as_ref());
        self.register_dataset(&dataset)?;
        Ok(dataset)
    }

    pub(crate) fn open_all_recordings(&mut self, paths: &[PathBuf], options: &OpenOptions) -> Result<Vec<Dataset>> {
        paths.iter().map(|path| self.open_recordings(path, options)).collect()
    }

    /// Writes `output`. If `has_failed`, an existing result is kept and the partial path is written instead. Otherwise,
    /// a stale partial file is removed.
    pub(crate) fn write_result(
        &self,
        output: Output,
        has_failed: bool,
        write: impl FnOnce(&Output) -> Result<()>,
    ) -> Result<Output> {
        if has_failed && output.has_content() {
            let partial = self.outputs.reserve(&output.partial_path(), output.kind())?;
            write(&partial)?;
            warn_partial_output(output.path(), partial.path());
            return Ok(partial);
        }
        write(&output)?;
        self.outputs.remove_stale(&output.partial_path(), output.kind())?;
        self.outputs.remove_stale(&SpotMetadata::get_path(&output.partial_path()), SpotMetadata::KIND)?;
        Ok(output)
    }

    /// Calls [`Self::write_result`] if `output` was requested, and prints the path.
    pub(crate) fn save_output(
        &self,
        output: Option<Output>,
        has_failed: bool,
        write: &dyn Fn(&Output) -> Result<()>,
    ) -> Result<()> {
        if let Some(output) = output {
            self.console
                .print_info(format!("wrote {}", self.write_result(output, has_failed, write)?.path().display()));
        }
        Ok(())
    }

    pub(crate) fn report_dataset(&mut self, dataset: &Dataset) -> Result<()> {
        self.console.print_info(dataset);
        self.register_dataset(dataset)
    }

    /// Reports the diagnostics of `dataset`, and protects its files from being overwritten.
    pub(crate) fn register_dataset(&mut self, dataset: &Dataset) -> Result<()> {
        dataset.diagnostics.iter().for_each(|diagnostic| self.console.report_diagnostic(diagnostic));
        dataset.sheets.iter().for_each(|sheet| self.outputs.protect_input(sheet));
        for sample in dataset.all_samples() {
            self.outputs.protect_recording(&sample.path);
            self.protect_neutral(sample.neutral.as_ref());
        }
        self.run_args.cache_dir.iter().try_for_each(|directory| self.outputs.check_directory(directory))
    }

    /// Overrides the neutral reference of all `jobs` with `neutral`, if set, and protects its file.
    pub(crate) fn override_neutral(&mut self, jobs: &mut [RecordingJob], neutral: Option<&Neutral>) {
        self.protect_neutral(neutral);
        for RecordingJob { sample, .. } in jobs {
            sample.neutral = neutral.cloned().or(sample.neutral.take());
        }
    }

    fn protect_neutral(&mut self, neutral: Option<&Neutral>) {
        if let Some(Neutral::File(path)) = neutral {
            self.outputs.protect_input(path);
        }
    }

    /// Loads a model file or the built-in rules. Only the rules accept `face` flags.
    pub(crate) fn load_recognizer(
        &mut self,
        name: &Path,
        target: Option<Target>,
        face: &FaceArgs,
    ) -> Result<Recognizer> {
        self.outputs.protect_input(name);
        let recognizer = Recognizer::load(name, target)?;
        if let Some(warning) = recognizer.model().and_then(Model::revision_warning) {
            self.console.report_diagnostic(&Diagnostic::warning(warning));
        }
        ensure!(recognizer.model().is_none() || face.is_empty(), "a trained model stores its own --face and --size");
        Ok(recognizer)
    }

    /// Appends the `sources`, the `earlier_commands`, this command line and the `settings` to `document`.
    pub(crate) fn add_provenance(
        &self,
        document: &mut Document,
        sources: &[String],
        earlier_commands: &[String],
        settings: &str,
    ) {
        document.add_heading("Reproducing this result");
        if !sources.is_empty() {
            document.add_text(sources.join("\n"));
        }
        document.add_code([earlier_commands, std::slice::from_ref(&self.command_line)].concat().join("\n"));
        if !settings.is_empty() {
            document.add_code(settings.trim());
        }
    }
}

/// Omits the options that change no result, so that they stay out of the outputs.
fn format_command_line(arguments: &[OsString]) -> String {
    let (mut arguments, mut retained) =
        (arguments.iter().skip(1).map(|argument| argument.to_string_lossy()), Vec::new());
    while let Some(argument) = arguments.next() {
        match &*argument {
            "-j" | "--jobs" | "--cache-dir" => drop(arguments.next()),
            "--force" => {}
            _ if ["-j", "--jobs=", "--cache-dir="].iter().any(|prefix| argument.starts_with(prefix)) => {}
            _ => retained.push(argument),
        }
    }
    format!("morf {}", shlex::try_join(retained.iter().map(|argument| &**argument)).unwrap_or_default())
}

pub(crate) fn warn_partial_output(existing_path: &Path, partial_path: &Path) {
    print_stderr(format!(
        "warning: {} keeps its earlier result; this incomplete one is in {}",
        existing_path.display(),
        partial_path.display()
    ));
}

/// Fails if any item was `skipped`, unless `skip_bad` is set. Also fails if all were, except in a `shard` with
/// `skip_bad`.
pub(crate) fn check_skipped(
    skipped: &[SkippedClip],
    processed_count: usize,
    skip_bad: bool,
    shard: Option<Shard>,
    item_name: &str,
) -> Result<()> {
    let total_count = skipped.len() + processed_count;
    if skipped.is_empty() {
        return Ok(());
    }
    ensure!(processed_count > 0 || (skip_bad && shard.is_some()), "no {item_name} could be processed");
    ensure!(
        skip_bad,
        "{} of {total_count} {item_name}s could not be processed; --skip-bad accepts that",
        skipped.len()
    );
    Ok(())
}
