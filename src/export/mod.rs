//! Files for other programs: CSV, JSON, ELAN, PNG and NumPy.

pub(crate) mod clip_files;
pub(crate) mod elan;
pub(crate) mod events;
pub(crate) mod predictions;
pub(crate) mod series;
pub(crate) mod trials;
