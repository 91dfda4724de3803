//! A reviewer's decision on a spotted event.

use anyhow::{Context, Result};

use crate::io::{Sheet, SheetRow};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Accepted,
    Rejected,
}

impl Decision {
    fn parse(cell: &str) -> Option<Self> {
        match cell.to_lowercase().as_str() {
            "accepted" | "accept" => Some(Self::Accepted),
            "rejected" | "reject" => Some(Self::Rejected),
            _ => None,
        }
    }
}

/// The columns written by the review page. A `decision` column counts only if it contains a valid decision or the sheet
/// has a `coding` column; otherwise it is user data.
pub(super) struct ReviewColumns {
    pub decision: Option<usize>,
    pub coding: Option<usize>,
}

impl ReviewColumns {
    pub(crate) fn find(sheet: &Sheet) -> Result<Self> {
        let coding = sheet.find_column(&["coding"])?;
        let is_review = |&column: &usize| {
            coding.is_some() || sheet.rows.iter().any(|row| Decision::parse(row.text(column)).is_some())
        };
        Ok(Self { decision: sheet.find_column(&["decision"])?.filter(is_review), coding })
    }

    pub(crate) fn read_decision(&self, row: &SheetRow) -> Result<Option<Decision>> {
        let parse_cell = |cell| {
            Decision::parse(cell)
                .with_context(|| format!("the decision `{cell}` is neither accepted, rejected nor blank"))
        };
        row.checked_value(self.decision, "decision")?.map(parse_cell).transpose()
    }
}
