//! CASME (Yan et al., 2013): `sub01/EP01_5/EP01_5-113.jpg`. Only the frame file names distinguish it from CASME II.

use super::{Corpus, DirectoryScheme, has_registered_frames};
use crate::dataset::frame_directory::find_any_frame;
use crate::dataset::sheet_format::{EMOTION, RECORDING, SUBJECT, SheetFormat};
use crate::dataset::{Camera, Layout};

const RAW: Layout = Layout::new("casme-raw");
const CROPPED: Layout = Layout { is_cropped: true, ..Layout::new("casme-cropped") };

pub(crate) static CORPUS: Corpus = Corpus {
    title: "CASME",
    keyword: "casme",
    names: &["casme", "casme1", "casmei"],
    cameras: &[(Camera::Hs, Some(60.0))],
    schemes: &[DirectoryScheme {
        path_pattern: r"sub(\d+)/EP\d[^/]*",
        verify_path: |path| {
            find_any_frame(path)
                .is_some_and(|name| name.trim_start_matches("reg_").starts_with("EP") && name.contains('-'))
        },
        sheet: Some(SheetFormat {
            header_summary: "Subject, Filename, OnsetF, ApexF1, OffsetF and Emotion",
            required: &[SUBJECT, RECORDING, &["onsetf"], &["apexf1"], &["offsetf"], EMOTION],
            select_worksheet: |sheets, _, _| sheets.first(),
            ..SheetFormat::DEFAULT
        }),
        detect_layout: |clips| if has_registered_frames(clips) { CROPPED } else { RAW },
        ..DirectoryScheme::DEFAULT
    }],
    layouts: &[RAW, CROPPED],
    clips_in_cd6me: Some(189),
    ..Corpus::DEFAULT
};
