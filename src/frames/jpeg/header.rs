//! Parses the headers of a baseline JPEG (ITU-T T.81, annex B) that lossless cropping requires.

use crate::imgproc::Size;

pub(super) const START_OF_IMAGE: u8 = 0xd8;
pub(super) const END_OF_IMAGE: u8 = 0xd9;
pub(super) const BASELINE_FRAME: u8 = 0xc0;
pub(super) const HUFFMAN_TABLES: u8 = 0xc4;
pub(super) const QUANTISATION_TABLES: u8 = 0xdb;
pub(super) const START_OF_SCAN: u8 = 0xda;
const RESTART_INTERVAL: u8 = 0xdd;
const APP1_EXIF: u8 = 0xe1;
const APP14_ADOBE: u8 = 0xee;
const COMMENT: u8 = 0xfe;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct JpegComponent {
    /// The number of blocks, horizontally and vertically, in a minimum coded unit (MCU).
    pub sampling_factors: Size,
    /// Huffman tables in the file's format: 16 code counts, then the symbols.
    pub dc_table: Vec<u8>,
    pub ac_table: Vec<u8>,
}

pub(super) struct JpegHeader<'a> {
    pub size: Size,
    /// Luma first.
    pub components: Vec<JpegComponent>,
    pub luma_quantisation_table: &'a [u8],
    pub exif: Option<&'a [u8]>,
    /// The bytes after the scan header.
    pub scan: &'a [u8],
}

impl<'a> JpegHeader<'a> {
    /// Returns `None` unless the file has one interleaved 8-bit scan of grey or YCbCr, without restart markers.
    pub(super) fn parse(file: &'a [u8]) -> Option<Self> {
        let mut remaining = file.strip_prefix(&[0xff, START_OF_IMAGE])?;
        let (mut huffman_tables, mut quantisation_tables, mut frame_header, mut exif) =
            ([None; 256], [None; 4], None, None);
        let scan_header = loop {
            let &[0xff, marker, high, low, ref tail @ ..] = remaining else { return None };
            let mut payload;
            (payload, remaining) =
                tail.split_at_checked(usize::from(u16::from_be_bytes([high, low])).checked_sub(2)?)?;
            match marker {
                BASELINE_FRAME => frame_header = Some(payload),
                HUFFMAN_TABLES => {
                    while let [id, table @ ..] = payload {
                        let symbol_count: usize = table.get(..16)?.iter().map(|&count| usize::from(count)).sum();
                        (huffman_tables[usize::from(*id)], payload) =
                            (table.get(..16 + symbol_count), table.get(16 + symbol_count..)?);
                    }
                }
                QUANTISATION_TABLES => {
                    while let [id, table @ ..] = payload {
                        (*quantisation_tables.get_mut(usize::from(*id))?, payload) =
                            (table.get(..64), table.get(64..)?);
                    }
                }
                START_OF_SCAN => break payload,
                RESTART_INTERVAL if payload == [0, 0] => {}
                APP1_EXIF => exif = exif.or(payload.strip_prefix(b"Exif\0\0")),
                // Adobe's marker may declare the components to be RGB.
                APP14_ADOBE if payload.get(11) != Some(&1) => return None,
                0xe0..=0xef | COMMENT => {}
                _ => return None,
            }
        };
        let &[8, height_high, height_low, width_high, width_low, component_count @ (1 | 3), ref frame_components @ ..] =
            frame_header?
        else {
            return None;
        };
        let [_, scan_components @ .., 0, 63, 0] = scan_header else { return None };
        let (frame_components, scan_components) =
            (frame_components.as_chunks::<3>().0, scan_components.as_chunks::<2>().0);
        let parse_component = |(&[id, sampling, _], &[scan_id, table_ids]): (&[u8; 3], &[u8; 2])| {
            let sampling_factors = if component_count == 1 {
                Size::new(1, 1)
            } else {
                Size::new(usize::from(sampling >> 4), usize::from(sampling & 15))
            };
            let (dc_table, ac_table) =
                (huffman_tables[usize::from(table_ids >> 4)]?, huffman_tables[usize::from(16 + (table_ids & 15))]?);
            (id == scan_id && id != b'R' && (1..=4).contains(&sampling_factors.area())).then_some(JpegComponent {
                sampling_factors,
                dc_table: dc_table.into(),
                ac_table: ac_table.into(),
            })
        };
        let components: Vec<_> =
            frame_components.iter().zip(scan_components).map(parse_component).collect::<Option<_>>()?;
        let is_supported = components.len() == usize::from(component_count)
            && components[1..].iter().all(|chroma| chroma.sampling_factors.area() == 1);
        let join_bytes = |high, low| usize::from(u16::from_be_bytes([high, low]));
        is_supported.then_some(Self {
            size: Size::new(join_bytes(width_high, width_low), join_bytes(height_high, height_low)),
            luma_quantisation_table: (*quantisation_tables.get(usize::from(frame_components.first()?[2]))?)?,
            components,
            exif,
            scan: remaining,
        })
    }
}
