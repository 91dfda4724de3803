//! Decodes one image file as a frame.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use image::{DynamicImage, GrayImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::bmp::BmpHeader;
use super::{Frame, check_frame_size, copy_window, jpeg, make_row_accessor};
use crate::imgproc::{Plane, Rect, Size};

const MAX_FILE_BYTES: u64 = 1 << 30;
/// A prefetched window extends this far beyond the previous frame's, to allow for head motion.
const PREFETCH_MARGIN_PX: usize = 16;

#[derive(Default)]
pub(crate) struct ImageFileDecoder {
    path: PathBuf,
    is_loaded: bool,
    file_bytes: Vec<u8>,
    /// The size of the recording's first frame, which all others must match.
    size: Option<Size>,
    jpeg: jpeg::LumaDecoder,
    storage: PixelStorage,
    /// The union of the windows that were requested from this frame.
    requested_window: Option<Rect>,
}

#[derive(Default)]
enum PixelStorage {
    /// The requested window is decoded lazily into `jpeg`.
    #[default]
    Jpeg,
    Bmp(BmpHeader),
    Decoded(DynamicImage),
}

impl ImageFileDecoder {
    pub(crate) fn load(&mut self, path: PathBuf) -> Result<&mut Self> {
        if !self.is_loaded || path != self.path {
            (self.path, self.is_loaded, self.requested_window) = (path, false, None);
            self.read_file().with_context(|| self.describe_failure())?;
            self.is_loaded = true;
        }
        Ok(self)
    }

    /// The recording's frame size, and the window that is likely to be requested from the next frames.
    pub(super) fn predict_next_read(&self) -> Option<(Size, Option<Rect>)> {
        self.size.map(|size| {
            (size, self.requested_window.map(|requested_window| requested_window.padded(PREFETCH_MARGIN_PX, size)))
        })
    }

    /// Loads `path` and decodes `window` in advance. An error is raised again when the frame is loaded or read.
    pub(super) fn preload_file(&mut self, path: PathBuf, size: Size, window: Option<Rect>) {
        self.size = Some(size);
        if self.load(path).and_then(|decoder| window.map_or(Ok(()), |window| decoder.prefetch(window))).is_err() {
            self.is_loaded = false;
        }
        self.requested_window = None;
    }

    fn read_file(&mut self) -> Result<()> {
        let mut file = File::open(&self.path)?;
        ensure!(file.metadata()?.len() <= MAX_FILE_BYTES, "the file size exceeds the limit of 1 GiB");
        self.file_bytes.clear();
        file.read_to_end(&mut self.file_bytes)?;
        ensure!(!self.file_bytes.is_empty(), "the file is empty");
        self.jpeg.window = Rect::default();
        let (size, storage) = if jpeg::is_jpeg(&self.file_bytes) {
            match jpeg::parse_file(&self.file_bytes)? {
                jpeg::ParsedJpeg::Luma(size) => (size, PixelStorage::Jpeg),
                jpeg::ParsedJpeg::Decoded(image) => convert_image(image),
            }
        } else if let Some(header) = BmpHeader::parse(&self.file_bytes) {
            (header.size, PixelStorage::Bmp(header))
        } else {
            convert_image(decode_image(&self.file_bytes)?)
        };
        self.set_storage(size, storage)
    }

    /// Loads an in-memory frame.
    pub(super) fn load_image(&mut self, image: GrayImage) -> Result<&mut Self> {
        let (size, storage) = convert_image(image.into());
        self.set_storage(size, storage).map(|()| self)
    }

    fn set_storage(&mut self, size: Size, storage: PixelStorage) -> Result<()> {
        check_frame_size(size)?;
        let first_size = *self.size.get_or_insert(size);
        ensure!(size == first_size, "the frame size changes from {first_size} to {size}");
        self.storage = storage;
        Ok(())
    }

    fn describe_failure(&self) -> String {
        format!("can't read {}", self.path.display())
    }
}

/// Decodes any format but JPEG, and applies its EXIF orientation.
fn decode_image(file: &[u8]) -> Result<DynamicImage> {
    let describe_error = |error| match error {
        ImageError::Unsupported(kind) => anyhow!("this image format is unsupported: {kind}"),
        other => anyhow!("the image is truncated or corrupt: {other}"),
    };
    let reader = ImageReader::new(Cursor::new(file)).with_guessed_format()?;
    ensure!(
        reader.format() != Some(ImageFormat::Tiff) || !has_second_page(file).unwrap_or(false),
        "a multi-page TIFF is unsupported: save each page as a separate file"
    );
    let mut decoder = reader.into_decoder().map_err(describe_error)?;
    let ((width, height), orientation) = (decoder.dimensions(), decoder.orientation().map_err(describe_error)?);
    check_frame_size(Size::new(width as usize, height as usize))?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(describe_error)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// A second image of another size is a thumbnail, not a page.
fn has_second_page(file: &[u8]) -> tiff::TiffResult<bool> {
    let mut decoder = tiff::decoder::Decoder::new(Cursor::new(file))?;
    let first_size = decoder.dimensions()?;
    Ok(decoder.more_images() && decoder.next_image().and_then(|()| decoder.dimensions())? == first_size)
}

fn convert_image(image: DynamicImage) -> (Size, PixelStorage) {
    let size = Size::new(image.width() as usize, image.height() as usize);
    let image = match image {
        DynamicImage::ImageLuma8(_) | DynamicImage::ImageRgb8(_) => image,
        _ => image.into_rgb16().into(),
    };
    (size, PixelStorage::Decoded(image))
}

/// Uses JPEG's weights (ITU-R BT.601), so that an image has the same luma in every format.
#[inline(always)]
fn compute_luma<T: Copy + Into<f32>>(&[red, green, blue]: &[T; 3]) -> f32 {
    0.299 * red.into() + 0.587 * green.into() + 0.114 * blue.into()
}

impl Frame for ImageFileDecoder {
    fn size(&self) -> Size {
        self.size.unwrap_or_default()
    }

    fn prefetch(&mut self, window: Rect) -> Result<()> {
        self.requested_window =
            Some(self.requested_window.map_or(window, |requested_window| requested_window.union(window)));
        if matches!(self.storage, PixelStorage::Jpeg) && !self.jpeg.window.contains(window) {
            self.jpeg.decode_window(&self.file_bytes, window).with_context(|| self.describe_failure())?;
        }
        Ok(())
    }

    fn read(&mut self, window: Rect, output: &mut Plane) -> Result<()> {
        self.prefetch(window)?;
        let width = self.size().width;
        match &self.storage {
            PixelStorage::Bmp(header) => {
                copy_window(
                    |y| header.row(&self.file_bytes, y),
                    window,
                    output,
                    |&[blue, green, red]| compute_luma(&[red, green, blue]),
                );
            }
            PixelStorage::Decoded(DynamicImage::ImageRgb8(image)) => {
                copy_window(make_row_accessor(image.as_chunks().0, width), window, output, compute_luma)
            }
            PixelStorage::Decoded(DynamicImage::ImageRgb16(image)) => {
                copy_window(make_row_accessor(image.as_chunks().0, width), window, output, |pixel| {
                    compute_luma(pixel) / 257.0
                });
            }
            PixelStorage::Decoded(gray) => {
                copy_window(make_row_accessor(gray.as_bytes(), width), window, output, |&pixel| pixel.into())
            }
            PixelStorage::Jpeg => {
                let decoded_window = self.jpeg.window;
                copy_window(
                    make_row_accessor(&self.jpeg.pixels, decoded_window.size.width),
                    window.relative_to(decoded_window),
                    output,
                    |&pixel| pixel.into(),
                );
            }
        }
        Ok(())
    }
}
