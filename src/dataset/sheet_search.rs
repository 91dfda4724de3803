//! Searches the directories around a distribution for its coding sheet.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result, bail, ensure};

use super::coding_sheet::CodingSheet;
use super::corpus::{CORPORA, MatchedClip};
use super::sheet_format::{OBJECTIVE, RECORDING, SUBJECT, SheetFormat};
use super::{Diagnostic, ExpressionKind, OpenOptions, Task, get_file_name, is_system_file, normalize_name};
use crate::io::{is_sheet, normalize_header};

/// The number of ancestors of the distribution's root that are searched.
const MAX_ANCESTOR_COUNT: usize = 4;
/// CASME II has a separate sheet for its objective classes.
static OBJECTIVE_CLASSES: SheetFormat =
    SheetFormat { required: &[SUBJECT, RECORDING, OBJECTIVE], ..SheetFormat::DEFAULT };

/// The clip paths match a published dataset, but no coding sheet was found.
#[derive(Debug)]
pub(crate) struct MissingSheetError(String);

impl fmt::Display for MissingSheetError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for MissingSheetError {}

/// Finds the coding sheet of `clip`'s distribution. `input_tables` are the tables under the input directory. Several
/// datasets have the same header, so a sheet must also satisfy `matches_clips`.
pub(crate) fn find_coding_sheet(
    clip: &MatchedClip,
    format: &SheetFormat,
    input_tables: &[PathBuf],
    options: &OpenOptions,
    matches_clips: &dyn Fn(&CodingSheet) -> bool,
) -> Result<CodingSheet> {
    let read_sheet = |path: &Path| {
        let sheet = CodingSheet::read(path, format, clip.camera, options.task())?;
        ensure!(
            sheet.as_ref().is_none_or(matches_clips),
            "{} lists none of the clips on disk, so it is another dataset's sheet",
            path.display()
        );
        Ok(sheet)
    };
    let (columns, tiers) = (format.header_summary, list_candidates(clip, input_tables));
    let mut sheet = match &options.annotations {
        Some(path) => read_sheet(path)?.with_context(|| format!("{} has no header with {columns}", path.display()))?,
        None => select_best_sheet(&tiers, &read_sheet, columns, &|sheet| rank_sheet(sheet, format, options))?,
    };
    let is_objective = options.task() == Task::Objective;
    if let Some(format) =
        format.label_sheet.or(is_objective.then_some(&OBJECTIVE_CLASSES)).filter(|_| !sheet.has_labels())
    {
        let sibling_tables = sheet.files[0].parent().map(list_tables).unwrap_or_default();
        let read_sheet = |path: &PathBuf| CodingSheet::read(path, format, clip.camera, options.task()).ok()?;
        if let Some(labels) =
            sibling_tables.iter().chain(tiers.iter().flatten()).filter_map(read_sheet).find(CodingSheet::has_labels)
        {
            sheet.merge_labels(labels);
        } else if !options.include_macro {
            let message = format!("the clips have no emotion labels: found no sheet with {}", format.header_summary);
            sheet.diagnostics.push(Diagnostic::note(message));
        }
    }
    ensure!(
        !is_objective || sheet.has_labels(),
        "the objective task needs an Objective Classes column, or CASME2-ObjectiveClasses.xlsx beside the coding sheet"
    );
    Ok(sheet)
}

/// Ranks the several sheets of a long-video dataset: first by whether they have the required data, then by version.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct SheetRank {
    has_required_labels: bool,
    has_required_kinds: bool,
    version: Option<u32>,
}

fn rank_sheet(sheet: &CodingSheet, format: &SheetFormat, options: &OpenOptions) -> SheetRank {
    if format.label_sheet.is_none() {
        return SheetRank::default();
    }
    let has_macro = sheet.entries.iter().any(|entry| entry.kind == Some(ExpressionKind::Macro));
    let name = get_file_name(&sheet.files[0]).to_lowercase();
    let version = name.split("_v").skip(1).find_map(|suffix| suffix.chars().next()?.to_digit(10));
    SheetRank {
        has_required_labels: options.include_macro || sheet.has_labels(),
        has_required_kinds: has_macro == options.include_macro,
        version,
    }
}

fn file_name_contains(path: &Path, keyword: &str) -> bool {
    normalize_header(&get_file_name(path)).contains(keyword)
}

fn list_tables(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory.join(".")).into_iter().flatten().flatten();
    let mut tables: Vec<_> = entries.map(|entry| directory.join(entry.file_name())).collect();
    tables.retain(|path| is_sheet(path) && !is_system_file(&get_file_name(path)));
    tables.sort();
    tables
}

/// Returns candidates in three priority tiers: files named after the dataset in ancestor directories; such files
/// elsewhere under the input directory; and nearby files that are named after no dataset.
fn list_candidates(clip: &MatchedClip, input_tables: &[PathBuf]) -> [Vec<PathBuf>; 3] {
    let list_ancestor_tables = |levels: usize| clip.root.ancestors().take(levels + 1).flat_map(list_tables);
    let has_corpus_keyword = |path: &PathBuf| file_name_contains(path, clip.corpus.keyword);
    let has_no_keyword = |path: &PathBuf| !CORPORA.iter().any(|corpus| file_name_contains(path, corpus.keyword));
    let mut renamed: Vec<_> =
        list_ancestor_tables(2).chain(input_tables.iter().cloned()).filter(has_no_keyword).collect();
    renamed.sort();
    renamed.dedup();
    [
        list_ancestor_tables(MAX_ANCESTOR_COUNT).filter(has_corpus_keyword).collect(),
        input_tables.iter().filter(|path| has_corpus_keyword(path)).cloned().collect(),
        renamed,
    ]
}

/// Selects the best-ranked coding sheet of the first tier that has one. Fails if equally ranked sheets differ.
fn select_best_sheet(
    tiers: &[Vec<PathBuf>],
    read_sheet: &dyn Fn(&Path) -> Result<Option<CodingSheet>>,
    columns: &str,
    rank_sheet: &dyn Fn(&CodingSheet) -> SheetRank,
) -> Result<CodingSheet> {
    let mut skip_reasons = Vec::new();
    for tier in tiers {
        let (mut sheets, mut read_errors) = (Vec::new(), Vec::new());
        for path in tier {
            match read_sheet(path) {
                Ok(Some(sheet)) => sheets.push(sheet),
                Ok(None) => skip_reasons.push(format!("{} has no such header", path.display())),
                Err(error) => read_errors.push(format!("{error:#}")),
            }
        }
        if sheets.is_empty() {
            skip_reasons.extend(read_errors);
            continue;
        }
        let best_rank = sheets.iter().map(rank_sheet).max();
        sheets.retain(|sheet| Some(rank_sheet(sheet)) == best_rank);
        let names: Vec<_> = sheets.iter().map(|sheet| sheet.files[0].display().to_string()).collect();
        let collect_rows = |sheet: &CodingSheet| {
            let rows = sheet.entries.iter().map(|entry| {
                (entry.subject, normalize_name(&entry.recording), entry.label.clone(), entry.annotations.clone().ok())
            });
            rows.collect::<Vec<_>>()
        };
        ensure!(
            sheets.iter().all(|other| collect_rows(other) == collect_rows(&sheets[0])),
            "several sheets list different clips, labels or frames; choose one with --annotations:\n  {}",
            names.join("\n  ")
        );
        let mut sheet = sheets.swap_remove(0);
        if names.len() > 1 {
            let alternatives = names[1..].join(", ");
            sheet.diagnostics.push(Diagnostic::note(format!(
                "using {}; --annotations chooses another with the same rows: {alternatives}",
                names[0]
            )));
        }
        sheet.diagnostics.extend(read_errors.into_iter().map(Diagnostic::note));
        return Ok(sheet);
    }
    skip_reasons.sort();
    skip_reasons.dedup();
    let reasons: String = skip_reasons.iter().map(|reason| format!("\n  {reason}")).collect();
    bail!(MissingSheetError(format!(
        "found no coding sheet with {columns} beside or above the frames; name it with --annotations{reasons}"
    )))
}
