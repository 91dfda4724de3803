//! Searches a directory tree for distributions of published datasets, and opens the preferred one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use walkdir::DirEntry;

use super::contents::{DirectoryContents, walk_all, walk_visible};
use super::corpus::{self, MatchedClip};
use super::distribution::Distribution;
use super::{Camera, Dataset, Diagnostic, OpenOptions, frame_directory, get_file_name, is_system_file};
use crate::formatting::join_display;
use crate::io::{is_sheet, resolve_path};

pub(crate) fn open(path: &Path, options: &OpenOptions) -> Result<Dataset> {
    let input_path = resolve_path(path);
    let (mut distributions, tables) = find_distributions(&input_path);
    ensure!(!distributions.is_empty(), "{}", format_unknown_dataset_error(path, &tables));
    let mut diagnostics = select_camera(&mut distributions, options.camera)?;
    let build_dataset = |distribution: &Distribution| distribution.build_dataset(&input_path, &tables, options);
    let mut dataset = build_dataset(&distributions[0]);
    if distributions.len() > 1 {
        let collect_clip_keys = |dataset: &Dataset| -> BTreeSet<_> {
            dataset.samples.iter().map(|sample| (sample.id.key(), sample.label.clone(), sample.path.exists())).collect()
        };
        let has_same_clips = |other: &Distribution| match (&dataset, build_dataset(other)) {
            (Ok(first), Ok(other)) => collect_clip_keys(first) == collect_clip_keys(&other),
            (first, other) => first.is_err() && other.is_err(),
        };
        let names: Vec<_> = distributions
            .iter()
            .map(|distribution| format!("{} ({})", distribution.first_clip().root.display(), distribution.layout))
            .collect();
        ensure!(
            distributions[1..].iter().all(has_same_clips),
            "{} contains distributions with different clips; name the directory of one:\n  {}",
            path.display(),
            names.join("\n  ")
        );
        diagnostics.push(Diagnostic::note(format!(
            "using {}; to use another, name its directory: {}",
            names[0],
            names[1..].join(", ")
        )));
    }
    if let Ok(dataset) = &mut dataset {
        dataset.diagnostics.splice(..0, diagnostics);
    }
    dataset
}

/// The error message for a directory without a known dataset: a summary of its contents, and a manifest template.
fn format_unknown_dataset_error(directory: &Path, tables: &[PathBuf]) -> String {
    let directories = walk_visible(directory)
        .flatten()
        .filter(|entry| entry.file_type().is_dir() && frame_directory::contains_frames(entry.path()));
    let (directories, videos): (Vec<_>, _) =
        (directories.map(DirEntry::into_path).collect(), DirectoryContents::scan(directory).videos);
    let kinds = [("directories of frames", &directories[..]), ("videos", &videos), ("tables", tables)];
    let summary_lines = kinds.map(|(kind, paths)| {
        let example = paths.first().map(|path| format!(", such as {}", path.display())).unwrap_or_default();
        format!("\n  {kind}: {}{example}", paths.len())
    });
    let example = directories.first().or(videos.first()).and_then(|path| path.strip_prefix(directory).ok());
    format!(
        "found no supported dataset ({}) in {}. It contains{}\nIf one of the tables is a manifest, name that file. \
         Otherwise write one in that directory, a CSV file with a row for each expression:\n  \
         path,subject,label,onset,apex,offset,fps\n  {},anna,surprise,46,59,86,30",
        corpus::CORPORA.map(|corpus| corpus.title).join(", "),
        directory.display(),
        summary_lines.concat(),
        example.filter(|path| !path.as_os_str().is_empty()).unwrap_or(Path::new("anna/take1.mp4")).display()
    )
}

/// Whether any path under `directory` matches the clip pattern of a published dataset.
pub(crate) fn has_clips(directory: &Path) -> bool {
    !find_distributions(&resolve_path(directory)).0.is_empty()
}

/// Returns the distributions under `input_path` in order of preference, and the tables outside their clip directories.
fn find_distributions(input_path: &Path) -> (Vec<Distribution>, Vec<PathBuf>) {
    let (mut groups, mut tables) = (BTreeMap::<_, Vec<MatchedClip>>::new(), Vec::new());
    let mut walker = walk_all(input_path);
    while let Some(entry) = walker.next() {
        // An inaccessible clip is reported later, as a sheet row whose directory is missing.
        let Ok(entry) = entry else { continue };
        let is_system_file = entry.depth() > 0 && is_system_file(&get_file_name(entry.path()));
        let clip = (!is_system_file && !frame_directory::is_image(entry.path()))
            .then(|| corpus::match_clip_path(entry.path()))
            .flatten();
        if entry.file_type().is_dir()
            && (is_system_file || clip.is_some() || entry.file_name() == "non_micro" || entry.file_name() == "depth")
        {
            walker.skip_current_dir();
        }
        match clip {
            Some(clip) => groups
                .entry((clip.root.clone(), clip.scheme.path_pattern, clip.scheme.video_extension))
                .or_default()
                .push(clip),
            None if !is_system_file && is_sheet(entry.path()) => tables.push(entry.into_path()),
            None => {}
        }
    }
    // A video that has sibling frame directories of the same pattern is not a separate distribution.
    let group_keys: BTreeSet<_> = groups.keys().cloned().collect();
    groups.retain(|(root, path_pattern, video), _| {
        video.is_none() || !group_keys.contains(&(root.clone(), *path_pattern, None))
    });
    let mut distributions: Vec<_> = groups.into_values().map(Distribution::new).collect();
    distributions.sort_by_key(Distribution::preference_rank);
    (distributions, tables)
}

/// Retains the distributions of the `requested` camera, or else of the first available of HS, VIS and NIR.
fn select_camera(distributions: &mut Vec<Distribution>, requested: Option<Camera>) -> Result<Vec<Diagnostic>> {
    let cameras: BTreeSet<_> = distributions.iter().filter_map(Distribution::camera).collect();
    let Some(&first) = cameras.first() else { return Ok(Vec::new()) };
    let names = join_display(&cameras, ", ");
    let camera = requested.unwrap_or(first);
    ensure!(cameras.contains(&camera), "found no clips of the camera `{camera}`, only of {names}");
    ensure!(
        requested.is_some() || camera == Camera::Hs || cameras.len() == 1,
        "choose one of the cameras {names} with --camera"
    );
    distributions.retain(|distribution| distribution.camera().is_none_or(|candidate| candidate == camera));
    let create_note = || Diagnostic::note(format!("using the camera {camera}; --camera chooses among {names}"));
    Ok((requested.is_none() && cameras.len() > 1).then(create_note).into_iter().collect())
}
