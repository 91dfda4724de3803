//! Ranges of frames that have no measurement.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::face::TrackingFailure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum GapReason {
    MissingFrames,
    Frozen,
    #[serde(rename = "too-brief")]
    SegmentTooShort,
    Lost(TrackingFailure),
}

impl GapReason {
    /// The documented name, such as `frozen` or `covered`.
    pub(crate) fn to_json(self) -> Value {
        if let Self::Lost(failure) = self { json!(failure) } else { json!(self) }
    }
}

impl fmt::Display for GapReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::MissingFrames => "the frames are missing",
            Self::Frozen => "the picture is frozen",
            Self::SegmentTooShort => "the face is in view too briefly",
            Self::Lost(failure) => failure.description(),
        })
    }
}

/// The frames from `first` to `last`, inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub first: u64,
    pub last: u64,
    pub reason: GapReason,
}

impl Gap {
    fn has_no_face(&self) -> bool {
        matches!(self.reason, GapReason::Lost(_) | GapReason::MissingFrames)
    }

    /// Appends to the sorted `gaps`, or extends the last one if it is adjacent. A lost face keeps its first reason.
    pub(super) fn merge_into(self, gaps: &mut Vec<Self>) {
        let is_compatible =
            |previous: &Self| previous.reason == self.reason || (previous.has_no_face() && self.has_no_face());
        match gaps.last_mut() {
            Some(previous) if previous.last + 1 >= self.first && is_compatible(previous) => previous.last = self.last,
            _ => gaps.push(self),
        }
    }
}

/// Sorts and merges `gaps`. A pause in the timestamps becomes a gap at the frame before it, which a player shows meanwhile.
pub(super) fn consolidate_gaps(mut gaps: Vec<Gap>, frames_before_pauses: impl Iterator<Item = u64>) -> Vec<Gap> {
    gaps.sort_by_key(|gap| gap.first);
    let mut merged = Vec::new();
    gaps.into_iter().for_each(|gap| gap.merge_into(&mut merged));
    let is_in_gap =
        |frame: u64| merged.get(merged.partition_point(|gap| gap.last < frame)).is_some_and(|gap| gap.first <= frame);
    let pauses = Vec::from_iter(frames_before_pauses.filter(|&frame| !is_in_gap(frame)));
    merged.extend(pauses.into_iter().map(|frame| Gap { first: frame, last: frame, reason: GapReason::MissingFrames }));
    merged.sort_by_key(|gap| gap.first);
    merged
}

#[test]
fn adjacent_gaps_merge_and_keep_first_reason() {
    let gap = |first, last, reason| Gap { first, last, reason };
    let (covered, missing) = (GapReason::Lost(TrackingFailure::Occluded), GapReason::MissingFrames);
    let gaps = vec![gap(6, 8, missing), gap(3, 5, covered), gap(9, 9, GapReason::Frozen)];
    let expected = [gap(3, 8, covered), gap(9, 9, GapReason::Frozen), gap(20, 20, missing)];
    assert_eq!(consolidate_gaps(gaps, [4, 20].into_iter()), expected);
}
