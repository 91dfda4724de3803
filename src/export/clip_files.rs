//! Exports each clip's crops and motion fields, as training data for external models.
//!
//! All files are staged until the run ends, and then committed with their index. So even after a failure, an index and
//! the files that it lists are from the same run.

use std::collections::{HashMap, HashSet};
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use anyhow::{Error, Result};
use image::{GrayImage, ImageFormat};

use crate::dataset::{ClipId, Dataset, PersonKey};
use crate::descriptor::{Collector, Description, create_collector};
use crate::face::{Crop, CropSink, Resolution};
use crate::features::{Row, Shard};
use crate::frames::Span;
use crate::imgproc::{Field, Plane, Size};
use crate::io::{
    Output, OutputKind, Outputs, StagedOutput, commit, escape_formula, join_errors, resolve_path, sanitize_file_name,
};

const INDEX_KIND: OutputKind = OutputKind::csv("an index");

#[derive(Default)]
pub(crate) struct ExportOptions {
    pub motion_directory: Option<PathBuf>,
    pub crop_directory: Option<PathBuf>,
    /// Exports every frame from the onset to the offset, instead of only the onset and the apex.
    pub all_frames: bool,
}

pub(crate) struct ClipExports<'a> {
    options: ExportOptions,
    outputs: &'a Outputs,
    motion_index: Option<Output>,
    crops_index: Option<Output>,
    /// The canonical ID of each subject, from the whole dataset, so that all shards agree on it.
    canonical_ids: HashMap<PersonKey, ClipId>,
    /// Whether subject names need a dataset prefix to be unique.
    has_multiple_datasets: bool,
    /// The same for every clip.
    field_names: OnceLock<Vec<String>>,
    /// By clip. A later attempt at a clip replaces an earlier one.
    staged: Mutex<HashMap<String, Vec<StagedOutput>>>,
    /// The first write error. It is not specific to a clip, so it stops all writing and [`ClipExports::finish`] returns
    /// it.
    write_error: OnceLock<Error>,
}

/// Stages one clip's crops as they stream by, and then its motion.
struct ClipExporter<'a> {
    exports: &'a ClipExports<'a>,
    stem: String,
    span: Span,
    staged: Vec<StagedOutput>,
}

impl<'a> ClipExports<'a> {
    /// Each `shard` has an index of its own.
    pub(crate) fn reserve(
        options: ExportOptions,
        dataset: &Dataset,
        shard: Option<Shard>,
        outputs: &'a Outputs,
    ) -> Result<Self> {
        let ids = || dataset.samples.iter().map(|sample| &sample.id);
        let mut exports = Self {
            canonical_ids: ids().rev().map(|id| (id.person_key(), id.clone())).collect(),
            has_multiple_datasets: ids().any(|id| id.dataset != dataset.samples[0].id.dataset),
            options,
            outputs,
            motion_index: None,
            crops_index: None,
            field_names: OnceLock::new(),
            staged: Mutex::default(),
            write_error: OnceLock::new(),
        };
        let ExportOptions { motion_directory, crop_directory, .. } = &exports.options;
        for id in ids() {
            let stem = exports.format_stem(id);
            let field_directories = motion_directory.iter().map(|directory| directory.join(&stem).with_file_name(""));
            let mut directories = field_directories.chain(crop_directory.iter().map(|directory| directory.join(&stem)));
            directories.try_for_each(|directory| outputs.check_directory(&directory))?;
        }
        let name = shard.map_or("index.csv".into(), |shard| format!("index-{}.csv", shard.number));
        let reserve_index = |directory: &Option<PathBuf>| {
            outputs.reserve_optional(&directory.as_ref().map(|directory| directory.join(&name)), INDEX_KIND)
        };
        (exports.motion_index, exports.crops_index) =
            (reserve_index(motion_directory)?, reserve_index(crop_directory)?);
        Ok(exports)
    }

    /// A unique subject name, for subject-wise splits.
    fn format_subject(&self, id: &ClipId) -> String {
        let ClipId { dataset, subject, .. } = &self.canonical_ids[&id.person_key()];
        if self.has_multiple_datasets && !subject.is_empty() { format!("{dataset}/{subject}") } else { subject.clone() }
    }

    /// `subject/clip`, relative to an output directory.
    fn format_stem(&self, id: &ClipId) -> String {
        let dataset = if self.has_multiple_datasets { &id.dataset } else { "" };
        let parts = [dataset, &self.canonical_ids[&id.person_key()].subject, &id.clip];
        parts.into_iter().filter(|part| !part.is_empty()).map(sanitize_file_name).collect::<Vec<_>>().join("/")
    }

    pub(crate) fn create_exporter(&self, id: &ClipId, span: Span) -> Box<dyn Collector + '_> {
        let exporter = ClipExporter { exports: self, stem: self.format_stem(id), span, staged: Vec::new() };
        create_collector(exporter, |exporter, _, _, description| {
            exporter.finish(description);
            Ok(Vec::new())
        })
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.options.motion_directory.is_some() || self.options.crop_directory.is_some()
    }

    /// Commits the files of `rows`, the indexes and the `features`.
    pub(crate) fn finish(mut self, rows: &[Row], features: [StagedOutput; 2]) -> Result<()> {
        let commit_exports = |exports: &mut Self| {
            let files = exports.stage_all(rows)?;
            let current_paths: HashSet<PathBuf> = files.iter().map(|file| file.path().into()).collect();
            commit(files)?;
            rows.iter().try_for_each(|row| exports.remove_stale_crops(&row.id, &current_paths))
        };
        join_errors([commit(features), commit_exports(&mut self)])
    }

    fn stage_all(&mut self, rows: &[Row]) -> Result<Vec<StagedOutput>> {
        self.write_error.take().map_or(Ok(()), Err)?;
        let mut staged = std::mem::take(self.staged.get_mut().expect("inserting doesn't panic"));
        let mut files: Vec<StagedOutput> =
            rows.iter().filter_map(|row| staged.remove(&self.format_stem(&row.id))).flatten().collect();
        if let Some(index) = &self.motion_index {
            let names = self.field_names.get().map_or(&[][..], Vec::as_slice);
            let columns = names.iter().map(|name| format!("{name}_file")).collect();
            let list_files = |stem: String, _| names.iter().map(|name| format!("{stem}_{name}.npy")).collect();
            files.push(self.stage_index(index, rows, columns, list_files)?);
        }
        if let Some(index) = &self.crops_index {
            let columns = ["onset_file", "apex_file", "folder"].map(String::from).into();
            let list_files = |stem: String, [onset, apex, _]: [u64; 3]| {
                let [onset, apex] = [onset, apex].map(|number| format!("{stem}/{}", format_frame_name(number)));
                vec![onset, apex, stem]
            };
            files.push(self.stage_index(index, rows, columns, list_files)?);
        }
        Ok(files)
    }

    fn stage_index(
        &self,
        index: &Output,
        rows: &[Row],
        columns: Vec<String>,
        list_files: impl Fn(String, [u64; 3]) -> Vec<String>,
    ) -> Result<StagedOutput> {
        index.stage(|file| {
            let mut csv = csv::Writer::from_writer(file);
            csv.serialize((["dataset", "subject", "clip", "label", "units", "onset", "apex", "offset"], columns))?;
            for Row { id, label, units, frames, .. } in rows {
                let (subject, frames) = (self.format_subject(id), frames.unwrap_or_default());
                let names =
                    [&id.dataset, &subject, &id.clip, label, units.as_deref().unwrap_or_default()].map(escape_formula);
                // A `./` prefix escapes a name that resembles a spreadsheet formula, and keeps it a valid path.
                let escape_path = |file: String| if escape_formula(&file) == file { file } else { format!("./{file}") };
                let paths = Vec::from_iter(list_files(self.format_stem(id), frames).into_iter().map(escape_path));
                csv.serialize((names, frames, paths))?;
            }
            Ok(csv.flush()?)
        })
    }

    /// Removes the crops of an earlier run that are not in `current_paths`, which a data loader would otherwise list.
    fn remove_stale_crops(&self, id: &ClipId, current_paths: &HashSet<PathBuf>) -> Result<()> {
        let Some(crops) = &self.options.crop_directory else { return Ok(()) };
        for entry in std::fs::read_dir(resolve_path(&crops.join(self.format_stem(id))))? {
            let path = entry?.path();
            let number = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            if number.is_some_and(|number| path.ends_with(format_frame_name(number))) && !current_paths.contains(&path)
            {
                self.outputs.remove_stale(&path, OutputKind::IMAGE)?;
            }
        }
        Ok(())
    }
}

impl ClipExporter<'_> {
    fn stage(&mut self, path: &Path, kind: OutputKind, encode: impl FnOnce() -> Result<Vec<u8>>) {
        let ClipExports { outputs, write_error, .. } = self.exports;
        if write_error.get().is_some() {
            return;
        }
        match outputs.check_output(path, kind).and_then(|output| output.stage(|file| Ok(file.write_all(&encode()?)?))) {
            Ok(staged) => self.staged.push(staged),
            Err(error) => drop(write_error.set(error)),
        }
    }

    fn finish(mut self, Description { pairs, displacements, .. }: &Description) {
        let ClipExports { options, field_names, staged, .. } = self.exports;
        let pairs = pairs.iter().map(|(level, pair)| (format!("l{level}"), pair));
        let fields: Vec<_> =
            pairs.chain(displacements.iter().map(|(name, field)| ((*name).to_owned(), field))).collect();
        if let Some(directory) = &options.motion_directory {
            for (name, field) in &fields {
                self.stage(&directory.join(format!("{}_{name}.npy", self.stem)), OutputKind::ARRAY, || {
                    Ok(encode_npy(field))
                });
            }
        }
        field_names.get_or_init(|| fields.into_iter().map(|(name, _)| name).collect());
        staged.lock().expect("inserting doesn't panic").insert(self.stem, self.staged);
    }
}

/// Zero-padded, so that the names sort in frame order.
fn format_frame_name(number: u64) -> String {
    format!("{number:08}.png")
}

/// Float32, of shape (2, height, width), the x part first.
fn encode_npy(field: &Field) -> Vec<u8> {
    let Size { width, height } = field.size();
    // Version 1.0 of the format. With 118 bytes of header, the values start at a multiple of 64.
    let header =
        format!("{:<117}\n", format!("{{'descr': '<f4', 'fortran_order': False, 'shape': (2, {height}, {width}), }}"));
    let values = field.x.pixels().iter().chain(field.y.pixels()).flat_map(|value| value.to_le_bytes());
    b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(header.bytes()).chain(values).collect()
}

fn encode_png(crop: &Plane) -> Result<Vec<u8>> {
    let (size, mut file) = (crop.size(), Cursor::new(Vec::new()));
    let get_pixel = |x: u32, y: u32| [crop.at(x as usize, y as usize).round() as u8].into();
    GrayImage::from_fn(size.width as u32, size.height as u32, get_pixel).write_to(&mut file, ImageFormat::Png)?;
    Ok(file.into_inner())
}

impl CropSink for ClipExporter<'_> {
    fn resolution(&self) -> Option<Resolution> {
        self.exports.options.crop_directory.as_ref().map(|_| Resolution::Full)
    }

    fn last_frame(&self) -> u64 {
        if self.exports.options.all_frames { self.span.offset } else { self.span.apex }
    }

    fn requests_frame(&self, number: u64) -> bool {
        self.requires_frame(number)
            || (self.exports.options.all_frames && (self.span.onset..=self.span.offset).contains(&number))
    }

    fn requires_frame(&self, number: u64) -> bool {
        number == self.span.onset || number == self.span.apex
    }

    fn push(&mut self, crop: &Crop) -> Result<()> {
        let Some(directory) = &self.exports.options.crop_directory else { return Ok(()) };
        self.stage(&directory.join(&self.stem).join(format_frame_name(crop.number)), OutputKind::IMAGE, || {
            encode_png(&crop.image.full)
        });
        Ok(())
    }
}
