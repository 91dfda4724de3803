//! The guard through which morf writes or removes every output.
//!
//! No output replaces an input or lies inside a directory of input frames. [`commit`](super::commit) decides whether an
//! existing output may be replaced.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use same_file::Handle;

use super::stamp::{Origin, Stamp};
use super::temp_file::TempFile;
use super::{Output, OutputKind, resolve_path, to_relative_path};

/// A command's inputs and reserved outputs, each by its [`real_path`].
#[derive(Default)]
pub(crate) struct Outputs {
    /// `--force`: replace outputs that have no valid stamp.
    pub force: bool,
    inputs: HashSet<PathBuf>,
    frame_directories: HashSet<PathBuf>,
    reserved: Mutex<HashSet<PathBuf>>,
}

pub(super) fn format_write_error(path: &Path) -> String {
    format!("can't write {}", path.display())
}

impl Outputs {
    pub(crate) fn new(force: bool) -> Self {
        Self { force, ..Self::default() }
    }

    pub(crate) fn protect_input(&mut self, path: &Path) {
        self.inputs.insert(resolve_path(path));
    }

    /// Protects a video, or everything inside a directory of frames.
    pub(crate) fn protect_recording(&mut self, path: &Path) {
        if path.is_dir() { &mut self.frame_directories } else { &mut self.inputs }.insert(resolve_path(path));
    }

    /// Checks now that `path` can be written later, and creates its directory.
    pub(crate) fn reserve(&self, path: &Path, kind: OutputKind) -> Result<Output> {
        let output = self.check_output(path, kind)?;
        let reserve = || {
            ensure!(self.lock_reserved().insert(output.path().into()), "it is named for two outputs");
            output.require_same_kind()?;
            Ok(TempFile::create_in(output.directory()).map(drop)?)
        };
        reserve().with_context(|| format_write_error(path)).map(|()| output)
    }

    pub(crate) fn reserve_optional(&self, path: &Option<PathBuf>, kind: OutputKind) -> Result<Option<Output>> {
        path.as_deref().map(|path| self.reserve(path, kind)).transpose()
    }

    /// Like [`Outputs::reserve`], for a file that describes one `recording`, whose content has this `fingerprint`.
    pub(crate) fn reserve_for_recording(
        &self,
        path: &Path,
        kind: OutputKind,
        recording: &Path,
        fingerprint: Option<String>,
    ) -> Result<Output> {
        let output = self.reserve(path, kind)?;
        let path = to_relative_path(&resolve_path(recording), output.directory()).display().to_string();
        Ok(Output { origin: Some(Origin { path, content: fingerprint }), ..output })
    }

    /// Checks an output that is written at once, perhaps more than once, without reserving it.
    pub(crate) fn check_output(&self, path: &Path, kind: OutputKind) -> Result<Output> {
        let target = kind.check_extension(path).and_then(|()| self.resolve_target(path));
        let target = target.with_context(|| format_write_error(path))?;
        Ok(Output { target, kind, origin: None, force: self.force })
    }

    pub(crate) fn check_directory(&self, path: &Path) -> Result<()> {
        self.require_outside_frames(&resolve_path(path)).with_context(|| format!("can't write into {}", path.display()))
    }

    /// Opens a file for reading and appending, which loses none of its content.
    pub(crate) fn open_log(&self, path: &Path) -> Result<File> {
        let open = |target| Ok(File::options().read(true).append(true).create(true).open(target)?);
        self.resolve_target(path).and_then(open).with_context(|| format_write_error(path))
    }

    /// Removes an unmodified output of an earlier run. Any other file stays, even with `--force`.
    pub(crate) fn remove_stale(&self, path: &Path, kind: OutputKind) -> Result<()> {
        let target = resolve_path(path);
        let is_stale = !path.is_symlink()
            && path.is_file()
            && !self.lock_reserved().contains(&target)
            && self.resolve_target(path).is_ok()
            && Stamp::read_valid(&target).is_some_and(|stamp| stamp.kind == kind.name);
        if is_stale {
            Stamp::remove_with_file(&target).with_context(|| format!("can't remove {}", path.display()))?;
        }
        Ok(())
    }

    fn lock_reserved(&self) -> MutexGuard<'_, HashSet<PathBuf>> {
        self.reserved.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Follows symbolic links, since a rename onto a link would replace the link and not its target.
    fn resolve_target(&self, path: &Path) -> Result<PathBuf> {
        ensure!(path.file_name().is_some(), "the path has no file name");
        ensure!(!path.to_string_lossy().ends_with(std::path::is_separator), "the path names a directory");
        ensure!(path != Path::new("-"), "name a file; --json prints results");
        let target = resolve_path(path);
        if let Ok(metadata) = path.metadata() {
            ensure!(metadata.is_file(), "it is not a regular file");
            ensure!(!self.inputs.contains(&target), "it is one of the inputs");
            let file = Handle::from_path(&target)?;
            let is_stream = [Handle::stdout(), Handle::stderr()].into_iter().flatten().any(|stream| stream == file);
            ensure!(!is_stream, "standard output or standard error is redirected to it");
        }
        self.require_outside_frames(&target)?;
        fs::create_dir_all(target.with_file_name(""))?;
        Ok(target)
    }

    fn require_outside_frames(&self, target: &Path) -> Result<()> {
        match target.ancestors().find(|directory| self.frame_directories.contains(*directory)) {
            Some(directory) => bail!("it would lie among the input's frames, in {}", directory.display()),
            None => Ok(()),
        }
    }
}
