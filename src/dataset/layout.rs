//! The properties of a dataset's on-disk layout that later stages depend on.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::corpus::CORPORA;
use crate::imgproc::Size;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub name: &'static str,
    /// Default crop size.
    pub crop_size: Size,
    /// Whether the frames are already cropped to the face.
    pub is_cropped: bool,
    /// Whether each recording is trimmed from onset to offset, without a sheet that annotates them.
    pub is_trimmed: bool,
    /// Whether the recordings are long videos with any number of expressions.
    pub is_long: bool,
}

impl Layout {
    pub const MANIFEST: Self = Self::new("manifest");
    /// A single video or directory of frames.
    pub const RECORDING: Self = Self::new("recording");

    /// Looks up a layout of a published dataset.
    pub fn from_name(name: &str) -> Option<Self> {
        CORPORA.iter().flat_map(|corpus| corpus.layouts).find(|layout| layout.name == name).copied()
    }

    pub(super) const fn new(name: &'static str) -> Self {
        Self { name, crop_size: Size::new(289, 321), is_cropped: false, is_trimmed: false, is_long: false }
    }
}

impl Default for Layout {
    fn default() -> Self {
        Self::MANIFEST
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// One of SMIC's cameras. The other datasets have only a high-speed one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Camera {
    /// High speed, 100 fps
    Hs,
    /// Visible light, 25 fps
    Vis,
    /// Near infrared, 25 fps
    Nir,
}

impl Camera {
    /// Finds the camera in a name such as `VIS` or `SMIC-NIR-E`.
    pub(super) fn find_in_name(name: &str) -> Option<Self> {
        name.to_lowercase().split(|character: char| !character.is_alphabetic()).find_map(|word| match word {
            "hs" => Some(Self::Hs),
            "vis" => Some(Self::Vis),
            "nir" => Some(Self::Nir),
            _ => None,
        })
    }
}

impl fmt::Display for Camera {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
