//! Results go to stdout; progress and diagnostics go to stderr.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::sync::Mutex;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

use crate::dataset::{Diagnostic, Severity};
use crate::formatting::sanitize_text;
use crate::progress::{Observer, Progress};
use crate::report::Document;

pub(crate) fn format_document(document: &Document, is_latex: bool) -> String {
    if is_latex { document.to_latex() } else { document.to_string() }
}

/// Writes `text` to stdout. A broken pipe is not an error.
pub(crate) fn print(text: impl Display) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.to_string().as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("can't write to standard output"),
    }
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}

/// Writes a line to stderr, ignoring write errors.
pub(crate) fn print_stderr(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", sanitize_text(&text.to_string()));
}

pub(crate) struct Console {
    is_quiet: bool,
    bar: Mutex<Option<ProgressBar>>,
}

impl Console {
    pub(crate) fn new(is_quiet: bool) -> Self {
        Self { is_quiet, bar: Mutex::default() }
    }

    pub(crate) fn print_info(&self, text: impl Display) {
        if !self.is_quiet {
            print_stderr(text);
        }
    }

    fn with_bar(&self, update_bar: impl FnOnce(&mut Option<ProgressBar>)) {
        if let Ok(mut bar) = self.bar.lock() {
            update_bar(&mut bar);
        }
    }
}

impl Progress for Console {
    fn start(&self, task: &str, step_count: usize) {
        let style = ProgressStyle::with_template("{prefix:>9} {bar:40} {pos}/{len}, {eta} left")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        // indicatif draws nothing unless stderr is a terminal.
        self.with_bar(|bar| {
            *bar = (!self.is_quiet)
                .then(|| ProgressBar::new(step_count as u64).with_style(style).with_prefix(task.to_owned()))
        });
    }

    fn step(&self) {
        self.with_bar(|bar| bar.iter().for_each(|bar| bar.inc(1)));
    }

    fn finish(&self) {
        self.with_bar(|bar| bar.take().iter().for_each(ProgressBar::finish_and_clear));
    }
}

impl Observer for Console {
    fn report_diagnostic(&self, diagnostic: &Diagnostic) {
        if diagnostic.severity == Severity::Note { self.print_info(diagnostic) } else { print_stderr(diagnostic) }
    }
}
