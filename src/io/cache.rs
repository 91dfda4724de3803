//! A content-addressed store of intermediate results.
//!
//! An entry's key covers its input files, its settings and the executable, whose hash stands for the revision of the
//! code and of the built-in networks. A missing, truncated or foreign entry is a miss.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_128;

use super::Checkpoint;
use super::record_file::{RecordFile, RecordWriter};

pub(super) const ENTRY_EXTENSION: &str = "entry";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Retention {
    /// `--cache-dir`: entries stay, and inputs are identified by content.
    Persistent,
    /// A checkpoint of one run: inputs are identified by file metadata, which costs no reading.
    UntilSuccess,
}

pub(crate) struct Cache {
    directory: PathBuf,
    retention: Retention,
    executable_hash: u128,
}

/// One entry of a cache, present or not.
pub(crate) struct CacheEntry {
    path: PathBuf,
    key: u128,
}

/// Feeds all bytes of `source` to the `hasher`.
pub(super) fn hash_stream(mut source: impl Read, hasher: &mut XxHash3_128) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while let byte_count @ 1.. = source.read(&mut buffer)? {
        hasher.write(&buffer[..byte_count]);
    }
    Ok(())
}

impl Cache {
    pub(crate) fn open_persistent(directory: &Path) -> Result<Self> {
        Self::new(directory.into(), Retention::Persistent)
    }

    pub(crate) fn open_checkpoint(checkpoint: &Checkpoint) -> Result<Self> {
        Self::new(checkpoint.directory.clone(), Retention::UntilSuccess)
    }

    fn new(directory: PathBuf, retention: Retention) -> Result<Self> {
        let mut cache = Self { directory, retention, executable_hash: 0 };
        cache.executable_hash =
            cache.hash_input(&std::env::current_exe()?).context("can't read morf's own executable")?;
        Ok(cache)
    }

    /// Identifies a file, or a directory by the names and the contents of its files.
    pub(crate) fn hash_input(&self, path: &Path) -> Result<u128> {
        let mut hasher = XxHash3_128::new();
        if !path.is_dir() {
            return self.hash_file(path, &mut hasher).map(|()| hasher.finish_128());
        }
        let mut names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
        names.sort();
        for name in names {
            hasher.write(name.as_encoded_bytes());
            // An unreadable file is an error only for the clips that need it.
            let _ = self.hash_file(&path.join(name), &mut hasher);
        }
        Ok(hasher.finish_128())
    }

    fn hash_file(&self, path: &Path, hasher: &mut XxHash3_128) -> Result<()> {
        let metadata = path.metadata()?;
        anyhow::ensure!(metadata.is_file(), "{} is not a regular file", path.display());
        hasher.write(&metadata.len().to_le_bytes());
        #[cfg(unix)]
        if self.retention == Retention::UntilSuccess {
            use std::os::unix::fs::MetadataExt;
            // Unlike the modification time, the change time can't be set back.
            let identity = (metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
            hasher.write(&postcard::to_vec(&identity)?);
            return Ok(());
        }
        Ok(hash_stream(File::open(path)?, hasher)?)
    }

    /// The entry for everything that affects a result: hashes of inputs, and settings.
    pub(crate) fn find_entry(&self, dependencies: &impl Serialize) -> Result<CacheEntry> {
        let key = XxHash3_128::oneshot(&serde_json::to_vec(&(self.executable_hash, dependencies))?);
        Ok(CacheEntry { path: self.directory.join(format!("{key:032x}.{ENTRY_EXTENSION}")), key })
    }
}

impl CacheEntry {
    pub(crate) fn open(&self) -> Option<RecordFile> {
        RecordFile::open(&self.path, self.key).ok()
    }

    pub(crate) fn create(&self) -> Result<RecordWriter> {
        RecordWriter::create(&self.path, self.key).with_context(|| format!("can't write {}", self.path.display()))
    }

    pub(crate) fn load<T: DeserializeOwned>(&self) -> Option<T> {
        self.open()?.read_footer().ok()
    }

    pub(crate) fn store(&self, value: &impl Serialize) -> Result<()> {
        self.create()?.finish(value).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modified_truncated_and_foreign_entries_are_misses() {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache::open_persistent(directory.path()).unwrap();
        let [entry, other_entry] = ["a", "b"].map(|setting| cache.find_entry(&setting).unwrap());
        entry.store(&[1.5_f32, 2.5]).unwrap();
        assert_eq!(entry.load(), Some([1.5_f32, 2.5]));

        let bytes = fs::read(&entry.path).unwrap();
        fs::write(&other_entry.path, &bytes).unwrap();
        assert!(other_entry.open().is_none());
        for length in 0..bytes.len() {
            let mut modified = bytes.clone();
            modified[length] ^= 1;
            for content in [&bytes[..length], &modified] {
                fs::write(&entry.path, content).unwrap();
                assert!(entry.open().is_none(), "byte {length}");
            }
        }
    }

    #[test]
    fn input_hash_covers_names_and_contents() {
        let directory = tempfile::tempdir().unwrap();
        let (cache, frames) = (Cache::open_persistent(directory.path()).unwrap(), tempfile::tempdir().unwrap());
        let hash_frames = |name: &str, content: &str| {
            fs::write(frames.path().join(name), content).unwrap();
            let hash = cache.hash_input(frames.path()).unwrap();
            fs::remove_file(frames.path().join(name)).unwrap();
            hash
        };
        let expected = hash_frames("1.png", "a");
        assert_eq!(hash_frames("1.png", "a"), expected);
        assert!(hash_frames("2.png", "a") != expected && hash_frames("1.png", "b") != expected);
    }
}
