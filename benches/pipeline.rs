//! Each kernel and each stage, on the demo's faces: `cargo bench`, or `cargo bench -- NAME` for some.
#![allow(clippy::disallowed_methods, reason = "the inputs are made here, and need no guard")]

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use morf::internal::demo::{Emotion, Expression, SyntheticFace, SyntheticVideo};
use morf::internal::face::{Crop, CropImages, FaceLandmarker, VisibleRegion};
use morf::internal::imgproc::{Affine, Field, Plane, Point, Size};

const CROP_SIZE: Size = Size::new(289, 321);
const FPS: f64 = 200.0;

/// A smile from neutral to its apex, in 640x480 frames.
static FRAMES: LazyLock<Vec<Plane>> = LazyLock::new(|| {
    let smile = Expression { emotion: Emotion::Happiness, onset: 21, apex: 51, offset: 72, amplitude_px: 0.8 };
    let face = SyntheticFace::generate(1);
    let video = SyntheticVideo::new(&face, &[smile], FPS as f32, 1);
    let render_frame = |number| {
        let image = video.render_frame(number);
        let source = Plane::from_fn(face.image.size(), |x, y| image[(x as u32, y as u32)][0].into());
        warp_plane(&source, &Affine::similarity(0.65.into(), Point::new(-64.0, 10.0)), Size::new(640, 480))
    };
    (1..=72).map(render_frame).collect()
});

static CROPS: LazyLock<Vec<Plane>> =
    LazyLock::new(|| FRAMES.iter().map(|frame| warp_plane(frame, &get_crop_transform(), CROP_SIZE)).collect());

fn get_crop_transform() -> Affine {
    Affine::similarity(Point::from_polar(0.95, 0.03), Point::new(185.0, 110.0))
}

fn warp_plane(source: &Plane, map: &Affine, size: Size) -> Plane {
    let mut out = Plane::default();
    morf::internal::imgproc::warp(source, map, size, &mut out);
    out
}

fn reduce_plane(source: &Plane) -> Plane {
    let mut out = Plane::default();
    morf::internal::imgproc::reduce(source, &mut out);
    out
}

fn write_video(directory: &Path) -> PathBuf {
    let frames =
        FRAMES.iter().flat_map(|frame| b"FRAME\n".iter().copied().chain(frame.pixels().iter().map(|&grey| grey as u8)));
    let file: Vec<u8> = b"YUV4MPEG2 W640 H480 F200:1 Cmono\n".iter().copied().chain(frames).collect();
    let path = directory.join("clip.y4m");
    std::fs::write(&path, file).unwrap();
    path
}

static LANDMARKER: LazyLock<FaceLandmarker> = LazyLock::new(|| FaceLandmarker::load(None).unwrap());
static VISIBLE_REGION: LazyLock<VisibleRegion> = LazyLock::new(VisibleRegion::default);

fn create_crop_images(frame: usize) -> CropImages {
    CropImages::from_full(CROPS[frame].clone())
}

fn create_crop(number: u64, image: &CropImages) -> Crop<'_> {
    Crop {
        number,
        time: number as f64 / FPS,
        image,
        visible_region: &VISIBLE_REGION,
        to_frame: Affine::IDENTITY,
        observation: None,
    }
}

fn main() {
    LazyLock::force(&CROPS);
    divan::main();
}

mod imgproc {
    use divan::Bencher;
    use morf::internal::imgproc as kernels;

    use super::*;

    /// Times a kernel that writes into a reused buffer.
    fn bench_kernel<T: Default>(bencher: Bencher, kernel: impl Fn(&mut T)) {
        let mut out = T::default();
        bencher.bench_local(|| kernel(&mut out));
    }

    #[divan::bench]
    fn warp(bencher: Bencher) {
        bench_kernel(bencher, |out| kernels::warp(&FRAMES[0], &get_crop_transform(), CROP_SIZE, out));
    }

    #[divan::bench]
    fn warp_by_flow(bencher: Bencher) {
        let shift = Field::from_vectors(CROP_SIZE, &vec![Point::new(0.3, -0.6); CROP_SIZE.area()]);
        bench_kernel(bencher, |out| kernels::warp_by_flow(&CROPS[0], &shift, out));
    }

    #[divan::bench]
    fn reduce(bencher: Bencher) {
        bench_kernel(bencher, |out| kernels::reduce(&CROPS[0], out));
    }

    #[divan::bench]
    fn subtract_expanded(bencher: Bencher) {
        let coarse = reduce_plane(&CROPS[0]);
        bench_kernel(bencher, |out| kernels::subtract_expanded(&CROPS[0], &coarse, out));
    }

    #[divan::bench]
    fn blur(bencher: Bencher) {
        bench_kernel(bencher, |out| kernels::blur(&CROPS[0], &kernels::gaussian_taps(1.0, 2), out));
    }

    #[divan::bench]
    fn gradient(bencher: Bencher) {
        bench_kernel::<Field>(bencher, |out| kernels::gradient(&CROPS[0], out));
    }

    #[divan::bench]
    fn median(bencher: Bencher) {
        bench_kernel(bencher, |out| kernels::median_5x5(&CROPS[0], out));
    }
}

mod frames {
    use divan::Bencher;
    use morf::internal::dataset::{FrameDirectory, FrameSource};
    use morf::internal::frames::{Reader, ReaderOptions};
    use morf::internal::imgproc::Rect;

    use super::*;

    fn bench_read(bencher: Bencher, extension: &str, window: Rect) {
        let directory = tempfile::tempdir().unwrap();
        let image = image::RgbImage::from_fn(640, 480, |x, y| [FRAMES[0].at(x as usize, y as usize) as u8; 3].into());
        for number in [1, 2] {
            image.save(directory.path().join(format!("{number}.{extension}"))).unwrap();
        }
        let mut reader = Reader::open(
            FrameSource::Directory(FrameDirectory::list(directory.path()).unwrap().into()),
            ReaderOptions { fps: Some(50.0), ..ReaderOptions::default() },
        )
        .unwrap();
        let (mut out, mut numbers) = (Plane::default(), [1, 2].into_iter().cycle());
        bencher
            .bench_local(|| reader.seek(numbers.next().unwrap()).unwrap().unwrap().0.read(window, &mut out).unwrap());
    }

    #[divan::bench(args = ["jpg", "bmp", "png"])]
    fn read_full_frame(bencher: Bencher, extension: &str) {
        bench_read(bencher, extension, Rect::from_size(FRAMES[0].size()));
    }

    #[divan::bench(args = ["jpg", "bmp"])]
    fn read_face_region(bencher: Bencher, extension: &str) {
        bench_read(bencher, extension, Rect { left: 176, top: 104, size: CROP_SIZE });
    }

    /// Dominated by skipping the JPEG blocks above the window.
    #[divan::bench]
    fn skip_jpeg_blocks(bencher: Bencher) {
        bench_read(bencher, "jpg", Rect { left: 0, top: 472, size: Size::new(8, 8) });
    }

    /// Includes starting ffmpeg and decoding all frames.
    #[divan::bench(sample_count = 5)]
    fn decode_video(bencher: Bencher) {
        let directory = tempfile::tempdir().unwrap();
        let path = write_video(directory.path());
        bencher.bench_local(|| {
            Reader::open(FrameSource::Video(path.clone()), ReaderOptions::default())
                .unwrap()
                .count_video_frames()
                .unwrap()
        });
    }
}

mod face {
    use divan::Bencher;
    use morf::internal::dataset::FrameSource;
    use morf::internal::face::{
        FaceSampler, FaceSelector, FaceTracker, FrameSink, Framing, Mode, Resolution, RoiPyramid, Subject, TrackedFrame,
    };
    use morf::internal::frames::{Reader, ReaderOptions};

    use super::*;

    #[divan::bench(sample_count = 20)]
    fn find_face(bencher: Bencher) {
        let landmarker = &*LANDMARKER;
        bencher.bench_local(|| {
            landmarker.find_face(&RoiPyramid::from_frame(&mut &FRAMES[0]).unwrap(), 0.0, |_| true).unwrap()
        });
    }

    struct CroppingSink(Resolution, CropImages);

    impl FrameSink for CroppingSink {
        fn push_tracked(&mut self, frame: &TrackedFrame, sampler: &mut FaceSampler) -> anyhow::Result<()> {
            sampler.crop(frame, self.0, &mut self.1)
        }
    }

    /// Tracks the whole clip, with its frames buffered in memory.
    #[divan::bench(args = [Resolution::Full, Resolution::Half], sample_count = 20)]
    fn track_and_crop(bencher: Bencher, resolution: Resolution) {
        let (directory, mut sink) = (tempfile::tempdir().unwrap(), CroppingSink(resolution, CropImages::default()));
        let options = ReaderOptions { buffer_limit_bytes: usize::MAX, ..ReaderOptions::default() };
        let mut reader = Reader::open(FrameSource::Video(write_video(directory.path())), options).unwrap();
        reader.buffer_from_frame(1);
        bencher.bench_local(|| {
            let subject = Subject::new(Framing { mode: Mode::Track, size: CROP_SIZE }, FaceSelector::Largest);
            FaceTracker::new(&LANDMARKER, subject).track(&mut reader, 1..=FRAMES.len() as u64, 1, &mut sink).unwrap()
        });
    }
}

mod motion {
    use divan::Bencher;
    use morf::internal::face::FaceMap;
    use morf::internal::motion::PhaseFlowEstimator;
    use morf::internal::motion::riesz::{DirectPhaseFilter, PhaseFilter, RieszPyramid, SlidingPhaseFilter};

    use super::*;

    #[divan::bench]
    fn build_pyramid(bencher: Bencher) {
        let (mut pyramid, crop) = (RieszPyramid::new(&[2]), create_crop_images(0));
        bencher.bench_local(|| pyramid.build(&crop));
    }

    /// Sixteen frames, which is one batch of the sliding filter.
    fn bench_filter(bencher: Bencher, mut filter: impl PhaseFilter) {
        let [before, after] = [0, 1].map(|frame| RieszPyramid::from_crop(&create_crop_images(frame), &[2]));
        bencher.bench_local(|| (0..16).for_each(|_| filter.push(before.band(2), after.band(2), &mut |_| ())));
    }

    #[divan::bench]
    fn filter_phase_direct(bencher: Bencher) {
        bench_filter(bencher, DirectPhaseFilter::new(CROP_SIZE.subsampled(2), FPS, &[1 << 30], 1 << 31));
    }

    #[divan::bench]
    fn filter_phase_sliding(bencher: Bencher) {
        bench_filter(bencher, SlidingPhaseFilter::new(CROP_SIZE.subsampled(2), FPS, 0..=usize::MAX));
    }

    #[divan::bench]
    fn estimate_phase_flow(bencher: Bencher) {
        let map = FaceMap::new(CROP_SIZE, &Affine::IDENTITY, None);
        let (mut estimator, crops) = (PhaseFlowEstimator::new(&map, 25.0), [0, 40].map(create_crop_images));
        let (mut numbers, positions) = (0.., morf::internal::measurement::locate_landmarks(&map));
        bencher.bench_local(|| {
            numbers
                .next()
                .map(|number| estimator.push(&create_crop(number, &crops[number as usize % 2]), &positions).is_some())
        });
    }
}

mod descriptor {
    use divan::Bencher;
    use morf::internal::config::Config;
    use morf::internal::descriptor::{Description, Morf, morf as mor};
    use morf::internal::face::FaceMap;
    use morf::internal::frames::Span;
    use morf::internal::motion::tv_l1;

    use super::*;

    /// From the crops of one clip to its features.
    #[divan::bench(args = ["smic-hs", "casme2", "refined", "units", "lbp-top", "bi-woof"], sample_count = 10)]
    fn describe_clip(bencher: Bencher, name: &str) {
        let descriptor = &Config::load(name.as_ref()).unwrap().descriptors()[0];
        let span = Span { start: 1, onset: 21, apex: 51, offset: 72, end: 72, fps: FPS, is_reversed: false };
        let images: Vec<_> = (0..CROPS.len()).map(create_crop_images).collect();
        bencher.bench_local(|| {
            let (mut collector, mut description) =
                (descriptor.method().create_collector(span, CROP_SIZE), Description::default());
            for sink in collector.list_sinks() {
                for (number, image) in (1..).zip(&images) {
                    if sink.requests_frame(number) {
                        sink.push(&create_crop(number, image)).unwrap();
                    }
                }
            }
            collector.finish(&FaceMap::new(CROP_SIZE, &Affine::IDENTITY, None), &LANDMARKER, &mut description).unwrap()
        });
    }

    #[divan::bench(sample_count = 10)]
    fn compute_flow(bencher: Bencher) {
        bencher.bench_local(|| tv_l1::compute_flow(&CROPS[20], &CROPS[50]));
    }

    #[divan::bench]
    fn compute_histogram(bencher: Bencher) {
        let votes = mor::compute_votes(&tv_l1::compute_flow(&reduce_plane(&CROPS[20]), &reduce_plane(&CROPS[50])));
        bencher.bench_local(|| Morf::default().compute_histogram(&votes));
    }
}

mod evaluation {
    use divan::Bencher;
    use morf::internal::dataset::ClipId;
    use morf::internal::evaluation::{Gram, Labels, Pool, Protocol, Target, evaluate_classes, predict_loso};
    use morf::internal::features::{Columns, FeatureTable, Row};
    use morf::internal::progress::NoProgress;

    /// 25 subjects and five classes, on 384 noisy features.
    fn create_pool(clip_count: usize) -> Pool {
        let mut random = fastrand::Rng::with_seed(1);
        let create_id = |clip: usize| ClipId::new("", &(clip % 25).to_string(), &clip.to_string());
        let create_row = |clip: usize| Row::new(create_id(clip), &(clip / 25 % 5).to_string());
        let is_class_feature =
            (0..clip_count).flat_map(|clip| (0..384).map(move |column| column % 40 == clip / 25 % 5));
        let values = is_class_feature
            .map(|is_class_feature| random.f32().powi(4) + if is_class_feature { 0.15 } else { 0.0 })
            .collect();
        let table = FeatureTable::new(
            Columns::from_names((0..384).map(|column| format!("f{column}")).collect()),
            (0..clip_count).map(create_row).collect(),
            values,
            None,
        );
        Pool::join(vec![("table".into(), table.unwrap())]).unwrap()
    }

    #[divan::bench(args = [250, 1000], sample_count = 10)]
    fn compute_gram_matrix(bencher: Bencher, clip_count: usize) {
        let pool = create_pool(clip_count);
        bencher.bench_local(|| Gram::new(pool.values.view(), &pool.columns.blocks, &Default::default()));
    }

    /// The work of a sweep for each setting.
    #[divan::bench(args = [250, 1000], sample_count = 3)]
    fn search_cost(bencher: Bencher, clip_count: usize) {
        let pool = create_pool(clip_count);
        let labels = Labels::for_loso(&pool.rows, Target::Classes).unwrap();
        let gram = Gram::new(labels.reorder_rows(pool.values.view()).view(), &pool.columns.blocks, &Default::default());
        bencher.bench_local(|| predict_loso(&gram, &labels, &Default::default()));
    }

    #[divan::bench(args = [250, 1000], sample_count = 3)]
    fn evaluate_loso(bencher: Bencher, clip_count: usize) {
        let pool = create_pool(clip_count);
        bencher.bench_local(|| evaluate_classes(&pool, Protocol::Loso, &Default::default(), &NoProgress).unwrap());
    }
}
