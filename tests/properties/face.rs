use morf::internal::demo::SyntheticFace;
use morf::internal::face::{AnchorTracker, CropImages, Cropper, Landmarks, Resolution, RoiPyramid};
use morf::internal::imgproc::{Affine, Plane, Point, Rect, Size, blur, scaled_binomial_taps, warp};
use proptest::prelude::*;

use crate::{LANDMARKER, create_seeded_config, texture::Texture};

const FRAME_SIZE: Size = Size::new(200, 200);
const ANCHORS: [Point; 3] = [Point::new(75.3, 80.0), Point::new(125.0, 80.6), Point::new(100.0, 135.0)];

fn build_pyramid(frame: Plane) -> RoiPyramid {
    RoiPyramid::from_image(frame, 3)
}

fn find_landmarks(mut frame: &Plane) -> Landmarks {
    LANDMARKER.find_face(&RoiPyramid::from_frame(&mut frame).unwrap(), 0.0, |_| true).unwrap().unwrap()
}

proptest! {
    #![proptest_config(create_seeded_config(12))]

    #[test]
    fn klt_recovers_similarity_transform(seed: u64, x in -5.0_f32..5.0, y in -5.0_f32..5.0, angle in -0.05_f32..0.05, scale in 0.96_f32..1.04) {
        let (texture, scaled_rotation, center) = (Texture::new(seed), Point::from_polar(scale, angle), Point::new(100.0, 100.0));
        let motion = Affine::similarity(scaled_rotation, center - scaled_rotation * center + Point::new(x, y));
        let anchors = AnchorTracker::new(&build_pyramid(texture.render_shifted(Point::ZERO, FRAME_SIZE)), ANCHORS, &Affine::IDENTITY);
        let matched = anchors.search_all_levels(&build_pyramid(texture.render_transformed(&motion, FRAME_SIZE)), anchors.predict_match(&Affine::IDENTITY));
        prop_assert!(matched.is_valid());
        for anchor in ANCHORS {
            prop_assert!((matched.pose.apply(anchor) - motion.apply(anchor)).norm() < 0.05);
        }
    }

    #[test]
    fn occluded_anchors_give_invalid_match(seed: u64) {
        let face = Texture::new(seed).render_shifted(Point::ZERO, FRAME_SIZE);
        let unrelated_texture = Texture::new(!seed).render_shifted(Point::ZERO, FRAME_SIZE);
        let occluded_nose = Plane::from_fn(FRAME_SIZE, |x, y| if y > 110 { 90.0 } else { face.at(x, y) });
        for occluded in [Plane::zeros(FRAME_SIZE), unrelated_texture, occluded_nose] {
            let anchors = AnchorTracker::new(&build_pyramid(face.clone()), ANCHORS, &Affine::IDENTITY);
            prop_assert!(!anchors.search_all_levels(&build_pyramid(occluded), anchors.predict_match(&Affine::IDENTITY)).is_valid());
        }
    }

    #[test]
    fn half_resolution_crop_matches_reduced_crop(seed: u64, step in 0.7_f32..1.5, angle in prop_oneof![-0.3_f32..0.3, -3.1_f32..3.1]) {
        let (frame, scaled_rotation) = (Texture::new(seed).render_shifted(Point::ZERO, FRAME_SIZE), Point::from_polar(step, angle));
        let transform = Affine::similarity(scaled_rotation, Point::new(100.0, 100.0) - scaled_rotation * Point::new(30.0, 40.0));
        let [both_resolutions, half] = [Resolution::Both, Resolution::Half].map(|resolution| {
            let (mut cropper, mut crop_images) = (Cropper::new(Size::new(61, 81), step), CropImages::default());
            cropper.crop(&mut &frame, Rect::from_size(FRAME_SIZE), &transform, resolution, &mut crop_images).unwrap();
            crop_images
        });
        prop_assert_eq!(&both_resolutions.half, &half.half);
        let (halved, reduced) = (half.half, CropImages::from_full(both_resolutions.full).half);
        // The texture's standard deviation is 25 grey levels.
        let squared_error: f32 = Size::new(27, 37).positions().map(|(x, y)| (halved.at(x + 2, y + 2) - reduced.at(x + 2, y + 2)).powi(2)).sum();
        prop_assert!((squared_error / (27.0 * 37.0)).sqrt() < 0.5);
    }
}

proptest! {
    #![proptest_config(create_seeded_config(60))]

    #[test]
    fn stripwise_crop_equals_blur_then_warp(
        seed: u64, step in 0.76_f32..1.59, angle in -3.2_f32..3.2, x in -30.0_f32..230.0, y in -30.0_f32..230.0, height in 2..150_usize,
    ) {
        let (frame, size) = (Texture::new(seed).render_shifted(Point::ZERO, FRAME_SIZE), Size::new(75, height));
        let transform = Affine::similarity(Point::from_polar(step, angle), Point::new(x, y));
        let (mut blurred, mut expected, mut crop) = Default::default();
        blur(&frame, &scaled_binomial_taps(transform.scale()), &mut blurred);
        warp(&blurred, &Affine::scaling(2.0).then(&transform), size.subsampled(2), &mut expected);
        Cropper::new(size, step).crop(&mut &frame, Rect::from_size(FRAME_SIZE), &transform, Resolution::Half, &mut crop).unwrap();
        let actual = crop.half;
        prop_assert_eq!(actual.size(), expected.size());
        prop_assert!(actual.pixels().iter().zip(expected.pixels()).all(|(a, b)| (a - b).abs() < 0.01));
    }
}

#[test]
fn landmarks_match_mediapipe_reference() {
    let photo = image::open("tests/fixtures/astronaut.png").unwrap().into_luma8();
    let size = Size::new(photo.width() as usize, photo.height() as usize);
    let face = find_landmarks(&Plane::from_fn(size, |x, y| photo[(x as u32, y as u32)][0].into()));
    let expected: Vec<[f32; 2]> = serde_json::from_str(include_str!("../fixtures/astronaut_landmarks.json")).unwrap();
    let errors = face.points.iter().zip(&expected).map(|(point, &[x, y])| (point - Point::new(x, y)).norm());
    assert!(errors.sum::<f32>() / 468.0 < 1.0);
}

/// Draws `portraits` on a uniform background. Each is `(scale, top left corner)`.
fn compose_scene(size: Size, portraits: &[(f32, Point)]) -> Plane {
    let mut scene = Plane::from_fn(size, |_, _| 200.0);
    for (seed, &(scale, corner)) in (1..).zip(portraits) {
        let (image, to_portrait) =
            (SyntheticFace::generate(seed).image, Affine::similarity(scale.into(), corner).inverse());
        let mut warped = Plane::default();
        warp(&image, &to_portrait, size, &mut warped);
        scene = Plane::from_fn(size, |x, y| {
            if image.size().contains(to_portrait.apply(Point::new(x as f32, y as f32))) {
                warped.at(x, y)
            } else {
                scene.at(x, y)
            }
        });
    }
    scene
}

#[test]
fn small_face_is_detected_in_hd_frame() {
    let face = find_landmarks(&compose_scene(Size::new(1920, 1080), &[(0.6, Point::new(1500.0, 200.0))]));
    assert!((face.anchors()[2] - Point::new(1586.0, 315.0)).norm() < 15.0);
}

#[test]
fn find_face_returns_largest_face() {
    let frame = compose_scene(Size::new(640, 400), &[(0.85, Point::new(20.0, 60.0)), (1.2, Point::new(290.0, 10.0))]);
    let face = find_landmarks(&frame);
    assert!(face.anchors()[2].re > 400.0);
}
