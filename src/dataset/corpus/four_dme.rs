//! 4DME (Li et al., 2023): `gray_micro/<sub_ID>/<fold_name>/`, and the same under `gray_micro_crop`.

use super::{Corpus, DirectoryScheme};
use crate::dataset::sheet_format::{EntryNames, OFFSET, ONSET, SheetFormat};
use crate::dataset::{Camera, Layout};
use crate::io::normalize_header;

const RAW: Layout = Layout::new("4dme-raw");
const CROPPED: Layout = Layout { is_cropped: true, ..Layout::new("4dme-cropped") };

/// The suffix after the number in a `sub_ID` identifies the session, and is treated as part of the recording name.
const FRAME_DIRECTORIES: DirectoryScheme = DirectoryScheme {
    path_pattern: r"gray_micro/[a-z_]*(\d+)([^/]*/[^/]+)",
    format_subject: |number| format!("S{number:02}"),
    normalize_recording: normalize_header,
    format_recording: |subject, name| format!("{subject}{}", name.replace('/', "_")),
    sheet: Some(SheetFormat {
        header_summary: "sub_ID, fold_name, Onset and Offset",
        required: &[&["subid"], &["foldname"], ONSET, OFFSET],
        subject: &["subid"],
        recording: &["foldname"],
        parse_names,
        ..SheetFormat::DEFAULT
    }),
    detect_layout: |_| RAW,
    ..DirectoryScheme::DEFAULT
};

pub(crate) static CORPUS: Corpus = Corpus {
    title: "4DME",
    keyword: "4d",
    names: &["4dme"],
    cameras: &[(Camera::Hs, Some(60.0))],
    schemes: &[
        FRAME_DIRECTORIES,
        DirectoryScheme {
            path_pattern: r"gray_micro_crop/[a-z_]*(\d+)([^/]*/[^/]+)",
            detect_layout: |_| CROPPED,
            ..FRAME_DIRECTORIES
        },
    ],
    layouts: &[RAW, CROPPED],
    has_mixed_labels: true,
    clips_in_cd6me: Some(267),
    ..Corpus::DEFAULT
};

fn parse_names(id: &str, directory: &str, _: &str) -> Option<EntryNames> {
    let number_and_session = id.trim_start_matches(|character: char| !character.is_ascii_digit());
    let session = number_and_session.trim_start_matches(|character: char| character.is_ascii_digit());
    let subject = number_and_session.strip_suffix(session)?.parse().ok()?;
    let clip = format!("{session}_{directory}").trim_start_matches('_').into();
    Some(EntryNames { subject, recording: format!("{session}/{directory}"), clip: Some(clip) })
}
