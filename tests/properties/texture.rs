//! An analytic texture, which can be transformed without interpolation error.

use std::f32::consts::TAU;

use morf::internal::imgproc::{Affine, Plane, Point, Size};

/// A sum of plane waves with uniformly spaced directions, each a wave vector and a phase.
pub struct Texture(Vec<(Point, f32)>);

impl Texture {
    pub fn new(seed: u64) -> Self {
        const WAVE_COUNT: usize = 48;
        let mut rng = fastrand::Rng::with_seed(seed);
        let create_wave = |index| {
            (Point::from_polar(0.15 + 0.7 * rng.f32(), TAU * index as f32 / WAVE_COUNT as f32), TAU * rng.f32())
        };
        Self((0..WAVE_COUNT).map(create_wave).collect())
    }

    /// Renders the texture transformed by `motion`.
    pub fn render_transformed(&self, motion: &Affine, size: Size) -> Plane {
        let inverse_motion = motion.inverse();
        Plane::from_fn(size, |x, y| {
            let point = inverse_motion.apply(Point::new(x as f32, y as f32));
            128.0
                + 5.0
                    * self
                        .0
                        .iter()
                        .map(|(wave_vector, phase)| ((wave_vector.conj() * point).re + phase).sin())
                        .sum::<f32>()
        })
    }

    pub fn render_shifted(&self, shift: Point, size: Size) -> Plane {
        self.render_transformed(&Affine::similarity(Point::ONE, shift), size)
    }
}
