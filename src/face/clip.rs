//! Distributes the crops of one clip to its sinks, as a sink of the face tracker.
//!
//! Each sink gets the same crops whatever the others request. A frame that is missing or has no face is skipped, and a
//! sink that requires it gets the last tracked frame instead.

use std::fmt;

use anyhow::{Result, bail, ensure};

use super::{
    Crop, CropImages, CropSink, FaceMap, FaceSampler, FaceTracker, FrameAction, FrameSink, Resolution, SinkGroup,
    TrackedFrame, TrackingFailure, UntrackedFrame,
};
use crate::dataset::FrameSource;
use crate::frames::{Reader, Span};

/// Another frame may replace the onset or the apex if it is within this fraction of the time between them.
const MAX_SUBSTITUTION_FRACTION: f64 = 0.25;

/// Consecutive frames of a clip without a face.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TrackingGap {
    pub first: u64,
    last: u64,
    failure: TrackingFailure,
    /// Whether the face has not been tracked since.
    is_open: bool,
}

impl fmt::Display for TrackingGap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.failure {
            TrackingFailure::NoFace => write!(f, "frame {}: {}", self.first, self.failure),
            failure => write!(f, "frame {}: lost track of the face: {failure}", self.first),
        }
    }
}

pub(crate) struct TrackedClip<G> {
    /// The requested span, shortened if the video ends after the apex.
    pub span: Span,
    pub sinks: G,
    /// It masks whatever lay outside the frame at any time up to the apex.
    pub face_map: FaceMap,
    gaps: Vec<TrackingGap>,
}

impl<G> TrackedClip<G> {
    /// The gap that lasts until the last frame.
    pub(crate) fn final_gap(&self) -> Option<TrackingGap> {
        self.gaps.last().copied().filter(|gap| gap.is_open)
    }

    pub(crate) fn describe_gaps(&self) -> Option<String> {
        let TrackingGap { first, last, failure, .. } = self.gaps.first()?;
        let frames = if first == last { format!("frame {first}") } else { format!("frames {first} to {last}") };
        let others = if self.gaps.len() > 1 { ", and some later ones" } else { "" };
        Some(format!("measured without {frames}{others}: {}", failure.description()))
    }
}

impl FaceTracker<'_> {
    /// Streams the crops of a `span` to the sinks that `create_sinks` makes for it, reading no more frames than they need.
    pub(crate) fn track_clip<G: SinkGroup>(
        &mut self,
        reader: &mut Reader,
        mut span: Span,
        create_sinks: impl Fn(Span) -> G,
    ) -> Result<TrackedClip<G>> {
        loop {
            let mut sinks = create_sinks(span);
            let mut distributor = CropDistributor::new(span, sinks.list_sinks(), reader.source())?;
            let last_frame =
                distributor.channels.iter().map(|channel| channel.sink.last_frame()).max().unwrap_or(span.start);
            match self.track(reader, span.start..=last_frame, span.offset, &mut distributor)? {
                None => {
                    let (face_map, gaps) = distributor.finish()?;
                    return Ok(TrackedClip { span, sinks, face_map, gaps });
                }
                // A video's length is only known once it has ended.
                Some(end) if end > span.apex && end <= span.end => {
                    (span.end, span.offset) = (end - 1, span.offset.min(end - 1))
                }
                Some(end) => bail!("the video ends before frame {end}, short of the expression"),
            }
        }
    }
}

/// One sink, and what it has received.
struct Channel<'s> {
    sink: &'s mut dyn CropSink,
    last_dispatched: Option<TrackedFrame>,
    /// The numbers and times of required frames before the face was first found.
    deferred: Vec<(u64, f64)>,
    /// How many frames from the onset to the apex were replaced.
    substitution_count: u64,
}

struct CropDistributor<'s> {
    span: Span,
    channels: Vec<Channel<'s>>,
    /// The indices of the channels that take the current frame.
    recipients: Vec<usize>,
    image: CropImages,
    face_map: Option<FaceMap>,
    last_step: Option<TrackedFrame>,
    gaps: Vec<TrackingGap>,
}

/// Repeated frames can bridge a gap, but can't replace most of a sequence.
fn require_enough_files(source: &FrameSource, first_frame: u64, sink: &dyn CropSink) -> Result<()> {
    let required = (first_frame..=sink.last_frame()).filter(|&number| sink.requires_frame(number));
    let (present_count, required_count) =
        (required.clone().filter(|&number| source.has_frame(number)).count(), required.count());
    ensure!(
        2 * present_count >= required_count || required_count <= 2,
        "only {present_count} of the {required_count} frames up to frame {} exist, and this measures from frame to \
         frame; `refined` and `bi-woof` need only a marked onset and apex",
        sink.last_frame()
    );
    Ok(())
}

impl<'s> CropDistributor<'s> {
    fn new(span: Span, sinks: Vec<&'s mut dyn CropSink>, source: &FrameSource) -> Result<Self> {
        sinks.iter().try_for_each(|sink| require_enough_files(source, span.start, *sink))?;
        let create_channel =
            |sink| Channel { sink, last_dispatched: None, deferred: Vec::new(), substitution_count: 0 };
        let (channels, (recipients, image, gaps)) =
            (sinks.into_iter().map(create_channel).collect(), Default::default());
        Ok(Self { span, channels, recipients, image, face_map: None, last_step: None, gaps })
    }

    fn finish(self) -> Result<(FaceMap, Vec<TrackingGap>)> {
        let is_complete =
            self.channels.iter().all(|channel| channel.last_dispatched.is_some() && channel.deferred.is_empty());
        match (self.face_map.filter(|_| is_complete), self.gaps.first()) {
            (Some(face_map), _) => Ok((face_map, self.gaps)),
            (None, Some(gap)) => bail!("{gap}"),
            (None, None) => bail!("no frame from {} to {} exists", self.span.onset, self.span.offset),
        }
    }

    fn max_substitution_distance(&self) -> u64 {
        (MAX_SUBSTITUTION_FRACTION * (self.span.apex - self.span.onset) as f64) as u64
    }

    /// Fails with the latest gap unless it `is_tolerable`.
    fn check_gap(&self, is_tolerable: bool) -> Result<()> {
        self.gaps.last().filter(|_| !is_tolerable).map_or(Ok(()), |gap| bail!("{gap}"))
    }

    fn push_step(&mut self, frame: &TrackedFrame, sampler: &mut FaceSampler) -> Result<()> {
        self.last_step = Some(frame.clone());
        if let Some(face_map) = &mut self.face_map {
            if frame.number <= self.span.apex {
                face_map.intersect_visible_region(&frame.visible_region);
            }
            return Ok(());
        }
        let face_map = self.face_map.insert(frame.create_face_map());
        self.channels.iter_mut().for_each(|channel| channel.sink.begin(face_map));
        for index in 0..self.channels.len() {
            for (number, time) in std::mem::take(&mut self.channels[index].deferred) {
                self.check_gap(number != self.span.onset || frame.number - number <= self.max_substitution_distance())?;
                self.dispatch_crop(frame, (number, time), &[index], sampler)?;
            }
        }
        Ok(())
    }

    fn substitute_frame(
        &mut self,
        index: usize,
        UntrackedFrame { number, time, .. }: UntrackedFrame,
        sampler: &mut FaceSampler,
    ) -> Result<()> {
        let (Span { onset, apex, .. }, channel) = (self.span, &mut self.channels[index]);
        channel.substitution_count += u64::from((onset..=apex).contains(&number));
        let is_mostly_tracked = 2 * channel.substitution_count <= (apex - onset + 1).max(4);
        let latest =
            [&self.last_step, &channel.last_dispatched].into_iter().flatten().max_by_key(|frame| frame.number).cloned();
        let is_near_apex = |frame: &TrackedFrame| apex - frame.number <= self.max_substitution_distance();
        self.check_gap(is_mostly_tracked && (number != apex || latest.as_ref().is_some_and(is_near_apex)))?;
        match latest {
            Some(frame) => self.dispatch_crop(&frame, (number, time), &[index], sampler)?,
            None => self.channels[index].deferred.push((number, time)),
        }
        Ok(())
    }

    /// Gives the crop of `frame` to the channels at `indices`, under this `number` and `time`.
    fn dispatch_crop(
        &mut self,
        frame: &TrackedFrame,
        (number, time): (u64, f64),
        indices: &[usize],
        sampler: &mut FaceSampler,
    ) -> Result<()> {
        let sinks = || indices.iter().map(|&index| &self.channels[index].sink);
        let observation =
            if sinks().any(|sink| sink.requests_observation(number)) { sampler.observe(frame)? } else { None };
        if let Some(resolution) = sinks().filter_map(|sink| sink.resolution()).reduce(Resolution::union) {
            sampler.crop(frame, resolution, &mut self.image)?;
        }
        for &index in indices {
            let Channel { sink, last_dispatched, .. } = &mut self.channels[index];
            let observation = observation.as_ref().filter(|_| sink.requests_observation(number));
            let (image, visible_region, to_frame) = (&self.image, &frame.visible_region, frame.to_frame);
            sink.push(&Crop { number, time, image, visible_region, to_frame, observation })?;
            *last_dispatched = Some(frame.clone());
        }
        Ok(())
    }
}

impl FrameSink for CropDistributor<'_> {
    fn select_action(&mut self, number: u64, reader: &mut Reader) -> Result<FrameAction> {
        let exists = reader.source().has_frame(number);
        let is_recipient =
            |sink: &dyn CropSink| if exists { sink.requests_frame(number) } else { sink.requires_frame(number) };
        self.recipients = (0..self.channels.len()).filter(|&index| is_recipient(self.channels[index].sink)).collect();
        Ok(if self.recipients.is_empty() { FrameAction::TrackIfStep } else { FrameAction::Track })
    }

    fn push_tracked(&mut self, frame: &TrackedFrame, sampler: &mut FaceSampler) -> Result<()> {
        if let Some(gap) = self.gaps.last_mut() {
            gap.is_open = false;
        }
        if frame.is_step {
            self.push_step(frame, sampler)?;
        }
        let recipients = std::mem::take(&mut self.recipients);
        self.dispatch_crop(frame, (frame.number, frame.time), &recipients, sampler)
    }

    fn push_untracked(&mut self, frame: UntrackedFrame, sampler: &mut FaceSampler) -> Result<()> {
        let UntrackedFrame { number, failure, .. } = frame;
        match self.gaps.last_mut().filter(|gap| gap.is_open) {
            Some(gap) => gap.last = number,
            None => self.gaps.push(TrackingGap { first: number, last: number, failure, is_open: true }),
        }
        let mut recipients = std::mem::take(&mut self.recipients);
        recipients.retain(|&index| self.channels[index].sink.requires_frame(number));
        recipients.into_iter().try_for_each(|index| self.substitute_frame(index, frame, sampler))
    }
}
