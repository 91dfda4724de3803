//! MMEW (Ben et al., 2022): `Micro_Expression/happiness/S03-01-002/1.jpg`, or `S03/happiness/S03-01-002/1.jpg`.

use super::{Corpus, DirectoryScheme};
use crate::dataset::{Apex, Camera, FrameAnnotations, FrameDirectory, Layout, Sample, get_file_name};

const LAYOUT: Layout = Layout { is_cropped: true, ..Layout::new("mmew") };

pub(crate) static CORPUS: Corpus = Corpus {
    title: "MMEW",
    keyword: "mmew",
    names: &["mmew"],
    cameras: &[(Camera::Hs, Some(90.0))],
    schemes: &[DirectoryScheme {
        path_pattern: r"(?:S\d+/)?[a-z]+/S(\d+)-\d+-\d+",
        verify_path: |path| {
            !path.ancestors().take(4).any(|directory| get_file_name(directory).to_lowercase().starts_with("macro"))
        },
        format_subject: |number| format!("S{number:02}"),
        format_recording: |_, name| name.into(),
        align_annotations,
        detect_layout: |_| LAYOUT,
        ..DirectoryScheme::DEFAULT
    }],
    layouts: &[LAYOUT],
    clips_in_cd6me: Some(300),
    ..Corpus::DEFAULT
};

/// Each directory spans onset to offset, even where the sheet numbers those frames differently.
fn align_annotations(sample: &mut Sample) -> Option<String> {
    let (directory, (onset, offset)) =
        (FrameDirectory::list(&sample.path).ok()?, sample.annotations.onset.zip(sample.annotations.offset)?);
    let (first, last) = (directory.first_frame(), directory.last_frame());
    if first <= onset && offset <= last {
        return None;
    }
    let apex = sample
        .annotations
        .apex
        .frame()
        .map_or(sample.annotations.apex.clone(), |apex| Apex::At(first + apex.saturating_sub(onset)));
    sample.annotations = FrameAnnotations { onset: Some(first), apex, offset: Some(last) };
    Some(format!(
        "the sheet has frames {onset} to {offset} and the directory {first} to {last}; using the directory's range"
    ))
}
