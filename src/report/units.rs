//! A clip's action units, drawn on the face.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::arrows::compute_arrows;
use super::canvas::{
    BLUE, BitmapCanvas, FOREGROUND, GRID_COLOR, ORANGE, draw_label, fill_pixels, gray_color, round_to_pixel, text_style,
};
use crate::action_units::{Coding, Sides, find_peak_landmark};
use crate::formatting::format_percent;
use crate::imgproc::{Affine, Plane, Point, Size, resize};

const ARROW_COLOR: RGBColor = RGBColor(255, 214, 10);

/// `1+2: inner brow raiser, outer brow raiser`.
pub(crate) fn describe_coding(coding: &Coding) -> String {
    let names: Vec<_> = coding.active_units().map(|unit| unit.name).collect();
    if names.is_empty() { "no clear action unit".into() } else { format!("{coding}: {}", names.join(", ")) }
}

/// Draws `crop` at `size`, with the landmark displacements and each active unit's number at its peak landmark.
pub(crate) fn draw_on_face(
    area: &BitmapCanvas,
    crop: &Plane,
    size: Size,
    coding: &Coding,
    landmarks: &[Point],
) -> Result<()> {
    let (face, to_panel) = (resize(crop, size), Affine::resize(size, crop.size()));
    fill_pixels(area, size, |x, y| gray_color(0.8 * face.at(x, y)))?;
    let motion = Vec::from_iter(
        landmarks.iter().zip(coding.displacements.points()).map(|(&position, displacement)| [position, displacement]),
    );
    for arrow in compute_arrows(&motion, crop.size().width).into_iter().filter(|_| !coding.is_empty()) {
        area.draw(&PathElement::new(arrow.map(|point| round_to_pixel(to_panel.apply(point))), ARROW_COLOR))?;
    }
    for (index, (unit, estimate)) in coding.estimates().enumerate() {
        let sides = match estimate.active_sides {
            Some(Sides::Both) if unit.is_bilateral() => vec![Sides::Right, Sides::Left],
            active_sides => Vec::from_iter(active_sides),
        };
        for side in sides {
            let center: Point = to_panel.apply(landmarks[find_peak_landmark(index, side)]);
            area.draw(&Circle::new(round_to_pixel(center), 10, ORANGE.filled()))?;
            draw_label(
                area,
                &unit.number.to_string(),
                round_to_pixel(center),
                text_style(16).color(&WHITE),
                HPos::Center,
                30,
            )?;
        }
    }
    Ok(())
}

/// Draws a bar for each action unit's score, with the amplitude of the active ones.
pub(crate) fn draw_scores(area: &BitmapCanvas, coding: &Coding) -> Result<()> {
    const ROW_HEIGHT_PX: i32 = 19;
    let (left, bar_length_px) = (215, 330.0);
    for ((unit, estimate), y) in coding.estimates().zip((ROW_HEIGHT_PX / 2..).step_by(ROW_HEIGHT_PX as usize)) {
        let (end, is_active) =
            (left + (bar_length_px * estimate.score.max(0.0)) as i32, estimate.active_sides.is_some());
        draw_label(area, &unit.number.to_string(), (22, y), text_style(16), HPos::Right, 30)?;
        draw_label(area, unit.name, (32, y), text_style(16), HPos::Left, 180)?;
        area.draw(&Rectangle::new(
            [(left, y - 6), (left + bar_length_px as i32, y + 6)],
            GRID_COLOR.mix(0.4).filled(),
        ))?;
        area.draw(&Rectangle::new(
            [(left, y - 6), (end, y + 6)],
            if is_active { ORANGE.filled() } else { BLUE.mix(0.5).filled() },
        ))?;
        if is_active {
            let caption = format!("{:.2}, size {}", estimate.score, format_percent(estimate.amplitude()));
            draw_label(
                area,
                &caption,
                (left + bar_length_px as i32 + 10, y),
                text_style(16).color(&FOREGROUND),
                HPos::Left,
                180,
            )?;
        }
    }
    Ok(())
}
