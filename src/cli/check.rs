use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::args::DatasetArgs;
use super::console::{print, print_json};
use super::session::Session;
use crate::dataset::{Dataset, Sample, Severity};
use crate::formatting::format_count;
use crate::pipeline::check::collect_diagnostics;
use crate::pipeline::timing::convert_times_to_frames;
use crate::report::{Document, Table};

/// Summarise and validate a dataset, without decoding a frame
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  morf check CASME2\n  morf check SMIC_all_raw --camera nir\n  morf check clips.csv --json"
)]
pub(crate) struct Args {
    /// Any directory of a published dataset, or a manifest of your own clips
    #[arg(value_name = "DATASET")]
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    dataset: DatasetArgs,
}

pub(crate) fn run(args: &Args, session: &mut Session) -> Result<()> {
    let dataset =
        convert_times_to_frames(Dataset::open(&args.path, &session.load_config(&args.dataset)?.dataset)?, None);
    let diagnostics = collect_diagnostics(&dataset);
    let mut counts_by_class = BTreeMap::<&str, usize>::new();
    let mut subjects = BTreeMap::<_, Vec<&Sample>>::new();
    for sample in &dataset.samples {
        *counts_by_class.entry(&sample.label).or_default() += 1;
        subjects.entry(sample.id.person_key()).or_default().push(sample);
    }
    let subjects: Vec<_> = subjects.into_values().collect();

    if args.json {
        let counts_by_subject: BTreeMap<_, _> =
            subjects.iter().map(|clips| (&clips[0].id.subject, clips.len())).collect();
        print_json(&json!({
            "layout": dataset.layout.name,
            "root": dataset.root.to_string_lossy(),
            "sheet": dataset.sheets.first().map(|sheet| sheet.to_string_lossy()),
            "task": dataset.task,
            "samples": dataset.samples.len(),
            "subjects": subjects.len(),
            "classes": counts_by_class,
            "by_subject": counts_by_subject,
            "outside_task": dataset.count_excluded_by_label(),
            "problems": diagnostics,
        }))?;
    } else {
        let names = counts_by_class.keys().map(|class| if class.is_empty() { "(no label)" } else { class });
        let mut table = Table::new(["subject"].into_iter().chain(names).chain(["all"]), 1);
        let mut add_row = |name: &str, clips: &[&Sample]| {
            let class_counts =
                counts_by_class.keys().map(|class| clips.iter().filter(|clip| clip.label == *class).count());
            table.add_row(
                [name.to_owned()].into_iter().chain(class_counts.chain([clips.len()]).map(|count| count.to_string())),
            );
        };
        subjects.iter().for_each(|clips| add_row(&clips[0].id.subject, clips));
        add_row("all", &subjects.concat());
        let mut document = Document::default();
        document.add_text(dataset.to_string());
        document.add_table(table);
        let lines: Vec<_> = diagnostics.iter().map(ToString::to_string).collect();
        document.add_text(if lines.is_empty() { "No problems.".into() } else { lines.join("\n") });
        print(document)?;
    }
    let error_count = diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error).count();
    ensure!(error_count == 0, "{error_count} of {} can't be used", format_count(dataset.samples.len(), "clip"));
    Ok(())
}
