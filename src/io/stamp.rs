//! Stamps, by which morf recognises its own unmodified outputs: the file's kind and a fingerprint of its content.
//!
//! A stamp is an extended attribute, or a hidden sidecar file where the file system has none. Copies lose those, which
//! is harmless where a rerun writes the same bytes. HTML and ELAN files hold absolute paths, so they also embed their
//! stamp as a final comment.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Fingerprint, compute_fingerprint};

const COMMENT_START: &str = "<!-- morf stamp ";
const COMMENT_END: &str = " -->\n";

#[derive(Serialize, Deserialize)]
pub(super) struct Stamp {
    pub kind: String,
    /// The fingerprint of the file.
    pub content: String,
    pub origin: Option<Origin>,
}

/// The recording that a file describes.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Origin {
    /// Relative to the file's directory, so that a study can be moved as a whole.
    pub path: String,
    /// The fingerprint of the recording, unless it is unreadable.
    pub content: Option<String>,
}

impl Origin {
    /// Compares with the `stamped` origin of a file in `directory`. A moved recording is the same, but a copy is not.
    pub(super) fn is_same_recording(&self, stamped: &Self, directory: &Path) -> bool {
        let is_unchanged = self.content.is_none() || self.content == stamped.content;
        is_unchanged && (self.path == stamped.path || !directory.join(&stamped.path).exists())
    }
}

impl Stamp {
    /// The file's stamp, if it has one that matches its content.
    pub(super) fn read_valid(path: &Path) -> Option<Self> {
        Self::read_attached(path).or_else(|| Self::read_embedded(path))
    }

    fn read_attached(path: &Path) -> Option<Self> {
        let json = attribute::get(path).or_else(|| fs::read(get_sidecar_path(path)).ok())?;
        let stamp: Self = serde_json::from_slice(&json).ok()?;
        (Fingerprint::from_file(path).ok()?.to_string() == stamp.content).then_some(stamp)
    }

    fn read_embedded(path: &Path) -> Option<Self> {
        const MAX_FILE_MIB: u64 = 2048;
        let text = super::read_text(path, MAX_FILE_MIB).ok()?;
        let (content, json) = text.strip_suffix(COMMENT_END)?.rsplit_once(COMMENT_START)?;
        let stamp: Self = serde_json::from_str(json).ok()?;
        (compute_fingerprint(content.bytes()) == stamp.content).then_some(stamp)
    }

    /// An XML comment, which must not contain `--`.
    pub(super) fn to_comment(&self) -> serde_json::Result<String> {
        Ok(format!("{COMMENT_START}{}{COMMENT_END}", serde_json::to_string(self)?.replace('-', r"\u002d")))
    }

    /// Stamps the file `source`, which is about to be renamed to `target`.
    pub(super) fn attach(&self, source: &Path, target: &Path) -> io::Result<()> {
        let json = serde_json::to_vec(self)?;
        attribute::set(source, &json).or_else(|_| fs::write(get_sidecar_path(target), &json))
    }

    pub(super) fn remove_with_file(path: &Path) -> io::Result<()> {
        fs::remove_file(path)?;
        let sidecar_path = get_sidecar_path(path);
        if sidecar_path.exists() { fs::remove_file(sidecar_path) } else { Ok(()) }
    }
}

fn get_sidecar_path(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.morf", path.file_name().unwrap_or_default().display()))
}

#[cfg(unix)]
mod attribute {
    use super::*;

    const NAME: &str = "user.morf";

    pub(crate) fn get(path: &Path) -> Option<Vec<u8>> {
        xattr::get(path, NAME).ok()?
    }

    pub(crate) fn set(path: &Path, value: &[u8]) -> io::Result<()> {
        xattr::set(path, NAME, value)
    }
}

/// NTFS calls them alternate data streams.
#[cfg(windows)]
mod attribute {
    use super::*;

    fn get_stream_path(path: &Path) -> std::ffi::OsString {
        [path.as_os_str(), ":morf".as_ref()].into_iter().collect()
    }

    pub fn get(path: &Path) -> Option<Vec<u8>> {
        fs::read(get_stream_path(path)).ok()
    }

    pub fn set(path: &Path, value: &[u8]) -> io::Result<()> {
        fs::write(get_stream_path(path), value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sidecar_stamp_detects_modified_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("events.csv");
        fs::write(&path, "12").unwrap();
        let stamp = Stamp { kind: String::new(), content: compute_fingerprint(*b"12"), origin: None };
        // Setting an attribute on a missing source fails, which selects the sidecar.
        stamp.attach(&directory.path().join("missing/source"), &path).unwrap();
        assert!(Stamp::read_valid(&path).is_some());
        fs::write(&path, "14").unwrap();
        assert!(Stamp::read_valid(&path).is_none());
        Stamp::remove_with_file(&path).unwrap();
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
    }

    #[test]
    fn stamp_of_released_version_is_valid() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("a.csv"), "a").unwrap();
        let json =
            r#"{"kind":"a table of frames","content":"af63dc4c8601ec8c","origin":{"path":"a.mp4","content":null}}"#;
        fs::write(directory.path().join(".a.csv.morf"), json).unwrap();
        let stamp = Stamp::read_valid(&directory.path().join("a.csv")).unwrap();
        assert_eq!(serde_json::to_string(&stamp).unwrap(), json);
    }
}
