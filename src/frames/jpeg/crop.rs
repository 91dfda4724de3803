//! Losslessly crops a JPEG to the luma blocks that intersect a window.
//!
//! The coded AC coefficients of each block are copied bit for bit. The DC coefficient is coded as the difference from
//! the previous block's, so it is re-encoded. Unsupported and corrupt files are not cropped.

use multiversion::multiversion;

use super::block_index::{BlockEntry, BlockIndexer};
use super::header::{self, JpegHeader};
use super::huffman::{HuffmanTable, peek_bits};
use crate::frames::check_frame_size;
use crate::imgproc::{Rect, Size};

const BLOCK_SIDE_PX: usize = 8;
/// Codes each size category as its own 4-bit value. The file's DC table may lack categories that new differences need.
const DC_TABLE: [u8; 28] = [0, 0, 0, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11];

/// A [`BlockEntry`] stores a bit offset as `u32`.
const MAX_SCAN_BYTES: usize = 1 << 28;

#[derive(Default)]
pub(super) struct LosslessCropper {
    indexer: Option<BlockIndexer>,
    scan: Vec<u8>,
    /// The index in the scan of each block of the window, in row-major order.
    block_indices: Vec<usize>,
    packed_scan: Vec<u8>,
    file: Vec<u8>,
}

pub(super) struct CroppedJpeg<'a> {
    pub file: &'a [u8],
    /// The window, expanded to block boundaries.
    pub window: Rect,
}

impl LosslessCropper {
    pub(super) fn crop(&mut self, file: &[u8], window: Rect) -> Option<CroppedJpeg<'_>> {
        let header = JpegHeader::parse(file)?;
        check_frame_size(header.size).ok()?;
        let (left, top) = (window.left / BLOCK_SIDE_PX, window.top / BLOCK_SIDE_PX);
        let end = Size::new(window.right(), window.bottom()).subsampled(BLOCK_SIDE_PX);
        let block_window = Rect { left, top, size: Size::new(end.width - left, end.height - top) };
        // Indexing the blocks takes about a quarter of the time of decoding them.
        if !Rect::from_size(header.size).contains(window)
            || 4 * block_window.size.area() > 3 * header.size.subsampled(BLOCK_SIDE_PX).area()
        {
            return None;
        }
        if !self.indexer.as_ref().is_some_and(|indexer| indexer.is_compatible(&header.components)) {
            self.indexer = BlockIndexer::new(&header.components);
        }
        let indexer = self.indexer.as_ref().filter(|_| header.scan.len() < MAX_SCAN_BYTES)?;
        remove_byte_stuffing(header.scan, &mut self.scan)?;
        let mcu_count = list_block_indices(&header, block_window, &mut self.block_indices);
        let entries = indexer.index_blocks(&self.scan, mcu_count)?;
        pack_blocks(&self.block_indices, &entries, indexer.luma_dc_table(), &self.scan, &mut self.packed_scan)?;
        let size = Size::new(BLOCK_SIDE_PX * block_window.size.width, BLOCK_SIDE_PX * block_window.size.height);
        self.write_file(&header, size);
        Some(CroppedJpeg {
            file: &self.file,
            window: Rect { left: BLOCK_SIDE_PX * left, top: BLOCK_SIDE_PX * top, size },
        })
    }

    /// Writes the packed scan as a greyscale JPEG.
    fn write_file(&mut self, header: &JpegHeader, size: Size) {
        let [height, width] = [size.height, size.width].map(|length| (length as u16).to_be_bytes());
        let segments: [(u8, &[&[u8]]); 4] = [
            (header::QUANTISATION_TABLES, &[&[0], header.luma_quantisation_table]),
            (header::BASELINE_FRAME, &[&[8], &height, &width, &[1, 1, 0x11, 0]]),
            (header::HUFFMAN_TABLES, &[&[0], &DC_TABLE, &[0x10], &header.components[0].ac_table]),
            (header::START_OF_SCAN, &[&[1, 1, 0, 0, 63, 0]]),
        ];
        self.file.clear();
        self.file.extend([0xff, header::START_OF_IMAGE]);
        for (marker, parts) in segments {
            let payload = parts.concat();
            self.file.extend([0xff, marker].into_iter().chain((payload.len() as u16 + 2).to_be_bytes()).chain(payload));
        }
        let mut copied_bytes = 0;
        for offset in memchr::memchr_iter(0xff, &self.packed_scan) {
            self.file.extend_from_slice(&self.packed_scan[copied_bytes..=offset]);
            self.file.push(0);
            copied_bytes = offset + 1;
        }
        self.file.extend_from_slice(&self.packed_scan[copied_bytes..]);
        self.file.extend([0xff, header::END_OF_IMAGE]);
    }
}

/// Removes the zero byte after each 0xff, and appends 8 bytes of padding. Returns `None` unless the scan ends with EOI.
fn remove_byte_stuffing(scan: &[u8], output: &mut Vec<u8>) -> Option<()> {
    output.clear();
    let mut copied_bytes = 0;
    for offset in memchr::memchr_iter(0xff, scan) {
        output.extend_from_slice(&scan[copied_bytes..offset]);
        match *scan.get(offset + 1)? {
            0 => output.push(0xff),
            header::END_OF_IMAGE => {
                output.extend([0; 8]);
                return Some(());
            }
            _ => return None,
        }
        copied_bytes = offset + 2;
    }
    None
}

/// Lists the scan indices of the luma blocks in `block_window`. Returns the number of MCUs up to the end of its last row.
fn list_block_indices(header: &JpegHeader, block_window: Rect, block_indices: &mut Vec<usize>) -> usize {
    let luma_sampling = header.components[0].sampling_factors;
    let blocks_per_mcu = luma_sampling.area() + header.components.len() - 1;
    let mcus_per_row = header.size.width.div_ceil(BLOCK_SIDE_PX * luma_sampling.width);
    let column_offsets: Vec<_> = (block_window.left..block_window.right())
        .map(|x| x / luma_sampling.width * blocks_per_mcu + x % luma_sampling.width)
        .collect();
    block_indices.clear();
    for y in block_window.top..block_window.bottom() {
        let row_offset =
            y / luma_sampling.height * mcus_per_row * blocks_per_mcu + y % luma_sampling.height * luma_sampling.width;
        block_indices.extend(column_offsets.iter().map(|column_offset| row_offset + column_offset));
    }
    block_window.bottom().div_ceil(luma_sampling.height) * mcus_per_row
}

#[multiversion(targets = "simd")]
fn pack_blocks(
    block_indices: &[usize],
    entries: &[BlockEntry],
    dc_table: &HuffmanTable,
    scan: &[u8],
    output: &mut Vec<u8>,
) -> Option<()> {
    /// The number of bits that `peek_bits` always returns, and that fit in the bit buffer beside a partial byte.
    const CHUNK_BITS: usize = 56;
    assert!(scan.len() >= 8, "scan must end in 8 bytes of padding");
    output.resize(scan.len() + 2 * block_indices.len() + 8, 0);
    let (bytes, mut written_bytes, mut bit_buffer, mut buffered_bits) = (&mut output[..], 0, 0_u64, 0);
    let mut write_bits = |top_bits: u64, bit_count: usize| {
        bit_buffer |= (top_bits & !(u64::MAX >> bit_count)) >> buffered_bits;
        bytes[written_bytes..written_bytes + 8].copy_from_slice(&bit_buffer.to_be_bytes());
        buffered_bits += bit_count;
        (written_bytes, bit_buffer, buffered_bits) =
            (written_bytes + buffered_bits / 8, bit_buffer << (buffered_bits & !7), buffered_bits % 8);
    };
    let mut previous_dc = 0_i32;
    for &block_index in block_indices {
        let start = block_index.checked_sub(1).map_or(0, |previous_block| entries[previous_block].end_bit as usize);
        let (end, dc) = (entries[block_index].end_bit as usize, i32::from(entries[block_index].dc));
        let difference = Some(dc - previous_dc).filter(|difference| difference.unsigned_abs() < 1 << 11)?;
        let size = 32 - difference.unsigned_abs().leading_zeros();
        let value = (difference + (difference >> 31)) as u64 & ((1 << size) - 1);
        write_bits(u64::from(size) << 60 | value << (60 - size), 4 + size as usize);
        let mut offset = start + dc_table.decode_symbol(peek_bits(scan, start))?.total_bits() as usize;
        while offset < end {
            write_bits(peek_bits(scan, offset), (end - offset).min(CHUNK_BITS));
            offset += CHUNK_BITS;
        }
        previous_dc = dc;
    }
    write_bits(u64::MAX, 7);
    output.truncate(written_bytes);
    Some(())
}
