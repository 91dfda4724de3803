//! Table input, atomic file output, paths and content fingerprints.
#![allow(clippy::disallowed_methods, reason = "all other writes go through this module")]

mod cache;
mod checkpoint;
mod guard;
mod kind;
mod output;
mod path;
mod record_file;
mod row;
mod sheet;
mod stamp;
mod temp_file;
mod workbook;

use std::path::Path;
use std::{fmt, io};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, de::DeserializeOwned};

pub(crate) use cache::{Cache, CacheEntry};
pub(crate) use checkpoint::Checkpoint;
pub(crate) use guard::Outputs;
pub(crate) use kind::OutputKind;
pub(crate) use output::{Output, OutputWriter, StagedOutput, commit, join_errors};
pub(crate) use path::{get_extension, is_video, resolve_path, sanitize_file_name, to_portable_path, to_relative_path};
pub(crate) use record_file::{RecordFile, RecordWriter};
pub(crate) use row::{SheetLimits, SheetRow, escape_formula, normalize_header};
pub(crate) use sheet::{Sheet, is_sheet};
pub(crate) use temp_file::remove_temp_files;
pub(crate) use workbook::is_workbook;

/// Reads a file of at most `max_mib` MiB, as UTF-8 or in the encoding of its byte-order mark.
pub(crate) fn read_text(path: &Path, max_mib: u64) -> Result<String> {
    check_file_size(path, max_mib)?;
    let bytes = std::fs::read(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !is_malformed && !text.contains('\0'),
        "the file is not UTF-8 text: save it as UTF-8, which Excel calls `CSV UTF-8`"
    );
    Ok(text.into_owned())
}

fn check_file_size(path: &Path, max_mib: u64) -> Result<()> {
    let metadata = path.metadata()?;
    ensure!(metadata.is_file(), "the path is not a regular file");
    ensure!(metadata.len() <= max_mib << 20, "the file exceeds the limit of {max_mib} MiB");
    Ok(())
}

/// A 64-bit FNV-1a hash. It is stored in files, so it must not depend on the version or the platform.
struct Fingerprint(u64);

impl Default for Fingerprint {
    fn default() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }
}

impl Fingerprint {
    fn from_file(path: &Path) -> io::Result<Self> {
        let mut fingerprint = Self::default();
        io::copy(&mut std::fs::File::open(path)?, &mut fingerprint)?;
        Ok(fingerprint)
    }

    fn update(&mut self, bytes: impl IntoIterator<Item = u8>) {
        self.0 = bytes.into_iter().fold(self.0, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    }
}

impl io::Write for Fingerprint {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes.iter().copied());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

pub(crate) fn compute_fingerprint(bytes: impl IntoIterator<Item = u8>) -> String {
    let mut fingerprint = Fingerprint::default();
    fingerprint.update(bytes);
    fingerprint.to_string()
}

/// Reads a JSON file written by morf. Fails if its `format` is greater than `max_format`.
pub(crate) fn read_versioned_json<T: DeserializeOwned>(path: &Path, max_format: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct FormatHeader {
        format: u32,
    }
    const PARSE_ERROR: &str = "the file is damaged, or is another kind of file";
    let text = read_text(path, 1024)
        .map_err(|error| if error.is::<std::io::Error>() { error } else { anyhow!(PARSE_ERROR) })?;
    let FormatHeader { format } = serde_json::from_str(&text).context(PARSE_ERROR)?;
    ensure!(
        format <= max_format,
        "a newer morf wrote it, in format {format}; this one reads up to {max_format}: update morf"
    );
    serde_json::from_str(&text).context(PARSE_ERROR)
}
