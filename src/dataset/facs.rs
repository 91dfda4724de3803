//! Parser for FACS codings such as `4+L10`, `A1B+A2C`, `R12 or R14` and `ref(7B)+43`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use unicode_normalization::UnicodeNormalization;

use crate::formatting::join_display;

/// Matches an action unit that was already active at the start of the clip.
static PREEXISTING_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"ref\s*\([^)]*\)|\d+[a-e]?\s*\(k\)").expect("the pattern is valid"));

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Facs {
    /// Laterality and intensity are ignored. Both alternatives of an uncertain coding are included.
    pub active: BTreeSet<u8>,
    pub preexisting: BTreeSet<u8>,
}

fn parse_unit_numbers(text: &str) -> impl Iterator<Item = u8> {
    text.split(|character: char| !character.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .filter(|&unit| unit > 0)
}

impl Facs {
    /// Returns `None` for an uncoded clip (`?` or free text). `0` and `none` give an empty set.
    pub(crate) fn parse(cell: &str) -> Option<Self> {
        let cell = cell.nfkc().collect::<String>().to_lowercase();
        let is_coded =
            cell.contains(|character: char| character.is_ascii_digit()) || ["none", "neutral"].contains(&cell.trim());
        let preexisting =
            PREEXISTING_PATTERN.find_iter(&cell).flat_map(|matched| parse_unit_numbers(matched.as_str())).collect();
        is_coded.then(|| Self {
            active: parse_unit_numbers(&PREEXISTING_PATTERN.replace_all(&cell, "+")).collect(),
            preexisting,
        })
    }
}

/// Formats action units as `1+2+12`.
pub(crate) fn format_action_units(units: impl IntoIterator<Item = impl ToString>) -> String {
    join_display(units, "+")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[rustfmt::skip]
    fn parse_accepts_notations_of_published_sheets() {
        let cells = [
            ("12", "12"), ("12.0", "12"), ("4+L10", "4+10"), ("A1B+A2C", "1+2"), ("4A/B", "4"), ("A/L12", "12"),
            ("L12 + 61", "12+61"), ("12+15 ", "12+15"), ("13+T18+39", "13+18+39"), ("B22", "22"), ("r18", "18"),
            ("R14+17+soft focus", "14+17"), ("R4,5", "4+5"), ("14,L24,", "14+24"), ("4，11", "4+11"), ("13?", "13"),
            ("AU6E+AU12", "6+12"), ("ref(7B)+43", "43"), ("AU4(k)+L7", "7"), ("R12 or R14", "12+14"), ("10or11", "10+11"),
            ("(R6 or R12)+R15", "6+12+15"), ("0", ""), ("None", ""),
        ];
        for (cell, units) in cells {
            assert_eq!(format_action_units(Facs::parse(cell).unwrap().active), units, "{cell}");
        }
        assert_eq!(["ref(7B)+43", "AU4(k)+L7"].map(|cell| format_action_units(Facs::parse(cell).unwrap().preexisting)), ["7", "4"]);
        assert_eq!(["?", "NULL", "Chewing", ""].map(Facs::parse), [None, None, None, None]);
    }
}
