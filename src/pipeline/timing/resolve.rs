//! Resolves annotated frame numbers against the frames that exist.

use anyhow::{Result, bail, ensure};

use crate::dataset::{Apex, FrameAnnotations, FrameDirectory, FrameSource, Severity};
use crate::formatting::format_list;
use crate::frames::Span;
use crate::motion::riesz::filter_radius;

/// The frames that are read before the onset for the temporal filter to settle: the paper's 20, but within this time.
const LEAD_IN_FRAME_COUNT: u64 = 20;
const MAX_LEAD_IN_S: f64 = 0.2;
const MAX_CLIP_FRAME_COUNT: u64 = 100_000;
const MAX_LISTED_GAPS: usize = 5;
/// Sheets and directories often disagree by this many frames at a clip's ends.
const BOUNDARY_TOLERANCE: u64 = 2;

pub(crate) struct ResolvedSpan {
    pub span: Span,
    /// Why the midpoint replaces the annotated apex.
    pub apex_repair: Option<String>,
    pub messages: Vec<(Severity, String)>,
}

impl ResolvedSpan {
    pub(crate) fn into_messages(self) -> impl Iterator<Item = (Severity, String)> {
        self.apex_repair.map(|repair| (Severity::Repair, repair)).into_iter().chain(self.messages)
    }
}

/// The start of a clip's lead-in. `fps` is the frame rate around its `onset`.
pub(crate) fn compute_first_read_frame(onset: u64, fps: f64) -> u64 {
    let lead_in = LEAD_IN_FRAME_COUNT.min((MAX_LEAD_IN_S * fps).round() as u64);
    onset.saturating_sub(lead_in.max(filter_radius(fps) as u64))
}

/// The upper bound of a clip's offset. `None` if it depends on the recording's length.
pub(crate) fn compute_last_annotated_frame(annotations: &FrameAnnotations) -> Option<u64> {
    let onset = annotations.onset?;
    annotations.offset.or(annotations.apex.frame().map(|apex| (2 * apex).saturating_sub(onset)))
}

/// A video's `frame_count` is used only if the `annotations` have neither an apex nor an offset.
pub(crate) fn resolve_span(
    annotations: &FrameAnnotations,
    source: &FrameSource,
    frame_count: u64,
    fps_between: impl Fn(u64, u64) -> f64,
) -> Result<ResolvedSpan> {
    let onset = annotations.onset.or(source.find_frame_from(0)).unwrap_or_default();
    let end = source.last_frame().unwrap_or(u64::MAX);
    let offset = match (annotations.offset, annotations.apex.frame()) {
        (Some(offset), _) => offset,
        (None, Some(apex)) if apex <= onset => bail!("the apex {apex} is not after the onset {onset}"),
        // Without an offset, the expression is assumed to be symmetric about its apex.
        (None, Some(apex)) => (2 * apex - onset).min(end.max(apex)),
        (None, None) => source.last_frame().unwrap_or(frame_count),
    };
    ensure!(onset < offset, "the onset {onset} is not before the offset or last frame, {offset}");
    ensure!(
        offset - onset < MAX_CLIP_FRAME_COUNT,
        "frames {onset} to {offset} are past the limit of {MAX_CLIP_FRAME_COUNT} in a clip"
    );

    let midpoint = (onset + offset).div_ceil(2);
    let (apex, apex_error) = match annotations.apex {
        Apex::At(apex) if apex > onset && apex <= offset => (apex, None),
        Apex::At(apex) if apex == onset => (midpoint, Some(format!("{apex} is the onset"))),
        Apex::At(apex) => (midpoint, Some(format!("{apex} lies outside {onset} to {offset}"))),
        Apex::Unreadable(ref text) if text.is_empty() => (midpoint, Some("is blank".into())),
        Apex::Unreadable(ref text) => (midpoint, Some(format!("is `{text}`"))),
        Apex::Unmarked => (midpoint, None),
    };
    let condition = if annotations.may_start_at_apex() { ", if the face moves and returns" } else { "" };
    let apex_repair = apex_error.map(|error| format!("the apex {error}; using the midpoint, {midpoint}{condition}"));

    let start = source.find_frame_from(compute_first_read_frame(onset, fps_between(onset, onset))).unwrap_or(onset);
    let annotated = Span { start, onset, apex, offset, end, fps: fps_between(onset, offset), is_reversed: false };
    let span = Span { onset: onset.max(start), apex: apex.min(end), offset: offset.min(end), ..annotated };
    let mut messages = Vec::new();
    if let FrameSource::Directory(directory) = source {
        require_same_numbering(directory, annotated)?;
        messages.extend(check_sparse_frames(source, directory, annotated)?.or_else(|| describe_gaps(directory, span)));
    }
    ensure!(span.onset < span.apex, "a video's first frame is 1, so the apex {apex} is not after the onset");
    for ((name, annotated), used) in ["onset", "apex", "offset"].iter().zip(annotated.frames()).zip(span.frames()) {
        if annotated != used {
            messages.push((Severity::Repair, format!("the {name} frame {annotated} is missing; using {used}")));
        }
    }
    Ok(ResolvedSpan { span, apex_repair, messages })
}

/// If the frames were renumbered after the sheet was written, its numbers select another part of the expression.
fn require_same_numbering(directory: &FrameDirectory, Span { onset, apex, offset, .. }: Span) -> Result<()> {
    let (first, last) = (directory.first_frame(), directory.last_frame());
    let is_renumbered = first <= 1
        && onset > first + BOUNDARY_TOLERANCE
        && last < offset
        && (last - first).abs_diff(offset - onset) <= BOUNDARY_TOLERANCE;
    let is_apex_missing = apex > last + ((apex - onset) / 10).max(1);
    ensure!(
        !is_renumbered && !is_apex_missing,
        "the frames are annotated {onset} to {offset} with the apex at {apex}, but the directory has {first} to {last}; \
         if they were renumbered, give their new numbers"
    );
    Ok(())
}

/// Returns a warning if most frames are missing, and fails if the onset or the apex is among them.
fn check_sparse_frames(
    source: &FrameSource,
    directory: &FrameDirectory,
    Span { onset, apex, .. }: Span,
) -> Result<Option<(Severity, String)>> {
    let (present_count, expected_count) = (directory.count_frames(onset..=apex), apex - onset + 1);
    if present_count >= 2 && 2 * present_count >= expected_count {
        return Ok(None);
    }
    let message =
        format!("only {present_count} of the {expected_count} frames from the onset {onset} to the apex {apex} exist");
    ensure!(
        source.has_frame(onset) && source.has_frame(apex),
        "{message}; the directory has {} to {}",
        directory.first_frame(),
        directory.last_frame()
    );
    Ok(Some((Severity::Warning, format!("{message}, which is too few for the paper's descriptor and for `lbp-top`"))))
}

fn describe_gaps(directory: &FrameDirectory, span: Span) -> Option<(Severity, String)> {
    let gaps = directory.find_gaps(span.start..=span.offset.max(span.apex + filter_radius(span.fps) as u64));
    let format_gap = |(first, last)| if first == last { format!("{first}") } else { format!("{first}-{last}") };
    let gaps = Vec::from_iter(gaps.map(|gap| format_gap(gap.into_inner())));
    let repair = format!("a gap in the frames at {}; repeating the frame before", format_list(&gaps, MAX_LISTED_GAPS));
    (!gaps.is_empty()).then_some((Severity::Repair, repair))
}
