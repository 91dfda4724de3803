use std::path::PathBuf;

use anyhow::Result;

use super::console::print;
use super::inputs::ScoringArgs;
use super::session::Session;
use crate::evaluation::{Model, Target};
use crate::report::Document;
use crate::report::predictions::add_model_metrics;

/// Fit a classifier on every clip, choosing C across subjects, and save it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  morf train CASME2 --config refined -o model.json\n  morf train features.csv -o model.json"
)]
pub(crate) struct Args {
    /// Feature files or datasets
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// The model file
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    #[command(flatten)]
    scoring: ScoringArgs,
}

pub(crate) fn run(args: &Args, session: &mut Session) -> Result<()> {
    let config = args.scoring.load_config(session)?;
    let inputs = args.scoring.open_inputs(&args.inputs, &config, session)?;
    let output = session.outputs.reserve(&args.output, Model::KIND)?;
    let pool = args.scoring.load_pool(inputs, &config, session)?;
    let classifier = args.scoring.resolve_classifier(&config, &pool.columns)?;
    let model = Model::train(&pool, args.scoring.select_units(&pool)?.as_deref(), &classifier, &*session.console)?;
    model.save(&output)?;

    let target_description =
        if model.target == Target::Units { "action units".into() } else { format!("C = {}, classes", model.svm.cost) };
    let mut document = Document::default();
    document.add_text(format!(
        "Wrote {}: {} clips of {} subjects, {target_description} {}.",
        args.output.display(),
        model.loso.samples,
        model.loso.subjects,
        model.svm.classes.join(", ")
    ));
    add_model_metrics(&mut document, &model);
    print(document)
}
