//! Groups the input rows into one uniquely named job for each recording and face, independent of input order.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::dataset::{Dataset, Layout, Sample, compute_recording_fingerprint};
use crate::io::resolve_path;

/// One face in one recording.
pub(crate) struct RecordingJob<'lhs> {
    /// The whole recording. It has the ID of its first row, except in a long-video dataset.
    pub sample: Sample,
    /// Unique among the jobs; used in output file names.
    pub name: String,

    pub(super) real_path: PathBuf,
    fingerprint: OnceLock<Option<String>>,
    /// The rows of this recording that the task includes, and those that it excludes.
    pub(super) rows: Vec<&'lhs Sample>,
    pub(super) excluded_rows: Vec<&'lhs Sample>,
}

/// Returns the jobs sorted by path.
pub(crate) fn create_jobs(datasets: &[Dataset]) -> Vec<RecordingJob<'_>> {
    let mut recordings = BTreeMap::<_, (Vec<&Sample>, Vec<&Sample>)>::new();
    for dataset in datasets {
        for row in dataset.samples.iter().chain(&dataset.empty_recordings) {
            recordings.entry((resolve_path(&row.path), row.person)).or_default().0.push(row);
        }
        for row in &dataset.excluded {
            recordings.entry((resolve_path(&row.path), row.person)).or_default().1.push(row);
        }
    }
    let create_job = |((path, _), (rows, excluded_rows))| RecordingJob::new(path, rows, excluded_rows);
    let mut jobs: Vec<RecordingJob> = recordings.into_iter().filter_map(create_job).collect();
    for faces in jobs.chunk_by_mut(|lhs, rhs| lhs.real_path == rhs.real_path).filter(|faces| faces.len() > 1) {
        for job in faces {
            job.name += &job.sample.person.map(|person| format!("_person{person}")).unwrap_or_default();
        }
    }
    disambiguate_names(&mut jobs);
    jobs
}

impl<'lhs> RecordingJob<'lhs> {
    fn new(real_path: PathBuf, rows: Vec<&'lhs Sample>, excluded_rows: Vec<&'lhs Sample>) -> Option<Self> {
        // A sheet row has more metadata than a standalone path, so it takes precedence.
        let is_standalone = |row: &Sample| row.layout == Layout::RECORDING;
        let first = rows.iter().min_by_key(|row| (is_standalone(row), row.id.subject.is_empty(), row.id.key()))?;
        let (mut sample, name) = (Sample { error: None, ..(*first).clone() }, first.recording_name());
        if sample.layout.is_long {
            // An error in the first expression's row doesn't invalidate the recording.
            (sample.id.clip, sample.origin) = (name.clone(), String::new());
        } else if let Some(invalid_row) = rows.iter().find(|row| row.error.is_some()) {
            (sample.error, sample.origin) = (invalid_row.error.clone(), invalid_row.origin.clone());
        }
        let mut frame_rates: Vec<f64> =
            rows.iter().filter(|row| is_standalone(row) == is_standalone(first)).filter_map(|row| row.fps).collect();
        frame_rates.sort_by(f64::total_cmp);
        frame_rates.dedup();
        if let [lower_fps, higher_fps, ..] = frame_rates[..] {
            sample.reject(format!("it is listed with {lower_fps} fps and also with {higher_fps}"));
        }
        sample.fps = frame_rates.first().copied();
        let mut neutrals = rows.iter().filter_map(|row| row.neutral.clone());
        sample.neutral = neutrals.next();
        if let Some(other) = neutrals.find(|other| Some(other) != sample.neutral.as_ref()) {
            sample.reject(format!("its rows name more than one neutral, such as {other}"));
        }
        Some(Self { sample, name, real_path, fingerprint: OnceLock::new(), rows, excluded_rows })
    }

    /// Whether a sheet lists the recording. A standalone path has no annotations.
    pub(super) fn is_annotated(&self) -> bool {
        self.sample.layout != Layout::RECORDING || !self.excluded_rows.is_empty()
    }

    /// The source of the neutral face.
    pub(crate) fn format_neutral_source(&self) -> String {
        self.sample.neutral.as_ref().map_or("found".into(), |neutral| neutral.to_string())
    }

    /// The content fingerprint, or `None` if the recording is unreadable.
    pub(crate) fn fingerprint(&self) -> Option<&str> {
        self.fingerprint.get_or_init(|| compute_recording_fingerprint(&self.sample.path)).as_deref()
    }

    /// The fingerprint, with the face that was requested.
    pub(crate) fn identity(&self) -> Option<String> {
        let fingerprint = self.fingerprint()?;
        Some(self.sample.person.map_or(fingerprint.into(), |person| format!("{fingerprint}, person {person}")))
    }
}

/// Prefixes duplicate names with their directories below the common ancestor, as in `anna_day1_take1`. Duplicates in
/// one directory keep their extensions.
fn disambiguate_names(jobs: &mut [RecordingJob]) {
    for duplicates in group_duplicate_names(jobs) {
        let directories: Vec<PathBuf> = duplicates.iter().map(|&job| get_parent_directory(&jobs[job].sample)).collect();
        let common_ancestor = directories[0]
            .ancestors()
            .find(|ancestor| directories.iter().all(|directory| directory.starts_with(ancestor)));
        for (&job, directory) in duplicates.iter().zip(&directories) {
            let components = directory.iter().skip(common_ancestor.map_or(0, |path| path.iter().count()));
            jobs[job].name =
                components.map(|component| format!("{}_", component.display())).collect::<String>() + &jobs[job].name;
        }
    }
    for job in group_duplicate_names(jobs).concat() {
        let extension = jobs[job].sample.path.extension().map(|extension| format!(".{}", extension.display()));
        jobs[job].name += &extension.unwrap_or_default();
    }
    // The remaining duplicates differ only in letter case or in the origin of their underscores.
    let mut used_names = HashSet::new();
    for job in jobs {
        let base_name = job.name.clone();
        for number in 2.. {
            if used_names.insert(job.name.to_lowercase()) {
                break;
            }
            job.name = format!("{base_name}-{number}");
        }
    }
}

/// Doesn't resolve a symlink to a video, whose target may be in a content-addressed store.
fn get_parent_directory(sample: &Sample) -> PathBuf {
    resolve_path(&if sample.path.is_dir() { sample.path.join("..") } else { sample.path.with_file_name(".") })
}

fn group_duplicate_names(jobs: &[RecordingJob]) -> Vec<Vec<usize>> {
    let mut groups = HashMap::<String, Vec<usize>>::new();
    jobs.iter().enumerate().for_each(|(index, job)| groups.entry(job.name.to_lowercase()).or_default().push(index));
    groups.into_values().filter(|group| group.len() > 1).collect()
}
