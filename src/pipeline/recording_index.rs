//! Matches the recordings that a table of events refers to with those of the current run, also after a move.
//!
//! Content decides where it is known. Among the remaining candidates, the longest common path suffix wins, in both
//! directions: a reference gets at most one recording, and a face at most one listed path.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::spot::RecordingJob;
use crate::dataset::{ClipId, RecordingReference, compute_recording_fingerprint, normalize_name};
use crate::io::resolve_path;

type JobIndices = BTreeSet<usize>;

pub(super) struct RecordingIndex<'a> {
    jobs: &'a [RecordingJob<'a>],
    by_path: HashMap<&'a Path, JobIndices>,
    by_name: HashMap<String, JobIndices>,
    by_fingerprint: HashMap<&'a str, JobIndices>,
}

fn count_common_suffix(lhs: &Path, rhs: &Path) -> usize {
    lhs.iter().rev().zip(rhs.iter().rev()).take_while(|(lhs, rhs)| lhs.eq_ignore_ascii_case(rhs)).count()
}

impl<'a> RecordingIndex<'a> {
    pub(super) fn new(jobs: &'a [RecordingJob]) -> Self {
        let mut index = Self { jobs, by_path: HashMap::new(), by_name: HashMap::new(), by_fingerprint: HashMap::new() };
        for (job_index, job @ RecordingJob { name, sample, real_path, .. }) in jobs.iter().enumerate() {
            index.by_path.entry(real_path).or_default().insert(job_index);
            let file_names = [sample.path.file_name(), sample.path.file_stem()].into_iter().flatten();
            for name in file_names.map(|name| name.to_string_lossy()).chain([name.into(), (&sample.id.clip).into()]) {
                index.by_name.entry(normalize_name(&name)).or_default().insert(job_index);
            }
            if let Some(fingerprint) = job.fingerprint() {
                index.by_fingerprint.entry(fingerprint).or_default().insert(job_index);
            }
        }
        index
    }

    /// The job of each of one file's `references`. References to other recordings are omitted.
    pub(super) fn resolve<'r>(
        &self,
        references: impl IntoIterator<Item = &'r RecordingReference>,
    ) -> Result<BTreeMap<&'r RecordingReference, usize>> {
        let mut matches = Vec::new();
        for reference in BTreeSet::from_iter(references) {
            matches.extend(self.find_job(reference)?.map(|job| (self.compute_rank(reference, job), job, reference)));
        }
        matches.sort_by_key(|&(rank, ..)| std::cmp::Reverse(rank));
        let (mut best_paths, mut resolved) = (HashMap::new(), BTreeMap::new());
        for (rank, job, reference) in matches {
            if let Some(path) = reference.path.as_deref().map(resolve_path) {
                let (best_rank, best_path) = best_paths.entry((job, reference.person)).or_insert((rank, path.clone()));
                if path != *best_path {
                    ensure!(
                        rank < *best_rank || reference.fingerprint.is_some(),
                        "{} and {} both match {}: correct the `path` column",
                        best_path.display(),
                        path.display(),
                        self.jobs[job].sample.path.display()
                    );
                    continue;
                }
            }
            resolved.insert(reference, job);
        }
        Ok(resolved)
    }

    fn find_job(&self, reference: &RecordingReference) -> Result<Option<usize>> {
        let mut candidates = self.find_candidates(reference)?;
        candidates
            .retain(|&job| reference.person.zip(self.jobs[job].sample.person).is_none_or(|(lhs, rhs)| lhs == rhs));
        let get_priority = |job: usize| (self.compute_rank(reference, job), self.may_be_subject(reference, job));
        let best_priority = candidates.iter().map(|&job| get_priority(job)).max();
        match Vec::from_iter(candidates.into_iter().filter(|&job| Some(get_priority(job)) == best_priority))[..] {
            [] => Ok(None),
            [job] => Ok(Some(job)),
            [first, second, ..] => {
                let [first, second] = [first, second].map(|job| &self.jobs[job]);
                let column = if first.real_path == second.real_path { "person" } else { "subject" };
                bail!("{} may be {} or {}: add a `{column}` column", reference.describe(), first.name, second.name)
            }
        }
    }

    fn find_candidates(&self, reference: &RecordingReference) -> Result<JobIndices> {
        let Some(path) = &reference.path else { return Ok(self.find_by_name(&reference.name, reference)) };
        let path_matches = self.by_path.get(resolve_path(path).as_path()).cloned();
        let mut name_matches = self.find_by_name(&path.file_name().unwrap_or_default().to_string_lossy(), reference);
        if let Some(jobs) = path_matches.as_ref().filter(|_| reference.fingerprint.is_none()) {
            return Ok(jobs.clone());
        }
        let Some(fingerprint) = reference.fingerprint.clone().or_else(|| compute_recording_fingerprint(path)) else {
            if name_matches.is_empty() {
                return Ok(self.find_by_name(&reference.name, reference));
            }
            name_matches.retain(|&job| !self.has_better_match_on_disk(path, job));
            return Ok(name_matches);
        };
        if let Some(jobs) = self.by_fingerprint.get(fingerprint.as_str()) {
            return Ok(jobs.clone());
        }
        let is_unreadable = |job: &usize| self.jobs[*job].fingerprint().is_none();
        ensure!(
            path_matches.iter().flatten().all(is_unreadable),
            "{} has changed since its events were spotted; run `spot` again, or delete the `fingerprint` column if \
             the frames are the same",
            path.display()
        );
        Ok(name_matches.into_iter().filter(is_unreadable).collect())
    }

    fn find_by_name(&self, name: &str, reference: &RecordingReference) -> JobIndices {
        let jobs = self.by_name.get(&normalize_name(name)).into_iter().flatten().copied();
        jobs.filter(|&job| self.may_be_subject(reference, job)).collect()
    }

    fn may_be_subject(&self, RecordingReference { subject, .. }: &RecordingReference, job: usize) -> bool {
        let id = &self.jobs[job].sample.id;
        subject.is_empty() || id.subject.is_empty() || id.may_be_same_person(&ClipId::new("", subject, ""))
    }

    /// The number of trailing path components that agree. An identical path ranks above any other.
    fn compute_rank(&self, reference: &RecordingReference, job: usize) -> usize {
        let RecordingJob { sample, real_path: job_path, .. } = &self.jobs[job];
        match reference.path.as_deref().map(resolve_path) {
            None => 0,
            Some(path) if path == *job_path => usize::MAX,
            Some(path) => count_common_suffix(&path, job_path).max(count_common_suffix(&path, &sample.path)),
        }
    }

    /// Whether a missing `path` has moved to a file beside the job's, one that this run doesn't list.
    fn has_better_match_on_disk(&self, path: &Path, job: usize) -> bool {
        let (path, job_path) = (resolve_path(path), &self.jobs[job].real_path);
        let components = Vec::from_iter(&path);
        let starts = 1..components.len().saturating_sub(count_common_suffix(&path, job_path));
        let mut suffixes = starts.map(|start| PathBuf::from_iter(&components[start..]));
        suffixes.any(|suffix| job_path.ancestors().any(|ancestor| ancestor.join(&suffix).exists()))
    }
}
