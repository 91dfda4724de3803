//! A contact sheet: every clip's crop at its apex.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::canvas::{
    BitmapCanvas, ORANGE, draw_label, fill_pixels, masked_gray_color, render_png_in_bands, text_style,
};
use crate::imgproc::Size;
use crate::pipeline::pictures::Thumbnail;

pub(crate) const THUMBNAIL_SIZE: Size = Size::new(126, 140);
const TILE_SIZE_PX: (u32, u32) = (134, 182);
const HEADER_HEIGHT_PX: u32 = 40;

/// A clip's two lines of caption, and its thumbnail unless it failed.
type Tile<'a> = ([&'a str; 2], Option<&'a Thumbnail>);

/// A PNG with a tile for each clip.
pub(crate) fn render_contact_sheet(tiles: &[Tile]) -> Result<Vec<u8>> {
    let column_count = ((1.6 * tiles.len() as f32).sqrt().ceil() as u32).max(6);
    let rows: Vec<_> = tiles.chunks(column_count as usize).collect();
    let heights = [vec![HEADER_HEIGHT_PX], vec![TILE_SIZE_PX.1; rows.len()]].concat();
    render_png_in_bands(column_count * TILE_SIZE_PX.0 + 8, &heights, |band, area| {
        let Some(row) = band.checked_sub(1) else {
            let heading = format!("Crops at the apex, {} in all. Blue lies outside the face mask.", tiles.len());
            return draw_label(area, &heading, (8, 20), text_style(22), HPos::Left, column_count * TILE_SIZE_PX.0);
        };
        let tile_area = |column: u32| area.clone().shrink((8 + column * TILE_SIZE_PX.0, 0), TILE_SIZE_PX);
        rows[row].iter().zip(0..).try_for_each(|(tile, column)| draw_tile(&tile_area(column), tile))
    })
}

fn draw_tile(area: &BitmapCanvas, ([title, subtitle], thumbnail): &Tile) -> Result<()> {
    let (width, height) = (THUMBNAIL_SIZE.width as i32, THUMBNAIL_SIZE.height as i32);
    match thumbnail {
        Some(Thumbnail { size, pixels }) => fill_pixels(area, *size, |x, y| {
            let (gray, is_on_face) = pixels[y * size.width + x];
            masked_gray_color(gray.into(), is_on_face.into())
        })?,
        None => {
            area.draw(&Rectangle::new([(0, 0), (width, height)], ORANGE.mix(0.5).filled()))?;
            draw_label(area, "failed", (width / 2, height / 2), text_style(20), HPos::Center, TILE_SIZE_PX.0)?;
        }
    }
    draw_label(area, title, (0, height + 10), text_style(14), HPos::Left, width as u32)?;
    draw_label(area, subtitle, (0, height + 26), text_style(14), HPos::Left, width as u32)
}
