//! Feature column names, grouped into blocks by descriptor.

use std::ops::Range;

use crate::descriptor::{Descriptor, find_column_block};

/// The columns that every feature file begins with.
pub(super) const LEADING_COLUMNS: [&str; 7] = ["dataset", "subject", "clip", "label", "onset", "apex", "offset"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Columns {
    pub names: Vec<String>,
    pub blocks: Vec<ColumnBlock>,
}

/// Columns that the classifier scales together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnBlock {
    pub columns: Range<usize>,
    /// `other` for another program's columns.
    pub descriptor: &'static str,
}

impl Columns {
    pub fn from_descriptors(descriptors: &[Descriptor]) -> Self {
        Self::from_names(descriptors.iter().flat_map(|descriptor| descriptor.method().columns()).collect())
    }

    pub fn from_names(names: Vec<String>) -> Self {
        let (block_keys, mut end) = (Vec::from_iter(names.iter().map(|name| find_column_block(name))), 0);
        let build_block = |keys: &[Option<(&'static str, usize)>]| {
            end += keys.len();
            ColumnBlock {
                columns: end - keys.len()..end,
                descriptor: keys[0].map_or("other", |(descriptor, _)| descriptor),
            }
        };
        Self { blocks: block_keys.chunk_by(|a, b| a == b).map(build_block).collect(), names }
    }
}
