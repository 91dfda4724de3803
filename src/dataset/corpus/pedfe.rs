//! PEDFE (Miolla, Cardaioli and Scarpazza, 2022): `PEDFE_set_clips/10_dg_2.avi` is subject 10's second clip of genuine
//! disgust. The dataset is openly licensed, and contains macro-expressions.

use std::path::Path;

use super::{Corpus, DirectoryScheme};
use crate::dataset::{Camera, ExpressionKind, Layout, get_file_name};

const LAYOUT: Layout = Layout::new("pedfe");

pub(crate) static CORPUS: Corpus = Corpus {
    title: "PEDFE",
    keyword: "pedfe",
    names: &["pedfe"],
    cameras: &[(Camera::Hs, None)],
    schemes: &[DirectoryScheme {
        path_pattern: r"(\d+)_[fdtsrp][gs]_\d+\.avi",
        video_extension: Some("avi"),
        format_subject: |number| number.to_string(),
        format_recording: |_, name| name.into(),
        sheet: None,
        parse_label,
        detect_layout: |_| LAYOUT,
        ..DirectoryScheme::DEFAULT
    }],
    layouts: &[LAYOUT],
    kind: ExpressionKind::Macro,
    requires_labels: true,
    ..Corpus::DEFAULT
};

/// The codes are the initials of the Italian emotion names.
fn parse_label(clip: &Path) -> String {
    let emotion = match get_file_name(clip).to_lowercase().split('_').nth(1).and_then(|code| code.chars().next()) {
        Some('f') => "happiness",
        Some('d') => "disgust",
        Some('t') => "sadness",
        Some('s') => "surprise",
        Some('r') => "anger",
        Some('p') => "fear",
        _ => "",
    };
    emotion.into()
}
