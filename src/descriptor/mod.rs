//! Descriptors, which map a clip to a feature vector.
//!
//! A descriptor is a file whose type holds its settings and implements [`Method`], and a line in the list below.
//! Configs, flags, feature files and models then know it by that name.

mod bi_woof;
mod collector;
mod histogram;
mod lbp_top;
pub mod morf;
mod refined;
mod shape;
mod texture;
mod units;

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer, Serialize};

pub(crate) use self::units::AmplitudeDescriptor;
pub use self::{lbp_top::LbpTop, morf::Morf, refined::Refined};
pub use collector::Description;
pub(crate) use collector::{ClipDescriber, Collector, create_collector};
pub(crate) use histogram::Votes;

use crate::frames::Span;
use crate::imgproc::Size;
use crate::motion::riesz::MAX_LEVEL;

/// The maximum total feature count of all descriptors.
pub(crate) const MAX_FEATURES: usize = 100_000;

macro_rules! descriptors {
    ($($name:literal => $variant:ident($settings:ty),)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "method")]
        pub enum Descriptor {
            $(#[serde(rename = $name)] $variant($settings),)*
        }

        impl Descriptor {
            /// Every descriptor, with its default settings.
            pub fn all() -> Vec<Self> {
                vec![$(Self::$variant(Default::default())),*]
            }

            pub fn name(&self) -> &'static str {
                match self { $(Self::$variant(_) => $name,)* }
            }

            /// Deserializes the `settings` of the descriptor `name`. Returns `None` for an unknown name.
            pub fn deserialize_settings<'de, D: Deserializer<'de>>(name: &str, settings: D) -> Option<Result<Self, D::Error>> {
                match name { $($name => Some(<$settings>::deserialize(settings).map(Self::$variant)),)* _ => None }
            }

            pub fn method(&self) -> &dyn Method {
                match self { $(Self::$variant(settings) => settings,)* }
            }
        }
    };
}

descriptors! {
    "morf" => Morf(Morf),
    "refined" => Refined(Refined),
    "lbp-top" => LbpTop(LbpTop),
    "bi-woof" => BiWoof(bi_woof::BiWoof),
    "units" => Units(AmplitudeDescriptor),
    "shape" => Shape(shape::FaceShape),
    "texture" => Texture(texture::Texture),
}

pub trait Method {
    /// Incremented whenever the same settings yield different features, which must not be pooled with earlier ones.
    fn revision(&self) -> u32 {
        1
    }

    /// Validates the settings, also against the crop size if it is known.
    fn check(&self, _crop: Option<Size>) -> Result<()> {
        Ok(())
    }

    fn columns(&self) -> Vec<String>;

    /// The column name patterns of each block, with `#` for a number. The classifier scales each block separately.
    fn blocks(&self) -> &'static [&'static [&'static str]];

    /// Whether its collector reads [`Description::coding`].
    fn needs_coding(&self) -> bool {
        false
    }

    fn create_collector(&self, span: Span, crop_size: Size) -> Box<dyn Collector + '_>;
}

/// Returns the descriptor name and block index of the column `name`, if it matches a descriptor's pattern.
pub(crate) fn find_column_block(name: &str) -> Option<(&'static str, usize)> {
    static BLOCKS: LazyLock<HashMap<&str, (&str, usize)>> = LazyLock::new(|| {
        let list_patterns = |descriptor: Descriptor| {
            let (name, blocks) = (descriptor.name(), descriptor.method().blocks().iter().enumerate());
            blocks.flat_map(move |(block, patterns)| patterns.iter().map(move |&pattern| (pattern, (name, block))))
        };
        Descriptor::all().into_iter().flat_map(list_patterns).collect()
    });
    let mut pattern: Vec<char> =
        name.chars().map(|character| if character.is_ascii_digit() { '#' } else { character }).collect();
    pattern.dedup_by(|lhs, rhs| [*lhs, *rhs] == ['#'; 2]);
    BLOCKS.get(String::from_iter(pattern).as_str()).copied()
}

/// Validates `levels`, and returns the coarsest.
fn check_levels(levels: &[usize]) -> Result<usize> {
    let is_valid =
        levels.iter().all(|level| (1..=MAX_LEVEL).contains(level)) && levels.is_sorted_by(|lhs, rhs| lhs < rhs);
    ensure!(
        is_valid && !levels.is_empty(),
        "levels is {levels:?}, and must be ascending numbers from 1 to {MAX_LEVEL}"
    );
    Ok(levels[levels.len() - 1])
}
