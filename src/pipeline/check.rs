//! Validates a dataset without decoding any frame.

use anyhow::{Result, anyhow};
use rayon::prelude::*;

use super::timing::{compute_last_annotated_frame, resolve_span};
use crate::dataset::{ClipFingerprint, Dataset, Diagnostic, FrameSource, Layout, Recording, Sample, Severity};
use crate::evaluation::{Leak, LeakageCheck, Target, require_complete_data};
use crate::features::Row;

struct SampleCheck {
    diagnostics: Vec<Diagnostic>,
    row: Row,
}

/// In the samples' order.
fn check_samples(dataset: &Dataset) -> Vec<SampleCheck> {
    let check_recording = |recording: Recording| {
        let source = recording.open_source();
        // A published dataset has a directory for each subject, so a path identifies a recording without reading it.
        let compute_fingerprint = if dataset.layout == Layout::MANIFEST {
            FrameSource::compute_fingerprint
        } else {
            FrameSource::compute_path_fingerprint
        };
        let recording_fingerprint = source.as_ref().ok().and_then(|source| compute_fingerprint(source).ok());
        let check_clip = |&(index, sample): &(usize, &Sample)| {
            let (first, last) = (
                sample.annotations.onset.unwrap_or(0),
                compute_last_annotated_frame(&sample.annotations).unwrap_or(u64::MAX),
            );
            let fingerprint = recording_fingerprint.clone().map(|recording| ClipFingerprint {
                recording,
                person: sample.person,
                first,
                last,
            });
            let row =
                Row { fingerprint: fingerprint.filter(|_| sample.error.is_none()), ..Row::new(sample.id.clone(), "") };
            (index, SampleCheck { diagnostics: diagnose_sample(sample, &source), row })
        };
        Vec::from_iter(recording.clips.iter().map(check_clip))
    };
    let mut indexed_checks: Vec<_> =
        Recording::group_samples(&dataset.samples).into_par_iter().flat_map_iter(check_recording).collect();
    indexed_checks.sort_by_key(|(index, _)| *index);
    indexed_checks.into_iter().map(|(_, check)| check).collect()
}

fn build_leakage_check(checks: &[SampleCheck]) -> LeakageCheck<'_> {
    LeakageCheck { rows: checks.iter().map(|check| &check.row).collect(), ..LeakageCheck::default() }
}

/// The dataset's diagnostics, followed by those that extraction and evaluation would report.
pub(crate) fn collect_diagnostics(dataset: &Dataset) -> Vec<Diagnostic> {
    let mut checks = check_samples(dataset);
    for Leak { row, reason } in build_leakage_check(&checks).find_leaks() {
        checks[row].diagnostics.push(dataset.samples[row].create_diagnostic(Severity::Error, format!("it {reason}")));
    }
    dataset.diagnostics.iter().cloned().chain(checks.into_iter().flat_map(|check| check.diagnostics)).collect()
}

/// Assumes that a video has all the annotated frames.
fn diagnose_sample(sample: &Sample, source: &Result<FrameSource>) -> Vec<Diagnostic> {
    let collect_messages = || -> Result<_> {
        sample.require_valid()?;
        let source = source.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let assumed_length = sample.annotations.onset.unwrap_or(1) + 1;
        let resolved = resolve_span(&sample.annotations, source, assumed_length, |_, _| sample.fps.unwrap_or(1.0))?;
        Ok(source
            .unmatched_files_warning()
            .map(|warning| (Severity::Warning, warning))
            .into_iter()
            .chain(resolved.into_messages()))
    };
    match collect_messages() {
        Ok(messages) => messages.map(|(severity, message)| sample.create_diagnostic(severity, message)).collect(),
        Err(error) => vec![sample.create_diagnostic(Severity::Error, format!("{error:#}"))],
    }
}

/// Fails before extraction on leakage, on a missing subject or label, and on invalid clips unless `skip_bad`.
pub(crate) fn require_scorable(dataset: &Dataset, target: Target, skip_bad: bool) -> Result<()> {
    let checks = check_samples(dataset);
    build_leakage_check(&checks).require_no_leak()?;
    let errors =
        checks.iter().flat_map(|check| &check.diagnostics).filter(|diagnostic| diagnostic.severity == Severity::Error);
    require_complete_data(errors.map(|error| error.format_detail()).collect(), skip_bad)?;
    for sample in dataset.samples.iter().filter(|sample| sample.error.is_none()) {
        let label = if target == Target::Classes { sample.id.require_label(&sample.label) } else { Ok(()) };
        sample.id.require_subject().and(label).map_err(|error| error.context(sample.origin.clone()))?;
    }
    Ok(())
}
