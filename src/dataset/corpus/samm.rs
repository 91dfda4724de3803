//! SAMM (Davison et al., 2018): `006/006_1_2/006_05562.jpg`.

use super::{Corpus, DirectoryScheme, LabelFilter};
use crate::dataset::sheet_format::SheetFormat;
use crate::dataset::{Camera, Layout};

const LAYOUT: Layout = Layout::new("samm");

pub(crate) static CORPUS: Corpus = Corpus {
    title: "SAMM",
    keyword: "samm",
    names: &["samm"],
    cameras: &[(Camera::Hs, Some(200.0))],
    schemes: &[DirectoryScheme {
        path_pattern: r"(\d{3})/\d{3}_\d+_\d+",
        format_subject: |number| format!("{number:03}"),
        sheet: Some(SheetFormat {
            select_worksheet: |sheets, _, _| sheets.iter().find(|sheet| sheet.name == "MICRO_ONLY").or(sheets.first()),
            ..SheetFormat::DEFAULT
        }),
        detect_layout: |_| LAYOUT,
        ..DirectoryScheme::DEFAULT
    }],
    layouts: &[LAYOUT],
    standard_labels: Some(LabelFilter {
        included: &["anger", "contempt", "happiness", "other", "surprise"],
        excluded: &["disgust", "fear", "sadness"],
    }),
    has_objective_classes: true,
    requires_labels: true,
    benchmark_units: &[2, 4, 7, 12],
    clips_in_cd6me: Some(159),
    ..Corpus::DEFAULT
};
