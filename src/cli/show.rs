use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

use super::args::{DatasetArgs, DescriptorArgs, FaceArgs, create_annotations, parse_frame};
use super::session::{Session, check_skipped};
use crate::dataset::{Dataset, FrameAnnotations, Layout, Sample};
use crate::io::OutputKind;
use crate::pipeline::pictures::{collect_stage_results, create_thumbnails};
use crate::pipeline::timing::{MissingEnds, TimingPolicy};
use crate::report::{THUMBNAIL_SIZE, render_contact_sheet, render_stages};
use crate::spotting::ApexRule;

const MAX_THUMBNAILS: usize = 5000;
const EXAMPLES: &str = "\
Examples:
  morf show talk.mp4 --onset 120 --apex 131 -o units.png
  morf show CASME2 --clip sub01/EP02_01f -o stages.png
  morf show CASME2 -o crops.png";

/// Render one clip's action units and each preceding stage, or every clip's crop on a contact sheet
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A video, a directory of frames, a manifest or a dataset
    #[arg(value_name = "INPUT")]
    path: PathBuf,
    /// The clip of a manifest or a dataset, as subject/clip; without it, a contact sheet
    #[arg(long, value_name = "NAME")]
    clip: Option<String>,
    /// The frame in which the expression starts; a video's first is 1 [default: as annotated, or estimated]
    #[arg(long, value_name = "FRAME", value_parser = parse_frame)]
    onset: Option<u64>,
    /// The frame in which it peaks, or `auto` to estimate that for every clip [default: as annotated, or estimated]
    #[arg(long, value_name = "FRAME_OR_RULE", value_parser = parse_apex)]
    apex: Option<ApexArg>,
    /// The frame in which it ends
    #[arg(long, value_name = "FRAME", value_parser = parse_frame)]
    offset: Option<u64>,
    /// The output image
    #[arg(short, long, value_name = "FILE.png")]
    output: PathBuf,
    /// Exit with 0 even if some clips can't be processed
    #[arg(long)]
    skip_bad: bool,
    #[command(flatten)]
    dataset: DatasetArgs,
    #[command(flatten)]
    face: FaceArgs,
    #[command(flatten)]
    descriptor: DescriptorArgs,
}

#[derive(Clone, Copy)]
enum ApexArg {
    Frame(u64),
    Rule(ApexRule),
}

fn parse_apex(text: &str) -> Result<ApexArg, &'static str> {
    parse_frame(text)
        .ok()
        .map(ApexArg::Frame)
        .or(ApexRule::from_str(text, true).ok().map(ApexArg::Rule))
        .ok_or("expected a frame number, `annotated`, `auto` or `peak`")
}

pub(crate) fn run(args: &Args, session: &mut Session) -> Result<()> {
    let mut config = session.load_config(&args.dataset)?;
    args.descriptor.apply_to_config(&mut config)?;
    args.face.apply_to_config(&mut config)?;
    let mut apex = None;
    match args.apex {
        Some(ApexArg::Frame(frame)) => apex = Some(frame),
        Some(ApexArg::Rule(rule)) => config.apex = Some(rule),
        None => {}
    }
    let overrides = create_annotations([args.onset, apex, args.offset])?;
    let is_standalone = Dataset::is_standalone_recording(&args.path, &config.dataset);
    let dataset = if is_standalone {
        session.open_recordings(&args.path, &config.dataset)
    } else {
        session.open_dataset(&args.path, &config.dataset)
    }?;
    let settings = config.resolve_extraction(dataset.layout)?;
    let output = session.outputs.reserve(&args.output, OutputKind::IMAGE)?;

    if is_standalone || args.clip.is_some() || overrides != FrameAnnotations::default() {
        let sample = match (&args.clip, &dataset.samples[..]) {
            (Some(name), _) => dataset.find_sample(name)?,
            (None, [sample]) => sample,
            (None, _) => bail!("frames are for one clip: name it with --clip"),
        };
        let sample = Sample { annotations: overrides.or(&sample.annotations), ..sample.clone() };
        let missing_ends =
            if dataset.layout == Layout::RECORDING { MissingEnds::Estimated } else { MissingEnds::WholeClip };
        let morf =
            config.descriptor_names().contains(&"morf").then(|| config.morf_settings().cloned().unwrap_or_default());
        let batch = collect_stage_results(
            &sample,
            settings.face,
            TimingPolicy { apex: settings.apex, missing_ends },
            morf.as_ref(),
            &session.runner,
        )?;
        batch.results.iter().try_for_each(|stages| output.write_all(render_stages(stages)?))?;
        return check_skipped(&batch.skipped, batch.results.len(), args.skip_bad, None, "clip");
    }
    ensure!(dataset.samples.len() <= MAX_THUMBNAILS, "a contact sheet holds up to {MAX_THUMBNAILS} clips");
    let batch = create_thumbnails(&dataset, &settings, THUMBNAIL_SIZE, &session.runner)?;
    let tiles = dataset.samples.iter().enumerate().map(|(index, Sample { id, .. })| {
        (
            [id.subject.as_str(), &id.clip],
            batch.indices.binary_search(&index).ok().map(|position| &batch.results[position]),
        )
    });
    let sheet = render_contact_sheet(&tiles.collect::<Vec<_>>())?;
    let outcome = check_skipped(&batch.skipped, batch.results.len(), args.skip_bad, None, "clip");
    session.write_result(output, outcome.is_err(), |output| output.write_all(sheet))?;
    outcome
}
