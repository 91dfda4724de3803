//! Subject selection: the largest face of the first seconds, or the face with the requested index from the left.
//!
//! The default and an explicit index select from the same enumeration. Faces are compared by the interpupillary
//! distance (IPD) of their landmarks, since the size of a detector box varies with the scale of its tile.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::detector::Detection;
use super::identity::Identity;
use super::landmarker::{TILE_STRIDE, max_tile_side, tile_sides};
use super::{FaceLandmarker, Framing, LandmarkObservation, RoiPyramid};
use crate::dataset::{Layout, Sample};
use crate::formatting::format_count;
use crate::frames::Reader;
use crate::imgproc::Point;
use crate::imgproc::math::argmax;

/// The interval between the frames in which faces are enumerated, and the maximum number of those frames.
const SAMPLE_INTERVAL_S: f64 = 0.5;
const MAX_SAMPLED_FRAMES: usize = 5;
/// With fewer sampled frames, a face that is detected only once is not treated as transient.
const MIN_FRAMES_FOR_TRANSIENTS: usize = 3;
/// A face is counted if its IPD is at least this fraction of the largest.
const MIN_RELATIVE_SIZE: f32 = 1.0 / 3.0;
/// Screening tiles overlap less than usual, since a partial detection is enough for the mesh to confirm a face.
const SCREENING_TILE_STRIDE: f32 = 2.0 / 3.0;

/// Below this interpupillary distance, a face gets a warning.
const TINY_FACE_IPD_PX: f32 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum FaceSelector {
    Largest,
    /// Like `Largest`, without the search for smaller faces: the frames are known to show one person.
    Only,
    /// The 1-based index from the left of the frame.
    Index(NonZeroUsize),
    /// The face whose box contains this point, in frame pixels.
    Containing(Point),
}

impl From<Option<NonZeroUsize>> for FaceSelector {
    fn from(person: Option<NonZeroUsize>) -> Self {
        person.map_or(Self::Largest, Self::Index)
    }
}

impl FaceSelector {
    /// Every published dataset shows one person in each recording.
    pub(crate) fn for_sample(sample: &Sample) -> Self {
        if sample.person.is_none() && Layout::from_name(sample.layout.name).is_some() {
            Self::Only
        } else {
            sample.person.into()
        }
    }

    fn find_index(self, candidates: &[Candidate]) -> Option<usize> {
        let contains = |face: &Detection, point: Point| (face.center - point).norm() < face.side / 2.0;
        match self {
            Self::Largest | Self::Only => Some(argmax(candidates.iter().map(Candidate::ipd_px))),
            Self::Index(person) => Some(person.get() - 1),
            Self::Containing(point) => {
                candidates.iter().position(|candidate| contains(&candidate.first_detection, point))
            }
        }
        .filter(|&index| index < candidates.len())
    }
}

/// The person in one clip or recording.
#[derive(Clone)]
pub struct Subject {
    pub framing: Framing,
    selector: FaceSelector,
    pub(super) enrollment: Option<Enrollment>,
}

/// The selected face. The field names are JSON keys.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FaceSelection {
    /// The 1-based index from the left of the frame.
    pub person: usize,
    /// The number of faces.
    pub faces: usize,
    pub pupil_distance_px: f32,
}

/// The first observation of the subject.
#[derive(Clone)]
pub(super) struct Enrollment {
    pub frame: u64,
    pub observation: Arc<LandmarkObservation>,
    /// The factor that scales `frame` to the 8-bit intensity range.
    pub gain: f32,

    pub selection: FaceSelection,
}

impl Subject {
    pub fn new(framing: Framing, selector: FaceSelector) -> Self {
        Self { framing, selector, enrollment: None }
    }

    /// Everything but the frames that a result for this subject depends on.
    pub(crate) fn describe_settings(&self) -> impl Serialize + use<> {
        (self.framing, self.selector)
    }

    /// `None` before enrollment.
    pub fn selection(&self) -> Option<FaceSelection> {
        self.enrollment.as_ref().map(|enrollment| enrollment.selection)
    }

    /// Selects a face from frames `first..=last`. Does nothing if `first` has no face with a side of `min_face_px` or more.
    pub(super) fn enroll(
        &mut self,
        reader: &mut Reader,
        landmarker: &FaceLandmarker,
        [first, last]: [u64; 2],
        min_face_px: f32,
    ) -> Result<()> {
        let interval = ((SAMPLE_INTERVAL_S * reader.fps_between(first, first)).round() as u64).max(1);
        let frames = std::iter::successors(Some(first), |number| reader.source().find_frame_from(number + interval));
        let frames = Vec::from_iter(frames.take(MAX_SAMPLED_FRAMES).take_while(|&number| number <= last.max(first)));

        let mut candidates = reader.with_buffering(first, |reader| {
            enumerate_faces(
                |scan| detect_candidates(reader, landmarker, &frames, scan, self.selector),
                min_face_px,
                self.selector,
            )
        })?;
        let faces = candidates.len();
        let Some(index) = self.selector.find_index(&candidates) else {
            if let FaceSelector::Index(person) = self.selector
                && faces > 0
            {
                bail!("there is no person {person}: the picture shows {}", format_count(faces, "face"));
            }
            return Ok(());
        };
        let Candidate { frames, observation, gain, .. } = candidates.swap_remove(index);
        let selection =
            FaceSelection { person: index + 1, faces, pupil_distance_px: observation.landmarks.pupil_distance() };

        self.enrollment = Some(Enrollment { frame: frames[0], observation, gain, selection });
        Ok(())
    }

    pub(crate) fn list_warnings(&self) -> Vec<String> {
        let Some(FaceSelection { person, faces, pupil_distance_px }) = self.selection() else { return Vec::new() };
        let ambiguity_warning = (faces > 1 && matches!(self.selector, FaceSelector::Largest | FaceSelector::Only))
            .then(|| {
                format!("{faces} faces in the frame; took the largest, number {person} from the left; --person chooses")
            });
        let size_warning = (pupil_distance_px < TINY_FACE_IPD_PX).then(|| {
            format!(
                "the face is tiny, with under {TINY_FACE_IPD_PX} pixels between the pupils, so small movements are lost"
            )
        });
        ambiguity_warning.into_iter().chain(size_warning).collect()
    }
}

/// The tile scales at which the detector runs. Each variant holds the side of the smallest face to detect, in pixels.
#[derive(Clone, Copy)]
enum ScanMode {
    /// From coarse to fine until one face is detected, plus one scale in one frame to test for a second face.
    Screening(f32),
    /// Every scale in every frame.
    Exhaustive(f32),
}

/// One person's detections in the sampled frames.
struct Candidate {
    first_detection: Detection,
    last_detection: Detection,
    frames: Vec<u64>,
    /// The observation and the gain of the first of the `frames`.
    observation: Arc<LandmarkObservation>,
    gain: f32,
    /// Whether this is a passer-by: detected in one frame only, while another face persists.
    is_transient: bool,
}

impl Candidate {
    fn ipd_px(&self) -> f32 {
        self.observation.landmarks.pupil_distance()
    }
}

fn find_largest(candidates: &[Candidate]) -> Option<&Candidate> {
    candidates.iter().filter(|candidate| !candidate.is_transient).max_by(|a, b| a.ipd_px().total_cmp(&b.ipd_px()))
}

/// The counted faces from left to right. If the `selector` matches none, the smaller faces follow, so that no index
/// depends on the `selector`.
fn enumerate_faces(
    mut detect: impl FnMut(ScanMode) -> Result<Vec<Candidate>>,
    min_face_px: f32,
    selector: FaceSelector,
) -> Result<Vec<Candidate>> {
    let mut faces = detect(ScanMode::Screening(min_face_px))?;
    if faces.len() > 1
        && let Some(largest) = find_largest(&faces)
    {
        faces = detect(ScanMode::Exhaustive(MIN_RELATIVE_SIZE * largest.first_detection.side))?;
    }
    let Some(largest) = find_largest(&faces) else { return Ok(faces) };
    let min_ipd_px = MIN_RELATIVE_SIZE * largest.ipd_px();
    let is_counted = |face: &Candidate| face.ipd_px() >= min_ipd_px;
    faces.retain(|face| !face.is_transient && is_counted(face));
    if selector.find_index(&faces).is_none() {
        faces.extend(
            detect(ScanMode::Exhaustive(0.0))?.into_iter().filter(|face| !face.is_transient && !is_counted(face)),
        );
    }
    Ok(faces)
}

/// The faces in `frames` from left to right, or none if the first frame has none.
fn detect_candidates(
    reader: &mut Reader,
    landmarker: &FaceLandmarker,
    frames: &[u64],
    mode: ScanMode,
    selector: FaceSelector,
) -> Result<Vec<Candidate>> {
    // The finest tile side that was scanned in each frame.
    let (mut candidates, mut finest_sides) = (Vec::<Candidate>::new(), Vec::new());
    for &number in frames {
        let Some(pyramid) = read_pyramid(reader, number) else { break };
        let min_face_px = match mode {
            ScanMode::Screening(min_face_px) => {
                candidates.first().map_or(min_face_px, |first| first.first_detection.side)
            }
            ScanMode::Exhaustive(min_face_px) => min_face_px,
        };
        let sides = Vec::from_iter(tile_sides(pyramid.frame_size(), min_face_px));
        // An exhaustive scan associates all scales together, and screening stops at the first scale with a face.
        let mut finest_side = f32::INFINITY;
        for batch in sides.chunks(if matches!(mode, ScanMode::Exhaustive(_)) { sides.len() } else { 1 }) {
            scan_tiles(&mut candidates, number, &pyramid, landmarker, batch, TILE_STRIDE)?;
            finest_side = batch[batch.len() - 1];
            if candidates.iter().any(|candidate| candidate.frames.contains(&number)) {
                break;
            }
        }
        if candidates.is_empty() {
            return Ok(candidates);
        }
        finest_sides.push(finest_side);
    }
    let scanned_count = finest_sides.len();
    remove_false_positives(&mut candidates);
    // Screening tests for a second face in the last frame in which one can enter and not be transient.
    if let (ScanMode::Screening(_), [candidate]) = (mode, &candidates[..])
        && selector != FaceSelector::Only
        && let index = scanned_count - if scanned_count < MIN_FRAMES_FOR_TRANSIENTS { 1 } else { 2 }
        && let Some(pyramid) = read_pyramid(reader, frames[index])
        && let side = max_tile_side(pyramid.frame_size(), MIN_RELATIVE_SIZE * candidate.first_detection.side)
        && side < finest_sides[index]
    {
        scan_tiles(&mut candidates, frames[index], &pyramid, landmarker, &[side], SCREENING_TILE_STRIDE)?;
    }
    remove_false_positives(&mut candidates);
    if scanned_count >= MIN_FRAMES_FOR_TRANSIENTS && candidates.iter().any(|candidate| candidate.frames.len() > 1) {
        candidates.iter_mut().for_each(|candidate| candidate.is_transient = candidate.frames.len() == 1);
    }
    candidates.sort_by(|a, b| a.first_detection.center.re.total_cmp(&b.first_detection.center.re));
    Ok(candidates)
}

/// False positives on face-like patterns have a much lower presence logit than a real face.
fn remove_false_positives(candidates: &mut Vec<Candidate>) {
    let max_presence = candidates.iter().map(|candidate| candidate.observation.landmarks.presence).fold(0.0, f32::max);
    candidates.retain(|candidate| candidate.observation.landmarks.is_unoccluded(max_presence));
}

/// `None` past the end or on a read error, which is reported later if the frame is needed for a measurement.
fn read_pyramid(reader: &mut Reader, number: u64) -> Option<RoiPyramid> {
    RoiPyramid::from_frame(reader.seek(number).ok()??.0).ok()
}

/// Runs the detector on frame `number` in tiles of each of the `sides`, and updates `candidates`.
fn scan_tiles(
    candidates: &mut Vec<Candidate>,
    number: u64,
    pyramid: &RoiPyramid,
    landmarker: &FaceLandmarker,
    sides: &[f32],
    stride: f32,
) -> Result<()> {
    let by_side = sides.iter().map(|&side| landmarker.detect(pyramid, side, stride));
    let mut detections = by_side.collect::<Result<Vec<_>>>()?.concat();
    // Stationary faces are associated first, so that a new face is not assigned to one of their candidates.
    detections.sort_by_key(|detection| find_overlapping(candidates, detection).is_none());
    detections
        .into_iter()
        .try_for_each(|detection| associate_detection(candidates, detection, number, pyramid, landmarker))
}

fn find_overlapping(candidates: &[Candidate], detection: &Detection) -> Option<usize> {
    candidates.iter().position(|candidate| candidate.last_detection.is_same_face(detection))
}

/// Assigns `detection` in frame `number` to a candidate by overlap, or else by identity, or else to a new candidate.
fn associate_detection(
    candidates: &mut Vec<Candidate>,
    detection: Detection,
    number: u64,
    pyramid: &RoiPyramid,
    landmarker: &FaceLandmarker,
) -> Result<()> {
    let mut index = find_overlapping(candidates, &detection);
    if index.is_none() {
        let Some(landmarks) = landmarker.fit_any_orientation(pyramid, &detection)? else { return Ok(()) };
        let observation = Arc::new(LandmarkObservation::new(pyramid, landmarks));
        index = candidates.iter().position(|candidate| match candidate.frames.contains(&number) {
            true => candidate.last_detection.is_same_face(&observation.landmarks.to_detection()),
            false => Identity::new(&candidate.observation).matches(&observation),
        });
        if index.is_none() {
            candidates.push(Candidate {
                first_detection: detection,
                last_detection: detection,
                frames: vec![number],
                observation,
                gain: pyramid.gain(),
                is_transient: false,
            });
        }
    }
    if let Some(candidate) = index.map(|index| &mut candidates[index])
        && !candidate.frames.contains(&number)
    {
        candidate.last_detection = detection;
        candidate.frames.push(number);
    }
    Ok(())
}
