//! Evaluates prediction files from any program on the same clips.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::labels::check_class_count;
use super::{Comparison, CountTable, Target, TrainingOverlap};
use crate::dataset::{ClipId, Diagnostic, Facs, normalize_name};
use crate::formatting::format_count;
use crate::io::{Sheet, SheetLimits, SheetRow, normalize_header};
use crate::progress::Observer;

const LIMITS: SheetLimits = SheetLimits { max_file_mib: 256, max_rows: 100_000, max_cells: 20_000_000 };

struct PredictionRow {
    id: ClipId,
    /// One class, or any number of units.
    true_labels: BTreeSet<String>,
    predicted: BTreeSet<String>,
}

struct PredictionFile {
    name: String,
    clips: Vec<PredictionRow>,
    /// The number of rows that were skipped because their clips have no annotated action units.
    uncoded_count: usize,
    overlap: TrainingOverlap,
}

pub(crate) struct FileComparison {
    pub comparison: Comparison,
    pub target: Target,
    pub warnings: Vec<String>,
}

/// Without a `target`, columns named `score_au1` and so on select `Target::Units`.
pub(crate) fn compare_prediction_files(
    paths: &[PathBuf],
    target: Option<Target>,
    observer: &dyn Observer,
) -> Result<FileComparison> {
    let sheets = paths.iter().map(|path| read_sheet(path)).collect::<Result<Vec<_>>>()?;
    let scored_unit_sets: Vec<BTreeSet<String>> =
        sheets.iter().map(list_scored_units).filter(|units| !units.is_empty()).collect();
    if target.is_none() && scored_unit_sets.is_empty() {
        paths.iter().zip(&sheets).try_for_each(|(path, sheet)| require_class_labels(path, sheet))?;
    }
    let target = target.unwrap_or(if scored_unit_sets.is_empty() { Target::Classes } else { Target::Units });
    let read_file = |(path, sheet): (&PathBuf, &Sheet)| {
        PredictionFile::read(path, sheet, target).with_context(|| format!("can't use {}", path.display()))
    };
    let mut files = paths.iter().zip(&sheets).map(read_file).collect::<Result<Vec<_>>>()?;
    let mut warnings = list_warnings(&files);
    if target == Target::Units {
        warnings.extend(retain_common_units(&mut files, &scored_unit_sets));
    }
    fill_missing_datasets(&mut files);
    files.iter_mut().try_for_each(PredictionFile::sort_clips)?;
    files[1..].iter().try_for_each(|file| require_same_clips(&files[0], file))?;

    let all_true_labels = files[0].clips.iter().flat_map(|clip| &clip.true_labels);
    let labels: BTreeSet<_> = all_true_labels.clone().collect();
    for file in files.iter().filter(|_| target == Target::Classes) {
        let unknown: BTreeSet<_> =
            file.clips.iter().flat_map(|clip| &clip.predicted).filter(|class| !labels.contains(class)).collect();
        for class in unknown {
            let message =
                format!("{} predicts `{class}`, which is no clip's label, so it counts as an error", file.name);
            observer.report_diagnostic(&Diagnostic::warning(message));
        }
    }
    // A unit that is in no label is not scored.
    let predicted_classes = files
        .iter()
        .flat_map(|file| &file.clips)
        .flat_map(|clip| &clip.predicted)
        .filter(|_| target == Target::Classes);
    let classes: Vec<&String> = all_true_labels.chain(predicted_classes).collect::<BTreeSet<_>>().into_iter().collect();
    ensure!(!classes.is_empty(), "no label holds an action unit");
    check_class_count(classes.len())?;
    let to_class_indices =
        |names: &BTreeSet<String>| Vec::from_iter(names.iter().filter_map(|name| classes.binary_search(&name).ok()));
    let count_by_subject = |file: &PredictionFile| {
        let subjects = file.clips.chunk_by(|lhs, rhs| lhs.id.person_key() == rhs.id.person_key());
        let counts = subjects.map(|clips| {
            CountTable::new(
                classes.len(),
                clips.iter().map(|clip| (to_class_indices(&clip.true_labels), to_class_indices(&clip.predicted))),
            )
        });
        (file.name.clone(), counts.collect())
    };
    let comparison = Comparison::new(files[0].clips.len(), &files.iter().map(count_by_subject).collect::<Vec<_>>());
    Ok(FileComparison { comparison, target, warnings })
}

/// Labels such as `1+2` may be classes or sets of action units, so they need an explicit `--target`.
fn require_class_labels(path: &Path, sheet: &Sheet) -> Result<()> {
    let is_coding = |cell: &&str| {
        cell.contains('+') && cell.split('+').all(|part| part.contains(|character: char| character.is_ascii_digit()))
    };
    let label_column = sheet.find_column(&["label"])?;
    match sheet.rows.iter().map(|row| row.text(label_column)).find(is_coding) {
        Some(label) => bail!(
            "the label `{label}` in {} looks like action units: give --target units or --target classes",
            path.display()
        ),
        None => Ok(()),
    }
}

/// The action units that a file has scores for.
fn list_scored_units(sheet: &Sheet) -> BTreeSet<String> {
    let parse_unit =
        |name: &String| Some(normalize_header(name).strip_prefix("scoreau")?.parse::<u8>().ok()?.to_string());
    sheet.header.iter().filter_map(parse_unit).collect()
}

/// Keeps the units that are in all of `scored_unit_sets`. Returns a warning if an annotated unit is removed.
fn retain_common_units(files: &mut [PredictionFile], scored_unit_sets: &[BTreeSet<String>]) -> Option<String> {
    let is_common = |unit: &String| scored_unit_sets.iter().all(|units| units.contains(unit));
    let mut unknown = BTreeSet::new();
    for PredictionRow { true_labels, predicted, .. } in files.iter_mut().flat_map(|file| &mut file.clips) {
        unknown.extend(true_labels.extract_if(.., |unit| !is_common(unit)));
        predicted.retain(is_common);
    }
    let names = Vec::from_iter(unknown).join(", ");
    (!names.is_empty()).then(|| format!("Units that not every method has scores for are left out: {names}."))
}

fn list_warnings(files: &[PredictionFile]) -> Vec<String> {
    let mut warnings = Vec::new();
    for PredictionFile { name, uncoded_count, overlap, .. } in files {
        if *uncoded_count > 0 {
            warnings.push(format!(
                "{name}: left out {} whose action units were not coded.",
                format_count(*uncoded_count, "clip")
            ));
        }
        if *overlap == TrainingOverlap::Unchecked {
            warnings.push(format!("{name}: {}", TrainingOverlap::UNCHECKED_WARNING));
        }
    }
    warnings
}

fn read_sheet(path: &Path) -> Result<Sheet> {
    let sheets = Sheet::read(path, LIMITS, &[&["subject"], &["clip"], &["label"], &["predicted", "prediction"]])?;
    sheets.into_iter().next().with_context(|| {
        let path = path.display();
        format!(
            "{path} has no header with `subject`, `clip`, `label` and `predicted`, as `evaluate --predictions` \
             writes; to score spotted events, name their annotations with --against"
        )
    })
}

impl PredictionFile {
    fn read(path: &Path, sheet: &Sheet, target: Target) -> Result<Self> {
        let [dataset, subject, clip, label] =
            ["dataset", "subject", "clip", "label"].map(|key| sheet.find_column(&[key]));
        let (dataset, subject, clip, label, predicted) =
            (dataset?, subject?, clip?, label?, sheet.find_column(&["predicted", "prediction"])?);

        let trained_on = sheet.find_column(&["trainedon"])?;
        let parse_overlap = |row: &SheetRow| TrainingOverlap::from_cell(row.text(trained_on));
        let parse_id = |row: &SheetRow| ClipId::new(row.text(dataset), row.text(subject), row.text(clip));
        let overlapping = sheet
            .rows
            .iter()
            .filter(|row| parse_overlap(row) == TrainingOverlap::Seen)
            .map(|row| parse_id(row).to_string());
        let overlapping: Vec<_> = overlapping.collect();
        ensure!(overlapping.is_empty(), "{}", TrainingOverlap::format_error(&overlapping));
        ensure!(
            sheet.rows.iter().all(|row| parse_overlap(row) != TrainingOverlap::Unnamed),
            TrainingOverlap::UNNAMED_ERROR
        );
        let parse_row = |row: &SheetRow| -> Result<Option<PredictionRow>> {
            let require_cell =
                |column, name: &str| row.value(column).with_context(|| format!("row {} has no {name}", row.number));
            // `None` for a cell that is no coding, such as `?`.
            let parse_labels = |column, name: &str| -> Result<Option<BTreeSet<String>>> {
                if target == Target::Classes {
                    return Ok(Some([normalize_name(require_cell(column, name)?)].into()));
                }
                let units = row.checked_value(column, name).with_context(|| format!("row {}", row.number))?;
                let units = units.map_or(Some(Facs::default()), Facs::parse);
                Ok(units.map(|units| units.active.iter().map(u8::to_string).collect()))
            };
            require_cell(subject, "subject").and(require_cell(clip, "clip"))?;
            let Some(true_labels) = parse_labels(label, "label")? else { return Ok(None) };
            let predicted = parse_labels(predicted, "prediction")?.with_context(|| {
                format!("row {}: the prediction `{}` holds no action units", row.number, row.text(predicted))
            })?;
            Ok(Some(PredictionRow { id: parse_id(row), true_labels, predicted }))
        };
        let clips: Vec<PredictionRow> =
            sheet.rows.iter().filter_map(|row| parse_row(row).transpose()).collect::<Result<_>>()?;
        ensure!(!clips.is_empty(), "it has no row with a label");
        let labels: BTreeSet<_> = clips.iter().flat_map(|clip| &clip.true_labels).collect();
        ensure!(
            target == Target::Units
                || clips.iter().flat_map(|clip| &clip.predicted).any(|class| labels.contains(class)),
            "none of its predictions is one of its labels; name the classes alike in both columns"
        );
        let overlap = sheet.rows.iter().map(parse_overlap).max().unwrap_or(TrainingOverlap::Unseen);
        Ok(Self { name: path.display().to_string(), uncoded_count: sheet.rows.len() - clips.len(), clips, overlap })
    }

    /// By subject, and then by clip.
    fn sort_clips(&mut self) -> Result<()> {
        self.clips.sort_by_cached_key(|clip| (clip.id.person_key(), clip.id.key()));
        match self.clips.windows(2).find(|pair| pair[0].id.key() == pair[1].id.key()) {
            Some(pair) => bail!("{} has the clip {} twice", self.name, pair[0].id),
            None => Ok(()),
        }
    }
}

/// Copies each clip's dataset from the files that have a `dataset` column to those that don't.
fn fill_missing_datasets(files: &mut [PredictionFile]) {
    let named = files.iter().flat_map(|file| &file.clips).filter(|clip| clip.id.has_named_dataset());
    let dataset_by_clip: BTreeMap<_, _> = named.map(|clip| (clip.id.key(), clip.id.dataset.clone())).collect();
    let datasets: BTreeSet<&String> = dataset_by_clip.values().collect();
    for PredictionRow { id, .. } in
        files.iter_mut().flat_map(|file| &mut file.clips).filter(|clip| !clip.id.has_named_dataset())
    {
        let mut matches = datasets
            .iter()
            .map(|dataset| ClipId::new(dataset, &id.subject, &id.clip))
            .filter(|id| dataset_by_clip.contains_key(&id.key()));
        if let (Some(unique), None) = (matches.next(), matches.next()) {
            *id = unique;
        }
    }
}

fn require_same_clips(first: &PredictionFile, other: &PredictionFile) -> Result<()> {
    for (reference, candidate) in [(first, other), (other, first)] {
        let keys: BTreeSet<_> = candidate.clips.iter().map(|clip| clip.id.key()).collect();
        let missing: Vec<_> = reference.clips.iter().filter(|clip| !keys.contains(&clip.id.key())).collect();
        if let Some(clip) = missing.first() {
            bail!(
                "the files cover different clips: {} lacks {} of those in {}, such as {}",
                candidate.name,
                missing.len(),
                reference.name,
                clip.id
            );
        }
    }
    for (lhs, rhs) in first.clips.iter().zip(&other.clips) {
        let [lhs_label, rhs_label] = [lhs, rhs].map(|clip| Vec::from_iter(clip.true_labels.iter().cloned()).join("+"));
        ensure!(
            lhs_label == rhs_label,
            "the label of {} is `{lhs_label}` in {} and `{rhs_label}` in {}",
            lhs.id,
            first.name,
            other.name
        );
    }
    Ok(())
}
