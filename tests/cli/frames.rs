//! Image file formats and directories of frames.

use std::fs::{self, File};

use image::{GrayImage, ImageBuffer, Luma, imageops};
use jpeg_encoder::{ColorType, Encoder};
use tiff::encoder::{TiffEncoder, colortype::Gray8};

use crate::harness::Sandbox;

/// The cosine similarity between the features of a clip and of a copy, whose frames `save_frame` writes to a path stem.
fn measure_copy_similarity(save_frame: impl Fn(&GrayImage, String)) -> f32 {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("original/{}.png", 13);
    fs::create_dir(sandbox.path("copy")).unwrap();
    for number in 1..=13 {
        let frame = image::open(sandbox.path(&format!("original/{number}.png"))).unwrap().into_luma8();
        save_frame(&frame, format!("{}/frame_{number:04}_face2", sandbox.path("copy").display()));
    }
    sandbox.extract_refined(&["original,3,8,13,50", "copy,3,8,13,50"]).assert_success();
    sandbox.min_cosine_similarity()
}

#[test]
fn ten_and_twelve_bit_png_match_eight_bit_features() {
    for gain in [4, 16] {
        let save_frame = |frame: &GrayImage, stem: String| {
            let to_gray16 = |x, y| Luma([u16::from(frame[(x, y)][0]) * gain]);
            ImageBuffer::from_fn(frame.width(), frame.height(), to_gray16).save(stem + ".png").unwrap();
        };
        assert!(measure_copy_similarity(save_frame) > 0.98);
    }
}

#[test]
fn cmyk_jpeg_is_decoded() {
    let save_frame = |frame: &GrayImage, stem: String| {
        let cmyk_pixels: Vec<u8> = frame.iter().flat_map(|gray| [0, 0, 0, 255 - gray]).collect();
        let encoder = Encoder::new_file(stem + ".jpg", 98).unwrap();
        encoder.encode(&cmyk_pixels, frame.width() as u16, frame.height() as u16, ColorType::Cmyk).unwrap();
    };
    assert!(measure_copy_similarity(save_frame) > 0.95);
}

#[test]
fn exif_orientation_is_applied() {
    let sandbox = Sandbox::new();
    sandbox.write_smile_frames("original/{}.png", 13);
    fs::create_dir(sandbox.path("rotated")).unwrap();
    // One IFD entry: orientation 6, a clockwise rotation by 90 degrees.
    let exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    for number in 1..=13 {
        let frame = image::open(sandbox.path(&format!("original/{number}.png"))).unwrap().into_luma8();
        let mut encoder = Encoder::new_file(sandbox.path(&format!("rotated/{number}.jpg")), 98).unwrap();
        encoder.add_app_segment(1, exif.to_vec()).unwrap();
        encoder.encode(&imageops::rotate270(&frame), 320, 288, ColorType::Luma).unwrap();
    }
    sandbox.write("clips.csv", "path,onset,apex,fps\noriginal,3,8,50\nrotated,3,8,50");
    sandbox.run_morf("extract clips.csv --face none --config refined -o out.csv").assert_success();
    assert!(sandbox.min_cosine_similarity() > 0.95);
}

#[test]
fn duplicate_file_is_skipped_with_warning() {
    let sandbox = Sandbox::new();
    ["original/img{}.png", "duplicate/img{}.png"].iter().for_each(|pattern| sandbox.write_smile_frames(pattern, 13));
    sandbox.write("duplicate/img8 (1).png", "");
    sandbox
        .extract_refined(&["original,3,8,13,50", "duplicate,3,8,13,50"])
        .assert_success()
        .assert_stderr_contains("img8 (1).png");
    assert_eq!(sandbox.read_features("out.csv")[0], sandbox.read_features("out.csv")[1]);
}

#[test]
fn multi_page_tiff_is_reported_as_unsupported() {
    let sandbox = Sandbox::new();
    sandbox.write_empty_frames("stack/{}.tif", 1..=13);
    let mut encoder = TiffEncoder::new(File::create(sandbox.path("stack/1.tif")).unwrap()).unwrap();
    (0..2).for_each(|_| encoder.write_image::<Gray8>(32, 32, &[0; 32 * 32]).unwrap());
    assert!(
        !sandbox
            .extract_refined(&["stack,3,8,13,50"])
            .assert_fails_with("multi-page TIFF is unsupported")
            .stderr
            .contains("corrupt")
    );
}
