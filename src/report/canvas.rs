//! Drawing surfaces, the built-in font and the palette.

use std::io::Write;
use std::sync::Once;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::formatting::sanitize_text;
use crate::imgproc::{Point, Size};

static FONT: &[u8] = include_bytes!("../../assets/font/DejaVuSans-subset.ttf");
const FONT_FAMILY: &str = "sans-serif";

pub(crate) const FOREGROUND: RGBColor = RGBColor(28, 36, 48);
pub(crate) const GRID_COLOR: RGBColor = RGBColor(222, 226, 232);
pub(crate) const BLUE: RGBColor = RGBColor(43, 108, 176);
pub(crate) const ORANGE: RGBColor = RGBColor(217, 110, 20);
pub(crate) const GREEN: RGBColor = RGBColor(30, 160, 90);

pub(crate) type Canvas<B> = DrawingArea<B, Shift>;
pub(crate) type BitmapCanvas<'a> = Canvas<BitMapBackend<'a>>;

/// The backends that morf draws on.
pub(crate) trait Backend: DrawingBackend<ErrorType: 'static> {}

impl<B: DrawingBackend<ErrorType: 'static>> Backend for B {}

pub(crate) fn text_style(size: u32) -> TextStyle<'static> {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| assert!(plotters::style::register_font(FONT_FAMILY, FontStyle::Normal, FONT).is_ok()));
    (FONT_FAMILY, size).into_font().color(&FOREGROUND)
}

/// Draws one line of `text`, vertically centered on `position` and truncated to `max_width_px`.
pub(crate) fn draw_label(
    area: &Canvas<impl Backend>,
    text: &str,
    position: (i32, i32),
    style: TextStyle,
    align: HPos,
    max_width_px: u32,
) -> Result<()> {
    let characters = Vec::from_iter(sanitize_text(text).replace('\n', " ").chars());
    // Names mostly differ at their ends, so the ellipsis replaces the middle.
    let (mut text, mut kept_count) = (String::from_iter(&characters), characters.len().min(200));
    while area.estimate_text_size(&text, &style)?.0 > max_width_px && kept_count > 1 {
        kept_count -= 1;
        text = characters[..kept_count / 2]
            .iter()
            .chain(&['…'])
            .chain(&characters[characters.len() - kept_count.div_ceil(2)..])
            .collect();
    }
    Ok(area.draw_text(&text, &style.pos(Pos::new(align, VPos::Center)), position)?)
}

pub(crate) fn render_svg(size: (u32, u32), draw: impl FnOnce(&Canvas<SVGBackend>) -> Result<()>) -> Result<String> {
    let mut text = String::new();
    render(SVGBackend::with_string(&mut text, size), draw)?;
    Ok(text)
}

pub(crate) fn render_png((width, height): (u32, u32), draw: impl Fn(&BitmapCanvas) -> Result<()>) -> Result<Vec<u8>> {
    render_png_in_bands(width, &[height], |_, area| draw(area))
}

/// Calls `draw` with the index of each horizontal band of `heights`, so that only one band is in memory.
pub(crate) fn render_png_in_bands(
    width: u32,
    heights: &[u32],
    draw: impl Fn(usize, &BitmapCanvas) -> Result<()>,
) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, heights.iter().sum());
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    let mut rows = writer.stream_writer()?;
    for (band, &height) in heights.iter().enumerate() {
        let mut pixels = vec![0; 3 * width as usize * height as usize];
        render(BitMapBackend::with_buffer(&mut pixels, (width, height)), |area| draw(band, area))?;
        rows.write_all(&pixels)?;
    }
    rows.finish()?;
    writer.finish()?;
    Ok(file)
}

fn render<B: Backend>(backend: B, draw: impl FnOnce(&Canvas<B>) -> Result<()>) -> Result<()> {
    let area = backend.into_drawing_area();
    area.fill(&WHITE)?;
    draw(&area)?;
    Ok(area.present()?)
}

pub(crate) fn round_to_pixel(point: Point) -> (i32, i32) {
    (point.re.round() as i32, point.im.round() as i32)
}

pub(crate) fn gray_color(intensity: f32) -> RGBColor {
    RGBColor(intensity as u8, intensity as u8, intensity as u8)
}

/// The gray `intensity`, tinted blue outside the face `mask`.
pub(crate) fn masked_gray_color(intensity: f32, mask: f32) -> RGBColor {
    if mask > 0.5 {
        gray_color(intensity)
    } else {
        RGBColor((intensity * 0.45) as u8, (intensity * 0.6) as u8, (intensity * 0.7 + 60.0) as u8)
    }
}

pub(crate) fn fill_pixels(area: &BitmapCanvas, size: Size, color: impl Fn(usize, usize) -> RGBColor) -> Result<()> {
    Ok(size.positions().try_for_each(|(x, y)| area.draw_pixel((x as i32, y as i32), &color(x, y)))?)
}
