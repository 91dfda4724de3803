//! Onset, apex and offset annotations.

use anyhow::{Context, Result};

pub(crate) const MAX_FRAME_NUMBER: u64 = 1 << 53;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Apex {
    #[default]
    Unmarked,
    At(u64),
    /// The cell contains this placeholder instead of a frame number.
    Unreadable(String),
}

/// The annotated frame numbers of an expression.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FrameAnnotations {
    pub onset: Option<u64>,
    pub apex: Apex,
    pub offset: Option<u64>,
}

/// Parses `46`, `046` and `46.0`. Rejects `1.000` and `1,200`, whose separator may mark thousands or decimals.
pub(crate) fn parse_frame_number(text: &str) -> Option<u64> {
    // R writes round numbers as 1e+05. A spreadsheet's 1.23E+07 has lost digits, and is rejected.
    if let Some((mantissa, exponent)) = text.split_once(['e', 'E']) {
        let decimals = mantissa.split_once('.').map_or(usize::MAX, |(_, decimals)| decimals.len());
        return parse_frame_number(&text.parse::<f64>().ok()?.to_string())
            .filter(|_| exponent.parse().is_ok_and(|exponent: usize| exponent <= decimals));
    }
    let (integer_part, decimals) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let is_integer = decimals.len() != 3 && decimals.bytes().all(|digit| digit == b'0');
    integer_part.parse().ok().filter(|&number| is_integer && number <= MAX_FRAME_NUMBER)
}

impl Apex {
    pub fn frame(&self) -> Option<u64> {
        if let Self::At(frame) = *self { Some(frame) } else { None }
    }
}

impl FrameAnnotations {
    /// Fills the missing annotations from `fallback`.
    pub fn or(&self, fallback: &Self) -> Self {
        let apex = if self.apex == Apex::Unmarked { &fallback.apex } else { &self.apex };
        Self { onset: self.onset.or(fallback.onset), apex: apex.clone(), offset: self.offset.or(fallback.offset) }
    }

    /// Whether apex <= onset, which indicates either a coding error or a recording that starts late.
    pub fn may_start_at_apex(&self) -> bool {
        self.apex.frame().zip(self.onset).is_some_and(|(apex, onset)| apex <= onset)
    }

    /// Parses the three cells of a row.
    pub(super) fn parse(onset: Option<&str>, apex: Option<&str>, offset: Option<&str>) -> Result<Self> {
        let parse_cell = |name: &str, cell: Option<&str>| {
            let parse_number = |text| {
                parse_frame_number(text).with_context(|| format!("the {name} `{text}` is not a plain frame number"))
            };
            cell.map(parse_number).transpose()
        };
        // A placeholder such as `/` or `-1` means that the coder found no apex. A malformed number is an error.
        let apex = match apex {
            Some(text) if text.starts_with('-') || !text.contains(|character: char| character.is_ascii_digit()) => {
                Apex::Unreadable(text.into())
            }
            cell => parse_cell("apex", cell)?.map_or(Apex::Unmarked, Apex::At),
        };
        Ok(Self { onset: parse_cell("onset", onset)?, apex, offset: parse_cell("offset", offset)? })
    }
}

#[cfg(test)]
mod tests {
    use super::parse_frame_number;

    #[test]
    fn frame_number_must_be_exact_integer() {
        assert_eq!(["046", "46.0", "46,00", "4.60E+01"].map(parse_frame_number), [Some(46); 4]);
        assert_eq!(parse_frame_number("1e+05"), Some(100_000));
        assert_eq!(["1.000", "1,200", "4.5", "-3", "1.23E+07", "1e999", "one"].map(parse_frame_number), [None; 7]);
    }
}
