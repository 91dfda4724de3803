//! CAS(ME)² (Qu et al., 2018): `rawpic/s15/15_0101disgustingteeth/img001.jpg`, or the same as a video.

use anyhow::Result;

use super::{Corpus, DirectoryScheme};
use crate::dataset::sheet_format::{EntryNames, SheetFormat, parse_subject_number};
use crate::dataset::{Apex, Camera, FrameAnnotations, Layout};

const FRAMES: Layout = Layout { is_long: true, ..Layout::new("casme-squared") };
const VIDEO: Layout = Layout { name: "casme-squared-video", ..FRAMES };

/// The directory numbers of the sheet's subjects 1 to 22.
const SUBJECTS: [u32; 22] = [15, 16, 19, 20, 21, 22, 23, 24, 25, 26, 27, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 40];
/// Each stimulus as its prefix in event names and its code in directory names.
const STIMULI: [(&str, &str); 9] = [
    ("disgust1", "0101"),
    ("disgust2", "0102"),
    ("anger1", "0401"),
    ("anger2", "0402"),
    ("happy1", "0502"),
    ("happy2", "0503"),
    ("happy3", "0505"),
    ("happy4", "0507"),
    ("happy5", "0508"),
];

const FRAME_DIRECTORIES: DirectoryScheme = DirectoryScheme {
    path_pattern: r"s(\d+)/\d+_\d{4}[^/]*",
    format_subject: |number| format!("s{number}"),
    normalize_recording: extract_recording_code,
    format_recording: |_, name| extract_recording_code(name),
    sheet: Some(SheetFormat {
        header_summary: "rows that say `micro-expression` or `macro-expression`",
        required: &[&["microexpression", "macroexpression"]],
        default_header: Some(&["subject", "filename", "onset", "apex", "offset", "units", "emotion", "type"]),
        parse_names,
        repair_annotations,
        ..SheetFormat::DEFAULT
    }),
    detect_layout: |_| FRAMES,
    ..DirectoryScheme::DEFAULT
};

pub(crate) static CORPUS: Corpus = Corpus {
    title: "CAS(ME)²",
    keyword: "casme",
    names: &["casmesq", "casme²"],
    cameras: &[(Camera::Hs, Some(30.0))],
    schemes: &[
        FRAME_DIRECTORIES,
        DirectoryScheme { video_extension: Some("avi"), detect_layout: |_| VIDEO, ..FRAME_DIRECTORIES },
    ],
    layouts: &[FRAMES, VIDEO],
    ..Corpus::DEFAULT
};

/// Returns the prefix `15_0101`. The text after it has typing errors.
fn extract_recording_code(name: &str) -> String {
    name.split_once('_').map_or(name.into(), |(subject, suffix)| format!("{subject}_{suffix:.4}"))
}

fn parse_names(subject: &str, event: &str, _: &str) -> Option<EntryNames> {
    let subject = *SUBJECTS.get((parse_subject_number(subject)? as usize).checked_sub(1)?)?;
    let (_, stimulus) = STIMULI.iter().find(|(name, _)| event.to_lowercase().starts_with(name))?;
    Some(EntryNames { subject, recording: format!("{subject}_{stimulus}"), clip: Some(event.into()) })
}

/// Frame 0 denotes a frame that the coders didn't find.
fn repair_annotations(annotations: &mut FrameAnnotations) -> Result<Option<String>> {
    if annotations.apex == Apex::At(0) {
        annotations.apex = Apex::Unreadable("0".into());
    }
    let apex = annotations.apex.frame().filter(|_| annotations.offset == Some(0));
    annotations.offset = apex.or(annotations.offset);
    Ok(apex.map(|apex| format!("the offset is 0; using the apex, {apex}, as the challenge's baseline does")))
}
