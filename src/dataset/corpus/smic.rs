//! SMIC (Li et al., 2013): `HS/s1/micro/negative/s1_ne_01/image034208.bmp`, and SMIC-E, which has longer recordings
//! and a sheet: `s01/s1_ne_01/image034208.jpg`.

use std::path::Path;

use super::{Corpus, DirectoryScheme, has_registered_frames};
use crate::dataset::sheet_format::{OFFSET, ONSET, RECORDING, SUBJECT, SheetFormat};
use crate::dataset::{Camera, Layout, get_file_name};
use crate::imgproc::Size;
use crate::io::Sheet;

pub(crate) const EXTENDED: Layout = Layout { crop_size: Size::new(225, 241), ..Layout::new("smic-e") };
const RAW: Layout = Layout { name: "smic-raw", is_trimmed: true, ..EXTENDED };
const CROPPED: Layout = Layout { name: "smic-cropped", is_cropped: true, ..RAW };

pub(crate) static CORPUS: Corpus = Corpus {
    title: "SMIC",
    keyword: "smic",
    names: &["smic", "smice", "smichs", "smicvis", "smicnir"],
    cameras: &[(Camera::Hs, Some(100.0)), (Camera::Vis, Some(25.0)), (Camera::Nir, Some(25.0))],
    schemes: &[
        DirectoryScheme {
            path_pattern: r"s(\d+)/micro/(?:negative|positive|surprise)/[^/]+",
            format_subject: |number| format!("s{number}"),
            sheet: None,
            detect_layout: |clips| if has_registered_frames(clips) { CROPPED } else { RAW },
            ..DirectoryScheme::DEFAULT
        },
        DirectoryScheme {
            path_pattern: r"s(\d+)/s\d+_(?:ne|po|sur)_[^/]+",
            format_subject: |number| format!("s{number:02}"),
            sheet: Some(SheetFormat {
                header_summary: "Subject, Filename, OnsetF and OffsetF",
                required: &[SUBJECT, RECORDING, ONSET, OFFSET],
                select_worksheet: select_camera_sheet,
                second_event: [&["onset2f"], &["offset2f"]],
                parse_class: Some(parse_class),
                ..SheetFormat::DEFAULT
            }),
            detect_layout: |_| EXTENDED,
            megc_warning: Some(
                "MEGC 2019 uses SMIC's raw or cropped clips; SMIC-E holds others, so this is not the official protocol",
            ),
            ..DirectoryScheme::DEFAULT
        },
    ],
    layouts: &[EXTENDED, RAW, CROPPED],
    requires_labels: true,
    ..Corpus::DEFAULT
};

fn select_camera_sheet<'a>(sheets: &'a [Sheet], file: &Path, camera: Camera) -> Option<&'a Sheet> {
    let find_camera = |sheet: &Sheet| Camera::find_in_name(&sheet.name).or(Camera::find_in_name(&get_file_name(file)));
    sheets.iter().find(|sheet| find_camera(sheet).is_none_or(|sheet_camera| sheet_camera == camera))
}

/// The Emotion column has an error, so the class is parsed from the clip name.
fn parse_class(recording: &str) -> &'static str {
    match recording.to_lowercase().split('_').nth(1) {
        Some("ne") => "negative",
        Some("po") => "positive",
        Some("sur") => "surprise",
        _ => "",
    }
}
