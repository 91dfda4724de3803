use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::args::{DatasetArgs, ExtractionArgs};
use super::session::{Session, check_skipped, warn_partial_output};
use crate::export::clip_files::{ClipExports, ExportOptions};
use crate::features::{FeatureFile, Shard};
use crate::formatting::format_count;
use crate::io::commit;
use crate::pipeline::{ExtractOptions, extract};

const EXAMPLES: &str = "\
Examples:
  morf extract CASME2 -o features.csv
  morf extract CASME2 --levels 2,3 --amplify 5 -o features.csv
  morf extract clips.csv --config refined -o features.csv
  morf extract SAMM --shard 3/8 -o part3.csv";

/// Write one row of features for each clip
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Any directory of a published dataset, or a manifest of your own clips
    #[arg(value_name = "DATASET")]
    path: PathBuf,
    /// The feature file; its settings go beside it, in FEATURES.csv.json
    #[arg(short, long, value_name = "FEATURES.csv")]
    output: PathBuf,
    /// Also write each clip's aligned onset and apex as PNG files, with an index.csv
    #[arg(long, value_name = "DIR")]
    save_crops: Option<PathBuf>,
    /// With --save-crops, write every frame from the onset to the offset
    #[arg(long, requires = "save_crops")]
    all_frames: bool,
    /// Also write each clip's motion field as a .npy file, with an index.csv
    #[arg(long, value_name = "DIR")]
    save_motion: Option<PathBuf>,
    /// Process only shard K of N, counting from 1; evaluate joins the shards
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Exit with 0 even if some clips can't be processed
    #[arg(long)]
    skip_bad: bool,
    #[command(flatten)]
    dataset: DatasetArgs,
    #[command(flatten)]
    extraction: ExtractionArgs,
}

pub(crate) fn run(args: &Args, session: &mut Session) -> Result<()> {
    let mut config = session.load_config(&args.dataset)?;
    args.extraction.apply_to_config(&mut config)?;
    ensure!(
        args.save_motion.is_none()
            || config.descriptor_names().iter().any(|name| !["lbp-top", "shape", "texture"].contains(name)),
        "--save-motion needs a descriptor that measures motion, and lbp-top, shape and texture don't"
    );
    let dataset = session.open_dataset(&args.path, &config.dataset)?;
    let settings = config.resolve_extraction(dataset.layout)?;
    let file = FeatureFile::reserve(&args.output, &session.outputs)?;
    session.open_checkpoint(&args.output, args.shard)?;
    let export_options = ExportOptions {
        motion_directory: args.save_motion.clone(),
        crop_directory: args.save_crops.clone(),
        all_frames: args.all_frames,
    };
    let exports = ClipExports::reserve(export_options, &dataset, args.shard, &session.outputs)?;

    let create_exporter = |id: &_, span| exports.create_exporter(id, span);
    let create_exporter = exports.is_requested().then_some(&create_exporter as _);
    let mut table = extract(
        &dataset,
        &settings,
        ExtractOptions { shard: args.shard, create_exporter, with_coding: false },
        &session.runner,
    )?;
    let mut skipped = Vec::new();
    if let Some(metadata) = &mut table.metadata {
        (metadata.selected_on, metadata.command) = (config.selected_on, Some(session.command_line.clone()));
        skipped.clone_from(&metadata.skipped);
    }
    let (clip_count, feature_count) = table.values.dim();
    let outcome = check_skipped(&skipped, clip_count, args.skip_bad, args.shard, "clip");
    // A shard without any valid clip still writes its metadata, which joining the shards requires.
    if clip_count == 0 && args.shard.is_none() {
        return outcome;
    }
    if outcome.is_err()
        && let Some(partial_file) = file.reserve_partial(clip_count, &session.outputs)?
    {
        commit(partial_file.stage(&table)?)?;
        warn_partial_output(&args.output, partial_file.path());
        return outcome;
    }
    exports.finish(&table.rows, file.stage(&table)?)?;
    file.remove_partial(&session.outputs)?;
    let (clips, features) = (format_count(clip_count, "clip"), format_count(feature_count, "feature"));
    session.console.print_info(format!("wrote {}: {clips}, {features}", args.output.display()));
    outcome
}
