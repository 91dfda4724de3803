//! The feature table, its CSV file and its JSON metadata.

mod checksum;
mod column_checks;
mod columns;

mod file;
mod metadata;
mod numbers;
mod revisions;
mod selection;

mod table;
mod task;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub(crate) use checksum::RowMetadata;
pub(crate) use columns::ColumnBlock;
pub use columns::Columns;

pub(crate) use file::FeatureFile;
pub(crate) use metadata::{FeatureMetadata, Shard, SkippedClip, SourceMetadata, find_common_fps};
pub(crate) use revisions::Revisions;
pub(crate) use selection::ColumnSelection;

pub use table::{FeatureTable, Row};
pub(crate) use task::select_task;

use crate::descriptor::{Descriptor, MAX_FEATURES};
use crate::face;
use crate::spotting::ApexRule;

/// The settings that determine a clip's features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Extraction {
    pub face: face::Framing,
    pub apex: ApexRule,
    pub descriptors: Vec<Descriptor>,
}

impl Extraction {
    pub fn check(&self) -> Result<()> {
        self.face.check()?;
        self.descriptors.iter().try_for_each(|descriptor| descriptor.method().check(Some(self.face.size)))?;
        let feature_count = Columns::from_descriptors(&self.descriptors).names.len();
        ensure!(
            (1..=MAX_FEATURES).contains(&feature_count),
            "the descriptors give {feature_count} features, and the limits are 1 to {MAX_FEATURES}"
        );
        Ok(())
    }
}

#[cfg(test)]
fn parse_test_sheet(csv: &str) -> crate::io::Sheet {
    use std::io::Write;

    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(csv.as_bytes()).unwrap();
    crate::io::Sheet::read(file.path(), file::LIMITS, &[&["subject"]]).unwrap().remove(0)
}
