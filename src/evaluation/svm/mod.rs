//! A C-SVM with nested cross-validation over subjects.
//!
//! The paper's kernel is `(x·y / s + constant)^degree`, where s is the mean squared norm of the training rows. The
//! Gaussian kernel is `exp(-|x - y|² / s)`, where s is their mean squared distance. Each block of columns has its own
//! s, and the ratio is a weighted mean over the blocks. No held-out subject affects C, a scale or a weight.

mod classifier;
mod fold;
mod kernel;
#[cfg(test)]
mod libsvm_reference;
mod newton;
mod search;
mod smo;
mod trainer;
mod weighting;
mod worker_pool;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub(crate) use classifier::Svm;
pub use kernel::Gram;
pub(crate) use kernel::format_convergence_warning;
pub use search::predict_loso;
pub(crate) use search::{INNER_FOLD_COUNT, MAX_INNER_SUBJECTS, SearchResult};
pub(super) use smo::MAX_ROW;
pub(crate) use trainer::HeldOutScores;
pub use trainer::Trainer;
pub(crate) use weighting::Weighting;
pub(crate) use worker_pool::WorkerPool;

use super::{CountTable, Labels};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Multiclass {
    /// One machine a class; the largest decision value wins
    OneVsAll,
    /// One machine a pair of classes; the most votes win
    OneVsOne,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ClassWeight {
    /// Every clip weighs the same
    None,
    /// Both sides of each machine weigh the same
    Balanced,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum KernelKind {
    /// The paper's
    #[default]
    Polynomial,
    /// A radial basis function
    Gaussian,
}

/// The metric that the inner cross-validation maximizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Criterion {
    Accuracy,
    /// The mean of the classes' F1, in which a small class counts as much as a large one.
    Uf1,
    /// The F1 of the first of two classes.
    #[serde(skip)]
    F1,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hyperparameters {
    pub kernel: KernelKind,
    pub degree: u32,
    pub constant: f32,
    /// The candidate values of C, in ascending order.
    pub costs: Vec<f64>,
    pub multiclass: Multiclass,
    pub class_weight: ClassWeight,
    pub criterion: Criterion,
    /// The candidate weightings, as maps from descriptor name to weight, with the preferred one first. If empty, the
    /// candidates are equal weights and each single descriptor.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub weights: Vec<BTreeMap<String, f32>>,
}

impl Default for Hyperparameters {
    fn default() -> Self {
        Self {
            kernel: KernelKind::Polynomial,
            degree: 3,
            constant: 0.0,
            costs: vec![0.01, 0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0],
            multiclass: Multiclass::OneVsAll,
            class_weight: ClassWeight::None,
            criterion: Criterion::Accuracy,
            weights: Vec::new(),
        }
    }
}

impl Hyperparameters {
    pub fn check(&self) -> Result<()> {
        let Self { degree, constant, costs, .. } = self;
        ensure!((1..=6).contains(degree), "degree is {degree}, and the limits are 1 to 6");
        ensure!((0.0..=10.0).contains(constant), "constant is {constant}, and the limits are 0 to 10");
        let are_costs_valid = costs.iter().all(|cost| (1e-6..=1e6).contains(cost)) && costs.is_sorted_by(|a, b| a < b);
        ensure!(
            are_costs_valid && (1..=100).contains(&costs.len()),
            "costs is {costs:?}, and must be 1 to 100 ascending numbers from 1e-6 to 1e6"
        );
        let is_valid = |weights: &BTreeMap<_, f32>| {
            weights.values().all(|weight| (0.0..=1e6).contains(weight)) && weights.values().any(|&weight| weight > 0.0)
        };
        ensure!(
            self.weights.len() <= 100 && self.weights.iter().all(is_valid),
            "weights must be up to 100 tables of numbers from 0 to 1e6, each with one above 0"
        );
        Ok(())
    }
}
