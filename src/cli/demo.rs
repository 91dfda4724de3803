use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;

use super::Cli;
use super::console::print;
use super::session::Session;
use crate::demo::{self, CLIPS_PER_SUBJECT, OUTPUT_NAMES, RECORDING_FPS, SUBJECT_COUNT};
use crate::io::Outputs;

/// Generate a synthetic recording, an experiment and a small dataset, and run the pipeline on them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  morf demo\n  morf demo /tmp/try-morf")]
pub(crate) struct Args {
    /// The output directory for the data and the results
    #[arg(value_name = "DIR", default_value = "morf-demo")]
    directory: PathBuf,
}

pub(crate) fn run(args: &Args, session: &mut Session) -> Result<()> {
    // A directory such as `-x` must not be parsed as a flag in the commands below.
    let directory = if args.directory.to_string_lossy().starts_with('-') {
        PathBuf::from(".").join(&args.directory)
    } else {
        args.directory.clone()
    };
    print(format!(
        "Generating a recording of one synthetic face, an experiment, and a dataset of {SUBJECT_COUNT} faces with {CLIPS_PER_SUBJECT} expressions each.\n"
    ))?;
    demo::write_demo(&Outputs::new(session.run_args.force), &directory, &*session.console)?;

    let spot_command = format!("spot recording --fps {RECORDING_FPS} --csv events.csv --report events.html");
    let steps = [
        ("With a video, morf finds the expressions and names their action units:", spot_command.as_str()),
        (
            "With a table of trials, it summarises each one, and plots the response over time:",
            "trials experiment/trials.csv -o table.csv --baseline 1 --by condition --plot curves.svg",
        ),
        ("With a labelled dataset, it describes each clip by its features:", "extract data -o features.csv"),
        (
            "Then it scores a classifier on each person in turn, training on the others:",
            "evaluate --loso features.csv --report report.html",
        ),
    ];
    for (description, command) in steps {
        let resolve_argument = |argument: &str| {
            if OUTPUT_NAMES.iter().any(|name| Path::new(argument).starts_with(name)) {
                directory.join(argument).into()
            } else {
                argument.into()
            }
        };
        let arguments: Vec<OsString> = ["morf"].into_iter().chain(command.split(' ')).map(resolve_argument).collect();
        let mut session = Session::new(session.run_args.clone(), &arguments)?;
        print(format!("\n{description}\n$ {}\n", session.command_line))?;
        Cli::try_parse_from(arguments)?.command.run(&mut session)?;
    }
    print(format!(
        "\nThe data is synthetic: these scores show that the pipeline runs, and nothing about real faces.\n\n\
         What to try next:\n  \
         Open {} in a browser, to review each event.\n  \
         With a video of your own:    morf spot my-video.mp4 --report events.html\n  \
         With a dataset of your own:  morf check my-dataset\n",
        directory.join("events.html").display()
    ))
}
