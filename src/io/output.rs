//! Atomic outputs: a file appears whole or not at all.
//!
//! An existing file is replaced if its [stamp](super::stamp) shows an unmodified output of the same kind, if it is
//! byte-identical to the new one, or with `--force`. Otherwise it stays, and the new result goes to `NAME.new`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::guard::format_write_error;
use super::stamp::{Origin, Stamp};
use super::temp_file::{TempFile, defer_interrupts};
use super::{Fingerprint, OutputKind};
use crate::formatting::format_lines;

/// A file that [`Outputs`](super::Outputs) has allowed.
#[derive(Clone)]
pub(crate) struct Output {
    pub(super) target: PathBuf,
    pub(super) kind: OutputKind,
    pub(super) origin: Option<Origin>,
    pub(super) force: bool,
}

/// Writes an output to a temporary file.
pub(crate) struct OutputWriter {
    file: BufWriter<File>,
    fingerprint: Fingerprint,
    temp_file: TempFile,
    output: Output,
}

/// A complete output in its temporary file, ready to be [committed](commit).
pub(crate) struct StagedOutput {
    stamp: Stamp,
    temp_file: TempFile,
    output: Output,
}

impl Output {
    pub(crate) fn path(&self) -> &Path {
        &self.target
    }

    pub(crate) fn directory(&self) -> &Path {
        self.target.parent().unwrap_or(Path::new("."))
    }

    pub(crate) fn kind(&self) -> OutputKind {
        self.kind
    }

    pub(crate) fn has_content(&self) -> bool {
        self.target.metadata().is_ok_and(|metadata| metadata.len() > 0)
    }

    /// The path for a failed run's incomplete result, if this file holds a complete one: `events.partial.csv`.
    pub(crate) fn partial_path(&self) -> PathBuf {
        self.target.with_extension("partial").with_added_extension(self.kind.extensions[0])
    }

    /// An output of another kind can't equal the new one, so it is refused before any work.
    pub(super) fn require_same_kind(&self) -> Result<()> {
        match Stamp::read_valid(&self.target).filter(|stamp| !self.force && stamp.kind != self.kind.name) {
            Some(stamp) => bail!("it holds {}, and is not {}; --force replaces it", stamp.kind, self.kind.name),
            None => Ok(()),
        }
    }

    fn require_replaceable(&self) -> Result<()> {
        if self.force {
            return Ok(());
        }
        ensure!(!self.target.metadata().is_ok_and(|metadata| metadata.permissions().readonly()), "it is read-only");
        if !self.has_content() {
            return Ok(());
        }
        let stamp = Stamp::read_valid(&self.target).filter(|stamp| stamp.kind == self.kind.name);
        let stamp = stamp.with_context(|| {
            format!("it differs from the new result, and is not {} as morf wrote it", self.kind.name)
        })?;
        if let Some((origin, stamped)) = self.origin.as_ref().zip(stamp.origin) {
            ensure!(
                origin.is_same_recording(&stamped, self.directory()),
                "it is of another recording or another face, in {}",
                stamped.path
            );
        }
        Ok(())
    }

    /// Where the new result goes if this file can't be replaced. No glob for the file's extension matches it.
    fn to_fallback(&self) -> Self {
        Self { target: self.target.with_added_extension("new"), origin: None, force: false, ..*self }
    }

    pub(crate) fn format_error(&self) -> String {
        format_write_error(&self.target)
    }

    pub(crate) fn create_writer(&self) -> Result<OutputWriter> {
        let (temp_file, file) = TempFile::create_in(self.directory()).with_context(|| self.format_error())?;
        let (file, output) = (BufWriter::new(file), self.clone());
        Ok(OutputWriter { file, fingerprint: Fingerprint::default(), temp_file, output })
    }

    /// Writes the content to a temporary file, and leaves any existing output as it is.
    pub(crate) fn stage(&self, write_content: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<StagedOutput> {
        let mut writer = self.create_writer()?;
        write_content(&mut writer).with_context(|| self.format_error())?;
        writer.finish()
    }

    pub(crate) fn write(&self, write_content: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        commit([self.stage(write_content)?])
    }

    pub(crate) fn write_all(&self, content: impl AsRef<[u8]>) -> Result<()> {
        self.write(|file| Ok(file.write_all(content.as_ref())?))
    }
}

impl OutputWriter {
    pub(crate) fn finish(mut self) -> Result<StagedOutput> {
        self.close().with_context(|| self.output.format_error())?;
        Ok(StagedOutput { stamp: self.create_stamp(), temp_file: self.temp_file, output: self.output })
    }

    fn create_stamp(&self) -> Stamp {
        let Output { kind, origin, .. } = &self.output;
        Stamp { kind: kind.name.into(), content: self.fingerprint.to_string(), origin: origin.clone() }
    }

    fn close(&mut self) -> Result<()> {
        if self.output.kind.embeds_stamp() {
            self.write_all(self.create_stamp().to_comment()?.as_bytes())?;
        }
        self.file.flush()?;
        // fsync is slow, and only matters where a power failure could destroy an existing file.
        let Ok(existing) = self.output.target.metadata() else { return Ok(()) };
        if !existing.permissions().readonly() {
            self.file.get_ref().set_permissions(existing.permissions())?;
        }
        Ok(self.file.get_ref().sync_all()?)
    }
}

impl Write for OutputWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let byte_count = self.file.write(bytes)?;
        self.fingerprint.write(&bytes[..byte_count])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl StagedOutput {
    pub(crate) fn path(&self) -> &Path {
        self.output.path()
    }

    fn equals_existing(&self) -> bool {
        Fingerprint::from_file(self.path()).is_ok_and(|fingerprint| fingerprint.to_string() == self.stamp.content)
    }

    fn rename_to(&self, target: &Path) -> Result<()> {
        let source = self.temp_file.path();
        let renamed = self.stamp.attach(source, target).and_then(|()| fs::rename(source, target));
        renamed.with_context(|| format_write_error(target))
    }

    fn replace_existing(&self) -> Result<()> {
        self.rename_to(self.path())?;
        let fallback = self.output.to_fallback();
        if fallback.has_content() && fallback.require_replaceable().is_ok() {
            Stamp::remove_with_file(fallback.path()).with_context(|| fallback.format_error())?;
        }
        Ok(())
    }

    fn save_as_fallback(&self) -> Result<()> {
        let fallback = self.output.to_fallback();
        fallback.require_replaceable().and_then(|()| self.rename_to(fallback.path()))
    }
}

/// Renames files that belong together to their targets: all of them or none, and with no interrupt in between.
pub(crate) fn commit(files: impl IntoIterator<Item = StagedOutput>) -> Result<()> {
    let (files, mut targets) = (Vec::from_iter(files), HashSet::new());
    for file in &files {
        ensure!(targets.insert(file.path()), "{}: it is named for two outputs", file.output.format_error());
    }
    let _interrupt_guard = defer_interrupts();
    let errors = Vec::from_iter(files.iter().map(|file| file.output.require_replaceable().err()));
    let mut conflicts = files.iter().zip(&errors).filter_map(|(file, refusal)| Some((file, refusal.as_ref()?)));
    let Some((StagedOutput { output, .. }, reason)) = conflicts.find(|(file, _)| !file.equals_existing()) else {
        for (file, refusal) in files.iter().zip(&errors) {
            match refusal {
                None => file.replace_existing()?,
                // The existing file is identical. With a stamp, a later run can replace it; a read-only one takes none.
                Some(_) => drop(file.stamp.attach(file.path(), file.path())),
            }
        }
        return Ok(());
    };
    let fallback =
        match files.iter().filter(|file| !file.equals_existing()).try_for_each(StagedOutput::save_as_fallback) {
            Ok(()) => format!("the new result is in {}, and ", output.to_fallback().path().display()),
            Err(_) => String::new(),
        };
    bail!("{}: {reason}; {fallback}--force replaces the file", output.format_error())
}

/// Evaluates all `results`, so that one failed output doesn't prevent the others, and joins their errors.
pub(crate) fn join_errors(results: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    let messages = Vec::from_iter(results.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));
    match &messages[..] {
        [] => Ok(()),
        [message] => Err(anyhow!("{message}")),
        _ => bail!("{} errors:{}", messages.len(), format_lines(&messages)),
    }
}
