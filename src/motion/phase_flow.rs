//! Tracks non-rigid facial displacement through a recording of any length, in constant memory.
//!
//! Frame-to-frame differences would accumulate noise. Each sample is therefore measured against a reference, which is an
//! exponential moving average of the earlier pyramids, with the same average of their displacements:
//!
//! `u[t] = u_ref + flow(reference, current)`, `reference += w (current - reference)`, `u_ref += w (u[t] - u_ref)`
//!
//! The update weight w approaches 1 during fast motion, which keeps the flow within the valid range of the phase.

use super::Cell;
use super::head_motion::HeadModel;
use super::normal_equations::NormalEquations;
use super::riesz::{RieszPyramid, level_step};
use crate::face::{Crop, CropImages, FaceMap, Resolution};
use crate::imgproc::math::{add_scaled, median};
use crate::imgproc::{Plane, Point, Size, reduce};

const BAND_LEVELS: [usize; 2] = [2, 3];
/// Frames at a higher rate are averaged down to about this rate, which reduces noise and preserves facial motion.
const TARGET_SAMPLE_RATE_HZ: f64 = 50.0;
/// Time constant of the reference on a static face.
const REFERENCE_TIME_CONSTANT_S: f64 = 0.5;
/// The reference is replaced when this many cells are displaced by `REFERENCE_RESET_PX` plus `REFERENCE_RESET_NOISE_GAIN`
/// times the median non-rigid displacement.
const MOTION_CELL_RANK: usize = 4;
const REFERENCE_RESET_PX: f32 = 1.0;
const REFERENCE_RESET_NOISE_GAIN: f32 = 5.0;

/// Much smaller than the ridge of [`Cell::displacement`], to reduce the bias on weakly textured cheeks.
const LANDMARK_RIDGE: f32 = 0.15;

/// All lengths are in crop pixels.
#[derive(Clone)]
pub struct PhaseFlowSample {
    /// The mean number of the averaged frames.
    pub frame: f64,
    pub landmarks: Vec<LandmarkFlow>,
    /// The common displacement of eyelids and irises, relative to the reference.
    pub eye_displacement: Point,
    /// Cumulative yaw and pitch, as the displacement of a point at a relative depth of one crop width.
    pub head_rotation: Point,
    /// The energy of the difference from the reference, as a fraction of the signal energy on the skin. Occlusion and fast
    /// head motion raise it.
    pub photometric_error: f32,
}

/// The phase flow at one landmark.
#[derive(Clone, Copy)]
pub struct LandmarkFlow {
    /// Cumulative, with head motion subtracted.
    pub displacement: Point,
    /// The trace of the structure tensor, relative to its median over the face.
    pub texture_strength: f32,
    /// The local value of [`PhaseFlowSample::photometric_error`].
    pub photometric_error: f32,
    /// The update weight w of the reference: the fraction of this sample's error that persists in later samples.
    pub update_weight: f32,
}

pub struct PhaseFlowEstimator {
    map: FaceMap,
    equations: RegionEquations,
    head_model: HeadModel,
    /// Timestamps in seconds, and the assumed duration of the first frame.
    last_crop_time: Option<f64>,
    last_sample_time: f64,
    first_interval_s: f64,
    first_summed_frame: u64,
    crop_sum: CropImages,
    summed_count: usize,
    sample_count: usize,
    current: RieszPyramid,
    reference: RieszPyramid,
    /// The landmark displacements and the head rotation of `reference`.
    reference_displacements: Vec<Point>,
    reference_rotation: Point,
}

/// Masked to the part of the face that is inside the frame.
struct RegionEquations {
    skin: NormalEquations,
    /// Uses only the coarser band, because eyelid motion exceeds the range of the finer one.
    eyes: NormalEquations,
    coarse_skin_mask: Plane,
}

impl RegionEquations {
    fn new(map: &FaceMap) -> Self {
        Self {
            skin: NormalEquations::new(&BAND_LEVELS, PhaseFlowEstimator::CELL_LEVEL, |step| map.skin_mask(step)),
            eyes: NormalEquations::new(&BAND_LEVELS[1..], PhaseFlowEstimator::CELL_LEVEL, |step| map.eye_mask(step)),
            coarse_skin_mask: map.skin_mask(level_step(BAND_LEVELS[1])),
        }
    }
}

impl PhaseFlowEstimator {
    pub const INPUT_RESOLUTION: Resolution = Resolution::Half;
    /// The pyramid level whose pixels are the cells, each 16 crop pixels wide.
    const CELL_LEVEL: usize = 5;

    pub fn new(map: &FaceMap, fps: f64) -> Self {
        let head_model = HeadModel::new(map, Self::CELL_LEVEL);
        Self {
            map: map.clone(),
            equations: RegionEquations::new(map),
            last_crop_time: None,
            last_sample_time: 0.0,
            first_interval_s: 1.0 / fps,
            first_summed_frame: 0,
            crop_sum: CropImages::default(),
            summed_count: 0,
            sample_count: 0,
            current: RieszPyramid::new(&BAND_LEVELS),
            reference: RieszPyramid::new(&BAND_LEVELS),
            reference_displacements: Vec::new(),
            reference_rotation: Point::ZERO,
            head_model,
        }
    }

    /// Adds the next `crop`, and returns a sample if that completes one. `landmarks` are positions in crop pixels.
    pub fn push(&mut self, crop: &Crop, landmarks: &[Point]) -> Option<PhaseFlowSample> {
        if !crop.visible_region.is_similar_to(self.map.visible_region()) {
            self.map = self.map.clone().with_visible_region(crop.visible_region);
            self.equations = RegionEquations::new(&self.map);
        }
        match self.summed_count {
            0 => {
                self.crop_sum.half.copy_from(&crop.image.half);
                self.first_summed_frame = crop.number;
            }
            _ => add_scaled(self.crop_sum.half.pixels_mut(), 1.0, crop.image.half.pixels()),
        }
        self.summed_count += 1;
        let frame_interval_s = self.last_crop_time.map_or(self.first_interval_s, |previous| crop.time - previous);
        if self.last_crop_time.replace(crop.time).is_none() {
            self.last_sample_time = crop.time - frame_interval_s;
        }
        let sample_interval_s = crop.time - self.last_sample_time;
        (sample_interval_s + frame_interval_s / 2.0 >= 1.0 / TARGET_SAMPLE_RATE_HZ).then(|| {
            self.crop_sum.half.scale(1.0 / std::mem::take(&mut self.summed_count) as f32);
            self.last_sample_time = crop.time;
            self.compute_sample(
                (self.first_summed_frame + crop.number) as f64 / 2.0,
                sample_interval_s.min(REFERENCE_TIME_CONSTANT_S),
                landmarks,
            )
        })
    }

    fn compute_sample(&mut self, frame: f64, sample_interval_s: f64, landmarks: &[Point]) -> PhaseFlowSample {
        self.current.build(&self.crop_sum);
        self.sample_count += 1;
        if self.sample_count == 1 {
            self.reference.clone_from(&self.current);
        }
        let [skin, eyes] = [&mut self.equations.skin, &mut self.equations.eyes]
            .map(|equations| equations.compute(&self.reference, &self.current));
        let raw_cells = self.head_model.normalize_face_cells(&skin, &eyes, 0.0);
        let (head_motion, mut cells, [residual, energy]) =
            (self.head_model.fit(&raw_cells), raw_cells.clone(), self.compute_residual_and_energy());
        self.head_model.subtract(&head_motion, &mut cells);
        let update_weight = self.compute_update_weight(&raw_cells, &cells, sample_interval_s);
        self.reference.blend_towards(&self.current, update_weight);

        self.reference_displacements.resize(landmarks.len(), Point::ZERO);
        let track_landmark = |(position, reference): (&Point, &mut Point)| {
            let iter_neighbours =
                || compute_bilinear_weights(self.head_model.grid(), position / level_step(Self::CELL_LEVEL) as f32);
            let interpolate =
                |plane: &Plane| iter_neighbours().map(|(cell, weight)| plane.pixels()[cell] * weight).sum::<f32>();
            let cell = Cell::weighted_sum(iter_neighbours().map(|(cell, weight)| (cells[cell], weight)));
            let displacement = *reference + cell.solve(LANDMARK_RIDGE);
            *reference += (displacement - *reference) * update_weight;
            LandmarkFlow {
                displacement,
                texture_strength: cell.tensor.trace(),
                photometric_error: interpolate(&residual) / (interpolate(&energy) + 1e-6),
                update_weight,
            }
        };
        let (landmarks, head_rotation) = (
            landmarks.iter().zip(&mut self.reference_displacements).map(track_landmark).collect(),
            self.reference_rotation + head_motion.rotation(),
        );
        self.reference_rotation += head_motion.rotation() * update_weight;
        let [residual, energy] = [residual, energy].map(|plane| plane.pixels().iter().sum::<f32>());
        PhaseFlowSample {
            frame,
            landmarks,
            eye_displacement: Cell::solve_jointly(&eyes),
            head_rotation,
            photometric_error: residual / (energy + 1e-6),
        }
    }

    /// The update weight w, from the cells before and after head motion is subtracted.
    fn compute_update_weight(&self, cells: &[Cell], compensated_cells: &[Cell], sample_interval_s: f64) -> f32 {
        let mut squared_displacements: Vec<f32> = cells.iter().map(|cell| cell.displacement().norm_sqr()).collect();
        let peak_displacement =
            squared_displacements.select_nth_unstable_by(MOTION_CELL_RANK - 1, |a, b| b.total_cmp(a)).1.sqrt();
        let mut squared_non_rigid: Vec<f32> = self
            .head_model
            .face_cell_indices()
            .map(|cell| compensated_cells[cell].solve(LANDMARK_RIDGE).norm_sqr())
            .collect();
        let reset_threshold = REFERENCE_RESET_PX + REFERENCE_RESET_NOISE_GAIN * median(&mut squared_non_rigid).sqrt();
        (1.0 / (self.sample_count as f32).min((REFERENCE_TIME_CONSTANT_S / sample_interval_s) as f32)
            + (peak_displacement / reset_threshold).powi(4))
        .min(1.0)
    }

    /// Per cell: the squared difference between `reference` and `current`, and the sum of their energies.
    fn compute_residual_and_energy(&self) -> [Plane; 2] {
        let [previous, current] = [&self.reference, &self.current].map(|pyramid| &pyramid.band(BAND_LEVELS[1]).image);
        let reduce_to_cells = |mut plane: Plane| {
            let mut reduced = Plane::default();
            for _ in BAND_LEVELS[1]..Self::CELL_LEVEL {
                reduce(&plane, &mut reduced);
                std::mem::swap(&mut plane, &mut reduced);
            }
            plane
        };
        let (mut residual, mut energy) =
            (self.equations.coarse_skin_mask.clone(), self.equations.coarse_skin_mask.clone());
        let (weights, pairs) =
            (residual.pixels_mut().iter_mut().zip(energy.pixels_mut()), previous.pixels().iter().zip(current.pixels()));
        for ((residual, energy), (previous, current)) in weights.zip(pairs) {
            *residual *= (previous - current).powi(2);
            *energy *= previous * previous + current * current;
        }
        [residual, energy].map(reduce_to_cells)
    }
}

/// The indices of the cells of `grid` around `position`, with their bilinear weights.
fn compute_bilinear_weights(grid: Size, position: Point) -> impl Iterator<Item = (usize, f32)> {
    let corner = Point::new(position.re.floor(), position.im.floor());
    let cells = [Point::ZERO, Point::ONE, Point::I, Point::new(1.0, 1.0)].into_iter().map(move |step| corner + step);
    cells.filter(move |&cell| grid.contains(cell)).map(move |cell| {
        let weight = (1.0 - (cell.re - position.re).abs()) * (1.0 - (cell.im - position.im).abs());
        (cell.im as usize * grid.width + cell.re as usize, weight)
    })
}
