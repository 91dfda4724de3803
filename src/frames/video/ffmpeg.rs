//! Builds ffmpeg and ffprobe commands, and summarises their error logs.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Error, Result, anyhow};

/// The root cause is logged first. Newer versions then log each task that it terminated.
const MAX_SUMMARY_LINES: usize = 2;

pub(super) fn describe_spawn_error(error: std::io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => anyhow!(
            "video needs ffmpeg and ffprobe on the PATH: install them with `apt install ffmpeg`, \
             `brew install ffmpeg` or `winget install ffmpeg`"
        ),
        _ => Error::new(error).context("can't start ffmpeg"),
    }
}

/// A command with `path` as its input. The `file:` protocol prevents a name from being parsed as an option or a URL.
pub(super) fn build_command(program: &str, path: &Path, input_options: &[&str]) -> Result<Command> {
    let mut input_url = OsString::from("file:");
    input_url.push(std::path::absolute(path)?);
    let mut command = Command::new(program);
    command.args(["-protocol_whitelist", "file"]).args(input_options).arg("-i").arg(input_url).stdin(Stdio::null());
    Ok(command)
}

/// The options that output every frame exactly once, and that fail when the frame size changes. Before 5.1,
/// `-fps_mode` is `-vsync`, and `-noautoscale` writes corrupt frames instead of failing.
pub(super) fn detect_passthrough_options() -> Result<&'static [&'static str]> {
    static OPTIONS: LazyLock<Result<&[&str]>> = LazyLock::new(|| {
        let help =
            Command::new("ffmpeg").args(["-h", "long"]).stdin(Stdio::null()).output().map_err(describe_spawn_error)?;
        Ok(match String::from_utf8_lossy(&help.stdout).contains("-fps_mode") {
            true => &["-fps_mode", "passthrough", "-noautoscale"][..],
            false => &["-vsync", "passthrough"],
        })
    });
    OPTIONS.as_ref().copied().map_err(|error| anyhow!("{error:#}"))
}

/// Fails with installation instructions if ffmpeg is missing.
pub(crate) fn require_ffmpeg() -> Result<()> {
    detect_passthrough_options().map(drop)
}

/// Joins the first distinct lines of `log`, without their `[component @ address]` and `[level]` prefixes.
pub(super) fn summarize_errors<'a>(log: impl IntoIterator<Item = &'a str>) -> String {
    let mut lines: Vec<&str> = Vec::new();
    for mut line in log {
        while let Some((_, message)) = line.strip_prefix('[').and_then(|line| line.split_once("] ")) {
            line = message;
        }
        let line = line.trim().trim_end_matches('.');
        if lines.len() < MAX_SUMMARY_LINES && !line.is_empty() && !lines.contains(&line) {
            lines.push(line);
        }
    }
    if lines.is_empty() { "the process exited without an error message".into() } else { lines.join("; ") }
}
