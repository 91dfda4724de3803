//! Temporary files for outputs that are still being written. An interrupted run removes them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(super) const TEMP_FILE_PREFIX: &str = ".morf-";

static OPEN_PATHS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
static INTERRUPT_LOCK: Mutex<()> = Mutex::new(());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A hidden file that is removed on drop, unless it has been renamed.
pub(super) struct TempFile(PathBuf);

impl TempFile {
    pub(super) fn create_in(directory: &Path) -> io::Result<(Self, File)> {
        let mut open_paths = lock(&OPEN_PATHS);
        // `tempfile` creates private files by default; an output gets the umask's permissions.
        let created =
            tempfile::Builder::new().prefix(TEMP_FILE_PREFIX).make_in(directory, |path| File::create_new(path))?;
        let (file, path) = created.keep()?;
        open_paths.insert(path.clone());
        Ok((Self(path), file))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        let mut open_paths = lock(&OPEN_PATHS);
        // This fails if the file has been renamed.
        let _ = fs::remove_file(&self.0);
        open_paths.remove(&self.0);
    }
}

/// The interrupt handler blocks until the guard is dropped.
pub(super) fn defer_interrupts() -> MutexGuard<'static, ()> {
    lock(&INTERRUPT_LOCK)
}

/// Removes every temporary file, and blocks the creation of others until `exit` has ended the process.
pub(crate) fn remove_temp_files(exit: impl FnOnce()) {
    let _commit_guard = defer_interrupts();
    let open_paths = lock(&OPEN_PATHS);
    open_paths.iter().for_each(|path| drop(fs::remove_file(path)));
    exit();
}
