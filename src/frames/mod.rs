//! Reads grey frames, scaled from 0 to 255, and their times from image directories and video files.

mod bmp;
mod clock;
mod image_file;
mod jpeg;
mod prefetch;
mod reader;
mod span;
mod video;

use anyhow::{Result, ensure};
use multiversion::multiversion;

pub(crate) use clock::{MAX_FRAME_INTERVAL_S, Times};
pub(crate) use image_file::ImageFileDecoder;
pub use reader::{Reader, ReaderOptions};
pub use span::Span;
pub(crate) use video::require_ffmpeg;

use crate::imgproc::{Plane, Rect, Size};

const MIN_SIDE_PX: usize = 16;
const MAX_SIDE_PX: usize = 8192;

/// A frame whose pixels may be decoded lazily, for the requested window only.
pub trait Frame {
    fn size(&self) -> Size;
    fn read(&mut self, window: Rect, output: &mut Plane) -> Result<()>;

    /// Decodes `window` once, before several reads inside it.
    fn prefetch(&mut self, _window: Rect) -> Result<()> {
        Ok(())
    }
}

impl Frame for &Plane {
    fn size(&self) -> Size {
        Plane::size(self)
    }

    fn read(&mut self, window: Rect, output: &mut Plane) -> Result<()> {
        copy_window(|y| self.row(y), window, output, |&pixel| pixel);
        Ok(())
    }
}

fn check_frame_size(size: Size) -> Result<()> {
    let side_range = MIN_SIDE_PX..=MAX_SIDE_PX;
    ensure!(
        side_range.contains(&size.width) && side_range.contains(&size.height),
        "the frame size is {size}, and the limits are {MIN_SIDE_PX} to {MAX_SIDE_PX} pixels on a side"
    );
    Ok(())
}

/// Returns a function from a row index to the row-major `pixels` that start with that row.
fn make_row_accessor<'a, P>(pixels: &'a [P], width: usize) -> impl Fn(usize) -> &'a [P] {
    move |y| &pixels[y * width..]
}

#[multiversion(targets = "simd")]
fn copy_window<'a, P: 'a, R: Fn(usize) -> &'a [P], F: Fn(&P) -> f32>(
    get_row: R,
    window: Rect,
    output: &mut Plane,
    to_gray: F,
) {
    output.reshape(window.size);
    for y in 0..window.size.height {
        let row = &get_row(window.top + y)[window.left..];
        output.row_mut(y).iter_mut().zip(row).for_each(|(gray, pixel)| *gray = to_gray(pixel));
    }
}
