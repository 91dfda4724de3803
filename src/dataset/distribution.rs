//! Joins the clips found on disk with the rows of their coding sheet.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::coding_sheet::{CodingSheet, SheetEntry};
use super::corpus::{CORPORA, MatchedClip};
use super::{Camera, ClipId, Dataset, Diagnostic, Layout, OpenOptions, Sample, Severity, Task, sheet_search};

/// The clips under one root directory in one layout.
pub(crate) struct Distribution {
    pub layout: Layout,
    /// Never empty.
    clips: Vec<MatchedClip>,
}

impl Distribution {
    pub(crate) fn new(clips: Vec<MatchedClip>) -> Self {
        Self { layout: (clips[0].scheme.detect_layout)(&clips), clips }
    }

    /// All clips share this clip's corpus, directory scheme, camera and root.
    pub(crate) fn first_clip(&self) -> &MatchedClip {
        &self.clips[0]
    }

    /// The camera, if the corpus has more than one.
    pub(crate) fn camera(&self) -> Option<Camera> {
        self.first_clip().corpus.has_several_cameras().then_some(self.first_clip().camera)
    }

    /// Among several distributions, the one with the lowest rank is selected.
    pub(crate) fn preference_rank(&self) -> Option<usize> {
        CORPORA.iter().flat_map(|corpus| corpus.layouts).position(|layout| *layout == self.layout)
    }

    /// Builds a dataset from the samples at or under `input_path`.
    pub(crate) fn build_dataset(
        &self,
        input_path: &Path,
        tables: &[PathBuf],
        options: &OpenOptions,
    ) -> Result<Dataset> {
        let MatchedClip { corpus, scheme, root, .. } = self.first_clip();
        let mut dataset = Dataset::empty(self.layout, root, options);
        ensure!(
            dataset.task != Task::Objective || corpus.has_objective_classes,
            "{} has no objective classes",
            corpus.title
        );
        let make_key = |subject: u32, name: &str| (subject, (scheme.normalize_recording)(name));
        let clips_by_key: BTreeMap<_, _> =
            self.clips.iter().map(|clip| (make_key(clip.subject, &clip.name), clip)).collect();
        let matches_clips = |coding: &CodingSheet| {
            coding.entries.iter().any(|entry| clips_by_key.contains_key(&make_key(entry.subject, &entry.recording)))
        };
        let CodingSheet { entries, files, diagnostics } = match &scheme.sheet {
            None => {
                ensure!(
                    options.annotations.is_none(),
                    "{} derives its labels from file names, so --annotations doesn't apply",
                    self.layout
                );
                CodingSheet::from_paths(&self.clips)
            }
            Some(format) => sheet_search::find_coding_sheet(self.first_clip(), format, tables, options, &matches_clips)
                .with_context(|| format!("{} in {}", self.layout, root.display()))?,
        };
        (dataset.sheets, dataset.diagnostics) = (files, diagnostics);

        let mut unlisted = clips_by_key.clone();
        for entry in entries {
            let key = make_key(entry.subject, &entry.recording);
            unlisted.remove(&key);
            // An exact name match takes precedence over a match of normalized names.
            let exact_match =
                self.clips.iter().find(|clip| clip.subject == entry.subject && clip.name == entry.recording);
            let (sample, repair) = self.create_sample(entry, exact_match.or(clips_by_key.get(&key).copied()), options);
            if !sample.path.starts_with(input_path) {
                continue;
            } else if sample.kind != Some(corpus.kind) && !options.include_macro {
                dataset.excluded.push(Sample { label: "macro-expressions".into(), ..sample });
                continue;
            }
            dataset.diagnostics.extend(repair.map(|repair| sample.create_diagnostic(Severity::Repair, repair)));
            dataset.add_sample(sample);
        }
        dataset.reject_duplicates();
        if self.layout.is_long {
            let listed_paths: HashSet<_> = dataset.samples.iter().map(|sample| &sample.path).collect();
            let unannotated = self.clips.iter().filter(|clip| !listed_paths.contains(&clip.path));
            dataset.empty_recordings = unannotated
                .map(|clip| self.create_recording_sample(clip.subject, &clip.name, clip.path.clone(), options))
                .collect();
        } else {
            let create_note = |clip: &MatchedClip| Diagnostic {
                location: Some(clip.path.display().to_string()),
                ..Diagnostic::note("the sheet has no row for this clip, so it is skipped".into())
            };
            dataset.diagnostics.extend(unlisted.into_values().map(create_note));
        }
        if input_path != root && input_path.starts_with(root) {
            dataset.diagnostics.push(Diagnostic::note(format!("using only the clips under {}", input_path.display())));
        }
        if let Some(message) = scheme.megc_warning.filter(|_| dataset.task == Task::Megc2019) {
            dataset.diagnostics.push(Diagnostic::note(message.into()));
        }
        Ok(dataset)
    }

    /// Creates a sample for a whole recording, without annotations.
    fn create_recording_sample(&self, subject: u32, name: &str, path: PathBuf, options: &OpenOptions) -> Sample {
        let &MatchedClip { corpus, scheme, camera, fps, .. } = self.first_clip();
        let subject = (scheme.format_subject)(subject);
        let (id, recording) = (
            ClipId::new(&corpus.dataset_name(camera), &subject, name),
            Some((scheme.format_recording)(&subject, name)),
        );
        Sample {
            id,
            recording,
            path,
            fps: options.fps.or(fps),
            person: options.person,
            layout: self.layout,
            ..Sample::default()
        }
    }

    /// Returns the sample, and a description of any repair to its annotations.
    fn create_sample(
        &self,
        entry: SheetEntry,
        found_clip: Option<&MatchedClip>,
        options: &OpenOptions,
    ) -> (Sample, Option<String>) {
        let (
            SheetEntry {
                subject,
                recording,
                clip,
                event_number,
                label,
                kind,
                action_units,
                annotations,
                mut repair,
                origin,
            },
            MatchedClip { corpus, scheme, root, .. },
        ) = (entry, self.first_clip());
        let extension = scheme.video_extension.map_or(String::new(), |extension| format!(".{extension}"));
        let build_expected_path = || {
            root.join((scheme.format_subject)(subject))
                .join(format!("{}{extension}", recording.replace(['/', '\\'], "_")))
        };
        let (name, path) =
            found_clip.map_or_else(|| (&recording, build_expected_path()), |clip| (&clip.name, clip.path.clone()));
        let kind = kind.or(Some(corpus.kind));
        let mut sample = Sample {
            label,
            kind,
            units: action_units,
            origin,
            ..self.create_recording_sample(subject, name, path, options)
        };
        sample.id.clip =
            clip.unwrap_or(sample.id.clip) + &if event_number > 1 { format!("#{event_number}") } else { String::new() };
        match annotations {
            Ok(annotations) => sample.annotations = annotations,
            Err(error) => sample.reject(error),
        }
        repair = repair.or_else(|| (scheme.align_annotations)(&mut sample));
        (sample, repair)
    }
}
