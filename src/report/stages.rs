//! One image with the output of each pipeline stage for a clip.

use std::f32::consts::TAU;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::canvas::{
    BLUE, BitmapCanvas, FOREGROUND, GREEN, GRID_COLOR, ORANGE, draw_label, fill_pixels, gray_color, masked_gray_color,
    render_png, round_to_pixel, text_style,
};
use super::plots::draw_axes;
use super::units;
use crate::descriptor::{Morf, morf};
use crate::frames::Span;
use crate::imgproc::math::quantile;
use crate::imgproc::{Affine, Field, Point, Size, resize};
use crate::pipeline::pictures::StageResults;

/// The maximum size of an image within a panel.
const IMAGE_SIZE: Size = Size::new(240, 266);
const PANEL_SIZE_PX: (u32, u32) = (252, 306);
const CAPTION_HEIGHT_PX: u32 = 30;
const HEADER_HEIGHT_PX: u32 = 44;
const MARGIN_PX: u32 = 12;

/// The stages as a PNG: the face on the first row, its action units on the second, then a row for each level.
pub(crate) fn render_stages(stages: &StageResults) -> Result<Vec<u8>> {
    let (settings, rows) = (&stages.settings, 2 + stages.pairs.len() as u32);
    render_png((6 * PANEL_SIZE_PX.0 + MARGIN_PX, HEADER_HEIGHT_PX + rows * PANEL_SIZE_PX.1), |area| {
        draw_label(area, &stages.title, (MARGIN_PX as i32, 24), text_style(26), HPos::Left, 6 * PANEL_SIZE_PX.0)?;
        let panel_area = |column: u32, row: u32, columns: u32| {
            area.clone().shrink(
                (MARGIN_PX + column * PANEL_SIZE_PX.0, HEADER_HEIGHT_PX + row * PANEL_SIZE_PX.1),
                (columns * PANEL_SIZE_PX.0, PANEL_SIZE_PX.1),
            )
        };
        let add_panel = |column: u32, row: u32, columns: u32, caption: &str| -> Result<BitmapCanvas> {
            let full_area = panel_area(column, row, columns);
            draw_label(
                &full_area,
                caption,
                (0, CAPTION_HEIGHT_PX as i32 / 2),
                text_style(18),
                HPos::Left,
                columns * PANEL_SIZE_PX.0 - MARGIN_PX,
            )?;
            Ok(full_area.margin(CAPTION_HEIGHT_PX, 0, 0, 0))
        };
        let size = stages.apex_crop.size().scaled_to_fit(IMAGE_SIZE);
        let overlay_caption =
            if stages.landmarks.is_empty() { "taken whole" } else { "landmarks, tracked anchors and box" };
        draw_frame(&add_panel(0, 0, 2, &format!("Frame {}: {overlay_caption}", stages.span.frames()[0]))?, stages)?;
        let (crop, mask) = (resize(&stages.apex_crop, size), resize(&stages.mask, size));
        fill_pixels(&add_panel(2, 0, 1, "Stabilised crop and mask")?, size, |x, y| {
            masked_gray_color(crop.at(x, y), mask.at(x, y))
        })?;
        draw_motion(&panel_area(3, 0, 2), stages)?;
        if !stages.pairs.is_empty() {
            draw_legend(&add_panel(5, 0, 1, "Legend")?)?;
        }

        let ([onset, apex, _], onset_crop) = (stages.span.frames(), resize(&stages.onset_crop, size));
        fill_pixels(&add_panel(0, 1, 1, &format!("Onset, frame {onset}"))?, size, |x, y| {
            gray_color(onset_crop.at(x, y))
        })?;
        fill_pixels(&add_panel(1, 1, 1, &format!("Apex, frame {apex}"))?, size, |x, y| gray_color(crop.at(x, y)))?;
        units::draw_on_face(
            &add_panel(2, 1, 1, "Motion, magnified")?,
            &stages.onset_crop,
            size,
            &stages.coding,
            &stages.landmark_positions,
        )?;
        units::draw_scores(
            &add_panel(3, 1, 3, &format!("Coding {}", units::describe_coding(&stages.coding)))?,
            &stages.coding,
        )?;

        for ((band, pair), row) in stages.pyramid.bands().iter().zip(&stages.pairs).zip(2..) {
            let riesz = band.compute_riesz();
            let signed_planes = [
                (format!("Level {} band", band.level), &band.image),
                ("Riesz x".into(), &riesz.x),
                ("Riesz y".into(), &riesz.y),
            ];
            let amplitude = resize(&band.compute_amplitude(), size);
            let max_amplitude = compute_robust_maximum(amplitude.pixels().to_vec());
            for ((caption, plane), column) in signed_planes.into_iter().zip(0..) {
                let plane = resize(plane, size);
                fill_pixels(&add_panel(column, row, 1, &caption)?, size, |x, y| {
                    gray_color(128.0 + 160.0 * plane.at(x, y) / max_amplitude)
                })?;
            }
            fill_pixels(&add_panel(3, row, 1, "Amplitude")?, size, |x, y| {
                gray_color(255.0 * amplitude.at(x, y) / max_amplitude)
            })?;
            let resized_pair = Field { x: resize(&pair.x, size), y: resize(&pair.y, size) };
            let max_magnitude =
                compute_robust_maximum(size.positions().map(|(x, y)| resized_pair.at(x, y).norm()).collect());
            let compute_color = |x, y| {
                if mask.at(x, y) > 0.5 { direction_color(resized_pair.at(x, y) / max_magnitude) } else { GRID_COLOR }
            };
            fill_pixels(&add_panel(4, row, 1, "MOR pair")?, size, compute_color)?;
            let histograms = add_panel(5, row, 1, &format!("Histograms, {} cells", settings.grid))?;
            fill_pixels(&histograms, size, |x, y| gray_color(190.0 + crop.at(x, y) / 4.0))?;
            draw_histograms(&histograms, size, pair, settings)?;
        }
        Ok(())
    })
}

/// The 99th percentile, so that outliers don't determine the contrast.
fn compute_robust_maximum(mut values: Vec<f32>) -> f32 {
    quantile(&mut values, 0.99).max(f32::MIN_POSITIVE)
}

/// Hue for direction, and saturation for length up to one.
fn direction_color(vector: Point) -> RGBColor {
    let (hue, saturation) = ((vector.arg() / TAU).rem_euclid(1.0), vector.norm().min(1.0));
    let (red, green, blue) = HSLColor(hue.into(), 1.0, f64::from(1.0 - 0.55 * saturation)).rgb();
    RGBColor(red, green, blue)
}

fn draw_frame(area: &BitmapCanvas, stages: &StageResults) -> Result<()> {
    let size =
        stages.frame.size().scaled_to_fit(Size::new(IMAGE_SIZE.width + PANEL_SIZE_PX.0 as usize, IMAGE_SIZE.height));
    let frame = resize(&stages.frame, size);
    fill_pixels(area, size, |x, y| gray_color(frame.at(x, y)))?;
    let to_display = |point: &Point| round_to_pixel(Affine::resize(size, stages.frame.size()).apply(*point));
    stages.landmarks.iter().try_for_each(|point| area.draw_pixel(to_display(point), &RGBColor(0, 255, 120)))?;
    stages.anchors.iter().try_for_each(|point| area.draw(&Circle::new(to_display(point), 3, ORANGE.filled())))?;
    let clamp_to_image = |(x, y): (i32, i32)| (x.clamp(0, size.width as i32 - 1), y.clamp(0, size.height as i32 - 1));
    let face_box: Vec<_> =
        stages.corners.iter().chain(&stages.corners[..1]).map(to_display).map(clamp_to_image).collect();
    Ok(area.draw(&PathElement::new(face_box, ORANGE))?)
}

fn draw_motion(area: &BitmapCanvas, stages: &StageResults) -> Result<()> {
    let Span { start, onset, apex, offset, .. } = stages.span;
    let y_max = 1.2 * f64::from(stages.displacement_curve.iter().map(|point| 100.0 * point.1).fold(1e-3, f32::max));
    let captions = ["Motion of the skin over time", "frames since the onset", "displacement, % of IPD"];
    let to_relative_frame = |frame: f64| frame - onset as f64;
    let mut chart = draw_axes(
        area,
        captions,
        (to_relative_frame(start as f64) - 1.0..to_relative_frame(offset as f64) + 1.0, 0.0..y_max),
        &[],
    )?;
    chart.draw_series(LineSeries::new(
        stages
            .displacement_curve
            .iter()
            .map(|&(frame, distance_ipd)| (to_relative_frame(frame), (100.0 * distance_ipd).into())),
        BLUE.stroke_width(2),
    ))?;
    for (name, frame, color, align) in [("onset", onset, GREEN, HPos::Right), ("apex", apex, ORANGE, HPos::Left)] {
        let x = to_relative_frame(frame as f64);
        chart.draw_series([PathElement::new([(x, 0.0), (x, y_max)], color.stroke_width(2))])?;
        // The labels are above the plot, aligned away from each other and clamped to the panel.
        let ((x, y), (left, upper)) = (chart.backend_coord(&(x, y_max)), area.get_base_pixel());
        let label_x = if frame == onset { (x - left).clamp(110, 380) } else { (x - left + 6).clamp(116, 386) };
        draw_label(
            area,
            &format!("{name} {frame}"),
            (label_x, y - upper - 9),
            text_style(16).color(&color),
            align,
            116,
        )?;
    }
    Ok(())
}

fn draw_legend(area: &BitmapCanvas) -> Result<()> {
    let (center, radius) = (Point::new(118.0, 105.0), 70.0);
    fill_pixels(area, IMAGE_SIZE, |x, y| {
        let vector = (Point::new(x as f32, y as f32) - center) / radius;
        if vector.norm() <= 1.0 { direction_color(vector) } else { WHITE }
    })?;
    let direction_labels = [("right", 96.0, 0.0), ("left", -92.0, 0.0), ("up", 0.0, -84.0), ("down", 0.0, 84.0)];
    let legend_labels = [("hue: direction", 0.0, 120.0), ("saturation: magnitude", 0.0, 142.0)];
    direction_labels.into_iter().chain(legend_labels).try_for_each(|(text, x, y)| {
        draw_label(area, text, round_to_pixel(center + Point::new(x, y)), text_style(16), HPos::Center, 230)
    })
}

/// Draws a polar histogram in each cell. A sector's area is proportional to its bin.
fn draw_histograms(area: &BitmapCanvas, size: Size, pair: &Field, settings: &Morf) -> Result<()> {
    let &Morf { grid, bins, .. } = settings;
    let histogram = settings.compute_histogram(&morf::compute_votes(pair));
    let max_bin = histogram.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    let (window, to_panel) = (morf::get_valid_region(pair.size()), Affine::resize(size, pair.size()));
    let cell_corner = |x: usize, y: usize| {
        let cell_edge = |start: usize, length: usize, cell: usize, cells: usize| {
            start as f32 - 0.5 + (length * cell) as f32 / cells as f32
        };
        to_panel.apply(Point::new(
            cell_edge(window.left, window.size.width, x, grid.width),
            cell_edge(window.top, window.size.height, y, grid.height),
        ))
    };
    for ((x, y), cell) in grid.positions().zip(histogram.chunks(bins)) {
        let (low, high) = (cell_corner(x, y), cell_corner(x + 1, y + 1));
        area.draw(&Rectangle::new([round_to_pixel(low), round_to_pixel(high)], FOREGROUND.mix(0.2)))?;
        let (center, radius) = ((low + high) / 2.0, 0.7 * (high - low).re.min((high - low).im));
        for (bin, bin_value) in cell.iter().enumerate() {
            let to_direction = |offset: f32| Point::cis(TAU * (bin as f32 + offset) / bins as f32);
            let arc = [-0.45, -0.15, 0.15, 0.45]
                .map(|offset| round_to_pixel(center + to_direction(offset) * radius * (bin_value / max_bin).sqrt()));
            area.draw(&Polygon::new(
                [&[round_to_pixel(center)], &arc[..]].concat(),
                direction_color(to_direction(0.0)),
            ))?;
        }
    }
    Ok(())
}
