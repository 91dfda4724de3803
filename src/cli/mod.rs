//! The command-line interface, with one module for each subcommand.

mod args;
mod check;
mod compare;
mod console;
mod demo;
mod evaluate;
mod extract;
mod inputs;
mod predict;
mod ranges;
mod reproduce;
mod session;
mod show;
mod signals;
mod spot;
mod sweep;
mod train;
mod trials;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::session::Session;

const EXAMPLES: &str = "\
Examples:
  morf demo                                   Run the pipeline on synthetic faces
  morf spot talk.mp4 --report events.html     Detect the expressions and action units in a video
  morf trials trials.csv -o table.csv         Summarise each trial of an experiment
  morf check CASME2                           Summarise and validate a dataset
  morf extract CASME2 -o features.csv         Write a row of features for each clip
  morf evaluate --loso features.csv           Score a classifier on held-out subjects";

/// Measure small movements of the face in video: find expressions, name their action units, and score classifiers
#[derive(Parser)]
#[command(name = "morf", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    run_args: RunArgs,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Run")]
struct RunArgs {
    /// Threads to use [default: all cores]
    #[arg(short, long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// Print no progress and no notes; repairs, warnings and errors still show
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Replace existing outputs that were edited, copied or written by another program; never an input
    #[arg(long, global = true)]
    force: bool,
    /// Load the face detection and landmark networks from this directory instead of the built-in ones
    #[arg(long, global = true, value_name = "DIR", value_parser = PathBufValueParser::new().try_map(parse_model_directory))]
    models: Option<PathBuf>,
    /// Cache each recording's measurements in this directory, so that a later run needn't decode it
    #[arg(long, global = true, value_name = "DIR", env = "MORF_CACHE_DIR", hide_env_values = true)]
    cache_dir: Option<PathBuf>,
}

fn parse_model_directory(path: PathBuf) -> Result<PathBuf> {
    ensure!(
        path.is_dir(),
        "expected a directory of face networks; for `rules` or a trained model, did you mean --model?"
    );
    Ok(path)
}

/// Every subcommand accepts the global flags, but its help hides those that have no effect on it.
fn build_parser() -> clap::Command {
    let unused_flags: [(&str, &[&str]); 3] = [
        ("check", &["quiet", "models", "force", "cache_dir"]),
        ("compare", &["models", "force", "cache_dir"]),
        ("completions", &["jobs", "quiet", "models", "force", "cache_dir"]),
    ];
    unused_flags.into_iter().fold(Cli::command(), |parser, (command, flags)| {
        let hidden = parser.get_arguments().filter(|flag| flags.contains(&flag.get_id().as_str()));
        let hidden: Vec<_> = hidden.map(|flag| flag.clone().hide(true)).collect();
        parser.mut_subcommand(command, |command| command.args(hidden))
    })
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Spot(spot::Args),
    Trials(trials::Args),
    Predict(predict::Args),
    Show(show::Args),
    Check(check::Args),
    Extract(extract::Args),
    Evaluate(evaluate::Args),
    Compare(compare::Args),
    Sweep(sweep::Args),
    Reproduce(reproduce::Args),
    Train(train::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  morf completions bash > ~/.local/share/bash-completion/completions/morf")]
    Completions {
        /// The shell that will run it
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn run(self, session: &mut Session) -> Result<()> {
        let result = match self {
            Self::Demo(args) => demo::run(&args, session),
            Self::Check(args) => check::run(&args, session),
            Self::Extract(args) => extract::run(&args, session),
            Self::Evaluate(args) => evaluate::run(&args, session),
            Self::Compare(args) => compare::run(&args, session),
            Self::Sweep(args) => sweep::run(&args, session),
            Self::Reproduce(args) => reproduce::run(&args, session),
            Self::Show(args) => show::run(&args, session),
            Self::Train(args) => train::run(&args, session),
            Self::Predict(args) => predict::run(&args, session),
            Self::Spot(args) => spot::run(&args, session),
            Self::Trials(args) => trials::run(&args, session),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut build_parser(), "morf", &mut script);
                console::print(String::from_utf8_lossy(&script))
            }
        };
        session.close_checkpoint(result)
    }
}

/// Exits with 0 on success, 1 on failure, and 2 on a usage error.
pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let Cli { command, run_args } =
        Cli::from_arg_matches(&build_parser().get_matches_from(&arguments)).unwrap_or_else(|error| error.exit());
    let thread_pool_result =
        rayon::ThreadPoolBuilder::new().num_threads(run_args.jobs.unwrap_or(0).into()).build_global();
    match thread_pool_result
        .map_err(Into::into)
        .and_then(|()| signals::install_signal_handlers())
        .and_then(|()| Session::new(run_args, &arguments))
        .and_then(|mut session| command.run(&mut session))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::print_stderr(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

#[test]
fn arguments_are_valid_and_have_help_text() {
    build_parser().debug_assert();
    for flag in build_parser().get_subcommands().flat_map(clap::Command::get_arguments) {
        assert!(flag.get_help().is_some_and(|help| !help.to_string().starts_with('[')), "{}", flag.get_id());
    }
}
