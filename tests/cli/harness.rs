//! A temporary working directory for morf, fixture generators, and assertions on its output.

use std::collections::HashMap;
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use assert_cmd::Command;
use image::GrayImage;
use image::imageops::interpolate_bilinear;
use morf::internal::demo::{Emotion, Expression, SyntheticFace, SyntheticVideo};
use morf::internal::imgproc::math::dot;
use serde_json::Value;

pub const CASME_HEADER: &str = "Subject,Filename,,OnsetFrame,ApexFrame,OffsetFrame,,Action Units,Estimated Emotion";

pub struct Sandbox(tempfile::TempDir);

pub struct Run {
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn from_command(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { exit_code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert_eq!(self.exit_code, Some(0), "{}", self.stderr);
        self
    }

    /// Asserts exit code 1 or 2 (not a panic), and that stderr contains `expected_message`. The errors that `check`
    /// finds in clips are part of its report, so for those stdout is read.
    #[track_caller]
    pub fn assert_fails_with(self, expected_message: &str) -> Self {
        assert!(matches!(self.exit_code, Some(1 | 2)), "exit {:?}\n{}", self.exit_code, self.stderr);
        let has_check_report = self.stdout.starts_with("layout: ");
        if has_check_report {
            self.assert_stdout_contains(expected_message)
        } else {
            self.assert_stderr_contains(expected_message)
        }
    }

    #[track_caller]
    pub fn assert_stdout_contains(self, expected: &str) -> Self {
        assert!(self.stdout.contains(expected), "no `{expected}` in stdout:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn assert_stderr_contains(self, expected: &str) -> Self {
        assert!(self.stderr.contains(expected), "no `{expected}` in stderr:\n{}", self.stderr);
        self
    }

    /// Asserts that `spot --json` succeeded with one event per element of `apexes`, each within 2 frames of it.
    #[track_caller]
    pub fn assert_event_apexes(self, apexes: &[u64]) -> Value {
        let result = self.assert_success().parse_stdout_json();
        let actual_apexes = collect_field(&result["events"], "apex");
        let is_within_tolerance =
            |(actual, expected): (&Value, &u64)| actual.as_u64().unwrap().abs_diff(*expected) <= 2;
        assert!(
            actual_apexes.len() == apexes.len() && actual_apexes.iter().zip(apexes).all(is_within_tolerance),
            "{result}"
        );
        result
    }

    pub fn parse_stdout_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl Sandbox {
    /// The working directory is nested, so that the search of ancestors for coding sheets stays in the sandbox.
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        fs::create_dir_all(sandbox.path("")).unwrap();
        sandbox
    }

    /// Creates a sandbox with the recording `take`, which has a micro-expression at each of `apexes`.
    pub fn with_events(apexes: &[(Emotion, u64)], frame_count: u64) -> Self {
        let sandbox = Self::new();
        sandbox.write_recording(
            "take",
            1,
            &Vec::from_iter(apexes.iter().map(|&(emotion, apex)| create_micro_expression(emotion, apex))),
            frame_count,
        );
        sandbox
    }

    pub fn path(&self, relative_path: &str) -> PathBuf {
        self.0.path().join("a/b/c/d").join(relative_path)
    }

    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_morf"));
        command.current_dir(self.path("")).args(split_arguments(arguments));
        command
    }

    pub fn run_morf(&self, arguments: &str) -> Run {
        Run::from_command(&mut self.build_command(arguments))
    }

    /// Builds an `sh` command for `script`, in which `$0` is the morf binary.
    pub fn build_shell_command(&self, script: &str) -> std::process::Command {
        let mut command = std::process::Command::new("sh");
        command.current_dir(self.path("")).args(["-c", script, env!("CARGO_BIN_EXE_morf")]);
        command
    }

    pub fn run_shell(&self, script: &str) -> Run {
        Run::from_command(&mut self.build_shell_command(script).into())
    }

    /// Creates the parent directory of `relative_path`, and returns the absolute path.
    pub fn create_parent_directory(&self, relative_path: &str) -> PathBuf {
        fs::create_dir_all(self.path(relative_path).parent().unwrap()).unwrap();
        self.path(relative_path)
    }

    pub fn write(&self, relative_path: &str, content: impl AsRef<[u8]>) {
        fs::write(self.create_parent_directory(relative_path), content).unwrap();
    }

    pub fn read(&self, relative_path: &str) -> String {
        fs::read_to_string(self.path(relative_path)).unwrap()
    }

    /// Reads the column `name` of a CSV file.
    pub fn read_csv_column(&self, relative_path: &str, name: &str) -> Vec<String> {
        let rows =
            csv::Reader::from_path(self.path(relative_path)).unwrap().into_deserialize::<HashMap<String, String>>();
        rows.map(|row| row.unwrap()[name].clone()).collect()
    }

    /// Reads a three-dimensional float32 NumPy file.
    pub fn read_npy(&self, relative_path: &str) -> ndarray::Array3<f32> {
        let bytes = fs::read(self.path(relative_path)).unwrap();
        let (header, values) = bytes[10..].split_at(u16::from_le_bytes([bytes[8], bytes[9]]).into());
        let shape = str::from_utf8(header)
            .unwrap()
            .strip_prefix("{'descr': '<f4', 'fortran_order': False, 'shape': (")
            .unwrap();
        let shape = Vec::from_iter(
            shape.split(')').next().unwrap().split(", ").map(|dimension| dimension.parse::<usize>().unwrap()),
        );
        let values = values.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)).collect();
        ndarray::Array3::from_shape_vec((shape[0], shape[1], shape[2]), values).unwrap()
    }

    /// Reads the path and content of every file under the directory `relative_path`, recursively.
    pub fn read_all_files(&self, relative_path: &str) -> Vec<(PathBuf, Vec<u8>)> {
        let entries =
            walkdir::WalkDir::new(self.path(relative_path)).sort_by_file_name().into_iter().map(Result::unwrap);
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(|file| (file.path().into(), fs::read(file.path()).unwrap())).collect()
    }

    /// Writes empty frame files, since `check` reads only their names. `{}` in `pattern` is the frame number.
    pub fn write_empty_frames(&self, pattern: &str, frame_numbers: RangeInclusive<u64>) {
        frame_numbers.for_each(|number| self.write(&pattern.replace("{}", &number.to_string()), ""));
    }

    /// Writes the first `frame_count` frames of a smile at 50 fps, whose apex is frame 8.
    pub fn write_smile_frames(&self, pattern: &str, frame_count: u64) {
        for (frame, number) in SMILE_FRAMES.iter().zip(1..=frame_count) {
            frame.save(self.create_parent_directory(&pattern.replace("{}", &number.to_string()))).unwrap();
        }
    }

    /// Writes a 50 fps recording of the synthetic face `face_seed`, as `directory/1.pgm` and so on.
    pub fn write_recording(&self, directory: &str, face_seed: u64, expressions: &[Expression], frame_count: u64) {
        let portrait = SyntheticFace::generate(face_seed);
        let video = SyntheticVideo::new(&portrait, expressions, 50.0, face_seed);
        (1..=frame_count).for_each(|number| {
            video.render_frame(number).save(self.create_parent_directory(&format!("{directory}/{number}.pgm"))).unwrap()
        });
    }

    /// Sets each pixel to `compute_pixel(number, [x, y], source)`. `{}` in `pattern` is the frame number.
    pub fn map_pixels(
        &self,
        pattern: &str,
        frame_numbers: RangeInclusive<u64>,
        compute_pixel: impl Fn(u64, [u32; 2], &GrayImage) -> u8,
    ) {
        for number in frame_numbers {
            let name = pattern.replace("{}", &number.to_string());
            let source = self.read_frame(&name);
            GrayImage::from_fn(source.width(), source.height(), |x, y| [compute_pixel(number, [x, y], &source)].into())
                .save(self.path(&name))
                .unwrap();
        }
    }

    pub fn read_frame(&self, relative_path: &str) -> GrayImage {
        image::open(self.path(relative_path)).unwrap().into_luma8()
    }

    /// Warps the eyelids of the synthetic face `face_seed` down and back up over `frame_numbers`.
    pub fn add_blink(&self, directory: &str, face_seed: u64, frame_numbers: RangeInclusive<u64>) {
        let (portrait, (first, last)) = (SyntheticFace::generate(face_seed), frame_numbers.clone().into_inner());
        self.map_pixels(&format!("{directory}/{{}}.pgm"), frame_numbers, |number, [x, y], source| {
            let position = portrait.to_face_coordinates(x as usize, y as usize);
            let eyelid_weight =
                (-((position.re.abs() - 0.5) / 0.22).powi(4) - ((position.im + 0.01) / 0.1).powi(4)).exp();
            let displacement_px = 2.5 * (1 + (number - first).min(last - number)) as f32;
            interpolate_bilinear(source, x as f32, y as f32 - displacement_px * eyelid_weight).unwrap()[0]
        });
    }

    /// Divides the pixel values by 4, and adds uniform noise of 0 to 15 grey levels.
    pub fn add_low_light_noise(&self, directory: &str, frame_numbers: RangeInclusive<u64>) {
        self.map_pixels(&format!("{directory}/{{}}.pgm"), frame_numbers, |number, [x, y], source| {
            let seed = (number << 32 | u64::from(y << 16 | x)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            source[(x, y)][0] / 4 + fastrand::Rng::with_seed(seed).u8(..16)
        });
    }

    /// Extracts `refined` into `out.csv`, from rows of `path,onset,apex,offset,fps`.
    pub fn extract_refined(&self, rows: &[&str]) -> Run {
        let rows: String = rows.iter().zip(1..).map(|(row, clip)| format!("c{clip},{row}\n")).collect();
        self.write("rows.csv", format!("clip,path,onset,apex,offset,fps\n{rows}"));
        self.run_morf("extract rows.csv --config refined -o out.csv")
    }

    /// Returns the minimum cosine similarity between the first row of `out.csv` and the other rows.
    pub fn min_cosine_similarity(&self) -> f32 {
        let rows = self.read_features("out.csv");
        rows[1..].iter().map(|row| cosine_similarity(row, &rows[0])).reduce(f32::min).unwrap()
    }

    /// Writes `sheets`, each a name and CSV text. Numbers and formulas are stored as typed cells.
    pub fn write_workbook(&self, relative_path: &str, sheets: &[(&str, &str)]) {
        let mut workbook = rust_xlsxwriter::Workbook::new();
        for (name, text) in sheets {
            let sheet = workbook.add_worksheet().set_name(*name).unwrap();
            for (line, row) in text.lines().zip(0..) {
                for (cell, column) in line.split(',').zip(0..) {
                    match cell.parse::<f64>() {
                        Ok(number) if !cell.starts_with('0') => sheet.write(row, column, number),
                        _ if cell.starts_with('=') => sheet.write_formula(row, column, cell),
                        _ => sheet.write(row, column, cell),
                    }
                    .unwrap();
                }
            }
        }
        workbook.save(self.create_parent_directory(relative_path)).unwrap();
    }

    pub fn run_ffmpeg(&self, arguments: &str) {
        Command::new("ffmpeg")
            .current_dir(self.path(""))
            .args(["-v", "error"])
            .args(split_arguments(arguments))
            .assert()
            .success();
    }

    /// Reads the feature vector of each row of a feature file.
    pub fn read_features(&self, relative_path: &str) -> Vec<Vec<f32>> {
        let parse_row = |cells: csv::Result<csv::StringRecord>| {
            cells.unwrap().iter().skip(7).map(|cell| cell.parse().unwrap()).collect()
        };
        csv::Reader::from_path(self.path(relative_path)).unwrap().records().map(parse_row).collect()
    }

    /// Writes a manifest of the demo clips. `format_lines` receives the row index and
    /// `path,subject,label,onset,apex,offset`, and returns any number of lines.
    pub fn write_demo_manifest(
        &self,
        relative_path: &str,
        extra_columns: &str,
        format_lines: impl Fn(usize, [&str; 6]) -> String,
    ) {
        let sheet = fs::read_to_string(DEMO_DIRECTORY.join("data/CASME2-coding-synthetic.csv")).unwrap();
        let format_row = |(index, line): (usize, &str)| {
            let [subject, clip, onset, apex, offset, label] = line.split(',').collect::<Vec<_>>().try_into().unwrap();
            let path = format!("{}/data/CASME2-RAW/sub{subject}/{clip}", DEMO_DIRECTORY.display());
            format_lines(index, [&path, &format!("sub{subject}"), label, onset, apex, offset]) + "\n"
        };
        let rows: String = sheet.lines().skip(1).enumerate().map(format_row).collect();
        self.write(relative_path, format!("path,subject,label,onset,apex,offset{extra_columns}\n{rows}"));
    }

    /// Writes random features with no metadata file: 90 clips of 9 subjects in 3 classes, plus `extra_columns`.
    pub fn write_random_features(
        &self,
        relative_path: &str,
        extra_columns: &str,
        extra_cells: impl Fn(usize) -> String,
    ) {
        let mut rng = fastrand::Rng::with_seed(1);
        let names: String = (0..48).map(|feature| format!(",f{feature}")).collect();
        let format_row = |clip: usize| {
            let values: String = (0..48).map(|_| format!(",{:.5}", rng.f32() / 24.0)).collect();
            format!("p{},{}{}{values}\n", clip / 10, ["a", "b", "c"][clip % 3], extra_cells(clip))
        };
        self.write(
            relative_path,
            format!("subject,label{extra_columns}{names}\n{}", (0..90).map(format_row).collect::<String>()),
        );
    }

    /// Copies the demo feature file and its metadata file, and applies `edit` to the CSV lines.
    pub fn copy_demo_features(&self, relative_path: &str, edit: impl FnOnce(&mut Vec<String>)) {
        let mut lines =
            fs::read_to_string(DEMO_DIRECTORY.join("features.csv")).unwrap().lines().map(String::from).collect();
        edit(&mut lines);
        self.write(relative_path, lines.join("\n"));
        fs::copy(DEMO_DIRECTORY.join("features.csv.json"), self.path(&format!("{relative_path}.json"))).unwrap();
    }
}

/// Splits `arguments` as a shell does, and expands the prefixes DEMO and FIXTURES to their directories.
fn split_arguments(arguments: &str) -> impl Iterator<Item = PathBuf> {
    let expand_placeholder = |argument: String| match argument.split_once('/').unwrap_or((&argument, "")) {
        ("DEMO", suffix) => DEMO_DIRECTORY.join(suffix),
        ("FIXTURES", suffix) => get_fixture_path(suffix),
        _ => argument.into(),
    };
    shlex::split(arguments).unwrap().into_iter().map(expand_placeholder)
}

pub fn get_fixture_path(relative_path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(relative_path)
}

pub fn l1_distance(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum()
}

pub fn cosine_similarity(a: &[f32], b: &[f32]) -> f32 {
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

/// Collects the value of `key` from each object in the JSON array `list`.
pub fn collect_field(list: &Value, key: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

/// Creates an expression that lasts 0.4 s at 50 fps, centred on `apex`.
pub const fn create_micro_expression(emotion: Emotion, apex: u64) -> Expression {
    Expression { emotion, onset: apex - 10, apex, offset: apex + 10, amplitude_px: 1.2 }
}

static SMILE_FRAMES: LazyLock<Vec<GrayImage>> = LazyLock::new(|| {
    let (portrait, smile) = (
        SyntheticFace::generate(1),
        Expression { emotion: Emotion::Happiness, onset: 3, apex: 8, offset: 13, amplitude_px: 1.5 },
    );
    let video = SyntheticVideo::new(&portrait, &[smile], 50.0, 1);
    (1..=16).map(|number| video.render_frame(number)).collect()
});

/// The output directory of `morf demo`, generated once and shared by all tests.
pub static DEMO_DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("demo");
    Run::from_command(Command::new(env!("CARGO_BIN_EXE_morf")).arg("demo").arg(&directory))
        .assert_success()
        .assert_stdout_contains("synthetic")
        .assert_stdout_contains("$ morf extract")
        .assert_stdout_contains("micro  1+2")
        .assert_stdout_contains("What to try next");
    directory
});
