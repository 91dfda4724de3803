//! End-to-end tests of the morf binary.
#![allow(unreachable_pub, reason = "a test crate exports no items")]
#![allow(clippy::disallowed_methods, reason = "tests generate their inputs, which need no validation")]

mod action_units;
mod bad_input;
#[cfg(unix)]
mod browser;
mod cache;
mod columns;
mod combined;
mod compare;
mod corpora;
mod evaluate;
mod event_files;
mod extract;
mod frame_annotations;
mod frames;
mod harness;
mod inputs;
mod layouts;
mod leakage;
mod library;
mod manual;
mod models;
mod outputs;
#[cfg(unix)]
mod real_faces;
mod review;
mod scoring;
mod series;
mod spotting;
mod spreadsheets;
mod studies;
mod timestamps;
mod tracking;
mod trials;
mod video;
