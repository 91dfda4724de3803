use anyhow::Result;

use super::console::{format_document, print};
use super::session::Session;
use super::sweep::StudyArgs;
use crate::evaluation::{Target, format_skipped_warning, require_complete_data};
use crate::features::SkippedClip;
use crate::io::join_errors;
use crate::report::{Document, add_comparison, add_paper_tables, add_study_metrics};
use crate::study::compare::{compare_descriptors, extract_all_descriptors};
use crate::study::paper::{self, PUBLISHED};

const EXAMPLES: &str = "\
By default it tries levels 2, 3, 4, 2+3, 3+4 and 2+3+4, amplified by 0, 5 and 10: 6,174 settings. Run it again to resume.

Examples:
  morf reproduce CASME2 -o paper
  morf reproduce SMIC-E --grid 8x8 --bins 6,7 -o quick";

/// Reproduce the paper's tables and figures from your copy of the data, and compare other methods
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Print the tables as LaTeX
    #[arg(long)]
    latex: bool,
    #[command(flatten)]
    study: StudyArgs,
}

pub(crate) fn run(args: &Args, session: &mut Session) -> Result<()> {
    let mut sweep = args.study.run_sweep(paper::build_table_ranges(), session)?;
    let features = extract_all_descriptors(&sweep.dataset, &sweep.settings, &session.runner)?;
    let skipped = features.metadata.as_ref().map_or(&[][..], |metadata| &metadata.skipped);
    require_complete_data(skipped.iter().map(SkippedClip::to_string).collect(), args.study.skip_bad)?;
    let methods =
        compare_descriptors(&features, &sweep.config.classifier.clone().unwrap_or_default(), &*session.console)?;

    let published = PUBLISHED.iter().find(|results| results.dataset == sweep.dataset.samples[0].id.dataset);
    sweep
        .warnings
        .splice(..0, paper::list_comparability_warnings(&sweep.dataset, &sweep.study, &sweep.ranges, published));
    let selection = sweep.study.select(|_| true);
    let mut document = Document::default();
    sweep.warnings.iter().for_each(|warning| document.add_warning(warning));
    add_paper_tables(
        &mut document,
        &sweep.study,
        &sweep.ranges,
        &published.map_or(Vec::from_iter(&PUBLISHED), |published| vec![published]),
    );
    document.add_heading("Other methods at their defaults, on the same crops, folds and classifier");
    add_comparison(&mut document, &methods, Target::Classes);
    format_skipped_warning(skipped)
        .into_iter()
        .filter(|warning| !sweep.warnings.contains(warning))
        .for_each(|warning| document.add_warning(warning));
    document.add_heading("All settings together");
    add_study_metrics(&mut document, &sweep.study, &selection);
    let text = format_document(&document, args.latex);
    join_errors([sweep.write("morf reproduce", document, &selection, published, Some(&methods), session), print(text)])
}
