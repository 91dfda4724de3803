//! SAMM Long Videos (Yap et al., 2020): `006_1/006_1_0001.jpg`. The emotion labels of its micro-expressions come from
//! SAMM's sheet.

use super::{Corpus, DirectoryScheme};
use crate::dataset::frame_directory::find_any_frame;
use crate::dataset::sheet_format::{
    EntryNames, KIND, OFFSET, ONSET, RECORDING, SUBJECT, SheetFormat, parse_subject_number,
};
use crate::dataset::{Camera, Layout, get_file_name};

const LAYOUT: Layout = Layout { is_long: true, ..Layout::new("samm-long") };

pub(crate) static CORPUS: Corpus = Corpus {
    title: "SAMM Long Videos",
    keyword: "samm",
    names: &["sammlv", "sammlongvideos"],
    cameras: &[(Camera::Hs, Some(200.0))],
    schemes: &[DirectoryScheme {
        path_pattern: r"(\d{3})_\d+",
        verify_path: |path| {
            find_any_frame(path).is_some_and(|name| name.starts_with(&format!("{}_", get_file_name(path))))
        },
        format_subject: |number| format!("{number:03}"),
        format_recording: |_, name| name.into(),
        sheet: Some(SheetFormat {
            header_summary: "Subject, Filename, Onset, Offset and Type",
            required: &[SUBJECT, RECORDING, ONSET, OFFSET, KIND],
            parse_names: |subject, file, _| {
                Some(EntryNames {
                    subject: parse_subject_number(subject)?,
                    recording: file.rsplit_once('_')?.0.into(),
                    clip: Some(file.into()),
                })
            },
            label_sheet: Some(&SheetFormat::DEFAULT),
            ..SheetFormat::DEFAULT
        }),
        detect_layout: |_| LAYOUT,
        ..DirectoryScheme::DEFAULT
    }],
    layouts: &[LAYOUT],
    has_objective_classes: true,
    shares_subjects_with: Some("SAMM"),
    benchmark_units: &[2, 4, 7, 12],
    ..Corpus::DEFAULT
};
