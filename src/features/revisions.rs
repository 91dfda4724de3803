//! The implementation revision of each descriptor. The same settings give different values in different revisions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::descriptor::Descriptor;

/// Maps a descriptor's name to its revision.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revisions(BTreeMap<String, u32>);

impl Revisions {
    pub fn current(descriptors: &[Descriptor]) -> Self {
        Self(descriptors.iter().map(|descriptor| (descriptor.name().into(), descriptor.method().revision())).collect())
    }

    /// The revisions implied by `format` 1 or 2, which don't store them. Only `refined` changed between the two.
    pub fn from_format(format: u32, descriptors: &[Descriptor]) -> Self {
        let infer_revision = |name: &str| if name == "refined" { format } else { 1 };
        Self(descriptors.iter().map(Descriptor::name).map(|name| (name.into(), infer_revision(name))).collect())
    }

    /// The first descriptor whose revisions differ, with its revision in `self` and in `other`.
    pub fn find_difference(&self, other: &Self) -> Option<(&str, u32, u32)> {
        let mut common = self.0.iter().filter_map(|(name, &lhs)| Some((name.as_str(), lhs, *other.0.get(name)?)));
        common.find(|(_, lhs, rhs)| lhs != rhs)
    }
}
