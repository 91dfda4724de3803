use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::args::{ClassifierArgs, ClipArgs, DatasetArgs};
use super::console::print;
use super::ranges::RangeArgs;
use super::session::Session;
use crate::config::Config;
use crate::dataset::Dataset;
use crate::descriptor::Descriptor;
use crate::evaluation::{
    Comparison, Target, format_selection_bias_warning, format_skipped_warning, list_selection_keys,
    require_complete_data,
};
use crate::features::{self, SkippedClip};
use crate::io::{Output, OutputKind, join_errors};
use crate::pipeline::check::require_scorable;
use crate::report::{Document, Report, add_study_figures, add_study_metrics};
use crate::study::paper::{self, PublishedResults};
use crate::study::{self, ModelSelection, Study, SweepRanges, VoteCache};

const EXAMPLES: &str = "\
By default it tries the paper's 1,029 settings: levels 2, 3 and 4, unamplified. Run it again to resume.

Examples:
  morf sweep CASME2 -o study
  morf sweep CASME2 --levels 2,2+3 --amplify 0,5 --gx 7-9 --gy 8-10 --bins 6,7 -o study";

const OUTPUT_FILES: [(&str, OutputKind); 3] = [
    ("results.csv", OutputKind::csv("a sweep's results")),
    ("summary.json", OutputKind::json("a sweep's summary")),
    ("best.toml", OutputKind::new("a sweep's best setting", &["toml"])),
];

/// Score ranges of descriptor settings, both as published and without leaking the test subjects
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    study: StudyArgs,
}

#[derive(clap::Args)]
pub(crate) struct StudyArgs {
    /// Any directory of a published dataset, or a manifest of your own clips
    #[arg(value_name = "DATASET")]
    path: PathBuf,
    /// The directory for results.csv, summary.json, best.toml, report.html and the plots
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Skip the clips that can't be processed, and list them
    #[arg(long)]
    pub skip_bad: bool,
    #[command(flatten)]
    ranges: RangeArgs,
    #[command(flatten)]
    dataset: DatasetArgs,
    #[command(flatten)]
    clip: ClipArgs,
    #[command(flatten)]
    classifier: ClassifierArgs,
}

/// A completed sweep, with its reserved outputs.
pub(crate) struct CompletedSweep {
    pub config: Config,
    pub dataset: Dataset,
    pub settings: features::Extraction,
    pub ranges: SweepRanges,
    pub study: Study,
    pub warnings: Vec<String>,
    skipped: Vec<SkippedClip>,
    /// results.csv, summary.json and best.toml.
    files: [Output; 3],
    report: Report,
}

pub(crate) fn run(args: &Args, session: &mut Session) -> Result<()> {
    let sweep = args.study.run_sweep(paper::build_figure_ranges(), session)?;
    let selection = sweep.study.select(|_| true);
    let mut document = Document::default();
    add_study_metrics(&mut document, &sweep.study, &selection);
    sweep.warnings.iter().for_each(|warning| document.add_warning(warning));
    let text = document.to_string();
    join_errors([sweep.write("morf sweep", document, &selection, None, None, session), print(text)])
}

impl StudyArgs {
    pub(crate) fn run_sweep(&self, mut defaults: SweepRanges, session: &mut Session) -> Result<CompletedSweep> {
        let mut config = session.load_config(&self.dataset)?;
        self.clip.apply_to_config(&mut config)?;
        let classifier = self.classifier.override_hyperparameters(config.classifier.clone().unwrap_or_default())?;
        config.classifier = Some(classifier.clone());
        ensure!(
            config.descriptor_names() == ["morf"],
            "the ranges are settings of the morf descriptor, and this config names another"
        );
        if let Some(morf) = config.morf_settings() {
            ensure!(
                !morf.mirror && morf.power == 1.0,
                "a sweep is of the paper's descriptor, which has no mirror and no power"
            );
            (defaults.level_sets, defaults.amplifications) = (vec![morf.levels.clone()], vec![morf.amplify]);
        }
        let ranges = self.ranges.resolve(defaults);
        let dataset = session.open_dataset(&self.path, &config.dataset)?;
        require_scorable(&dataset, Target::Classes, self.skip_bad)?;
        let settings = features::Extraction {
            face: config.resolve_framing(dataset.layout),
            apex: config.apex.unwrap_or_default(),
            descriptors: Vec::new(),
        };
        ranges.check(settings.face.size)?;
        let [results, summary, best] =
            OUTPUT_FILES.map(|(name, kind)| session.outputs.reserve(&self.output.join(name), kind));
        let files = [results?, summary?, best?];
        let journal = session.outputs.open_log(&self.output.join("progress.jsonl"))?;
        let report = Report::reserve(&self.output.join("report.html"), &session.outputs)?;

        let vote_cache = VoteCache::extract(&dataset, &settings, &ranges, &session.runner)?;
        require_complete_data(vote_cache.skipped.iter().map(SkippedClip::to_string).collect(), self.skip_bad)?;
        let study = study::run_sweep(&vote_cache, &ranges, &classifier, journal, &*session.console)?;
        let warnings = [
            format_selection_bias_warning(&config.selected_on, &vote_cache.rows),
            format_skipped_warning(&vote_cache.skipped),
            study.convergence_warning(),
        ];
        let warnings = warnings.into_iter().flatten().collect();
        config.selected_on.extend(list_selection_keys(&vote_cache.rows));
        config.selected_on.sort();
        config.selected_on.dedup();
        let skipped = vote_cache.skipped;
        Ok(CompletedSweep { config, dataset, settings, ranges, study, warnings, skipped, files, report })
    }
}

impl CompletedSweep {
    /// Writes the files, with the figures added to the document.
    pub(crate) fn write(
        &self,
        title: &str,
        mut document: Document,
        selection: &ModelSelection,
        published: Option<&PublishedResults>,
        comparison: Option<&Comparison>,
        session: &mut Session,
    ) -> Result<()> {
        let [results, summary, best] = &self.files;
        let descriptors = vec![Descriptor::Morf(selection.best.setting.clone())];
        let best_config = format!(
            "# The best of the settings by test score, of {} tried. Its score on the data that selected it is optimistic.\n{}",
            self.study.trials.len(),
            self.config.with_extraction(&features::Extraction { descriptors, ..self.settings.clone() }).to_toml()?
        );
        let summary_json = json!({
            "settings": self.study.trials.len(),
            "best_setting": selection.best.setting,
            "optimistic": selection.optimistic,
            "nested": selection.nested,
            "left_out": self.skipped,
            "notes": self.warnings,
            "comparison": comparison,
        });

        add_study_figures(&mut document, &self.study, selection, &self.ranges, published)?;
        session.add_provenance(&mut document, &[self.dataset.to_string()], &[], &best_config);
        join_errors([
            results.write(|file| self.study.write_csv(file)),
            summary.write(|file| Ok(serde_json::to_writer_pretty(file, &summary_json)?)),
            best.write_all(&best_config),
            self.report.write(title, &document, &session.outputs),
        ])?;
        session.console.print_info(format!(
            "wrote report.html, results.csv, summary.json and best.toml to {}",
            results.directory().display()
        ));
        Ok(())
    }
}
