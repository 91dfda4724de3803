//! Identifies a clip by recording content and frame range, independently of file names, links and copies.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::{FrameDirectory, FrameSource};
use crate::io::compute_fingerprint;

/// A file's fingerprint covers its length, and this many bytes at each of three offsets.
const BLOCK_BYTES: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClipFingerprint {
    /// From [`FrameSource::compute_fingerprint`].
    pub recording: String,
    /// The face index, if specified. It distinguishes two people in the same frames.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<NonZeroUsize>,
    pub first: u64,
    pub last: u64,
}

fn read_content_sample(path: &Path) -> Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut bytes = Vec::from(length.to_le_bytes());
    for quarter in 1..=3 {
        file.seek(SeekFrom::Start(length / 4 * quarter))?;
        (&file).take(BLOCK_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// [`FrameSource::compute_fingerprint`] of a file or a directory of frames, unless it is unreadable.
pub(crate) fn compute_recording_fingerprint(path: &Path) -> Option<String> {
    let source = match path.is_file() {
        true => FrameSource::Video(path.into()),
        false => FrameSource::Directory(FrameDirectory::list(path).ok()?.into()),
    };
    source.compute_fingerprint().ok()
}

impl FrameSource {
    /// Hashes the content. Placeholder files have identical content, so their path is hashed instead.
    pub fn compute_fingerprint(&self) -> Result<String> {
        let content = match self {
            Self::Video(path) => Some(read_content_sample(path)?).filter(|bytes| bytes.len() as u64 > BLOCK_BYTES),
            Self::Memory(_) => None,
            Self::Directory(directory) => {
                let numbers = [
                    directory.first_frame(),
                    directory.first_frame().midpoint(directory.last_frame()),
                    directory.last_frame(),
                ];
                let [first, middle, last] = numbers
                    .map(|number| read_content_sample(&directory.find_file_at_or_before(number)).unwrap_or_default());
                (first != middle || middle != last).then(|| [first, middle, last].concat())
            }
        };
        content.map_or_else(|| self.compute_path_fingerprint(), |content| Ok(compute_fingerprint(content)))
    }

    /// Hashes the canonical path.
    pub fn compute_path_fingerprint(&self) -> Result<String> {
        let path = match self {
            Self::Video(path) => path,
            Self::Directory(directory) => directory.path(),
            Self::Memory(_) => bail!("frames in memory have no path"),
        };
        Ok(compute_fingerprint(path.canonicalize()?.into_os_string().into_encoded_bytes()))
    }
}
