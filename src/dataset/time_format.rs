//! Parser for times in seconds, milliseconds or clock notation.

use anyhow::{Context, Result, bail, ensure};

use crate::io::Sheet;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum TimeUnit {
    Seconds,
    Milliseconds,
}

/// The decimal separators observed in a table's time columns. They determine whether `1,200` is 1.2 or 1200.
#[derive(Clone, Copy, Default)]
pub(super) struct TimeFormat {
    has_decimal_comma: bool,
    has_decimal_point: bool,
    /// Spreadsheets delimit with semicolons in locales with a decimal comma.
    is_semicolon_separated: bool,
}

/// Returns the separator in `1,200` or `12.500`, which may mark either decimals or thousands.
pub(super) fn find_ambiguous_separator(number: &str) -> Option<char> {
    let (integer, fraction) = number.split_once([',', '.'])?;
    let is_grouped = (1..=3).contains(&integer.len()) && !integer.starts_with('0') && fraction.len() == 3;
    let is_numeric = integer.chars().chain(fraction.chars()).all(|digit| digit.is_ascii_digit());
    number[integer.len()..].chars().next().filter(|_| is_grouped && is_numeric)
}

fn strip_unit(text: &str) -> &str {
    text.trim().trim_end_matches(['s', 'S']).trim_end()
}

/// Parses `83.5`, `83,5`, `83.5 s`, `1:23.5` and `0:01:23.5`. Rejects negative times.
pub(super) fn parse_clock_time(text: &str) -> Option<f64> {
    let parse_part =
        |part: &str| part.trim().parse::<f64>().ok().filter(|part| part.is_finite() && part.is_sign_positive());
    let parts: Vec<f64> = strip_unit(text).replace(',', ".").split(':').map(parse_part).collect::<Option<_>>()?;
    let (seconds, larger_parts) = parts.split_last()?;
    let is_valid = larger_parts.len() <= 2
        && larger_parts.iter().all(|part| part.fract() == 0.0)
        && parts[1..].iter().all(|&part| part < 60.0);
    is_valid.then(|| larger_parts.iter().fold(0.0, |sum, part| 60.0 * (sum + part)) + seconds)
}

impl TimeFormat {
    /// Infers the format from the unambiguous cells of the time `columns`.
    pub(super) fn detect(sheet: &Sheet, columns: &[usize]) -> Self {
        let has_decimal_separator = |separator: char| {
            let mut cells =
                sheet.rows.iter().flat_map(|row| columns.iter().map(|&column| strip_unit(row.text(column))));
            cells.any(|cell| {
                cell.contains(separator) && find_ambiguous_separator(cell).is_none() && parse_clock_time(cell).is_some()
            })
        };
        Self {
            has_decimal_comma: has_decimal_separator(','),
            has_decimal_point: has_decimal_separator('.'),
            is_semicolon_separated: sheet.separator == Some(b';'),
        }
    }

    fn is_decimal_separator(self, separator: char, unit: TimeUnit) -> bool {
        match (self.has_decimal_comma, self.has_decimal_point) {
            (true, true) => false,
            (true, false) => separator == ',',
            (false, true) => separator == '.',
            // Three decimals are common for seconds, and rare for milliseconds.
            (false, false) => unit == TimeUnit::Seconds && (separator == '.' || self.is_semicolon_separated),
        }
    }

    /// Returns seconds. `name` identifies the value in error messages.
    pub(super) fn parse(self, text: &str, unit: TimeUnit, name: &str) -> Result<f64> {
        ensure!(!text.starts_with('-'), "the {name} `{text}` is not a valid time: it is negative");
        let time = parse_clock_time(text)
            .with_context(|| format!("the {name} `{text}` is not a valid time, such as 83.5 or 1:23.5"))?;
        let number = strip_unit(text);
        if let Some(separator) =
            find_ambiguous_separator(number).filter(|&separator| !self.is_decimal_separator(separator, unit))
        {
            let (thousands, decimals) = (number.replace(separator, ""), number.replace(separator, "."));
            bail!("the {name} `{text}` may be thousands or decimals: write {thousands} or {decimals}0");
        }
        let has_explicit_unit = text.contains(':') || number != text.trim();
        Ok(if unit == TimeUnit::Milliseconds && !has_explicit_unit { time * 1e-3 } else { time })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seconds_and_clock_times_are_parsed() {
        for text in ["83.5", " 83,5", "83.5 s", "1:23.5", "01:23,5", "0:01:23.5"] {
            assert_eq!(parse_clock_time(text), Some(83.5), "{text}");
        }
        for text in ["", "-1", "1:83", "1.5:00", "1:2:3:4", "inf", "soon"] {
            assert_eq!(parse_clock_time(text), None, "{text}");
        }
    }

    #[test]
    fn three_decimals_require_known_decimal_separator() {
        let unknown = TimeFormat::default();
        let comma = TimeFormat { has_decimal_comma: true, ..unknown };
        let semicolon = TimeFormat { is_semicolon_separated: true, ..unknown };
        let parse_both =
            |format: TimeFormat, unit| ["1,250", "1.250"].map(|text| format.parse(text, unit, "start").ok());
        assert_eq!(parse_both(unknown, TimeUnit::Seconds), [None, Some(1.25)]);
        assert_eq!(parse_both(comma, TimeUnit::Seconds), [Some(1.25), None]);
        assert_eq!(parse_both(semicolon, TimeUnit::Seconds), [Some(1.25); 2]);
        assert_eq!(parse_both(semicolon, TimeUnit::Milliseconds), [None; 2]);
        assert_eq!(unknown.parse("0,250", TimeUnit::Seconds, "start").unwrap(), 0.25);
    }
}
