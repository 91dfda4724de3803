//! Progress reporting for long-running tasks.

use crate::dataset::Diagnostic;

pub trait Progress: Sync {
    fn start(&self, _task: &str, _step_count: usize) {}
    fn step(&self) {}
    fn finish(&self) {}
}

/// Discards progress updates.
pub struct NoProgress;

impl Progress for NoProgress {}

/// Receives a run's progress and the diagnostics on its input.
pub(crate) trait Observer: Progress + Send {
    fn report_diagnostic(&self, _diagnostic: &Diagnostic) {}
}

impl Observer for NoProgress {}
