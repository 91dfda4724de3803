//! Formatting helpers for messages.

/// Formats a count with its noun: `1 clip`, `2 clips` or `3 classes`.
pub(crate) fn format_count(count: usize, noun: &str) -> String {
    let plural_suffix = match count {
        1 => "",
        _ if noun.ends_with('s') || noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{count} {noun}{plural_suffix}")
}

/// Returns `; did you mean ...?` if one of the `candidates` is similar to `input`, and otherwise an empty string.
pub(crate) fn format_suggestion<'a>(input: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let compute_similarity = |name: &str| strsim::jaro_winkler(&input.to_lowercase(), name);
    let best_match = candidates.into_iter().max_by(|a, b| compute_similarity(a).total_cmp(&compute_similarity(b)));
    best_match
        .filter(|name| compute_similarity(name) > 0.8)
        .map_or(String::new(), |name| format!("; did you mean `{name}`?"))
}

/// Lists at most `max_count` names, as in `a, b and 3 more`.
pub(crate) fn format_list(names: &[String], max_count: usize) -> String {
    match names.split_at_checked(max_count) {
        Some((shown, omitted)) if !omitted.is_empty() => format!("{} and {} more", shown.join(", "), omitted.len()),
        _ => names.join(", "),
    }
}

pub(crate) fn join_display(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// An indented line for each of the first ten `items`, and a count of the remainder.
pub(crate) fn format_lines(items: &[String]) -> String {
    const MAX_LINES: usize = 10;
    let remainder = (items.len() > MAX_LINES).then(|| format!("and {} more", items.len() - MAX_LINES));
    items.iter().take(MAX_LINES).chain(&remainder).map(|item| format!("\n  {item}")).collect()
}

/// Formats an amplitude in interpupillary distances as a percentage.
pub(crate) fn format_percent(amplitude: f32) -> String {
    format!("{:.1}%", 100.0 * amplitude)
}

/// Replaces control characters other than newline with U+FFFD.
pub(crate) fn sanitize_text(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}")
}
