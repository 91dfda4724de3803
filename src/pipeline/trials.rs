//! Summarises the trials of an experiment, reading each recording once.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use anyhow::{Result, bail, ensure};

use super::event_files::{EventFile, JobEvents, assign_events};
use super::spot::{FrameConsumer, RecordingJob, RecordingResult, SpotSettings, SpottingRun, spot};
use super::{RecordingHandle, Runner};
use crate::dataset::{Decision, Diagnostic, ExpressionKind, ListedEvent, Severity, TrialTable, normalize_name};
use crate::features::SkippedClip;
use crate::formatting::format_count;

use crate::io::resolve_path;
use crate::spotting::{Event, FrameState, RecordingAnalysis};
use crate::trials::{ResponseCurve, TimeBins, TrialEvent, TrialParameters, TrialSummary, compute_mean_curve};

/// The bin width of a curve: `BIN_S`, or the smallest multiple that gives at most `MAX_BINS` bins.
const BIN_S: f64 = 0.1;
const MAX_BINS: f64 = 600.0;
/// A longer trial is assumed to be an input error, and doesn't affect the bin width.
const MAX_TRIAL_DURATION_S: f64 = 4.0 * 3600.0;

pub(crate) struct Experiment<'a> {
    pub table: &'a TrialTable,
    pub parameters: TrialParameters,
    /// If not empty, these events replace the detected ones.
    pub reviewed_events: &'a [EventFile],
}

pub(crate) struct TrialResults<'a> {
    pub spotting_run: SpottingRun<'a>,
    /// The job index and the summary of each trial.
    pub job_indices: Vec<usize>,
    pub summaries: Vec<TrialSummary>,
    /// The decisions on the reviewed events of these recordings.
    pub decisions: Vec<Option<Decision>>,
    /// The trials whose row or recording can't be read.
    pub skipped: Vec<SkippedClip>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Participant {
    Named(String),
    Anonymous(usize),
}

/// Keeps a recording's frames until its trials are summarised.
struct TrialCollector<'a, T> {
    job_index: usize,
    frames: Vec<FrameState>,
    summarize: &'a dyn Fn(usize, &RecordingAnalysis, &[FrameState]) -> T,
}

impl<T: Send> FrameConsumer for TrialCollector<'_, T> {
    type Output = T;

    fn push(&mut self, frame: FrameState) {
        self.frames.push(frame);
    }

    fn finish(self, _: &mut RecordingHandle, result: &RecordingResult) -> Result<T> {
        Ok((self.summarize)(self.job_index, &result.analysis, &self.frames))
    }
}

/// From the baseline's start to the end of the longest trial.
pub(crate) fn create_time_bins(table: &TrialTable, baseline_s: f64) -> TimeBins {
    let lengths =
        table.trials.iter().filter_map(|trial| trial.interval_s.as_ref().ok()).map(|[start_s, end_s]| end_s - start_s);
    let longest_s = lengths.filter(|&length_s| length_s <= MAX_TRIAL_DURATION_S).fold(BIN_S, f64::max);
    TimeBins::from_range(-baseline_s, longest_s, BIN_S * ((baseline_s + longest_s) / BIN_S / MAX_BINS).ceil())
}

impl Experiment<'_> {
    /// The `jobs` are those of the table's dataset.
    pub(crate) fn run<'a>(
        &self,
        jobs: &'a [RecordingJob],
        options: &SpotSettings,
        runner: &Runner,
    ) -> Result<TrialResults<'a>> {
        let (trials, samples) = (&self.table.trials, &self.table.dataset.samples);
        let job_indices_by_face: HashMap<_, usize> =
            jobs.iter().map(|job| (job.real_path.clone(), job.sample.person)).zip(0..).collect();
        let job_indices = Vec::from_iter(
            samples.iter().map(|sample| job_indices_by_face[&(resolve_path(&sample.path), sample.person)]),
        );
        self.require_distinct_faces(&job_indices, jobs, |job| jobs[job].sample.person.map(NonZeroUsize::get))?;
        let reviewed_events =
            (!self.reviewed_events.is_empty()).then(|| group_events_by_job(self.reviewed_events, jobs)).transpose()?;

        let summarize_recording = |job: usize, analysis: &RecordingAnalysis, frames: &[FrameState]| {
            let matches_face = |event: &&ListedEvent| {
                event
                    .recording
                    .person
                    .zip(analysis.series.selection)
                    .is_none_or(|(person, face)| person.get() == face.person)
            };
            let listed = reviewed_events.as_ref().map(|reviewed_events| {
                Vec::from_iter(reviewed_events[job].events.iter().copied().filter(matches_face))
            });
            let status = reviewed_events.as_ref().and_then(|reviewed_events| reviewed_events[job].status);
            let was_searched = status.is_some_and(|status| status.error.is_none());
            let events = match &listed {
                None => Some(Vec::from_iter(analysis.events.iter().map(convert_detected_event))),
                // A reviewed file has a row for each detected event, so this one doesn't cover the recording.
                Some(listed) if listed.is_empty() && !was_searched && !analysis.events.is_empty() => {
                    let message =
                        "the reviewed events have no row for this recording, so its counts of events are blank";
                    runner
                        .observer
                        .report_diagnostic(&jobs[job].sample.create_diagnostic(Severity::Warning, message.into()));
                    None
                }
                Some(listed) => {
                    Some(listed.iter().filter_map(|event| convert_reviewed_event(event, analysis)).collect())
                }
            };
            let summarize_trial = |trial: usize| {
                let interval_s = *trials[trial].interval_s.as_ref().ok()?;
                let (duration_s, events) = (analysis.duration_s(), events.as_deref());
                Some((trial, TrialSummary::compute(interval_s, self.parameters, frames, duration_s, events)))
            };
            let summaries = Vec::from_iter(
                (0..trials.len()).filter(|&trial| job_indices[trial] == job).filter_map(summarize_trial),
            );
            (summaries, Vec::from_iter(listed.iter().flatten().map(|event| event.decision)))
        };
        let (spotting_run, consumer_outputs) = spot(jobs, options, runner, |job_index| TrialCollector {
            job_index,
            frames: Vec::new(),
            summarize: &summarize_recording,
        })?;

        // Tracking has now shown which person the largest face is.
        let get_person = |job: usize| {
            spotting_run.recordings[job].1.as_ref().ok()?.analysis.series.selection.map(|face| face.person)
        };
        self.require_distinct_faces(&job_indices, jobs, |job| {
            get_person(job).or(jobs[job].sample.person.map(NonZeroUsize::get))
        })?;
        let (mut summaries, mut skipped) = (vec![TrialSummary::default(); trials.len()], Vec::new());
        let (job_summaries, decisions): (Vec<_>, Vec<_>) = consumer_outputs.into_iter().flatten().unzip();
        job_summaries.into_iter().flatten().for_each(|(trial, summary)| summaries[trial] = summary);
        let decisions = decisions.concat();
        let undecided_count = decisions.iter().filter(|decision| decision.is_none()).count();
        if undecided_count > 0 {
            runner.observer.report_diagnostic(&Diagnostic::warning(format!(
                "counting {} with no decision",
                format_count(undecided_count, "event")
            )));
        }
        for (index, (trial, sample)) in trials.iter().zip(samples).enumerate() {
            let interval_error = trial.interval_s.clone().err().map(|error| (Severity::Error, error));
            if let Some((severity, message)) =
                interval_error.or(summaries[index].warning.clone().map(|warning| (Severity::Warning, warning)))
            {
                runner.observer.report_diagnostic(&sample.create_diagnostic(severity, message));
            }
            let error =
                trial.interval_s.as_ref().err().or(spotting_run.recordings[job_indices[index]].1.as_ref().err());
            skipped.extend(error.map(|reason| SkippedClip { id: sample.id.clone(), reason: reason.clone() }));
        }
        Ok(TrialResults { spotting_run, job_indices, summaries, decisions, skipped })
    }

    /// One face of one recording under two subjects would count as two participants.
    fn require_distinct_faces(
        &self,
        job_indices: &[usize],
        jobs: &[RecordingJob],
        get_person: impl Fn(usize) -> Option<usize>,
    ) -> Result<()> {
        let mut first_samples = HashMap::new();
        for (sample, &job) in self.table.dataset.samples.iter().zip(job_indices) {
            let Some(fingerprint) = jobs[job].fingerprint().filter(|_| !sample.id.subject.is_empty()) else { continue };
            let first = *first_samples.entry((fingerprint, get_person(job))).or_insert(sample);
            ensure!(
                first.id.person_key() == sample.id.person_key(),
                "{}: {} is listed under the subject {}, and the same face of the same recording under {} in {}; \
                 correct the `subject`, or give each face its `person`",
                sample.origin,
                sample.path.display(),
                sample.id.subject,
                first.id.subject,
                first.origin
            );
        }
        Ok(())
    }

    /// A curve for each value in a `column`, in the table's order, or one for all trials.
    pub(crate) fn compute_curves(&self, results: &TrialResults, column: Option<usize>) -> Vec<ResponseCurve> {
        let Some(bins) = self.parameters.bins else { return Vec::new() };
        let names = column.map_or(vec!["all"; self.table.trials.len()], |column| self.table.list_conditions(column));
        let get_participant = |trial: usize| match normalize_name(&self.table.dataset.samples[trial].id.subject) {
            subject if subject.is_empty() => Participant::Anonymous(results.job_indices[trial]),
            subject => Participant::Named(subject),
        };
        let mut trials_by_condition = HashMap::<&str, Vec<usize>>::new();
        names.iter().enumerate().for_each(|(trial, name)| trials_by_condition.entry(name).or_default().push(trial));
        let compute_curve = |name| {
            let trials = trials_by_condition.remove(name)?.into_iter();
            Some(compute_mean_curve(
                name,
                bins,
                trials.map(|trial| (get_participant(trial), &results.summaries[trial].curve[..])),
            ))
        };
        names.iter().copied().filter_map(compute_curve).collect()
    }
}

fn group_events_by_job<'a>(files: &'a [EventFile], jobs: &[RecordingJob]) -> Result<Vec<JobEvents<'a>>> {
    let assigned = assign_events(files, jobs)?;
    let is_unrelated = assigned.by_job.iter().all(|listed| listed.events.is_empty() && listed.status.is_none());
    if let Some(event) = assigned.unassigned.first().filter(|_| is_unrelated) {
        bail!("none of the events is in a recording of these trials; the first is in {}", event.recording.describe());
    }
    // Two reviews of one recording would count its events twice.
    for (job, listed) in jobs.iter().zip(&assigned.by_job) {
        let mut first_events = HashMap::new();
        for &event in &listed.events {
            let first = *first_events.entry(event.recording.person).or_insert(event);
            ensure!(
                first.file == event.file,
                "{}: {} is in two files of events, and would count twice",
                event.origin,
                job.name
            );
        }
    }
    Ok(assigned.by_job)
}

fn convert_detected_event(event: &Event) -> TrialEvent {
    TrialEvent { apex_s: event.time, is_micro: event.is_micro_expression() }
}

/// Returns `None` for a rejected event.
fn convert_reviewed_event(
    ListedEvent { annotations, times_s, kind, is_speech, decision, .. }: &ListedEvent,
    analysis: &RecordingAnalysis,
) -> Option<TrialEvent> {
    let frames = [annotations.onset, annotations.apex.frame(), annotations.offset];
    let [onset_s, apex_s, offset_s] =
        [0, 1, 2].map(|index| frames[index].map(|frame| analysis.get_time_s(frame as f64)).or(times_s[index]));
    let (onset_s, offset_s) = onset_s.zip(offset_s).filter(|_| *decision != Some(Decision::Rejected))?;
    let is_micro =
        kind.unwrap_or(ExpressionKind::from_duration(offset_s - onset_s)) == ExpressionKind::Micro && !is_speech;
    Some(TrialEvent { apex_s: apex_s.unwrap_or(onset_s.midpoint(offset_s)), is_micro })
}
