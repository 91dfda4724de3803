//! A sequence of records and a footer, written once and then read as a stream.
//!
//! Each record is a `u32` length and its postcard encoding. After the footer come its offset (`u64`) and an XXH3 checksum
//! (`u128`) of the file's key and of all preceding bytes. Integers are little-endian.

use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::SpooledTempFile;
use twox_hash::XxHash3_128;

use super::cache::hash_stream;
use super::temp_file::TempFile;

/// An anonymous file moves from memory to the temporary directory at this size.
const MAX_SPOOLED_BYTES: usize = 4 << 20;
const OFFSET_BYTES: u64 = 8;
const CHECKSUM_BYTES: u64 = 16;

trait Storage: Read + Write + Seek + Send {}

impl<T: Read + Write + Seek + Send> Storage for T {}

pub(crate) struct RecordWriter {
    storage: BufWriter<Box<dyn Storage>>,
    hasher: XxHash3_128,
    byte_count: u64,
    /// The temporary file and its final path, unless the file is anonymous.
    destination: Option<(TempFile, PathBuf)>,
}

pub(crate) struct RecordFile {
    storage: Box<dyn Storage>,
    footer_offset: u64,
}

fn create_hasher(key: u128) -> XxHash3_128 {
    let mut hasher = XxHash3_128::new();
    hasher.write(&key.to_le_bytes());
    hasher
}

impl RecordWriter {
    /// The file has no name, and vanishes with the process.
    pub(crate) fn create_anonymous() -> Self {
        Self::new(Box::new(SpooledTempFile::new(MAX_SPOOLED_BYTES)), 0, None)
    }

    pub(super) fn create(path: &Path, key: u128) -> Result<Self> {
        let directory = path.with_file_name("");
        fs::create_dir_all(&directory)?;
        let (temp_file, file) = TempFile::create_in(&directory)?;
        Ok(Self::new(Box::new(file), key, Some((temp_file, path.into()))))
    }

    fn new(storage: Box<dyn Storage>, key: u128, destination: Option<(TempFile, PathBuf)>) -> Self {
        Self { storage: BufWriter::new(storage), hasher: create_hasher(key), byte_count: 0, destination }
    }

    fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.write(bytes);
        self.byte_count += bytes.len() as u64;
        self.storage.write_all(bytes).with_context(|| self.format_error())
    }

    fn format_error(&self) -> String {
        let path = self.destination.as_ref().map_or_else(std::env::temp_dir, |(_, path)| path.with_file_name(""));
        format!("can't write intermediate results into {}", path.display())
    }

    pub(crate) fn push(&mut self, record: &impl Serialize) -> Result<()> {
        let bytes = postcard::to_vec(record)?;
        self.write_bytes(&u32::try_from(bytes.len())?.to_le_bytes())?;
        self.write_bytes(&bytes)
    }

    pub(crate) fn finish(mut self, footer: &impl Serialize) -> Result<RecordFile> {
        let footer_offset = self.byte_count;
        self.push(footer)?;
        self.write_bytes(&footer_offset.to_le_bytes())?;
        self.write_bytes(&self.hasher.finish_128().to_le_bytes())?;
        self.storage.flush().with_context(|| self.format_error())?;
        if let Some((temp_file, path)) = &self.destination {
            // If the directory has been removed meanwhile, the open file is still readable, and the entry is a miss.
            let _ = fs::rename(temp_file.path(), path);
        }
        Ok(RecordFile { storage: self.storage.into_parts().0, footer_offset })
    }
}

fn read_array<const N: usize>(source: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    source.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn read_record<T: DeserializeOwned>(source: &mut impl Read) -> Result<T> {
    let mut bytes = vec![0; u32::from_le_bytes(read_array(source)?) as usize];
    source.read_exact(&mut bytes)?;
    Ok(postcard::from_bytes(&bytes)?)
}

impl RecordFile {
    pub(super) fn open(path: &Path, key: u128) -> Result<Self> {
        let (mut file, mut hasher) = (File::open(path)?, create_hasher(key));
        let trailer_offset = file.metadata()?.len().saturating_sub(OFFSET_BYTES + CHECKSUM_BYTES);
        hash_stream((&file).take(trailer_offset + OFFSET_BYTES), &mut hasher)?;
        file.seek(SeekFrom::Start(trailer_offset))?;
        let footer_offset = u64::from_le_bytes(read_array(&mut file)?);
        ensure!(u128::from_le_bytes(read_array(&mut file)?) == hasher.finish_128(), "checksum mismatch");
        Ok(Self { storage: Box::new(file), footer_offset })
    }

    pub(crate) fn read_footer<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.storage.seek(SeekFrom::Start(self.footer_offset))?;
        read_record(&mut self.storage)
    }

    pub(crate) fn read_records<T: DeserializeOwned>(&mut self) -> Result<impl Iterator<Item = Result<T>>> {
        self.storage.rewind()?;
        let mut source = BufReader::new(&mut self.storage).take(self.footer_offset);
        Ok(std::iter::from_fn(move || (source.limit() > 0).then(|| read_record(&mut source))))
    }
}
