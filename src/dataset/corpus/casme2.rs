//! CASME II (Yan et al., 2014): `sub01/EP02_01f/img1.jpg`, or `sub01/EP02_01f.avi`.

use super::{Corpus, DirectoryScheme, LabelFilter, MatchedClip, has_registered_frames};
use crate::dataset::{Camera, FrameDirectory, Layout, get_file_name};

pub(crate) const RAW: Layout = Layout::new("casme2-raw");
const SELECTED: Layout = Layout::new("casme2-selected");
const VIDEO: Layout = Layout::new("casme2-video");
const CROPPED: Layout = Layout { is_cropped: true, ..Layout::new("casme2-cropped") };

const FRAME_DIRECTORIES: DirectoryScheme = DirectoryScheme {
    path_pattern: r"sub(\d+)/EP\d[^/]*",
    detect_layout: detect_directory_layout,
    ..DirectoryScheme::DEFAULT
};

pub(crate) static CORPUS: Corpus = Corpus {
    title: "CASME II",
    keyword: "casme",
    names: &["casme2", "casmeii"],
    cameras: &[(Camera::Hs, Some(200.0))],
    schemes: &[
        FRAME_DIRECTORIES,
        DirectoryScheme { video_extension: Some("avi"), detect_layout: |_| VIDEO, ..FRAME_DIRECTORIES },
    ],
    layouts: &[RAW, SELECTED, VIDEO, CROPPED],
    standard_labels: Some(LabelFilter {
        included: &["disgust", "happiness", "others", "repression", "surprise"],
        excluded: &["fear", "sadness"],
    }),
    megc_excluded_labels: &["fear", "sadness"],
    // Two clips have no valid apex, and the 2019 sheet relabels the other three.
    megc_excluded_clips: &[
        ("sub04", "EP12_01f"),
        ("sub05", "EP09_05f"),
        ("sub24", "EP07_01"),
        ("sub24", "EP07_04f"),
        ("sub24", "EP10_03"),
    ],
    has_objective_classes: true,
    requires_labels: true,
    benchmark_units: &[1, 2, 4, 7, 12, 14, 15, 17],
    clips_in_cd6me: Some(256),
    ..Corpus::DEFAULT
};

fn detect_directory_layout(clips: &[MatchedClip]) -> Layout {
    let starts_after_frame_one =
        |clip: &MatchedClip| FrameDirectory::list(&clip.path).is_ok_and(|frames| frames.first_frame() > 1);
    if has_registered_frames(clips) {
        CROPPED
    } else if get_file_name(&clips[0].root).to_lowercase().contains("selected")
        || clips.iter().take(3).all(starts_after_frame_one)
    {
        SELECTED
    } else {
        RAW
    }
}
