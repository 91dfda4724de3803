//! The numbered image files in a directory.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::numbering::{NumberedName, Numbering, infer_numbering};
use super::{annotations::MAX_FRAME_NUMBER, is_system_file};
use crate::formatting::format_list;
use crate::io::get_extension;

const IMAGE_EXTENSIONS: [&str; 9] = ["jpg", "jpeg", "png", "bmp", "tif", "tiff", "pgm", "ppm", "pnm"];
const UNSUPPORTED_EXTENSIONS: [&str; 12] =
    ["avif", "cr2", "dcm", "dng", "exr", "gif", "heic", "heif", "jp2", "jxl", "nef", "webp"];

/// The frame files of a recording. File names are stored as patterns, to limit memory use for long recordings.
#[derive(Debug)]
pub struct FrameDirectory {
    path: PathBuf,
    patterns: Vec<FileNamePattern>,
    /// Frame number and pattern index, sorted by frame number; never empty.
    frames: Vec<(u64, usize)>,
    /// Numbered images that are not part of the frame sequence.
    unmatched_files: Vec<String>,
}

/// A file name of the form `{prefix}{number:0digit_count$}{suffix}`.
#[derive(Debug, PartialEq)]
struct FileNamePattern {
    prefix: String,
    digit_count: usize,
    suffix: String,
}

pub(crate) fn is_image(path: &Path) -> bool {
    IMAGE_EXTENSIONS.contains(&get_extension(path).as_str())
}

/// Lists the files in `directory` that have digits in their name and one of the `extensions`.
fn list_numbered_files(
    directory: &Path,
    extensions: &'static [&str],
) -> std::io::Result<impl Iterator<Item = NumberedName>> {
    let names =
        fs::read_dir(directory)?.filter_map(|entry| Some(entry.ok()?.file_name().to_string_lossy().into_owned()));
    Ok(names
        .filter(|name| !is_system_file(name) && extensions.contains(&get_extension(Path::new(name)).as_str()))
        .filter_map(NumberedName::new))
}

/// Returns the file name of an arbitrary frame in `directory`.
pub(crate) fn find_any_frame(directory: &Path) -> Option<String> {
    list_numbered_files(directory, &IMAGE_EXTENSIONS).ok()?.next().map(|name| name.text)
}

/// Whether `directory` has at least two numbered images. A single image may be a thumbnail in a directory of
/// recordings.
pub(crate) fn contains_frames(directory: &Path) -> bool {
    contains_more_frames_than(1, directory)
}

pub(crate) fn contains_more_frames_than(count: usize, directory: &Path) -> bool {
    [&IMAGE_EXTENSIONS[..], &UNSUPPORTED_EXTENSIONS]
        .into_iter()
        .any(|extensions| list_numbered_files(directory, extensions).is_ok_and(|mut names| names.nth(count).is_some()))
}

impl FrameDirectory {
    pub fn list(path: &Path) -> Result<Self> {
        let list_files = |extensions| {
            list_numbered_files(path, extensions).with_context(|| format!("can't list {}", path.display()))
        };
        let Numbering { frames, unmatched_files } = infer_numbering(list_files(&IMAGE_EXTENSIONS)?.collect());
        if frames.is_empty() {
            let unsupported =
                list_files(&UNSUPPORTED_EXTENSIONS)?.next().map(|name| get_extension(Path::new(&name.text)));
            let unsupported =
                unsupported.map_or(String::new(), |extension| format!("; its .{extension} images are unsupported"));
            bail!("{} holds no numbered JPEG, PNG, BMP, TIFF or PGM frames{unsupported}", path.display());
        }
        let mut directory = Self { path: path.to_owned(), patterns: Vec::new(), frames: Vec::new(), unmatched_files };
        for (name, digit_range) in frames {
            let pattern = FileNamePattern {
                prefix: name[..digit_range.start].into(),
                digit_count: digit_range.len(),
                suffix: name[digit_range.end..].into(),
            };
            let number = name[digit_range].parse().ok().filter(|&number| number <= MAX_FRAME_NUMBER);
            let number = number.with_context(|| format!("the number in {name} is too large for a frame number"))?;
            let index = directory.patterns.iter().take(16).position(|known| *known == pattern).unwrap_or_else(|| {
                directory.patterns.push(pattern);
                directory.patterns.len() - 1
            });
            directory.frames.push((number, index));
        }
        directory.frames.sort_unstable();
        if let Some(pair) = directory.frames.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            let mut names = [directory.format_file_name(pair[0]), directory.format_file_name(pair[1])];
            names.sort();
            bail!("{} and {} in {} are both frame {}", names[0], names[1], path.display(), pair[0].0);
        }
        Ok(directory)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn unmatched_files_warning(&self) -> Option<String> {
        let names = format_list(&self.unmatched_files, 1);
        (!self.unmatched_files.is_empty())
            .then(|| format!("skipped {names}: the name doesn't match the frame sequence"))
    }

    /// The median difference between consecutive frame numbers.
    pub fn median_step(&self) -> u64 {
        let mut steps: Vec<u64> = self.frames.windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
        steps.sort_unstable();
        steps.get(steps.len() / 2).copied().unwrap_or(1)
    }

    fn format_file_name(&self, (number, pattern): (u64, usize)) -> String {
        let FileNamePattern { prefix, digit_count, suffix } = &self.patterns[pattern];
        format!("{prefix}{number:0digit_count$}{suffix}")
    }

    /// Counts the frames with a number less than `number`.
    fn count_frames_before(&self, number: u64) -> usize {
        self.frames.partition_point(|frame| frame.0 < number)
    }

    pub fn first_frame(&self) -> u64 {
        self.frames[0].0
    }

    pub fn last_frame(&self) -> u64 {
        self.frames[self.frames.len() - 1].0
    }

    pub fn find_frame_from(&self, number: u64) -> Option<u64> {
        self.frames.get(self.count_frames_before(number)).map(|frame| frame.0)
    }

    /// Returns the path of frame `number`, or of the nearest preceding frame.
    pub fn find_file_at_or_before(&self, number: u64) -> PathBuf {
        self.path.join(self.format_file_name(self.frames[self.count_frames_before(number + 1).saturating_sub(1)]))
    }

    pub fn count_frames(&self, range: RangeInclusive<u64>) -> u64 {
        (self.count_frames_before(range.end() + 1) - self.count_frames_before(*range.start())) as u64
    }

    /// Returns the runs of missing frame numbers that overlap `range`.
    pub fn find_gaps(&self, range: RangeInclusive<u64>) -> impl Iterator<Item = RangeInclusive<u64>> {
        let gaps = self.frames.windows(2).map(|pair| pair[0].0 + 1..=pair[1].0 - 1);
        gaps.filter(move |gap| !gap.is_empty() && gap.start() <= range.end() && gap.end() >= range.start())
    }
}
