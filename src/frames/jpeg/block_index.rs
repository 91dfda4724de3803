//! Finds the bit offset at which each block of a JPEG scan ends, without decoding its AC coefficients.
//!
//! The scanner is a table-driven state machine in which one transition consumes several Huffman symbols. A block takes
//! about three transitions, and which is the last is unpredictable, so the table is switched without a branch.

use std::hint::select_unpredictable;

use multiversion::multiversion;

use super::header::JpegComponent;
use super::huffman::{HuffmanSymbol, HuffmanTable, LOOKUP_BITS, peek_bits};

const BLOCK_COEFFICIENTS: u32 = 64;
/// The coefficient count of the EOB symbol: enough to end any block, with the bit of `BLOCK_COEFFICIENTS` clear.
const END_OF_BLOCK: u32 = 2 * BLOCK_COEFFICIENTS;
const TABLE_LENGTH: usize = 1 << LOOKUP_BITS;
/// Two tables for each of three components, rounded up to a power of two so that a mask replaces the bounds check.
const TRANSITION_COUNT: usize = 8 * TABLE_LENGTH;

const TRANSITIONS_PER_WORD: usize = 3;
const WORD_BITS: u32 = 56;
const MAX_TRANSITION_BITS: u32 = WORD_BITS / TRANSITIONS_PER_WORD as u32;

/// The combined effect of the symbols whose codes lie within the next `LOOKUP_BITS` bits.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
struct Transition {
    bit_count: u8,
    /// `BLOCK_COEFFICIENTS` if the first symbol is too long for the table, which forces the slow path.
    coefficient_count: u8,
    /// The change in the luma DC coefficient.
    dc_difference: i16,
}

/// The index entry of one block.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockEntry {
    pub end_bit: u32,
    /// The DC coefficient of the most recent luma block.
    pub dc: i16,
    /// The offset of the transition table that starts the next block.
    next_table_offset: u16,
}

/// The state of the scanner.
#[derive(Clone, Copy, Default)]
struct ScanCursor {
    bit_offset: u32,
    block_index: usize,
    /// The number of coefficients consumed in the current block.
    coefficient_index: u32,
    dc: i16,
    /// The offset of the current transition table.
    table_offset: usize,
}

impl ScanCursor {
    #[inline(always)]
    fn apply_transition(&mut self, transition: Transition, entry: &mut BlockEntry) {
        self.bit_offset = self.bit_offset.wrapping_add(transition.bit_count.into());
        self.dc = self.dc.wrapping_add(transition.dc_difference);
        (entry.end_bit, entry.dc) = (self.bit_offset, self.dc);
        let next_coefficient = self.coefficient_index + u32::from(transition.coefficient_count);
        let is_same_block = next_coefficient < BLOCK_COEFFICIENTS;
        self.table_offset =
            select_unpredictable(is_same_block, self.table_offset | TABLE_LENGTH, entry.next_table_offset.into());
        self.coefficient_index = select_unpredictable(is_same_block, next_coefficient, 0);
        self.block_index += usize::from(!is_same_block);
    }
}

pub(super) struct BlockIndexer {
    components: Vec<JpegComponent>,
    /// The DC and AC tables of each component.
    huffman_tables: Vec<[HuffmanTable; 2]>,
    /// For each component, the table that starts a block and then the table that continues one.
    transitions: Box<[Transition; TRANSITION_COUNT]>,
    /// The initial entries of one MCU.
    mcu_template: Vec<BlockEntry>,
}

impl BlockIndexer {
    pub(super) fn new(components: &[JpegComponent]) -> Option<Self> {
        let build_tables = |component: &JpegComponent| {
            Some([
                HuffmanTable::new(&component.dc_table, |size| size <= 11)?,
                HuffmanTable::new(&component.ac_table, |run_size| run_size & 15 <= 10)?,
            ])
        };
        let huffman_tables: Vec<_> = components.iter().map(build_tables).collect::<Option<_>>()?;
        // Chroma components with identical Huffman tables share their transition tables.
        let find_table_owner = |component: usize| {
            (1..component).find(|&other| components[other] == components[component]).unwrap_or(component)
        };
        let (mut transitions, mut mcu_template) = (vec![Transition::default(); TRANSITION_COUNT], Vec::new());
        for (component, (huffman_tables, transitions)) in
            huffman_tables.iter().zip(transitions.chunks_mut(2 * TABLE_LENGTH)).enumerate()
        {
            let entry = BlockEntry {
                next_table_offset: (2 * TABLE_LENGTH * find_table_owner(component)) as u16,
                ..BlockEntry::default()
            };
            mcu_template.extend(std::iter::repeat_n(entry, components[component].sampling_factors.area()));
            if find_table_owner(component) == component {
                for (index, slot) in transitions.iter_mut().enumerate() {
                    *slot = build_transition(
                        huffman_tables,
                        index < TABLE_LENGTH,
                        component == 0,
                        (index as u64) << (64 - LOOKUP_BITS),
                    );
                }
            }
        }
        mcu_template.rotate_left(1);
        Some(Self {
            components: components.into(),
            huffman_tables,
            transitions: transitions.try_into().ok()?,
            mcu_template,
        })
    }

    /// Whether the tables can be reused, as they can for nearly all frames of a recording.
    pub(super) fn is_compatible(&self, components: &[JpegComponent]) -> bool {
        self.components == components
    }

    pub(super) fn luma_dc_table(&self) -> &HuffmanTable {
        &self.huffman_tables[0][0]
    }

    /// Returns an entry for each block in the first `mcu_count` MCUs of the padded `scan`.
    pub(super) fn index_blocks(&self, scan: &[u8], mcu_count: usize) -> Option<Vec<BlockEntry>> {
        let mut entries = self.mcu_template.repeat(mcu_count);
        let mut cursor = ScanCursor::default();
        while let Some(entry) = entries.get_mut(cursor.block_index) {
            cursor
                .apply_transition(self.decode_transition(cursor, peek_bits(scan, cursor.bit_offset as usize))?, entry);
            cursor = run_fast_path(&self.transitions, scan, &mut entries, &cursor);
        }
        (cursor.bit_offset as usize <= 8 * (scan.len() - 8)).then_some(entries)
    }

    fn decode_transition(&self, cursor: ScanCursor, word: u64) -> Option<Transition> {
        let (component, is_dc) = (cursor.table_offset / (2 * TABLE_LENGTH), cursor.coefficient_index == 0);
        let symbol = self.huffman_tables[component][usize::from(!is_dc)].decode_symbol(word)?;
        Some(Transition {
            bit_count: symbol.total_bits() as u8,
            coefficient_count: if is_dc { 1 } else { count_coefficients(symbol) as u8 },
            dc_difference: if is_dc && component == 0 { symbol.decode_value(word) as i16 } else { 0 },
        })
    }
}

/// An AC symbol of size 0 is either ZRL (16 zeros) or EOB.
#[inline(always)]
fn count_coefficients(symbol: HuffmanSymbol) -> u32 {
    if symbol.run_size & 15 == 0 && symbol.run_size != 0xf0 {
        END_OF_BLOCK
    } else {
        u32::from(symbol.run_size >> 4) + 1
    }
}

fn build_transition(
    [dc_table, ac_table]: &[HuffmanTable; 2],
    starts_block: bool,
    is_luma: bool,
    word: u64,
) -> Transition {
    let slow_path_marker = Transition { coefficient_count: BLOCK_COEFFICIENTS as u8, ..Transition::default() };
    let (mut bit_count, mut coefficient_count, mut dc_difference) = (0, 0, 0);
    if starts_block {
        let Some(dc) = dc_table.decode_symbol(word).filter(|dc| dc.total_bits() <= LOOKUP_BITS) else {
            return slow_path_marker;
        };
        (bit_count, coefficient_count, dc_difference) =
            (dc.total_bits(), 1, if is_luma { dc.decode_value(word) as i16 } else { 0 });
    }
    while coefficient_count < BLOCK_COEFFICIENTS - 16
        && let Some(ac) = ac_table.decode_symbol(word << bit_count).filter(|ac| {
            bit_count + u32::from(ac.code_bits) <= LOOKUP_BITS && bit_count + ac.total_bits() <= MAX_TRANSITION_BITS
        })
    {
        (bit_count, coefficient_count) = (bit_count + ac.total_bits(), coefficient_count + count_coefficients(ac));
    }
    if bit_count == 0 {
        slow_path_marker
    } else {
        Transition { bit_count: bit_count as u8, coefficient_count: coefficient_count as u8, dc_difference }
    }
}

/// Applies table transitions until a symbol needs the slow path or fewer than `TRANSITIONS_PER_WORD` blocks remain.
#[multiversion(targets = "simd")]
fn run_fast_path(
    transitions: &[Transition; TRANSITION_COUNT],
    scan: &[u8],
    entries: &mut [BlockEntry],
    start: &ScanCursor,
) -> ScanCursor {
    assert!(scan.len() >= 8, "scan must end in 8 bytes of padding");
    let (mut cursor, mut word) = (*start, peek_bits(scan, start.bit_offset as usize));
    'words: while cursor.block_index < entries.len().saturating_sub(TRANSITIONS_PER_WORD) {
        // This load doesn't depend on the transitions below, and refills `word` after them.
        let end_bit = cursor.bit_offset.wrapping_add(WORD_BITS);
        let next_word = peek_bits(scan, end_bit as usize);
        for _ in 0..TRANSITIONS_PER_WORD {
            let transition =
                transitions[(cursor.table_offset | (word >> (64 - LOOKUP_BITS)) as usize) % TRANSITION_COUNT];
            // A block that reaches its last coefficient has no EOB, so a transition could overrun into the next block.
            if (cursor.coefficient_index + u32::from(transition.coefficient_count)) & BLOCK_COEFFICIENTS != 0 {
                break 'words;
            }
            word <<= transition.bit_count;
            cursor.apply_transition(transition, &mut entries[cursor.block_index]);
        }
        word |= next_word >> end_bit.wrapping_sub(cursor.bit_offset);
    }
    cursor
}
