use std::f32::consts::TAU;

use morf::internal::descriptor::{Description, Descriptor, LbpTop, Morf, Refined};
use morf::internal::face::{Crop, CropImages, FaceMap, VisibleRegion};
use morf::internal::frames::Span;
use morf::internal::imgproc::math::argmax;
use morf::internal::imgproc::{Affine, Plane, Point, Size};
use morf::internal::motion::riesz::{DirectPhaseFilter, PhaseFilter, RieszPyramid, SlidingPhaseFilter};
use morf::internal::motion::tv_l1;
use proptest::prelude::*;

use crate::{LANDMARKER, create_seeded_config, texture::Texture};

const CROP_SIZE: Size = Size::new(97, 97);
const SPAN: Span = Span { start: 1, onset: 3, apex: 10, offset: 14, end: 100, fps: 50.0, is_reversed: false };

fn compute_features(descriptor: &Descriptor, crop: impl Fn(u64) -> Plane) -> Vec<f32> {
    let (mut collector, mut description) =
        (descriptor.method().create_collector(SPAN, CROP_SIZE), Description::default());
    for sink in collector.list_sinks() {
        for number in SPAN.start..=sink.last_frame() {
            if sink.requests_frame(number) {
                let (image, visible_region) = (&CropImages::from_full(crop(number)), &VisibleRegion::default());
                let time = number as f64 / SPAN.fps;
                sink.push(&Crop { number, time, image, visible_region, to_frame: Affine::IDENTITY, observation: None })
                    .unwrap();
            }
        }
    }
    let features =
        collector.finish(&FaceMap::new(CROP_SIZE, &Affine::IDENTITY, None), &LANDMARKER, &mut description).unwrap();
    assert_eq!(features.len(), descriptor.method().columns().len());
    features
}

fn create_morf_descriptor(levels: &[usize], bins: usize, amplify: f32) -> Descriptor {
    Descriptor::Morf(Morf { levels: levels.into(), grid: Size::new(2, 2), bins, amplify, ..Default::default() })
}

fn l1_distance(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum()
}

/// Renders frame `number`, in which a Gaussian patch at `centre` moves by `velocity_px` per frame on a static texture.
fn render_local_motion(texture: &Texture, centre: Point, velocity_px: Point, number: u64) -> Plane {
    let (static_image, shifted_image) = (
        texture.render_shifted(Point::ZERO, CROP_SIZE),
        texture.render_shifted(velocity_px * number as f32, CROP_SIZE),
    );
    Plane::from_fn(CROP_SIZE, |x, y| {
        let weight = (-(Point::new(x as f32, y as f32) - centre).norm_sqr() / 200.0).exp();
        static_image.at(x, y) + weight * (shifted_image.at(x, y) - static_image.at(x, y))
    })
}

proptest! {
    #![proptest_config(create_seeded_config(40))]

    #[test]
    fn direct_and_sliding_filters_are_bit_identical(
        seed: u64, first in 0..24_usize, rise_frame_count in 1..25_usize, trailing_count in 1..20_usize, fps in prop::sample::select(&[15.0, 30.0, 100.0, 200.0]),
    ) {
        let (texture, size, last) = (Texture::new(seed), Size::new(21, 21), first + rise_frame_count);
        let build_pyramid = |frame| RieszPyramid::from_crop(&CropImages::from_full(texture.render_shifted(Point::from_polar(0.5, 0.1 * frame as f32), size)), &[1]);
        let pyramids: Vec<_> = (0..last + trailing_count).map(build_pyramid).collect();
        let run_filter = |filter: &mut dyn PhaseFilter| {
            let mut outputs = Vec::new();
            for (frame, current) in pyramids.iter().enumerate() {
                filter.push(pyramids[frame.saturating_sub(1)].band(1), current.band(1), &mut |field| outputs.push(field.clone()));
            }
            filter.finish(&mut |field| outputs.push(field.clone()));
            outputs
        };
        let direct = run_filter(&mut DirectPhaseFilter::new(size, fps, &[first, last], pyramids.len()));
        let sliding = run_filter(&mut SlidingPhaseFilter::new(size, fps, first..=last));
        prop_assert_eq!([&direct[0], &direct[1]], [&sliding[0], &sliding[rise_frame_count]]);
    }
}

proptest! {
    #![proptest_config(create_seeded_config(3))]

    #[test]
    fn motion_direction_maximizes_matching_bin(seed: u64) {
        let texture = Texture::new(seed);
        for direction in 0..8 {
            let step = Point::from_polar(0.05, TAU * direction as f32 / 8.0);
            let features = compute_features(&create_morf_descriptor(&[2], 8, 0.0), |number| texture.render_shifted(step * number as f32, CROP_SIZE));
            let bin_sums = (0..8).map(|bin| features.iter().skip(bin).step_by(8).sum::<f32>());
            prop_assert_eq!(argmax(bin_sums), direction);
        }
    }

    #[test]
    fn features_are_invariant_to_brightness_gain_and_offset(seed: u64, gain in 0.2_f32..3.0, offset in -50.0_f32..50.0) {
        let texture = Texture::new(seed);
        let crop = |number| render_local_motion(&texture, Point::new(40.0, 60.0), Point::new(0.05, 0.03), number);
        let render_adjusted_crop = |number| {
            let crop = crop(number);
            Plane::from_fn(CROP_SIZE, |x, y| gain * crop.at(x, y) + offset)
        };
        for descriptor in [create_morf_descriptor(&[1, 2], 6, 0.0), create_morf_descriptor(&[2, 3], 6, 5.0)] {
            prop_assert!(l1_distance(&compute_features(&descriptor, crop), &compute_features(&descriptor, render_adjusted_crop)) < 1e-3);
        }
    }

    #[test]
    fn optical_flow_recovers_subpixel_shift(seed: u64, x in -0.9_f32..0.9, y in -0.9_f32..0.9) {
        let (texture, shift) = (Texture::new(seed), Point::new(x, y));
        let flow = tv_l1::compute_flow(&texture.render_shifted(Point::ZERO, CROP_SIZE), &texture.render_shifted(shift, CROP_SIZE));
        let interior_size = Size::new(77, 77);
        let error: f32 = interior_size.positions().map(|(x, y)| (flow.at(x + 10, y + 10) - shift).norm()).sum();
        prop_assert!(error / (interior_size.area() as f32) < 0.05);
    }
}

#[test]
fn static_clip_yields_zero_features() {
    let descriptors = [
        create_morf_descriptor(&[2], 6, 0.0),
        create_morf_descriptor(&[1, 3], 6, 5.0),
        Descriptor::Refined(Default::default()),
        Descriptor::BiWoof(Default::default()),
    ];
    for crop in [Texture::new(1).render_shifted(Point::ZERO, CROP_SIZE), Plane::zeros(CROP_SIZE)] {
        for descriptor in &descriptors {
            assert!(compute_features(descriptor, |_| crop.clone()).iter().all(|&value| value == 0.0), "{descriptor:?}");
        }
    }
}

#[test]
fn refined_removes_head_motion() {
    let texture = Texture::new(2);
    let settings = Refined { grid: Size::new(3, 3), bins: 4, mirror: false, ..Default::default() };
    let crop = |number: u64| {
        let (face, mut translated) =
            (render_local_motion(&texture, Point::new(48.0, 80.0), Point::new(0.0, -0.06), number), Plane::default());
        let head_motion = Affine::similarity(Point::ONE, Point::new(-0.1, 0.0) * number as f32);
        morf::internal::imgproc::warp(&face, &head_motion, CROP_SIZE, &mut translated);
        translated
    };
    let (bottom_middle, up, right) = (7, 3, 0);
    assert_eq!(argmax(compute_features(&Descriptor::Refined(settings.clone()), crop)), 4 * bottom_middle + up);
    assert_eq!(
        argmax(compute_features(&Descriptor::Refined(Refined { remove_head: false, ..settings }), crop)) % 4,
        right
    );
}

#[test]
fn mirror_option_makes_features_symmetric() {
    let texture = Texture::new(3);
    let crop = |number| render_local_motion(&texture, Point::new(20.0, 80.0), Point::new(-0.06, 0.0), number);
    let create_refined_descriptor =
        |mirror| Descriptor::Refined(Refined { grid: Size::new(3, 3), bins: 4, mirror, ..Default::default() });
    let (bottom_left_to_left, bottom_right_to_right) = (4 * 6 + 2, 4 * 8);
    let [unmirrored, mirrored] = [false, true].map(|mirror| compute_features(&create_refined_descriptor(mirror), crop));
    assert!(unmirrored[bottom_left_to_left] > 4.0 * unmirrored[bottom_right_to_right]);
    assert_eq!(
        (argmax(&mirrored), mirrored[bottom_left_to_left]),
        (bottom_left_to_left, mirrored[bottom_right_to_right])
    );
}

#[test]
fn damp_blinks_attenuates_large_eye_motion() {
    let (texture, face_map) = (Texture::new(4), FaceMap::new(CROP_SIZE, &Affine::IDENTITY, None));
    let (static_image, eye_distance_squared) =
        (texture.render_shifted(Point::ZERO, CROP_SIZE), face_map.eye_distance_squared());
    let render_blink_and_lip_motion = |number: u64| {
        let lids = texture.render_shifted(Point::new(0.0, 0.2) * number as f32, CROP_SIZE);
        let lips = render_local_motion(&texture, Point::new(48.0, 80.0), Point::new(0.0, -0.06), number);
        let is_eye = |x: usize, y: usize| eye_distance_squared(Point::new(x as f32, y as f32)) < 0.7;
        Plane::from_fn(CROP_SIZE, |x, y| {
            if is_eye(x, y) {
                &lids
            } else if y > 48 {
                &lips
            } else {
                &static_image
            }
            .at(x, y)
        })
    };
    let [undamped_ratio, damped_ratio] = [false, true].map(|damp_blinks| {
        let settings = Refined { grid: Size::new(1, 2), bins: 4, power: 1.0, damp_blinks, ..Default::default() };
        let [upper_down, lower_cell_upward_bin] = [1, 4 + 3];
        let features = compute_features(&Descriptor::Refined(settings), render_blink_and_lip_motion);
        features[upper_down] / features[lower_cell_upward_bin]
    });
    assert!(undamped_ratio > 1.0 && damped_ratio < undamped_ratio / 3.0, "{undamped_ratio} {damped_ratio}");
}

/// Compares with a per-pixel implementation that uses scikit-image's neighbour order.
#[test]
fn lbp_top_matches_naive_implementation() {
    let crop = |number: u64| {
        let mut rng = fastrand::Rng::with_seed(number);
        Plane::from_fn(CROP_SIZE, |_, _| f32::from(rng.u8(..4)))
    };
    let volume: Vec<Plane> = (SPAN.onset..=SPAN.offset).map(crop).collect();
    let planes = [
        [(1, 0, 0), (0, -1, 0), (-1, 0, 0), (0, 1, 0)],
        [(1, 0, 0), (0, 0, -2), (-1, 0, 0), (0, 0, 2)],
        [(0, 1, 0), (0, 0, -2), (0, -1, 0), (0, 0, 2)],
    ];
    let mut expected = [0.0; 48];
    for (plane, neighbours) in planes.iter().enumerate() {
        for (t, (x, y)) in
            (2..volume.len() - 2).flat_map(|t| Size::new(95, 95).positions().map(move |position| (t, position)))
        {
            let get_pixel = |(dx, dy, dt)| {
                volume[t.wrapping_add_signed(dt)].at((x + 1).wrapping_add_signed(dx), (y + 1).wrapping_add_signed(dy))
            };
            let code: usize = neighbours
                .iter()
                .enumerate()
                .map(|(bit, &step)| usize::from(get_pixel(step) >= get_pixel((0, 0, 0))) << bit)
                .sum();
            expected[16 * plane + code] += 1.0;
        }
    }
    let settings = LbpTop { grid: Size::new(1, 1), radius_px: 1, radius_ms: 40.0 };
    assert_eq!(
        compute_features(&Descriptor::LbpTop(settings), crop),
        expected.map(|count: f32| count / (95.0 * 95.0 * 8.0))
    );
}
