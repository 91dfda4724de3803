//! Reads windows of an uncompressed 24-bit BMP, the format of SMIC, directly from the file's bytes.

use crate::imgproc::Size;

pub(super) struct BmpHeader {
    pub size: Size,
    pixel_offset: usize,
    is_top_down: bool,
}

impl BmpHeader {
    /// Returns `None` for any other format, and for a truncated file.
    pub(super) fn parse(file: &[u8]) -> Option<Self> {
        let read_i32 = |offset: usize| Some(i32::from_le_bytes(*file.get(offset..)?.first_chunk()?));
        // Byte offsets of the fields of BITMAPFILEHEADER and BITMAPINFOHEADER.
        let [pixel_offset, header_bytes, width, height, planes_and_bit_count, compression] =
            [10, 14, 18, 22, 26, 30].map(read_i32);
        let is_supported = file.starts_with(b"BM")
            && header_bytes? >= 40
            && planes_and_bit_count? == (24 << 16 | 1)
            && compression? == 0;
        let pixel_offset = usize::try_from(pixel_offset?).ok()?;
        let size = Size::new(usize::try_from(width?).ok()?, height?.unsigned_abs() as usize);
        let pixel_bytes = size.width.checked_mul(3)?.checked_next_multiple_of(4)?.checked_mul(size.height)?;
        let is_complete = pixel_bytes <= file.len().checked_sub(pixel_offset)?;
        (is_supported && is_complete).then_some(Self { size, pixel_offset, is_top_down: height? < 0 })
    }

    /// The BGR pixels of row `y`, counted from the top.
    pub(super) fn row<'a>(&self, file: &'a [u8], y: usize) -> &'a [[u8; 3]] {
        let row_bytes = 3 * self.size.width;
        let row_index = if self.is_top_down { y } else { self.size.height - 1 - y };
        file[self.pixel_offset + row_index * row_bytes.next_multiple_of(4)..][..row_bytes].as_chunks().0
    }
}
