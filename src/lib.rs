//! Measures facial movement in video, from micro-expressions to sustained ones, with Mean Oriented Riesz Features.
//!
//! # Finding expressions
//!
//! A [`Recording`] is a video, a directory of frames, or frames that are already in memory.
//!
//! ```
//! use morf::{GrayImage, Recording, SpotOptions};
//!
//! # use morf::internal::demo::{Emotion, Expression, SyntheticFace, SyntheticVideo};
//! # let (portrait, smile) = (SyntheticFace::generate(1), Expression { emotion: Emotion::Happiness, onset: 15, apex: 25, offset: 35, amplitude_px: 1.5 });
//! # let take = SyntheticVideo::new(&portrait, &[smile], 50.0, 1);
//! # let camera = (1..=50).map(|number| take.render_frame(number));
//! let frames: Vec<GrayImage> = camera.collect();
//! let findings = Recording::from_frames(frames, 50.0)?.spot(&SpotOptions::default())?;
//! for event in &findings.events {
//!     println!("units {} at {:.2} s", event.coding, event.times_s[1]);
//! }
//! # assert_eq!((findings.events.len(), findings.events[0].coding.as_str(), findings.frames.len()), (1, "12", 50));
//! # anyhow::Ok(())
//! ```
//!
//! # Scoring a classifier
//!
//! [`Features`] come from a published dataset, a manifest of your own clips, or a feature file.
//!
//! ```no_run
//! let skip_bad = true;
//! let features = morf::Features::of("PEDFE", Some("combined"), skip_bad)?;
//! let evaluation = features.evaluate()?;
//! println!("{:.2} of {} clips are right", evaluation.scores.accuracy, features.clips().count());
//! # anyhow::Ok(())
//! ```

// The pipeline. Each module uses only those above it.
mod formatting;
mod imgproc;
mod io;

mod dataset;

mod progress;

mod frames;

mod face;

mod motion;

mod measurement;

mod action_units;

mod spotting;

mod trials;

mod descriptor;

mod features;

mod evaluation;

mod config;

mod pipeline;

mod demo;
mod study;

mod export;

mod report;

mod cli;
mod library;

#[doc(hidden)]
pub mod internal;

#[doc(no_inline)]
pub use image::GrayImage;
pub use library::{Clip, Evaluation, Event, Features, Findings, Frame, Recording, Scores, SpotOptions};

/// The version, to be named with any result.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
