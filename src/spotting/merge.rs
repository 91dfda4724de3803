//! Merges the events of overlapping analysis windows.

use super::Event;
use crate::dataset::ExpressionKind;

#[derive(Default)]
pub(super) struct EventMerger {
    sustained: Vec<Event>,
    pulses: Vec<Event>,
}

impl EventMerger {
    pub(super) fn add_window(&mut self, sustained: impl Iterator<Item = Event>, pulses: impl Iterator<Item = Event>) {
        let is_duplicate =
            |pulse: &Event| self.sustained.iter().chain(&self.pulses).any(|existing| is_same_event(existing, pulse));
        let new_pulses = Vec::from_iter(pulses.filter(|pulse| !is_duplicate(pulse)));
        self.pulses.extend(new_pulses);

        let (previous_sustained, mut new_sustained) = (&mut self.sustained, Vec::new());
        for event in sustained {
            match previous_sustained.iter_mut().rev().find(|earlier| is_continuation(earlier, &event)) {
                Some(earlier) => *earlier = merge_events(earlier, event),
                None => {
                    // The previous window may have covered only a part of this event, and detected that as a pulse.
                    self.pulses.retain(|pulse| !(is_same_event(&event, pulse) && is_same_event(pulse, &event)));
                    new_sustained.push(event);
                }
            }
        }
        self.sustained.extend(new_sustained);
    }

    /// Sorted by onset.
    pub(super) fn into_events(self) -> Vec<Event> {
        let mut events = [self.sustained, self.pulses].concat();
        events.sort_by_key(|event| (event.onset, event.offset));
        events
    }
}

/// Tolerates the small timing differences between the detections of two windows.
fn is_same_event(existing: &Event, other: &Event) -> bool {
    (existing.onset..=existing.offset).contains(&other.apex)
        && existing.apex.abs_diff(other.apex) < other.offset - other.onset
}

fn is_continuation(earlier: &Event, later: &Event) -> bool {
    let mut estimate_pairs = earlier.coding.estimates.iter().zip(&later.coding.estimates);
    earlier.offset > later.onset
        && earlier.onset < later.offset
        && estimate_pairs.any(|(lhs, rhs)| lhs.active_sides.is_some() && rhs.active_sides.is_some())
}

/// Takes the onset from `earlier`, the offset from `later`, and the apex and coding from the more intense event.
fn merge_events(earlier: &Event, later: Event) -> Event {
    let offset_source = if later.offset < earlier.apex { earlier } else { &later };
    let is_later_stronger =
        later.coding.compute_total_intensity() > earlier.coding.compute_total_intensity() && later.apex > earlier.onset;
    let are_both_micro = earlier.kind == ExpressionKind::Micro && later.kind == ExpressionKind::Micro;
    Event {
        onset: earlier.onset,
        onset_s: earlier.onset_s,
        segment_start: earlier.segment_start,
        onset_face_centre: earlier.onset_face_centre,
        offset: offset_source.offset,
        offset_s: offset_source.offset_s,
        kind: if are_both_micro {
            ExpressionKind::from_duration(offset_source.offset_s - earlier.onset_s)
        } else {
            ExpressionKind::Macro
        },
        ..if is_later_stronger { &later } else { earlier }.clone()
    }
}
