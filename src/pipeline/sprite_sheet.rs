//! Renders the face during each event as a JPEG sprite sheet, in a second pass over the recording.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jpeg_encoder::{ColorType, Encoder};

use crate::dataset::ExpressionKind;
use crate::face::RoiPyramid;
use crate::frames::{Frame, Reader};
use crate::imgproc::math::max_non_negative;
use crate::imgproc::{Affine, Plane, Point, Size};
use crate::spotting::{Event, FrameState, Pose};

/// The sprite size and the maximum sprite count. The count for micro events is limited by JPEG's maximum image height.
const MICRO_LAYOUT: (Size, usize) = (Size::new(240, 304), 202);
const MACRO_LAYOUT: (Size, usize) = (Size::new(176, 224), 20);
const JPEG_QUALITY: u8 = 60;
/// The width of a sprite, and the height of its centre above the centre of the face box.
const SPRITE_WIDTH_IPD: f32 = 2.9;
const VERTICAL_OFFSET_IPD: f32 = 0.15;

pub(crate) struct SpriteSheet {
    /// The sprites, stacked vertically.
    pub jpeg: Vec<u8>,
    pub frame_size: Size,
    /// The frame number and timestamp of each sprite.
    pub frames: Vec<(u64, f64)>,
    /// For each tracked landmark: its position in the apex sprite, and its displacement in IPD.
    pub motion_vectors: Vec<[Point; 2]>,
}

/// Returns one sprite sheet per event. `frames` must cover the whole recording, in order.
pub(crate) fn render_sprite_sheets(
    reader: &mut Reader,
    events: &[Event],
    frames: &[FrameState],
) -> Result<Vec<SpriteSheet>> {
    let (mut sheets, mut requests_by_frame) = (Vec::new(), BTreeMap::<u64, Vec<(usize, Pose)>>::new());
    for (index, event) in events.iter().enumerate() {
        let (sprite_size, max_count) = if event.kind == ExpressionKind::Micro { MICRO_LAYOUT } else { MACRO_LAYOUT };
        let selected = select_frames(event, frames, max_count);
        selected
            .iter()
            .for_each(|&(frame, pose)| requests_by_frame.entry(frame.number).or_default().push((index, pose)));
        let (_, apex_pose) = selected
            .iter()
            .min_by_key(|(frame, _)| frame.number.abs_diff(event.apex))
            .with_context(|| format!("no measured frame in the event at frames {} to {}", event.onset, event.offset))?;
        let frame_to_sprite = compute_sprite_transform(apex_pose, sprite_size).inverse();
        let motion_vectors = event
            .landmark_positions
            .iter()
            .zip(event.coding.displacements.points())
            .map(|(&position, displacement)| [frame_to_sprite.apply(position), displacement]);
        let frames = selected.iter().map(|(frame, _)| (frame.number, frame.time)).collect();
        sheets.push(SpriteSheet {
            jpeg: Vec::new(),
            frame_size: sprite_size,
            frames,
            motion_vectors: motion_vectors.collect(),
        });
    }
    reader.rewind();
    let mut luma = vec![Vec::new(); sheets.len()];
    for (number, requests) in requests_by_frame {
        let (frame, _) = reader.seek_existing(number)?;
        for (index, pose) in requests {
            let sheet = &mut sheets[index];
            luma[index].extend_from_slice(render_sprite(frame, &pose, sheet.frame_size)?.pixels());
            if luma[index].len() == sheet.frames.len() * sheet.frame_size.area() {
                sheet.jpeg = encode_jpeg(std::mem::take(&mut luma[index]), sheet.frame_size.width)?;
            }
        }
    }
    Ok(sheets)
}

/// Selects up to `max_count` measured frames of `event`: evenly spaced ones, the apex and the offset.
fn select_frames<'a>(event: &Event, frames: &'a [FrameState], max_count: usize) -> Vec<(&'a FrameState, Pose)> {
    let event_frames = frames[frames.partition_point(|frame| frame.number < event.onset)..]
        .iter()
        .take_while(|frame| frame.number <= event.offset);
    let measured = Vec::from_iter(event_frames.filter_map(|frame| Some((frame, frame.measurement?.pose))));
    let stride = measured.len().saturating_sub(1).div_ceil(max_count - 2).max(1);
    let is_selected = |&(index, (frame, _)): &(usize, (&FrameState, Pose))| {
        index % stride == 0 || [event.apex, event.offset].contains(&frame.number)
    };
    measured.into_iter().enumerate().filter(is_selected).map(|(_, frame)| frame).collect()
}

fn compute_sprite_transform(pose: &Pose, sprite_size: Size) -> Affine {
    let px_per_ipd = sprite_size.width as f32 / SPRITE_WIDTH_IPD;
    let scaled_rotation = Point::from_polar(pose.pupil_distance_px / px_per_ipd, pose.roll_deg.to_radians());
    let centre = sprite_size.corners()[2] / 2.0 + Point::I * VERTICAL_OFFSET_IPD * px_per_ipd;
    Affine::similarity(scaled_rotation, pose.centre - scaled_rotation * centre)
}

/// Pixels outside `frame` are black.
fn render_sprite(frame: &mut dyn Frame, pose: &Pose, sprite_size: Size) -> Result<Plane> {
    let (sprite_to_frame, frame_size) = (compute_sprite_transform(pose, sprite_size), frame.size());
    let mut pyramid = RoiPyramid::for_scale(sprite_to_frame.scale());
    let roi = pyramid.compute_window_around(
        sprite_size.corners().map(|corner| sprite_to_frame.apply(corner)),
        2.0,
        frame_size,
    );
    pyramid.load(frame, roi, 1)?;
    let patch = pyramid.sample_patch(&sprite_to_frame, sprite_size);
    let is_inside = |x: usize, y: usize| frame_size.contains(sprite_to_frame.apply(Point::new(x as f32, y as f32)));
    Ok(Plane::from_fn(sprite_size, |x, y| if is_inside(x, y) { patch.at(x, y) } else { 0.0 }))
}

/// Applies one gain to all sprites, so that an underexposed face is visible.
fn encode_jpeg(luma: Vec<f32>, width: usize) -> Result<Vec<u8>> {
    let gain = 255.0 / max_non_negative(&luma).max(1.0);
    let (pixels, mut jpeg) = (Vec::from_iter(luma.iter().map(|value| (value * gain) as u8)), Vec::new());
    Encoder::new(&mut jpeg, JPEG_QUALITY).encode(
        &pixels,
        width.try_into()?,
        (pixels.len() / width).try_into()?,
        ColorType::Luma,
    )?;
    Ok(jpeg)
}
