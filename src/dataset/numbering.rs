//! Infers which digits in the image file names of a directory are the frame number.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// Images whose numbers collide with the frames' are a second sequence if they exceed this count and a tenth of the
/// frames.
const MAX_COLLISION_COUNT: usize = 3;

/// An image file name, with the byte ranges of the digit runs in its stem.
pub(crate) struct NumberedName {
    pub text: String,
    digit_runs: Vec<Range<usize>>,
}

impl NumberedName {
    /// Returns `None` if the stem has no digits.
    pub(crate) fn new(text: String) -> Option<Self> {
        let (mut digit_runs, mut start) = (Vec::new(), 0);
        for part in text.rsplit_once('.')?.0.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            digit_runs.extend(part[0].is_ascii_digit().then_some(start..start + part.len()));
            start += part.len();
        }
        (!digit_runs.is_empty()).then_some(Self { text, digit_runs })
    }

    /// Replaces each digit run with `#`: `img30.jpg` becomes `img#.jpg`.
    fn to_template(&self) -> String {
        let (mut template, mut end) = (String::new(), 0);
        for run in &self.digit_runs {
            template.extend([&self.text[end..run.start], "#"]);
            end = run.end;
        }
        template + &self.text[end..]
    }

    fn significant_digits(&self, run: usize) -> &str {
        self.text[self.digit_runs[run].clone()].trim_start_matches('0')
    }
}

pub(crate) struct Numbering {
    /// Each frame's file name, and the byte range of its frame number.
    pub frames: Vec<(String, Range<usize>)>,
    /// Sorted names of the images outside the sequence, such as the copy `img30 (1).jpg`.
    pub unmatched_files: Vec<String>,
}

/// The most frequent name template defines the sequence. The frame number is the last digit run with the most distinct
/// values, which skips the 2 in `frame_0001_face2.jpg`. Images with other templates are included if they have as many
/// digit runs and an unused frame number.
pub(crate) fn infer_numbering(mut names: Vec<NumberedName>) -> Numbering {
    let mut by_template = HashMap::<String, Vec<NumberedName>>::new();
    while let Some(name) = names.pop() {
        by_template.entry(name.to_template()).or_default().push(name);
    }
    let mut groups: Vec<_> = by_template.into_iter().collect();
    groups.sort_by(|(a, lhs_names), (b, rhs_names)| {
        rhs_names.len().cmp(&lhs_names.len()).then(a.len().cmp(&b.len())).then(a.cmp(b))
    });
    let mut groups = groups.into_iter().map(|(_, group)| group);
    let (majority, minority): (Vec<NumberedName>, Vec<NumberedName>) =
        (groups.next().unwrap_or_default(), groups.flatten().collect());

    let run_count = majority.first().map_or(0, |name| name.digit_runs.len());
    let collect_values = |run: usize| majority.iter().map(|name| name.significant_digits(run)).collect::<HashSet<_>>();
    // If no run is unique across the files, the caller reports the duplicate frame number.
    let run =
        if run_count > 1 { (0..run_count).max_by_key(|&run| collect_values(run).len()).unwrap_or_default() } else { 0 };
    let used_numbers = if minority.is_empty() { HashSet::new() } else { collect_values(run) };
    let (compatible, mut unmatched_files): (Vec<_>, Vec<_>) =
        minority.into_iter().partition(|name| name.digit_runs.len() == run_count);
    let (colliding, mut included): (Vec<_>, Vec<_>) =
        compatible.into_iter().partition(|name| used_numbers.contains(name.significant_digits(run)));
    let is_second_sequence =
        colliding.len() > MAX_COLLISION_COUNT.max(majority.len() / 10) || colliding.len() >= majority.len();
    if is_second_sequence { &mut included } else { &mut unmatched_files }.extend(colliding);

    let mut unmatched_files: Vec<_> = unmatched_files.into_iter().map(|name| name.text).collect();
    unmatched_files.sort();
    let frames =
        majority.into_iter().chain(included).map(|mut name| (name.text, name.digit_runs.swap_remove(run))).collect();
    Numbering { frames, unmatched_files }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_numbers(names: &str) -> (Vec<u64>, Vec<String>) {
        let Numbering { frames, unmatched_files } =
            infer_numbering(names.split(',').filter_map(|name| NumberedName::new(name.into())).collect());
        let mut numbers: Vec<u64> = frames.into_iter().map(|(name, digits)| name[digits].parse().unwrap()).collect();
        numbers.sort_unstable();
        (numbers, unmatched_files)
    }

    #[test]
    fn frame_number_is_last_unique_digit_run() {
        assert_eq!(parse_numbers("006_05562.jpg,006_05563.jpg").0, [5562, 5563]);
        assert_eq!(parse_numbers("frame_0001_face2.jpg,frame_0002_face2.jpg,frame_0003_face1.jpg").0, [1, 2, 3]);
        assert_eq!(parse_numbers("img (1).png,img (2).png").0, [1, 2]);
        assert_eq!(parse_numbers("cam2_7.jp2").0, [7]);
    }

    #[test]
    fn copies_are_unmatched_and_compatible_names_are_included() {
        let (frames, unmatched_files) =
            parse_numbers("img1.jpg,img2.jpg,img3.jpg,img2 (1).jpg,img3 - Copy.jpg,img4.png");
        assert_eq!(
            (frames, unmatched_files),
            (vec![1, 2, 3, 4], vec!["img2 (1).jpg".into(), "img3 - Copy.jpg".into()])
        );
    }

    #[test]
    fn second_sequence_keeps_colliding_numbers() {
        assert_eq!(parse_numbers("img1.jpg,img2.jpg,mask1.png,mask2.png"), (vec![1, 1, 2, 2], Vec::new()));
    }
}
