//! Decodes the luma of a JPEG file, or of a window of it.
//!
//! zune-jpeg decodes only whole files, and a face is a small part of most frames. Where possible, [`crop`] therefore
//! first crops the file losslessly, as jpegtran does, which gives the same pixels in less time.

mod block_index;
mod crop;
mod header;
mod huffman;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use image::metadata::Orientation;
use image::{DynamicImage, GrayImage, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};

use self::crop::LosslessCropper;
use self::header::JpegHeader;
use super::check_frame_size;
use crate::imgproc::{Rect, Size};

#[derive(Default)]
pub(super) struct LumaDecoder {
    /// The region of the image that `pixels` covers.
    pub window: Rect,
    pub pixels: Vec<u8>,
    cropper: LosslessCropper,
}

pub(super) enum ParsedJpeg {
    /// [`LumaDecoder::decode_window`] can decode any window of it.
    Luma(Size),
    /// It has no luma component, or its EXIF orientation had to be applied.
    Decoded(DynamicImage),
}

pub(super) fn is_jpeg(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0xff, 0xd8])
}

fn parse_orientation(exif: Option<&[u8]>) -> Orientation {
    exif.and_then(Orientation::from_exif_chunk).unwrap_or(Orientation::NoTransforms)
}

pub(super) fn parse_file(file: &[u8]) -> Result<ParsedJpeg> {
    if let Some(header) =
        JpegHeader::parse(file).filter(|header| parse_orientation(header.exif) == Orientation::NoTransforms)
    {
        return Ok(ParsedJpeg::Luma(header.size));
    }
    let (decoder, size) = read_headers(file, ColorSpace::RGB)?;
    let orientation = parse_orientation(decoder.exif().map(Vec::as_slice));
    let has_luma = matches!(decoder.input_colorspace(), Some(ColorSpace::Luma | ColorSpace::YCbCr));
    if has_luma && orientation == Orientation::NoTransforms {
        return Ok(ParsedJpeg::Luma(size));
    }
    let (width, height, mut pixels) = (size.width as u32, size.height as u32, Vec::new());
    let image = if has_luma {
        decode_luma(file, &mut pixels)?;
        GrayImage::from_raw(width, height, pixels).map(DynamicImage::from)
    } else {
        decode_to_color_space(ColorSpace::RGB, file, &mut pixels)?;
        RgbImage::from_raw(width, height, pixels).map(DynamicImage::from)
    };
    let mut image = image.context("the JPEG has fewer pixels than its header declares")?;
    image.apply_orientation(orientation);
    Ok(ParsedJpeg::Decoded(image))
}

impl LumaDecoder {
    /// Decodes at least `window`.
    pub(super) fn decode_window(&mut self, file: &[u8], window: Rect) -> Result<()> {
        if let Some(cropped) = self.cropper.crop(file, window)
            && decode_luma(cropped.file, &mut self.pixels).is_ok()
        {
            self.window = cropped.window;
            return Ok(());
        }
        self.window = Rect::from_size(decode_luma(file, &mut self.pixels)?);
        ensure!(self.window.contains(window), "the JPEG is corrupt: its headers declare two frame sizes");
        Ok(())
    }
}

fn decode_luma(file: &[u8], pixels: &mut Vec<u8>) -> Result<Size> {
    decode_to_color_space(ColorSpace::Luma, file, pixels).or_else(|error| {
        // zune-jpeg 0.5 can't output only the luma of a file with 4:4:0 chroma subsampling.
        let size = decode_to_color_space(ColorSpace::YCbCr, file, pixels).map_err(|_| error)?;
        *pixels = pixels.iter().step_by(3).copied().collect();
        Ok(size)
    })
}

fn decode_to_color_space(color_space: ColorSpace, file: &[u8], pixels: &mut Vec<u8>) -> Result<Size> {
    let (mut decoder, size) = read_headers(file, color_space)?;
    pixels.resize(size.area() * color_space.num_components(), 0);
    decoder.decode_into(pixels).map_err(describe_error)?;
    Ok(size)
}

/// Forces a separate instantiation of the decoder. The one for `&[u8]` is compiled in `image`, without optimisation.
struct InputBytes<'a>(&'a [u8]);

impl AsRef<[u8]> for InputBytes<'_> {
    fn as_ref(&self) -> &[u8] {
        self.0
    }
}

fn read_headers(file: &[u8], color_space: ColorSpace) -> Result<(JpegDecoder<ZCursor<InputBytes<'_>>>, Size)> {
    // Without strict mode, the decoder fills missing blocks with grey.
    let options = DecoderOptions::default().jpeg_set_out_colorspace(color_space).set_strict_mode(true);
    let options = options.set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(InputBytes(file)), options);
    decoder.decode_headers().map_err(describe_error)?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    let size = Size::new(width, height);
    check_frame_size(size)?;
    // zune-jpeg's `pixel_density` is the sample precision.
    if let Some(bit_depth) = decoder.info().map(|info| info.pixel_density).filter(|&bit_depth| bit_depth != 8) {
        bail!("a {bit_depth}-bit JPEG is unsupported: save the frames as 16-bit PNG or TIFF");
    }
    Ok((decoder, size))
}

fn describe_error(error: DecodeErrors) -> Error {
    let reason = match error {
        DecodeErrors::Unsupported(_) => "this JPEG variant is unsupported",
        _ => "the JPEG is truncated or corrupt",
    };
    anyhow!("{reason} ({})", format!("{error}").trim())
}
