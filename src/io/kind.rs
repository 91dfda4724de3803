//! The kinds of output file, and the extensions allowed for each.

use std::path::Path;

use anyhow::{Result, ensure};

use super::{get_extension, is_video, is_workbook};

/// Extensions that imply a file format, in addition to those of images, videos and workbooks.
const FORMAT_EXTENSIONS: [&str; 22] = [
    "csv", "tsv", "json", "jsonl", "html", "htm", "svg", "toml", "yaml", "xml", "eaf", "tex", "pdf", "npy", "npz",
    "mat", "pkl", "parquet", "h5", "rds", "gz", "zip",
];

#[derive(Clone, Copy)]
pub(crate) struct OutputKind {
    /// Stored in each file's stamp, so it must not change between versions.
    pub name: &'static str,
    /// The first is the default.
    pub extensions: &'static [&'static str],
}

impl OutputKind {
    pub(crate) const IMAGE: Self = Self::new("a PNG picture", &["png"]);
    pub(crate) const PLOT: Self = Self::new("an SVG plot", &["svg"]);
    pub(crate) const ARRAY: Self = Self::new("a NumPy array", &["npy"]);

    pub(crate) const fn new(name: &'static str, extensions: &'static [&'static str]) -> Self {
        Self { name, extensions }
    }

    pub(crate) const fn csv(name: &'static str) -> Self {
        Self::new(name, &["csv"])
    }

    pub(crate) const fn json(name: &'static str) -> Self {
        Self::new(name, &["json"])
    }

    /// Whether the stamp is stored in a comment inside the file, as for HTML and XML.
    pub(super) fn embeds_stamp(&self) -> bool {
        matches!(self.extensions[0], "html" | "eaf")
    }

    pub(super) fn check_extension(&self, path: &Path) -> Result<()> {
        let extension = get_extension(path);
        let implies_format = FORMAT_EXTENSIONS.contains(&extension.as_str())
            || image::ImageFormat::from_path(path).is_ok()
            || is_video(path)
            || is_workbook(path);
        ensure!(
            !implies_format || self.extensions.contains(&extension.as_str()),
            "the name of {} should end in .{}, and not in .{extension}",
            self.name,
            self.extensions[0]
        );
        Ok(())
    }
}
