//! Files of spotted events, as `compare --against` and `trials --events` both read them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::recording_index::RecordingIndex;
use super::spot::RecordingJob;
use crate::dataset::{ListedEvent, RecordingReference, read_event_list};
use crate::evaluation::{Target, TrainingOverlap};
use crate::features::Shard;
use crate::io::{OutputKind, read_versioned_json};

/// The metadata of a `spot` run that the event rows don't contain. It is stored in `EVENTS.csv.json`.
#[derive(Serialize, Deserialize)]
pub(crate) struct SpotMetadata {
    pub format: u32,
    pub settings: String,
    pub shard: Option<Shard>,
    /// A fingerprint of the names of all recordings, of which a shard has a part.
    pub recording_list: String,
    pub target: Target,
    pub recordings: Vec<RecordingStatus>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RecordingStatus {
    #[serde(flatten)]
    pub reference: RecordingReference,
    pub error: Option<String>,
    pub trained_on: TrainingOverlap,
}

impl SpotMetadata {
    pub(crate) const KIND: OutputKind = OutputKind::json("the metadata of a list of events");
    pub(crate) const FORMAT: u32 = 1;

    pub(crate) fn get_path(events_path: &Path) -> PathBuf {
        events_path.with_added_extension("json")
    }

    /// Whether `compare` would score the rows differently without it.
    pub(crate) fn is_needed(&self) -> bool {
        let affects_score =
            |status: &RecordingStatus| status.error.is_some() || status.trained_on != TrainingOverlap::Unseen;
        self.shard.is_some() || self.target == Target::Units || self.recordings.iter().any(affects_score)
    }
}

pub(crate) struct EventFile {
    path: PathBuf,
    events: Vec<ListedEvent>,
    metadata: Option<SpotMetadata>,
}

/// The events and the status that the files list for one job.
#[derive(Clone, Default)]
pub(super) struct JobEvents<'a> {
    pub events: Vec<&'a ListedEvent>,
    pub status: Option<&'a RecordingStatus>,
}

pub(super) struct AssignedEvents<'a> {
    pub by_job: Vec<JobEvents<'a>>,
    /// The events of other recordings.
    pub unassigned: Vec<&'a ListedEvent>,
}

impl EventFile {
    /// Reads the files of one method, and refuses shards with different settings.
    pub(crate) fn read_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let files: Vec<Self> = paths.iter().map(|path| Self::read(path)).collect::<Result<_>>()?;
        let mut first_settings = HashMap::new();
        for (recording_list, _, settings) in list_shards(&files) {
            // The last item describes the recordings, and so differs between the runs of two datasets.
            let common_settings = settings.rsplit_once("; ").map_or(settings, |(common_settings, _)| common_settings);
            for (scope, value) in [(None, common_settings), (Some(recording_list), settings)] {
                let first = *first_settings.entry(scope).or_insert(value);
                ensure!(first == value, "the shards have mixed settings: `{first}` and `{value}`");
            }
        }
        Ok(files)
    }

    fn read(path: &Path) -> Result<Self> {
        let (mut events, metadata_path) = (read_event_list(path)?, SpotMetadata::get_path(path));
        let metadata =
            metadata_path.exists().then(|| read_versioned_json(&metadata_path, SpotMetadata::FORMAT)).transpose();
        let mut metadata: Option<SpotMetadata> =
            metadata.with_context(|| format!("can't read {}", metadata_path.display()))?;
        if let Some(SpotMetadata { recordings, target, .. }) = &mut metadata {
            for recording_path in recordings.iter_mut().filter_map(|status| status.reference.path.as_mut()) {
                *recording_path = path.with_file_name(&recording_path);
            }
            if *target == Target::Units {
                events.iter_mut().for_each(|event| event.class = None);
            }
        }
        Ok(Self { path: path.into(), events, metadata })
    }
}

/// Each shard in the `files`, after the recording list of its run if all files name theirs, and with its settings.
fn list_shards(files: &[EventFile]) -> impl Iterator<Item = (Option<&str>, Shard, &str)> {
    let has_all_metadata = files.iter().all(|file| file.metadata.is_some());
    files.iter().flat_map(move |EventFile { events, metadata, .. }| {
        let recording_list = metadata.as_ref().filter(|_| has_all_metadata).map(|metadata| &*metadata.recording_list);
        let from_rows = events.iter().filter_map(|event| Some((Shard::from_cell(&event.shard)?, &*event.settings)));
        let from_metadata = metadata.iter().filter_map(|metadata| Some((metadata.shard?, &*metadata.settings)));
        from_rows.chain(from_metadata).map(move |(shard, settings)| (recording_list, shard, settings))
    })
}

/// A missing shard's expressions would all count as missed.
pub(super) fn require_all_shards(files: &[EventFile]) -> Result<()> {
    let mut runs = BTreeMap::<_, BTreeSet<usize>>::new();
    for (recording_list, shard, _) in list_shards(files) {
        runs.entry((recording_list, shard.count)).or_default().insert(shard.number);
    }
    // Without its metadata, a shard that has no events has no shard number.
    let unnumbered_count = files.iter().filter(|file| file.events.is_empty() && file.metadata.is_none()).count();
    for ((_, shard_count), numbers) in runs {
        let present_count = numbers.len() + unnumbered_count;
        ensure!(
            present_count >= shard_count,
            "missing shards: the events were spotted in {shard_count}, and these files are {present_count} of them"
        );
    }
    Ok(())
}

/// Assigns each event to its job. A row that is repeated in its file counts once.
pub(super) fn assign_events<'a>(files: &'a [EventFile], jobs: &[RecordingJob]) -> Result<AssignedEvents<'a>> {
    let (index, mut first_rows) = (RecordingIndex::new(jobs), HashMap::new());
    let mut assigned = AssignedEvents { by_job: vec![JobEvents::default(); jobs.len()], unassigned: Vec::new() };
    for (file_index, file) in files.iter().enumerate() {
        let statuses = Vec::from_iter(file.metadata.iter().flat_map(|metadata| &metadata.recordings));
        let references = file.events.iter().map(|event| &event.recording);
        let job_indices = index.resolve(references.chain(statuses.iter().map(|status| &status.reference)));
        let job_indices = job_indices.with_context(|| format!("can't use {}", file.path.display()))?;
        for status in statuses {
            job_indices.get(&status.reference).into_iter().for_each(|&job| assigned.by_job[job].status = Some(status));
        }
        for event in &file.events {
            let Some(&job) = job_indices.get(&event.recording) else {
                assigned.unassigned.push(event);
                continue;
            };
            let times_s = event.times_s.map(|time| time.map(f64::to_bits));
            let key = (job, event.recording.person, &event.annotations, times_s, &event.coding);
            let &mut (first_file_index, first) = first_rows.entry(key).or_insert((file_index, event));
            if std::ptr::eq(first, event) {
                assigned.by_job[job].events.push(event);
                continue;
            }
            let get_attributes = |event: &'a ListedEvent| (event.decision, event.kind, event.is_speech, &event.class);
            let conflict = match first_file_index == file_index {
                true if get_attributes(first) == get_attributes(event) => continue,
                true => "the rows disagree",
                false => "two files of events hold it",
            };
            bail!("{}: the event is listed twice, first in {}, and {conflict}", event.origin, first.origin);
        }
    }
    Ok(assigned)
}
