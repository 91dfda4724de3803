//! The resources that all of a command's work shares.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};

use crate::dataset::Diagnostic;
use crate::face::FaceLandmarker;
use crate::io::{Cache, compute_fingerprint, get_extension};
use crate::progress::Observer;

pub(crate) struct Runner {
    pub observer: Arc<dyn Observer>,
    pub cache: Option<Cache>,
    /// `--models`; `None` for the built-in networks.
    network_directory: Option<PathBuf>,
    landmarker: OnceLock<Result<FaceLandmarker>>,
    network_id: OnceLock<String>,
}

impl Runner {
    pub(crate) fn new(observer: Arc<dyn Observer>, network_directory: Option<PathBuf>) -> Self {
        Self { observer, cache: None, network_directory, landmarker: OnceLock::new(), network_id: OnceLock::new() }
    }

    /// A result that can't be cached is still valid, so the failure is only a warning.
    pub(super) fn report_cache_error(&self, error: anyhow::Error) {
        self.observer.report_diagnostic(&Diagnostic::warning(format!("not cached: {error:#}")));
    }

    /// Loads the networks on first use.
    pub(super) fn load_landmarker(&self) -> Result<&FaceLandmarker> {
        let landmarker = self.landmarker.get_or_init(|| FaceLandmarker::load(self.network_directory.as_deref()));
        landmarker.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    /// `built-in`, or a fingerprint of the ONNX files of `--models`. Loading reports any that is unreadable.
    pub(super) fn network_id(&self) -> &str {
        let Some(directory) = &self.network_directory else { return "built-in" };
        self.network_id.get_or_init(|| {
            let mut paths =
                Vec::from_iter(directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
            paths.retain(|path| get_extension(path) == "onnx");
            paths.sort();
            compute_fingerprint(paths.iter().flat_map(std::fs::read).flatten())
        })
    }
}
