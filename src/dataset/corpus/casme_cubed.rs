//! CAS(ME)³ part A (Li et al., 2023): `part_A/spNO.138/a/color/1294.jpg`. One sheet lists the micro-expressions with
//! emotion labels; another lists micro- and macro-expressions without labels.

use anyhow::{Result, ensure};

use super::{Corpus, DirectoryScheme};
use crate::dataset::annotations::parse_frame_number;
use crate::dataset::sheet_format::{EntryNames, OFFSET, ONSET, RECORDING, SUBJECT, SheetFormat, parse_subject_number};
use crate::dataset::{Camera, FrameAnnotations, Layout};

const LAYOUT: Layout = Layout { is_long: true, ..Layout::new("casme-cubed") };
/// 90 s at 30 fps. A longer annotation is a typing error.
const MAX_EXPRESSION_FRAMES: u64 = 2700;

const SHEET: SheetFormat = SheetFormat {
    header_summary: "Subject, Filename, Onset, Offset, and emotion or Expression type",
    required: &[SUBJECT, RECORDING, ONSET, OFFSET, &["emotion", "expressiontype"]],
    parse_names: |subject, recording, onset| {
        let clip = format!("{}_{}", recording.to_lowercase(), parse_frame_number(onset).unwrap_or_default());
        Some(EntryNames {
            subject: parse_subject_number(subject)?,
            recording: recording.to_lowercase(),
            clip: Some(clip),
        })
    },
    repair_annotations,
    ..SheetFormat::DEFAULT
};

pub(crate) static CORPUS: Corpus = Corpus {
    title: "CAS(ME)³",
    keyword: "casme",
    names: &["casme3", "casme³", "casme3a"],
    cameras: &[(Camera::Hs, Some(30.0))],
    schemes: &[DirectoryScheme {
        path_pattern: r"spNO\.(\d+)/([a-z])/color",
        format_subject: |number| format!("spNO.{number}"),
        sheet: Some(SheetFormat { label_sheet: Some(&SHEET), ..SHEET }),
        detect_layout: |_| LAYOUT,
        ..DirectoryScheme::DEFAULT
    }],
    layouts: &[LAYOUT],
    has_objective_classes: true,
    clips_in_cd6me: Some(860),
    ..Corpus::DEFAULT
};

fn repair_annotations(annotations: &mut FrameAnnotations) -> Result<Option<String>> {
    let (onset, offset) = (annotations.onset.unwrap_or(0), annotations.offset.unwrap_or(0));
    if offset == 0 && annotations.apex.frame().is_some_and(|apex| apex > onset) {
        annotations.offset = None;
        return Ok(Some("the offset is 0; assuming that the offset phase is as long as the onset phase".into()));
    }
    ensure!(onset < offset, "the onset {onset} is not before the offset, {offset}");
    ensure!(offset - onset < MAX_EXPRESSION_FRAMES, "frames {onset} to {offset} are far too many for one expression");
    Ok(None)
}
