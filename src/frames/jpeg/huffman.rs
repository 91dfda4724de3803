//! Decodes a JPEG's Huffman codes, one symbol at a time (ITU-T T.81, annexes C and F).

/// Codes up to this length are decoded by table lookup, and the rare longer ones by binary search.
pub(super) const LOOKUP_BITS: u32 = 12;

/// A Huffman code and the size of the value that follows it.
#[derive(Clone, Copy, Default)]
pub(super) struct HuffmanSymbol {
    pub code_bits: u8,
    /// The low nibble is the value's size in bits. For an AC symbol, the high nibble is the preceding run of zeros.
    pub run_size: u8,
}

impl HuffmanSymbol {
    #[inline(always)]
    fn value_bits(self) -> u32 {
        u32::from(self.run_size & 15)
    }

    #[inline(always)]
    pub(super) fn total_bits(self) -> u32 {
        u32::from(self.code_bits) + self.value_bits()
    }

    /// The coefficient value, given that this symbol starts at the most significant bit of `word`.
    #[inline(always)]
    pub(super) fn decode_value(self, word: u64) -> i32 {
        let size = self.value_bits();
        let magnitude = (word << self.code_bits >> 1 >> (63 - size)) as i32;
        if 2 * magnitude < 1 << size { magnitude + 1 - (1 << size) } else { magnitude }
    }
}

pub(super) struct HuffmanTable {
    /// Each symbol with the exclusive upper bound of the 16-bit patterns that start with its code.
    symbols: Vec<(u32, HuffmanSymbol)>,
    /// An entry is zero if its code is longer than `LOOKUP_BITS`.
    lookup_table: Box<[HuffmanSymbol; 1 << LOOKUP_BITS]>,
}

impl HuffmanTable {
    /// `definition` is 16 code counts and then the symbols.
    pub(super) fn new(definition: &[u8], is_valid: fn(u8) -> bool) -> Option<Self> {
        let code_lengths =
            (1..=16).zip(definition).flat_map(|(length, &count)| std::iter::repeat_n(length, count.into()));
        let (mut symbols, mut lookup_table, mut end) =
            (Vec::new(), Box::new([HuffmanSymbol::default(); 1 << LOOKUP_BITS]), 0);
        for (code_bits, &run_size) in code_lengths.zip(&definition[16..]) {
            let (symbol, start) = (is_valid(run_size).then_some(HuffmanSymbol { code_bits, run_size })?, end);
            end += 1 << (16 - code_bits);
            symbols.push((end as u32, symbol));
            let entries = lookup_table.get_mut(start >> (16 - LOOKUP_BITS)..end >> (16 - LOOKUP_BITS))?;
            entries.fill(if u32::from(code_bits) <= LOOKUP_BITS { symbol } else { HuffmanSymbol::default() });
        }
        Some(Self { symbols, lookup_table })
    }

    /// Decodes the symbol that starts at the most significant bit of `word`.
    #[inline(always)]
    pub(super) fn decode_symbol(&self, word: u64) -> Option<HuffmanSymbol> {
        match self.lookup_table[(word >> (64 - LOOKUP_BITS)) as usize] {
            HuffmanSymbol { code_bits: 0, .. } => {
                let index = self.symbols.partition_point(|&(end, _)| u64::from(end) <= word >> 48);
                self.symbols.get(index).map(|&(_, symbol)| symbol)
            }
            symbol => Some(symbol),
        }
    }
}

/// Returns at least 57 bits from `bit_offset` on. `bytes` must end in 8 zero bytes, which are also read past the end.
#[inline(always)]
pub(super) fn peek_bits(bytes: &[u8], bit_offset: usize) -> u64 {
    u64::from_be_bytes(bytes[(bit_offset / 8).min(bytes.len() - 8)..][..8].try_into().unwrap_or_default())
        << (bit_offset % 8)
}
