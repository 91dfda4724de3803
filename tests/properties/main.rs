//! Property tests of the pipeline stages, on seeded synthetic inputs.
#![allow(unreachable_pub, reason = "a test crate exports no items")]
#![allow(clippy::disallowed_methods, reason = "tests generate their inputs, which need no validation")]

mod classifier;
mod descriptors;
mod face;
mod frames;
mod texture;

use std::sync::LazyLock;

use morf::internal::face::FaceLandmarker;

/// Creates a proptest configuration that runs `cases` cases from a fixed seed.
fn create_seeded_config(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

static LANDMARKER: LazyLock<FaceLandmarker> = LazyLock::new(|| FaceLandmarker::load(None).unwrap());
