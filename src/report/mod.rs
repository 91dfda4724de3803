//! Output for people: terminal tables, plots, images and HTML reports.

mod arrows;
mod canvas;
mod comparison;
mod contact_sheet;
mod document;
pub(crate) mod events;
mod html;
mod latex;
mod metrics;
mod paper;
mod plots;
pub(crate) mod predictions;
mod review;
mod stages;
mod study;
pub(crate) mod trials;
mod units;

use crate::action_units::{ACTION_UNITS, ActionUnit};
pub(crate) use comparison::add_comparison;
pub(crate) use contact_sheet::{THUMBNAIL_SIZE, render_contact_sheet};
pub(crate) use document::{Document, Table};
pub(crate) use html::{HTML_PAGE, Report, render_page};
pub(crate) use metrics::{build_class_report, build_unit_report};
pub(crate) use paper::add_paper_tables;
pub(crate) use plots::plot_timeline;
pub(crate) use review::build_review;
pub(crate) use stages::render_stages;
pub(crate) use study::{add_study_figures, add_study_metrics};

/// The action units that have an activation threshold, each with its index in [`ACTION_UNITS`].
fn list_coded_units() -> impl Iterator<Item = (usize, &'static ActionUnit)> {
    ACTION_UNITS.iter().enumerate().filter(|(_, unit)| unit.activation_threshold.is_some())
}
