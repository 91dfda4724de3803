use std::path::Path;

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use morf::internal::dataset::{FrameDirectory, FrameSource};
use morf::internal::frames::{Reader, ReaderOptions};
use morf::internal::imgproc::{Plane, Rect, Size};
use proptest::prelude::*;

use crate::create_seeded_config;

const IMAGE_SIZE: Size = Size::new(150, 117);
const SAMPLING_FACTORS: [SamplingFactor; 4] =
    [SamplingFactor::F_1_1, SamplingFactor::F_2_1, SamplingFactor::F_1_2, SamplingFactor::F_2_2];

/// The noise amplitude increases from left to right, so that blocks range from no AC coefficients to all of them.
fn encode_jpeg(seed: u64, is_color: bool, configure: impl FnOnce(&mut Encoder<&mut Vec<u8>>), quality: u8) -> Vec<u8> {
    let (mut rng, channel_count) = (fastrand::Rng::with_seed(seed), if is_color { 3 } else { 1 });
    let pixels: Vec<u8> = IMAGE_SIZE
        .positions()
        .flat_map(|position| vec![position; channel_count])
        .map(|(x, y)| y as u8 + rng.u8(..=x.saturating_sub(20) as u8))
        .collect();
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, quality);
    configure(&mut encoder);
    encoder
        .encode(
            &pixels,
            IMAGE_SIZE.width as u16,
            IMAGE_SIZE.height as u16,
            if is_color { ColorType::Rgb } else { ColorType::Luma },
        )
        .unwrap();
    file
}

/// Writes `files` as frames 1 and 2, and reads `window` from frame 2.
fn read_second_frame(directory: &Path, files: [&[u8]; 2], window: Rect) -> anyhow::Result<Plane> {
    std::fs::write(directory.join("1.jpg"), files[0])?;
    std::fs::write(directory.join("2.jpg"), files[1])?;
    let (mut reader, mut output) = (
        Reader::open(
            FrameSource::Directory(FrameDirectory::list(directory)?.into()),
            ReaderOptions { fps: Some(50.0), ..ReaderOptions::default() },
        )
        .unwrap(),
        Plane::default(),
    );
    reader.seek(1)?;
    reader.seek(2)?.unwrap().0.read(window, &mut output)?;
    Ok(output)
}

proptest! {
    #![proptest_config(create_seeded_config(150))]

    #[test]
    fn jpeg_window_matches_full_decode(
        (seed, is_color, quality, sampling_index, variant) in (any::<u64>(), any::<bool>(), prop_oneof![5_u8..100, Just(100)], 0..4_usize, 0..6),
        (left, top, width, height) in (0..130_usize, 0..100_usize, 10..90_usize, 10..70_usize),
    ) {
        let configure = |encoder: &mut Encoder<&mut Vec<u8>>| {
            encoder.set_sampling_factor(SAMPLING_FACTORS[sampling_index]);
            encoder.set_optimized_huffman_tables(variant == 0);
            encoder.set_progressive(variant == 1);
            encoder.set_restart_interval(if variant == 2 { 5 } else { 0 });
        };
        let (file, directory) = (encode_jpeg(seed, is_color, configure, quality), tempfile::tempdir().unwrap());
        let window = Rect { left, top, size: Size::new(width.min(IMAGE_SIZE.width - left), height.min(IMAGE_SIZE.height - top)) };
        let [full_frame, cropped] = [Rect::from_size(IMAGE_SIZE), window].map(|window| read_second_frame(directory.path(), [&file; 2], window).unwrap());
        prop_assert_eq!(cropped, Plane::from_fn(window.size, |x, y| full_frame.at(left + x, top + y)));
    }

    #[test]
    fn jpeg_truncated_below_window_is_rejected(seed: u64, is_color: bool, length_fraction in 0.0..0.995) {
        let (file, directory) = (encode_jpeg(seed, is_color, |_| (), 85), tempfile::tempdir().unwrap());
        let truncated = &file[..(length_fraction * file.len() as f64) as usize];
        prop_assert!(read_second_frame(directory.path(), [&file, truncated], Rect::from_size(Size::new(20, 20))).is_err());
    }

    #[test]
    fn jpeg_with_premature_eoi_is_rejected(seed: u64, is_color: bool, length_fraction in 0.2..0.7) {
        let (file, directory) = (encode_jpeg(seed, is_color, |_| (), 85), tempfile::tempdir().unwrap());
        let truncated = [&file[..(length_fraction * file.len() as f64) as usize], &[0xff, 0xd9]].concat();
        let bottom_window = Rect { left: 30, top: 90, size: Size::new(20, 20) };
        prop_assert!(read_second_frame(directory.path(), [&file, &truncated], bottom_window).is_err());
    }

    #[test]
    fn corrupt_jpeg_never_panics(seed: u64, mutations in prop::collection::vec((0..900_usize, any::<u8>()), 1..4)) {
        let (file, directory) = (encode_jpeg(seed, true, |_| (), 85), tempfile::tempdir().unwrap());
        let mut corrupted = file.clone();
        mutations.into_iter().for_each(|(position, byte)| corrupted[position] = byte);
        let window = Rect { left: 40, top: 30, size: Size::new(50, 50) };
        prop_assert!(read_second_frame(directory.path(), [&file, &corrupted], window).map_or(true, |output| output.size() == window.size));
    }
}

proptest! {
    #![proptest_config(create_seeded_config(24))]

    #[test]
    fn bmp_matches_png_in_both_row_orders(seed: u64, width in 20..28_u32, is_top_down: bool) {
        let (mut rng, directory) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let image = image::RgbImage::from_fn(width, 17, |_, _| [(); 3].map(|()| rng.u8(..)).into());
        let make_path = |name: &str| directory.path().join(name);
        image.save(make_path("1.png")).unwrap();
        if is_top_down { image::imageops::flip_vertical(&image) } else { image }.save(make_path("2.bmp")).unwrap();
        let mut file = std::fs::read(make_path("2.bmp")).unwrap();
        // A negative height means top-down row order.
        file[22..26].copy_from_slice(&i32::to_le_bytes(if is_top_down { -17 } else { 17 }));
        std::fs::write(make_path("2.bmp"), &file).unwrap();
        std::fs::write(make_path("3.bmp"), &file[..file.len() - 20]).unwrap();

        let mut reader = Reader::open(FrameSource::Directory(FrameDirectory::list(directory.path()).unwrap().into()), ReaderOptions { fps: Some(50.0), ..ReaderOptions::default() }).unwrap();
        let [png, bmp] = [1, 2].map(|number| {
            let mut output = Plane::default();
            reader.seek(number).unwrap().unwrap().0.read(Rect { left: 3, top: 2, size: Size::new(width as usize - 3, 12) }, &mut output).unwrap();
            output
        });
        prop_assert_eq!(png, bmp);
        prop_assert!(reader.seek(3).is_err());
    }
}
