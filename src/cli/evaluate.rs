use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::console::{format_document, print, print_json};
use super::inputs::ScoringArgs;
use super::session::Session;
use crate::evaluation::{
    self, ClassEvaluation, Pool, Protocol, Target, UnitEvaluation, evaluate_classes, evaluate_units,
};
use crate::export::predictions::{self, PREDICTIONS};
use crate::features::SkippedClip;
use crate::io::join_errors;
use crate::report::{self, Report};

const EXAMPLES: &str = "\
Examples:
  morf evaluate --loso features.csv
  morf evaluate --loso CASME2 --config casme2 --report report.html
  morf evaluate --loso CASME2 SMIC_all_raw SAMM --task megc2019
  morf evaluate CASME2 --test SAMM --task megc2019
  morf evaluate --lodo CASME2 SAMM MMEW --target units --config refined";

/// Score the classifier on held-out subjects
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Feature files, shards of one, or datasets
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// Leave one subject out, choosing C inside each fold; the default unless --test is given
    #[arg(long, conflicts_with = "test")]
    loso: bool,
    /// Leave one dataset out at a time instead; with --target units and its six datasets, that is CD6ME
    #[arg(long, conflicts_with_all = ["test", "loso"])]
    lodo: bool,
    /// Train on the inputs, and score these instead
    #[arg(long, value_name = "OTHER", num_args = 1..)]
    test: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print the tables as LaTeX
    #[arg(long, conflicts_with = "json")]
    latex: bool,
    /// Write each clip's prediction and scores
    #[arg(long, value_name = "FILE.csv")]
    predictions: Option<PathBuf>,
    /// Write a self-contained page, with its plots also as SVG files beside it
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    scoring: ScoringArgs,
}

#[derive(Serialize)]
struct EvaluationJson<'a> {
    morf: &'a str,
    /// Whether the settings were chosen by their score on this data.
    optimistic: bool,
    #[serde(rename = "left_out")]
    skipped: Vec<&'a SkippedClip>,
    target: Target,
    classifier: &'a evaluation::Hyperparameters,
    #[serde(flatten)]
    result: &'a EvaluationResult,
}

#[derive(Serialize)]
#[serde(untagged)]
enum EvaluationResult {
    Classes(Box<ClassEvaluation>),
    Units(Box<UnitEvaluation>),
}

pub(crate) fn run(args: &Args, session: &mut Session) -> Result<()> {
    let (config, target) = (args.scoring.load_config(session)?, args.scoring.target());
    let (inputs, test) = (
        args.scoring.open_inputs(&args.inputs, &config, session)?,
        args.scoring.open_inputs(&args.test, &config, session)?,
    );
    let output = session.outputs.reserve_optional(&args.predictions, PREDICTIONS)?;
    let html_report = args.report.as_deref().map(|path| Report::reserve(path, &session.outputs)).transpose()?;

    let pool = args.scoring.load_pool(inputs, &config, session)?;
    let mut test = (!test.is_empty()).then(|| args.scoring.load_pool(test, &config, session)).transpose()?;
    test.iter_mut().try_for_each(|test| pool.align_test_set(test))?;
    let protocol = test.as_ref().map_or(if args.lodo { Protocol::Lodo } else { Protocol::Loso }, Protocol::Test);
    let (pools, progress): (Vec<&Pool>, _) = ([&pool].into_iter().chain(&test).collect(), &*session.console);
    let classifier = args.scoring.resolve_classifier(&config, &pool.columns)?;
    let result = match args.scoring.select_units(&pool)? {
        None => EvaluationResult::Classes(evaluate_classes(&pool, protocol, &classifier, progress)?.into()),
        Some(units) => EvaluationResult::Units(evaluate_units(&pool, protocol, &units, &classifier, progress)?.into()),
    };
    let (mut document, classes, predictions) = match &result {
        EvaluationResult::Classes(result) => {
            (report::build_class_report(result)?, result.summary.classes.clone(), &result.predictions)
        }
        EvaluationResult::Units(result) => {
            let units = result.summary.units.keys().map(u8::to_string).collect();
            (report::build_unit_report(result), units, &result.predictions)
        }
    };
    let text = format_document(&document, args.latex);

    let mut results = Vec::new();
    if let Some(output) = output {
        let rows =
            predictions.iter().map(|held_out| (held_out.id.clone(), &*held_out.label, &held_out.prediction, None));
        results.push(output.write(|file| predictions::write_csv(&classes, target, rows, file)));
    }
    if let Some(html_report) = html_report {
        let sources: Vec<_> = pools.iter().flat_map(|pool| pool.sources.clone()).collect();
        let commands: Vec<_> =
            pools.iter().flat_map(|pool| &pool.metadata).filter_map(|metadata| metadata.command.clone()).collect();
        let mut settings =
            pool.metadata.first().map(|metadata| config.with_extraction(&metadata.settings)).unwrap_or_default();
        settings.classifier = Some(classifier.clone());
        session.add_provenance(&mut document, &sources, &commands, &settings.to_toml()?);
        results.push(html_report.write("morf evaluate", &document, &session.outputs));
    }
    let json = EvaluationJson {
        morf: crate::VERSION,
        optimistic: protocol.test_pool(&pool).selection_bias_warning().is_some(),
        skipped: pools.iter().flat_map(|pool| &pool.skipped).collect(),
        target,
        classifier: &classifier,
        result: &result,
    };
    results.push(if args.json { print_json(&json) } else { print(text) });
    join_errors(results)
}
