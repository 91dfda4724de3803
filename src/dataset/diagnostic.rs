//! Errors, warnings and notes about a dataset.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    /// The clip is used after the modification that the message describes.
    Repair,
    /// The clip can't be used.
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub clip: Option<String>,
    /// A sheet row or a path.
    #[serde(rename = "place")]
    pub location: Option<String>,
    pub message: String,
}

impl Diagnostic {
    pub fn note(message: String) -> Self {
        Self { severity: Severity::Note, clip: None, location: None, message }
    }

    pub fn warning(message: String) -> Self {
        Self { severity: Severity::Warning, ..Self::note(message) }
    }

    /// Formats the diagnostic without its severity.
    pub fn format_detail(&self) -> String {
        match (&self.clip, &self.location) {
            (Some(clip), Some(location)) => format!("{clip} ({location}): {}", self.message),
            (Some(context), None) | (None, Some(context)) => format!("{context}: {}", self.message),
            (None, None) => self.message.clone(),
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.severity.serialize(&mut *f)?;
        write!(f, ": {}", self.format_detail())
    }
}
