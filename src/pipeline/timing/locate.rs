//! Determines a clip's onset, apex and offset from its annotations, however few there are.

use anyhow::{Context, Result, ensure};

use super::resolve::{ResolvedSpan, resolve_span};
use crate::action_units::Coding;
use crate::dataset::{Apex, FrameAnnotations, Severity};
use crate::face::{FaceSelector, FaceTracker, ObservationSink, Shape, Subject, TrackingFailure};
use crate::frames::Span;
use crate::measurement::ClipSeriesSink;
use crate::pipeline::{ClipState, RecordingHandle};
use crate::spotting::{
    ApexParameters, ApexRule, DEFAULT_THRESHOLD, DisplacementCurve, Event, SpottingParameters, analyze_series,
    find_shape_apex,
};

/// The apex search after an annotated onset covers this long.
const MAX_RISE_DURATION_S: f64 = 0.5;
/// A recording up to this long may have been trimmed to the expression, and then has no return to neutral.
const MAX_TRIMMED_DURATION_S: f64 = 1.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct TimingPolicy {
    /// How the apex is found between a known onset and offset.
    pub apex: ApexRule,
    pub missing_ends: MissingEnds,
}

/// What replaces an onset or an offset that is not annotated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MissingEnds {
    /// The recording's first and last frame.
    WholeClip,
    /// An estimate from the motion.
    Estimated,
}

pub(crate) struct LocatedClip {
    pub span: Span,
    /// Of a spotted event, which may have been active before the span's onset.
    pub coding: Option<Coding>,
}

impl From<Span> for LocatedClip {
    fn from(span: Span) -> Self {
        Self { span, coding: None }
    }
}

impl TimingPolicy {
    /// The policy for all clips that are scored or trained on.
    pub(crate) fn for_training(apex: ApexRule) -> Self {
        Self { apex, missing_ends: MissingEnds::WholeClip }
    }

    pub(crate) fn locate_clip(self, clip: &mut ClipState, recording: &mut RecordingHandle) -> Result<LocatedClip> {
        let annotations = clip.annotations.clone();
        let span = match (annotations.onset, annotations.apex.frame(), annotations.offset) {
            _ if self.missing_ends == MissingEnds::WholeClip => {
                locate_annotated(clip, recording, &annotations, self.apex)
            }
            (Some(_), _, Some(_)) => locate_annotated(clip, recording, &annotations, self.apex),
            (Some(_), Some(_), None) => locate_annotated(clip, recording, &annotations, ApexRule::Annotated),
            (Some(onset), None, None) => {
                let apex = Apex::At(find_apex_after(clip, recording, onset)?);
                locate_annotated(clip, recording, &FrameAnnotations { apex, ..annotations }, ApexRule::Annotated)
            }
            (None, ..) => return self.locate_main_event(clip, recording, &annotations),
        };
        span.map(LocatedClip::from)
    }

    /// The most intense event that is consistent with the `annotations`, or else the sample farthest from neutral.
    fn locate_main_event(
        self,
        clip: &mut ClipState,
        recording: &mut RecordingHandle,
        annotations: &FrameAnnotations,
    ) -> Result<LocatedClip> {
        let series = recording.load_series(clip.tracker.subject().clone(), None)?;
        let analysis = analyze_series(series, &SpottingParameters::new(DEFAULT_THRESHOLD, None), &mut |_| ())?;
        analysis.series.warnings.into_iter().for_each(|warning| clip.add_message(Severity::Warning, warning));
        let (peak, apex) = (analysis.peak.context(TrackingFailure::NoFace)?, annotations.apex.frame());
        let (first_frame, last_frame) = (analysis.series.first_frame, analysis.series.last_frame);
        let is_consistent = |event: &Event| match (apex, annotations.offset) {
            (Some(apex), _) => event.onset < apex && apex <= event.offset,
            (None, offset) => offset.is_none_or(|offset| event.apex <= offset),
        };
        let event = Event::find_most_intense(analysis.events.into_iter().filter(is_consistent));
        if event.is_none() {
            if last_frame - first_frame <= count_frames(MAX_TRIMMED_DURATION_S, first_frame, recording)? {
                let rule = if apex.is_some() { ApexRule::Annotated } else { ApexRule::Auto };
                return locate_annotated(clip, recording, annotations, rule).map(LocatedClip::from);
            }
            let warning = "no event was detected, so the frames are a guess; give --onset and --apex";
            clip.add_message(Severity::Warning, warning.into());
        }
        let (onset, offset) = match (event.or_else(|| (apex.is_none() && is_consistent(&peak)).then_some(peak)), apex) {
            (Some(event), None) => {
                return self.locate_event(
                    clip,
                    recording,
                    &Event { offset: annotations.offset.unwrap_or(event.offset), ..event },
                );
            }
            (None, None) => {
                return locate_annotated(clip, recording, annotations, ApexRule::Auto).map(LocatedClip::from);
            }
            (Some(event), Some(_)) => {
                select_event_face(clip, &event);
                (event.onset, annotations.offset.or(Some(event.offset)))
            }
            (None, Some(apex)) => {
                let rise_length = count_frames(MAX_RISE_DURATION_S, apex, recording)? / 3;
                (apex.saturating_sub(rise_length).max(first_frame), annotations.offset)
            }
        };
        let annotations = FrameAnnotations { onset: Some(onset), offset, ..annotations.clone() };
        locate_annotated(clip, recording, &annotations, ApexRule::Annotated).map(LocatedClip::from)
    }

    /// A spotted event's frames, with no lead-in from before its segment. As a whole clip, it has no annotated apex.
    pub(crate) fn locate_event(
        self,
        clip: &mut ClipState,
        recording: &mut RecordingHandle,
        event: &Event,
    ) -> Result<LocatedClip> {
        select_event_face(clip, event);
        let (annotations, rule) = match self.missing_ends {
            MissingEnds::WholeClip => (FrameAnnotations { apex: Apex::Unmarked, ..event.to_annotations() }, self.apex),
            MissingEnds::Estimated => (event.to_annotations(), ApexRule::Annotated),
        };
        let span = locate_span(clip, recording, &annotations, rule, event.segment_start)?;
        Ok(LocatedClip { span, coding: Some(event.coding.clone()) })
    }
}

/// By the time of an event, the subject's face may no longer be the largest, or have its index.
fn select_event_face(clip: &mut ClipState, event: &Event) {
    let subject = Subject::new(clip.tracker.subject().framing, FaceSelector::Containing(event.onset_face_centre));
    clip.tracker = FaceTracker::with_history(clip.tracker.landmarker(), subject);
}

fn locate_annotated(
    clip: &mut ClipState,
    recording: &mut RecordingHandle,
    annotations: &FrameAnnotations,
    rule: ApexRule,
) -> Result<Span> {
    locate_span(clip, recording, annotations, rule, 0)
}

/// The lead-in starts no earlier than `min_start`.
fn locate_span(
    clip: &mut ClipState,
    recording: &mut RecordingHandle,
    annotations: &FrameAnnotations,
    rule: ApexRule,
    min_start: u64,
) -> Result<Span> {
    let reader = recording.open_reader()?;
    let is_open_ended = annotations.offset.or(annotations.apex.frame()).or(reader.source().last_frame()).is_none();
    let frame_count = if is_open_ended { reader.count_video_frames()? } else { 0 };
    let mut resolved =
        resolve_span(annotations, reader.source(), frame_count, |first, last| reader.fps_between(first, last))?;
    resolved.span.start = resolved.span.start.max(min_start).min(resolved.span.onset);

    let estimates_apex = rule == ApexRule::Auto || (rule == ApexRule::Peak && annotations.apex == Apex::Unmarked);
    // The search must not require the annotated apex, which is in question.
    let search_span = Span { apex: resolved.span.onset + 1, ..resolved.span };
    if estimates_apex
        && rule == ApexRule::Peak
        && let tracked =
            clip.track(recording, search_span, |span| ObservationSink::new(span, Shape::from_observation))?
        && let Some(apex) = find_shape_apex(&tracked.sinks.values, &ApexParameters::default())
    {
        resolved.span = Span { apex: apex.max(search_span.apex), ..tracked.span };
    } else if estimates_apex || annotations.may_start_at_apex() {
        refine_by_phase(clip, recording, search_span, estimates_apex, annotations.may_start_at_apex(), &mut resolved)?;
    }
    let span = resolved.span;
    resolved.into_messages().for_each(|(severity, message)| clip.add_message(severity, message));
    Ok(span)
}

/// Reverses a clip that started at its apex, or else moves the apex if it `estimates_apex`.
fn refine_by_phase(
    clip: &mut ClipState,
    recording: &mut RecordingHandle,
    search_span: Span,
    estimates_apex: bool,
    may_start_at_apex: bool,
    resolved: &mut ResolvedSpan,
) -> Result<()> {
    let tracked = clip.track(recording, search_span, ClipSeriesSink::up_to_offset)?;
    let (mut span, curve) = (tracked.span, DisplacementCurve::new(&tracked.sinks.samples));
    let has_returned = curve.has_returned(&ApexParameters::default());
    if let Some(gap) = tracked.final_gap() {
        // The apex may lie in the gap.
        ensure!(
            gap.first > search_span.apex && (has_returned || gap.first > resolved.span.apex.midpoint(span.offset)),
            "{gap}"
        );
        span.offset = gap.first - 1;
    }
    resolved.span = if may_start_at_apex && !has_returned {
        resolved.apex_repair = Some(format!(
            "the apex is not after the onset and the skin only moves away, so the clip began at its peak; \
             measuring from frame {} back to {}",
            span.offset, span.onset
        ));
        Span { apex: span.offset, is_reversed: true, ..span }
    } else if estimates_apex {
        Span { apex: curve.find_apex(span.onset, tracked.span.offset), ..span }
    } else {
        Span { apex: resolved.span.apex.min(span.offset), ..span }
    };
    Ok(())
}

fn find_apex_after(clip: &mut ClipState, recording: &mut RecordingHandle, onset: u64) -> Result<u64> {
    let offset = onset + count_frames(MAX_RISE_DURATION_S, onset, recording)?;
    let search = FrameAnnotations { onset: Some(onset), apex: Apex::At(onset + 1), offset: Some(offset) };
    let message_count = clip.messages.len();
    let span = locate_annotated(clip, recording, &search, ApexRule::Auto)?;
    // The search may run past the end of the recording, which is no flaw of the clip.
    clip.messages.truncate(message_count);
    Ok(span.apex)
}

/// The number of frames in `duration_s`, at the frame rate around `frame`.
fn count_frames(duration_s: f64, frame: u64, recording: &mut RecordingHandle) -> Result<u64> {
    Ok((duration_s * recording.open_reader()?.fps_between(frame, frame)).ceil() as u64)
}
