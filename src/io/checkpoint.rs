//! The hidden directory in which a run without `--cache-dir` keeps its finished work until it succeeds.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::cache::ENTRY_EXTENSION;
use super::get_extension;
use super::temp_file::TEMP_FILE_PREFIX;

pub(crate) struct Checkpoint {
    /// It is created with its first entry.
    pub directory: PathBuf,
}

impl Checkpoint {
    /// Beside the `output`, or inside it if its path has no name, like `.`. Shards differ in their `suffix`.
    pub(crate) fn for_output(output: &Path, suffix: &str) -> Self {
        let directory = match output.file_name() {
            Some(name) => output.with_file_name(format!(".{}{suffix}.resume", name.display())),
            None => output.join(format!(".morf{suffix}.resume")),
        };
        Self { directory }
    }

    /// Removes the entries, including those that a killed run left unfinished, and then the directory if it is empty.
    /// A concurrent run with the same output loses only the ability to resume.
    pub(crate) fn remove(&self) -> Result<()> {
        for entry in self.directory.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            if (get_extension(&path) == ENTRY_EXTENSION
                || entry.file_name().to_string_lossy().starts_with(TEMP_FILE_PREFIX))
                && let Err(error) = fs::remove_file(&path)
                && path.exists()
            {
                return Err(error).with_context(|| format!("can't remove {}", path.display()));
            }
        }
        let _ = fs::remove_dir(&self.directory);
        Ok(())
    }
}

#[test]
fn removal_keeps_foreign_files_and_concurrent_writer() {
    let parent = tempfile::tempdir().unwrap();
    let checkpoint = Checkpoint::for_output(&parent.path().join("series"), "");
    let cache = super::Cache::open_checkpoint(&checkpoint).unwrap();
    cache.find_entry(&"finished").unwrap().store(&1).unwrap();
    let concurrent_writer = cache.find_entry(&"unfinished").unwrap().create().unwrap();
    fs::write(checkpoint.directory.join("notes.txt"), "").unwrap();

    checkpoint.remove().unwrap();
    assert_eq!(concurrent_writer.finish(&2).unwrap().read_footer::<i32>().unwrap(), 2);
    assert_eq!(
        Vec::from_iter(checkpoint.directory.read_dir().unwrap().map(|entry| entry.unwrap().file_name())),
        ["notes.txt"]
    );
}
