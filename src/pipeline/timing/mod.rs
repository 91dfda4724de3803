//! A clip's onset, apex and offset: as annotated, as estimated from the motion, or as spotted.

mod locate;
mod resolve;
mod seconds;

pub(crate) use locate::{LocatedClip, MissingEnds, TimingPolicy};
pub(crate) use resolve::{compute_first_read_frame, compute_last_annotated_frame, resolve_span};
pub(crate) use seconds::{convert_times_to_frames, find_annotated_frames};
